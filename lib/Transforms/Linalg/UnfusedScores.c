// Which keys a row sees, where they are, and what they score. This shares nothing with the
// blockwise lowering, so that each can check the other.
#include "Dialect/Derivatives.h"
#include "Ir/Map.h"
#include "Transforms/Dropout.h"
#include "Transforms/Linalg/Unfused.h"
#include "Transforms/Quantize.h"
#include "Transforms/ScoreOps.h"

#include <math.h>

static MlirValue readBroadcast(Builder *b, MlirValue condition, MlirValue array, Values indices) {
  return readElementIf(b, condition, array, indicesIn(b, array, indices));
}

/// A length, an offset or a page number, clamped to [0, `limit`].
static MlirValue readCount(Builder *b, MlirValue condition, MlirValue table, Values indices,
                           MlirValue limit) {
  MlirValue count = castInt(b, readElementIf(b, condition, table, indices), indexType(b));
  return clampi(b, count, constIndex(b, 0), limit);
}

MlirValue findSequences(Builder *b, const Problem *problem) {
  MlirValue tokens = buildSize(b, problem->q, problem->queryDims.position);
  MlirValue offsets = buildSize(b, problem->cuSeqlensQ, 0);
  MlirValue before = filledTensor(b, constIndex(b, -1), VALUES(tokens));
  MlirValue entries = emptyTensor(b, indexType(b), VALUES(offsets));
  Generic g = beginGeneric(b, "ib", INDEXED({entries, "b"}), (Indexed){before, "i"});
  Point at = pointOf(&g);
  MlirValue start = readElement(&g.body, problem->cuSeqlensQ, VALUES(at.batch));
  MlirValue hasStarted = cmpi(&g.body, INT_LE, castInt(&g.body, start, indexType(b)), at.position);
  return endGeneric(&g, choose(&g.body, hasStarted, at.batch, g.total));
}

/// A row and a key, within their sequence.
typedef struct Pair {
  Point query; ///< Where the row is in q.
  MlirValue sequence, exists;
  MlirValue row, rowCount;
  MlirValue key, keyCount, firstKey;
} Pair;

/// Returns the sequence's length, and writes its first token.
static MlirValue readSpan(Builder *b, const Pair *pair, MlirValue offsets, MlirValue tokens,
                          MlirValue *first) {
  *first = readCount(b, pair->exists, offsets, VALUES(pair->sequence), tokens);
  MlirValue end = readCount(b, pair->exists, offsets, VALUES(addBy(b, pair->sequence, 1)), tokens);
  return maxBy(b, subi(b, end, *first), 0);
}

static void unpack(Builder *b, const Unfused *u, const Problem *p, Pair *pair) {
  pair->sequence = readElement(b, u->sequences, VALUES(pair->query.position));
  MlirValue batchSize = addBy(b, buildSize(b, p->cuSeqlensQ, 0), -1);
  pair->exists = cmpi(b, INT_UNSIGNED_LT, pair->sequence, batchSize);
  MlirValue firstRow;
  pair->rowCount = readSpan(b, pair, p->cuSeqlensQ, pair->rowCount, &firstRow);
  pair->row = subi(b, pair->row, firstRow);
  if (isPresent(p->cuSeqlensKv))
    pair->keyCount = readSpan(b, pair, p->cuSeqlensKv, pair->keyCount, &pair->firstKey);
  if (u->keysAreTokens)
    pair->key = subi(b, pair->key, pair->firstKey);
}

static Pair pairOf(Generic *generic, const Unfused *u, const Problem *p) {
  Builder *b = &generic->body;
  Pair pair = {.query = pointOf(generic), .keyCount = u->keyCount};
  pair.sequence = pair.query.batch;
  pair.exists = constBool(b, true);
  pair.row = pair.query.position;
  pair.rowCount = u->rowSizes.items[u->rowSizes.count - 1];
  pair.key = indexOrZero(generic, 'j');
  pair.firstKey = constIndex(b, 0);
  if (p->layout == LAYOUT_THD)
    unpack(b, u, p, &pair);
  if (isPresent(p->qLens))
    pair.rowCount = readCount(b, pair.exists, p->qLens, VALUES(pair.sequence), pair.rowCount);
  if (isPresent(p->kvLens))
    pair.keyCount = readCount(b, pair.exists, p->kvLens, VALUES(pair.sequence), pair.keyCount);
  return pair;
}

static MlirValue countFrom(Builder *b, MlirValue origin, MlirValue own) {
  return isPresent(origin) ? addi(b, own, minBy(b, maxBy(b, origin, 0), MAX_ORIGIN)) : own;
}

/// Where the pair lies in the larger problem that `origin` speaks of.
static Coordinates inWhole(Builder *b, const Problem *p, const Pair *pair) {
  Coordinates at = {.b = countFrom(b, p->origin.b, pair->sequence)};
  at.h = countFrom(b, p->origin.h, pair->query.head);
  at.i = countFrom(b, p->origin.i, pair->row);
  at.j = countFrom(b, p->origin.j, pair->key);
  return at;
}

static MlirValue diagonalOf(Builder *b, const Problem *p, const Pair *pair, MlirValue i) {
  return p->bottomRight ? addi(b, i, subi(b, pair->keyCount, pair->rowCount)) : i;
}

static Values scoreIndices(const Builder *b, const Problem *p, const Pair *pair) {
  MlirValue head = p->queryDims.head < 0 ? NO_VALUE : pair->query.head;
  return joinValues(b, VALUES(pair->sequence, head), VALUES(pair->row, pair->key));
}

static MlirValue andAtMost(Builder *b, MlirValue holds, MlirValue x, MlirValue limit) {
  return andi(b, holds, cmpi(b, INT_LE, x, limit));
}

MlirValue clampToTable(Builder *b, MlirValue table, MlirValue *indices) {
  MlirValue zero = constIndex(b, 0), hasElements = constBool(b, true);
  for (int d = 0; d < rankOf(table); d++) {
    MlirValue last = addBy(b, buildSize(b, table, d), -1);
    indices[d] = clampi(b, indices[d], zero, last);
    hasElements = andAtMost(b, hasElements, zero, last);
  }
  return hasElements;
}

static MlirValue readClamped(Builder *b, MlirValue table, MlirValue *indices) {
  MlirValue hasElements = clampToTable(b, table, indices);
  return readElementIf(b, hasElements, table, (Values){indices, rankOf(table)});
}

/// `copies` receives what stands for each value that the region uses.
static MlirValue applyRegion(Builder *b, MlirBlock region, Values arguments, Map *copies) {
  for (int i = 0; i < arguments.count; i++)
    mapValue(copies, mlirBlockGetArgument(region, i), arguments.items[i]);
  for (MlirOperation op = mlirBlockGetFirstOperation(region);;
       op = mlirOperationGetNextInBlock(op)) {
    MlirValue *operands = ARENA_NEW(b->arena, MlirValue, operandCount(op));
    for (int i = 0; i < operandCount(op); i++) {
      MlirValue copy = lookUpValue(copies, operandOf(op, i));
      operands[i] = isPresent(copy) ? copy : operandOf(op, i);
      mapValue(copies, operandOf(op, i), operands[i]);
    }
    if (isOp(op, "attn.yield"))
      return operands[0];
    if (isSizeOfTable(op)) {
      mapValue(copies, resultOf(op, 0), buildLike(b, op, indexType(b), (Values){operands, 2}));
      continue;
    }
    if (isOp(op, "tensor.extract") || isOp(op, "memref.load")) {
      mapValue(copies, resultOf(op, 0), readClamped(b, operands[0], operands + 1));
      continue;
    }
    Values results =
        buildScoreOp(b, op, typesOf(b, resultsOf(b, op)), (Values){operands, operandCount(op)});
    for (int i = 0; i < resultCount(op); i++)
      mapValue(copies, resultOf(op, i), results.items[i]);
  }
}

MlirValue isWithinLength(Generic *generic, const Unfused *u, const Problem *p) {
  Pair pair = pairOf(generic, u, p);
  return cmpi(&generic->body, INT_LT, pair.row, pair.rowCount);
}

static MlirValue obeyMap(Builder *b, const Problem *p, Pair pair, MlirValue exists,
                         MlirValue isKept) {
  pair.row = divBy(b, pair.row, p->blockRows);
  pair.key = divBy(b, pair.key, p->blockKeys);
  MlirValue kind = readBroadcast(b, exists, p->blocks, scoreIndices(b, p, &pair));
  MlirValue mixed = constInt(b, typeOf(kind), BLOCK_MIXED), isWhole = cmpi(b, INT_GT, kind, mixed);
  return choose(b, cmpi(b, INT_EQ, kind, mixed), isKept, isWhole);
}

static MlirValue isVisible(Builder *b, const Unfused *u, const Problem *p, const Pair *pair) {
  MlirValue visible = cmpi(b, INT_LT, pair->row, pair->rowCount);
  visible = andi(b, visible, cmpi(b, INT_LT, pair->key, pair->keyCount));
  if (u->keysAreTokens)
    visible = andAtMost(b, visible, constIndex(b, 0), pair->key);
  if (isPresent(p->kvStarts)) {
    MlirValue start =
        readCount(b, pair->exists, p->kvStarts, VALUES(pair->sequence), pair->keyCount);
    visible = andAtMost(b, visible, start, pair->key);
  }
  Coordinates at = inWhole(b, p, pair);
  MlirValue ahead = subi(b, at.j, diagonalOf(b, p, pair, at.i));
  if (p->causal || p->windowRight >= 0)
    visible = andAtMost(b, visible, ahead, constIndex(b, p->causal ? 0 : p->windowRight));
  if (p->windowLeft >= 0)
    visible = andAtMost(b, visible, constIndex(b, -p->windowLeft), ahead);
  MlirValue isKept = constBool(b, true);
  if (isPresent(p->mask))
    isKept = readBroadcast(b, visible, p->mask, scoreIndices(b, p, pair));
  if (p->visible.ptr) {
    Values positions = VALUES(at.b, at.h, at.i, at.j, diagonalOf(b, p, pair, at.i));
    isKept = andi(b, isKept, applyRegion(b, p->visible, positions, &(Map){.arena = b->arena}));
  }
  return andi(b, visible, isPresent(p->blocks) ? obeyMap(b, p, *pair, visible, isKept) : isKept);
}

static MlirValue kvHeadOf(Builder *b, const Problem *p, const Pair *pair) {
  return divBy(b, pair->query.head, p->nHead / p->nKvHead);
}

static MlirValue applyFactor(Builder *b, const Problem *p, const Pair *pair, MlirValue isWanted,
                             ClauseId clause, MlirValue x) {
  MlirValue factors = clauseValue(p, factorOf(clause));
  if (!isPresent(factors) || isPerToken(factors))
    return x;
  MlirValue head = clause == CLAUSE_Q ? pair->query.head : kvHeadOf(b, p, pair);
  return mulf(b, x, readBroadcast(b, isWanted, factors, VALUES(pair->sequence, head)));
}

/// An element of q, k or v in f32, times any factor that its token has.
static MlirValue readToken(Builder *b, const Problem *p, MlirValue isWanted, ClauseId clause,
                           Point at) {
  MlirValue array = clauseValue(p, clause), factors = clauseValue(p, factorOf(clause));
  Values indices = cutIndices(b, array, indicesAt(b, dimensionsOfClause(p, clause), at));
  MlirValue x = castElement(b, readElementIf(b, isWanted, array, indices), f32Type(b));
  if (!isPerToken(factors))
    return x;
  indices = factorIndicesAt(b, factors, p->layout, array, at);
  return mulf(b, x, readElementIf(b, isWanted, factors, indices));
}

static MlirValue readCache(Builder *b, const Problem *p, const Pair *pair, MlirValue isWanted,
                           ClauseId clause) {
  MlirValue cache = clauseValue(p, (int)clause);
  Point at = {.batch = pair->sequence};
  at.feature = addBy(b, pair->query.feature, clause == CLAUSE_V ? p->firstValue : 0);
  at.head = kvHeadOf(b, p, pair);
  at.position = addi(b, pair->key, pair->firstKey);
  if (isPresent(p->blockTable)) {
    MlirValue lastPage = addBy(b, buildSize(b, cache, p->keyDims.batch), -1);
    MlirValue entry = divBy(b, pair->key, p->pageSize);
    at.batch = readCount(b, isWanted, p->blockTable, VALUES(pair->sequence, entry), lastPage);
    at.position = remBy(b, pair->key, p->pageSize);
    isWanted = andAtMost(b, isWanted, at.batch, lastPage);
  }
  return readToken(b, p, isWanted, clause, at);
}

static MlirValue readOperand(Builder *b, const Problem *p, const Pair *pair, MlirValue isWanted,
                             ClauseId clause) {
  MlirValue element = clause == CLAUSE_Q ? readToken(b, p, isWanted, clause, pair->query)
                                         : readCache(b, p, pair, isWanted, clause);
  return applyFactor(b, p, pair, isWanted, clause, element);
}

MlirValue readScaled(Generic *generic, const Unfused *u, const Problem *p, MlirValue isWanted,
                     ClauseId clause) {
  Pair pair = pairOf(generic, u, p);
  return readOperand(&generic->body, p, &pair, isWanted, clause);
}

MlirValue applyFactorOf(Generic *generic, const Unfused *u, const Problem *p, MlirValue isWanted,
                        ClauseId clause, MlirValue x) {
  Pair pair = pairOf(generic, u, p);
  return applyFactor(&generic->body, p, &pair, isWanted, clause, x);
}

static MlirValue computeDots(Builder *b, const Unfused *u, const Problem *p, MlirValue visible) {
  MlirValue zeros =
      filledTensor(b, constF32(b, 0), joinValues(b, u->rowSizes, VALUES(u->keyCount)));
  MlirValue features = emptyTensor(b, f32Type(b), VALUES(constIndex(b, p->dHead)));
  Generic g =
      beginGeneric(b, arenaFormat(b->arena, "%sd", u->scored),
                   INDEXED({visible, u->scored}, {features, "d"}), (Indexed){zeros, u->scored});
  Builder *body = &g.body;
  Pair pair = pairOf(&g, u, p);
  MlirValue q = readOperand(body, p, &pair, g.elements[0], CLAUSE_Q);
  MlirValue k = readOperand(body, p, &pair, g.elements[0], CLAUSE_K);
  return endGeneric(&g, addf(body, g.total, mulf(body, q, k)));
}

/// A score, and what its derivatives need of the way there.
typedef struct Traced {
  MlirValue score, tanh;
  Map copies;
} Traced;

static Traced scoreOf(Builder *b, const Problem *p, const Pair *pair, MlirValue dot) {
  Traced t = {.score = scaleBy(b, dot, p->scale), .copies = {.arena = b->arena}};
  if (p->softcap > 0) {
    MlirValue cap = constF32(b, p->softcap);
    t.tanh = build(b, "math.tanh", f32Type(b), VALUES(divf(b, t.score, cap)));
    t.score = mulf(b, cap, t.tanh);
  }
  if (isPresent(p->bias)) {
    MlirValue bias = readBroadcast(b, pair->exists, p->bias, scoreIndices(b, p, pair));
    t.score = addf(b, t.score, castFloat(b, bias, f32Type(b)));
  }
  Coordinates at = inWhole(b, p, pair);
  if (p->score.ptr)
    t.score = applyRegion(b, p->score,
                          VALUES(t.score, at.b, at.h, at.i, at.j, diagonalOf(b, p, pair, at.i)),
                          &t.copies);
  return t;
}

static MlirValue slopeOf(Builder *b, const Problem *p, const Pair *pair, MlirValue dot,
                         ScoreInput input) {
  Traced t = scoreOf(b, p, pair, dot);
  MlirValue slope = constF32(b, 1);
  if (p->score.ptr)
    slope = buildScoreDerivative(
        b, input.read.ptr ? resultOf(input.read, 0) : mlirBlockGetArgument(p->score, 0), &t.copies);
  if (!isPresent(slope))
    return constF32(b, 0);
  if (!input.isDot || p->softcap == 0)
    return slope;
  MlirValue negated = negf(b, t.tanh);
  return mulf(b, slope, mulAdd(b, negated, t.tanh, constF32(b, 1)));
}

static MlirValue endWithZero(Branch *branch, MlirValue ifTrue) {
  yield(&branch->then, VALUES(ifTrue));
  yield(&branch->otherwise, VALUES(constZero(&branch->otherwise, typeOf(ifTrue))));
  return resultOf(branch->op, 0);
}

MlirValue differentiateScore(Generic *generic, const Unfused *u, const Problem *p,
                             MlirValue isWanted, MlirValue dot, ScoreInput input) {
  Pair pair = pairOf(generic, u, p);
  Branch branch = beginIf(&generic->body, isWanted, TYPES(typeOf(dot)));
  return endWithZero(&branch, slopeOf(&branch.then, p, &pair, dot, input));
}

MlirValue traceScore(Generic *generic, const Unfused *u, const Problem *p, MlirValue isWanted,
                     MlirValue dot, MlirValue value) {
  Pair pair = pairOf(generic, u, p);
  Branch branch = beginIf(&generic->body, isWanted, TYPES(typeOf(value)));
  Traced t = scoreOf(&branch.then, p, &pair, dot);
  return endWithZero(&branch, lookUpValue(&t.copies, value));
}

MlirValue applyDropout(Builder *b, const Unfused *u, const Problem *p, MlirValue weights) {
  DropoutRate rate = dropoutRate(p);
  if (!rate.threshold)
    return weights;
  Generic g = beginGeneric(b, u->scored, NO_INPUTS, (Indexed){weights, u->scored});
  Builder *body = &g.body;
  Pair pair = pairOf(&g, u, p);
  Coordinates at = inWhole(body, p, &pair);
  MlirValue seed[SEED_WORD_COUNT], *parts[] = {&at.b, &at.h, &at.i, &at.j};
  for (int i = 0; i < SEED_WORD_COUNT; i++)
    seed[i] = readElement(body, p->seed, VALUES(constIndex(body, i)));
  for (int i = 0; i < COUNT_OF(parts); i++)
    *parts[i] = castInt(body, *parts[i], intType(b, 32));
  DropoutKey key = buildDropoutKey(body, (Values){seed, SEED_WORD_COUNT}, at.b, at.h);
  MlirValue isKept = buildIsKept(body, rate, key, at.i, at.j), zero = constF32(body, 0);
  return endGeneric(&g, choose(body, isKept, scaleBy(body, g.total, rate.scale), zero));
}

MlirValue computeVisible(Builder *b, const Unfused *u, const Problem *p) {
  Values sizes = joinValues(b, u->rowSizes, VALUES(u->keyCount));
  Generic g = beginGeneric(b, u->scored, NO_INPUTS,
                           (Indexed){emptyTensor(b, intType(b, 1), sizes), u->scored});
  Pair pair = pairOf(&g, u, p);
  MlirValue visible = isVisible(&g.body, u, p, &pair);
  if (p->isBlockMap && isPresent(p->bias)) {
    MlirValue bias = readBroadcast(&g.body, visible, p->bias, scoreIndices(b, p, &pair));
    visible = andi(&g.body, visible, countsAtAll(&g.body, castFloat(&g.body, bias, f32Type(b))));
  }
  return endGeneric(&g, visible);
}

UnfusedScores computeScores(Builder *b, const Unfused *u, const Problem *p) {
  MlirValue visible = computeVisible(b, u, p), dots = computeDots(b, u, p, visible);
  Generic g = beginGeneric(b, u->scored, INDEXED({visible, u->scored}), (Indexed){dots, u->scored});
  Pair pair = pairOf(&g, u, p);
  Branch branch = beginIf(&g.body, g.elements[0], TYPES(f32Type(b)));
  yield(&branch.then, VALUES(scoreOf(&branch.then, p, &pair, g.total).score));
  yield(&branch.otherwise, VALUES(constF32(&branch.otherwise, -INFINITY)));
  return (UnfusedScores){dots, endGeneric(&g, resultOf(branch.op, 0))};
}
