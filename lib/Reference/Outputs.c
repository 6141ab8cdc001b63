#include "Reference/Outputs.h"

#include "Support/Error.h"
#include "Support/Ir.h"

#include <math.h>

bool addOutput(Reference *reference, MlirValue value, const int64_t *shape,
               const ReferenceRequest *request, AttnError *error) {
  int n = reference->outputCount++;
  TensorType type;
  if (!readTensorType(typeOf(value), &type, error) ||
      !allocateTensor(type.element, type.rank, shape, &reference->outputs[n], error))
    return false;
  if (n == 0 && request->rows && !shapeMatches(request->rows, type.rank - 1, shape))
    return fail(error, "the chosen rows have shape %s, but the output has shape %s",
                shapeText(request->rows->rank, request->rows->shape).text,
                shapeText(type.rank, shape).text);
  if (!request->wantsAllowances)
    return true;
  Tensor *bounds = &reference->allowances[n].bounds;
  if (!allocateTensor(ATTN_F32, type.rank, shape, bounds, error))
    return false;
  fillTensor(bounds, INFINITY);
  return true;
}
