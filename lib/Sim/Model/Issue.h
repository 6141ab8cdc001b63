// The state of a unit that is being timed, and the rules by which its waves issue.
#ifndef ATTN_SIM_MODEL_ISSUE_H
#define ATTN_SIM_MODEL_ISSUE_H

#include "Sim/Model/Unit.h"

#define NEVER INT64_MAX

/// When the latest operations of one wait counter complete, which they do in order.
typedef struct InFlight {
  int64_t done[MAX_IN_FLIGHT + 1];
  int64_t issued;
} InFlight;

typedef struct TimedWave {
  int64_t wakeUp; ///< It cannot issue before.
  int next;       ///< The instruction that it issues next.
  int priority;
  int64_t age; ///< Lower is older.
  Stall stall; ///< Why it has not issued since `stalledSince`.
  int64_t stalledSince, lastIssue;
  int64_t operandsReady; ///< For its next instruction, with `operandStall` as the reason.
  Stall operandStall;

  struct TimedWorkgroup *workgroup;
  struct Simd *simd;
  const int32_t *nextStart; ///< In its path.
  int loop;
  int64_t signals; ///< Barriers at which it has arrived.
  InFlight counters[COUNTER_COUNT];
  int64_t written[REGISTER_COUNT];
} TimedWave;

typedef struct TimedWorkgroup {
  TimedWave *waves;
  int running, arrived;
  int64_t barriers;     ///< How many are complete.
  int64_t barrierOpens; ///< When the last of those lets waves go on.
} TimedWorkgroup;

/// Each time is when that resource is free.
typedef struct Simd {
  int64_t wakeUp;
  int64_t ports[PORT_COUNT], matrix, transcendental;
  int64_t *ldsIn, *ldsOut, *banks, *cache; ///< Shared with other SIMDs.
  TimedWave *waves[MAX_SIMD_WAVES];        ///< In the order in which they win arbitration.
  int waveCount;
} Simd;

/// Notes when the wave's own earlier instructions allow `instruction`, its next.
void awaitOperands(const Machine *machine, TimedWave *wave, const Instruction *instruction);

/// The first time at which the wave could issue if no other did. Sets `wave->stall`.
int64_t earliestIssue(TimedWave *wave, const Cost *cost);

/// Takes the resources that the instruction needs, and notes when its results arrive.
void occupy(const Machine *machine, TimedWave *wave, const Cost *cost, int64_t now);

#endif
