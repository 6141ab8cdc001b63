// The kernel that joins partial results. A work item serves one output row. Its tiles have a row
// for each feature and a column for each split, so the splits' loads do not wait for one another.
#include "Transforms/Blockwise/Kernels.h"

#include <math.h>

typedef struct Combiner {
  const Combination *combination;
  Guards guards;
  Place place;              ///< Features past the last one repeat it.
  int64_t features, splits; ///< The tile's shape.
  MlirValue splitCount;
  bool isOneTile; ///< One pass then finds the maximum too, and waits for memory once.
} Combiner;

typedef struct Splits {
  Loop loop;
  Place place;
  MlirValue exists; ///< Null if the tile divides the splits.
} Splits;

static Splits beginSplits(Builder *b, const Combiner *c, Values initial) {
  MlirValue zero = constI32(b, 0);
  Splits splits = {.place = c->place};
  splits.loop = beginFor(b, zero, c->splitCount, constI32(b, c->splits), initial);
  Builder *body = &splits.loop.body;
  splits.place.split = addi(body, columnNumbers(body, c->splits), splits.loop.index);
  int64_t count = dimOf(c->combination->outs, 0);
  if (count == DYNAMIC || count % c->splits != 0) {
    splits.exists = cmpi(body, INT_LT, splits.place.split, c->splitCount);
    splits.place.split = minsi(body, splits.place.split, addBy(body, c->splitCount, -1));
  }
  return splits;
}

static MlirValue loadStatistic(Builder *b, const Combiner *c, MlirValue memref, Place place) {
  MlirValue row = loadTile(b, memref, indicesOf(b, c->combination->lseDims, place), NO_VALUES);
  return broadcastTo(b, row, tileType(f32Type(b), 1, c->splits));
}

static MlirValue findMaximum(Builder *b, const Combiner *c, MlirValue initial) {
  Splits splits = beginSplits(b, c, VALUES(initial));
  Builder *body = &splits.loop.body;
  MlirValue maxima = loadStatistic(body, c, c->combination->maxima, splits.place);
  MlirValue max = maxnumf(body, splits.loop.carried.items[0], rowMax(body, maxima, -INFINITY));
  return endFor(&splits.loop, VALUES(max)).items[0];
}

static MlirValue addTerms(Builder *b, MlirValue total, MlirValue terms, MlirValue exists) {
  if (isPresent(exists))
    terms = choose(b, exists, terms, constZero(b, typeOf(terms)));
  return addf(b, total, rowSum(b, terms));
}

static Softmax addSplits(Builder *b, const Combiner *c, Softmax state) {
  const Combination *combination = c->combination;
  Splits splits = beginSplits(b, c, packSoftmax(b, state));
  Builder *body = &splits.loop.body;
  MlirValue outs = loadTile(body, combination->outs,
                            indicesOf(body, combination->outDims, splits.place), NO_VALUES);
  MlirValue maxima = loadStatistic(body, c, combination->maxima, splits.place);
  MlirValue sums = NO_VALUE;
  if (isPresent(combination->sums))
    sums = loadStatistic(body, c, combination->sums, splits.place);
  state = unpackSoftmax(state, splits.loop.carried.items);
  if (c->isOneTile)
    state.max = maxnumf(body, state.max, rowMax(body, maxima, -INFINITY));
  MlirValue weights = expOf(body, subf(body, maxima, state.max));
  sums = isPresent(sums) ? mulf(body, weights, sums) : weights;
  outs = castFloat(body, outs, f32Type(b));
  if (c->guards.emptyRowSelect) {
    Builder guard = *body;
    guard.mark = GUARD_ATTRIBUTE;
    MlirValue isEmpty = cmpf(&guard, FLOAT_EQ, maxima, constF32(&guard, -INFINITY));
    outs = unlessEmpty(body, isEmpty, 0, outs);
  }
  state.sum = addTerms(body, state.sum, sums, splits.exists);
  state.out = addTerms(body, state.out, mulf(body, outs, weights), splits.exists);
  return unpackSoftmax(state, endFor(&splits.loop, packSoftmax(b, state)).items);
}

static void storeCombined(Builder *b, const Combiner *c, Softmax state, MlirValue feature) {
  const Combination *combination = c->combination;
  MlirValue out = combination->outputs[0];
  Totals totals = {.max = state.max, .sum = state.sum, .out = state.out};
  totals.outFactor = constF32(b, 1);
  totals.isEmpty = findEmptyRows(b, c->guards, state.sum, NO_VALUE);
  MlirValue sink = NO_VALUE;
  if (isPresent(combination->sinks))
    sink = loadTile(b, combination->sinks, VALUES(c->place.head), NO_VALUES);
  Normalised result = normalise(b, totals, sink);
  result.out = unlessEmpty(b, totals.isEmpty, 0, castFloat(b, result.out, elementTypeOf(out)));
  MlirValue exists = cmpi(b, INT_EQ, feature, c->place.feature);
  storeTile(b, result.out, out, indicesOf(b, combination->outDims, c->place), VALUES(exists));
  if (combination->outputCount > 1)
    storeTile(b, broadcastTo(b, result.lse, typeOf(state.out)), combination->outputs[1],
              indicesOf(b, combination->lseDims, c->place),
              VALUES(cmpi(b, INT_EQ, feature, constI32(b, 0))));
}

/// Many splits come with few rows to fill the chip. Tiles are then narrow, and lanes share splits.
static void chooseTile(Combiner *c, int64_t dValue, int64_t splitCount) {
  enum { FEW_SPLITS = 32, MOST_SPLITS = 64, SHARING_LANES = 8 };
  enum { NARROW = 32, WIDE = 64, WIDEST = 256 };
  if (splitCount == DYNAMIC || splitCount <= FEW_SPLITS) {
    c->features = minOf(maxOf(powerOfTwoCeil(dValue), WIDE), WIDEST);
    c->splits = splitCount == DYNAMIC ? FEW_SPLITS : maxOf(splitCount, 2);
  } else {
    c->features = NARROW;
    c->splits = roundUp(ceilDiv(splitCount, ceilDiv(splitCount, MOST_SPLITS)), SHARING_LANES);
  }
  c->isOneTile = splitCount != DYNAMIC && splitCount <= c->splits;
}

MlirOperation emitCombineKernel(Builder *host, const Combination *combination, Guards guards) {
  Dimensions dims = combination->outDims;
  MlirValue outs = combination->outs;
  int64_t dValue = dimOf(combination->outputs[0], dims.feature);
  Combiner c = {.combination = combination, .guards = guards};
  chooseTile(&c, dValue, dimOf(outs, 0));

  const int rowDims[] = {dims.batch, dims.head, dims.position};
  MlirValue counts[4];
  for (int i = 0; i < COUNT_OF(rowDims); i++)
    counts[i] = sizeOf(host, combination->outputs[0], rowDims[i]);
  counts[3] = constIndex(host, ceilDiv(dValue, c.features));
  MlirValue splits = sizeOf(host, outs, 0);
  Kernel kernel = beginKernel(host, (Values){counts, COUNT_OF(counts)});
  Builder *b = &kernel.body;
  const MlirValue *index = kernel.indices.items;
  MlirValue firstFeature = mulBy(b, index[3], c.features);
  MlirValue feature = addi(b, rowNumbers(b, c.features), firstFeature);
  c.place = (Place){.batch = index[0], .head = index[1], .position = index[2]};
  c.place.feature = minBy(b, feature, dValue - 1);
  c.splitCount = asLength(b, splits);
  if (isPresent(combination->hasKeys))
    c.splitCount = choose(b, combination->hasKeys, c.splitCount, constI32(b, 0));

  // All features share the statistics.
  Softmax state = beginSoftmax(b, guards, tileType(f32Type(b), 1, 1), combination->hasKeys);
  state.out = constZero(b, tileType(f32Type(b), c.features, 1));
  if (!c.isOneTile)
    state.max = findMaximum(b, &c, state.max);
  storeCombined(b, &c, addSplits(b, &c, state), feature);
  return kernel.op;
}
