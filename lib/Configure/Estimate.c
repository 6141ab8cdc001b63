// A constant that is called *fitted* has no deeper reason than that, with it, the ranking picks the
// schedules that `attn-compile --tune` finds best on the shapes of `make bench`. Judge a change by
// those two.
#include "Configure/Estimate.h"

#include "Support/Error.h"

#include <math.h>

int stepCount(const Schedule *schedule) {
  int steps = 0;
  for (int i = 0; i < schedule->productCount; i++)
    steps += schedule->products[i].slices;
  return steps;
}

int deepestPrefetch(const Schedule *schedule) {
  int deepest = 0;
  for (int i = 0; i < schedule->productCount; i++)
    deepest = (int)maxOf(deepest, schedule->products[i].prefetch);
  return deepest;
}

static int rhsBytes(const Candidate *c, int product) {
  const ProductShape *p = &c->shape->products[product];
  return p->columns * p->depth * operandBytes(operandIn(c->shape, product));
}

int sliceBytes(const Candidate *c, int product) {
  return rhsBytes(c, product) / c->schedule.products[product].slices;
}

int largestSliceBytes(const Candidate *c) {
  int bytes = 0;
  for (int i = 0; i < c->shape->productCount; i++)
    bytes = (int)maxOf(bytes, sliceBytes(c, i));
  return bytes;
}

int loadedBytes(const Candidate *c) {
  int bytes = 0;
  for (int i = 0; i < c->shape->productCount; i++)
    bytes += c->shape->products[i].firstReader == i ? rhsBytes(c, i) : 0;
  return bytes;
}

/// What a lane holds of a tile of the product's rows, whose columns this many waves share.
static int laneElements(const Candidate *c, int product, int columns, int waves) {
  return c->shape->products[product].rows / c->schedule.rowWaves * (columns / waves) /
         c->chip->waveSize;
}

int resultRegisters(const Candidate *c, int product) {
  return laneElements(c, product, c->shape->products[product].columns,
                      columnWavesOf(&c->schedule, product));
}

int rowRegisters(const Candidate *c) {
  int columns = c->shape->products[0].columns / columnWavesOf(&c->schedule, 0);
  int each = columns * rowLaneCount(c->schedule.op->shape) / c->chip->waveSize;
  // A lane's part of this iteration's row, and of the next one's.
  if (c->chip->broadcastsLanes)
    each = 2 * (int)ceilDiv(each, 1 << BROADCAST_BITS);
  return c->shape->loadedRows * each;
}

/// Whether `reader` finds its right operand in the copy in LDS that `owner` reads. Without a
/// transposing read, products that take one operand each way round need a copy each.
static bool readsCopyOf(const Candidate *c, int reader, int owner) {
  const ProductShape *p = &c->shape->products[reader], *q = &c->shape->products[owner];
  return p->firstReader == q->firstReader && p->firstColumn >= q->firstColumn &&
         p->firstColumn + rhsColumns(p) <= q->firstColumn + rhsColumns(q) &&
         (p->isRhsTransposed == q->isRhsTransposed || readsTransposed(c->chip, c->shape->operand));
}

/// The LDS that a product adds for an operand that is not written in turns with all others.
static int64_t ownCopyBytes(const Candidate *c, int product) {
  // The slice that is read, the one that is written, and one more if their number is odd.
  enum { LIVE_SLICES = 3 };
  bool isKept = c->schedule.ldsBuffers == 2 || c->shape->products[product].firstReader != product;
  for (int i = 0; i < c->shape->productCount; i++) {
    if (i < product && readsCopyOf(c, product, i))
      return 0;
    isKept |= i > product && readsCopyOf(c, i, product);
  }
  int64_t whole = (int64_t)c->schedule.ldsBuffers * rhsBytes(c, product);
  return isKept ? whole : minOf(whole, (int64_t)LIVE_SLICES * sliceBytes(c, product));
}

bool fitsLds(Candidate *c) {
  const Schedule *s = &c->schedule;
  // Slices that one step reads take turns in two places. Any other operand stays whole.
  // `wgmma`'s have a third, which is free while the groups exchange their results.
  int64_t bytes = 0, inTurns[3] = {0}, scratch = (int64_t)s->exchangeRegisters * 4 * threadCount(c);
  int places = usesWarpgroups(s) && stepCount(s) % 2 == 1 ? 3 : 2;
  for (int i = 0, step = 0; i < s->productCount; i++) {
    const ProductShape *p = &c->shape->products[i];
    if (usesWarpgroups(s) && p->isLhsInvariant)
      bytes += (int64_t)p->rows * p->depth * operandBytes(c->shape->operand);
    if (s->ldsBuffers == 2 || sharesRhs(c->shape, i))
      bytes += ownCopyBytes(c, i);
    else
      for (int slice = 0; slice < s->products[i].slices; slice++, step++)
        inTurns[step % places] = maxOf(inTurns[step % places], sliceBytes(c, i));
  }
  bytes += inTurns[0] + inTurns[1] + maxOf(inTurns[2], scratch);
  c->ldsBytes = (int)minOf(bytes, INT32_MAX);
  return c->ldsBytes <= c->chip->ldsBytes ||
         fail(c->why, "it needs %d bytes of LDS, and a workgroup has %d", c->ldsBytes,
              c->chip->ldsBytes);
}

int estimateRegisters(const Candidate *c) {
  enum {
    /// Fitted: addresses, statistics, and the right operands in flight from LDS.
    SPARE_REGISTERS = 54,
    /// More for those operands where each lane reads all of the depth (RDNA 3), and for FMAs, which
    /// do so for eight columns.
    WHOLE_DEPTH_REGISTERS = 32,
    FMA_REGISTERS = 48,
    /// Fitted: the halves of operands, and the sums that are yet to be added.
    SPLIT_REGISTERS = 48,
    /// Fitted: the reads that are not in flight, and the statistics that such a kernel lacks.
    SHORT_READ_SAVING = 16,
  };
  const Schedule *s = &c->schedule;
  int copies = s->op->shape->groupsShareDepth ? 2 : 1;
  int registers =
      SPARE_REGISTERS + rowRegisters(c) +
      (s->op->shape->family == FAMILY_FMA ? FMA_REGISTERS : WHOLE_DEPTH_REGISTERS * (copies - 1));
  registers += s->op->splitsOperands ? SPLIT_REGISTERS : 0;
  registers += c->shape->keepsTile ? resultRegisters(c, 0) : 0;
  registers -= s->readRegisters == FEWEST_READ_REGISTERS ? SHORT_READ_SAVING : 0;
  for (int i = 0; i < s->productCount; i++) {
    int result = resultRegisters(c, i);
    registers += result;
    if (s->products[i].isChained)
      continue;
    int lhs = laneElements(c, i, c->shape->products[i].depth, s->depthWaves);
    registers += lhs * copies * operandBytes(operandIn(c->shape, i)) / 4;
    // Fitted to LLVM's allocations. What is computed from a result mostly takes its place, but a
    // loaded tile lies beside it, and so does the next iteration's result.
    registers += c->shape->loadsPerElement ? result * 3 / 2 : result / 8;
    registers += s->overlap == OVERLAP_BOTH && !s->isPingPong ? result * 5 / 4 : 0;
  }
  return registers + largestSliceBytes(c) * (int)maxOf(deepestPrefetch(s), 1) / threadCount(c) / 4;
}

bool refuseRegisters(const Candidate *c, int available) {
  int waves = waveCount(&c->schedule);
  return fail(c->why, "it needs about %d registers a lane, and each of %d wave%s has %d",
              c->registers, waves, waves == 1 ? "" : "s", available);
}

/// One of i8 counts by its cycles.
static double instructionCount(const Candidate *c) {
  double count = 0;
  for (int i = 0; i < c->shape->productCount; i++) {
    const ProductShape *p = &c->shape->products[i];
    const MatrixOp *op = productOp(c, i);
    count += (double)p->rows * p->columns * p->depth * op->cycles / c->schedule.op->cycles /
             (op->shape->rows * op->shape->columns * op->depth);
  }
  return count;
}

double productCycles(const Candidate *c) {
  return instructionCount(c) * c->schedule.op->cycles / SIMDS;
}

double elementwiseCount(const Candidate *c) {
  double count = 0;
  for (const ProductShape *p = c->shape->products; p < c->shape->products + c->shape->productCount;
       p++)
    count += p->isChained ? 0 : (double)p->rows * p->columns;
  return count;
}

/// The cycles for which one iteration keeps each of a compute unit's resources busy.
typedef struct Demand {
  double matrix, vector, lds, cache;
} Demand;

static Demand demandOf(const Candidate *c) {
  enum {
    /// Counted in attention's loop, with an exponential taken as two instructions.
    VALU_PER_ELEMENT = 6,
    VALU_PER_WAVE = 12,
    /// Staging takes about one instruction for this many bytes, mostly to transpose them.
    BYTES_PER_VALU = 8,
    /// On CDNA a wave of 64 issues over 16 lanes, and a matrix instruction holds the same port for
    /// 4 or 8 cycles.
    VALU_CYCLES = 4,
    MATRIX_ISSUE_CYCLES = 6,
    /// Fitted: three quarters of the vector cache's 64.
    CACHE_BYTES_PER_CYCLE = 48,
  };
  const Schedule *s = &c->schedule;
  const Chip *chip = c->chip;
  double elements = elementwiseCount(c), loaded = loadedBytes(c), read = 0;
  // That arithmetic takes an element of each of the first phase's results together.
  double perElement = (double)VALU_PER_ELEMENT /
                      (chip->vendor == VENDOR_AMD ? (int)maxOf(firstPhaseCount(c->shape), 1) : 1);
  // Integer sums are converted, and nearly always scaled.
  perElement += s->integerOp ? 2 : 0;
  // The scale of fp8's weights follows each block.
  int perWave = VALU_PER_WAVE * (operandBytes(c->shape->operand) == 1 ? 3 : 1);
  double valu = elements * s->depthWaves / chip->waveSize * (perElement + s->depthWaves - 1) +
                waveCount(s) * perWave + loaded / BYTES_PER_VALU / chip->waveSize;
  if (chip->architecture == ARCH_CDNA)
    valu = VALU_CYCLES * valu + MATRIX_ISSUE_CYCLES * instructionCount(c);
  for (int i = 0; i < s->productCount; i++)
    read += (double)rhsBytes(c, i) * s->rowWaves * (s->op->shape->groupsShareDepth ? 2 : 1);
  // A write costs two reads. Each wave writes its partial sums, and reads those of all.
  double exchanged = s->depthWaves > 1 ? elements * 4 * s->depthWaves * (s->depthWaves + 2) : 0;
  return (Demand){.matrix = productCycles(c),
                  .vector = valu / SIMDS,
                  .lds = (read + 2 * loaded + exchanged) /
                         (4.0 * chip->ldsReadBanks * chip->ldsArrays),
                  .cache = loaded / CACHE_BYTES_PER_CYCLE / chip->ldsArrays};
}

static int narrowLoadRegisters(const Candidate *c) {
  enum { MASK_REGISTERS = 32 }; // Fitted: the offsets that the columns' masks choose.
  if (!c->shape->hasNarrowLoads)
    return 0;
  int bytes = 0;
  for (int i = 0; i < c->shape->productCount; i++)
    bytes += sliceBytes(c, i) * (int)maxOf(c->schedule.products[i].prefetch, 1);
  // Each element in flight has a register and an offset, where it would have had half of one.
  return MASK_REGISTERS + 2 * bytes / operandBytes(c->shape->operand) / threadCount(c);
}

int furtherRegisters(const Candidate *c) {
  return narrowLoadRegisters(c) + c->shape->furtherTiles * resultRegisters(c, 0) / 2;
}

/// How many more there would be than fit, with a table's entries, the addresses that follow from
/// them, and the further tiles beside the scores.
static int excessRegisters(const Candidate *c, int registers) {
  // Fitted: an entry and an address for each of a thread's loads, or for each row.
  static const int gatherRegisters[] = {[GATHER_BY_WAVE] = 8, [GATHER_BY_LANE] = 24};
  return registers + gatherRegisters[c->shape->gather] + furtherRegisters(c) - VECTOR_REGISTERS;
}

static bool maySpill(const Candidate *c, int registers) {
  return excessRegisters(c, registers) > 0;
}

/// Whether only the left operands that a wave keeps need go to the accumulation registers, where
/// matrix instructions read them.
static bool hasRoomForResults(const Candidate *c) {
  // Fitted: with more, LLVM spills other values there too.
  enum { MOST_RESULT_REGISTERS = 192 };
  int results = 0;
  for (int i = 0; i < c->shape->productCount; i++)
    results += resultRegisters(c, i);
  return !c->shape->keepsTile && !needsExchange(&c->schedule) && results <= MOST_RESULT_REGISTERS;
}

bool mayRunAlone(const Candidate *c) {
  // A taller tile would gain as much, but only in a launch that still fills the chip.
  enum { WAVE_ROWS = 16 };
  const KernelShape *shape = c->shape;
  const ProductShape *first = shape->products;
  if (c->chip->architecture != ARCH_CDNA || c->schedule.rowWaves != SIMDS ||
      first->rows != SIMDS * WAVE_ROWS || shape->productCount != 2 || firstPhaseCount(shape) != 1 ||
      !first->isLhsInvariant || shape->loadsPerElement || !hasRoomForResults(c))
    return false;
  int lhs = laneElements(c, 0, first->depth, 1) * operandBytes(shape->operand) / 4;
  return lhs + resultRegisters(c, 1) >= 3 * VECTOR_REGISTERS / 4;
}

/// A wave that computes early may do without a second on its SIMD, as may one that runs alone.
static bool overflowsSafely(const Candidate *c) {
  return c->isAlone || (computesEarly(c->chip, c->shape, &c->schedule) && hasRoomForResults(c));
}

static int residentWorkgroups(const Candidate *c) {
  // Fitted: LLVM takes these to read the partial sums of eight or more waves at once, if it may.
  enum { EXCHANGE_REGISTERS = 28 };
  int registers = c->registers + (c->schedule.depthWaves > 4 ? EXCHANGE_REGISTERS : 0);
  int fitting = c->chip->simdRegisters / registers * SIMDS / waveCount(&c->schedule);
  return (int)minOf(c->chip->unitLdsBytes / c->ldsBytes, maxOf(fitting, 1));
}

static double residentWaves(const Candidate *c) {
  return (double)residentWorkgroups(c) * waveCount(&c->schedule) / SIMDS;
}

/// Whether the vector port is the busiest resource, or within a tenth of the matrix core. Only
/// CDNA's is slow enough.
static bool isBoundByVectorPort(const Candidate *c, Demand demand) {
  return c->chip->architecture == ARCH_CDNA && !needsExchange(&c->schedule) &&
         demand.vector >= fmax(0.9 * demand.matrix, fmax(demand.lds, demand.cache));
}

/// With fewer columns, or one instruction for all of the depth, the waits at the start of each
/// product outweigh what a better overlap gains.
static bool hasLongPhases(const Candidate *c) {
  const ProductShape *first = c->shape->products;
  return first->columns >= 64 && first->depth > c->schedule.op->depth;
}

/// A wave issues in order, so while it waits for the matrix core its other arithmetic waits too.
/// That costs little until this arithmetic takes about as long as the products.
Overlap chooseOverlap(Candidate c) {
  Demand demand = demandOf(&c);
  c.schedule.overlap = OVERLAP_VALUES;
  if (!isBoundByVectorPort(&c, demand) || computesEarly(c.chip, c.shape, &c.schedule))
    return OVERLAP_VALUES;
  c.registers = estimateRegisters(&c);
  // With three waves, some multiply while the others keep the vector port busy. The 1.5 is fitted.
  if (residentWaves(&c) >= 3)
    return hasLongPhases(&c) && demand.vector > 1.5 * demand.matrix ? OVERLAP_NONE : OVERLAP_VALUES;
  // Such deep instructions are too few to spread the arithmetic over. A wider block gains more.
  if (c.schedule.op->depth >= 64)
    return OVERLAP_VALUES;
  c.schedule.overlap = OVERLAP_BOTH;
  bool fits = !maySpill(&c, estimateRegisters(&c));
  return fits && canOverlapBoth(&c) && !c.shape->loadsPerElement ? OVERLAP_BOTH : OVERLAP_VALUES;
}

/// Whether a thread has less of a slice that it transposes than four rows of 8 bytes, so that its
/// accesses are narrow.
static bool hasNarrowWrites(const Candidate *c) {
  if (c->chip->architecture != ARCH_CDNA || readsTransposed(c->chip, c->shape->operand))
    return false;
  for (int i = 0; i < c->shape->productCount; i++)
    if (!c->shape->products[i].isRhsTransposed && sliceBytes(c, i) < 32 * threadCount(c))
      return true;
  return false;
}

/// Divides the time that the busiest resource does not cover: more waves hide more of it. All
/// fitted.
static double hidingFactor(const Candidate *c, Demand demand) {
  int workgroups = residentWorkgroups(c);
  double resident = residentWaves(c);
  // A wave that works ahead hides as much as two do otherwise, and more add little.
  if (c->isAlone || computesEarly(c->chip, c->shape, &c->schedule))
    return workgroups > 1 ? 4 : 2;
  // A third wave adds little behind the same barriers, or where two already fill both ports.
  bool isSaturated = resident >= 3 && (workgroups == 1 || c->chip->overlapsMatrixAndVector);
  double factor = isSaturated ? 2.2 : resident;
  // Waves of another workgroup are not held up by the same barriers.
  factor *= workgroups > 1 ? 2 : 1;
  // A wave that has rows for the larger instruction gains nothing by loading the port with small
  // ones.
  const Schedule *s = &c->schedule;
  bool isSmall = s->op->shape->rows < 32 && c->shape->products[0].rows >= 32 * s->rowWaves;
  if (isBoundByVectorPort(c, demand) && hasLongPhases(c) && !isSmall &&
      (c->schedule.overlap == OVERLAP_BOTH || resident >= 3))
    factor *= 2;
  return factor;
}

/// The busiest resource sets the pace, and the others partly hide behind it.
void estimateCycles(Candidate *c) {
  // A barrier, and the latency of the first LDS read after it.
  enum { BARRIER_CYCLES = 100 };
  Schedule *s = &c->schedule;
  Demand demand = demandOf(c);
  int barriers = s->ldsBuffers == 2 ? 1 : stepCount(s);
  barriers += (s->depthWaves > 1) + 2 * (s->columnWaves > 1);
  double resident = residentWaves(c);
  // Asking for more than two would have LLVM spill to get them.
  s->wavesPerSimd = (int)minOf(maxOf((int64_t)resident, 1), 2);
  double busy = c->chip->overlapsMatrixAndVector ? fmax(demand.matrix, demand.vector)
                                                 : demand.matrix + demand.vector;
  double bound = fmax(busy, fmax(demand.lds, demand.cache));
  double serial =
      demand.matrix + demand.vector + demand.lds + demand.cache + barriers * BARRIER_CYCLES;
  s->aloneCycles = serial;
  s->residentWorkgroups = residentWorkgroups(c);
  // Fitted.
  if (hasNarrowWrites(c))
    serial += 4 * BARRIER_CYCLES;
  s->cycles = resident < 1 ? serial / resident : bound + (serial - bound) / hidingFactor(c, demand);

  // Fitted penalties: for the risk of spills, and for the waits of an exchange.
  if (maySpill(c, c->registers) && !overflowsSafely(c))
    s->cycles *= 1.5;
  // Such a lone wave has twice the instructions to issue if they are small.
  else if (maySpill(c, c->registers) && s->op->shape->rows < 32)
    s->cycles *= 1.2;
  // Narrow loads set the pace whatever the tile, so a smaller one loses little.
  if (c->shape->hasNarrowLoads && maySpill(c, c->registers))
    s->cycles *= 2 + excessRegisters(c, c->registers) / 16.0;
  if (needsExchange(s))
    s->cycles *= 1.15;
  // Also fitted: a launch seldom has enough small workgroups to fill the SIMDs.
  if (waveCount(s) < SIMDS)
    s->cycles *= waveCount(s) == 1 ? 1.6 : 1.3;
  // Spilling is the last resort.
  s->cycles *= 1 + c->spilled;
}
