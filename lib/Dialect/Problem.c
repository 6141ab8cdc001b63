#include "Dialect/Problem.h"

#include "Dialect/Cache.h"
#include "Ir/Ir.h"
#include "Support/Numbers.h"

#include <math.h>

bool isAttention(MlirOperation op) {
  return isOp(op, "attn.attention") || isOp(op, "attn.partial_attention") ||
         isAttentionBackward(op) || isBlockMap(op);
}

bool isBlockMap(MlirOperation op) { return isOp(op, "attn.block_map"); }

bool isAttentionBackward(MlirOperation op) { return isOp(op, "attn.attention_backward"); }

bool isCombine(MlirOperation op) { return isOp(op, "attn.combine"); }

bool isPlainSoftmax(MlirOperation op) { return isOp(op, "attn.softmax"); }

bool isAppend(MlirOperation op) { return isOp(op, "attn.append_kv"); }

bool isAttentionOp(MlirOperation op) {
  return isAttention(op) || isCombine(op) || isPlainSoftmax(op) || isAppend(op);
}

double defaultScale(int64_t dHead) { return (float)(1 / sqrt((double)dHead)); }

/// Walks the operands, a group at a time.
typedef struct OperandReader {
  MlirOperation op;
  int group, operand;
} OperandReader;

static int nextGroupSize(OperandReader *reader) {
  return mlirDenseI32ArrayGetElement(attributeOf(reader->op, "operandSegmentSizes"),
                                     reader->group++);
}

static MlirValue nextOptional(OperandReader *reader) {
  return nextGroupSize(reader) ? operandOf(reader->op, reader->operand++) : NO_VALUE;
}

/// The remaining operands are `outs`, which are the outputs unless there are results.
static int readOutputs(const OperandReader *reader, MlirValue *outputs) {
  int outs = operandCount(reader->op) - reader->operand;
  for (int i = 0; i < outs; i++)
    outputs[i] = operandOf(reader->op, reader->operand + i);
  for (int i = 0; i < resultCount(reader->op); i++)
    outputs[i] = resultOf(reader->op, i);
  return (int)maxOf(outs, resultCount(reader->op));
}

static int64_t integerOr(MlirOperation op, const char *name, int64_t absent) {
  MlirAttribute attribute = attributeOf(op, name);
  return attribute.ptr ? mlirIntegerAttrGetValueInt(attribute) : absent;
}

static double floatOr(MlirOperation op, const char *name, double absent) {
  MlirAttribute attribute = attributeOf(op, name);
  return attribute.ptr ? mlirFloatAttrGetValueDouble(attribute) : absent;
}

Dimensions dimensionsOf(TensorLayout layout, int rank) {
  if (rank == 4)
    return layout == LAYOUT_BHSD ? (Dimensions){0, 1, 2, 3} : (Dimensions){0, 2, 1, 3};
  return layout == LAYOUT_THD ? (Dimensions){-1, 1, 0, 2} : (Dimensions){0, -1, 1, 2};
}

static Dimensions lseDimensionsOf(TensorLayout layout, int outRank) {
  if (outRank == 4)
    return (Dimensions){0, 1, 2, -1};
  return layout == LAYOUT_THD ? (Dimensions){-1, 0, 1, -1} : (Dimensions){0, -1, 1, -1};
}

static void readPages(Problem *p) {
  p->pageCount = dimOf(p->k, p->keyDims.batch);
  p->pageSize = dimOf(p->k, p->keyDims.position);
  p->maxPages = dimOf(p->blockTable, 1);
  // The verifier calls this too, before it has held the sizes to their limits.
  if (p->maxPages == DYNAMIC || p->pageSize == DYNAMIC)
    p->nCtxKv = DYNAMIC;
  else if (__builtin_mul_overflow(p->maxPages, p->pageSize, &p->nCtxKv))
    p->nCtxKv = INT64_MAX;
}

static void readSizes(Problem *p) {
  p->queryDims = dimensionsOf(p->layout, rankOf(p->q));
  p->keyDims = cacheDimensions(p->layout, p->k, false);
  p->valueDims = cacheDimensions(p->layout, p->v, !p->isBlockMap);
  p->lseDims = lseDimensionsOf(p->layout, rankOf(p->q));
  if (p->layout == LAYOUT_THD) {
    int64_t offsets = dimOf(p->cuSeqlensQ, 0);
    p->batchSize = offsets == DYNAMIC ? DYNAMIC : offsets - 1;
  } else {
    p->batchSize = dimOf(p->q, p->queryDims.batch);
  }
  p->nHead = cacheSize(p->q, p->queryDims.head);
  p->nKvHead = cacheSize(p->k, p->keyDims.head);
  p->nCtxQ = dimOf(p->q, p->queryDims.position);
  p->nCtxKv = dimOf(p->k, p->keyDims.position);
  p->dHead = dimOf(p->q, p->queryDims.feature);
  p->dValue = integerOr(p->op, "v_count", cacheSize(p->v, p->valueDims.feature));
  if (isPresent(p->blockTable))
    readPages(p);
}

static Backward readBackward(OperandReader *reader) {
  Backward backward = {.givesBias = hasAttribute(reader->op, "d_bias"),
                       .givesSinks = hasAttribute(reader->op, "d_sinks")};
  backward.out = nextOptional(reader);
  backward.lse = nextOptional(reader);
  backward.dOut = nextOptional(reader);
  backward.dLse = nextOptional(reader);
  backward.tableCount = nextGroupSize(reader);
  for (int i = 0; i < backward.tableCount; i++)
    backward.tables[i] = operandOf(reader->op, reader->operand++);
  return backward;
}

int countTableGradients(MlirOperation backward) {
  enum { GROUP = FIRST_OPTIONAL_CLAUSE + 4 };
  return nextGroupSize(&(OperandReader){backward, .group = GROUP});
}

Problem readClauses(MlirOperation op) {
  Problem p = {.op = op,
               .onMemrefs = resultCount(op) == 0,
               .isPartial = isOp(op, "attn.partial_attention"),
               .isBackward = isAttentionBackward(op),
               .isSplitAutomatic = hasAttribute(op, "automatic"),
               .splitFor = attributeOf(op, SPLIT_FOR_ATTRIBUTE),
               .score = bodyOf(op, 0),
               .visible = mlirOperationGetNumRegions(op) > 1 ? bodyOf(op, 1) : (MlirBlock){0},
               .blockRows = integerOr(op, "block_rows", DEFAULT_BLOCK_SIZE),
               .blockKeys = integerOr(op, "block_keys", DEFAULT_BLOCK_SIZE),
               .isBlockMap = isBlockMap(op),
               .isVectorized = hasAttribute(op, "kv_layout"),
               .slicesValues = hasAttribute(op, "v_count"),
               .firstValue = integerOr(op, "v_first", 0),
               .layout = (TensorLayout)integerOr(op, "layout", LAYOUT_BHSD),
               .softcap = floatOr(op, "softcap", 0),
               .dropout = floatOr(op, "dropout", 0),
               .causal = hasAttribute(op, "causal"),
               .bottomRight = integerOr(op, "align", 0) == 1,
               .windowLeft = integerOr(op, "window_left", -1),
               .windowRight = integerOr(op, "window_right", -1),
               .maxNCtxQ = integerOr(op, "max_n_ctx_q", -1),
               .splitKv = integerOr(op, "split_kv", 0)};
  OperandReader reader = {.op = op};
  for (int i = 0; i < CLAUSE_COUNT; i++) {
    if (p.isBackward && i == FIRST_OPTIONAL_CLAUSE)
      p.backward = readBackward(&reader);
    setClause(&p, i, p.isBlockMap && i == CLAUSE_V ? p.k : nextOptional(&reader));
  }
  p.outputCount = readOutputs(&reader, p.outputs);
  return p;
}

Problem readProblem(MlirOperation op) {
  Problem p = readClauses(op);
  readSizes(&p);
  p.scale = floatOr(op, "scale", defaultScale(p.dHead));
  return p;
}

ClauseId differentiatedClause(const Problem *problem, int output) {
  if (output < FIRST_OPTIONAL_CLAUSE)
    return (ClauseId)output;
  return output == FIRST_OPTIONAL_CLAUSE && problem->backward.givesBias ? CLAUSE_BIAS
                                                                        : CLAUSE_SINKS;
}

DropoutRate dropoutRate(const Problem *problem) {
  enum { STEPS = 1 << 16 };
  double dropped = round(problem->dropout * STEPS);
  // No threshold is above every draw, so a rate of 1 drops the last weights by their scale.
  return (DropoutRate){(uint32_t)fmin(dropped, STEPS - 1) << 16,
                       dropped < STEPS ? (float)(STEPS / (STEPS - dropped)) : 0};
}

MlirValue differentiatedValue(const Problem *problem, int output) {
  int table = output - firstTableGradient(problem);
  return table >= 0 ? problem->backward.tables[table]
                    : clauseValue(problem, differentiatedClause(problem, output));
}

bool isSizeOfTable(MlirOperation op) { return isOp(op, "tensor.dim") || isOp(op, "memref.dim"); }

bool readsTable(MlirOperation op, MlirValue table) {
  return (isOp(op, "tensor.extract") || isOp(op, "memref.load")) &&
         isSame(underCasts(operandOf(op, 0)), underCasts(table));
}

MlirValue gradientOf(const Problem *problem, ClauseId clause) {
  for (int i = 0; i < firstTableGradient(problem); i++)
    if (differentiatedClause(problem, i) == clause)
      return problem->outputs[i];
  return NO_VALUE;
}

const char *outputName(const Problem *problem, int output) {
  static const char *const forward[2][3] = {{"out", "lse"}, {"outs", "maxima", "sums"}};
  static const char *const gradients[CLAUSE_COUNT] = {[CLAUSE_Q] = "dq",
                                                      [CLAUSE_K] = "dk",
                                                      [CLAUSE_V] = "dv",
                                                      [CLAUSE_BIAS] = "d_bias",
                                                      [CLAUSE_SINKS] = "d_sinks"};
  static const char *const tables[MAX_TABLE_GRADIENTS] = {"d_table0", "d_table1", "d_table2",
                                                          "d_table3", "d_table4", "d_table5",
                                                          "d_table6", "d_table7"};
  if (problem->isBlockMap)
    return "map";
  if (output >= firstTableGradient(problem))
    return tables[output - firstTableGradient(problem)];
  return problem->isBackward ? gradients[differentiatedClause(problem, output)]
                             : forward[problem->isPartial][output];
}

MlirType weightTypeOf(const Problem *problem) {
  MlirType type = elementTypeOf(problem->dHead ? problem->q : problem->v);
  if (!mlirTypeIsAInteger(type))
    return type;
  // Each of these holds every i8, and f16 every fp8 too.
  type = elementTypeOf(problem->v);
  return bitsOf(type) > 8 ? type : mlirF16TypeGet(mlirTypeGetContext(type));
}

static ClauseShape shapeOfTokenFactors(const Problem *problem, ClauseId tensor) {
  Dimensions dims = factorDimensions(problem->layout, clauseValue(problem, tensor));
  bool isQuery = tensor == CLAUSE_Q, isPaged = !isQuery && isPresent(problem->blockTable);
  ClauseShape shape = {.rank = TOKEN_FACTOR_RANK};
  if (dims.batch >= 0)
    shape.quantities[dims.batch] = isPaged ? PAGES : BATCH_SIZE;
  if (dims.head >= 0)
    shape.quantities[dims.head] = isQuery ? N_HEAD : N_KV_HEAD;
  shape.quantities[dims.position] = isQuery ? N_CTX_Q : isPaged ? PAGE_SIZE : N_CTX_KV;
  return shape;
}

static Quantity quantityOfTensor(const Problem *problem, ClauseId tensor, int dimension) {
  Dimensions dims = dimensionsOfClause(problem, tensor);
  bool isQuery = tensor == CLAUSE_Q, isPaged = !isQuery && isPresent(problem->blockTable);
  if (dimension == dims.batch)
    return isPaged ? PAGES : BATCH_SIZE;
  if (dimension == dims.head)
    return isQuery ? N_HEAD : N_KV_HEAD;
  return dimension != dims.position ? NO_QUANTITY
         : isQuery                  ? N_CTX_Q
         : isPaged                  ? PAGE_SIZE
                                    : N_CTX_KV;
}

Quantity quantityOf(const Problem *problem, ClauseId clause, int dimension) {
  if (clause < FIRST_OPTIONAL_CLAUSE)
    return quantityOfTensor(problem, clause, dimension);
  MlirValue value = clause == CLAUSE_BLOCKS ? mapOf(problem) : clauseValue(problem, clause);
  ClauseShape shape = isFactor(clause) && isPerToken(value)
                          ? shapeOfTokenFactors(problem, tensorOf(clause))
                          : shapeOfClause(clause, hasHeads(problem));
  Quantity quantity = shape.quantities[dimension + shape.rank - rankOf(value)];
  bool mayRepeat =
      operandClauses[clause].broadcasts && quantity != ROW_BLOCKS && quantity != KEY_BLOCKS;
  return mayRepeat && dimOf(value, dimension) == 1 ? NO_QUANTITY : quantity;
}

int dimensionCounting(const Problem *problem, ClauseId clause, Quantity quantity) {
  MlirValue value = clause == CLAUSE_BLOCKS ? mapOf(problem) : clauseValue(problem, clause);
  int dimension = isPresent(value) ? rankOf(value) - 1 : -1;
  while (dimension >= 0 && quantityOf(problem, clause, dimension) != quantity)
    dimension--;
  return dimension;
}

bool hidingVariesWith(const Problem *problem, Quantity batchOrHead) {
  static const ClauseId hiding[] = {CLAUSE_MASK, CLAUSE_BIAS, CLAUSE_Q_LENS, CLAUSE_KV_LENS,
                                    CLAUSE_KV_STARTS};
  if ((batchOrHead == N_HEAD ? problem->nHead : problem->batchSize) == 1)
    return false;
  for (int i = 0; i < COUNT_OF(hiding); i++)
    if (dimensionCounting(problem, hiding[i], batchOrHead) >= 0)
      return true;
  return problem->visible.ptr &&
         isUsed(mlirBlockGetArgument(problem->visible, batchOrHead == N_HEAD));
}

const char *userOfDiagonal(const Problem *p) {
  if (p->causal)
    return "causal";
  if (p->windowLeft >= 0 || p->windowRight >= 0)
    return p->windowLeft >= 0 ? "window_left" : "window_right";
  if (p->visible.ptr && isUsed(mlirBlockGetArgument(p->visible, 4)))
    return "a visible region that uses %p";
  return p->score.ptr && isUsed(mlirBlockGetArgument(p->score, 5)) ? "a score that uses %p" : NULL;
}

Combination readCombination(MlirOperation op) {
  Combination c = {.op = op,
                   .onMemrefs = resultCount(op) == 0,
                   .layout = (TensorLayout)integerOr(op, "layout", LAYOUT_BHSD)};
  OperandReader reader = {.op = op};
  c.outs = nextOptional(&reader);
  c.maxima = nextOptional(&reader);
  c.sums = nextOptional(&reader);
  c.sinks = nextOptional(&reader);
  c.hasKeys = nextOptional(&reader);
  c.outputCount = readOutputs(&reader, c.outputs);
  c.outDims = dimensionsOf(c.layout, rankOf(c.outs) - 1);
  c.lseDims = lseDimensionsOf(c.layout, rankOf(c.outs) - 1);
  return c;
}

PlainSoftmax readPlainSoftmax(MlirOperation op) {
  PlainSoftmax softmax = {.op = op};
  OperandReader reader = {.op = op};
  softmax.scores = nextOptional(&reader);
  softmax.values = nextOptional(&reader);
  readOutputs(&reader, &softmax.output);
  return softmax;
}

/// With a list of slots the new rows are packed, whatever the cache's layout.
static Dimensions newRowDimensions(const Append *append) {
  int rank = rankOf(append->parts[0].rows);
  if (rankOf(append->slots) > 1)
    return dimensionsOf(append->layout, rank);
  return rank > 2 ? dimensionsOf(LAYOUT_THD, rank) : (Dimensions){-1, -1, 0, 1};
}

Append readAppend(MlirOperation op) {
  Append a = {.op = op,
              .parts = {{.name = "k"}, {.name = "v"}},
              .layout = (TensorLayout)integerOr(op, "layout", LAYOUT_BHSD)};
  OperandReader reader = {.op = op};
  a.parts[0].rows = nextOptional(&reader);
  a.parts[1].rows = nextOptional(&reader);
  a.slots = nextOptional(&reader);
  a.parts[0].scale = nextOptional(&reader);
  a.parts[1].scale = nextOptional(&reader);
  a.outputCount = readOutputs(&reader, a.outputs);
  a.partCount = 1 + isPresent(a.parts[1].rows);
  a.computesScales = a.outputCount > a.partCount;
  for (int i = 0; i < a.partCount; i++) {
    a.parts[i].cache = a.outputs[i];
    a.parts[i].cacheDims = cacheDimensions(a.layout, a.outputs[i], i == 1);
    if (a.computesScales)
      a.parts[i].scale = a.outputs[a.partCount + i];
  }
  a.rowDims = newRowDimensions(&a);
  a.slotDims = (Dimensions){rankOf(a.slots) - 2, -1, rankOf(a.slots) - 1, -1};
  return a;
}

MlirValue outputSizeSource(const PlainSoftmax *softmax, int dimension) {
  bool isFeature = isPresent(softmax->values) && dimension == rankOf(softmax->scores) - 1;
  return isFeature ? softmax->values : softmax->scores;
}

/// A softmax with values is an attention with no features in q and k, and its scores as the bias.
static Problem softmaxAsAttention(const PlainSoftmax *softmax) {
  MlirValue scores = softmax->scores;
  int rank = rankOf(scores);
  Dimensions dims = {rank > 2 ? 0 : -1, rank > 3 ? 1 : -1, rank - 2, rank - 1};
  int64_t heads = dims.head < 0 ? 1 : dimOf(scores, dims.head);
  // Nothing is read from q and k, which have no features. They give only their sizes.
  return (Problem){.op = softmax->op,
                   .q = scores,
                   .k = softmax->values,
                   .v = softmax->values,
                   .bias = scores,
                   .outputs = {softmax->output},
                   .outputCount = 1,
                   .queryDims = dims,
                   .keyDims = dims,
                   .valueDims = dims,
                   .batchSize = dims.batch < 0 ? 1 : dimOf(scores, dims.batch),
                   .nCtxQ = dimOf(scores, rank - 2),
                   .nCtxKv = dimOf(scores, rank - 1),
                   .nHead = heads,
                   .nKvHead = heads,
                   .dValue = dimOf(softmax->values, rank - 1),
                   .scale = 1,
                   .windowLeft = -1,
                   .windowRight = -1,
                   .maxNCtxQ = -1};
}

bool hasProducts(MlirOperation op) {
  return isPlainSoftmax(op) ? isPresent(readPlainSoftmax(op).values)
                            : isAttention(op) && !isBlockMap(op);
}

Problem problemOf(MlirOperation op) {
  if (!isPlainSoftmax(op))
    return readProblem(op);
  PlainSoftmax softmax = readPlainSoftmax(op);
  return softmaxAsAttention(&softmax);
}
