// A work item whose rows are queries: which rows it serves, and which keys they can see.
#ifndef ATTN_TRANSFORMS_BLOCKWISE_WORKITEM_H
#define ATTN_TRANSFORMS_BLOCKWISE_WORKITEM_H

#include "Analysis/Guards.h"
#include "Configure/Tiling.h"
#include "Transforms/Blockwise/Blocks.h"
#include "Transforms/Blockwise/Deal.h"
#include "Transforms/Blockwise/Scores.h"

/// The rows of a tile. Query heads that share a KV head take turns: row = position * group + head.
typedef struct Rows {
  MlirValue head;     ///< Mx1, or a scalar when no heads share.
  MlirValue position; ///< Mx1. Rows past the sequence's end repeat its last position.
  MlirValue diagonal; ///< Mx1: the key that `position` is aligned with.
  MlirValue isLive;   ///< Null, or false past the sequence's end.
  MlirValue storedPosition, isStored;
} Rows;

typedef struct WorkItem {
  const Problem *problem;
  const Tiling *tiling;
  Kernel kernel;
  MlirValue kvHead;
  MlirValue split, splits; ///< Which, and of how many. Null unless the keys may be split.
  MlirValue hasKeys;       ///< False if k has no positions at all.
  Sequence sequence;
  Rows rows;
  BlockRange keys;
  MlirValue firstVisible; ///< Null where it is `keys.begin`, so that loads need no lower bound.
} WorkItem;

/// Creates the kernel's parallel loop and the geometry at the top of its body. `splits` is an
/// index of 1 or more, or null.
WorkItem beginWorkItem(Builder *host, const Problem *problem, const Tiling *tiling, Guards guards,
                       MlirValue splits);

/// The same, with the splits that the deal gives each sequence.
WorkItem beginDealtWorkItem(Builder *host, const Deal *deal, const Tiling *tiling, Guards guards,
                            Hand *hand);

/// The geometry alone, for a kernel that has its own grid.
WorkItem workItemAt(Builder *b, const Problem *problem, const Tiling *tiling, Sequence sequence,
                    MlirValue kvHead);

/// Where the item's rows are in q, out or the LSE.
Place placeOfRows(Builder *b, const WorkItem *item);
/// Where these keys are in k and v. With a block table, that is one more gather.
Place placeOfKeys(Builder *b, const WorkItem *item, MlirValue keys);
/// Which of them are not padding.
MlirValue keysExist(Builder *b, const WorkItem *item, MlirValue keys);
/// A block of k or v, in the type that is multiplied.
MlirValue loadKeyBlock(Builder *b, const WorkItem *item, MlirValue cache, Features columns,
                       MlirValue firstKey);
ScorePlace placeOfScores(Builder *b, const WorkItem *item, Block block);

#endif
