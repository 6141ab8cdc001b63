#include "Ir/Boxes.h"

#include "Ir/Arithmetic.h"
#include "mlir-c/AffineExpr.h"
#include "mlir-c/AffineMap.h"

#include <stdlib.h>

#define OPEN_SIZE mlirShapedTypeGetDynamicSize()

Builder builderAt(Arena *arena, MlirOperation op, InsertionPoint point) {
  Builder b = builderBefore(arena, op);
  b.block = point.block;
  b.before = point.before;
  return b;
}

MixedIndex mixedIndexOf(MlirValue value) {
  int64_t constant = 0;
  return matchInteger(value, &constant) ? staticIndex(constant) : (MixedIndex){value, OPEN_SIZE};
}

MlirValue valueOfIndex(Builder *b, MixedIndex index) {
  return isPresent(index.value) ? index.value : constIndex(b, index.constant);
}

static int64_t divisorOfProduct(int64_t x, int64_t y) {
  int64_t product = 0;
  return __builtin_mul_overflow(x, y, &product) ? x : product;
}

static int64_t divisorOf(MlirValue value, int depth);

static int64_t divisorOfAffine(MlirOperation apply, MlirAffineExpr expression, int depth) {
  MlirAffineMap map = mlirAffineMapAttrGetValue(attributeOf(apply, "map"));
  if (mlirAffineExprIsADim(expression))
    return divisorOf(operandOf(apply, (int)mlirAffineDimExprGetPosition(expression)), depth);
  if (mlirAffineExprIsASymbol(expression))
    return divisorOf(operandOf(apply, (int)(mlirAffineMapGetNumDims(map) +
                                            mlirAffineSymbolExprGetPosition(expression))),
                     depth);
  if (!mlirAffineExprIsAAdd(expression) && !mlirAffineExprIsAMul(expression))
    return mlirAffineExprGetLargestKnownDivisor(expression);
  int64_t x = divisorOfAffine(apply, mlirAffineBinaryOpExprGetLHS(expression), depth);
  int64_t y = divisorOfAffine(apply, mlirAffineBinaryOpExprGetRHS(expression), depth);
  return mlirAffineExprIsAAdd(expression) ? greatestCommonDivisor(x, y) : divisorOfProduct(x, y);
}

static int64_t divisorOfLoopIndex(MlirValue index, int depth) {
  MlirOperation loop = mlirBlockGetParentOperation(definingBlock(index));
  intptr_t number = mlirBlockArgumentGetArgNumber(index);
  if (isOp(loop, "scf.for") && number == 0)
    return greatestCommonDivisor(divisorOf(operandOf(loop, 0), depth),
                                 divisorOf(operandOf(loop, 2), depth));
  if (!isOp(loop, "scf.forall"))
    return 1;
  int64_t first = mlirDenseI64ArrayGetElement(attributeOf(loop, "staticLowerBound"), number);
  int64_t step = mlirDenseI64ArrayGetElement(attributeOf(loop, "staticStep"), number);
  return first == OPEN_SIZE || step == OPEN_SIZE ? 1 : greatestCommonDivisor(first, step);
}

static int64_t divisorOf(MlirValue value, int depth) {
  enum { MAX_DEPTH = 8 };
  int64_t constant = 0;
  if (matchInteger(value, &constant))
    return constant == INT64_MIN ? 1 : llabs(constant);
  MlirOperation op = definingOp(value);
  if (++depth > MAX_DEPTH)
    return 1;
  if (!op.ptr)
    return divisorOfLoopIndex(value, depth);
  if (isOp(op, "affine.apply"))
    return divisorOfAffine(
        op, mlirAffineMapGetResult(mlirAffineMapAttrGetValue(attributeOf(op, "map")), 0), depth);
  if (!isOp(op, "arith.addi") && !isOp(op, "arith.muli"))
    return 1;
  int64_t x = divisorOf(operandOf(op, 0), depth), y = divisorOf(operandOf(op, 1), depth);
  return isOp(op, "arith.addi") ? greatestCommonDivisor(x, y) : divisorOfProduct(x, y);
}

int64_t knownDivisor(MixedIndex index) {
  return isPresent(index.value) ? divisorOf(index.value, 0) : llabs(index.constant);
}

int64_t knownMaximum(MixedIndex index, int64_t limit) {
  if (!isPresent(index.value) || matchInteger(index.value, &index.constant))
    return minOf(index.constant, limit);
  if (!isDefinedBy(index.value, "affine.min"))
    return limit;
  MlirAffineMap map = mlirAffineMapAttrGetValue(attributeOf(definingOp(index.value), "map"));
  for (intptr_t i = 0; i < mlirAffineMapGetNumResults(map); i++)
    if (mlirAffineExprIsAConstant(mlirAffineMapGetResult(map, i)))
      limit = minOf(limit, mlirAffineConstantExprGetValue(mlirAffineMapGetResult(map, i)));
  return limit;
}

Box wholeBox(MlirValue array) {
  Box box = {.rank = rankOf(array)};
  for (int d = 0; d < box.rank; d++)
    box.sizes[d] = staticIndex(dimOf(array, d));
  return box;
}

static MlirType typeOfSubview(const Builder *b, MlirType source, int rank, const int64_t *offsets,
                              const int64_t *sizes) {
  int64_t strides[MAX_BOX_RANK], offset = 0;
  (void)mlirMemRefTypeGetStridesAndOffset(source, strides, &offset);
  for (int d = 0; d < rank; d++) {
    if (offsets[d] == 0 || strides[d] == 0)
      continue;
    bool isOpen = offset == OPEN_SIZE || offsets[d] == OPEN_SIZE || strides[d] == OPEN_SIZE;
    offset = isOpen ? OPEN_SIZE : offset + offsets[d] * strides[d];
  }
  return mlirMemRefTypeGet(elementOf(source), rank, sizes,
                           mlirStridedLayoutAttrGet(b->context, offset, rank, strides),
                           mlirMemRefTypeGetMemorySpace(source));
}

MlirValue buildBox(Builder *b, MlirValue array, Box box) {
  bool isWhole = true, isMemref = mlirTypeIsAMemRef(typeOf(array));
  for (int d = 0; d < box.rank; d++)
    isWhole &= isStaticIndex(box.offsets[d], 0) && isStaticIndex(box.sizes[d], dimOf(array, d));
  if (isWhole)
    return array;
  int64_t offsets[MAX_BOX_RANK], sizes[MAX_BOX_RANK], ones[MAX_BOX_RANK];
  Values dynamicOffsets = NO_VALUES, dynamicSizes = NO_VALUES;
  for (int d = 0; d < box.rank; d++) {
    if (isStaticIndex(box.sizes[d], OPEN_SIZE))
      box.sizes[d].value = build(b, isMemref ? "memref.dim" : "tensor.dim", indexType(b),
                                 VALUES(array, constIndex(b, d)));
    offsets[d] = isPresent(box.offsets[d].value) ? OPEN_SIZE : box.offsets[d].constant;
    sizes[d] = isPresent(box.sizes[d].value) ? OPEN_SIZE : box.sizes[d].constant;
    ones[d] = 1;
    dynamicOffsets = joinValues(b, dynamicOffsets, VALUES(box.offsets[d].value));
    dynamicSizes = joinValues(b, dynamicSizes, VALUES(box.sizes[d].value));
  }
  MlirType type = isMemref ? typeOfSubview(b, typeOf(array), box.rank, offsets, sizes)
                           : mlirRankedTensorTypeGet(box.rank, sizes, elementTypeOf(array),
                                                     mlirAttributeGetNull());
  return buildWith(b, isMemref ? "memref.subview" : "tensor.extract_slice", type,
                   joinValues(b, joinValues(b, VALUES(array), dynamicOffsets), dynamicSizes),
                   ATTRIBUTES({"static_offsets", i64Array(b, box.rank, offsets)},
                              {"static_sizes", i64Array(b, box.rank, sizes)},
                              {"static_strides", i64Array(b, box.rank, ones)},
                              {"operandSegmentSizes",
                               I32_ARRAY(b, 1, dynamicOffsets.count, dynamicSizes.count, 0)}));
}
