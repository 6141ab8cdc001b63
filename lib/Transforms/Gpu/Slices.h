// How a slice of a block of K or V is shared out for loading, and how it lies in LDS.
#ifndef ATTN_TRANSFORMS_GPU_SLICES_H
#define ATTN_TRANSFORMS_GPU_SLICES_H

#include "Transforms/Gpu/Lds.h"
#include "Transforms/Gpu/Swizzle.h"

typedef enum SliceForm {
  BY_KEYS,            ///< A line for each key, read along the line: K.
  BY_KEYS_TRANSPOSED, ///< A line for each key, and the reads transpose: V where the chip can.
  BY_FEATURES,        ///< A line for each feature. Each thread transposes a small block: V.
} SliceForm;

typedef struct SliceLayout {
  SliceForm form;
  MlirType element;
  int width;
  Axis keys, features; ///< What a thread loads and writes.
  int readLength;
  Swizzle swizzle;
} SliceLayout;

/// `loadedBytes` is the size of an element in global memory, before any conversion.
SliceLayout layOutSlice(Lowering *lowering, ProductRole role, MlirType element, int loadedBytes);

/// Writes the thread's part of slice number `slice` of `block`, as `frame` evaluates it.
void writeSlice(Frame *frame, const SliceLayout *layout, MlirValue base, MlirValue block,
                int slice);

/// The same without passing through registers, where the chip can and nothing has to be converted.
bool canCopySlice(Frame *frame, const SliceLayout *layout, MlirValue block);
void copySlice(Frame *frame, const SliceLayout *layout, MlirValue base, MlirValue block, int slice);

/// The column operand at `column` for `count` of the thread's depth, from its `first`. Both count
/// from the start of the slice.
MlirValue readOperand(Frame *frame, const SliceLayout *layout, MlirValue base, Coordinate column,
                      Axis depth, int first, int count);

#endif
