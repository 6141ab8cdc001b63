// The memref form of an attention or a combine, for one-shot-bufferize.
#include "Dialect/BuildOps.h"
#include "Dialect/Destinations.h"
#include "Dialect/Strides.h"
#include "Glue/Glue.h"
#include "Ir/Map.h"

static MlirValue allocate(Builder *b, MlirType like, Values dynamicSizes, unsigned alignment) {
  int rank = (int)mlirShapedTypeGetRank(like);
  int64_t *shape = ARENA_NEW(b->arena, int64_t, rank);
  for (int i = 0; i < rank; i++)
    shape[i] = mlirShapedTypeGetDimSize(like, i);
  MlirType type = mlirMemRefTypeContiguousGet(elementOf(like), rank, shape, mlirAttributeGetNull());
  MlirAttribute aligned = alignment ? intAttribute(b, 64, alignment) : mlirAttributeGetNull();
  return buildWith(b, "memref.alloc", type, dynamicSizes,
                   ATTRIBUTES({"operandSegmentSizes", I32_ARRAY(b, dynamicSizes.count, 0)},
                              {"alignment", aligned}));
}

/// The buffer itself, unless its innermost elements lie apart: then a copy. There is only one, so
/// that `d_tables` goes on naming what the score region reads.
static MlirValue withUnitInnerStride(Builder *b, Map *copies, MlirValue buffer,
                                     unsigned alignment) {
  if (!mlirTypeIsAMemRef(typeOf(buffer)) || hasUnitInnerStride(buffer))
    return buffer;
  if (isPresent(lookUpValue(copies, underCasts(buffer))))
    return lookUpValue(copies, underCasts(buffer));
  MlirValue *sizes = ARENA_NEW(b->arena, MlirValue, rankOf(buffer));
  int count = 0;
  for (int i = 0; i < rankOf(buffer); i++)
    if (dimOf(buffer, i) == DYNAMIC)
      sizes[count++] = buildSize(b, buffer, i);
  MlirValue copy = allocate(b, typeOf(buffer), (Values){sizes, count}, alignment);
  buildOp(b, (OpSpec){.name = "memref.copy", .operands = VALUES(buffer, copy)});
  mapValue(copies, underCasts(buffer), copy);
  return copy;
}

static bool isLoad(MlirOperation op) { return isOp(op, "memref.load"); }

void buildOnBuffers(MlirOperation op, const MlirValue *buffers, unsigned alignment,
                    MlirValue *results) {
  Arena arena = {0};
  Builder b = builderBefore(&arena, op);
  Map copies = {.arena = &arena};
  // The op is about to be erased, so it can hold the buffers while it is read.
  int inputCount = operandCount(op) - countOuts(op);
  for (int i = 0; i < inputCount; i++)
    mlirOperationSetOperand(op, i, withUnitInnerStride(&b, &copies, buffers[i], alignment));
  Ops loads = collectOps(&arena, op, isLoad);
  for (int i = 0; i < loads.count; i++) {
    MlirValue table = withUnitInnerStride(&b, &copies, operandOf(loads.items[i], 0), alignment);
    mlirOperationSetOperand(loads.items[i], 0, table);
  }
  const MlirValue *destinations = countOuts(op) ? buffers + inputCount : NULL;
  for (int i = 0; i < resultCount(op); i++)
    results[i] =
        destinations && hasUnitInnerStride(destinations[i])
            ? destinations[i]
            : allocate(&b, typeOf(resultOf(op, i)), buildDynamicSizes(&b, op, i), alignment);

  if (isPlainSoftmax(op)) {
    PlainSoftmax softmax = readPlainSoftmax(op);
    softmax.output = results[0];
    buildPlainSoftmax(&b, &softmax, (Types){0});
  } else if (isCombine(op)) {
    Combination combination = readCombination(op);
    for (int i = 0; i < resultCount(op); i++)
      combination.outputs[i] = results[i];
    buildCombine(&b, &combination, (Types){0});
  } else {
    Problem problem = readProblem(op);
    for (int i = 0; i < resultCount(op); i++)
      problem.outputs[i] = results[i];
    buildAttention(&b, &problem, (Types){0});
  }
  for (int i = 0; destinations && i < resultCount(op); i++) {
    if (!isSame(results[i], destinations[i]))
      buildOp(&b, (OpSpec){.name = "memref.copy", .operands = VALUES(results[i], destinations[i])});
    results[i] = destinations[i];
  }
  arenaFree(&arena);
}
