// The LDS planner. It gives out buffers, and places a barrier wherever their reuse needs one.
#ifndef ATTN_TRANSFORMS_GPU_LDS_H
#define ATTN_TRANSFORMS_GPU_LDS_H

#include "Transforms/Gpu/Lowering.h"

/// Each is an LDS global of its own, so that LLVM knows that they do not alias.
typedef struct LdsBuffer {
  MlirValue address;
  bool wasRead, wasWritten; ///< Since the last barrier.
  bool takesCopies;         ///< Asynchronous ones, which a barrier alone does not wait for.
  struct LdsBuffer *next;
} LdsBuffer;

LdsBuffer *allocateLds(Lowering *lowering, const char *purpose, int bytes);

/// Another name for a part of `buffer` whose reads and writes are tracked apart.
LdsBuffer *partOfLds(Lowering *lowering, const LdsBuffer *buffer);

/// A barrier that the schedule wants, whatever the buffers need.
void placeBarrier(Frame *frame);
/// Call these before a group of accesses that all waves make.
void beginReading(Frame *frame, LdsBuffer *buffer);
void beginWriting(Frame *frame, LdsBuffer *buffer);
/// Waits for the thread's asynchronous copies, if it may have any, and publishes its writes.
void finishCopies(Frame *frame);
/// Where control flow joins, any buffer may have been read and written.
void forgetLdsState(Lowering *lowering);

#endif
