// Rough figures for a schedule, from its numbers alone. They rank schedules and rule out those that
// would spill; they predict nothing. `attn-compile --tune` compiles and models instead.
#ifndef ATTN_CONFIGURE_ESTIMATE_H
#define ATTN_CONFIGURE_ESTIMATE_H

#include "Configure/Schedule.h"

/// Past these, registers hold only matrix operands, and are moved to and fro for anything else.
enum { VECTOR_REGISTERS = 256 };
/// Two 16-byte reads ahead, which do not cover LDS's latency.
enum { FEWEST_READ_REGISTERS = 8 };

typedef struct Candidate {
  const Chip *chip;
  const KernelShape *shape;
  Schedule schedule;
  int registers, spilled, ldsBytes;
  AttnError *why;
  /// It has a unit to itself, with one wave on each SIMD, and hides its waits by working further
  /// ahead in the registers and the LDS that others would take.
  bool isAlone;
} Candidate;

static inline int threadCount(const Candidate *c) {
  return waveCount(&c->schedule) * c->chip->waveSize;
}

static inline const MatrixOp *productOp(const Candidate *c, int product) {
  return c->shape->products[product].isInteger ? c->schedule.integerOp : c->schedule.op;
}

static inline bool needsExchange(const Schedule *s) {
  return s->depthWaves > 1 || s->columnWaves > 1;
}

static inline bool canOverlapBoth(const Candidate *c) {
  return c->schedule.depthWaves == 1 && canRunAhead(c->shape);
}

int deepestPrefetch(const Schedule *schedule);
int sliceBytes(const Candidate *c, int product);
int largestSliceBytes(const Candidate *c);
/// Of all the right operands of one iteration.
int loadedBytes(const Candidate *c);
/// What a lane holds of a product's result.
int resultRegisters(const Candidate *c, int product);
/// What it holds of the loaded rows.
int rowRegisters(const Candidate *c);
/// For loads of single elements, and for the further tiles beside the scores.
int furtherRegisters(const Candidate *c);

/// Sets `ldsBytes` to what `attn-allocate-lds` will need.
bool fitsLds(Candidate *c);
int estimateRegisters(const Candidate *c);
/// Whether it has the shape for `isAlone`: four waves along the rows of two products, which are so
/// wide that the left operand must go to the accumulation registers.
bool mayRunAlone(const Candidate *c);
bool refuseRegisters(const Candidate *c, int available);

/// The cycles of a unit's matrix cores for one iteration, and the elements that pass through the
/// arithmetic between its products.
double productCycles(const Candidate *c);
double elementwiseCount(const Candidate *c);
Overlap chooseOverlap(Candidate c);
/// Sets the schedule's `cycles` and `wavesPerSimd`.
void estimateCycles(Candidate *c);

#endif
