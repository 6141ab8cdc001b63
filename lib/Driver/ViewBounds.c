#include "Driver/ViewBounds.h"

typedef struct Bounds {
  Arena *arena;
  const Pointwise *op;
  ExpressExtent *expressExtent;
  const void *context;
} Bounds;

static const Expression *constant(const Bounds *b, int64_t value) {
  return constantExpression(b->arena, value);
}

static const Expression *apply(const Bounds *b, Operator op, const Expression *x,
                               const Expression *y) {
  return binaryExpression(b->arena, op, x, y);
}

static const Expression *sizeOf(const Bounds *b, MlirValue array, int dimension) {
  return b->expressExtent(b->context, (Extent){array, dimension});
}

static bool isTrue(const Expression *x) { return x && x->op == OP_CONSTANT && x->value; }

static const Expression *both(const Bounds *b, const Expression *x, const Expression *y) {
  return isTrue(x) ? y : isTrue(y) ? x : apply(b, OP_AND, x, y);
}

/// The most that an index can be, if the result has any element.
static const Expression *largest(const Bounds *b, MlirAffineExpr index) {
  if (mlirAffineExprIsAConstant(index))
    return constant(b, mlirAffineConstantExprGetValue(index));
  if (mlirAffineExprIsADim(index))
    return apply(b, OP_SUB, sizeOf(b, b->op->result, (int)mlirAffineDimExprGetPosition(index)),
                 constant(b, 1));
  if (mlirAffineExprIsASymbol(index)) {
    int symbol = (int)mlirAffineSymbolExprGetPosition(index);
    return symbol >= OPERAND_SYMBOLS ? sizeOf(b, operandOf(b->op->op, symbol - OPERAND_SYMBOLS), -1)
           : symbol >= RESULT_SIZES  ? sizeOf(b, b->op->result, symbol - RESULT_SIZES)
                                     : sizeOf(b, operandOf(b->op->op, 0), symbol);
  }
  const Expression *x = largest(b, mlirAffineBinaryOpExprGetLHS(index));
  const Expression *y = largest(b, mlirAffineBinaryOpExprGetRHS(index));
  if (mlirAffineExprIsAMod(index))
    return apply(b, OP_MIN, x, apply(b, OP_SUB, y, constant(b, 1)));
  return apply(b,
               mlirAffineExprIsAAdd(index)   ? OP_ADD
               : mlirAffineExprIsAMul(index) ? OP_MUL
                                             : OP_DIV,
               x, y);
}

/// One more than that.
static const Expression *reach(const Bounds *b, MlirAffineExpr index) {
  if (mlirAffineExprIsADim(index))
    return sizeOf(b, b->op->result, (int)mlirAffineDimExprGetPosition(index));
  if (!mlirAffineExprIsAAdd(index))
    return apply(b, OP_ADD, largest(b, index), constant(b, 1));
  const Expression *first = reach(b, mlirAffineBinaryOpExprGetLHS(index));
  return apply(b, OP_ADD, first, largest(b, mlirAffineBinaryOpExprGetRHS(index)));
}

/// A kernel's indices are i32. An argument's own sizes are held to that already.
static const Expression *isIndex(const Bounds *b, Extent extent) {
  extent = traceExtent(extent);
  if (extent.dimension >= 0 && definingOp(extent.value).ptr != b->op->op.ptr)
    return constant(b, 1);
  const Expression *value = b->expressExtent(b->context, extent);
  return both(b, apply(b, OP_LE, constant(b, 0), value),
              apply(b, OP_LE, value, constant(b, INT32_MAX)));
}

static const Expression *isWithinArray(const Bounds *b, const ArrayRead *read) {
  MlirOperation op = b->op->op;
  bool expands = isOp(op, "tensor.expand_shape") || isOp(op, "memref.expand_shape");
  const Expression *holds = constant(b, 1);
  // A collapse has the sizes that fit.
  for (int d = 0; (expands || !hasAttribute(op, "reassociation")) && d < rankOf(read->array); d++) {
    const Expression *used = reach(b, read->indices[d]), *size = sizeOf(b, read->array, d);
    if (!used || !size)
      return NULL;
    if (!isSameExpression(used, size) && !(read->isWhole && mlirAffineExprIsADim(read->indices[d])))
      holds = both(b, holds, apply(b, expands ? OP_EQ : OP_LE, used, size));
  }
  for (int d = 0; !expands && !isTrue(holds) && d < rankOf(b->op->result); d++)
    holds = selectExpression(b->arena, sizeOf(b, b->op->result, d), holds, constant(b, 1));
  return holds;
}

const Expression *expressBounds(Arena *arena, const Pointwise *p, ExpressExtent *expressExtent,
                                const void *context) {
  const Bounds b = {arena, p, expressExtent, context};
  const Expression *holds = constant(&b, 1);
  for (int d = 0; d < rankOf(p->result); d++)
    holds = both(&b, holds, isIndex(&b, (Extent){p->result, d}));
  for (int i = 1; isArraySlice(p->op) && i < operandCount(p->op); i++)
    holds = both(&b, holds, isIndex(&b, (Extent){operandOf(p->op, i), -1}));
  for (int i = 0; i < p->readCount; i++)
    holds = both(&b, holds, isWithinArray(&b, &p->reads[i]));
  return holds;
}
