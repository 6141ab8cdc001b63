// attn-split-kv: attn.attention becomes attn.partial_attention and attn.combine.
#include "Transforms/SplitKv.h"

#include "Analysis/Guards.h"
#include "Dialect/BuildOps.h"
#include "Dialect/Kernel.h"
#include "Ir/Arithmetic.h"
#include "Ir/Diagnostics.h"
#include "Ir/Tidy.h"
#include "Transforms/Buffers.h"
#include "Transforms/Passes.h"
#include "Transforms/SplitCount.h"
#include "Transforms/ValueSlices.h"

enum { MAX_RANK = 5, PARTIAL_OUTPUTS = 3 };

/// The shape of one of the op's outputs, as f32, behind a dimension that counts splits.
static MlirType partialType(Builder *b, const Problem *problem, int output) {
  int64_t shape[MAX_RANK] = {problem->splitKv};
  int64_t *own = shape + 1;
  int rank = rankOf(problem->q) - (output > 0);
  const Dimensions dims = output == 0 ? problem->queryDims : problem->lseDims;
  if (dims.batch >= 0)
    own[dims.batch] = dimOf(problem->q, problem->queryDims.batch);
  if (dims.head >= 0)
    own[dims.head] = problem->nHead;
  own[dims.position] = dimOf(problem->q, problem->queryDims.position);
  if (output == 0)
    own[dims.feature] = problem->dValue;
  return mlirRankedTensorTypeGet(rank + 1, shape, f32Type(b), mlirAttributeGetNull());
}

static MlirValue allocateWorkspace(Builder *b, const Problem *problem, int output) {
  MlirType type = partialType(b, problem, output);
  Values sizes = NO_VALUES;
  for (int d = 1; d < mlirShapedTypeGetRank(type); d++)
    if (mlirShapedTypeIsDynamicDim(type, d))
      sizes = joinValues(b, sizes, VALUES(buildOutputSize(b, problem->op, output > 0, d - 1)));
  return allocateLike(b, type, sizes);
}

MlirValue promiseKeys(Builder *b, const Problem *problem) {
  if (decideGuards(problem, GUARDS_AUTO).emptyRowSelect)
    return NO_VALUE;
  MlirValue keys = buildSize(b, problem->k, problem->keyDims.position);
  return cmpi(b, INT_GT, keys, constIndex(b, 0));
}

static void split(Arena *arena, const Problem *whole, const char *configuredChip) {
  Builder b = builderBefore(arena, whole->op);
  Problem partial = *whole;
  partial.isPartial = true;
  partial.sinks = NO_VALUE;
  partial.outputCount = PARTIAL_OUTPUTS;
  MlirType types[PARTIAL_OUTPUTS];
  for (int i = 0; i < PARTIAL_OUTPUTS; i++) {
    types[i] = partialType(&b, whole, i);
    if (whole->onMemrefs)
      partial.outputs[i] = allocateWorkspace(&b, whole, i);
  }
  MlirOperation op =
      buildAttention(&b, &partial, (Types){types, whole->onMemrefs ? 0 : PARTIAL_OUTPUTS});
  const MlirValue *parts = whole->onMemrefs ? partial.outputs : resultsOf(&b, op).items;

  Combination combination = {.op = whole->op,
                             .outs = parts[0],
                             .maxima = parts[1],
                             .sums = parts[2],
                             .sinks = whole->sinks,
                             .hasKeys = promiseKeys(&b, whole),
                             .outputs = {whole->outputs[0], whole->outputs[1]},
                             .outputCount = whole->outputCount,
                             .layout = whole->layout};
  op = buildCombine(&b, &combination, typesOf(&b, resultsOf(&b, whole->op)));
  if (configuredChip)
    setConfiguredChip(op, configuredChip);
  for (int i = 0; whole->onMemrefs && i < PARTIAL_OUTPUTS; i++)
    deallocate(&b, parts[i]);
  replaceOp(whole->op, resultsOf(&b, op));
}

static bool chooseAutomatically(Arena *arena, Problem *problem, const Options *options) {
  AttnError error;
  Tiling tiling;
  const Chip *chip = findChip(options->chip, &error);
  if (!chip)
    return opError(problem->op, "%s", error.message);
  if (!findTiling(problem, FORWARD_KERNEL, chip, options, &tiling))
    return false;
  // The count is built only to see whether it folds.
  Builder b = builderBefore(arena, problem->op);
  MlirOperation first = definingOp(constIndex(&b, 0));
  bool isStatic =
      isIntegerZero(buildDeals(&b, problem, chip, options)) &&
      isIntegerZero(buildSeparatesDecodes(&b, problem, chip, &tiling)) &&
      matchInteger(buildSplitCount(&b, problem, chip, &tiling).value, &problem->splitKv);
  tidyOps(arena, first, problem->op);
  problem->isSplitAutomatic = true;
  problem->splitFor = mlirAttributeGetNull();
  if (!isStatic)
    setAttribute(problem->op, SPLIT_FOR_ATTRIBUTE, stringAttribute(&b, chip->name));
  if (options->remarks && !isStatic)
    opRemark(problem->op, "each launch splits the keys as its sizes need to fill %s", chip->name);
  if (options->remarks && problem->splitKv > 1)
    opRemark(problem->op, "the keys are split %d ways to fill %s", (int)problem->splitKv,
             chip->name);
  return true;
}

static bool isWholeAttention(MlirOperation op) { return isOp(op, "attn.attention"); }

bool splitAttentions(MlirOperation module, const Options *options, bool mayChoose) {
  if (!foldValueSlices(module, options))
    return false;
  Arena arena = {0};
  Ops ops = collectOps(&arena, module, isWholeAttention);
  bool succeeded = true;
  for (int i = 0; succeeded && i < ops.count; i++) {
    Problem problem = readProblem(ops.items[i]);
    Options own = *options;
    succeeded = applyOpOptions(problem.op, &own) && takeConfiguredChip(problem.op, &own);
    bool isConfigured = hasAttribute(problem.op, CONFIG_ATTRIBUTE);
    if (succeeded && (mayChoose || (isConfigured && !problem.splitFor.ptr)) &&
        problem.splitKv == 0 && !isBatchInvariant(&problem, &own))
      succeeded = chooseAutomatically(&arena, &problem, &own);
    if (succeeded && problem.splitKv > 1)
      split(&arena, &problem, isConfigured ? own.chip : NULL);
  }
  arenaFree(&arena);
  return succeeded;
}

bool splitKv(MlirOperation module, const Options *options) {
  return splitAttentions(module, options, options->chip[0] != '\0');
}
