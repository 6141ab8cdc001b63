#include "Sim/Model/Issue.h"
#include "Support/Numbers.h"

#include <math.h>
#include <string.h>

/// How many waves one SIMD has in one loop, and since when it has had any.
typedef struct Presence {
  int waves;
  int64_t since;
} Presence;

typedef struct Unit {
  const Trace *trace;
  const Cost *costs;
  UnitLoad load;
  Timing timing;
  int64_t now, issued;
  int64_t startedWaves, startedWorkgroups;
  Simd simds[SIMDS];
  unsigned firstSimd;
  int64_t ldsIn[SIMD_PAIRS], ldsOut[SIMD_PAIRS], banks[SIMD_PAIRS], caches[SIMD_PAIRS];
  Presence *presence; ///< For each loop, for each SIMD.
} Unit;

enum { NO_LOOP = -1 };

static void moveToLoop(Unit *unit, TimedWave *wave, int loop) {
  ptrdiff_t simd = wave->simd - unit->simds;
  if (wave->loop != NO_LOOP) {
    Presence *left = &unit->presence[(ptrdiff_t)wave->loop * SIMDS + simd];
    if (--left->waves == 0)
      unit->timing.loopCycles[wave->loop] += unit->now - left->since;
  }
  if (loop != NO_LOOP) {
    Presence *entered = &unit->presence[(ptrdiff_t)loop * SIMDS + simd];
    if (entered->waves++ == 0)
      entered->since = unit->now;
  }
  wave->loop = loop;
}

/// The wave of the highest priority wins arbitration, and among equals the oldest.
static void sortWaves(Simd *simd) {
  for (int i = 1; i < simd->waveCount; ++i) {
    TimedWave *wave = simd->waves[i];
    int place = i;
    for (; place > 0; --place) {
      TimedWave *ahead = simd->waves[place - 1];
      if (ahead->priority != wave->priority ? ahead->priority > wave->priority
                                            : ahead->age < wave->age)
        break;
      simd->waves[place] = ahead;
    }
    simd->waves[place] = wave;
  }
}

static void wake(TimedWave *wave, int64_t time) {
  wave->wakeUp = time;
  wave->simd->wakeUp = minOf(wave->simd->wakeUp, time);
}

static void releaseBarrier(const Unit *unit, TimedWorkgroup *workgroup) {
  if (workgroup->arrived == 0 || workgroup->arrived < workgroup->running)
    return;
  workgroup->arrived = 0;
  ++workgroup->barriers;
  workgroup->barrierOpens = unit->now + BARRIER_LATENCY;
  for (TimedWave *wave = workgroup->waves; wave < workgroup->waves + unit->trace->waves; ++wave)
    if (wave->wakeUp == NEVER && wave->loop != NO_LOOP)
      wake(wave, workgroup->barrierOpens);
}

static void goTo(Unit *unit, TimedWave *wave, int index) {
  wave->next = index;
  int loop = unit->trace->loops.ofInstruction[index];
  if (loop != wave->loop)
    moveToLoop(unit, wave, loop);
  const Instruction *instruction = &unit->trace->code.instructions[index];
  awaitOperands(unit->trace->machine, wave, instruction);
  if (instruction->traits & TRAIT_BARRIER_SIGNAL) {
    ++wave->signals;
    ++wave->workgroup->arrived;
    releaseBarrier(unit, wave->workgroup);
  }
}

static Simd *emptiestSimd(Unit *unit) {
  Simd *emptiest = unit->simds;
  for (Simd *simd = unit->simds; simd < unit->simds + SIMDS; ++simd)
    if (simd->waveCount < emptiest->waveCount)
      emptiest = simd;
  return emptiest;
}

/// Steps of the golden ratio spread any number of draws evenly over the grid.
static const Route *drawRoute(Unit *unit) {
  const Trace *trace = unit->trace;
  double place = fmod(0.5 + 0.6180339887498949 * (double)unit->startedWorkgroups++, 1);
  uint64_t workgroup = (uint64_t)(place * (double)trace->workgroups) % trace->workgroups;
  return &trace->routes.routes[trace->routes.ofWorkgroup[workgroup]];
}

static void startWorkgroup(Unit *unit, TimedWorkgroup *workgroup) {
  const Route *route = unit->load.only ? unit->load.only : drawRoute(unit);
  *workgroup = (TimedWorkgroup){.waves = workgroup->waves, .running = unit->trace->waves};
  int64_t start = unit->now + WORKGROUP_START_CYCLES;
  for (int w = 0; w < unit->trace->waves; ++w) {
    TimedWave *wave = &workgroup->waves[w];
    Simd *simd = emptiestSimd(unit);
    *wave = (TimedWave){.age = unit->startedWaves++,
                        .stalledSince = start,
                        .lastIssue = unit->now,
                        .workgroup = workgroup,
                        .simd = simd,
                        .nextStart = route->paths[w].starts + 1,
                        .loop = NO_LOOP};
    simd->waves[simd->waveCount++] = wave;
    wake(wave, start);
    goTo(unit, wave, route->paths[w].starts[0]);
  }
}

static void removeWave(Simd *simd, const TimedWave *wave) {
  int kept = 0;
  for (int i = 0; i < simd->waveCount; ++i)
    if (simd->waves[i] != wave)
      simd->waves[kept++] = simd->waves[i];
  simd->waveCount = kept;
}

static void endWave(Unit *unit, TimedWave *wave) {
  TimedWorkgroup *workgroup = wave->workgroup;
  moveToLoop(unit, wave, NO_LOOP);
  removeWave(wave->simd, wave);
  if (--workgroup->running > 0) {
    releaseBarrier(unit, workgroup);
    return;
  }
  for (TimedWave *ended = workgroup->waves; ended < workgroup->waves + unit->trace->waves; ++ended)
    unit->timing.instructions[ended->next].cycles += unit->now - ended->lastIssue;
  if (!unit->load.only)
    startWorkgroup(unit, workgroup);
}

static void issue(Unit *unit, TimedWave *wave, const Cost *cost) {
  const Instruction *instruction = cost->instruction;
  InstructionTiming *timing = &unit->timing.instructions[wave->next];
  ++unit->issued;
  ++timing->issues;
  timing->cycles += unit->now - wave->lastIssue;
  wave->lastIssue = unit->now;
  if (instruction->kind == CLASS_END) {
    endWave(unit, wave);
    return;
  }
  occupy(unit->trace->machine, wave, cost, unit->now);
  if (instruction->traits & TRAIT_SET_PRIORITY)
    wave->priority = instruction->immediate & 3;
  int next = instruction->kind == CLASS_BRANCH ? *wave->nextStart++ : wave->next + 1;
  int cycles = next == wave->next + 1 ? cost->waveCycles : TAKEN_BRANCH_CYCLES;
  timing->stalls[STALL_BRANCH_OR_NOP] += cycles - unit->trace->machine->issueInterval;
  wave->wakeUp = wave->stalledSince = unit->now + cycles;
  goTo(unit, wave, next);
}

/// Lets each wave of the SIMD try to issue one instruction.
static void visitSimd(Unit *unit, Simd *simd) {
  TimedWave *waves[MAX_SIMD_WAVES];
  int count = simd->waveCount;
  memcpy((void *)waves, (const void *)simd->waves, sizeof waves);
  for (int i = 0; i < count; ++i) {
    TimedWave *wave = waves[i];
    if (wave->wakeUp > unit->now)
      continue;
    unit->timing.instructions[wave->next].stalls[wave->stall] += unit->now - wave->stalledSince;
    wave->stalledSince = unit->now;
    const Cost *cost = &unit->costs[wave->next];
    wave->wakeUp = earliestIssue(wave, cost);
    if (wave->wakeUp <= unit->now)
      issue(unit, wave, cost);
  }
  sortWaves(simd);
  simd->wakeUp = NEVER;
  for (int i = 0; i < simd->waveCount; ++i)
    simd->wakeUp = minOf(simd->wakeUp, simd->waves[i]->wakeUp);
}

/// Moves on to the next time at which a wave may issue. Returns false when there is none.
static bool advance(Unit *unit) {
  int64_t next = NEVER;
  for (int s = 0; s < SIMDS; ++s)
    next = minOf(next, unit->simds[s].wakeUp);
  if (next == NEVER)
    return false;
  int64_t interval = unit->trace->machine->issueInterval;
  unit->now = (next + interval - 1) & -interval;
  // The SIMDs take turns to be first in the queues that they share.
  unit->firstSimd = (unit->firstSimd + 1) % SIMDS;
  for (unsigned turn = 0; turn < SIMDS; ++turn) {
    Simd *simd = &unit->simds[(unit->firstSimd + turn) % SIMDS];
    if (simd->wakeUp <= unit->now)
      visitSimd(unit, simd);
  }
  return true;
}

static void connectSimds(Unit *unit) {
  for (int s = 0; s < SIMDS; ++s) {
    int pair = s / 2;
    int pipeline = pair % unit->trace->machine->pipelines;
    unit->simds[s] = (Simd){.wakeUp = NEVER,
                            .ldsIn = &unit->ldsIn[pair],
                            .ldsOut = &unit->ldsOut[pair],
                            .banks = &unit->banks[pipeline],
                            .cache = &unit->caches[pipeline]};
  }
}

static bool reachedLimit(const Unit *unit) {
  return !unit->load.only &&
         (unit->now >= unit->load.cycleLimit || unit->issued >= unit->load.instructionLimit);
}

Timing timeUnit(Trace *trace, const Cost *costs, UnitLoad load) {
  Arena *arena = &trace->arena;
  Unit unit = {.trace = trace, .costs = costs, .load = load};
  unit.timing.instructions = ARENA_NEW(arena, InstructionTiming, trace->code.count);
  unit.timing.loopCycles = ARENA_NEW(arena, int64_t, trace->loops.count);
  unit.presence = ARENA_NEW(arena, Presence, trace->loops.count * SIMDS);
  connectSimds(&unit);
  for (int i = 0; i < load.resident; ++i) {
    TimedWorkgroup *workgroup = ARENA_NEW(arena, TimedWorkgroup, 1);
    workgroup->waves = ARENA_NEW(arena, TimedWave, trace->waves);
    startWorkgroup(&unit, workgroup);
  }
  while (!reachedLimit(&unit) && advance(&unit))
    continue;
  for (Simd *simd = unit.simds; simd < unit.simds + SIMDS; ++simd)
    for (int i = 0; i < simd->waveCount; ++i)
      moveToLoop(&unit, simd->waves[i], NO_LOOP);
  unit.timing.cycles = unit.now;
  return unit.timing;
}
