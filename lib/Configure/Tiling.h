// The choices that blockwise IR fixes: tile sizes and the operands' type.
#ifndef ATTN_CONFIGURE_TILING_H
#define ATTN_CONFIGURE_TILING_H

#include "Configure/Config.h"
#include "Dialect/Problem.h"

/// The kernels with products that attention ops become.
typedef enum KernelKind {
  FORWARD_KERNEL,
  QUERY_GRADIENT_KERNEL,
  KEY_GRADIENT_KERNEL,
  BIAS_GRADIENT_KERNEL,
  TABLE_GRADIENT_KERNEL, ///< There are two, with one tiling.
  DECODE_KERNEL,         ///< Beside the forward kernel of a packed, paged batch, for its shortest
                         ///< sequences.
  TALL_KERNEL,           ///< Beside the forward kernel, for launches that fill the chip.
  NARROW_KERNEL,         ///< Before the forward kernel, with an instruction that has narrow sums.
  KERNEL_KINDS
} KernelKind;

/// False for NARROW_KERNEL, which depends on the chip too: see `findNarrowTiling`.
bool hasKernel(const Problem *problem, KernelKind kind);
/// The problem as that kernel has it.
Problem decodesOf(const Problem *problem);
/// The most queries of a sequence, if they are so few that its splits can follow its length on the
/// device; or else 0.
int64_t dealtPositions(const Problem *problem);
/// The attribute of the op that holds that kernel's config.
const char *configNameOf(KernelKind kind);

typedef struct Tiling {
  KernelKind kind;
  /// Of a tile, and of a block. In the kernel for dk and dv, those are keys, and these queries.
  int rows, keys;
  int headWidth, valueWidth; ///< `d_head` and `d_value`, padded. Or a part of the latter.
  MlirType operandType;      ///< Of all products.
  Gather gather;
  Schedule schedule; ///< If there is a chip.
  /// A row's bits do not depend on its batch. Blocks then start at multiples of `keys`, and the
  /// kernel must keep the schedule's instruction and waves.
  bool isBatchInvariant;
  bool isLastResort;    ///< It is scheduled like a tile that cannot change, so it may spill.
  bool hasValuesInKeys; ///< The block of values is a slice of that of k, as in a latent cache.
  bool hasIntegerDots;  ///< q and k are i8, which the GPU's passes will multiply as they are.
} Tiling;

/// Whether a backward's block is too large for LDS, so that each product that takes it loads it.
bool readsTwice(const Tiling *tiling);
bool isBatchInvariant(const Problem *problem, const Options *options);
/// Whether the compiler makes a block map for an op that has none.
bool mapsBlocks(const Problem *problem, const Options *options);

/// With a null chip the tile is one that every chip can run, unless the options say otherwise.
bool chooseTiling(const Problem *problem, KernelKind kind, const Chip *chip, const Options *options,
                  Tiling *tiling, AttnError *error);
bool checkTiling(const Problem *problem, const Chip *chip, const Tiling *tiling, AttnError *error);
/// The tiling that the op's config says, or else that one. Reports a failure at the op.
bool findTiling(const Problem *problem, KernelKind kind, const Chip *chip, const Options *options,
                Tiling *tiling);
/// The same for NARROW_KERNEL. The tiling has no instruction if there is to be no such kernel.
bool findNarrowTiling(const Problem *problem, const Chip *chip, const Options *options,
                      Tiling *tiling);
void describeTiling(const Tiling *tiling, Config *config);

/// The rows that one KV head serves in one sequence, at most.
int64_t rowsPerHead(const Problem *problem);

#endif
