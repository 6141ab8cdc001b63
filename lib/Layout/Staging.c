#include "Layout/Staging.h"

#include "Support/Numbers.h"

/// The rows that a thread transposes in its registers: 8 bytes of a column, or four elements.
static int mostTransposedRows(int elementBytes) { return (int)maxOf(8 / elementBytes, 4); }

int ldsWriteLength(Layout layout, const Swizzle *swizzle) {
  int most = swizzle->isTransposed ? mostTransposedRows(swizzle->elementBytes) : layout.vector;
  return contiguousPerThread(swizzle->isTransposed ? layout.rows : layout.columns,
                             (int)minOf(most, contiguousInLds(swizzle)));
}

/// Neighbouring threads take neighbouring columns, for the sake of global memory. After the first
/// `leadingBits` of them, one bit steps to the next rows, which can spare the writes a conflict.
static unsigned columnBitsOf(int threadBits, int columnBits, int rowBits, int leadingBits) {
  unsigned bits = 0;
  for (int bit = 0; bit < threadBits && columnBits > 0; bit++) {
    if (bit == leadingBits && rowBits > 0)
      continue;
    bits |= 1U << bit;
    columnBits--;
  }
  return bits;
}

/// Gives each wave consecutive rows, at the cost of a few more registers for LDS addresses.
static Axis rowsByWave(const Chip *chip, int rows, int contiguous, unsigned threadBits) {
  unsigned waveBits = threadBits & ~laneBitsOf(chip);
  int waveRows = rows >> __builtin_popcount(waveBits);
  if (!isPowerOfTwo(waveRows))
    return blockedAxis(rows, contiguous, threadBits);
  Basis lanes = blockedAxis(waveRows, contiguous, threadBits & ~waveBits).basis;
  return (Axis){lanes | blockedAxis(rows, waveRows, waveBits).basis, rows};
}

/// The rows and the columns that a thread takes together.
typedef struct Patch {
  int rows, columns;
} Patch;

static Patch choosePatch(int threads, StagedTile tile, bool isTransposed) {
  int elements = (int)powerOfTwoFactor((int64_t)tile.rows * tile.columns / threads, 2 * MAX_VECTOR);
  int rows = 1;
  if (isTransposed) {
    // So few rows that the load of each still fills a register.
    int registers = (int)maxOf(elements * tile.loadedBytes / 4, 1);
    rows =
        (int)powerOfTwoFactor(tile.rows, minOf(mostTransposedRows(tile.elementBytes), registers));
    rows = (int)minOf(rows, elements);
  }
  int columns = (int)minOf(elements / rows, WIDEST_ACCESS_BYTES / tile.loadedBytes);
  return (Patch){rows, (int)powerOfTwoFactor(tile.columns, columns)};
}

static Layout layOutPatches(const Chip *chip, int threads, StagedTile tile, Patch patch,
                            int leadingBits) {
  int columnBits = log2Ceil(powerOfTwoFactor(tile.columns / patch.columns, threads));
  int rowBits = log2Ceil(powerOfTwoFactor(tile.rows / patch.rows, threads));
  unsigned alongColumns = columnBitsOf(log2Ceil(threads), columnBits, rowBits, leadingBits);
  unsigned alongRows = (unsigned)(threads - 1) & ~alongColumns;
  Axis rows = tile.keepsRowsByWave ? rowsByWave(chip, tile.rows, patch.rows, alongRows)
                                   : blockedAxis(tile.rows, patch.rows, alongRows);
  Layout layout = layoutOfAxes(resizeAxis(rows, tile.rows),
                               blockedAxis(tile.columns, patch.columns, alongColumns));
  layout.vector = patch.columns;
  return layout;
}

/// Gives an axis the lowest bits that are left of `threadBits`, as far as it has room.
static void spread(Axis *axis, int weight, int end, unsigned *threadBits) {
  for (; *threadBits && weight < end && axis->size % (2 * weight) == 0; weight *= 2) {
    if (coordinateBitsOf(axis->basis) & weight)
      continue;
    axis->basis = withWeight(axis->basis, __builtin_ctz(*threadBits), weight);
    *threadBits &= *threadBits - 1;
  }
}

/// Where memory runs down the rows, so do a wave's lanes. Waves share out the pages first. The
/// first lanes take rows `stride` apart, which can spare the writes a conflict.
static Layout layOutRuns(const Chip *chip, int threads, StagedTile tile, int stride) {
  int vector = (int)minOf(choosePatch(threads, tile, false).columns, tile.columnRun);
  Axis rows = {.size = tile.rows}, columns = {.size = tile.columns};
  unsigned lanes = laneBitsOf(chip), waves = (unsigned)(threads - 1) & ~lanes;
  spread(&columns, vector, tile.columnRun, &lanes);
  spread(&rows, stride, tile.gathersColumns ? 8 * stride : GATHERED_ROWS, &lanes);
  spread(&rows, 1, tile.gathersColumns ? MAX_TILE_SIZE : GATHERED_ROWS, &lanes);
  spread(&columns, vector, MAX_TILE_SIZE, &lanes);
  spread(&rows, 1, MAX_TILE_SIZE, &lanes);
  spread(tile.gathersColumns ? &columns : &rows, GATHERED_ROWS, MAX_TILE_SIZE, &waves);
  spread(&columns, vector, MAX_TILE_SIZE, &waves);
  spread(&rows, 1, MAX_TILE_SIZE, &waves);
  Layout layout = layoutOfAxes(rows, columns);
  layout.vector = vector;
  return layout;
}

/// A product reads along its depth. Where no read can transpose, the write does.
static bool needsTransposedBuffer(const TileReader *reader) {
  return !reader->isRhsTransposed && !canTransposeReads(&reader->layout);
}

/// Completes a plain swizzle for the readers that need its orientation. Returns the conflicts.
static int swizzleFor(const Chip *chip, Layout layout, const TileReader *readers, int readerCount,
                      bool mayPad, Swizzle *swizzle) {
  LdsPattern patterns[MAX_PRODUCTS + 1];
  int count = 0;
  for (const TileReader *reader = readers; reader < readers + readerCount; reader++) {
    if (needsTransposedBuffer(reader) != swizzle->isTransposed)
      continue;
    RhsReads reads = planRhsReads(&reader->layout, reader->isRhsTransposed, swizzle->isTransposed);
    patterns[count++] = rhsReadAt(chip, &reads, swizzle, 0, 0);
  }
  if (count == 0)
    return 0;
  Point first = {coordinateAt(layout.rows, 0), coordinateAt(layout.columns, 0)};
  patterns[count++] = (LdsPattern){first, ldsWriteLength(layout, swizzle), true};
  if (mayPad && choosePadding(chip, patterns, count, swizzle))
    return 0;
  return chooseSwizzle(chip, patterns, count, swizzle);
}

Layout layOutStaging(const Chip *chip, int threads, StagedTile tile, TileReader *readers,
                     int readerCount) {
  // From 4 to 16 neighbouring lanes load one row: 64 to 256 bytes, or about a cache line.
  enum { MIN_LEADING_BITS = 2, MAX_LEADING_BITS = 4 };
  bool isTransposed = false;
  for (int i = 0; i < readerCount; i++)
    isTransposed |= needsTransposedBuffer(&readers[i]);
  Patch patch = choosePatch(threads, tile, isTransposed);

  Layout best = {0};
  int fewest = INT32_MAX;
  for (int leading = MAX_LEADING_BITS; leading >= MIN_LEADING_BITS && fewest > 0; leading--) {
    Layout layout = tile.columnRun && !isTransposed
                        ? layOutRuns(chip, threads, tile, 1 << (MAX_LEADING_BITS - leading))
                        : layOutPatches(chip, threads, tile, patch, leading);
    Swizzle swizzles[2];
    int conflicts = 0;
    for (int i = 0; i < COUNT_OF(swizzles); i++) {
      swizzles[i] = plainSwizzle(tile.rows, tile.columns, tile.elementBytes, i == 1);
      conflicts += swizzleFor(chip, layout, readers, readerCount, tile.mayPad, &swizzles[i]);
    }
    if (conflicts >= fewest)
      continue;
    fewest = conflicts;
    best = layout;
    for (int i = 0; i < readerCount; i++)
      readers[i].swizzle = swizzles[needsTransposedBuffer(&readers[i])];
  }
  return best;
}

/// A wave's first lanes take two pieces of a row, which fill a sector of memory, and the next ones
/// other rows, which then lie side by side in LDS.
static Layout layOutTransposingPanels(int threads, StagedTile tile, const Swizzle *swizzle) {
  Patch patch = {.rows = mostTransposedRows(tile.elementBytes)};
  patch.columns = (int)powerOfTwoFactor(tile.rows / patch.rows * tile.columns / threads,
                                        WIDEST_ACCESS_BYTES / tile.loadedBytes);
  Axis rows = {.size = tile.rows}, columns = {.size = tile.columns};
  unsigned bits = (unsigned)threads - 1;
  spread(&columns, patch.columns, 2 * patch.columns, &bits);
  spread(&rows, patch.rows, 8 * patch.rows, &bits);
  spread(&columns, patch.columns, MAX_TILE_SIZE, &bits);
  spread(&rows, patch.rows, swizzle->panelColumns, &bits);
  Layout layout = layoutOfAxes(rows, columns);
  layout.vector = patch.columns;
  return layout;
}

Layout layOutPanelStaging(int threads, StagedTile tile, const Swizzle *swizzle) {
  if (swizzle->isTransposed)
    return layOutTransposingPanels(threads, tile, swizzle);
  int panel = swizzle->panelColumns;
  int chunk = WIDEST_ACCESS_BYTES / tile.elementBytes;
  // A thread takes two chunks where one load brings both, if there are rows enough for all.
  bool takesTwo =
      tile.loadedBytes < tile.elementBytes && tile.rows * panel % (2 * chunk * threads) == 0;
  int vector = takesTwo ? 2 * chunk : chunk;
  unsigned alongColumns = (unsigned)(panel / vector - 1);
  Axis rows = blockedAxis(tile.rows, 1, (unsigned)(threads - 1) & ~alongColumns);
  // Neighbouring threads write neighbouring rows of LDS, whichever rows of the tile those hold.
  Basis inLds = rows.basis;
  for (int bit = 0; bit < THREAD_BITS; bit++)
    for (int weight = 1; weight < tile.rows; weight *= 2)
      if (rowInPanel(swizzle, weight) == weightOf(inLds, bit))
        rows.basis = withWeight(rows.basis, bit, weight);
  Layout layout = layoutOfAxes(rows, blockedAxis(tile.columns, vector, alongColumns));
  layout.vector = vector;
  return layout;
}
