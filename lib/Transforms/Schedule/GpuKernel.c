#include "Transforms/Schedule/GpuKernel.h"

#include "Analysis/FixedLayouts.h"
#include "Analysis/LdsUses.h"
#include "Dialect/Problem.h"
#include "Dialect/Strides.h"
#include "Ir/Diagnostics.h"
#include "Ir/Tidy.h"
#include "Layout/LayoutAttributes.h"
#include "Support/Error.h"
#include "Transforms/Schedule/AllocateLds.h"
#include "Transforms/Schedule/Legalize.h"

enum {
  MAX_NESTING = 12,
  /// Eight times any chip's registers. All of a thread's elements are written out, one by one.
  MAX_THREAD_ELEMENTS = 4096,
};

static const struct {
  const char *word, *pass;
} stages[] = {[STAGE_CONFIGURED] = {NULL, "attn-configure"},
              [STAGE_LAYOUTS] = {"layouts", "attn-assign-layouts"},
              [STAGE_PIPELINED] = {"pipelined", "attn-pipeline"},
              [STAGE_ALLOCATED] = {"allocated", "attn-allocate-lds"},
              [STAGE_BARRIERS] = {"barriers", "attn-place-barriers"}};

static Stage stageOf(MlirOperation kernel) {
  MlirAttribute word = attributeOf(kernel, STAGE_ATTRIBUTE);
  for (Stage stage = STAGE_LAYOUTS; word.ptr && stage <= STAGE_BARRIERS; stage++)
    if (mlirAttributeIsAString(word) &&
        mlirStringRefEqual(mlirStringAttrGetValue(word), stringRef(stages[stage].word)))
      return stage;
  return hasAttribute(kernel, CONFIG_ATTRIBUTE) ? STAGE_CONFIGURED : STAGE_BARE;
}

static bool isKernelOp(MlirOperation op) {
  static const char *const names[] = {
      "scf.for",    "scf.if",      "scf.yield",    "scf.forall.in_parallel",
      "memref.dim", "memref.load", "memref.store", "affine.apply",
      "affine.min", "affine.max"};
  if (isOpAmong(op, names, COUNT_OF(names)))
    return true;
  return isElementwise(op) || (isInDialect(op, "attn") && !isAttentionOp(op)) ||
         (isInDialect(op, "vector") && resultCount(op) > 0 && !mlirOperationGetNumRegions(op));
}

static bool checkValue(Arena *arena, MlirOperation op, MlirValue value) {
  if (isTile(value) ? rankOf(value) <= 2 && !mlirVectorTypeIsScalable(typeOf(value)) &&
                          (rankOf(value) == 0 ||
                           maxOf(dimOf(value, 0), dimOf(value, rankOf(value) - 1)) <= MAX_TILE_SIZE)
                    : !mlirTypeIsAShaped(typeOf(value)) || isLdsBuffer(value))
    return true;
  return opError(op, "gives %s, but a kernel's values are scalars, or tiles of at most %d by %d",
                 typeText(arena, typeOf(value)), MAX_TILE_SIZE, MAX_TILE_SIZE);
}

static bool isPlainAccess(MlirOperation op) {
  MlirValue memref = operandOf(op, isOp(op, "memref.store"));
  int64_t stride = 0;
  return readInnerStride(typeOf(memref), &stride) && !isLdsBuffer(memref) &&
         !mlirTypeIsAShaped(elementTypeOf(memref));
}

static bool checkBlock(Arena *arena, MlirOperation kernel, MlirBlock block, int depth) {
  FOR_EACH_OP(op, block) {
    if (!isKernelOp(op))
      return opError(op, "is not part of blockwise IR");
    for (int i = 0; i < operandCount(op); i++)
      if (isTile(operandOf(op, i)) && !isDefinedWithin(operandOf(op, i), kernel))
        return opError(op, "takes a tile from outside its kernel");
    for (int i = 0; i < resultCount(op); i++)
      if (!checkValue(arena, op, resultOf(op, i)))
        return false;
    if (isTileReduction(op) && rankOf(resultOf(op, 0)) == rankOf(operandOf(op, 0)))
      return opError(op, "must reduce along the rows, the columns, or both");
    bool transposes = false;
    if (isOp(op, "vector.shape_cast") && !isRearrangement(op, &transposes))
      return opError(op, "may only cast between a row, a column and a vector of rank 1 on a GPU");
    if ((isOp(op, "memref.load") || isOp(op, "memref.store")) && !isPlainAccess(op))
      return opError(op, "must access a scalar of a strided memref");
    for (int region = 0; region < mlirOperationGetNumRegions(op); region++) {
      if (depth == MAX_NESTING)
        return opError(op, "is past the limit of %d loops and branches within each other", depth);
      if (bodyOf(op, region).ptr && !checkBlock(arena, kernel, bodyOf(op, region), depth + 1))
        return false;
    }
  }
  return true;
}

bool prepareKernel(Arena *arena, MlirOperation kernel) {
  sinkVectors(arena, kernel);
  if (!checkBlock(arena, kernel, bodyOf(kernel, 0), 0))
    return false;
  legalizeOps(arena, kernel);
  return true;
}

static bool fitsWorkgroup(const GpuKernel *kernel, MlirAttribute attribute, MlirValue tile,
                          AttnError *error) {
  Layout layout;
  if (!readLayout(attribute, rowsOf(tile), columnsOf(tile), &layout, error))
    return false;
  unsigned bits = threadBitsOf(layout.rows.basis | layout.columns.basis) | layout.partialBits;
  if (waveSizeOfLayout(attribute) != kernel->chip->waveSize || bits >= (unsigned)kernel->threads)
    return fail(error, "the workgroup has %d waves of %d lanes",
                kernel->threads / kernel->chip->waveSize, kernel->chip->waveSize);
  if (layout.equalRows > 1 && (columnsOf(tile) > 1 || !mlirTypeIsAInteger(elementTypeOf(tile))))
    return fail(error, "equal_rows is only for a column of integers");
  int elements = countPerThread(layout.rows) * countPerThread(layout.columns);
  return elements <= MAX_THREAD_ELEMENTS ||
         fail(error, "a thread would hold %d elements, and the limit is %d", elements,
              MAX_THREAD_ELEMENTS);
}

static bool checkLayout(const GpuKernel *kernel, MlirOperation op, MlirAttribute attribute,
                        MlirValue tile) {
  AttnError error;
  return !attribute.ptr || fitsWorkgroup(kernel, attribute, tile, &error) ||
         opError(op, "has a layout that cannot be used: %s", error.message);
}

static bool checkCarriedLayouts(const GpuKernel *kernel, MlirOperation op) {
  MlirAttribute layouts = attributeOf(op, LAYOUTS_ATTRIBUTE);
  if (!layouts.ptr)
    return true;
  if (!mlirAttributeIsAArray(layouts) || mlirArrayAttrGetNumElements(layouts) != resultCount(op))
    return opError(op, "has %d results, and attn.layouts must have as many", resultCount(op));
  for (int i = 0; i < resultCount(op); i++) {
    MlirAttribute layout = mlirArrayAttrGetElement(layouts, i);
    if ((isTile(resultOf(op, i)) || !mlirAttributeIsAUnit(layout)) &&
        !checkLayout(kernel, op, layout, resultOf(op, i)))
      return false;
  }
  return true;
}

static bool checkLayoutsOf(const GpuKernel *kernel, MlirOperation op) {
  if (isLoopOrBranch(op))
    return checkCarriedLayouts(kernel, op);
  MlirValue lhs = operandOf(op, 0), rhs = isContraction(op) ? operandOf(op, 1) : NO_VALUE,
            tile = lhs;
  if (isContraction(op) || isOp(op, "attn.mma") || isOp(op, "attn.load_tile"))
    tile = resultOf(op, 0);
  const struct {
    const char *name;
    MlirValue tile;
  } uses[] = {{LAYOUT_ATTRIBUTE, tile}, {LHS_LAYOUT_ATTRIBUTE, lhs}, {RHS_LAYOUT_ATTRIBUTE, rhs},
              {"layout", tile},         {"lhs_layout", lhs},         {"source_layout", tile}};
  for (int i = 0; i < COUNT_OF(uses); i++)
    if (isPresent(uses[i].tile) &&
        !checkLayout(kernel, op, attributeOf(op, uses[i].name), uses[i].tile))
      return false;
  return true;
}

static bool mayHaveLayout(MlirOperation op) {
  return operandCount(op) > 0 && (isInDialect(op, "attn") || isContraction(op) ||
                                  isTileReduction(op) || isLoopOrBranch(op));
}

static bool isProduct(MlirOperation op) { return isContraction(op) || isOp(op, "attn.mma"); }

static bool hasInstructions(const GpuKernel *kernel, Ops products) {
  for (int i = 0; i < products.count; i++)
    if (!instructionOf(kernel, products.items[i]))
      return opError(products.items[i], "multiplies i8, but the config has no integer_instruction");
  return true;
}

const MatrixOp *instructionOf(const GpuKernel *kernel, MlirOperation product) {
  const Schedule *s = &kernel->config.schedule;
  return isIntegerProduct(product) ? s->integerOp : s->op;
}

bool readGpuKernel(Arena *arena, MlirOperation op, const Options *options, Stage stage,
                   GpuKernel *kernel) {
  *kernel = (GpuKernel){.arena = arena, .op = op};
  if (hasAttribute(op, STAGE_ATTRIBUTE) && stageOf(op) < STAGE_LAYOUTS)
    return opError(op, "has an attn.stage that is not layouts, pipelined, allocated or barriers");
  if (stageOf(op) < stage - 1)
    return opError(op, "must go through %s first", stages[stageOf(op) + 1].pass);
  Operand operand = OPERAND_NONE;
  if (!prepareKernel(arena, op))
    return false;
  Ops products = collectOps(arena, op, isProduct);
  if (!findOperand(products, &operand))
    return false;
  if (products.count > 0 && operand == OPERAND_NONE)
    return opError(products.items[0],
                   "must be a matmul into f32, of a type that a chip multiplies");
  if (!readConfig(arena, op, CONFIG_ATTRIBUTE, operand, &kernel->config) ||
      !agreesWithOptions(op, &kernel->config, options) || !hasInstructions(kernel, products))
    return false;
  kernel->chip = kernel->config.chip;
  kernel->threads = waveCount(&kernel->config.schedule) * kernel->chip->waveSize;
  Ops ops = collectOps(arena, op, mayHaveLayout);
  for (int i = 0; i < ops.count; i++) {
    if (stage > STAGE_LAYOUTS && isTileReduction(ops.items[i]) &&
        !hasAttribute(ops.items[i], LAYOUT_ATTRIBUTE))
      return opError(ops.items[i], "has no attn.layout, which attn-assign-layouts gives it");
    if (!checkLayoutsOf(kernel, ops.items[i]))
      return false;
  }
  return true;
}

bool advanceKernels(MlirOperation module, const Options *options, Stage stage,
                    bool (*advance)(const GpuKernel *kernel)) {
  Arena list = {0};
  Ops kernels = collectOps(&list, module, isKernel);
  bool succeeded = true;
  for (int i = 0; succeeded && i < kernels.count; i++) {
    MlirOperation op = kernels.items[i];
    if (stageOf(op) >= (stage == STAGE_LAYOUTS ? STAGE_PIPELINED : stage))
      continue;
    Arena arena = {0};
    GpuKernel kernel;
    succeeded = readGpuKernel(&arena, op, options, stage, &kernel) && advance(&kernel);
    Builder b = builderBefore(&arena, op);
    if (succeeded)
      setAttribute(op, STAGE_ATTRIBUTE, stringAttribute(&b, stages[stage].word));
    arenaFree(&arena);
  }
  arenaFree(&list);
  return succeeded;
}

bool readScheduledShape(const GpuKernel *kernel, KernelShape *shape) {
  AttnError error;
  const Schedule *s = &kernel->config.schedule;
  bool isChained[MAX_PRODUCTS];
  for (int i = 0; i < s->productCount; i++)
    isChained[i] = s->products[i].isChained;
  if (!readKernelShape(kernel->arena, kernel->op, isChained, s->productCount, shape))
    return false;
  if (s->productCount > 0 && shape->productCount == 0)
    return opError(kernel->op, "has attn.mma ops, so its attn.stage must be pipelined or later");
  return checkSchedule(kernel->chip, shape, &kernel->config.schedule, &error) ||
         opError(kernel->op, "has an attn.config that does not suit it: %s", error.message);
}

int ldsAlignment(const GpuKernel *kernel) {
  // A row of 32 banks, so that a swizzle means the same in every buffer.
  enum { BANK_ROW_BYTES = 128 };
  return usesWarpgroups(&kernel->config.schedule) ? PANEL_ALIGNMENT : BANK_ROW_BYTES;
}

static bool hasRoom(const GpuKernel *kernel, MlirOperation exchange) {
  if (operandCount(exchange) == 1)
    return false;
  MlirValue tile = operandOf(exchange, 0), scratch = operandOf(exchange, 1);
  if (bytesOf(elementTypeOf(scratch)) != bytesOf(elementTypeOf(tile)))
    return false;
  return isOp(exchange, "attn.all_reduce")
             ? columnsOf(scratch) == kernel->threads
             : rowsOf(scratch) == rowsOf(tile) && columnsOf(scratch) >= columnsOf(tile);
}

bool checkAllocations(const GpuKernel *kernel) {
  Ops buffers = collectOps(kernel->arena, kernel->op, isLdsAllocation);
  for (int i = 0; i < buffers.count; i++) {
    MlirOperation op = buffers.items[i];
    int offset = intAttributeOf(op, "offset");
    if (!hasAttribute(op, "offset") || offset < 0 || offset % ldsAlignment(kernel) != 0 ||
        bufferBytes(resultOf(op, 0)) > kernel->chip->ldsBytes - offset)
      return opError(op,
                     "needs an offset that is a multiple of %d, and lets it end within %d bytes",
                     ldsAlignment(kernel), kernel->chip->ldsBytes);
  }
  Ops exchanges = collectOps(kernel->arena, kernel->op, isExchange);
  for (int i = 0; i < exchanges.count; i++)
    if (!hasRoom(kernel, exchanges.items[i]))
      return opError(exchanges.items[i], "needs scratch memory as attn-allocate-lds supplies it");
  return checkLdsBuffers(kernel->arena, kernel->op) && checkLiveBuffersAreApart(kernel);
}

void eraseUnusedValues(const GpuKernel *kernel) {
  eraseUnusedOps(kernel->arena, mlirBlockGetFirstOperation(bodyOf(kernel->op, 0)), NO_OP);
}
