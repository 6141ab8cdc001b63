#ifndef ATTN_TRANSFORMS_RAISE_AVERAGE_H
#define ATTN_TRANSFORMS_RAISE_AVERAGE_H

#include "Transforms/Raise/Plan.h"

/// The op's output with the mean of v in each empty row, which is what a softmax makes of scores
/// that are all the lowest float. The op must give its LSE.
MlirValue averageEmptyRows(const Plan *plan, Emitter *e, MlirOperation attention);

#endif
