// A program that has an OpenMP runtime, as PyTorch does, lends its threads. They spin between its
// own loops, so any others would compete with them. Otherwise threads last for one kernel, which
// leaves no pool to share between callers, or to repair after a fork.
#include "Driver/Threads.h"

#include "Support/Numbers.h"

#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
  MOST_THREADS = 1024,
  /// Attention on so many elements takes about as long as waking a thread, or as starting one.
  ELEMENTS_TO_WAKE = 1 << 15,
  ELEMENTS_TO_START = 1 << 17,
};

typedef struct Job {
  void (*work)(void *context);
  void *context;
  femode_t modes; ///< The caller's, so that every thread rounds and flushes alike.
} Job;

static void runJob(void *argument) {
  const Job *job = argument;
  femode_t own;
  (void)fegetmode(&own);
  (void)fesetmode(&job->modes);
  job->work(job->context);
  (void)fesetmode(&own);
}

/// GNU's entry points, which LLVM's and Intel's runtimes have too.
typedef struct OpenMp {
  void (*parallel)(void (*work)(void *), void *argument, unsigned threads, unsigned flags);
  int (*maxThreads)(void);
} OpenMp;

static pid_t loader;

__attribute__((constructor)) static void noteLoader(void) { loader = getpid(); }

/// Whether this process came from a fork with no exec, perhaps before this library was loaded.
/// GNU's runtime would then wait for ever for its parent's threads.
static bool isForked(void) {
  enum { FORKED_WITHOUT_EXEC = 0x40, FIELDS_BEFORE_FLAGS = 7 };
  char status[256] = "";
  FILE *file = fopen("/proc/self/stat", "re");
  if (file) {
    (void)!fread(status, 1, sizeof status - 1, file);
    (void)fclose(file);
  }
  const char *field = strrchr(status, ')');
  for (int i = 0; field && i < FIELDS_BEFORE_FLAGS; i++)
    field = strchr(field + 1, ' ');
  return getpid() != loader || !field || (strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC);
}

/// It may be loaded at any time, so the search goes on until it is found.
static OpenMp findOpenMp(void) {
  static _Thread_local OpenMp found;
  static _Thread_local pid_t process;
  if (process == getpid())
    return found;
  found =
      (OpenMp){dlsym(RTLD_DEFAULT, "GOMP_parallel"), dlsym(RTLD_DEFAULT, "omp_get_max_threads")};
  if (!found.parallel || !found.maxThreads)
    return (OpenMp){0};
  process = getpid();
  if (isForked())
    found.parallel = NULL;
  return found;
}

static int64_t defaultLimit(OpenMp openMp) {
  if (openMp.maxThreads)
    return openMp.maxThreads();
  const char *variable = getenv("OMP_NUM_THREADS");
  long asked = variable ? strtol(variable, NULL, 10) : 0;
  cpu_set_t cores;
  if (asked > 0)
    return asked;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                         : sysconf(_SC_NPROCESSORS_ONLN);
}

/// A thread starts two others before it works, so that many start in a short time.
typedef struct Team {
  Job *job;
  int size;
} Team;

static void *runTeam(void *argument) {
  const Team *team = argument;
  Team halves[2] = {{team->job, team->size / 2}, {team->job, (team->size - 1) / 2}};
  pthread_t threads[2];
  bool isStarted[2];
  // Those that run take over the work of any that cannot start.
  for (int i = 0; i < 2; i++)
    isStarted[i] = halves[i].size > 0 && !pthread_create(&threads[i], NULL, runTeam, &halves[i]);
  runJob(team->job);
  for (int i = 0; i < 2; i++)
    if (isStarted[i])
      pthread_join(threads[i], NULL);
  return NULL;
}

void runOnThreads(WorkItems *items, int64_t elements, int limit, void (*work)(void *context),
                  void *context) {
  items->threads = 1;
  if (limit == 1 || items->count < 2 || elements < ELEMENTS_TO_WAKE) {
    work(context);
    return;
  }
  Job job = {.work = work, .context = context};
  (void)fegetmode(&job.modes);
  OpenMp openMp = findOpenMp();
  items->threads = (int)minOf(limit > 0 ? limit : defaultLimit(openMp), MOST_THREADS);
  // A smaller team would make GNU's runtime end its other threads.
  if (openMp.parallel && items->threads > 1) {
    openMp.parallel(runJob, &job, (unsigned)items->threads, 0);
    return;
  }
  items->threads =
      (int)minOf(minOf(items->threads, items->count), 1 + elements / ELEMENTS_TO_START);
  runTeam(&(Team){&job, items->threads});
}

/// Neighbouring items share their inputs, so a thread takes a run of them. Runs shrink to one item.
int64_t takeWorkItem(WorkItems *items, OwnItems *own) {
  enum { RUNS_FOR_EACH_THREAD = 4 };
  if (own->next == own->end) {
    int64_t run = maxOf((items->count - items->taken) / items->threads / RUNS_FOR_EACH_THREAD, 1);
    own->next = atomic_fetch_add(&items->taken, run);
    own->end = own->next + run;
  }
  return own->next < items->count ? own->next++ : -1;
}
