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

/// A stream is all reads, or all writes, of one buffer. The first two are of no buffer.
static inline size_t streamCount(const Trace *trace) {
  return 2 * (trace->launch->bufferCount + 1);
}

static inline size_t streamOf(const Trace *trace, int instruction) {
  bool stores = trace->code.instructions[instruction].traits & TRAIT_STORE;
  return 2 * trace->tallies[instruction].buffer + stores;
}

/// The size of its buffer.
static inline double streamBytes(const Trace *trace, size_t stream) {
  size_t buffer = stream / 2;
  return buffer ? (double)trace->launch->buffers[buffer - 1].bytes : 0;
}

/// Executes the listed workgroups, or all if `workgroups` is null. Adds to the trace's tallies,
/// and assigns their routes in `routes`.
bool recordWorkgroups(Trace *trace, const uint64_t *workgroups, size_t count, Routes *routes,
                      AttnError *error);

typedef enum Sampling {
  SAMPLE_NONE,
  SAMPLE_WORKGROUPS, ///< Executes a few workgroups only. Totals are extrapolated.
  SAMPLE_COLUMNS,    ///< Likewise, each with all that differ from it in y alone: a row's splits.
  /// Or with all that start on the same element of the first buffer: a row's dealt splits.
  SAMPLE_READERS,
} Sampling;

/// Executes a few workgroups, and finds the routes of all without executing the rest.
bool sampleWorkgroups(Trace *trace, Sampling sampling, AttnError *error);

#endif
