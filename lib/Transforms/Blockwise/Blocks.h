// The loops of a tile over the blocks of columns that it can see.
#ifndef ATTN_TRANSFORMS_BLOCKWISE_BLOCKS_H
#define ATTN_TRANSFORMS_BLOCKWISE_BLOCKS_H

#include "Transforms/Blockwise/Tiles.h"

/// Columns from `begin` to `end` are visible to some row of the tile, and those from `commonBegin`
/// to `commonEnd` to all of them.
typedef struct Visible {
  MlirValue begin, commonBegin, commonEnd, end;
} Visible;

/// How far before and after its diagonal a row sees; -1 for no limit.
typedef struct Reach {
  int64_t before, after;
} Reach;

/// Of the columns from `begin` to `end`, for rows with diagonals from `first` to `last`.
Visible findVisible(Builder *b, MlirValue begin, MlirValue end, Reach reach, MlirValue first,
                    MlirValue last);
/// 0 if `to` is not past `from`.
MlirValue distance(Builder *b, MlirValue from, MlirValue to);

/// A tile's row of the lists that `emitBlockLists` makes. Its entries from `bounds[n]` to
/// `bounds[n + 1]` are the numbers of the blocks of part n.
typedef enum ListPart { WHOLE_PART, MIXED_PART, EDGE_PART, LIST_PARTS } ListPart;
typedef struct BlockList {
  MlirValue lists;
  Values row;
  MlirValue bounds[LIST_PARTS + 1];
} BlockList;

/// With a list, blocks start at multiples of `size`. Otherwise they start at `begin`. Those from
/// `wholeBegin` to `wholeEnd` are visible to every row; the others are edges.
typedef struct BlockRange {
  MlirValue begin, wholeBegin, wholeEnd, end;
  int size;
  BlockList list; ///< May be null.
} BlockRange;

BlockRange cutIntoBlocks(Builder *b, Visible columns, int size, bool hasLeadingEdge);

/// Which of geometry's limits may fall inside a block.
typedef enum Edges { NO_EDGES, TRAILING_EDGE, BOTH_EDGES } Edges;

/// Which of a block's `columns` each row sees, given its `diagonal`. Null with NO_EDGES.
MlirValue withinEdges(Builder *b, MlirValue columns, MlirValue end, Reach reach, MlirValue diagonal,
                      Edges edges);

typedef struct Block {
  MlirValue first; ///< Of its columns.
  Edges edges;
  bool isWhole, isMixed; ///< The list of blocks says so.
} Block;

/// Up to three loops. Set the first three fields; fill `loop` after each `beginBlockLoop` that is
/// true.
typedef struct BlockLoops {
  Builder *b;
  BlockRange range;
  Values carried; ///< Before the loops, and after them.
  int nextPart;
  Loop loop;
  Block block;
} BlockLoops;

bool beginBlockLoop(BlockLoops *loops);
static inline void endBlockLoop(BlockLoops *loops, Values next) {
  loops->carried = endFor(&loops->loop, next);
}

#endif
