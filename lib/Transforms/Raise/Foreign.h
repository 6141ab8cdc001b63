// The attention ops of torch-mlir and IREE, in generic form. Each is written out in linalg, and
// raised from there like any other, so that its mask is sorted into clauses too.
#ifndef ATTN_TRANSFORMS_RAISE_FOREIGN_H
#define ATTN_TRANSFORMS_RAISE_FOREIGN_H

#include "Ir/Builder.h"

bool isForeignAttention(MlirOperation op);

typedef struct Unfused {
  MlirOperation softmax; ///< It takes the sum. Null if the op was not understood,
  const char *objection; ///< for this reason.
  Values outputs;
} Unfused;

/// Builds the formula ahead of the op, and points the op's users at it. The op stays.
Unfused unfuseForeignAttention(Arena *arena, MlirOperation op);
/// Replaces those that it can with their formulas.
void unfuseAllForeignAttention(Arena *arena, MlirOperation module);

#endif
