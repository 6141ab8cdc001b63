// `attn.mma` as matrix instructions.
#ifndef ATTN_TRANSFORMS_DISTRIBUTE_MATRIXPRODUCTS_H
#define ATTN_TRANSFORMS_DISTRIBUTE_MATRIXPRODUCTS_H

#include "Layout/MatrixLayout.h"
#include "Transforms/Distribute/LdsMemory.h"

/// A product that has been started, and not yet waited for.
typedef struct Mma {
  Scope *scope;
  MlirOperation op;
  MatrixLayout layout;
  LdsTile rhs;
  RhsReads reads;
  Fragment *result;
  LdsProduct *warpgroupParts; ///< With `wgmma`, one for each two of a lane's rows.
} Mma;

/// Null after a refusal.
Mma *startMma(Scope *scope, MlirOperation op);
/// Says that the ops which follow run beside the product.
void beginSection(const Mma *mma, Section section);
void finishMma(Mma *mma);

/// The left operand of the thread's row number `row`, for a chunk of its depth from `first`.
MlirValue lhsAt(const Mma *mma, int row, int first);

#endif
