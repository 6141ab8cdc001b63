#ifndef ATTN_TRANSFORMS_RAISE_PAGING_H
#define ATTN_TRANSFORMS_RAISE_PAGING_H

#include "Transforms/Raise/Plan.h"

/// Sets the plan's paging if one table gathers k and v from caches that the op can read as they
/// are. To copy a cache would cost more than the gather.
void findPaging(Plan *plan);

#endif
