#include "Configure/Warpgroups.h"

#include "Support/Error.h"

#include <math.h>

enum {
  GROUP_WAVES = 4,                           ///< One on each SIMD.
  MAX_COLUMNS = WIDEST_WARPGROUP_RESULT / 2, ///< Of one instruction.
  WIDEST_PANEL = 64,
  /// Addresses and statistics.
  SPARE_REGISTERS = 32,
  /// On a unit. Asking for more would leave each too few registers, and was not faster on an H100.
  MAX_WORKGROUPS = 2,
  /// What the driver keeps of a unit's LDS for each workgroup.
  RESERVED_BYTES = KIB(1),
};

/// Whether a tile is whole panels, of which each thread copies whole 16-byte chunks.
static bool fillsPanels(const Candidate *c, int rows, int columns) {
  int panel = panelWidth(columns);
  int rowsAtOnce = threadCount(c) * WIDEST_ACCESS_BYTES / operandBytes(c->shape->operand) / panel;
  return (columns % panel == 0 && rows % rowsAtOnce == 0) ||
         fail(c->why, "%d waves cannot share a block of %d by %d evenly", waveCount(&c->schedule),
              rows, columns);
}

bool readsPartOfBuffer(const KernelShape *shape, int index) {
  const ProductShape *p = &shape->products[index], *first = &shape->products[p->firstReader];
  return rhsColumns(p) < rhsColumns(first) && rhsColumns(first) == first->sourceColumns;
}

static bool takesWholePanels(const KernelShape *shape, int index) {
  const ProductShape *p = &shape->products[index];
  if (readsPartOfBuffer(shape, index))
    return (p->firstColumn | rhsColumns(p)) % panelWidth(p->sourceColumns) == 0;
  return isCutBy(p, rhsColumns(p)) && rhsColumns(p) == rhsColumns(&shape->products[p->firstReader]);
}

static bool needsTwoGroups(const KernelShape *shape) {
  for (int i = 0; i < shape->productCount; i++)
    if (shape->products[i].columns > MAX_COLUMNS)
      return true;
  return false;
}

bool dividesIntoWarpgroups(const Candidate *c) {
  const Schedule *s = &c->schedule;
  for (int i = 0; i < s->productCount; i++) {
    const ProductShape *p = &c->shape->products[i];
    if (s->columnWaves > 1 || s->depthWaves > 2 || s->rowWaves % GROUP_WAVES != 0 ||
        p->rows % (s->rowWaves * s->op->shape->rows) != 0)
      return fail(c->why,
                  "its waves must come in fours, all along rows, with a multiple of %d rows each",
                  s->op->shape->rows);
    const char *width = p->names[1] ? p->names[1] : "a product's width";
    if (p->columns > MAX_COLUMNS * columnWavesOf(s, i))
      return fail(c->why, "%s must be at most %d", width, MAX_COLUMNS * columnWavesOf(s, i));
    if (columnWavesOf(s, i) > 1 &&
        (p->isRhsTransposed || !isPowerOfTwo(p->columns) || p->columns < 2 * WIDEST_PANEL))
      return fail(c->why, "%s must be a power of two from %d, along the rows of its operand", width,
                  2 * WIDEST_PANEL);
    if (s->products[i].slices != 1 || !takesWholePanels(c->shape, i))
      return fail(c->why, "wgmma takes an operand in one slice");
    if (!fillsPanels(c, rhsRows(p), rhsColumns(p)) ||
        (p->isLhsInvariant && !fillsPanels(c, p->rows, p->depth)))
      return false;
  }
  return s->overlap == OVERLAP_NONE ||
         fail(c->why, "overlap needs matrix-size=16: only ping-pong overlaps a wgmma");
}

bool canStaggerWarpgroups(const Candidate *c) {
  const Schedule *s = &c->schedule;
  return usesWarpgroups(s) && waveCount(s) >= 2 * GROUP_WAVES && s->ldsBuffers == 2 &&
         canStagger(c->shape);
}

/// A group of waves does one thing at a time, so only other groups overlap with it. The constants
/// are fitted to the order in which an H100 ranked the tiles of `make bench-cuda`.
static double estimateWarpgroupCycles(const Candidate *c, int workgroups) {
  const double cyclesPerElement = 0.09, bytesPerCycle = 32;
  const double cyclesPerGroup = 40, latencyCycles = 300;
  const Schedule *s = &c->schedule;
  // A narrow product reads LDS for longer than it multiplies. That shows where few groups fit.
  bool isLarge = sharesRhs(c->shape, 0) || s->depthWaves > 1;
  int columns = c->shape->products[0].columns;
  double matrix = productCycles(c) * (isLarge && columns < 64 ? 1.5 : 1);
  // Groups that share the columns of the last product each do all that comes before it.
  const ProductShape *first = &c->shape->products[0];
  matrix += (s->depthWaves - 1) * productCycles(c) * first->depth /
            (first->depth + c->shape->products[s->productCount - 1].columns);
  double vector = elementwiseCount(c) * cyclesPerElement;
  double loads = loadedBytes(c) / bytesPerCycle;
  double bound = fmax(fmax(matrix, vector), loads);
  double serial = fmax(matrix + vector, loads) + latencyCycles;
  double independent = workgroups * (s->isStaggered ? 2 : 1);
  double issue = cyclesPerGroup * waveCount(s) / GROUP_WAVES;
  return bound + issue + (serial - bound) / (independent * independent);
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
  if (options->ldsBuffers == OPTION_AUTO && waveCount(s) == GROUP_WAVES && !sharesRhs(c->shape, 0))
    s->ldsBuffers = 1;
  // Beside the widest heads there is no room for more.
  if (options->ldsBuffers == OPTION_AUTO && options->pingPong != 1 && s->depthWaves > 1 &&
      !sharesRhs(c->shape, 0) && !fitsLds(c)) {
    s->ldsBuffers = 1;
    s->isStaggered = false;
  }
  return true;
}

bool planWarpgroups(Candidate *c, const Options *options) {
  Schedule *s = &c->schedule;
  const Chip *chip = c->chip;
  // A warpgroup does one thing at a time. Any value but `auto` becomes one that is refused below.
  s->overlap = options->overlap == OVERLAP_AUTO ? OVERLAP_NONE : OVERLAP_VALUES;
  for (int i = 0; i < s->productCount; i++)
    s->products[i].slices = 1;
  if (s->depthWaves > 1 && options->dimWaves == OPTION_AUTO && !needsTwoGroups(c->shape))
    return fail(c->why, "one group of waves holds all of its columns");
  if (!dividesIntoWarpgroups(c) || !chooseBuffering(c, options) || !fitsLds(c))
    return false;
  // What is computed from a result takes its place.
  c->registers = SPARE_REGISTERS + rowRegisters(c);
  for (int i = 0; i < s->productCount; i++)
    c->registers += resultRegisters(c, i);
  int groups = waveCount(s) / GROUP_WAVES;
  int loaded = (c->shape->loadsWords ? resultRegisters(c, 0) : 0) + narrowLoadRegisters(c);
  int available = (int)minOf(chip->waveRegisters + 1, chip->simdRegisters / groups);
  if (c->registers > available)
    return refuseRegisters(c, available);
  int workgroups =
      (int)minOf(chip->unitLdsBytes / (c->ldsBytes + RESERVED_BYTES),
                 chip->simdRegisters / minOf(c->registers + loaded, available) / groups);
  workgroups = (int)minOf(workgroups, MAX_WORKGROUPS);
  s->wavesPerSimd = workgroups * groups;
  s->cycles = estimateWarpgroupCycles(c, workgroups);
  if (c->shape->hasNarrowLoads && c->registers + loaded > available)
    s->cycles *= 1.5; // It may spill.
  s->aloneCycles = estimateWarpgroupCycles(c, 1);
  s->residentWorkgroups = workgroups;
  // It matters only for operands that pass through registers: those go a step ahead if they fit.
  bool hasRoom = c->registers + largestSliceBytes(c) / 4 / threadCount(c) <=
                 chip->simdRegisters / s->wavesPerSimd;
  for (int i = 0; i < s->productCount; i++)
    if (s->products[i].prefetch == OPTION_AUTO)
      s->products[i].prefetch = hasRoom;
  return true;
}
