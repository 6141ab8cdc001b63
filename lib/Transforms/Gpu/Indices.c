#include "Transforms/Gpu/Indices.h"

/// A dimension of size 1 has only coordinate 0, so all that ask share one element.
static Point pointIn(MlirValue value, Point point) {
  if (rowsOf(value) == 1)
    point.row = (Coordinate){0};
  if (columnsOf(value) == 1)
    point.column = (Coordinate){0};
  return point;
}

static bool isLine(MlirValue value) { return rowsOf(value) == 1 || columnsOf(value) == 1; }

MlirValue stripReshapes(MlirValue value, Point *point) {
  for (;;) {
    *point = pointIn(value, *point);
    MlirOperation op = definingOp(value);
    bool isBroadcast = isOp(op, "vector.broadcast");
    if (!isBroadcast &&
        !(isOp(op, "vector.shape_cast") && isLine(value) && isLine(operandOf(op, 0))))
      return value;
    MlirValue source = operandOf(op, 0);
    bool turns =
        isBroadcast ? rankOf(source) == 1 && rankOf(value) == 2 : rowsOf(source) != rowsOf(value);
    if (turns)
      *point = (Point){point->column, point->row};
    value = source;
  }
}

static bool addToRamp(MlirValue index, Point marks, Ramp *ramp) {
  index = stripReshapes(index, &marks);
  MlirOperation op = definingOp(index);
  int64_t splat = 0;
  if (rankOf(index) == 0 || matchInteger(index, &splat)) {
    if (ramp->addendCount == MAX_ADDENDS)
      return false;
    ramp->addends[ramp->addendCount++] = index;
    return true;
  }
  if (isOp(op, "arith.addi"))
    return addToRamp(operandOf(op, 0), marks, ramp) && addToRamp(operandOf(op, 1), marks, ramp);
  if (!isOp(op, "arith.index_cast") || ramp->length > 0)
    return false;
  MlirValue step = stripReshapes(operandOf(op, 0), &marks);
  ramp->length = rowsOf(step);
  ramp->isAlongRows = marks.row.offset == 1;
  return isDefinedBy(step, "vector.step");
}

bool matchRamp(MlirValue index, Ramp *ramp) {
  *ramp = (Ramp){0};
  Point marks = {.row.offset = 1, .column.offset = 2};
  return bitsOf(elementTypeOf(index)) == 32 && addToRamp(index, marks, ramp) && ramp->length > 1;
}

IntPredicate predicateOf(MlirOperation compare) {
  return (IntPredicate)mlirIntegerAttrGetValueInt(attributeOf(compare, "predicate"));
}

bool matchRampBelow(MlirValue condition, Ramp *ramp, MlirValue *limit) {
  MlirOperation op = definingOp(condition);
  if (!isOp(op, "arith.cmpi") || predicateOf(op) != INT_LT || !matchRamp(operandOf(op, 0), ramp))
    return false;
  int64_t splat = 0;
  *limit = stripReshapes(operandOf(op, 1), &(Point){0});
  return rankOf(*limit) == 0 || matchInteger(*limit, &splat);
}

int64_t knownFactor(MlirValue value, int64_t limit) {
  int64_t known = 0;
  if (matchInteger(value, &known))
    return powerOfTwoFactor(known, limit);
  MlirOperation op = definingOp(value);
  MlirOperation owner = mlirBlockGetParentOperation(definingBlock(value));
  if (!op.ptr && isOp(owner, "scf.for") && mlirBlockArgumentGetArgNumber(value) == 0)
    return knownFactor(operandOf(owner, 0), knownFactor(operandOf(owner, 2), limit));
  if (isOp(op, "arith.addi"))
    return knownFactor(operandOf(op, 0), knownFactor(operandOf(op, 1), limit));
  if (isOp(op, "arith.muli"))
    return minOf(limit,
                 knownFactor(operandOf(op, 0), limit) * knownFactor(operandOf(op, 1), limit));
  return 1;
}

int64_t knownFactorOfStart(const Ramp *ramp, int64_t limit) {
  for (int i = 0; i < ramp->addendCount; i++)
    limit = knownFactor(ramp->addends[i], limit);
  return limit;
}

/// A power of two, at most `limit`, such that `value` is constant on aligned groups of as many
/// rows. `budget` bounds the search, which could revisit shared operands without end.
static int64_t equalRows(MlirValue value, int64_t limit, int *budget) {
  Point marks = {.row.offset = 1};
  value = stripReshapes(value, &marks);
  MlirOperation op = definingOp(value);
  if (limit == 1 || (marks.row.offset == 0 && marks.column.offset == 0) ||
      isOp(op, "arith.constant"))
    return limit;
  if (--*budget < 0 || (!isInDialect(op, "arith") && !isOp(op, "attn.load_tile")))
    return 1;
  Ramp ramp;
  if (isOp(op, "arith.divui") && matchRamp(operandOf(op, 0), &ramp) && ramp.isAlongRows)
    return knownFactorOfStart(&ramp, knownFactor(operandOf(op, 1), limit));
  for (int i = isOp(op, "attn.load_tile"); i < operandCount(op); i++)
    limit = equalRows(operandOf(op, i), limit, budget);
  return limit;
}

Coordinate firstEqualRow(MlirValue value, Coordinate row) {
  enum { LARGEST_GROUP = 1024, BUDGET = 16 };
  if (rankOf(value) != 2 || columnsOf(value) > 1 || !mlirTypeIsAInteger(elementTypeOf(value)))
    return row;
  int budget = BUDGET;
  int group = (int)equalRows(value, LARGEST_GROUP, &budget);
  for (int bit = 0; bit < THREAD_BITS; bit++)
    if (weightOf(row.spread, bit) < group)
      row.spread = withWeight(row.spread, bit, 0);
  row.offset &= -group;
  return row;
}

bool isWaveUniform(const Lowering *lowering, MlirValue value, Coordinate row) {
  unsigned laneBits = (unsigned)lowering->chip->waveSize - 1;
  return columnsOf(value) == 1 &&
         (rowsOf(value) == 1 || !(threadBitsOf(firstEqualRow(value, row).spread) & laneBits));
}
