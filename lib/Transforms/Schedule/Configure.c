// attn-configure: makes every choice for a chip, once, and writes them down as `attn.config`. It
// takes attention ops, whose kernels then inherit the config, and kernels that have none.
#include "Configure/TallTiles.h"
#include "Ir/Arithmetic.h"
#include "Ir/Diagnostics.h"
#include "Ir/Tidy.h"
#include "Transforms/Passes.h"
#include "Transforms/Schedule/GpuKernel.h"
#include "Transforms/Schedule/Legalize.h"
#include "Transforms/SplitCount.h"
#include "Transforms/ValueSlices.h"

static void remarkOnSchedule(MlirOperation op, const Config *config, int rows, int columns,
                             const Options *options) {
  const Schedule *s = &config->schedule;
  if (s->op->shape->family == FAMILY_FMA)
    opRemark(op, "%s has no f32 matrix instruction, so the products use FMAs", config->chip->name);
  if (!options->remarks)
    return;
  Arena arena = {0};
  const char *slices = arenaFormat(&arena, "right operands in %d", s->products[0].slices);
  for (int i = 1; i < s->productCount; i++)
    slices = arenaFormat(&arena, "%s, %d", slices, s->products[i].slices);
  opRemark(
      op,
      "tiles of %d rows by %d columns on %s: %d waves (%d along rows, %d along columns, %d along "
      "the depth), %s slices",
      rows, columns, s->op->name, waveCount(s), s->rowWaves, s->columnWaves, s->depthWaves, slices);
  arenaFree(&arena);
}

static void remarkOnSpills(MlirOperation op, const Chip *chip) {
  opRemark(op, "its tiles do not fit the registers of %s, so expect spills", chip->name);
}

/// Where the sizes are static, only one of the two tiles is kept.
static void addTallTile(const Problem *problem, const Options *options, Tiling *usual,
                        Config config) {
  Tiling tall = *usual;
  if (!growTile(problem, config.chip, options, &tall))
    return;
  Arena arena = {0};
  Builder b = builderBefore(&arena, problem->op);
  MlirOperation first = definingOp(constIndex(&b, 0));
  int64_t runs = 0;
  if (!matchInteger(buildRunsTall(&b, problem, config.chip, &tall), &runs)) {
    describeTiling(&tall, &config);
    setConfig(problem->op, TALL_CONFIG_ATTRIBUTE, &config);
    if (options->remarks)
      opRemark(problem->op, "a launch that fills %s takes tiles of %d rows by %d columns",
               config.chip->name, tall.rows, tall.keys);
  } else if (runs) {
    *usual = tall;
  }
  tidyOps(&arena, first, problem->op);
  arenaFree(&arena);
}

static bool configureAttention(MlirOperation op, const Options *options, Config config) {
  if (!hasProducts(op)) {
    if (!hasAttribute(op, CONFIG_ATTRIBUTE))
      setConfiguredChip(op, options->chip);
    return true;
  }
  Problem problem = problemOf(op);
  Tiling narrow;
  if (!findNarrowTiling(&problem, config.chip, options, &narrow))
    return false;
  for (KernelKind kind = 0; kind < KERNEL_KINDS; kind++) {
    if (kind == NARROW_KERNEL ? !narrow.schedule.op : !hasKernel(&problem, kind))
      continue;
    Tiling tiling = narrow;
    if (kind != NARROW_KERNEL && !findTiling(&problem, kind, config.chip, options, &tiling))
      return false;
    if (hasAttribute(op, configNameOf(kind)))
      continue;
    if (kind == FORWARD_KERNEL && !hasAttribute(op, TALL_CONFIG_ATTRIBUTE))
      addTallTile(&problem, options, &tiling, config);
    describeTiling(&tiling, &config);
    setConfig(op, configNameOf(kind), &config);
    remarkOnSchedule(op, &config, tiling.rows, tiling.keys, options);
    if (tiling.isLastResort && tiling.schedule.spills)
      remarkOnSpills(op, config.chip);
  }
  return true;
}

static void warnOfOtherTile(MlirOperation kernel, const ProductShape *first,
                            const Options *options) {
  if ((options->tileRows != OPTION_AUTO && options->tileRows != first->rows) ||
      (options->tileKeys != OPTION_AUTO && options->tileKeys != first->columns))
    opWarning(
        kernel,
        "tile-rows and tile-keys cannot change this kernel, whose tile is written out as %d by %d",
        first->rows, first->columns);
}

static bool configureKernel(Arena *arena, MlirOperation op, const Options *options, Config config) {
  GpuKernel kernel;
  if (hasAttribute(op, CONFIG_ATTRIBUTE))
    return readGpuKernel(arena, op, options, STAGE_CONFIGURED, &kernel);
  KernelShape shape;
  AttnError error;
  if (!prepareKernel(arena, op))
    return false;
  legalizeProducts(arena, op, config.chip);
  if (!readKernelShape(arena, op, NULL, 0, &shape))
    return false;
  if (shape.productCount > 0)
    warnOfOtherTile(op, &shape.products[0], options);
  if (shape.productCount == 0)
    planWithoutProducts(arena, op, &config);
  else if (planSchedule(config.chip, &shape, options, &config.schedule, &error))
    remarkOnSchedule(op, &config, shape.products[0].rows, shape.products[0].columns, options);
  else
    return opError(op, "%s", error.message);
  if (config.schedule.spills)
    remarkOnSpills(op, config.chip);
  config.gather = shape.gather;
  config.schedule.runsInOrder = options->longestFirst == 0;
  setConfig(op, CONFIG_ATTRIBUTE, &config);
  return true;
}

static bool isConfigurable(MlirOperation op) { return isAttentionOp(op) || isKernel(op); }

/// Canonicalisation inlines a kernel that has one work item.
static bool isStrayAccess(MlirOperation op) {
  return isAccess(op) && !enclosingOp(op, "scf.forall").ptr;
}

bool configureKernels(MlirOperation module, const Options *options) {
  AttnError error;
  const Chip *chip = findChip(options->chip, &error);
  if (!chip)
    return errorAt(mlirOperationGetLocation(module), "%s", error.message);
  if (!foldValueSlices(module, options))
    return false;
  Arena arena = {0};
  Ops strays = collectOps(&arena, module, isStrayAccess);
  bool succeeded =
      strays.count == 0 ||
      opError(strays.items[0], "is outside any kernel, which is an scf.forall with "
                               "attn.kernel; canonicalize removes one of a single iteration");
  Ops ops = collectOps(&arena, module, isConfigurable);
  for (int i = 0; succeeded && i < ops.count; i++) {
    MlirOperation op = ops.items[i];
    Options own = *options;
    Config config = {.targetId = options->chip, .chip = chip};
    succeeded = applyOpOptions(op, &own) && takeConfiguredChip(op, &own) &&
                (isKernel(op) ? configureKernel(&arena, op, &own, config)
                              : configureAttention(op, &own, config));
  }
  arenaFree(&arena);
  return succeeded;
}
