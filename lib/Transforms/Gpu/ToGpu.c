// attn-blockwise-to-amdgpu and attn-blockwise-to-nvgpu: each blockwise kernel becomes a gpu.func of
// per-lane IR, and a launch.
#include "Support/Diagnostics.h"
#include "Support/Tidy.h"
#include "Transforms/Blockwise/Tiles.h"
#include "Transforms/Gpu/Elements.h"
#include "Transforms/Gpu/Grid.h"
#include "Transforms/Gpu/KeyLoops.h"
#include "Transforms/Gpu/Products.h"
#include "Transforms/Gpu/Reductions.h"
#include "Transforms/Gpu/Signature.h"
#include "Transforms/Gpu/Statements.h"
#include "Transforms/Passes.h"

#include <ctype.h>

/// Canonicalisation inlines a kernel that has one work item.
static bool isStrayAccess(MlirOperation op) {
  return (isOp(op, "attn.load_tile") || isOp(op, "attn.store_tile")) &&
         !enclosingOp(op, "scf.forall").ptr;
}

static bool isKernel(MlirOperation op) {
  return isOp(op, "scf.forall") && hasAttribute(op, KERNEL_ATTRIBUTE);
}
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

static bool definesSymbol(MlirBlock block, const char *name) {
  FOR_EACH_OP(op, block) {
    MlirAttribute symbol = attributeOf(op, "sym_name");
    if (symbol.ptr && mlirAttributeIsAString(symbol) &&
        mlirStringRefEqual(mlirStringAttrGetValue(symbol), stringRef(name)))
      return true;
  }
  return false;
}

static const char *unusedName(Arena *arena, MlirBlock block, const char *stem) {
  const char *name = stem;
  for (int number = 1; definesSymbol(block, name); number++)
    name = arenaFormat(arena, "%s_%d", stem, number);
  return name;
}

/// The function's name and the kernel's job, as an identifier that any assembler takes.
static const char *kindOf(const Lowering *lowering) {
  if (lowering->schedule.op)
    return "attention";
  return storedColumns(lowering) > 1 ? "softmax" : "combine";
}

static const char *kernelName(const Lowering *lowering) {
  enum { LONGEST = 200 };
  MlirOperation function = enclosingOp(lowering->forall, "func.func");
  MlirStringRef own =
      function.ptr ? mlirStringAttrGetValue(attributeOf(function, "sym_name")) : stringRef("attn");
  char *name = arenaFormat(lowering->arena, "%.*s_%s", (int)minOf((int64_t)own.length, LONGEST),
                           own.data, kindOf(lowering));
  for (char *c = name; *c; c++)
    if (!isascii(*c) || !(c == name ? isalpha(*c) : isalnum(*c)))
      *c = '_';
  return unusedName(lowering->arena, lowering->module.block, name);
}

static void remarkOnSchedule(const Lowering *lowering) {
  const Schedule *s = &lowering->schedule;
  if (s->op && s->op->shape->family == FAMILY_FMA)
    opRemark(lowering->forall, "%s has no f32 matrix instruction, so the products use FMAs",
             lowering->chip->name);
  if (s->op && lowering->options.remarks)
    opRemark(lowering->forall,
             "tiles of %d rows by %d keys on %s: %d waves (%d along rows, %d along keys, %d along "
             "the head), k in %d slices and v in %d",
             lowering->tile.rows, lowering->tile.keys, s->op->name, waveCount(s), s->rowWaves,
             s->keyWaves, s->dimWaves, s->slices[SCORE_PRODUCT], s->slices[VALUE_PRODUCT]);
}

static void lowerKernel(Lowering *lowering) {
  sinkVectors(lowering->arena, lowering->forall);
  restoreKeyLoops(lowering->arena, lowering->forall);
  Ops products = collectOps(lowering->arena, lowering->forall, isProduct);
  if (products.count)
    planProducts(lowering, products);
  else
    planRows(lowering);
  if (lowering->hasFailed)
    return;
  remarkOnSchedule(lowering);

  Builder *module = &lowering->module;
  lowering->name = kernelName(lowering);
  module->location = mlirOperationGetLocation(lowering->forall);
  module->before = buildOp(
      module, (OpSpec){.name = "gpu.func",
                       .attributes = ATTRIBUTES(
                           {"sym_name", stringAttribute(module, lowering->name)},
                           {"gpu.kernel", unitAttribute(module)},
                           {"known_block_size", I32_ARRAY(module, lowering->threads, 1, 1)}),
                       .regions = 1});
  lowering->instructions->describeKernel(module, module->before, &lowering->schedule);
  Frame *root =
      newFrame(NULL, bodyOf(lowering->forall, 0), addBlock(module, module->before, 0, (Types){0}));
  root->lowering = lowering;
  lowering->root = root;
  Builder *b = &root->b;
  MlirValue thread = buildWith(b, "gpu.thread_id", indexType(b), NO_VALUES,
                               ATTRIBUTES({"dimension", parseAttribute(b, "#gpu<dim x>")}));
  lowering->thread = castInt(b, thread, intType(b, 32));
  if (lowering->schedule.exchangeRegisters)
    lowering->exchangeBuffer = allocateLds(
        lowering, "exchange", lowering->schedule.exchangeRegisters * lowering->threads * 4);
  declareBuffers(lowering);
  bindGridIndices(lowering);
  lowerStatements(root, NULL);
  finishCopies(root);
  buildOp(b, (OpSpec){.name = "gpu.return"});
  closeSignature(lowering, module->before);
}

static MlirOperation createGpuModule(Arena *arena, MlirOperation module, const Lowering *like) {
  Builder b = builderBefore(arena, module);
  b = builderAtEnd(&b, bodyOf(module, 0));
  MlirAttribute target = like->instructions->target(&b, like->chip);
  MlirOperation gpuModule = buildOp(
      &b,
      (OpSpec){.name = "gpu.module",
               .attributes = ATTRIBUTES(
                   {"sym_name", stringAttribute(&b, unusedName(arena, b.block, "attn_kernels"))},
                   {"targets", mlirArrayAttrGet(b.context, 1, &target)},
                   {"attn.chip", stringAttribute(&b, like->options.chip)}),
               .regions = 1});
  addBlock(&b, gpuModule, 0, (Types){0});
  return gpuModule;
}

/// Lowers the kernels that are directly in `module`. On failure the IR is as it was.
static bool lowerModule(Arena *arena, MlirOperation module, const Lowering *like,
                        const PipelineRunner *runner) {
  Ops strays = collectOps(arena, module, isStrayAccess);
  if (strays.count)
    return opError(strays.items[0], "is outside any kernel, which is an scf.forall with "
                                    "attn.kernel; canonicalize removes one of a single iteration");
  Ops kernels = collectOps(arena, module, isKernel);
  Lowering *lowerings = ARENA_NEW(arena, Lowering, kernels.count);
  MlirOperation gpuModule = NO_OP;
  int count = 0;
  for (int i = 0; i < kernels.count; i++) {
    if (enclosingOp(kernels.items[i], "builtin.module").ptr != module.ptr)
      continue;
    if (!gpuModule.ptr)
      gpuModule = createGpuModule(arena, module, like);
    Lowering *lowering = &lowerings[count++];
    *lowering = *like;
    lowering->forall = kernels.items[i];
    Builder b = builderBefore(arena, gpuModule);
    lowering->module = builderAtEnd(&b, bodyOf(gpuModule, 0));
    lowering->hasFailed = !applyOpOptions(lowering->forall, &lowering->options);
    if (!lowering->hasFailed)
      lowerKernel(lowering);
    if (lowering->hasFailed) {
      mlirOperationDestroy(gpuModule);
      return false;
    }
  }
  if (count == 0)
    return true;
  MlirStringRef name = mlirStringAttrGetValue(attributeOf(gpuModule, "sym_name"));
  for (int i = 0; i < count; i++)
    replaceByLaunch(&lowerings[i], name.data);
  setAttribute(module, "gpu.container_module", unitAttribute(&lowerings[0].module));
  return runner->run(runner->pass, gpuModule, "cse");
}

static bool isModule(MlirOperation op) { return isOp(op, "builtin.module"); }

static bool distribute(Vendor vendor, MlirOperation module, const Options *options,
                       const PipelineRunner *runner) {
  Arena arena = {0};
  AttnError error;
  Lowering like = {.arena = &arena, .chip = findChip(options->chip, &error), .options = *options};
  if (!like.chip)
    return errorAt(mlirOperationGetLocation(module), "%s", error.message);
  if (like.chip->vendor != vendor)
    return errorAt(mlirOperationGetLocation(module), "%s is another vendor's chip: use %s or %s",
                   like.chip->name, vendorPasses[like.chip->vendor].pipeline,
                   vendorPasses[like.chip->vendor].distribution);
  like.instructions = vendor == VENDOR_AMD ? &amdInstructions : &nvidiaInstructions;
  Ops modules = collectOps(&arena, module, isModule);
  bool succeeded = true;
  for (int i = 0; succeeded && i < modules.count; i++)
    succeeded = lowerModule(&arena, modules.items[i], &like, runner);
  arenaFree(&arena);
  return succeeded;
}

bool blockwiseToAmdgpu(MlirOperation module, const Options *options, const PipelineRunner *runner) {
  return distribute(VENDOR_AMD, module, options, runner);
}

bool blockwiseToNvgpu(MlirOperation module, const Options *options, const PipelineRunner *runner) {
  return distribute(VENDOR_NVIDIA, module, options, runner);
}
