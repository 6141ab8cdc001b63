// What is known of a memref's innermost stride, which kernels take to be 1.
#ifndef ATTN_DIALECT_STRIDES_H
#define ATTN_DIALECT_STRIDES_H

#include "mlir-c/IR.h"

#include <stdbool.h>

/// Writes the innermost stride, which may be DYNAMIC; 1 if the rank is 0 or the dimension has at
/// most one element. Returns false if the layout is not strided.
bool readInnerStride(MlirType memref, int64_t *stride);

/// A dynamic stride counts as 1, unless the views that lead to `memref` show otherwise.
bool hasUnitInnerStride(MlirValue memref);

#endif
