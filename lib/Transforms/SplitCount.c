// Each of a few counts gets an estimate of the launch's cycles, and the lowest wins. Splitting pays
// where there are too few workgroups to keep memory or the units busy, or where the last round of
// them would leave most of the chip idle. It costs a second launch, and the partial results'
// traffic.
#include "Transforms/SplitCount.h"

#include "Analysis/Guards.h"
#include "Dialect/BuildOps.h"
#include "Ir/Arithmetic.h"

#include <math.h>

// The cycles are those of docs/cycle-model.md, as `make bench-splits` finds them. Its known
// misses are `thd` with d_head 128: 1.17 times the best count's cycles for one request of 1,024
// keys and 32 heads on 8 on gfx90a, and 1.13 for 120 of 900 keys and 16 heads on 16 on gfx942.
enum {
  MOST_SPLITS = 255,
  /// An estimate is multiplied by this, and carries its count in the remainder.
  COUNTS = MOST_SPLITS + 1,
  WORKGROUP_CYCLES = 5500, ///< To load q and the first block, and to store the result.
  COMBINE_CYCLES = 6500,   ///< Most of which is the launch.
  CYCLES_PER_SPLIT = 30,   ///< That the combine takes for one row.
  /// With this many workgroups for each unit, the last round is a small part of the time.
  FULL_ROUNDS = 16,
  /// With fewer keys for each query, the partial results outweigh k and v.
  KEYS_PER_QUERY = 4,
  /// Where no sequence can have more, dealing could save little.
  MOST_EVEN_KEYS = 4096,
  /// A launch that may turn out needless is added only for each so many that the whole could take.
  CYCLES_PER_LAUNCH = 100000,
  /// So many rounds of workgroups end together, whatever their order.
  DEALT_ROUNDS = 4,
};

/// A launch with the keys whole, as if its sequences were all alike. All are of type index.
typedef struct Work {
  MlirValue positions, keys; ///< Of a sequence; with a window, the keys that a tile sees.
  MlirValue rows;            ///< Of the output.
  MlirValue heads;           ///< KV heads, over all sequences.
  MlirValue tiles;           ///< Of each of those.
  MlirValue workgroups;
} Work;

static Work measureWork(Builder *b, const Problem *problem, const Tiling *tiling) {
  ProblemSizes sizes = buildSizes(b, problem);
  int64_t group = problem->nHead / problem->nKvHead;
  Work work = {.positions = sizes.nCtxQ, .keys = buildKeyCount(b, problem), .rows = sizes.nCtxQ};
  if (problem->layout == LAYOUT_THD) {
    MlirValue sequences = maxBy(b, sizes.batchSize, 1);
    work.positions = divui(b, work.positions, sequences);
    if (tiling->kind == DECODE_KERNEL) {
      work.positions = constIndex(b, 1);
      work.rows = sizes.batchSize;
    }
    if (!isPresent(problem->blockTable))
      work.keys = divui(b, work.keys, sequences);
  } else {
    work.rows = muli(b, work.rows, sizes.batchSize);
  }
  if (reachRight(problem) >= 0 && !problem->bottomRight) {
    MlirValue longest =
        problem->maxNCtxQ >= 0 ? minBy(b, sizes.nCtxQ, problem->maxNCtxQ) : sizes.nCtxQ;
    int64_t reach = reachRight(problem) + maxOf(shiftOfDiagonal(problem).most, 0);
    work.keys = minsi(b, work.keys, addBy(b, longest, reach));
  }
  if (reachLeft(problem) >= 0 && reachRight(problem) >= 0) {
    MlirValue own = minBy(b, work.positions, ceilDiv(tiling->rows, group));
    work.keys = minsi(b, work.keys, addBy(b, own, reachLeft(problem) + reachRight(problem)));
  }
  work.rows = mulBy(b, work.rows, problem->nHead);
  work.heads = mulBy(b, sizes.batchSize, problem->nKvHead);
  work.tiles = constIndex(b, 1);
  if (rowsPerHead(problem) > tiling->rows)
    work.tiles = ceilDivBy(b, mulBy(b, maxBy(b, work.positions, 1), group), tiling->rows);
  work.workgroups = muli(b, work.heads, work.tiles);
  return work;
}

/// Cycles for one block of one workgroup.
typedef struct Pace {
  int64_t alone;   ///< With a unit to itself.
  int64_t compute; ///< Of a unit's time, when it is full.
  int64_t memory;  ///< To load it, at a unit's share of the bandwidth.
  int64_t resident;
} Pace;

static Pace paceOf(const Problem *problem, const Chip *chip, const Tiling *tiling) {
  // A schedule's estimates only rank. These factors bring them to the cycle model's figures.
  const Schedule *s = &tiling->schedule;
  bool transposesSlowly = chip->architecture == ARCH_CDNA && !readsTransposed(chip, s->op->operand);
  const double aloneFactor = transposesSlowly ? 0.9 : 0.72, fullFactor = 0.8;
  int64_t waits = ceilDiv(stepCount(s), maxOf(s->products[0].prefetch, 1));
  int64_t features = problem->dHead + (tiling->hasValuesInKeys ? 0 : problem->dValue);
  int64_t bytes = tiling->keys * features * bytesOf(elementTypeOf(problem->k));
  return (Pace){.alone = maxOf(llround(aloneFactor * s->aloneCycles), waits * chip->memoryLatency),
                .compute = llround(fullFactor * s->cycles),
                .memory = bytes * chip->units / chip->memoryBytesPerCycle,
                .resident = maxOf(s->residentWorkgroups, 1)};
}

typedef struct Estimator {
  Work work;
  Pace pace;
  int64_t units, blockKeys;
  MlirValue roundCycles;  ///< For a block of each workgroup, when the chip is full.
  MlirValue floor;        ///< What no count can beat by much.
  int64_t rowCycles;      ///< Of a unit, to write and read a row's partial result.
  int64_t splitCycles;    ///< What else each split adds.
  int64_t idleWorkgroups; ///< Of each split.
} Estimator;

static MlirValue estimateKernel(Builder *b, const Estimator *e, MlirValue splits) {
  // An idle workgroup ends soon, but may first push a busy one into the next round. It counts 1/4.
  MlirValue quarters = addBy(b, mulBy(b, e->work.workgroups, 4), e->idleWorkgroups);
  MlirValue before = addBy(b, muli(b, quarters, splits), -4);
  MlirValue fullRounds = divBy(b, before, 4 * e->units * e->pace.resident);
  MlirValue perBlock = addBy(b, muli(b, fullRounds, e->roundCycles), e->pace.alone);
  int64_t tiles = 0;
  if (!matchInteger(e->work.tiles, &tiles) || e->pace.compute * tiles * 3 > e->pace.memory * 2) {
    MlirValue onBusiest = addBy(b, divBy(b, before, 4 * e->units), 1);
    perBlock = maxsi(b, perBlock, mulBy(b, onBusiest, e->pace.compute));
  }
  // One block more stands for the start of each round, and a lone one for the end of the last.
  MlirValue blocks = divui(b, addBy(b, e->work.keys, -1), mulBy(b, splits, e->blockKeys));
  MlirValue cycles = muli(b, addBy(b, blocks, 2), perBlock);
  return maxsi(b, addBy(b, cycles, WORKGROUP_CYCLES + e->pace.alone), e->floor);
}

static MlirValue estimateSplit(Builder *b, const Estimator *e, MlirValue splits) {
  MlirValue perSplit = divBy(b, mulBy(b, e->work.rows, e->rowCycles), e->units);
  MlirValue combine = muli(b, addBy(b, perSplit, e->splitCycles), splits);
  MlirValue cycles = addi(b, estimateKernel(b, e, splits), combine);
  return addi(b, mulBy(b, cycles, COUNTS), addBy(b, splits, (int64_t)COMBINE_CYCLES * COUNTS));
}

static Estimator beginEstimates(Builder *b, const Problem *problem, const Chip *chip,
                                const Tiling *tiling) {
  // Lengths on the device may be far below the sizes, so a split must gain this much.
  const double margin = 1.03;
  Estimator e = {.work = measureWork(b, problem, tiling),
                 .pace = paceOf(problem, chip, tiling),
                 .units = chip->units,
                 .blockKeys = tiling->keys};
  // The tiles of a head share its keys through the cache.
  MlirValue memory = divui(b, constIndex(b, e.pace.memory), e.work.tiles);
  MlirValue busiest = maxBy(b, memory, maxOf(e.pace.compute, e.pace.alone / e.pace.resident));
  e.roundCycles = mulBy(b, busiest, e.pace.resident);
  MlirValue perHead = maxBy(b, mulBy(b, e.work.tiles, e.pace.compute), e.pace.memory);
  e.floor = divBy(b, muli(b, muli(b, e.work.heads, perHead), e.work.keys),
                  llround((double)(e.units * e.blockKeys) / margin));
  e.rowCycles =
      2 * problem->dValue * (int64_t)sizeof(float) * chip->units / chip->memoryBytesPerCycle;
  e.splitCycles = CYCLES_PER_SPLIT;
  if (problem->layout == LAYOUT_THD && tiling->kind != DECODE_KERNEL) {
    // A packed grid has about one idle tile for each head, and one for each tile's worth of rows.
    e.idleWorkgroups = problem->nKvHead;
    e.splitCycles += e.idleWorkgroups * WORKGROUP_CYCLES / (e.units * e.pace.resident);
    e.rowCycles += WORKGROUP_CYCLES / (tiling->rows * e.pace.resident);
  }
  return e;
}

SplitCount buildCpuSplitCount(Builder *host, const Problem *problem, const Tiling *tiling) {
  // With so many keys in a split, combining takes a few percent of the time.
  enum { WORK_ITEMS = 32, FEWEST_KEYS = 1024, MOST = 8 };
  Builder *b = host;
  MlirValue none = constIndex(b, 0);
  if (!isOp(problem->op, "attn.attention") || problem->splitKv != 0 || tiling->isBatchInvariant ||
      rowsPerHead(problem) > tiling->rows || 2 * problem->nKvHead > WORK_ITEMS)
    return (SplitCount){none, 0};
  Work work = measureWork(b, problem, tiling);
  MlirValue items = maxBy(b, work.workgroups, 1);
  MlirValue wanted = divui(b, constIndex(b, WORK_ITEMS), items);
  int most = (int)minOf(WORK_ITEMS / problem->nKvHead, MOST);
  MlirValue count = minBy(b, minsi(b, wanted, divBy(b, work.keys, FEWEST_KEYS)), most);
  return (SplitCount){choose(b, cmpi(b, INT_GT, count, constIndex(b, 1)), count, none), most};
}

SplitCount buildSplitCount(Builder *host, const Problem *problem, const Chip *chip,
                           const Tiling *tiling) {
  static const int counts[] = {2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128};
  Builder *b = host;
  Estimator e = beginEstimates(b, problem, chip, tiling);
  const Work *work = &e.work;
  int64_t fewestWorkgroups =
      problem->nKvHead * (problem->batchSize == DYNAMIC ? 1 : problem->batchSize);
  int64_t most = minOf(FULL_ROUNDS * e.units / maxOf(fewestWorkgroups, 1), MOST_SPLITS);
  int64_t keys = 0;
  if (matchInteger(work->keys, &keys))
    most = minOf(most, ceilDiv(keys, tiling->keys));
  if (most < 2 || fewestWorkgroups == 0)
    return (SplitCount){constIndex(b, 0), 0};

  MlirValue best = mulBy(b, estimateKernel(b, &e, constIndex(b, 1)), COUNTS);
  for (int i = 0; i < COUNT_OF(counts) && counts[i] <= most; i++)
    best = minsi(b, best, estimateSplit(b, &e, constIndex(b, counts[i])));
  // And the count that just fills the chip.
  int64_t perUnit = ceilDiv(e.pace.alone * 5, 4 * maxOf(e.pace.compute, e.pace.memory));
  MlirValue filling = constIndex(b, e.units * minOf(perUnit, e.pace.resident));
  filling = divui(b, filling, maxBy(b, work->workgroups, 1));
  best = minsi(b, best, estimateSplit(b, &e, minBy(b, maxBy(b, filling, 2), most)));

  MlirValue hasWork =
      cmpi(b, INT_GT, muli(b, work->rows, minBy(b, work->keys, 1)), constIndex(b, 0));
  MlirValue hasRoom = cmpi(b, INT_LT, work->workgroups, constIndex(b, FULL_ROUNDS * e.units));
  MlirValue isLong = cmpi(b, INT_LE, mulBy(b, work->positions, KEYS_PER_QUERY), work->keys);
  MlirValue mayPay = andi(b, hasWork, andi(b, hasRoom, isLong));
  MlirValue count = remBy(b, best, COUNTS);
  return (SplitCount){choose(b, mayPay, count, constIndex(b, 0)), (int)most};
}

static MlirValue oneIf(Builder *b, MlirValue condition) {
  MlirValue one = constIndex(b, 1);
  return choose(b, condition, one, constIndex(b, 0));
}

/// Whether the last group of `size` is over half full, or there are `many` before it.
static MlirValue wastesLittle(Builder *b, MlirValue count, int64_t size, int64_t many) {
  MlirValue last = remBy(b, addBy(b, count, size - 1), size);
  MlirValue isFull = cmpi(b, INT_GE, last, constIndex(b, size / 2));
  return ori(b, isFull, cmpi(b, INT_GE, count, constIndex(b, many * size)));
}

MlirValue buildRunsTall(Builder *host, const Problem *problem, const Chip *chip,
                        const Tiling *tall) {
  // No other workgroup hides a tile's start and end, and under a mask its last blocks are half
  // idle.
  enum { FEWEST_KEYS = 512, KEYS_PER_MASKED_POSITION = 16, MANY_TILES = 8, MANY_ROUNDS = 4 };
  Builder *b = host;
  Work work = measureWork(b, problem, tall);
  int64_t group = problem->nHead / problem->nKvHead, fewest = FEWEST_KEYS;
  MlirValue rows = mulBy(b, work.positions, group);
  MlirValue runs = problem->layout == LAYOUT_THD
                       ? cmpi(b, INT_GE, rows, constIndex(b, (int64_t)MANY_TILES * tall->rows))
                       : wastesLittle(b, rows, tall->rows, MANY_TILES);
  MlirValue fills = wastesLittle(b, work.workgroups, chip->units, MANY_ROUNDS);
  if (reachRight(problem) >= 0) {
    // The short tiles even out the long ones.
    fills = cmpi(b, INT_GE, work.workgroups, constIndex(b, 2 * (int64_t)chip->units));
    fewest = maxOf(fewest, KEYS_PER_MASKED_POSITION * tall->rows / group);
  }
  runs = andi(b, runs, fills);
  runs = andi(b, runs, cmpi(b, INT_GE, work.keys, constIndex(b, fewest)));
  // Splits would fill the last round better.
  MlirValue isShort = cmpi(b, INT_GT, mulBy(b, work.positions, KEYS_PER_QUERY), work.keys);
  MlirValue isLarge =
      cmpi(b, INT_GE, work.workgroups, constIndex(b, (int64_t)MANY_ROUNDS * chip->units));
  return oneIf(b, andi(b, runs, ori(b, isShort, isLarge)));
}

/// Whether reading all the keys that there could be takes long enough for so many more launches.
static MlirValue canAfford(Builder *b, const Problem *problem, const Chip *chip, int launches) {
  int64_t features = problem->dHead + (problem->slicesValues ? 0 : problem->dValue);
  int64_t bytes = maxOf(problem->nKvHead * features * bytesOf(elementTypeOf(problem->k)), 1);
  int64_t fewest = (int64_t)launches * CYCLES_PER_LAUNCH * chip->memoryBytesPerCycle / bytes;
  MlirValue keys = buildKeyCount(b, problem);
  keys = muli(b, keys, buildSizes(b, problem).batchSize);
  return oneIf(b, cmpi(b, INT_GE, keys, constIndex(b, fewest)));
}

static MlirValue mayBeLong(Builder *b, const Problem *problem) {
  MlirValue keys = buildKeyCount(b, problem);
  return oneIf(b, cmpi(b, INT_GT, keys, constIndex(b, MOST_EVEN_KEYS)));
}

MlirValue buildSeparatesDecodes(Builder *host, const Problem *problem, const Chip *chip,
                                const Tiling *prefills) {
  enum { LAUNCHES = 3 }; // The deal, the combine, and a kernel that may have nothing to do.
  if (!hasKernel(problem, DECODE_KERNEL))
    return constIndex(host, 0);
  MlirValue separates = canAfford(host, problem, chip, LAUNCHES);
  // Where memory hides the tall tile's products, only the deal is a gain.
  Pace pace = paceOf(problem, chip, prefills);
  bool isHidden = chip->hasCycleModel && 4 * pace.compute < 3 * pace.memory;
  return isHidden ? muli(host, separates, mayBeLong(host, problem)) : separates;
}

MlirValue buildDeals(Builder *host, const Problem *problem, const Chip *chip,
                     const Options *options) {
  enum { LAUNCHES = 2 }; // The deal and the combine.
  Builder *b = host;
  bool isNarrow = reachLeft(problem) >= 0 && reachRight(problem) >= 0 &&
                  reachLeft(problem) + reachRight(problem) <= MOST_EVEN_KEYS;
  bool isShort = problem->nCtxKv != DYNAMIC && problem->nCtxKv <= MOST_EVEN_KEYS;
  if (!dealtPositions(problem) || isNarrow || isShort || mapsBlocks(problem, options))
    return constIndex(b, 0);
  MlirValue batchSize = buildSizes(b, problem).batchSize;
  MlirValue mayDiffer = oneIf(b, cmpi(b, INT_GT, batchSize, constIndex(b, 1)));
  mayDiffer = muli(b, mayDiffer, mayBeLong(b, problem));
  return muli(b, mayDiffer, canAfford(b, problem, chip, LAUNCHES));
}

MlirValue buildExtras(Builder *host, const Problem *problem, const Chip *chip, const Tiling *tiling,
                      SplitCount count) {
  Builder *b = host;
  MlirValue batchSize = buildSizes(b, problem).batchSize;
  int64_t workgroups = DEALT_ROUNDS * chip->units * maxOf(tiling->schedule.residentWorkgroups, 1);
  int64_t perSplit = problem->nKvHead * ceilDiv(rowsPerHead(problem), tiling->rows);
  MlirValue spare = minBy(b, batchSize, ceilDiv(workgroups, perSplit));
  return addi(b, muli(b, batchSize, addBy(b, maxBy(b, count.value, 1), -1)), spare);
}
