#include "Reference/Operands.h"

#include "Ir/Ir.h"
#include "Support/Error.h"
#include "Support/Numbers.h"

#include <inttypes.h>

const char *roleName(const Problem *problem, Role role) {
  static const char *const others[] = {"out", "lse", "sums", "d_out", "d_lse"};
  if (role >= ROLE_GRADIENTS)
    return outputName(problem, role - ROLE_GRADIENTS);
  if (role >= ROLE_OUT)
    return others[role - ROLE_OUT];
  return role >= ROLE_TABLES ? "a table of d_tables" : operandClauses[role].name;
}

const char *sizeName(SizeName name) {
  static const char *const names[SIZE_NAME_COUNT] = {"batch_size", "n_ctx_q", "n_ctx_kv", "pages",
                                                     "max_pages"};
  return names[name];
}

static NamedSize namedIf(bool condition, SizeName name) {
  return (NamedSize){.isNamed = condition, .name = name};
}

static NamedSize nameInRows(Dimensions dims, int dimension, SizeName length) {
  if (dimension < 0)
    return namedIf(false, length);
  return dimension == dims.batch ? namedIf(true, SIZE_BATCH)
                                 : namedIf(dimension == dims.position, length);
}

static NamedSize nameInClause(const Problem *problem, ClauseId clause, int dimension) {
  const NamedSize names[QUANTITY_COUNT] = {
      [BATCH_SIZE] = namedIf(true, SIZE_BATCH),
      [BATCH_SIZE_PLUS_1] = {.isNamed = true, .name = SIZE_BATCH, .extra = 1},
      [N_HEAD] = {.fixed = problem->nHead, .unit = "heads"},
      [N_KV_HEAD] = {.fixed = problem->nKvHead, .unit = "heads"},
      [PAGES] = namedIf(true, SIZE_PAGES),
      [PAGE_SIZE] = {.fixed = problem->pageSize, .unit = "keys in a page"},
      [N_CTX_Q] = namedIf(true, SIZE_N_CTX_Q),
      [N_CTX_KV] = namedIf(true, SIZE_N_CTX_KV),
      [MAX_PAGES] = namedIf(true, SIZE_MAX_PAGES),
      [ROW_BLOCKS] = {.name = SIZE_N_CTX_Q, .block = problem->blockRows},
      [KEY_BLOCKS] = {.name = SIZE_N_CTX_KV, .block = problem->blockKeys}};
  return names[quantityOf(problem, clause, dimension)];
}

NamedSize nameDimension(const Operands *operands, Role role, int dimension) {
  const Problem *problem = &operands->problem;
  int table = role - ROLE_GRADIENTS - firstTableGradient(problem);
  if (table >= 0)
    return (NamedSize){.table = operands->tensors[ROLE_TABLES + table]};
  if (role >= ROLE_TABLES && role < ROLE_OUT)
    return (NamedSize){0};
  if (role >= ROLE_GRADIENTS)
    role = (Role)differentiatedClause(problem, role - ROLE_GRADIENTS);
  if (problem->isBlockMap && role == ROLE_OUT)
    role = CLAUSE_BLOCKS;
  switch (role) {
  case CLAUSE_Q:
    return nameInRows(problem->queryDims, dimension, SIZE_N_CTX_Q);
  case CLAUSE_K:
  case CLAUSE_V:
    return problem->pageSize ? namedIf(dimension == problem->keyDims.batch, SIZE_PAGES)
                             : nameInRows(problem->keyDims, dimension, SIZE_N_CTX_KV);
  case ROLE_OUT:
  case ROLE_D_OUT:
    return nameInRows(problem->queryDims, dimension - problem->isPartial, SIZE_N_CTX_Q);
  case ROLE_LSE:
  case ROLE_SUMS:
  case ROLE_D_LSE:
    return nameInRows(problem->lseDims, dimension - problem->isPartial, SIZE_N_CTX_Q);
  default:
    return nameInClause(problem, (ClauseId)role, dimension);
  }
}

int64_t impliedSize(const Operands *operands, Role role, int dimension) {
  NamedSize named = nameDimension(operands, role, dimension);
  int64_t size = operands->sizes[named.name];
  if (named.isNamed || named.block)
    return size == ANY_SIZE ? size : ceilDiv(size, maxOf(named.block, 1)) + named.extra;
  if (named.table)
    return named.table->shape[dimension];
  return named.fixed ? named.fixed : dimOf(operands->values[role], dimension);
}

bool checkBinding(const char *name, MlirValue value, const Tensor *tensor, AttnError *error) {
  TensorType type;
  if (!readTensorType(typeOf(value), &type, error))
    return false;
  if (tensor->element != type.element || !shapeMatches(tensor, type.rank, type.shape))
    return fail(error, "%s is %s of %s, but the op takes %s of %s", name,
                shapeText(tensor->rank, tensor->shape).text, elementName(tensor->element),
                shapeText(type.rank, type.shape).text, elementName(type.element));
  return true;
}

/// `sources` remembers which operand told each size.
static bool learnSizes(Operands *operands, Role role, Role *sources, AttnError *error) {
  MlirValue value = operands->values[role];
  const Tensor *tensor = operands->tensors[role];
  if (tensor && !checkBinding(roleName(&operands->problem, role), value, tensor, error))
    return false;
  for (int d = 0; d < rankOf(value); ++d) {
    NamedSize named = nameDimension(operands, role, d);
    int64_t size = tensor ? tensor->shape[d] : dimOf(value, d),
            *known = &operands->sizes[named.name];
    if (named.fixed && size != ANY_SIZE && size != named.fixed)
      return fail(error, "%s has %" PRId64 " %s, but the op has %" PRId64,
                  roleName(&operands->problem, role), size, named.unit, named.fixed);
    if (named.table && size != ANY_SIZE && size != named.table->shape[d])
      return fail(error, "%s does not have the shape of its table, %s",
                  roleName(&operands->problem, role),
                  shapeText(named.table->rank, named.table->shape).text);
    if (!named.isNamed || size == ANY_SIZE)
      continue;
    if (size < named.extra)
      return fail(error, "%s is empty, but needs batch_size + 1 offsets",
                  roleName(&operands->problem, role));
    size -= named.extra;
    if (*known == ANY_SIZE) {
      *known = size;
      sources[named.name] = role;
    } else if (*known != size) {
      return fail(error, "%s is %" PRId64 " in %s, but %" PRId64 " in %s", sizeName(named.name),
                  *known, roleName(&operands->problem, sources[named.name]), size,
                  roleName(&operands->problem, role));
    }
  }
  return true;
}

/// A paged cache has no dimension for its keys, but a mask or a bias does.
static bool tieKeysToPages(Operands *operands, AttnError *error) {
  int64_t *keys = &operands->sizes[SIZE_N_CTX_KV], *pages = &operands->sizes[SIZE_MAX_PAGES];
  int64_t pageSize = operands->problem.pageSize, capacity = 0;
  if (*pages == ANY_SIZE && *keys != ANY_SIZE)
    *pages = ceilDiv(*keys, pageSize);
  if (*pages == ANY_SIZE)
    return true;
  if (__builtin_mul_overflow(*pages, pageSize, &capacity))
    capacity = INT64_MAX;
  if (*keys != ANY_SIZE && *keys != capacity)
    return fail(error,
                "n_ctx_kv is %" PRId64 " in the mask or bias, but the block table's %" PRId64
                " pages of %" PRId64 " hold %" PRId64,
                *keys, *pages, pageSize, capacity);
  *keys = capacity;
  return true;
}

static bool checkMapFits(const Operands *operands, Role role, AttnError *error) {
  const Tensor *map = operands->tensors[role];
  for (int d = map ? map->rank - 2 : 0; map && d < map->rank; ++d) {
    NamedSize named = nameDimension(operands, role, d);
    int64_t needed = impliedSize(operands, role, d);
    if (needed != ANY_SIZE && needed != map->shape[d])
      return fail(error,
                  "the block map has %" PRId64 " blocks of %" PRId64
                  ", which do not fit %s (%" PRId64 ")",
                  map->shape[d], named.block, sizeName(named.name), operands->sizes[named.name]);
  }
  return true;
}

bool bindOperands(MlirOperation op, const Bindings *bindings, Operands *operands,
                  AttnError *error) {
  return bindProblem(readProblem(op), bindings, operands, error);
}

bool bindProblem(Problem problem, const Bindings *bindings, Operands *operands, AttnError *error) {
  *operands =
      (Operands){.problem = problem, .sizes = {ANY_SIZE, ANY_SIZE, ANY_SIZE, ANY_SIZE, ANY_SIZE}};
  for (int n = 0; n < CLAUSE_COUNT; ++n)
    operands->values[n] = clauseValue(&problem, n);
  for (int n = 0; n < problem.backward.tableCount; ++n)
    operands->values[ROLE_TABLES + n] = problem.backward.tables[n];
  operands->values[ROLE_OUT] = problem.backward.out;
  operands->values[ROLE_LSE] = problem.backward.lse;
  operands->values[ROLE_D_OUT] = problem.backward.dOut;
  operands->values[ROLE_D_LSE] = problem.backward.dLse;
  for (int n = 0; n < problem.outputCount; ++n)
    operands->values[(problem.isBackward ? ROLE_GRADIENTS : ROLE_OUT) + n] = problem.outputs[n];
  Role sources[SIZE_NAME_COUNT] = {CLAUSE_Q};
  for (Role role = CLAUSE_Q; role < ROLE_COUNT; ++role) {
    operands->tensors[role] = findBinding(bindings, operands->values[role]);
    if (isPresent(operands->values[role]) && !learnSizes(operands, role, sources, error))
      return false;
  }
  return (!problem.pageSize || tieKeysToPages(operands, error)) &&
         checkMapFits(operands, problem.isBlockMap ? ROLE_OUT : CLAUSE_BLOCKS, error);
}

bool readOrigin(const Operands *operands, Role role, int64_t *origin) {
  const Tensor *given = operands->tensors[role];
  *origin = given ? loadInteger(given->element, given->data) : 0;
  return given || !isPresent(operands->values[role]) ||
         matchInteger(operands->values[role], origin);
}

static bool lacksData(const Operands *operands, Role role) {
  if (role >= CLAUSE_ORIGIN_B && role <= CLAUSE_ORIGIN_J)
    return !readOrigin(operands, role, &(int64_t){0});
  return isPresent(operands->values[role]) && !operands->tensors[role];
}

bool checkHasData(const Operands *operands, Role end, AttnError *error) {
  for (Role role = CLAUSE_Q; role < end; ++role)
    if (lacksData(operands, role))
      return fail(error, "the reference has no data for %s", roleName(&operands->problem, role));
  return true;
}

bool hasSequences(const Operands *operands) {
  for (Role role = CLAUSE_Q_LENS; role <= CLAUSE_CU_SEQLENS_KV; ++role)
    if (lacksData(operands, role))
      return false;
  if (lacksData(operands, CLAUSE_ORIGIN_I) || lacksData(operands, CLAUSE_ORIGIN_J))
    return false;
  const int64_t *sizes = operands->sizes;
  return sizes[SIZE_BATCH] != ANY_SIZE && sizes[SIZE_N_CTX_Q] != ANY_SIZE &&
         sizes[SIZE_N_CTX_KV] != ANY_SIZE;
}

static int64_t entryOr(const Operands *operands, Role role, int64_t batch, int64_t absent) {
  return operands->tensors[role] ? entryOf(operands, role, batch) : absent;
}

int64_t keyCapacity(const Operands *operands, int64_t batch) {
  return entryOr(operands, CLAUSE_CU_SEQLENS_KV, batch + 1, operands->sizes[SIZE_N_CTX_KV]) -
         entryOr(operands, CLAUSE_CU_SEQLENS_KV, batch, 0);
}

KeyRange keysOfRow(const Operands *operands, const Sequence *sequence, int64_t i) {
  const Problem *problem = &operands->problem;
  const int64_t widest = (int64_t)1 << 40; // Past any length, and far from overflow.
  int64_t p = i + sequence->diagonal;
  KeyRange keys = sequence->keys;
  if (problem->windowLeft >= 0)
    keys.begin = maxOf(keys.begin, p - minOf(problem->windowLeft, widest));
  if (problem->windowRight >= 0)
    keys.end = minOf(keys.end, p + minOf(problem->windowRight, widest) + 1);
  if (problem->causal)
    keys.end = minOf(keys.end, p + 1);
  keys.end = maxOf(keys.begin, keys.end);
  return keys;
}

Sequence readSequence(const Operands *operands, int64_t batch) {
  Sequence sequence = {.batch = batch,
                       .qToken = entryOr(operands, CLAUSE_CU_SEQLENS_Q, batch, 0),
                       .keyToken = entryOr(operands, CLAUSE_CU_SEQLENS_KV, batch, 0)};
  int64_t rows = entryOr(operands, CLAUSE_CU_SEQLENS_Q, batch + 1, operands->sizes[SIZE_N_CTX_Q]);
  int64_t length = entryOr(operands, CLAUSE_KV_LENS, batch, keyCapacity(operands, batch));
  sequence.queries = entryOr(operands, CLAUSE_Q_LENS, batch, rows - sequence.qToken);
  sequence.keys = (KeyRange){minOf(entryOr(operands, CLAUSE_KV_STARTS, batch, 0), length), length};
  Origin *origin = &sequence.origin;
  int64_t *parts[] = {&origin->b, &origin->h, &origin->i, &origin->j};
  for (int n = 0; n < COUNT_OF(parts); ++n)
    (void)readOrigin(operands, CLAUSE_ORIGIN_B + n, parts[n]);
  sequence.diagonal =
      (operands->problem.bottomRight ? length - sequence.queries : 0) + origin->i - origin->j;
  // Rows' ranges only move right, and overlap or touch.
  if (sequence.queries > 0) {
    KeyRange last = keysOfRow(operands, &sequence, sequence.queries - 1);
    int64_t begin = keysOfRow(operands, &sequence, 0).begin;
    sequence.liveKeys = (KeyRange){begin, maxOf(begin, minOf(last.end, length))};
  }
  return sequence;
}

Place queryPlace(const Sequence *sequence, int64_t head, int64_t i) {
  return (Place){sequence->batch, head, sequence->qToken + i};
}

Place keyPlace(const Operands *operands, const Sequence *sequence, int64_t kvHead, int64_t j) {
  int64_t pageSize = operands->problem.pageSize;
  if (!pageSize)
    return (Place){sequence->batch, kvHead, sequence->keyToken + j};
  int64_t entry[] = {sequence->batch, j / pageSize};
  return (Place){(int64_t)loadAt(operands->tensors[CLAUSE_BLOCK_TABLE], entry), kvHead,
                 j % pageSize};
}

static void findIndex(Dimensions dims, Place place, int64_t *index) {
  if (dims.batch >= 0)
    index[dims.batch] = place.batch;
  if (dims.head >= 0)
    index[dims.head] = place.head;
  index[dims.position] = place.position;
}

void *addressOf(const Tensor *tensor, Dimensions dims, Place place) {
  int64_t index[ATTN_MAX_RANK] = {0};
  findIndex(dims, place, index);
  return elementAt(tensor, index);
}

void *featureAt(const Tensor *tensor, Dimensions dims, Place place, int64_t feature) {
  int64_t index[ATTN_MAX_RANK] = {0};
  findIndex(dims, place, index);
  index[dims.feature] = feature;
  if (tensor->rank == VECTORIZED_RANK) {
    int64_t x = tensor->shape[VECTORIZED_RANK - 1];
    index[VECTORIZED_RANK - 1] = index[CUT_DIMENSION] % x;
    index[CUT_DIMENSION] /= x;
  }
  return elementAt(tensor, index);
}

/// NumPy's rule: dimensions line up from the right, and those of size 1 repeat.
static void broadcastIndex(const Tensor *tensor, const int64_t *index, int rank, int64_t *own) {
  for (int d = 0; d < tensor->rank; ++d)
    own[d] = tensor->shape[d] == 1 ? 0 : index[rank - tensor->rank + d];
}

void scoreIndex(const Operands *operands, Role role, Place row, int64_t j, int64_t *own) {
  const Tensor *tensor = operands->tensors[role];
  if (hasHeads(&operands->problem))
    broadcastIndex(tensor, (int64_t[]){row.batch, row.head, row.position, j}, 4, own);
  else
    broadcastIndex(tensor, (int64_t[]){row.batch, row.position, j}, 3, own);
}

void *tokenFactorAt(const Tensor *factors, TensorLayout layout, MlirValue array, Place place) {
  int64_t index[ATTN_MAX_RANK] = {0};
  findIndex(factorDimensions(layout, array), place, index);
  broadcastIndex(factors, index, TOKEN_FACTOR_RANK, index);
  return elementAt(factors, index);
}

double loadHeadFactor(const Tensor *factors, int64_t batch, int64_t head) {
  int64_t index[ATTN_MAX_RANK] = {0};
  broadcastIndex(factors, (int64_t[]){batch, head}, 2, index);
  return loadAt(factors, index);
}

double operandFactor(const Operands *operands, Role role, int64_t batch, Place place) {
  const Tensor *factors = operands->tensors[factorOf(role)];
  double ofDropout = role == CLAUSE_V ? dropoutRate(&operands->problem).scale : 1;
  if (!factors)
    return ofDropout;
  if (factors->rank < TOKEN_FACTOR_RANK)
    return ofDropout * loadHeadFactor(factors, batch, place.head);
  return ofDropout * loadElement(ATTN_F32, tokenFactorAt(factors, operands->problem.layout,
                                                         operands->values[role], place));
}

Tensor rowAt(const Tensor *tensor, Dimensions dims, Place place) {
  return (Tensor){.element = tensor->element,
                  .rank = 1,
                  .shape = {dims.feature < 0 ? 1 : tensor->shape[dims.feature]},
                  .strides = {dims.feature < 0 ? 1 : tensor->strides[dims.feature]},
                  .data = addressOf(tensor, dims, place)};
}
