// A strided array, as it is passed to and from the library.
#ifndef ATTN_TENSOR_H
#define ATTN_TENSOR_H

#include <stddef.h>
#include <stdint.h>

typedef enum AttnType {
  ATTN_F16,
  ATTN_BF16,
  ATTN_F32,
  ATTN_F64,
  ATTN_F8E4M3FN,
  ATTN_F8E4M3FNUZ,
  ATTN_I1, ///< One byte, 0 or 1.
  ATTN_I8,
  ATTN_I16,
  ATTN_I32,
  ATTN_I64,
  ATTN_U8,
  ATTN_U16,
  ATTN_U32,
  ATTN_U64,
  ATTN_F8E5M2,
  ATTN_TYPE_COUNT
} AttnType;

enum { ATTN_MAX_RANK = 8 };

/// Zero-initialised it holds nothing. To view your own memory, leave the last two fields zero.
typedef struct AttnTensor {
  AttnType element;
  int rank;
  int64_t shape[ATTN_MAX_RANK];
  int64_t strides[ATTN_MAX_RANK]; ///< In elements.
  void *data;
  void *storage; ///< The memory that the tensor owns, if the library made it.
  size_t mappedBytes;
} AttnTensor;

#endif
