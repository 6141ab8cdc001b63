#include "Transforms/Raise/LoneSoftmax.h"

#include "Dialect/BuildOps.h"

typedef struct Probabilities {
  MlirValue tensor;
  Position position; ///< With the softmax's axis last.
  Softmax softmax;
} Probabilities;

static void moveToEnd(Terms *terms, int place) {
  Term *moved = terms->items[place];
  for (int i = place + 1; i < terms->count; i++)
    terms->items[i - 1] = terms->items[i];
  terms->items[terms->count - 1] = moved;
}

static bool matchProbabilities(Graph *g, MlirOperation site, MlirValue tensor, Probabilities *p) {
  if (!isFloatTensor(tensor))
    return false;
  Position position = anyPosition(g, tensor);
  Term *element = termAt(g, tensor, position.indices);
  for (int axis = position.indices.count - 1; axis >= 0; axis--) {
    Softmax softmax = {.key = position.indices.items[axis], .keyCount = position.shape.items[axis]};
    if (hasOwnSize(position, tensor) || !matchProbability(g, &softmax, element) ||
        !mlirOperationEqual(definingOp(softmax.sum->value), site))
      continue;
    moveToEnd(&position.indices, axis);
    moveToEnd(&position.shape, axis);
    *p = (Probabilities){tensor, position, softmax};
    return true;
  }
  return false;
}

/// The result of the one op that uses a tensor, if it has the same shape. Else null.
static MlirValue soleSuccessor(MlirValue tensor) {
  MlirOpOperand use = mlirValueGetFirstUse(tensor);
  MlirOperation user = use.ptr ? mlirOpOperandGetOwner(use) : NO_OP;
  if (!user.ptr || mlirOpOperandGetNextUse(use).ptr || resultCount(user) != 1 || !isPure(user))
    return NO_VALUE;
  MlirValue next = resultOf(user, 0);
  bool isAlike = isFloatTensor(next) && isAttentionFloat(elementTypeOf(next)) &&
                 mlirTypeEqual(withElement(typeOf(tensor), elementTypeOf(next)), typeOf(next));
  return isAlike ? next : NO_VALUE;
}

static bool findProbabilities(Graph *g, MlirOperation site, Ops candidates, Probabilities *p) {
  bool isFound = false;
  for (int i = 0; !isFound && i < candidates.count; i++)
    isFound = resultCount(candidates.items[i]) == 1 &&
              matchProbabilities(g, site, resultOf(candidates.items[i], 0), p);
  // A guard or a cast may follow.
  for (Probabilities next; isFound && isPresent(soleSuccessor(p->tensor)) &&
                           matchProbabilities(g, site, soleSuccessor(p->tensor), &next) &&
                           next.softmax.scores == p->softmax.scores;)
    *p = next;
  return isFound;
}

static bool fitsTheOp(const Emitter *e, const Probabilities *p, Miss *nearest) {
  for (int d = 0; d < rankOf(p->tensor); d++)
    if (dimOf(p->tensor, d) > MAX_LENGTH)
      return miss(nearest, PROGRESS_OPERANDS, "a dimension is longer than 2^29");
  if (!isAttentionFloat(elementTypeOf(p->tensor)) || !isAttentionFloat(p->softmax.scores->type))
    return miss(nearest, PROGRESS_OPERANDS, "it is not in f16, bf16 or f32");
  return verifyPlainScores(e, &p->softmax, nearest);
}

static bool planLoneSoftmax(Graph *g, Goal goal, Cone *cone, Probabilities *p, Miss *nearest) {
  *cone = coneOf(g, goal.site, NO_OP);
  if (!findProbabilities(g, goal.site, cone->ops, p))
    return false;
  cone->last = definingOp(p->tensor);
  return fitsTheOp(&(Emitter){.g = g, .cone = cone}, p, nearest);
}

bool isLoneSoftmax(Arena *arena, Goal goal) {
  Cone cone;
  Probabilities p;
  return planLoneSoftmax(createGraph(arena, goal), goal, &cone, &p, &(Miss){0});
}

MlirOperation raiseLoneSoftmax(Arena *arena, Goal goal, Map *suspects, Miss *nearest) {
  Graph *g = createGraph(arena, goal);
  Cone cone;
  Probabilities p;
  if (!planLoneSoftmax(g, goal, &cone, &p, nearest))
    return NO_OP;
  Emitter e = {g, &cone, builderBefore(arena, cone.last)};
  e.b.location = mlirOperationGetLocation(goal.site);
  Term *scores = inBaseE(g, &p.softmax, p.softmax.scores);
  PlainSoftmax softmax = {.scores = emitTensor(&e, scores, p.position)};
  MlirType type = withElement(typeOf(softmax.scores), elementTypeOf(p.tensor));
  MlirOperation op = buildPlainSoftmax(&e.b, &softmax, TYPES(type));
  replaceTensor(&e, p.tensor, elementOfResult(g, resultOf(op, 0), p.position),
                anyPosition(g, p.tensor));
  addOp(suspects, definingOp(p.tensor));
  return op;
}
