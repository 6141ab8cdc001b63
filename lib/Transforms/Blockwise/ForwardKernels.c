// The kernels of a forward, among which each launch chooses by its sizes.
#include "Analysis/Guards.h"
#include "Dialect/Kernel.h"
#include "Target/Cpu.h"
#include "Transforms/Blockwise/Doubts.h"
#include "Transforms/Blockwise/Kernels.h"
#include "Transforms/Buffers.h"
#include "Transforms/SplitKv.h"

static MlirValue allocateWorkspace(Builder *host, const Problem *problem, MlirValue splits) {
  enum { MAX_RANK = 5 };
  int rank = rankOf(problem->q);
  int64_t shape[MAX_RANK] = {DYNAMIC};
  Values sizes = joinValues(host, VALUES(splits), NO_VALUES);
  for (int d = 0; d < rank - 1; d++) {
    shape[d + 1] = dimOf(problem->q, d);
    if (shape[d + 1] == DYNAMIC)
      sizes = joinValues(host, sizes, VALUES(sizeOf(host, problem->q, d)));
  }
  shape[rank] = problem->dValue + STATISTICS_COLUMNS;
  MlirType type = mlirRankedTensorTypeGet(rank + 1, shape, f32Type(host), mlirAttributeGetNull());
  return allocateLike(host, type, sizes);
}

static void emitWithCombines(Builder *host, const Problem *problem, const ForwardPlan *plan,
                             const LaunchSplits *splits) {
  emitAttentionKernel(host, problem, plan->tiling, &plan->rule, splits);
  Combination combination = {.outs = splits->workspace,
                             .maxima = splits->workspace,
                             .sums = splits->workspace,
                             .sinks = problem->sinks,
                             .hasKeys = promiseKeys(host, problem),
                             .outputs = {problem->outputs[0], problem->outputs[1]},
                             .outputCount = problem->outputCount,
                             .outDims = problem->queryDims,
                             .lseDims = problem->lseDims};
  emitCombineKernels(host, &combination, decideCombineGuards(&combination, plan->options->guards),
                     splits);
}

static void emitExactKernels(Builder *host, const Problem *problem, const ForwardPlan *plan,
                             SplitCount count) {
  if (isIntegerZero(count.value)) {
    emitAttentionKernel(host, problem, plan->tiling, &plan->rule, NULL);
    return;
  }
  LaunchSplits splits = {count, .workspace = allocateWorkspace(host, problem, count.value)};
  // A kernel takes a size as an argument, but would repeat arithmetic for itself.
  splits.count.value = sizeOf(host, splits.workspace, 0);
  emitWithCombines(host, problem, plan, &splits);
  deallocate(host, splits.workspace);
}

static MlirValue runsOf(Builder *host, const Problem *problem) {
  return isPresent(problem->runs) ? problem->runs : constIndex(host, 1);
}

/// A launch that splits its keys waits for memory, and so has no use for the narrow kernel.
static void splitEvenly(Builder *host, const Problem *problem, const ForwardPlan *plan,
                        SplitCount count) {
  Problem narrow = *problem, exact = *problem;
  if (plan->narrowTiling) {
    MlirValue splits = minBy(host, count.value, 1);
    narrow.runs = subi(host, runsOf(host, problem), splits);
    narrow.doubts = exact.doubts = allocateDoubts(host, problem, narrow.runs);
    emitAttentionKernel(host, &narrow, plan->narrowTiling, &plan->narrowRule, NULL);
  }
  emitExactKernels(host, &exact, plan, count);
  if (plan->narrowTiling)
    deallocate(host, exact.doubts);
}

void emitForwardForCpu(Builder *host, const Problem *problem, const ForwardPlan *plan) {
  MlirOperation first = definingOp(constIndex(host, 0));
  splitEvenly(host, problem, plan, buildCpuSplitCount(host, problem, plan->tiling));
  bool lengthsVary = problem->nCtxQ == DYNAMIC || problem->layout == LAYOUT_THD;
  if (!lengthsVary || groupSize(problem) > FEW_ROWS || plan->tiling->isBatchInvariant)
    return;
  for (MlirOperation op = first; op.ptr != problem->op.ptr; op = mlirOperationGetNextInBlock(op))
    if (isKernel(op))
      setAttribute(op, FEW_ROWS_ATTRIBUTE, unitAttribute(host));
}

static void dealSplits(Builder *host, const Problem *problem, const ForwardPlan *plan,
                       SplitCount count) {
  MlirValue extras = buildExtras(host, problem, plan->chip, &plan->chipTiling, count);
  Deal deal = beginDeal(host, problem, plan->tiling, muli(host, extras, problem->runs));
  emitWithCombines(host, problem, plan, &(LaunchSplits){count, deal.workspace, &deal});
  endDeal(host, &deal);
}

void emitForwardKernels(Builder *host, const Problem *problem, const ForwardPlan *plan) {
  if (!plan->chip) {
    splitEvenly(host, problem, plan, (SplitCount){.value = constIndex(host, 0)});
    return;
  }
  SplitCount count = buildSplitCount(host, problem, plan->chip, &plan->chipTiling);
  Problem dealt = *problem, even = *problem;
  if (plan->tiling->kind == DECODE_KERNEL) {
    dealSplits(host, problem, plan, count);
    return;
  }
  dealt.runs = buildDeals(host, problem, plan->chip, plan->options);
  MlirValue runs = runsOf(host, problem);
  dealt.runs = muli(host, dealt.runs, runs);
  even.runs = subi(host, runs, dealt.runs);
  if (!isIntegerZero(even.runs))
    splitEvenly(host, &even, plan, (SplitCount){muli(host, count.value, even.runs), count.most});
  if (!isIntegerZero(dealt.runs))
    dealSplits(host, &dealt, plan, count);
}
