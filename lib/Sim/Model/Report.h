// Counters and modelled times of a series of launches. See docs/{cycle,time}-model.md.
#ifndef ATTN_SIM_MODEL_REPORT_H
#define ATTN_SIM_MODEL_REPORT_H

#include "Sim/Model/Caches.h"
#include "Support/Arena.h"
#include "attn/Bytes.h"
#include "attn/Sim.h"

/// Why a wave does not issue.
typedef enum Stall {
  STALL_DEPENDENCY,
  STALL_ISSUE, ///< Another instruction holds the port.
  STALL_MATRIX,
  STALL_LDS_QUEUE,
  STALL_LDS_WAIT,
  STALL_MEMORY_QUEUE,
  STALL_MEMORY_WAIT,
  STALL_BARRIER,
  STALL_BRANCH_OR_NOP,
  STALL_COUNT,
} Stall;

/// Summed over all waves.
typedef struct Counters {
  double instructions[CLASS_COUNT];
  double matrixFlops, matrixCycles;
  double bankCycles, conflictCycles;
  double bytesRead, bytesWritten;
  double atomicBytes; ///< Among those written.
  double scratchAccesses;
} Counters;

/// One instruction of a loop. Cycles are averages over its executions.
typedef struct LineReport {
  const char *text;
  uint32_t address;
  double executions; ///< In one iteration.
  double conflictCycles, stallCycles;
  Stall mainStall;
  struct LineReport *next;
} LineReport;

/// A loop without its inner loops, or the code outside all loops. An iteration is one wave's.
typedef struct LoopReport {
  bool isLoop;
  uint32_t address;
  double iterations;
  Counters counters;
  double timeShare;  ///< Of all waves' time.
  double matrixBusy; ///< Of the time for which a SIMD has a wave in it.
  double iterationCycles, stalls[STALL_COUNT];
  LineReport *lines;
} LoopReport;

/// What a launch would take at the voltage of the peak clock. 0 on a chip with no power limit.
typedef struct Joules {
  double core, memory, atomics;
} Joules;

typedef struct LaunchReport {
  const char *kernel;
  uint64_t workgroups, executedWorkgroups;
  int waves, residentWorkgroups;
  const char *occupancyLimit;
  int vgprs, sgprs, spills;
  uint32_t ldsBytes;
  Counters counters;
  double memoryBytes; ///< Past perfect caches.
  double cycles;      ///< At the peak clock and bandwidth.
  Traffic traffic;
  Joules joules;
  double megahertz, seconds;
  LoopReport *loops; ///< Those that ran, by falling share of time.
  int loopCount;
  struct LaunchReport *next;
} LaunchReport;

/// Zero-initialise to get an empty report. It does not refer to the kernels.
typedef struct AttnReport {
  bool samples; ///< Asks a device that fills it for a sampled run.
  const Machine *machine;
  LaunchReport *launches;
  Arena arena;
} Report;

/// Does what `attnSimLaunch` does, and adds the launch to the report.
bool modelLaunch(const AttnSimKernel *kernel, const AttnSimLaunch *launch, Sampling sampling,
                 Report *report, AttnError *error);

double modelledCycles(const Report *report);
double modelledSeconds(const Report *report);
void appendStats(const Report *report, AttnBytes *json);
void appendProfile(const Report *report, AttnBytes *text);
void freeReport(Report *report);

// For the files that fill and print reports.
void addCounters(Counters *total, const Counters *part);
double instructionCount(const Counters *counters);
const char *className(InstructionClass kind);
const char *stallName(Stall stall);

#endif
