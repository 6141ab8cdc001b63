#include "Transforms/Gpu/Panels.h"

enum { CHUNK_BYTES = 16, SWIZZLED_BYTES = 128, LANE_ROWS = 2 };

SliceLayout layOutPanels(const Lowering *lowering, ProductRole role, MlirType element) {
  SliceLayout layout = {.form = BY_KEYS, .element = element, .width = lowering->tile.widths[role]};
  int bytes = bytesOf(element);
  int pitch = panelWidth(layout.width);
  int chunk = CHUNK_BYTES / bytes;
  unsigned chunkBits = (unsigned)(pitch / chunk - 1);
  layout.features = dealAxis(layout.width, chunk, chunkBits);
  layout.keys = dealAxis(lowering->tile.keys, 1, (unsigned)(lowering->threads - 1) & ~chunkBits);
  layout.swizzle =
      (Swizzle){.pitch = pitch, .elementBytes = bytes, .panelLines = lowering->tile.keys};
  // The bits of the address from 128 bytes up flip those of the chunk's number.
  int bit = log2Ceil(SWIZZLED_BYTES / (pitch * bytes));
  for (int flip = chunk; flip < pitch; flip *= 2)
    layout.swizzle.flips[bit++] = flip;
  return layout;
}

/// Where each step of the depth starts: along the lines of K, and down those of V.
static const int *stepOffsets(const Product *product, const Swizzle *swizzle, int steps) {
  const Lowering *lowering = product->frame->lowering;
  int *offsets = ARENA_NEW(lowering->arena, int, steps);
  for (int step = 0; step < steps; step++) {
    int depth = step * lowering->schedule.op->depth;
    int line =
        product->role == VALUE_PRODUCT ? depth : depth / swizzle->pitch * swizzle->panelLines;
    int place = product->role == VALUE_PRODUCT ? 0 : depth % swizzle->pitch;
    offsets[step] = (line * swizzle->pitch + place) * swizzle->elementBytes;
  }
  return offsets;
}

/// The product for two of the thread's rows, from `row`.
static LdsProduct describeRows(Product *product, const Swizzle *swizzle, MlirValue base, int row) {
  const Lowering *lowering = product->frame->lowering;
  const Tile *tile = product->accumulator;
  int steps = product->layout->depth.count / product->chunk;
  MlirValue *rowOperands = ARENA_NEW(lowering->arena, MlirValue, steps * LANE_ROWS);
  for (int i = 0; i < steps * LANE_ROWS; i++)
    rowOperands[i] = rowOperandsAt(product, i / LANE_ROWS * product->chunk)[row + i % LANE_ROWS];
  double addend = 1;
  int packsPerRow = tile->columns.count / tile->packLength;
  return (LdsProduct){.op = lowering->schedule.op,
                      .steps = steps,
                      .rowOperands = rowOperands,
                      .base = base,
                      .offsets = stepOffsets(product, swizzle, steps),
                      .lineBytes = swizzle->pitch * swizzle->elementBytes,
                      .panelLines = swizzle->panelLines,
                      .linesAreDepth = product->role == VALUE_PRODUCT,
                      .accumulators = tile->packs + (size_t)row * packsPerRow,
                      .packsPerRow = packsPerRow,
                      .startsAtZero =
                          matchFloat(operandOf(product->op, 2), &addend) && addend == 0};
}

void multiplyPanels(Product *product, const SliceLayout *layout, MlirValue base, Task staging) {
  const Lowering *lowering = product->frame->lowering;
  Builder *b = &product->frame->b;
  int count = lowering->layout.rows.count / LANE_ROWS;
  LdsProduct *parts = ARENA_NEW(lowering->arena, LdsProduct, count);
  for (int i = 0; i < count; i++)
    parts[i] = describeRows(product, &layout->swizzle, base, i * LANE_ROWS);
  for (int i = 0; i < count; i++)
    lowering->instructions->startProduct(b, &parts[i]);
  if (staging.emit)
    staging.emit(staging.state);
  for (int i = 0; i < count; i++)
    lowering->instructions->awaitProduct(b, &parts[i]);
}
