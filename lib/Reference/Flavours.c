// Turns plain random q, k and v into data that breaks careless kernels.
#include "Reference/Draft.h"
#include "Support/Numbers.h"

#include <math.h>
#include <string.h>

/// Halves a value that the type cannot hold until it can.
static void storeFinite(ElementType type, void *address, double value) {
  while (isfinite(value) && (isFloatElement(type) ? !isfinite(roundToElement(type, value))
                                                  : fabs(value) > largestElement(type)))
    value /= 2;
  storeElement(type, address, value);
}

/// Points a late key along one query, whose running maximum then jumps by 6 to 60.
static void addSpike(Draft *draft, const Sequence *sequence, int64_t head) {
  const Operands *operands = &draft->operands;
  const Problem *problem = &operands->problem;
  int64_t i = randomBetween(&draft->random, sequence->queries / 2, sequence->queries - 1);
  KeyRange keys = keysOfRow(operands, sequence, i);
  if (keys.begin == keys.end)
    return;
  int64_t j = randomBetween(&draft->random, (keys.begin + keys.end - 1) / 2, keys.end - 1);
  Tensor query =
      rowAt(operands->tensors[CLAUSE_Q], problem->queryDims, queryPlace(sequence, head, i));
  const Tensor *k = draft->made[CLAUSE_K];
  Place key = keyPlace(operands, sequence, head / (problem->nHead / problem->nKvHead), j);
  double score = 0;
  for (int64_t c = 0; c < problem->dHead; ++c)
    score += problem->scale * loadAt(&query, &c) * loadAt(&query, &c);
  // Small factors make up for the size of an i8.
  for (Role role = CLAUSE_Q; role <= CLAUSE_K; ++role)
    score /= hasScaledIntegers(draft, role) ? I8_DEVIATION : 1;
  double gain = copysign(fmin(randomUniform(&draft->random, 8, 60) / fabs(score), 64), score);
  for (int64_t c = 0; c < problem->dHead; ++c)
    storeFinite(k->element, featureAt(k, problem->keyDims, key, c), gain * loadAt(&query, &c));
}

static void addSpikes(Draft *draft) {
  const Operands *operands = &draft->operands;
  for (int64_t b = 0; b < operands->sizes[SIZE_BATCH]; ++b) {
    Sequence sequence = readSequence(operands, b);
    for (int64_t n = 0; sequence.queries > 0 && n < 2 * operands->problem.nHead; ++n)
      addSpike(draft, &sequence, n / 2);
  }
}

/// Either spreads all scores, or moves each row's scores far up or down together.
static bool enlarge(Draft *draft, Role role, bool movesTogether, AttnError *error) {
  const Tensor *tensor = draft->made[role];
  if (!tensor)
    return true;
  Tensor plain; // Rows may overlap, and an element must grow only once.
  if (!allocateTensor(tensor->element, tensor->rank, tensor->shape, &plain, error))
    return false;
  bool isCopied = copyTensor(tensor, &plain, error);
  int largest = elementBytes(tensor->element) == 1 ? 5 : tensor->element == ATTN_F16 ? 13 : 17;
  if (draft->operands.problem.isBackward)
    largest = 6; // Its range ends at products of about 1e6.
  // Half the time they stay small enough for several keys to matter.
  int limit = randomChance(&draft->random, 50) ? 3 : largest;
  double factor = ldexp(1, (int)randomBetween(&draft->random, 1, limit) + 2 * movesTogether);
  int64_t index[ATTN_MAX_RANK] = {0};
  for (bool more = isCopied && elementCount(tensor) > 0; more;
       more = nextIndex(tensor->rank, tensor->shape, index)) {
    double value = loadAt(&plain, index);
    if (!movesTogether)
      storeFinite(tensor->element, elementAt(tensor, index), value * factor);
    else if (index[tensor->rank - 1] == 0)
      storeFinite(tensor->element, elementAt(tensor, index),
                  role == CLAUSE_Q ? copysign(factor, value) : factor);
  }
  freeTensor(&plain);
  return isCopied;
}

static int64_t sizeOr1(const Tensor *tensor, int dimension) {
  return dimension < 0 ? 1 : tensor->shape[dimension];
}

/// `isLive` has an i1 for each batch entry (or page) and position.
static void markLive(const Operands *operands, Role role, const Tensor *isLive) {
  for (int64_t b = 0; b < operands->sizes[SIZE_BATCH]; ++b) {
    Sequence sequence = readSequence(operands, b);
    KeyRange live = role == CLAUSE_Q ? (KeyRange){0, sequence.queries} : sequence.liveKeys;
    for (int64_t n = live.begin; n < live.end; ++n) {
      Place place =
          role == CLAUSE_Q ? queryPlace(&sequence, 0, n) : keyPlace(operands, &sequence, 0, n);
      storeAt(isLive, (int64_t[]){isLive->shape[0] > 1 ? place.batch : 0, place.position}, 1);
    }
  }
}

/// An i8 has no NaN, so it gets its largest value.
static void poisonRow(const Draft *draft, Role role, Dimensions dims, Place place) {
  const Tensor *tensor = draft->made[role];
  double poison = isFloatElement(tensor->element) ? NAN : largestElement(tensor->element);
  if (tensor->rank < VECTORIZED_RANK) {
    Tensor row = rowAt(tensor, dims, place);
    fillTensor(&row, poison);
    return;
  }
  for (int64_t c = 0; c < cacheSize(draft->operands.values[role], dims.feature); ++c)
    storeElement(tensor->element, featureAt(tensor, dims, place, c), poison);
}

/// Those of q, k or v that may be written, if no two of its `tokens` share one; or null.
static const Tensor *ownFactors(const Draft *draft, Role role, const int64_t tokens[2]) {
  const Operands *operands = &draft->operands;
  const Tensor *factors = role <= CLAUSE_V ? draft->made[factorOf(role)] : NULL;
  if (!factors || factors->rank != TOKEN_FACTOR_RANK || draft->isShared[factorOf(role)])
    return NULL;
  Dimensions dims = factorDimensions(operands->problem.layout, operands->values[role]);
  bool areOwn =
      sizeOr1(factors, dims.batch) == tokens[0] && factors->shape[dims.position] == tokens[1];
  return areOwn ? factors : NULL;
}

bool poisonPadding(const Draft *draft, Role role, AttnError *error) {
  const Tensor *tensor = draft->made[role];
  if (!tensor || draft->isShared[role])
    return true;
  const Problem *problem = &draft->operands.problem;
  bool isOfKeys = role == CLAUSE_K || role == CLAUSE_V;
  Dimensions dims = isOfKeys                                 ? dimensionsOfClause(problem, role)
                    : role == ROLE_LSE || role == ROLE_D_LSE ? problem->lseDims
                                                             : problem->queryDims;
  int64_t positions =
      isOfKeys && problem->pageSize ? problem->pageSize : tensor->shape[dims.position];
  int64_t shape[] = {sizeOr1(tensor, dims.batch), positions}, index[2] = {0};
  const Tensor *factors = ownFactors(draft, role, shape);
  Tensor isLive;
  if (!allocateTensor(ATTN_I1, 2, shape, &isLive, error))
    return false;
  markLive(&draft->operands, isOfKeys ? CLAUSE_K : CLAUSE_Q, &isLive);
  for (bool more = elementCount(&isLive) > 0; more; more = nextIndex(2, shape, index))
    for (int64_t head = 0; loadAt(&isLive, index) == 0 && head < sizeOr1(tensor, dims.head);
         ++head) {
      Place place = {index[0], head, index[1]};
      poisonRow(draft, role, dims, place);
      if (factors)
        storeElement(ATTN_F32,
                     tokenFactorAt(factors, problem->layout, draft->operands.values[role], place),
                     NAN);
    }
  freeTensor(&isLive);
  return true;
}

/// An element of the bias is padding if it is so for every row and key that share it.
static bool poisonBias(const Draft *draft, AttnError *error) {
  const Operands *operands = &draft->operands;
  const Tensor *bias = draft->made[CLAUSE_BIAS];
  if (!bias || draft->isShared[CLAUSE_BIAS])
    return true;
  Tensor isLive;
  if (!allocateTensor(ATTN_I1, bias->rank, bias->shape, &isLive, error))
    return false;
  int64_t index[ATTN_MAX_RANK] = {0};
  for (int64_t b = 0; b < operands->sizes[SIZE_BATCH]; ++b) {
    Sequence sequence = readSequence(operands, b);
    for (int64_t head = 0; head < operands->problem.nHead; ++head)
      for (int64_t i = 0; i < sequence.queries; ++i)
        for (int64_t j = sequence.liveKeys.begin; j < sequence.liveKeys.end; ++j) {
          scoreIndex(operands, CLAUSE_BIAS, (Place){b, head, i}, j, index);
          storeAt(&isLive, index, 1);
        }
  }
  memset(index, 0, sizeof index);
  for (bool more = elementCount(bias) > 0; more; more = nextIndex(bias->rank, bias->shape, index))
    if (loadAt(&isLive, index) == 0)
      storeAt(bias, index, NAN);
  freeTensor(&isLive);
  return true;
}

static void poisonTable(Draft *draft, const Tensor *table) {
  static const double wild[] = {-1, -1, INT32_MAX, INT32_MIN, 1 << 24};
  int64_t pageSize = draft->operands.problem.pageSize;
  for (int64_t b = 0; b < table->shape[0]; ++b) {
    KeyRange live = readSequence(&draft->operands, b).liveKeys;
    for (int64_t n = 0; n < table->shape[1]; ++n)
      if (maxOf(live.begin, n * pageSize) >= minOf(live.end, (n + 1) * pageSize))
        storeAt(table, (int64_t[]){b, n},
                wild[randomBetween(&draft->random, 0, COUNT_OF(wild) - 1)]);
  }
}

bool applyFlavours(Draft *draft, AttnError *error) {
  const Operands *operands = &draft->operands;
  bool findsKeys = hasSequences(operands) &&
                   (!operands->problem.pageSize || operands->tensors[CLAUSE_BLOCK_TABLE]);
  if (draft->flavours & DATA_SPIKES && findsKeys && operands->tensors[CLAUSE_Q] &&
      draft->made[CLAUSE_K])
    addSpikes(draft);
  if (draft->flavours & DATA_LARGE_LOGITS) {
    bool movesTogether = randomChance(&draft->random, 50);
    if (!enlarge(draft, CLAUSE_Q, movesTogether, error) ||
        !enlarge(draft, CLAUSE_K, movesTogether, error))
      return false;
  }
  if (!(draft->flavours & DATA_NAN_PADDING) || !findsKeys)
    return true;
  if (draft->made[CLAUSE_BLOCK_TABLE] && !draft->isShared[CLAUSE_BLOCK_TABLE])
    poisonTable(draft, draft->made[CLAUSE_BLOCK_TABLE]);
  return poisonPadding(draft, CLAUSE_Q, error) && poisonPadding(draft, CLAUSE_K, error) &&
         poisonPadding(draft, CLAUSE_V, error) &&
         (!operands->problem.isBackward || poisonBias(draft, error));
}
