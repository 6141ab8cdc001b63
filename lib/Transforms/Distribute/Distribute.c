// attn-distribute: each scheduled kernel becomes a gpu.func of per-lane IR, and a launch.
#include "Configure/Producer.h"
#include "Ir/Diagnostics.h"
#include "Transforms/Distribute/Arguments.h"
#include "Transforms/Distribute/Grid.h"
#include "Transforms/Distribute/LdsMemory.h"
#include "Transforms/Distribute/Roles.h"
#include "Transforms/Distribute/Statements.h"
#include "Transforms/Passes.h"

#include <ctype.h>
#include <string.h>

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

/// Kernels with no name keep the symbols that the forward's have always had.
static const char *jobOf(const GpuKernel *kernel) {
  MlirAttribute name = attributeOf(kernel->op, NAME_ATTRIBUTE);
  if (name.ptr && mlirAttributeIsAString(name))
    return textOf(kernel->arena, name);
  if (kernel->config.schedule.op)
    return "attention";
  return storedColumns(kernel->arena, kernel->op) > 1 ? "softmax" : "combine";
}

/// The function's name and the kernel's job, as an identifier that any assembler takes.
static const char *kernelName(const Lowering *lowering) {
  enum { LONGEST = 200 };
  MlirOperation function = enclosingOp(lowering->kernel->op, "func.func");
  MlirStringRef own =
      function.ptr ? mlirStringAttrGetValue(attributeOf(function, "sym_name")) : stringRef("attn");
  char *name = arenaFormat(lowering->arena, "%.*s_%s", (int)minOf((int64_t)own.length, LONGEST),
                           own.data, jobOf(lowering->kernel));
  for (char *c = name; *c; c++)
    if (!isascii(*c) || !(c == name ? isalpha(*c) : isalnum(*c)))
      *c = '_';
  return unusedName(lowering->arena, lowering->module.block, name);
}

static void beginRoot(Lowering *lowering, Builder b) {
  lowering->root = newScope(NULL, bodyOf(lowering->kernel->op, 0), b);
  lowering->root->lowering = lowering;
}

/// All that the waves of one role do, at `b`.
static void lowerRole(Lowering *lowering, Builder b, MlirValue thread, bool isProducer) {
  const Schedule *schedule = &lowering->kernel->config.schedule;
  if (schedule->producerRegisters)
    lowering->instructions->setRegisters(
        &b, isProducer ? schedule->producerRegisters : consumerRegisters(lowering->chip, schedule),
        isProducer);
  lowering->role = findRole(lowering, isProducer);
  lowering->thread = isProducer ? andBy(&b, thread, lowering->role->threads - 1) : thread;
  beginRoot(lowering, b);
  bindGridIndices(lowering);
  lowerStatements(lowering->root);
  // A copy that is still on its way would land in the LDS of the next workgroup.
  if (!lowering->hasFailed && lowering->role->copiesAsync)
    lowering->instructions->awaitCopies(&b);
}

static void lowerRoles(Lowering *lowering, Builder *b, MlirValue thread) {
  if (!lowering->kernel->config.schedule.producerRegisters) {
    lowerRole(lowering, *b, thread, false);
    return;
  }
  MlirValue first = lowering->instructions->firstLane(b, thread);
  MlirValue isProducer = cmpi(b, INT_GE, first, constI32(b, lowering->kernel->threads));
  Branch roles = beginIf(b, isProducer, (Types){0});
  lowerRole(lowering, roles.then, thread, true);
  yield(&roles.then, NO_VALUES);
  lowerRole(lowering, roles.otherwise, thread, false);
  yield(&roles.otherwise, NO_VALUES);
}

static void lowerKernel(Lowering *lowering) {
  const GpuKernel *kernel = lowering->kernel;
  const Schedule *schedule = &kernel->config.schedule;
  Builder *module = &lowering->module;
  lowering->name = kernelName(lowering);
  module->location = mlirOperationGetLocation(kernel->op);
  module->before = buildOp(
      module,
      (OpSpec){.name = "gpu.func",
               .attributes = ATTRIBUTES(
                   {"sym_name", stringAttribute(module, lowering->name)},
                   {"gpu.kernel", unitAttribute(module)},
                   {DEALT_ATTRIBUTE, attributeOf(kernel->op, DEALT_ATTRIBUTE)},
                   {"known_block_size", I32_ARRAY(module, launchedThreads(kernel), 1, 1)},
                   {READ_REGISTERS_ATTRIBUTE, intAttribute(module, 32, schedule->readRegisters)}),
               .regions = 1});
  lowering->instructions->describeKernel(module, module->before, lowering->chip, schedule);
  Builder b = addBlock(module, module->before, 0, (Types){0});
  lowering->entry = b.block;
  beginRoot(lowering, b);
  MlirValue thread = buildWith(&b, "gpu.thread_id", indexType(&b), NO_VALUES,
                               ATTRIBUTES({"dimension", parseAttribute(&b, "#gpu<dim x>")}));
  thread = castInt(&b, thread, intType(&b, 32));
  declareLds(lowering);
  declareBuffers(lowering);
  lowerRoles(lowering, &b, thread);
  buildOp(&b, (OpSpec){.name = "gpu.return"});
  closeSignature(lowering, module->before);
}

static MlirOperation createGpuModule(MlirOperation module, const Lowering *lowering) {
  Builder b = builderBefore(lowering->arena, module);
  b = builderAtEnd(&b, bodyOf(module, 0));
  MlirAttribute target = lowering->instructions->target(&b, lowering->chip);
  MlirOperation gpuModule = buildOp(
      &b,
      (OpSpec){.name = "gpu.module",
               .attributes = ATTRIBUTES(
                   {"sym_name", stringAttribute(&b, unusedName(b.arena, b.block, "attn_kernels"))},
                   {"targets", mlirArrayAttrGet(b.context, 1, &target)},
                   {"attn.chip", stringAttribute(&b, lowering->kernel->config.targetId)}),
               .regions = 1});
  addBlock(&b, gpuModule, 0, (Types){0});
  return gpuModule;
}

/// The kernels that are directly in `module`, which must all be for one chip. -1 on failure.
static int readKernels(Arena *arena, MlirOperation module, const Options *options,
                       GpuKernel **kernels) {
  Ops ops = collectOps(arena, module, isKernel);
  *kernels = ARENA_NEW(arena, GpuKernel, ops.count);
  int count = 0;
  for (int i = 0; i < ops.count; i++) {
    if (enclosingOp(ops.items[i], "builtin.module").ptr != module.ptr)
      continue;
    GpuKernel *kernel = &(*kernels)[count++];
    if (!readGpuKernel(arena, ops.items[i], options, STAGE_DISTRIBUTED, kernel) ||
        !checkAllocations(kernel))
      return -1;
    if (strcmp(kernel->config.targetId, (*kernels)->config.targetId) != 0) {
      opError(kernel->op, "is configured for %s, but an earlier kernel for %s",
              kernel->config.targetId, (*kernels)->config.targetId);
      return -1;
    }
  }
  return count;
}

/// On failure the IR is as it was.
static bool distributeModule(Arena *arena, MlirOperation module, const Options *options,
                             const PipelineRunner *runner) {
  GpuKernel *kernels = NULL;
  int count = readKernels(arena, module, options, &kernels);
  if (count <= 0)
    return count == 0;
  Lowering *lowerings = ARENA_NEW(arena, Lowering, count);
  MlirOperation gpuModule = NO_OP;
  for (int i = 0; i < count; i++) {
    const Chip *chip = kernels[i].chip;
    lowerings[i] = (Lowering){arena, &kernels[i], chip,
                              chip->vendor == VENDOR_AMD ? &amdInstructions : &nvidiaInstructions,
                              .ldsAddresses = {.arena = arena}};
    if (!gpuModule.ptr)
      gpuModule = createGpuModule(module, &lowerings[i]);
    Builder b = builderBefore(arena, gpuModule);
    lowerings[i].module = builderAtEnd(&b, bodyOf(gpuModule, 0));
    lowerKernel(&lowerings[i]);
    if (lowerings[i].hasFailed) {
      mlirOperationDestroy(gpuModule);
      return false;
    }
  }
  const char *name = textOf(arena, attributeOf(gpuModule, "sym_name"));
  for (int i = 0; i < count; i++)
    replaceByLaunch(&lowerings[i], name);
  setAttribute(module, "gpu.container_module", unitAttribute(&lowerings[0].module));
  return runner->run(runner->pass, gpuModule, "cse");
}

static bool isModule(MlirOperation op) { return isOp(op, "builtin.module"); }

bool distributeKernels(MlirOperation module, const Options *options, const PipelineRunner *runner) {
  Arena arena = {0};
  Ops modules = collectOps(&arena, module, isModule);
  bool succeeded = true;
  for (int i = 0; succeeded && i < modules.count; i++)
    succeeded = distributeModule(&arena, modules.items[i], options, runner);
  arenaFree(&arena);
  return succeeded;
}
