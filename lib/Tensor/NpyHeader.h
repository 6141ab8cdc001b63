// The header of a .npy file: a magic string, a version, and a Python dictionary.
#ifndef ATTN_TENSOR_NPYHEADER_H
#define ATTN_TENSOR_NPYHEADER_H

#include "Tensor/Tensor.h"

typedef struct NpyHeader {
  Tensor array; ///< Its type, shape and strides, with no data.
  bool isBigEndian;
  /// NumPy has no bf16 or fp8, and saves those of ml_dtypes as raw bytes. `array` calls them
  /// unsigned.
  bool isRaw;
  size_t dataOffset;
} NpyHeader;

/// Also checks that the file holds exactly the data that the header promises.
bool parseNpyHeader(const unsigned char *bytes, size_t size, NpyHeader *header, AttnError *error);

enum { WRITTEN_NPY_HEADER_BYTES = 320 };
/// Returns the header's size, a multiple of 64. NumPy must have the element type.
size_t formatNpyHeader(ElementType element, int rank, const int64_t *shape,
                       char text[WRITTEN_NPY_HEADER_BYTES]);

#endif
