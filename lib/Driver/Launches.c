#include "Driver/Launches.h"

#include "Dialect/Kernel.h"
#include "Driver/Express.h"
#include "Driver/ManifestArguments.h"
#include "Ir/Diagnostics.h"
#include "Ir/TensorTypes.h"
#include "Transforms/KernelLaunch.h"
#include "attn/Runtime.h"

#include <inttypes.h>

typedef struct Reader {
  Arena *arena;
  ManifestFunction *function;
  MlirValue origins[MAX_BUFFERS]; ///< Each buffer's argument or `memref.alloc`.
  const Expression *nextOffset;   ///< In the workspace.
} Reader;

static Buffer *findBuffer(const Reader *reader, MlirValue value) {
  MlirValue origin = originOfBuffer(value);
  for (int i = 0; i < reader->function->bufferCount; i++)
    if (isSame(reader->origins[i], origin))
      return &reader->function->buffers[i];
  return NULL;
}

static const Expression *expressLayout(const Reader *reader, MlirValue value) {
  MlirOperation op = definingOp(value);
  const Buffer *buffer = findBuffer(reader, operandOf(op, 0));
  if (!buffer)
    return NULL;
  int64_t dimension = -1;
  if (!isOp(op, "memref.extract_strided_metadata"))
    return matchInteger(operandOf(op, 1), &dimension) && dimension >= 0 && dimension < buffer->rank
               ? buffer->shape[dimension]
               : NULL;
  // The results are base, offset, sizes and strides. A manifest's pointers are past the offset.
  dimension = mlirOpResultGetResultNumber(value) - 2;
  return dimension < 0              ? constantExpression(reader->arena, 0)
         : dimension < buffer->rank ? buffer->shape[dimension]
                                    : buffer->strides[dimension - buffer->rank];
}

static const Expression *expressLeaf(const void *reader, MlirValue value) {
  MlirOperation op = definingOp(value);
  if (isOp(op, "memref.dim") || isOp(op, "tensor.dim") ||
      isOp(op, "memref.extract_strided_metadata"))
    return expressLayout(reader, value);
  const Buffer *scalar = findBuffer(reader, value);
  return scalar ? scalar->value : NULL;
}

static const Expression *expressIn(const Reader *reader, MlirValue value) {
  return express(&(Expresser){reader->arena, expressLeaf, reader}, value);
}

static bool describeShape(const Reader *reader, MlirOperation alloc, Buffer *buffer) {
  for (int d = 0, dynamic = 0; d < buffer->rank; d++) {
    int64_t size = dimOf(resultOf(alloc, 0), d);
    buffer->shape[d] = size == ANY_SIZE ? expressIn(reader, operandOf(alloc, dynamic++))
                                        : constantExpression(reader->arena, size);
    if (!buffer->shape[d])
      return false;
  }
  setRowMajorStrides(reader->arena, buffer);
  return true;
}

static const Expression *bytesOfBuffer(Arena *arena, const Buffer *buffer) {
  const Expression *fixed = constantExpression(arena, elementBytes(buffer->element));
  const Expression *varying = constantExpression(arena, 1);
  for (int d = 0; d < buffer->rank; d++) {
    const Expression **part = buffer->shape[d]->op == OP_CONSTANT ? &fixed : &varying;
    *part = binaryExpression(arena, OP_MUL, *part, buffer->shape[d]);
  }
  return binaryExpression(arena, OP_MUL, varying, fixed);
}

static void placeInWorkspace(Reader *reader, Buffer *buffer) {
  Arena *arena = reader->arena;
  const Expression *bytes = bytesOfBuffer(arena, buffer);
  const Expression *alignment = constantExpression(arena, ATTN_WORKSPACE_ALIGNMENT);
  const Expression *units = binaryExpression(arena, OP_CEILDIV, bytes, alignment);
  buffer->offset = reader->nextOffset;
  reader->function->workspaceBytes = binaryExpression(arena, OP_ADD, buffer->offset, bytes);
  reader->nextOffset = binaryExpression(arena, OP_ADD, buffer->offset,
                                        binaryExpression(arena, OP_MUL, units, alignment));
}

static bool describeAlloc(Reader *reader, MlirOperation alloc) {
  ManifestFunction *function = reader->function;
  MlirValue memref = resultOf(alloc, 0);
  TensorType type;
  AttnError error;
  if (!readTensorType(typeOf(memref), &type, &error))
    return opError(alloc, "%s", error.message);
  if (type.isStrided)
    return opError(alloc, "must have the identity layout");
  Buffer *result = findBuffer(reader, memref);
  if (result)
    return describeShape(reader, alloc, result);
  if (function->bufferCount == MAX_BUFFERS)
    return opError(alloc, "is past the limit of %d buffers in a function", MAX_BUFFERS);
  reader->origins[function->bufferCount] = memref;
  Buffer *buffer = addBuffer(reader->arena, function, "workspace", ROLE_WORKSPACE, &type);
  if (!describeShape(reader, alloc, buffer))
    return false;
  placeInWorkspace(reader, buffer);
  return true;
}

/// 0 if the kernel's argument has no such attribute.
static int64_t argumentAttribute(MlirOperation kernel, int argument, const char *name) {
  MlirAttribute all = attributeOf(kernel, "arg_attrs");
  if (!all.ptr)
    return 0;
  MlirAttribute found =
      mlirDictionaryAttrGetElementByName(mlirArrayAttrGetElement(all, argument), stringRef(name));
  return found.ptr ? mlirIntegerAttrGetValueInt(found) : 0;
}

static void requireAtMost(const Reader *reader, const Expression *value, int64_t max) {
  const char *what =
      value->op == OP_SYMBOL ? reader->function->symbols[value->value].name : "a size or a stride";
  addRequirement(
      reader->arena, reader->function,
      binaryExpression(reader->arena, OP_LE, value, constantExpression(reader->arena, max)),
      arenaFormat(reader->arena, "%s must be at most %" PRId64, what, max));
}

static bool describeArgument(const Reader *reader, const KernelLaunch *launch, int index,
                             KernelArgument *argument) {
  MlirValue value = launch->arguments.items[index];
  MlirValue memref = memrefOfPointer(value);
  if (!isPresent(memref)) {
    argument->value = expressIn(reader, value);
    MlirAttribute limits = attributeOf(launch->kernel, "attn.limits");
    int64_t max = limits.ptr ? mlirDenseI64ArrayGetElement(limits, index) : 0;
    if (argument->value && max)
      requireAtMost(reader, argument->value, max);
    return argument->value != NULL;
  }
  Buffer *buffer = findBuffer(reader, memref);
  if (!buffer)
    return errorAt(mlirValueGetLocation(memref), "this is neither an argument nor an allocation");
  argument->buffer = (int)(buffer - reader->function->buffers);
  buffer->alignment =
      maxOf(buffer->alignment, argumentAttribute(launch->kernel, index, "llvm.align"));
  return true;
}

static bool describeLaunch(const Reader *reader, MlirOperation op, Launch *described) {
  KernelLaunch launch = readKernelLaunch(reader->arena, op);
  described->symbol = textOf(reader->arena, attributeOf(launch.kernel, "sym_name"));
  described->isDealt = hasAttribute(launch.kernel, DEALT_ATTRIBUTE);
  for (int d = 0; d < 3; d++) {
    described->grid[d] = expressIn(reader, launch.grid[d]);
    if (!described->grid[d])
      return false;
    if (!matchInteger(launch.block[d], &described->block[d]))
      return opError(op, "must have a constant block size");
  }
  described->argumentCount = launch.arguments.count;
  described->arguments = ARENA_NEW(reader->arena, KernelArgument, launch.arguments.count);
  for (int i = 0; i < launch.arguments.count; i++)
    if (!describeArgument(reader, &launch, i, &described->arguments[i]))
      return false;
  return true;
}

bool isHostWork(MlirOperation op) {
  static const char *const described[] = {"func.func",
                                          "func.return",
                                          "scf.if",
                                          "scf.yield",
                                          "llvm.inttoptr",
                                          "tensor.dim",
                                          "memref.dim",
                                          "memref.dealloc",
                                          "memref.prefetch",
                                          "memref.extract_aligned_pointer_as_index",
                                          "memref.extract_strided_metadata"};
  if (isOpAmong(op, described, COUNT_OF(described)))
    return false;
  if (isInDialect(op, "arith"))
    return mlirTypeIsAShaped(typeOf(resultOf(op, 0)));
  return !isBufferBridge(op) && !isAllocation(op) && !isKernelLaunch(op);
}

bool describeLaunches(Arena *arena, MlirOperation host, ManifestFunction *function) {
  Ops hostWork = collectOps(arena, host, isHostWork);
  if (hostWork.count)
    return opError(hostWork.items[0], "would run on the host, which a manifest cannot say");
  Reader reader = {.arena = arena, .function = function};
  MlirBlock body = bodyOf(host, 0);
  for (int i = 0; i < function->argumentCount; i++)
    reader.origins[i] = mlirBlockGetArgument(body, i);
  for (int i = 0; i < function->resultCount; i++) {
    MlirValue origin = originOfBuffer(operandOf(mlirBlockGetTerminator(body), i));
    if (!isAllocation(definingOp(origin)))
      return opError(host, "result %d is not a buffer of its own", i);
    reader.origins[function->argumentCount + i] = origin;
  }

  function->workspaceBytes = reader.nextOffset = constantExpression(arena, 0);
  Ops allocs = collectOps(arena, host, isAllocation);
  for (int i = 0; i < allocs.count; i++)
    if (!describeAlloc(&reader, allocs.items[i]))
      return false;

  Ops launches = collectOps(arena, host, isKernelLaunch);
  function->launches = ARENA_NEW(arena, Launch, launches.count);
  function->launchCount = launches.count;
  for (int i = 0; i < launches.count; i++)
    if (!describeLaunch(&reader, launches.items[i], &function->launches[i]))
      return false;
  return true;
}
