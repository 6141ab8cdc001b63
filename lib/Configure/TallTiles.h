// Tiles of twice the usual rows, with a unit to themselves. They read k and v half as often, which
// pays only in a launch that still fills the chip, so such a kernel stands beside the usual one.
#ifndef ATTN_CONFIGURE_TALLTILES_H
#define ATTN_CONFIGURE_TALLTILES_H

#include "Configure/Tiling.h"

/// Only plain problems do: any other clause takes registers, or lengthens the softmax.
bool mayHaveTallKernel(const Problem *problem, const Tiling *usual);
/// Gives `tile`, which the search chose, its tall form. False if the chip has none for its heads.
bool growTile(const Problem *problem, const Chip *chip, const Options *options, Tiling *tile);

#endif
