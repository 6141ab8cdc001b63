#include "Transforms/Gpu/Plan.h"

#include "Transforms/Gpu/Indices.h"
#include "Transforms/Gpu/Products.h"
#include "Transforms/Gpu/Reductions.h"

static bool isProduct(MlirOperation op) { return isOp(op, "vector.contract"); }
static bool isStore(MlirOperation op) { return isOp(op, "attn.store_tile"); }

/// Sets a size of the tile, which all the products must agree on.
static void agree(Lowering *lowering, MlirOperation product, const char *what, int *size, int own) {
  if (*size && *size != own)
    refuse(lowering, product, "has %d %s, but an earlier product has %d", own, what, *size);
  *size = own;
}

static bool isWideLoad(MlirOperation op) {
  return isOp(op, "attn.load_tile") && columnsOf(resultOf(op, 0)) > 1;
}

static bool takesOnlyKeysFromLoop(MlirOperation product) {
  double addend = 1;
  return definingBlock(operandOf(product, 0)).ptr != mlirOperationGetBlock(product).ptr &&
         matchFloat(operandOf(product, 2), &addend) && addend == 0;
}

static bool isColumnLoad(MlirOperation op) {
  return isOp(op, "attn.load_tile") && columnsOf(resultOf(op, 0)) == 1 &&
         rowsOf(resultOf(op, 0)) > 1;
}

static bool needsDivision(MlirOperation op) {
  int64_t divisor = 0;
  return isOp(op, "arith.remui") && matchInteger(operandOf(op, 1), &divisor) &&
         divisor != powerOfTwoCeil(divisor);
}

static Gather gatherOf(Arena *arena, MlirOperation loop) {
  Ops loads = collectOps(arena, loop, isColumnLoad);
  for (int i = 0; i < loads.count; i++)
    if (firstEqualRow(resultOf(loads.items[i], 0), (Coordinate){.offset = WAVE_KEYS - 1}).offset)
      return GATHER_BY_LANE;
  if (loads.count == 0)
    return GATHER_NONE;
  return collectOps(arena, loop, needsDivision).count ? GATHER_BY_LANE : GATHER_BY_WAVE;
}

static void planProducts(Lowering *lowering, Ops products) {
  TileShape *tile = &lowering->tile;
  tile->operand = operandOfType(elementTypeOf(operandOf(products.items[0], 0)));
  for (int i = 0; i < products.count && !lowering->hasFailed; i++) {
    MlirOperation op = products.items[i];
    MlirValue right = operandOf(op, 1);
    if (roleOf(op) == PRODUCT_COUNT || operandOfType(elementTypeOf(right)) != tile->operand ||
        !mlirTypeIsAF32(elementTypeOf(resultOf(op, 0))) ||
        !hasKind(&lowering->module, op, "#vector.kind<add>")) {
      refuse(lowering, op, "must be a matmul into f32, of the same type as the kernel's others");
      return;
    }
    MlirOperation loop = mlirOperationGetParentOperation(op);
    tile->loadsPerScore |= collectOps(lowering->arena, loop, isWideLoad).count > PRODUCT_COUNT;
    tile->gather = (Gather)maxOf(tile->gather, gatherOf(lowering->arena, loop));
    tile->hasDependentScores |= roleOf(op) == SCORE_PRODUCT && !takesOnlyKeysFromLoop(op);
    agree(lowering, op, "rows", &tile->rows, rowsOf(operandOf(op, 0)));
    agree(lowering, op, "keys", &tile->keys, rowsOf(right));
    agree(lowering, op, "features", &tile->widths[roleOf(op)], columnsOf(right));
  }
  if (!tile->widths[SCORE_PRODUCT] || !tile->widths[VALUE_PRODUCT])
    refuse(lowering, lowering->forall, "needs both a product with k and one with v");
  AttnError error;
  if (lowering->hasFailed)
    return;
  if (!planSchedule(lowering->chip, *tile, &lowering->options, &lowering->schedule, &error)) {
    refuse(lowering, lowering->forall, "%s", error.message);
    return;
  }
  lowering->threads = waveCount(&lowering->schedule) * lowering->chip->waveSize;
  lowering->layout = layOutWorkgroup(lowering->chip, &lowering->schedule, *tile);
}

/// The most neighbouring columns that a store writes to neighbouring addresses.
static int storedColumns(const Lowering *lowering) {
  Ops stores = collectOps(lowering->arena, lowering->forall, isStore);
  int columns = 1;
  for (int i = 0; i < stores.count; i++) {
    int rank = rankOf(operandOf(stores.items[i], 1));
    if (rank > 0)
      columns = (int)maxOf(columns, columnsOf(operandOf(stores.items[i], 1 + rank)));
  }
  return columns;
}

/// Rows that are too long for one thread are shared by the lanes of a wave, which keeps a few lanes
/// along the rows, since memory runs that way.
static void shareLongRows(Lowering *lowering) {
  enum { MOST_COLUMNS = 32, ROW_LANES = 8 };
  Ops loads = collectOps(lowering->arena, lowering->forall, isWideLoad);
  int columns = loads.count ? columnsOf(resultOf(loads.items[0], 0)) : 1;
  if (columns <= MOST_COLUMNS || lowering->tile.rows % ROW_LANES != 0)
    return;
  lowering->threads = lowering->chip->waveSize;
  int lanes = (int)powerOfTwoFactor(columns, lowering->threads / ROW_LANES);
  lowering->tile.keys = columns;
  lowering->layout.rows = dealAxis(lowering->tile.rows, 1, ROW_LANES - 1);
  lowering->layout.products[SCORE_PRODUCT].columns =
      dealAxis(columns, 1, (unsigned)(lanes - 1) * ROW_LANES);
}

/// With no product to dictate a layout, each thread takes whole rows. But where memory runs along
/// the columns, the lanes of a wave share a row, so that their accesses coalesce.
static void planRows(Lowering *lowering) {
  enum { MAX_THREADS = 256, LANE_COLUMNS = 8 };
  Ops stores = collectOps(lowering->arena, lowering->forall, isStore);
  int rows = 1, columns = storedColumns(lowering);
  for (int i = 0; i < stores.count; i++)
    rows = (int)maxOf(rows, rowsOf(operandOf(stores.items[i], 0)));
  int waveSize = lowering->chip->waveSize;
  int lanes = (int)maxOf(powerOfTwoFactor(columns, waveSize * LANE_COLUMNS) / LANE_COLUMNS, 1);
  int rowThreads = (int)powerOfTwoFactor(rows, MAX_THREADS / lanes);
  lowering->tile.rows = rows;
  lowering->threads = (int)maxOf(rowThreads * lanes, waveSize);
  lowering->layout.rows = dealAxis(rows, 1, (unsigned)((rowThreads - 1) * lanes));
  lowering->schedule.wavesPerSimd = 1;
  if (columns > 1) {
    lowering->tile.keys = columns;
    lowering->layout.products[SCORE_PRODUCT].columns =
        dealLongRuns(columns, LANE_COLUMNS, (unsigned)lanes - 1);
  } else {
    shareLongRows(lowering);
  }
}

void planKernel(Lowering *lowering) {
  Ops products = collectOps(lowering->arena, lowering->forall, isProduct);
  if (products.count)
    planProducts(lowering, products);
  else
    planRows(lowering);
}

const char *jobOf(const Lowering *lowering) {
  if (lowering->schedule.op)
    return "attention";
  return storedColumns(lowering) > 1 ? "softmax" : "combine";
}
