// A *stream* is a product's right operand that a loop can fetch before the iteration that needs it.
// Once scheduled it is ops in their places, and not an op with a region, since their order among
// the products is the schedule that one edits.
#ifndef ATTN_ANALYSIS_STREAMS_H
#define ATTN_ANALYSIS_STREAMS_H

#include "Dialect/Kernel.h"

/// Whether any thread can compute an element of the op's result from those of its operands.
bool needsOnlyOperands(MlirOperation op);
/// Whether `loop` computes `value` from nothing but its index and what it does not change.
bool canFetchAhead(Arena *arena, MlirOperation kernel, MlirOperation loop, MlirValue value);
/// Whether `contract` lies directly in a loop that computes its right operand so.
bool canStream(Arena *arena, MlirOperation kernel, MlirOperation contract);
/// Whether any thread can compute any element of `value`: it comes from no tile of fixed layout.
bool hasFreeLayout(Arena *arena, MlirValue value);

/// The load whose elements `tile` converts, one for one, in the block of `tile`; or null.
MlirOperation findDataLoad(Arena *arena, MlirValue tile);
/// The load in its block that the addresses of `load` wait for, such as a block table's; or null.
/// It gives a scalar or a column, with an entry for each row of `load` or for each column.
MlirOperation findIndexLoad(Arena *arena, MlirOperation load);

/// Whether it is the latter.
bool gathersColumns(Arena *arena, MlirOperation load);

/// The rows of floats that are loaded before `contract`, in its block, and have an element for each
/// of its columns.
Ops findRowLoads(Arena *arena, MlirOperation contract);

/// The other loads of its loop that have an element for each of its columns, and for each of its
/// rows or all, such as a mask's. They feed no right operand, and may move to the top of the
/// iteration.
Ops findElementLoads(Arena *arena, MlirOperation kernel, MlirOperation contract);

/// Whether two loops compute a value from their indices in the same way.
bool computeAlike(Arena *arena, MlirOperation loop, MlirValue value, MlirOperation otherLoop,
                  MlirValue other);

#endif
