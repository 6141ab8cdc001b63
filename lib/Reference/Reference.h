// `ref`: what the attention ops compute, straight from their formula and in f64.
#ifndef ATTN_REFERENCE_REFERENCE_H
#define ATTN_REFERENCE_REFERENCE_H

#include "Dialect/Problem.h"
#include "Reference/Bindings.h"
#include "Tensor/Compare.h"

typedef struct ReferenceRequest {
  /// Allowances cost as much again as the results. They hold for a device that was given the very
  /// same operands.
  bool wantsAllowances;
  /// The device's products take subnormal f16 operands as 0, which no kernel can prevent.
  bool flushesHalfSubnormals;
  /// Its products of narrower types than f32 round each addition towards zero.
  bool truncatesSums;
  /// Optional: an i1 for each row of the first output, whose shape it has but for the last
  /// dimension. Rows that are false are neither computed nor compared.
  const Tensor *rows;
  /// Optional, for a backward: how far the device's own out and lse may be from those given here.
  const Allowance *outAllowance, *lseAllowance;
  /// Optional, and called on the calling thread. Returning false cancels the evaluation.
  bool (*progress)(void *context, uint64_t done, uint64_t total);
  void *progressContext;
} ReferenceRequest;

/// New dense tensors of the outputs' types. On memrefs too: `outs` are not written.
typedef struct Reference {
  int outputCount;
  Tensor outputs[MAX_OUTPUTS];
  Allowance allowances[MAX_OUTPUTS];
} Reference;

/// Evaluates an attention of any form, a combine or a softmax, after `validateOpData`.
/// `bindings` holds the operands (`outs` are not needed) and the values from outside that the
/// score region uses (scalar constants are not needed).
///
/// Where splits fall is a device's own choice, so partial results are fit only to be combined:
/// here split 0 takes every key.
bool computeReference(MlirOperation op, const Bindings *bindings, const ReferenceRequest *request,
                      Reference *reference, AttnError *error);
void freeReference(Reference *reference);

/// For a device that ran only some workgroups: makes `rows` for a ReferenceRequest from the rows of
/// `out` that are not all NaN, evenly thinned to at most `limit`. Fails if there are none.
bool selectWrittenRows(const Tensor *out, int64_t limit, Tensor *rows, AttnError *error);

/// Refuses host data that breaks the op's contract: dynamic sizes that disagree, and lengths,
/// offsets or page numbers out of range. What involves a value that is not bound is not checked.
bool validateOpData(MlirOperation op, const Bindings *bindings, AttnError *error);
/// The same for an attention that was read before, since reading takes longer than a small call.
bool validateProblemData(const Problem *problem, const Bindings *bindings, AttnError *error);

#endif
