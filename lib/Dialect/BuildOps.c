#include "Dialect/BuildOps.h"

#include "Dialect/Kernel.h"
#include "Ir/Arithmetic.h"
#include "Ir/Record.h"
#include "mlir-c/Rewrite.h"

static MlirAttribute attributeIf(bool condition, MlirAttribute attribute) {
  return condition ? attribute : mlirAttributeGetNull();
}

static MlirAttribute countUnless(const Builder *b, int64_t count, int64_t absent) {
  return attributeIf(count != absent, intAttribute(b, 64, count));
}

static MlirAttribute floatUnless(const Builder *b, double number, double absent) {
  return attributeIf(number != absent, mlirFloatAttrDoubleGet(b->context, f32Type(b), number));
}

static MlirAttribute layoutAttribute(const Builder *b, TensorLayout layout) {
  return attributeIf(layout != LAYOUT_BHSD, intAttribute(b, 32, layout));
}

/// An op that stands in for another keeps its options and its config.
static Attribute inherited(MlirOperation op, const char *name) {
  return (Attribute){name, op.ptr ? attributeOf(op, name) : mlirAttributeGetNull()};
}

typedef struct OperandGroups {
  Values operands;
  int32_t sizes[CLAUSE_COUNT + 6]; ///< With a backward's five, and `outs`.
  int count;
} OperandGroups;

static void addGroup(const Builder *b, OperandGroups *groups, Values group) {
  int before = groups->operands.count;
  groups->operands = joinValues(b, groups->operands, group);
  groups->sizes[groups->count++] = groups->operands.count - before;
}

/// A group for each, which is empty if it is null.
static void addOptionals(const Builder *b, OperandGroups *groups, Values optionals) {
  for (int i = 0; i < optionals.count; i++)
    addGroup(b, groups, VALUES(optionals.items[i]));
}

static Attribute segmentSizes(const Builder *b, const OperandGroups *groups) {
  return (Attribute){"operandSegmentSizes", i32Array(b, groups->count, groups->sizes)};
}

static void addRegion(const Builder *b, MlirOperation op, int region, MlirBlock body) {
  MlirRegion source = mlirBlockGetParentRegion(body);
  if (!source.ptr) {
    mlirRegionAppendOwnedBlock(mlirOperationGetRegion(op, region), body);
    return;
  }
  // The C API clones a region only in front of a block.
  MlirBlock placeholder = addBlock(b, op, region, (Types){0}).block;
  MlirRewriterBase rewriter = mlirIRRewriterCreate(b->context);
  mlirRewriterBaseCloneRegionBefore(rewriter, source, placeholder);
  mlirRewriterBaseEraseBlock(rewriter, placeholder);
  mlirIRRewriterDestroy(rewriter);
}

static OperandGroups groupOperands(const Builder *b, const Problem *p, bool hasOuts) {
  const Backward *backward = &p->backward;
  OperandGroups groups = {0};
  for (int i = 0; i < CLAUSE_COUNT; i++) {
    if (p->isBackward && i == FIRST_OPTIONAL_CLAUSE) {
      addOptionals(b, &groups,
                   VALUES(backward->out, backward->lse, backward->dOut, backward->dLse));
      addGroup(b, &groups, (Values){backward->tables, backward->tableCount});
    }
    if (!p->isBlockMap || i != CLAUSE_V)
      addOptionals(b, &groups, VALUES(clauseValue(p, i)));
  }
  addGroup(b, &groups, (Values){p->outputs, hasOuts ? p->outputCount : 0});
  return groups;
}

MlirOperation buildAttention(Builder *b, const Problem *p, Types results) {
  const Backward *backward = &p->backward;
  OperandGroups groups = groupOperands(b, p, !results.count);
  bool hasDiagonal =
      p->causal || p->windowLeft >= 0 || p->windowRight >= 0 || p->score.ptr || p->visible.ptr;
  bool hasBlockSize = isPresent(mapOf(p)) &&
                      (p->blockRows != DEFAULT_BLOCK_SIZE || p->blockKeys != DEFAULT_BLOCK_SIZE);
  Attributes attributes = ATTRIBUTES(
      segmentSizes(b, &groups), {"layout", layoutAttribute(b, p->layout)},
      {"scale", floatUnless(b, p->scale, defaultScale(dimOf(p->q, rankOf(p->q) - 1)))},
      {"softcap", floatUnless(b, p->softcap, 0)},
      {"dropout", floatUnless(b, p->dropout, isPresent(p->seed) ? -1 : 0)},
      {"block_rows", attributeIf(hasBlockSize, intAttribute(b, 64, p->blockRows))},
      {"block_keys", attributeIf(hasBlockSize, intAttribute(b, 64, p->blockKeys))},
      {"v_first", attributeIf(p->slicesValues, intAttribute(b, 64, p->firstValue))},
      {"v_count", attributeIf(p->slicesValues, intAttribute(b, 64, p->dValue))},
      {"kv_layout", attributeIf(p->isVectorized, intAttribute(b, 32, 1))},
      {"causal", attributeIf(p->causal, unitAttribute(b))},
      {"align", attributeIf(hasDiagonal, intAttribute(b, 32, p->bottomRight))},
      {"window_left", countUnless(b, p->windowLeft, -1)},
      {"window_right", countUnless(b, p->windowRight, -1)},
      {"max_n_ctx_q", countUnless(b, p->maxNCtxQ, -1)}, {"split_kv", countUnless(b, p->splitKv, 0)},
      {"automatic", attributeIf(p->isPartial && p->isSplitAutomatic, unitAttribute(b))},
      {"d_bias", attributeIf(backward->givesBias, unitAttribute(b))},
      {"d_sinks", attributeIf(backward->givesSinks, unitAttribute(b))},
      {SPLIT_FOR_ATTRIBUTE, p->splitFor}, inherited(p->op, "attn.options"),
      inherited(p->op, CONFIG_ATTRIBUTE), inherited(p->op, KEY_CONFIG_ATTRIBUTE),
      inherited(p->op, BIAS_CONFIG_ATTRIBUTE), inherited(p->op, TABLE_CONFIG_ATTRIBUTE),
      inherited(p->op, DECODE_CONFIG_ATTRIBUTE), inherited(p->op, TALL_CONFIG_ATTRIBUTE),
      inherited(p->op, NARROW_CONFIG_ATTRIBUTE));
  const char *name = p->isBackward   ? "attn.attention_backward"
                     : p->isBlockMap ? "attn.block_map"
                     : p->isPartial  ? "attn.partial_attention"
                                     : "attn.attention";
  MlirOperation op = buildOp(b, (OpSpec){.name = name,
                                         .operands = groups.operands,
                                         .results = results,
                                         .attributes = attributes,
                                         .regions = p->visible.ptr ? 2 : 1});
  if (p->score.ptr)
    addRegion(b, op, 0, p->score);
  if (p->visible.ptr)
    addRegion(b, op, 1, p->visible);
  return op;
}

/// Results are dynamic exactly where q is.
static MlirType typeOfResult(const Problem *p, int result) {
  enum { MAX_RANK = 4 };
  Dimensions query = dimensionsOf(p->layout, rankOf(p->q)), own = result ? p->lseDims : query;
  const int from[] = {query.batch, query.head, query.position};
  const int to[] = {own.batch, own.head, own.position};
  int64_t shape[MAX_RANK] = {0};
  for (int i = 0; i < COUNT_OF(from); i++)
    if (from[i] >= 0)
      shape[to[i]] = dimOf(p->q, from[i]);
  shape[query.feature] = p->dValue;
  return mlirRankedTensorTypeGet(rankOf(p->q) - result, shape, elementTypeOf(p->outputs[result]),
                                 mlirAttributeGetNull());
}

MlirOperation rebuildAttention(Builder *b, const Problem *p) {
  MlirType types[MAX_OUTPUTS];
  int count = p->onMemrefs ? 0 : p->outputCount;
  for (int i = 0; i < count; i++)
    types[i] = typeOfResult(p, i);
  MlirOperation op = buildAttention(b, p, (Types){types, count});
  for (intptr_t i = 0; i < mlirOperationGetNumDiscardableAttributes(p->op); i++) {
    MlirNamedAttribute own = mlirOperationGetDiscardableAttribute(p->op, i);
    mlirOperationSetDiscardableAttributeByName(op, mlirIdentifierStr(own.name), own.attribute);
  }
  return op;
}

MlirOperation buildCombine(Builder *b, const Combination *c, Types results) {
  OperandGroups groups = {0};
  addOptionals(b, &groups, VALUES(c->outs, c->maxima, c->sums, c->sinks, c->hasKeys));
  addGroup(b, &groups, (Values){c->outputs, results.count ? 0 : c->outputCount});
  Attributes attributes =
      ATTRIBUTES(segmentSizes(b, &groups), {"layout", layoutAttribute(b, c->layout)},
                 inherited(c->op, "attn.options"), inherited(c->op, CONFIG_ATTRIBUTE));
  return buildOp(b, (OpSpec){.name = "attn.combine",
                             .operands = groups.operands,
                             .results = results,
                             .attributes = attributes});
}

MlirOperation buildPlainSoftmax(Builder *b, const PlainSoftmax *softmax, Types results) {
  OperandGroups groups = {0};
  addOptionals(b, &groups, VALUES(softmax->scores, softmax->values));
  addGroup(b, &groups, (Values){&softmax->output, !results.count});
  Attributes attributes =
      ATTRIBUTES(segmentSizes(b, &groups), inherited(softmax->op, "attn.options"),
                 inherited(softmax->op, CONFIG_ATTRIBUTE));
  return buildOp(b, (OpSpec){.name = "attn.softmax",
                             .operands = groups.operands,
                             .results = results,
                             .attributes = attributes});
}

MlirValue buildLoadTile(Builder *b, MlirType type, MlirValue memref, Values places) {
  return build(b, "attn.load_tile", type, joinValues(b, VALUES(memref), places));
}

void buildStoreTile(Builder *b, MlirValue value, MlirValue memref, Values places) {
  buildAtomicTile(b, NOT_ATOMIC, value, memref, places);
}

void buildAtomicTile(Builder *b, Atomic atomic, MlirValue value, MlirValue memref, Values places) {
  MlirAttribute kind = atomic ? intAttribute(b, 32, atomic) : mlirAttributeGetNull();
  buildOp(b, (OpSpec){.name = "attn.store_tile",
                      .operands = joinValues(b, VALUES(value, memref), places),
                      .attributes = ATTRIBUTES({"atomic", kind})});
}

MlirValue buildSize(Builder *b, MlirValue array, int dimension) {
  if (dimOf(array, dimension) != DYNAMIC)
    return constIndex(b, dimOf(array, dimension));
  const char *name = mlirTypeIsAMemRef(typeOf(array)) ? "memref.dim" : "tensor.dim";
  return build(b, name, indexType(b), VALUES(array, constIndex(b, dimension)));
}

MlirValue buildKeyCount(Builder *host, const Problem *problem) {
  ProblemSizes sizes = buildSizes(host, problem);
  return isPresent(problem->blockTable) ? mulBy(host, sizes.maxPages, problem->pageSize)
                                        : sizes.nCtxKv;
}

MlirValue buildMapSize(Builder *host, const Problem *problem, Quantity quantity) {
  if (quantity == KEY_BLOCKS)
    return ceilDivBy(host, buildKeyCount(host, problem), problem->blockKeys);
  if (quantity == ROW_BLOCKS)
    return ceilDivBy(host, buildSizes(host, problem).nCtxQ, problem->blockRows);
  if (quantity == BATCH_SIZE)
    return buildSizes(host, problem).batchSize;
  return constIndex(host, quantity == N_HEAD ? problem->nHead : 1);
}

MlirValue buildOutputSize(Builder *b, MlirOperation op, int output, int dimension) {
  if (isPlainSoftmax(op)) {
    PlainSoftmax softmax = readPlainSoftmax(op);
    return buildSize(b, outputSizeSource(&softmax, dimension), dimension);
  }
  if (isCombine(op))
    return buildSize(b, operandOf(op, output), dimension + 1);
  Problem p = readProblem(op);
  if (p.isBlockMap)
    return buildMapSize(b, &p, quantityOf(&p, CLAUSE_BLOCKS, dimension));
  if (p.isBackward)
    return buildSize(b, differentiatedValue(&p, output), dimension);
  if (p.isPartial && dimension == 0)
    return constIndex(b, p.splitKv);
  dimension -= p.isPartial;
  if (output == 0)
    return dimension == p.queryDims.feature ? constIndex(b, p.dValue)
                                            : buildSize(b, p.q, dimension);
  if (dimension == p.lseDims.head)
    return constIndex(b, p.nHead);
  return buildSize(b, p.q, dimension == p.lseDims.batch ? p.queryDims.batch : p.queryDims.position);
}

Values buildDynamicSizes(Builder *b, MlirOperation op, int result) {
  Values sizes = NO_VALUES;
  for (int d = 0; d < rankOf(resultOf(op, result)); d++)
    if (dimOf(resultOf(op, result), d) == DYNAMIC)
      sizes = joinValues(b, sizes, VALUES(buildOutputSize(b, op, result, d)));
  return sizes;
}

ProblemSizes buildSizes(Builder *host, const Problem *problem) {
  ProblemSizes sizes = {0};
  if (problem->batchSize != DYNAMIC)
    sizes.batchSize = constIndex(host, problem->batchSize);
  else if (problem->layout == LAYOUT_THD)
    sizes.batchSize = addBy(host, buildSize(host, problem->cuSeqlensQ, 0), -1);
  else
    sizes.batchSize = buildSize(host, problem->q, problem->queryDims.batch);
  sizes.nCtxQ = problem->nCtxQ != DYNAMIC
                    ? constIndex(host, problem->nCtxQ)
                    : buildSize(host, problem->q, problem->queryDims.position);
  if (isPresent(problem->blockTable)) {
    sizes.pageCount = buildSize(host, problem->k, problem->keyDims.batch);
    sizes.maxPages = buildSize(host, problem->blockTable, 1);
  } else {
    sizes.nCtxKv = problem->nCtxKv != DYNAMIC
                       ? constIndex(host, problem->nCtxKv)
                       : buildSize(host, problem->k, problem->keyDims.position);
  }
  return sizes;
}

MlirValue sliceColumns(Builder *b, MlirValue tile, int first, int count) {
  if (columnsOf(tile) <= count)
    return tile;
  return buildWith(b, "vector.extract_strided_slice",
                   tileType(elementTypeOf(tile), rowsOf(tile), count), VALUES(tile),
                   ATTRIBUTES({"offsets", intList(b, 2, (int[]){0, first})},
                              {"sizes", intList(b, 2, (int[]){rowsOf(tile), count})},
                              {"strides", intList(b, 2, (int[]){1, 1})}));
}
