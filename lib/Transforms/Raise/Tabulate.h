#ifndef ATTN_TRANSFORMS_RAISE_TABULATE_H
#define ATTN_TRANSFORMS_RAISE_TABULATE_H

#include "Transforms/Raise/Emit.h"

/// A region's formula, with a table of one entry a diagonal for each part that sorts `key - row`
/// into buckets. That spares the kernel a logarithm for each score, and a GPU's logarithm could
/// round into the next bucket. `term` may be null.
Term *tabulateBuckets(Emitter *e, const Grid *grid, Term *term);

#endif
