#include "Configure/Warpgroups.h"

#include "Support/Error.h"

#include <math.h>

enum {
  GROUP_WAVES = 4,   ///< One on each SIMD.
  MAX_COLUMNS = 256, ///< Of one instruction.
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
         fail(c->why, "%d waves cannot share a block of %d by %d evenly", c->schedule.rowWaves,
              rows, columns);
}

bool dividesIntoWarpgroups(const Candidate *c) {
  const Schedule *s = &c->schedule;
  for (int i = 0; i < s->productCount; i++) {
    const ProductShape *p = &c->shape->products[i];
    if (waveCount(s) != s->rowWaves || s->rowWaves % GROUP_WAVES != 0 ||
        p->rows % (s->rowWaves * s->op->shape->rows) != 0)
      return fail(c->why,
                  "its waves must come in fours, all along rows, with a multiple of %d rows each",
                  s->op->shape->rows);
    if (p->columns > MAX_COLUMNS)
      return fail(c->why, "%s must be at most %d", p->names[1] ? p->names[1] : "a product's width",
                  MAX_COLUMNS);
    if (s->products[i].slices != 1 || !isCutBy(p, rhsColumns(p)) ||
        rhsColumns(p) != rhsColumns(&c->shape->products[p->firstReader]))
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
  return usesWarpgroups(s) && s->rowWaves >= 2 * GROUP_WAVES && s->ldsBuffers == 2 &&
         canStagger(c->shape);
}

/// A group of waves does one thing at a time, so only other groups overlap with it. The constants
/// are fitted to the order in which an H100 ranked the tiles of `make bench-cuda`.
static double estimateWarpgroupCycles(const Candidate *c, int workgroups) {
  const double cyclesPerElement = 0.09, bytesPerCycle = 32;
  const double cyclesPerGroup = 40, latencyCycles = 300;
  const Schedule *s = &c->schedule;
  // Fitted to the backward, whose operands are shared: a narrow product reads LDS for longer than
  // it multiplies.
  int columns = c->shape->products[0].columns;
  double matrix = productCycles(c) * (sharesRhs(c->shape, 0) && columns < 64 ? 1.5 : 1);
  double vector = elementwiseCount(c) * cyclesPerElement;
  double loads = loadedBytes(c) / bytesPerCycle;
  double bound = fmax(fmax(matrix, vector), loads);
  double serial = fmax(matrix + vector, loads) + latencyCycles;
  double independent = workgroups * (s->isStaggered ? 2 : 1);
  double issue = cyclesPerGroup * s->rowWaves / GROUP_WAVES;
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
  if (options->ldsBuffers == OPTION_AUTO && s->rowWaves == GROUP_WAVES && !sharesRhs(c->shape, 0))
    s->ldsBuffers = 1;
  return true;
}

bool planWarpgroups(Candidate *c, const Options *options) {
  Schedule *s = &c->schedule;
  const Chip *chip = c->chip;
  // A warpgroup does one thing at a time. Any value but `auto` becomes one that is refused below.
  s->overlap = options->overlap == OVERLAP_AUTO ? OVERLAP_NONE : OVERLAP_VALUES;
  for (int i = 0; i < s->productCount; i++)
    s->products[i].slices = 1;
  if (!dividesIntoWarpgroups(c) || !chooseBuffering(c, options) || !fitsLds(c))
    return false;
  // What is computed from a result takes its place.
  c->registers = SPARE_REGISTERS + rowRegisters(c);
  for (int i = 0; i < s->productCount; i++)
    c->registers += resultRegisters(c, i);
  int groups = s->rowWaves / GROUP_WAVES;
  int loaded = c->shape->loadsWords ? resultRegisters(c, 0) : 0;
  int available = (int)minOf(chip->waveRegisters + 1, chip->simdRegisters / groups);
  if (c->registers > available)
    return refuseRegisters(c, available);
  int workgroups =
      (int)minOf(chip->unitLdsBytes / (c->ldsBytes + RESERVED_BYTES),
                 chip->simdRegisters / minOf(c->registers + loaded, available) / groups);
  workgroups = (int)minOf(workgroups, MAX_WORKGROUPS);
  s->wavesPerSimd = workgroups * groups;
  s->cycles = estimateWarpgroupCycles(c, workgroups);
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
