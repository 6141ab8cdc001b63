// The rules of attn.append_kv.
#include "Dialect/Cache.h"
#include "Dialect/Verify.h"

typedef struct Sizes {
  Size batch, tokens, heads, pages, pageSize;
} Sizes;

static const char *cacheName(const Verifier *v, const Appended *part) {
  return arenaFormat(v->arena, "%s_cache", part->name);
}

static bool verifyOperandCounts(const Verifier *v) {
  enum { V = 1, K_SCALE = 3, V_SCALE, OUTS };
  int counts[OUTS + 1];
  for (int i = 0; i <= OUTS; i++)
    counts[i] = mlirDenseI32ArrayGetElement(attributeOf(v->op, "operandSegmentSizes"), i);
  int parts = 1 + counts[V];
  if (counts[OUTS] != parts && counts[OUTS] != 2 * parts)
    return opError(v->op, "has %d outputs, expected %s", counts[OUTS],
                   counts[V] ? "k_cache and v_cache, and optionally a scale for each"
                             : "k_cache, and optionally its scale");
  if (counts[V_SCALE] && !counts[V])
    return opError(v->op, "v_scale needs v");
  return counts[OUTS] == parts || counts[K_SCALE] + counts[V_SCALE] == 0 ||
         opError(v->op, "computes the scales in outs(...), so it takes no k_scale or v_scale");
}

static bool verifyTypes(const Verifier *v, const Append *a, const Appended *part) {
  MlirType from = elementTypeOf(part->rows), to = elementTypeOf(part->cache);
  bool isCopy = mlirTypeEqual(from, to) && !isPresent(part->scale);
  if (!verifyArray(v, cacheName(v, part), part->cache, ELEMENTS_CACHE) ||
      !verifyArray(v, part->name, part->rows, isCopy ? ELEMENTS_CACHE : ELEMENTS_FLOAT))
    return false;
  return !a->computesScales || bitsOf(to) == 8 ||
         opError(v->op, "computes scales only for 8-bit types, but %s is %s", cacheName(v, part),
                 typeText(v->arena, to));
}

static bool verifyRanks(const Verifier *v, const Append *a, int index) {
  static const char *const caches[] = {
      "layout(bhsd) is [pages, n_kv_head, page_size, d], or [pages, page_size, d]",
      "layout(bshd) is [pages, page_size, n_kv_head, d]",
      "layout(thd) is [pages, page_size, n_kv_head, d], or [tokens, n_kv_head, d]"};
  const Appended *part = &a->parts[index];
  int rank = rankOf(part->cache);
  if (hasAttribute(v->op, "kv_layout")) {
    if (!verifyVectorized(v, cacheName(v, part), part->cache, index == 1))
      return false;
  } else if (rank != 4 && (rank != 3 || a->layout == LAYOUT_BSHD)) {
    return opError(v->op, "%s has rank %d, but %s", cacheName(v, part), rank, caches[a->layout]);
  } else if (rank != rankOf(a->parts[0].cache)) {
    return opError(v->op, "v_cache has rank %d, but k_cache has %d", rank,
                   rankOf(a->parts[0].cache));
  }
  int wanted = rankOf(a->slots) + (part->cacheDims.head >= 0) + 1;
  return rankOf(part->rows) == wanted ||
         opError(v->op, "%s has rank %d, expected %d: the dimensions of slots, %sand the features",
                 part->name, rankOf(part->rows), wanted,
                 part->cacheDims.head >= 0 ? "the heads, " : "");
}

/// A scale that is written has an element of its own for each token and head.
static bool verifyComputedScale(const Verifier *v, const char *name, MlirValue scale, Shape shape) {
  Size one = {"a leading dimension", "a scale", 1};
  shape.sizes[1] = shape.sizes[1] ? shape.sizes[1] : &one;
  return verifyShape(v, name, scale, shape);
}

static bool verifyScale(const Verifier *v, const Append *a, const Appended *part, Sizes *s) {
  const char *name = arenaFormat(v->arena, "%s_scale", part->name);
  Shape perToken = arrange(NULL, factorDimensions(a->layout, part->cache), &s->pages, &s->heads,
                           &s->pageSize, NULL);
  Shape perHead = {{a->rowDims.batch >= 0 ? &s->batch : &(Size){"1", "packed rows", 1}, &s->heads}};
  return verifyArray(v, name, part->scale, ELEMENTS_F32) &&
         (a->computesScales ? verifyComputedScale(v, name, part->scale, perToken)
                            : verifyFactors(v, name, part->scale, perHead, perToken));
}

static bool verifyShapes(const Verifier *v, const Append *a, const Appended *part, Sizes *s) {
  Size features = {part == a->parts ? "d_head" : "d_value", part->name,
                   dimOf(part->rows, a->rowDims.feature)};
  return verifyStaticRange(v, features, 1, MAX_HEAD_SIZE) &&
         verifyShape(v, part->name, part->rows,
                     arrange(NULL, a->rowDims, &s->batch, &s->heads, &s->tokens, &features)) &&
         verifyCacheShape(
             v, cacheName(v, part), part->cache,
             arrange(NULL, part->cacheDims, &s->pages, &s->heads, &s->pageSize, &features)) &&
         verifyScale(v, a, part, s);
}

static bool verifyProduct(const Verifier *v, const char *name, Size x, Size y, int64_t most) {
  return verifyRange(v, x, 0, most) && verifyRange(v, y, 0, most) &&
         (x.value == DYNAMIC || y.value == DYNAMIC ||
          verifyRange(v, (Size){name, "", x.value * y.value}, 0, most));
}

bool verifyAppend(const Verifier *v) {
  if (!verifyOperandCounts(v))
    return false;
  Append a = readAppend(v->op);
  if (rankOf(a.slots) != 1 && (rankOf(a.slots) != 2 || a.layout == LAYOUT_THD))
    return opError(v->op, "slots has rank %d, but is [tokens]%s", rankOf(a.slots),
                   a.layout == LAYOUT_THD ? " with layout(thd)" : " or [batch_size, tokens]");
  for (int i = 0; i < a.partCount; i++)
    if (!verifyTypes(v, &a, &a.parts[i]) || !verifyRanks(v, &a, i))
      return false;
  Sizes s = {{"batch_size", "slots", cacheSize(a.slots, a.slotDims.batch)},
             {"tokens", "slots", cacheSize(a.slots, a.slotDims.position)},
             {"n_kv_head", "k", cacheSize(a.parts[0].rows, a.rowDims.head)},
             {"pages", "k_cache", DYNAMIC},
             {"page_size", "k_cache", DYNAMIC}};
  if (!verifyArray(v, "slots", a.slots, ELEMENTS_I32 | ELEMENTS_I64) ||
      !verifyStaticRange(v, s.heads, 1, MAX_LENGTH))
    return false;
  for (int i = 0; i < a.partCount; i++)
    if (!verifyShapes(v, &a, &a.parts[i], &s))
      return false;
  return verifyRange(v, s.batch, 0, MAX_LENGTH) &&
         verifyProduct(v, "tokens * n_kv_head", s.tokens, s.heads, MAX_LENGTH) &&
         verifyProduct(v, "pages * page_size", s.pages, s.pageSize, INT32_MAX);
}
