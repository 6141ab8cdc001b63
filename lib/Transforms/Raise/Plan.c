#include "Transforms/Raise/Plan.h"

#include "Analysis/Limits.h"
#include "Transforms/Raise/Paging.h"

#include <inttypes.h>
#include <math.h>

Graph *createGraph(Arena *arena, Goal goal) {
  Graph *g = ARENA_NEW(arena, Graph, 1);
  *g = (Graph){arena,
               mlirOperationGetContext(goal.site),
               goal.earlier,
               {.arena = arena},
               {.arena = arena},
               .evaluation = 1};
  return g;
}

bool isFloatTensor(MlirValue value) {
  return mlirTypeIsARankedTensor(typeOf(value)) && isReadable(value) &&
         mlirTypeIsAFloat(elementTypeOf(value));
}

static bool sumsExponentials(Graph *g, MlirValue value) {
  if (!isFloatTensor(value))
    return false;
  Term *sum = termAt(g, value, anyPosition(g, value).indices);
  for (int i = 0; i < 2 && isOperation(sum, "arith.addf"); i++)
    sum = isSame(sum->operands[i]->value, value) ? sum->operands[i] : sum;
  if (!isReduction(sum, "arith.addf") || !isSame(sum->value, value))
    return false;
  Term *extent = extentOfReduction(g, sum);
  Term *each = foldedAt(g, sum, variableIndex(g, KEY, extent), extent);
  each = withoutZeroGuards(&(Softmax){0}, each);
  return isExponential(each);
}

static bool hasReductionLoop(MlirOperation op) {
  if (!isOp(op, "linalg.generic"))
    return isOp(op, "linalg.reduce") || isOp(op, "tosa.reduce_sum");
  MlirBlock body = bodyOf(op, 0);
  for (int i = operandCount(op) - resultCount(op); i < operandCount(op); i++)
    if (isUsed(mlirBlockGetArgument(body, i)))
      return true;
  return false;
}

bool isSoftmaxSite(MlirOperation op, EarlierLayers *earlier) {
  if (!hasReductionLoop(op))
    return isOp(op, "linalg.softmax");
  Arena arena = {0};
  Graph *g = createGraph(&arena, (Goal){op, .earlier = earlier});
  bool isSite = false;
  for (int i = 0; i < resultCount(op); i++)
    isSite |= sumsExponentials(g, resultOf(op, i));
  arenaFree(&arena);
  return isSite;
}

// Positions

static Axis featureOf(const Plan *plan) { return axisOfFrame(&plan->frame, AXIS_FEATURE); }

Position queryPosition(const Plan *plan, Axis depth) {
  return arrangeAxes(&plan->frame, false, plan->grid.head, plan->grid.row, depth);
}
static Position cachePosition(const Plan *plan, Axis page, Axis last) {
  if (!page.index)
    return arrangeAxes(&plan->frame, false, plan->kvHead, plan->grid.key, last);
  Position position = arrangeAxes(&plan->frame, false, plan->kvHead, plan->paging.slot, last);
  position.indices.items[0] = page.index;
  position.shape.items[0] = page.extent;
  return position;
}
Position keyPosition(const Plan *plan, Axis depth) {
  return cachePosition(plan, plan->paging.page, depth);
}
Position valuePosition(const Plan *plan) {
  return cachePosition(plan, plan->paging.valuePage, featureOf(plan));
}
Position scorePosition(const Plan *plan) {
  return arrangeAxes(&plan->frame, true, plan->grid.head, plan->grid.row, plan->grid.key);
}
Position outputPosition(const Plan *plan) {
  return arrangeAxes(&plan->frame, false, plan->grid.head, plan->grid.row, featureOf(plan));
}
Position lsePosition(const Plan *plan, bool isRowFirst) {
  Frame frame = plan->frame;
  frame.layout = isRowFirst ? LAYOUT_BSHD : LAYOUT_BHSD;
  return arrangeAxes(&frame, false, plan->grid.head, plan->grid.row, (Axis){0});
}

// A frame

static bool verifyHeadSize(Miss *nearest, const char *name, const Term *size) {
  if (!isConstant(size))
    return miss(nearest, PROGRESS_FORMULA, "%s is dynamic", name);
  return size->constant.integer <= MAX_HEAD_SIZE ||
         miss(nearest, PROGRESS_FORMULA, "%s (%" PRId64 ") is above the limit of %d", name,
              size->constant.integer, MAX_HEAD_SIZE);
}

static bool isWithinLimit(Graph *g, Term *size, int64_t multiple) {
  Term *total = scaleIndex(g, size, multiple);
  return !isConstant(size) || (total && total->constant.integer <= MAX_LENGTH);
}

/// Query heads share a KV head where k and v do not depend on the head's low digits.
static bool groupHeads(Plan *plan) {
  Graph *g = plan->g;
  const Formula *f = &plan->formula;
  Axis head = plan->grid.head;
  if (!isConstant(head.extent))
    return false;
  int64_t group = f->dot ? grainOfKeys(g, f, HEAD) : 1;
  group = group ? group : head.extent->constant.integer;
  plan->kvHead.extent = constantIndex(g, head.extent->constant.integer / group);
  plan->kvHead.index = divideIndex(g, head.index, group).quotient;
  return plan->kvHead.index && isWithinLimit(g, plan->grid.row.extent, group) &&
         isWithinLimit(g, plan->grid.key.extent, 1) &&
         isWithinLimit(g, plan->grid.batch.extent, 1) && isWithinLimit(g, head.extent, 1);
}

/// Rows can pass for heads that share their keys, but only rows have a diagonal.
static bool takesRowsForHeads(const Plan *plan) {
  Graph *g = plan->g;
  const Formula *f = &plan->formula;
  if (!f->dot || grainOfKeys(g, f, HEAD) ||
      !dependsOn(substitute(g, f->softmax.scores, f->dot, incomingScore(g)), HEAD))
    return false;
  Grid swapped = {plan->grid.batch, plan->grid.row, plan->grid.head, plan->grid.key};
  Clauses clauses = findClauses(g, f, &swapped, FINITE_HIDE);
  return hasBand(&clauses.problem);
}

static int costOf(const Plan *plan) {
  const Formula *f = &plan->formula;
  Emitter e = {.g = plan->g, .cone = &plan->cone};
  Position root = {plan->frame.rootIndices, shapeTerms(plan->g, plan->root)};
  int cost =
      (int)(fitOf(&e, f->v, valuePosition(plan)) + fitBetween(e.g, outputPosition(plan), root));
  if (f->dot)
    cost += (int)(fitOf(&e, f->q, queryPosition(plan, depthOfPart(f, f->restOfQ))) +
                  fitOf(&e, f->k, keyPosition(plan, depthOfPart(f, f->restOfK))));
  else
    cost += (int)fitOf(&e, f->softmax.scores, scorePosition(plan));
  // Without features, each column of v is a batch of its own: right, but slow.
  if (!dependsOn(f->v, FEATURE))
    cost += 4 * FIT_COPY;
  if (takesRowsForHeads(plan))
    cost += 4 * FIT_COPY;
  // Otherwise the host gathers the pages.
  if (plan->paging.page.index)
    cost -= 4 * FIT_COPY;
  // Masks broadcast over heads only while those are apart from the batch.
  return cost + !plan->frame.hasHeads;
}

/// Reads the output again, in the frame's variables.
static bool enterFrame(Plan *plan, Miss *nearest) {
  Graph *g = plan->g;
  Formula *f = &plan->formula;
  const Frame *frame = &plan->frame;
  if (!matchFormula(g, plan->goal, termAt(g, plan->root, frame->rootIndices), f, nearest) ||
      (plan->goal.wantsDot && !f->dot))
    return false;
  plan->grid = (Grid){axisOfFrame(frame, AXIS_BATCH), axisOfFrame(frame, AXIS_HEAD),
                      axisOfFrame(frame, AXIS_ROW), (Axis){f->softmax.key, f->softmax.keyCount}};
  if (grainOfKeys(g, f, ROW) || dependsOn(f->softmax.scores, FEATURE) || !groupHeads(plan) ||
      (f->dot && !verifyHeadSize(nearest, "d_head", f->depth.extent)) ||
      !verifyHeadSize(nearest, "d_value", featureOf(plan).extent))
    return false;
  if (f->softmax.sink && (!f->dot || (f->softmax.sink->variables & ~(1U << HEAD))))
    return miss(nearest, PROGRESS_FORMULA, "its sum has one more term, which is not a head's sink");
  findPaging(plan);
  plan->cost = costOf(plan);
  return true;
}

// Other users

static bool holdsLse(const Plan *plan, MlirValue value, Lse *lse) {
  Graph *g = plan->g;
  if (!plan->formula.dot || !isFloatTensor(value) || !isAttentionFloat(elementTypeOf(value)))
    return false;
  for (int isRowFirst = 0; isRowFirst <= plan->frame.hasHeads; isRowFirst++) {
    *lse = (Lse){.value = value, .isRowFirst = isRowFirst};
    Terms indices;
    if (reshapePosition(g, lsePosition(plan, isRowFirst), shapeTerms(g, value), false, &indices) &&
        matchLse(g, &plan->formula.softmax, termAt(g, value, indices), &lse->form))
      return true;
  }
  return false;
}

/// The ops of the cone that nothing needs once the output and the log-sum-exps are replaced.
static Map findDoomed(Plan *plan) {
  Map doomed = {.arena = plan->g->arena};
  MlirOperation root = definingOp(plan->root);
  // What uses a log-sum-exp ahead of the output must move behind the new op.
  bool canMove = true, isAhead = false;
  plan->lseCount = 0;
  for (int i = plan->cone.ops.count - 1; i >= 0; i--) {
    MlirOperation op = plan->cone.ops.items[i];
    bool isNeeded = !isPure(op);
    canMove &= !isAhead || !isNeeded;
    isAhead |= op.ptr == root.ptr;
    for (int n = 0; op.ptr != root.ptr && n < resultCount(op); n++) {
      if (!findSurvivingUser(&plan->cone, &doomed, resultOf(op, n)).ptr)
        continue;
      if (canMove && plan->lseCount < MAX_LSES &&
          holdsLse(plan, resultOf(op, n), &plan->lses[plan->lseCount]))
        plan->lseCount++;
      else
        isNeeded = true;
    }
    if (!isNeeded || op.ptr == root.ptr)
      addOp(&doomed, op);
  }
  return doomed;
}

/// A user that would keep the term's tensors alive, and them unfused. Else null.
static MlirOperation findOtherUser(const Plan *plan, const Map *doomed, const Term *term) {
  for (const Origin *origin = term->origins; origin; origin = origin->next) {
    MlirValue value = origin->element->value;
    MlirOperation user = NO_OP;
    if (isInCone(&plan->cone, value))
      user = findSurvivingUser(&plan->cone, doomed, value);
    if (user.ptr)
      return user;
  }
  return NO_OP;
}

static bool verifyUsers(Plan *plan, Miss *nearest) {
  const Formula *f = &plan->formula;
  Map doomed = findDoomed(plan);
  plan->keepsScores = f->dot && !hasOp(&doomed, f->firstMatmul);
  plan->cost += plan->keepsScores ? 16 * FIT_COPY : 0;
  MlirOperation user = findOtherUser(plan, &doomed, f->weight);
  Term *probability = withoutZeroGuards(&(Softmax){0}, f->weight);
  user = user.ptr ? user : findOtherUser(plan, &doomed, probability);
  if (user.ptr)
    return miss(nearest, PROGRESS_OPERANDS, "its probabilities are used twice: also by %s",
                nameOf(user));
  return !findOtherUser(plan, &doomed, f->softmax.exponential).ptr ||
         miss(nearest, PROGRESS_OPERANDS, "its exponentials or their sum are used twice");
}

static bool verifyEmittable(const Plan *plan, Terms terms, const char *what, Miss *nearest) {
  Emitter e = {.g = plan->g, .cone = &plan->cone};
  for (int i = 0; i < terms.count; i++) {
    const Term *obstacle = findObstacle(&e, terms.items[i]);
    if (obstacle)
      return miss(nearest, PROGRESS_OPERANDS, "%s through %s, which cannot be fused", what,
                  nameOf(definingOp(obstacle->value)));
  }
  return true;
}

bool verifyPlainScores(const Emitter *e, const Softmax *softmax, Miss *nearest) {
  if (softmax->sink)
    return miss(nearest, PROGRESS_OPERANDS, "it has a sink");
  if (softmax->floor > lowestOf(softmax->scores->type))
    return miss(nearest, PROGRESS_OPERANDS, "its maximum is clamped above the lowest float");
  return !findObstacle(e, softmax->scores) ||
         miss(nearest, PROGRESS_OPERANDS, "no tensor holds its scores");
}

// The search

bool hasOwnSize(Position position, MlirValue tensor) {
  for (int d = 0; d < position.shape.count; d++)
    for (int i = 0; i < position.shape.items[d]->count; i++)
      if (isSame(position.shape.items[d]->operands[i]->value, tensor))
        return true;
  return false;
}

static bool missDot(Graph *g, const Formula *formula, Miss *nearest) {
  Subterms all = subtermsOf(g, formula->softmax.scores);
  for (int i = 0; i < all.count; i++)
    if (isPresent(all.items[i]->value) && dependsOn(all.items[i], KEY) &&
        definingOp(all.items[i]->value).ptr)
      return miss(nearest, PROGRESS_SOFTMAX, "its scores come from %s, not from a matmul",
                  nameOf(definingOp(all.items[i]->value)));
  return miss(nearest, PROGRESS_SOFTMAX, "its scores do not come from a matmul");
}

static bool planRoot(Graph *g, Goal goal, MlirValue root, Plan *best, Miss *nearest) {
  Position position = anyPosition(g, root);
  Formula formula;
  if (!matchFormula(g, goal, termAt(g, root, position.indices), &formula, nearest))
    return false;
  if (goal.wantsDot && !formula.dot)
    return missDot(g, &formula, nearest);
  MlirOperation first = formula.dot ? formula.firstMatmul : goal.site;
  if (!mlirBlockEqual(mlirOperationGetBlock(first), definingBlock(root)))
    return miss(nearest, PROGRESS_FORMULA, "its two matmuls are in different blocks");
  Plan plan = {.g = g, .goal = goal, .root = root, .cone = coneOf(g, first, definingOp(root))};
  plan.rootElement = formula.element;
  plan.rootOutput = formula.output;
  Frames frames = proposeFrames(g, &formula, position);
  best->g = NULL;
  for (int i = 0; i < frames.count && !hasOwnSize(position, root); i++) {
    plan.frame = frames.items[i];
    if (enterFrame(&plan, nearest) && verifyUsers(&plan, nearest) &&
        (!best->g || plan.cost < best->cost))
      *best = plan;
  }
  if (!best->g)
    return miss(nearest, PROGRESS_FORMULA,
                "its dimensions do not map to a batch, a static number of heads, and rows");
  Term *accumulator = substitute(g, best->formula.element, best->formula.output, incomingScore(g));
  const Formula *f = &best->formula;
  return verifyEmittable(best, TERMS(f->q, f->k, f->v, f->restOfQ, f->restOfK),
                         "an operand depends on the scores", nearest) &&
         verifyEmittable(best, TERMS(accumulator), "the output depends on the scores", nearest);
}

/// Views and casts of a matmul's result are outputs too, and may spare a copy.
static bool findOutput(Arena *arena, Goal goal, Plan *best, Miss *nearest) {
  Ops candidates = coneOf(createGraph(arena, goal), goal.site, NO_OP).ops;
  best->g = NULL;
  enum { MOST_MISSES = 8 }; // In a row, after an output: by then its views have ended.
  for (int i = 1, misses = 0; i < candidates.count && misses < MOST_MISSES; i++) {
    MlirOperation op = candidates.items[i];
    if (resultCount(op) != 1 || !isFloatTensor(resultOf(op, 0)) || !isPure(op))
      continue;
    MlirValue root = resultOf(op, 0);
    Plan plan = {0};
    bool isOutput = planRoot(createGraph(arena, goal), goal, root, &plan, nearest);
    if (isOutput && (!best->g || plan.cost <= best->cost))
      *best = plan;
    misses = best->g && !isOutput ? misses + 1 : 0;
  }
  return best->g != NULL;
}

static bool isArgument(const Term *term) {
  return term->kind == TERM_ELEMENT && !definingOp(term->value).ptr;
}

/// The mean of v is the host's work. It needs v itself, and must not cost a function that is
/// otherwise attention alone its place on the device.
static Clauses chooseClauses(const Plan *plan) {
  Graph *g = plan->g;
  const Formula *f = &plan->formula;
  if (plan->goal.hidesFinitely)
    return findClauses(g, f, &plan->grid, FINITE_HIDE);
  bool isAlone = isArgument(f->q) && isArgument(f->k) && isArgument(f->v) &&
                 isOperation(f->softmax.scores, "arith.select");
  bool mayAverage = !isAlone && !plan->lseCount && !plan->paging.page.index;
  return findClauses(g, f, &plan->grid, mayAverage ? FINITE_AVERAGE : FINITE_KEEP);
}

bool planAttention(Arena *arena, Goal goal, Plan *plan, Miss *nearest) {
  if (!findOutput(arena, goal, plan, nearest))
    return false;
  if (!goal.wantsDot)
    return verifyPlainScores(&(Emitter){.g = plan->g, .cone = &plan->cone}, &plan->formula.softmax,
                             nearest);
  Clauses *clauses = &plan->clauses;
  *clauses = chooseClauses(plan);
  if (!isfinite((float)clauses->problem.scale))
    return miss(nearest, PROGRESS_OPERANDS, "its scale is beyond the range of f32");
  if (clauses->score && subtermsOf(plan->g, clauses->score).count > MAX_SCORE_OPS / 2)
    return miss(nearest, PROGRESS_OPERANDS, "its scores pass through too many ops to fuse");
  return verifyEmittable(plan,
                         TERMS(clauses->mask, clauses->visible, clauses->bias, clauses->score,
                               clauses->sink, clauses->span.start, clauses->span.end),
                         "its scores pass", nearest);
}
