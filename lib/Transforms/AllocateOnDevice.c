// attn-allocate-on-device: a buffer that only kernels touch comes from gpu.alloc.
#include "Dialect/Kernel.h"
#include "Ir/Map.h"
#include "Transforms/KernelLaunch.h"
#include "Transforms/Passes.h"

typedef struct Fate {
  bool reachesKernel, isReturned, isFreed;
} Fate;

/// False if host code may read or write the buffer.
static bool followUses(MlirValue buffer, Fate *fate) {
  for (MlirOpOperand use = mlirValueGetFirstUse(buffer); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    // After attn-distribute, a prefetch stands for a launch's use.
    if (isAccess(user) || isOp(user, "memref.prefetch"))
      fate->reachesKernel = true;
    else if (isOp(user, "func.return"))
      fate->isReturned = true;
    else if (isOp(user, "memref.dealloc") && isDefinedBy(buffer, "memref.alloc"))
      fate->isFreed = true;
    else if (isBufferBridge(user) || isOp(user, "memref.extract_strided_metadata")) {
      if (!followUses(resultOf(user, 0), fate))
        return false;
    } else if (!isOp(user, "memref.dim") && !isOp(user, "tensor.dim") &&
               !isOp(user, "memref.extract_aligned_pointer_as_index"))
      return false;
  }
  return true;
}

static void buildDealloc(Builder b, MlirValue buffer) {
  buildOp(&b, (OpSpec){.name = "gpu.dealloc", .operands = VALUES(buffer)});
}

static void moveToDevice(Arena *arena, MlirOperation alloc, Fate fate) {
  Builder b = builderBefore(arena, alloc);
  MlirAttribute groups = attributeOf(alloc, "operandSegmentSizes");
  MlirAttribute own = I32_ARRAY(&b, 0, mlirDenseI32ArrayGetElement(groups, 0),
                                mlirDenseI32ArrayGetElement(groups, 1));
  MlirValue buffer = buildWith(&b, "gpu.alloc", typeOf(resultOf(alloc, 0)), operandsOf(&b, alloc),
                               ATTRIBUTES({"operandSegmentSizes", own}));
  for (MlirOpOperand use; (use = mlirValueGetFirstUse(resultOf(alloc, 0))).ptr;) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    mlirOperationSetOperand(user, mlirOpOperandGetOperandNumber(use), buffer);
    if (!isOp(user, "memref.dealloc"))
      continue;
    buildDealloc(builderBefore(arena, user), buffer);
    mlirOperationDestroy(user);
  }
  if (!fate.isFreed && !fate.isReturned)
    buildDealloc(builderBefore(arena, mlirBlockGetTerminator(b.block)), buffer);
  mlirOperationDestroy(alloc);
}

bool allocateOnDevice(MlirOperation module, const Options *options) {
  (void)options;
  Arena arena = {0};
  Map callees = {.arena = &arena};
  Ops calls = collectOps(&arena, module, isCall);
  for (int i = 0; i < calls.count; i++) {
    MlirStringRef name = mlirFlatSymbolRefAttrGetValue(attributeOf(calls.items[i], "callee"));
    MlirAttribute key = mlirStringAttrGet(mlirOperationGetContext(module), name);
    mapInsert(&callees, (Key){.pointer = key.ptr}, key.ptr);
  }
  Ops allocs = collectOps(&arena, module, isAllocation);
  for (int i = 0; i < allocs.count; i++) {
    MlirOperation alloc = allocs.items[i], function = enclosingOp(alloc, "func.func");
    MlirOperation end = mlirBlockGetTerminator(mlirOperationGetBlock(alloc));
    Fate fate = {0};
    if (!function.ptr || !followUses(resultOf(alloc, 0), &fate) || !fate.reachesKernel)
      continue;
    // A caller in the module is host code too, and a later block might still use the buffer.
    bool isCalled = mapFind(&callees, (Key){.pointer = attributeOf(function, "sym_name").ptr});
    if (fate.isReturned ? !isCalled
                        : fate.isFreed || (end.ptr && !mlirOperationGetNumSuccessors(end)))
      moveToDevice(&arena, alloc, fate);
  }
  arenaFree(&arena);
  return true;
}
