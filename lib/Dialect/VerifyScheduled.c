// The rules of the ops that the GPU's passes add to a kernel, as far as they hold on any chip.
#include "Dialect/Kernel.h"
#include "Dialect/Product.h"
#include "Dialect/Verify.h"
#include "Layout/LayoutAttributes.h"

static bool verifyLayout(const Verifier *v, const char *name, int rows, int columns) {
  Layout layout;
  AttnError error;
  return !hasAttribute(v->op, name) ||
         readLayout(attributeOf(v->op, name), rows, columns, &layout, &error) ||
         opError(v->op, "has a bad %s: %s", name, error.message);
}

static bool verifyBuffer(const Verifier *v, MlirValue buffer) {
  return (isLdsBuffer(buffer) && rankOf(buffer) == 2 && dimOf(buffer, 0) > 0 &&
          dimOf(buffer, 1) > 0 && dimOf(buffer, 0) <= MAX_TILE_SIZE &&
          dimOf(buffer, 1) <= 2 * (int64_t)MAX_TILE_SIZE &&
          isPowerOfTwo(bitsOf(elementTypeOf(buffer)))) ||
         opError(v->op, "has the buffer %s, expected a tile of numbers in memory space %d",
                 typeText(v->arena, typeOf(buffer)), LDS_ADDRESS_SPACE);
}

static bool verifyAlloc(const Verifier *v) {
  Swizzle swizzle;
  AttnError error;
  if (!verifyBuffer(v, resultOf(v->op, 0)))
    return false;
  return !hasAttribute(v->op, "swizzle") ||
         readSwizzle(attributeOf(v->op, "swizzle"), typeOf(resultOf(v->op, 0)), &swizzle, &error) ||
         opError(v->op, "has a bad swizzle: %s", error.message);
}

static bool verifyLdsStore(const Verifier *v) {
  MlirValue tile = operandOf(v->op, 0), buffer = operandOf(v->op, 1);
  return verifyBuffer(v, buffer) &&
         ((rowsOf(tile) == rowsOf(buffer) && columnsOf(tile) == columnsOf(buffer) &&
           mlirTypeEqual(elementTypeOf(tile), elementTypeOf(buffer))) ||
          opError(v->op, "writes %s to %s", typeText(v->arena, typeOf(tile)),
                  typeText(v->arena, typeOf(buffer))));
}

static bool canRunBesideProduct(MlirOperation op) {
  return mlirOperationGetNumRegions(op) == 0 && !isOp(op, "attn.mma") &&
         !isOp(op, "attn.all_reduce") && !isOp(op, "attn.convert_layout") &&
         !isOp(op, "attn.store_tile");
}

static bool verifyWait(const Verifier *v) {
  MlirOpOperand use = mlirValueGetFirstUse(resultOf(v->op, 0));
  MlirOperation wait = use.ptr ? mlirOpOperandGetOwner(use) : NO_OP;
  if (!isOp(wait, "attn.mma_wait") || mlirOpOperandGetNextUse(use).ptr)
    return opError(v->op, "must have one use, an attn.mma_wait");
  MlirOperation op = mlirOperationGetNextInBlock(v->op);
  while (op.ptr && op.ptr != wait.ptr && canRunBesideProduct(op))
    op = mlirOperationGetNextInBlock(op);
  return op.ptr == wait.ptr ||
         opError(v->op, "must reach its attn.mma_wait past no loop, branch, store to global "
                        "memory, exchange or other product");
}

static bool verifyMma(const Verifier *v) {
  MlirValue lhs = operandOf(v->op, 0), rhs = operandOf(v->op, 1), result = resultOf(v->op, 0);
  if (!verifyBuffer(v, rhs) || (!isTile(lhs) && !verifyBuffer(v, lhs)))
    return false;
  bool isTransposed = hasAttribute(v->op, "transposed");
  int offset = intAttributeOf(v->op, "offset");
  int rows = isTransposed ? columnsOf(result) : columnsOf(lhs);
  int columns = isTransposed ? columnsOf(lhs) : columnsOf(result);
  bool isSlice = offset >= 0 && offset % columnsOf(rhs) == 0 && offset <= columns - columnsOf(rhs);
  bool isPart = offset <= 0 && offset >= columns - columnsOf(rhs);
  if (rowsOf(lhs) != rowsOf(result) || rowsOf(rhs) != rows || !(isSlice || isPart))
    return opError(v->op, "needs %d rows on the left, and on the right a slice of %d by %d",
                   rowsOf(result), rows, columns);
  if (!mlirTypeEqual(elementTypeOf(lhs), elementTypeOf(rhs)) ||
      !(mlirTypeIsAF32(elementTypeOf(result)) || isIntegerProduct(v->op)))
    return opError(v->op, "must multiply operands of one type into f32, or i8 into i32");
  return verifyLayout(v, "layout", rowsOf(result), columnsOf(result)) &&
         verifyLayout(v, "lhs_layout", rowsOf(lhs), columnsOf(lhs)) && verifyWait(v);
}

bool verifyScheduledOp(const Verifier *v) {
  MlirOperation op = v->op;
  if (isOp(op, "attn.alloc_lds"))
    return verifyAlloc(v);
  if (isOp(op, "attn.mma"))
    return verifyMma(v);
  if (isOp(op, "attn.mma_wait"))
    return isDefinedBy(operandOf(op, 0), "attn.mma") || opError(op, "must wait for an attn.mma");
  if (operandCount(op) == 0)
    return true;
  if (isOp(op, "attn.lds_store") ? !verifyLdsStore(v)
                                 : operandCount(op) > 1 && !verifyBuffer(v, operandOf(op, 1)))
    return false;
  MlirValue tile = operandOf(op, 0);
  if (mlirTypeIsAShaped(typeOf(tile)) && (!isTile(tile) || rankOf(tile) > 2))
    return opError(op, "takes a tile, not %s", typeText(v->arena, typeOf(tile)));
  if (isOp(op, "attn.all_reduce") && !mlirTypeIsAF32(elementTypeOf(tile)))
    return opError(op, "takes f32, not %s", typeText(v->arena, elementTypeOf(tile)));
  return verifyLayout(v, "layout", rowsOf(tile), columnsOf(tile)) &&
         verifyLayout(v, "source_layout", rowsOf(tile), columnsOf(tile));
}
