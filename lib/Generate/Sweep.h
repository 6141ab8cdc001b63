// Seeded random problems that together cover every clause, type and option.
#ifndef ATTN_GENERATE_SWEEP_H
#define ATTN_GENERATE_SWEEP_H

#include "Support/Arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct SweepCase {
  const char *settings; ///< For `parseDescription`.
  const char *runFlags; ///< For attn-run, as a shell would take them, but for the device.
  const char *device;
} SweepCase;

typedef enum SweptOp { SWEEP_FORWARD, SWEEP_BACKWARD, SWEEP_APPEND } SweptOp;

/// With a null `device` the cases take turns on the CPU and the simulated chips. The problem and
/// its data do not depend on the device; the tuning options may.
SweepCase drawSweepCase(Arena *arena, uint64_t seed, uint64_t number, SweptOp op,
                        const char *device);

#endif
