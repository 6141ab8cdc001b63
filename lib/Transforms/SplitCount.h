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

/// For the CPU. It does not know the number of threads, since the bits would then depend on that.
SplitCount buildCpuSplitCount(Builder *host, const Problem *problem, const Tiling *tiling);
SplitCount buildSplitCount(Builder *host, const Problem *problem, const Chip *chip,
                           const Tiling *tiling);

// More arithmetic on the sizes, of type index.

/// 1 if the launch's splits follow the lengths on the device, and otherwise 0.
MlirValue buildDeals(Builder *host, const Problem *problem, const Chip *chip,
                     const Options *options);
/// 1 if the decodes of a mixed batch get their own kernel, whose splits always do.
MlirValue buildSeparatesDecodes(Builder *host, const Problem *problem, const Chip *chip,
                                const Tiling *prefills);
/// The splits that there are to deal, beyond the first of each sequence.
MlirValue buildExtras(Builder *host, const Problem *problem, const Chip *chip, const Tiling *tiling,
                      SplitCount count);
/// 1 if the launch is one for the tall tile, and else 0.
MlirValue buildRunsTall(Builder *host, const Problem *problem, const Chip *chip,
                        const Tiling *tall);

#endif
