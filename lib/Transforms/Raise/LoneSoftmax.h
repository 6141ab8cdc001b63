// Raising a softmax by itself, whatever comes before and after it.
#ifndef ATTN_TRANSFORMS_RAISE_LONESOFTMAX_H
#define ATTN_TRANSFORMS_RAISE_LONESOFTMAX_H

#include "Transforms/Raise/Plan.h"

/// Returns the new `attn.softmax`, or null. `suspects` is as for `rewriteAttention`.
MlirOperation raiseLoneSoftmax(Arena *arena, Goal goal, Map *suspects, Miss *nearest);
/// Whether that would succeed.
bool isLoneSoftmax(Arena *arena, Goal goal);

#endif
