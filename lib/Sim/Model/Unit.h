// Times one unit, instruction by instruction, with all the waves that are resident on it.
#ifndef ATTN_SIM_MODEL_UNIT_H
#define ATTN_SIM_MODEL_UNIT_H

#include "Sim/Model/Costs.h"
#include "Sim/Model/Report.h"

typedef struct InstructionTiming {
  int64_t issues;
  /// Summed over waves: from the wave's previous instruction to this one. A wave's last also has
  /// the time until its workgroup ends.
  int64_t cycles;
  int64_t stalls[STALL_COUNT];
} InstructionTiming;

typedef struct Timing {
  int64_t cycles;
  InstructionTiming *instructions;
  int64_t *loopCycles; ///< For each loop, summed over SIMDs: how long one had a wave in it.
} Timing;

typedef struct UnitLoad {
  int resident; ///< Workgroups at a time.
  /// If not null, these workgroups run to their ends. Otherwise the unit is kept full with
  /// workgroups from all over the grid, for `cycleLimit` cycles or `instructionLimit` instructions.
  const Route *only;
  int64_t cycleLimit, instructionLimit;
} UnitLoad;

Timing timeUnit(Trace *trace, const Cost *costs, UnitLoad load);

#endif
