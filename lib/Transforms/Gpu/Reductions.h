// Row reductions, and values that are still spread over lanes or waves as partial results.
//
// A sum that a loop carries stays partial until something after the loop needs it, so the key loop
// has no cross-lane step for it. The same goes for the output when waves share the keys.
#ifndef ATTN_TRANSFORMS_GPU_REDUCTIONS_H
#define ATTN_TRANSFORMS_GPU_REDUCTIONS_H

#include "Transforms/Gpu/Lowering.h"

/// Does nothing if it has been lowered.
void lowerReduction(Frame *frame, MlirOperation reduction);
bool hasKind(const Builder *b, MlirOperation op, const char *kind);
bool isRowSum(const Builder *b, MlirOperation op);
/// `attn.any`, over the rows of the thread's wave.
MlirValue anyRowHolds(Frame *frame, MlirValue condition);

/// `count` of a bound tile's true elements, consecutive in the thread, from `point`.
MlirValue readTile(Frame *frame, MlirValue value, Tile *tile, Point point, int count);
/// Reduces a tile across waves now, through LDS.
void completeAcrossWaves(Frame *frame, Tile *tile);

/// The thread bits over which `value` is best left as a partial sum.
unsigned partialBitsOf(Frame *frame, MlirValue value);
/// The thread's shares of `value`, with the layout and the partial bits of `like`.
void fillShares(Frame *frame, MlirValue value, const Tile *like, MlirValue *packs);

#endif
