#include "Generate/Signature.h"

#include "Dialect/Cache.h"
#include "Support/Error.h"
#include "Support/Numbers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/// Stands for a dimension that the layout does not have.
#define ABSENT ((int64_t)-1)

/// A relative-position table has this many entries a head, with the diagonal's in the middle.
enum { RELATIVE_ENTRIES = 65 };

typedef struct Sizes {
  int64_t batch, heads, kvHeads, queries, keys, dHead, dValue, pageSize, pages, maxPages;
} Sizes;

typedef struct Deriver {
  Arena *arena;
  const Description *description;
  Signature *signature;
  Sizes sizes;
  bool isPacked;
} Deriver;

typedef struct Shape {
  int rank;
  int64_t sizes[ATTN_MAX_RANK];
} Shape;

static Shape shapeOf(int64_t first, int64_t second, int64_t third, int64_t fourth) {
  const int64_t sizes[] = {first, second, third, fourth};
  Shape shape = {0};
  for (int d = 0; d < COUNT_OF(sizes); ++d)
    if (sizes[d] != ABSENT)
      shape.sizes[shape.rank++] = sizes[d];
  return shape;
}

static Shape vectorOf(int64_t size) { return shapeOf(size, ABSENT, ABSENT, ABSENT); }

static int64_t product(int64_t a, int64_t b) {
  return a == ANY_SIZE || b == ANY_SIZE ? ANY_SIZE : a * b;
}

static Sizes readSizes(const Description *d) {
  int64_t length = numberOr(d, SET_N_CTX, 256);
  Sizes s = {.batch = numberOr(d, SET_BATCH_SIZE, 1),
             .heads = numberOr(d, SET_N_HEAD, 1),
             .queries = numberOr(d, SET_N_CTX_Q, length),
             .keys = numberOr(d, SET_N_CTX_KV, length),
             .dHead = numberOr(d, SET_D_HEAD, 64),
             .pageSize = numberOr(d, SET_PAGE_SIZE, 0)};
  s.kvHeads = numberOr(d, SET_N_KV_HEAD, s.heads);
  s.dValue = numberOr(d, SET_D_VALUE, s.dHead);
  if (s.pageSize) {
    s.maxPages =
        numberOr(d, SET_MAX_PAGES, s.keys == ANY_SIZE ? ANY_SIZE : ceilDiv(s.keys, s.pageSize));
    s.pages = numberOr(d, SET_PAGES, product(s.batch, s.maxPages));
    s.keys = product(s.maxPages, s.pageSize);
  }
  return s;
}

typedef enum Role { ROLE_OTHER, ROLE_QKV, ROLE_OUT } Role;

/// With row padding, the rows of q, k, v and out start at odd places, as in a slice of a tensor.
/// With a position stride, those of q, k and v may overlap.
static const char *layoutText(const Deriver *deriver, Shape shape, Role role) {
  const Description *description = deriver->description;
  bool isPadded = role != ROLE_OTHER && isSet(description, SET_ROW_PADDING);
  bool isSpaced = role == ROLE_QKV && isSet(description, SET_POSITION_STRIDE);
  if (!isPadded && !isSpaced && !isSetTo(description, SET_MEMREFS, "strided"))
    return "";
  int64_t padding = numberOr(description, SET_ROW_PADDING, 0), strides[ATTN_MAX_RANK];
  for (int d = 0; d < shape.rank; ++d)
    strides[d] = d == shape.rank - 1 ? 1 : ANY_SIZE;
  if (isPadded)
    strides[shape.rank - 2] = shape.sizes[shape.rank - 1] + padding;
  bool hasHeadsInside = deriver->isPacked || isSetTo(description, SET_LAYOUT, "bshd");
  if (isSpaced)
    strides[shape.rank - 2 - hasHeadsInside] = numberOr(description, SET_POSITION_STRIDE, 0);
  return arenaFormat(deriver->arena, ", strided<%s, offset: %s>",
                     shapeText(shape.rank, strides).text,
                     isPadded ? arenaFormat(deriver->arena, "%" PRId64, padding) : "?");
}

static const char *arrayType(const Deriver *deriver, Shape shape, const char *element, Role role) {
  Arena *arena = deriver->arena;
  const char *sizes = "";
  for (int d = 0; d < shape.rank; ++d)
    sizes = shape.sizes[d] == ANY_SIZE
                ? arenaFormat(arena, "%s?x", sizes)
                : arenaFormat(arena, "%s%" PRId64 "x", sizes, shape.sizes[d]);
  return arenaFormat(arena, "%s<%s%s%s>", deriver->signature->onMemrefs ? "memref" : "tensor",
                     sizes, element, layoutText(deriver, shape, role));
}

static void addOperand(const Deriver *deriver, const char *name, Shape shape, const char *element,
                       Role role) {
  Signature *signature = deriver->signature;
  signature->operands[signature->operandCount++] =
      (Array){name, arrayType(deriver, shape, element, role)};
}

static void addOutput(const Deriver *deriver, const char *name, Shape shape, const char *element,
                      Role role) {
  Signature *signature = deriver->signature;
  signature->outputs[signature->outputCount++] =
      (Array){name, arrayType(deriver, shape, element, role)};
}

/// With its gradient, if the function is a backward that gives it.
static void addClause(const Deriver *deriver, ClauseId clause, Shape shape, const char *element) {
  const Description *d = deriver->description;
  const char *name = operandClauses[clause].name;
  bool isOptional = clause >= FIRST_OPTIONAL_CLAUSE;
  addOperand(deriver, name, shape, element, isOptional ? ROLE_OTHER : ROLE_QKV);
  const char *gradient = arenaFormat(deriver->arena, isOptional ? "d_%s" : "d%s", name);
  if (isOptional ? textOfSetting(d, gradient) != NULL : isSet(d, SET_BACKWARD))
    addOutput(deriver, gradient, shape,
              clause == CLAUSE_SINKS ? element : textOr(d, SET_GRADIENT_TYPE, element),
              isOptional ? ROLE_OTHER : ROLE_OUT);
}

static int64_t unlessRank3(const Deriver *deriver, int64_t heads) {
  return !deriver->isPacked && isSetTo(deriver->description, SET_RANK, "3") ? ABSENT : heads;
}

static Shape rowsShape(const Deriver *deriver, int64_t batch, int64_t heads, int64_t length,
                       int64_t features) {
  if (deriver->isPacked || isSetTo(deriver->description, SET_LAYOUT, "bshd"))
    return shapeOf(batch, length, heads, features);
  return shapeOf(batch, unlessRank3(deriver, heads), length, features);
}

/// Of a plain k or v.
static Shape keyShape(const Deriver *deriver, int64_t features) {
  const Sizes *s = &deriver->sizes;
  return s->pageSize ? rowsShape(deriver, s->pages, s->kvHeads, s->pageSize, features)
                     : rowsShape(deriver, deriver->isPacked ? ABSENT : s->batch, s->kvHeads,
                                 s->keys, features);
}

static const char *cacheType(const Description *d, ClauseId clause) {
  const char *type = textOr(d, SET_KV_TYPE, textOr(d, SET_TYPE, "f16"));
  return clause == CLAUSE_V ? textOr(d, SET_V_TYPE, type) : type;
}

static int64_t vectorSize(const Description *d, ClauseId clause) {
  ElementType type = ATTN_F16;
  findElementType(cacheType(d, clause), &type);
  return VECTOR_BYTES / elementBytes(type);
}

static Shape cacheShape(const Deriver *deriver, ClauseId clause) {
  const Sizes *s = &deriver->sizes;
  if (!isSet(deriver->description, SET_KV_LAYOUT))
    return keyShape(deriver, clause == CLAUSE_K ? s->dHead : s->dValue);
  int64_t x = vectorSize(deriver->description, clause);
  return (Shape){VECTORIZED_RANK,
                 {s->pages, s->kvHeads, (clause == CLAUSE_K ? s->dHead : s->pageSize) / x,
                  clause == CLAUSE_K ? s->pageSize : s->dValue, x}};
}

/// A factor for each token and head of q, or of the cache.
static Shape tokenFactorShape(const Deriver *deriver, ClauseId clause) {
  const Sizes *s = &deriver->sizes;
  Shape shape = keyShape(deriver, ABSENT);
  if (clause == CLAUSE_Q_SCALE)
    shape = rowsShape(deriver, deriver->isPacked ? ABSENT : s->batch, s->heads, s->queries, ABSENT);
  else if (isSet(deriver->description, SET_KV_LAYOUT))
    shape = shapeOf(s->pages, s->kvHeads, s->pageSize, ABSENT);
  return shape.rank == TOKEN_FACTOR_RANK ? shape
                                         : shapeOf(1, shape.sizes[0], shape.sizes[1], ABSENT);
}

/// In a shape's text, b, h, q and k stand for the problem's own sizes.
static Shape readShape(const Sizes *s, const char *text, Shape full, int64_t heads) {
  static const char letters[] = "bhqk?";
  const int64_t meanings[] = {s->batch, heads, s->queries, s->keys, ANY_SIZE};
  Shape shape = strcmp(text, "true") == 0 ? full : (Shape){0};
  while (*text && *text != 't' && *text != 's') {
    const char *letter = strchr(letters, *text);
    shape.sizes[shape.rank++] = letter ? meanings[letter - letters] : strtoll(text, NULL, 10);
    text += strcspn(text, "x");
    text += *text == 'x';
  }
  return shape;
}

/// The text of a clause's setting, or "true" for one that another setting calls for.
static const char *requestFor(const Deriver *deriver, ClauseId clause) {
  bool isPaged = deriver->sizes.pageSize != 0;
  bool isImplied = clause == CLAUSE_SEED           ? isSet(deriver->description, SET_DROPOUT)
                   : clause == CLAUSE_CU_SEQLENS_Q ? deriver->isPacked
                   : clause == CLAUSE_CU_SEQLENS_KV
                       ? deriver->isPacked && !isPaged
                       : (clause == CLAUSE_BLOCK_TABLE || clause == CLAUSE_KV_LENS) && isPaged;
  return isImplied ? "true" : textOfSetting(deriver->description, operandClauses[clause].name);
}

/// A clause of several types has a setting such as `bias_type`.
static const char *elementFor(const Deriver *deriver, const Clause *clause) {
  const char *given =
      textOfSetting(deriver->description, arenaFormat(deriver->arena, "%s_type", clause->name));
  return given ? given : clause->elements & ELEMENTS_F32 ? "f32" : elementsText(clause->elements);
}

static int64_t blocksIn(int64_t length, int64_t size) {
  return length == ANY_SIZE ? ANY_SIZE : ceilDiv(length, maxOf(minOf(size, MAX_LENGTH), 1));
}

static Shape mapShape(const Deriver *deriver, const char *text) {
  Sizes s = deriver->sizes;
  int64_t rows = numberOr(deriver->description, SET_BLOCK_ROWS, DEFAULT_BLOCK_SIZE);
  s.queries = blocksIn(s.queries, rows);
  s.keys = blocksIn(s.keys, numberOr(deriver->description, SET_BLOCK_KEYS, rows));
  return readShape(&s, text, shapeOf(s.batch, unlessRank3(deriver, s.heads), s.queries, s.keys),
                   s.heads);
}

static void addClauseOperands(const Deriver *deriver) {
  const Sizes *s = &deriver->sizes;
  const int64_t sizes[QUANTITY_COUNT] = {
      [BATCH_SIZE] = s->batch,
      [BATCH_SIZE_PLUS_1] = s->batch == ANY_SIZE ? ANY_SIZE : s->batch + 1,
      [N_HEAD] = s->heads,
      [N_KV_HEAD] = s->kvHeads,
      [N_CTX_Q] = s->queries,
      [N_CTX_KV] = s->keys,
      [MAX_PAGES] = s->maxPages,
      [SEED_WORDS] = SEED_WORD_COUNT};
  for (ClauseId id = FIRST_OPTIONAL_CLAUSE; id < CLAUSE_COUNT; ++id) {
    const char *request = requestFor(deriver, id);
    if (!request)
      continue;
    ClauseShape counted = shapeOfClause(id, unlessRank3(deriver, 1) != ABSENT);
    Shape full = {.rank = counted.rank};
    int64_t heads = s->heads;
    for (int d = 0; d < counted.rank; ++d) {
      full.sizes[d] = sizes[counted.quantities[d]];
      heads = counted.quantities[d] == N_KV_HEAD ? s->kvHeads : heads;
    }
    addClause(deriver, id,
              id == CLAUSE_BLOCKS              ? mapShape(deriver, request)
              : strcmp(request, "tokens") == 0 ? tokenFactorShape(deriver, id)
                                               : readShape(s, request, full, heads),
              elementFor(deriver, &operandClauses[id]));
  }
}

static void deriveAppend(const Deriver *deriver) {
  static const char *const caches[] = {[CLAUSE_K] = "k_cache", [CLAUSE_V] = "v_cache"};
  const Description *d = deriver->description;
  const Sizes *s = &deriver->sizes;
  int64_t batch = deriver->isPacked ? ABSENT : s->batch;
  ClauseId last = s->dValue ? CLAUSE_V : CLAUSE_K;
  for (ClauseId id = CLAUSE_K; id <= last; ++id) {
    Shape rows =
        rowsShape(deriver, batch, s->kvHeads, s->queries, id == CLAUSE_K ? s->dHead : s->dValue);
    addOperand(deriver, operandClauses[id].name, rows, textOr(d, SET_TYPE, "f16"), ROLE_QKV);
    addOutput(deriver, caches[id], cacheShape(deriver, id), cacheType(d, id), ROLE_OUT);
  }
  deriver->signature->leadingCount = deriver->signature->operandCount;
  addOperand(deriver, "slots", shapeOf(batch, s->queries, ABSENT, ABSENT),
             textOr(d, SET_SLOT_TYPE, "i32"), ROLE_OTHER);
  Shape perHead = shapeOf(batch, s->kvHeads, ABSENT, ABSENT);
  for (ClauseId id = CLAUSE_K_SCALE; id <= CLAUSE_V_SCALE; ++id) {
    const char *name = operandClauses[id].name, *request = textOfSetting(d, name);
    Shape perToken = tokenFactorShape(deriver, id);
    if (request)
      addOperand(deriver, name,
                 strcmp(request, "tokens") == 0 ? perToken
                                                : readShape(s, request, perHead, s->kvHeads),
                 "f32", ROLE_OTHER);
    if (isSet(d, SET_COMPUTE_SCALES) && (id == CLAUSE_K_SCALE || last == CLAUSE_V))
      addOutput(deriver, arenaFormat(deriver->arena, "%s_out", name), perToken, "f32", ROLE_OTHER);
  }
}

static void addOrigin(Signature *signature) {
  for (ClauseId id = CLAUSE_ORIGIN_B; id <= CLAUSE_ORIGIN_J; ++id, ++signature->originCount)
    signature->operands[signature->operandCount++] = (Array){operandClauses[id].name, "index"};
}

/// `region` is SET_SCORE or SET_VISIBLE, and the next setting describes its table.
static const char *tableType(const Deriver *deriver, Setting region) {
  const Description *d = deriver->description;
  const Sizes *s = &deriver->sizes;
  if (isSetTo(d, region, "alibi"))
    return arrayType(deriver, vectorOf(s->heads), "f32", ROLE_OTHER);
  if (isSetTo(d, region, "relative"))
    return arrayType(deriver, shapeOf(s->heads, RELATIVE_ENTRIES, ABSENT, ABSENT), "f32",
                     ROLE_OTHER);
  if (isSetTo(d, region, "document"))
    return arrayType(deriver, shapeOf(s->batch, s->keys, ABSENT, ABSENT), "i32", ROLE_OTHER);
  if (!isSet(d, region + 1))
    return NULL;
  return arenaFormat(deriver->arena, "%s<%s>", deriver->signature->onMemrefs ? "memref" : "tensor",
                     d->values[region + 1]);
}

static bool checkCacheSettings(const Deriver *deriver, AttnError *error) {
  static const Setting ofAppend[] = {
      SET_V_TYPE,    SET_BATCH_SIZE,     SET_N_HEAD,  SET_N_KV_HEAD,   SET_N_CTX,
      SET_N_CTX_Q,   SET_N_CTX_KV,       SET_D_HEAD,  SET_D_VALUE,     SET_LAYOUT,
      SET_KV_LAYOUT, SET_RANK,           SET_TYPE,    SET_KV_TYPE,     SET_PAGE_SIZE,
      SET_PAGES,     SET_MAX_PAGES,      SET_K_SCALE, SET_V_SCALE,     SET_APPEND_KV,
      SET_SLOT_TYPE, SET_COMPUTE_SCALES, SET_MEMREFS, SET_ROW_PADDING, SET_OPTIONS,
      SET_FUNCTION};
  const Description *d = deriver->description;
  const Sizes *s = &deriver->sizes;
  bool isOfAppend[SETTING_COUNT] = {false};
  for (int n = 0; n < COUNT_OF(ofAppend); ++n)
    isOfAppend[ofAppend[n]] = true;
  for (Setting setting = 0; setting < SETTING_COUNT; ++setting) {
    if (isSet(d, SET_APPEND_KV) && isSet(d, setting) && !isOfAppend[setting])
      return fail(error, "append_kv excludes %s", settingName(setting));
    bool isShapeOfScores = setting == SET_MASK || setting == SET_BIAS || setting == SET_BLOCKS ||
                           setting == SET_BLOCK_MAP;
    if (isShapeOfScores && isSetTo(d, setting, "tokens"))
      return fail(error, "tokens is a shape of q_scale, k_scale and v_scale, not of %s",
                  settingName(setting));
  }
  if (!isSet(d, SET_KV_LAYOUT))
    return true;
  if (isSet(d, SET_ROW_PADDING) || isSet(d, SET_POSITION_STRIDE))
    return fail(error, "kv_layout excludes row_padding and position_stride");
  if (s->dHead % vectorSize(d, CLAUSE_K))
    return fail(error, "a vectorized k needs a d_head that is a multiple of %" PRId64,
                vectorSize(d, CLAUSE_K));
  return s->pageSize % vectorSize(d, CLAUSE_V) == 0 || s->dValue == 0 ||
         fail(error, "a vectorized v needs a page_size that is a multiple of %" PRId64,
              vectorSize(d, CLAUSE_V));
}

/// The op's verifier cannot see a setting that would leave no trace in the text.
static bool checkSettings(const Deriver *deriver, AttnError *error) {
  static const Setting needs[][2] = {{SET_PAGES, SET_PAGE_SIZE},
                                     {SET_MAX_PAGES, SET_PAGE_SIZE},
                                     {SET_BIAS_TYPE, SET_BIAS},
                                     {SET_SCORE_TABLE, SET_SCORE},
                                     {SET_D_LSE, SET_BACKWARD},
                                     {SET_D_BIAS, SET_BACKWARD},
                                     {SET_D_BIAS, SET_BIAS},
                                     {SET_D_SINKS, SET_BACKWARD},
                                     {SET_D_SINKS, SET_SINKS},
                                     {SET_D_OUT_TYPE, SET_BACKWARD},
                                     {SET_GRADIENT_TYPE, SET_BACKWARD},
                                     {SET_D_TABLE, SET_BACKWARD},
                                     {SET_VISIBLE_TABLE, SET_VISIBLE},
                                     {SET_KV_LAYOUT, SET_PAGE_SIZE},
                                     {SET_SLOT_TYPE, SET_APPEND_KV},
                                     {SET_COMPUTE_SCALES, SET_APPEND_KV}};
  const Description *d = deriver->description;
  for (int n = 0; n < COUNT_OF(needs); ++n)
    if (isSet(d, needs[n][0]) && !isSet(d, needs[n][1]))
      return fail(error, "%s needs %s", settingName(needs[n][0]), settingName(needs[n][1]));
  static const Setting notForMaps[] = {SET_BACKWARD, SET_LSE,      SET_D_VALUE,
                                       SET_V_SLICE,  SET_OUT_TYPE, SET_V_TYPE};
  for (int n = 0; n < COUNT_OF(notForMaps); ++n)
    if (isSet(d, SET_BLOCK_MAP) && isSet(d, notForMaps[n]))
      return fail(error, "block_map excludes %s", settingName(notForMaps[n]));
  static const Setting notForSlices[] = {SET_BACKWARD, SET_V_TYPE, SET_KV_LAYOUT};
  for (int n = 0; n < COUNT_OF(notForSlices); ++n)
    if (isSet(d, SET_V_SLICE) && isSet(d, notForSlices[n]))
      return fail(error, "%s excludes v_slice", settingName(notForSlices[n]));
  if (numberOr(d, SET_PAGE_SIZE, 1) == 0)
    return fail(error, "page_size must be at least 1");
  if (isSetTo(d, SET_RANK, "3") && !deriver->isPacked &&
      (deriver->sizes.heads != 1 || deriver->sizes.kvHeads != 1 || isSetTo(d, SET_LAYOUT, "bshd")))
    return fail(error, "rank 3 has no heads: it needs layout bhsd, and n_head and n_kv_head of 1");
  return checkCacheSettings(deriver, error);
}

bool deriveSignature(Arena *arena, const Description *description, Signature *signature,
                     AttnError *error) {
  *signature = (Signature){
      .onMemrefs = isSet(description, SET_MEMREFS) || isSet(description, SET_APPEND_KV) ||
                   isSet(description, SET_ROW_PADDING) || isSet(description, SET_POSITION_STRIDE)};
  Deriver deriver = {arena, description, signature, readSizes(description),
                     isSetTo(description, SET_LAYOUT, "thd")};
  if (!checkSettings(&deriver, error))
    return false;
  if (isSet(description, SET_APPEND_KV)) {
    deriveAppend(&deriver);
    return true;
  }
  const Sizes *s = &deriver.sizes;
  const char *type = textOr(description, SET_TYPE, "f16");
  const char *wide = strcmp(type, "i8") == 0 ? cacheType(description, CLAUSE_V) : type;
  const char *outType = textOr(description, SET_OUT_TYPE, wide[1] == '8' ? "bf16" : wide);
  int64_t batch = deriver.isPacked ? ABSENT : s->batch;

  addClause(&deriver, CLAUSE_Q, rowsShape(&deriver, batch, s->heads, s->queries, s->dHead), type);
  addClause(&deriver, CLAUSE_K, cacheShape(&deriver, CLAUSE_K), cacheType(description, CLAUSE_K));
  bool isMap = isSet(description, SET_BLOCK_MAP);
  if (!isMap && !isSet(description, SET_V_SLICE))
    addClause(&deriver, CLAUSE_V, cacheShape(&deriver, CLAUSE_V), cacheType(description, CLAUSE_V));
  signature->leadingCount = signature->operandCount;
  signature->dValue = s->dValue;
  Shape out = rowsShape(&deriver, batch, s->heads, s->queries, s->dValue);
  Shape lse = shapeOf(batch, unlessRank3(&deriver, s->heads), s->queries, ABSENT);
  if (isMap) {
    addOutput(&deriver, "map", mapShape(&deriver, description->values[SET_BLOCK_MAP]), "i8",
              ROLE_OTHER);
  } else if (isSet(description, SET_BACKWARD)) {
    addOperand(&deriver, "out", out, outType, ROLE_OUT);
    addOperand(&deriver, "lse", lse, "f32", ROLE_OTHER);
    addOperand(&deriver, "d_out", out, textOr(description, SET_D_OUT_TYPE, outType), ROLE_OUT);
    if (isSet(description, SET_D_LSE))
      addOperand(&deriver, "d_lse", lse, "f32", ROLE_OTHER);
  } else {
    addOutput(&deriver, "out", out, outType, ROLE_OUT);
    if (isSet(description, SET_LSE))
      addOutput(&deriver, "lse", lse, "f32", ROLE_OTHER);
  }
  addClauseOperands(&deriver);
  if (isSet(description, SET_ORIGIN))
    addOrigin(signature);
  signature->table = (Array){"table", tableType(&deriver, SET_SCORE)};
  signature->visibleTable = (Array){"visible_table", tableType(&deriver, SET_VISIBLE)};
  if (!isSet(description, SET_D_TABLE))
    return true;
  signature->outputs[signature->outputCount++] = (Array){"d_table", signature->table.type};
  return signature->table.type || fail(error, "d_table needs a score function that reads a table");
}
