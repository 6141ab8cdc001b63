// The kernels of blockwise IR. Each takes an op whose operands and outputs are all memrefs.
#ifndef ATTN_TRANSFORMS_BLOCKWISE_KERNELS_H
#define ATTN_TRANSFORMS_BLOCKWISE_KERNELS_H

#include "Target/Tiling.h"
#include "Transforms/Blockwise/OnlineSoftmax.h"

MlirOperation emitAttentionKernel(Builder *host, const Problem *problem, const Tiling *tiling,
                                  const SoftmaxRule *rule);
MlirOperation emitCombineKernel(Builder *host, const Combination *combination, Guards guards);
/// For a softmax with no values.
MlirOperation emitSoftmaxKernel(Builder *host, const PlainSoftmax *softmax, Guards guards);
/// A softmax with values is an attention with no features in q and k, and its scores as the bias.
Problem softmaxAsAttention(const PlainSoftmax *softmax);

#endif
