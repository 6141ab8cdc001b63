// Watches the simulator execute workgroups.
#include "Sim/Model/Accesses.h"
#include "Sim/Model/Trace.h"
#include "Support/Error.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct Recorder {
  Trace *trace;
  Routes *routes;
  pthread_mutex_t lock;
  bool outOfMemory;
} Recorder;

/// One workgroup, on one thread.
typedef struct Recording {
  const Trace *trace;
  uint64_t workgroup;
  Route route;
  bool inRun[MAX_WAVES];
  bool outOfMemory;
  Tally tallies[];
} Recording;

static void *beginWorkgroup(void *context, uint64_t workgroup, int waves) {
  (void)waves;
  const Trace *trace = ((Recorder *)context)->trace;
  Recording *recording = calloc(1, sizeof(Recording) + trace->code.count * sizeof(Tally));
  if (recording) {
    recording->trace = trace;
    recording->workgroup = workgroup;
  }
  return recording;
}

static size_t bufferHolding(const AttnSimLaunch *launch, uint64_t address) {
  size_t buffer = launch->bufferCount;
  while (buffer > 0 && address - (uintptr_t)launch->buffers[buffer - 1].pointer >=
                           launch->buffers[buffer - 1].bytes)
    --buffer;
  return buffer;
}

static void tallyGlobalAccess(const Trace *trace, const Step *step, Tally *tally) {
  uint64_t address = step->globalAddresses[__builtin_ctzll(step->globalLanes)];
  size_t buffer = bufferHolding(trace->launch, address);
  if (buffer == 0) // Kernel arguments and constants.
    return;
  tally->buffer = buffer > tally->buffer ? buffer : tally->buffer;
  // Where the host happened to put a buffer must not show: a device aligns it.
  uint64_t base = (uintptr_t)trace->launch->buffers[buffer - 1].pointer;
  tally->lines += cacheLines(trace->machine, step, base);
  tally->globalBytes += step->globalBytes;
}

static void recordStep(void *state, const Step *step) {
  Recording *recording = state;
  if (!recording)
    return;
  int index = step->instruction->index;
  if (!recording->inRun[step->wave] && !extendPath(&recording->route.paths[step->wave], index))
    recording->outOfMemory = true;
  recording->inRun[step->wave] = !endsRun(step->instruction);

  Tally *tally = &recording->tallies[index];
  ++tally->executions;
  if (step->ldsAddresses) {
    BankCycles cycles = bankCycles(recording->trace->machine, step);
    tally->bankCycles += cycles.all;
    tally->conflictCycles += cycles.conflicts;
  }
  if (step->globalAddresses && step->globalLanes)
    tallyGlobalAccess(recording->trace, step, tally);
}

static void addTally(Tally *total, const Tally *part) {
  total->executions += part->executions;
  total->bankCycles += part->bankCycles;
  total->conflictCycles += part->conflictCycles;
  total->lines += part->lines;
  total->globalBytes += part->globalBytes;
  total->buffer = part->buffer > total->buffer ? part->buffer : total->buffer;
}

static bool keepRecording(Recorder *recorder, Recording *recording) {
  Trace *trace = recorder->trace;
  for (int i = 0; i < trace->code.count; ++i)
    addTally(&trace->tallies[i], &recording->tallies[i]);
  ++trace->executedWorkgroups;
  return assignRoute(recorder->routes, recording->workgroup, &recording->route);
}

static void endWorkgroup(void *context, void *state, bool completed) {
  Recorder *recorder = context;
  Recording *recording = state;
  pthread_mutex_lock(&recorder->lock);
  if (!recording || recording->outOfMemory || (completed && !keepRecording(recorder, recording)))
    recorder->outOfMemory = true;
  pthread_mutex_unlock(&recorder->lock);
  if (recording)
    freeRoute(&recording->route);
  free(recording);
}

bool recordWorkgroups(Trace *trace, const uint64_t *workgroups, size_t count, Routes *routes,
                      AttnError *error) {
  Recorder recorder = {.trace = trace, .routes = routes, .lock = PTHREAD_MUTEX_INITIALIZER};
  AttnSimObserver observer = {&recorder, beginWorkgroup, recordStep, endWorkgroup};
  AttnSimLaunch launch = *trace->launch;
  launch.options.observer = &observer;
  launch.options.workgroups = workgroups;
  launch.options.workgroupCount = count;
  bool ran = attnSimLaunch(trace->kernel, &launch, error);
  pthread_mutex_destroy(&recorder.lock);
  return ran && (!recorder.outOfMemory || fail(error, "out of memory for the cycle model's trace"));
}
