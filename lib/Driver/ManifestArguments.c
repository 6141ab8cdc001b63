#include "Driver/ManifestArguments.h"

#include "Dialect/Cache.h"
#include "Driver/Express.h"
#include "Driver/ViewBounds.h"
#include "Ir/Diagnostics.h"

#include <inttypes.h>
#include <string.h>

/// An argument or a result of an attention op. A size is null until something gives it one.
typedef struct Sized {
  MlirValue value;
  const char *name;
  const Expression *shape[ATTN_MAX_RANK];
  bool isOrigin;
} Sized;

typedef struct Describer {
  Arena *arena;
  ManifestFunction *function;
  Sized *values; ///< The arguments come first.
  int valueCount;
  /// Once every argument's sizes have their symbols, those that views make of them are known too.
  /// It is then set, and says whether one could not be expressed.
  bool *isStuck;
} Describer;

/// A dimension of a value that has the size of some quantity, plus `extra`.
typedef struct Use {
  MlirValue value;
  int dimension;
  int extra;
} Use;

typedef struct Uses {
  const Use *items;
  int count;
} Uses;
#define USES(...) LIST_OF(Uses, Use, __VA_ARGS__)

static const Expression *addSymbol(const Describer *d, const char *name, int64_t min, int64_t max) {
  ManifestFunction *function = d->function;
  for (int i = 0; i < function->symbolCount; i++)
    if (!strcmp(function->symbols[i].name, name))
      name = arenaFormat(d->arena, "%s_%d", name, function->symbolCount);
  function->symbols[function->symbolCount] = (Symbol){name, min, max};
  return symbolExpression(d->arena, function->symbolCount++);
}

Buffer *addBuffer(Arena *arena, ManifestFunction *function, const char *name, BufferRole role,
                  const TensorType *type) {
  for (int i = 0; i < function->bufferCount; i++)
    if (!strcmp(function->buffers[i].name, name))
      name = arenaFormat(arena, "%s_%d", name, function->bufferCount);
  Buffer *buffer = &function->buffers[function->bufferCount++];
  *buffer = (Buffer){.name = name,
                     .role = role,
                     .element = type->element,
                     .rank = type->rank,
                     .alignment = elementBytes(type->element)};
  return buffer;
}

void setRowMajorStrides(Arena *arena, Buffer *buffer) {
  const Expression *stride = constantExpression(arena, 1);
  for (int d = buffer->rank - 1; d >= 0; d--) {
    buffer->strides[d] = stride;
    stride = binaryExpression(arena, OP_MUL, buffer->shape[d], stride);
  }
}

void addRequirement(Arena *arena, ManifestFunction *function, const Expression *holds,
                    const char *message) {
  if (!holds || (holds->op == OP_CONSTANT && holds->value))
    return;
  for (int i = 0; i < function->requirementCount; i++)
    if (isSameExpression(function->requirements[i].holds, holds))
      return;
  Requirement *grown = ARENA_NEW(arena, Requirement, function->requirementCount + 1);
  for (int i = 0; i < function->requirementCount; i++)
    grown[i] = function->requirements[i];
  grown[function->requirementCount++] = (Requirement){holds, message};
  function->requirements = grown;
}

static Sized *findSized(const Describer *d, MlirValue value) {
  for (int i = 0; i < d->valueCount; i++)
    if (isSame(d->values[i].value, value))
      return &d->values[i];
  return NULL;
}

static void track(Describer *d, MlirValue value) {
  Sized *sized = &d->values[d->valueCount++];
  sized->value = value;
  for (int i = 0; i < minOf(rankOf(value), ATTN_MAX_RANK); i++)
    if (dimOf(value, i) != DYNAMIC)
      sized->shape[i] = constantExpression(d->arena, dimOf(value, i));
}

static const Expression *expressExtent(const void *describer, Extent extent);

static const Expression *expressLeaf(const void *describer, MlirValue value) {
  const Describer *d = describer;
  const Sized *scalar = findSized(d, value);
  if (scalar)
    return d->function->buffers[scalar - d->values].value;
  Extent extent = traceExtent((Extent){value, -1});
  return isSame(extent.value, value) ? NULL : expressExtent(d, extent);
}

static const Expression *expressExtent(const void *describer, Extent extent) {
  const Describer *d = describer;
  extent = traceExtent(extent);
  const Sized *sized = findSized(d, extent.value);
  Extent factors[ATTN_MAX_RANK];
  int count = factorsOfExtent(extent, factors);
  const Expression *size = NULL;
  if (extent.dimension < 0)
    size = express(&(Expresser){d->arena, expressLeaf, d}, extent.value);
  else if (dimOf(extent.value, extent.dimension) != DYNAMIC)
    return constantExpression(d->arena, dimOf(extent.value, extent.dimension));
  else if (sized)
    size = sized->shape[extent.dimension];
  for (int i = 0; i < count; i++) {
    const Expression *factor = expressExtent(d, factors[i]);
    size = i ? binaryExpression(d->arena, OP_MUL, size, factor) : factor;
  }
  if (d->isStuck && !size)
    *d->isStuck = true;
  return size;
}

/// Null where the use does not apply: the clause is absent, or has no such dimension. Null too for
/// a size that is computed, until that can be expressed.
static const Expression **findSize(const Describer *d, Use use) {
  if (!isPresent(use.value) || use.dimension < 0 || use.dimension >= rankOf(use.value))
    return NULL;
  Extent extent = traceExtent((Extent){use.value, use.dimension});
  Sized *sized = extent.dimension >= 0 ? findSized(d, extent.value) : NULL;
  if (sized)
    return &sized->shape[extent.dimension];
  if (!d->isStuck && (extent.dimension < 0 || dimOf(extent.value, extent.dimension) == DYNAMIC))
    return NULL;
  const Expression **computed = ARENA_NEW(d->arena, const Expression *, 1);
  *computed = expressExtent(d, extent);
  return *computed ? computed : NULL;
}

/// Only an argument's size can give a symbol its value.
static bool isOfArgument(const Describer *d, const Expression *const *size) {
  for (int i = 0; i < d->function->argumentCount; i++)
    for (int dimension = 0; dimension < ATTN_MAX_RANK; dimension++)
      if (size == &d->values[i].shape[dimension])
        return true;
  return false;
}

static void requireAtMost(const Describer *d, const Expression *size, int64_t max,
                          const char *what) {
  if (size && (size->op != OP_SYMBOL || d->function->symbols[size->value].max > max))
    addRequirement(d->arena, d->function,
                   binaryExpression(d->arena, OP_LE, size, constantExpression(d->arena, max)),
                   arenaFormat(d->arena, "%s must be at most %" PRId64, what, max));
}

/// Makes all the uses agree on one quantity, and returns it. It is `size` if that is given, else
/// what a use has already, else a new symbol if it has a `name`.
static const Expression *unify(const Describer *d, const char *name, const Expression *size,
                               int64_t max, Uses uses) {
  for (int i = 0; !size && i < uses.count; i++) {
    const Expression **known = findSize(d, uses.items[i]);
    if (known && *known)
      size = binaryExpression(d->arena, OP_SUB, *known,
                              constantExpression(d->arena, uses.items[i].extra));
  }
  for (int i = 0; i < uses.count; i++) {
    const Expression **slot = findSize(d, uses.items[i]);
    if (!slot || (!size && !(name && isOfArgument(d, slot))))
      continue;
    size = size ? size : addSymbol(d, name, 0, max);
    const Expression *wanted =
        binaryExpression(d->arena, OP_ADD, size, constantExpression(d->arena, uses.items[i].extra));
    if (!*slot)
      *slot = wanted;
    else if (!isSameExpression(*slot, wanted))
      addRequirement(d->arena, d->function, binaryExpression(d->arena, OP_EQ, *slot, wanted),
                     arenaFormat(d->arena, "the arguments disagree on %s", name ? name : "a size"));
  }
  if (d->isStuck && max > 0)
    requireAtMost(d, size, max, name);
  return size;
}

static Use at(MlirValue value, int dimension) { return (Use){value, dimension, 0}; }

/// With split dimensions in front.
static Use shiftedAt(MlirValue value, int dimension, int splits) {
  return at(value, dimension < 0 ? -1 : dimension + splits);
}

static int dimensionOf(Dimensions dims, Quantity quantity, Quantity length) {
  return quantity == BATCH_SIZE ? dims.batch : quantity == length ? dims.position : -1;
}

/// The dimensions of the op's operands and outputs that count `quantity`.
static Uses usesOf(const Describer *d, const Problem *p, Quantity quantity) {
  int query = dimensionOf(p->queryDims, quantity, N_CTX_Q),
      lse = dimensionOf(p->lseDims, quantity, N_CTX_Q);
  int key = p->pageSize ? -1 : dimensionOf(p->keyDims, quantity, N_CTX_KV);
  const Backward *given = &p->backward;
  Uses others = p->isBackward
                    ? USES(at(p->q, query), at(p->k, key), at(p->v, key), at(given->out, query),
                           at(given->lse, lse), at(given->dOut, query), at(given->dLse, lse))
                : p->isBlockMap ? USES(at(p->q, query), at(p->k, key))
                                : USES(at(p->q, query), at(p->k, key), at(p->v, key),
                                       shiftedAt(p->outputs[0], query, p->isPartial),
                                       shiftedAt(p->outputs[1], lse, p->isPartial),
                                       shiftedAt(p->outputs[2], lse, p->isPartial));
  Use *uses = ARENA_NEW(d->arena, Use, others.count + CLAUSE_COUNT * MAX_CLAUSE_RANK);
  int count = 0;
  for (; count < others.count; count++)
    uses[count] = others.items[count];
  for (ClauseId clause = FIRST_OPTIONAL_CLAUSE; clause < CLAUSE_COUNT; clause++) {
    MlirValue value = clause == CLAUSE_BLOCKS ? mapOf(p) : clauseValue(p, clause);
    for (int i = 0; isPresent(value) && i < rankOf(value); i++) {
      Quantity own = quantityOf(p, clause, i);
      bool isOneMore = own == BATCH_SIZE_PLUS_1;
      if ((isOneMore ? BATCH_SIZE : own) == quantity)
        uses[count++] = (Use){value, i, isOneMore};
    }
  }
  return (Uses){uses, count};
}

static void requireLength(const Describer *d, const Expression *length, const char *what) {
  requireAtMost(d, length, MAX_LENGTH, what);
}

static void unifyBatchAndHeads(const Describer *d, const Problem *p) {
  unify(d, "batch_size", NULL, INT32_MAX, usesOf(d, p, BATCH_SIZE));
  unify(d, "n_head", constantExpression(d->arena, p->nHead), 0, usesOf(d, p, N_HEAD));
  unify(d, "n_kv_head", constantExpression(d->arena, p->nKvHead), 0, usesOf(d, p, N_KV_HEAD));
}

static void unifyBlocks(const Describer *d, const Problem *p, Quantity quantity,
                        const Expression *length, int64_t size) {
  if (isPresent(mapOf(p)))
    unify(d, quantityName(quantity),
          binaryExpression(d->arena, OP_CEILDIV, length, constantExpression(d->arena, size)), 0,
          usesOf(d, p, quantity));
}

static void unifyLengths(const Describer *d, const Problem *p) {
  const Expression *queries = unify(d, "n_ctx_q", NULL, MAX_LENGTH, usesOf(d, p, N_CTX_Q));
  const Expression *group = constantExpression(d->arena, p->nHead / p->nKvHead);
  requireLength(d, binaryExpression(d->arena, OP_MUL, queries, group),
                "n_ctx_q times the query heads that share a KV head");

  const Expression *keys = NULL;
  if (p->pageSize) {
    const Expression *pages = unify(d, "pages", NULL, INT32_MAX,
                                    USES(at(p->k, p->keyDims.batch), at(p->v, p->valueDims.batch)));
    unify(d, "pages", pages, INT32_MAX, usesOf(d, p, PAGES));
    unify(d, "page_size", constantExpression(d->arena, p->pageSize), 0, usesOf(d, p, PAGE_SIZE));
    const Expression *maxPages = unify(d, "max_pages", NULL, MAX_LENGTH, usesOf(d, p, MAX_PAGES));
    keys = binaryExpression(d->arena, OP_MUL, maxPages, constantExpression(d->arena, p->pageSize));
    requireLength(d, keys, "max_pages times the page size");
  }
  keys = unify(d, "n_ctx_kv", keys, MAX_LENGTH, usesOf(d, p, N_CTX_KV));
  unifyBlocks(d, p, ROW_BLOCKS, queries, p->blockRows);
  unifyBlocks(d, p, KEY_BLOCKS, keys, p->blockKeys);
}

static void unifyCombination(const Describer *d, const Combination *c) {
  unify(d, "splits", NULL, MAX_SPLITS, USES(at(c->outs, 0), at(c->maxima, 0), at(c->sums, 0)));
  const struct {
    const char *name;
    int out, lse;
    int64_t max;
  } quantities[] = {{"batch_size", c->outDims.batch, c->lseDims.batch, INT32_MAX},
                    {"n_ctx_q", c->outDims.position, c->lseDims.position, MAX_LENGTH}};
  for (int i = 0; i < COUNT_OF(quantities); i++) {
    int out = quantities[i].out, lse = quantities[i].lse;
    unify(d, quantities[i].name, NULL, quantities[i].max,
          USES(shiftedAt(c->outs, out, 1), shiftedAt(c->maxima, lse, 1), shiftedAt(c->sums, lse, 1),
               at(c->outputs[0], out), at(c->outputs[1], lse)));
  }
}

/// Null unless the value is made of all of one argument, or of one op's result.
static Sized *findSource(const Describer *d, MlirValue value) {
  for (Pointwise p; isPresent(value) && readPointwise(d->arena, definingOp(value), &p) &&
                    p.readCount == 1 && !isArraySlice(p.op);)
    value = p.reads[0].array;
  return findSized(d, value);
}

static void giveName(const Describer *d, MlirValue value, const char *name) {
  Sized *sized = findSource(d, value);
  if (sized && !sized->name)
    sized->name = name;
}

static void describeAttention(const Describer *d, const Problem *p) {
  for (int i = 0; i < CLAUSE_COUNT; i++)
    giveName(d, clauseValue(p, i), operandClauses[i].name);
  for (int i = CLAUSE_ORIGIN_B; i <= CLAUSE_ORIGIN_J; i++) {
    Sized *origin = findSized(d, clauseValue(p, i));
    if (origin)
      origin->isOrigin = true;
  }
  giveName(d, p->backward.out, "out");
  giveName(d, p->backward.lse, "lse");
  giveName(d, p->backward.dOut, "d_out");
  giveName(d, p->backward.dLse, "d_lse");
  for (int i = 0; i < p->outputCount; i++)
    giveName(d, p->outputs[i], outputName(p, i));
  unifyBatchAndHeads(d, p);
  unifyLengths(d, p);
  for (int i = 0; p->isBackward && i < p->outputCount; i++) {
    MlirValue operand = differentiatedValue(p, i);
    for (int dimension = 0; dimension < rankOf(operand); dimension++)
      unify(d, arenaFormat(d->arena, "the shape of %s", outputName(p, i)), NULL, INT32_MAX,
            USES(at(operand, dimension), at(p->outputs[i], dimension)));
  }
}

static void describePlainSoftmax(const Describer *d, PlainSoftmax s) {
  giveName(d, s.scores, "scores");
  giveName(d, s.values, "values");
  giveName(d, s.output, "out");
  int last = rankOf(s.scores) - 1;
  for (int i = 0; i < last; i++)
    unify(d, i == last - 1 ? "rows" : arenaFormat(d->arena, "batch_size%d", i), NULL, MAX_LENGTH,
          USES(at(s.scores, i), at(s.values, i == last - 1 ? -1 : i), at(s.output, i)));
  unify(
      d, "row_length", NULL, MAX_LENGTH,
      USES(at(s.scores, last), isPresent(s.values) ? at(s.values, last - 1) : at(s.output, last)));
  if (isPresent(s.values))
    unify(d, "d_value", NULL, MAX_HEAD_SIZE, USES(at(s.values, last), at(s.output, last)));
}

static void describeCombination(const Describer *d, const Combination *c) {
  giveName(d, c->outs, "outs");
  giveName(d, c->maxima, isPresent(c->sums) ? "maxima" : "lses");
  giveName(d, c->sums, "sums");
  giveName(d, c->sinks, "sinks");
  giveName(d, c->outputs[0], "out");
  giveName(d, c->outputs[1], "lse");
  unifyCombination(d, c);
}

/// A dimension of factors that has size 1 broadcasts.
static Use factorsAt(MlirValue factors, int dimension) {
  return at(factors, isPresent(factors) && dimension >= 0 && dimOf(factors, dimension) != 1
                         ? dimension
                         : -1);
}

static void unifyAppended(const Describer *d, const Append *a, const Appended *part) {
  const Appended *k = &a->parts[0];
  MlirValue scale = part->scale;
  Dimensions rows = a->rowDims, cache = part->cacheDims;
  int rank = isPresent(scale) ? rankOf(scale) : 0;
  Dimensions perToken = {-1, -1, -1, -1}, perHead = perToken;
  if (isPerToken(scale))
    perToken = factorDimensions(a->layout, part->cache);
  else
    perHead = (Dimensions){rank - 2, rank - 1, -1, -1};
  Use (*scaleAt)(MlirValue, int) = a->computesScales ? at : factorsAt;
  // The vectorized sizes are static, so the verifier has compared them.
  bool isPlain = !isVectorized(part->cache);

  const Expression *heads = constantExpression(d->arena, cacheSize(k->rows, rows.head));
  unify(d, "n_kv_head", heads, 0,
        USES(at(part->rows, rows.head), at(part->cache, cache.head), scaleAt(scale, perToken.head),
             scaleAt(scale, perHead.head)));
  unify(d, part == k ? "d_head" : "d_value", NULL, MAX_HEAD_SIZE,
        USES(at(part->rows, rows.feature), at(part->cache, isPlain ? cache.feature : -1)));
  unify(d, "batch_size", rows.batch < 0 ? constantExpression(d->arena, 1) : NULL, MAX_LENGTH,
        USES(at(a->slots, a->slotDims.batch), at(part->rows, rows.batch),
             scaleAt(scale, perHead.batch)));
  const Expression *tokens =
      unify(d, "tokens", NULL, MAX_LENGTH,
            USES(at(a->slots, a->slotDims.position), at(part->rows, rows.position)));
  requireLength(d, binaryExpression(d->arena, OP_MUL, tokens, heads), "tokens times n_kv_head");
  const Expression *pages = unify(d, "pages", NULL, INT32_MAX,
                                  USES(at(k->cache, cache.batch), at(part->cache, cache.batch),
                                       scaleAt(scale, perToken.batch)));
  const Expression *slots = unify(d, "page_size", NULL, INT32_MAX,
                                  USES(at(k->cache, k->cacheDims.position),
                                       at(part->cache, isPlain ? cache.position : -1),
                                       scaleAt(scale, perToken.position)));
  if (pages)
    slots = binaryExpression(d->arena, OP_MUL, pages, slots);
  addRequirement(d->arena, d->function,
                 binaryExpression(d->arena, OP_LE, slots, constantExpression(d->arena, INT32_MAX)),
                 "a cache must have fewer than 2^31 slots");
}

static void describeAppend(const Describer *d, const Append *a) {
  giveName(d, a->slots, "slots");
  for (const Appended *part = a->parts; part < a->parts + a->partCount; part++) {
    giveName(d, part->rows, part->name);
    giveName(d, part->cache, arenaFormat(d->arena, "%s_cache", part->name));
    giveName(d, part->scale, arenaFormat(d->arena, "%s_scale", part->name));
    unifyAppended(d, a, part);
  }
}

static void describeStrides(const Describer *d, const TensorType *type, Buffer *buffer) {
  setRowMajorStrides(d->arena, buffer);
  for (int i = 0; type->isStrided && i < type->rank; i++) {
    if (type->strides[i] != ANY_SIZE)
      buffer->strides[i] = constantExpression(d->arena, type->strides[i]);
    else if (i < type->rank - 1)
      buffer->strides[i] =
          addSymbol(d, arenaFormat(d->arena, "%s_stride%d", buffer->name, i), 0, MAX_TENSOR_BYTES);
  }
}

static void describeArgument(const Describer *d, const Interface *piece, int index) {
  Sized *sized = &d->values[index];
  const TensorType *type = &piece->argumentTypes[index];
  BufferRole role = !mlirTypeIsAShaped(typeOf(sized->value)) ? ROLE_SCALAR
                    : piece->isWritten[index]                ? ROLE_OUTPUT
                                                             : ROLE_INPUT;
  const char *name = sized->name ? sized->name : arenaFormat(d->arena, "arg%d", index);
  Buffer *buffer = addBuffer(d->arena, d->function, name, role, type);
  for (int i = 0; i < type->rank; i++)
    buffer->shape[i] = sized->shape[i] =
        sized->shape[i]
            ? sized->shape[i]
            : addSymbol(d, arenaFormat(d->arena, "%s_size%d", buffer->name, i), 0, INT32_MAX);
  describeStrides(d, type, buffer);
  if (role == ROLE_SCALAR)
    buffer->value = sized->isOrigin ? addSymbol(d, buffer->name, 0, MAX_ORIGIN)
                                    : addSymbol(d, buffer->name, INT64_MIN, INT64_MAX);
}

static void describeResults(const Describer *d, const Interface *piece) {
  MlirOperation terminator = mlirBlockGetTerminator(bodyOf(piece->function, 0));
  for (int i = 0; i < piece->resultCount; i++) {
    const Sized *sized = findSource(d, operandOf(terminator, i));
    const char *name = sized && sized->name ? sized->name : arenaFormat(d->arena, "result%d", i);
    addBuffer(d->arena, d->function, name, ROLE_RESULT, &piece->resultTypes[i]);
  }
}

static void describeOp(const Describer *d, MlirOperation op) {
  if (isPlainSoftmax(op)) {
    describePlainSoftmax(d, readPlainSoftmax(op));
  } else if (isAppend(op)) {
    Append append = readAppend(op);
    describeAppend(d, &append);
  } else if (isCombine(op)) {
    Combination combination = readCombination(op);
    describeCombination(d, &combination);
  } else {
    Problem problem = readProblem(op);
    describeAttention(d, &problem);
  }
}

/// Ties the sizes that an op around an attention takes to be equal. False if it is no such op.
static bool unifyOtherOp(const Describer *d, MlirOperation op) {
  if (isOp(op, "bufferization.materialize_in_destination")) {
    for (int i = 0; i < rankOf(operandOf(op, 0)); i++)
      unify(d, NULL, NULL, 0, USES(at(operandOf(op, 0), i), at(operandOf(op, 1), i)));
    return true;
  }
  Pointwise p;
  if (!readPointwise(d->arena, op, &p))
    return isOp(op, "memref.alloc");
  for (const ArrayRead *read = p.reads; read < p.reads + p.readCount; read++)
    for (int i = 0; read->isWhole && i < rankOf(read->array); i++)
      if (mlirAffineExprIsADim(read->indices[i]))
        unify(d, NULL, NULL, 0,
              USES(at(read->array, i),
                   at(p.result, (int)mlirAffineDimExprGetPosition(read->indices[i]))));
  return true;
}

/// Goes over the ops again, which now adds no symbol, only requirements.
static bool requireComputedSizes(Describer d, MlirOperation function) {
  bool isStuck = false;
  d.isStuck = &isStuck;
  FOR_EACH_OP(op, bodyOf(function, 0)) {
    Pointwise p;
    if (isAttentionOp(op))
      describeOp(&d, op);
    else if (unifyOtherOp(&d, op) && readPointwise(d.arena, op, &p))
      addRequirement(d.arena, d.function, expressBounds(d.arena, &p, expressExtent, &d),
                     arenaFormat(d.arena, "the sizes do not fit the function's %s", nameOf(op)));
    if (isStuck)
      return opError(op, "has a size that is not made of the arguments' by integer arithmetic");
  }
  return true;
}

bool describeSignature(Arena *arena, const Interface *piece, ManifestFunction *function) {
  if (piece->argumentCount + piece->resultCount > MAX_BUFFERS)
    return opError(piece->function, "has more than %d arguments and results", MAX_BUFFERS);
  Ops ops = collectOps(arena, piece->function, isAttentionOp);
  int values = piece->argumentCount + MAX_OUTPUTS * ops.count;
  *function = (ManifestFunction){.name = piece->name,
                                 .symbols = ARENA_NEW(arena, Symbol, 2 * ATTN_MAX_RANK * values),
                                 .buffers = ARENA_NEW(arena, Buffer, MAX_BUFFERS),
                                 .argumentCount = piece->argumentCount,
                                 .resultCount = piece->resultCount};
  Describer d = {arena, function, ARENA_NEW(arena, Sized, values), 0, NULL};
  for (int i = 0; i < piece->argumentCount; i++)
    track(&d, piece->arguments[i]);
  for (int i = 0; i < ops.count; i++)
    for (int r = 0; r < resultCount(ops.items[i]); r++)
      track(&d, resultOf(ops.items[i], r));
  for (int i = 0; i < ops.count; i++)
    describeOp(&d, ops.items[i]);
  bool hasOtherOps = false;
  FOR_EACH_OP(op, bodyOf(piece->function, 0)) { hasOtherOps |= ops.count && unifyOtherOp(&d, op); }
  for (int i = 0; i < piece->argumentCount; i++)
    describeArgument(&d, piece, i);
  describeResults(&d, piece);
  if (hasOtherOps && !requireComputedSizes(d, piece->function))
    return false;
  return function->symbolCount <= MAX_SYMBOLS ||
         opError(piece->function, "has more than %d dynamic sizes and strides", MAX_SYMBOLS);
}
