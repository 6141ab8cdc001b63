// attn-register-host-memory: kernels take bare pointers, so this tells the runtime their extents.
#include "Ir/Pointwise.h"
#include "Transforms/KernelLaunch.h"
#include "Transforms/Passes.h"

static void registerAround(Arena *arena, MlirOperation op) {
  Builder before = builderBefore(arena, op), after = before;
  after.before = mlirOperationGetNextInBlock(op);
  Values arguments = readKernelLaunch(arena, op).arguments;
  for (int i = 0; i < arguments.count; i++) {
    MlirValue memref = memrefOfPointer(arguments.items[i]);
    if (!isPresent(memref) || isDefinedBy(underViews(arena, originOfBuffer(memref)), "gpu.alloc"))
      continue;
    MlirType type = mlirUnrankedMemRefTypeGet(elementTypeOf(memref),
                                              mlirMemRefTypeGetMemorySpace(typeOf(memref)));
    MlirValue unranked = build(&before, "memref.cast", type, VALUES(memref));
    buildOp(&before, (OpSpec){.name = "gpu.host_register", .operands = VALUES(unranked)});
    buildOp(&after, (OpSpec){.name = "gpu.host_unregister", .operands = VALUES(unranked)});
  }
}

static bool isSynchronous(MlirOperation op) {
  if (isOp(op, "gpu.alloc"))
    return resultCount(op) == 1 && !hasAttribute(op, "hostShared") &&
           mlirDenseI32ArrayGetElement(attributeOf(op, "operandSegmentSizes"), 0) == 0;
  bool takesTwo = isOp(op, "gpu.memcpy") || isOp(op, "gpu.memset");
  return (takesTwo || isOp(op, "gpu.dealloc")) && !resultCount(op) &&
         operandCount(op) == 1 + takesTwo;
}

/// Upstream lowers an op on device memory only in this form.
static void runOnStream(Arena *arena, MlirOperation op) {
  Builder b = builderBefore(arena, op);
  MlirType token = parseType(&b, "!gpu.async.token");
  Values operands =
      joinValues(&b, VALUES(build(&b, "gpu.wait", token, NO_VALUES)), operandsOf(&b, op));
  bool allocates = resultCount(op) > 0;
  MlirOperation async = buildOpLike(
      &b, op, allocates ? TYPES(typeOf(resultOf(op, 0)), token) : TYPES(token), operands);
  MlirAttribute groups = attributeOf(op, "operandSegmentSizes");
  if (allocates)
    setAttribute(async, "operandSegmentSizes",
                 I32_ARRAY(&b, 1, mlirDenseI32ArrayGetElement(groups, 1),
                           mlirDenseI32ArrayGetElement(groups, 2)));
  buildOp(&b, (OpSpec){.name = "gpu.wait", .operands = VALUES(resultOf(async, allocates))});
  replaceOp(op, (Values){resultsOf(&b, async).items, allocates});
}

bool registerHostMemory(MlirOperation module, const Options *options) {
  (void)options;
  Arena arena = {0};
  Ops launches = collectOps(&arena, module, isKernelLaunch);
  for (int i = 0; i < launches.count; i++)
    registerAround(&arena, launches.items[i]);
  Ops synchronous = collectOps(&arena, module, isSynchronous);
  for (int i = 0; i < synchronous.count; i++)
    runOnStream(&arena, synchronous.items[i]);
  arenaFree(&arena);
  return true;
}
