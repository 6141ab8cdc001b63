// Strided tensors in host memory.
#ifndef ATTN_TENSOR_TENSOR_H
#define ATTN_TENSOR_TENSOR_H

#include "Tensor/Element.h"
#include "attn/Error.h"

#include <stddef.h>

#define MAX_TENSOR_BYTES ((int64_t)1 << 40)
/// In a TensorType, a size or a stride that is left open. Equal to MLIR's `ShapedType::kDynamic`.
#define ANY_SIZE INT64_MIN

typedef AttnTensor Tensor;

/// What a function asks of an argument. A scalar has rank 0.
typedef struct TensorType {
  ElementType element;
  int rank;
  int64_t shape[ATTN_MAX_RANK];
  bool isStrided; ///< If not, it is row-major and dense, and the rest is unused.
  int64_t strides[ATTN_MAX_RANK];
  int64_t offset; ///< Of the first element from the start of its buffer.
} TensorType;

/// A dense tensor of zeros, aligned to 64 bytes. Pages that are never written cost no memory.
bool allocateTensor(ElementType element, int rank, const int64_t *shape, Tensor *tensor,
                    AttnError *error);
/// The same with the type's strides, and room for its offset before `data`.
bool allocateTensorOfType(const TensorType *type, const int64_t *shape, Tensor *tensor,
                          AttnError *error);
void freeTensor(Tensor *tensor);

void setDenseStrides(Tensor *tensor);
bool isDenseTensor(const Tensor *tensor);
int64_t elementCount(const Tensor *tensor);
/// From `data` to the end of the last element; 0 for an empty tensor.
int64_t spannedBytes(const Tensor *tensor);
bool shapeMatches(const Tensor *tensor, int rank, const int64_t *shape);

static inline void *elementAt(const Tensor *tensor, const int64_t *index) {
  int64_t offset = 0;
  for (int d = 0; d < tensor->rank; ++d)
    offset += index[d] * tensor->strides[d];
  return (char *)tensor->data + offset * elementBytes(tensor->element);
}
static inline double loadAt(const Tensor *tensor, const int64_t *index) {
  return loadElement(tensor->element, elementAt(tensor, index));
}
static inline void storeAt(const Tensor *tensor, const int64_t *index, double value) {
  storeElement(tensor->element, elementAt(tensor, index), value);
}

/// Steps `index` on in row-major order. After the last it returns false, with `index` all 0 again.
bool nextIndex(int rank, const int64_t *shape, int64_t *index);

void fillTensor(const Tensor *tensor, double value);

/// Copies between tensors of one shape and any strides. Floats are rounded, and any number but 0 is
/// true. A value that an integer type cannot hold exactly is refused.
bool copyTensor(const Tensor *from, const Tensor *to, AttnError *error);

/// Text for messages, used as `shapeText(...).text`.
typedef struct ShapeText {
  char text[24 * ATTN_MAX_RANK];
} ShapeText;
ShapeText shapeText(int rank, const int64_t *shape); ///< "[2, ?, 64]"; also for an index.

#endif
