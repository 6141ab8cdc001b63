// The reference for `attn.attention` and `attn.partial_attention`.
#ifndef ATTN_REFERENCE_ATTENTION_H
#define ATTN_REFERENCE_ATTENTION_H

#include "Reference/Reference.h"

bool computeAttention(MlirOperation op, const Bindings *bindings, const ReferenceRequest *request,
                      Reference *reference, AttnError *error);

#endif
