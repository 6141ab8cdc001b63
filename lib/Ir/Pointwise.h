// Views and elementwise ops, read into one struct: ops that make each element of their result from
// a few elements of other arrays.
#ifndef ATTN_IR_POINTWISE_H
#define ATTN_IR_POINTWISE_H

#include "Ir/Ir.h"
#include "attn/Tensor.h"
#include "mlir-c/AffineExpr.h"

/// The symbols of the expressions below: sizes of operand 0 and of the result, and then operands.
enum { SOURCE_SIZES = 0, RESULT_SIZES = ATTN_MAX_RANK, OPERAND_SYMBOLS = 2 * ATTN_MAX_RANK };

typedef struct ArrayRead {
  MlirValue array;
  MlirValue element;                     ///< What stands for it in the op's body, or in the op.
  MlirAffineExpr indices[ATTN_MAX_RANK]; ///< From those of the result. No term is subtracted.
  bool isWhole; ///< Where an index is one of the result's, the two sizes must be equal.
} ArrayRead;

typedef struct Pointwise {
  MlirOperation op;
  MlirValue result;
  ArrayRead *reads;
  int readCount;
  MlirBlock body; ///< Of a linalg op. A `tensor.extract` in it that is no read is a look-up.
  MlirAffineExpr loops[ATTN_MAX_RANK]; ///< Its `linalg.index` values.
  bool isView;                         ///< The result's element is that of the one read.
} Pointwise;

/// Takes slices, reshapes, transpositions and casts; linalg ops with no reduction; arith and math
/// ops on tensors; and splats.
bool readPointwise(Arena *arena, MlirOperation op, Pointwise *pointwise);
bool isArraySlice(MlirOperation op);
/// The memref that this one is a view of, or else itself.
MlirValue underViews(Arena *arena, MlirValue memref);

/// The result's indices from those of a read. Fails if an element would go to several places.
bool invertRead(const Pointwise *pointwise, const ArrayRead *read, MlirAffineExpr *indices);

/// A dimension of an array; or, with a dimension of -1, a size as a value of type index.
typedef struct Extent {
  MlirValue value;
  int dimension;
} Extent;

/// Follows a dynamic size back, for as long as ops only pass it on.
Extent traceExtent(Extent extent);
/// The source's dimensions of which this is the product. There are none unless it is of a collapse.
int factorsOfExtent(Extent extent, Extent factors[ATTN_MAX_RANK]);

#endif
