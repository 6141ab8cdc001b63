// Evaluates blockwise values for one thread, on demand. Each element is emitted once, in the block
// that stands for the one where its value is defined.
#ifndef ATTN_TRANSFORMS_GPU_ELEMENTS_H
#define ATTN_TRANSFORMS_GPU_ELEMENTS_H

#include "Transforms/Gpu/Indices.h"

MlirValue elementAt(Frame *frame, MlirValue value, Point point);
MlirValue scalarOf(Frame *frame, MlirValue value);
/// `count` consecutive columns of a row, from a column that is a multiple of `count`.
MlirValue packAt(Frame *frame, MlirValue value, Point point, int count);
/// `count` of the thread's columns along `axis`, from its `first`.
MlirValue packAlong(Frame *frame, MlirValue value, Coordinate row, Axis axis, int first, int count);

/// The sum of the ramp's scalars.
MlirValue rampStart(Frame *frame, const Ramp *ramp);

/// The layouts that a value has, or will have, from the products that it is computed from.
Axis rowAxisOf(Frame *frame, MlirValue value);
Axis columnAxisOf(Frame *frame, MlirValue value, int *packLength);
/// What loops and branches pass on to one of their arguments or results; none for other values.
Values incomingValues(const Builder *b, MlirValue value);

#endif
