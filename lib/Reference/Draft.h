// The arguments of one attention op while they are being made.
#ifndef ATTN_REFERENCE_DRAFT_H
#define ATTN_REFERENCE_DRAFT_H

#include "Reference/Operands.h"
#include "Tensor/Random.h"

typedef struct Draft {
  Operands operands;
  /// The tensors that may be written: arguments that were not given. Null for the rest.
  const Tensor *made[ROLE_COUNT];
  bool isShared[ROLE_COUNT]; ///< Something else reads it too, so its padding is another's data.
  unsigned flavours;
  Random random;
} Draft;

/// Lengths, offsets, the block table, mask, bias, sinks and scales.
void drawClauses(Draft *draft);

/// Reworks q, k, v and the block table as the flavours ask. The clauses must be valid.
bool applyFlavours(Draft *draft, AttnError *error);

#endif
