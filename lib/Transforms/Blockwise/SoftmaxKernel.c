// attn.softmax. Alone, it takes two passes over each row: one folds blocks into the running maximum
// and sum, and one writes the probabilities. With values, it is an attention.
#include "Transforms/Blockwise/Kernels.h"

#include <math.h>

/// At most 8 columns for each of 64 lanes, and enough rows for 4 such waves.
enum { MIN_TILE_COLUMNS = 2, MAX_TILE_COLUMNS = 512, TILE_ELEMENTS = 2048, MAX_TILE_ROWS = 256 };

typedef struct RowTile {
  const PlainSoftmax *softmax;
  int64_t rows, columns;
  Values rowIndices; ///< All but the last. Rows past the last one repeat it.
  MlirValue rowExists, length;
} RowTile;

typedef struct Block {
  Loop loop;
  Values indices;
  MlirValue columnExists; ///< Null if the tile divides the row.
  MlirValue scores;
} Block;

static Block beginBlocks(Builder *b, const RowTile *tile, Values initial) {
  MlirValue scores = tile->softmax->scores, zero = constI32(b, 0);
  Block block = {.loop = beginFor(b, zero, tile->length, constI32(b, tile->columns), initial)};
  Builder *body = &block.loop.body;
  MlirValue columns = addi(body, columnNumbers(body, tile->columns), block.loop.index);
  int64_t length = dimOf(scores, rankOf(scores) - 1);
  if (length == DYNAMIC || length % tile->columns != 0)
    block.columnExists = cmpi(body, INT_LT, columns, tile->length);
  block.indices = joinValues(b, tile->rowIndices, VALUES(columns));
  block.scores = loadTile(body, scores, block.indices, VALUES(block.columnExists));
  block.scores = castFloat(body, block.scores, f32Type(b));
  if (isPresent(block.columnExists))
    block.scores = choose(body, block.columnExists, block.scores, constF32(body, -INFINITY));
  return block;
}

static Totals findTotals(Builder *b, const RowTile *tile, const SoftmaxRule *rule) {
  Softmax state = beginSoftmax(b, rule->guards, tileType(f32Type(b), tile->rows, 1), NO_VALUE);
  state.out = NO_VALUE;
  Block block = beginBlocks(b, tile, carriedValues(b, state));
  state = softmaxFromCarried(state, block.loop.carried.items);
  state = softmaxStep(&block.loop.body, rule, state, block.scores, NO_VALUE, (ValueBlock){0});
  state = softmaxFromCarried(state, endFor(&block.loop, carriedValues(b, state)).items);
  return endSoftmax(b, rule, state);
}

static void storeProbabilities(Builder *b, const RowTile *tile, Totals totals, Guards guards) {
  MlirValue out = tile->softmax->output;
  MlirValue isEmpty = findEmptyRows(b, guards, totals.sum, NO_VALUE);
  MlirValue reciprocal = unlessEmpty(b, isEmpty, 0, divf(b, totals.outFactor, totals.sum));
  Block block = beginBlocks(b, tile, NO_VALUES);
  Builder *body = &block.loop.body;
  MlirValue weights = expOf(body, subf(body, block.scores, totals.max));
  MlirValue probabilities = castFloat(body, mulf(body, weights, reciprocal), elementTypeOf(out));
  storeTile(body, probabilities, out, block.indices, VALUES(tile->rowExists, block.columnExists));
  endFor(&block.loop, NO_VALUES);
}

static int64_t tileSizeFor(MlirValue array, int dimension, int64_t largest) {
  int64_t size = dimension < 0 ? 1 : dimOf(array, dimension);
  return size == DYNAMIC ? largest : minOf(powerOfTwoCeil(size), largest);
}

void emitSoftmaxKernel(Builder *host, const PlainSoftmax *softmax, Guards guards) {
  MlirValue scores = softmax->scores;
  int last = rankOf(scores) - 1, outer = (int)maxOf(last - 1, 0);
  RowTile tile = {.softmax = softmax};
  tile.columns = maxOf(tileSizeFor(scores, last, MAX_TILE_COLUMNS), MIN_TILE_COLUMNS);
  tile.rows = tileSizeFor(scores, last - 1, minOf(TILE_ELEMENTS / tile.columns, MAX_TILE_ROWS));

  MlirValue *counts = ARENA_NEW(host->arena, MlirValue, outer + 1);
  for (int d = 0; d < outer; d++)
    counts[d] = sizeOf(host, scores, d);
  MlirValue rowCount = sizeOf(host, scores, last - 1), length = sizeOf(host, scores, last);
  counts[outer] = ceilDivBy(host, rowCount, tile.rows);
  Kernel kernel = beginKernel(host, (Values){counts, outer + 1});
  Builder *b = &kernel.body;
  tile.length = asLength(b, length);
  if (last > 0) {
    MlirValue firstRow = mulBy(b, kernel.indices.items[outer], tile.rows);
    MlirValue rows = addi(b, rowNumbers(b, tile.rows), firstRow);
    if (dimOf(scores, last - 1) == DYNAMIC || dimOf(scores, last - 1) % tile.rows != 0) {
      MlirValue lastRow = addBy(b, asLength(b, rowCount), -1);
      tile.rowExists = cmpi(b, INT_LE, rows, lastRow);
      rows = minsi(b, rows, lastRow);
    }
    tile.rowIndices = joinValues(b, (Values){kernel.indices.items, outer}, VALUES(rows));
  }
  SoftmaxRule rule = {.form = EXP_EXACT, .scale = 1, .guards = guards};
  storeProbabilities(b, &tile, findTotals(b, &tile, &rule), guards);
}
