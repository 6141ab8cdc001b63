#include "Transforms/Blockwise/Deal.h"

#include "Analysis/Guards.h"
#include "Transforms/Blockwise/Kernels.h"
#include "Transforms/Buffers.h"

enum {
  CHUNK = 8,         ///< The sequences of a work item that deals.
  COLUMNS = 256,     ///< Those that it adds up at a time; and more extras than one can have.
  FEWEST_KEYS = 256, ///< Of a split. With fewer, joining it costs more than it saves.
};

static MlirValue asI32(Builder *b, MlirValue index) { return castInt(b, index, intType(b, 32)); }

static MlirValue loadDifference(Builder *b, MlirValue offsets, MlirValue batch) {
  MlirValue zero = constI32(b, 0), most = constI32(b, MAX_LENGTH);
  MlirValue first = clampi(b, loadTile(b, offsets, VALUES(batch), NO_VALUES), zero, most);
  MlirValue end = loadTile(b, offsets, VALUES(addBy(b, batch, 1)), NO_VALUES);
  return subi(b, clampi(b, end, zero, most), first);
}

static MlirValue loadLengths(Builder *b, MlirValue lengths, MlirValue batch) {
  return loadTile(b, lengths, broadcastIndices(b, lengths, VALUES(batch)), NO_VALUES);
}

/// About how many keys each of these sequences has to visit, as f32. Only the balance rests on it.
static MlirValue weighSequences(Builder *b, const Deal *deal, MlirValue capacity, MlirValue batch) {
  const Problem *p = deal->problem;
  MlirValue batchSize = asLength(b, deal->batchSize), zero = constI32(b, 0);
  MlirValue exists = cmpi(b, INT_LT, batch, batchSize);
  // A masked load is a branch, and would wait for the one before it.
  batch = minui(b, batch, addBy(b, batchSize, -1));
  MlirValue keys = isPresent(p->kvLens) ? loadLengths(b, p->kvLens, batch)
                                        : loadDifference(b, p->cuSeqlensKv, batch);
  keys = clampi(b, keys, zero, asLength(b, capacity));
  if (isPresent(p->kvStarts))
    keys = subi(b, keys, clampi(b, loadLengths(b, p->kvStarts, batch), zero, keys));
  if (reachLeft(p) >= 0 && reachRight(p) >= 0)
    keys = minBy(b, keys, minOf(reachLeft(p) + reachRight(p) + deal->positions, MAX_LENGTH));
  if (p->layout == LAYOUT_THD) {
    MlirValue queries = loadDifference(b, p->cuSeqlensQ, batch);
    exists = andi(b, exists,
                  cmpi(b, INT_UNSIGNED_LT, addBy(b, queries, -1), constI32(b, deal->positions)));
  }
  return elementwise(b, "arith.sitofp", f32Type(b), VALUES(zeroUnless(b, exists, keys)));
}

/// A sequence a little longer than its share stays whole. That also keeps the sum of all below the
/// number of extras, whatever is rounded.
static MlirValue countExtras(Builder *b, MlirValue keys, MlirValue perKey) {
  MlirValue shares = mulAdd(b, keys, perKey, constF32(b, -0.25));
  return minBy(b, elementwise(b, "arith.fptosi", intType(b, 32), VALUES(shares)), COLUMNS - 1);
}

static MlirValue findExtrasPerKey(Builder *b, const Deal *deal, MlirValue capacity) {
  MlirValue zero = constI32(b, 0), end = asLength(b, deal->batchSize), step = constI32(b, COLUMNS);
  Loop loop = beginFor(b, zero, end, step, VALUES(constF32(b, 1)));
  Builder *body = &loop.body;
  MlirValue batch = addi(body, columnNumbers(body, COLUMNS), loop.index);
  MlirValue more = totalOf(body, weighSequences(body, deal, capacity, batch));
  MlirValue total = endFor(&loop, VALUES(addf(body, loop.carried.items[0], more))).items[0];
  MlirValue extras = elementwise(b, "arith.sitofp", f32Type(b), VALUES(asI32(b, deal->extras)));
  return divf(b, extras, maxnumf(b, total, scaleBy(b, extras, FEWEST_KEYS)));
}

static MlirValue countExtrasBefore(Builder *b, const Deal *deal, MlirValue capacity,
                                   MlirValue perKey, MlirValue own, MlirValue end) {
  MlirValue zero = constI32(b, 0), step = constI32(b, COLUMNS);
  Loop loop = beginFor(b, zero, end, step, VALUES(constZero(b, tileType(f32Type(b), CHUNK, 1))));
  Builder *body = &loop.body;
  MlirValue batch = addi(body, columnNumbers(body, COLUMNS), loop.index);
  MlirValue counts = countExtras(body, weighSequences(body, deal, capacity, batch), perKey);
  counts = elementwise(body, "arith.sitofp", f32Type(b), VALUES(counts));
  counts = broadcastTo(body, counts, tileType(f32Type(b), CHUNK, COLUMNS));
  MlirValue more = rowSum(body, zeroUnless(body, cmpi(body, INT_LT, batch, own), counts));
  MlirValue sum = endFor(&loop, VALUES(addf(body, loop.carried.items[0], more))).items[0];
  return minsi(b, elementwise(b, "arith.fptosi", intType(b, 32), VALUES(sum)),
               asI32(b, deal->extras));
}

static void emitDealKernel(Builder *host, const Deal *deal) {
  MlirValue capacity = buildKeyCount(host, deal->problem), entries = sizeOf(host, deal->firsts, 0);
  MlirValue chunks = ceilDivBy(host, entries, CHUNK);
  // With no sequence there is no length to load, and no work item reads the tables.
  Kernel kernel = beginKernel(host, VALUES(minsi(host, chunks, deal->dealtSequences)));
  nameKernel(&kernel, "deal");
  Builder *b = &kernel.body;
  MlirValue first = mulBy(b, kernel.indices.items[0], CHUNK);
  MlirValue own = addi(b, rowNumbers(b, CHUNK), first);
  MlirValue perKey = findExtrasPerKey(b, deal, capacity);
  MlirValue before = countExtrasBefore(b, deal, capacity, perKey, own, addBy(b, first, CHUNK));
  storeTile(b, before, deal->firsts, VALUES(own), VALUES(cmpi(b, INT_LT, own, asI32(b, entries))));

  MlirValue count = countExtras(b, weighSequences(b, deal, capacity, own), perKey);
  MlirValue end = addi(b, before, count), extra = addi(b, columnNumbers(b, COLUMNS), before);
  MlirValue isOwn = cmpi(b, INT_LT, extra, minsi(b, end, asI32(b, deal->extras)));
  storeTile(b, broadcastTo(b, own, typeOf(extra)), deal->owners, VALUES(extra), VALUES(isOwn));
}

Deal beginDeal(Builder *host, const Problem *problem, const Tiling *tiling, MlirValue extras) {
  Deal deal = {problem, dealtPositions(problem), .skipsLonger = tiling->kind == DECODE_KERNEL};
  MlirType i32 = intType(host, 32);
  deal.batchSize = buildSizes(host, problem).batchSize;
  deal.dealtSequences = muli(host, deal.batchSize, problem->runs);
  deal.firsts =
      allocateWithSizes(host, i32, VALUES(addi(host, deal.dealtSequences, problem->runs)));
  deal.owners = allocateWithSizes(host, i32, VALUES(extras));
  // A kernel takes a size as an argument, but would repeat arithmetic for itself.
  deal.extras = sizeOf(host, deal.owners, 0);
  MlirValue slots = addi(host, deal.extras, deal.dealtSequences);
  MlirValue positions = constIndex(host, deal.positions), heads = constIndex(host, problem->nHead);
  MlirValue columns = constIndex(host, problem->dValue + STATISTICS_COLUMNS);
  deal.workspace = allocateWithSizes(host, f32Type(host), VALUES(slots, positions, heads, columns));
  emitDealKernel(host, &deal);
  return deal;
}

void endDeal(Builder *host, const Deal *deal) {
  deallocate(host, deal->workspace);
  deallocate(host, deal->owners);
  deallocate(host, deal->firsts);
}

Dimensions slotDimensions(void) {
  return (Dimensions){.batch = -1, .position = 0, .head = 1, .feature = 2};
}

static MlirValue extrasBefore(Builder *b, const Deal *deal, MlirValue batch) {
  batch = minsi(b, batch, asLength(b, deal->batchSize));
  return loadTile(b, deal->firsts, VALUES(batch), NO_VALUES);
}

MlirValue usedExtras(Builder *b, const Deal *deal) {
  return extrasBefore(b, deal, asLength(b, deal->batchSize));
}

static MlirValue fits(Builder *b, const Deal *deal, const Sequence *sequence) {
  return cmpi(b, INT_LE, sequence->storedRows, constI32(b, deal->positions));
}

MlirValue extrasOf(Builder *b, const Deal *deal, MlirValue batch) {
  MlirValue first = extrasBefore(b, deal, batch);
  return subi(b, extrasBefore(b, deal, addBy(b, batch, 1)), first);
}

Hand handOf(Builder *b, const Deal *deal, const Sequence *sequence) {
  MlirValue first = extrasBefore(b, deal, sequence->batch);
  MlirValue extras = extrasOf(b, deal, sequence->batch);
  MlirValue splits = addBy(b, zeroUnless(b, fits(b, deal, sequence), extras), 1);
  return (Hand){splits, addi(b, first, sequence->batch)};
}

// The extras come first, and the heads vary faster than the sequences, so that no long split starts
// late. A packed grid that must reach every token keeps its search for each tile's sequence.
SequenceGrid beginDealtGrid(Builder *host, const Deal *deal, int rows, Hand *hand) {
  const Problem *problem = deal->problem;
  ProblemSizes sizes = buildSizes(host, problem);
  TileKind kind = {.size = rows};
  bool searches = problem->layout == LAYOUT_THD && !deal->skipsLonger;
  int64_t tiles = ceilDiv(deal->positions * groupSize(problem), rows),
          folded = searches ? tiles : 1;
  MlirValue own = searches ? muli(host, countTiles(host, problem, kind).items[2], problem->runs)
                           : deal->dealtSequences;
  MlirValue items = addi(host, mulBy(host, deal->extras, folded), own);
  MlirValue heads = constIndex(host, problem->nKvHead);
  SequenceGrid grid = {
      .kernel = beginKernel(host, VALUES(items, heads, constIndex(host, tiles / folded)))};
  setAttribute(grid.kernel.op, DEALT_ATTRIBUTE, unitAttribute(host));
  Builder *b = &grid.kernel.body;
  const MlirValue *index = grid.kernel.indices.items;
  grid.kvHead = index[1];

  MlirValue extra = divBy(b, index[0], folded), extras = asI32(b, deal->extras);
  MlirValue isUsed = cmpi(b, INT_LT, extra, usedExtras(b, deal));
  enterIf(b, ori(b, isUsed, cmpi(b, INT_GE, extra, extras)));
  TilePlace place = {maxBy(b, subi(b, index[0], mulBy(b, extras, folded)), 0), index[2]};
  if (searches) {
    place = findPackedTile(b, problem, kind, &sizes, place.batch);
    place.tile = choose(b, isUsed, remBy(b, index[0], folded), place.tile);
  }
  MlirValue owner = loadTile(b, deal->owners, VALUES(extra), VALUES(isUsed));
  place.batch = choose(b, isUsed, owner, place.batch);
  grid.sequence = sequenceAt(b, problem, &sizes, place.batch, place.tile);
  *hand = handOf(b, deal, &grid.sequence);
  MlirValue slot = addBy(b, addi(b, extra, place.batch), 1);
  grid.split = zeroUnless(b, isUsed, subi(b, slot, hand->firstSlot));
  if (problem->layout != LAYOUT_THD)
    return grid;
  MlirValue isNeeded =
      andi(b, hasRows(b, problem, &grid.sequence, rows), cmpi(b, INT_LT, grid.split, hand->splits));
  enterIf(b, deal->skipsLonger ? andi(b, isNeeded, fits(b, deal, &grid.sequence)) : isNeeded);
  return grid;
}
