// Evaluates blockwise values for one thread, on demand. Each element is emitted once, in the block
// that stands for the one where its value is defined.
#ifndef ATTN_TRANSFORMS_GPU_ELEMENTS_H
#define ATTN_TRANSFORMS_GPU_ELEMENTS_H

#include "Transforms/Gpu/Lowering.h"

MlirValue elementAt(Frame *frame, MlirValue value, Point point);
MlirValue scalarOf(Frame *frame, MlirValue value);
/// `count` consecutive columns of a row, from a column that is a multiple of `count`.
MlirValue packAt(Frame *frame, MlirValue value, Point point, int count);
/// `count` of the thread's columns along `axis`, from its `first`.
MlirValue packAlong(Frame *frame, MlirValue value, Coordinate row, Axis axis, int first, int count);

/// Looks through broadcasts and shape casts, and moves `point` along.
MlirValue stripReshapes(MlirValue value, Point *point);
static inline int rowsOf(MlirValue value) { return rankOf(value) > 0 ? (int)dimOf(value, 0) : 1; }
static inline int columnsOf(MlirValue value) {
  return rankOf(value) > 1 ? (int)dimOf(value, 1) : 1;
}

enum { MAX_ADDENDS = 4 };

/// An index of the form `row or column number + scalars`.
typedef struct Ramp {
  bool isAlongRows;
  int length;
  int addendCount;
  MlirValue addends[MAX_ADDENDS];
} Ramp;

bool matchRamp(MlirValue index, Ramp *ramp);
/// The sum of the ramp's scalars.
MlirValue rampStart(Frame *frame, const Ramp *ramp);
/// Matches `ramp < limit`, where the limit is a scalar.
bool matchRampBelow(MlirValue condition, Ramp *ramp, MlirValue *limit);

/// The layouts that a value has, or will have, from the products that it is computed from.
Axis rowAxisOf(Frame *frame, MlirValue value);
Axis columnAxisOf(Frame *frame, MlirValue value, int *packLength);
/// What loops and branches pass on to one of their arguments or results; none for other values.
Values incomingValues(const Builder *b, MlirValue value);

#endif
