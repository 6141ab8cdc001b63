#include "Transforms/Distribute/WarpgroupProducts.h"

enum { LANE_ROWS = 2, GROUP_ROWS = 64 };

static int depthSteps(const Mma *mma) { return mma->reads.depth.size / mma->layout.op->depth; }

static LdsOperand describeOperand(const Mma *mma, const Swizzle *swizzle, MlirValue base,
                                  bool rowsAreDepth) {
  int *offsets = ARENA_NEW(mma->scope->b.arena, int, depthSteps(mma));
  Swizzle asRead = *swizzle;
  asRead.dealtRows = 0;
  for (int step = 0; step < depthSteps(mma); step++) {
    Point point = {.column.offset = step * mma->layout.op->depth};
    point = rearrange(&asRead, rowsAreDepth ? transposePoint(point) : point);
    offsets[step] =
        (point.row.offset * pitchOf(swizzle) + point.column.offset) * swizzle->elementBytes;
  }
  return (LdsOperand){base, offsets, pitchOf(swizzle) * swizzle->elementBytes, swizzle->rows,
                      rowsAreDepth};
}

/// The rows of the thread's group of waves, from the thread's row number `row`.
static LdsOperand describeLhs(const Mma *mma, int row) {
  Lowering *lowering = mma->scope->lowering;
  Builder *b = &lowering->root->b;
  LdsTile lhs = ldsTileOf(mma->scope, operandOf(mma->op, 0));
  if (!lhs.swizzle.separatesRowPairs)
    refuse(lowering, mma->op, "needs a left buffer whose swizzle has panels and separate_pairs");
  MlirValue own = coordinateValue(lowering, coordinateAt(mma->layout.lhs.rows, row));
  MlirValue first = andBy(b, lowering->instructions->firstLane(b, own), -GROUP_ROWS);
  MlirValue bytes = mulBy(b, first, (int64_t)pitchOf(&lhs.swizzle) * lhs.swizzle.elementBytes);
  return describeOperand(mma, &lhs.swizzle, advance(&mma->scope->b, lhs.address, bytes), false);
}

/// From the first column of the operand, and of the thread's group if groups share the columns.
static LdsOperand describeRhs(const Mma *mma) {
  Lowering *lowering = mma->scope->lowering;
  Builder *b = &lowering->root->b;
  const Swizzle *swizzle = &mma->rhs.swizzle;
  Basis groups = mma->layout.result.columns.basis;
  for (int bit = 0; 1 << bit < lowering->chip->waveSize; bit++)
    groups = withWeight(groups, bit, 0);
  MlirValue first = constI32(b, -intAttributeOf(mma->op, "offset"));
  if (groups)
    first =
        addi(b, lowering->instructions->firstLane(b, threadCoordinate(lowering, groups)), first);
  MlirValue bytes = mulBy(b, first, (int64_t)swizzle->rows * swizzle->elementBytes);
  return describeOperand(mma, swizzle, advance(&mma->scope->b, mma->rhs.address, bytes),
                         !mma->reads.isRhsTransposed);
}

/// The product for two of the thread's rows, from `row`.
static LdsProduct describeRows(const Mma *mma, int row) {
  LdsProduct part = {.op = mma->layout.op,
                     .steps = depthSteps(mma),
                     .rhs = describeRhs(mma),
                     .vectorsPerRow = vectorsPerRow(mma->layout.result),
                     .startsAtZero = isZero(operandOf(mma->op, 2))};
  part.accumulators = mma->result->vectors + (size_t)row * part.vectorsPerRow;
  if (!isTile(operandOf(mma->op, 0))) {
    part.lhsInLds = describeLhs(mma, row);
    return part;
  }
  MlirValue *lhs = ARENA_NEW(mma->scope->b.arena, MlirValue, part.steps * LANE_ROWS);
  for (int i = 0; i < part.steps * LANE_ROWS; i++)
    lhs[i] = lhsAt(mma, row + i % LANE_ROWS, i / LANE_ROWS * mma->reads.chunk);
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
  for (int i = 0; i < partCount(mma); i++)
    mma->scope->lowering->instructions->awaitProduct(&mma->scope->b, &mma->warpgroupParts[i]);
}
