#include "Transforms/KernelLaunch.h"

bool isKernelLaunch(MlirOperation op) { return isOp(op, "gpu.launch_func"); }

static MlirOperation findSymbol(MlirOperation table, MlirStringRef name) {
  FOR_EACH_OP(op, bodyOf(table, 0)) {
    MlirAttribute symbol = attributeOf(op, "sym_name");
    if (symbol.ptr && mlirStringRefEqual(mlirStringAttrGetValue(symbol), name))
      return op;
  }
  return NO_OP;
}

static MlirOperation findKernel(MlirOperation launch) {
  MlirAttribute path = attributeOf(launch, "kernel");
  MlirOperation module =
      findSymbol(enclosingOp(launch, "builtin.module"), mlirSymbolRefAttrGetRootReference(path));
  return isOp(module, "gpu.module") ? findSymbol(module, mlirSymbolRefAttrGetLeafReference(path))
                                    : NO_OP;
}

KernelLaunch readKernelLaunch(Arena *arena, MlirOperation op) {
  // The operands are tokens, the grid, the block, the cluster, shared memory, then the arguments.
  enum { ARGUMENT_SEGMENT = 11 };
  MlirAttribute segments = attributeOf(op, "operandSegmentSizes");
  KernelLaunch launch = {.kernel = findKernel(op)};
  int first = mlirDenseI32ArrayGetElement(segments, 0);
  for (int d = 0; d < 3; d++) {
    launch.grid[d] = operandOf(op, first + d);
    launch.block[d] = operandOf(op, first + 3 + d);
  }
  for (int segment = 1; segment < ARGUMENT_SEGMENT; segment++)
    first += mlirDenseI32ArrayGetElement(segments, segment);
  Builder b = builderBefore(arena, op);
  launch.arguments = (Values){operandsOf(&b, op).items + first,
                              mlirDenseI32ArrayGetElement(segments, ARGUMENT_SEGMENT)};
  return launch;
}

static MlirValue memrefOfAddress(MlirValue address) {
  MlirOperation op = definingOp(address);
  if (isOp(op, "memref.extract_aligned_pointer_as_index"))
    return operandOf(op, 0);
  for (int i = 0; isInDialect(op, "arith") && i < operandCount(op); i++) {
    MlirValue memref = memrefOfAddress(operandOf(op, i));
    if (isPresent(memref))
      return memref;
  }
  return NO_VALUE;
}

MlirValue memrefOfPointer(MlirValue argument) {
  return isDefinedBy(argument, "llvm.inttoptr")
             ? memrefOfAddress(operandOf(definingOp(argument), 0))
             : NO_VALUE;
}

bool isBufferBridge(MlirOperation op) {
  return isOp(op, "bufferization.to_buffer") || isOp(op, "bufferization.to_tensor") ||
         isOp(op, "memref.cast");
}

MlirValue originOfBuffer(MlirValue value) {
  while (isBufferBridge(definingOp(value)))
    value = operandOf(definingOp(value), 0);
  return value;
}
