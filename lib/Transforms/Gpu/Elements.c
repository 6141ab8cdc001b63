#include "Transforms/Gpu/Elements.h"

#include "Transforms/Blockwise/Tiles.h"
#include "Transforms/Gpu/Conversions.h"
#include "Transforms/Gpu/Memory.h"
#include "Transforms/Gpu/Products.h"
#include "Transforms/Gpu/Reductions.h"
#include "Transforms/Gpu/Signature.h"

MlirValue rampStart(Frame *frame, const Ramp *ramp) {
  MlirValue start = constI32(&frame->b, 0);
  for (int i = 0; i < ramp->addendCount; i++)
    start = addi(&frame->b, start, scalarOf(frame, ramp->addends[i]));
  return start;
}

/// Compares `start + spread + offset` with a limit in one vector instruction, and with no register
/// to hold that sum: all but one term move to the limit's side.
static MlirValue compareRamp(Frame *frame, MlirOperation op, Point point) {
  Ramp ramp;
  IntPredicate predicate = predicateOf(op);
  if (predicate < INT_LT || predicate > INT_GE || !matchRamp(operandOf(op, 0), &ramp))
    return NO_VALUE;
  Builder *b = &frame->b;
  MlirValue limit = elementAt(frame, operandOf(op, 1), point);
  MlirValue room = subi(b, limit, rampStart(frame, &ramp));
  Coordinate at = ramp.isAlongRows ? point.row : point.column;
  MlirValue spread = spreadValue(frame->lowering, at.spread);
  // Rows share their limit, which stays scalar. Columns have one for each row.
  if (ramp.isAlongRows)
    return cmpi(b, predicate, spread, addBy(b, room, -at.offset));
  return cmpi(b, predicate, constI32(b, at.offset), subi(b, room, spread));
}

static MlirValue constantElement(Frame *frame, MlirOperation op, MlirType type) {
  MlirAttribute attribute = attributeOf(op, "value");
  double number = 0;
  if (mlirAttributeIsADenseElements(attribute) && mlirDenseElementsAttrIsSplat(attribute))
    attribute = mlirDenseElementsAttrGetSplatValue(attribute);
  if (mlirAttributeIsAElements(attribute))
    return NO_VALUE;
  if (isFp8(elementTypeOf(resultOf(op, 0))))
    return matchFloat(resultOf(op, 0), &number) && number == 0 ? constZero(&frame->b, type)
                                                               : NO_VALUE;
  return buildWith(&frame->b, "arith.constant", type, NO_VALUES, ATTRIBUTES({"value", attribute}));
}

static bool isFloatCast(MlirOperation op) {
  return isOp(op, "arith.extf") || isOp(op, "arith.truncf");
}

static bool isElementwise(MlirOperation op) {
  return isInDialect(op, "arith") || isInDialect(op, "math") || isOp(op, "vector.fma");
}

static MlirValue elementwiseAt(Frame *frame, MlirOperation op, int result, Point point) {
  const Instructions *instructions = frame->lowering->instructions;
  Builder *b = &frame->b;
  int count = operandCount(op);
  MlirValue *operands = ARENA_NEW(b->arena, MlirValue, count);
  for (int i = 0; i < count; i++) {
    if (isFp8(elementTypeOf(operandOf(op, i))) && !isFloatCast(op) && !isOp(op, "arith.select"))
      return NO_VALUE;
    operands[i] = elementAt(frame, operandOf(op, i), point);
  }
  if (isFloatCast(op))
    return convertFloats(frame, op, operands[0]);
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
static MlirValue computeElement(Frame *frame, MlirValue value, Point point) {
  Lowering *lowering = frame->lowering;
  MlirOperation op = definingOp(value);
  MlirType type = laneType(&frame->b, elementTypeOf(value));
  if (isOp(op, "arith.constant"))
    return constantElement(frame, op, type);
  if (isFromHost(lowering, value))
    return hostScalar(lowering, value);
  if (isOp(op, "vector.step"))
    return castInt(&frame->b, coordinateValue(lowering, point.row), type);
  if (isOp(op, "attn.load_tile"))
    return loadPack(frame, op, point, 1);
  if (isOp(op, "attn.any"))
    return anyRowHolds(frame, operandOf(op, 0));
  if (!isElementwise(op))
    return NO_VALUE;
  MlirValue compared = isOp(op, "arith.cmpi") ? compareRamp(frame, op, point) : NO_VALUE;
  if (isPresent(compared))
    return compared;
  return elementwiseAt(frame, op, (int)mlirOpResultGetResultNumber(value), point);
}

/// A branch works its rows' conditions out for itself. Outside it, `attn.any` could test them
/// without the cross-lane step that knowing them for each row takes.
static bool isRecomputed(const Frame *frame, MlirValue value) {
  return rankOf(value) > 0 && bitsOf(elementTypeOf(value)) == 1 &&
         isInDialect(definingOp(value), "arith") &&
         isOp(mlirBlockGetParentOperation(frame->source), "scf.if");
}

MlirValue elementAt(Frame *frame, MlirValue value, Point point) {
  value = stripReshapes(value, &point);
  if (isDefinedBy(value, "vector.multi_reduction"))
    lowerReduction(homeOf(frame, value), definingOp(value));
  Tile *tile = boundTile(frame, value);
  if (tile)
    return readTile(frame, value, tile, point, 1);
  point.row = firstEqualRow(value, point.row);
  Frame *home = isRecomputed(frame, value) ? frame : homeOf(frame, value);
  MlirValue element = recall(home, value, point, 1);
  if (isPresent(element))
    return element;
  element = computeElement(home, value, point);
  if (!isPresent(element)) {
    refuse(frame->lowering, definingOp(value), "cannot be distributed over a workgroup here");
    element = constZero(&home->b, laneType(&home->b, elementTypeOf(value)));
  }
  return remember(home, value, point, 1, element);
}

MlirValue scalarOf(Frame *frame, MlirValue value) { return elementAt(frame, value, (Point){0}); }

/// Loads, conversions and row-wise selects work on whole registers. The rest goes by element:
/// packed f32 arithmetic cannot issue beside a matrix instruction.
static MlirValue computePack(Frame *frame, MlirValue value, Point point, int count) {
  MlirOperation op = definingOp(value);
  Builder *b = &frame->b;
  if (isOp(op, "attn.load_tile") && columnsOf(value) > 1)
    return loadPack(frame, op, point, count);
  // A register at a time, so that these can be dealt out between matrix instructions.
  int perWord = 4 / bytesOf(elementTypeOf(value));
  if (isOp(op, "arith.truncf") && count > perWord && perWord > 1) {
    MlirValue words[MAX_PACK];
    for (int i = 0; i < count / perWord; i++, point.column.offset += perWord)
      words[i] = packAt(frame, value, point, perWord);
    return joinPacks(b, words, count / perWord);
  }
  if (isFloatCast(op))
    return convertFloats(frame, op, packAt(frame, operandOf(op, 0), point, count));
  if (isOp(op, "arith.select") && bitsOf(elementTypeOf(value)) == 16) {
    Point marks = {.column.offset = 1};
    stripReshapes(operandOf(op, 0), &marks);
    if (marks.column.offset == 0 && marks.row.offset == 0) {
      MlirValue condition = elementAt(frame, operandOf(op, 0), point);
      MlirValue ifTrue = packAt(frame, operandOf(op, 1), point, count);
      MlirValue ifFalse = packAt(frame, operandOf(op, 2), point, count);
      return build(b, "arith.select", typeOf(ifTrue), VALUES(condition, ifTrue, ifFalse));
    }
  }
  MlirValue elements[MAX_PACK];
  for (int i = 0; i < count; i++, point.column.offset++)
    elements[i] = elementAt(frame, value, point);
  return packOf(b, elements, count);
}

MlirValue packAt(Frame *frame, MlirValue value, Point point, int count) {
  if (count == 1)
    return elementAt(frame, value, point);
  Tile *tile = boundTile(frame, value);
  if (tile)
    return readTile(frame, value, tile, point, count);
  Frame *home = homeOf(frame, value);
  MlirValue pack = recall(home, value, point, count);
  if (isPresent(pack))
    return pack;
  return remember(home, value, point, count, computePack(home, value, point, count));
}

MlirValue packAlong(Frame *frame, MlirValue value, Coordinate row, Axis axis, int first,
                    int count) {
  Point point = {row, coordinateAt(axis, first)};
  Tile *tile = boundTile(frame, value);
  if (tile && tile->columns.spread == axis.spread && tile->packLength == count)
    return readTile(frame, value, tile, point, count);
  // An operand may be part of a run. Taking all of the run keeps its load wide.
  if (count <= axis.run && first % axis.run + count <= axis.run) {
    int skipped = first % axis.run;
    point.column.offset -= skipped;
    MlirValue run = packAt(frame, value, point, axis.run);
    return slicePack(&homeOf(frame, value)->b, run, skipped, count);
  }
  MlirValue runs[MAX_PACK];
  for (int i = 0; i < count / axis.run; i++) {
    point.column = coordinateAt(axis, first + i * axis.run);
    runs[i] = packAt(frame, value, point, axis.run);
  }
  return joinPacks(&homeOf(frame, value)->b, runs, count / axis.run);
}

static MlirValue yielded(MlirOperation op, int region, int index) {
  return operandOf(mlirBlockGetTerminator(bodyOf(op, region)), index);
}

Values incomingValues(const Builder *b, MlirValue value) {
  enum { LOOP_BOUNDS = 3 };
  MlirOperation op = definingOp(value);
  int index = op.ptr ? (int)mlirOpResultGetResultNumber(value)
                     : (int)mlirBlockArgumentGetArgNumber(value) - 1;
  if (!op.ptr)
    op = mlirBlockGetParentOperation(definingBlock(value));
  if (isOp(op, "scf.for") && index >= 0)
    return joinValues(b, VALUES(yielded(op, 0, index)), VALUES(operandOf(op, LOOP_BOUNDS + index)));
  if (isOp(op, "scf.if"))
    return joinValues(b, VALUES(yielded(op, 0, index)), VALUES(yielded(op, 1, index)));
  return NO_VALUES;
}

Axis rowAxisOf(Frame *frame, MlirValue value) {
  Lowering *lowering = frame->lowering;
  if (rowsOf(value) == lowering->tile.rows)
    return lowering->layout.rows;
  if (rowsOf(value) != 1 || rankOf(value) > 2)
    refuse(lowering, definingOp(value), "has %d rows, but the kernel's tiles have %d",
           rowsOf(value), lowering->tile.rows);
  return dealAxis(1, 1, 0);
}

/// The product that gives `value`, or that adds to it where a branch gives it. Null if none does.
static MlirOperation productOf(MlirValue value) {
  enum { ACCUMULATOR = 2 };
  if (isDefinedBy(value, "vector.contract"))
    return definingOp(value);
  for (MlirOpOperand use = mlirValueGetFirstUse(value); use.ptr && isDefinedBy(value, "scf.if");
       use = mlirOpOperandGetNextUse(use))
    if (isOp(mlirOpOperandGetOwner(use), "vector.contract") &&
        mlirOpOperandGetOperandNumber(use) == ACCUMULATOR)
      return mlirOpOperandGetOwner(use);
  return NO_OP;
}

static bool findColumnAxis(Frame *frame, MlirValue value, Map *seen, Axis *axis, int *packLength) {
  if (isPresent(lookUpValue(seen, value)))
    return false;
  mapValue(seen, value, value);
  MlirOperation contract = productOf(value);
  if (contract.ptr) {
    const ProductLayout *product = &frame->lowering->layout.products[roleOf(contract)];
    *axis = product->columns;
    // Scores are carried one by one: no instruction needs them in consecutive registers again.
    *packLength = roleOf(contract) == SCORE_PRODUCT ? 1 : product->laneColumns;
    return true;
  }
  Values sources = incomingValues(&frame->b, value);
  if (isElementwise(definingOp(value)))
    sources = operandsOf(&frame->b, definingOp(value));
  for (int i = 0; i < sources.count; i++)
    if (columnsOf(sources.items[i]) == columnsOf(value) &&
        findColumnAxis(frame, sources.items[i], seen, axis, packLength))
      return true;
  return false;
}

Axis columnAxisOf(Frame *frame, MlirValue value, int *packLength) {
  enum { LONGEST_RUN = 8 };
  Map seen = {.arena = frame->b.arena};
  Axis axis;
  if (columnsOf(value) > 1 && findColumnAxis(frame, value, &seen, &axis, packLength))
    return axis;
  *packLength = 1;
  const Lowering *lowering = frame->lowering;
  if (columnsOf(value) == lowering->tile.keys)
    return lowering->layout.products[SCORE_PRODUCT].columns;
  return dealLongRuns(columnsOf(value), LONGEST_RUN, 0);
}
