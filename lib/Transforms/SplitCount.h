// How many ways to split the keys of an attention that has no `split_kv`.
#ifndef ATTN_TRANSFORMS_SPLITCOUNT_H
#define ATTN_TRANSFORMS_SPLITCOUNT_H

#include "Configure/Tiling.h"
#include "Ir/Builder.h"

typedef struct SplitCount {
  /// An index: 0 to leave the keys whole, else 2 or more. It is integer arithmetic on the sizes, so
  /// static ones fold to a constant, and a manifest can say it for dynamic ones.
  MlirValue value;
  int most; ///< No sizes give more.
} SplitCount;

SplitCount buildSplitCount(Builder *host, const Problem *problem, const Chip *chip,
                           const Tiling *tiling);

/// For a problem with `dealtPositions`. Both are of type index.
typedef struct DealSize {
  MlirValue extras;   ///< The splits of all sequences, beyond the first of each.
  MlirValue isUneven; ///< 1 if they follow the lengths on the device, and 0 if all have as many.
} DealSize;

DealSize buildDealSize(Builder *host, const Problem *problem, const Chip *chip,
                       const Tiling *tiling, SplitCount count);
/// Whether a kernel that deals out splits could suit some launch.
bool dealsSplits(const Problem *problem, const Options *options);

#endif
