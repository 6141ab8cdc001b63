#include "Target/Schedule.h"

#include "Support/Error.h"
#include "Support/Numbers.h"
#include "Target/Estimate.h"
#include "Target/Warpgroups.h"

enum {
  MAX_THREADS = 1024,
  MAX_WAVES = 16,
  SLICE_BYTES = KIB(16), ///< Or a fifth of a large LDS.
  SLICE_REGISTERS = 16,
  EXCHANGE_BYTES = KIB(16),
};

/// How far a candidate got. The refusal that got furthest is the one worth reporting.
typedef enum Progress { NO_INSTRUCTION, INDIVISIBLE, TOO_LARGE, FITS } Progress;

static bool divides(Candidate *c, const char *what, int size, int waves, int multiple) {
  return size % (waves * multiple) == 0 ||
         fail(c->why, "%s (%d) is not a multiple of %d wave%s times the instruction's %d", what,
              size, waves, waves == 1 ? "" : "s", multiple);
}

static int widthMultiple(const Schedule *s, ProductRole role) {
  return role == SCORE_PRODUCT ? s->op->depth : s->op->shape->columns;
}

static int keyMultiple(const Candidate *c) {
  const MatrixOp *op = c->schedule.op;
  int groups = c->chip->waveSize / lineCount(op->shape);
  int read = readsTransposed(c->chip, op->operand) ? c->chip->transposingRead.length * groups : 1;
  return (int)maxOf(maxOf(op->shape->columns, op->depth), read);
}

static bool tileDivides(Candidate *c) {
  const Schedule *s = &c->schedule;
  const MatrixShape *shape = s->op->shape;
  return divides(c, "tile-rows", c->tile.rows, s->rowWaves, shape->rows) &&
         divides(c, "tile-keys", c->tile.keys, s->keyWaves, keyMultiple(c)) &&
         divides(c, "the padded d_head", c->tile.widths[SCORE_PRODUCT], s->dimWaves,
                 widthMultiple(s, SCORE_PRODUCT)) &&
         divides(c, "the padded d_value", c->tile.widths[VALUE_PRODUCT], s->dimWaves,
                 widthMultiple(s, VALUE_PRODUCT));
}

/// The fewest slices that are small enough; failing that, the most that all threads can share.
static bool chooseSlices(Candidate *c, ProductRole role) {
  Schedule *s = &c->schedule;
  int width = c->tile.widths[role];
  int64_t limit = maxOf(SLICE_BYTES, c->chip->ldsBytes / 5);
  limit = minOf(limit, (int64_t)c->threads * SLICE_REGISTERS * 4);
  // Beside the exchange buffer, a second small workgroup must still fit.
  if (exchanges(s) && waveCount(s) <= SIMDS)
    limit = minOf(limit, c->chip->unitLdsBytes / 8);
  for (int slices = 1; slices <= width; slices++) {
    if (width % (slices * s->dimWaves * widthMultiple(s, role)) != 0 ||
        c->tile.keys * (width / slices) % c->threads != 0)
      continue;
    s->slices[role] = slices;
    if (sliceBytes(c, role) <= limit)
      break;
  }
  return s->slices[role] > 0 || fail(c->why, "%d threads cannot share a block of %d by %d evenly",
                                     c->threads, c->tile.keys, width);
}

/// Where memory is the limit, a whole block is kept in flight if it is small.
static int choosePrefetch(const Candidate *c, int steps) {
  enum { BLOCK_REGISTERS = 32 };
  if (!isBoundByMemory(c->tile))
    return 1;
  bool isSmall = sliceBytes(c, SCORE_PRODUCT) * steps <= c->threads * BLOCK_REGISTERS * 4;
  return isSmall ? steps : 1 + (steps > PRODUCT_COUNT);
}

static bool fitsChip(Candidate *c) {
  Schedule *s = &c->schedule;
  const Chip *chip = c->chip;
  int steps = s->slices[SCORE_PRODUCT] + s->slices[VALUE_PRODUCT];
  int prefetch = choosePrefetch(c, steps);
  for (int role = 0; role < PRODUCT_COUNT; role++)
    if (s->prefetch[role] == OPTION_AUTO)
      s->prefetch[role] = prefetch;
  int deepest = (int)maxOf(s->prefetch[SCORE_PRODUCT], s->prefetch[VALUE_PRODUCT]);
  if (deepest > steps)
    return fail(c->why, "a prefetch of %d steps is longer than a block, which takes %d", deepest,
                steps);
  if (exchanges(s)) {
    int wanted = s->dimWaves > 1 ? laneElements(c, c->tile.keys, s->keyWaves) : 8;
    s->exchangeRegisters = (int)minOf(powerOfTwoCeil(wanted), EXCHANGE_BYTES / 4 / c->threads);
  }
  if (s->isPingPong && !chip->hasCountedBarriers)
    return fail(c->why, "ping-pong needs barriers that waves may reach at different places");
  if (s->isPingPong && s->overlap != OVERLAP_AUTO && s->overlap != OVERLAP_NONE)
    return fail(c->why, "ping-pong needs overlap=none");
  if (s->isPingPong && (s->ldsBuffers < 2 || s->rowWaves < 2 || s->exchangeRegisters))
    return fail(c->why, "ping-pong needs lds-buffers=2, and two or more waves, all along rows");
  if (s->overlap == OVERLAP_BOTH && !canRunScoresAhead(c))
    return fail(c->why, "overlap=both needs dim-waves=1, and a product with k that takes only k "
                        "from its loop");
  int64_t stagedBytes = maxOf(sliceBytes(c, SCORE_PRODUCT), sliceBytes(c, VALUE_PRODUCT));
  if (s->ldsBuffers == 2)
    stagedBytes = (int64_t)sliceBytes(c, SCORE_PRODUCT) * s->slices[SCORE_PRODUCT] +
                  (int64_t)sliceBytes(c, VALUE_PRODUCT) * s->slices[VALUE_PRODUCT];
  c->ldsBytes = 2 * (int)stagedBytes + s->exchangeRegisters * 4 * c->threads;
  if (c->ldsBytes > chip->ldsBytes)
    return fail(c->why, "it needs %d bytes of LDS, and a workgroup has %d", c->ldsBytes,
                chip->ldsBytes);
  if (s->overlap == OVERLAP_AUTO)
    s->overlap = s->isPingPong ? OVERLAP_NONE : chooseOverlap(*c);
  c->registers = estimateRegisters(c);
  int available =
      (int)minOf(chip->waveRegisters, chip->simdRegisters / ceilDiv(waveCount(s), SIMDS));
  if (c->registers > VECTOR_REGISTERS && available > VECTOR_REGISTERS)
    c->registers += (c->registers - VECTOR_REGISTERS) / 2;
  if (chip->mayExceedRegisters && s->op->shape->family == FAMILY_FMA && c->registers > available &&
      c->registers <= 2 * available) {
    c->spilled = c->registers - available;
    c->registers = available;
  }
  return c->registers <= available ||
         fail(c->why, "it needs about %d registers a lane, and each of %d wave%s has %d",
              c->registers, waveCount(s), waveCount(s) == 1 ? "" : "s", available);
}

static Progress tryCandidate(Candidate *c) {
  c->threads = waveCount(&c->schedule) * c->chip->waveSize;
  if (!tileDivides(c) || !chooseSlices(c, SCORE_PRODUCT) || !chooseSlices(c, VALUE_PRODUCT))
    return INDIVISIBLE;
  if (!fitsChip(c))
    return TOO_LARGE;
  estimateCycles(c);
  return FITS;
}

static bool allows(int option, int value) { return option == OPTION_AUTO || option == value; }
static int optionOr(int option, int fallback) { return option == OPTION_AUTO ? fallback : option; }

typedef struct Search {
  const Chip *chip;
  TileShape tile;
  const Options *options;
  Progress progress;
  Schedule best;
  int fewestRegisters; ///< Of the refusal that is reported.
  AttnError *why;
} Search;

static void consider(Search *search, Schedule schedule) {
  const Options *options = search->options;
  if (!allows(options->waves, waveCount(&schedule)) ||
      !allows(options->keyWaves, schedule.keyWaves) ||
      !allows(options->dimWaves, schedule.dimWaves) ||
      waveCount(&schedule) * search->chip->waveSize > MAX_THREADS)
    return;
  schedule.prefetch[SCORE_PRODUCT] = options->kPrefetch;
  schedule.prefetch[VALUE_PRODUCT] = options->vPrefetch;
  schedule.overlap = options->overlap;
  schedule.isPingPong = options->pingPong == 1;
  schedule.ldsBuffers = optionOr(options->ldsBuffers, schedule.isPingPong ? 2 : 1);
  AttnError why;
  Candidate c = {search->chip, search->tile, schedule, .why = search->why ? &why : NULL};
  Progress progress = FITS;
  if (!usesWarpgroups(&schedule))
    progress = tryCandidate(&c);
  else if (!planWarpgroups(c.chip, c.tile, options, &c.schedule, c.why))
    progress = options->matrixSize == OPTION_AUTO ? NO_INSTRUCTION : INDIVISIBLE;
  if (progress == FITS && (search->progress < FITS || c.schedule.cycles < search->best.cycles))
    search->best = c.schedule;
  bool isCloser = progress > search->progress ||
                  (progress == search->progress && c.registers < search->fewestRegisters);
  if (progress != FITS && isCloser && search->why) {
    *search->why = why;
    search->fewestRegisters = c.registers;
  }
  if (progress > search->progress)
    search->progress = progress;
}

bool planSchedule(const Chip *chip, TileShape tile, const Options *options, Schedule *schedule,
                  AttnError *error) {
  Search search = {chip, tile, options, NO_INSTRUCTION, .why = error};
  bool hasInstruction = false;
  for (const MatrixOp *op = chip->matrixOps; op->name; op++) {
    if (op->operand != tile.operand || !allows(options->matrixSize, matrixSize(op->shape)))
      continue;
    hasInstruction = true;
    for (int dims = 1; dims <= MAX_WAVES; dims *= 2)
      for (int keys = 1; dims * keys <= MAX_WAVES; keys *= 2)
        for (int rows = 1; dims * keys * rows <= MAX_WAVES; rows *= 2)
          consider(&search,
                   (Schedule){.op = op, .rowWaves = rows, .keyWaves = keys, .dimWaves = dims});
  }
  *schedule = search.best;
  if (search.progress == FITS)
    return true;
  if (!hasInstruction && options->matrixSize != OPTION_AUTO)
    return fail(error, "%s has no %d-wide matrix instruction for this type", chip->name,
                options->matrixSize);
  if (!hasInstruction)
    return fail(error, "%s has no matrix instruction for this type", chip->name);
  if (search.progress == NO_INSTRUCTION)
    return fail(error,
                "waves, key-waves and dim-waves must be powers of two, and waves (at most %d) a "
                "multiple of the product of the other two",
                MAX_WAVES);
  return error && fail(error, "a tile of %d rows by %d keys cannot run on %s: %s", tile.rows,
                       tile.keys, chip->name, error->message);
}
