// Finds the two products of a key loop, and the loads that feed them.
#ifndef ATTN_TRANSFORMS_GPU_STREAMS_H
#define ATTN_TRANSFORMS_GPU_STREAMS_H

#include "Transforms/Gpu/Lowering.h"

/// The right operand of one of the loop's two products.
typedef struct StreamOps {
  MlirOperation contract;
  MlirValue block;
  MlirOperation load;
  MlirOperation indexLoad; ///< What the load's address waits for, such as a block table; or null.
} StreamOps;

typedef struct KeyLoop {
  MlirOperation op;
  StreamOps streams[PRODUCT_COUNT];
  MlirValue queries;
} KeyLoop;

/// False if the loop has no product, or is refused because it cannot be pipelined.
bool readKeyLoop(Lowering *lowering, MlirOperation op, KeyLoop *loop);
/// Whether what is done early for `previous`, past its end, is just what `loop` starts with.
bool continues(const Lowering *lowering, const KeyLoop *previous, const KeyLoop *loop);

#endif
