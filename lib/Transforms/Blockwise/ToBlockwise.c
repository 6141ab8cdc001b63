// attn-to-blockwise: each attention, combine and softmax becomes kernels of loops over tiles.
#include "Configure/TallTiles.h"
#include "Ir/Diagnostics.h"
#include "Ir/Tidy.h"
#include "Transforms/Blockwise/BlockMap.h"
#include "Transforms/Blockwise/Kernels.h"
#include "Transforms/Blockwise/Scores.h"
#include "Transforms/Buffers.h"
#include "Transforms/Passes.h"
#include "Transforms/SplitKv.h"

enum {
  /// Weights up to 2^8 leave f16 all of its precision.
  DEFAULT_THRESHOLD = 8,
  /// 2^7 is the largest power of two that both fp8 formats hold.
  FP8_RANGE = 7,
  FP8_THRESHOLD = 3,
  F16_RANGE = 15,
  /// Times 2^11, every weight that f16 can tell from 0 is a normal number.
  F16_LOG2_WEIGHT_SCALE = 11,
};

/// An op, and what was decided for it before any IR changes.
typedef struct Decisions {
  MlirOperation op;
  Tiling tilings[KERNEL_KINDS];
  SoftmaxRule rule;
  Options options;
  ForwardPlan forward, decodes; ///< Each has a chip only if the launch splits its keys.
} Decisions;

/// For a partial attention, that of the combine which reads it, if there is one.
static MlirType finalOutputType(const Problem *problem) {
  for (MlirOpOperand use = mlirValueGetFirstUse(problem->outputs[0]); problem->isPartial && use.ptr;
       use = mlirOpOperandGetNextUse(use))
    if (isCombine(mlirOpOperandGetOwner(use)))
      return elementTypeOf(readCombination(mlirOpOperandGetOwner(use)).outputs[0]);
  return elementTypeOf(problem->outputs[0]);
}

/// The fast forms give a row's largest score a weight other than 1, which then has to be rounded.
/// That costs up to one unit in the last place of the weights' type. It is allowed only where the
/// output is no finer than the weights; and for fp8, where a key that leads by far is still exact,
/// to 16 bits.
static bool needsExactWeights(const Problem *problem, const Tiling *tiling) {
  MlirType out = finalOutputType(problem);
  if (bitsOf(tiling->operandType) != 16)
    return !isFp8(tiling->operandType) || bitsOf(out) > 16;
  return !mlirTypeEqual(out, tiling->operandType) && !mlirTypeIsABF16(out);
}

static SoftmaxRule chooseRule(const Problem *problem, const Chip *chip, const Tiling *tiling,
                              const Options *options) {
  bool isExact = needsExactWeights(problem, tiling);
  SoftmaxRule rule = {.form = options->exp,
                      .scale = hasBareScores(problem) ? problem->scale : 1,
                      .threshold = options->rescaleThreshold,
                      .guards = decideGuards(problem, options->guards)};
  bool isF16 = mlirTypeIsAF16(tiling->operandType);
  // Where rounding takes more instructions than cutting off, weights are cut off.
  if (chip && !chip->roundsPairs && !isExact && options->exp != EXP_EXACT &&
      !isFp8(tiling->operandType))
    rule.truncationBias = isF16 ? 0x1p-11 : 0x1p-8;
  // Cutting off, or flushing, would lose f16's subnormals.
  bool mayFlush = isF16 && (!chip || chip->flushesHalfSubnormals || rule.truncationBias > 0);
  // A CPU rescales for nothing, as it adds the next product.
  if (rule.threshold == OPTION_AUTO && (isExact || (!chip && options->isa != ISA_AUTO)))
    rule.threshold = 0;
  if (rule.threshold == OPTION_AUTO && isFp8(tiling->operandType))
    rule.threshold = FP8_THRESHOLD;
  if (rule.threshold == OPTION_AUTO)
    rule.threshold = mayFlush ? F16_RANGE - F16_LOG2_WEIGHT_SCALE : DEFAULT_THRESHOLD;
  if (rule.form == EXP_FUSED && (!hasBareScores(problem) || isFp8(tiling->operandType))) {
    opWarning(problem->op, "exp=fused is sound only for a positive scale on bare dot products, "
                           "with weights of 16 bits or more: using exp=auto");
    rule.form = EXP_AUTO;
  }
  if (rule.form == EXP_AUTO && (isExact || rule.threshold == 0))
    rule.form = EXP_EXACT;
  // The threshold and the weights' scale share the type's range.
  if (isFp8(tiling->operandType)) {
    rule.threshold = (int)minOf(rule.threshold, FP8_RANGE);
    rule.log2WeightScale = FP8_RANGE - rule.threshold;
  } else if (mayFlush) {
    rule.log2WeightScale = (int)minOf(F16_LOG2_WEIGHT_SCALE, F16_RANGE - rule.threshold);
  }
  return rule;
}

/// Rounding to bf16 takes nine times the instructions of cutting off, on a chip that has none for
/// it. f16 would lose its subnormals, and a bias or a score function needs the weights' true sum.
static SoftmaxRule chooseBackwardRule(const Problem *problem, const Chip *chip,
                                      const Tiling *tiling, const Options *options) {
  SoftmaxRule rule = {.guards = decideGuards(problem, options->guards)};
  bool cutsOff = chip && !chip->roundsPairs && options->exp != EXP_EXACT &&
                 mlirTypeIsABF16(tiling->operandType) && !isPresent(problem->bias) &&
                 !problem->score.ptr;
  for (ClauseId clause = CLAUSE_Q; clause <= CLAUSE_V; clause++)
    cutsOff &= mlirTypeIsABF16(elementTypeOf(gradientOf(problem, clause)));
  // What cutting off takes on average, so that long sums have no bias.
  rule.truncationBias = cutsOff ? 0x1p-9 / LN_2 : 0;
  return rule;
}

static bool planSplits(const Problem *problem, KernelKind kind, const Chip *chip, Decisions *plan,
                       AttnError *error) {
  if (!problem->splitFor.ptr || plan->tilings[FORWARD_KERNEL].isBatchInvariant ||
      !hasKernel(problem, kind))
    return true;
  ForwardPlan *own = kind == FORWARD_KERNEL ? &plan->forward : &plan->decodes;
  Arena arena = {0};
  own->chip = findChip(textOf(&arena, problem->splitFor), error);
  own->chipTiling = plan->tilings[kind];
  arenaFree(&arena);
  return own->chip && (own->chip == chip || chooseTiling(problem, kind, own->chip, own->options,
                                                         &own->chipTiling, error));
}

static bool planForward(const Problem *problem, const Chip *chip, Decisions *plan) {
  Tiling *narrow = &plan->tilings[NARROW_KERNEL];
  plan->forward = plan->decodes =
      (ForwardPlan){plan->tilings, plan->rule, .options = &plan->options};
  plan->decodes.tiling = &plan->tilings[DECODE_KERNEL];
  if (hasAttribute(problem->op, CONFIG_ATTRIBUTE) &&
      !findNarrowTiling(problem, chip, &plan->options, narrow))
    return false;
  if (narrow->schedule.op) {
    // That form is for the exact kernel's weights alone.
    Options options = plan->options;
    options.exp = options.exp == EXP_FUSED ? EXP_AUTO : options.exp;
    plan->forward.narrowTiling = narrow;
    plan->forward.narrowRule = chooseRule(problem, chip, narrow, &options);
  }
  AttnError error;
  return (planSplits(problem, FORWARD_KERNEL, chip, plan, &error) &&
          planSplits(problem, DECODE_KERNEL, chip, plan, &error)) ||
         opError(problem->op, "%s", error.message);
}

static bool plan(MlirOperation op, Options options, Decisions *result) {
  result->op = op;
  if (!applyOpOptions(op, &options) || !takeConfiguredChip(op, &options))
    return false;
  result->options = options;
  if (isBlockMap(op) || isAppend(op))
    return true;
  if (isCombine(op)) {
    Combination combination = readCombination(op);
    result->rule.guards = decideCombineGuards(&combination, options.guards);
  } else if (!hasProducts(op)) {
    result->rule.guards = decideSoftmaxGuards(options.guards);
  } else {
    Problem problem = problemOf(op);
    AttnError error;
    const Chip *chip = options.chip[0] ? findChip(options.chip, &error) : NULL;
    if (options.chip[0] && !chip)
      return opError(op, "%s", error.message);
    for (KernelKind kind = 0; kind < KERNEL_KINDS; kind++)
      if (hasKernel(&problem, kind) && (kind != DECODE_KERNEL || problem.splitFor.ptr) &&
          !findTiling(&problem, kind, chip, &options, &result->tilings[kind]))
        return false;
    if (hasKernel(&problem, TALL_KERNEL) && !mayHaveTallKernel(&problem, result->tilings))
      return opError(op, "has an attn.tall_config, which its clauses or options rule out");
    if (options.mapBlocks == 1 && result->tilings[FORWARD_KERNEL].isBatchInvariant)
      return opError(op, "map-blocks=true does not combine with batch invariance");
    result->rule =
        problem.isBackward
            ? chooseBackwardRule(&problem, chip, &result->tilings[QUERY_GRADIENT_KERNEL], &options)
            : chooseRule(&problem, chip, result->tilings, &options);
    if (!planForward(&problem, chip, result))
      return false;
  }
  if (options.remarks)
    remarkOnGuards(op, result->rule.guards);
  return true;
}

/// The op's own options, and after them those that batch invariance fixes.
static void passOptionsOn(const Builder *b, const Decisions *plan, MlirOperation kernel) {
  MlirAttribute own = attributeOf(plan->op, "attn.options");
  bool isArray = own.ptr && mlirAttributeIsAArray(own);
  intptr_t count = isArray ? mlirArrayAttrGetNumElements(own) : own.ptr != NULL;
  MlirAttribute *all = ARENA_NEW(b->arena, MlirAttribute, count + 1);
  for (intptr_t i = 0; i < count; i++)
    all[i] = isArray ? mlirArrayAttrGetElement(own, i) : own;
  const Schedule *s = &plan->tilings[FORWARD_KERNEL].schedule;
  if (plan->tilings[FORWARD_KERNEL].isBatchInvariant && plan->options.chip[0] &&
      !hasAttribute(plan->op, CONFIG_ATTRIBUTE))
    all[count++] = stringAttribute(
        b, arenaFormat(b->arena, "waves=%d key-waves=%d dim-waves=%d matrix-size=%d", waveCount(s),
                       s->columnWaves, s->depthWaves, matrixSize(s->op->shape)));
  if (count > 0)
    setAttribute(kernel, "attn.options",
                 count == 1 ? all[0] : mlirArrayAttrGet(b->context, count, all));
}

/// `tiling` is null for a kernel with no product.
static void passConfigOn(Arena *arena, const Decisions *plan, const Tiling *tiling,
                         MlirOperation kernel) {
  Config config = {.targetId = plan->options.chip, .chip = findChip(plan->options.chip, NULL)};
  if (tiling) {
    config.schedule = tiling->schedule;
    config.gather = tiling->gather;
  } else {
    planWithoutProducts(arena, kernel, &config);
  }
  setConfig(kernel, CONFIG_ATTRIBUTE, &config);
}

/// To the kernels that were written for the op, from `first` on.
static void passDecisionsOn(const Builder *b, const Decisions *plan, MlirOperation first) {
  for (MlirOperation op = first; op.ptr != plan->op.ptr; op = mlirOperationGetNextInBlock(op)) {
    if (!isKernel(op))
      continue;
    // A kernel with nothing to visit has no products, but a tiling was planned for it.
    const Tiling *tiling = collectOps(b->arena, op, isContraction).count > 0
                               ? &plan->tilings[kindOfKernel(b->arena, op)]
                               : NULL;
    if (tiling || !hasProducts(plan->op))
      passOptionsOn(b, plan, op);
    if (tiling && tiling->gather == GATHER_BY_WAVE)
      setAttribute(op, GATHERS_BY_WAVE_ATTRIBUTE, unitAttribute(b));
    if (hasAttribute(plan->op, CONFIG_ATTRIBUTE))
      passConfigOn(b->arena, plan, tiling, op);
  }
}

static void lowerSplittingAtLaunch(Builder *host, const Decisions *plan, Problem problem) {
  Problem decodes = decodesOf(&problem);
  bool maySeparate = plan->decodes.chip && !problem.hasOwnMap;
  decodes.runs = maySeparate ? buildSeparatesDecodes(host, &problem, plan->decodes.chip,
                                                     &plan->forward.chipTiling)
                             : constIndex(host, 0);
  if (!isIntegerZero(decodes.runs))
    problem.leftPositions = mulBy(host, decodes.runs, dealtPositions(&decodes));
  emitForwardKernels(host, &problem, &plan->forward);
  if (!isIntegerZero(decodes.runs))
    emitForwardKernels(host, &decodes, &plan->decodes);
}

/// Leaves `problem` the launches that the tall kernel does not take.
static void lowerTall(Builder *host, const Decisions *plan, Problem *problem) {
  const Tiling *tiling = &plan->tilings[TALL_KERNEL];
  Problem tall = *problem;
  tall.runs = buildRunsTall(host, problem, findChip(plan->options.chip, NULL), tiling);
  problem->runs = subi(host, constIndex(host, 1), tall.runs);
  emitAttentionKernel(host, &tall, tiling, &plan->rule, NULL);
}

static void lower(Arena *arena, const Decisions *plan) {
  Builder host = builderBefore(arena, plan->op);
  MlirOperation first = definingOp(constIndex(&host, 0));
  if (isCombine(plan->op)) {
    Combination combination = readCombination(plan->op);
    emitCombineKernel(&host, &combination, plan->rule.guards);
  } else if (isAppend(plan->op)) {
    Append append = readAppend(plan->op);
    emitAppendKernel(&host, &append);
  } else if (isBlockMap(plan->op)) {
    Problem problem = readProblem(plan->op);
    emitBlockMapKernel(&host, &problem);
  } else if (!hasProducts(plan->op)) {
    PlainSoftmax softmax = readPlainSoftmax(plan->op);
    emitSoftmaxKernel(&host, &softmax, plan->rule.guards);
  } else {
    Problem problem = problemOf(plan->op);
    if (mapsBlocks(&problem, &plan->options))
      mapBlocks(&host, &problem);
    if (hasKernel(&problem, TALL_KERNEL))
      lowerTall(&host, plan, &problem);
    if (problem.isBackward)
      emitBackwardKernels(&host, &problem, plan->tilings, &plan->rule);
    else if (plan->forward.chip)
      lowerSplittingAtLaunch(&host, plan, problem);
    else if (plan->options.isa != ISA_AUTO && !plan->options.chip[0])
      emitForwardForCpu(&host, &problem, &plan->forward);
    else
      emitForwardKernels(&host, &problem, &plan->forward);
    if (problem.hasOwnMap)
      deallocate(&host, problem.blocks);
  }
  passDecisionsOn(&host, plan, first);
  tidyOps(arena, first, plan->op);
  mlirOperationDestroy(plan->op);
}

bool toBlockwise(MlirOperation module, const Options *options) {
  if (!splitAttentions(module, options, false))
    return false;
  Arena arena = {0};
  Ops ops = collectOps(&arena, module, isAttentionOp);
  Decisions *plans = ARENA_NEW(&arena, Decisions, ops.count);
  bool succeeded = true;
  for (int i = 0; succeeded && i < ops.count; i++)
    succeeded = plan(ops.items[i], *options, &plans[i]);
  for (int i = 0; succeeded && i < ops.count; i++)
    plans[i].op = moveOntoBuffers(&arena, plans[i].op);
  for (int i = 0; succeeded && i < ops.count; i++)
    freeWorkspace(&arena, plans[i].op);
  for (int i = 0; succeeded && i < ops.count; i++)
    lower(&arena, &plans[i]);
  arenaFree(&arena);
  return succeeded;
}
