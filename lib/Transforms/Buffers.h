// Moving attn ops from tensors to memrefs, while the function around them keeps its tensors.
#ifndef ATTN_TRANSFORMS_BUFFERS_H
#define ATTN_TRANSFORMS_BUFFERS_H

#include "Ir/Builder.h"
#include "Ir/Map.h"

/// A contiguous memref with the shape and element type of `like`.
MlirValue allocateLike(Builder *b, MlirType like, Values dynamicSizes);
/// The sizes that are constants become static.
MlirValue allocateWithSizes(Builder *b, MlirType element, Values sizes);
MlirValue allocateWithShapeOf(Builder *b, MlirValue array, MlirType element);
void deallocate(Builder *b, MlirValue memref);

/// For reading. A tensor that an earlier op of ours allocated is read from where it is, and any
/// other value is returned as it is. `buffers` has those that were made before.
MlirValue bufferOfTensor(Builder *b, Map *buffers, MlirValue value);
/// Of a buffer that nothing else names.
MlirValue tensorOfBuffer(Builder *b, MlirValue buffer, MlirType type);

/// Replaces an attention or a combine by its memref form, which it returns. Afterwards a score
/// region reads only memrefs, constants and integers from outside.
MlirOperation moveOntoBuffers(Arena *arena, MlirOperation op);

/// Frees the results of `op`, which is in memref form, that only other attn ops read.
void freeWorkspace(Arena *arena, MlirOperation op);

#endif
