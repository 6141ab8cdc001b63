// The kernel that joins partial results. A work item serves one output row. Its tiles have a row
// for each feature and a column for each split, so the splits' loads do not wait for one another.
#include "Transforms/Blockwise/Kernels.h"

#include <math.h>

typedef struct Combiner {
  const Combination *combination;
  Guards guards;
  Place place;              ///< Features past the last one repeat it.
  MlirValue feature;        ///< Here they do not.
  int64_t features, splits; ///< The tile's shape.
  MlirValue splitCount;
  /// If splits are dealt: the sequence's first slot, and the row's position in it.
  MlirValue firstSlot, slotPosition;
  bool isOneTile; ///< No earlier tile then needs rescaling.
} Combiner;

typedef struct Splits {
  Place place;
  MlirValue exists; ///< Null if the tile divides the splits.
} Splits;

static Splits splitsFrom(Builder *b, const Combiner *c, MlirValue first) {
  Splits splits = {.place = c->place};
  splits.place.split = addi(b, columnNumbers(b, c->splits), first);
  int64_t count = dimOf(c->combination->outs, 0);
  if (count == DYNAMIC || count % c->splits != 0 || isPresent(c->firstSlot)) {
    splits.exists = cmpi(b, INT_LT, splits.place.split, c->splitCount);
    splits.place.split = minsi(b, splits.place.split, addBy(b, c->splitCount, -1));
  }
  if (isPresent(c->firstSlot)) {
    splits.place.split = addi(b, splits.place.split, c->firstSlot);
    splits.place.position = c->slotPosition;
  }
  return splits;
}

static Dimensions partDimensions(const Combiner *c) {
  return isPresent(c->firstSlot) ? slotDimensions() : c->combination->outDims;
}

static MlirValue loadStatistic(Builder *b, const Combiner *c, int column, Place place) {
  const Combination *combination = c->combination;
  MlirValue memref = column == SUM_COLUMN ? combination->sums : combination->maxima;
  Dimensions dims = combination->lseDims;
  if (isSame(memref, combination->outs)) {
    dims = partDimensions(c);
    place.feature =
        constI32(b, dimOf(combination->outputs[0], combination->outDims.feature) + column);
  }
  MlirValue row = loadTile(b, memref, indicesOf(b, dims, place), NO_VALUES);
  return broadcastTo(b, row, tileType(f32Type(b), 1, c->splits));
}

/// Normalised parts may all be at the top of their range, so they are added up scaled by this.
static double scaleOfTerms(const Combination *combination) {
  return isPresent(combination->sums) ? 1 : 0.5 / MAX_SPLITS;
}

static MlirValue addTerms(Builder *b, MlirValue total, MlirValue terms, MlirValue exists) {
  if (isPresent(exists))
    terms = choose(b, exists, terms, constZero(b, typeOf(terms)));
  return addf(b, total, rowSum(b, terms));
}

static Softmax addTile(Builder *b, const Combiner *c, Softmax state, MlirValue first) {
  const Combination *combination = c->combination;
  Splits splits = splitsFrom(b, c, first);
  MlirValue outs =
      loadTile(b, combination->outs, indicesOf(b, partDimensions(c), splits.place), NO_VALUES);
  MlirValue maxima = loadStatistic(b, c, MAXIMUM_COLUMN, splits.place);
  MlirValue sums = NO_VALUE;
  if (isPresent(combination->sums))
    sums = loadStatistic(b, c, SUM_COLUMN, splits.place);
  MlirValue max = maxnumf(b, state.max, rowMax(b, maxima, -INFINITY));
  if (!c->isOneTile) {
    MlirValue decay = expOf(b, subf(b, state.max, max));
    state.sum = mulf(b, state.sum, decay);
    state.out = mulf(b, state.out, decay);
  }
  state.max = max;
  MlirValue weights = expOf(b, subf(b, maxima, state.max));
  sums = isPresent(sums) ? mulf(b, weights, sums) : weights;
  outs = castFloat(b, outs, f32Type(b));
  if (c->guards.emptyRowSelect) {
    Builder guard = guardBuilder(b);
    MlirValue isEmpty = cmpf(&guard, FLOAT_EQ, maxima, constF32(&guard, -INFINITY));
    outs = unlessEmpty(b, isEmpty, 0, outs);
  }
  state.sum = addTerms(b, state.sum, sums, splits.exists);
  weights = scaleBy(b, weights, scaleOfTerms(combination));
  state.out = addTerms(b, state.out, mulf(b, outs, weights), splits.exists);
  return state;
}

static Softmax addSplits(Builder *b, const Combiner *c, Softmax state) {
  MlirValue zero = constI32(b, 0);
  if (c->isOneTile && !isPresent(c->combination->hasKeys) && !isIntegerZero(c->splitCount))
    return addTile(b, c, state, zero);
  Loop loop = beginFor(b, zero, c->splitCount, constI32(b, c->splits), carriedValues(b, state));
  state = addTile(&loop.body, c, softmaxFromCarried(state, loop.carried.items), loop.index);
  return softmaxFromCarried(state, endFor(&loop, carriedValues(b, state)).items);
}

static void storeCombined(Builder *b, const Combiner *c, Softmax state) {
  const Combination *combination = c->combination;
  MlirValue out = combination->outputs[0];
  Totals totals = {.max = state.max, .sum = state.sum, .out = state.out};
  totals.outFactor = constF32(b, 1 / scaleOfTerms(combination));
  totals.isEmpty = findEmptyRows(b, c->guards, state.sum, NO_VALUE);
  MlirValue sink = loadSink(b, combination->sinks, c->place.head);
  // Partial sums do not say what their weights were rounded to, so the coarser of 16 bits is taken.
  MlirType weights = isPresent(combination->sums) ? parseType(b, "bf16") : f32Type(b);
  Normalised result = normalise(b, totals, sink, (Rounding){weights, elementTypeOf(out)});
  result.out = unlessEmpty(b, totals.isEmpty, 0, castFloat(b, result.out, elementTypeOf(out)));
  MlirValue exists = cmpi(b, INT_EQ, c->feature, c->place.feature);
  storeTile(b, result.out, out, indicesOf(b, combination->outDims, c->place), VALUES(exists));
  if (combination->outputCount > 1)
    storeTile(b, broadcastTo(b, result.lse, typeOf(state.out)), combination->outputs[1],
              indicesOf(b, combination->lseDims, c->place),
              VALUES(cmpi(b, INT_EQ, c->feature, constI32(b, 0))));
}

enum { FEW_SPLITS = 16, MOST_SPLITS = 64 };

/// With each dynamic size as 1, and no more than `limit`.
static int64_t fewestElements(MlirValue array, int64_t limit) {
  int64_t count = 1;
  for (int d = 0; d < rankOf(array); d++)
    count = minOf(count * minOf(maxOf(dimOf(array, d), 1), limit), limit);
  return count;
}

/// Many splits come with few rows to fill the chip. Tiles are then narrow, and lanes share splits.
/// A wave issues an instruction at a time, so the less it has of a row, the sooner it is done.
static void chooseTile(Combiner *c, int64_t splitCount) {
  enum { SHARING_LANES = 8, NARROWEST = 8, NARROW = 32, WIDE = 64, WIDEST = 256 };
  enum { WORK_ITEMS = 512 }; // About one for each SIMD.
  MlirValue out = c->combination->outputs[0];
  int64_t dValue = dimOf(out, c->combination->outDims.feature);
  if (splitCount == DYNAMIC || splitCount <= FEW_SPLITS) {
    c->features = minOf(maxOf(powerOfTwoCeil(dValue), WIDE), WIDEST);
    c->splits = splitCount == DYNAMIC ? FEW_SPLITS : maxOf(splitCount, 2);
  } else {
    int64_t share = ceilDiv(fewestElements(out, (int64_t)NARROW * WORK_ITEMS), WORK_ITEMS);
    c->features = maxOf(powerOfTwoCeil(share), NARROWEST);
    c->splits = roundUp(ceilDiv(splitCount, ceilDiv(splitCount, MOST_SPLITS)), SHARING_LANES);
  }
  c->isOneTile = splitCount != DYNAMIC && splitCount <= c->splits;
}

static void placeFeatures(Builder *b, Combiner *c, MlirValue tile) {
  int64_t dValue = dimOf(c->combination->outputs[0], c->combination->outDims.feature);
  MlirValue first = mulBy(b, tile, c->features);
  c->feature = addi(b, rowNumbers(b, c->features), first);
  c->place.feature = minBy(b, c->feature, dValue - 1);
}

/// Most sequences of a large batch are not split, so a work item looks at several.
static Kernel beginDealtCombineKernel(Builder *host, Combiner *c, const Deal *deal) {
  enum { MOST_WORK_ITEMS = 2048 };
  const Problem *problem = deal->problem;
  ProblemSizes sizes = buildSizes(host, problem);
  int64_t tiles = ceilDiv(problem->dValue, c->features);
  int64_t atOnce = ceilDiv(MOST_WORK_ITEMS, problem->nHead * tiles * deal->positions);
  MlirValue sequences = minBy(host, deal->dealtSequences, atOnce);
  MlirValue counts[] = {sequences, constIndex(host, problem->nHead),
                        constIndex(host, deal->positions), constIndex(host, tiles)};
  Kernel kernel = beginKernel(host, (Values){counts, COUNT_OF(counts)});
  Builder *b = &kernel.body;
  const MlirValue *index = kernel.indices.items;
  MlirValue zero = constI32(b, 0), end = asLength(b, deal->batchSize);
  end = zeroUnless(b, cmpi(b, INT_GT, usedExtras(b, deal), zero), end);
  Loop loop = beginFor(b, index[0], end, constI32(b, atOnce), NO_VALUES);
  endFor(&loop, NO_VALUES);
  *b = loop.body;
  b->before = mlirBlockGetTerminator(b->block);
  enterIf(b, cmpi(b, INT_GT, extrasOf(b, deal, loop.index), zero));
  Sequence sequence = sequenceAt(b, problem, &sizes, loop.index, zero);
  Hand hand = handOf(b, deal, &sequence);
  MlirValue exists = cmpi(b, INT_LT, index[2], sequence.storedRows);
  enterIf(b, andi(b, exists, cmpi(b, INT_GT, hand.splits, constI32(b, 1))));
  c->place = (Place){
      .batch = loop.index, .head = index[1], .position = addi(b, index[2], sequence.firstQuery)};
  placeFeatures(b, c, index[3]);
  c->splitCount = hand.splits;
  c->firstSlot = hand.firstSlot;
  c->slotPosition = index[2];
  return kernel;
}

/// `runs` is an index of 1, or of 0 for a kernel with no work.
static Kernel beginCombineKernel(Builder *host, Combiner *c, MlirValue splits, MlirValue runs) {
  const Combination *combination = c->combination;
  Dimensions dims = combination->outDims;
  int64_t dValue = dimOf(combination->outputs[0], dims.feature);
  const int rowDims[] = {dims.batch, dims.head, dims.position};
  MlirValue counts[4];
  for (int i = 0; i < COUNT_OF(rowDims); i++)
    counts[i] = sizeOf(host, combination->outputs[0], rowDims[i]);
  counts[0] = muli(host, counts[0], runs);
  counts[3] = constIndex(host, ceilDiv(dValue, c->features));
  Kernel kernel = beginKernel(host, (Values){counts, COUNT_OF(counts)});
  Builder *b = &kernel.body;
  const MlirValue *index = kernel.indices.items;
  c->place = (Place){.batch = index[0], .head = index[1], .position = index[2]};
  placeFeatures(b, c, index[3]);
  c->splitCount = asLength(b, splits);
  if (isPresent(combination->hasKeys))
    c->splitCount = choose(b, combination->hasKeys, c->splitCount, constI32(b, 0));
  return kernel;
}

static void combineRow(Builder *b, const Combiner *c) {
  // All features share the statistics.
  Softmax state = beginSoftmax(b, c->guards, tileType(f32Type(b), 1, 1), c->combination->hasKeys);
  state.out = constZero(b, tileType(f32Type(b), c->features, 1));
  storeCombined(b, c, addSplits(b, c, state));
}

void emitCombineKernel(Builder *host, const Combination *combination, Guards guards) {
  Combiner c = {.combination = combination, .guards = guards};
  chooseTile(&c, dimOf(combination->outs, 0));
  MlirValue splits = sizeOf(host, combination->outs, 0);
  Kernel kernel = beginCombineKernel(host, &c, splits, constIndex(host, 1));
  combineRow(&kernel.body, &c);
}

/// Takes the first of the tiles for `fewest` splits, twice that and so on, that holds them all.
static void combineInSmallestTile(Builder *b, Combiner c, int64_t fewest, int64_t most) {
  chooseTile(&c, fewest);
  if (fewest >= most) {
    c.isOneTile = !isPresent(c.firstSlot);
    combineRow(b, &c);
    return;
  }
  Branch fits = beginIf(b, cmpi(b, INT_LE, c.splitCount, constI32(b, fewest)), (Types){0});
  combineRow(&fits.then, &c);
  yield(&fits.then, NO_VALUES);
  combineInSmallestTile(&fits.otherwise, c, 2 * fewest, most);
  yield(&fits.otherwise, NO_VALUES);
}

/// It loops where there are many splits, since a small tile leaves registers for more workgroups.
static void emitDealtCombineKernel(Builder *host, Combiner c, const Deal *deal) {
  enum { FIRST_TILE = 2, LAST_TILE = 16 };
  chooseTile(&c, FIRST_TILE);
  Kernel kernel = beginDealtCombineKernel(host, &c, deal);
  nameKernel(&kernel, "dealt_combine");
  combineInSmallestTile(&kernel.body, c, FIRST_TILE, LAST_TILE);
}

void emitCombineKernels(Builder *host, const Combination *combination, Guards guards,
                        const LaunchSplits *splits) {
  if (splits->deal) {
    emitDealtCombineKernel(host, (Combiner){combination, .guards = guards}, splits->deal);
    return;
  }
  SplitCount count = splits->count;
  // Within one kernel, all tiles must be laid out alike.
  const struct {
    int64_t fewest, most, firstTile;
  } ranges[] = {{2, FEW_SPLITS, 2}, {FEW_SPLITS + 1, MAX_SPLITS, MOST_SPLITS}};
  for (int i = 0; i < COUNT_OF(ranges) && ranges[i].fewest <= count.most; i++) {
    Combiner c = {.combination = combination, .guards = guards};
    chooseTile(&c, ranges[i].firstTile);
    // Each launch's sizes repeat the count's whole formula, so this names it only once.
    int64_t width = ranges[i].most - ranges[i].fewest + 1;
    MlirValue range = divBy(host, addBy(host, count.value, width - ranges[i].fewest), width);
    MlirValue zero = constIndex(host, 0), one = constIndex(host, 1);
    MlirValue runs = choose(host, cmpi(host, INT_EQ, range, one), one, zero);
    Kernel kernel = beginCombineKernel(host, &c, count.value, runs);
    c.isOneTile = count.most <= MOST_SPLITS;
    if (ranges[i].most > FEW_SPLITS)
      combineRow(&kernel.body, &c);
    else
      combineInSmallestTile(&kernel.body, c, ranges[i].firstTile,
                            minOf(ranges[i].most, count.most));
  }
}
