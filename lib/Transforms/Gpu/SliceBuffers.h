// Which LDS buffer each slice of the stream goes to, and the barriers between its uses.
#ifndef ATTN_TRANSFORMS_GPU_SLICEBUFFERS_H
#define ATTN_TRANSFORMS_GPU_SLICEBUFFERS_H

#include "Transforms/Gpu/Lds.h"

/// Positions count steps from the start of the current iteration.
typedef struct SliceBuffers {
  Lowering *lowering;
  int stepCount;
  int lead; ///< How many steps before it is read a slice is written.
  LdsBuffer **buffers;
  /// With two buffers for each slice, those are the halves of one, and this i32 says which half
  /// the current iteration reads.
  MlirValue parity;
} SliceBuffers;

/// The kernel's buffers, ready for a new stream.
SliceBuffers *beginSliceBuffers(Lowering *lowering);
LdsBuffer *bufferAt(const SliceBuffers *buffers, int position);

/// These two place any barrier that is due, and return the slice's address.
MlirValue beginReadingSlice(Frame *frame, const SliceBuffers *buffers, int position);
MlirValue beginWritingSlice(Frame *frame, const SliceBuffers *buffers, int position);

/// With ping-pong, the barriers of a key loop are the two around its softmax. The later half of
/// the waves meets each one barrier late, so a buffer needs two between uses: it has them, being
/// used once in each iteration. These set that lag up before the loops, and undo it after them.
void beginPingPong(Frame *frame);
void endPingPong(Frame *frame);

/// A staggered loop's one barrier, which the earlier half of the waves meets after the product with
/// k, and the later half before the one with v. Between two of them, all read the same v and the k
/// after it, and write the other buffer of each.
void meetStaggered(Frame *frame, ProductRole product);

#endif
