#include "Transforms/Gpu/Layout.h"

#include "Support/Numbers.h"

enum { WIDEST_ACCESS_BYTES = 16 };

int weightOf(Spread spread, int threadBit) { return (1 << (spread >> (4 * threadBit) & 15)) >> 1; }

Spread withWeight(Spread spread, int threadBit, int weight) {
  Spread code = weight ? (Spread)log2Ceil(weight) + 1 : 0;
  return (spread & ~((Spread)15 << (4 * threadBit))) | code << (4 * threadBit);
}

unsigned threadBitsOf(Spread spread) {
  unsigned bits = 0;
  for (int bit = 0; bit < THREAD_BITS; bit++)
    bits |= (unsigned)(weightOf(spread, bit) != 0) << bit;
  return bits;
}

int spreadAt(Spread spread, int thread) {
  int coordinate = 0;
  for (int bit = 0; bit < THREAD_BITS; bit++)
    coordinate += (thread >> bit & 1) * weightOf(spread, bit);
  return coordinate;
}

int coordinateBitsOf(Spread spread) { return spreadAt(spread, (1 << THREAD_BITS) - 1); }

Axis dealAxis(int size, int run, unsigned threadBits) {
  Axis axis = {.run = run, .stride = run};
  for (int bit = 0; bit < THREAD_BITS; bit++) {
    if (threadBits >> bit & 1) {
      axis.spread = withWeight(axis.spread, bit, axis.stride);
      axis.stride *= 2;
    }
  }
  axis.count = size / axis.stride * run;
  return axis;
}

Axis dealLongRuns(int size, int longest, unsigned threadBits) {
  int share = size >> __builtin_popcount(threadBits);
  return dealAxis(size, (int)powerOfTwoFactor(share, longest), threadBits);
}

Coordinate coordinateAt(Axis axis, int index) {
  return (Coordinate){axis.spread, index / axis.run * axis.stride + index % axis.run};
}

int indexAlong(Axis axis, Coordinate coordinate) {
  int index = coordinate.offset / axis.stride * axis.run + coordinate.offset % axis.stride;
  bool isHeld = coordinate.spread == axis.spread && coordinate.offset % axis.stride < axis.run;
  return isHeld && index < axis.count ? index : -1;
}

/// An axis whose runs also deal out evenly within each slice.
static Axis dealSliced(int size, int slices, int longest, unsigned threadBits) {
  return dealAxis(size, dealLongRuns(size / slices, longest, threadBits).run, threadBits);
}

static int nextBit(unsigned *bits) {
  int bit = __builtin_ctz(*bits);
  *bits &= *bits - 1;
  return bit;
}

/// Which column of the tile an instruction's column stands for is ours to choose. The axis chose
/// it, for wide accesses, and the column operand is loaded to match.
static Spread operandColumnsFor(const MatrixShape *shape, Axis columns, unsigned groupBits) {
  if (shape->family == FAMILY_FMA)
    return columns.spread;
  Spread spread = columns.spread;
  unsigned lineBits = shape->lineBits;
  int registerWeight = 1;
  for (const char *source = shape->columnBits; *source; source++) {
    int lineBit = nextBit(&lineBits);
    if (*source == 'r') {
      spread = withWeight(spread, lineBit, coordinateAt(columns, registerWeight).offset);
      registerWeight *= 2;
    } else {
      int groupBit = nextBit(&groupBits);
      spread = withWeight(spread, lineBit, weightOf(columns.spread, groupBit));
      spread = withWeight(spread, groupBit, 0);
    }
  }
  return spread;
}

WorkgroupLayout layOutWorkgroup(const Chip *chip, const Schedule *schedule, TileShape tile) {
  const MatrixShape *shape = schedule->op->shape;
  unsigned waveSize = (unsigned)chip->waveSize;
  unsigned dimBits = (unsigned)(schedule->dimWaves - 1) * waveSize;
  unsigned keyBits = (unsigned)((schedule->keyWaves - 1) * schedule->dimWaves) * waveSize;
  unsigned rowBits =
      (unsigned)((schedule->rowWaves - 1) * schedule->keyWaves * schedule->dimWaves) * waveSize;
  unsigned groupBits = (waveSize - 1) & ~shape->lineBits;
  unsigned depthBits = shape->groupsShareDepth ? 0 : groupBits;
  int groups = chip->waveSize / lineCount(shape);
  int laneColumns = shape->columns / groups;
  // An instruction that reads LDS itself takes depth and columns in their own order.
  int wide = shape->family == FAMILY_WGMMA ? laneColumns
                                           : WIDEST_ACCESS_BYTES / operandBytes(tile.operand);

  WorkgroupLayout layout = {.groupBits = groupBits};
  layout.rows = dealAxis(tile.rows, shape->rows / lineCount(shape), shape->lineBits | rowBits);
  ProductLayout *scores = &layout.products[SCORE_PRODUCT];
  ProductLayout *values = &layout.products[VALUE_PRODUCT];
  scores->depth = dealSliced(tile.widths[SCORE_PRODUCT], schedule->slices[SCORE_PRODUCT], wide,
                             depthBits | dimBits);
  scores->columns =
      dealLongRuns(tile.keys, shape->groupsShareDepth ? laneColumns : wide, groupBits | keyBits);
  // The second product takes its keys in the order in which the first left them in registers.
  values->depth = shape->groupsShareDepth ? dealAxis(tile.keys, laneColumns * groups, keyBits)
                                          : scores->columns;
  // Where a transposing read takes all of a lane's columns or more, the columns have to keep the
  // instruction's order.
  bool keepsOrder =
      readsTransposed(chip, tile.operand) && chip->transposingRead.contiguous >= laneColumns;
  values->columns =
      dealSliced(tile.widths[VALUE_PRODUCT], schedule->slices[VALUE_PRODUCT],
                 keepsOrder ? laneColumns : WIDEST_ACCESS_BYTES / 2, groupBits | dimBits);
  for (ProductLayout *product = scores; product <= values; product++) {
    product->operandColumns = operandColumnsFor(shape, product->columns, groupBits);
    product->laneColumns = laneColumns;
    product->laneDepth = schedule->op->depth / (shape->groupsShareDepth ? 1 : groups);
  }
  return layout;
}
