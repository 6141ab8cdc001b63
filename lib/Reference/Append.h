// The reference for `attn.append_kv`.
#ifndef ATTN_REFERENCE_APPEND_H
#define ATTN_REFERENCE_APPEND_H

#include "Reference/Reference.h"
#include "Tensor/Random.h"

bool validateAppend(MlirOperation op, const Bindings *bindings, AttnError *error);
/// Its `outs` must be bound too: the outputs start as copies of them.
bool computeAppend(MlirOperation op, const Bindings *bindings, const ReferenceRequest *request,
                   Reference *reference, AttnError *error);
/// Distinct slots of this cache, in no order. Some are negative, and so are all that do not fit.
void drawSlots(const Tensor *slots, const Tensor *cache, Dimensions dims, Random *random);

#endif
