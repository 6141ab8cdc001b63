#include "Driver/ShareKernels.h"

#include "Dialect/BuildOps.h"
#include "Dialect/Kernel.h"
#include "Driver/HostCalls.h"
#include "Ir/Arithmetic.h"
#include "Ir/Outline.h"
#include "Transforms/Cpu/Chunks.h"

#include "mlir-c/Dialect/LLVM.h"

/// On a call whose first two operands are the counts of work items and of elements.
#define SHARED_ATTRIBUTE "attn.shared"

/// One dimension of a kernel's grid.
typedef struct Range {
  MlirValue begin, step, count;
} Range;

static Range *readGrid(Builder *b, MlirOperation kernel, int rank) {
  static const char *const names[] = {"staticLowerBound", "staticUpperBound", "staticStep"};
  MlirValue *parts = ARENA_NEW(b->arena, MlirValue, COUNT_OF(names) * rank);
  for (int i = 0, dynamic = 0; i < COUNT_OF(names) * rank; i++) {
    int64_t part = mlirDenseI64ArrayGetElement(attributeOf(kernel, names[i / rank]), i % rank);
    parts[i] = part == DYNAMIC ? operandOf(kernel, dynamic++) : constIndex(b, part);
  }
  Range *grid = ARENA_NEW(b->arena, Range, rank);
  for (int d = 0; d < rank; d++) {
    MlirValue step = parts[(2 * rank) + d], length = subi(b, parts[rank + d], parts[d]);
    MlirValue rounded = maxBy(b, addBy(b, addi(b, length, step), -1), 0);
    grid[d] = (Range){parts[d], step, divui(b, rounded, step)};
  }
  return grid;
}

static int rankOfGrid(MlirOperation kernel) {
  return (int)mlirBlockGetNumArguments(bodyOf(kernel, 0));
}

static MlirValue countWorkItems(Builder *b, MlirOperation kernel) {
  const Range *grid = readGrid(b, kernel, rankOfGrid(kernel));
  MlirValue count = constIndex(b, 1);
  for (int d = 0; d < rankOfGrid(kernel); d++)
    count = muli(b, count, grid[d].count);
  return count;
}

static MlirValue countElements(Builder *b, Values inputs) {
  MlirValue total = constIndex(b, 0);
  for (int i = 0; i < inputs.count; i++) {
    if (!mlirTypeIsAMemRef(typeOf(inputs.items[i])))
      continue;
    MlirValue elements = constIndex(b, 1);
    for (int d = 0; d < rankOf(inputs.items[i]); d++)
      elements = muli(b, elements, buildSize(b, inputs.items[i], d));
    total = addi(b, total, elements);
  }
  return total;
}

/// The last index runs fastest, so that a thread's work items read the same keys. The longest come
/// first, so that the threads end together.
static void replaceIndices(Builder *b, MlirOperation kernel, MlirValue item) {
  int rank = rankOfGrid(kernel);
  const Range *grid = readGrid(b, kernel, rank);
  for (int d = rank - 1; d >= 0; d--) {
    MlirValue index = remui(b, item, grid[d].count);
    item = divui(b, item, grid[d].count);
    if (d == rank - 1 && hasAttribute(kernel, WORK_GROWS_ATTRIBUTE))
      index = subi(b, addBy(b, grid[d].count, -1), index);
    mlirValueReplaceAllUsesOfWith(mlirBlockGetArgument(bodyOf(kernel, 0), d),
                                  addi(b, grid[d].begin, muli(b, index, grid[d].step)));
  }
}

/// A buffer of a fixed size that lasts for one work item.
static bool freesScratch(MlirOperation op) {
  MlirOperation allocation = isOp(op, "memref.dealloc") ? definingOp(operandOf(op, 0)) : NO_OP;
  return isOp(allocation, "memref.alloc") && hasAttribute(allocation, SCRATCH_ATTRIBUTE) &&
         isKernel(mlirOperationGetParentOperation(allocation));
}

static int64_t scratchBytes(MlirValue buffer) {
  return roundUp(dimOf(buffer, 0) * dimOf(buffer, 1) * bytesOf(elementTypeOf(buffer)),
                 CACHE_LINE_BYTES);
}

/// A thread has one allocation for all of its buffers, and for all of its work items.
static void hoistScratch(Arena *arena, MlirOperation kernel) {
  Ops frees = collectOps(arena, kernel, freesScratch);
  int64_t bytes = 0;
  for (int i = 0; i < frees.count; i++)
    bytes += scratchBytes(operandOf(frees.items[i], 0));
  Builder b = builderBefore(arena, kernel);
  MlirType type = mlirMemRefTypeContiguousGet(intType(&b, 8), 1, &bytes, mlirAttributeGetNull());
  MlirValue all = buildWith(&b, "memref.alloc", type, NO_VALUES,
                            ATTRIBUTES({"operandSegmentSizes", I32_ARRAY(&b, 0, 0)},
                                       {"alignment", intAttribute(&b, 64, CACHE_LINE_BYTES)}));
  for (int i = 0; i < frees.count; i++) {
    MlirValue buffer = operandOf(frees.items[i], 0);
    bytes -= scratchBytes(buffer);
    mlirOperationDestroy(frees.items[i]);
    replaceOp(definingOp(buffer),
              VALUES(build(&b, "memref.view", typeOf(buffer), VALUES(all, constIndex(&b, bytes)))));
  }
  b.before = mlirOperationGetNextInBlock(kernel);
  buildOp(&b, (OpSpec){.name = "memref.dealloc", .operands = VALUES(all)});
}

static void loopOverOwnItems(Arena *arena, MlirOperation kernel) {
  hoistScratch(arena, kernel);
  Builder b = builderBefore(arena, kernel);
  MlirType index = indexType(&b);
  MlirOperation loop =
      buildOp(&b, (OpSpec){.name = "scf.while", .results = TYPES(index), .regions = 2});
  Builder ask = addBlock(&b, loop, 0, (Types){0});
  MlirValue item = resultOf(callLibrary(&ask, HOST_NEXT, NO_VALUES, TYPES(index)), 0);
  MlirValue exists = cmpi(&ask, INT_GE, item, constIndex(&ask, 0));
  buildOp(&ask, (OpSpec){.name = "scf.condition", .operands = VALUES(exists, item)});

  Builder work = addBlock(&b, loop, 1, TYPES(index));
  replaceIndices(&work, kernel, mlirBlockGetArgument(work.block, 0));
  MlirOperation end = buildOp(&work, (OpSpec){.name = "scf.yield"});
  for (MlirOperation op; !isOp(op = firstOpOf(bodyOf(kernel, 0)), "scf.forall.in_parallel");)
    mlirOperationMoveBefore(op, end);
  mlirOperationDestroy(kernel);
}

static void takeCountsFirst(const Builder *b, MlirOperation function, Values arguments) {
  for (int i = 0; i < 2; i++)
    mlirBlockInsertArgument(bodyOf(function, 0), 0, indexType(b), b->location);
  MlirType type =
      mlirFunctionTypeGet(b->context, arguments.count, typesOf(b, arguments).items, 0, NULL);
  setAttribute(function, "function_type", mlirTypeAttrGet(type));
}

static bool isOutermostKernel(MlirOperation op) {
  return isKernel(op) && !enclosingOp(op, "scf.forall").ptr;
}

void outlineKernels(Arena *arena, MlirOperation module) {
  Ops kernels = collectOps(arena, module, isOutermostKernel);
  for (int i = 0; i < kernels.count; i++) {
    Builder b = builderBefore(arena, kernels.items[i]), top = builderAtEnd(&b, bodyOf(module, 0));
    const char *name = arenaFormat(arena, "attn.kernel.%d", i);
    Outlined outlined = outlineOp(&top, kernels.items[i], name);
    loopOverOwnItems(arena, collectOps(arena, outlined.function, isKernel).items[0]);

    MlirValue items = countWorkItems(&b, kernels.items[i]);
    MlirValue elements = countElements(&b, outlined.inputs);
    Values arguments = joinValues(&b, VALUES(items, elements), outlined.inputs);
    takeCountsFirst(&b, outlined.function, arguments);
    setAttribute(buildCall(&b, name, arguments, (Types){0}), SHARED_ATTRIBUTE, unitAttribute(&b));
    mlirOperationDestroy(kernels.items[i]);
  }
}

static MlirType pointerType(const Builder *b) { return mlirLLVMPointerTypeGet(b->context, 0); }

static MlirOperation buildProcedure(Builder *top, const char *name, Types arguments) {
  MlirType type = mlirLLVMFunctionTypeGet(mlirLLVMVoidTypeGet(top->context), arguments.count,
                                          arguments.items, false);
  return buildOp(top, (OpSpec){.name = "llvm.func",
                               .attributes = ATTRIBUTES({"sym_name", stringAttribute(top, name)},
                                                        {"function_type", mlirTypeAttrGet(type)}),
                               .regions = 1});
}

static void callProcedure(Builder *b, MlirAttribute callee, Values arguments) {
  Attributes attributes = ATTRIBUTES({"callee", callee}, {"op_bundle_sizes", i32Array(b, 0, NULL)},
                                     {"operandSegmentSizes", I32_ARRAY(b, arguments.count, 0)});
  buildOp(b, (OpSpec){.name = "llvm.call", .operands = arguments, .attributes = attributes});
}

/// A function that makes the call again, from a pointer to its packed operands.
static void buildUnpacker(Builder *top, const char *name, MlirOperation call, MlirType packed) {
  Types pointer = TYPES(pointerType(top));
  Builder b = addBlock(top, buildProcedure(top, name, pointer), 0, pointer);
  MlirValue all = build(&b, "llvm.load", packed, VALUES(mlirBlockGetArgument(b.block, 0)));
  MlirValue *operands = ARENA_NEW(b.arena, MlirValue, operandCount(call));
  for (int i = 0; i < operandCount(call); i++)
    operands[i] = buildWith(&b, "llvm.extractvalue", typeOf(operandOf(call, i)), VALUES(all),
                            ATTRIBUTES({"position", I64_ARRAY(&b, i)}));
  callProcedure(&b, attributeOf(call, "callee"), (Values){operands, operandCount(call)});
  buildOp(&b, (OpSpec){.name = "llvm.return"});
}

static MlirValue pack(Builder *b, Values operands, MlirType packed) {
  Builder entry =
      builderBefore(b->arena, firstOpOf(bodyOf(enclosingOp(b->before, "llvm.func"), 0)));
  MlirValue one = buildWith(&entry, "llvm.mlir.constant", intType(b, 32), NO_VALUES,
                            ATTRIBUTES({"value", intAttribute(b, 32, 1)}));
  MlirValue cell = buildWith(&entry, "llvm.alloca", pointerType(b), VALUES(one),
                             ATTRIBUTES({"elem_type", mlirTypeAttrGet(packed)}));
  MlirValue all = build(b, "llvm.mlir.poison", packed, NO_VALUES);
  for (int i = 0; i < operands.count; i++)
    all = buildWith(b, "llvm.insertvalue", packed, VALUES(all, operands.items[i]),
                    ATTRIBUTES({"position", I64_ARRAY(b, i)}));
  buildOp(b, (OpSpec){.name = "llvm.store", .operands = VALUES(all, cell)});
  return cell;
}

static bool isSharedCall(MlirOperation op) { return hasAttribute(op, SHARED_ATTRIBUTE); }

void shareKernelCalls(Arena *arena, MlirOperation module) {
  Ops calls = collectOps(arena, module, isSharedCall);
  for (int i = 0; i < calls.count; i++) {
    Builder b = builderBefore(arena, calls.items[i]), top = builderAtEnd(&b, bodyOf(module, 0));
    Values operands = operandsOf(&b, calls.items[i]);
    MlirType packed =
        mlirLLVMStructTypeLiteralGet(b.context, operands.count, typesOf(&b, operands).items, false);
    const char *name = arenaFormat(arena, "attn.unpack.%d", i);
    buildUnpacker(&top, name, calls.items[i], packed);
    MlirValue unpacker = buildWith(
        &b, "llvm.mlir.addressof", pointerType(&b), NO_VALUES,
        ATTRIBUTES({"global_name", mlirFlatSymbolRefAttrGet(b.context, stringRef(name))}));
    Values request =
        VALUES(unpacker, pack(&b, operands, packed), operands.items[0], operands.items[1]);
    if (i == 0)
      buildProcedure(&top, HOST_SHARE, typesOf(&b, request));
    callProcedure(&b, mlirFlatSymbolRefAttrGet(b.context, stringRef(HOST_SHARE)), request);
    mlirOperationDestroy(calls.items[i]);
  }
}
