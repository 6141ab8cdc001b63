// What upstream's passes lack to take a whole function to code that needs only libc and libm.
#include "Dialect/BuildOps.h"
#include "Ir/Arithmetic.h"
#include "Ir/Diagnostics.h"
#include "Ir/Generic.h"
#include "Ir/Map.h"
#include "Transforms/Passes.h"
#include "Transforms/SmallFloats.h"
#include "mlir-c/Dialect/Func.h"

#include <math.h>

static bool rewriteEach(MlirOperation root, bool (*matches)(MlirOperation),
                        void (*rewrite)(Builder *, MlirOperation)) {
  Arena arena = {0};
  Ops ops = collectOps(&arena, root, matches);
  for (int i = 0; i < ops.count; i++) {
    Builder b = builderBefore(&arena, ops.items[i]);
    rewrite(&b, ops.items[i]);
  }
  arenaFree(&arena);
  return true;
}

// attn-prepare-tensors

static bool isSoftmax(MlirOperation op) { return isOp(op, "linalg.softmax") && resultCount(op); }

static MlirValue shiftedExp(Builder *b, MlirValue x, MlirValue max) {
  MlirValue difference = subf(b, castFloat(b, x, typeOf(max)), max);
  return build(b, "math.exp", typeOf(max), VALUES(difference));
}

/// Upstream decomposes it only from a transform schedule. Sums are at least f32.
static void decomposeSoftmax(Builder *b, MlirOperation op) {
  MlirValue x = operandOf(op, 0), output = operandOf(op, 1);
  int axis = (int)mlirIntegerAttrGetValueInt(attributeOf(op, "dimension"));
  MlirType wide = bitsOf(elementTypeOf(x)) > 32 ? elementTypeOf(x) : f32Type(b);
  const char *all = loopsOf(b, x, -1), *rows = loopsOf(b, x, axis);
  Values sizes = NO_VALUES;
  for (int i = 0; i < rankOf(x); i++)
    if (i != axis)
      sizes = joinValues(b, sizes, VALUES(buildSize(b, x, i)));

  MlirValue max = filledTensor(b, constFloat(b, wide, -INFINITY), sizes);
  Generic g = beginGeneric(b, all, INDEXED({x, all}), (Indexed){max, rows});
  max = endGeneric(&g, maxnumf(&g.body, g.total, castFloat(&g.body, g.elements[0], wide)));

  MlirValue sum = filledTensor(b, constZero(b, wide), sizes);
  g = beginGeneric(b, all, INDEXED({x, all}, {max, rows}), (Indexed){sum, rows});
  sum = endGeneric(&g, addf(&g.body, g.total, shiftedExp(&g.body, g.elements[0], g.elements[1])));

  g = beginGeneric(b, all, INDEXED({x, all}, {max, rows}, {sum, rows}), (Indexed){output, all});
  MlirValue weight =
      divf(&g.body, shiftedExp(&g.body, g.elements[0], g.elements[1]), g.elements[2]);
  replaceOp(op, VALUES(endGeneric(&g, castFloat(&g.body, weight, elementTypeOf(output)))));
}

static bool isFunction(MlirOperation op) { return isOp(op, "func.func") && bodyOf(op, 0).ptr; }

/// Bufferization would otherwise use the caller's inputs as scratch memory.
static void protectArguments(Builder *b, MlirOperation function) {
  MlirBlock entry = bodyOf(function, 0);
  for (intptr_t i = 0; i < mlirBlockGetNumArguments(entry); i++)
    if (mlirTypeIsATensor(typeOf(mlirBlockGetArgument(entry, i))))
      mlirFuncSetArgAttr(function, i, stringRef("bufferization.writable"),
                         mlirBoolAttrGet(b->context, false));
}

static bool mayAlias(MlirOperation op) {
  return isOp(op, "bufferization.to_tensor") && !hasAttribute(op, "restrict");
}

/// Bufferization leaves these at a function's boundary, and refuses them when it runs again.
/// Aliasing does no harm to a tensor that is never written in place.
static void makeReadOnly(Builder *b, MlirOperation op) {
  mlirOperationRemoveAttributeByName(op, stringRef("writable"));
  setAttribute(op, "restrict", unitAttribute(b));
}

bool prepareTensors(MlirOperation module, const Options *options) {
  (void)options;
  return rewriteEach(module, isSoftmax, decomposeSoftmax) &&
         rewriteEach(module, mayAlias, makeReadOnly) &&
         rewriteEach(module, isFunction, protectArguments);
}

// attn-finish-buffers

static bool isContiguous(MlirValue memref) {
  return mlirAffineMapIsIdentity(mlirMemRefTypeGetAffineMap(typeOf(memref)));
}

/// Upstream lowers it to a call into its runner library.
static bool isStridedCopy(MlirOperation op) {
  return isOp(op, "memref.copy") && mlirTypeIsAMemRef(typeOf(operandOf(op, 0))) &&
         mlirTypeIsAMemRef(typeOf(operandOf(op, 1))) &&
         !(isContiguous(operandOf(op, 0)) && isContiguous(operandOf(op, 1)));
}

static void copyByLoops(Builder *b, MlirOperation copy) {
  const char *all = loopsOf(b, operandOf(copy, 0), -1);
  Generic g =
      beginGeneric(b, all, INDEXED({operandOf(copy, 0), all}), (Indexed){operandOf(copy, 1), all});
  endGeneric(&g, g.elements[0]);
  mlirOperationDestroy(copy);
}

typedef struct Lifetime {
  Map visited;
  MlirOperation last; ///< In the allocation's block.
} Lifetime;

static void lastUntil(Lifetime *lifetime, MlirOperation user) {
  MlirBlock block = mlirOperationGetBlock(lifetime->last);
  while (user.ptr && !mlirBlockEqual(mlirOperationGetBlock(user), block))
    user = mlirOperationGetParentOperation(user);
  user = user.ptr ? user : mlirBlockGetTerminator(block);
  if (mlirOperationIsBeforeInBlock(lifetime->last, user))
    lifetime->last = user;
}

/// Whether nothing frees the buffer, and no view of it can be reached once its block has ended.
static bool diesWithItsBlock(Lifetime *lifetime, MlirValue buffer) {
  if (isPresent(lookUpValue(&lifetime->visited, buffer)))
    return true;
  mapValue(&lifetime->visited, buffer, buffer);
  for (MlirOpOperand use = mlirValueGetFirstUse(buffer); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    bool isStored = isOp(user, "memref.store") && mlirOpOperandGetOperandNumber(use) == 0;
    if (isStored || isOp(user, "memref.dealloc") || isOp(user, "memref.realloc") ||
        isOp(user, "func.call") || !mlirOperationGetNextInBlock(user).ptr ||
        (mlirOperationGetNumRegions(user) && !isInDialect(user, "linalg")))
      return false;
    lastUntil(lifetime, user);
    for (int i = 0; i < resultCount(user); i++) {
      MlirType type = typeOf(resultOf(user, i));
      bool isView = mlirTypeIsAMemRef(type) || mlirTypeIsAUnrankedMemRef(type);
      if (isView && !diesWithItsBlock(lifetime, resultOf(user, i)))
        return false;
      // Any other result, such as a pointer, may stand for the buffer until the block ends.
      if (!isView && !isOp(user, "memref.load") && !isOp(user, "memref.dim"))
        lastUntil(lifetime, NO_OP);
    }
  }
  return true;
}

/// Upstream's deallocation refuses functions that free a workspace or launch a kernel.
static void freeIfTemporary(Builder *b, MlirOperation allocation) {
  Arena arena = {0};
  Lifetime lifetime = {{.arena = &arena}, allocation};
  MlirOperation end = mlirBlockGetTerminator(b->block);
  if (end.ptr && mlirOperationGetNumSuccessors(end) == 0 &&
      diesWithItsBlock(&lifetime, resultOf(allocation, 0))) {
    b->before = lifetime.last.ptr == end.ptr ? end : mlirOperationGetNextInBlock(lifetime.last);
    buildOp(b, (OpSpec){.name = "memref.dealloc", .operands = resultsOf(b, allocation)});
  }
  arenaFree(&arena);
}

bool finishBuffers(MlirOperation module, const Options *options) {
  (void)options;
  return rewriteEach(module, isStridedCopy, copyByLoops) &&
         rewriteEach(module, isAllocation, freeIfTemporary);
}

// attn-expand-floats

static bool castsSmallFloat(MlirOperation op) {
  return (isOp(op, "arith.extf") || isOp(op, "arith.truncf")) &&
         !hasAttribute(op, "roundingmode") && !enclosingOp(op, "gpu.module").ptr &&
         (isSmallFloat(elementTypeOf(operandOf(op, 0))) ||
          isSmallFloat(elementTypeOf(resultOf(op, 0))));
}

static void expandCast(Builder *b, MlirOperation op) { expandFloatCast(b, op, isSmallFloat); }

static bool isClamp(MlirOperation op) {
  return isOp(op, "math.clampf") && !enclosingOp(op, "gpu.module").ptr;
}

/// LLVM 22's own expansion swaps the bounds.
static void expandClamp(Builder *b, MlirOperation op) {
  replaceOp(op, VALUES(clampf(b, operandOf(op, 0), operandOf(op, 1), operandOf(op, 2))));
}

bool expandFloats(MlirOperation module, const Options *options) {
  (void)options;
  return rewriteEach(module, castsSmallFloat, expandCast) &&
         rewriteEach(module, isClamp, expandClamp);
}
