#include "Transforms/Distribute/WarpgroupProducts.h"

enum { LANE_ROWS = 2, GROUP_ROWS = 64 };

/// Where the buffer starts in the product's depth.
static int firstDepth(const Mma *mma) {
  return mma->reads.isRhsTransposed ? (int)maxOf(intAttributeOf(mma->op, "offset"), 0) : 0;
}

/// The depth from one of a group's instructions to the next: groups that share it take turns.
static int stepDepth(const Mma *mma) {
  return mma->layout.op->depth << __builtin_popcount(mma->layout.result.partialBits);
}

static int depthSteps(const Mma *mma) {
  const Swizzle *swizzle = &mma->rhs.swizzle;
  return (int)minOf(mma->reads.depth.size,
                    mma->reads.isRhsTransposed ? swizzle->columns : swizzle->rows) /
         stepDepth(mma);
}

/// The part of a coordinate that tells groups of waves apart, in units of `bytes`.
static MlirValue groupOffset(const Mma *mma, Basis basis, int bytes) {
  Lowering *lowering = mma->scope->lowering;
  for (int bit = 0; 1 << bit < lowering->chip->waveSize; bit++)
    basis = withWeight(basis, bit, 0);
  return mulBy(&lowering->root->b, threadCoordinate(lowering, basis), bytes);
}

static LdsOperand describeOperand(const Mma *mma, const Swizzle *swizzle, MlirValue base, int first,
                                  bool rowsAreDepth) {
  int *offsets = ARENA_NEW(mma->scope->b.arena, int, depthSteps(mma));
  Swizzle asRead = *swizzle;
  asRead.dealtRows = 0;
  for (int step = 0; step < depthSteps(mma); step++) {
    Point point = {.column.offset = first + step * stepDepth(mma)};
    point =
        rearrange(&asRead, rowsAreDepth != swizzle->isTransposed ? transposePoint(point) : point);
    offsets[step] =
        (point.row.offset * pitchOf(swizzle) + point.column.offset) * swizzle->elementBytes;
  }
  base = advance(&mma->scope->b, base,
                 groupOffset(mma, mma->reads.depth.basis, swizzle->elementBytes));
  return (LdsOperand){base, offsets, pitchOf(swizzle) * swizzle->elementBytes,
                      storedRowsOf(swizzle), rowsAreDepth};
}

/// The rows of the thread's group of waves, from the thread's row number `row`.
static LdsOperand describeLhs(const Mma *mma, int row) {
  Lowering *lowering = mma->scope->lowering;
  Builder *b = &lowering->root->b;
  LdsTile lhs = ldsTileOf(mma->scope, operandOf(mma->op, 0));
  if (!lhs.swizzle.separatesRowPairs || lhs.swizzle.isTransposed)
    refuse(lowering, mma->op, "needs a left buffer whose swizzle has panels and separate_pairs");
  MlirValue own = coordinateValue(lowering, coordinateAt(mma->layout.lhs.rows, row));
  MlirValue first = andBy(b, lowering->instructions->firstLane(b, own), -GROUP_ROWS);
  MlirValue bytes = mulBy(b, first, (int64_t)pitchOf(&lhs.swizzle) * lhs.swizzle.elementBytes);
  return describeOperand(mma, &lhs.swizzle, advance(&mma->scope->b, lhs.address, bytes),
                         firstDepth(mma), false);
}

/// From the first column of the operand, and of the thread's group if groups share the columns.
static LdsOperand describeRhs(const Mma *mma) {
  Builder *b = &mma->scope->lowering->root->b;
  const Swizzle *swizzle = &mma->rhs.swizzle;
  // From a panel to the next, or in a transposed buffer from a row to the next.
  int columnBytes =
      (swizzle->isTransposed ? pitchOf(swizzle) : swizzle->rows) * swizzle->elementBytes;
  MlirValue bytes = addBy(b, groupOffset(mma, mma->layout.result.columns.basis, columnBytes),
                          maxOf(-intAttributeOf(mma->op, "offset"), 0) * columnBytes);
  return describeOperand(mma, swizzle, advance(&mma->scope->b, mma->rhs.address, bytes), 0,
                         mma->reads.transposes);
}

/// The product for two of the thread's rows, from `row`.
static LdsProduct describeRows(const Mma *mma, int row) {
  LdsProduct part = {.op = mma->layout.op,
                     .steps = depthSteps(mma),
                     .rhs = describeRhs(mma),
                     .vectorsPerRow = vectorsPerRow(mma->layout.result),
                     .startsAtZero = isZero(operandOf(mma->op, 2))};
  part.accumulators = mma->result->vectors + (size_t)row * part.vectorsPerRow;
  // A long sum would lose its later terms, so it is added to afterwards.
  if (part.op->hasNarrowSums && !part.startsAtZero) {
    part.addends = part.accumulators;
    part.accumulators = ARENA_NEW(mma->scope->b.arena, MlirValue, LANE_ROWS * part.vectorsPerRow);
    part.startsAtZero = true;
  }
  if (!isTile(operandOf(mma->op, 0))) {
    part.lhsInLds = describeLhs(mma, row);
    return part;
  }
  MlirValue *lhs = ARENA_NEW(mma->scope->b.arena, MlirValue, part.steps * LANE_ROWS);
  for (int i = 0; i < part.steps * LANE_ROWS; i++)
    lhs[i] = lhsAt(mma, row + i % LANE_ROWS,
                   (firstDepth(mma) / stepDepth(mma) + i / LANE_ROWS) * mma->reads.chunk);
  part.lhs = lhs;
  return part;
}

static int partCount(const Mma *mma) { return rowCount(mma->layout.result) / LANE_ROWS; }

void startWarpgroupMma(Mma *mma) {
  const Lowering *lowering = mma->scope->lowering;
  mma->warpgroupParts = ARENA_NEW(lowering->arena, LdsProduct, partCount(mma));
  for (int i = 0; i < partCount(mma); i++)
    mma->warpgroupParts[i] = describeRows(mma, i * LANE_ROWS);
  for (int i = 0; i < partCount(mma); i++)
    lowering->instructions->startProduct(&mma->scope->b, &mma->warpgroupParts[i]);
}

void finishWarpgroupMma(const Mma *mma) {
  Builder *b = &mma->scope->b;
  for (LdsProduct *part = mma->warpgroupParts; part < mma->warpgroupParts + partCount(mma);
       part++) {
    mma->scope->lowering->instructions->awaitProduct(b, part);
    for (int i = 0; part->addends && i < LANE_ROWS * part->vectorsPerRow; i++)
      part->addends[i] = addf(b, part->addends[i], part->accumulators[i]);
  }
}
