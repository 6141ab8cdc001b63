// `vector.contract` as a matrix product, whatever order its indexing maps are in.
#ifndef ATTN_DIALECT_PRODUCT_H
#define ATTN_DIALECT_PRODUCT_H

#include "Ir/Builder.h"

/// `accumulator[rows, columns] + lhs[rows, depth] * rhs[depth, columns]`
typedef struct Product {
  MlirOperation op;
  MlirValue lhs, rhs, accumulator; ///< Each operand is from before any `vector.transpose`.
  bool isLhsTransposed, isRhsTransposed;
  int rows, columns, depth;
  /// `rhs` is the columns of this tile from `firstColumn` on, and mostly all of them. Products that
  /// have one source share it in LDS.
  MlirValue rhsSource;
  int firstColumn;
} Product;

bool isContraction(MlirOperation op);
/// Whether it adds a product of float matrices to an f32 matrix.
bool isMatrixProduct(MlirOperation op);
/// Whether a contraction or an `attn.mma` is a matmul of i8 into i32.
bool isIntegerProduct(MlirOperation op);
Product readProduct(MlirOperation op);
MlirValue buildProduct(Builder *b, MlirValue lhs, MlirValue rhs, bool isRhsTransposed,
                       MlirValue accumulator);

#endif
