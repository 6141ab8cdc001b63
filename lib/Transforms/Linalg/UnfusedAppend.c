// attn.append_kv is a scatter, which linalg lacks, so it becomes plain loops.
#include "Transforms/Linalg/Unfused.h"
#include "Transforms/Quantize.h"

static Loop beginAlong(Builder *b, MlirValue array, int dimension, Values initial) {
  MlirValue zero = constIndex(b, 0), one = constIndex(b, 1);
  return beginFor(b, zero, buildCacheSize(b, array, dimension), one, initial);
}

static void writeElement(Builder *b, MlirValue element, MlirValue array, Values indices) {
  buildOp(b, (OpSpec){.name = "memref.store",
                      .operands = joinValues(b, VALUES(element, array), indices)});
}

static MlirValue largestInRow(Builder *b, const Append *append, const Appended *part, Point from) {
  Loop loop = beginAlong(b, part->rows, append->rowDims.feature, VALUES(constF32(b, 0)));
  Builder *body = &loop.body;
  from.feature = loop.index;
  MlirValue x = readElement(body, part->rows, indicesAt(b, append->rowDims, from));
  MlirValue size = absf(body, castFloat(body, x, f32Type(b)));
  return endFor(&loop, VALUES(maxnumf(body, loop.carried.items[0], size))).items[0];
}

static MlirValue findScale(Builder *b, const Append *append, const Appended *part, Point from,
                           Point to) {
  if (!isPresent(part->scale))
    return NO_VALUE;
  if (!isPerToken(part->scale))
    return readElement(b, part->scale, indicesIn(b, part->scale, VALUES(from.batch, from.head)));
  Values indices = factorIndicesAt(b, part->scale, append->layout, part->cache, to);
  if (!append->computesScales)
    return readElement(b, part->scale, indices);
  MlirValue scale = scaleToFit(b, largestInRow(b, append, part, from), elementTypeOf(part->cache));
  writeElement(b, scale, part->scale, indices);
  return scale;
}

static void writeToken(Builder *b, const Append *append, const Appended *part, Point from,
                       Point to) {
  Loop heads = beginAlong(b, part->rows, append->rowDims.head, NO_VALUES);
  from.head = to.head = heads.index;
  MlirValue scale = findScale(&heads.body, append, part, from, to);
  Loop features = beginAlong(&heads.body, part->rows, append->rowDims.feature, NO_VALUES);
  Builder *body = &features.body;
  from.feature = to.feature = features.index;
  MlirValue x = readElement(body, part->rows, indicesAt(b, append->rowDims, from));
  x = quantize(body, x, scale, elementTypeOf(part->cache));
  writeElement(body, x, part->cache,
               cutIndices(body, part->cache, indicesAt(b, part->cacheDims, to)));
  endFor(&features, NO_VALUES);
  endFor(&heads, NO_VALUES);
}

void lowerUnfusedAppend(Builder *b, MlirOperation op) {
  Append append = readAppend(op);
  const Appended *keys = &append.parts[0];
  MlirValue pageSize = buildCacheSize(b, keys->cache, keys->cacheDims.position);
  MlirValue capacity = muli(b, buildCacheSize(b, keys->cache, keys->cacheDims.batch), pageSize);
  Loop batches = beginAlong(b, append.slots, append.slotDims.batch, NO_VALUES);
  Loop tokens = beginAlong(&batches.body, append.slots, append.slotDims.position, NO_VALUES);
  Builder *body = &tokens.body;
  Point from = {.batch = batches.index, .position = tokens.index};
  MlirValue slot = readElement(body, append.slots, indicesAt(b, append.slotDims, from));
  slot = castInt(body, slot, indexType(b));
  Branch isInside = beginIf(body, cmpi(body, INT_UNSIGNED_LT, slot, capacity), (Types){0});
  Point to = {.batch = divui(&isInside.then, slot, pageSize)};
  to.position = remui(&isInside.then, slot, pageSize);
  for (int i = 0; i < append.partCount; i++)
    writeToken(&isInside.then, &append, &append.parts[i], from, to);
  yield(&isInside.then, NO_VALUES);
  yield(&isInside.otherwise, NO_VALUES);
  endFor(&tokens, NO_VALUES);
  endFor(&batches, NO_VALUES);
}
