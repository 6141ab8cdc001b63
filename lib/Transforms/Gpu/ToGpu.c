// attn-blockwise-to-amdgpu and attn-blockwise-to-nvgpu: each blockwise kernel becomes a gpu.func of
// per-lane IR, and a launch.
#include "Support/Diagnostics.h"
#include "Support/Tidy.h"
#include "Transforms/Blockwise/Tiles.h"
#include "Transforms/Gpu/Elements.h"
#include "Transforms/Gpu/Grid.h"
#include "Transforms/Gpu/KeyLoops.h"
#include "Transforms/Gpu/Lds.h"
#include "Transforms/Gpu/Plan.h"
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
static const char *kernelName(const Lowering *lowering) {
  enum { LONGEST = 200 };
  MlirOperation function = enclosingOp(lowering->forall, "func.func");
  MlirStringRef own =
      function.ptr ? mlirStringAttrGetValue(attributeOf(function, "sym_name")) : stringRef("attn");
  char *name = arenaFormat(lowering->arena, "%.*s_%s", (int)minOf((int64_t)own.length, LONGEST),
                           own.data, jobOf(lowering));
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
  planKernel(lowering);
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
