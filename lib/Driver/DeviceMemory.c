#include "Driver/DeviceMemory.h"

#include "Driver/Interface.h"
#include "Ir/Diagnostics.h"
#include "Ir/Generic.h"

static bool isMemoryOp(MlirOperation op) {
  static const char *const names[] = {"gpu.alloc",          "gpu.dealloc", "gpu.memcpy",
                                      "gpu.memset",         "gpu.wait",    "gpu.host_register",
                                      "gpu.host_unregister"};
  return isOpAmong(op, names, COUNT_OF(names));
}

bool hasDeviceMemory(Arena *arena, MlirOperation module) {
  return collectOps(arena, module, isMemoryOp).count > 0;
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

// The host has one memory space

static MlirType withoutSpace(Arena *arena, MlirType type, MlirAttribute space) {
  if (mlirTypeIsAUnrankedMemRef(type) && mlirUnrankedMemrefGetMemorySpace(type).ptr == space.ptr)
    return mlirUnrankedMemRefTypeGet(elementOf(type), mlirAttributeGetNull());
  if (!mlirTypeIsAMemRef(type) || mlirMemRefTypeGetMemorySpace(type).ptr != space.ptr)
    return type;
  intptr_t rank = mlirShapedTypeGetRank(type);
  int64_t *shape = ARENA_NEW(arena, int64_t, rank);
  for (intptr_t d = 0; d < rank; d++)
    shape[d] = mlirShapedTypeGetDimSize(type, d);
  return mlirMemRefTypeGet(elementOf(type), rank, shape, mlirMemRefTypeGetLayout(type),
                           mlirAttributeGetNull());
}

static void removeFromSignature(Arena *arena, MlirOperation function, MlirAttribute space) {
  MlirType old = functionTypeOf(function);
  intptr_t inputs = mlirFunctionTypeGetNumInputs(old), results = mlirFunctionTypeGetNumResults(old);
  MlirType *types = ARENA_NEW(arena, MlirType, inputs + results + 1);
  for (intptr_t i = 0; i < inputs + results; i++)
    types[i] = withoutSpace(arena,
                            i < inputs ? mlirFunctionTypeGetInput(old, i)
                                       : mlirFunctionTypeGetResult(old, i - inputs),
                            space);
  MlirType type =
      mlirFunctionTypeGet(mlirTypeGetContext(old), inputs, types, results, types + inputs);
  setAttribute(function, "function_type", mlirTypeAttrGet(type));
}

static bool isOnHost(MlirOperation op) { return !enclosingOp(op, "gpu.module").ptr; }

static void removeSpace(Arena *arena, MlirOperation module, MlirAttribute space) {
  Ops ops = collectOps(arena, module, isOnHost);
  for (const MlirOperation *op = ops.items; op < ops.items + ops.count; op++) {
    for (int i = 0; i < resultCount(*op); i++)
      mlirValueSetType(resultOf(*op, i), withoutSpace(arena, typeOf(resultOf(*op, i)), space));
    // A block's last op stands for it.
    MlirBlock block = mlirOperationGetBlock(*op);
    for (intptr_t i = 0;
         block.ptr && !mlirOperationGetNextInBlock(*op).ptr && i < mlirBlockGetNumArguments(block);
         i++) {
      MlirValue argument = mlirBlockGetArgument(block, i);
      mlirValueSetType(argument, withoutSpace(arena, typeOf(argument), space));
    }
    if (isOp(*op, "func.func"))
      removeFromSignature(arena, *op, space);
  }
}

bool replaceDeviceMemory(Arena *arena, MlirOperation module) {
  Ops ops = collectOps(arena, module, isMemoryOp);
  for (int i = 0; i < ops.count; i++) {
    MlirType type =
        isOp(ops.items[i], "gpu.alloc") ? typeOf(resultOf(ops.items[i], 0)) : (MlirType){0};
    if (type.ptr && mlirMemRefTypeGetMemorySpace(type).ptr)
      removeSpace(arena, module, mlirMemRefTypeGetMemorySpace(type));
  }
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
