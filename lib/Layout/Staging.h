// How a workgroup loads an operand and writes it to LDS, and how the operand lies there.
#ifndef ATTN_LAYOUT_STAGING_H
#define ATTN_LAYOUT_STAGING_H

#include "Layout/MatrixLayout.h"

typedef struct StagedTile {
  int rows, columns; ///< Of one slice.
  int elementBytes;
  int loadedBytes; ///< Of an element in global memory, before any conversion.
  /// Each wave takes rows that follow one another, so that it needs few entries of a table.
  bool keepsRowsByWave;
  /// If not 0, memory has only so many columns together, and then the same ones of the next row.
  int columnRun;
  bool gathersColumns; ///< The table is for the columns, so it is those that a wave keeps.
  bool mayPad;
} StagedTile;

/// A product that has the tile as its right operand.
typedef struct TileReader {
  MatrixLayout layout;
  bool isRhsTransposed;
  Swizzle swizzle; ///< The answer. Readers that get the same one can share a buffer.
} TileReader;

/// Returns the layout in which threads load the tile and write it.
Layout layOutStaging(const Chip *chip, int threads, StagedTile tile, TileReader *readers,
                     int readerCount);
/// The same for a tile that lies as `panelSwizzle` says.
Layout layOutPanelStaging(int threads, StagedTile tile, const Swizzle *swizzle);

/// The elements in each of a thread's writes. With a transposed buffer they are rows of the tile.
int ldsWriteLength(Layout layout, const Swizzle *swizzle);

#endif
