#include "Runtime/Call.h"

#include "Support/Arena.h"
#include "Support/Error.h"
#include "Support/Numbers.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static_assert((int)ATTN_MAX_RANK == MAX_TENSOR_RANK, "both kinds of tensor have the same ranks");
static_assert((int)ATTN_F8E4M3FNUZ == ELEMENT_F8E4M3FNUZ && (int)ATTN_I1 == ELEMENT_I1 &&
                  (int)ATTN_I32 == ELEMENT_I32 && (int)ATTN_U64 + 1 == ELEMENT_TYPE_COUNT,
              "AttnType lists the element types in their order");

AttnTensor attnTensorView(void *data, AttnType type, int rank, const int64_t *shape) {
  AttnTensor view = {.data = data, .type = type, .rank = rank};
  uint64_t stride = 1;
  // A bad rank or size is refused where the view is used.
  for (int d = rank <= ATTN_MAX_RANK ? rank - 1 : -1; d >= 0; d--) {
    view.shape[d] = shape[d];
    view.strides[d] = (int64_t)stride;
    stride *= (uint64_t)shape[d];
  }
  return view;
}

void attnTensorFree(AttnTensor *tensor) {
  if (!tensor->owner)
    return;
  freeTensor(tensor->owner);
  free(tensor->owner);
  tensor->data = tensor->owner = NULL;
}

bool viewTensor(const AttnTensor *tensor, Tensor *view, AttnError *error) {
  if (tensor->rank < 0 || tensor->rank > ATTN_MAX_RANK)
    return fail(error, "rank %d is not from 0 to %d", tensor->rank, ATTN_MAX_RANK);
  if ((unsigned)tensor->type >= ELEMENT_TYPE_COUNT)
    return fail(error, "%d is not an AttnType", (int)tensor->type);
  *view = (Tensor){.element = (ElementType)tensor->type, .rank = tensor->rank, .data = tensor->data};
  memcpy(view->shape, tensor->shape, sizeof view->shape);
  memcpy(view->strides, tensor->strides, sizeof view->strides);
  double elements = 1;
  for (int d = 0; d < view->rank; d++)
    elements *= view->shape[d] < 0 ? 0x1p62 : (double)maxOf(view->shape[d], 1);
  return elements < 0x1p62 || fail(error, "shape %s is negative or too large",
                                   shapeText(view->rank, view->shape).text);
}

AttnTensor publicView(const Tensor *tensor) {
  AttnTensor view = {.data = tensor->data, .type = (AttnType)tensor->element, .rank = tensor->rank};
  memcpy(view.shape, tensor->shape, sizeof view.shape);
  memcpy(view.strides, tensor->strides, sizeof view.strides);
  return view;
}

bool viewArguments(const AttnCall *call, int argumentCount, int resultCount, Tensor *arguments,
                   AttnError *error) {
  if (call->argumentCount != argumentCount || call->resultCount != resultCount)
    return fail(error, "the function has %d arguments and %d results, but the call has %d and %d",
                argumentCount, resultCount, call->argumentCount, call->resultCount);
  AttnError cause;
  for (int i = 0; i < argumentCount; i++)
    if (!viewTensor(&call->arguments[i], &arguments[i], &cause))
      return fail(error, "argument %d: %s", i, cause.message);
  return true;
}

static bool viewHostCall(const AttnCall *call, int argumentCount, int resultCount,
                         Tensor *arguments, Tensor *results, AttnError *error) {
  if (!viewArguments(call, argumentCount, resultCount, arguments, error))
    return false;
  for (int i = 0; i < argumentCount; i++)
    if (!arguments[i].data && elementCount(&arguments[i]) > 0)
      return fail(error, "argument %d has no data", i);
  AttnError cause;
  for (int i = 0; i < resultCount; i++)
    if (call->results[i].data && !viewTensor(&call->results[i], &results[i], &cause))
      return fail(error, "result %d: %s", i, cause.message);
  return true;
}

static void handOver(const Tensor *tensor, AttnTensor *result) {
  Tensor *owner = malloc(sizeof *owner);
  if (!owner)
    abort();
  *owner = *tensor;
  *result = publicView(tensor);
  result->owner = owner;
}

bool callOnHost(HostFunction *run, const void *callee, int argumentCount, int resultCount,
                const AttnCall *call, const AttnRunOptions *options, AttnError *error) {
  Arena arena = {0};
  Tensor *arguments = ARENA_NEW(&arena, Tensor, argumentCount);
  Tensor *results = ARENA_NEW(&arena, Tensor, resultCount);
  AttnError cause;
  bool done = viewHostCall(call, argumentCount, resultCount, arguments, results, &cause) &&
              run(callee, arguments, results, options ? options : &(AttnRunOptions){0}, &cause);
  for (int i = 0; i < resultCount; i++) {
    if (!done)
      freeTensor(&results[i]);
    else if (!call->results[i].data)
      handOver(&results[i], &call->results[i]);
  }
  arenaFree(&arena);
  return done || fail(error, "%s", cause.message);
}

bool deliverResult(const Tensor *value, Tensor *result, AttnError *error) {
  if (!result->data && !allocateTensor(value->element, value->rank, value->shape, result, error))
    return false;
  if (result->element != value->element || !shapeMatches(result, value->rank, value->shape))
    return fail(error, "a result is %s of shape %s, but the memory given for it is %s of shape %s",
                elementName(value->element), shapeText(value->rank, value->shape).text,
                elementName(result->element), shapeText(result->rank, result->shape).text);
  return copyTensor(value, result, error);
}
