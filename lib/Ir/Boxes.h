// Slices of tensors and memrefs, whose offsets and sizes are static where they can be.
#ifndef ATTN_IR_BOXES_H
#define ATTN_IR_BOXES_H

#include "Glue/Glue.h"
#include "Ir/Builder.h"

/// Takes the location of `op`.
Builder builderAt(Arena *arena, MlirOperation op, InsertionPoint point);

static inline MixedIndex staticIndex(int64_t value) { return (MixedIndex){.constant = value}; }
static inline bool isStaticIndex(MixedIndex index, int64_t value) {
  return !isPresent(index.value) && index.constant == value;
}
/// Static if `value` is a constant.
MixedIndex mixedIndexOf(MlirValue value);
MlirValue valueOfIndex(Builder *b, MixedIndex index);

/// A number that is known to divide the index; 0 if the index is 0.
int64_t knownDivisor(MixedIndex index);
/// The most that it can be, or `limit` if that is less or nothing is known.
int64_t knownMaximum(MixedIndex index, int64_t limit);

/// All of an array. A dynamic size is left open, for `buildBox` to read if it needs it.
Box wholeBox(MlirValue array);
/// A `tensor.extract_slice` or a `memref.subview`; the array itself for its whole box.
MlirValue buildBox(Builder *b, MlirValue array, Box box);

#endif
