// The kernels of blockwise IR. Each takes an op whose operands and outputs are all memrefs.
#ifndef ATTN_TRANSFORMS_BLOCKWISE_KERNELS_H
#define ATTN_TRANSFORMS_BLOCKWISE_KERNELS_H

#include "Configure/Tiling.h"
#include "Transforms/Blockwise/Deal.h"
#include "Transforms/Blockwise/OnlineSoftmax.h"

/// Splits whose number follows from the sizes of each launch. One attention kernel serves them all:
/// it writes the outputs if the keys stay whole, and the workspace if not.
typedef struct LaunchSplits {
  SplitCount count;
  /// Shaped like the output, behind `count`. Each row has its statistics after its features.
  MlirValue workspace;
  const Deal *deal; ///< Null, or it has the splits of each sequence, and the workspace is its own.
} LaunchSplits;

enum { MAXIMUM_COLUMN, SUM_COLUMN, STATISTICS_COLUMNS = 4 }; // Rows stay aligned.

/// `atLaunch` may be null.
void emitAttentionKernel(Builder *host, const Problem *problem, const Tiling *tiling,
                         const SoftmaxRule *rule, const LaunchSplits *atLaunch);
void emitCombineKernel(Builder *host, const Combination *combination, Guards guards);
/// Kernels of which a launch runs the one that suits its count, or none. The combination's three
/// inputs are all the workspace.
void emitCombineKernels(Builder *host, const Combination *combination, Guards guards,
                        const LaunchSplits *splits);
/// For an attention, or for its `decodesOf`.
typedef struct ForwardPlan {
  const Tiling *tiling;
  SoftmaxRule rule;
  const Options *options;
  const Chip *chip;           ///< That the keys are split for,
  Tiling chipTiling;          ///< with its tiling.
  const Tiling *narrowTiling; ///< Null if there is no such kernel.
  SoftmaxRule narrowRule;
} ForwardPlan;

/// Without a chip in the plan, the keys stay whole.
void emitForwardKernels(Builder *host, const Problem *problem, const ForwardPlan *plan);
/// The plan has no chip.
void emitForwardForCpu(Builder *host, const Problem *problem, const ForwardPlan *plan);
/// Of a kernel with products that one of these functions wrote.
KernelKind kindOfKernel(Arena *arena, MlirOperation kernel);
/// `tilings` has one for each KernelKind.
void emitBackwardKernels(Builder *host, const Problem *problem, const Tiling *tilings,
                         const SoftmaxRule *rule);
void emitAppendKernel(Builder *host, const Append *append);
/// For a softmax with no values.
void emitSoftmaxKernel(Builder *host, const PlainSoftmax *softmax, Guards guards);

#endif
