// The kernel for d_bias. A work item owns one tile of it, and loops over what the bias is broadcast
// to, so the sum has a fixed order.
#include "Transforms/Blockwise/Gradients.h"

enum { BATCHES, HEADS, ROW_TILES, KEY_TILES, AXES };

typedef struct BiasTile {
  /// With a KV head for each query head, so that a tile's rows are positions of one head.
  Problem problem;
  int64_t group;
  const Tiling *tiling;
  const RowStatistics *workspace;
  ProblemSizes sizes;
  bool isSummed[AXES];
  MlirValue counts[AXES], index[AXES];
} BiasTile;

static MlirValue gradientOfBlock(Builder *b, const BiasTile *t, const WorkItem *item,
                                 MlirValue firstKey) {
  const Problem *problem = &t->problem;
  QueryRows rows = loadQueryRows(b, item);
  MlirValue isLive = item->rows.isLive;
  MlirValue dots = dotProducts(b, rows.q, loadKeyBlock(b, item, problem->k, rows.head, firstKey));
  MlirValue ofWeights =
      dotProducts(b, rows.dOut, loadKeyBlock(b, item, problem->v, rows.value, firstKey));

  ScorePlace place = placeOfScores(b, item, (Block){firstKey, .edges = BOTH_EDGES});
  place.isWithin =
      both(b, both(b, place.isWithin, isLive), cmpi(b, INT_GE, place.key, item->keys.begin));
  Scores scores = scoreBlock(b, &rows.scoring, dots, place);
  RowStatistics statistics = loadStatistics(b, problem, t->workspace, rows.place, isLive);
  MlirValue gradient =
      differentiateBlock(b, problem, &scores, ofWeights, statistics, rows.factors).ofBias;
  // These blocks do not start at the first live key, so padding is loaded too.
  return zeroUnless(b, scores.isVisible, gradient);
}

static MlirValue addIfVisible(Builder *b, const BiasTile *t, MlirValue sum) {
  Sequence sequence = sequenceAt(b, &t->problem, &t->sizes, t->index[BATCHES], t->index[ROW_TILES]);
  WorkItem item = workItemAt(b, &t->problem, t->tiling, sequence, t->index[HEADS]);
  item.kvHead = divBy(b, t->index[HEADS], t->group);
  MlirValue firstKey = mulBy(b, t->index[KEY_TILES], t->tiling->keys);
  MlirValue begin = maxsi(b, firstKey, item.keys.begin);
  MlirValue end = minsi(b, addBy(b, firstKey, t->tiling->keys), item.keys.end);
  Branch isVisible = beginIf(b, cmpi(b, INT_LT, begin, end), TYPES(typeOf(sum)));
  Builder *then = &isVisible.then;
  yield(then, VALUES(addf(then, sum, gradientOfBlock(then, t, &item, firstKey))));
  yield(&isVisible.otherwise, VALUES(sum));
  return resultOf(isVisible.op, 0);
}

static MlirValue sumFromAxis(Builder *b, BiasTile *t, int axis, MlirValue sum) {
  if (axis == AXES)
    return addIfVisible(b, t, sum);
  if (!t->isSummed[axis])
    return sumFromAxis(b, t, axis + 1, sum);
  MlirValue zero = constI32(b, 0), count = castInt(b, t->counts[axis], intType(b, 32));
  // Canonicalisation would remove such a loop, and leave a config for products that are gone.
  if (isIntegerZero(count))
    return sum;
  Loop loop = beginFor(b, zero, count, constI32(b, 1), VALUES(sum));
  t->index[axis] = loop.index;
  return endFor(&loop, VALUES(sumFromAxis(&loop.body, t, axis + 1, loop.carried.items[0])))
      .items[0];
}

static void storeGradient(Builder *b, const BiasTile *t, MlirValue sum) {
  MlirValue output = gradientOf(&t->problem, CLAUSE_BIAS);
  MlirValue position = constI32(b, 0), key = position, hasPosition = NO_VALUE, hasKey = NO_VALUE;
  if (t->isSummed[KEY_TILES]) {
    sum = rowSum(b, sum);
  } else {
    key = columnNumbers(b, t->tiling->keys);
    key = addi(b, key, mulBy(b, t->index[KEY_TILES], t->tiling->keys));
    hasKey = cmpi(b, INT_LT, key, asLength(b, t->sizes.nCtxKv));
  }
  if (t->isSummed[ROW_TILES]) {
    sum = columnSum(b, sum);
  } else {
    position = rowNumbers(b, t->tiling->rows);
    position = addi(b, position, mulBy(b, t->index[ROW_TILES], t->tiling->rows));
    hasPosition = cmpi(b, INT_LT, position, asLength(b, t->sizes.nCtxQ));
  }
  MlirValue head = hasHeads(&t->problem) ? t->index[HEADS] : NO_VALUE;
  Values indices = joinValues(b, VALUES(t->index[BATCHES], head), VALUES(position, key));
  indices = broadcastIndices(b, t->problem.bias, indices);
  storeTile(b, castFloat(b, sum, elementTypeOf(output)), output, indices,
            VALUES(hasPosition, hasKey));
}

void emitBiasGradientKernel(Builder *host, const Problem *problem, const Tiling *tiling,
                            const RowStatistics *workspace) {
  static const Quantity quantities[AXES] = {BATCH_SIZE, N_HEAD, N_CTX_Q, N_CTX_KV};
  BiasTile t = {*problem, groupSize(problem), tiling, workspace,
                .sizes = buildSizes(host, problem)};
  t.problem.nKvHead = problem->nHead;
  t.counts[BATCHES] = t.sizes.batchSize;
  t.counts[HEADS] = constIndex(host, problem->nHead);
  t.counts[ROW_TILES] = ceilDivBy(host, t.sizes.nCtxQ, tiling->rows);
  t.counts[KEY_TILES] = ceilDivBy(host, t.sizes.nCtxKv, tiling->keys);
  MlirValue grid[AXES];
  for (int axis = 0; axis < AXES; axis++) {
    t.isSummed[axis] = dimensionCounting(problem, CLAUSE_BIAS, quantities[axis]) < 0;
    grid[axis] = t.isSummed[axis] ? constIndex(host, 1) : t.counts[axis];
  }
  Kernel kernel = beginKernel(host, (Values){grid, AXES});
  nameKernel(&kernel, "d_bias");
  for (int axis = 0; axis < AXES; axis++)
    t.index[axis] = kernel.indices.items[axis];
  Builder *b = &kernel.body;
  MlirValue zeros = constZero(b, tileType(f32Type(b), tiling->rows, tiling->keys));
  storeGradient(b, &t, sumFromAxis(b, &t, 0, zeros));
}
