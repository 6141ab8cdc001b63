#include "Transforms/Raise/Explain.h"

#include "mlir-c/AffineMap.h"
#include "mlir-c/Dialect/Linalg.h"

static bool isExp(MlirOperation op) {
  return isOp(op, "math.exp") || isOp(op, "math.exp2") || isOp(op, "math.powf") ||
         isOp(op, "tosa.exp") || isOp(op, "tosa.pow");
}

/// Goes by the loops and the body alone, since its terms may be what could not be read.
static bool isMatmul(MlirOperation op) {
  if (!isInDialect(op, "linalg") || !mlirOperationGetNumRegions(op) || resultCount(op) == 0)
    return isOp(op, "tosa.matmul");
  MlirAttribute maps = mlirLinalgGetIndexingMapsAttribute(op);
  if (!maps.ptr || mlirAffineMapGetNumDims(mlirAffineMapAttrGetValue(
                       mlirArrayAttrGetElement(maps, 0))) <= rankOf(resultOf(op, 0)))
    return false;
  FOR_EACH_OP(inner, bodyOf(op, 0)) {
    if (isOp(inner, "arith.mulf") || isOp(inner, "math.fma"))
      return true;
  }
  return false;
}

/// Where the division comes last, the matmul takes the exponentials and not their sum.
static MlirOperation findStart(Arena *arena, MlirOperation site) {
  for (int i = 0; !isOp(site, "linalg.softmax") && i < operandCount(site); i++) {
    MlirOperation source = definingOp(operandOf(site, i));
    if (source.ptr && (isExp(source) || collectOps(arena, source, isExp).count))
      return source;
  }
  return site;
}

static bool isOpaque(Graph *g, MlirValue value) {
  if (!isReadable(value))
    return true;
  const Term *term = termAt(g, value, anyPosition(g, value).indices);
  return term && term->kind == TERM_ELEMENT && isSame(term->value, value);
}

static MlirValue operandIn(const Cone *cone, MlirOperation op) {
  for (int i = 0; i < operandCount(op); i++)
    if (isInCone(cone, operandOf(op, i)))
      return operandOf(op, i);
  return NO_VALUE;
}

static const char *explainMatmul(Graph *g, const Cone *cone, MlirOperation matmul) {
  if (isInDialect(matmul, "linalg")) {
    FOR_EACH_OP(inner, bodyOf(matmul, 0)) {
      if (mlirOperationGetNumRegions(inner) || !(isPure(inner) || isOp(inner, "linalg.yield")))
        return arenaFormat(g->arena, "the matmul after it holds %s, which cannot be fused",
                           nameOf(inner));
    }
  }
  MlirValue value = operandIn(cone, matmul);
  for (int step = 0; isPresent(value) && step < cone->ops.count; step++) {
    MlirOperation op = definingOp(value);
    if (op.ptr != cone->ops.items[0].ptr && isOpaque(g, value))
      return arenaFormat(g->arena, "%s comes between it and the matmul", nameOf(op));
    value = operandIn(cone, op);
  }
  return "a matmul follows, but its indices or sizes cannot be traced back to it";
}

const char *explainNoProgress(Arena *arena, Goal goal) {
  Graph *g = createGraph(arena, goal);
  Cone cone = coneOf(g, findStart(arena, goal.site), NO_OP);
  for (int i = 1; i < cone.ops.count; i++) {
    MlirOperation op = cone.ops.items[i];
    if (isMatmul(op))
      return explainMatmul(g, &cone, op);
    if (collectOps(arena, op, isMatmul).count)
      return arenaFormat(arena, "the matmul after it is inside %s", nameOf(op));
  }
  return "no matmul takes its result";
}

typedef struct Item {
  bool holds;
  const char *name;
} Item;

/// Empty if none holds.
static const char *listOf(Arena *arena, const char *lead, const Item *items, int count) {
  const char *text = "";
  for (int i = 0; i < count; i++)
    if (items[i].holds)
      text = arenaFormat(arena, "%s%s%s", text, *text ? ", " : lead, items[i].name);
  return text;
}

const char *describeRaised(const Plan *plan) {
  Arena *arena = plan->g->arena;
  const Formula *f = &plan->formula;
  const Clauses *c = &plan->clauses;
  bool isPaged = plan->paging.page.index != NULL;
  const Item clauses[] = {{c->problem.causal, "causal"},
                          {c->problem.windowLeft >= 0, "window_left"},
                          {c->problem.windowRight >= 0, "window_right"},
                          {c->span.end || isPaged, "kv_lens"},
                          {c->span.start, "kv_starts"},
                          {isPaged, "block_table"},
                          {c->mask, "mask"},
                          {c->visible, "visible"},
                          {c->bias, "bias"},
                          {c->problem.softcap != 0, "softcap"},
                          {c->score, "score"},
                          {c->sink, "sinks"},
                          {plan->lseCount > 0, "an LSE"}};
  Emitter e = {.g = plan->g, .cone = &plan->cone};
  const Item copies[] = {
      {f->restOfQ || fitOf(&e, f->q, queryPosition(plan, f->depth)) == FIT_COPY, "q"},
      {f->restOfK || fitOf(&e, f->k, keyPosition(plan, f->depth)) == FIT_COPY, "k"},
      {fitOf(&e, f->v, valuePosition(plan)) == FIT_COPY, "v"}};
  const char *finite =
      c->averagesEmptyRows ? "; the host gives the mean of v to rows that its finite mask value "
                             "hides, which hide-finite=true would leave 0"
      : c->keepsFiniteMask ? "; its finite mask value stays arithmetic, which hide-finite=true "
                             "would take as hiding keys"
                           : "";
  const char *found = listOf(arena, " with ", clauses, COUNT_OF(clauses));
  return arenaFormat(arena, "%s%s%s", found,
                     listOf(arena, "; the host copies ", copies, COUNT_OF(copies)), finite);
}
