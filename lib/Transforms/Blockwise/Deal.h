// Splits that follow the lengths on the device. Each sequence has the work items of its first
// split. A fixed number of *extra* ones is dealt out among the sequences, in proportion to their
// keys.
#ifndef ATTN_TRANSFORMS_BLOCKWISE_DEAL_H
#define ATTN_TRANSFORMS_BLOCKWISE_DEAL_H

#include "Transforms/Blockwise/Sequence.h"
#include "Transforms/SplitCount.h"

typedef struct Deal {
  const Problem *problem;
  /// Sequences with more queries are not split. If `skipsLonger`, they are left to another kernel.
  int64_t positions;
  bool skipsLonger;
  MlirValue firsts; ///< For each sequence, and for the end, the extras before it.
  MlirValue owners; ///< For each extra, its sequence.
  /// As index, on the host. Both are 0 in a launch that does not deal.
  MlirValue dealtSequences, extras;
  MlirValue batchSize; ///< For kernels, which would repeat the arithmetic of `dealtSequences`.
  MlirValue workspace; ///< [slot, position, head, feature]
} Deal;

/// Allocates the tables and the workspace, and emits the kernel that fills the tables.
Deal beginDeal(Builder *host, const Problem *problem, const Tiling *tiling, MlirValue extras);
void endDeal(Builder *host, const Deal *deal);

/// A sequence's splits, and its slots in the workspace, which is used only if there are several.
typedef struct Hand {
  MlirValue splits, firstSlot;
} Hand;

Hand handOf(Builder *b, const Deal *deal, const Sequence *sequence);
/// How many extras a sequence was dealt, as i32.
MlirValue extrasOf(Builder *b, const Deal *deal, MlirValue batch);
/// How many extras have a sequence, as i32.
MlirValue usedExtras(Builder *b, const Deal *deal);
Dimensions slotDimensions(void);

/// The body is reached only by work items that have rows.
SequenceGrid beginDealtGrid(Builder *host, const Deal *deal, int rows, Hand *hand);

#endif
