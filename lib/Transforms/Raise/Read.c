// Reading constants, and the ops of the tensor, arith, affine and math dialects.
#include "Transforms/Raise/Read.h"

#include "Dialect/Problem.h"
#include "Transforms/Raise/Evaluate.h"
#include "mlir-c/AffineMap.h"

/// These bound the stack and the time that any input can take. Real attention is far smaller.
enum { MAX_DEPTH = 400, MAX_TERMS = 20000 };
/// Residual sums lead back through every layer. A mask that layers share is a few sums at most.
enum { MAX_EARLIER_SUMS = 4 };

bool descend(Graph *g) {
  if (g->depth >= MAX_DEPTH || g->termCount >= MAX_TERMS)
    return false;
  g->depth++;
  return true;
}

bool isReadable(MlirValue value) {
  MlirType type = typeOf(value), element = elementOf(type);
  if (mlirTypeIsAShaped(type) &&
      (!mlirTypeIsARankedTensor(type) || mlirRankedTensorTypeGetEncoding(type).ptr ||
       rankOf(value) > MAX_RANK))
    return false;
  for (int i = 0; i < rankOf(value); i++)
    if (dimOf(value, i) == 0)
      return false;
  ElementType known;
  return (!mlirTypeIsAInteger(element) || mlirIntegerTypeIsSignless(element)) &&
         readElementType(element, &known);
}

// Constants

/// TOSA has no op that counts, so it spells `arange` as a table.
static Term *readProgression(Graph *g, MlirValue table, Terms indices) {
  int axis = 0;
  for (int d = 0; d < indices.count; d++) {
    if (d != axis && dimOf(table, d) != 1 && dimOf(table, axis) != 1)
      return NULL;
    axis = dimOf(table, d) != 1 ? d : axis;
  }
  Register first, second, element;
  if (!readConstant(table, 0, &first) || !readConstant(table, 1, &second))
    return NULL;
  uint64_t step = (uint64_t)second.integer - (uint64_t)first.integer;
  for (int64_t i = 2; i < dimOf(table, axis); i++)
    if (!readConstant(table, i, &element) ||
        (uint64_t)element.integer != (uint64_t)first.integer + (uint64_t)i * step)
      return NULL;
  Term *number = addScaled(g, constantIndex(g, first.integer), (int64_t)step, indices.items[axis]);
  return indexAs(g, number, elementTypeOf(table));
}

static bool isUniform(MlirValue constant) {
  MlirAttribute data = constantAttribute(constant);
  if (mlirAttributeIsADenseElements(data))
    return mlirDenseElementsAttrIsSplat(data);
  for (int i = 0; i < rankOf(constant); i++)
    if (dimOf(constant, i) != 1)
      return false;
  return true;
}

static Term *readTable(Graph *g, MlirValue table, Terms indices) {
  Register element;
  if (isUniform(table))
    return readConstant(table, 0, &element) ? constantTerm(g, elementTypeOf(table), element) : NULL;
  return mlirTypeIsAFloat(elementTypeOf(table)) ? NULL : readProgression(g, table, indices);
}

// Scalar and elementwise ops

static Term *readExtract(Graph *g, MlirValue tensor, Terms indices) {
  for (int i = 0; i < indices.count; i++)
    indices.items[i] = linearIndex(g, indices.items[i]);
  return termAt(g, tensor, indices);
}

static Term *readDim(Graph *g, MlirValue tensor, const Term *dimension) {
  if (!dimension || !isConstant(dimension) || !isReadable(tensor))
    return NULL;
  int64_t number = dimension->constant.integer;
  return number >= 0 && number < rankOf(tensor) ? sizeTerm(g, tensor, (int)number) : NULL;
}

Term *readAffine(Graph *g, MlirAffineExpr expression, const Terms *inputs, int dimensionCount) {
  if (mlirAffineExprIsADim(expression))
    return asIndex(g, inputs->items[mlirAffineDimExprGetPosition(expression)]);
  if (mlirAffineExprIsASymbol(expression)) {
    intptr_t place = dimensionCount + mlirAffineSymbolExprGetPosition(expression);
    return place < inputs->count ? asIndex(g, inputs->items[place]) : NULL;
  }
  if (mlirAffineExprIsAConstant(expression))
    return constantIndex(g, mlirAffineConstantExprGetValue(expression));
  if (!descend(g))
    return NULL;
  Term *x = readAffine(g, mlirAffineBinaryOpExprGetLHS(expression), inputs, dimensionCount);
  Term *y = readAffine(g, mlirAffineBinaryOpExprGetRHS(expression), inputs, dimensionCount);
  g->depth--;
  if (mlirAffineExprIsAAdd(expression))
    return addScaled(g, x, 1, y);
  if (mlirAffineExprIsAMul(expression))
    return multiplyIndices(g, x, y);
  if (!isConstant(y))
    return NULL;
  if (mlirAffineExprIsACeilDiv(expression))
    x = addScaled(g, addScaled(g, x, 1, y), -1, constantIndex(g, 1));
  Division division = divideIndex(g, x, y->constant.integer);
  return mlirAffineExprIsAMod(expression) ? division.remainder : division.quotient;
}

Term *readScalarOperation(Graph *g, MlirOperation op, OperandReader *read, const void *context) {
  bool readsTensor = isOp(op, "tensor.extract") || isOp(op, "tensor.dim");
  bool isAffine = isOp(op, "affine.apply");
  if (isOp(op, "arith.constant") && rankOf(resultOf(op, 0)) == 0)
    return readTable(g, resultOf(op, 0), (Terms){0});
  if ((!readsTensor && !isAffine && !findScalarOp(nameOf(op))) || resultCount(op) != 1 ||
      operandCount(op) > MAX_RANK + 1 || hasAttribute(op, "roundingmode"))
    return NULL;
  Terms operands = {0};
  for (int i = readsTensor; i < operandCount(op); i++)
    operands.items[operands.count++] = read(g, operandOf(op, i), context);
  if (isOp(op, "tensor.extract"))
    return readExtract(g, operandOf(op, 0), operands);
  if (isOp(op, "tensor.dim"))
    return readDim(g, operandOf(op, 0), operands.items[0]);
  if (isAffine) {
    MlirAffineMap map = mlirAffineMapAttrGetValue(attributeOf(op, "map"));
    return readAffine(g, mlirAffineMapGetResult(map, 0), &operands,
                      (int)mlirAffineMapGetNumDims(map));
  }
  MlirAttribute predicate = attributeOf(op, "predicate");
  if (isOp(op, "arith.cmpi") || isOp(op, "arith.cmpf"))
    return comparison(g, (int)mlirIntegerAttrGetValueInt(predicate), operands.items[0],
                      operands.items[1]);
  return operationTerm(g, nameOf(op), elementTypeOf(resultOf(op, 0)), operands);
}

static Term *readSamePlace(Graph *g, MlirValue operand, const void *indices) {
  if (!isReadable(operand))
    return NULL;
  return rankOf(operand) ? termAt(g, operand, *(const Terms *)indices) : scalarTerm(g, operand);
}

// Views

Term *readMixedEntry(Graph *g, MlirOperation op, const char *list, int first, int entry) {
  MlirAttribute entries = attributeOf(op, list);
  if (mlirDenseI64ArrayGetElement(entries, entry) != DYNAMIC)
    return constantIndex(g, mlirDenseI64ArrayGetElement(entries, entry));
  for (int i = 0; i < entry; i++)
    first += mlirDenseI64ArrayGetElement(entries, i) == DYNAMIC;
  return asIndex(g, scalarTerm(g, operandOf(op, first)));
}

int axisOfConcatenation(MlirOperation op) {
  if (!isOp(op, "tensor.concat") && !isOp(op, "tosa.concat"))
    return -1;
  return (int)mlirIntegerAttrGetValueInt(attributeOf(op, isOp(op, "tosa.concat") ? "axis" : "dim"));
}

static Term *readSlice(Graph *g, MlirOperation op, Terms indices) {
  MlirValue source = operandOf(op, 0), result = resultOf(op, 0);
  if (!isReadable(source))
    return NULL;
  MlirAttribute segments = attributeOf(op, "operandSegmentSizes");
  int firstStride = operandCount(op) - mlirDenseI32ArrayGetElement(segments, 3);
  Terms place = {.count = rankOf(source)};
  for (int d = 0, kept = 0; d < place.count; d++) {
    bool isUnit = mlirDenseI64ArrayGetElement(attributeOf(op, "static_sizes"), d) == 1;
    bool isDropped = isUnit && (kept == indices.count || dimOf(result, kept) != 1);
    Term *index = isDropped ? constantIndex(g, 0) : indices.items[kept++];
    Term *step = multiplyIndices(g, index, readMixedEntry(g, op, "static_strides", firstStride, d));
    place.items[d] = addScaled(g, readMixedEntry(g, op, "static_offsets", 1, d), 1, step);
  }
  return termAt(g, source, place);
}

/// Only a place that lies in one and the same part, whatever its variables are.
static Term *readConcatenation(Graph *g, MlirOperation op, Terms indices) {
  int axis = axisOfConcatenation(op);
  for (int part = 0; part < operandCount(op); part++) {
    Term *size = sizeTerm(g, operandOf(op, part), axis);
    if (isInRange(g, indices.items[axis], size))
      return termAt(g, operandOf(op, part), indices);
    indices.items[axis] = addScaled(g, indices.items[axis], -1, size);
  }
  return NULL;
}

static Term *readOp(Graph *g, MlirValue value, Terms indices) {
  MlirOperation op = definingOp(value);
  if (constantAttribute(value).ptr)
    return readTable(g, value, indices);
  if (isInDialect(op, "linalg") || isOp(op, "tensor.generate"))
    return readLinalg(g, value, indices);
  if (isOp(op, "tensor.collapse_shape") || isOp(op, "tensor.expand_shape") ||
      isOp(op, "tensor.reshape") || isOp(op, "tosa.reshape"))
    return readReshape(g, value, indices);
  if (axisOfConcatenation(op) >= 0)
    return readConcatenation(g, op, indices);
  if (isInDialect(op, "tosa"))
    return readTosa(g, value, indices);
  if (isOp(op, "tensor.extract_slice"))
    return readSlice(g, op, indices);
  if (isOp(op, "tensor.cast") || isOp(op, "tensor.splat"))
    return readSamePlace(g, operandOf(op, 0), &indices);
  if (isOp(op, "tensor.from_elements") && indices.count == 1 && isConstant(indices.items[0]) &&
      (uint64_t)indices.items[0]->constant.integer < (uint64_t)operandCount(op))
    return scalarTerm(g, operandOf(op, (int)indices.items[0]->constant.integer));
  return op.ptr ? readScalarOperation(g, op, readSamePlace, &indices) : NULL;
}

static void addOrigin(Graph *g, Term *term, Term *element) {
  Origin **end = &term->origins;
  while (*end)
    end = &(*end)->next;
  *end = ARENA_NEW(g->arena, Origin, 1);
  (*end)->element = element;
}

bool isOfEarlierLayer(const Graph *g, MlirOperation op) {
  MlirOperation site = g->earlier->lastSite;
  return op.ptr && site.ptr &&
         mlirBlockEqual(mlirOperationGetBlock(op), mlirOperationGetBlock(site)) &&
         mlirOperationIsBeforeInBlock(op, site);
}

static bool addsFloats(MlirOperation op) {
  if (isInDialect(op, "linalg") && mlirOperationGetNumRegions(op)) {
    FOR_EACH_OP(inner, bodyOf(op, 0)) {
      if (isOp(inner, "arith.addf"))
        return true;
    }
  }
  return isOp(op, "arith.addf") ||
         (isOp(op, "tosa.add") && mlirTypeIsAFloat(elementTypeOf(resultOf(op, 0))));
}

Term *termAt(Graph *g, MlirValue value, Terms indices) {
  Term *element = isReadable(value) ? elementTerm(g, value, indices) : NULL;
  if (!element || element->meaning)
    return element ? element->meaning : NULL;
  // In a graph region a value may be its own operand.
  element->meaning = element;
  int isEarlierSum = isOfEarlierLayer(g, definingOp(value)) && addsFloats(definingOp(value));
  if (g->earlierSumDepth + isEarlierSum <= MAX_EARLIER_SUMS && descend(g)) {
    g->earlierSumDepth += isEarlierSum;
    Term *meaning = readOp(g, value, indices);
    element->meaning = meaning ? meaning : element;
    g->earlierSumDepth -= isEarlierSum;
    g->depth--;
  }
  if (!isConstant(element->meaning))
    addOrigin(g, element->meaning, element);
  return element->meaning;
}

// Reductions

Term *reductionTerm(Graph *g, MlirValue value, const char *combiner, Terms indices) {
  Term term = {.kind = TERM_REDUCTION, .type = elementTypeOf(value), .name = combiner};
  term.value = value;
  for (; term.count < indices.count; term.count++)
    term.operands[term.count] = indices.items[term.count];
  return internTerm(g, &term);
}

static bool isFromTosa(const Term *reduction) {
  return isInDialect(definingOp(reduction->value), "tosa");
}

Term *extentOfReduction(Graph *g, const Term *reduction) {
  return isFromTosa(reduction) ? tosaReductionExtent(g, reduction)
                               : linalgReductionExtent(g, reduction);
}

Term *foldedAt(Graph *g, const Term *reduction, Term *index, Term *extent) {
  if (!index || !areEqualSizes(g, extentOfReduction(g, reduction), extent))
    return NULL;
  return isFromTosa(reduction) ? tosaFoldedAt(g, reduction, index)
                               : linalgFoldedAt(g, reduction, index);
}
