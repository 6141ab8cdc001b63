// Carrying out a plan.
#ifndef ATTN_TRANSFORMS_RAISE_REWRITE_H
#define ATTN_TRANSFORMS_RAISE_REWRITE_H

#include "Transforms/Raise/Plan.h"

/// Builds the op, and points the users of the old ops at it. Adds to `suspects` the ops that may
/// now be unused. It erases none of them, since other plans are still to be made.
MlirOperation rewriteAttention(const Plan *plan, Map *suspects);

#endif
