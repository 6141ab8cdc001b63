#include "Configure/Warpgroups.h"

#include "Configure/Producer.h"
#include "Layout/MatrixLayout.h"
#include "Support/Error.h"

#include <math.h>

enum {
  MAX_COLUMNS = WIDEST_WARPGROUP_RESULT / 2, ///< Of one instruction.
  WIDEST_PANEL = 64,
  /// Statistics, and the addresses that a producer would have.
  SPARE_REGISTERS = 24,
  ADDRESS_REGISTERS = 8,
  /// On a unit. Asking for more would leave each too few registers, and was not faster on an H100.
  MAX_WORKGROUPS = 2,
};

/// Whether a tile is whole panels, of which each thread copies whole 16-byte chunks.
static bool fillsPanels(const Candidate *c, int rows, int columns) {
  int bytes = operandBytes(c->shape->operand), waves = stagingWaves(&c->schedule);
  int panel = panelWidth(columns, bytes);
  int rowsAtOnce = waves * c->chip->waveSize * WIDEST_ACCESS_BYTES / bytes / panel;
  return (columns % panel == 0 && rows % rowsAtOnce == 0) ||
         fail(c->why, "%d waves cannot share a block of %d by %d evenly", waves, rows, columns);
}

bool readsPartOfBuffer(const KernelShape *shape, int index) {
  const ProductShape *p = &shape->products[index], *first = &shape->products[p->firstReader];
  return rhsColumns(p) < rhsColumns(first) && rhsColumns(first) == first->sourceColumns;
}

static bool takesWholePanels(const KernelShape *shape, int index) {
  const ProductShape *p = &shape->products[index];
  if (readsPartOfBuffer(shape, index))
    return (p->firstColumn | rhsColumns(p)) %
               panelWidth(p->sourceColumns, operandBytes(shape->operand)) ==
           0;
  return isCutBy(p, rhsColumns(p)) && rhsColumns(p) == rhsColumns(&shape->products[p->firstReader]);
}

static bool canSlice(const KernelShape *shape, int index) {
  return shape->products[index].isRhsTransposed && !sharesRhs(shape, index);
}

static bool needsTwoGroups(const KernelShape *shape) {
  for (int i = 0; i < shape->productCount; i++)
    if (shape->products[i].columns > MAX_COLUMNS)
      return true;
  return false;
}

static bool wavesDivide(const Candidate *c, int index) {
  const Schedule *s = &c->schedule;
  const ProductShape *p = &c->shape->products[index];
  if (s->columnWaves > 1 || s->depthWaves > 2 || s->rowWaves % GROUP_WAVES != 0 ||
      p->rows % (s->rowWaves * s->op->shape->rows) != 0)
    return fail(c->why,
                "its waves must come in fours, all along rows, with a multiple of %d rows each",
                s->op->shape->rows);
  const char *width = p->names[1] ? p->names[1] : "a product's width";
  if (p->columns > MAX_COLUMNS * columnWavesOf(s, index))
    return fail(c->why, "%s must be at most %d", width, MAX_COLUMNS * columnWavesOf(s, index));
  if (columnWavesOf(s, index) > 1 &&
      (p->isRhsTransposed || !isPowerOfTwo(p->columns) || p->columns < 2 * WIDEST_PANEL))
    return fail(c->why, "%s must be a power of two from %d, along the rows of its operand", width,
                2 * WIDEST_PANEL);
  return repeatsFirstPhase(s) || p->isChained || p->isRhsTransposed ||
         fail(c->why, "groups can share only the depth of a transposed operand");
}

static bool operandsDivide(const Candidate *c, int index) {
  const Schedule *s = &c->schedule;
  const ProductShape *p = &c->shape->products[index];
  int slices = s->products[index].slices;
  if ((slices > 1 && (!canSlice(c->shape, index) || p->depth % slices != 0)) ||
      !takesWholePanels(c->shape, index))
    return fail(c->why, "wgmma takes an operand whole, or in slices of its depth");
  if (p->isLhsInvariant && !fillsPanels(c, p->rows, p->depth))
    return false;
  if (needsRowsAlongDepth(s->op) && (sharesRhs(c->shape, index) || s->depthWaves > 1))
    return fail(c->why, "neither products nor groups of waves can share an operand of this type");
  return !p->isRhsTransposed && needsRowsAlongDepth(s->op)
             ? fillsPanels(c, rhsColumns(p), rhsRows(p))
             : fillsPanels(c, rhsRows(p), rhsColumns(p) / slices);
}

bool dividesIntoWarpgroups(const Candidate *c) {
  for (int i = 0; i < c->schedule.productCount; i++)
    if (!wavesDivide(c, i) || !operandsDivide(c, i))
      return false;
  return c->schedule.overlap == OVERLAP_NONE ||
         fail(c->why, "overlap needs matrix-size=16: only ping-pong overlaps a wgmma");
}

bool canStaggerWarpgroups(const Candidate *c) {
  const Schedule *s = &c->schedule;
  return usesWarpgroups(s) && waveCount(s) >= 2 * GROUP_WAVES && s->ldsBuffers == 2 &&
         repeatsFirstPhase(s) && canStagger(c->shape);
}

/// A group of waves does one thing at a time, so only other groups overlap with it. The constants
/// are fitted to the order in which an H100 ranked the tiles of `make bench-cuda`.
static double estimateWarpgroupCycles(const Candidate *c, int workgroups) {
  const double cyclesPerElement = 0.09, bytesPerCycle = 32;
  const double cyclesPerGroup = 40, latencyCycles = 300, withProducer = 0.94;
  const Schedule *s = &c->schedule;
  // A narrow product reads LDS for longer than it multiplies. That shows where few groups fit.
  bool isLarge = sharesRhs(c->shape, 0) || s->depthWaves > 1;
  int columns = c->shape->products[0].columns;
  double matrix = productCycles(c) * (isLarge && columns < 64 ? 1.5 : 1);
  const ProductShape *first = &c->shape->products[0];
  if (repeatsFirstPhase(s))
    matrix += (s->depthWaves - 1) * productCycles(c) * first->depth /
              (first->depth + c->shape->products[s->productCount - 1].columns);
  double vector = elementwiseCount(c) * cyclesPerElement * (repeatsFirstPhase(s) ? 1 : 2);
  double loads = loadedBytes(c) / bytesPerCycle;
  double bound = fmax(fmax(matrix, vector), loads);
  double serial = fmax(matrix + vector, loads) + latencyCycles;
  double independent = workgroups * (s->isStaggered ? 2 : 1);
  double issue = cyclesPerGroup * waveCount(s) / GROUP_WAVES;
  double cycles = bound + issue + (serial - bound) / (independent * independent);
  bool isRelieved = s->producerRegisters && (s->isStaggered || c->shape->widensOperands);
  return isRelieved ? cycles * withProducer : cycles;
}

static bool chooseBuffering(Candidate *c, const Options *options) {
  Schedule *s = &c->schedule;
  s->isPingPong = false;
  s->ldsBuffers = options->ldsBuffers == OPTION_AUTO ? 2 : options->ldsBuffers;
  bool isPossible = canStaggerWarpgroups(c);
  if (options->pingPong == 1 && !isPossible)
    return fail(c->why, "ping-pong needs lds-buffers=2, and eight or more waves");
  s->isStaggered = isPossible && options->pingPong != 0;
  // A lone group overlaps with other workgroups instead, and more of those fit with one buffer.
  // But the one buffer of an operand that two products read is never free to be filled ahead.
  if (options->ldsBuffers == OPTION_AUTO && waveCount(s) + producerWaves(s) == GROUP_WAVES &&
      !sharesRhs(c->shape, 0))
    s->ldsBuffers = 1;
  // Beside the widest heads there is no room for more.
  if (options->ldsBuffers == OPTION_AUTO && options->pingPong != 1 && s->depthWaves > 1 &&
      !sharesRhs(c->shape, 0) && !fitsLds(c)) {
    s->ldsBuffers = 1;
    s->isStaggered = false;
  }
  return true;
}

static bool fitsWithBuffers(Candidate *c, const Options *options) {
  return dividesIntoWarpgroups(c) && chooseBuffering(c, options) && fitsLds(c);
}

/// Two groups that share the last product's columns share the depth of the first, if LDS has room
/// for them to add up their results: in several rounds, or with that operand in two slices.
static bool shareLds(Candidate *c, const Options *options) {
  enum { FEWEST_EXCHANGED = 8, MOST_EXCHANGED = 32 };
  Schedule *s = &c->schedule;
  if (c->shape->isOfBareKernel && !s->producerRegisters && fitsWithBuffers(c, options))
    return true;
  for (int slices = 1; s->depthWaves > 1 && slices <= 2; slices++) {
    s->products[0].slices = slices;
    for (s->exchangeRegisters = (int)minOf(powerOfTwoCeil(resultRegisters(c, 0)), MOST_EXCHANGED);
         s->exchangeRegisters >= FEWEST_EXCHANGED; s->exchangeRegisters /= 2)
      if (fitsWithBuffers(c, options))
        return true;
  }
  s->products[0].slices = 1;
  s->exchangeRegisters = 0;
  return fitsWithBuffers(c, options);
}

/// What is computed from a result takes its place. So does the sum that is added to a long one.
static int estimateWarpgroupRegisters(const Candidate *c) {
  const Schedule *s = &c->schedule;
  int registers =
      SPARE_REGISTERS + (s->producerRegisters ? 0 : ADDRESS_REGISTERS) + rowRegisters(c);
  for (int i = 0; i < s->productCount; i++) {
    registers += resultRegisters(c, i);
    if (s->op->hasNarrowSums && s->products[i].isChained)
      registers += (int)maxOf(resultRegisters(c, i) - resultRegisters(c, 0) * 3 / 4, 0);
  }
  return registers;
}

/// What no tile of aligned rows and at most one clause for each score needs. Fitted to ptxas: an
/// address for each copy that is narrower than it could be.
static int unusualRegisters(const Candidate *c) {
  const KernelShape *shape = c->shape;
  int registers = furtherRegisters(c);
  if (shape->shortCopyBytes > 0)
    registers += 2 * loadedBytes(c) / shape->shortCopyBytes / threadCount(c);
  return registers;
}

static int loadedRegisters(const Candidate *c) {
  return (c->shape->loadsWords ? resultRegisters(c, 0) : 0) + unusualRegisters(c);
}

static void prefetchBy(Schedule *s, int steps) {
  for (int i = 0; i < s->productCount; i++)
    if (s->products[i].prefetch == OPTION_AUTO)
      s->products[i].prefetch = steps;
}

/// Sets the occupancy, for at most so many workgroups on a unit.
static bool shareRegisters(Candidate *c, int workgroups) {
  Schedule *s = &c->schedule;
  const Chip *chip = c->chip;
  int groups = waveCount(s) / GROUP_WAVES;
  int available = (int)minOf(chip->waveRegisters + 1, chip->simdRegisters / groups);
  if (c->registers > available)
    return refuseRegisters(c, available);
  int wanted = c->registers + loadedRegisters(c);
  s->wavesPerSimd =
      (int)minOf(workgroups, chip->simdRegisters / minOf(wanted, available) / groups) * groups;
  // It matters only for operands that pass through registers: those go a step ahead if they fit.
  prefetchBy(s, c->registers + largestSliceBytes(c) / 4 / threadCount(c) <=
                    chip->simdRegisters / s->wavesPerSimd);
  c->spilled = unusualRegisters(c) > 0 && wanted > available;
  return true;
}

static bool shareRegistersWithProducer(Candidate *c, int workgroups) {
  Schedule *s = &c->schedule;
  prefetchBy(s, c->shape->widensOperands && waveCount(s) == GROUP_WAVES ? stepCount(s) : 0);
  s->producerRegisters = estimateProducerRegisters(c);
  for (; workgroups > 0; workgroups--) {
    s->wavesPerSimd = workgroups * (waveCount(s) / GROUP_WAVES + 1);
    if (canHaveProducer(c) && (c->registers + loadedRegisters(c) <= consumerRegisters(c->chip, s) ||
                               refuseRegisters(c, consumerRegisters(c->chip, s))))
      return true;
  }
  return false;
}

/// Each paged factor that a lane loads has an address of its own. Measured on an H200, more than
/// these spill, and take up to three times as long.
static bool spillsAddresses(const Candidate *c) {
  enum { MOST_GATHERED = 16 };
  return c->shape->gather != GATHER_NONE && rowRegisters(c) > MOST_GATHERED;
}

/// Leaves the candidate as it was if it fails.
static bool completeSchedule(Candidate *candidate, const Options *options, bool hasProducer) {
  Candidate c = *candidate;
  Schedule *s = &c.schedule;
  s->producerRegisters = hasProducer;
  if (!shareLds(&c, options))
    return false;
  c.registers = estimateWarpgroupRegisters(&c);
  int workgroups = (int)minOf(workgroupsInLds(c.chip, c.ldsBytes), MAX_WORKGROUPS);
  if (!(hasProducer ? shareRegistersWithProducer : shareRegisters)(&c, workgroups))
    return false;
  s->residentWorkgroups = residentWorkgroupsOf(s);
  bool spills = c.spilled || spillsAddresses(&c);
  s->cycles = estimateWarpgroupCycles(&c, s->residentWorkgroups) * (spills ? 1.5 : 1);
  s->aloneCycles = estimateWarpgroupCycles(&c, 1);
  *candidate = c;
  return true;
}

/// A producer pays where the consumers would stand still while they load: beside the widest heads,
/// and where operands pass through registers with no other group to cover that. Elsewhere it takes
/// the registers of a second workgroup, which gains more.
static bool wantsProducer(const Candidate *c) {
  const Schedule *s = &c->schedule;
  return !c->shape->hasNarrowLoads && (s->depthWaves > 1 || needsRowsAlongDepth(s->op) ||
                                       (c->shape->widensOperands && waveCount(s) == GROUP_WAVES));
}

/// A lone group overlaps only with that of a second workgroup, which no producer makes up for.
static bool leavesGroupAlone(const Candidate *produced) {
  return waveCount(&produced->schedule) == GROUP_WAVES &&
         produced->schedule.residentWorkgroups == 1;
}

/// A producer also pays where a second workgroup would not fit anyway, and the consumers have
/// registers to spare.
static bool hasRoomForProducer(const Candidate *planned) {
  enum { MOST_REGISTERS = 160 };
  const KernelShape *shape = planned->shape;
  return planned->schedule.isStaggered && planned->schedule.wavesPerSimd == 2 &&
         planned->registers <= MOST_REGISTERS && !shape->loadsPerElement && !shape->hasNarrowLoads;
}

bool planWarpgroups(Candidate *c, const Options *options) {
  Schedule *s = &c->schedule;
  // A warpgroup does one thing at a time. Any value but `auto` becomes one that is refused below.
  s->overlap = options->overlap == OVERLAP_AUTO ? OVERLAP_NONE : OVERLAP_VALUES;
  for (int i = 0; i < s->productCount; i++)
    s->products[i].slices = 1;
  if (s->depthWaves > 1 && options->dimWaves == OPTION_AUTO && !needsTwoGroups(c->shape))
    return fail(c->why, "one group of waves holds all of its columns");
  if (needsRowsAlongDepth(s->op) && options->waves == OPTION_AUTO && waveCount(s) == GROUP_WAVES)
    return fail(c->why, "one group of waves does not repay the transposition of this type");
  if (options->producer != OPTION_AUTO || c->shape->isOfBareKernel)
    return completeSchedule(c, options, options->producer == 1);
  Candidate plain = *c;
  bool fits = completeSchedule(&plain, options, false);
  if ((wantsProducer(c) || (fits && hasRoomForProducer(&plain))) &&
      completeSchedule(c, options, true) && !(fits && leavesGroupAlone(c)))
    return true;
  *c = plain;
  // Consumers that transpose an operand themselves lose all that its type gains.
  return fits && (!needsRowsAlongDepth(s->op) || fail(c->why, "it leaves no room for a producer"));
}
