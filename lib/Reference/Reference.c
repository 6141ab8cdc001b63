#include "Reference/Reference.h"

#include "Dialect/Problem.h"
#include "Reference/Append.h"
#include "Reference/Attention.h"
#include "Reference/AttentionGradients.h"
#include "Reference/BlockClasses.h"
#include "Reference/Combine.h"
#include "Reference/PlainSoftmax.h"
#include "Support/Error.h"
#include "Support/Numbers.h"

#include <math.h>
#include <string.h>

bool computeReference(MlirOperation op, const Bindings *bindings, const ReferenceRequest *request,
                      Reference *reference, AttnError *error) {
  *reference = (Reference){0};
  if (validateOpData(op, bindings, error) &&
      (isCombine(op)             ? computeCombination
       : isPlainSoftmax(op)      ? computePlainSoftmax
       : isAppend(op)            ? computeAppend
       : isBlockMap(op)          ? computeBlockMap
       : isAttentionBackward(op) ? computeAttentionGradients
                                 : computeAttention)(op, bindings, request, reference, error))
    return true;
  freeReference(reference);
  return false;
}

void freeReference(Reference *reference) {
  for (int n = 0; n < reference->outputCount; ++n) {
    freeTensor(&reference->outputs[n]);
    freeTensor(&reference->allowances[n].bounds);
  }
  *reference = (Reference){0};
}

/// Nearly all rows of a sampled run are still poison, which is quicker to see than NaN.
static bool repeatsOneNaN(const Tensor *out, const int64_t *index) {
  int last = out->rank - 1;
  size_t size = (size_t)elementBytes(out->element);
  const char *row = elementAt(out, index);
  return out->strides[last] == 1 && out->shape[last] > 0 && isnan(loadAt(out, index)) &&
         memcmp(row, row + size, size * (size_t)(out->shape[last] - 1)) == 0;
}

static bool isWritten(const Tensor *out, int64_t *index) {
  int last = out->rank - 1;
  index[last] = 0;
  if (repeatsOneNaN(out, index))
    return false;
  for (index[last] = 0; index[last] < out->shape[last]; ++index[last])
    if (!isnan(loadAt(out, index)))
      return true;
  return false;
}

bool selectWrittenRows(const Tensor *out, int64_t limit, Tensor *rows, AttnError *error) {
  if (!allocateTensor(ATTN_I1, out->rank - 1, out->shape, rows, error))
    return false;
  bool *isChosen = rows->data;
  int64_t index[ATTN_MAX_RANK] = {0}, count = elementCount(rows), written = 0;
  for (int64_t n = 0; n < count; ++n, nextIndex(rows->rank, rows->shape, index))
    written += isChosen[n] = isWritten(out, index);
  if (written == 0) {
    freeTensor(rows);
    return fail(error, "no row of the output was written");
  }
  int64_t kept = minOf(limit, written), seen = 0;
  for (int64_t n = 0; n < count; ++n)
    if (isChosen[n])
      isChosen[n] = seen++ * kept % written < kept;
  return true;
}
