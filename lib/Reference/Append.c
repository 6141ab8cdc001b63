#include "Reference/Append.h"

#include "Reference/Operands.h"
#include "Reference/Outputs.h"
#include "Support/Error.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static int64_t sizeAlong(const Tensor *tensor, int dimension) {
  if (dimension < 0)
    return 1;
  bool isCut = tensor->rank == VECTORIZED_RANK && dimension == CUT_DIMENSION;
  return tensor->shape[dimension] * (isCut ? tensor->shape[VECTORIZED_RANK - 1] : 1);
}

static int64_t capacityOf(const Tensor *cache, Dimensions dims) {
  return sizeAlong(cache, dims.batch) * sizeAlong(cache, dims.position);
}

/// What the first operand that had them said of the batches and positions, or pages and places.
typedef struct Extent {
  const char *source, *names[2];
  int64_t sizes[2];
} Extent;

static bool agree(Extent *extent, const char *name, const Tensor *tensor, Dimensions dims,
                  AttnError *error) {
  const int dimensions[] = {dims.batch, dims.position};
  for (int n = 0; tensor && n < COUNT_OF(dimensions); ++n) {
    int64_t size = sizeAlong(tensor, dimensions[n]);
    if (!extent->source)
      extent->sizes[n] = size;
    else if (dimensions[n] >= 0 && size != extent->sizes[n])
      return fail(error, "%s is %" PRId64 " in %s, but %" PRId64 " in %s", extent->names[n],
                  extent->sizes[n], extent->source, size, name);
  }
  extent->source = tensor && !extent->source ? name : extent->source;
  return true;
}

static int unlessBroadcast(const Append *append, MlirValue scale, int dimension) {
  return dimension >= 0 && dimOf(scale, dimension) == 1 && !append->computesScales ? -1 : dimension;
}

static bool checkScale(const Append *append, const Appended *part, const Tensor *scale,
                       Extent *rows, Extent *slots, AttnError *error) {
  const char *name = part == append->parts ? "k_scale" : "v_scale";
  Dimensions dims = isPerToken(part->scale)
                        ? factorDimensions(append->layout, part->cache)
                        : (Dimensions){scale->rank - 2, scale->rank - 1, -1, -1};
  dims.batch = unlessBroadcast(append, part->scale, dims.batch);
  dims.head = unlessBroadcast(append, part->scale, dims.head);
  dims.position = unlessBroadcast(append, part->scale, dims.position);
  int64_t heads = cacheSize(part->rows, append->rowDims.head);
  if (dims.head >= 0 && scale->shape[dims.head] != heads)
    return fail(error, "%s has %" PRId64 " heads, but the op has %" PRId64, name,
                scale->shape[dims.head], heads);
  Extent *extent = isPerToken(part->scale) ? slots : rows;
  return !extent->source || agree(extent, name, scale, dims, error);
}

static bool checkSlots(const Tensor *slots, int64_t capacity, AttnError *error) {
  if (capacity > INT32_MAX)
    return fail(error, "the cache has %" PRId64 " slots, but the limit is %d", capacity, INT32_MAX);
  int64_t index[ATTN_MAX_RANK] = {0};
  for (bool more = elementCount(slots) > 0; more;
       more = nextIndex(slots->rank, slots->shape, index)) {
    int64_t slot = loadInteger(slots->element, elementAt(slots, index));
    if (slot >= capacity)
      return fail(error, "slots%s is %" PRId64 ", but the cache has %" PRId64 " slots",
                  shapeText(slots->rank, index).text, slot, capacity);
  }
  return true;
}

bool validateAppend(MlirOperation op, const Bindings *bindings, AttnError *error) {
  for (int n = 0; n < operandCount(op); ++n) {
    const Tensor *tensor = findBinding(bindings, operandOf(op, n));
    if (tensor && !checkBinding("an operand", operandOf(op, n), tensor, error))
      return false;
  }
  Append append = readAppend(op);
  const Tensor *slots = findBinding(bindings, append.slots);
  Extent rows = {.names = {"batch_size", "tokens"}}, places = {.names = {"pages", "page_size"}};
  agree(&rows, "slots", slots, append.slotDims, error);
  for (int n = 0; n < append.partCount; ++n) {
    const Appended *part = &append.parts[n];
    const Tensor *cache = findBinding(bindings, part->cache);
    const Tensor *scale = findBinding(bindings, part->scale);
    int64_t heads = cacheSize(part->rows, append.rowDims.head);
    if (!agree(&rows, part->name, findBinding(bindings, part->rows), append.rowDims, error) ||
        !agree(&places, n ? "v_cache" : "k_cache", cache, part->cacheDims, error) ||
        (scale && !checkScale(&append, part, scale, &rows, &places, error)))
      return false;
    if (rows.sizes[1] > MAX_LENGTH / heads)
      return fail(error, "tokens * n_kv_head is past the limit of %" PRId64, MAX_LENGTH);
  }
  return !slots || !places.source || checkSlots(slots, places.sizes[0] * places.sizes[1], error);
}

/// One head of one new token, and the tensors that it passes through.
typedef struct Move {
  const Append *append;
  const Appended *part;
  const Tensor *rows, *cache, *scale;
  Place from, to;
} Move;

static double findScale(const Move *m, const Tensor *row) {
  if (!m->scale)
    return 1;
  if (!isPerToken(m->part->scale))
    return loadHeadFactor(m->scale, m->from.batch, m->from.head);
  void *scale = tokenFactorAt(m->scale, m->append->layout, m->part->cache, m->to);
  if (m->append->computesScales) {
    double largest = 0;
    for (int64_t d = 0; d < row->shape[0]; ++d)
      largest = fmax(largest, fabs(loadAt(row, &d)));
    storeElement(ATTN_F32, scale, fmax(largest / largestElement(m->cache->element), FLT_MIN));
  }
  return loadElement(ATTN_F32, scale);
}

static double saturate(ElementType type, double x) {
  double top = largestElement(type);
  if (isFloatElement(type))
    return isnan(x) ? x : fmax(-top, fmin(x, top));
  return isnan(x) ? 0 : nearbyint(fmax(-top - 1, fmin(x, top)));
}

static void moveRow(const Move *m) {
  Tensor row = rowAt(m->rows, m->append->rowDims, m->from);
  ElementType type = m->cache->element;
  double scale = findScale(m, &row);
  for (int64_t d = 0; d < row.shape[0]; ++d) {
    void *to = featureAt(m->cache, m->part->cacheDims, m->to, d);
    double x = roundToElement(ATTN_F32, loadAt(&row, &d) / scale);
    if (row.element == type && !m->scale)
      memcpy(to, elementAt(&row, &d), (size_t)elementBytes(type));
    else
      storeElement(type, to, elementBytes(type) == 1 ? saturate(type, x) : x);
  }
}

static void movePart(Move m, const Tensor *slots) {
  Dimensions dims = m.append->rowDims;
  int64_t pageSize = sizeAlong(m.cache, m.part->cacheDims.position);
  Place *from = &m.from;
  for (from->batch = 0; from->batch < sizeAlong(m.rows, dims.batch); ++from->batch) {
    for (from->position = 0; from->position < sizeAlong(m.rows, dims.position); ++from->position) {
      int64_t slot = loadInteger(slots->element, addressOf(slots, m.append->slotDims, *from));
      for (from->head = 0; slot >= 0 && from->head < sizeAlong(m.rows, dims.head); ++from->head) {
        m.to = (Place){slot / pageSize, from->head, slot % pageSize};
        moveRow(&m);
      }
    }
  }
}

bool computeAppend(MlirOperation op, const Bindings *bindings, const ReferenceRequest *request,
                   Reference *reference, AttnError *error) {
  for (int n = 0; n < operandCount(op); ++n)
    if (!findBinding(bindings, operandOf(op, n)))
      return fail(error, "the reference has no data for an operand of attn.append_kv");
  if (request->rows)
    return fail(error, "a sampled run of attn.append_kv cannot be verified");
  Append append = readAppend(op);
  for (int n = 0; n < append.outputCount; ++n) {
    const Tensor *before = findBinding(bindings, append.outputs[n]);
    if (!addOutput(reference, append.outputs[n], before->shape, request, error) ||
        !copyTensor(before, &reference->outputs[n], error))
      return false;
    if (request->wantsAllowances)
      fillTensor(&reference->allowances[n].bounds, 0);
  }
  for (int n = 0; n < append.partCount; ++n) {
    const Appended *part = &append.parts[n];
    Move move = {&append, part, findBinding(bindings, part->rows), .cache = &reference->outputs[n]};
    move.scale = append.computesScales ? &reference->outputs[append.partCount + n]
                                       : findBinding(bindings, part->scale);
    movePart(move, findBinding(bindings, append.slots));
  }
  return true;
}

void drawSlots(const Tensor *slots, const Tensor *cache, Dimensions dims, Random *random) {
  int64_t capacity = capacityOf(cache, dims), index[ATTN_MAX_RANK] = {0};
  int64_t slot = randomBetween(random, 0, capacity);
  for (int64_t n = 0; n < elementCount(slots); ++n, nextIndex(slots->rank, slots->shape, index)) {
    // Steps of a prime that is larger than the cache visit every slot once.
    slot = n < capacity ? (slot + INT32_MAX) % capacity : -1;
    storeAt(slots, index, (double)(n > 0 && randomChance(random, 15) ? -1 - n : slot));
  }
}
