// Which thread holds which element of a tile. A layout is data: loads, shuffles, LDS addresses and
// swizzles are all derived from it.
#ifndef ATTN_TRANSFORMS_GPU_LAYOUT_H
#define ATTN_TRANSFORMS_GPU_LAYOUT_H

#include "Target/Schedule.h"

#include <stdint.h>

enum { THREAD_BITS = 10 };

/// What each bit of the thread's number adds to a coordinate: 0 or a power of two. Packed four bits
/// to a weight, so that spreads compare and hash as integers.
typedef uint64_t Spread;

int weightOf(Spread spread, int threadBit);
Spread withWeight(Spread spread, int threadBit, int weight);
/// The thread bits that have a weight, and the coordinate bits that they reach.
unsigned threadBitsOf(Spread spread);
int coordinateBitsOf(Spread spread);
int spreadAt(Spread spread, int thread);

/// A coordinate that differs from thread to thread. The offset and the spread share no bit.
typedef struct Coordinate {
  Spread spread;
  int offset;
} Coordinate;

typedef struct Point {
  Coordinate row, column;
} Point;

/// One dimension of a tile. A thread holds `count` coordinates: runs of `run`, `stride` apart.
typedef struct Axis {
  Spread spread;
  int run, stride, count;
} Axis;

/// Deals runs of coordinates out to the threads that `threadBits` tell apart.
Axis dealAxis(int size, int run, unsigned threadBits);
/// The same with the longest run, up to `longest`, that deals out evenly.
Axis dealLongRuns(int size, int longest, unsigned threadBits);
Coordinate coordinateAt(Axis axis, int index);
/// Which of the thread's coordinates this is; -1 if the thread does not hold it.
int indexAlong(Axis axis, Coordinate coordinate);

/// The layout of one product, `accumulator[rows, columns] += left[rows, depth] * right`.
typedef struct ProductLayout {
  Axis depth, columns;
  /// The columns of `right` that a lane supplies, by the index of each instruction's first column.
  Spread operandColumns;
  int laneColumns; ///< Accumulator columns that one instruction gives a lane.
  int laneDepth;   ///< The depth that a lane supplies to one instruction.
} ProductLayout;

typedef struct WorkgroupLayout {
  Axis rows;
  unsigned groupBits;
  ProductLayout products[PRODUCT_COUNT];
} WorkgroupLayout;

WorkgroupLayout layOutWorkgroup(const Chip *chip, const Schedule *schedule, TileShape tile);

#endif
