// Totals by loop.
#ifndef ATTN_SIM_MODEL_SUMMARY_H
#define ATTN_SIM_MODEL_SUMMARY_H

#include "Sim/Model/Unit.h"

/// Each has one entry for each instruction.
typedef struct Findings {
  const double *counts; ///< In the whole launch.
  const Cost *costs;
  Timing timing; ///< Of a unit that is as full as the launch makes it.
} Findings;

/// Fills in the launch's loops, counters and memory traffic. `arena` is the report's.
void summarise(const Trace *trace, const Findings *findings, Arena *arena, LaunchReport *launch);

#endif
