// The state of distributing one blockwise kernel over a workgroup.
//
// Products, reductions and the values that loops and branches carry have a fixed layout, and are
// held as a Tile. Everything else is computed on demand, one element at a time, in whichever layout
// asks for it (Elements.h). So an index or a mask never has to change its layout.
#ifndef ATTN_TRANSFORMS_GPU_LOWERING_H
#define ATTN_TRANSFORMS_GPU_LOWERING_H

#include "Support/Map.h"
#include "Transforms/Gpu/Instructions.h"
#include "Transforms/Gpu/Layout.h"

typedef struct Lowering {
  Arena *arena;
  const Chip *chip;
  const Instructions *instructions;
  Options options;
  MlirOperation forall;
  const char *name;
  Builder module; ///< In the gpu.module, before the kernel.

  TileShape tile;
  Schedule schedule; ///< Its `op` is null if the kernel has no product.
  WorkgroupLayout layout;
  int threads;

  struct Frame *root;
  MlirValue thread;
  struct Signature *signature;
  struct LdsBuffer *ldsBuffers;
  struct LdsBuffer *exchangeBuffer, *queryBuffer;
  struct SliceBuffers *sliceBuffers;
  bool isSkewed; ///< Half of the waves are one barrier behind.
  bool hasFailed;
} Lowering;

/// One evaluation of a block of blockwise IR. A loop's body gets one for the running iteration, and
/// others for the later iterations that it prefetches for.
typedef struct Frame {
  Lowering *lowering;
  struct Frame *parent;
  MlirBlock source;
  /// While a nested op is being filled this points before it, so what is invariant stays outside.
  Builder b;
  Map known;
} Frame;

/// What a thread holds of a tile.
typedef struct Tile {
  Axis rows, columns;
  int packLength;
  MlirValue *packs; ///< Row by row.
  /// The true value is the sum, or the maximum, over the threads that differ in these bits.
  unsigned partialBits;
  bool isMaximum;
  struct Tile *completed; ///< Once it has been reduced across waves.
} Tile;

Frame *newFrame(Frame *parent, MlirBlock source, Builder b);
/// The frame that evaluates the block where `value` is defined; the root for the host's values.
Frame *homeOf(Frame *frame, MlirValue value);

/// Reports the first failure. Lowering goes on with dummy values, and the kernel is then discarded.
void refuse(Lowering *lowering, MlirOperation op, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/// The thread's part of a coordinate, and the whole of it, as i32.
MlirValue spreadValue(Lowering *lowering, Spread spread);
MlirValue coordinateValue(Lowering *lowering, Coordinate coordinate);
/// Whether none of these bits is set in the thread's number.
MlirValue isFirstThread(Lowering *lowering, unsigned threadBits);

Tile *newTile(Lowering *lowering, Axis rows, Axis columns, int packLength);
static inline int packCount(const Tile *tile) {
  return tile->rows.count * tile->columns.count / tile->packLength;
}
/// Where the first element of one of the tile's packs is.
Point pointOfPack(const Tile *tile, int pack);
void bindTile(Frame *frame, MlirValue value, Tile *tile);
Tile *boundTile(Frame *frame, MlirValue value);

// What a frame remembers of a value: by point, and by the length of the pack that starts there.
MlirValue recall(const Frame *frame, MlirValue value, Point point, int count);
MlirValue remember(Frame *frame, MlirValue value, Point point, int count, MlirValue result);
void bindScalar(Frame *frame, MlirValue value, MlirValue scalar);

#endif
