#include "Driver/DeviceMemory.h"

#include "Ir/Diagnostics.h"
#include "Ir/Generic.h"

static bool isMemoryOp(MlirOperation op) {
  static const char *const names[] = {"gpu.alloc",          "gpu.dealloc", "gpu.memcpy",
                                      "gpu.memset",         "gpu.wait",    "gpu.host_register",
                                      "gpu.host_unregister"};
  for (int i = 0; i < COUNT_OF(names); i++)
    if (isOp(op, names[i]))
      return true;
  return false;
}

static void allocate(Builder *b, MlirOperation op) {
  MlirAttribute groups = attributeOf(op, "operandSegmentSizes");
  int tokens = mlirDenseI32ArrayGetElement(groups, 0);
  MlirAttribute own =
      I32_ARRAY(b, mlirDenseI32ArrayGetElement(groups, 1), mlirDenseI32ArrayGetElement(groups, 2));
  Values sizes = {operandsOf(b, op).items + tokens, operandCount(op) - tokens};
  mlirValueReplaceAllUsesOfWith(resultOf(op, 0),
                                buildWith(b, "memref.alloc", typeOf(resultOf(op, 0)), sizes,
                                          ATTRIBUTES({"operandSegmentSizes", own})));
}

/// Tokens come first among the operands.
static void buildOnHost(Builder *b, MlirOperation op) {
  int count = operandCount(op);
  if (isOp(op, "gpu.alloc")) {
    allocate(b, op);
  } else if (isOp(op, "gpu.dealloc")) {
    buildOp(b, (OpSpec){.name = "memref.dealloc", .operands = VALUES(operandOf(op, count - 1))});
  } else if (isOp(op, "gpu.memcpy")) {
    buildOp(b, (OpSpec){.name = "memref.copy",
                        .operands = VALUES(operandOf(op, count - 1), operandOf(op, count - 2))});
  } else if (isOp(op, "gpu.memset")) {
    Indexed memref = {operandOf(op, count - 2), loopsOf(b, operandOf(op, count - 2), -1)};
    Generic fill = beginGeneric(b, memref.loops, NO_INPUTS, memref);
    endGeneric(&fill, operandOf(op, count - 1));
  }
}

bool replaceDeviceMemory(Arena *arena, MlirOperation module) {
  Ops ops = collectOps(arena, module, isMemoryOp);
  for (int i = ops.count - 1; i >= 0; i--) {
    MlirOperation op = ops.items[i];
    Builder b = builderBefore(arena, op);
    mlirContextGetOrLoadDialect(b.context, stringRef("linalg"));
    mlirContextGetOrLoadDialect(b.context, stringRef("memref"));
    buildOnHost(&b, op);
    if (resultCount(op) > 0 && isUsed(resultOf(op, resultCount(op) - 1)))
      return opError(op, "gives a token to something other than an op on memory, or a gpu.wait");
    mlirOperationDestroy(op);
  }
  return true;
}
