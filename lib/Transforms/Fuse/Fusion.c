#include "Transforms/Fuse/Fusion.h"

#include "Dialect/BuildOps.h"
#include "Dialect/Strides.h"
#include "Ir/ScalarOps.h"
#include "Transforms/Blockwise/ScoreRegion.h"
#include "Transforms/Buffers.h"

static bool isAddressable(MlirValue array) {
  MlirType type = elementTypeOf(array);
  ElementType known;
  for (int d = 0; d < rankOf(array); d++)
    if (dimOf(array, d) > INT32_MAX)
      return false;
  return readElementType(type, &known) && !mlirTypeIsAIndex(type) &&
         (!mlirTypeIsAInteger(type) || mlirIntegerTypeIsSignless(type)) &&
         (mlirTypeIsAMemRef(typeOf(array)) || !mlirRankedTensorTypeGetEncoding(typeOf(array)).ptr);
}

/// A kernel's functions have the range and the accuracy of f32, whatever the type.
static bool needsDoubles(MlirOperation op) {
  return (isInDialect(op, "math") || isOp(op, "arith.remf")) &&
         mlirTypeIsAF64(elementTypeOf(resultOf(op, 0)));
}

static bool isComputable(MlirOperation op) {
  ElementType known;
  if (needsDoubles(op))
    return false;
  if (isOp(op, "tensor.extract"))
    return isAddressable(operandOf(op, 0));
  if (isOp(op, "arith.constant"))
    return readElementType(elementTypeOf(resultOf(op, 0)), &known);
  for (int i = 0; i < resultCount(op); i++)
    if (!readElementType(elementTypeOf(resultOf(op, i)), &known))
      return false;
  return (!isInDialect(op, "arith") && !isInDialect(op, "math")) || findScalarOp(nameOf(op));
}

bool readFusable(Arena *arena, MlirOperation op, Pointwise *p) {
  if (!readPointwise(arena, op, p) || !isAddressable(p->result) || !isComputable(op))
    return false;
  for (int i = 0; i < p->readCount; i++)
    if (!isAddressable(p->reads[i].array))
      return false;
  FOR_EACH_OP(each, p->body) {
    if (!isComputable(each))
      return false;
  }
  return !mlirTypeIsAMemRef(typeOf(p->result)) || hasUnitInnerStride(underViews(arena, p->result));
}

MlirOperation kernelAround(MlirOperation op) {
  while (op.ptr && !isKernel(op))
    op = mlirOperationGetParentOperation(op);
  return op;
}

MlirOperation ancestorIn(MlirBlock block, MlirOperation op) {
  while (op.ptr && !mlirBlockEqual(mlirOperationGetBlock(op), block))
    op = mlirOperationGetParentOperation(op);
  return op;
}

MlirValue buildExtent(Builder *host, Extent extent) {
  extent = traceExtent(extent);
  if (extent.dimension < 0)
    return extent.value;
  Extent factors[ATTN_MAX_RANK];
  int count = factorsOfExtent(extent, factors);
  if (count == 0 || dimOf(extent.value, extent.dimension) != DYNAMIC)
    return buildSize(host, extent.value, extent.dimension);
  MlirValue product = constIndex(host, 1);
  for (int i = 0; i < count; i++)
    product = muli(host, product, buildExtent(host, factors[i]));
  return product;
}

MlirValue bufferOfInput(Fusion *fusion, MlirValue array) {
  Builder b = builderAfter(fusion->arena, array);
  return bufferOfTensor(&b, &fusion->buffers, array);
}

static MlirValue valueOfSymbol(Builder *b, const Pointwise *p, int symbol) {
  Builder host = builderBefore(b->arena, kernelAround(b->before));
  MlirValue value = symbol >= OPERAND_SYMBOLS ? operandOf(p->op, symbol - OPERAND_SYMBOLS)
                    : symbol >= RESULT_SIZES
                        ? buildExtent(&host, (Extent){p->result, symbol - RESULT_SIZES})
                        : buildExtent(&host, (Extent){operandOf(p->op, 0), symbol});
  return castInt(b, value, intType(b, 32));
}

static MlirValue evaluate(Builder *b, const Pointwise *p, MlirAffineExpr expression, Values at) {
  if (mlirAffineExprIsADim(expression))
    return at.items[mlirAffineDimExprGetPosition(expression)];
  if (mlirAffineExprIsASymbol(expression))
    return valueOfSymbol(b, p, (int)mlirAffineSymbolExprGetPosition(expression));
  if (mlirAffineExprIsAConstant(expression))
    return constI32(b, mlirAffineConstantExprGetValue(expression));
  MlirValue x = evaluate(b, p, mlirAffineBinaryOpExprGetLHS(expression), at);
  MlirValue y = evaluate(b, p, mlirAffineBinaryOpExprGetRHS(expression), at);
  if (mlirAffineExprIsAAdd(expression) || mlirAffineExprIsAMul(expression))
    return (mlirAffineExprIsAAdd(expression) ? addi : muli)(b, x, y);
  // Indices are computed for masked elements too, even of an empty array.
  return (mlirAffineExprIsAMod(expression) ? remui : divui)(b, x, maxBy(b, y, 1));
}

Values evaluateIndices(Builder *b, const Pointwise *p, const MlirAffineExpr *expressions, int count,
                       Values at) {
  MlirValue *indices = ARENA_NEW(b->arena, MlirValue, count);
  for (int d = 0; d < count; d++)
    indices[d] = evaluate(b, p, expressions[d], at);
  return (Values){indices, count};
}

static MlirValue inlineBody(Fusion *fusion, Builder *b, const Pointwise *p, Values at, Map *tiles) {
  for (int i = 0; i < mlirBlockGetNumArguments(p->body); i++)
    if (!mlirTypeIsAShaped(typeOf(operandOf(p->op, i))))
      mapValue(tiles, mlirBlockGetArgument(p->body, i), operandOf(p->op, i));
  MlirOperation terminator = mlirBlockGetTerminator(p->body);
  FOR_EACH_OP(op, p->body) {
    if (op.ptr == terminator.ptr || isPresent(lookUpValue(tiles, resultOf(op, 0))))
      continue;
    if (isOp(op, "linalg.index")) {
      MlirValue index = evaluate(b, p, p->loops[intAttributeOf(op, "dim")], at);
      mapValue(tiles, resultOf(op, 0), castInt(b, index, indexType(b)));
      continue;
    }
    if (isOp(op, "tensor.extract"))
      mapValue(tiles, operandOf(op, 0), bufferOfInput(fusion, operandOf(op, 0)));
    inlineScalarOp(b, tiles, op);
  }
  MlirValue tile = lookUpValue(tiles, operandOf(terminator, 0));
  return isPresent(tile) ? tile : operandOf(terminator, 0);
}

MlirValue computeElements(Fusion *fusion, Builder *b, const Pointwise *p, Elements place,
                          const MlirValue *known) {
  Map tiles = {.arena = b->arena};
  for (int i = 0; i < p->readCount; i++) {
    const ArrayRead *read = &p->reads[i];
    MlirValue tile = known ? known[i] : NO_VALUE;
    if (!isPresent(tile)) {
      Values indices = evaluateIndices(b, p, read->indices, rankOf(read->array), place.indices);
      tile = loadTile(b, bufferOfInput(fusion, read->array), indices, place.masks);
    }
    if (p->isView)
      return tile;
    mapValue(&tiles, read->element, tile);
  }
  if (p->body.ptr)
    return inlineBody(fusion, b, p, place.indices, &tiles);
  if (isOp(p->op, "tensor.splat"))
    return operandOf(p->op, 0);
  if (isOp(p->op, "arith.constant"))
    return broadcastTo(b, p->result, elementTypeOf(p->result));
  inlineScalarOp(b, &tiles, p->op);
  return lookUpValue(&tiles, p->result);
}
