// Ops of dialects that are not registered. They may lie around an attention, but cannot be run.
#ifndef ATTN_DRIVER_UNKNOWNOPS_H
#define ATTN_DRIVER_UNKNOWNOPS_H

#include "Ir/Ir.h"

/// The first, or null.
MlirOperation findUnknownOp(Arena *arena, MlirOperation root);

/// Erases the functions that `entry` does not call. `symbol-dce` gives up at an unknown op's
/// region.
void eraseUncalledFunctions(Arena *arena, MlirOperation module, MlirOperation entry);

#endif
