#include "Transforms/Buffers.h"

#include "Dialect/BuildOps.h"
#include "Dialect/Destinations.h"
#include "Glue/Glue.h"
#include "Ir/Arithmetic.h"
#include "Ir/Map.h"

enum { BUFFER_ALIGNMENT = 64 };

static MlirType contiguousLike(const Builder *b, MlirType like) {
  int rank = (int)mlirShapedTypeGetRank(like);
  int64_t *shape = ARENA_NEW(b->arena, int64_t, rank);
  for (int d = 0; d < rank; d++)
    shape[d] = mlirShapedTypeGetDimSize(like, d);
  return mlirMemRefTypeContiguousGet(elementOf(like), rank, shape, mlirAttributeGetNull());
}

MlirValue allocateLike(Builder *b, MlirType like, Values dynamicSizes) {
  return buildWith(b, "memref.alloc", contiguousLike(b, like), dynamicSizes,
                   ATTRIBUTES({"operandSegmentSizes", I32_ARRAY(b, dynamicSizes.count, 0)},
                              {"alignment", intAttribute(b, 64, BUFFER_ALIGNMENT)}));
}

MlirValue allocateWithSizes(Builder *b, MlirType element, Values sizes) {
  int64_t *shape = ARENA_NEW(b->arena, int64_t, sizes.count);
  Values dynamic = NO_VALUES;
  for (int d = 0; d < sizes.count; d++) {
    if (matchInteger(sizes.items[d], &shape[d]))
      continue;
    shape[d] = DYNAMIC;
    dynamic = joinValues(b, dynamic, VALUES(sizes.items[d]));
  }
  return allocateLike(
      b, mlirRankedTensorTypeGet(sizes.count, shape, element, mlirAttributeGetNull()), dynamic);
}

MlirValue allocateWithShapeOf(Builder *b, MlirValue array, MlirType element) {
  MlirValue *sizes = ARENA_NEW(b->arena, MlirValue, rankOf(array));
  for (int d = 0; d < rankOf(array); d++)
    sizes[d] = buildSize(b, array, d);
  return allocateWithSizes(b, element, (Values){sizes, rankOf(array)});
}

void deallocate(Builder *b, MlirValue memref) {
  buildOp(b, (OpSpec){.name = "memref.dealloc", .operands = VALUES(memref)});
}

MlirValue bufferOfTensor(Builder *b, Map *buffers, MlirValue value) {
  if (!mlirTypeIsATensor(typeOf(value)))
    return value;
  if (isDefinedBy(value, "bufferization.to_tensor") &&
      isDefinedBy(operandOf(definingOp(value), 0), "memref.alloc"))
    return operandOf(definingOp(value), 0);
  if (!isPresent(lookUpValue(buffers, value)))
    mapValue(buffers, value,
             buildWith(b, "bufferization.to_buffer", contiguousLike(b, typeOf(value)),
                       VALUES(value), ATTRIBUTES({"read_only", unitAttribute(b)})));
  return lookUpValue(buffers, value);
}

MlirValue tensorOfBuffer(Builder *b, MlirValue buffer, MlirType type) {
  return buildWith(b, "bufferization.to_tensor", type, VALUES(buffer),
                   ATTRIBUTES({"restrict", unitAttribute(b)}, {"writable", unitAttribute(b)}));
}

/// Kernels take pointers and integers, so a float reaches them as its bits.
static MlirValue passAsBits(Builder *host, MlirOperation user, MlirValue scalar) {
  MlirValue bits = bitcast(host, scalar, intType(host, bitsOf(typeOf(scalar))));
  Builder inside = builderBefore(host->arena, user);
  return build(&inside, "arith.bitcast", typeOf(scalar), VALUES(bits));
}

static void bufferCaptures(Builder *b, Map *buffers, MlirBlock score) {
  for (MlirOperation user = mlirBlockGetFirstOperation(score), next; user.ptr; user = next) {
    next = mlirOperationGetNextInBlock(user);
    for (int i = 0; i < operandCount(user); i++) {
      MlirValue value = operandOf(user, i);
      if (definingBlock(value).ptr != score.ptr && mlirTypeIsAFloat(typeOf(value)) &&
          !isDefinedBy(value, "arith.constant"))
        mlirOperationSetOperand(user, i, passAsBits(b, user, value));
    }
    if (!isOp(user, "tensor.extract") && !isOp(user, "tensor.dim"))
      continue;
    Builder inside = builderBefore(b->arena, user);
    Values indices = {operandsOf(b, user).items + 1, operandCount(user) - 1};
    Values operands =
        joinValues(b, VALUES(bufferOfTensor(b, buffers, operandOf(user, 0))), indices);
    const char *name = isSizeOfTable(user) ? "memref.dim" : "memref.load";
    replaceOp(user, VALUES(build(&inside, name, typeOf(resultOf(user, 0)), operands)));
  }
}

static MlirOperation previousOp(MlirOperation op) {
  MlirOperation previous = NO_OP;
  FOR_EACH_OP(each, mlirOperationGetBlock(op)) {
    if (each.ptr == op.ptr)
      break;
    previous = each;
  }
  return previous;
}

MlirOperation moveOntoBuffers(Arena *arena, MlirOperation op) {
  dropDestinations(arena, op);
  Builder b = builderBefore(arena, op);
  Map buffers = {.arena = arena};
  MlirValue *operands = ARENA_NEW(arena, MlirValue, operandCount(op));
  for (int i = 0; i < operandCount(op); i++)
    operands[i] = bufferOfTensor(&b, &buffers, operandOf(op, i));
  for (int region = 0; region < mlirOperationGetNumRegions(op); region++)
    if (bodyOf(op, region).ptr)
      bufferCaptures(&b, &buffers, bodyOf(op, region));
  if (resultCount(op) == 0)
    return op;

  MlirValue *results = ARENA_NEW(arena, MlirValue, resultCount(op));
  buildOnBuffers(op, operands, BUFFER_ALIGNMENT, results);
  MlirOperation onBuffers = previousOp(op);
  for (int i = 0; i < resultCount(op); i++)
    results[i] = tensorOfBuffer(&b, results[i], typeOf(resultOf(op, i)));
  replaceOp(op, (Values){results, resultCount(op)});
  return onBuffers;
}

/// The `to_tensor` of a buffer, if nothing reads that tensor.
static MlirOperation unusedTensorOf(MlirValue buffer) {
  for (MlirOpOperand use = mlirValueGetFirstUse(buffer); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (isOp(user, "bufferization.to_tensor") && !isUsed(resultOf(user, 0)))
      return user;
  }
  return NO_OP;
}

static bool uses(MlirOperation op, MlirValue buffer) {
  for (MlirOpOperand use = mlirValueGetFirstUse(buffer); use.ptr;
       use = mlirOpOperandGetNextUse(use))
    if (isWithin(mlirOpOperandGetOwner(use), op))
      return true;
  return false;
}

void freeWorkspace(Arena *arena, MlirOperation op) {
  for (int i = 0; i < operandCount(op); i++) {
    MlirValue buffer = operandOf(op, i);
    MlirOperation tensor = isDefinedBy(buffer, "memref.alloc") ? unusedTensorOf(buffer) : NO_OP;
    if (!tensor.ptr)
      continue;
    mlirOperationDestroy(tensor);
    MlirOperation last = op;
    FOR_EACH_OP(each, definingBlock(buffer)) {
      if (uses(each, buffer))
        last = each;
    }
    Builder after = builderBefore(arena, mlirOperationGetNextInBlock(last));
    deallocate(&after, buffer);
  }
}
