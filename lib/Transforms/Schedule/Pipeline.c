// attn-pipeline: each product becomes `attn.mma`s on slices in LDS. Where a loop can fetch the
// right operand ahead, it does. Any other operand is written to LDS just before it is needed.
#include "Analysis/FixedLayouts.h"
#include "Analysis/Indices.h"
#include "Analysis/Streams.h"
#include "Dialect/BuildOps.h"
#include "Ir/Diagnostics.h"
#include "Layout/LayoutAttributes.h"
#include "Transforms/Passes.h"
#include "Transforms/Schedule/NaturalLayout.h"
#include "Transforms/Schedule/PipelineLoops.h"

/// A loop that does not change `tile` should not write it again, and a divergent branch cannot.
static MlirOperation placeToStage(Arena *arena, MlirValue tile, MlirOperation contract) {
  MlirOperation place = contract;
  for (MlirOperation op = contract; mlirOperationGetBlock(op).ptr != definingBlock(tile).ptr;) {
    op = mlirOperationGetParentOperation(op);
    if (isOp(op, "scf.for") || isDivergent(arena, op))
      place = op;
  }
  return place;
}

/// The buffer that holds one slice of the right operand. `buffers` has those that are filled.
static MlirValue stageRhs(const Pipeliner *pipeliner, Map *buffers, MlirOperation contract,
                          int slice) {
  const GpuKernel *kernel = pipeliner->kernel;
  MlirValue rhs = readProduct(contract).rhsSource;
  int first = firstColumnOf(pipeliner, contract, slice);
  MlirAttribute swizzle = attributeOf(contract, SWIZZLE_ATTRIBUTE);
  MlirAttribute layout = attributeOf(contract, RHS_LAYOUT_ATTRIBUTE);
  Key key = {rhs.ptr, (uintptr_t)swizzle.ptr, (uint64_t)first};
  MlirValue buffer = {mapFind(buffers, key)};
  if (isPresent(buffer) && isVisibleAt(buffer, contract))
    return buffer;
  Builder b = builderBefore(kernel->arena, placeToStage(kernel->arena, rhs, contract));
  buffer = allocateRhs(&b, pipeliner, contract);
  MlirValue tile = sliceColumns(&b, rhs, first, columnsOf(buffer));
  storeToLds(&b, tile, buffer, layout, canCopyAsync(kernel, rhs, layout, buffer));
  mapInsert(buffers, key, buffer.ptr);
  return buffer;
}

static void multiplyInPlace(Pipeliner *pipeliner, Map *buffers, MlirOperation contract) {
  Arena *arena = pipeliner->kernel->arena;
  Builder b = builderBefore(arena, placeToStage(arena, operandOf(contract, 0), contract));
  stageLhs(&b, pipeliner, contract);
  b = builderBefore(arena, contract);
  MlirValue result = operandOf(contract, 2);
  for (int slice = 0; slice < scheduleOf(pipeliner, contract)->slices; slice++) {
    MlirValue rhs = stageRhs(pipeliner, buffers, contract, slice);
    result = waitForMma(&b, beginMma(&b, pipeliner, contract, slice, rhs, result));
  }
  replaceOp(contract, VALUES(result));
}

static bool isLoad(MlirOperation op) { return isOp(op, "attn.load_tile"); }

/// With no product to pipeline, a kernel at least has all of a tile's loads in flight together.
/// LLVM would issue each just before its use.
static void prefetchLoads(const GpuKernel *kernel) {
  Ops loads = collectOps(kernel->arena, kernel->op, isLoad);
  for (int i = 0; i < loads.count; i++) {
    Access load = readAccess(kernel->arena, loads.items[i]);
    Layout layout = naturalLayout(kernel, load.tile);
    bool isWholeTile = rowsOf(load.tile) == 1
                           ? layout.columns.basis != 0
                           : rowsOf(load.tile) == kernel->config.layout.rows.size;
    if (!isWholeTile || !hasFreeLayout(kernel->arena, load.tile))
      continue;
    Builder b = builderAfter(kernel->arena, load.tile);
    layout.vector = accessWidth(kernel->chip, &load, layout.columns.basis);
    // A kernel that stores only scalars has the registers for both ways.
    if (layout.vector == 1 && storedColumns(kernel->arena, kernel->op) == 1)
      layout.vector = testedWidth(&b, &load, layout.columns.basis);
    prefetch(&b, kernel, load.tile, layout);
  }
}

static bool hasLayouts(const Pipeliner *pipeliner, MlirOperation contract) {
  static const char *const names[] = {LAYOUT_ATTRIBUTE, LHS_LAYOUT_ATTRIBUTE, RHS_LAYOUT_ATTRIBUTE,
                                      SWIZZLE_ATTRIBUTE};
  for (int i = 0; i < COUNT_OF(names); i++)
    if (!hasAttribute(contract, names[i]))
      return opError(contract, "has no %s: run attn-assign-layouts again", names[i]);
  MlirValue rhs = operandOf(contract, 1);
  int rows = rowsOf(rhs), columns = bufferColumnsOf(pipeliner, contract);
  Layout layout;
  Swizzle swizzle;
  AttnError error;
  if (!readLayout(attributeOf(contract, RHS_LAYOUT_ATTRIBUTE), rows, columns, &layout, &error))
    return opError(contract, "has a bad attn.rhs_layout: %s", error.message);
  return readSwizzle(attributeOf(contract, SWIZZLE_ATTRIBUTE),
                     tileType(elementTypeOf(rhs), rows, columns), &swizzle, &error) ||
         opError(contract, "has a bad attn.swizzle: %s", error.message);
}

/// Rewriting a loop destroys it and products beyond it, so the search starts afresh each time.
static MlirOperation firstContraction(const GpuKernel *kernel) {
  Ops products = collectOps(kernel->arena, kernel->op, isContraction);
  return products.count ? products.items[0] : NO_OP;
}

static bool pipelineKernel(const GpuKernel *kernel) {
  const Schedule *schedule = &kernel->config.schedule;
  Map buffers = {.arena = kernel->arena};
  Pipeliner pipeliner = {kernel, .schedules = buffers, .lhsBuffers = buffers};
  if (!readScheduledShape(kernel, &pipeliner.shape))
    return false;
  Ops products = collectOps(kernel->arena, kernel->op, isContraction);
  if (products.count == 0)
    prefetchLoads(kernel);
  for (int i = 0; i < products.count; i++) {
    mapInsert(&pipeliner.schedules, (Key){.pointer = products.items[i].ptr},
              &schedule->products[i % schedule->productCount]);
    if (!hasLayouts(&pipeliner, products.items[i]))
      return false;
  }
  for (MlirOperation contract; (contract = firstContraction(kernel)).ptr;) {
    if (canStream(kernel->arena, kernel->op, contract))
      pipelineLoops(&pipeliner, mlirOperationGetParentOperation(contract));
    else
      multiplyInPlace(&pipeliner, &buffers, contract);
  }
  eraseUnusedValues(kernel);
  return true;
}

bool pipelineKernels(MlirOperation module, const Options *options) {
  return advanceKernels(module, options, STAGE_PIPELINED, pipelineKernel);
}
