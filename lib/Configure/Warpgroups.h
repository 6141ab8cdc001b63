// Schedules for `wgmma`, which four waves issue together, and which reads its operands from LDS
// itself. The waves of a group share only the rows.
#ifndef ATTN_CONFIGURE_WARPGROUPS_H
#define ATTN_CONFIGURE_WARPGROUPS_H

#include "Configure/Estimate.h"

enum { WIDEST_WARPGROUP_RESULT = 512 }; ///< Two groups, with one instruction's columns each.

/// Whether a product's right operand is some of the columns of a buffer that an earlier one reads
/// whole, as v is in a latent cache.
bool readsPartOfBuffer(const KernelShape *shape, int index);
bool dividesIntoWarpgroups(const Candidate *c);
bool canStaggerWarpgroups(const Candidate *c);
/// Completes a schedule whose instruction and waves are set, if it fits.
bool planWarpgroups(Candidate *c, const Options *options);

#endif
