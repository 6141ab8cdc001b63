// NumPy's .npy files.
#ifndef ATTN_TENSOR_NPY_H
#define ATTN_TENSOR_NPY_H

#include "Tensor/Tensor.h"

enum { MAX_NPY_HEADER_BYTES = 64 * 1024, MAX_NPY_STREAM_BYTES = 1 << 30 };

/// Reads a file as a tensor of `type`; with a null `type`, as a dense tensor of the file's own.
/// Where nothing needs converting the file is mapped, copy-on-write. Messages name the path.
bool readNpy(const char *path, const TensorType *type, Tensor *tensor, AttnError *error);

/// The same for a file's bytes. The tensor is always a copy.
bool parseNpy(const void *bytes, size_t size, const TensorType *type, Tensor *tensor,
              AttnError *error);

/// Writes the whole file or leaves `path` as it was. bf16 and fp8 are written as f32.
bool writeNpy(const char *path, const Tensor *tensor, AttnError *error);

#endif
