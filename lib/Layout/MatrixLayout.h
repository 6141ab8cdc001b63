// The layouts that a matrix instruction asks of `result[rows, columns] += lhs[rows, depth] * rhs`.
//
// Which of the tile's columns an instruction's column stands for is a free choice, and so is the
// order of the depth, since the right operand is read from LDS to match. Both are chosen for
// 16-byte accesses.
#ifndef ATTN_LAYOUT_MATRIXLAYOUT_H
#define ATTN_LAYOUT_MATRIXLAYOUT_H

#include "Layout/Swizzle.h"

typedef struct MatrixLayout {
  const Chip *chip;
  const MatrixOp *op;
  Layout result, lhs;
} MatrixLayout;

/// A product's sizes, and the bits of a thread's number that tell apart the waves along each.
typedef struct ProductSplit {
  int rows, columns, depth;
  unsigned rowBits, columnBits, depthBits;
  bool isRhsTransposed;  ///< It is [columns, depth], and not [depth, columns].
  int slices;            ///< Of the right operand's second dimension.
  bool keepsColumnOrder; ///< A lane has what a left operand's register holds, and no wider run.
} ProductSplit;

/// `lhsColumns` is where the left operand is already, or null. It stays there if it can.
MatrixLayout layOutProduct(const Chip *chip, const MatrixOp *op, ProductSplit split,
                           const Axis *lhsColumns);

/// For `wgmma`: the swizzle's `dealtRows` that gives lanes these layouts.
int dealtRowsOf(const MatrixLayout *layout, bool rowsAreDepth);
/// Whether `wgmma` needs the rows of LDS to run along the depth, as it cannot transpose the type.
static inline bool needsRowsAlongDepth(const MatrixOp *op) {
  return operandBytes(op->operand) != 2;
}

/// How a lane reads the right operand from one buffer.
typedef struct RhsReads {
  bool isRhsTransposed;
  bool transposes; ///< The depth runs across the rows of LDS, so it takes transposing reads.
  Basis columns;   ///< What a lane adds to the first column of each instruction.
  Axis depth;
  int chunk; ///< The depth that a lane reads at a time, for one instruction or a few.
} RhsReads;

RhsReads planRhsReads(const MatrixLayout *layout, bool isRhsTransposed, bool isBufferTransposed);
/// Whether the chip has a transposing read that gives each lane its columns.
bool canTransposeReads(const MatrixLayout *layout);
/// The read that gives a lane its depth from number `first` on, for the instruction at `column`.
LdsPattern rhsReadAt(const Chip *chip, const RhsReads *reads, const Swizzle *swizzle, int column,
                     int first);

/// Where both halves of a wave must supply all of the depth, whether each has only half of it.
bool isLhsHalved(const MatrixLayout *layout);

/// Whether layouts from the IR, which anyone may have edited, suit the instruction and a buffer.
bool checkMatrixLayout(const MatrixLayout *layout, bool isRhsTransposed, const Swizzle *swizzle,
                       AttnError *error);

#endif
