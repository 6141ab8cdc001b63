// Rough figures for a schedule, from its numbers alone. They rank schedules and rule out those that
// would spill; they predict nothing. `attn-compile --tune` compiles and models instead.
#ifndef ATTN_TARGET_ESTIMATE_H
#define ATTN_TARGET_ESTIMATE_H

#include "Target/Schedule.h"

enum {
  SIMDS = 4,
  /// Addresses, statistics and the operands in flight from LDS.
  SPARE_REGISTERS = 54,
  /// Past these, registers hold only matrix operands, and are moved to and fro for anything else.
  VECTOR_REGISTERS = 256,
};

typedef struct Candidate {
  const Chip *chip;
  TileShape tile;
  Schedule schedule;
  int threads, registers, spilled, ldsBytes;
  AttnError *why;
} Candidate;

static inline int sliceBytes(const Candidate *c, ProductRole role) {
  return c->tile.keys * c->tile.widths[role] / c->schedule.slices[role] *
         operandBytes(c->tile.operand);
}

static inline bool exchanges(const Schedule *s) { return s->dimWaves > 1 || s->keyWaves > 1; }

static inline bool canRunScoresAhead(const Candidate *c) {
  return c->schedule.dimWaves == 1 && !c->tile.hasDependentScores;
}

/// What a lane holds of a tile with this many columns, shared by this many waves.
int laneElements(const Candidate *c, int columns, int columnWaves);
int estimateRegisters(const Candidate *c);
Overlap chooseOverlap(Candidate c);
/// Sets the schedule's `cycles` and `wavesPerSimd`.
void estimateCycles(Candidate *c);

#endif
