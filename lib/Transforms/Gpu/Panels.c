#include "Transforms/Gpu/Panels.h"

#include "Transforms/Gpu/Elements.h"
#include "Transforms/Gpu/Memory.h"

enum { CHUNK_BYTES = 16, SWIZZLED_BYTES = 128, LANE_ROWS = 2, WAVE_ROWS = 16, GROUP_ROWS = 64 };

static SliceLayout layOutLines(const Lowering *lowering, int lines, int width, MlirType element,
                               int loadedBytes) {
  SliceLayout layout = {.form = BY_KEYS, .element = element, .width = width};
  int bytes = bytesOf(element);
  int pitch = panelWidth(width);
  int chunk = CHUNK_BYTES / bytes;
  // A thread takes two chunks where one load brings both, if there are lines enough for all.
  bool takesTwo = loadedBytes < bytes && lines * pitch % (2 * chunk * lowering->threads) == 0;
  int run = takesTwo ? 2 * chunk : chunk;
  unsigned runBits = (unsigned)(pitch / run - 1);
  layout.features = dealAxis(width, run, runBits);
  layout.keys = dealAxis(lines, 1, (unsigned)(lowering->threads - 1) & ~runBits);
  layout.swizzle = (Swizzle){.pitch = pitch, .elementBytes = bytes, .panelLines = lines};
  // The bits of the address from 128 bytes up flip those of the chunk's number.
  int bit = log2Ceil(SWIZZLED_BYTES / (pitch * bytes));
  for (int flip = chunk; flip < pitch; flip *= 2)
    layout.swizzle.flips[bit++] = flip;
  return layout;
}

SliceLayout layOutPanels(const Lowering *lowering, ProductRole role, MlirType element,
                         int loadedBytes) {
  return layOutLines(lowering, lowering->tile.keys, lowering->tile.widths[role], element,
                     loadedBytes);
}

/// A lane's two rows are neighbours in the tile, but the instruction takes them from lines that
/// are eight apart.
static Coordinate rowOfLine(Coordinate line) {
  for (int bit = 0; bit < THREAD_BITS; bit++) {
    int weight = weightOf(line.spread, bit);
    if (weight < WAVE_ROWS)
      line.spread = withWeight(line.spread, bit, weight == WAVE_ROWS / 2 ? 1 : 2 * weight);
  }
  return line;
}

void stageQueries(Frame *frame, MlirValue queries) {
  Lowering *lowering = frame->lowering;
  SliceLayout *layout = ARENA_NEW(lowering->arena, SliceLayout, 1);
  MlirType element = elementTypeOf(queries);
  *layout = layOutLines(lowering, rowsOf(queries), columnsOf(queries), element, bytesOf(element));
  if (!lowering->queryBuffer)
    lowering->queryBuffer = allocateLds(
        lowering, "queries", rowsOf(queries) * layout->width * layout->swizzle.elementBytes);
  bool isCopied = canCopySlice(frame, layout, queries);
  lowering->queryBuffer->takesCopies |= isCopied;
  beginWriting(frame, lowering->queryBuffer);
  int run = layout->features.run;
  for (int i = 0; i < layout->keys.count; i++) {
    Coordinate line = coordinateAt(layout->keys, i);
    for (int feature = 0; feature < layout->features.count; feature += run) {
      Point point = {rowOfLine(line), coordinateAt(layout->features, feature)};
      MlirValue to = swizzledAddress(frame, lowering->queryBuffer->address, &layout->swizzle, line,
                                     point.column);
      if (isCopied)
        copyRun(frame, definingOp(queries), point, run, to);
      else
        storeTo(&frame->b, to, asWords(&frame->b, packAt(frame, queries, point, run)), CHUNK_BYTES);
    }
  }
}

/// The depth runs along the lines of Q and K, and down those of V.
static LdsOperand describeOperand(const Product *product, const Swizzle *swizzle, MlirValue base) {
  const Lowering *lowering = product->frame->lowering;
  bool linesAreDepth = product->role == VALUE_PRODUCT;
  int steps = product->layout->depth.count / product->chunk;
  int *offsets = ARENA_NEW(lowering->arena, int, steps);
  for (int step = 0; step < steps; step++) {
    int depth = step * lowering->schedule.op->depth;
    int line = linesAreDepth ? depth : depth / swizzle->pitch * swizzle->panelLines;
    int place = linesAreDepth ? 0 : depth % swizzle->pitch;
    offsets[step] = (line * swizzle->pitch + place) * swizzle->elementBytes;
  }
  return (LdsOperand){base, offsets, swizzle->pitch * swizzle->elementBytes, swizzle->panelLines,
                      linesAreDepth};
}

/// The queries of the thread's group of waves, from the thread's `row`.
static LdsOperand describeQueries(const Product *product, Swizzle swizzle, int row) {
  Lowering *lowering = product->frame->lowering;
  Builder *b = &lowering->root->b;
  Coordinate first = coordinateAt(lowering->layout.rows, row);
  MlirValue line = lowering->instructions->firstLane(b, coordinateValue(lowering, first));
  MlirValue bytes =
      mulBy(b, andBy(b, line, -GROUP_ROWS), (int64_t)swizzle.pitch * swizzle.elementBytes);
  swizzle.panelLines = lowering->tile.rows;
  return describeOperand(product, &swizzle, advance(b, lowering->queryBuffer->address, bytes));
}

static const MlirValue *weightsOf(Product *product, int steps, int row) {
  MlirValue *weights = ARENA_NEW(product->frame->b.arena, MlirValue, steps * LANE_ROWS);
  for (int i = 0; i < steps * LANE_ROWS; i++)
    weights[i] = rowOperandsAt(product, i / LANE_ROWS * product->chunk)[row + i % LANE_ROWS];
  return weights;
}

/// The product for two of the thread's rows, from `row`.
static LdsProduct describeRows(Product *product, const Swizzle *swizzle, MlirValue base, int row) {
  const Tile *tile = product->accumulator;
  LdsProduct part = {.op = product->frame->lowering->schedule.op,
                     .steps = product->layout->depth.count / product->chunk,
                     .columns = describeOperand(product, swizzle, base),
                     .packsPerRow = tile->columns.count / tile->packLength};
  part.accumulators = tile->packs + (size_t)row * part.packsPerRow;
  double addend = 1;
  part.startsAtZero = matchFloat(operandOf(product->op, 2), &addend) && addend == 0;
  if (product->role == SCORE_PRODUCT)
    part.rows = describeQueries(product, *swizzle, row);
  else
    part.rowOperands = weightsOf(product, part.steps, row);
  return part;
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
