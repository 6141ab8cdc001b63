// Erasing what a raised attention has left without a use.
#ifndef ATTN_TRANSFORMS_RAISE_ERASE_H
#define ATTN_TRANSFORMS_RAISE_ERASE_H

#include "Ir/Ir.h"
#include "Ir/Map.h"

/// Erases those of `suspects` that are unused, or only asked for their sizes, and likewise what
/// they used. Adds them to `erased`.
void eraseUnused(Arena *arena, MlirOperation root, Map *suspects, Map *erased);

#endif
