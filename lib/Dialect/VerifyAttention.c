// The rules of attn.attention and of its partial and backward forms, in the order of their checks.
#include "Dialect/Cache.h"
#include "Dialect/Verify.h"
#include "Support/Numbers.h"

#include <inttypes.h>
#include <math.h>

// Which clauses go together

static bool verifyAbsent(const Verifier *v, bool isGiven, const char *name, const char *reason) {
  return !isGiven || opError(v->op, "%s %s", name, reason);
}

static bool verifyCompanions(const Verifier *v, const Problem *p, const Clause *clause) {
  if (clause->needs && !isPresent(clauseValue(p, clause->needs)))
    return opError(v->op, "%s needs %s", clause->name, operandClauses[clause->needs].name);
  if (p->layout != LAYOUT_THD && clause->packing == ONLY_PACKED)
    return opError(v->op, "%s needs layout(thd)", clause->name);
  if (clause->excludes && isPresent(clauseValue(p, clause->excludes)))
    return opError(v->op, "%s does not combine with %s: %s", clause->name,
                   operandClauses[clause->excludes].name, clause->whyExcluded);
  return verifyAbsent(v, p->layout == LAYOUT_THD && clause->packing == NEVER_PACKED, clause->name,
                      "does not combine with layout(thd)");
}

static bool verifyBackwardClauses(const Verifier *v, const Problem *p) {
  const Backward *given = &p->backward;
  if (!isPresent(given->out) || !isPresent(given->lse) || !isPresent(given->dOut))
    return opError(v->op, "needs the forward's out(...) and lse(...), and d_out(...)");
  return verifyAbsent(v, isPresent(p->blockTable), "block_table",
                      "is refused: a paged cache has no gradient") &&
         verifyAbsent(v, bitsOf(elementTypeOf(p->k)) == 8,
                      isFp8(elementTypeOf(p->k)) ? "fp8" : "i8",
                      "is refused: 8-bit inputs have no gradient") &&
         verifyAbsent(v, isPerToken(p->qScale) || isPerToken(p->kScale) || isPerToken(p->vScale),
                      "a factor for each token", "is for the forward alone") &&
         verifyAbsent(v, hasAttribute(v->op, "split_kv") || p->splitFor.ptr, "split_kv",
                      "is for the forward alone") &&
         verifyAbsent(v, given->givesBias && !isPresent(p->bias), "d_bias", "needs bias") &&
         verifyAbsent(v, given->givesSinks && !isPresent(p->sinks), "d_sinks", "needs sinks");
}

static bool verifyMapClauses(const Verifier *v, const Problem *p) {
  static const char reason[] = "is refused: a block map takes only what hides scores";
  static const ClauseId operands[] = {CLAUSE_SINKS,   CLAUSE_Q_SCALE, CLAUSE_K_SCALE,
                                      CLAUSE_V_SCALE, CLAUSE_SEED,    CLAUSE_BLOCKS};
  static const char *const attributes[] = {"scale", "softcap", "split_kv", "dropout"};
  for (int i = 0; i < COUNT_OF(operands); i++)
    if (!verifyAbsent(v, isPresent(clauseValue(p, (int)operands[i])),
                      operandClauses[operands[i]].name, reason))
      return false;
  for (int i = 0; i < COUNT_OF(attributes); i++)
    if (!verifyAbsent(v, hasAttribute(v->op, attributes[i]), attributes[i], reason))
      return false;
  return verifyAbsent(v, p->score.ptr, "score", reason) &&
         verifyAbsent(v, p->layout == LAYOUT_THD, "layout(thd)", "has no block map");
}

static bool verifyClauses(const Verifier *v, const Problem *p) {
  if (p->isBlockMap && !verifyMapClauses(v, p))
    return false;
  if (p->isVectorized && !isPresent(p->blockTable))
    return opError(v->op, "kv_layout(vectorized) needs block_table");
  if (mlirOperationGetNumRegions(v->op) > 2)
    return opError(v->op, "has more than one visible region");
  if (hasAttribute(v->op, "block_rows") && !isPresent(mapOf(p)))
    return opError(v->op, "block_size needs blocks");
  if (hasAttribute(v->op, "block_rows") != hasAttribute(v->op, "block_keys"))
    return opError(v->op, "needs both block_rows and block_keys, or neither");
  if (hasAttribute(v->op, "v_first") != p->slicesValues)
    return opError(v->op, "needs both v_first and v_count, or neither");
  if (p->slicesValues && (p->isBackward || p->isBlockMap))
    return opError(v->op, "v_slice is for the forward alone");
  if (p->isBackward && !verifyBackwardClauses(v, p))
    return false;
  if (p->isPartial && !hasAttribute(v->op, "split_kv"))
    return opError(v->op, "needs split_kv");
  if (p->splitFor.ptr && (!mlirAttributeIsAString(p->splitFor) || hasAttribute(v->op, "split_kv")))
    return opError(v->op, SPLIT_FOR_ATTRIBUTE " must name a chip, and excludes split_kv");
  if (p->isPartial && isPresent(p->sinks))
    return opError(v->op, "sinks belongs on attn.combine, which counts it once");
  if (hasAttribute(v->op, "dropout") != isPresent(p->seed))
    return opError(v->op, isPresent(p->seed) ? "seed needs dropout" : "dropout needs seed");
  if (p->layout == LAYOUT_THD && !isPresent(p->cuSeqlensQ))
    return opError(v->op, "layout(thd) needs cu_seqlens_q");
  if (p->layout == LAYOUT_THD && !isPresent(p->cuSeqlensKv) && !isPresent(p->blockTable))
    return opError(v->op, "layout(thd) needs cu_seqlens_kv, or block_table and kv_lens");
  for (int i = 0; i < CLAUSE_COUNT; i++)
    if (isPresent(clauseValue(p, i)) && !verifyCompanions(v, p, &operandClauses[i]))
      return false;
  return verifyAbsent(v, p->layout != LAYOUT_THD && hasAttribute(v->op, "max_n_ctx_q"),
                      "max_n_ctx_q", "needs layout(thd)");
}

// Attributes

static bool verifyWindow(const Verifier *v, const char *name, int64_t keys) {
  return keys >= 0 || !hasAttribute(v->op, name) ||
         opError(v->op, "%s (%" PRId64 ") is negative; for no limit, leave the clause out", name,
                 keys);
}

static bool verifyCount(const Verifier *v, const char *name, int64_t count, int64_t most,
                        const char *hint) {
  return (count >= 1 && count <= most) || !hasAttribute(v->op, name) ||
         opError(v->op, "%s (%" PRId64 ") is outside the limits, 1 to %" PRId64 "; %s", name, count,
                 most, hint);
}

/// Kernels clamp one that is not a constant.
static bool verifyOrigin(const Verifier *v, const Problem *p) {
  for (int id = CLAUSE_ORIGIN_B; hasOrigin(p) && id <= CLAUSE_ORIGIN_J; id++) {
    Size origin = {.name = operandClauses[id].name};
    if (matchInteger(clauseValue(p, id), &origin.value) && !verifyRange(v, origin, 0, MAX_ORIGIN))
      return false;
  }
  return true;
}

static bool verifyAttributes(const Verifier *v, const Problem *p) {
  if (!isfinite(p->scale) && hasAttribute(v->op, "scale"))
    return opError(v->op, "scale (%g) is not a finite f32", p->scale);
  if (!(p->softcap > 0 && isfinite(p->softcap)) && hasAttribute(v->op, "softcap"))
    return opError(v->op,
                   "softcap (%g) is not a finite f32 above 0; for no cap, leave the clause out",
                   p->softcap);
  if (!(p->dropout >= 0 && p->dropout <= 1))
    return opError(v->op, "dropout (%g) is outside the limits, 0 to 1", p->dropout);
  return verifyRange(v, (Size){"block_size", "", minOf(p->blockRows, p->blockKeys)}, 1,
                     MAX_LENGTH) &&
         verifyRange(v, (Size){"block_size", "", maxOf(p->blockRows, p->blockKeys)}, 1,
                     MAX_LENGTH) &&
         verifyOrigin(v, p) && verifyWindow(v, "window_left", p->windowLeft) &&
         verifyWindow(v, "window_right", p->windowRight) &&
         verifyCount(v, "split_kv", p->splitKv, MAX_SPLITS,
                     "to let the compiler choose, leave the clause out") &&
         verifyCount(v, "max_n_ctx_q", p->maxNCtxQ, MAX_LENGTH,
                     "for no bound, leave the clause out");
}

// Types and ranks

static bool verifyInputTypes(const Verifier *v, const Problem *p) {
  MlirType query = elementTypeOf(p->q), key = elementTypeOf(p->k), value = elementTypeOf(p->v);
  if (mlirTypeIsAInteger(query))
    return mlirTypeEqual(query, key) ||
           opError(v->op, "q is i8, so k must be too, and not %s", typeText(v->arena, key));
  if (!mlirTypeEqual(key, value))
    return opError(v->op, "element type of v (%s) differs from that of k (%s)",
                   typeText(v->arena, value), typeText(v->arena, key));
  return mlirTypeEqual(query, key) || (bitsOf(key) == 8 && bitsOf(query) > 8) ||
         opError(v->op,
                 "element type of k (%s) differs from that of q (%s); only an 8-bit k and v under "
                 "a wider q may",
                 typeText(v->arena, key), typeText(v->arena, query));
}

static bool verifyClauseTypes(const Verifier *v, const Problem *p) {
  if (isPresent(p->mask) && mlirTypeIsAFloat(elementTypeOf(p->mask)))
    return opError(v->op, "mask has element type %s, expected i1; an additive mask is a bias",
                   typeText(v->arena, elementTypeOf(p->mask)));
  for (int i = 0; i < CLAUSE_COUNT; i++)
    if (!verifyArray(v, operandClauses[i].name, clauseValue(p, i), operandClauses[i].elements))
      return false;
  return true;
}

static bool verifyRank(const Verifier *v, const char *name, MlirValue array, int rank,
                       const char *reason) {
  return !isPresent(array) || rankOf(array) == rank ||
         opError(v->op, "%s has rank %d, expected %d: %s", name, rankOf(array), rank, reason);
}

/// Those that `readProblem` relies on.
static bool verifyRanks(const Verifier *v, const Problem *p) {
  static const char *const layouts[] = {
      "layout(bhsd) is [batch_size, n_head, n_ctx, d_head], or [batch, n_ctx, d_head]",
      "layout(bshd) is [batch_size, n_ctx, n_head, d_head]",
      "layout(thd) is [tokens, n_head, d_head]"};
  bool isPacked = p->layout == LAYOUT_THD;
  int rank = isPacked || (p->layout == LAYOUT_BHSD && rankOf(p->q) == 3) ? 3 : 4;
  bool isCache = isPacked && isPresent(p->blockTable);
  const char *reason = isCache ? "[pages, page_size, n_kv_head, d_head]" : "that of q";
  return verifyRank(v, "q", p->q, rank, layouts[p->layout]) &&
         (p->isVectorized ? verifyVectorized(v, "k", p->k, false) &&
                                verifyVectorized(v, "v", p->v, !p->isBlockMap)
                          : verifyRank(v, "k", p->k, isCache ? 4 : rank, reason) &&
                                verifyRank(v, "v", p->v, isCache ? 4 : rank, reason)) &&
         verifyRank(v, "cu_seqlens_q", p->cuSeqlensQ, 1, "[batch_size + 1]") &&
         verifyRank(v, "block_table", p->blockTable, 2, "[batch_size, max_pages]");
}

// Sizes

typedef struct Sizes {
  Size splits, batch, nHead, nKvHead, nCtxQ, nCtxKv, dHead, dValue, pages, pageSize, maxPages;
} Sizes;

static Sizes sizesOf(const Problem *p) {
  bool isPaged = isPresent(p->blockTable);
  return (Sizes){
      .splits = {"the split count", "split_kv", p->splitKv},
      .batch = {"batch_size", p->layout == LAYOUT_THD ? "cu_seqlens_q" : "q", p->batchSize},
      .nHead = {"n_head", "q", p->nHead},
      .nKvHead = {"n_kv_head", "k", p->nKvHead},
      .nCtxQ = {"n_ctx_q", "q", p->nCtxQ},
      .nCtxKv = {"n_ctx_kv", isPaged ? "the paged cache" : "k", p->nCtxKv},
      .dHead = {"d_head", "q", p->dHead},
      .dValue = {"d_value", p->slicesValues ? "v_slice" : "v", p->dValue},
      .pages = {"pages", "k", p->pageCount},
      .pageSize = {"page_size", "k", p->pageSize},
      .maxPages = {"max_pages", "block_table", p->maxPages}};
}

static bool verifyHeads(const Verifier *v, const Problem *p, const Sizes *s) {
  if (!verifyStaticRange(v, s->dHead, 1, MAX_HEAD_SIZE) ||
      !verifyStaticRange(v, s->dValue, 1, MAX_HEAD_SIZE) ||
      !verifyStaticRange(v, s->nHead, 1, MAX_LENGTH) ||
      !verifyStaticRange(v, s->nKvHead, 1, MAX_LENGTH))
    return false;
  return p->nHead % p->nKvHead == 0 ||
         opError(v->op, "n_head (%" PRId64 ") is not a multiple of n_kv_head (%" PRId64 ")",
                 p->nHead, p->nKvHead);
}

static bool verifyLengths(const Verifier *v, const Problem *p, const Sizes *s) {
  if (p->batchSize == -1)
    return opError(v->op, "cu_seqlens_q has 0 elements, expected batch_size + 1");
  if (isPresent(p->blockTable) && (!verifyStaticRange(v, s->pageSize, 1, MAX_LENGTH) ||
                                   !verifyRange(v, s->pages, 0, INT32_MAX)))
    return false;
  if (!verifyRange(v, s->batch, 0, MAX_LENGTH) || !verifyRange(v, s->nCtxQ, 0, MAX_LENGTH) ||
      !verifyRange(v, s->nCtxKv, 0, MAX_LENGTH))
    return false;
  int64_t rows = p->nCtxQ == DYNAMIC ? DYNAMIC : p->nCtxQ * (p->nHead / p->nKvHead);
  return verifyRange(v, (Size){"n_ctx_q * n_head / n_kv_head", "q", rows}, 0, MAX_LENGTH);
}

static bool verifyKeysAndValues(const Verifier *v, const Problem *p, Sizes *s) {
  bool isPaged = isPresent(p->blockTable);
  Size *outer = isPaged ? &s->pages : &s->batch, *length = isPaged ? &s->pageSize : &s->nCtxKv;
  Size features = {"the feature count", "v", cacheSize(p->v, p->valueDims.feature)};
  if (!verifyStaticRange(v, features, 1, MAX_HEAD_SIZE))
    return false;
  if (p->firstValue < 0 || p->firstValue > features.value - p->dValue)
    return opError(v->op,
                   "v_slice(%" PRId64 ", %" PRId64 ") does not lie within the %" PRId64
                   " features of v",
                   p->firstValue, p->dValue, features.value);
  return verifyCacheShape(v, "k", p->k,
                          arrange(NULL, p->keyDims, outer, &s->nKvHead, length, &s->dHead)) &&
         verifyCacheShape(v, "v", p->v,
                          arrange(NULL, p->valueDims, outer, &s->nKvHead, length, &features));
}

static Size blocksOf(const Verifier *v, Quantity quantity, Size length, int64_t size) {
  if (length.value == DYNAMIC)
    return (Size){quantityName(quantity), length.name, DYNAMIC};
  const char *source =
      arenaFormat(v->arena, "%" PRId64 " in blocks of %" PRId64, length.value, size);
  return (Size){quantityName(quantity), source, ceilDiv(length.value, size)};
}

/// Its batch and its heads broadcast, but not its blocks.
static bool verifyMap(const Verifier *v, const Problem *p, Sizes *s) {
  MlirValue map = mapOf(p);
  const char *name = p->isBlockMap ? "the map" : "blocks";
  Size rows = blocksOf(v, ROW_BLOCKS, s->nCtxQ, p->blockRows);
  Size keys = blocksOf(v, KEY_BLOCKS, s->nCtxKv, p->blockKeys);
  Shape shape = {{&s->batch, hasHeads(p) ? &s->nHead : NULL, &rows, &keys}};
  if (rankOf(map) < 2)
    return opError(v->op, "%s has rank %d, but must end in [row_blocks, key_blocks]", name,
                   rankOf(map));
  const Size expected[] = {rows, keys};
  for (int i = 0; i < COUNT_OF(expected); i++) {
    int64_t size = dimOf(map, rankOf(map) - 2 + i), wanted = expected[i].value;
    // An operand or an `outs` may promise a size. A result is what the lengths make it.
    if (size != DYNAMIC && size != wanted &&
        (wanted != DYNAMIC || (p->isBlockMap && !p->onMemrefs)))
      return opError(v->op, "%s of %s (%" PRId64 ") does not fit a length of %s", expected[i].name,
                     name, size, wanted == DYNAMIC ? "?" : expected[i].source);
  }
  return verifyArray(v, name, map, ELEMENTS_I8) && verifyBroadcast(v, name, map, shape);
}

static bool verifyMapOutput(const Verifier *v, const Problem *p, Sizes *s) {
  (void)s;
  int batch = dimensionCounting(p, CLAUSE_BLOCKS, BATCH_SIZE);
  if (batch >= 0 && !p->onMemrefs && p->batchSize == DYNAMIC && dimOf(mapOf(p), batch) != DYNAMIC)
    return opError(v->op, "batch_size of q is dynamic, so that of the map must be too");
  static const Quantity shared[] = {BATCH_SIZE, N_HEAD};
  for (int i = 0; i < COUNT_OF(shared); i++)
    if (hidingVariesWith(p, shared[i]) && dimensionCounting(p, CLAUSE_BLOCKS, shared[i]) < 0)
      return opError(v->op, "the map needs a dimension of %s, along which its clauses differ",
                     quantityName(shared[i]));
  return true;
}

static Shape tokensOf(const Problem *p, Sizes *s, ClauseId tensor) {
  Dimensions dims = factorDimensions(p->layout, clauseValue(p, tensor));
  if (tensor == CLAUSE_Q)
    return arrange(NULL, dims, &s->batch, &s->nHead, &s->nCtxQ, NULL);
  return isPresent(p->blockTable) ? arrange(NULL, dims, &s->pages, &s->nKvHead, &s->pageSize, NULL)
                                  : arrange(NULL, dims, &s->batch, &s->nKvHead, &s->nCtxKv, NULL);
}

static bool verifyClauseShapes(const Verifier *v, const Problem *p, Sizes *s) {
  Size offsets = {quantityName(BATCH_SIZE_PLUS_1), "cu_seqlens_q",
                  isPresent(p->cuSeqlensQ) ? dimOf(p->cuSeqlensQ, 0) : DYNAMIC};
  Size words = {"the number of words", "a seed", SEED_WORD_COUNT};
  Size *sizes[QUANTITY_COUNT] = {[SEED_WORDS] = &words,          [BATCH_SIZE] = &s->batch,
                                 [BATCH_SIZE_PLUS_1] = &offsets, [N_HEAD] = &s->nHead,
                                 [N_KV_HEAD] = &s->nKvHead,      [N_CTX_Q] = &s->nCtxQ,
                                 [N_CTX_KV] = &s->nCtxKv,        [MAX_PAGES] = &s->maxPages};
  for (ClauseId id = FIRST_OPTIONAL_CLAUSE; id < CLAUSE_COUNT; id++) {
    if (id == CLAUSE_BLOCKS)
      continue;
    const Clause *clause = &operandClauses[id];
    ClauseShape counted = shapeOfClause(id, hasHeads(p));
    Shape shape = {0};
    for (int d = 0; d < counted.rank; d++)
      shape.sizes[d] = sizes[counted.quantities[d]];
    MlirValue array = clauseValue(p, id);
    if (isFactor(id)
            ? !verifyFactors(v, clause->name, array, shape, tokensOf(p, s, tensorOf(id)))
            : !(clause->broadcasts ? verifyBroadcast : verifyShape)(v, clause->name, array, shape))
      return false;
  }
  if (isPresent(p->seed) && dimOf(p->seed, 0) == DYNAMIC)
    return opError(v->op, "seed has a dynamic size, but must have 2 words");
  return (!isPresent(mapOf(p)) || verifyMap(v, p, s)) && verifyRange(v, offsets, 1, MAX_LENGTH + 1);
}

static Shape outputShape(const Problem *p, Sizes *s, int output) {
  return arrange(p->isPartial ? &s->splits : NULL, output ? p->lseDims : p->queryDims, &s->batch,
                 &s->nHead, &s->nCtxQ, &s->dValue);
}

static bool verifyOutputs(const Verifier *v, const Problem *p, Sizes *s) {
  Sizes exact = sizesOf(p);
  for (int i = 0; i < p->outputCount; i++) {
    const char *name = outputName(p, i);
    if (!verifyArray(v, name, p->outputs[i], i || p->isPartial ? ELEMENTS_F32 : ELEMENTS_FLOAT) ||
        !verifyOutput(v, name, p->outputs[i], outputShape(p, s, i), outputShape(p, &exact, i)))
      return false;
  }
  return true;
}

/// A gradient has its operand's shape.
static bool verifyGradient(const Verifier *v, const Problem *p, int output) {
  bool isOfTable = output >= firstTableGradient(p);
  ClauseId clause = isOfTable ? CLAUSE_COUNT : differentiatedClause(p, output);
  const char *source = isOfTable ? "its table" : operandClauses[clause].name;
  MlirValue operand = differentiatedValue(p, output);
  Size sizes[2][MAX_SHAPE_RANK];
  Shape shapes[2] = {0};
  for (int copy = 0; copy < 2; copy++) {
    for (int d = 0; d < rankOf(operand); d++) {
      sizes[copy][d] = (Size){arenaFormat(v->arena, "dimension %d", d), source, dimOf(operand, d)};
      shapes[copy].sizes[d] = &sizes[copy][d];
    }
  }
  const char *name = outputName(p, output);
  return verifyArray(v, name, p->outputs[output],
                     clause == CLAUSE_SINKS ? ELEMENTS_F32 : ELEMENTS_FLOAT) &&
         verifyOutput(v, name, p->outputs[output], shapes[0], shapes[1]);
}

static bool verifyBackward(const Verifier *v, const Problem *p, Sizes *s) {
  const struct {
    const char *name;
    MlirValue value;
    bool isLikeLse;
  } given[] = {{"out", p->backward.out, false},
               {"lse", p->backward.lse, true},
               {"d_out", p->backward.dOut, false},
               {"d_lse", p->backward.dLse, true}};
  for (int i = 0; i < COUNT_OF(given); i++)
    if (!verifyArray(v, given[i].name, given[i].value,
                     given[i].isLikeLse ? ELEMENTS_F32 : ELEMENTS_FLOAT) ||
        !verifyShape(v, given[i].name, given[i].value, outputShape(p, s, given[i].isLikeLse)))
      return false;
  if (!verifyDifferentiatedTables(v, p))
    return false;
  for (int i = 0; i < p->outputCount; i++)
    if (!verifyGradient(v, p, i))
      return false;
  return true;
}

// The diagonal

/// Why the two alignments may differ, or null.
static const char *whyAlignmentMatters(const Verifier *v, const Problem *p) {
  if (p->layout == LAYOUT_THD)
    return "layout(thd) sets the lengths";
  if (isPresent(p->qLens) || isPresent(p->kvLens))
    return isPresent(p->qLens) ? "q_lens changes a length" : "kv_lens changes a length";
  if (p->nCtxQ == DYNAMIC || p->nCtxKv == DYNAMIC)
    return p->nCtxQ == DYNAMIC ? "n_ctx_q is dynamic" : "n_ctx_kv is dynamic";
  if (p->nCtxQ == p->nCtxKv)
    return NULL;
  return arenaFormat(v->arena, "n_ctx_q (%" PRId64 ") differs from n_ctx_kv (%" PRId64 ")",
                     p->nCtxQ, p->nCtxKv);
}

static bool verifyAlignment(const Verifier *v, const Problem *p) {
  const char *user = userOfDiagonal(p), *reason = whyAlignmentMatters(v, p);
  return !user || !reason || hasAttribute(v->op, "align") ||
         opError(v->op,
                 "%s needs align(top_left) or align(bottom_right), because %s; PyTorch means "
                 "top_left and FlashAttention bottom_right",
                 user, reason);
}

static bool verifyOutputCount(const Verifier *v) {
  if (isOp(v->op, "attn.attention"))
    return verifyForm(v, 1, 2, OUT_AND_LSE);
  if (isBlockMap(v->op))
    return verifyForm(v, 1, 1, "1: the map");
  if (!isAttentionBackward(v->op))
    return verifyForm(v, 3, 3, "3: outs, maxima and sums");
  bool bias = hasAttribute(v->op, "d_bias"), sinks = hasAttribute(v->op, "d_sinks");
  int tables = countTableGradients(v->op), count = 3 + bias + sinks + tables;
  return verifyRange(v, (Size){"the number of d_tables", "", tables}, 0, MAX_TABLE_GRADIENTS) &&
         verifyForm(v, count, count,
                    arenaFormat(v->arena, "%d: dq, dk, dv%s%s%s", count, bias ? ", d_bias" : "",
                                sinks ? ", d_sinks" : "", tables ? ", d_tables" : ""));
}

bool verifyAttention(const Verifier *v) {
  if (!verifyOutputCount(v))
    return false;
  Problem p = readClauses(v->op);
  if (!verifyClauses(v, &p) || !verifyClauseTypes(v, &p) || !verifyInputTypes(v, &p) ||
      !verifyRanks(v, &p))
    return false;
  p = readProblem(v->op);
  Sizes sizes = sizesOf(&p);
  return verifyAttributes(v, &p) && verifyHeads(v, &p, &sizes) && verifyLengths(v, &p, &sizes) &&
         verifyKeysAndValues(v, &p, &sizes) && verifyClauseShapes(v, &p, &sizes) &&
         (!p.visible.ptr || verifyVisible(v, p.visible)) &&
         (p.isBackward   ? verifyBackward
          : p.isBlockMap ? verifyMapOutput
                         : verifyOutputs)(v, &p, &sizes) &&
         (!p.score.ptr ||
          (verifyScore(v, p.score) && (!p.isBackward || verifyDifferentiable(v, &p)))) &&
         verifyAlignment(v, &p);
}
