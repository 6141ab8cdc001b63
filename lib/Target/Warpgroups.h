// Schedules for matrix instructions that several waves issue together, and that read Q, K and V
// from LDS themselves. A block is one slice, and waves share only the rows.
#ifndef ATTN_TARGET_WARPGROUPS_H
#define ATTN_TARGET_WARPGROUPS_H

#include "Target/Schedule.h"

/// A block lies in LDS as panels side by side, each with this many of its columns.
static inline int panelWidth(int width) { return width % 64 == 0 ? 64 : 32; }

static inline bool usesWarpgroups(const Schedule *schedule) {
  return schedule->op && schedule->op->shape->family == FAMILY_WGMMA;
}

/// Completes a schedule whose instruction and waves are set, if it fits.
bool planWarpgroups(const Chip *chip, TileShape tile, const Options *options, Schedule *schedule,
                    AttnError *why);

#endif
