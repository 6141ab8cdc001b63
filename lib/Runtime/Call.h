// Between the public AttnTensor and the library's own Tensor.
#ifndef ATTN_RUNTIME_CALL_H
#define ATTN_RUNTIME_CALL_H

#include "Tensor/Tensor.h"
#include "attn/Runtime.h"

/// Checks the call's counts and its arguments' descriptions, and makes views of the arguments.
bool viewArguments(const AttnCall *call, int argumentCount, int resultCount, Tensor *arguments,
                   AttnError *error);
bool viewTensor(const AttnTensor *tensor, Tensor *view, AttnError *error);
/// A view: it does not own the data.
AttnTensor publicView(const Tensor *tensor);

/// Runs on host tensors. A result that comes in with data is filled; the others are allocated,
/// and the caller frees those, after a failure too.
typedef bool HostFunction(const void *callee, const Tensor *arguments, Tensor *results,
                          const AttnRunOptions *options, AttnError *error);

/// Makes a public call of a `HostFunction`.
bool callOnHost(HostFunction *run, const void *callee, int argumentCount, int resultCount,
                const AttnCall *call, const AttnRunOptions *options, AttnError *error);

/// Fills `result` if it has data, and otherwise makes it a dense copy of `value`.
bool deliverResult(const Tensor *value, Tensor *result, AttnError *error);

#endif
