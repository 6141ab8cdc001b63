// Coordinate descent: tries each choice along one axis, keeps the best, and goes on to the next.
#include "Dialect/Kernel.h"
#include "Driver/Program.h"
#include "Sim/Model/Report.h"
#include "Support/Error.h"
#include "Support/Numbers.h"
#include "Tune/Tune.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MAX_CHOICES = 12, MAX_SWEEPS = 3, TIMED_REPEATS = 20 };

/// A smaller gain is noise on a GPU, and less than the model can know.
static const double minimumGain = 0.005;

/// Choice 0 of each axis leaves it to the compiler. Options that go together share an axis.
static const char *const axes[][MAX_CHOICES] = {
    {"", "tile-rows=256 waves=8", "tile-rows=128 waves=4", "tile-rows=128 waves=8",
     "tile-rows=256 waves=4", "tile-rows=256 waves=16", "tile-rows=64 waves=4",
     "tile-rows=64 waves=2", "waves=8", "waves=4", "waves=2", "waves=1"},
    {"", "tile-keys=16", "tile-keys=32", "tile-keys=64", "tile-keys=128", "tile-keys=256"},
    {"", "matrix-size=16", "matrix-size=32"},
    {"", "key-waves=1", "key-waves=2", "key-waves=4", "key-waves=8"},
    {"", "dim-waves=1", "dim-waves=2", "dim-waves=4", "dim-waves=8"},
    {"", "lds-buffers=1", "lds-buffers=2"},
    {"", "k-prefetch=0", "k-prefetch=1", "k-prefetch=2"},
    {"", "v-prefetch=0", "v-prefetch=1", "v-prefetch=2"},
    {"", "overlap=none", "overlap=values", "overlap=both"},
    {"", "ping-pong=false", "ping-pong=true"},
    {"", "rescale-threshold=0"},
    {"", "longest-first=false", "longest-first=true"},
    {"", "producer=false", "producer=true"},
};

typedef struct Point {
  int choices[COUNT_OF(axes)];
} Point;

/// Options that were tried, and what they compiled to.
typedef struct Tried {
  const char *options;
  uint64_t codeHash;
  struct Tried *next;
} Tried;

typedef struct Search {
  const TuneRequest *request;
  Tuning *tuning;
  Arena arena;
  AttnCall call;
  Tensor *arguments;
  const char *choices[COUNT_OF(axes)][MAX_CHOICES]; ///< Without the options that cannot act.
  Tried *tried;
  int trials;
  Point best;
} Search;

static const char *joinOptions(Search *search, const char *first, const char *second) {
  return arenaFormat(&search->arena, "%s%s%s", first, *first && *second ? " " : "", second);
}

static const char *optionsAt(Search *search, Point point) {
  const char *options = "";
  for (int axis = 0; axis < COUNT_OF(axes); ++axis)
    if (point.choices[axis])
      options = joinOptions(search, options, search->choices[axis][point.choices[axis]]);
  return options;
}

/// The given options come last, and so they win.
static const char *withGivenOptions(Search *search, const char *options) {
  const char *given = search->request->compile.options;
  return joinOptions(search, options, given ? given : "");
}

/// What is left of `options` for an op, once the given ones and its own have overridden them.
static const char *optionsReaching(Search *search, MlirOperation op, const char *options) {
  Options own = defaultOptions();
  if (!parseOptions(stringRef(withGivenOptions(search, options)), &own, NULL) ||
      !applyOpOptions(op, &own))
    return options;
  // A kernel has its tile and its softmax written out, and a config fixes the tile and the rest.
  unsigned groups = isKernel(op) ? OPTIONS_DISTRIBUTION : OPTIONS_DISTRIBUTION | OPTIONS_BLOCKWISE;
  if (hasAttribute(op, CONFIG_ATTRIBUTE)) {
    groups &= ~(unsigned)OPTIONS_DISTRIBUTION;
    own.tileRows = own.tileKeys = OPTION_AUTO;
  }
  return formatOptions(&search->arena, groups, &own);
}

static bool canAct(Search *search, Ops ops, const char *option) {
  for (int i = 0; i < ops.count; ++i)
    if (strcmp(optionsReaching(search, ops.items[i], option),
               optionsReaching(search, ops.items[i], "")) != 0)
      return true;
  return false;
}

static const char *keepActing(Search *search, Ops ops, const char *choice) {
  const char *kept = "";
  while (*choice) {
    size_t length = strcspn(choice, " ");
    const char *option = arenaFormat(&search->arena, "%.*s", (int)length, choice);
    if (canAct(search, ops, option))
      kept = joinOptions(search, kept, option);
    choice += length + (choice[length] == ' ');
  }
  return kept;
}

static void narrowChoices(Search *search, const AttnProgram *program) {
  Ops ops = collectOps(&search->arena, program->session.source, isDeviceOp);
  for (int axis = 0; axis < COUNT_OF(axes); ++axis)
    for (int choice = 0; choice < MAX_CHOICES && axes[axis][choice]; ++choice)
      search->choices[axis][choice] = keepActing(search, ops, axes[axis][choice]);
}

static uint64_t hashBytes(uint64_t hash, const AttnBytes *bytes) {
  for (size_t i = 0; i < bytes->size; ++i)
    hash = (hash ^ (unsigned char)bytes->data[i]) * 0x100000001B3ULL;
  return hash;
}

static bool wereTried(const Search *search, const char *options) {
  for (const Tried *tried = search->tried; tried; tried = tried->next)
    if (strcmp(tried->options, options) == 0)
      return true;
  return false;
}

/// `program` is null if the options were refused. Returns false if others gave the same code.
static bool remember(Search *search, const char *options, const AttnProgram *program) {
  Tried *latest = ARENA_NEW(&search->arena, Tried, 1);
  *latest = (Tried){options, .next = search->tried};
  search->tried = latest;
  if (!program)
    return true;
  latest->codeHash = hashBytes(hashBytes(1, &program->codeObject), &program->manifest);
  for (const Tried *tried = latest->next; tried; tried = tried->next)
    if (tried->codeHash == latest->codeHash)
      return false;
  return true;
}

static bool makeInputs(Search *search, const AttnProgram *program, AttnError *error) {
  const Interface *entry = &program->entry;
  search->arguments = ARENA_NEW(&search->arena, Tensor, entry->argumentCount);
  search->call =
      (AttnCall){search->arguments, entry->argumentCount,
                 ARENA_NEW(&search->arena, Tensor, entry->resultCount), entry->resultCount};
  InputOptions options = search->request->inputs;
  options.isForTiming = true;
  return completeInputs(entry->function, &options, search->arguments, error);
}

static bool timeProgram(Search *search, const AttnProgram *program, double *seconds,
                        AttnError *error) {
  if (!search->arguments && !makeInputs(search, program, error))
    return false;
  Report report = {.samples = true};
  double milliseconds = 0;
  AttnRunOptions measured = {.milliseconds = &milliseconds, .repeats = TIMED_REPEATS};
  AttnRunOptions modelled = {.report = &report};
  bool isMeasured = search->tuning->isMeasured;
  bool ran = attnProgramRun(program, &search->call, isMeasured ? &measured : &modelled, error);
  *seconds = isMeasured ? milliseconds / 1000 : modelledSeconds(&report);
  freeReport(&report);
  for (int i = 0; i < search->call.resultCount; ++i)
    freeTensor(&search->call.results[i]);
  return ran;
}

static void reportTrial(Search *search, Trial trial) {
  trial.number = ++search->trials;
  trial.bestSeconds = search->tuning->seconds;
  if (search->request->progress)
    search->request->progress(search->request->progressContext, &trial);
}

/// A refusal is skipped, unless it is that of the first point, where nothing has been chosen yet.
static bool tryPoint(Search *search, Point point, AttnError *error) {
  Trial trial = {.options = optionsAt(search, point)};
  if (wereTried(search, trial.options))
    return true;
  bool isFirst = !search->tried;
  AttnRequest request = search->request->compile;
  request.options = withGivenOptions(search, trial.options);
  request.notify = NULL;
  AttnError refusal;
  AttnProgram *program = attnCompile(&request, &refusal);
  if (!program && isFirst)
    return fail(error, "%s", refusal.message);
  if (isFirst)
    narrowChoices(search, program);

  bool isNew = remember(search, trial.options, program);
  bool ran = !program || !isNew || timeProgram(search, program, &trial.seconds, error);
  trial.refusal = program ? NULL : refusal.message;
  attnProgramFree(program);
  if (!ran)
    return isFirst ? false
                   : fail(error, "with options \"%s\": %s", request.options, error->message);
  if (!isNew)
    return true;
  if (!trial.refusal && trial.seconds < search->tuning->seconds * (1 - minimumGain)) {
    search->tuning->seconds = trial.seconds;
    search->best = point;
  }
  reportTrial(search, trial);
  return true;
}

static bool sweep(Search *search, AttnError *error) {
  for (int axis = 0; axis < COUNT_OF(axes); ++axis) {
    for (int choice = 0; choice < MAX_CHOICES && axes[axis][choice]; ++choice) {
      Point point = search->best;
      point.choices[axis] = choice;
      if (!tryPoint(search, point, error))
        return false;
    }
  }
  return true;
}

static bool runSearch(Search *search, AttnError *error) {
  Tuning *tuning = search->tuning;
  if (strlen(withGivenOptions(search, "")) > MAX_TUNED_OPTIONS / 2)
    return fail(error, "tuning takes %d bytes of options at most", MAX_TUNED_OPTIONS / 2);
  if (!tryPoint(search, search->best, error))
    return false;
  tuning->untunedSeconds = tuning->seconds;
  // A sweep that follows one with no gain finds all its points tried, and costs nothing.
  for (int round = 0; round < MAX_SWEEPS; ++round)
    if (!sweep(search, error))
      return false;
  (void)snprintf(tuning->options, sizeof tuning->options, "%s",
                 withGivenOptions(search, optionsAt(search, search->best)));
  return true;
}

bool tune(const TuneRequest *request, Tuning *tuning, AttnError *error) {
  const char *device = request->compile.device;
  *tuning = (Tuning){.isMeasured = strncmp(device, "sim:", 4) != 0, .seconds = INFINITY};
  if (!attnDeviceChip(device, &tuning->chip, error))
    return false;
  Search search = {.request = request, .tuning = tuning};
  bool tuned = runSearch(&search, error);
  for (int i = 0; i < search.call.argumentCount; ++i)
    freeTensor(&search.arguments[i]);
  arenaFree(&search.arena);
  return tuned;
}
