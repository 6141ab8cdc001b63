#include "Transforms/Blockwise/Sequence.h"

MlirValue loadPerSequence(Builder *b, const Sequence *sequence, MlirValue table, Values rest) {
  Values indices = broadcastIndices(b, table, joinValues(b, VALUES(sequence->batch), rest));
  return loadTile(b, table, indices, VALUES(sequence->exists));
}

static MlirValue loadLength(Builder *b, const Sequence *sequence, MlirValue table,
                            MlirValue limit) {
  MlirValue length = loadPerSequence(b, sequence, table, NO_VALUES);
  return clampi(b, length, constI32(b, 0), limit);
}

/// Where a packed sequence starts. Without `exists` there is no such entry, and it is `total`.
static MlirValue loadOffset(Builder *b, MlirValue offsets, MlirValue entry, MlirValue exists,
                            MlirValue total) {
  MlirValue offset = loadTile(b, offsets, VALUES(entry), VALUES(exists));
  offset = clampi(b, offset, constI32(b, 0), total);
  return isPresent(exists) ? choose(b, exists, offset, total) : offset;
}

static MlirValue clampOrigin(Builder *b, MlirValue origin) {
  if (!isPresent(origin))
    return constI32(b, 0);
  return castInt(b, minBy(b, maxBy(b, origin, 0), MAX_ORIGIN), intType(b, 32));
}

static Coordinates originOf(Builder *b, const Problem *problem) {
  Coordinates origin = {.b = clampOrigin(b, problem->origin.b)};
  origin.h = clampOrigin(b, problem->origin.h);
  origin.i = clampOrigin(b, problem->origin.i);
  origin.j = clampOrigin(b, problem->origin.j);
  return origin;
}

static void boundKeys(Builder *b, const Problem *problem, const ProblemSizes *sizes,
                      Sequence *sequence) {
  sequence->kvLength = sequence->storedKeys;
  if (isPresent(problem->blockTable)) {
    MlirValue pages = castInt(b, minBy(b, sizes->pageCount, INT32_MAX), intType(b, 32));
    sequence->lastPage = addBy(b, pages, -1);
    MlirValue capacity = asLength(b, mulBy(b, sizes->maxPages, problem->pageSize));
    sequence->kvLength = muli(b, capacity, minBy(b, pages, 1));
  }
  if (isPresent(problem->kvLens))
    sequence->kvLength = loadLength(b, sequence, problem->kvLens, sequence->kvLength);
  if (isPresent(problem->blockTable)) {
    sequence->lastEntry =
        divBy(b, maxBy(b, addBy(b, sequence->kvLength, -1), 0), problem->pageSize);
    sequence->hasTable =
        both(b, sequence->exists, cmpi(b, INT_GT, sizes->maxPages, constIndex(b, 0)));
  }
  sequence->kvStart = isPresent(problem->kvStarts)
                          ? loadLength(b, sequence, problem->kvStarts, sequence->kvLength)
                          : constI32(b, 0);
}

/// The queries or the keys of a packed batch.
typedef struct Packed {
  MlirValue offsets, tokens;
  int64_t rowsPerToken;
  MlirValue *first, *length; ///< In the Sequence.
} Packed;

/// Packed sequence s owns the tiles from `rows before it / tile rows + s` on. That always leaves
/// it enough of them, and needs no prefix sum.
static MlirValue firstTileOf(Builder *b, Packed packed, int tileSize, MlirValue sequence,
                             MlirValue firstToken) {
  return addi(b, divBy(b, mulBy(b, firstToken, packed.rowsPerToken), tileSize), sequence);
}

/// The last sequence that starts at or before `tile`. Each step of the search waits for memory, so
/// it finds an octal digit, from loads that do not wait for one another.
static MlirValue findSequence(Builder *b, const Problem *problem, Packed packed, int tileSize,
                              MlirValue tile, MlirValue batchSize) {
  enum { DIGIT_BITS = 3 };
  MlirValue zero = constI32(b, 0), one = constI32(b, 1), bits;
  if (problem->batchSize == DYNAMIC) {
    MlirValue leadingZeros = build(b, "math.ctlz", typeOf(batchSize), VALUES(batchSize));
    bits = subi(b, constI32(b, 32), leadingZeros);
  } else {
    bits = constI32(b, log2Ceil(problem->batchSize + 1));
  }
  MlirValue digits = ceilDivBy(b, bits, DIGIT_BITS);
  Loop search = beginFor(b, zero, digits, one, VALUES(zero));
  b = &search.body;
  MlirValue place = mulBy(b, subi(b, addBy(b, digits, -1), search.index), DIGIT_BITS);
  MlirValue stride = build(b, "arith.shli", typeOf(one), VALUES(one, place));
  MlirValue low = search.carried.items[0], found = low;
  for (int digit = 1; digit < 1 << DIGIT_BITS; digit++) {
    MlirValue sequence = minsi(b, addi(b, low, mulBy(b, stride, digit)), batchSize);
    MlirValue firstToken = loadOffset(b, packed.offsets, sequence, NO_VALUE, packed.tokens);
    MlirValue firstTile = firstTileOf(b, packed, tileSize, sequence, firstToken);
    found = choose(b, cmpi(b, INT_LE, firstTile, tile), sequence, found);
  }
  return endFor(&search, VALUES(found)).items[0];
}

static void loadExtent(Builder *b, Packed packed, const Sequence *sequence, MlirValue hasStart) {
  MlirValue next = addBy(b, sequence->batch, 1);
  *packed.first = loadOffset(b, packed.offsets, sequence->batch, hasStart, packed.tokens);
  MlirValue end = loadOffset(b, packed.offsets, next, sequence->exists, packed.tokens);
  *packed.length = maxBy(b, subi(b, end, *packed.first), 0);
}

static Packed packedSide(Builder *b, const Problem *problem, const ProblemSizes *sizes, bool isKeys,
                         Sequence *sequence) {
  if (!isKeys)
    return (Packed){problem->cuSeqlensQ, asLength(b, sizes->nCtxQ), groupSize(problem),
                    &sequence->firstQuery, &sequence->storedRows};
  return (Packed){problem->cuSeqlensKv,
                  isPresent(sizes->nCtxKv) ? asLength(b, sizes->nCtxKv) : NO_VALUE, 1,
                  &sequence->firstKey, &sequence->storedKeys};
}

TilePlace findPackedTile(Builder *b, const Problem *problem, TileKind kind,
                         const ProblemSizes *sizes, MlirValue tile) {
  Packed own = packedSide(b, problem, sizes, kind.hasKeys, &(Sequence){0});
  MlirValue batch = findSequence(b, problem, own, kind.size, tile, asLength(b, sizes->batchSize));
  MlirValue first = loadOffset(b, own.offsets, batch, NO_VALUE, own.tokens);
  return (TilePlace){batch,
                     maxBy(b, subi(b, tile, firstTileOf(b, own, kind.size, batch, first)), 0)};
}

/// The tokens after the last sequence count as one more, which has none on the other side.
static Sequence packedSequence(Builder *b, const Problem *problem, bool hasKeys,
                               const ProblemSizes *sizes, TilePlace place) {
  Sequence sequence = {.batch = place.batch, .firstKey = constI32(b, 0), .tile = place.tile};
  sequence.exists = cmpi(b, INT_LT, sequence.batch, asLength(b, sizes->batchSize));
  loadExtent(b, packedSide(b, problem, sizes, hasKeys, &sequence), &sequence, NO_VALUE);
  Packed other = packedSide(b, problem, sizes, !hasKeys, &sequence);
  if (isPresent(other.offsets))
    loadExtent(b, other, &sequence, sequence.exists);
  sequence.qLength = sequence.storedRows;
  sequence.origin = originOf(b, problem);
  boundKeys(b, problem, sizes, &sequence);
  return sequence;
}

MlirValue hasRows(Builder *b, const Problem *problem, const Sequence *sequence, int rows) {
  MlirValue position = divBy(b, mulBy(b, sequence->tile, rows), groupSize(problem));
  return cmpi(b, INT_LT, position, sequence->storedRows);
}

Sequence sequenceAt(Builder *b, const Problem *problem, const ProblemSizes *sizes, MlirValue batch,
                    MlirValue tile) {
  if (problem->layout == LAYOUT_THD)
    return packedSequence(b, problem, false, sizes, (TilePlace){batch, tile});
  Sequence sequence = {.batch = batch, .origin = originOf(b, problem), .tile = tile};
  sequence.firstQuery = sequence.firstKey = constI32(b, 0);
  sequence.qLength = sequence.storedRows = asLength(b, sizes->nCtxQ);
  if (isPresent(problem->qLens))
    sequence.qLength = loadLength(b, &sequence, problem->qLens, sequence.storedRows);
  if (isPresent(sizes->nCtxKv))
    sequence.storedKeys = asLength(b, sizes->nCtxKv);
  boundKeys(b, problem, sizes, &sequence);
  return sequence;
}

MlirValue diagonalOf(Builder *b, const Problem *problem, const Sequence *sequence,
                     MlirValue position) {
  MlirValue shift = subi(b, sequence->origin.i, sequence->origin.j);
  if (problem->bottomRight)
    shift = addi(b, subi(b, sequence->kvLength, sequence->qLength), shift);
  return addi(b, position, shift);
}

Values countTiles(Builder *host, const Problem *problem, TileKind kind) {
  ProblemSizes sizes = buildSizes(host, problem);
  bool isPacked = problem->layout == LAYOUT_THD;
  MlirValue rows = kind.hasKeys ? sizes.nCtxKv : mulBy(host, sizes.nCtxQ, groupSize(problem));
  MlirValue heads = constIndex(host, problem->nKvHead);
  MlirValue batches = isPacked ? constIndex(host, 1) : sizes.batchSize;
  if (isPresent(problem->runs))
    batches = muli(host, batches, problem->runs);
  MlirValue tiles = ceilDivBy(host, rows, kind.size);
  if (isPacked)
    tiles = addi(host, tiles, sizes.batchSize);
  return joinValues(host, VALUES(batches, heads, tiles), NO_VALUES);
}

SequenceGrid beginSequenceGrid(Builder *host, const Problem *problem, TileKind kind,
                               MlirValue splits) {
  ProblemSizes sizes = buildSizes(host, problem);
  bool isPacked = problem->layout == LAYOUT_THD;
  SequenceGrid grid = {.kernel = beginKernel(host, joinValues(host, VALUES(splits),
                                                              countTiles(host, problem, kind)))};
  const MlirValue *index = grid.kernel.indices.items;
  if (isPresent(splits)) {
    setAttribute(grid.kernel.op, SPLITS_ATTRIBUTE, unitAttribute(host));
    grid.split = *index++;
  }
  grid.kvHead = index[1];
  Builder *b = &grid.kernel.body;
  grid.sequence = isPacked ? packedSequence(b, problem, kind.hasKeys, &sizes,
                                            findPackedTile(b, problem, kind, &sizes, index[2]))
                           : sequenceAt(b, problem, &sizes, index[0], index[2]);
  return grid;
}
