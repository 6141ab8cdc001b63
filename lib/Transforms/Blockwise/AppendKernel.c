// attn.append_kv. A row of a tile is one head of one new token, and goes where its slot says.
#include "Transforms/Blockwise/Kernels.h"
#include "Transforms/Quantize.h"

/// Enough for 4 waves whose lanes have 8 columns each.
enum { TILE_ELEMENTS = 2048, MAX_TILE_ROWS = 256, MIN_TILE_COLUMNS = 2 };

typedef struct Moves {
  Place from, to;
  MlirValue isWritten;
} Moves;

static int64_t tileWidthOf(const Append *append, const Appended *part) {
  return maxOf(powerOfTwoCeil(dimOf(part->rows, append->rowDims.feature)), MIN_TILE_COLUMNS);
}

/// A slot past the cache is skipped as a negative one is, so that memory is safe.
static void findSlots(Builder *b, const Append *append, MlirValue pages, MlirValue pageSize,
                      Moves *moves) {
  MlirType i32 = intType(b, 32), i64 = intType(b, 64);
  MlirValue slot =
      loadTile(b, append->slots, indicesOf(b, append->slotDims, moves->from), NO_VALUES);
  MlirValue capacity = castInt(b, minBy(b, muli(b, pages, pageSize), INT32_MAX), i64);
  MlirValue isInside = cmpi(b, INT_UNSIGNED_LT, castInt(b, slot, i64), capacity);
  moves->isWritten = andi(b, moves->isWritten, isInside);
  slot = zeroUnless(b, isInside, castInt(b, slot, i32));
  pageSize = castInt(b, maxBy(b, minBy(b, pageSize, INT32_MAX), 1), i32);
  moves->to = (Place){.batch = divui(b, slot, pageSize), .head = moves->from.head};
  moves->to.position = remui(b, slot, pageSize);
}

static MlirValue findScale(Builder *b, const Append *append, const Appended *part,
                           const Moves *moves, MlirValue rows) {
  if (!isPresent(part->scale))
    return NO_VALUE;
  if (!isPerToken(part->scale)) {
    Values indices = broadcastIndices(b, part->scale, VALUES(moves->from.batch, moves->from.head));
    return loadTile(b, part->scale, indices, NO_VALUES);
  }
  Values indices = factorIndices(b, part->scale, append->layout, part->cache, moves->to);
  if (!append->computesScales)
    return loadTile(b, part->scale, indices, VALUES(moves->isWritten));
  MlirValue largest = rowMax(b, absf(b, castFloat(b, rows, f32Type(b))), 0);
  MlirValue scale = scaleToFit(b, largest, elementTypeOf(part->cache));
  storeTile(b, scale, part->scale, indices, VALUES(moves->isWritten));
  return scale;
}

void emitAppendKernel(Builder *host, const Append *append) {
  const Appended *keys = &append->parts[0], *last = &append->parts[append->partCount - 1];
  int64_t heads = cacheSize(keys->rows, append->rowDims.head);
  int64_t width = maxOf(tileWidthOf(append, keys), tileWidthOf(append, last));
  int64_t height = minOf(TILE_ELEMENTS / width, MAX_TILE_ROWS);
  MlirValue tokens = sizeOf(host, append->slots, append->slotDims.position);
  MlirValue pages = buildCacheSize(host, keys->cache, keys->cacheDims.batch);
  MlirValue pageSize = buildCacheSize(host, keys->cache, keys->cacheDims.position);
  MlirValue tiles = ceilDivBy(host, mulBy(host, tokens, heads), height);
  Kernel kernel =
      beginKernel(host, VALUES(sizeOf(host, append->slots, append->slotDims.batch), tiles));
  nameKernel(&kernel, "append_kv");
  Builder *b = &kernel.body;

  MlirValue firstRow = mulBy(b, kernel.indices.items[1], height);
  MlirValue row = addi(b, rowNumbers(b, height), firstRow);
  MlirValue lastRow = addBy(b, asLength(b, mulBy(b, tokens, heads)), -1);
  Moves moves = {.isWritten = cmpi(b, INT_LE, row, lastRow)};
  // Rows past the last repeat it, so that no load waits for a mask.
  row = minui(b, row, lastRow);
  moves.from = (Place){.batch = kernel.indices.items[0], .head = remBy(b, row, heads)};
  moves.from.position = divBy(b, row, heads);
  findSlots(b, append, pages, pageSize, &moves);

  for (const Appended *part = keys; part <= last; part++) {
    Features columns =
        features(b, dimOf(part->rows, append->rowDims.feature), tileWidthOf(append, part));
    MlirValue rows = loadRows(b, part->rows, append->rowDims, moves.from, NO_VALUE, columns);
    MlirValue scale = findScale(b, append, part, &moves, rows);
    rows = quantize(b, rows, scale, elementTypeOf(part->cache));
    moves.to.feature = columns.index;
    Values indices = cutIndices(b, part->cache, indicesOf(b, part->cacheDims, moves.to));
    storeTile(b, rows, part->cache, indices, VALUES(moves.isWritten, columns.exists));
  }
}
