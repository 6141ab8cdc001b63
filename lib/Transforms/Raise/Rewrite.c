#include "Transforms/Raise/Rewrite.h"

#include "Dialect/BuildOps.h"
#include "Ir/Arithmetic.h"
#include "Transforms/Raise/Average.h"
#include "Transforms/Raise/Tabulate.h"

#include <math.h>

static Emitter emitterBefore(const Plan *plan, MlirOperation op) {
  return (Emitter){plan->g, &plan->cone, builderBefore(plan->g->arena, op)};
}

/// The ops that ask the old tensors for a size would keep them alive.
static void answerSizeQueries(const Plan *plan, MlirValue value, Map *suspects) {
  for (MlirOpOperand use = mlirValueGetFirstUse(value); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation query = mlirOpOperandGetOwner(use);
    if (!isSizeQuery(&plan->cone, query))
      continue;
    Emitter e = emitterBefore(plan, query);
    MlirValue size = emitSize(&e, scalarTerm(plan->g, resultOf(query, 0)));
    mlirValueReplaceAllUsesOfWith(resultOf(query, 0), size);
    addOp(suspects, query);
    if (definingOp(size).ptr)
      addOp(suspects, definingOp(size));
  }
}

/// Results are dynamic exactly where `like` is. They have these of its dimensions, and then `last`
/// unless that is 0.
static MlirType typeLike(MlirValue like, const int *dimensions, int count, int64_t last,
                         MlirType element) {
  int64_t shape[MAX_RANK];
  int rank = 0;
  for (; rank < count; rank++)
    shape[rank] = dimOf(like, dimensions[rank]);
  shape[rank] = last;
  return mlirRankedTensorTypeGet(rank + (last != 0), shape, element, mlirAttributeGetNull());
}

/// The op needs its heads and features static, and the tensor that has them may not show it.
static MlirValue emitOperand(Emitter *e, Term *term, Position position) {
  MlirValue tensor = emitTensor(e, term, position);
  int64_t shape[MAX_RANK];
  for (int d = 0; d < position.shape.count; d++)
    shape[d] = isConstant(position.shape.items[d]) ? position.shape.items[d]->constant.integer
                                                   : dimOf(tensor, d);
  MlirType type =
      mlirRankedTensorTypeGet(position.shape.count, shape, term->type, mlirAttributeGetNull());
  return mlirTypeEqual(type, typeOf(tensor)) ? tensor
                                             : build(&e->b, "tensor.cast", type, VALUES(tensor));
}

/// Emits q or k.
static MlirValue emitParts(const Plan *plan, Emitter *e, Term *first, Term *rest,
                           Position (*positionAt)(const Plan *, Axis)) {
  const Formula *f = &plan->formula;
  MlirValue head = emitOperand(e, first, positionAt(plan, depthOfPart(f, rest)));
  if (!rest)
    return head;
  MlirValue tail = emitOperand(e, rest, positionAt(plan, f->partDepths[1]));
  const int leading[] = {0, 1, 2};
  int last = rankOf(head) - 1;
  MlirType type = typeLike(head, leading, last, f->depth.extent->constant.integer, first->type);
  return buildWith(&e->b, "tensor.concat", type, VALUES(head, tail),
                   ATTRIBUTES({"dim", intAttribute(&e->b, 64, last)}));
}

/// Null for a null term.
static MlirValue emitList(Emitter *e, Term *term, Axis axis) {
  return term ? emitOperand(e, term, (Position){TERMS(axis.index), TERMS(axis.extent)}) : NO_VALUE;
}

static void emitSequences(const Plan *plan, Emitter *e, Problem *problem) {
  Axis batch = plan->grid.batch, entry = plan->paging.entry;
  Span span = plan->clauses.span;
  if (entry.index) {
    Position place = {TERMS(batch.index, entry.index), TERMS(batch.extent, entry.extent)};
    problem->blockTable = emitOperand(e, narrowIndex(e->g, plan->paging.page.index), place);
    span.end = span.end ? span.end : narrowIndex(e->g, plan->grid.key.extent);
  }
  problem->kvLens = emitList(e, span.end, batch);
  problem->kvStarts = emitList(e, span.start, batch);
}

static MlirOperation emitAttention(const Plan *plan, Emitter *e) {
  const Formula *f = &plan->formula;
  const Clauses *clauses = &plan->clauses;
  Problem problem = clauses->problem;
  problem.scale = (float)problem.scale;
  problem.maxNCtxQ = -1;
  problem.layout = plan->frame.layout;
  problem.q = emitParts(plan, e, f->q, f->restOfQ, queryPosition);
  problem.k = emitParts(plan, e, f->k, f->restOfK, keyPosition);
  problem.v = emitOperand(e, f->v, valuePosition(plan));
  emitSequences(plan, e, &problem);
  problem.sinks = emitList(e, clauses->sink, plan->grid.head);
  if (clauses->mask)
    problem.mask = emitBroadcastable(e, clauses->mask, scorePosition(plan));
  if (clauses->bias)
    problem.bias = emitBroadcastable(e, clauses->bias, scorePosition(plan));
  problem.score = emitScoreRegion(e, tabulateBuckets(e, &plan->grid, clauses->score));
  problem.visible = emitVisibleRegion(e, tabulateBuckets(e, &plan->grid, clauses->visible));

  int rank = rankOf(problem.q), isHeadFirst = problem.layout == LAYOUT_BHSD;
  const int leading[] = {0, 1, 2};
  const int statistics[] = {0, isHeadFirst ? 1 : 2, isHeadFirst ? 2 : 1};
  MlirType types[] = {
      typeLike(problem.q, leading, rank - 1, dimOf(problem.v, rank - 1), f->output->type),
      typeLike(problem.q, statistics, rank - 1, 0, f32Type(&e->b))};
  return buildAttention(&e->b, &problem,
                        (Types){types, plan->lseCount || clauses->averagesEmptyRows ? 2 : 1});
}

static MlirOperation emitSoftmax(const Plan *plan, Emitter *e) {
  const Formula *f = &plan->formula;
  Term *scores = inBaseE(e->g, &f->softmax, f->softmax.scores);
  PlainSoftmax softmax = {.scores = emitOperand(e, scores, scorePosition(plan))};
  softmax.values = emitOperand(e, f->v, valuePosition(plan));
  const int leading[] = {0, 1, 2};
  int last = rankOf(softmax.scores) - 1;
  MlirType type =
      typeLike(softmax.scores, leading, last, dimOf(softmax.values, last), f->output->type);
  return buildPlainSoftmax(&e->b, &softmax, TYPES(type));
}

static void replaceOutput(const Plan *plan, Emitter *e, MlirValue result) {
  Graph *g = plan->g;
  Frame frame = plan->frame;
  frame.axes.indices = frame.fromRoot;
  Position place = arrangeAxes(&frame, false, axisOfFrame(&frame, AXIS_HEAD),
                               axisOfFrame(&frame, AXIS_ROW), axisOfFrame(&frame, AXIS_FEATURE));
  Term *output = elementOfResult(g, result, place);
  replaceTensor(e, plan->root, substitute(g, plan->rootElement, plan->rootOutput, output),
                anyPosition(g, plan->root));
}

static void replaceLse(const Plan *plan, Lse lse, MlirValue result) {
  Graph *g = plan->g;
  Position position = anyPosition(g, lse.value);
  Position place = lsePosition(plan, false);
  reshapePosition(g, position, lsePosition(plan, lse.isRowFirst).shape, true, &place.indices);
  Term **at = place.indices.items;
  if (lse.isRowFirst)
    place.indices = TERMS(at[0], at[2], at[1]);
  Term *element = elementOfResult(g, result, place);
  Term *isEmpty = comparison(g, FLOAT_EQ, element, realTerm(g, element->type, -INFINITY));
  element = binaryTerm(g, "arith.mulf", element, realTerm(g, element->type, lse.form.factor));
  if (lse.form.ofEmptyRow > -INFINITY)
    element = selection(g, isEmpty, realTerm(g, element->type, lse.form.ofEmptyRow), element);
  Emitter e = emitterBefore(plan, definingOp(lse.value));
  replaceTensor(&e, lse.value, convertFloat(g, element, elementTypeOf(lse.value)), position);
}

/// Moves the log-sum-exps that come ahead of the new op, with their users, behind it.
static void sinkLses(const Plan *plan) {
  MlirOperation root = definingOp(plan->root);
  MlirOperation earliest = definingOp(plan->lses[plan->lseCount - 1].value);
  bool isMoving = false;
  for (const MlirOperation *op = plan->cone.ops.items; op->ptr != root.ptr; op++) {
    isMoving |= op->ptr == earliest.ptr;
    if (isMoving)
      mlirOperationMoveBefore(*op, root);
  }
}

MlirOperation rewriteAttention(const Plan *plan, Map *suspects) {
  for (int i = 0; i < plan->cone.ops.count; i++) {
    MlirOperation op = plan->cone.ops.items[i];
    addOp(suspects, op);
    for (int n = 0; n < resultCount(op); n++)
      answerSizeQueries(plan, resultOf(op, n), suspects);
  }
  Emitter e = emitterBefore(plan, definingOp(plan->root));
  e.b.location = mlirOperationGetLocation(plan->goal.site);
  MlirOperation attention = plan->formula.dot ? emitAttention(plan, &e) : emitSoftmax(plan, &e);
  replaceOutput(plan, &e,
                plan->clauses.averagesEmptyRows ? averageEmptyRows(plan, &e, attention)
                                                : resultOf(attention, 0));
  if (plan->lseCount)
    sinkLses(plan);
  for (int i = 0; i < plan->lseCount; i++)
    replaceLse(plan, plan->lses[i], resultOf(attention, 1));
  return attention;
}
