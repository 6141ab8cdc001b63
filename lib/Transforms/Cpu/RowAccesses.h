// A load or a store whose rows each lie together in memory. A table has the address of each row,
// and that of a spare row for one that is masked, so the loops that use it have no branches.
#ifndef ATTN_TRANSFORMS_CPU_ROWACCESSES_H
#define ATTN_TRANSFORMS_CPU_ROWACCESSES_H

#include "Dialect/Kernel.h"
#include "Transforms/Cpu/Chunks.h"

typedef struct RowAccess {
  MlirValue tile, addresses;
  Values columnMasks;
  MlirValue lastColumn; ///< If present, an i32: the columns after it repeat it.
  bool isCacheBlock;
  /// Of a load that ignores its masked rows: all from this one on are masked.
  MlirValue usedRows;
  /// In bytes, if the rows go on at that stride in the loop's next block.
  MlirValue rowStride;
} RowAccess;

/// Fills the table. Null if the access is of another kind.
const RowAccess *beginRowAccess(Builder *b, const Tiles *tiles, MlirOperation op);

/// Null unless the tile is that of such a load, and was left in memory.
static inline const RowAccess *rowAccessOf(const Tiles *tiles, MlirValue tile) {
  return mapFind(&tiles->inMemory, (Key){.pointer = tile.ptr});
}

MlirValue loadChunk(Builder *b, const Tiles *tiles, const RowAccess *access, Chunk at);
void storeChunk(Builder *b, const Tiles *tiles, const RowAccess *access, Chunk at);

#endif
