// What can be proved of index tiles: enough to keep accesses wide and addresses scalar.
#ifndef ATTN_TRANSFORMS_GPU_INDICES_H
#define ATTN_TRANSFORMS_GPU_INDICES_H

#include "Transforms/Gpu/Lowering.h"

static inline int rowsOf(MlirValue value) { return rankOf(value) > 0 ? (int)dimOf(value, 0) : 1; }
static inline int columnsOf(MlirValue value) {
  return rankOf(value) > 1 ? (int)dimOf(value, 1) : 1;
}

/// Looks through broadcasts and shape casts, and moves `point` along.
MlirValue stripReshapes(MlirValue value, Point *point);

enum { MAX_ADDENDS = 4 };

/// An index of the form `row or column number + scalars`.
typedef struct Ramp {
  bool isAlongRows;
  int length;
  int addendCount;
  MlirValue addends[MAX_ADDENDS];
} Ramp;

bool matchRamp(MlirValue index, Ramp *ramp);
/// Matches `ramp < limit`, where the limit is a scalar.
bool matchRampBelow(MlirValue condition, Ramp *ramp, MlirValue *limit);
IntPredicate predicateOf(MlirOperation compare);

/// A power of two, at most `limit`, that divides a scalar, or the start of a ramp.
int64_t knownFactor(MlirValue value, int64_t limit);
int64_t knownFactorOfStart(const Ramp *ramp, int64_t limit);

/// The first of the rows that provably hold the same value as `row`. A page number, say, is the
/// same for sixteen keys if pages and blocks both start at multiples of sixteen.
Coordinate firstEqualRow(MlirValue value, Coordinate row);
/// Whether all lanes of a wave have the same element of `value` at `row`.
bool isWaveUniform(const Lowering *lowering, MlirValue value, Coordinate row);

#endif
