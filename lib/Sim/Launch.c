// Spreads the workgroups of a launch over threads.
#include "Sim/Wave.h"

#include "Support/Error.h"
#include "Support/Numbers.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MAX_THREADS = 64 };

/// Hands out workgroups in order. A failure stops only the later ones, so that the error which is
/// reported does not depend on timing.
typedef struct Schedule {
  const AttnSimOptions *options;
  uint64_t count;
  _Atomic uint64_t next, done, stopAt;
  atomic_bool isCancelled;
} Schedule;

typedef struct Worker {
  Schedule *schedule;
  Workgroup group;
  uint64_t position;
  bool reportsProgress, hasFailed, hasThread;
  pthread_t thread;
} Worker;

static bool shouldContinue(void *context) {
  Worker *worker = context;
  Schedule *schedule = worker->schedule;
  const AttnSimOptions *options = schedule->options;
  if (worker->reportsProgress && options->progress && !schedule->isCancelled &&
      !options->progress(options->progressContext, schedule->done, schedule->count))
    schedule->isCancelled = true;
  return !schedule->isCancelled && worker->position < schedule->stopAt;
}

static void stopAfter(Schedule *schedule, uint64_t position) {
  uint64_t old = schedule->stopAt;
  while (position < old && !atomic_compare_exchange_weak(&schedule->stopAt, &old, position)) {
  }
}

static void *work(void *context) {
  Worker *worker = context;
  Schedule *schedule = worker->schedule;
  const uint64_t *chosen = schedule->options->workgroups;
  // The caller's process may flush subnormals or round otherwise.
  fenv_t environment;
  (void)fegetenv(&environment);
  (void)fesetenv(FE_DFL_ENV);
  for (worker->position = schedule->next++; shouldContinue(worker);
       worker->position = schedule->next++) {
    worker->hasFailed =
        !runWorkgroup(&worker->group, chosen ? chosen[worker->position] : worker->position);
    if (worker->hasFailed) {
      stopAfter(schedule, worker->position);
      break;
    }
    schedule->done++;
  }
  (void)fesetenv(&environment);
  return NULL;
}

static int threadCount(const Schedule *schedule) {
  int threads = schedule->options->threads;
  cpu_set_t cores;
  if (threads <= 0)
    threads = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  return (int)maxOf(1, minOf(minOf(threads, MAX_THREADS), (int64_t)schedule->count));
}

static bool runWorkers(Worker *workers, int count, AttnError *error) {
  workers[0].reportsProgress = true;
  for (int i = 1; i < count; i++)
    workers[i].hasThread = pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0;
  work(&workers[0]);
  for (int i = 1; i < count; i++)
    if (workers[i].hasThread)
      pthread_join(workers[i].thread, NULL);
  const Schedule *schedule = workers[0].schedule;
  if (schedule->isCancelled)
    return fail(error, "the launch was cancelled");
  for (int i = 0; i < count; i++)
    if (workers[i].hasFailed && workers[i].position == schedule->stopAt)
      return fail(error, "%s", workers[i].group.error.message);
  return true;
}

static bool runGrid(const Dispatch *dispatch, AttnError *error) {
  const AttnSimOptions *options = &dispatch->launch->options;
  uint64_t count = options->workgroups ? options->workgroupCount : dispatch->gridSize;
  Schedule schedule = {.options = options, .count = count, .stopAt = count};
  int threads = threadCount(&schedule);
  Worker *workers = calloc((size_t)threads, sizeof *workers);
  if (!workers)
    return fail(error, "out of memory for the simulator's threads");
  bool isReady = true;
  for (int i = 0; isReady && i < threads; i++) {
    isReady = createWorkgroup(&workers[i].group, dispatch, error);
    workers[i].schedule = &schedule;
    workers[i].group.shouldContinue = shouldContinue;
    workers[i].group.context = &workers[i];
  }
  bool succeeded = isReady && runWorkers(workers, threads, error);
  for (int i = 0; i < threads; i++)
    destroyWorkgroup(&workers[i].group);
  free(workers);
  return succeeded;
}

bool attnSimLaunch(const AttnSimKernel *kernel, const AttnSimLaunch *launch, AttnError *error) {
  Dispatch dispatch;
  bool succeeded = createDispatch(&dispatch, kernel, launch, error) && runGrid(&dispatch, error);
  destroyDispatch(&dispatch);
  return succeeded;
}
