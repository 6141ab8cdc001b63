#include "Configure/Schedule.h"

#include "Configure/Estimate.h"
#include "Configure/Producer.h"
#include "Configure/Warpgroups.h"
#include "Support/Error.h"

enum {
  MAX_WAVES = 16,
  /// A quarter of the smallest LDS, so that two workgroups with two slices each fit.
  SLICE_BYTES = KIB(16),
  /// A lane holds its part of a slice in registers while it is in flight.
  SLICE_REGISTERS = 16,
  /// As much as a slice. A larger exchange takes several rounds.
  EXCHANGE_BYTES = KIB(16),
  /// Registers of a lane: eight times what most chips have.
  MOST_WITH_SPILLS = 2048,
};

/// How far a candidate got. The refusal that got furthest is the one worth reporting.
typedef enum Progress { NO_INSTRUCTION, INDIVISIBLE, TOO_LARGE, FITS } Progress;

static bool productDivides(const Candidate *c, int index) {
  static const char *const names[] = {"a product's height", "a product's width",
                                      "a product's depth"};
  const Schedule *s = &c->schedule;
  const ProductShape *p = &c->shape->products[index];
  const MatrixOp *op = productOp(c, index);
  if (!op)
    return fail(c->why, "a product of i8 needs an integer_instruction");
  if (p->isInteger && depthWavesOf(s, index) > 1)
    return fail(c->why, "waves cannot share the depth of a product of i8");
  int depth = op->depth;
  // Where a transposing read does not fit the depth, the write must transpose, which is slower.
  if (!c->shape->isTileFixed && !p->isRhsTransposed && readsTransposed(c->chip, op->operand))
    depth = (int)maxOf(depth, c->chip->transposingRead.length * s->op->depth /
                                  laneDepthOf(c->chip, s->op));
  const int sizes[] = {p->rows, p->columns, p->depth};
  const int waves[] = {s->rowWaves, columnWavesOf(s, index), depthWavesOf(s, index)};
  const int multiples[] = {s->op->shape->rows, s->op->shape->columns, depth};
  for (int i = 0; i < COUNT_OF(sizes); i++)
    if (sizes[i] % (waves[i] * multiples[i]) != 0)
      return fail(c->why, "%s (%d) is not a multiple of %d wave%s times the instruction's %d",
                  p->names[i] ? p->names[i] : names[i], sizes[i], waves[i],
                  waves[i] == 1 ? "" : "s", multiples[i]);
  return true;
}

static bool productsDivide(const Candidate *c) {
  for (int i = 0; i < c->shape->productCount; i++)
    if (!productDivides(c, i))
      return false;
  return true;
}

/// Whether all threads have equal parts of a slice, and each of its readers whole instructions.
static bool slicesDivide(const Candidate *c, int index, int slices) {
  const Schedule *s = &c->schedule;
  const ProductShape *products = c->shape->products;
  int width = rhsColumns(&products[index]) / slices;
  if (width * slices != rhsColumns(&products[index]))
    return false;
  for (int i = 0; i < c->shape->productCount; i++) {
    int multiple = products[i].isRhsTransposed ? depthWavesOf(s, i) * productOp(c, i)->depth
                                               : columnWavesOf(s, i) * s->op->shape->columns;
    if (products[i].firstReader == products[index].firstReader &&
        (width % multiple != 0 || !isCutBy(&products[i], width)))
      return false;
  }
  return rhsRows(&products[index]) * width % threadCount(c) == 0;
}

static bool refuseSlices(const Candidate *c, int index) {
  const ProductShape *p = &c->shape->products[index];
  return fail(c->why, "%d threads cannot share a block of %d by %d evenly", threadCount(c),
              rhsRows(p), rhsColumns(p));
}

/// The fewest slices that are small enough; failing that, the most that divide.
static bool chooseSlices(Candidate *c) {
  Schedule *s = &c->schedule;
  // A large LDS takes four larger slices, and the exchange buffer.
  int64_t limit = maxOf(SLICE_BYTES, c->chip->ldsBytes / 5);
  limit = minOf(limit, (int64_t)threadCount(c) * SLICE_REGISTERS * 4);
  // Beside the exchange buffer, a second small workgroup must still fit.
  if (needsExchange(s) && waveCount(s) <= SIMDS)
    limit = minOf(limit, c->chip->unitLdsBytes / 8);
  // Each barrier stalls all of the unit.
  if (c->isAlone)
    limit = (int64_t)threadCount(c) * 2 * SLICE_REGISTERS * 4;
  for (int i = 0; i < s->productCount; i++) {
    int most = rhsColumns(&c->shape->products[i]) / (int)minOf(s->op->depth, s->op->shape->columns);
    for (int slices = 1; slices <= most && (!s->products[i].slices || sliceBytes(c, i) > limit);
         slices++)
      if (slicesDivide(c, i, slices))
        s->products[i].slices = slices;
    if (!s->products[i].slices)
      return refuseSlices(c, i);
  }
  return true;
}

/// With so few rows, an iteration's products are done long before the next operands have arrived.
/// All of those are then kept in flight, if they are small.
static int choosePrefetch(const Candidate *c) {
  // One instruction's rows; an eighth of the registers; and the steps that cover memory's latency.
  enum { FEW_ROWS = 32, MOST_REGISTERS = 32, MOST_STEPS = 4 };
  int steps = stepCount(&c->schedule), room = threadCount(c) * MOST_REGISTERS * 4;
  int fitting = (int)minOf(room / largestSliceBytes(c), minOf(steps, MOST_STEPS));
  if (c->isAlone)
    return (int)maxOf(fitting, 1);
  if (c->shape->products[0].rows > FEW_ROWS)
    return 1;
  if (sliceBytes(c, 0) * steps <= room)
    return steps;
  // Where one operand lies in the other, only half of the steps fetch, so each must reach further.
  bool fetchesHalf = c->chip->architecture == ARCH_CDNA && c->shape->products[0].sourceColumns > 0;
  return (int)maxOf(1 + (steps > c->shape->productCount), fetchesHalf ? fitting : 0);
}

/// Whether the depths, and the ways of overlapping, go together.
static bool canPipeline(const Candidate *c) {
  const Schedule *s = &c->schedule;
  if (deepestPrefetch(s) > stepCount(s))
    return fail(c->why, "a prefetch of %d steps is longer than a block, which takes %d",
                deepestPrefetch(s), stepCount(s));
  if (s->isPingPong && !c->chip->hasCountedBarriers)
    return fail(c->why, "ping-pong needs barriers that waves may reach at different places");
  if (s->isPingPong && s->overlap == OVERLAP_VALUES)
    return fail(c->why, "ping-pong needs overlap=none or both");
  if (s->isPingPong && (s->ldsBuffers < 2 || s->rowWaves < 2 || needsExchange(s)))
    return fail(c->why, "ping-pong needs lds-buffers=2, and two or more waves, all along rows");
  if (s->isPingPong && firstPhaseCount(c->shape) == 0)
    return fail(c->why, "ping-pong needs products that are followed by chained ones");
  if (s->producerRegisters && !usesWarpgroups(s))
    return fail(c->why, "a producer needs wgmma");
  if (s->isStaggered && !canStaggerWarpgroups(c))
    return fail(c->why, "staggering needs wgmma, two LDS buffers, eight or more waves, and "
                        "products that are followed by chained ones with other operands");
  return s->overlap != OVERLAP_BOTH || canOverlapBoth(c) ||
         fail(c->why,
              "overlap=both needs dim-waves=1, and a first product that takes only its right "
              "operand from its loop, followed by chained ones with other operands");
}

static int availableRegisters(const Candidate *c) {
  return (int)minOf(c->chip->waveRegisters,
                    c->chip->simdRegisters / ceilDiv(waveCount(&c->schedule), SIMDS));
}

/// Whether reading less far ahead is worth a try. A kernel with loaded rows has no statistics of
/// its own, and its next smaller tile is much slower.
static bool isJustTooLarge(const Candidate *c) {
  return c->chip->broadcastsLanes && c->shape->loadedRows > 0 && !c->shape->loadsPerElement &&
         !c->shape->keepsTile && c->schedule.columnWaves == 1 &&
         estimateRegisters(c) > availableRegisters(c);
}

static bool fitsRegisters(Candidate *c) {
  const Schedule *s = &c->schedule;
  const Chip *chip = c->chip;
  c->registers = estimateRegisters(c);
  int available = availableRegisters(c);
  // What overflows into accumulation registers must also be moved to and fro: half as much again,
  // fitted.
  if (c->registers > VECTOR_REGISTERS && available > VECTOR_REGISTERS)
    c->registers += (c->registers - VECTOR_REGISTERS) / 2;
  int most = chip->mayExceedRegisters && s->op->shape->family == FAMILY_FMA ? 2 * available : 0;
  if (c->registers > available &&
      c->registers <= (c->shape->isTileFixed ? MOST_WITH_SPILLS : most)) {
    c->spilled = c->registers - available;
    c->registers = available;
  }
  return c->registers <= available || refuseRegisters(c, available);
}

static Progress tryCandidate(Candidate *c) {
  // Four 16-byte reads cover LDS's latency. Without overlap three do, which lets one more wave fit.
  // An exchange holds a few maxima and sums of each lane.
  enum { READ_REGISTERS = 16, FEWER_READ_REGISTERS = 12, ROW_STATISTICS = 8 };
  // With no other wave to cover that latency, so many small matrix instructions do.
  enum { INSTRUCTIONS_AHEAD = 8 };
  Schedule *s = &c->schedule;
  if (!productsDivide(c) || !chooseSlices(c))
    return INDIVISIBLE;
  for (int i = 0; i < s->productCount; i++)
    if (s->products[i].prefetch == OPTION_AUTO)
      s->products[i].prefetch = choosePrefetch(c);
  if (needsExchange(s)) {
    int wanted = s->depthWaves > 1 ? resultRegisters(c, 0) : ROW_STATISTICS;
    s->exchangeRegisters = (int)minOf(powerOfTwoCeil(wanted), EXCHANGE_BYTES / 4 / threadCount(c));
  }
  if (!canPipeline(c) || !fitsLds(c))
    return TOO_LARGE;
  if (s->overlap == OVERLAP_AUTO)
    s->overlap = s->isPingPong ? OVERLAP_NONE : chooseOverlap(*c);
  s->readRegisters =
      s->overlap == OVERLAP_NONE && !s->isPingPong ? FEWER_READ_REGISTERS : READ_REGISTERS;
  if (c->isAlone) {
    int bytes = laneDepthOf(c->chip, s->op) * operandBytes(s->op->operand);
    s->readRegisters = (int)maxOf(s->readRegisters, INSTRUCTIONS_AHEAD * bytes / 4);
  }
  if (isJustTooLarge(c))
    s->readRegisters = FEWEST_READ_REGISTERS;
  if (!fitsRegisters(c))
    return TOO_LARGE;
  estimateCycles(c);
  s->spills = c->spilled > 0;
  return FITS;
}

static bool allows(int option, int value) { return option == OPTION_AUTO || option == value; }

typedef struct Search {
  const Chip *chip;
  const KernelShape *shape;
  const Options *options;
  Progress progress;
  Schedule best;
  int fewestRegisters; ///< Of the refusal that is reported.
  AttnError *why;
} Search;

static int prefetchOption(const Options *options, const ProductShape *product) {
  return product->isChained ? options->vPrefetch : options->kPrefetch;
}

static void applyOptions(const Chip *chip, const Options *options, const KernelShape *shape,
                         Schedule *s) {
  s->productCount = shape->productCount;
  for (int i = 0; i < shape->productCount; i++) {
    const ProductShape *first = &shape->products[shape->products[i].firstReader];
    if (shape->products[i].isInteger)
      s->integerOp = findMatrixOp(chip, OPERAND_I8, s->op->shape);
    s->products[i].isChained = shape->products[i].isChained;
    // Only the first reader fetches, but a config must agree with the options that it was made for.
    int own = prefetchOption(options, &shape->products[i]);
    s->products[i].prefetch = own == OPTION_AUTO ? prefetchOption(options, first) : own;
  }
  s->runsInOrder = options->longestFirst == 0;
  s->overlap = options->overlap;
  s->producerRegisters = options->producer == 1;
  s->isPingPong = options->pingPong == 1;
  s->ldsBuffers = options->ldsBuffers == OPTION_AUTO ? 1 + s->isPingPong : options->ldsBuffers;
}

/// A schedule that runs alone takes two buffers if they fit.
static void considerAlone(Search *search, Schedule schedule) {
  for (int buffers = 1; buffers <= 2; buffers++) {
    Candidate c = {search->chip, search->shape, schedule, .isAlone = true};
    c.schedule.ldsBuffers = buffers;
    if (allows(search->options->ldsBuffers, buffers) && mayRunAlone(&c) &&
        tryCandidate(&c) == FITS && c.schedule.cycles < search->best.cycles)
      search->best = c.schedule;
  }
}

static void consider(Search *search, Schedule schedule) {
  const Options *options = search->options;
  if (!allows(options->waves, waveCount(&schedule)) ||
      !allows(options->keyWaves, schedule.columnWaves) ||
      !allows(options->dimWaves, schedule.depthWaves) ||
      waveCount(&schedule) * search->chip->waveSize > MAX_THREADS)
    return;
  applyOptions(search->chip, options, search->shape, &schedule);
  AttnError why;
  Candidate c = {search->chip, search->shape, schedule, .why = search->why ? &why : NULL};
  Progress progress = FITS;
  if (!usesWarpgroups(&schedule))
    progress = tryCandidate(&c);
  else if (!planWarpgroups(&c, options) || !canPipeline(&c))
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
  if (progress == FITS)
    considerAlone(search, schedule);
}

bool planSchedule(const Chip *chip, const KernelShape *shape, const Options *options,
                  Schedule *schedule, AttnError *error) {
  Search search = {chip, shape, options, NO_INSTRUCTION, .why = error};
  bool hasInstruction = false;
  for (const MatrixOp *op = chip->matrixOps; op->name; op++) {
    if (op->operand != shape->operand || !allows(options->matrixSize, matrixSize(op->shape)))
      continue;
    // FMAs are the last resort, and last in the chip's list.
    if (op->shape->family == FAMILY_FMA && search.progress == FITS)
      break;
    hasInstruction = true;
    for (int depth = 1; depth <= MAX_WAVES; depth *= 2)
      for (int columns = 1; depth * columns <= MAX_WAVES; columns *= 2)
        for (int rows = 1; depth * columns * rows <= MAX_WAVES; rows *= 2)
          consider(&search, (Schedule){op, rows, columns, depth, .productCount = 0});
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
  return error &&
         fail(error, "a tile of %d rows by %d columns cannot run on %s: %s",
              shape->products[0].rows, shape->products[0].columns, chip->name, error->message);
}

bool checkSchedule(const Chip *chip, const KernelShape *shape, const Schedule *schedule,
                   AttnError *error) {
  Candidate c = {chip, shape, *schedule, .why = error};
  if (shape->productCount != schedule->productCount)
    return fail(error, "it is for %d products, and the kernel has %d", schedule->productCount,
                shape->productCount);
  if (shape->productCount == 0)
    return true;
  if (usesWarpgroups(schedule))
    return dividesIntoWarpgroups(&c) && canPipeline(&c) &&
           (!schedule->producerRegisters || canHaveProducer(&c));
  if (!productsDivide(&c))
    return false;
  bool hasIntegers = false;
  for (int i = 0; i < shape->productCount; i++) {
    int slices = schedule->products[i].slices;
    hasIntegers |= shape->products[i].isInteger;
    if (!slicesDivide(&c, i, slices) ||
        sliceBytes(&c, i) != sliceBytes(&c, shape->products[i].firstReader))
      return refuseSlices(&c, i) || fail(error, "%s in %d slices", error->message, slices);
  }
  if (schedule->integerOp && !hasIntegers)
    return fail(error, "it has an integer_instruction, and no product of i8");
  return canPipeline(&c);
}
