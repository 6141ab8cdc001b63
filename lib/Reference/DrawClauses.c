// Random values for an attention's clauses, which often hit the edges: lengths of 0 and 1, shared
// pages, rows with no key. Sequence 0 and row 0 stay ordinary, so there is always data to compare.
#include "Reference/Draft.h"
#include "Support/Numbers.h"

#include <float.h>
#include <math.h>

static int64_t drawLength(Draft *draft, int64_t batch, int64_t capacity) {
  int64_t kind = randomBetween(&draft->random, 0, 9);
  if (kind < 2 || draft->flavours & DATA_FULL_LENGTHS)
    return capacity;
  if (batch > 0 && kind < 4)
    return minOf(kind - 2, capacity);
  return randomBetween(&draft->random, batch == 0 ? (capacity + 1) / 2 : 0, capacity);
}

static void drawOffsets(Draft *draft, Role role, int64_t tokens, int64_t longest) {
  const Tensor *offsets = draft->made[role];
  if (!offsets)
    return;
  int64_t count = offsets->shape[0] - 1, offset = 0;
  fillTensor(offsets, 0);
  for (int64_t b = 1; b <= count; ++b) {
    int64_t left = tokens - offset, share = ceilDiv(left, count - b + 1);
    if (!(draft->flavours & DATA_FULL_LENGTHS))
      share = minOf(left, share + share / 2);
    offset += drawLength(draft, b - 1, longest >= 0 ? minOf(share, longest) : share);
    storeAt(offsets, &b, (double)offset);
  }
}

static void drawLengths(Draft *draft, int64_t b) {
  const Operands *operands = &draft->operands;
  int64_t keys = operands->sizes[SIZE_PAGES] == 0 ? 0 : maxOf(keyCapacity(operands, b), 0);
  if (draft->made[CLAUSE_Q_LENS])
    storeAt(draft->made[CLAUSE_Q_LENS], &b,
            (double)drawLength(draft, b, operands->sizes[SIZE_N_CTX_Q]));
  if (draft->made[CLAUSE_KV_LENS])
    storeAt(draft->made[CLAUSE_KV_LENS], &b, (double)drawLength(draft, b, keys));
  if (!draft->made[CLAUSE_KV_STARTS])
    return;
  if (operands->tensors[CLAUSE_KV_LENS] && (b == 0 || randomChance(&draft->random, 80)))
    keys = maxOf(0, minOf(keys, entryOf(operands, CLAUSE_KV_LENS, b)));
  storeAt(draft->made[CLAUSE_KV_STARTS], &b, (double)(keys - drawLength(draft, b, keys)));
}

/// Deals pages from a shuffled deck, which starts over when it runs out.
static void drawBlockTable(Draft *draft, const Tensor *table) {
  int64_t pages = draft->operands.sizes[SIZE_PAGES];
  if (pages <= 0 || elementCount(table) == 0)
    return;
  // Steps of a prime larger than the deck visit every page once.
  int64_t step = 2147483647 % pages, page = randomBetween(&draft->random, 0, pages - 1);
  for (int64_t b = 0; b < table->shape[0]; ++b) {
    for (int64_t n = 0; n < table->shape[1]; ++n) {
      page = (page + step) % pages;
      int64_t other = randomBetween(&draft->random, 0, n);
      storeAt(table, (int64_t[]){b, n}, loadAt(table, (int64_t[]){b, other}));
      storeAt(table, (int64_t[]){b, other}, (double)page);
    }
    bool sharesPrefix =
        b > 0 && !(draft->flavours & DATA_FULL_LENGTHS) && randomChance(&draft->random, 30);
    for (int64_t n = 0; sharesPrefix && n < ceilDiv(table->shape[1], 3); ++n)
      storeAt(table, (int64_t[]){b, n}, loadAt(table, (int64_t[]){b - 1, n}));
  }
}

static double lowestOf(ElementType type) {
  return type == ATTN_F16 ? -0x1.ffcp15 : type == ATTN_BF16 ? -0x1.fep127 : -FLT_MAX;
}

/// One row of a mask or a bias. Some rows hide every key, and some a long run of the first.
static void drawScoreRow(Draft *draft, const Tensor *tensor, int64_t *index, bool isFirst) {
  Random *random = &draft->random;
  int last = (int)maxOf(tensor->rank - 1, 0);
  int64_t keys = tensor->rank ? tensor->shape[last] : 1;
  int64_t kind = isFirst ? 9 : randomBetween(random, 0, 9);
  int64_t hiddenRun = kind == 0 ? keys : kind == 1 ? randomBetween(random, 0, keys - 1) : 0;
  bool isMask = tensor->element == ATTN_I1;
  double hidden = isMask ? 0 : randomChance(random, 70) ? -INFINITY : lowestOf(tensor->element);
  double offset = 0;
  if (draft->flavours & DATA_LARGE_LOGITS && kind == 2)
    offset = (randomChance(random, 50) ? 1 : -1) * (tensor->element == ATTN_F16 ? 3e4 : 1e10);
  for (index[last] = 0; index[last] < keys; ++index[last]) {
    bool isHidden = index[last] < hiddenRun || (keys > 1 && randomChance(random, isMask ? 30 : 5));
    storeAt(tensor, index, isHidden ? hidden : isMask ? 1 : offset + randomNormal(random));
  }
}

/// Cuts the last two dimensions into rectangles. A third are hidden, and a third plain.
static void drawPatches(Draft *draft, const Tensor *tensor) {
  uint64_t seed = randomBits(&draft->random);
  int64_t rows = randomBetween(&draft->random, 4, 12) * 16;
  const int64_t sizes[] = {rows, 128 + randomBetween(&draft->random, -1, 1)};
  int64_t index[ATTN_MAX_RANK] = {0};
  bool isMask = tensor->element == ATTN_I1;
  for (bool more = true; more; more = nextIndex(tensor->rank, tensor->shape, index)) {
    uint64_t patch = 0;
    for (int d = 0, side = 2 - tensor->rank; d < tensor->rank; ++d, ++side)
      patch = patch * 1021 + (uint64_t)(index[d] / (side < 0 ? 1 : sizes[side]));
    Random random = seedRandom(seed, patch);
    int64_t kind = randomBetween(&random, BLOCK_HIDDEN, BLOCK_WHOLE);
    if (kind != BLOCK_MIXED)
      storeAt(tensor, index, kind == BLOCK_WHOLE ? (double)isMask : isMask ? 0.0 : -INFINITY);
  }
}

static void drawScoreTensor(Draft *draft, const Tensor *tensor) {
  int64_t index[ATTN_MAX_RANK] = {0};
  bool isFirst = true;
  for (bool more = tensor && elementCount(tensor) > 0; more; isFirst = false) {
    drawScoreRow(draft, tensor, index, isFirst);
    more = nextIndex(tensor->rank - 1, tensor->shape, index);
  }
  if (!isFirst && draft->flavours & DATA_PATCHES)
    drawPatches(draft, tensor);
}

static void drawUniform(Draft *draft, const Tensor *tensor, double low, double high) {
  int64_t index[ATTN_MAX_RANK] = {0};
  for (bool more = tensor && elementCount(tensor) > 0; more;
       more = nextIndex(tensor->rank, tensor->shape, index))
    storeAt(tensor, index, randomUniform(&draft->random, low, high));
}

static void drawIntegers(Draft *draft, Role role) {
  const Tensor *tensor = draft->made[role];
  double deviation = hasScaledIntegers(draft, role) ? I8_DEVIATION : 1;
  int64_t index[ATTN_MAX_RANK] = {0};
  for (bool more = tensor && tensor->element == ATTN_I8 && elementCount(tensor) > 0; more;
       more = nextIndex(tensor->rank, tensor->shape, index)) {
    double value = round(deviation * randomNormal(&draft->random));
    storeAt(tensor, index, fmax(INT8_MIN, fmin(value, INT8_MAX)));
  }
}

static void drawSeed(Draft *draft, const Tensor *seed) {
  for (int64_t n = 0; seed && n < SEED_WORD_COUNT; ++n)
    storeInteger(seed->element, elementAt(seed, &n), (int64_t)randomBits(&draft->random));
}

/// Far from the corner or near it, but always with the diagonal close by.
static void drawOrigin(Draft *draft) {
  const int64_t *sizes = draft->operands.sizes;
  const int64_t spreads[] = {3, 3, sizes[SIZE_N_CTX_KV] / 2, sizes[SIZE_N_CTX_Q] / 2};
  if (!hasOrigin(&draft->operands.problem))
    return;
  bool isFar = randomChance(&draft->random, 20);
  // A score function may grow with a position, and a backward's range ends at scores of about 1e6.
  isFar &= !draft->operands.problem.isBackward || !draft->operands.problem.score.ptr;
  for (int n = 0; n < COUNT_OF(spreads); ++n) {
    int64_t drawn = randomBetween(&draft->random, 0, minOf(spreads[n], MAX_ORIGIN));
    const Tensor *origin = draft->made[CLAUSE_ORIGIN_B + n];
    if (origin)
      storeInteger(origin->element, origin->data, isFar ? MAX_ORIGIN - drawn : drawn);
  }
}

void drawClauses(Draft *draft) {
  const Operands *operands = &draft->operands;
  drawOffsets(draft, CLAUSE_CU_SEQLENS_Q, operands->sizes[SIZE_N_CTX_Q],
              operands->problem.maxNCtxQ);
  drawOffsets(draft, CLAUSE_CU_SEQLENS_KV, operands->sizes[SIZE_N_CTX_KV], -1);
  for (int64_t b = 0; b < operands->sizes[SIZE_BATCH]; ++b)
    drawLengths(draft, b);
  if (draft->made[CLAUSE_BLOCK_TABLE])
    drawBlockTable(draft, draft->made[CLAUSE_BLOCK_TABLE]);
  drawScoreTensor(draft, draft->made[CLAUSE_MASK]);
  drawScoreTensor(draft, draft->made[CLAUSE_BIAS]);
  drawUniform(draft, draft->made[CLAUSE_SINKS], -2, 6);
  for (Role role = CLAUSE_Q; role <= CLAUSE_V; ++role) {
    double size = hasScaledIntegers(draft, role) ? 1.0 / I8_DEVIATION : 1;
    drawUniform(draft, draft->made[factorOf(role)], 0.4 * size, 1.6 * size);
    drawIntegers(draft, role);
  }
  drawSeed(draft, draft->made[CLAUSE_SEED]);
  drawOrigin(draft);
}
