// The sequence that a work item belongs to, and the grid whose items are tiles of sequences.
#ifndef ATTN_TRANSFORMS_BLOCKWISE_SEQUENCE_H
#define ATTN_TRANSFORMS_BLOCKWISE_SEQUENCE_H

#include "Dialect/BuildOps.h"
#include "Transforms/Blockwise/Tiles.h"

/// All are i32 scalars, clamped to what memory holds.
typedef struct Sequence {
  MlirValue batch;
  MlirValue exists;               ///< Null, or false for the tokens after the last packed sequence.
  MlirValue firstQuery, firstKey; ///< Where it starts in a packed tensor; otherwise 0.
  MlirValue storedRows, storedKeys; ///< Its positions in q and in k, padding included.
  MlirValue qLength, kvStart, kvLength;
  MlirValue lastPage, lastEntry, hasTable; ///< Null without a block table.
  Coordinates origin;                      ///< All 0 without the clause.
  MlirValue tile;                          ///< Which of the sequence's tiles this is.
} Sequence;

/// A tile is so many of the query rows that a KV head serves, or so many of its keys.
typedef struct TileKind {
  int size;
  bool hasKeys;
} TileKind;

/// A kernel with a work item for each split, sequence, KV head and tile.
typedef struct SequenceGrid {
  Kernel kernel;
  MlirValue split, kvHead;
  Sequence sequence;
} SequenceGrid;

/// The sizes of that grid, without the splits.
Values countTiles(Builder *host, const Problem *problem, TileKind kind);
/// `splits` is an index of 1 or more, or null.
SequenceGrid beginSequenceGrid(Builder *host, const Problem *problem, TileKind kind,
                               MlirValue splits);
/// Which sequence a tile of a packed grid is in, and which of its tiles it is.
typedef struct TilePlace {
  MlirValue batch, tile;
} TilePlace;

TilePlace findPackedTile(Builder *b, const Problem *problem, TileKind kind,
                         const ProblemSizes *sizes, MlirValue tile);
/// Whether the sequence reaches into its tile of so many query rows.
MlirValue hasRows(Builder *b, const Problem *problem, const Sequence *sequence, int rows);
/// The tokens after the last packed sequence count as one more, of queries that have no keys.
Sequence sequenceAt(Builder *b, const Problem *problem, const ProblemSizes *sizes, MlirValue batch,
                    MlirValue tile);

static inline int64_t groupSize(const Problem *problem) {
  return problem->nHead / problem->nKvHead;
}
/// The key, of this op's own, that a query's position is aligned with.
MlirValue diagonalOf(Builder *b, const Problem *problem, const Sequence *sequence,
                     MlirValue position);
/// Loads `table[sequence.batch, rest...]`, or 0 for the tokens after the last packed sequence.
MlirValue loadPerSequence(Builder *b, const Sequence *sequence, MlirValue table, Values rest);

#endif
