// What the sizes must satisfy for a fused view or elementwise op to stay within its arrays.
#ifndef ATTN_DRIVER_VIEWBOUNDS_H
#define ATTN_DRIVER_VIEWBOUNDS_H

#include "Ir/Pointwise.h"
#include "Runtime/Expression.h"

typedef const Expression *ExpressExtent(const void *context, Extent extent);

/// Leaves out the sizes that must simply be equal. Null if `expressExtent` gives null.
const Expression *expressBounds(Arena *arena, const Pointwise *pointwise,
                                ExpressExtent *expressExtent, const void *context);

#endif
