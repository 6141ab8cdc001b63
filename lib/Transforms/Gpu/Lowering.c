#include "Transforms/Gpu/Lowering.h"

#include "Support/Diagnostics.h"

#include <stdarg.h>
#include <stdio.h>

Frame *newFrame(Frame *parent, MlirBlock source, Builder b) {
  Frame *frame = ARENA_NEW(b.arena, Frame, 1);
  *frame = (Frame){.lowering = parent ? parent->lowering : NULL,
                   .parent = parent,
                   .source = source,
                   .b = b,
                   .known.arena = b.arena};
  return frame;
}

Frame *homeOf(Frame *frame, MlirValue value) {
  MlirBlock block = definingBlock(value);
  while (frame->parent && frame->source.ptr != block.ptr)
    frame = frame->parent;
  return frame;
}

void refuse(Lowering *lowering, MlirOperation op, const char *format, ...) {
  if (lowering->hasFailed)
    return;
  lowering->hasFailed = true;
  AttnError error;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(error.message, sizeof error.message, format, arguments);
  va_end(arguments);
  opError(op.ptr ? op : lowering->forall, "%s", error.message);
}

/// Neighbouring thread bits with doubling weights are moved together.
static MlirValue computeSpread(Builder *b, MlirValue thread, Spread spread) {
  MlirValue sum = constI32(b, 0);
  for (int bit = 0, end = 0; bit < THREAD_BITS; bit = end) {
    int weight = weightOf(spread, bit);
    end = bit + 1;
    if (!weight)
      continue;
    while (end < THREAD_BITS && weightOf(spread, end) == weight << (end - bit))
      end++;
    MlirValue field = andBy(b, thread, (1 << end) - (1 << bit));
    int shift = log2Ceil(weight) - bit;
    sum = ori(b, sum, shift > 0 ? shiftLeft(b, field, shift) : shiftRight(b, field, -shift));
  }
  return sum;
}

MlirValue spreadValue(Lowering *lowering, Spread spread) {
  Frame *root = lowering->root;
  Point key = {.row.spread = spread};
  MlirValue known = recall(root, lowering->thread, key, 1);
  if (isPresent(known))
    return known;
  MlirValue value = computeSpread(&root->b, lowering->thread, spread);
  bool isByWave = spread && !(threadBitsOf(spread) & (unsigned)(lowering->chip->waveSize - 1));
  if (isByWave && lowering->instructions->firstLane)
    value = lowering->instructions->firstLane(&root->b, value);
  return remember(root, lowering->thread, key, 1, value);
}

MlirValue coordinateValue(Lowering *lowering, Coordinate coordinate) {
  return addBy(&lowering->root->b, spreadValue(lowering, coordinate.spread), coordinate.offset);
}

MlirValue isFirstThread(Lowering *lowering, unsigned threadBits) {
  Builder *b = &lowering->root->b;
  MlirValue bits = andBy(b, lowering->thread, threadBits);
  return cmpi(b, INT_EQ, bits, constI32(b, 0));
}

Tile *newTile(Lowering *lowering, Axis rows, Axis columns, int packLength) {
  Tile *tile = ARENA_NEW(lowering->arena, Tile, 1);
  *tile = (Tile){.rows = rows, .columns = columns, .packLength = packLength};
  tile->packs = ARENA_NEW(lowering->arena, MlirValue, packCount(tile));
  return tile;
}

Point pointOfPack(const Tile *tile, int pack) {
  int element = pack * tile->packLength;
  return (Point){coordinateAt(tile->rows, element / tile->columns.count),
                 coordinateAt(tile->columns, element % tile->columns.count)};
}

static Key keyOf(MlirValue value, Point point, int count) {
  enum { OFFSET_SHIFT = 4 * THREAD_BITS, COUNT_SHIFT = 56 };
  return (Key){value.ptr, point.row.spread | (uint64_t)point.row.offset << OFFSET_SHIFT,
               point.column.spread | (uint64_t)point.column.offset << OFFSET_SHIFT |
                   (uint64_t)count << COUNT_SHIFT};
}

void bindTile(Frame *frame, MlirValue value, Tile *tile) {
  mapInsert(&frame->known, keyOf(value, (Point){0}, 0), tile);
}

Tile *boundTile(Frame *frame, MlirValue value) {
  return (Tile *)mapFind(&homeOf(frame, value)->known, keyOf(value, (Point){0}, 0));
}

MlirValue recall(const Frame *frame, MlirValue value, Point point, int count) {
  return (MlirValue){mapFind(&frame->known, keyOf(value, point, count))};
}

MlirValue remember(Frame *frame, MlirValue value, Point point, int count, MlirValue result) {
  mapInsert(&frame->known, keyOf(value, point, count), result.ptr);
  return result;
}

void bindScalar(Frame *frame, MlirValue value, MlirValue scalar) {
  remember(frame, value, (Point){0}, 1, scalar);
}
