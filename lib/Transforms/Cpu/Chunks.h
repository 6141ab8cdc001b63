// On a CPU a tile is never one value. It is stored in a buffer, or left in memory, or computed from
// its operands wherever it is needed, a chunk of a few neighbouring elements at a time.
#ifndef ATTN_TRANSFORMS_CPU_CHUNKS_H
#define ATTN_TRANSFORMS_CPU_CHUNKS_H

#include "Ir/Arithmetic.h"
#include "Ir/Map.h"
#include "Target/Cpu.h"

/// What is known of the tiles that were lowered so far.
typedef struct Tiles {
  const Cpu *cpu;
  Map buffers;  ///< Of those that are stored.
  Map inMemory; ///< The RowAccess of those that are read where they lie.
  Map liveRows; ///< Of tiles, and of store ops; see LiveRows.h.
} Tiles;

/// `lanes` elements from (`row`, `column`) on. They run along a row, or down a lone column.
typedef struct Chunk {
  MlirValue row, column;
  int64_t lanes;
  bool runsDown;
} Chunk;

/// A scalar counts as 1x1, and a vector of rank 1 as one row.
typedef struct Extent {
  int64_t rows, columns;
  MlirValue liveRows; ///< If present, loops stop there.
} Extent;

static inline bool isVector(MlirValue value) { return mlirTypeIsAVector(typeOf(value)); }
Extent extentOf(MlirValue value);
Extent liveExtentOf(const Tiles *tiles, MlirValue tile);

/// A loop over `count` elements, or no loop if one step covers them. Ended by `endSweep`.
typedef struct Sweep {
  Loop loop;
  Builder body;
  MlirValue index;
  Values carried;
} Sweep;

Sweep beginSweep(Builder *b, int64_t count, int64_t step, Values initial);
/// Over the first `part` of them, or over all if that is null.
Sweep beginPartialSweep(Builder *b, int64_t count, MlirValue part, int64_t step, Values initial);
Sweep beginSweepBetween(Builder *b, MlirValue begin, MlirValue end, int64_t step, Values initial);
Values endSweep(Sweep *sweep, Values next);

/// Loops over all the chunks of a tile. Ended by `endChunks`.
typedef struct Chunks {
  Sweep rows, columns;
  Builder body;
  Chunk at;
} Chunks;

Chunks beginChunks(Builder *b, Extent extent, int64_t maxLanes);
void endChunks(Chunks *chunks);

/// On the allocation of a tile's buffer.
#define SCRATCH_ATTRIBUTE "attn.scratch"
enum { CACHE_LINE_BYTES = 64 };

/// A row-major buffer on the heap, which lives as long as the work item or the function around `b`.
MlirValue allocateBuffer(const Builder *b, Extent extent, MlirType element);

/// A chunk of one lane is a scalar. A scalar that is written is broadcast.
MlirValue readChunk(Builder *b, MlirValue buffer, MlirType element, Chunk at);
void writeChunk(Builder *b, MlirValue chunk, MlirValue buffer, Chunk at);
MlirType chunkType(MlirType element, int64_t lanes);
MlirValue laneOf(Builder *b, MlirValue chunk, int64_t lane);
/// A vector that counts up from `first`.
MlirValue numberLanes(Builder *b, MlirValue first, int64_t lanes, MlirType element);

/// Whether `evaluate` can compute the op's results from its operands.
bool isComputedOnDemand(MlirOperation op);
/// Whether it can only do that for one element at a time.
bool scatters(MlirOperation op);

/// A chunk of `tile`, or a scalar if its lanes are all alike.
MlirValue evaluate(Builder *b, const Tiles *tiles, MlirValue tile, Chunk at);
/// Where all of them hold; null if there are none.
MlirValue evaluateMasks(Builder *b, const Tiles *tiles, Values masks, Chunk at);
/// With the rows that are live in `owner`, which the buffer is for.
void fillBuffer(Builder *b, const Tiles *tiles, MlirValue tile, MlirValue buffer, MlirValue owner);

#endif
