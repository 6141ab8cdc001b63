// attn-raise: finds attention in linalg and TOSA. It matches on meaning, so a new spelling seldom
// needs new code. docs/raising.md says what it finds.
//
// 1. Read*.c turn a tensor's element into a term: a scalar formula of its indices. Views and
//    gathers only change the indices, which are sums of digits and data, so a collapse and its
//    expansion cancel. A term remembers the tensors that hold it.
// 2. Formula.c tries each op after a sum of exponentials as `sum of softmax(scores) * v`.
// 3. Plan.c assigns the output's digits to batch, head, row and feature, for the fewest copies.
//    MatchClauses.c sorts the scores' terms.
// 4. Only Rewrite.c changes the IR.
//
// A softmax looks a bounded way forward and back, so the time is linear in the layers.
#include "Ir/Diagnostics.h"
#include "Transforms/Passes.h"
#include "Transforms/Raise/Erase.h"
#include "Transforms/Raise/Explain.h"
#include "Transforms/Raise/Foreign.h"
#include "Transforms/Raise/LoneSoftmax.h"
#include "Transforms/Raise/Rewrite.h"

static bool isAttentionOrKernel(MlirOperation op) {
  return isInDialect(op, "attn") || hasAttribute(op, "attn.kernel");
}

static bool raiseSite(MlirOperation site, const Options *options, EarlierLayers *earlier,
                      Map *suspects, Miss *nearest) {
  if (resultCount(site) == 0)
    return miss(nearest, PROGRESS_MATMUL, "it works on memrefs; raise before bufferization");
  Arena arena = {0};
  Plan plan;
  MlirOperation op = NO_OP;
  Goal attention = {site, true, earlier, options->hideFinite}, softmax = {site, .earlier = earlier};
  const char *details = "";
  if (planAttention(&arena, attention, &plan, nearest)) {
    details = options->remarks ? describeRaised(&plan) : "";
    op = rewriteAttention(&plan, suspects);
  }
  // What kept it from being attention is still worth telling, if it came close.
  Miss asAttention = *nearest;
  if (!op.ptr && options->softmax) {
    *nearest = (Miss){0};
    op = planAttention(&arena, softmax, &plan, nearest)
             ? rewriteAttention(&plan, suspects)
             : raiseLoneSoftmax(&arena, softmax, suspects, nearest);
  }
  if (!op.ptr && !nearest->progress)
    miss(nearest, PROGRESS_MATMUL, "%s", explainNoProgress(&arena, attention));
  nearest->isLoneSoftmax = !op.ptr && !options->softmax && isLoneSoftmax(&arena, softmax);
  if (op.ptr)
    keepNameForErrors(op, isAttention(op) ? "the raised attention op" : "the raised softmax op");
  if (isPlainSoftmax(op) && asAttention.progress > PROGRESS_SOFTMAX)
    opRemark(op, "this softmax was raised, but not as attention: %s", asAttention.reason);
  else if (isAttention(op) && plan.keepsScores)
    opRemark(op, "this attention was raised, but its scores have another use and are still made");
  else if (op.ptr && options->remarks)
    opRemark(op, "raised to %s%s", nameOf(op), details);
  arenaFree(&arena);
  return op.ptr != NULL;
}

/// The builder's constants, among other ops that were made and then not needed.
static void suspectNewOps(Arena *arena, MlirOperation module, Ops before, Map *suspects) {
  Map old = {.arena = arena};
  for (int i = 0; i < before.count; i++)
    addOp(&old, before.items[i]);
  Ops after = collectOps(arena, module, isAnyOp);
  for (int i = 0; i < after.count; i++)
    if (!hasOp(&old, after.items[i]))
      addOp(suspects, after.items[i]);
}

static Ops findSites(Arena *arena, Ops all) {
  Ops sites = {ARENA_NEW(arena, MlirOperation, all.count), 0};
  EarlierLayers earlier = {.sizeSources = {.arena = arena}};
  for (int i = 0; i < all.count; i++)
    if (isSoftmaxSite(all.items[i], &earlier))
      earlier.lastSite = sites.items[sites.count++] = all.items[i];
  return sites;
}

static void remarkOnMiss(MlirOperation op, const Miss *miss) {
  opRemark(op, "this %s was not raised: %s%s", isForeignAttention(op) ? "attention" : "softmax",
           miss->reason, miss->isLoneSoftmax ? "; softmax=true would raise it by itself" : "");
}

/// `miss` is null if its formula was raised. Else the op is better than the formula, and stays.
static void settleForeign(MlirOperation op, Unfused unfused, const Miss *miss, Map *suspects) {
  if (miss) {
    for (int i = 0; i < unfused.outputs.count; i++)
      mlirValueReplaceAllUsesOfWith(unfused.outputs.items[i], resultOf(op, i));
    remarkOnMiss(op, miss);
    return;
  }
  for (int i = 0; i < operandCount(op); i++)
    if (definingOp(operandOf(op, i)).ptr)
      addOp(suspects, definingOp(operandOf(op, i)));
  mlirOperationDestroy(op);
}

static void raiseAll(Arena *arena, MlirOperation module, const Options *options) {
  Map suspects = {.arena = arena}, gone = {.arena = arena}, missOf = {.arena = arena};
  Ops foreign = collectOps(arena, module, isForeignAttention);
  Ops before = collectOps(arena, module, isAnyOp);
  Unfused *unfused = ARENA_NEW(arena, Unfused, foreign.count);
  for (int i = 0; i < foreign.count; i++) {
    unfused[i] = unfuseForeignAttention(arena, foreign.items[i]);
    if (unfused[i].objection)
      opRemark(foreign.items[i], "this attention was not raised: %s", unfused[i].objection);
  }
  Ops sites = findSites(arena, foreign.count ? collectOps(arena, module, isAnyOp) : before);
  if (sites.count == 0)
    return;
  EarlierLayers earlier = {.sizeSources = {.arena = arena}};
  Miss *misses = ARENA_NEW(arena, Miss, sites.count);
  for (int i = 0; i < sites.count; i++) {
    if (raiseSite(sites.items[i], options, &earlier, &suspects, &misses[i]))
      addOp(&gone, sites.items[i]);
    else
      mapInsert(&missOf, (Key){.pointer = sites.items[i].ptr}, &misses[i]);
    earlier.lastSite = sites.items[i];
  }
  suspectNewOps(arena, module, before, &suspects);
  for (int i = 0; i < foreign.count; i++)
    if (unfused[i].softmax.ptr)
      settleForeign(foreign.items[i], unfused[i],
                    mapFind(&missOf, (Key){.pointer = unfused[i].softmax.ptr}), &suspects);
  eraseUnused(arena, module, &suspects, &gone);

  // Only now, since a log-sum-exp's own sum goes with the attention that it belongs to.
  for (int i = 0; i < sites.count; i++)
    if (!hasOp(&gone, sites.items[i]))
      remarkOnMiss(sites.items[i], &misses[i]);
}

bool raiseAttention(MlirOperation module, const Options *options) {
  Arena arena = {0};
  if (options->raise)
    raiseAll(&arena, module, options);
  bool isMissing = options->require && !collectOps(&arena, module, isAttentionOrKernel).count;
  arenaFree(&arena);
  return !isMissing || errorAt(mlirOperationGetLocation(module), "the module holds no attention%s",
                               options->raise ? "" : " op, and raise=false");
}
