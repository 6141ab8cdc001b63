// Work that is emitted aside, and then dealt out between matrix instructions. A wave issues in
// order, so only what stands between two of them runs while the matrix core is busy with the first.
#ifndef ATTN_TRANSFORMS_GPU_FILLER_H
#define ATTN_TRANSFORMS_GPU_FILLER_H

#include "Transforms/Gpu/Lowering.h"

typedef struct Task {
  void (*emit)(void *state); ///< Null for nothing.
  void *state;
} Task;

typedef struct Filler {
  Frame *frame;
  MlirBlock aside;
  int cost, gaps; ///< What is left of each.
} Filler;

/// Runs the task, which emits through `frame`, but holds its ops back. They will take `gaps` calls
/// of `fillGap`, in about equal parts. Until the last, nothing else may use their results.
Filler setAside(Frame *frame, Task task, int gaps);
void fillGap(Filler *filler);

#endif
