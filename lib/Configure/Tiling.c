#include "Configure/Tiling.h"

#include "Analysis/Guards.h"
#include "Configure/Estimate.h"
#include "Configure/Warpgroups.h"
#include "Dialect/Cache.h"
#include "Dialect/Kernel.h"
#include "Ir/Diagnostics.h"
#include "Ir/Ir.h"
#include "Support/Error.h"
#include "Support/Numbers.h"
#include "Target/Cpu.h"

#include <math.h>
#include <string.h>

enum {
  MIN_TILE = 16,     ///< The smallest matrix instruction.
  MIN_PADDING = 32,  ///< The deepest one.
  MAX_PADDING = 256, ///< Sixteen waves along the depth, with an instruction each.
  /// With no chip: the largest tile that every chip runs well.
  NEUTRAL_ROWS = 64,
  NEUTRAL_KEYS = 32,
};

static bool mayDeal(const Problem *problem) {
  return isOp(problem->op, "attn.attention") && problem->splitKv == 0 && problem->batchSize != 0 &&
         problem->batchSize != 1 &&
         (isPresent(problem->kvLens) || isPresent(problem->cuSeqlensKv)) &&
         !isPresent(problem->blocks);
}

int64_t dealtPositions(const Problem *problem) {
  enum { MOST_POSITIONS = 16 };
  int64_t positions = rowsPerHead(problem) / (problem->nHead / problem->nKvHead);
  return mayDeal(problem) && positions <= MOST_POSITIONS ? positions : 0;
}

Problem decodesOf(const Problem *problem) {
  Problem decodes = *problem;
  decodes.maxNCtxQ = maxOf(MIN_TILE / (problem->nHead / problem->nKvHead), 1);
  return decodes;
}

bool hasKernel(const Problem *problem, KernelKind kind) {
  if (kind == DECODE_KERNEL)
    return mayDeal(problem) && problem->layout == LAYOUT_THD && isPresent(problem->blockTable) &&
           !dealtPositions(problem);
  if (kind == TALL_KERNEL)
    return isOp(problem->op, "attn.attention") && hasAttribute(problem->op, CONFIG_ATTRIBUTE) &&
           hasAttribute(problem->op, TALL_CONFIG_ATTRIBUTE);
  if (kind == BIAS_GRADIENT_KERNEL)
    return problem->backward.givesBias;
  if (kind == TABLE_GRADIENT_KERNEL)
    return problem->backward.tableCount > 0;
  return kind != NARROW_KERNEL && problem->isBackward == (kind != FORWARD_KERNEL);
}

const char *configNameOf(KernelKind kind) {
  static const char *const names[KERNEL_KINDS] = {CONFIG_ATTRIBUTE,       CONFIG_ATTRIBUTE,
                                                  KEY_CONFIG_ATTRIBUTE,   BIAS_CONFIG_ATTRIBUTE,
                                                  TABLE_CONFIG_ATTRIBUTE, DECODE_CONFIG_ATTRIBUTE,
                                                  TALL_CONFIG_ATTRIBUTE,  NARROW_CONFIG_ATTRIBUTE};
  return names[kind];
}

int64_t rowsPerHead(const Problem *problem) {
  int64_t positions = problem->nCtxQ == DYNAMIC ? MAX_LENGTH : problem->nCtxQ;
  if (problem->maxNCtxQ >= 0)
    positions = minOf(positions, problem->maxNCtxQ);
  return maxOf(positions, 1) * (problem->nHead / problem->nKvHead);
}

/// The keys that one tile visits, at most.
static int64_t keysPerTile(const Problem *problem, int tileRows) {
  int64_t keys = problem->nCtxKv == DYNAMIC ? MAX_LENGTH : maxOf(problem->nCtxKv, 1);
  if (reachLeft(problem) >= 0 && reachRight(problem) >= 0)
    keys = minOf(keys, reachLeft(problem) + reachRight(problem) + tileRows);
  return keys;
}

/// A causal tile visits the keys up to its last row, so a taller tile has more edge blocks, which
/// cost about twice what their visible half would.
static int64_t meanKeysPerTile(const Problem *problem, int tileRows) {
  // For a dynamic length: the middle one of the benchmark's.
  enum { TYPICAL_LENGTH = 4096 };
  int64_t positions =
      ceilDiv(minOf(tileRows, rowsPerHead(problem)), problem->nHead / problem->nKvHead);
  int64_t keys = keysPerTile(problem, (int)positions);
  if (problem->nCtxKv == DYNAMIC)
    keys = minOf(keys, TYPICAL_LENGTH);
  return problem->causal && reachLeft(problem) < 0 ? keys / 2 + positions : keys;
}

/// Narrow sums err by far less than fp8 weights do, unless the scores are large. That would show in
/// an LSE or a wider output, and a bias or a score function could hide how large they are. With few
/// rows memory sets the pace.
static bool allowsNarrowSums(const Problem *problem) {
  enum { FEWEST_ROWS = 128 };
  MlirType type = elementTypeOf(problem->q);
  return isOp(problem->op, "attn.attention") && isFp8(type) && problem->dHead > 0 &&
         mlirTypeEqual(type, elementTypeOf(problem->k)) &&
         mlirTypeEqual(type, elementTypeOf(problem->v)) && problem->outputCount == 1 &&
         bitsOf(elementTypeOf(problem->outputs[0])) <= 16 && !isPresent(problem->bias) &&
         !problem->score.ptr && !isPresent(problem->mask) && !problem->visible.ptr &&
         !isPresent(problem->blocks) && rowsPerHead(problem) >= FEWEST_ROWS &&
         !dealtPositions(problem);
}

/// f16 holds every fp8 value exactly.
static MlirType operandTypeFor(const Problem *problem, KernelKind kind, const Chip *chip) {
  MlirType type = weightTypeOf(problem);
  if (isFp8(type) && kind != NARROW_KERNEL && !(chip && multiplies(chip, operandOfType(type))))
    return mlirF16TypeGet(mlirTypeGetContext(type));
  return type;
}

bool readsTwice(const Tiling *tiling) {
  // 16 rows of so many bytes, each way round, take 32 KiB of the smallest LDS's 48.
  enum { MOST_ROW_BYTES = 1024 };
  return (tiling->headWidth + tiling->valueWidth) * bytesOf(tiling->operandType) > MOST_ROW_BYTES;
}

/// With many rows the products set the pace, the second read hits a cache, and a block that stays
/// in LDS only narrows the choice of schedules: most of all where it takes two copies.
static bool findsValuesInKeys(const Problem *problem, const Chip *chip, const Tiling *tiling) {
  // 16 rows of so many bytes, each way round, leave 8 KiB of the smallest LDS's 48.
  enum { MOST_ROW_BYTES = 2560 };
  bool isCramped = !chip || (chip->architecture == ARCH_CDNA &&
                             !readsTransposed(chip, operandOfType(tiling->operandType)));
  bool isWide = chip && chip->vendor == VENDOR_NVIDIA && tiling->valueWidth > 256;
  return problem->slicesValues && !problem->isVectorized && isSame(problem->k, problem->v) &&
         (rowsPerHead(problem) <= (isCramped ? 32 : 128) || isWide) &&
         problem->firstValue % MIN_PADDING == 0 && tiling->valueWidth >= problem->dValue &&
         problem->firstValue + tiling->valueWidth <= tiling->headWidth &&
         (tiling->headWidth + tiling->valueWidth) * bytesOf(tiling->operandType) <= MOST_ROW_BYTES;
}

/// Adds a product over the features, such as the scores.
static void addDots(KernelShape *shape, const Tiling *tile, int width, const char *widthName) {
  bool isKept = tile->kind != BIAS_GRADIENT_KERNEL;
  int index = shape->productCount++;
  shape->products[index] = (ProductShape){tile->rows,
                                          tile->keys,
                                          width,
                                          .isRhsTransposed = true,
                                          .firstReader = index,
                                          .isLhsInvariant = isKept,
                                          .isIndependent = isKept,
                                          .names = {"tile-rows", "tile-keys", widthName}};
}

/// Adds a product over the block, such as the weights times v. `earlier` has read the same block,
/// or is -1.
static void addChained(KernelShape *shape, const Tiling *tile, int width, const char *widthName,
                       int earlier) {
  int index = shape->productCount++;
  shape->products[index] =
      (ProductShape){tile->rows,
                     width,
                     tile->keys,
                     .isChained = true,
                     .firstReader = earlier < 0 || readsTwice(tile) ? index : earlier,
                     .names = {"tile-rows", widthName, "tile-keys"}};
}

static bool keepsTile(const Problem *problem, KernelKind kind) {
  if (kind == KEY_GRADIENT_KERNEL)
    return problem->softcap > 0 || dropoutRate(problem).threshold;
  return kind == QUERY_GRADIENT_KERNEL && problem->softcap > 0;
}

static bool readsWideTable(MlirBlock region) {
  if (!region.ptr)
    return false;
  FOR_EACH_OP(op, region) {
    if ((isOp(op, "memref.load") || isOp(op, "tensor.extract")) &&
        bitsOf(typeOf(resultOf(op, 0))) == 64)
      return true;
  }
  return false;
}

static bool loadsWords(const Problem *problem) {
  return (isPresent(problem->bias) && bytesOf(elementTypeOf(problem->bias)) >= 4) ||
         readsWideTable(problem->score) || readsWideTable(problem->visible);
}

/// One clause for each score fits beside a block. So do several, unless one is a bias, or a map
/// whose blocks cut the tile, which takes an address for each score too.
static int countFurtherTiles(const Problem *problem, const Tiling *tile) {
  bool hasMap = isPresent(problem->blocks);
  bool isCut = hasMap && (problem->blockRows * (problem->nHead / problem->nKvHead) % tile->rows ||
                          problem->blockKeys % tile->keys);
  if (problem->isBackward || (!isPresent(problem->bias) && !isCut))
    return 0;
  int count = hasMap + isCut + isPresent(problem->mask) + (problem->softcap > 0) +
              (problem->score.ptr != NULL) + (problem->visible.ptr != NULL);
  return count + (count > 0 && loadsWords(problem));
}

/// What `readKernelShape` will find, once the kernel is written.
static KernelShape shapeOf(const Problem *problem, const Tiling *tile) {
  static const char head[] = "the padded d_head", value[] = "the padded d_value";
  KernelKind kind = tile->kind;
  KernelShape shape = {.operand = operandOfType(tile->operandType),
                       .hasPlainLoops = kind != BIAS_GRADIENT_KERNEL,
                       .loadsPerElement = isPresent(problem->bias) || isPresent(problem->mask) ||
                                          isPresent(problem->blocks) || problem->score.ptr ||
                                          problem->visible.ptr,
                       .loadsWords = loadsWords(problem),
                       .keepsTile = keepsTile(problem, kind),
                       // The LSE and delta.
                       .loadedRows = kind == KEY_GRADIENT_KERNEL ? 2 : 0,
                       .isTileFixed = tile->isLastResort,
                       .gather = tile->gather};
  shape.widensOperands = bitsOf(elementTypeOf(problem->k)) < bitsOf(tile->operandType);
  int64_t rowBytes = (problem->dHead | problem->dValue) * bytesOf(elementTypeOf(problem->k));
  int widest = (int)powerOfTwoFactor(rowBytes, WIDEST_ACCESS_BYTES);
  shape.hasNarrowLoads = widest < 4;
  if (!problem->isBackward && widest >= 4 && widest < WIDEST_ACCESS_BYTES)
    shape.shortCopyBytes = widest;
  shape.furtherTiles = countFurtherTiles(problem, tile);
  int factorRows = isPerToken(problem->kScale) + isPerToken(problem->vScale);
  shape.loadedRows += factorRows;
  shape.loadsPerElement |= factorRows > 0;
  addDots(&shape, tile, tile->headWidth, head);
  shape.products[0].isInteger = tile->hasIntegerDots;
  if (!problem->isBackward)
    addChained(&shape, tile, tile->valueWidth, value, -1);
  else
    addDots(&shape, tile, tile->valueWidth, value);
  shape.products[1].isRhsTransposed |= problem->isVectorized;
  if (tile->hasValuesInKeys) {
    shape.products[0].sourceColumns = shape.products[1].sourceColumns = tile->headWidth;
    shape.products[1].firstReader = 0;
    shape.products[1].firstColumn = (int)problem->firstValue;
  }
  if (kind == KEY_GRADIENT_KERNEL)
    addChained(&shape, tile, tile->valueWidth, value, 1);
  if (kind == KEY_GRADIENT_KERNEL || kind == QUERY_GRADIENT_KERNEL)
    addChained(&shape, tile, tile->headWidth, head, 0);
  return shape;
}

/// Sets the tile's schedule for the chip. With no chip every one must have a schedule, and it is
/// that of the slowest AMD chip.
static bool scheduleTile(const Problem *problem, const Chip *chip, const Options *options,
                         Tiling *tile, AttnError *error) {
  KernelShape shape = shapeOf(problem, tile);
  if (chip)
    return planSchedule(chip, &shape, options, &tile->schedule, error);
  tile->schedule.cycles = 0;
  for (const Chip *each = chips; each < chips + chipCount; each++) {
    Schedule schedule;
    if (!planSchedule(each, &shape, options, &schedule, error))
      return false;
    if (each->vendor == VENDOR_AMD && schedule.cycles > tile->schedule.cycles)
      tile->schedule = schedule;
  }
  return true;
}

/// Blocks that start at a window's edge, or at `kv_starts`, may start anywhere in a page, unless
/// the cache is vectorized.
static Gather gatherOf(const Problem *problem) {
  if (!isPresent(problem->blockTable))
    return GATHER_NONE;
  bool isAligned =
      problem->pageSize >= GATHERED_ROWS &&
      problem->pageSize == powerOfTwoCeil(problem->pageSize) &&
      (problem->isVectorized || (reachLeft(problem) < 0 && !isPresent(problem->kvStarts)));
  return isAligned ? GATHER_BY_WAVE : GATHER_BY_LANE;
}

static bool mayHaveIntegerDots(const Problem *problem, const Chip *chip) {
  enum { WIDEST_HEAD = 256 }; // Beyond it, waves share the depth.
  return chip && multiplies(chip, OPERAND_I8) && mlirTypeIsAInteger(elementTypeOf(problem->q)) &&
         problem->dHead > 0 && problem->dHead <= WIDEST_HEAD && !problem->slicesValues;
}

static Tiling padTile(const Problem *problem, KernelKind kind, const Chip *chip, int rows, int keys,
                      int padding) {
  Tiling tile = {.kind = kind,
                 .rows = rows,
                 .keys = keys,
                 .headWidth = (int)roundUp(maxOf(problem->dHead, 1), padding),
                 .valueWidth = (int)roundUp(problem->dValue, padding),
                 .operandType = operandTypeFor(problem, kind, chip),
                 .gather = gatherOf(problem)};
  tile.hasValuesInKeys = findsValuesInKeys(problem, chip, &tile);
  return tile;
}

/// A size that the options fix, or the powers of two from the default down.
typedef struct Sizes {
  int largest, smallest;
} Sizes;

static Sizes candidateSizes(int option, int preferred) {
  return option == OPTION_AUTO ? (Sizes){preferred, MIN_TILE} : (Sizes){option, option};
}

static bool takesValuesInParts(const Problem *problem, const Tiling *tile) {
  return !problem->isBackward && !problem->isVectorized && !tile->hasValuesInKeys;
}

/// The cycles for one KV head of one sequence.
static double headCycles(const Problem *problem, const Tiling *tile) {
  // A tile's prologue and epilogue cost about as much as so many keys.
  enum { START_KEYS = 64 };
  return tile->schedule.cycles * (double)ceilDiv(rowsPerHead(problem), tile->rows) *
         (double)ceilDiv(problem->dValue, tile->valueWidth) *
         (double)ceilDiv(meanKeysPerTile(problem, tile->rows) + START_KEYS, tile->keys);
}

/// The rows of a `wgmma` cannot hold the widest outputs. Computing each score twice is faster than
/// doing without it, unless memory sets the pace.
static bool scheduleInHalves(const Problem *problem, const Chip *chip, const Options *options,
                             Tiling *tile) {
  if (!chip || chip->vendor != VENDOR_NVIDIA || tile->valueWidth <= WIDEST_WARPGROUP_RESULT ||
      rowsPerHead(problem) < tile->rows || !takesValuesInParts(problem, tile))
    return false;
  Tiling halved = *tile;
  halved.valueWidth = WIDEST_WARPGROUP_RESULT;
  if (!scheduleTile(problem, chip, options, &halved, NULL) || !usesWarpgroups(&halved.schedule))
    return false;
  *tile = halved;
  return true;
}

/// `best` comes in with its `isLastResort` and `hasIntegerDots`.
static bool searchTiles(const Problem *problem, KernelKind kind, const Chip *chip,
                        const Options *options, Sizes rowSizes, Sizes keySizes, Tiling *best) {
  double bestCycles = -1;
  for (int rows = rowSizes.largest; rows >= rowSizes.smallest; rows /= 2)
    for (int keys = keySizes.largest; keys >= keySizes.smallest; keys /= 2)
      for (int padding = MIN_PADDING; padding <= MAX_PADDING; padding *= 2) {
        Tiling tile = padTile(problem, kind, chip, rows, keys, padding);
        tile.isLastResort = best->isLastResort;
        tile.hasIntegerDots = best->hasIntegerDots;
        if ((scheduleInHalves(problem, chip, options, &tile) ||
             scheduleTile(problem, chip, options, &tile, NULL)) &&
            (bestCycles < 0 || headCycles(problem, &tile) < bestCycles)) {
          bestCycles = headCycles(problem, &tile);
          *best = tile;
        }
      }
  return bestCycles >= 0;
}

/// A CPU skips the rows and keys that a tile has to spare. Most multiply in f32 whatever the type.
static Tiling tileForCpu(const Problem *problem, KernelKind kind, const Options *options) {
  // A taller tile repays the packing of k and v better, but computes more beyond a diagonal.
  enum { TALLEST = 128, MOST_POSITIONS_BY_AN_EDGE = 64, KEYS = 64 };
  int64_t rows = minOf(powerOfTwoCeil(rowsPerHead(problem)), TALLEST);
  if (reachLeft(problem) >= 0 || reachRight(problem) >= 0 || isPresent(problem->blocks) ||
      mapsBlocks(problem, options))
    rows =
        minOf(rows, powerOfTwoCeil(problem->nHead / problem->nKvHead) * MOST_POSITIONS_BY_AN_EDGE);
  if (isBatchInvariant(problem, options))
    rows = maxOf(rows, 2 * (int64_t)MOST_ROWS_UNPACKED);
  // A few rows pass over a block of v several times, so it should fit the first cache.
  int keys = rows > 2 && rows <= MOST_ROWS_UNPACKED ? KEYS / 2 : KEYS;
  Tiling tile =
      padTile(problem, kind, NULL, candidateSizes(options->tileRows, (int)rows).largest,
              candidateSizes(options->tileKeys, keys).largest, cpuOf(options->isa)->lanes);
  bool isPaired = cpuOf(options->isa)->multipliesPairs && tile.rows > MOST_ROWS_UNPACKED &&
                  mlirTypeIsABF16(tile.operandType) && mlirTypeIsABF16(elementTypeOf(problem->k));
  if (!isPaired)
    tile.operandType = mlirF32TypeGet(mlirTypeGetContext(tile.operandType));
  return tile;
}

static bool chooseTile(const Problem *problem, KernelKind kind, const Chip *chip,
                       const Options *options, Tiling *tile, AttnError *error) {
  if (!chip && options->isa != ISA_AUTO) {
    *tile = tileForCpu(problem, kind, options);
    return true;
  }
  int64_t tallest = chip ? chip->tileRows : NEUTRAL_ROWS;
  // A tile visits a block of keys if any of its rows sees one, so a taller one would skip less.
  if (isPresent(problem->blocks) || mapsBlocks(problem, options))
    tallest =
        minOf(tallest, powerOfTwoCeil(problem->nHead / problem->nKvHead) * DEFAULT_BLOCK_SIZE);
  // A dynamic length may be as short as this, and would then leave half of a taller tile idle.
  enum { SHORT_LENGTH = 128 };
  if (chip && chip->vendor == VENDOR_AMD && problem->nCtxQ == DYNAMIC && !problem->isBackward)
    tallest = minOf(tallest, SHORT_LENGTH);
  Sizes rows = candidateSizes(options->tileRows, (int)tallest);
  int widest = chip ? chip->tileKeys : NEUTRAL_KEYS;
  if (bitsOf(operandTypeFor(problem, kind, chip)) == 8 || mayHaveIntegerDots(problem, chip))
    widest *= 2;
  Sizes keys = candidateSizes(options->tileKeys, widest);
  *tile = padTile(problem, kind, chip, rows.largest, keys.largest, MIN_PADDING);
  tile->hasIntegerDots = mayHaveIntegerDots(problem, chip);
  if (tile->hasIntegerDots && searchTiles(problem, kind, chip, options, rows, keys, tile))
    return true;
  tile->hasIntegerDots = false;
  if (searchTiles(problem, kind, chip, options, rows, keys, tile) || !chip)
    return true;
  // The options may ask for 16 waves, four times what the default tile feeds.
  rows.largest *= options->tileRows == OPTION_AUTO ? 4 : 1;
  keys.largest *= options->tileKeys == OPTION_AUTO ? 4 : 1;
  if (searchTiles(problem, kind, chip, options, rows, keys, tile))
    return true;
  // The backward holds twice what the forward does, and must run wherever that does.
  Sizes smallest = {MIN_TILE, MIN_TILE};
  tile->isLastResort =
      problem->isBackward && rows.smallest == MIN_TILE && keys.smallest == MIN_TILE;
  if (tile->isLastResort && searchTiles(problem, kind, chip, options, smallest, smallest, tile))
    return true;
  tile->isLastResort = false;
  return scheduleTile(problem, chip, options, tile, error);
}

bool mapsBlocks(const Problem *problem, const Options *options) {
  // With fewer of either, a tile has too few blocks to win back two more launches.
  enum { FEWEST_POSITIONS = 256, FEWEST_KEYS = 512 };
  bool canHide = isPresent(problem->mask) || isPresent(problem->bias) || problem->visible.ptr;
  if (!canHide || isPresent(problem->blocks) || !isAttention(problem->op) ||
      isBatchInvariant(problem, options))
    return false;
  if (options->mapBlocks != OPTION_AUTO)
    return options->mapBlocks;
  return rowsPerHead(problem) / (problem->nHead / problem->nKvHead) >= FEWEST_POSITIONS &&
         (problem->nCtxKv == DYNAMIC || problem->nCtxKv >= FEWEST_KEYS);
}

// Batch invariance. The order in which a row's sums are taken is set by the keys in a block, the
// padded head, the instruction, and the waves that share keys and features. All of those are taken
// from a problem that stands for every batch. Only the rows of a tile, and their waves, are free.

bool isBatchInvariant(const Problem *problem, const Options *options) {
  return options->batchInvariant == OPTION_AUTO ? problem->splitKv == 1 && !problem->isPartial
                                                : options->batchInvariant;
}

/// A long prefill, with the problem's types and head sizes and nothing of its geometry.
static Problem anyBatchOf(const Problem *problem) {
  Problem any = *problem;
  any.nCtxQ = any.nCtxKv = DYNAMIC;
  any.nHead = any.nKvHead = 1;
  any.maxNCtxQ = any.windowLeft = any.windowRight = -1;
  any.causal = false;
  any.blockTable = NO_VALUE;
  return any;
}

/// Whether each lane's part of a slice of k is made of whole 16-byte accesses. Lanes then take the
/// features in the same order, however many slices there are.
static bool hasWideSlices(const Chip *chip, Tiling tile, const Schedule *s) {
  int lanes = s->depthWaves * chip->waveSize / rowLaneCount(s->op->shape);
  int bytes = tile.headWidth / s->products[0].slices * bytesOf(tile.operandType);
  return bytes % (lanes * WIDEST_ACCESS_BYTES) == 0;
}

static bool sumsInSameOrder(const Chip *chip, Tiling tile, const Schedule *a, const Schedule *b) {
  return a->op == b->op && a->columnWaves == b->columnWaves && a->depthWaves == b->depthWaves &&
         repeatsFirstPhase(a) == repeatsFirstPhase(b) &&
         (a->products[0].slices == b->products[0].slices ||
          (hasWideSlices(chip, tile, a) && hasWideSlices(chip, tile, b)));
}

/// Gives `tile` the rows and the waves that suit the problem best.
static void refitRows(const Problem *problem, const Chip *chip, Options options, Tiling *tile) {
  Schedule fixed = tile->schedule;
  Sizes rows = candidateSizes(options.tileRows, tile->rows);
  // Waves that have no rows still share the loads, which is what a decode waits for.
  int fewestWaves =
      options.waves == OPTION_AUTO ? (int)minOf(waveCount(&fixed), SIMDS) : options.waves;
  double bestCycles = -1;
  options.matrixSize = matrixSize(fixed.op->shape);
  options.keyWaves = fixed.columnWaves;
  options.dimWaves = fixed.depthWaves;
  tile->gather = gatherOf(problem);
  Tiling each = *tile;
  for (each.rows = rows.largest; each.rows >= rows.smallest; each.rows /= 2)
    for (options.waves = waveCount(&fixed); options.waves >= fewestWaves; options.waves /= 2)
      if (scheduleTile(problem, chip, &options, &each, NULL) &&
          sumsInSameOrder(chip, each, &each.schedule, &fixed) &&
          (bestCycles < 0 || headCycles(problem, &each) < bestCycles)) {
        bestCycles = headCycles(problem, &each);
        *tile = each;
      }
}

static bool chooseInvariantTile(const Problem *problem, const Chip *chip, const Options *options,
                                Tiling *tile, AttnError *error) {
  if (problem->splitKv > 1)
    return fail(error, "batch-invariant=true does not combine with split_kv(%d)",
                (int)problem->splitKv);
  Problem any = anyBatchOf(problem);
  if (!chooseTile(&any, FORWARD_KERNEL, chip, options, tile, error))
    return false;
  if (chip) {
    refitRows(problem, chip, *options, tile);
    return true;
  }
  // The CPU's order is set by the keys in a block alone.
  Options sameKeys = *options;
  sameKeys.tileKeys = tile->keys;
  return chooseTile(problem, FORWARD_KERNEL, chip, &sameKeys, tile, error);
}

static Problem withKeysAsRows(const Problem *problem) {
  Problem transposed = *problem;
  transposed.nCtxQ = problem->nCtxKv;
  transposed.nCtxKv = problem->nCtxQ;
  transposed.nHead = problem->nKvHead;
  transposed.maxNCtxQ = -1;
  return transposed;
}

bool chooseTiling(const Problem *problem, KernelKind kind, const Chip *chip, const Options *options,
                  Tiling *tiling, AttnError *error) {
  bool isInvariant = isBatchInvariant(problem, options);
  if (isInvariant && problem->isBackward)
    return fail(error, "batch-invariant=true is for the forward alone");
  Problem seen = kind == KEY_GRADIENT_KERNEL ? withKeysAsRows(problem)
                 : kind == DECODE_KERNEL     ? decodesOf(problem)
                                             : *problem;
  // A row's bits must not depend on whether v lies in k.
  seen.slicesValues &= !isInvariant;
  if (!(isInvariant ? chooseInvariantTile(&seen, chip, options, tiling, error)
                    : chooseTile(&seen, kind, chip, options, tiling, error)))
    return false;
  tiling->isBatchInvariant = isInvariant;
  // As a config holds them, so that the keys are split alike with one and without.
  Schedule *s = &tiling->schedule;
  s->cycles = fmin(ceil(s->cycles), MAX_ESTIMATE);
  s->aloneCycles = fmin(ceil(s->aloneCycles), MAX_ESTIMATE);
  return true;
}

bool checkTiling(const Problem *problem, const Chip *chip, const Tiling *tiling, AttnError *error) {
  KernelShape shape = shapeOf(problem, tiling);
  return checkSchedule(chip, &shape, &tiling->schedule, error);
}

static bool readTiling(Arena *arena, const Problem *problem, KernelKind kind, const Chip *chip,
                       const Options *options, Tiling *tiling) {
  MlirType operandType = operandTypeFor(problem, kind, chip);
  Config config;
  if (!readConfig(arena, problem->op, configNameOf(kind), operandOfType(operandType), &config) ||
      !agreesWithOptions(problem->op, &config, options))
    return false;
  *tiling = (Tiling){kind,           config.tile[0],  config.tile[1],
                     config.tile[2], config.tile[3],  operandType,
                     config.gather,  config.schedule, .isLastResort = problem->isBackward};
  tiling->isBatchInvariant = isBatchInvariant(problem, options);
  tiling->hasIntegerDots = config.schedule.integerOp && mayHaveIntegerDots(problem, chip);
  Problem seen = kind == DECODE_KERNEL ? decodesOf(problem) : *problem;
  tiling->hasValuesInKeys = !tiling->isBatchInvariant && findsValuesInKeys(&seen, chip, tiling);
  if (tiling->headWidth < problem->dHead ||
      (tiling->valueWidth < problem->dValue && !takesValuesInParts(problem, tiling)))
    return opError(problem->op, "has an %s whose tile is narrower than its heads",
                   configNameOf(kind));
  AttnError error;
  return checkTiling(problem, chip, tiling, &error) ||
         opError(problem->op, "has an %s that does not suit it: %s", configNameOf(kind),
                 error.message);
}

bool findTiling(const Problem *problem, KernelKind kind, const Chip *chip, const Options *options,
                Tiling *tiling) {
  AttnError error;
  if (!hasAttribute(problem->op, configNameOf(kind)))
    return chooseTiling(problem, kind, chip, options, tiling, &error) ||
           opError(problem->op, "%s", error.message);
  Arena arena = {0};
  bool isRead = readTiling(&arena, problem, kind, chip, options, tiling);
  arenaFree(&arena);
  return isRead;
}

bool findNarrowTiling(const Problem *problem, const Chip *chip, const Options *options,
                      Tiling *tiling) {
  *tiling = (Tiling){0};
  if (!chip || !allowsNarrowSums(problem) || isBatchInvariant(problem, options) ||
      multiplies(chip, operandOfType(elementTypeOf(problem->q))))
    return true;
  if (hasAttribute(problem->op, CONFIG_ATTRIBUTE))
    return !hasAttribute(problem->op, NARROW_CONFIG_ATTRIBUTE) ||
           findTiling(problem, NARROW_KERNEL, chip, options, tiling);
  if (!options->narrowSums || !chooseTiling(problem, NARROW_KERNEL, chip, options, tiling, NULL))
    *tiling = (Tiling){0};
  return true;
}

void describeTiling(const Tiling *tiling, Config *config) {
  config->schedule = tiling->schedule;
  config->gather = tiling->gather;
  memcpy(config->tile, (int[]){tiling->rows, tiling->keys, tiling->headWidth, tiling->valueWidth},
         sizeof config->tile);
}
