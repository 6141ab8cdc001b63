// The reference for `attn.softmax`.
#ifndef ATTN_REFERENCE_PLAINSOFTMAX_H
#define ATTN_REFERENCE_PLAINSOFTMAX_H

#include "Reference/Reference.h"

bool validatePlainSoftmax(MlirOperation op, const Bindings *bindings, AttnError *error);
bool computePlainSoftmax(MlirOperation op, const Bindings *bindings,
                         const ReferenceRequest *request, Reference *reference, AttnError *error);

#endif
