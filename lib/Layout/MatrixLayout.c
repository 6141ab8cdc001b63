#include "Layout/MatrixLayout.h"

#include "Support/Error.h"
#include "Support/Numbers.h"

#include <ctype.h>
#include <string.h>

static unsigned groupBitsOf(const Chip *chip, const MatrixShape *shape) {
  return laneBitsOf(chip) & ~shape->rowLaneBits;
}

/// An axis that gives all threads equal parts of each slice too.
static Axis slicedAxis(int size, int slices, int most, unsigned threadBits) {
  return (Axis){widestBlockedAxis(size / slices, most, threadBits).basis, size};
}

static bool isEven(Axis axis, int size, int multiple) {
  Axis part = resizeAxis(axis, size);
  return part.basis == axis.basis && countPerThread(part) % multiple == 0;
}

/// Whether the left operand can stay in the layout `held`, with at most a swap between half-waves.
static bool canKeepLhs(const Chip *chip, const MatrixOp *op, ProductSplit split, Axis held) {
  unsigned groupBits = groupBitsOf(chip, op->shape);
  int sliceDepth = split.isRhsTransposed ? split.depth / split.slices : split.depth;
  int contiguous = contiguousPerThread(held, MAX_VECTOR);
  if (threadBitsOf(held.basis) != (groupBits | split.depthBits) || !isEven(held, sliceDepth, 1))
    return false;
  return !op->shape->groupsShareDepth ||
         (contiguous == laneColumnsOf(chip, op) &&
          weightOf(held.basis, __builtin_ctz(groupBits)) == contiguous);
}

MatrixLayout layOutProduct(const Chip *chip, const MatrixOp *op, ProductSplit split,
                           const Axis *lhsColumns) {
  const MatrixShape *shape = op->shape;
  unsigned groupBits = groupBitsOf(chip, shape);
  int laneColumns = laneColumnsOf(chip, op);
  bool isWgmma = shape->family == FAMILY_WGMMA;
  int wide = WIDEST_ACCESS_BYTES / operandBytes(op->operand);
  Axis rows = blockedAxis(split.rows, laneRowsOf(op), shape->rowLaneBits | split.rowBits);

  // The columns may be the next product's depth. Or else they are stored, mostly as 16-bit values.
  int contiguous = split.isRhsTransposed ? wide : WIDEST_ACCESS_BYTES / 2;
  // A transposing read that takes all of a lane's columns keeps them in the instruction's order.
  if (shape->groupsShareDepth || (!split.isRhsTransposed && readsTransposed(chip, op->operand) &&
                                  chip->transposingRead.contiguous >= laneColumns))
    contiguous = laneColumns;
  int word = 4 / operandBytes(op->operand);
  contiguous = split.keepsColumnOrder ? word : contiguous;
  Axis columns = slicedAxis(split.columns, split.isRhsTransposed ? 1 : split.slices, contiguous,
                            groupBits | (isWgmma ? 0 : split.columnBits));
  // Its columns lie together, so groups of waves take a half each.
  if (isWgmma && split.columnBits)
    columns.basis |= blockedAxis(split.columns, split.columns / 2, split.columnBits).basis;

  MatrixLayout layout = {chip, op, layoutOfAxes(rows, columns), layoutOfAxes(rows, columns)};
  layout.result.vector = laneColumns;
  layout.result.partialBits = split.depthBits;
  if (lhsColumns && !isWgmma && canKeepLhs(chip, op, split, *lhsColumns)) {
    layout.lhs.columns = *lhsColumns;
    layout.lhs.vector = contiguousPerThread(*lhsColumns, MAX_VECTOR);
    return layout;
  }
  int depthSlices = split.isRhsTransposed ? split.slices : 1;
  // An instruction that reads LDS itself takes each row of it in order. Only the rows can move.
  bool isInOrder = isWgmma && (split.isRhsTransposed || needsRowsAlongDepth(op));
  layout.lhs.columns =
      slicedAxis(split.depth, depthSlices, isInOrder ? word : wide,
                 (shape->groupsShareDepth ? 0 : groupBits) | (isWgmma ? 0 : split.depthBits));
  // Groups of waves take its instructions in turn.
  if (isWgmma)
    layout.lhs.columns.basis |= blockedAxis(split.depth, op->depth, split.depthBits).basis;
  layout.lhs.vector = contiguousPerThread(
      (Axis){layout.lhs.columns.basis, split.depth / depthSlices}, isWgmma ? word : wide);
  return layout;
}

int dealtRowsOf(const MatrixLayout *layout, bool rowsAreDepth) {
  int run = weightOf((rowsAreDepth ? layout->lhs : layout->result).columns.basis, 0);
  return run > 2 && run <= 8 ? run : 0;
}

bool isLhsHalved(const MatrixLayout *layout) {
  return layout->op->shape->groupsShareDepth &&
         (threadBitsOf(layout->lhs.columns.basis) & laneBitsOf(layout->chip));
}

static int takeLowestBit(unsigned *bits) {
  int bit = __builtin_ctz(*bits);
  *bits &= *bits - 1;
  return bit;
}

/// A lane supplies the column that the instruction gives back to other lanes and registers.
static Basis rhsColumnsOf(const MatrixLayout *layout) {
  const MatrixShape *shape = layout->op->shape;
  Axis columns = layout->result.columns;
  if (shape->family == FAMILY_FMA)
    return columns.basis;
  Basis basis = columns.basis;
  unsigned rowLaneBits = shape->rowLaneBits, groupBits = groupBitsOf(layout->chip, shape);
  int registerWeight = 1;
  for (const char *source = shape->columnBits; *source; source++) {
    int lineBit = takeLowestBit(&rowLaneBits);
    if (*source == 'r') {
      basis = withWeight(basis, lineBit, coordinateAt(columns, registerWeight).offset);
      registerWeight *= 2;
    } else {
      int groupBit = takeLowestBit(&groupBits);
      basis = withWeight(basis, lineBit, weightOf(columns.basis, groupBit));
      basis = withWeight(basis, groupBit, 0);
    }
  }
  return basis;
}

RhsReads planRhsReads(const MatrixLayout *layout, bool isRhsTransposed, bool isBufferTransposed) {
  const Chip *chip = layout->chip;
  RhsReads reads = {.isRhsTransposed = isRhsTransposed,
                    .transposes = isRhsTransposed == isBufferTransposed,
                    .columns = rhsColumnsOf(layout),
                    .depth = layout->lhs.columns,
                    .chunk = layout->lhs.vector};
  if (isLhsHalved(layout)) {
    int groupBit = __builtin_ctz(groupBitsOf(chip, layout->op->shape));
    reads.depth.basis = withWeight(reads.depth.basis, groupBit, 0);
    reads.chunk *= 2;
  }
  reads.chunk = (int)maxOf(reads.chunk, laneDepthOf(chip, layout->op));
  if (reads.transposes && layout->op->shape->family != FAMILY_WGMMA)
    reads.chunk = (int)maxOf(reads.chunk, chip->transposingRead.length);
  return reads;
}

bool canTransposeReads(const MatrixLayout *layout) {
  const Chip *chip = layout->chip;
  int depth = countPerThread(layout->lhs.columns);
  if (!readsTransposed(chip, layout->op->operand) || depth % chip->transposingRead.length != 0)
    return false;
  // The lanes that no address bit names get the contiguous elements, in order.
  Basis columns = rhsColumnsOf(layout);
  for (int bit = 0, weight = 1; 1 << bit < chip->waveSize; bit++) {
    if (strchr(chip->transposingRead.addressBits, '0' + bit))
      continue;
    if (weightOf(columns, bit) != weight)
      return false;
    weight *= 2;
  }
  return true;
}

/// Each lane gives the address of what other lanes receive: see `TransposingRead`.
static void exchangeAddresses(const Chip *chip, Axis depthAxis, Coordinate *depth,
                              Coordinate *column) {
  Basis depthBasis = depth->basis, columnBasis = column->basis;
  const char *sources = chip->transposingRead.addressBits;
  for (int bit = 0; sources[bit]; bit++) {
    bool isLane = isdigit(sources[bit]);
    int source = sources[bit] - (isLane ? '0' : 'a');
    int weight =
        isLane ? weightOf(depthBasis, source) : coordinateAt(depthAxis, 1 << source).offset;
    depth->basis = withWeight(depth->basis, bit, weight);
    column->basis = withWeight(column->basis, bit, isLane ? weightOf(columnBasis, source) : 0);
  }
}

LdsPattern rhsReadAt(const Chip *chip, const RhsReads *reads, const Swizzle *swizzle, int column,
                     int first) {
  Point start = {coordinateAt(reads->depth, first), {reads->columns, column}};
  int length =
      contiguousPerThread(reads->depth, (int)minOf(reads->chunk, contiguousInLds(swizzle)));
  if (reads->transposes) {
    exchangeAddresses(chip, reads->depth, &start.row, &start.column);
    length = chip->transposingRead.length;
  }
  return (LdsPattern){reads->isRhsTransposed ? transposePoint(start) : start, length, false};
}

static bool checkLanes(const MatrixLayout *layout, AttnError *error) {
  const Chip *chip = layout->chip;
  const MatrixShape *shape = layout->op->shape;
  unsigned lanes = laneBitsOf(chip), groupBits = groupBitsOf(chip, shape);
  unsigned columnBits = threadBitsOf(layout->result.columns.basis);
  unsigned depthBits = threadBitsOf(layout->lhs.columns.basis);
  if (layout->result.rows.basis != layout->lhs.rows.basis)
    return fail(error, "the result and the left operand have their rows on different threads");
  if ((threadBitsOf(layout->result.rows.basis) & lanes) != shape->rowLaneBits ||
      (columnBits & lanes) != groupBits ||
      ((depthBits & lanes) != groupBits && !shape->groupsShareDepth))
    return fail(error, "the lane bits %#x must go along the rows, and the others along the columns",
                shape->rowLaneBits);
  if (layout->result.equalRows > 1 || layout->lhs.equalRows > 1 || layout->lhs.partialBits)
    return fail(error, "neither may have equal_rows, nor the left operand be partial");
  if (layout->result.vector != laneColumnsOf(chip, layout->op))
    return fail(error, "the result's vector must be %d", laneColumnsOf(chip, layout->op));
  if ((depthBits & columnBits & ~lanes) || layout->result.partialBits != (depthBits & ~lanes))
    return fail(error, "the result must be partial over just the waves that share the depth");
  if (isLhsHalved(layout) &&
      (layout->lhs.vector != layout->result.vector ||
       weightOf(layout->lhs.columns.basis, __builtin_ctz(groupBits)) != layout->lhs.vector))
    return fail(error, "each half of a wave must hold all of the depth, or %d in turn",
                layout->result.vector);
  return true;
}

/// `wgmma` reads LDS in its own order, so the layouts follow from the swizzle.
static bool checkWarpgroups(const MatrixLayout *layout, bool isRhsTransposed,
                            const Swizzle *swizzle, bool hasAllColumns, AttnError *error) {
  if (!swizzle->panelColumns || swizzle->separatesRowPairs || !hasAllColumns)
    return fail(error, "its right operand must be in panels, and sliced only along the depth");
  bool rowsAreDepth = isRhsTransposed == swizzle->isTransposed;
  if (rowsAreDepth && needsRowsAlongDepth(layout->op))
    return fail(error, "it cannot transpose this type");
  Layout result = layout->result;
  // A group is four waves, so only a higher bit can tell groups apart.
  unsigned groups = -(4U * (unsigned)layout->chip->waveSize);
  unsigned halves = threadBitsOf(result.columns.basis) & groups;
  if (isRhsTransposed || !isPowerOfTwo(halves) || !isPowerOfTwo(result.columns.size) ||
      result.columns.size < 2 * swizzle->panelColumns)
    halves = 0;
  ProductSplit split = {result.rows.size,
                        result.columns.size,
                        layout->lhs.columns.size,
                        .rowBits = threadBitsOf(result.rows.basis) & ~laneBitsOf(layout->chip),
                        .columnBits = halves,
                        .depthBits = isRhsTransposed ? result.partialBits & groups : 0,
                        .isRhsTransposed = isRhsTransposed,
                        .slices = 1};
  MatrixLayout fixed = layOutProduct(layout->chip, layout->op, split, NULL);
  Axis *dealt = rowsAreDepth ? &fixed.lhs.columns : &fixed.result.columns;
  *dealt = blockedAxis(dealt->size, swizzle->dealtRows ? swizzle->dealtRows : 2,
                       groupBitsOf(layout->chip, layout->op->shape));
  if (!rowsAreDepth)
    dealt->basis |= blockedAxis(dealt->size, dealt->size / 2, halves).basis;
  return (haveSameAxes(result, fixed.result) && haveSameAxes(layout->lhs, fixed.lhs) &&
          layout->lhs.vector == fixed.lhs.vector) ||
         fail(error, "it has only one layout for each dealt_rows");
}

bool checkMatrixLayout(const MatrixLayout *layout, bool isRhsTransposed, const Swizzle *swizzle,
                       AttnError *error) {
  if (!checkLanes(layout, error))
    return false;
  RhsReads planned = planRhsReads(layout, isRhsTransposed, swizzle->isTransposed);
  const RhsReads *reads = &planned;
  int depth = reads->isRhsTransposed ? swizzle->columns : swizzle->rows;
  int columns = reads->isRhsTransposed ? swizzle->rows : swizzle->columns;
  if (reads->chunk > MAX_VECTOR ||
      !isEven(layout->result.rows, layout->result.rows.size, laneRowsOf(layout->op)) ||
      !isEven(layout->result.columns, columns, layout->result.vector) ||
      !isEven(reads->depth, depth, reads->chunk) ||
      contiguousPerThread(layout->lhs.columns, MAX_VECTOR) < layout->lhs.vector)
    return fail(error, "the threads' parts of a %d by %d buffer are not whole instructions",
                swizzle->rows, swizzle->columns);
  if (layout->op->shape->family == FAMILY_WGMMA)
    return checkWarpgroups(layout, isRhsTransposed, swizzle, columns == layout->result.columns.size,
                           error);
  if (swizzle->panelColumns)
    return fail(error, "only wgmma reads panels");
  return !reads->transposes ||
         (canTransposeReads(layout) &&
          contiguousInLds(swizzle) >= layout->chip->transposingRead.contiguous) ||
         fail(error, "the depth runs across the rows of LDS, and no transposing read fits");
}
