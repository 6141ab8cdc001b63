// The reference for `attn.combine`.
#ifndef ATTN_REFERENCE_COMBINE_H
#define ATTN_REFERENCE_COMBINE_H

#include "Reference/Reference.h"

bool validateCombination(MlirOperation op, const Bindings *bindings, AttnError *error);
bool computeCombination(MlirOperation op, const Bindings *bindings, const ReferenceRequest *request,
                        Reference *reference, AttnError *error);

#endif
