// attn-fuse: the views and the elementwise ops around blockwise kernels move into them.
#include "Ir/Tidy.h"
#include "Transforms/Fuse/Fusion.h"
#include "Transforms/KernelLaunch.h"
#include "Transforms/Passes.h"

static bool isSize(MlirOperation op) { return isOp(op, "tensor.dim") || isOp(op, "memref.dim"); }

static bool isOnlyMeasured(MlirValue array) {
  for (MlirOpOperand use = mlirValueGetFirstUse(array); use.ptr; use = mlirOpOperandGetNextUse(use))
    if (!isSize(mlirOpOperandGetOwner(use)))
      return false;
  return true;
}

/// A size that is read off a fused op would keep it alive. A kernel's own buffers keep theirs,
/// which it takes as arguments.
static void resolveSizes(Arena *arena, MlirOperation function) {
  Ops sizes = collectOps(arena, function, isSize);
  for (int i = 0; i < sizes.count; i++) {
    MlirValue array = operandOf(sizes.items[i], 0), size = resultOf(sizes.items[i], 0);
    bool isKept = isDefinedBy(array, "memref.alloc") ? !isOnlyMeasured(array)
                                                     : !definingOp(originOfBuffer(array)).ptr;
    if (isKept || isSame(traceExtent((Extent){size, -1}).value, size))
      continue;
    Builder b = builderBefore(arena, sizes.items[i]);
    replaceOp(sizes.items[i], VALUES(buildExtent(&b, (Extent){size, -1})));
  }
}

static bool isOnHost(MlirOperation op) {
  MlirOperation parent = mlirOperationGetParentOperation(op);
  return resultCount(op) == 1 && !kernelAround(op).ptr && !isInDialect(parent, "linalg");
}

static void eraseUnused(Arena *arena, MlirOperation function) {
  Ops ops = collectOps(arena, function, isOnHost);
  for (int i = ops.count - 1; i >= 0; i--) {
    MlirOperation op = ops.items[i];
    Pointwise unused;
    if (!isUsed(resultOf(op, 0)) &&
        (isBufferBridge(op) || isSize(op) || isOp(op, "tensor.empty") || isOp(op, "memref.alloc") ||
         isInDialect(op, "arith") || readPointwise(arena, op, &unused)))
      mlirOperationDestroy(op);
  }
}

static bool isKernelsTensor(MlirOperation op) { return isOp(op, "bufferization.to_tensor"); }

static void fuseFunction(Arena *arena, MlirOperation function) {
  Ops kernels = collectOps(arena, function, isKernel);
  if (kernels.count == 0)
    return;
  Fusion fusion = {arena, .buffers = {.arena = arena}};
  resolveSizes(arena, function);
  Ops tensors = collectOps(arena, function, isKernelsTensor);
  for (int i = 0; i < tensors.count; i++)
    fuseIntoStores(&fusion, tensors.items[i]);
  // Last to first, so that an op meets the loads which those after it have left.
  Ops ops = collectOps(arena, function, isOnHost);
  for (int i = ops.count - 1; i >= 0; i--)
    fuseIntoLoads(&fusion, ops.items[i]);
  for (int i = 0; i < kernels.count; i++)
    tidyOps(arena, kernels.items[i], mlirOperationGetNextInBlock(kernels.items[i]));
  eraseUnused(arena, function);
  // Now some buffers are left with nothing but their sizes.
  resolveSizes(arena, function);
  eraseUnused(arena, function);
}

static bool isFunction(MlirOperation op) { return isOp(op, "func.func"); }

bool fuseIntoKernels(MlirOperation module, const Options *options) {
  (void)options;
  Arena arena = {0};
  Ops functions = collectOps(&arena, module, isFunction);
  for (int i = 0; i < functions.count; i++)
    fuseFunction(&arena, functions.items[i]);
  arenaFree(&arena);
  return true;
}
