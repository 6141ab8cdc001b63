#include "Transforms/Gpu/Products.h"

#include "Transforms/Gpu/Elements.h"
#include "Transforms/Gpu/Panels.h"
#include "Transforms/Gpu/Reductions.h"

enum { MAX_LANE_ROWS = 2 };

ProductRole roleOf(MlirOperation contract) {
  static const char *const rightMaps[PRODUCT_COUNT] = {"(n, k)", "(k, n)"};
  Arena arena = {0};
  Builder b = builderBefore(&arena, contract);
  ProductRole role = SCORE_PRODUCT;
  for (; role < PRODUCT_COUNT; role++) {
    const char *maps = arenaFormat(&arena,
                                   "[affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> %s>,"
                                   " affine_map<(m, n, k) -> (m, n)>]",
                                   rightMaps[role]);
    if (mlirAttributeEqual(attributeOf(contract, "indexing_maps"), parseAttribute(&b, maps)))
      break;
  }
  arenaFree(&arena);
  return role;
}

unsigned partialBitsOfProduct(const Lowering *lowering, ProductRole role) {
  return threadBitsOf(lowering->layout.products[role].depth.spread) & ~lowering->layout.groupBits;
}

Product beginProduct(Frame *frame, MlirOperation contract) {
  Lowering *lowering = frame->lowering;
  Product product = {.frame = frame, .op = contract, .role = roleOf(contract)};
  product.layout = &lowering->layout.products[product.role];
  product.accumulator = newTile(lowering, lowering->layout.rows, product.layout->columns,
                                product.layout->laneColumns);
  product.accumulator->partialBits = partialBitsOfProduct(lowering, product.role);
  fillShares(frame, operandOf(contract, 2), product.accumulator, product.accumulator->packs);
  product.chunk = (int)maxOf(product.layout->depth.run, product.layout->laneDepth);
  product.rowOperands = ARENA_NEW(lowering->arena, MlirValue,
                                  product.layout->depth.count * lowering->layout.rows.count);
  return product;
}

void endProduct(Product *product) {
  if (product->role == SCORE_PRODUCT)
    completeAcrossWaves(product->frame, product->accumulator);
  bindTile(product->frame, resultOf(product->op, 0), product->accumulator);
}

/// Sets `low` and `high` to the word as each half of the wave has it.
static void shareWord(Frame *frame, MlirValue word, MlirValue *low, MlirValue *high) {
  Lowering *lowering = frame->lowering;
  const Instructions *instructions = lowering->instructions;
  Builder *b = &frame->b;
  int half = (int)lowering->layout.groupBits;
  MlirValue lane = andBy(b, lowering->thread, lowering->chip->waveSize - 1);
  if (instructions->fromLane) {
    lane = andBy(b, lane, ~half);
    *low = instructions->fromLane(b, word, lane);
    *high = instructions->fromLane(b, word, addBy(b, lane, half));
    return;
  }
  MlirValue isLow = isFirstThread(lowering, lowering->layout.groupBits);
  MlirValue other = instructions->exchange(b, lowering->chip, word, lane, half);
  *low = choose(b, isLow, word, other);
  *high = choose(b, isLow, other, word);
}

/// Where both halves of a wave must supply all the keys, each gets the other's weights.
static MlirValue gatherFromGroups(const Product *product, Coordinate row, int first, int count) {
  Frame *frame = product->frame;
  Builder *b = &frame->b;
  Axis held = frame->lowering->layout.products[SCORE_PRODUCT].columns;
  MlirValue own = packAlong(frame, operandOf(product->op, 0), row, held, first / 2, count / 2);
  MlirValue words = asWords(b, own);
  int wordCount = packLength(words);
  MlirValue all[MAX_PACK];
  for (int i = 0; i < wordCount; i++)
    shareWord(frame, unpack(b, words, i), &all[i], &all[wordCount + i]);
  return reinterpret(b, packOf(b, all, 2 * wordCount), packType(elementTypeOf(own), count));
}

const MlirValue *rowOperandsAt(Product *product, int first) {
  const Lowering *lowering = product->frame->lowering;
  Axis rows = lowering->layout.rows;
  MlirValue *operands = &product->rowOperands[(size_t)first * rows.count];
  bool gathers = product->role == VALUE_PRODUCT && lowering->schedule.op->shape->groupsShareDepth;
  for (int row = 0; row < rows.count && !isPresent(operands[row]); row++) {
    Coordinate at = coordinateAt(rows, row);
    operands[row] = gathers ? gatherFromGroups(product, at, first, product->chunk)
                            : packAlong(product->frame, operandOf(product->op, 0), at,
                                        product->layout->depth, first, product->chunk);
  }
  return operands;
}

void prepareRowOperands(void *state) {
  Product *product = state;
  for (int first = 0; first < product->layout->depth.count; first += product->chunk)
    rowOperandsAt(product, first);
}

void lowerPostponed(void *state) {
  Product *product = state;
  if (product->postponed.ptr)
    lowerReduction(product->frame, product->postponed);
}

void prepareExponents(Product *product) {
  MlirValue weights = operandOf(product->op, 0);
  if (isDefinedBy(weights, "arith.truncf"))
    weights = operandOf(definingOp(weights), 0);
  if (!isDefinedBy(weights, "math.exp2"))
    return;
  Axis rows = product->accumulator->rows;
  Axis keys = product->frame->lowering->layout.products[SCORE_PRODUCT].columns;
  for (int row = 0; row < rows.count; row++)
    for (int key = 0; key < keys.count; key++)
      elementAt(product->frame, operandOf(definingOp(weights), 0),
                (Point){coordinateAt(rows, row), coordinateAt(keys, key)});
}

/// A slice is multiplied in units: a chunk of the depth times one instruction's columns. Units that
/// follow each other have different accumulators.
typedef struct Work {
  Product *product;
  const SliceLayout *slice;
  MlirValue base;
  int chunk, columnTiles, unitCount;
  int firstDepth, firstTile; ///< Where the slice starts among the thread's.
  int operandsPerUnit;
  MlirValue *columnOperands;    ///< By unit.
  const MlirValue *rowOperands; ///< By row, for the current chunk.
  int nextDepth;
  Filler arithmetic, staging;
} Work;

static void readUnit(Work *work, int unit) {
  const ProductLayout *layout = work->product->layout;
  int firstColumn = unit % work->columnTiles * layout->laneColumns;
  for (int i = 0; i < work->operandsPerUnit; i++) {
    Coordinate column = {layout->operandColumns,
                         coordinateAt(layout->columns, firstColumn + i).offset};
    work->columnOperands[unit * work->operandsPerUnit + i] =
        readOperand(work->product->frame, work->slice, work->base, column, layout->depth,
                    unit / work->columnTiles * work->chunk, work->chunk);
  }
}

static MlirValue multiplyWithFmas(Builder *b, MlirValue row, const MlirValue *columns,
                                  MlirValue accumulator) {
  MlirValue sums[MAX_PACK];
  for (int column = 0; column < packLength(accumulator); column++) {
    sums[column] = unpack(b, accumulator, column);
    for (int k = 0; k < packLength(row); k++) {
      MlirValue left = unpack(b, row, k);
      sums[column] = mulAdd(b, left, unpack(b, columns[column], k), sums[column]);
    }
  }
  return packOf(b, sums, packLength(accumulator));
}

static int gapsPerUnit(const Work *work) {
  const Product *product = work->product;
  Axis rows = product->accumulator->rows;
  if (product->frame->lowering->schedule.op->shape->family == FAMILY_FMA)
    return 1;
  return work->chunk / product->layout->laneDepth * rows.count / rows.run;
}

static void fillGaps(Work *work) {
  Frame *frame = work->product->frame;
  frame->lowering->instructions->fence(&frame->b);
  fillGap(&work->staging);
  fillGap(&work->arithmetic);
  fillGap(&work->product->besideFiller);
}

static void multiplyUnit(Work *work, int unit) {
  Product *product = work->product;
  const Lowering *lowering = product->frame->lowering;
  Builder *b = &product->frame->b;
  Tile *tile = product->accumulator;
  int laneDepth = product->layout->laneDepth;
  int tilesPerRow = tile->columns.count / tile->packLength;
  MlirValue *accumulators = tile->packs + work->firstTile + unit % work->columnTiles;
  const MlirValue *columns = &work->columnOperands[(size_t)unit * work->operandsPerUnit];
  if (lowering->schedule.op->shape->family == FAMILY_FMA) {
    for (int row = 0; row < tile->rows.count; row++, accumulators += tilesPerRow)
      *accumulators = multiplyWithFmas(b, work->rowOperands[row], columns, *accumulators);
    fillGaps(work);
    return;
  }
  for (int k = 0; k < work->chunk; k += laneDepth) {
    MlirValue columnOperand = slicePack(b, columns[0], k, laneDepth);
    for (int row = 0; row < tile->rows.count; row += tile->rows.run) {
      MlirValue rows[MAX_LANE_ROWS];
      MlirValue sums[MAX_LANE_ROWS];
      for (int i = 0; i < tile->rows.run; i++) {
        rows[i] = slicePack(b, work->rowOperands[row + i], k, laneDepth);
        sums[i] = accumulators[(size_t)(row + i) * tilesPerRow];
      }
      lowering->instructions->fence(b);
      lowering->instructions->multiply(
          b, (Multiplication){lowering->schedule.op, rows, columnOperand, sums});
      for (int i = 0; i < tile->rows.run; i++)
        accumulators[(size_t)(row + i) * tilesPerRow] = sums[i];
      fillGaps(work);
    }
  }
}

static Work planWork(Product *product, int slice, const SliceLayout *sliceLayout, MlirValue base) {
  const Lowering *lowering = product->frame->lowering;
  const ProductLayout *layout = product->layout;
  int slices = lowering->schedule.slices[product->role];
  bool slicesDepth = product->role == SCORE_PRODUCT;
  int depth = layout->depth.count / (slicesDepth ? slices : 1);
  Work work = {.product = product, .slice = sliceLayout, .base = base};
  work.chunk = product->chunk;
  work.columnTiles = layout->columns.count / layout->laneColumns / (slicesDepth ? 1 : slices);
  work.unitCount = depth / work.chunk * work.columnTiles;
  work.firstDepth = slicesDepth ? slice * depth : 0;
  work.firstTile = slicesDepth ? 0 : slice * work.columnTiles;
  work.operandsPerUnit =
      lowering->schedule.op->shape->family == FAMILY_FMA ? layout->laneColumns : 1;
  work.columnOperands =
      ARENA_NEW(lowering->arena, MlirValue, work.unitCount * work.operandsPerUnit);

  return work;
}

/// What can be done beside one chunk's instructions: the next chunk's left operand, and after the
/// last of those, the reduction that was put off.
static void prepareNext(void *state) {
  const Work *work = state;
  Product *product = work->product;
  if (work->nextDepth < product->layout->depth.count)
    rowOperandsAt(product, work->nextDepth);
  else
    lowerPostponed(product);
}

void multiplySlice(Product *product, int slice, const SliceLayout *layout, MlirValue base,
                   Task staging) {
  Frame *frame = product->frame;
  if (usesWarpgroups(&frame->lowering->schedule)) {
    multiplyPanels(product, layout, base, staging);
    return;
  }
  Work work = planWork(product, slice, layout, base);
  int unitBytes = work.chunk * work.operandsPerUnit * layout->swizzle.elementBytes;
  // Where other waves do all the hiding, fewer reads in flight leave room for one more of them.
  const Schedule *schedule = &frame->lowering->schedule;
  int registersInFlight = schedule->overlap == OVERLAP_NONE && !schedule->isPingPong ? 12 : 16;
  int lead = (int)maxOf(4 * registersInFlight / unitBytes, 1);
  int gaps = gapsPerUnit(&work);
  // Staging starts once the first reads are served, and ends well before the next barrier.
  int stagingUnit = work.unitCount / 4;
  int stagingGaps = (int)maxOf(work.unitCount * gaps / 2, 1);
  int slices = schedule->slices[product->role];
  if (slice == 0)
    product->besideFiller = setAside(frame, product->beside, slices * work.unitCount * gaps);
  for (int unit = 0, read = 0; unit < work.unitCount; unit++) {
    while (read < work.unitCount && read < unit + lead)
      readUnit(&work, read++);
    if (unit % work.columnTiles == 0) {
      int depth = work.firstDepth + unit / work.columnTiles * work.chunk;
      work.rowOperands = rowOperandsAt(product, depth);
      work.nextDepth = depth + work.chunk;
      work.arithmetic = setAside(frame, (Task){prepareNext, &work}, gaps * work.columnTiles);
    }
    if (unit == stagingUnit)
      work.staging = setAside(frame, staging, stagingGaps);
    multiplyUnit(&work, unit);
  }
}
