# One thin main each.
