// Where dynamic sizes come from, and what reshapes do to indices.
#include "Dialect/Problem.h"
#include "Transforms/Raise/Read.h"

// Sizes

static Term *opaqueSize(Graph *g, MlirValue value, int dimension) {
  MlirType index = mlirIndexTypeGet(g->context);
  return atomIndex(
      g, internTerm(
             g, &(Term){.kind = TERM_SIZE, .type = index, .value = value, .number = dimension}));
}

static Term *readScalarSize(Graph *g, MlirValue scalar) {
  Term *size = asIndex(g, scalarTerm(g, scalar));
  return size ? size : opaqueSize(g, scalar, 0);
}

static Term *readCollapsedSize(Graph *g, MlirOperation op, int dimension) {
  MlirAttribute group = mlirArrayAttrGetElement(attributeOf(op, "reassociation"), dimension);
  Term *size = constantIndex(g, 1);
  for (intptr_t i = 0; i < mlirArrayAttrGetNumElements(group); i++) {
    int member = (int)mlirIntegerAttrGetValueInt(mlirArrayAttrGetElement(group, i));
    size = multiplyIndices(g, size, sizeTerm(g, operandOf(op, 0), member));
  }
  return size;
}

static Term *readConcatenatedSize(Graph *g, MlirOperation op, int dimension) {
  Term *size = sizeTerm(g, operandOf(op, 0), dimension);
  for (int part = 1; part < operandCount(op); part++) {
    Term *own = sizeTerm(g, operandOf(op, part), dimension);
    if (dimension == axisOfConcatenation(op))
      size = addScaled(g, size, 1, own);
    else
      equateSizes(size, own);
  }
  return size;
}

static Term *readSize(Graph *g, MlirValue tensor, int dimension) {
  MlirOperation op = definingOp(tensor);
  int dynamicBefore = 0;
  for (int d = 0; d < dimension; d++)
    dynamicBefore += dimOf(tensor, d) == DYNAMIC;
  if (isOp(op, "tensor.empty") || isOp(op, "tensor.generate") || isOp(op, "tensor.splat"))
    return readScalarSize(g, operandOf(op, dynamicBefore + isOp(op, "tensor.splat")));
  if (isOp(op, "tensor.extract_slice")) {
    int offsets = mlirDenseI32ArrayGetElement(attributeOf(op, "operandSegmentSizes"), 1);
    return readScalarSize(g, operandOf(op, 1 + offsets + dynamicBefore));
  }
  if (isOp(op, "tensor.expand_shape"))
    return readMixedEntry(g, op, "static_output_shape", 1, dimension);
  if (isOp(op, "tensor.collapse_shape"))
    return readCollapsedSize(g, op, dimension);
  if (isOp(op, "tensor.reshape"))
    return asIndex(g, termAt(g, operandOf(op, 1), TERMS(constantIndex(g, dimension))));
  if (axisOfConcatenation(op) >= 0)
    return readConcatenatedSize(g, op, dimension);
  if (isInDialect(op, "linalg"))
    return readLinalgSize(g, tensor, dimension);
  if (isInDialect(op, "tosa"))
    return readTosaSize(g, tensor, dimension);
  if (!isOp(op, "tensor.cast") && !(op.ptr && findScalarOp(nameOf(op))))
    return NULL;
  Term *size = sizeTerm(g, operandOf(op, operandCount(op) - 1), dimension);
  for (int i = 0; i < operandCount(op) - 1; i++)
    equateSizes(size, sizeTerm(g, operandOf(op, i), dimension));
  return size;
}

typedef struct SizeSource {
  MlirValue value;
  int dimension;
} SizeSource;

static void noteSource(Graph *g, Key key, const Term *size) {
  Map *sources = &g->earlier->sizeSources;
  const Term *atom = size->count == 1 ? size->operands[0] : NULL;
  if (!atom || atom->kind != TERM_SIZE || size->weights[0] != 1 || size->constant.integer != 0 ||
      mapFind(sources, key))
    return;
  SizeSource *source = ARENA_NEW(sources->arena, SizeSource, 1);
  *source = (SizeSource){atom->value, atom->number};
  mapInsert(sources, key, source);
}

/// Each step back shows which sizes are equal. Far from the attention only the source matters.
static Term *traceSize(Graph *g, MlirValue tensor, int dimension, Key key) {
  enum { NEAR_STEPS = 12 };
  const SizeSource *source = mapFind(&g->earlier->sizeSources, key);
  if (source && g->sizeDepth >= NEAR_STEPS && isOfEarlierLayer(g, definingOp(tensor)))
    return opaqueSize(g, source->value, source->dimension);
  g->sizeDepth++;
  Term *size = readSize(g, tensor, dimension);
  g->sizeDepth--;
  if (size)
    noteSource(g, key, size);
  return size;
}

Term *sizeTerm(Graph *g, MlirValue tensor, int dimension) {
  if (!mlirTypeIsARankedTensor(typeOf(tensor)) || dimension >= rankOf(tensor))
    return NULL;
  if (dimOf(tensor, dimension) != DYNAMIC)
    return constantIndex(g, dimOf(tensor, dimension));
  Key key = {tensor.ptr, (uint64_t)dimension, 0};
  if (mapFind(&g->sizes, key))
    return (Term *)mapFind(&g->sizes, key);
  mapInsert(&g->sizes, key, opaqueSize(g, tensor, dimension));
  if (descend(g)) {
    Term *size = traceSize(g, tensor, dimension, key);
    g->depth--;
    if (size && rangeOf(size).high > 0)
      mapInsert(&g->sizes, key, size);
  }
  return (Term *)mapFind(&g->sizes, key);
}

Terms shapeTerms(Graph *g, MlirValue tensor) {
  Terms shape = {.count = rankOf(tensor)};
  for (int d = 0; d < shape.count; d++)
    shape.items[d] = sizeTerm(g, tensor, d);
  return shape;
}

Position anyPosition(Graph *g, MlirValue tensor) {
  Position position = {{.count = rankOf(tensor)}, shapeTerms(g, tensor)};
  for (int d = 0; d < rankOf(tensor); d++)
    position.indices.items[d] = variableIndex(g, d, position.shape.items[d]);
  return position;
}

// Reshapes

/// Dimensions that count as one: static ones, after at most one dynamic one.
typedef struct Run {
  int begin, end;
  Term *size;
} Run;

static Run runEndingAt(Graph *g, Terms shape, int end) {
  Run run = {end, end, constantIndex(g, 1)};
  while (run.begin > 0 && isConstant(run.size))
    run.size = multiplyIndices(g, run.size, shape.items[--run.begin]);
  return run;
}

static bool delinearizeRun(Graph *g, Position from, Run source, Terms shape, Run target,
                           Terms *indices) {
  Term *offset = constantIndex(g, 0);
  for (int d = source.begin; d < source.end; d++) {
    Term *outer = d == source.begin ? offset : multiplyIndices(g, offset, from.shape.items[d]);
    offset = addScaled(g, outer, 1, from.indices.items[d]);
  }
  for (int d = target.end - 1; d > target.begin; d--) {
    Division division = divideIndex(g, offset, shape.items[d]->constant.integer);
    indices->items[d] = division.remainder;
    offset = division.quotient;
  }
  if (target.begin < target.end)
    indices->items[target.begin] = offset;
  return offset != NULL;
}

static Term *sizeBefore(Graph *g, Terms shape, int end) {
  Term *size = constantIndex(g, 1);
  for (int d = 0; d < end; d++)
    size = multiplyIndices(g, size, shape.items[d]);
  return size;
}

/// Goes from the last dimension to the first, pairing runs of equal size.
bool reshapePosition(Graph *g, Position from, Terms shape, bool isTrusted, Terms *indices) {
  *indices = (Terms){.count = shape.count};
  for (int fromEnd = from.shape.count, toEnd = shape.count; fromEnd > 0 || toEnd > 0;) {
    Run source = runEndingAt(g, from.shape, fromEnd), target = runEndingAt(g, shape, toEnd);
    if (!source.size || !target.size)
      return false;
    Term *before = sizeBefore(g, from.shape, source.begin);
    bool isImplied =
        isTrusted && isConstant(before) && before == sizeBefore(g, shape, target.begin);
    if (isImplied)
      equateSizes(source.size, target.size);
    if ((!isImplied && !areEqualSizes(g, source.size, target.size)) ||
        !delinearizeRun(g, from, source, shape, target, indices))
      return false;
    fromEnd = source.begin;
    toEnd = target.begin;
  }
  return true;
}

static Terms partOf(Terms terms, int begin, int count) {
  Terms part = {.count = count};
  for (int i = 0; i < count; i++)
    part.items[i] = terms.items[begin + i];
  return part;
}

Term *readReshape(Graph *g, MlirValue result, Terms indices) {
  MlirOperation op = definingOp(result);
  MlirValue source = operandOf(op, 0);
  if (!isReadable(source))
    return NULL;
  Position from = {indices, shapeTerms(g, result)};
  Terms shape = shapeTerms(g, source), place = {0};
  if (isOp(op, "tensor.reshape") || isOp(op, "tosa.reshape") || !shape.count || !indices.count)
    return reshapePosition(g, from, shape, true, &place) ? termAt(g, source, place) : NULL;

  MlirAttribute groups = attributeOf(op, "reassociation");
  for (int group = 0, next = 0; group < mlirArrayAttrGetNumElements(groups); group++) {
    int members = (int)mlirArrayAttrGetNumElements(mlirArrayAttrGetElement(groups, group));
    int own = isOp(op, "tensor.expand_shape") ? members : 1, other = own == members ? 1 : members;
    Position part = {partOf(indices, next, own), partOf(from.shape, next, own)};
    Terms reshaped;
    if (!reshapePosition(g, part, partOf(shape, place.count, other), true, &reshaped))
      return NULL;
    for (int i = 0; i < other; i++)
      place.items[place.count++] = reshaped.items[i];
    next += own;
  }
  return termAt(g, source, place);
}
