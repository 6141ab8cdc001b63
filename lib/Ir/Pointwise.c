#include "Ir/Pointwise.h"

#include "Support/Numbers.h"
#include "mlir-c/AffineMap.h"
#include "mlir-c/Dialect/Linalg.h"

#include <string.h>

static bool isArray(MlirValue value) {
  return (mlirTypeIsARankedTensor(typeOf(value)) || mlirTypeIsAMemRef(typeOf(value))) &&
         rankOf(value) <= ATTN_MAX_RANK;
}

static bool isDynamic(int64_t size) { return mlirShapedTypeIsDynamicSize(size); }

/// In the tensor dialect or the memref dialect.
static bool isArrayOp(MlirOperation op, const char *name) {
  return (isInDialect(op, "tensor") || isInDialect(op, "memref")) &&
         !strcmp(strchr(nameOf(op), '.') + 1, name);
}

bool isArraySlice(MlirOperation op) {
  return isOp(op, "tensor.extract_slice") || isOp(op, "memref.subview");
}

static MlirAffineExpr constantIn(MlirValue value, int64_t constant) {
  return mlirAffineConstantExprGet(mlirValueGetContext(value), constant);
}

static MlirAffineExpr indexOf(MlirValue array, int dimension) {
  return mlirAffineDimExprGet(mlirValueGetContext(array), dimension);
}

static MlirAffineExpr symbolIn(MlirValue value, int position) {
  return mlirAffineSymbolExprGet(mlirValueGetContext(value), position);
}

// Slices

static int64_t entryOf(MlirOperation op, const char *list, int index) {
  return mlirDenseI64ArrayGetElement(attributeOf(op, list), index);
}

/// The operand that holds a dynamic entry of such a list, whose first one is operand `first`.
static int operandOfEntry(MlirOperation op, const char *list, int index, int first) {
  for (int i = 0; i < index; i++)
    first += isDynamic(entryOf(op, list, i));
  return first;
}

/// For each dimension of a slice's source, that of its result, or -1 if it is dropped. Which of
/// several sizes of 1 is taken to be dropped makes no difference.
static void findKeptDimensions(MlirOperation slice, int *kept) {
  MlirValue result = resultOf(slice, 0);
  for (int d = 0, next = 0; d < rankOf(operandOf(slice, 0)); d++) {
    bool isKept = next < rankOf(result) && entryOf(slice, "static_sizes", d) == dimOf(result, next);
    kept[d] = isKept ? next++ : -1;
  }
}

static MlirAffineExpr offsetOf(MlirOperation slice, int dimension) {
  MlirValue result = resultOf(slice, 0);
  int64_t offset = entryOf(slice, "static_offsets", dimension);
  int operand = operandOfEntry(slice, "static_offsets", dimension, 1);
  return isDynamic(offset) ? symbolIn(result, OPERAND_SYMBOLS + operand)
                           : constantIn(result, offset);
}

static bool readSlice(MlirOperation op, ArrayRead *read) {
  MlirValue result = resultOf(op, 0);
  int kept[ATTN_MAX_RANK] = {0};
  findKeptDimensions(op, kept);
  for (int d = 0; d < rankOf(read->array); d++) {
    int64_t stride = entryOf(op, "static_strides", d);
    if (stride < 1)
      return false;
    MlirAffineExpr index = kept[d] < 0 ? constantIn(result, 0) : indexOf(result, kept[d]);
    read->indices[d] = mlirAffineAddExprGet(mlirAffineMulExprGet(index, constantIn(result, stride)),
                                            offsetOf(op, d));
  }
  read->isWhole = false;
  return true;
}

static void invertSlice(MlirOperation op, MlirAffineExpr *indices) {
  MlirValue source = operandOf(op, 0);
  int kept[ATTN_MAX_RANK] = {0};
  findKeptDimensions(op, kept);
  for (int d = 0; d < rankOf(source); d++) {
    MlirAffineExpr back = mlirAffineMulExprGet(offsetOf(op, d), constantIn(source, -1));
    if (kept[d] >= 0)
      indices[kept[d]] =
          mlirAffineFloorDivExprGet(mlirAffineAddExprGet(indexOf(source, d), back),
                                    constantIn(source, entryOf(op, "static_strides", d)));
  }
}

// Reshapes

/// A reshape's source or its result, and a run of its dimensions.
typedef struct Side {
  MlirValue array;
  int firstSymbol;
  int begin, end;
} Side;

static MlirAffineExpr sizeOfSide(const Side *side, int dimension) {
  int64_t size = dimOf(side->array, dimension);
  return isDynamic(size) ? symbolIn(side->array, side->firstSymbol + dimension)
                         : constantIn(side->array, size);
}

static bool isReshape(MlirOperation op) {
  return isArrayOp(op, "expand_shape") || isArrayOp(op, "collapse_shape") ||
         isOp(op, "tensor.reshape") || isOp(op, "tosa.reshape");
}

static int sizeOfGroup(MlirOperation op, int group) {
  MlirAttribute groups = attributeOf(op, "reassociation");
  return (int)mlirArrayAttrGetNumElements(mlirArrayAttrGetElement(groups, group));
}

/// Moves both sides on to the next runs that hold the same elements.
static bool nextRuns(MlirOperation op, Side *source, Side *result) {
  source->begin = source->end;
  result->begin = result->end;
  if (hasAttribute(op, "reassociation")) {
    bool expands = isArrayOp(op, "expand_shape");
    (expands ? result : source)->end += sizeOfGroup(op, (expands ? source : result)->end++);
    return true;
  }
  int64_t sourceCount = 1, resultCount = 1;
  do {
    bool isSource = sourceCount <= resultCount && source->end < rankOf(source->array);
    Side *side = isSource ? source : result;
    int64_t size = side->end < rankOf(side->array) ? dimOf(side->array, side->end++) : 0;
    int64_t *count = isSource ? &sourceCount : &resultCount;
    if (size < 1 || size > INT32_MAX / *count)
      return false;
    *count *= size;
  } while (sourceCount != resultCount);
  return true;
}

static void regroup(const Side *from, const Side *to, MlirAffineExpr *indices) {
  MlirAffineExpr place = constantIn(from->array, 0);
  for (int d = from->begin; d < from->end; d++)
    if (dimOf(from->array, d) != 1)
      place = mlirAffineAddExprGet(mlirAffineMulExprGet(place, sizeOfSide(from, d)),
                                   indexOf(from->array, d));
  int outermost = to->begin;
  while (outermost < to->end && dimOf(to->array, outermost) == 1)
    outermost++;
  for (int d = to->end - 1; d >= outermost; d--) {
    indices[d] = d == outermost ? place : mlirAffineModExprGet(place, sizeOfSide(to, d));
    place = mlirAffineFloorDivExprGet(place, sizeOfSide(to, d));
  }
}

static bool hasEmptyDimension(MlirValue array) {
  for (int d = 0; d < rankOf(array); d++)
    if (dimOf(array, d) == 0)
      return true;
  return false;
}

static bool mapReshape(MlirOperation op, bool toSource, MlirAffineExpr *indices) {
  Side source = {operandOf(op, 0), .firstSymbol = SOURCE_SIZES};
  Side result = {resultOf(op, 0), .firstSymbol = RESULT_SIZES};
  const Side *from = toSource ? &result : &source, *to = toSource ? &source : &result;
  for (int d = 0; d < rankOf(to->array); d++)
    indices[d] = constantIn(to->array, 0);
  if (hasEmptyDimension(source.array) || hasEmptyDimension(result.array))
    return false;
  while (source.end < rankOf(source.array) && result.end < rankOf(result.array)) {
    if (!nextRuns(op, &source, &result))
      return false;
    regroup(from, to, indices);
  }
  const Side *longer = source.end < rankOf(source.array) ? &source : &result;
  for (int d = longer->end; d < rankOf(longer->array); d++)
    if (dimOf(longer->array, d) != 1)
      return false;
  return true;
}

// Other views

static ArrayRead *addRead(Pointwise *p, MlirValue array, MlirValue element) {
  ArrayRead *read = &p->reads[p->readCount++];
  *read = (ArrayRead){array, element, .isWhole = true};
  for (int d = 0; d < rankOf(array); d++)
    read->indices[d] = indexOf(array, d);
  return read;
}

/// The source's dimension that is this one of a transposition's result.
static int permuted(MlirOperation op, int dimension) {
  if (isOp(op, "tosa.transpose"))
    return mlirDenseI32ArrayGetElement(attributeOf(op, "perms"), dimension);
  MlirAffineMap map = mlirAffineMapAttrGetValue(attributeOf(op, "permutation"));
  return (int)mlirAffineDimExprGetPosition(mlirAffineMapGetResult(map, dimension));
}

static bool readRepetition(MlirValue result, ArrayRead *read) {
  for (int d = 0; d < rankOf(result); d++) {
    int64_t size = dimOf(read->array, d);
    if (size < 1 || dimOf(result, d) < 1)
      return false;
    if (size != dimOf(result, d))
      read->indices[d] = mlirAffineModExprGet(read->indices[d], constantIn(result, size));
  }
  return true;
}

static bool readView(Pointwise *p) {
  MlirOperation op = p->op;
  if (operandCount(op) == 0 || !isArray(operandOf(op, 0)))
    return false;
  ArrayRead *read = addRead(p, operandOf(op, 0), operandOf(op, 0));
  p->isView = true;
  if (isArraySlice(op))
    return readSlice(op, read);
  if (isReshape(op))
    return mapReshape(op, true, read->indices);
  if (isOp(op, "tosa.tile"))
    return readRepetition(p->result, read);
  if (!isOp(op, "tosa.transpose") && !isOp(op, "memref.transpose"))
    return isArrayOp(op, "cast");
  for (int d = 0; d < rankOf(p->result); d++)
    read->indices[permuted(op, d)] = indexOf(p->result, d);
  return true;
}

// Elementwise ops

static bool isArithmetic(MlirOperation op) {
  return isInDialect(op, "arith") || isInDialect(op, "math");
}

static bool onlyAdds(MlirAffineExpr index) {
  if (mlirAffineExprIsABinary(index))
    return !mlirAffineExprIsACeilDiv(index) && onlyAdds(mlirAffineBinaryOpExprGetLHS(index)) &&
           onlyAdds(mlirAffineBinaryOpExprGetRHS(index)) &&
           (mlirAffineExprIsAAdd(index) ||
            (mlirAffineExprIsAConstant(mlirAffineBinaryOpExprGetRHS(index)) &&
             mlirAffineConstantExprGetValue(mlirAffineBinaryOpExprGetRHS(index)) > 0));
  return mlirAffineExprIsADim(index) ||
         (mlirAffineExprIsAConstant(index) && mlirAffineConstantExprGetValue(index) >= 0);
}

/// Null unless the index is computed from the loops and constants, by few ops.
static MlirAffineExpr readIndex(const Pointwise *p, MlirValue index, int depth) {
  enum { MAX_DEPTH = 8 };
  static const struct {
    const char *name;
    MlirAffineExpr (*get)(MlirAffineExpr, MlirAffineExpr);
  } binaries[] = {
      {"arith.addi", mlirAffineAddExprGet},       {"arith.muli", mlirAffineMulExprGet},
      {"arith.divui", mlirAffineFloorDivExprGet}, {"arith.remui", mlirAffineModExprGet},
      {"arith.divsi", mlirAffineFloorDivExprGet}, {"arith.remsi", mlirAffineModExprGet}};
  const MlirAffineExpr none = {NULL};
  MlirOperation op = definingOp(index);
  int64_t constant = 0;
  if (matchInteger(index, &constant))
    return constant >= 0 && constant <= INT32_MAX ? constantIn(index, constant) : none;
  if (isOp(op, "linalg.index") && isWithin(op, p->op))
    return p->loops[mlirIntegerAttrGetValueInt(attributeOf(op, "dim"))];
  for (int i = 0; depth < MAX_DEPTH && i < COUNT_OF(binaries); i++) {
    if (!isOp(op, binaries[i].name))
      continue;
    MlirAffineExpr x = readIndex(p, operandOf(op, 0), depth + 1);
    MlirAffineExpr y = readIndex(p, operandOf(op, 1), depth + 1);
    MlirAffineExpr both = x.ptr && y.ptr ? binaries[i].get(x, y) : none;
    return both.ptr && onlyAdds(both) ? both : none;
  }
  return none;
}

static void readExtract(Pointwise *p, MlirOperation extract) {
  ArrayRead *read = addRead(p, operandOf(extract, 0), resultOf(extract, 0));
  read->isWhole = false;
  bool isAffine = true;
  for (int d = 0; d < rankOf(read->array); d++) {
    read->indices[d] = readIndex(p, operandOf(extract, d + 1), 0);
    isAffine &= read->indices[d].ptr != NULL;
  }
  p->readCount -= !isAffine;
}

static bool readBody(Pointwise *p) {
  MlirOperation terminator = mlirBlockGetTerminator(p->body);
  FOR_EACH_OP(op, p->body) {
    if (isOp(op, "tensor.extract") && isArray(operandOf(op, 0)))
      readExtract(p, op);
    else if (op.ptr != terminator.ptr && !isOp(op, "linalg.index") &&
             (!isArithmetic(op) || mlirTypeIsAShaped(typeOf(resultOf(op, 0)))))
      return false;
  }
  p->isView = p->readCount == 1 && isSame(p->reads[0].element, operandOf(terminator, 0));
  return true;
}

static bool readLinalg(Pointwise *p) {
  MlirOperation op = p->op;
  MlirAttribute maps = mlirLinalgGetIndexingMapsAttribute(op);
  if (!maps.ptr || mlirOperationGetNumRegions(op) != 1 || !mlirTypeIsATensor(typeOf(p->result)))
    return false;
  int rank = rankOf(p->result);
  MlirAffineMap own =
      mlirAffineMapAttrGetValue(mlirArrayAttrGetElement(maps, operandCount(op) - 1));
  if (!mlirAffineMapIsPermutation(own))
    return false;
  for (int d = 0; d < rank; d++)
    p->loops[mlirAffineDimExprGetPosition(mlirAffineMapGetResult(own, d))] = indexOf(p->result, d);
  MlirAffineMap toLoops = mlirAffineMapGet(mlirOperationGetContext(op), rank, 0, rank, p->loops);
  p->body = bodyOf(op, 0);
  for (int i = 0; i < mlirBlockGetNumArguments(p->body); i++) {
    MlirValue operand = operandOf(op, i), element = mlirBlockGetArgument(p->body, i);
    if (!isUsed(element) || !mlirTypeIsAShaped(typeOf(operand)))
      continue;
    if (!isArray(operand) || !mlirTypeIsATensor(typeOf(operand)))
      return false;
    ArrayRead *read = addRead(p, operand, element);
    MlirAffineMap map = mlirAffineMapAttrGetValue(mlirArrayAttrGetElement(maps, i));
    for (int d = 0; d < rankOf(operand); d++) {
      read->indices[d] = mlirAffineExprCompose(mlirAffineMapGetResult(map, d), toLoops);
      if (!onlyAdds(read->indices[d]))
        return false;
    }
  }
  return readBody(p);
}

bool readPointwise(Arena *arena, MlirOperation op, Pointwise *p) {
  if (!op.ptr || resultCount(op) != 1 || !isArray(resultOf(op, 0)))
    return false;
  int mostReads = operandCount(op);
  if (isInDialect(op, "linalg") && mlirOperationGetNumRegions(op) == 1)
    FOR_EACH_OP(each, bodyOf(op, 0)) { mostReads++; }
  *p = (Pointwise){op, resultOf(op, 0), .reads = ARENA_NEW(arena, ArrayRead, mostReads)};
  int64_t integer = 0;
  double number = 0;
  if (isOp(op, "arith.constant"))
    return matchInteger(p->result, &integer) || matchFloat(p->result, &number);
  if (isInDialect(op, "linalg"))
    return readLinalg(p);
  if (!isArithmetic(op))
    return isOp(op, "tensor.splat") || readView(p);
  for (int i = 0; i < operandCount(op); i++)
    if (mlirTypeIsAShaped(typeOf(operandOf(op, i))))
      addRead(p, operandOf(op, i), operandOf(op, i));
  return mlirTypeIsATensor(typeOf(p->result));
}

MlirValue underViews(Arena *arena, MlirValue memref) {
  for (Pointwise view;
       mlirTypeIsAMemRef(typeOf(memref)) && readPointwise(arena, definingOp(memref), &view);)
    memref = view.reads[0].array;
  return memref;
}

bool invertRead(const Pointwise *p, const ArrayRead *read, MlirAffineExpr *indices) {
  if (isReshape(p->op))
    return mapReshape(p->op, false, indices);
  if (isArraySlice(p->op)) {
    invertSlice(p->op, indices);
    return true;
  }
  for (int d = 0; d < rankOf(p->result); d++)
    indices[d] = (MlirAffineExpr){NULL};
  for (int d = 0; d < rankOf(read->array); d++) {
    MlirAffineExpr index = read->indices[d];
    if (dimOf(read->array, d) == 1)
      continue;
    if (!mlirAffineExprIsADim(index))
      return false;
    int own = (int)mlirAffineDimExprGetPosition(index);
    Extent from = traceExtent((Extent){read->array, d}), to = traceExtent((Extent){p->result, own});
    bool isSameSize = read->isWhole ||
                      (isSame(from.value, to.value) && from.dimension == to.dimension) ||
                      (dimOf(p->result, own) == dimOf(read->array, d) && dimOf(p->result, own) > 0);
    if (indices[own].ptr || !isSameSize)
      return false;
    indices[own] = indexOf(read->array, d);
  }
  for (int d = 0; d < rankOf(p->result); d++) {
    if (!indices[d].ptr && dimOf(p->result, d) != 1)
      return false;
    indices[d] = indices[d].ptr ? indices[d] : constantIn(p->result, 0);
  }
  return true;
}

// Sizes

int factorsOfExtent(Extent extent, Extent factors[ATTN_MAX_RANK]) {
  MlirOperation op = definingOp(extent.value);
  if (extent.dimension < 0 || !isArrayOp(op, "collapse_shape") || !isArray(operandOf(op, 0)))
    return 0;
  int first = 0, count = sizeOfGroup(op, extent.dimension);
  for (int group = 0; group < extent.dimension; group++)
    first += sizeOfGroup(op, group);
  for (int i = 0; i < count; i++)
    factors[i] = (Extent){operandOf(op, 0), first + i};
  return count;
}

static Extent sizeOfSlice(MlirOperation slice, int dimension) {
  int kept[ATTN_MAX_RANK] = {0}, d = 0, rank = rankOf(operandOf(slice, 0));
  findKeptDimensions(slice, kept);
  while (d < rank - 1 && kept[d] != dimension)
    d++;
  int first = operandOfEntry(slice, "static_offsets", rank, 1);
  return (Extent){operandOf(slice, operandOfEntry(slice, "static_sizes", d, first)), -1};
}

static Extent sizeOfCollapse(Extent extent) {
  Extent factors[ATTN_MAX_RANK], found = {0};
  int count = 0;
  for (int i = factorsOfExtent(extent, factors) - 1; i >= 0; i--)
    if (dimOf(factors[i].value, factors[i].dimension) != 1) {
      found = factors[i];
      count++;
    }
  return count == 1 ? found : (Extent){0};
}

/// The value is null where there is no such step.
static Extent stepBack(Extent extent) {
  MlirOperation op = definingOp(extent.value);
  int d = extent.dimension;
  int64_t named = 0;
  if (d < 0) {
    bool isSize = isArrayOp(op, "dim") && isArray(operandOf(op, 0)) &&
                  matchInteger(operandOf(op, 1), &named) && named >= 0 &&
                  named < rankOf(operandOf(op, 0));
    return isSize ? (Extent){operandOf(op, 0), (int)named} : (Extent){0};
  }
  if (!op.ptr || !isDynamic(dimOf(extent.value, d)) || operandCount(op) == 0)
    return (Extent){0};
  if (isOp(op, "tensor.empty") || isOp(op, "tensor.splat") || isOp(op, "memref.alloc")) {
    int operand = isOp(op, "tensor.splat");
    for (int i = 0; i < d; i++)
      operand += isDynamic(dimOf(extent.value, i));
    return (Extent){operandOf(op, operand), -1};
  }
  MlirValue last = operandOf(op, operandCount(op) - 1);
  if (resultCount(op) == 1 && mlirTypeIsATensor(typeOf(last)) &&
      (isArithmetic(op) || (isInDialect(op, "linalg") && mlirOperationGetNumRegions(op))))
    return (Extent){last, d};
  if (!isArray(operandOf(op, 0)))
    return (Extent){0};
  if (isArrayOp(op, "cast") || isOp(op, "bufferization.to_buffer") ||
      isOp(op, "bufferization.to_tensor"))
    return (Extent){operandOf(op, 0), d};
  if (isOp(op, "memref.transpose"))
    return (Extent){operandOf(op, 0), permuted(op, d)};
  if (isArrayOp(op, "expand_shape") && isDynamic(entryOf(op, "static_output_shape", d)))
    return (Extent){operandOf(op, operandOfEntry(op, "static_output_shape", d, 1)), -1};
  return isArraySlice(op) ? sizeOfSlice(op, d) : sizeOfCollapse(extent);
}

Extent traceExtent(Extent extent) {
  for (Extent earlier; isPresent((earlier = stepBack(extent)).value);)
    extent = earlier;
  return extent;
}
