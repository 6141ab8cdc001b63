// attn-register-host-memory: kernels take bare pointers, so this tells the runtime their extents.
#include "Transforms/KernelLaunch.h"
#include "Transforms/Passes.h"

static void registerAround(Arena *arena, MlirOperation op) {
  Builder before = builderBefore(arena, op), after = before;
  after.before = mlirOperationGetNextInBlock(op);
  Values arguments = readKernelLaunch(arena, op).arguments;
  for (int i = 0; i < arguments.count; i++) {
    MlirValue memref = memrefOfPointer(arguments.items[i]);
    if (!isPresent(memref))
      continue;
    MlirType type = mlirUnrankedMemRefTypeGet(elementTypeOf(memref),
                                              mlirMemRefTypeGetMemorySpace(typeOf(memref)));
    MlirValue unranked = build(&before, "memref.cast", type, VALUES(memref));
    buildOp(&before, (OpSpec){.name = "gpu.host_register", .operands = VALUES(unranked)});
    buildOp(&after, (OpSpec){.name = "gpu.host_unregister", .operands = VALUES(unranked)});
  }
}

bool registerHostMemory(MlirOperation module, const Options *options) {
  (void)options;
  Arena arena = {0};
  Ops launches = collectOps(&arena, module, isKernelLaunch);
  for (int i = 0; i < launches.count; i++)
    registerAround(&arena, launches.items[i]);
  arenaFree(&arena);
  return true;
}
