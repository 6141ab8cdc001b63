#include "Analysis/Indices.h"

#include "Analysis/FixedLayouts.h"
#include "Dialect/Strides.h"

/// A dimension of size 1 has only coordinate 0, so all that ask share one element.
static Point pointIn(MlirValue value, Point point) {
  if (rowsOf(value) == 1)
    point.row = (Coordinate){0};
  if (columnsOf(value) == 1)
    point.column = (Coordinate){0};
  return point;
}

MlirValue stripRearrangements(MlirValue value, Point *point) {
  *point = pointIn(value, *point);
  for (bool transposes; isRearrangement(definingOp(value), &transposes);) {
    value = operandOf(definingOp(value), 0);
    *point = pointIn(value, transposes ? transposePoint(*point) : *point);
  }
  return value;
}

/// With `perRow`, an addend may differ from row to row.
static bool addToRamp(MlirValue index, Point marks, bool perRow, Ramp *ramp) {
  index = stripRearrangements(index, &marks);
  MlirOperation op = definingOp(index);
  int64_t splat = 0;
  bool isOfRow = marks.row.offset != 2 && marks.column.offset != 2;
  if (rankOf(index) == 0 || matchInteger(index, &splat) || (perRow && isOfRow)) {
    if (ramp->addendCount == MAX_ADDENDS)
      return false;
    ramp->addends[ramp->addendCount++] = index;
    return true;
  }
  if (isOp(op, "arith.addi"))
    return addToRamp(operandOf(op, 0), marks, perRow, ramp) &&
           addToRamp(operandOf(op, 1), marks, perRow, ramp);
  if (!isOp(op, "arith.index_cast") || ramp->length > 0)
    return false;
  MlirValue step = stripRearrangements(operandOf(op, 0), &marks);
  ramp->length = rowsOf(step);
  ramp->isAlongRows = marks.row.offset == 1;
  return isDefinedBy(step, "vector.step");
}

static bool matchRampWith(MlirValue index, bool perRow, Ramp *ramp) {
  *ramp = (Ramp){0};
  Point marks = {.row.offset = 1, .column.offset = 2};
  return bitsOf(elementTypeOf(index)) == 32 && addToRamp(index, marks, perRow, ramp) &&
         ramp->length > 1;
}

bool matchRamp(MlirValue index, Ramp *ramp) { return matchRampWith(index, false, ramp); }

IntPredicate predicateOf(MlirOperation compare) {
  return (IntPredicate)mlirIntegerAttrGetValueInt(attributeOf(compare, "predicate"));
}

bool matchRampBelow(MlirValue condition, Ramp *ramp, MlirValue *limit) {
  MlirOperation op = definingOp(condition);
  if (!isOp(op, "arith.cmpi") || predicateOf(op) != INT_LT || !matchRamp(operandOf(op, 0), ramp))
    return false;
  int64_t splat = 0;
  *limit = stripRearrangements(operandOf(op, 1), &(Point){0});
  return rankOf(*limit) == 0 || matchInteger(*limit, &splat);
}

/// A power of two, at most `limit`, that divides a scalar.
static int64_t knownFactor(MlirValue value, int64_t limit) {
  int64_t known = 0;
  if (matchInteger(value, &known))
    return powerOfTwoFactor(known, limit);
  MlirOperation op = definingOp(value);
  MlirOperation owner = mlirBlockGetParentOperation(definingBlock(value));
  if (!op.ptr && isOp(owner, "scf.for") && mlirBlockArgumentGetArgNumber(value) == 0)
    return knownFactor(operandOf(owner, 0), knownFactor(operandOf(owner, 2), limit));
  if (isOp(op, "arith.index_cast"))
    return knownFactor(operandOf(op, 0), limit);
  if (isOp(op, "arith.addi"))
    return knownFactor(operandOf(op, 0), knownFactor(operandOf(op, 1), limit));
  if (isOp(op, "arith.muli"))
    return minOf(limit,
                 knownFactor(operandOf(op, 0), limit) * knownFactor(operandOf(op, 1), limit));
  return 1;
}

static int64_t knownFactorOfStart(const Ramp *ramp, int64_t limit) {
  for (int i = 0; i < ramp->addendCount; i++)
    limit = knownFactor(ramp->addends[i], limit);
  return limit;
}

/// A power of two, at most `limit`, such that `value` is constant on aligned groups of as many
/// rows, or columns. `budget` bounds the search, which could revisit shared operands without end.
static int64_t equalRun(MlirValue value, bool isAlongRows, int64_t limit, int *budget) {
  Point marks = {.row.offset = isAlongRows, .column.offset = !isAlongRows};
  int64_t splat = 0;
  value = stripRearrangements(value, &marks);
  MlirOperation op = definingOp(value);
  if (limit == 1 || (marks.row.offset == 0 && marks.column.offset == 0) ||
      matchInteger(value, &splat))
    return limit;
  isAlongRows = marks.row.offset;
  Layout carried;
  if (isAlongRows && (!op.ptr || isOp(op, "scf.for")) && findLayout(value, &carried))
    return minOf(limit, carried.equalRows);
  if (--*budget < 0 || isOp(op, "arith.constant") ||
      (!isInDialect(op, "arith") && !isOp(op, "attn.load_tile")))
    return 1;
  Ramp ramp;
  if (isOp(op, "arith.divui") && matchRamp(operandOf(op, 0), &ramp) &&
      ramp.isAlongRows == isAlongRows)
    return knownFactorOfStart(&ramp, knownFactor(operandOf(op, 1), limit));
  for (int i = isOp(op, "attn.load_tile"); i < operandCount(op); i++)
    limit = equalRun(operandOf(op, i), isAlongRows, limit, budget);
  return limit;
}

enum { SEARCH_BUDGET = 24 };

int equalRowsOf(MlirValue value) {
  if (rankOf(value) != 2 || columnsOf(value) > 1 || !mlirTypeIsAInteger(elementTypeOf(value)))
    return 1;
  int budget = SEARCH_BUDGET;
  return (int)equalRun(value, true, powerOfTwoFactor(rowsOf(value), MAX_TILE_SIZE), &budget);
}

int equalColumnsOf(MlirValue value) {
  int budget = SEARCH_BUDGET;
  return (int)equalRun(value, false, MAX_TILE_SIZE, &budget);
}

Coordinate firstEqualRow(MlirValue value, Coordinate row) {
  return firstRowOfGroup(row, equalRowsOf(value));
}

bool isWaveUniform(const Chip *chip, MlirValue value, Point point) {
  // A row may be a column that was turned. A ramp's columns stay with the rest of the address.
  if (rowsOf(value) == 1 && !matchRamp(value, &(Ramp){0}))
    value = stripRearrangements(value, &point);
  return columnsOf(value) == 1 &&
         (rowsOf(value) == 1 ||
          !(threadBitsOf(firstEqualRow(value, point.row).basis) & laneBitsOf(chip)));
}

int alignmentOf(const Chip *chip, MlirValue memref) {
  int bytes = bytesOf(elementTypeOf(memref));
  int rank = rankOf(memref);
  if (chip->hasUnalignedAccess || rank == 0 || mlirShapedTypeIsDynamicDim(typeOf(memref), rank - 1))
    return bytes;
  Arena arena = {0};
  int64_t *strides = ARENA_NEW(&arena, int64_t, rank);
  int64_t offset = 0;
  (void)mlirMemRefTypeGetStridesAndOffset(typeOf(memref), strides, &offset);
  int64_t elements = powerOfTwoFactor(dimOf(memref, rank - 1), WIDEST_ACCESS_BYTES / bytes);
  strides[rank - 1] = offset;
  for (int d = 0; d < rank; d++)
    if (!mlirShapedTypeIsDynamicStrideOrOffset(strides[d]))
      elements = powerOfTwoFactor(strides[d], elements);
  arenaFree(&arena);
  return (int)elements * bytes;
}

/// Matches `ramp % period` along the columns, for a power of two.
static bool matchWrappedRamp(MlirValue index, Ramp *ramp, int64_t *period) {
  Point marks = {.column.offset = 1};
  MlirOperation op = definingOp(stripRearrangements(index, &marks));
  return isOp(op, "arith.remui") && matchInteger(operandOf(op, 1), period) &&
         isPowerOfTwo(*period) && matchRamp(operandOf(op, 0), ramp) &&
         (ramp->isAlongRows ? marks.row.offset : marks.column.offset);
}

int columnRunOf(const Access *access) {
  int last = access->indices.count - 1;
  Ramp ramp;
  int64_t period = 0;
  if (last < 1 || !matchWrappedRamp(access->indices.items[last], &ramp, &period) ||
      rowsOf(access->indices.items[last - 1]) == 1)
    return 0;
  return period <= MAX_TILE_SIZE && knownFactorOfStart(&ramp, period) == period ? (int)period : 0;
}

int accessWidth(const Chip *chip, const Access *access, Basis columns) {
  int last = access->indices.count - 1;
  if (last < 0 || !hasUnitInnerStride(access->memref))
    return 1;
  Ramp ramp;
  int64_t width = WIDEST_ACCESS_BYTES / access->elementBytes, period = 0;
  if (matchWrappedRamp(access->indices.items[last], &ramp, &period))
    width = knownFactorOfStart(&ramp, minOf(width, period));
  // Each row may start elsewhere, as its head does in [tokens, heads * features].
  else if (!matchRampWith(access->indices.items[last], true, &ramp) || ramp.isAlongRows)
    return 1;
  for (int d = 0; d < last; d++)
    width = minOf(width, equalColumnsOf(access->indices.items[d]));
  width = contiguousPerThread((Axis){columns, ramp.length}, (int)width);
  if (!chip->hasUnalignedAccess) {
    width = minOf(width, alignmentOf(chip, access->memref) / access->elementBytes);
    width = knownFactorOfStart(&ramp, width);
  }
  for (int i = 0; i < access->masks.count; i++) {
    MlirValue limit;
    MlirValue mask = access->masks.items[i];
    width = matchRampBelow(mask, &ramp, &limit) && !ramp.isAlongRows
                ? knownFactorOfStart(&ramp, knownFactor(limit, width))
                : minOf(width, equalColumnsOf(mask));
  }
  return (int)width;
}

static bool isUniform(MlirValue value) {
  int64_t splat = 0;
  value = stripRearrangements(value, &(Point){0});
  return rankOf(value) == 0 || matchInteger(value, &splat);
}

/// Null if there are too many bounds, or the columns come from rows.
static MlirValue stripClamps(MlirValue index, Unclamped *unclamped) {
  Point marks = {.column.offset = 1};
  for (;;) {
    MlirValue inner = stripRearrangements(index, &marks);
    MlirOperation op = definingOp(inner);
    bool isBound =
        (isOp(op, "arith.minsi") || isOp(op, "arith.maxsi")) && isUniform(operandOf(op, 1));
    if (marks.column.offset != 1 || (isBound && unclamped->boundCount == MAX_BOUNDS))
      return NO_VALUE;
    if (isBound)
      unclamped->bounds[unclamped->boundCount++] = op;
    else if (!isOp(op, "arith.index_cast") || matchRamp(inner, &unclamped->ramp))
      return inner;
    else if (minOf(bitsOf(elementTypeOf(inner)), bitsOf(elementTypeOf(operandOf(op, 0)))) < 32)
      return NO_VALUE;
    index = operandOf(op, 0);
  }
}

bool matchUnclamped(const Builder *b, const Access *access, Unclamped *unclamped) {
  int last = access->indices.count - 1;
  *unclamped = (Unclamped){.access = *access};
  MlirValue index = last < 0 ? NO_VALUE : stripClamps(access->indices.items[last], unclamped);
  if (!isPresent(index) || !matchRamp(index, &unclamped->ramp) ||
      !hasUnitInnerStride(access->memref))
    return false;
  for (int d = 0; d < last; d++)
    if (columnsOf(access->indices.items[d]) > 1)
      return false;
  unclamped->access.indices = joinValues(b, (Values){access->indices.items, last}, VALUES(index));
  unclamped->access.masks = NO_VALUES;
  for (int i = 0; i < access->masks.count; i++) {
    MlirValue mask = access->masks.items[i], limit;
    Ramp ramp;
    if (columnsOf(mask) > 1 && (!matchRampBelow(mask, &ramp, &limit) || ramp.isAlongRows))
      return false;
    Values *kept = columnsOf(mask) > 1 ? &unclamped->columnMasks : &unclamped->access.masks;
    *kept = joinValues(b, *kept, VALUES(mask));
  }
  return true;
}

int testedWidth(const Builder *b, const Access *access, Basis columns) {
  Unclamped unclamped;
  if (!matchUnclamped(b, access, &unclamped))
    return 1;
  return contiguousPerThread((Axis){columns, unclamped.ramp.length},
                             WIDEST_ACCESS_BYTES / access->elementBytes);
}
