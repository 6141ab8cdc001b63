#include "Transforms/Schedule/ScheduledOps.h"

#include "Analysis/FixedLayouts.h"
#include "Analysis/Indices.h"
#include "Analysis/LdsUses.h"
#include "Analysis/Streams.h"
#include "Configure/Warpgroups.h"
#include "Ir/Record.h"
#include "Layout/LayoutAttributes.h"
#include "Layout/Staging.h"

const ProductSchedule *scheduleOf(const Pipeliner *pipeliner, MlirOperation contract) {
  return mapFind(&pipeliner->schedules, (Key){.pointer = contract.ptr});
}

MlirValue allocateLds(Builder *b, MlirType element, int rows, int columns, MlirAttribute swizzle) {
  MlirType type = mlirMemRefTypeContiguousGet(element, 2, (int64_t[]){rows, columns},
                                              intAttribute(b, 64, LDS_ADDRESS_SPACE));
  return buildWith(b, "attn.alloc_lds", type, NO_VALUES, ATTRIBUTES({"swizzle", swizzle}));
}

static bool readsPart(const Pipeliner *pipeliner, MlirOperation contract) {
  const Schedule *s = &pipeliner->kernel->config.schedule;
  return usesWarpgroups(s) &&
         readsPartOfBuffer(&pipeliner->shape, (int)(scheduleOf(pipeliner, contract) - s->products));
}

int bufferColumnsOf(const Pipeliner *pipeliner, MlirOperation contract) {
  Product product = readProduct(contract);
  return readsPart(pipeliner, contract)
             ? columnsOf(product.rhsSource)
             : columnsOf(product.rhs) / scheduleOf(pipeliner, contract)->slices;
}

MlirValue allocateRhs(Builder *b, const Pipeliner *pipeliner, MlirOperation contract) {
  MlirValue rhs = operandOf(contract, 1);
  return allocateLds(b, elementTypeOf(rhs), rowsOf(rhs), bufferColumnsOf(pipeliner, contract),
                     attributeOf(contract, SWIZZLE_ATTRIBUTE));
}

int firstColumnOf(const Pipeliner *pipeliner, MlirOperation contract, int slice) {
  if (readsPart(pipeliner, contract))
    return 0;
  return readProduct(contract).firstColumn + bufferColumnsOf(pipeliner, contract) * slice;
}

bool canCopyAsync(const GpuKernel *kernel, MlirValue tile, MlirAttribute layoutAttribute,
                  MlirValue buffer) {
  enum { NARROWEST_COPY_BYTES = 4 };
  Layout layout;
  Swizzle swizzle = swizzleOf(buffer);
  if (!kernel->chip->hasAsyncCopies || !isDefinedBy(tile, "attn.load_tile") ||
      findLayout(tile, &layout) ||
      !readLayout(layoutAttribute, rowsOf(buffer), columnsOf(buffer), &layout, NULL))
    return false;
  Access load = readAccess(kernel->arena, definingOp(tile));
  int length = ldsWriteLength(layout, &swizzle);
  return !swizzle.isTransposed && length * load.elementBytes >= NARROWEST_COPY_BYTES &&
         accessWidth(kernel->chip, &load, layout.columns.basis) >= length;
}

Builder producerBuilder(const Builder *b, const GpuKernel *kernel) {
  Builder producer = *b;
  producer.mark = kernel->config.schedule.producerRegisters ? PRODUCER_ATTRIBUTE : NULL;
  return producer;
}

void storeToLds(Builder *b, MlirValue tile, MlirValue buffer, MlirAttribute layout, bool isAsync) {
  buildOp(b, (OpSpec){.name = "attn.lds_store",
                      .operands = VALUES(tile, buffer),
                      .attributes =
                          ATTRIBUTES({"layout", layout}, {"async", optionalFlag(b, isAsync)})});
}

bool isVisibleAt(MlirValue value, MlirOperation op) {
  while (op.ptr && mlirOperationGetBlock(op).ptr != definingBlock(value).ptr)
    op = mlirOperationGetParentOperation(op);
  return op.ptr != NULL;
}

/// `wgmma` could take any left operand from registers, but ptxas 12.9 and 13.0 overwrite one that a
/// loop keeps there with that of a second product of the same shape.
static bool belongsInLds(const GpuKernel *kernel, MlirOperation contract) {
  MlirOperation loop = enclosingOp(contract, "scf.for");
  return usesWarpgroups(&kernel->config.schedule) && loop.ptr && isWithin(loop, kernel->op) &&
         !isDefinedWithin(operandOf(contract, 0), loop);
}

void stageLhs(Builder *b, Pipeliner *pipeliner, MlirOperation contract) {
  const GpuKernel *kernel = pipeliner->kernel;
  MlirValue lhs = operandOf(contract, 0), buffer = lookUpValue(&pipeliner->lhsBuffers, lhs);
  if (!belongsInLds(kernel, contract) || (isPresent(buffer) && isVisibleAt(buffer, contract)))
    return;
  int bytes = bytesOf(elementTypeOf(lhs));
  Swizzle panels = panelSwizzle(rowsOf(lhs), columnsOf(lhs), bytes, false);
  panels.separatesRowPairs = true;
  MlirAttribute swizzle = swizzleAttribute(b, &panels);
  MlirAttribute layout = attributeOf(contract, LHS_LAYOUT_ATTRIBUTE);
  bool isFree = hasFreeLayout(b->arena, lhs);
  if (isFree) {
    StagedTile tile = {rowsOf(lhs), columnsOf(lhs), bytes, .loadedBytes = bytes};
    layout =
        layoutAttribute(b, kernel->chip, layOutPanelStaging(stagingThreads(kernel), tile, &panels));
  }
  buffer = allocateLds(b, elementTypeOf(lhs), rowsOf(lhs), columnsOf(lhs), swizzle);
  Builder writer = isFree ? producerBuilder(b, kernel) : *b;
  storeToLds(&writer, lhs, buffer, layout, canCopyAsync(kernel, lhs, layout, buffer));
  mapValue(&pipeliner->lhsBuffers, lhs, buffer);
}

MlirValue beginMma(Builder *b, const Pipeliner *pipeliner, MlirOperation contract, int slice,
                   MlirValue rhs, MlirValue accumulator) {
  MlirValue lhs = operandOf(contract, 0);
  if (belongsInLds(pipeliner->kernel, contract))
    lhs = lookUpValue(&pipeliner->lhsBuffers, lhs);
  Builder own = *b;
  own.location = mlirOperationGetLocation(contract);
  return buildWith(
      &own, "attn.mma", typeOf(accumulator), VALUES(lhs, rhs, accumulator),
      ATTRIBUTES({"transposed", optionalFlag(b, readProduct(contract).isRhsTransposed)},
                 {"offset", intAttribute(b, 32,
                                         firstColumnOf(pipeliner, contract, slice) -
                                             readProduct(contract).firstColumn)},
                 {"layout", attributeOf(contract, LAYOUT_ATTRIBUTE)},
                 {"lhs_layout", attributeOf(contract, LHS_LAYOUT_ATTRIBUTE)}));
}

MlirValue waitForMma(Builder *b, MlirValue product) {
  return build(b, "attn.mma_wait", typeOf(product), VALUES(product));
}

static void evaluateHere(Builder *b, const char *name, const GpuKernel *kernel, MlirValue tile,
                         Layout layout) {
  buildOp(b,
          (OpSpec){.name = name,
                   .operands = VALUES(tile),
                   .attributes = ATTRIBUTES({"layout", layoutAttribute(b, kernel->chip, layout)})});
}

void prefetch(Builder *b, const GpuKernel *kernel, MlirValue tile, Layout layout) {
  evaluateHere(b, "attn.prefetch", kernel, tile, layout);
}

void materialize(Builder *b, const GpuKernel *kernel, MlirValue tile, Layout layout) {
  evaluateHere(b, "attn.materialize", kernel, tile, layout);
}

MlirOperation buildBarrier(Builder *b, Waves waves, const char *flag) {
  MlirOperation op = buildOp(b, (OpSpec){.name = "attn.barrier"});
  if (waves != ALL_WAVES)
    setAttribute(op, "waves", intAttribute(b, 32, waves));
  if (flag)
    setAttribute(op, flag, unitAttribute(b));
  return op;
}
