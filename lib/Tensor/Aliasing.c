// Two tensors share a byte if steps forward from the lowest element of one, and back from the
// highest of the other, can meet. That is a search for a sum of strides, largest first. Slices of
// one buffer have the same strides, which leaves a choice or two for each.
#include "Tensor/Aliasing.h"

#include "Support/Numbers.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_TERMS = 2 * ATTN_MAX_RANK, MAX_SEARCH_STEPS = 1 << 22 };

/// From 0 to `count` steps of `stride` bytes.
typedef struct Term {
  int64_t stride, count;
  int64_t reach, divisor; ///< The largest sum, and the gcd, of this term and those after it.
} Term;

typedef struct Search {
  Term terms[MAX_TERMS + 1];
  int termCount;
  int64_t slack; ///< How far short of the distance a sum may fall, since elements have a width.
  int steps;
} Search;

static void addTerm(Search *search, int64_t stride, int64_t count) {
  int at = 0;
  while (search->terms[at].stride > stride)
    at++;
  Term *term = &search->terms[at];
  if (term->stride != stride) {
    memmove(term + 1, term, sizeof *term * (size_t)(search->termCount++ - at));
    *term = (Term){.stride = stride};
  }
  term->count += count;
}

static Aliasing findSum(Search *search, const Term *term, int64_t distance) {
  if (!term->stride)
    return distance <= search->slack ? MUST_ALIAS : NO_ALIAS;
  if (distance % term->divisor > search->slack)
    return NO_ALIAS;
  int64_t least = ceilDiv(maxOf(distance - search->slack - term[1].reach, 0), term->stride);
  for (int64_t count = minOf(term->count, distance / term->stride); count >= least; count--) {
    if (++search->steps > MAX_SEARCH_STEPS)
      return MAY_ALIAS;
    Aliasing found = findSum(search, term + 1, distance - count * term->stride);
    if (found != NO_ALIAS)
      return found;
  }
  return NO_ALIAS;
}

/// The addresses of a tensor's first byte and its last.
typedef struct Bounds {
  uint64_t low, high;
} Bounds;

/// Beyond this no memory exists, and the sums here could overflow.
static bool isAddressable(const Tensor *tensor) {
  double span = 0;
  for (int d = 0; d < tensor->rank; d++)
    span += (double)(tensor->shape[d] - 1) * (double)tensor->strides[d] *
            (tensor->strides[d] < 0 ? -1 : 1);
  return span < 0x1p56;
}

static Bounds boundsOf(const Tensor *tensor, uint64_t address) {
  int64_t bytes = elementBytes(tensor->element);
  Bounds bounds = {address, address + (uint64_t)bytes - 1};
  for (int d = 0; d < tensor->rank; d++) {
    int64_t reach = (tensor->shape[d] - 1) * tensor->strides[d] * bytes;
    *(reach < 0 ? &bounds.low : &bounds.high) += (uint64_t)reach;
  }
  return bounds;
}

static void addTerms(Search *search, const Tensor *tensor) {
  int64_t bytes = elementBytes(tensor->element);
  search->slack += bytes - 1;
  for (int d = 0; d < tensor->rank; d++)
    if (tensor->shape[d] > 1 && tensor->strides[d])
      addTerm(search, llabs(tensor->strides[d]) * bytes, tensor->shape[d] - 1);
}

static Aliasing findAliasingAt(const Tensor *first, uint64_t firstAddress, const Tensor *second,
                               uint64_t secondAddress) {
  Bounds a = boundsOf(first, firstAddress), b = boundsOf(second, secondAddress);
  int64_t distance = (int64_t)(b.high - a.low);
  if (distance < 0 || (int64_t)(a.high - b.low) < 0)
    return NO_ALIAS;
  Search search = {0};
  addTerms(&search, first);
  addTerms(&search, second);
  for (int i = search.termCount - 1; i >= 0; i--) {
    Term *term = &search.terms[i];
    term->reach = term->stride * term->count + term[1].reach;
    term->divisor = greatestCommonDivisor(term->stride, term[1].divisor);
  }
  return findSum(&search, search.terms, distance);
}

Aliasing findAliasing(const Tensor *first, const Tensor *second) {
  if (elementCount(first) == 0 || elementCount(second) == 0)
    return NO_ALIAS;
  if (!isAddressable(first) || !isAddressable(second))
    return MAY_ALIAS;
  return findAliasingAt(first, (uintptr_t)first->data, second, (uintptr_t)second->data);
}

// Only the difference of two indices matters. So in the first dimension where they differ, one
// may be taken as 0.
Aliasing findSelfAliasing(const Tensor *tensor) {
  if (elementCount(tensor) == 0)
    return NO_ALIAS;
  if (!isAddressable(tensor))
    return MAY_ALIAS;
  Tensor head = *tensor;
  for (int d = 0; d < tensor->rank; d++) {
    if (tensor->shape[d] == 1)
      continue;
    Tensor rest = head;
    rest.shape[d]--;
    head.shape[d] = 1;
    uint64_t step = (uint64_t)(tensor->strides[d] * elementBytes(tensor->element));
    Aliasing found = findAliasingAt(&head, 0, &rest, step);
    if (found != NO_ALIAS)
      return found;
  }
  return NO_ALIAS;
}
