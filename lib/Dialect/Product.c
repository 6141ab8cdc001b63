#include "Dialect/Product.h"

#include "Dialect/Kernel.h"
#include "mlir-c/AffineExpr.h"
#include "mlir-c/AffineMap.h"

enum { ACCUMULATOR = 2 };

/// The loop that indexes one dimension of an operand.
static intptr_t loopOf(MlirOperation op, int operand, int dimension) {
  MlirAttribute map = mlirArrayAttrGetElement(attributeOf(op, "indexing_maps"), operand);
  return mlirAffineDimExprGetPosition(
      mlirAffineMapGetResult(mlirAffineMapAttrGetValue(map), dimension));
}

static bool hasLoop(MlirOperation op, int operand, intptr_t loop) {
  return loopOf(op, operand, 0) == loop || loopOf(op, operand, 1) == loop;
}

bool isContraction(MlirOperation op) { return isOp(op, "vector.contract"); }

static bool hasMatmulIndices(MlirOperation op) {
  for (int i = 0; i < operandCount(op); i++)
    if (rankOf(operandOf(op, i)) != 2)
      return false;
  intptr_t rows = loopOf(op, ACCUMULATOR, 0), columns = loopOf(op, ACCUMULATOR, 1);
  return (!hasAttribute(op, "kind") || hasCombiningKind(op, "add")) &&
         mlirArrayAttrGetNumElements(attributeOf(op, "iterator_types")) == 3 &&
         hasLoop(op, 0, rows) != hasLoop(op, 1, rows) &&
         hasLoop(op, 0, columns) != hasLoop(op, 0, rows) &&
         hasLoop(op, 0, columns) != hasLoop(op, 1, columns);
}

bool isMatrixProduct(MlirOperation op) {
  for (int i = 0; i < ACCUMULATOR; i++) {
    MlirType element = elementTypeOf(operandOf(op, i));
    if (!mlirTypeIsAFloat(element) || bitsOf(element) > 32)
      return false;
  }
  return mlirTypeIsAF32(elementTypeOf(resultOf(op, 0))) && hasMatmulIndices(op);
}

bool isIntegerProduct(MlirOperation op) {
  for (int i = 0; i <= ACCUMULATOR; i++) {
    MlirType element = elementTypeOf(operandOf(op, i));
    if (!mlirTypeIsAInteger(element) || bitsOf(element) != (i == ACCUMULATOR ? 32 : 8))
      return false;
  }
  return !isContraction(op) || hasMatmulIndices(op);
}

static MlirValue beforeTransposition(MlirValue tile, bool *isTransposed) {
  bool transposes = false;
  while (isDefinedBy(tile, "vector.transpose") && isRearrangement(definingOp(tile), &transposes)) {
    *isTransposed ^= transposes;
    tile = operandOf(definingOp(tile), 0);
  }
  return tile;
}

/// Whether it takes all rows, and cuts the columns where any matrix instruction would.
static bool isColumnSlice(MlirOperation op) {
  enum { WIDEST_INSTRUCTION = 32 };
  if (!isSlice(op))
    return false;
  MlirValue whole = operandOf(op, 0), part = resultOf(op, 0);
  return rowsOf(part) == rowsOf(whole) &&
         (sliceOffset(op, 1) | columnsOf(part) | columnsOf(whole)) % WIDEST_INSTRUCTION == 0;
}

Product readProduct(MlirOperation op) {
  intptr_t rows = loopOf(op, ACCUMULATOR, 0), columns = loopOf(op, ACCUMULATOR, 1);
  int left = hasLoop(op, 0, rows) ? 0 : 1;
  Product product = {.op = op,
                     .accumulator = operandOf(op, ACCUMULATOR),
                     .isLhsTransposed = loopOf(op, left, 1) == rows,
                     .isRhsTransposed = loopOf(op, 1 - left, 0) == columns,
                     .rows = rowsOf(resultOf(op, 0)),
                     .columns = columnsOf(resultOf(op, 0))};
  product.lhs = beforeTransposition(operandOf(op, left), &product.isLhsTransposed);
  product.rhs = beforeTransposition(operandOf(op, 1 - left), &product.isRhsTransposed);
  product.depth = product.isLhsTransposed ? rowsOf(product.lhs) : columnsOf(product.lhs);
  product.rhsSource = product.rhs;
  while (isColumnSlice(definingOp(product.rhsSource))) {
    product.firstColumn += sliceOffset(definingOp(product.rhsSource), 1);
    product.rhsSource = operandOf(definingOp(product.rhsSource), 0);
  }
  return product;
}

MlirValue buildProduct(Builder *b, MlirValue lhs, MlirValue rhs, bool isRhsTransposed,
                       MlirValue accumulator) {
  const char *maps = arenaFormat(b->arena,
                                 "[affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> %s>,"
                                 " affine_map<(m, n, k) -> (m, n)>]",
                                 isRhsTransposed ? "(n, k)" : "(k, n)");
  const char *iterators = "[#vector.iterator_type<parallel>, #vector.iterator_type<parallel>,"
                          " #vector.iterator_type<reduction>]";
  return buildWith(b, "vector.contract", typeOf(accumulator), VALUES(lhs, rhs, accumulator),
                   ATTRIBUTES({"indexing_maps", parseAttribute(b, maps)},
                              {"iterator_types", parseAttribute(b, iterators)},
                              {"kind", parseAttribute(b, "#vector.kind<add>")}));
}
