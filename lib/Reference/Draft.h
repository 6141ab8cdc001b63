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

/// An i8 with factors has so large a deviation, and they are as much smaller.
enum { I8_DEVIATION = 40 };
static inline bool hasScaledIntegers(const Draft *draft, Role tensor) {
  return mlirTypeIsAInteger(elementTypeOf(draft->operands.values[tensor])) &&
         isPresent(draft->operands.values[factorOf(tensor)]);
}

/// Lengths, offsets, the block table, mask, bias, sinks, scales, the seed and the origin; and q, k
/// and v if they are i8.
void drawClauses(Draft *draft);

/// Reworks q, k, v and the block table as the flavours ask. The clauses must be valid.
bool applyFlavours(Draft *draft, AttnError *error);
/// NaN in the padding of q, k or v, or of one of a backward's operands that have a row for a query.
bool poisonPadding(const Draft *draft, Role role, AttnError *error);

/// Makes a backward's out and lse those of its forward, once all that this reads has its data.
/// With null `bindings`, or without some of that data, they are only of the right size.
bool drawForward(const Draft *draft, const Bindings *bindings, AttnError *error);

#endif
