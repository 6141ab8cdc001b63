// Which thread holds which element of a tile. As in Triton's linear layouts, each bit of a thread's
// number adds a power of two to the row or to the column. A thread's registers cover whatever
// coordinates are left, in rising order, so a tile's sizes need not be powers of two.
#ifndef ATTN_LAYOUT_LAYOUT_H
#define ATTN_LAYOUT_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>

enum {
  THREAD_BITS = 10,
  MAX_TILE_SIZE = 1 << 14,  ///< Rows, or columns.
  MAX_VECTOR = 32,          ///< Elements.
  WIDEST_ACCESS_BYTES = 16, ///< Of one lane, to global memory or to LDS.
  GATHERED_ROWS = 16,       ///< That share a table's entry, where a wave looks it up.
};

/// The *weight* that each bit of the thread's number adds to a coordinate: 0 or a power of two.
/// Four bits hold a weight, so that bases compare and hash as integers.
typedef uint64_t Basis;

int weightOf(Basis basis, int threadBit);
Basis withWeight(Basis basis, int threadBit, int weight);
/// The thread bits that have a weight, and the sum of those weights.
unsigned threadBitsOf(Basis basis);
int coordinateBitsOf(Basis basis);
int applyBasis(Basis basis, int thread);

/// A coordinate that differs from thread to thread. The offset has no bit that is a weight.
typedef struct Coordinate {
  Basis basis;
  int offset;
} Coordinate;

typedef struct Point {
  Coordinate row, column;
} Point;

static inline Point transposePoint(Point point) { return (Point){point.column, point.row}; }

/// The first of the aligned group of `count` rows, a power of two, that `row` is in.
Coordinate firstRowOfGroup(Coordinate row, int count);

/// One dimension of a tile.
typedef struct Axis {
  Basis basis;
  int size;
} Axis;

/// The threads that `threadBits` tell apart take `contiguous` coordinates each, in turn.
Axis blockedAxis(int size, int contiguous, unsigned threadBits);
/// The same, with as many contiguous coordinates, up to `most`, as give all threads equal parts.
Axis widestBlockedAxis(int size, int most, unsigned threadBits);
/// The axis for another size. Threads that the size has no room for hold copies.
Axis resizeAxis(Axis axis, int size);

/// How many coordinates a thread holds, and how many of them follow one another, up to `most`.
int countPerThread(Axis axis);
int contiguousPerThread(Axis axis, int most);
Coordinate coordinateAt(Axis axis, int index);
/// Which of the thread's coordinates this is; -1 if the thread does not hold it.
int indexAlong(Axis axis, Coordinate coordinate);

typedef struct Layout {
  Axis rows, columns;
  int vector; ///< So many of a thread's columns are kept, or accessed, as one value.
  /// The true value is the sum, or the maximum, over the threads that differ in these bits.
  unsigned partialBits;
  int equalRows; ///< Aligned groups of so many rows hold one value, which is kept once.
} Layout;

Layout layoutOfAxes(Axis rows, Axis columns);
Layout transposeLayout(Layout layout);
static inline bool haveSameAxes(Layout a, Layout b) {
  return a.rows.basis == b.rows.basis && a.columns.basis == b.columns.basis;
}

#endif
