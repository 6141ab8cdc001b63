// attn-assign-layouts: each product, reduction, store and carried tile gets a layout attribute.
// Attributes that are there already stay, and conversions make up for any that do not match.
#include "Analysis/FixedLayouts.h"
#include "Analysis/Indices.h"
#include "Analysis/Streams.h"
#include "Ir/Map.h"
#include "Layout/LayoutAttributes.h"
#include "Layout/Staging.h"
#include "Transforms/Passes.h"
#include "Transforms/Schedule/LayoutConversions.h"
#include "Transforms/Schedule/NaturalLayout.h"
#include "Transforms/Schedule/Normalize.h"

static void setLayout(const GpuKernel *kernel, MlirOperation op, const char *name, Layout layout) {
  Builder b = builderBefore(kernel->arena, op);
  if (!hasAttribute(op, name))
    setAttribute(op, name, layoutAttribute(&b, kernel->chip, layout));
}

/// From the lowest bit of a wave's number up: the depth's waves, the columns', and the rows'. But
/// the four waves of a `wgmma` come first.
static ProductSplit splitOf(const GpuKernel *kernel, const Product *product, int index) {
  const Schedule *s = &kernel->config.schedule;
  unsigned depthBits = (unsigned)((s->depthWaves - 1) * kernel->chip->waveSize);
  unsigned columnBits = (unsigned)((s->columnWaves - 1) * s->depthWaves * kernel->chip->waveSize);
  bool isChained = s->products[index].isChained;
  if (usesWarpgroups(s))
    depthBits *= (unsigned)s->rowWaves;
  ProductSplit split = {.rows = product->rows,
                        .columns = product->columns,
                        .depth = product->depth,
                        .rowBits = (unsigned)(kernel->threads - 1) & ~laneBitsOf(kernel->chip) &
                                   ~depthBits & ~columnBits,
                        .columnBits = isChained ? depthBits : columnBits,
                        .depthBits = isChained ? columnBits : depthBits,
                        .isRhsTransposed = product->isRhsTransposed,
                        .slices = s->products[index].slices};
  split.depthBits = repeatsFirstPhase(s) ? 0 : split.depthBits;
  return split;
}

/// `wgmma` takes the depth of a transposed operand in order, so whatever feeds one must give it so.
static bool needsColumnsInOrder(const GpuKernel *kernel, Ops products) {
  const Schedule *s = &kernel->config.schedule;
  for (int i = 0; usesWarpgroups(s) && i < s->productCount; i++)
    if (s->products[i].isChained &&
        (readProduct(products.items[i]).isRhsTransposed || needsRowsAlongDepth(s->op)))
      return true;
  return false;
}

static void layOutOperands(const GpuKernel *kernel, MlirOperation op, int index, bool isInOrder) {
  Product product = readProduct(op);
  ProductSplit split = splitOf(kernel, &product, index);
  split.keepsColumnOrder = isInOrder && !kernel->config.schedule.products[index].isChained;
  Layout source;
  bool hasSource = findSourceLayout(kernel->arena, operandOf(op, 0), &source);
  MatrixLayout layout = layOutProduct(kernel->chip, instructionOf(kernel, op), split,
                                      hasSource ? &source.columns : NULL);
  setLayout(kernel, op, LAYOUT_ATTRIBUTE, layout.result);
  setLayout(kernel, op, LHS_LAYOUT_ATTRIBUTE, layout.lhs);
}

/// How one right operand is loaded, and how each product that reads it wants it in LDS.
typedef struct StagingPlan {
  Layout layout;
  TileReader readers[MAX_PRODUCTS];
} StagingPlan;

static void layOutPanels(TileReader *reader, StagedTile tile) {
  bool isTransposed = !reader->isRhsTransposed && needsRowsAlongDepth(reader->layout.op);
  reader->swizzle = panelSwizzle(tile.rows, tile.columns, tile.elementBytes, isTransposed);
  reader->swizzle.dealtRows = dealtRowsOf(&reader->layout, reader->isRhsTransposed == isTransposed);
}

static const StagingPlan *planStaging(const GpuKernel *kernel, Ops readers, StagedTile tile) {
  const Schedule *s = &kernel->config.schedule;
  StagingPlan *plan = ARENA_NEW(kernel->arena, StagingPlan, 1);
  for (int i = 0; i < readers.count; i++) {
    MlirOperation op = readers.items[i];
    plan->readers[i] = (TileReader){{kernel->chip, instructionOf(kernel, op),
                                     layoutOn(op, LAYOUT_ATTRIBUTE, resultOf(op, 0)),
                                     layoutOn(op, LHS_LAYOUT_ATTRIBUTE, operandOf(op, 0))},
                                    .isRhsTransposed = readProduct(op).isRhsTransposed};
    if (usesWarpgroups(s))
      layOutPanels(&plan->readers[i], tile);
  }
  plan->layout =
      usesWarpgroups(s)
          ? layOutPanelStaging(stagingThreads(kernel), tile, &plan->readers[0].swizzle)
          : layOutStaging(kernel->chip, kernel->threads, tile, plan->readers, readers.count);
  return plan;
}

/// Buffers that are swapped cost an addition for each address register, which ping-pong has no time
/// for. Its workgroup has the unit's LDS to itself.
static bool padsBuffers(const GpuKernel *kernel, Ops products) {
  const Schedule *s = &kernel->config.schedule;
  int64_t bytes = 0;
  for (int i = 0; i < s->productCount; i++) {
    MlirValue rhs = operandOf(products.items[i], 1);
    int64_t rows = rowsOf(rhs), columns = columnsOf(rhs);
    bytes += rows * columns * bytesOf(elementTypeOf(rhs)) +
             maxOf(rows * s->products[i].slices, columns) * MOST_PADDING_BYTES;
  }
  return s->isPingPong && s->overlap == OVERLAP_BOTH && 2 * bytes <= kernel->chip->ldsBytes;
}

/// `plans` keeps the searches' results for the loops that repeat these products.
static void layOutRhs(const GpuKernel *kernel, Ops products, int first, Map *plans) {
  MlirOperation op = products.items[first], readers[MAX_PRODUCTS];
  MlirValue rhs = operandOf(op, 1), source = readProduct(op).rhsSource;
  int count = 0;
  for (int i = first; i < products.count && count < MAX_PRODUCTS; i++)
    if (isSame(readProduct(products.items[i]).rhsSource, source) &&
        !hasAttribute(products.items[i], SWIZZLE_ATTRIBUTE))
      readers[count++] = products.items[i];
  if (count == 0)
    return;
  int index = first % kernel->config.schedule.productCount;
  MlirOperation load = findDataLoad(kernel->arena, source);
  StagedTile tile = {rowsOf(rhs),
                     columnsOf(rhs) / kernel->config.schedule.products[index].slices,
                     bytesOf(elementTypeOf(rhs)),
                     bytesOf(elementTypeOf(load.ptr ? resultOf(load, 0) : rhs)),
                     .keepsRowsByWave = kernel->config.gather == GATHER_BY_WAVE,
                     .mayPad = padsBuffers(kernel, products)};
  if (load.ptr) {
    Access access = readAccess(kernel->arena, load);
    tile.columnRun = columnRunOf(&access);
    tile.gathersColumns = gathersColumns(kernel->arena, load);
  }
  Key key = {attributeOf(op, LHS_LAYOUT_ATTRIBUTE).ptr,
             (uintptr_t)attributeOf(op, LAYOUT_ATTRIBUTE).ptr,
             (uint64_t)(index << 16 | count << 8 | tile.loadedBytes)};
  const StagingPlan *plan = mapFind(plans, key);
  if (!plan)
    plan = planStaging(kernel, (Ops){readers, count}, tile);
  mapInsert(plans, key, plan);
  Builder b = builderBefore(kernel->arena, op);
  for (int i = 0; i < count; i++) {
    setLayout(kernel, readers[i], RHS_LAYOUT_ATTRIBUTE, plan->layout);
    setAttribute(readers[i], SWIZZLE_ATTRIBUTE, swizzleAttribute(&b, &plan->readers[i].swizzle));
  }
}

static void layOutProducts(const GpuKernel *kernel) {
  Ops products = collectOps(kernel->arena, kernel->op, isContraction);
  for (int i = 0; i < products.count; i++)
    layOutOperands(kernel, products.items[i], i % kernel->config.schedule.productCount,
                   needsColumnsInOrder(kernel, products));
  Map plans = {.arena = kernel->arena};
  for (int i = 0; i < products.count; i++)
    layOutRhs(kernel, products, i, &plans);
}

/// Reductions, and the loads that must stay in their place because the kernel writes their memory.
static void layOutResults(const GpuKernel *kernel, MlirBlock block) {
  FOR_EACH_OP(op, block) {
    for (int region = 0; region < mlirOperationGetNumRegions(op); region++)
      layOutResults(kernel, bodyOf(op, region));
    if (!isTileReduction(op) &&
        !(isOp(op, "attn.load_tile") && isUsedIn(operandOf(op, 0), "attn.store_tile", kernel->op)))
      continue;
    Layout layout = naturalLayout(kernel, isTileReduction(op) ? operandOf(op, 0) : resultOf(op, 0));
    // `wgmma` leaves a lane pairs of columns, but a tile that is only loaded may have any.
    unsigned columnBits = threadBitsOf(layout.columns.basis);
    if (isTileReduction(op) && usesWarpgroups(&kernel->config.schedule) &&
        !findSourceLayout(kernel->arena, operandOf(op, 0), &(Layout){0}))
      layout.columns = widestBlockedAxis(layout.columns.size, WIDEST_ACCESS_BYTES / 2, columnBits);
    for (int bit = 0; isTileReduction(op) && bit < THREAD_BITS; bit++)
      if (!(joinableBits(kernel->chip, op) >> bit & 1))
        layout.columns.basis = withWeight(layout.columns.basis, bit, 0);
    setLayout(kernel, op, LAYOUT_ATTRIBUTE, layoutOfAxes(layout.rows, layout.columns));
  }
}

static bool carriesTiles(MlirOperation op) {
  for (int i = 0; isLoopOrBranch(op) && i < resultCount(op); i++)
    if (isTile(resultOf(op, i)))
      return !hasAttribute(op, LAYOUTS_ATTRIBUTE);
  return false;
}

/// A sum stays partial while it is carried, so the loop has no step across lanes or waves for it.
static MlirAttribute carriedLayouts(const GpuKernel *kernel, MlirOperation op) {
  Builder b = builderBefore(kernel->arena, op);
  MlirAttribute *layouts = ARENA_NEW(kernel->arena, MlirAttribute, resultCount(op));
  for (int i = 0; i < resultCount(op); i++) {
    MlirValue result = resultOf(op, i);
    layouts[i] = unitAttribute(&b);
    if (!isTile(result))
      continue;
    Layout layout = naturalLayout(kernel, result);
    unsigned partialBits = partialBitsOf(kernel->arena, result);
    if (!(partialBits & threadBitsOf(layout.rows.basis | layout.columns.basis)))
      layout.partialBits = partialBits;
    layouts[i] = layoutAttribute(&b, kernel->chip, layout);
  }
  return mlirArrayAttrGet(b.context, resultCount(op), layouts);
}

static bool consumesTile(MlirOperation op) {
  return (isOp(op, "attn.store_tile") || isOp(op, "attn.any")) && isTile(operandOf(op, 0));
}

static bool assignKernelLayouts(const GpuKernel *kernel) {
  KernelShape shape;
  if (kernel->config.schedule.integerOp)
    narrowProducts(kernel);
  if (!readScheduledShape(kernel, &shape))
    return false;
  normalizeKernel(kernel);
  layOutProducts(kernel);
  layOutResults(kernel, bodyOf(kernel->op, 0));
  reduceAcrossWaves(kernel);
  Ops carriers = collectOps(kernel->arena, kernel->op, carriesTiles);
  for (int i = 0; i < carriers.count; i++)
    setAttribute(carriers.items[i], LAYOUTS_ATTRIBUTE, carriedLayouts(kernel, carriers.items[i]));
  Ops consumers = collectOps(kernel->arena, kernel->op, consumesTile);
  for (int i = 0; i < consumers.count; i++) {
    Layout layout = naturalLayout(kernel, operandOf(consumers.items[i], 0));
    setLayout(kernel, consumers.items[i], LAYOUT_ATTRIBUTE,
              layoutOfAxes(layout.rows, layout.columns));
  }
  convertLayouts(kernel);
  eraseUnusedValues(kernel);
  return true;
}

bool assignLayouts(MlirOperation module, const Options *options) {
  return advanceKernels(module, options, STAGE_LAYOUTS, assignKernelLayouts);
}
