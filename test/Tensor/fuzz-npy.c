// A libFuzzer target for the .npy reader.
#include "Tensor/Npy.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  Tensor own;
  AttnError error;
  bool isRead = parseNpy(bytes, size, NULL, &own, &error);
  for (int element = 0; element < ATTN_TYPE_COUNT; ++element) {
    TensorType type = {.element = (ElementType)element, .rank = isRead ? own.rank : 1};
    for (int d = 0; d < type.rank; ++d)
      type.shape[d] = ANY_SIZE;
    Tensor converted;
    if (!parseNpy(bytes, size, &type, &converted, &error))
      continue;
    if (!isDenseTensor(&converted) || (isRead && !shapeMatches(&converted, own.rank, own.shape)))
      abort();
    freeTensor(&converted);
  }
  if (isRead)
    freeTensor(&own);
  return 0;
}
