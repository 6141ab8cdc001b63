// The LDS buffers of a scheduled kernel. A buffer is an `attn.alloc_lds`, or a value that a loop
// carries: two buffers that change places after each iteration.
#ifndef ATTN_ANALYSIS_LDSUSES_H
#define ATTN_ANALYSIS_LDSUSES_H

#include "Dialect/Kernel.h"
#include "Layout/Swizzle.h"

enum { MAX_LDS_BUFFERS = 512 };

bool isLdsAllocation(MlirOperation op);
/// An op that writes scratch memory, meets the other waves at a barrier, and reads it.
bool isExchange(MlirOperation op);
/// An exchange that gives one number. That may steer the kernel, so a producer gets it too.
bool joinsScalar(MlirOperation op);
int bufferBytes(MlirValue buffer);
/// Whether the bytes of two allocations, which have their offsets, overlap.
bool overlapInLds(MlirOperation allocation, MlirOperation other);

typedef struct LdsUses {
  MlirValue written; ///< Null for none.
  MlirValue read[2]; ///< Likewise. A product reads until its `attn.mma_wait`.
} LdsUses;

LdsUses ldsUsesOf(MlirOperation op);

/// Refuses buffers that are used in any other way. What follows relies on that.
bool checkLdsBuffers(Arena *arena, MlirOperation kernel);
/// The allocations that a buffer may be.
Ops allocationsOf(Arena *arena, MlirValue buffer);
MlirAttribute swizzleAttributeOf(MlirValue buffer);
Swizzle swizzleOf(MlirValue buffer);

#endif
