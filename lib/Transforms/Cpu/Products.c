// vector.contract, by blocks of the result that fit the registers. A product of a few rows reads k
// and v in place, and so does a taller one of which only a few turn out to exist. Any other packs
// them first, and sums in another order, so a batch-invariant one always packs.
#include "Transforms/Cpu/Elementwise.h"
#include "Transforms/Cpu/LiveRows.h"
#include "Transforms/Cpu/Packing.h"
#include "Transforms/Cpu/RowAccesses.h"
#include "Transforms/Cpu/Shuffles.h"
#include "Transforms/Cpu/TileOps.h"

typedef struct Multiplication {
  const Tiles *tiles;
  Product product;
  bool isPaired;          ///< See Packing.h.
  MlirValue left, result; ///< Buffers.
  MlirValue right;        ///< A buffer, or null if the operand is not packed.
  /// Null if that is all of them. The rest of the right operand is masked, and adds nothing.
  MlirValue usedColumns, usedDepth;
  Extent extent; ///< Of the result.
} Multiplication;

/// Of a block of keys or values, through its casts.
static MlirValue usedRowsOf(const Tiles *tiles, MlirValue tile) {
  while (isDefinedBy(tile, "arith.extf") || isDefinedBy(tile, "arith.sitofp"))
    tile = operandOf(definingOp(tile), 0);
  const RowAccess *access = rowAccessOf(tiles, tile);
  return access ? access->usedRows : NO_VALUE;
}

static MlirValue roundUsed(Builder *b, MlirValue used, int64_t multiple) {
  return isPresent(used) ? mulBy(b, ceilDivBy(b, used, multiple), multiple) : used;
}

/// Adding the accumulator last keeps a long sequence's rounding errors small.
static void finishChunk(Builder *b, const Multiplication *m, MlirValue total, Chunk at) {
  if (!isZero(m->product.accumulator))
    total = addf(b, evaluate(b, m->tiles, m->product.accumulator, at), total);
  writeChunk(b, total, m->result, at);
}

static void finishUnusedColumns(Builder *b, const Multiplication *m, int64_t lanes) {
  if (!isPresent(m->usedColumns))
    return;
  Sweep across =
      beginSweepBetween(b, m->usedColumns, constIndex(b, m->extent.columns), lanes, NO_VALUES);
  Sweep down = beginPartialSweep(&across.body, m->extent.rows, m->extent.liveRows, 1, NO_VALUES);
  finishChunk(&down.body, m, constF32(&down.body, 0),
              (Chunk){down.index, across.index, lanes, false});
  endSweep(&down, NO_VALUES);
  endSweep(&across, NO_VALUES);
}

static Values zeros(Builder *b, int count, int64_t lanes) {
  MlirValue *all = ARENA_NEW(b->arena, MlirValue, count);
  MlirValue zero = constZero(b, chunkType(f32Type(b), lanes));
  for (int i = 0; i < count; i++)
    all[i] = zero;
  return (Values){all, count};
}

// Outer products: each step of the depth adds a column of the left times a row of the right.

typedef struct Block {
  int rows, vectors;
  int64_t lanes;
} Block;

/// The one with the fewest loads for each multiply-add.
static Block chooseBlock(const Multiplication *m) {
  // A wider block would compute more of the unused columns.
  enum { MOST_VECTORS_IF_CUT = 2 };
  const Cpu *cpu = m->tiles->cpu;
  Block best = {1, 1, powerOfTwoFactor(m->extent.columns, cpu->lanes)};
  int mostVectors = isPresent(m->usedColumns) ? MOST_VECTORS_IF_CUT : cpu->registers / 2;
  for (int rows = 1; rows <= powerOfTwoFactor(m->extent.rows, ROW_GROUP); rows *= 2)
    for (int vectors = 1; vectors <= mostVectors; vectors++) {
      int held = (rows * vectors) + (rows > 1 ? vectors : 0) + 1;
      if (held <= cpu->registers && m->extent.columns % (vectors * best.lanes) == 0 &&
          rows * vectors * (best.rows + best.vectors) >=
              best.rows * best.vectors * (rows + vectors))
        best = (Block){rows, vectors, best.lanes};
    }
  return best;
}

static void addOuterProducts(Builder *b, const Multiplication *m, Block block, MlirValue row,
                             MlirValue column) {
  MlirValue rows[ROW_GROUP], columns[MAX_REGISTERS], right[MAX_REGISTERS], totals[MAX_REGISTERS];
  for (int i = 0; i < block.rows; i++)
    rows[i] = addBy(b, row, i);
  for (int j = 0; j < block.vectors; j++)
    columns[j] = addBy(b, column, j * block.lanes);
  int count = block.rows * block.vectors;
  Sweep depth = beginPartialSweep(b, m->product.depth >> m->isPaired, m->usedDepth, 1,
                                  zeros(b, count, block.lanes));
  Builder *body = &depth.body;
  for (int j = 0; j < block.vectors; j++) {
    Chunk at = {depth.index, columns[j], block.lanes, false};
    right[j] = isPresent(m->right) ? readChunk(body, m->right, f32Type(b), at)
                                   : evaluateAsF32(body, m->tiles, m->product.rhs, at);
  }
  for (int i = 0, n = 0; i < block.rows; i++) {
    MlirValue factor = readLeftWord(body, m->left, rows[i], depth.index);
    for (int j = 0; j < block.vectors; j++, n++)
      totals[n] = (m->isPaired ? addPairProducts : addProduct)(body, factor, right[j],
                                                               depth.carried.items[n]);
  }
  Values sums = endSweep(&depth, (Values){totals, count});
  for (int n = 0; n < count; n++)
    finishChunk(b, m, sums.items[n],
                (Chunk){rows[n / block.vectors], columns[n % block.vectors], block.lanes, false});
}

static void multiplyByOuterProducts(Builder *b, Multiplication *m) {
  Block block = chooseBlock(m);
  int64_t width = block.vectors * block.lanes;
  m->usedColumns = roundUsed(b, m->usedColumns, width);
  if (m->isPaired && isPresent(m->usedDepth))
    m->usedDepth = ceilDivBy(b, m->usedDepth, 2);
  if (m->product.isRhsTransposed || m->extent.rows > MOST_ROWS_UNPACKED)
    m->right = packRight(b, m->tiles, m->product, m->isPaired,
                         m->product.isRhsTransposed ? m->usedColumns : m->usedDepth);
  Sweep across = beginPartialSweep(b, m->extent.columns, m->usedColumns, width, NO_VALUES);
  Sweep down =
      beginPartialSweep(&across.body, m->extent.rows, m->extent.liveRows, block.rows, NO_VALUES);
  addOuterProducts(&down.body, m, block, down.index, across.index);
  endSweep(&down, NO_VALUES);
  endSweep(&across, NO_VALUES);
  finishUnusedColumns(b, m, block.lanes);
}

// Dot products, for a few rows: transposing the right operand would take longer than they do.

static MlirValue add(Builder *b, const void *context, MlirValue x, MlirValue y) {
  (void)context;
  return addf(b, x, y);
}

static void addDots(Builder *b, const Multiplication *m, int height, int width, MlirValue row,
                    MlirValue column) {
  int lanes = m->tiles->cpu->lanes;
  MlirValue right[MAX_LANES], totals[MAX_LANES];
  Sweep depth = beginSweep(b, m->product.depth, lanes, zeros(b, height * width, lanes));
  Builder *body = &depth.body;
  for (int j = 0; j < width; j++)
    right[j] = evaluateAsF32(body, m->tiles, m->product.rhs,
                             (Chunk){addBy(body, column, j), depth.index, lanes, false});
  for (int i = 0, n = 0; i < height; i++) {
    MlirValue left = readChunk(body, m->left, f32Type(b),
                               (Chunk){addBy(body, row, i), depth.index, lanes, false});
    for (int j = 0; j < width; j++, n++)
      totals[n] = addProduct(body, left, right[j], depth.carried.items[n]);
  }
  Values sums = endSweep(&depth, (Values){totals, height * width});
  for (int n = 0; n < sums.count; n++)
    totals[n] = sums.items[n];
  MlirValue dots = foldVectors(b, totals, sums.count, add, NULL);
  for (int i = 0; i < height; i++) {
    Chunk at = {addBy(b, row, i), column, width, false};
    finishChunk(b, m, sliceLanes(b, dots, i * width, width), at);
  }
}

static void multiplyByDots(Builder *b, Multiplication *m) {
  enum { MOST_COLUMNS = 4 };
  int width = (int)powerOfTwoFactor(m->extent.columns, MOST_COLUMNS);
  int height = (int)powerOfTwoFactor(m->extent.rows, m->tiles->cpu->lanes / MOST_COLUMNS);
  m->usedColumns = roundUsed(b, m->usedColumns, width);
  Sweep across = beginPartialSweep(b, m->extent.columns, m->usedColumns, width, NO_VALUES);
  Sweep down = beginSweep(&across.body, m->extent.rows, height, NO_VALUES);
  addDots(&down.body, m, height, width, down.index, across.index);
  endSweep(&down, NO_VALUES);
  endSweep(&across, NO_VALUES);
  finishUnusedColumns(b, m, width);
}

static bool canPair(const Multiplication *m) {
  const Cpu *cpu = m->tiles->cpu;
  return cpu->multipliesPairs && m->extent.rows > MOST_ROWS_UNPACKED &&
         mlirTypeIsABF16(elementTypeOf(m->product.lhs)) &&
         mlirTypeIsABF16(elementTypeOf(m->product.rhs)) && m->product.depth % 2 == 0 &&
         m->extent.columns % cpu->lanes == 0;
}

static void multiply(Builder *b, Multiplication m) {
  m.isPaired = canPair(&m);
  m.left = packLeft(b, m.tiles, m.product, m.isPaired);
  bool takesDots = m.product.isRhsTransposed && m.extent.rows <= MOST_ROWS_UNPACKED &&
                   m.product.depth % m.tiles->cpu->lanes == 0;
  (takesDots ? multiplyByDots : multiplyByOuterProducts)(b, &m);
}

static void multiplyFewOrMany(Builder *b, Multiplication m) {
  MlirValue isFew = cmpi(b, INT_EQ, m.extent.liveRows, constIndex(b, FEW_ROWS));
  Branch branch = beginIf(b, isFew, (Types){0});
  multiply(&branch.otherwise, m);
  yield(&branch.otherwise, NO_VALUES);
  m.extent = (Extent){.rows = FEW_ROWS, .columns = m.extent.columns};
  multiply(&branch.then, m);
  yield(&branch.then, NO_VALUES);
}

/// Whether, from `product` on, `tile` is only read for that op's accumulator, element by element.
static bool onlyAccumulates(const Tiles *tiles, MlirValue tile, MlirOperation product) {
  for (MlirOpOperand use = mlirValueGetFirstUse(tile); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (user.ptr == product.ptr && mlirOpOperandGetOperandNumber(use) == 2)
      continue;
    if (!isElementwise(user) || resultCount(user) != 1 ||
        !mlirBlockEqual(mlirOperationGetBlock(user), mlirOperationGetBlock(product)) ||
        !mlirOperationIsBeforeInBlock(user, product))
      return false;
    if (!isPresent(lookUpValue(&tiles->buffers, resultOf(user, 0))) &&
        !onlyAccumulates(tiles, resultOf(user, 0), product))
      return false;
  }
  return true;
}

/// A loop's next tile overwrites its present one where it can, which saves the copy.
static MlirValue resultBuffer(const Builder *b, const Tiles *tiles, MlirOperation op) {
  MlirOperation end = mlirBlockGetTerminator(b->block);
  bool isInLoop = isOp(mlirOperationGetParentOperation(op), "scf.for");
  for (int i = 0; isInLoop && i < operandCount(end); i++) {
    MlirValue carried = mlirBlockGetArgument(b->block, i + 1);
    if (isSame(operandOf(end, i), resultOf(op, 0)) && onlyAccumulates(tiles, carried, op))
      return lookUpValue(&tiles->buffers, carried);
  }
  return allocateBuffer(b, extentOf(resultOf(op, 0)), f32Type(b));
}

MlirValue emitMatrixProduct(Builder *b, Tiles *tiles, MlirOperation op) {
  Multiplication m = {tiles, readProduct(op), .extent = liveExtentOf(tiles, resultOf(op, 0))};
  m.result = resultBuffer(b, tiles, op);
  *(m.product.isRhsTransposed ? &m.usedColumns : &m.usedDepth) = usedRowsOf(tiles, m.product.rhs);
  (isPresent(m.extent.liveRows) && mayHaveFewRows(b) ? multiplyFewOrMany : multiply)(b, m);
  return m.result;
}
