#include "Transforms/Distribute/Elements.h"

#include "Analysis/FixedLayouts.h"
#include "Transforms/Distribute/Arguments.h"
#include "Transforms/Distribute/FloatCasts.h"
#include "Transforms/Distribute/GlobalMemory.h"
#include "Transforms/Distribute/PartialResults.h"

MlirValue rampStart(Scope *scope, const Ramp *ramp) {
  MlirValue start = constI32(&scope->b, 0);
  for (int i = 0; i < ramp->addendCount; i++)
    start = addi(&scope->b, start, scalarOf(scope, ramp->addends[i]));
  return start;
}

/// `basis < bound`. A basis has no bits below its least weight, so a thread's neighbouring columns
/// come to at most two comparisons, and share what is computed from them.
static MlirValue isBasisBelow(Lowering *lowering, Basis basis, int64_t bound) {
  Builder *b = &lowering->root->b;
  int weights = coordinateBitsOf(basis);
  if (bound <= 0 || bound > weights)
    return constBool(b, bound > 0);
  MlirValue coordinate = threadCoordinate(lowering, basis);
  return cmpi(b, INT_LT, coordinate, constI32(b, roundUp(bound, weights & -weights)));
}

/// Compares `start + basis + offset` with a limit in one vector instruction, and with no register
/// to hold that sum: all but one term move to the limit's side.
static MlirValue compareRamp(Scope *scope, MlirOperation op, Point point) {
  Ramp ramp;
  IntPredicate predicate = predicateOf(op);
  if (predicate < INT_LT || predicate > INT_GE || !matchRamp(operandOf(op, 0), &ramp))
    return NO_VALUE;
  Builder *b = &scope->b;
  MlirValue limit = elementAt(scope, operandOf(op, 1), point);
  MlirValue room = subi(b, limit, rampStart(scope, &ramp));
  Coordinate at = ramp.isAlongRows ? point.row : point.column;
  MlirValue basis = threadCoordinate(scope->lowering, at.basis);
  int64_t known = 0;
  if (!ramp.isAlongRows && predicate == INT_LT && matchInteger(room, &known))
    return isBasisBelow(scope->lowering, at.basis, known - at.offset);
  // Rows share their limit, which stays scalar. Columns have one for each row.
  if (ramp.isAlongRows)
    return cmpi(b, predicate, basis, addBy(b, room, -at.offset));
  return cmpi(b, predicate, constI32(b, at.offset), subi(b, room, basis));
}

static MlirValue scalarConstant(Builder *b, MlirAttribute number, MlirType type) {
  MlirType own = mlirAttributeGetType(number);
  if (!isFp8(own))
    return buildWith(b, "arith.constant", type, NO_VALUES, ATTRIBUTES({"value", number}));
  // A lane holds an fp8 as its byte.
  MlirAttribute dense = mlirDenseElementsAttrSplatGet(vectorType(own, 1), number);
  return constInt(b, type, *(const int8_t *)mlirDenseElementsAttrGetRawData(dense));
}

/// An element of a constant whose elements differ, chosen by one bit of the thread's number after
/// another. A run of equal elements, as in a mask, takes no choice.
static MlirValue tableElement(Lowering *lowering, MlirValue table, Point point, MlirType type) {
  Scope *root = lowering->root;
  unsigned bits = threadBitsOf(point.row.basis | point.column.basis);
  if (!bits) {
    MlirAttribute number =
        mlirElementsAttrGetValue(attributeOf(definingOp(table), "value"), rankOf(table),
                                 (uint64_t[]){point.row.offset, point.column.offset});
    Key key = {.pointer = number.ptr};
    if (!mapFind(&root->known, key))
      mapInsert(&root->known, key, scalarConstant(&root->b, number, type).ptr);
    return (MlirValue){mapFind(&root->known, key)};
  }
  int bit = log2Ceil(bits + 1) - 1;
  Point clear = {{withWeight(point.row.basis, bit, 0), point.row.offset},
                 {withWeight(point.column.basis, bit, 0), point.column.offset}};
  Point set = clear;
  set.row.offset += weightOf(point.row.basis, bit);
  set.column.offset += weightOf(point.column.basis, bit);
  MlirValue ifClear = tableElement(lowering, table, clear, type);
  MlirValue ifSet = tableElement(lowering, table, set, type);
  return isSame(ifClear, ifSet)
             ? ifSet
             : choose(&root->b, isFirstThread(lowering, 1U << bit), ifClear, ifSet);
}

static MlirValue constantElement(Scope *scope, MlirValue value, Point point, MlirType type) {
  MlirAttribute attribute = attributeOf(definingOp(value), "value");
  if (!mlirAttributeIsADenseElements(attribute))
    return mlirAttributeIsAElements(attribute) ? NO_VALUE
                                               : scalarConstant(&scope->b, attribute, type);
  if (mlirDenseElementsAttrIsSplat(attribute))
    return scalarConstant(&scope->b, mlirDenseElementsAttrGetSplatValue(attribute), type);
  return tableElement(scope->lowering, value, point, type);
}

static bool isFloatCast(MlirOperation op) {
  return isOp(op, "arith.extf") || isOp(op, "arith.truncf");
}

static MlirValue elementwiseAt(Scope *scope, MlirOperation op, int result, Point point) {
  const Instructions *instructions = scope->lowering->instructions;
  Builder *b = &scope->b;
  int count = operandCount(op);
  MlirValue *operands = ARENA_NEW(b->arena, MlirValue, count);
  for (int i = 0; i < count; i++) {
    if (isFp8(elementTypeOf(operandOf(op, i))) && !isFloatCast(op) && !isOp(op, "arith.select"))
      return NO_VALUE;
    operands[i] = elementAt(scope, operandOf(op, i), point);
  }
  if (isFloatCast(op))
    return convertFloats(scope, op, operands[0]);
  if (isOp(op, "vector.fma"))
    return mulAdd(b, operands[0], operands[1], operands[2]);
  if (count == 1 && mlirTypeIsAF32(typeOf(operands[0]))) {
    if (isOp(op, "math.exp2"))
      return instructions->exp2(b, operands[0]);
    if (isOp(op, "math.log2"))
      return instructions->log2(b, operands[0]);
  }
  MlirType *types = ARENA_NEW(b->arena, MlirType, resultCount(op));
  for (int i = 0; i < resultCount(op); i++)
    types[i] = laneType(b, elementTypeOf(resultOf(op, i)));
  return resultOf(buildOpLike(b, op, (Types){types, resultCount(op)}, (Values){operands, count}),
                  result);
}

/// Null if there is no way to compute it.
static MlirValue computeElement(Scope *scope, MlirValue value, Point point) {
  Lowering *lowering = scope->lowering;
  MlirOperation op = definingOp(value);
  MlirType type = laneType(&scope->b, elementTypeOf(value));
  if (isOp(op, "arith.constant"))
    return constantElement(scope, value, point, type);
  if (isFromHost(lowering, value) || isOp(op, "memref.dim"))
    return hostScalar(lowering, value);
  if (isOp(op, "vector.step"))
    return castInt(&scope->b, coordinateValue(lowering, point.row), type);
  if (isOp(op, "attn.load_tile"))
    return loadVector(scope, op, point, 1);
  if (isOp(op, "attn.any"))
    return anyRowHolds(scope, op);
  if (isOp(op, "vector.extract"))
    return scalarOf(scope, operandOf(op, 0));
  if (!isElementwise(op))
    return NO_VALUE;
  MlirValue compared = isOp(op, "arith.cmpi") ? compareRamp(scope, op, point) : NO_VALUE;
  if (isPresent(compared))
    return compared;
  return elementwiseAt(scope, op, (int)mlirOpResultGetResultNumber(value), point);
}

/// A branch computes its rows' conditions again. The `attn.any` before it then needs only each
/// lane's part of a maximum, and the step across lanes is taken in the branch alone.
static bool isRecomputed(const Scope *scope, MlirValue value) {
  return rankOf(value) > 0 && bitsOf(elementTypeOf(value)) == 1 &&
         isInDialect(definingOp(value), "arith") && scope->source.ptr &&
         isOp(mlirBlockGetParentOperation(scope->source), "scf.if");
}

/// Whether adding `offset` leaves alone the bits of a coordinate that the thread's number sets.
static bool isAligned(Coordinate coordinate, int offset) {
  return resizeAxis((Axis){coordinate.basis, 0}, offset).basis == coordinate.basis;
}

MlirValue stripSlice(MlirValue value, Point *point) {
  MlirOperation op = definingOp(value);
  if (!isSlice(op) || !isAligned(point->row, sliceOffset(op, 0)) ||
      !isAligned(point->column, sliceOffset(op, 1)))
    return value;
  point->row.offset += sliceOffset(op, 0);
  point->column.offset += sliceOffset(op, 1);
  return operandOf(op, 0);
}

MlirValue elementAt(Scope *scope, MlirValue value, Point point) {
  value = stripRearrangements(value, &point);
  MlirValue whole = stripSlice(value, &point);
  if (!isSame(whole, value))
    return elementAt(scope, whole, point);
  const Fragment *fragment = demandFragment(scope, value);
  if (fragment)
    return readFragment(scope, value, fragment, point, 1);
  point.row = firstEqualRow(value, point.row);
  Scope *home = isRecomputed(scope, value) ? scope : homeOf(scope, value);
  MlirValue element = recall(home, value, point, 1);
  if (isPresent(element))
    return element;
  element = computeElement(home, value, point);
  if (!isPresent(element)) {
    refuse(scope->lowering, definingOp(value), "cannot be distributed over a workgroup here");
    element = constZero(&home->b, laneType(&home->b, elementTypeOf(value)));
  }
  return remember(home, value, point, 1, element);
}

MlirValue scalarOf(Scope *scope, MlirValue value) { return elementAt(scope, value, (Point){0}); }

static bool clearsColumns(MlirOperation op) {
  if (!isOp(op, "arith.select") || !isZero(operandOf(op, 2)) ||
      bitsOf(elementTypeOf(resultOf(op, 0))) % 8 != 0)
    return false;
  Point marks = {.row.offset = 1, .column.offset = 2};
  stripRearrangements(operandOf(op, 0), &marks);
  return marks.row.offset + marks.column.offset == 2;
}

/// Narrow elements stay in their registers, which all rows join with the same masks.
static MlirValue clearColumns(Scope *scope, MlirOperation select, Point point, int count) {
  Builder *b = &scope->b;
  MlirValue kept = vectorAt(scope, operandOf(select, 1), point, count), masks[MAX_VECTOR];
  int bits = bitsOf(elementTypeOf(kept)), perWord = 32 / bits;
  for (int i = 0; i < count; i++, point.column.offset++) {
    MlirValue condition = elementAt(scope, operandOf(select, 0), point);
    MlirValue ones = constI32(b, (int32_t)(((1U << bits) - 1) << i % perWord * bits));
    MlirValue mask = choose(b, condition, ones, constI32(b, 0));
    masks[i / perWord] = i % perWord ? ori(b, masks[i / perWord], mask) : mask;
  }
  MlirValue words = asWords(b, kept);
  return reinterpret(b, andi(b, words, fromElements(b, masks, count / perWord)), typeOf(kept));
}

/// Loads, conversions and row-wise selects work on whole registers. The rest goes by element:
/// packed f32 arithmetic cannot issue beside a matrix instruction.
static MlirValue computeVector(Scope *scope, MlirValue value, Point point, int count) {
  MlirOperation op = definingOp(value);
  Builder *b = &scope->b;
  if (isOp(op, "attn.load_tile") && columnsOf(value) > 1)
    return loadVector(scope, op, point, count);
  // A register at a time, so that these can be spread between matrix instructions.
  int perWord = 4 / bytesOf(elementTypeOf(value));
  if (isOp(op, "arith.truncf") && count > perWord && perWord > 1) {
    MlirValue words[MAX_VECTOR];
    for (int i = 0; i < count / perWord; i++, point.column.offset += perWord)
      words[i] = vectorAt(scope, value, point, perWord);
    return concatVectors(b, words, count / perWord);
  }
  if (isFloatCast(op))
    return convertFloats(scope, op, vectorAt(scope, operandOf(op, 0), point, count));
  if (isOp(op, "arith.sitofp") && bitsOf(elementTypeOf(operandOf(op, 0))) == 8 && perWord == 2 &&
      count % 4 == 0)
    return widenI8(scope, vectorAt(scope, operandOf(op, 0), point, count), elementTypeOf(value));
  if (clearsColumns(op) && perWord > 1 && count % perWord == 0)
    return clearColumns(scope, op, point, count);
  if (isOp(op, "arith.select") && bitsOf(elementTypeOf(value)) == 16) {
    Point marks = {.column.offset = 1};
    stripRearrangements(operandOf(op, 0), &marks);
    if (marks.column.offset == 0 && marks.row.offset == 0) {
      MlirValue condition = elementAt(scope, operandOf(op, 0), point);
      MlirValue ifTrue = vectorAt(scope, operandOf(op, 1), point, count);
      MlirValue ifFalse = vectorAt(scope, operandOf(op, 2), point, count);
      return build(b, "arith.select", typeOf(ifTrue), VALUES(condition, ifTrue, ifFalse));
    }
  }
  MlirValue elements[MAX_VECTOR];
  for (int i = 0; i < count; i++, point.column.offset++)
    elements[i] = elementAt(scope, value, point);
  return fromElements(b, elements, count);
}

MlirValue vectorAt(Scope *scope, MlirValue value, Point point, int count) {
  if (count == 1)
    return elementAt(scope, value, point);
  if (isSlice(definingOp(value)) && sliceOffset(definingOp(value), 1) % count == 0) {
    MlirValue whole = stripSlice(value, &point);
    if (!isSame(whole, value))
      return vectorAt(scope, whole, point, count);
  }
  const Fragment *fragment = fragmentOf(scope, value);
  if (fragment)
    return readFragment(scope, value, fragment, point, count);
  Scope *home = homeOf(scope, value);
  MlirValue vector = recall(home, value, point, count);
  if (isPresent(vector))
    return vector;
  return remember(home, value, point, count, computeVector(home, value, point, count));
}

/// Where to go on from `parts` of `value`: at its home, unless `readFragment` has built one here.
static Builder *builderFor(Scope *scope, MlirValue value, Values parts) {
  for (int i = 0; i < parts.count; i++)
    if (definingBlock(parts.items[i]).ptr == scope->b.block.ptr)
      return &scope->b;
  return &homeOf(scope, value)->b;
}

MlirValue vectorAlong(Scope *scope, MlirValue value, Layout layout, int row, int first, int count) {
  const Fragment *fragment = fragmentOf(scope, value);
  if (fragment && fragment->layout.vector == count)
    return readFragment(scope, value, fragment, pointAt(layout, row, first), count);
  int contiguous = contiguousPerThread(layout.columns, layout.vector);
  // Taking all that is contiguous keeps a load wide.
  if (count <= contiguous) {
    int skipped = first % contiguous;
    MlirValue all = vectorAt(scope, value, pointAt(layout, row, first - skipped), contiguous);
    return sliceVector(builderFor(scope, value, VALUES(all)), all, skipped, count);
  }
  MlirValue parts[MAX_VECTOR];
  for (int i = 0; i < count / contiguous; i++)
    parts[i] = vectorAt(scope, value, pointAt(layout, row, first + i * contiguous), contiguous);
  return concatVectors(builderFor(scope, value, (Values){parts, count / contiguous}), parts,
                       count / contiguous);
}
