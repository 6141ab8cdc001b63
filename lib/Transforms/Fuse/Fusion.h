// Computing a view or an elementwise op in a kernel. A tile access takes any indices, so a view is
// only arithmetic on them.
#ifndef ATTN_TRANSFORMS_FUSE_FUSION_H
#define ATTN_TRANSFORMS_FUSE_FUSION_H

#include "Ir/Map.h"
#include "Ir/Pointwise.h"
#include "Transforms/Blockwise/Tiles.h"

typedef struct Fusion {
  Arena *arena;
  Map buffers; ///< Of the tensors that kernels have come to read.
} Fusion;

/// Elements of an array, within a kernel.
typedef struct Elements {
  Values indices, masks;
  MlirValue tile;
} Elements;

/// `readPointwise`, for an op whose sizes, types and arithmetic a kernel can take.
bool readFusable(Arena *arena, MlirOperation op, Pointwise *pointwise);

/// Null if the op is in none.
MlirOperation kernelAround(MlirOperation op);
/// The op of `block` that is `op` or holds it; null if there is none.
MlirOperation ancestorIn(MlirBlock block, MlirOperation op);
MlirValue buildExtent(Builder *host, Extent extent);
/// The memref that kernels read an array from.
MlirValue bufferOfInput(Fusion *fusion, MlirValue array);

/// `count` of the op's index expressions, at the i32 indices `at`. `b` is before a kernel's op.
Values evaluateIndices(Builder *b, const Pointwise *pointwise, const MlirAffineExpr *expressions,
                       int count, Values at);
/// The result's elements at `place`. `known` has a tile for each read, or null to load it.
MlirValue computeElements(Fusion *fusion, Builder *b, const Pointwise *pointwise, Elements place,
                          const MlirValue *known);

/// Has the kernels that access the op's result go to what it reads.
void fuseIntoLoads(Fusion *fusion, MlirOperation op);
/// Has the kernels that write a `bufferization.to_tensor` write what is made of it.
void fuseIntoStores(Fusion *fusion, MlirOperation tensor);

#endif
