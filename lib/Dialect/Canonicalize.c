// What `--canonicalize` does to our ops. A rule that applies builds what replaces the op's results.
#include "Dialect/BuildOps.h"
#include "Dialect/Cache.h"
#include "Dialect/Destinations.h"
#include "Dialect/Verify.h"
#include "Ir/Generic.h"
#include "Ir/Pointwise.h"
#include "mlir-c/AffineMap.h"

const char *const canonicalizedOps[] = {"attn.attention",
                                        "attn.partial_attention",
                                        "attn.attention_backward",
                                        "attn.combine",
                                        "attn.softmax",
                                        "attn.block_map",
                                        "tensor.dim",
                                        NULL};

// Sizes and destinations

static bool answerSize(Builder *b, MlirOperation dim, MlirValue *results) {
  MlirValue array = operandOf(dim, 0);
  int64_t dimension = 0;
  if (!isAttentionOp(definingOp(array)) || !matchInteger(operandOf(dim, 1), &dimension) ||
      dimension < 0 || dimension >= rankOf(array))
    return false;
  results[0] = buildOutputSize(b, definingOp(array), (int)mlirOpResultGetResultNumber(array),
                               (int)dimension);
  return true;
}

static bool isInserted(MlirValue result) {
  for (MlirOpOperand use = mlirValueGetFirstUse(result); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (mlirOpOperandGetOperandNumber(use) == 0 &&
        (isOp(user, "tensor.insert_slice") || isOp(user, "tensor.parallel_insert_slice") ||
         isOp(user, "bufferization.materialize_in_destination")))
      return true;
  }
  return false;
}

/// eliminate-empty-tensors can then put the destination in the place of a `tensor.empty`.
static bool prepareInsertion(Builder *b, MlirOperation op, MlirValue *results) {
  bool isWanted = false;
  for (int i = 0; i < resultCount(op); i++)
    isWanted |= isInserted(resultOf(op, i));
  if (!isWanted || countOuts(op) > 0)
    return false;
  MlirOperation copy = mlirOperationClone(op);
  mlirBlockInsertOwnedOperationBefore(b->block, b->before, copy);
  addDestinations(b->arena, copy);
  for (int i = 0; i < resultCount(op); i++)
    results[i] = resultOf(copy, i);
  return true;
}

// Rules that only change the problem

static bool isSplatOf(MlirValue array, double wanted) {
  MlirValue scalar = isPresent(array) && mlirTypeIsATensor(typeOf(array)) ? array : NO_VALUE;
  if (isPresent(scalar) &&
      (isDefinedBy(array, "tensor.splat") || isDefinedBy(array, "linalg.fill")))
    scalar = operandOf(definingOp(array), 0);
  int64_t integer = 0;
  double number = 0;
  return isPresent(scalar) && mlirTypeEqual(elementTypeOf(scalar), elementTypeOf(array)) &&
         ((matchInteger(scalar, &integer) && (double)integer == wanted) ||
          (matchFloat(scalar, &number) && number == wanted));
}

static bool dropIdleClauses(Arena *arena, Problem *p) {
  (void)arena;
  bool allAttend = isSplatOf(p->mask, true), addsNothing = isSplatOf(p->bias, 0);
  bool dropsLse = !p->onMemrefs && p->outputCount > 1 && !isUsed(p->outputs[1]);
  p->mask = allAttend ? NO_VALUE : p->mask;
  p->bias = addsNothing ? NO_VALUE : p->bias;
  p->outputCount -= dropsLse;
  return allAttend || addsNothing || dropsLse;
}

static bool hidesWhatIsStatic(Arena *arena, MlirOperation cast) {
  MlirType from = typeOf(operandOf(cast, 0)), to = typeOf(resultOf(cast, 0));
  if (!mlirShapedTypeHasRank(from))
    return false;
  intptr_t rank = mlirShapedTypeGetRank(to);
  // Each has the strides, and then the offset.
  int64_t *known = ARENA_NEW(arena, int64_t, rank + 1), *left = ARENA_NEW(arena, int64_t, rank + 1);
  if (mlirTypeIsAMemRef(to) &&
      (mlirLogicalResultIsFailure(mlirMemRefTypeGetStridesAndOffset(from, known, known + rank)) ||
       mlirLogicalResultIsFailure(mlirMemRefTypeGetStridesAndOffset(to, left, left + rank))))
    return false;
  for (intptr_t d = 0; d <= rank; d++)
    if ((known[d] == DYNAMIC && left[d] != DYNAMIC) ||
        (d < rank && mlirShapedTypeIsDynamicDim(from, d) && !mlirShapedTypeIsDynamicDim(to, d)))
      return false;
  return true;
}

static bool foldCast(Arena *arena, MlirValue *array) {
  MlirOperation cast = isPresent(*array) ? definingOp(*array) : NO_OP;
  if ((!isOp(cast, "tensor.cast") && !isOp(cast, "memref.cast")) || !hidesWhatIsStatic(arena, cast))
    return false;
  *array = operandOf(cast, 0);
  return true;
}

static bool foldCasts(Arena *arena, Problem *p) {
  bool isChanged = false;
  for (ClauseId clause = CLAUSE_Q; clause < CLAUSE_COUNT; clause++) {
    MlirValue array = clauseValue(p, clause);
    isChanged |= foldCast(arena, &array);
    setClause(p, clause, array);
  }
  for (int i = 0; p->onMemrefs && i < p->outputCount; i++)
    isChanged |= foldCast(arena, &p->outputs[i]);
  return isChanged;
}

// Views

enum { HEAD_RANK = 4 };

/// An earlier tensor of rank 4 that holds the same elements.
typedef struct Source {
  MlirValue array;
  MlirOperation lastView;
  MlirAffineExpr indices[ATTN_MAX_RANK];
} Source;

/// Steps back over views that neither cut their source nor depend on a dynamic size.
static bool findEarlierSource(Arena *arena, Source *source) {
  enum { MOST_VIEWS = 8 };
  for (int i = 0; i < MOST_VIEWS; i++) {
    Pointwise view;
    if (!readPointwise(arena, definingOp(source->array), &view) || !view.isView ||
        !view.reads[0].isWhole || !mlirTypeIsATensor(typeOf(source->array)))
      return false;
    MlirAffineMap map = mlirAffineMapGet(mlirValueGetContext(source->array), HEAD_RANK, 0,
                                         rankOf(source->array), source->indices);
    source->array = view.reads[0].array;
    source->lastView = view.op;
    for (int d = 0; d < rankOf(source->array); d++) {
      if (!mlirAffineExprIsPureAffine(view.reads[0].indices[d]))
        return false;
      source->indices[d] = mlirSimplifyAffineExpr(
          mlirAffineExprCompose(view.reads[0].indices[d], map), HEAD_RANK, 0);
    }
    if (rankOf(source->array) == HEAD_RANK)
      return true;
  }
  return false;
}

static Source itself(MlirValue array) {
  Source source = {.array = array};
  for (int d = 0; d < HEAD_RANK; d++)
    source.indices[d] = mlirAffineDimExprGet(mlirValueGetContext(array), d);
  return source;
}

/// Whether the source's dimension `own` is the array's `dimension`, each element `times` over.
static bool repeats(const Source *source, int own, MlirValue array, int dimension, int64_t times) {
  MlirContext context = mlirValueGetContext(array);
  MlirAffineExpr index = mlirAffineFloorDivExprGet(mlirAffineDimExprGet(context, dimension),
                                                   mlirAffineConstantExprGet(context, times));
  int64_t size = dimOf(source->array, own);
  return size == (dimOf(array, dimension) == DYNAMIC ? DYNAMIC : dimOf(array, dimension) / times) &&
         (size == 1 || mlirAffineExprEqual(source->indices[own], index));
}

/// Null unless each of the array's heads is one of several copies.
static MlirValue findRepeatedHeads(Arena *arena, MlirValue array, int head) {
  enum { MOST_SOURCES = 4 };
  Source source = itself(array);
  for (int i = 0; i < MOST_SOURCES && findEarlierSource(arena, &source); i++) {
    int64_t heads = dimOf(source.array, head);
    bool matches = heads > 0 && heads < dimOf(array, head) && dimOf(array, head) % heads == 0;
    for (int d = 0; matches && d < HEAD_RANK; d++)
      matches = repeats(&source, d, array, d, d == head ? dimOf(array, head) / heads : 1);
    if (matches)
      return source.array;
  }
  return NO_VALUE;
}

/// Factors for each of the repeated heads would not fit, so the new op is then refused.
static bool groupHeads(Arena *arena, Problem *p) {
  if (rankOf(p->k) != HEAD_RANK)
    return false;
  p->k = findRepeatedHeads(arena, p->k, p->keyDims.head);
  p->v = findRepeatedHeads(arena, p->v, p->valueDims.head);
  for (ClauseId clause = CLAUSE_K_SCALE; clause <= CLAUSE_V_SCALE; clause++)
    for (int d = 0; isPresent(clauseValue(p, clause)) && d < rankOf(clauseValue(p, clause)); d++)
      if (quantityOf(p, clause, d) == N_KV_HEAD)
        return false;
  return isPresent(p->k) && isPresent(p->v);
}

static const int32_t swapped[HEAD_RANK] = {0, 2, 1, 3};

static Source findTransposed(Arena *arena, MlirValue array) {
  Source source = itself(array);
  bool matches = rankOf(array) == HEAD_RANK && findEarlierSource(arena, &source);
  for (int d = 0; matches && d < HEAD_RANK; d++)
    matches = repeats(&source, d, array, swapped[d], 1);
  return matches ? source : (Source){0};
}

/// In the dialect of `like`, so that it folds with a transposition that undoes it.
static MlirValue transposeHeads(Builder *b, MlirValue array, MlirOperation like) {
  int64_t shape[HEAD_RANK], order[HEAD_RANK];
  MlirValue sizes[HEAD_RANK];
  for (int d = 0; d < HEAD_RANK; d++) {
    order[d] = swapped[d];
    shape[d] = dimOf(array, swapped[d]);
  }
  MlirType element = elementTypeOf(array);
  MlirType type = mlirRankedTensorTypeGet(HEAD_RANK, shape, element, mlirAttributeGetNull());
  if (isInDialect(like, "tosa"))
    return buildWith(b, "tosa.transpose", type, VALUES(array),
                     ATTRIBUTES({"perms", i32Array(b, HEAD_RANK, swapped)}));
  for (int d = 0; d < HEAD_RANK; d++)
    sizes[d] = buildSize(b, array, swapped[d]);
  MlirValue empty = emptyTensor(b, element, (Values){sizes, HEAD_RANK});
  MlirOperation op =
      buildOp(b, (OpSpec){"linalg.transpose", VALUES(array, empty), TYPES(type),
                          ATTRIBUTES({"permutation", i64Array(b, HEAD_RANK, order)}), 1});
  Builder body = addBlock(b, op, 0, TYPES(element, element));
  buildOp(&body, (OpSpec){.name = "linalg.yield",
                          .operands = VALUES(mlirBlockGetArgument(body.block, 0))});
  return resultOf(op, 0);
}

/// All four tensors share the layout, so it changes only if that leaves less to copy.
static bool changeLayout(Builder *b, Problem p, MlirValue *results) {
  Source q = findTransposed(b->arena, p.q), k = findTransposed(b->arena, p.k),
         v = findTransposed(b->arena, p.v);
  bool canTranspose = isInDialect(k.lastView, "linalg") || isInDialect(k.lastView, "tosa");
  if (!canTranspose || !isPresent(v.array) || (!isPresent(q.array) && p.nCtxQ != 1) ||
      p.layout == LAYOUT_THD || countOuts(p.op) > 0 || isPerToken(p.qScale) ||
      isPerToken(p.kScale) || isPerToken(p.vScale))
    return false;
  p.layout = p.layout == LAYOUT_BHSD ? LAYOUT_BSHD : LAYOUT_BHSD;
  p.q = isPresent(q.array) ? q.array : transposeHeads(b, p.q, k.lastView);
  p.k = k.array;
  p.v = v.array;
  MlirOperation op = rebuildAttention(b, &p);
  results[0] = transposeHeads(b, resultOf(op, 0), k.lastView);
  for (int i = 1; i < resultCount(op); i++)
    results[i] = resultOf(op, i);
  return true;
}

// The driver

static MlirValue castTo(Builder *b, MlirValue tensor, MlirType type) {
  return mlirTypeEqual(typeOf(tensor), type) ? tensor
                                             : build(b, "tensor.cast", type, VALUES(tensor));
}

/// Sizes that were hidden may turn out to disagree, and then the old op stays.
static bool replaceWith(Builder *b, const Problem *p, MlirValue *results) {
  MlirOperation op = rebuildAttention(b, p);
  if (!verifiesQuietly(op)) {
    mlirOperationDestroy(op);
    return false;
  }
  Builder before = builderBefore(b->arena, op);
  int count = p->onMemrefs ? 0 : (int)minOf(countOuts(p->op), resultCount(op));
  MlirValue outs[MAX_OUTPUTS];
  for (int i = 0; i < count; i++)
    outs[i] = castTo(&before, operandOf(p->op, operandCount(p->op) - countOuts(p->op) + i),
                     typeOf(resultOf(op, i)));
  if (count > 0)
    setOuts(b, op, (Values){outs, count});
  for (int i = 0; i < resultCount(op); i++)
    results[i] = castTo(b, resultOf(op, i), typeOf(resultOf(p->op, i)));
  return true;
}

static bool simplifyAttention(Builder *b, MlirOperation op, MlirValue *results) {
  static bool (*const rules[])(Arena *, Problem *) = {dropIdleClauses, foldCasts, groupHeads};
  if (hasAttribute(op, CONFIG_ATTRIBUTE))
    return false;
  for (int i = 0; i < COUNT_OF(rules); i++) {
    Problem problem = readProblem(op);
    if (rules[i](b->arena, &problem) && replaceWith(b, &problem, results))
      return true;
  }
  return changeLayout(b, readProblem(op), results);
}

bool canonicalizeOp(MlirOperation op, MlirValue *results) {
  Arena arena = {0};
  Builder b = builderBefore(&arena, op);
  bool isReplaced = !isAttentionOp(op)
                        ? answerSize(&b, op, results)
                        : (isOp(op, "attn.attention") && simplifyAttention(&b, op, results)) ||
                              prepareInsertion(&b, op, results);
  arenaFree(&arena);
  return isReplaced;
}
