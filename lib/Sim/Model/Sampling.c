// Finds the route of every workgroup by running only the instructions that decide branches, and
// executes a few workgroups in full to learn the rest: addresses, and branches on data.
#include "Sim/Model/Slice.h"
#include "Sim/Observer.h"
#include "Sim/Stepper.h"
#include "Support/Error.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SAMPLES = 4, MAX_BRANCHES = 1 << 24 };

/// Where a branch on data went, each time that one wave of an executed workgroup came to it.
typedef struct Outcomes {
  Path targets;
  size_t replayed;
} Outcomes;

typedef struct Sampler {
  Trace *trace;
  uint64_t *groups; ///< For each workgroup. Those with one number are executed together.
  Slice slice;
  Stepper *stepper;
  int *dataBranchOf; ///< Numbers the branches on data.
  int dataBranches;
  Outcomes *outcomes; ///< For each wave, for each of those branches.
  Routes executed;
  uint64_t samples[MAX_SAMPLES];
  int sampleCount;
} Sampler;

static bool outOfMemory(AttnError *error) { return fail(error, "out of memory for sampling"); }

static bool branchesOnData(const Sampler *sampler, int index) {
  return sampler->trace->code.instructions[index].kind == CLASS_BRANCH &&
         sampler->slice.needsData[index];
}

static Outcomes *outcomesOf(const Sampler *sampler, int wave) {
  return sampler->outcomes + (size_t)wave * sampler->dataBranches;
}

static int replayBranch(const Sampler *sampler, int wave, int index) {
  Outcomes *outcomes = &outcomesOf(sampler, wave)[sampler->dataBranchOf[index]];
  if (outcomes->targets.count == 0)
    return index + 1;
  return outcomes->targets.starts[outcomes->replayed++ % outcomes->targets.count];
}

static bool skimWave(const Sampler *sampler, uint64_t workgroup, int wave, Path *path,
                     AttnError *error) {
  const Trace *trace = sampler->trace;
  for (int branch = 0; branch < sampler->dataBranches; ++branch)
    outcomesOf(sampler, wave)[branch].replayed = 0;
  startWave(sampler->stepper, workgroup, wave);
  path->count = 0;
  bool startsRun = true;
  for (int next = kernelEntry(trace->kernel); next >= 0 && next < trace->code.count;) {
    if (startsRun && !extendPath(path, next))
      return outOfMemory(error);
    int index = sampler->slice.next[next];
    const Instruction *instruction = &trace->code.instructions[index];
    if (instruction->kind == CLASS_END)
      return true;
    if (path->count > MAX_BRANCHES)
      break;
    if (branchesOnData(sampler, index))
      next = replayBranch(sampler, wave, index);
    else if (!stepInstruction(sampler->stepper, index, &next, error))
      return false;
    startsRun = instruction->kind == CLASS_BRANCH;
  }
  return fail(error, "%s: wave %d of workgroup %llu does not reach its end within %d branches",
              trace->kernel->name, wave, (unsigned long long)workgroup, MAX_BRANCHES);
}

/// Workgroups whose first waves go the same way are taken to be alike.
static bool groupWorkgroups(const Sampler *sampler, AttnError *error) {
  Trace *trace = sampler->trace;
  for (uint64_t workgroup = 0; workgroup < trace->workgroups; ++workgroup) {
    Route route = {0};
    if (!skimWave(sampler, workgroup, 0, &route.paths[0], error)) {
      freeRoute(&route);
      return false;
    }
    if (!assignRoute(&trace->routes, workgroup, &route))
      return outOfMemory(error);
  }
  return true;
}

static bool skimAllWaves(const Sampler *sampler, AttnError *error) {
  const Routes *routes = &sampler->trace->routes;
  for (Route *route = routes->routes; route < routes->routes + routes->count; ++route)
    for (int wave = 0; wave < sampler->trace->waves; ++wave)
      if (!skimWave(sampler, route->firstWorkgroup, wave, &route->paths[wave], error))
        return false;
  return true;
}

/// Keeps the outcomes of the branches on data that no earlier sample came to.
static bool learnOutcomes(const Sampler *sampler, int wave, const Path *path) {
  Outcomes *outcomes = outcomesOf(sampler, wave);
  for (int branch = 0; branch < sampler->dataBranches; ++branch)
    outcomes[branch].replayed = outcomes[branch].targets.count;
  for (size_t i = 0; i + 1 < path->count; ++i) {
    int branch = path->starts[i];
    while (!endsRun(&sampler->trace->code.instructions[branch]))
      ++branch;
    if (!branchesOnData(sampler, branch))
      continue;
    Outcomes *known = &outcomes[sampler->dataBranchOf[branch]];
    if (known->replayed == 0 && !extendPath(&known->targets, path->starts[i + 1]))
      return false;
  }
  return true;
}

static const Route *executedRoute(const Sampler *sampler, uint64_t workgroup) {
  return &sampler->executed.routes[sampler->executed.ofWorkgroup[workgroup]];
}

/// The first address in the first buffer that its first wave comes to, or 0.
static uint64_t firstRead(const Sampler *sampler, uint64_t workgroup) {
  enum { MOST_STEPS = 4096 };
  const Trace *trace = sampler->trace;
  const AttnSimBuffer *buffer = trace->launch->buffers;
  startWave(sampler->stepper, workgroup, 0);
  int next = kernelEntry(trace->kernel);
  for (int step = 0; step < MOST_STEPS && next >= 0 && next < trace->code.count; ++step) {
    uint64_t address = 0;
    InstructionClass kind = trace->code.instructions[next].kind;
    if (locateAccess(sampler->stepper, next, &address) &&
        address - (uintptr_t)buffer->pointer < buffer->bytes)
      return address;
    if (kind == CLASS_VMEM || kind == CLASS_BARRIER)
      ++next;
    else if (kind == CLASS_END || !stepInstruction(sampler->stepper, next, &next, NULL))
      break;
  }
  return 0;
}

static void numberGroups(Sampler *sampler, Sampling sampling) {
  Trace *trace = sampler->trace;
  const uint32_t *grid = trace->launch->grid;
  sampler->groups = ARENA_NEW(&trace->arena, uint64_t, trace->workgroups);
  for (uint64_t workgroup = 0; workgroup < trace->workgroups; ++workgroup) {
    uint64_t y = sampling == SAMPLE_COLUMNS ? workgroup / grid[0] % grid[1] : 0;
    uint64_t address = sampling == SAMPLE_READERS ? firstRead(sampler, workgroup) : 0;
    sampler->groups[workgroup] = address ? ~address : workgroup - y * grid[0];
  }
}

static bool executeSample(Sampler *sampler, uint64_t workgroup, AttnError *error) {
  Trace *trace = sampler->trace;
  uint64_t *workgroups = malloc(trace->workgroups * sizeof *workgroups);
  if (!workgroups)
    return outOfMemory(error);
  size_t count = 0;
  sampler->samples[sampler->sampleCount++] = sampler->groups[workgroup];
  for (uint64_t other = 0; other < trace->workgroups; ++other)
    if (sampler->groups[other] == sampler->groups[workgroup])
      workgroups[count++] = other;
  bool recorded = recordWorkgroups(trace, workgroups, count, &sampler->executed, error);
  free(workgroups);
  for (int wave = 0; recorded && wave < trace->waves; ++wave)
    if (!learnOutcomes(sampler, wave, &executedRoute(sampler, workgroup)->paths[wave]))
      return outOfMemory(error);
  return recorded;
}

static bool wasExecuted(const Sampler *sampler, uint64_t workgroup) {
  for (int i = 0; i < sampler->sampleCount; ++i)
    if (sampler->samples[i] == sampler->groups[workgroup])
      return true;
  return false;
}

/// The route with most instructions that no sample has executed, or null: at first the longest.
static const Route *leastKnownRoute(const Sampler *sampler, double *unknown) {
  const Trace *trace = sampler->trace;
  for (int i = 0; i < trace->code.count; ++i)
    unknown[i] = trace->tallies[i].executions == 0;
  const Route *route = heaviestRoute(&trace->routes, trace->code, unknown);
  return route && !wasExecuted(sampler, route->firstWorkgroup) ? route : NULL;
}

static bool checkAgainstExecution(const Sampler *sampler, const Route *route, AttnError *error) {
  const Route *executed = executedRoute(sampler, route->firstWorkgroup);
  for (int wave = 0; wave < sampler->trace->waves; ++wave)
    if (!pathsAreEqual(&route->paths[wave], &executed->paths[wave]))
      return fail(error, "cannot sample %s: its branches cannot be followed without executing it",
                  sampler->trace->kernel->name);
  return true;
}

static bool executeSamples(Sampler *sampler, AttnError *error) {
  double *scratch = ARENA_NEW(&sampler->trace->arena, double, sampler->trace->code.count);
  while (sampler->sampleCount < MAX_SAMPLES) {
    const Route *route = leastKnownRoute(sampler, scratch);
    if (!route)
      break;
    bool isFirst = sampler->sampleCount == 0;
    if (!executeSample(sampler, route->firstWorkgroup, error))
      return false;
    if ((isFirst || sampler->dataBranches > 0) && !skimAllWaves(sampler, error))
      return false;
    // Only the first sample has its own outcomes replayed, and so must come out exactly.
    if (isFirst && !checkAgainstExecution(sampler, route, error))
      return false;
  }
  return true;
}

static void numberDataBranches(Sampler *sampler) {
  Trace *trace = sampler->trace;
  sampler->dataBranchOf = ARENA_NEW(&trace->arena, int, trace->code.count);
  for (int i = 0; i < trace->code.count; ++i)
    if (branchesOnData(sampler, i))
      sampler->dataBranchOf[i] = sampler->dataBranches++;
  sampler->outcomes = ARENA_NEW(&trace->arena, Outcomes, trace->waves * sampler->dataBranches + 1);
}

bool sampleWorkgroups(Trace *trace, Sampling sampling, AttnError *error) {
  Sampler sampler = {.trace = trace};
  if (!sliceControlFlow(trace, &sampler.slice, error))
    return false;
  numberDataBranches(&sampler);
  sampler.stepper = createStepper(trace->kernel, trace->launch, error);
  if (!sampler.stepper)
    return false;
  numberGroups(&sampler, sampling);
  bool sampled = (createRoutes(&sampler.executed, trace->workgroups) || outOfMemory(error)) &&
                 groupWorkgroups(&sampler, error) && executeSamples(&sampler, error);
  for (int i = 0; i < trace->waves * sampler.dataBranches; ++i)
    free(sampler.outcomes[i].targets.starts);
  freeRoutes(&sampler.executed);
  destroyStepper(sampler.stepper);
  return sampled;
}
