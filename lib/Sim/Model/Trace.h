// What is known of a launch once it has run: the input of the cycle model.
#ifndef ATTN_SIM_MODEL_TRACE_H
#define ATTN_SIM_MODEL_TRACE_H

#include "Sim/Model/Loops.h"
#include "Sim/Model/Machine.h"
#include "Sim/Model/Paths.h"
#include "attn/Sim.h"

/// Totals over the executions of one instruction.
typedef struct Tally {
  uint64_t executions;
  uint64_t bankCycles, conflictCycles;
  uint64_t lines, globalBytes;
  size_t buffer; ///< The highest-numbered buffer that it touched, plus 1; or 0.
} Tally;

typedef struct Trace {
  const Machine *machine;
  const AttnSimKernel *kernel;
  const AttnSimLaunch *launch;
  Code code;
  Loops loops;
  int waves;
  uint64_t workgroups, executedWorkgroups;
  Tally *tallies; ///< For each instruction, over the executed workgroups.
  Routes routes;  ///< For all workgroups.
  Arena arena;
} Trace;

static inline double perExecution(const Tally *tally, uint64_t total) {
  return tally->executions ? (double)total / (double)tally->executions : 0;
}

/// Executes the listed workgroups, or all if `workgroups` is null. Adds to the trace's tallies,
/// and assigns their routes in `routes`.
bool recordWorkgroups(Trace *trace, const uint64_t *workgroups, size_t count, Routes *routes,
                      AttnError *error);

/// Executes a few workgroups, and finds the routes of all without executing the rest.
bool sampleWorkgroups(Trace *trace, bool wholeColumns, AttnError *error);

#endif
