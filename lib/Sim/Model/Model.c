// From a launch to its time: trace it, time workgroups alone and together, dispatch the grid.
#include "Sim/Model/Summary.h"
#include "Sim/Model/Time.h"
#include "Sim/Observer.h"
#include "Support/Error.h"
#include "Support/Numbers.h"

#include <math.h>

enum {
  MAX_TIMED_ROUTES = 4,
  SHARED_ROUNDS =
      4, ///< A full unit is timed for as long as this many workgroups take in each slot,
  SHARED_INSTRUCTIONS = 4000000, ///< but no further than this.
  MAX_WORKGROUPS = 1 << 28,
};

static void limitOccupancy(LaunchReport *launch, int64_t workgroups, const char *resource) {
  if (workgroups < launch->residentWorkgroups) {
    launch->residentWorkgroups = (int)workgroups;
    launch->occupancyLimit = resource;
  }
}

static bool findOccupancy(const Trace *trace, LaunchReport *launch, AttnError *error) {
  const Machine *machine = trace->machine;
  int64_t vgprs = roundUp(maxOf(1, trace->kernel->allocatedVgprs), machine->vgprGranule);
  launch->residentWorkgroups = INT32_MAX;
  limitOccupancy(launch, machine->simdWaves * SIMDS / trace->waves, "waves");
  limitOccupancy(launch, machine->simdVgprs / vgprs * SIMDS / trace->waves, "vgprs");
  if (machine->simdSgprs && launch->sgprs > 0)
    limitOccupancy(launch, machine->simdSgprs / launch->sgprs * SIMDS / trace->waves, "sgprs");
  if (launch->ldsBytes)
    limitOccupancy(launch, machine->ldsBytes / launch->ldsBytes, "lds");
  return launch->residentWorkgroups > 0 ||
         fail(error, "%s: a workgroup of %d waves needs more %s than a compute unit of %s has",
              launch->kernel, trace->waves, launch->occupancyLimit, machine->chip);
}

static double *newFigures(Trace *trace) {
  return ARENA_NEW(&trace->arena, double, trace->code.count);
}

static double *countExecutions(Trace *trace) {
  double *counts = newFigures(trace);
  for (int r = 0; r < trace->routes.count; ++r) {
    const Route *route = &trace->routes.routes[r];
    countStarts(route, (double)route->workgroupCount, counts);
  }
  spreadStarts(trace->code, counts);
  return counts;
}

static void addTiming(const Trace *trace, Timing *total, const Timing *part) {
  for (int i = 0; i < trace->code.count; ++i) {
    total->instructions[i].issues += part->instructions[i].issues;
    total->instructions[i].cycles += part->instructions[i].cycles;
    for (int stall = 0; stall < STALL_COUNT; ++stall)
      total->instructions[i].stalls[stall] += part->instructions[i].stalls[stall];
  }
  for (int loop = 0; loop < trace->loops.count; ++loop)
    total->loopCycles[loop] += part->loopCycles[loop];
}

/// Times workgroups with a unit to themselves: the longest, then those with code not yet timed.
static Timing timeAlone(Trace *trace, const Cost *costs) {
  Timing total = timeUnit(trace, costs, (UnitLoad){0});
  double *untimed = newFigures(trace);
  for (int round = 0; round < MAX_TIMED_ROUTES; ++round) {
    for (int i = 0; i < trace->code.count; ++i)
      untimed[i] = total.instructions[i].issues == 0;
    const Route *route = heaviestRoute(&trace->routes, trace->code, untimed);
    if (!route)
      break;
    Timing timing = timeUnit(trace, costs, (UnitLoad){.resident = 1, .only = route});
    addTiming(trace, &total, &timing);
  }
  return total;
}

/// What one wave's execution of an instruction adds to the time of a workgroup that runs alone.
static double workOf(const Trace *trace, const Timing *alone, int index) {
  const InstructionTiming *timing = &alone->instructions[index];
  double cycles = timing->issues ? (double)timing->cycles / (double)timing->issues
                                 : trace->machine->issueInterval;
  return cycles / trace->waves;
}

static Demand *findDemands(Trace *trace, const Cost *costs, const Timing *alone) {
  double *cycles = newFigures(trace);
  double *bytes = newFigures(trace);
  for (int i = 0; i < trace->code.count; ++i) {
    cycles[i] = workOf(trace, alone, i);
    bytes[i] = costs[i].memoryBytes;
  }
  sumRuns(trace->code, cycles);
  sumRuns(trace->code, bytes);
  Demand *demands = ARENA_NEW(&trace->arena, Demand, trace->routes.count);
  for (int r = 0; r < trace->routes.count; ++r) {
    const Route *route = &trace->routes.routes[r];
    demands[r] = (Demand){fmax(1, sumRoute(route, cycles)), sumRoute(route, bytes)};
  }
  return demands;
}

/// Times a full unit, and sees how much less each workgroup gets done there than alone.
static double findContention(Trace *trace, const Demand *demands, int resident,
                             Findings *findings) {
  double longest = 0;
  for (int r = 0; r < trace->routes.count; ++r)
    longest = fmax(longest, demands[r].cycles);
  UnitLoad load = {.resident = resident,
                   .cycleLimit = llround(SHARED_ROUNDS * resident * longest),
                   .instructionLimit = SHARED_INSTRUCTIONS};
  Timing alone = findings->timing;
  findings->timing = timeUnit(trace, findings->costs, load);
  double work = 0;
  for (int i = 0; i < trace->code.count; ++i) {
    InstructionTiming *shared = &findings->timing.instructions[i];
    work += (double)shared->issues * workOf(trace, &alone, i);
  }
  double slowdown = resident * (double)findings->timing.cycles / fmax(1, work);
  return fmax(0, (slowdown - 1) / (resident - 1));
}

static bool modelTrace(Trace *trace, Arena *arena, LaunchReport *launch, AttnError *error) {
  const Machine *machine = trace->machine;
  Findings findings = {.counts = countExecutions(trace)};
  findings.costs = findCosts(trace, findings.counts);
  findings.timing = timeAlone(trace, findings.costs);
  const Demand *demands = findDemands(trace, findings.costs, &findings.timing);

  int64_t perUnit = ceilDiv((int64_t)trace->workgroups, machine->units);
  Sharing sharing = {.resident = (int)minOf(launch->residentWorkgroups, perUnit),
                     .bytesPerCycle = memoryBytesPerCycle(machine)};
  if (sharing.resident > 1)
    sharing.contention = findContention(trace, demands, sharing.resident, &findings);

  summarise(trace, &findings, arena, launch);
  double cycles = dispatchCycles(trace, demands, sharing);
  cycles = fmax(cycles, launch->memoryBytes / memoryBytesPerCycle(machine));
  launch->cycles = round(cycles) + LAUNCH_MICROSECONDS * machine->megahertz;
  launch->executedWorkgroups = trace->executedWorkgroups;
  if (!findTraffic(trace, findings.counts, sharing.resident, &launch->traffic, error))
    return false;
  timeLaunch(trace, demands, sharing, launch);
  return true;
}

static bool traceLaunch(Trace *trace, Sampling sampling, AttnError *error) {
  trace->code = kernelCode(trace->kernel);
  trace->loops = findLoops(&trace->arena, trace->code, kernelEntry(trace->kernel));
  trace->tallies = ARENA_NEW(&trace->arena, Tally, trace->code.count);
  if (!createRoutes(&trace->routes, trace->workgroups))
    return fail(error, "out of memory for the cycle model's trace");
  return sampling == SAMPLE_NONE ? recordWorkgroups(trace, NULL, 0, &trace->routes, error)
                                 : sampleWorkgroups(trace, sampling, error);
}

static double volume(const uint32_t sizes[3]) { return (double)sizes[0] * sizes[1] * sizes[2]; }

static LaunchReport *describeLaunch(const Trace *trace, Arena *arena) {
  const AttnSimKernel *kernel = trace->kernel;
  LaunchReport *launch = ARENA_NEW(arena, LaunchReport, 1);
  *launch = (LaunchReport){.kernel = arenaFormat(arena, "%s", kernel->name),
                           .workgroups = trace->workgroups,
                           .waves = trace->waves,
                           .vgprs = kernel->vgprs,
                           .sgprs = kernel->sgprs,
                           .spills = kernel->vgprSpills + kernel->sgprSpills,
                           .ldsBytes = kernel->ldsBytes + trace->launch->dynamicLdsBytes};
  return launch;
}

bool modelLaunch(const AttnSimKernel *kernel, const AttnSimLaunch *launch, Sampling sampling,
                 Report *report, AttnError *error) {
  Trace trace = {.machine = findMachine(kernel->chip), .kernel = kernel, .launch = launch};
  if (!trace.machine)
    return fail(error, "there is no cycle model of %s", kernel->chip);
  if (launch->options.workgroups)
    return fail(error, "the cycle model needs the whole grid, not a list of workgroups");
  if (volume(launch->grid) > MAX_WORKGROUPS)
    return fail(error, "the cycle model takes %d workgroups at most, not %.0f", MAX_WORKGROUPS,
                volume(launch->grid));
  double waves = ceil(volume(launch->block) / kernel->waveSize);
  // The simulator says what is wrong with a launch that cannot run.
  if (volume(launch->grid) == 0 || waves == 0 || waves > MAX_WAVES)
    return attnSimLaunch(kernel, launch, error);
  trace.workgroups = (uint64_t)volume(launch->grid);
  trace.waves = (int)waves;

  LaunchReport *result = describeLaunch(&trace, &report->arena);
  bool traced = traceLaunch(&trace, sampling, error) && findOccupancy(&trace, result, error) &&
                modelTrace(&trace, &report->arena, result, error);
  if (traced) {
    LaunchReport **last = &report->launches;
    while (*last)
      last = &(*last)->next;
    *last = result;
    report->machine = trace.machine;
  }
  freeRoutes(&trace.routes);
  arenaFree(&trace.arena);
  return traced;
}
