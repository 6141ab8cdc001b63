#include "Driver/AsWritten.h"

#include "Driver/Widen.h"
#include "Support/Error.h"

#include <math.h>

static AttnRequest requestFor(const AttnProgram *program, MlirOperation module, AttnBytes *code) {
  mlirOperationWriteBytecode(module, collectText, code);
  return (AttnRequest){.source = code->data,
                       .sourceSize = code->size,
                       .sourceName = "the program as written",
                       .function = program->entry.name,
                       .device = "ref",
                       .options = "raise=false"};
}

static AttnProgram *compileWidened(const AttnProgram *program, const AttnRequest *request,
                                   AttnError *error) {
  Session session = {0};
  AttnBytes code = {0};
  AttnProgram *widened = NULL;
  if (openSession(&session, request, error) &&
      runPipelineUntil(&session, session.source, "attn-rest-to-loops",
                       "convert-elementwise-to-linalg")) {
    widenFloats(&session.arena, session.source);
    AttnRequest again = requestFor(program, session.source, &code);
    widened = attnCompile(&again, error);
  }
  attnBytesFree(&code);
  closeSession(&session);
  return widened;
}

static bool runWritten(const AttnProgram *program, bool isWidened, const AttnCall *call,
                       const AttnRunOptions *options, AttnError *error) {
  AttnBytes code = {0};
  AttnRequest request = requestFor(program, program->written, &code);
  AttnProgram *written =
      isWidened ? compileWidened(program, &request, error) : attnCompile(&request, error);
  attnBytesFree(&code);
  AttnRunOptions plain = {.progress = options->progress,
                          .progressContext = options->progressContext};
  bool done = written && attnProgramRun(written, call, &plain, error);
  attnProgramFree(written);
  return done || fail(error,
                      "cannot run the program as written, to check its raising (the output of "
                      "attn-opt --attn-raise needs no such check): %s",
                      error->message);
}

/// An empty row was NaN, or with `hide-finite` the mean of v. Takes those elements from `raised`.
static int64_t excuseEmptyRows(const AttnProgram *program, const Tensor *raised,
                               const Tensor *written) {
  int64_t index[ATTN_MAX_RANK] = {0}, count = 0;
  bool more = elementCount(raised) > 0 && shapeMatches(written, raised->rank, raised->shape);
  for (; more; more = nextIndex(raised->rank, raised->shape, index)) {
    double now = loadAt(raised, index), before = loadAt(written, index);
    bool isHidden = program->session.options.hideFinite && (now == 0 || now == -INFINITY);
    if (isnan(now) || now == before || (!isnan(before) && !isHidden))
      continue;
    storeAt(written, index, now);
    count++;
  }
  return count;
}

static bool compareOutput(const AttnProgram *program, const Tensor *raised, const Tensor *written,
                          Thresholds thresholds, Comparison *comparison, AttnError *error) {
  int64_t excused = excuseEmptyRows(program, raised, written);
  thresholds.precision = precisionOf(program, raised->element);
  bool done = compareTensors(raised, written, &thresholds, comparison, error);
  comparison->compared -= excused;
  comparison->skipped += excused;
  return done;
}

/// Rounding can be part of what a program means, as where a mask value absorbs the scores. So each
/// element may follow either run.
static void takeNearer(const Tensor *raised, const Tensor *written, const Tensor *exact) {
  int64_t index[ATTN_MAX_RANK] = {0};
  for (bool more = elementCount(exact) > 0; more;
       more = nextIndex(exact->rank, exact->shape, index)) {
    double now = loadAt(raised, index), rounded = loadAt(written, index);
    if (now == rounded || fabs(now - rounded) < fabs(now - loadAt(exact, index)))
      storeAt(exact, index, rounded);
  }
}

/// What is left is rounding on the host, which the written program has too. `MOST_GROWTH` keeps a
/// few rows on which the two runs disagree from excusing everything.
static void allowForRounding(Comparison *comparison, const Comparison *rounding) {
  enum { MARGIN = 4, MOST_GROWTH = 8 };
  comparison->passed = true;
  for (int metric = 0; metric < METRIC_COUNT; metric++) {
    double limit = isfinite(rounding->errors[metric]) ? MARGIN * rounding->errors[metric] : 0;
    if (metric == METRIC_RMS) {
      limit = fmin(limit, MOST_GROWTH * comparison->rmsLimit);
      comparison->rmsLimit = fmax(comparison->rmsLimit, limit);
    }
    comparison->passes[metric] |= comparison->errors[metric] <= limit;
    comparison->passed &= comparison->passes[metric];
  }
}

/// A program that rounds its scores or sums to 16 bits may itself be far off. So where the two
/// differ, the same program is run in f64 too.
static bool compareWithExact(const AttnProgram *program, const AttnCall *raised,
                             const AttnCall *written, const AttnCall *exact,
                             const Verification *verification, AttnError *error) {
  const Interface *entry = &program->entry;
  for (int output = 0; output < outputCountOf(entry); output++) {
    Comparison *comparison = &verification->ofRaising[output], rounding;
    const Tensor *now = findOutput(entry, raised, output);
    const Tensor *rounded = findOutput(entry, written, output);
    const Tensor *wanted = findOutput(entry, exact, output);
    if (comparison->passed)
      continue;
    int64_t excused = excuseEmptyRows(program, now, wanted);
    if (!compareTensors(rounded, wanted, &(Thresholds){0}, &rounding, error))
      return false;
    takeNearer(now, rounded, wanted);
    if (!compareOutput(program, now, wanted, verification->thresholds, comparison, error))
      return false;
    comparison->compared -= excused;
    comparison->skipped += excused;
    allowForRounding(comparison, &rounding);
  }
  return true;
}

bool compareWithWritten(const AttnProgram *program, const Tensor *arguments, const AttnCall *raised,
                        const AttnRunOptions *options, const Verification *verification,
                        AttnError *error) {
  const Interface *entry = &program->entry;
  Arena arena = {0};
  AttnCall written = {0}, exact = {0};
  bool done = prepareCall(&arena, entry, arguments, &written, error) &&
              runWritten(program, false, &written, options, error);
  bool agrees = true;
  for (int output = 0; done && output < outputCountOf(entry); output++) {
    done = compareOutput(program, findOutput(entry, raised, output),
                         findOutput(entry, &written, output), verification->thresholds,
                         &verification->ofRaising[output], error);
    agrees &= verification->ofRaising[output].passed;
  }
  if (done && !agrees)
    done = prepareCall(&arena, entry, arguments, &exact, error) &&
           runWritten(program, true, &exact, options, error) &&
           compareWithExact(program, raised, &written, &exact, verification, error);
  freeCall(entry, &written);
  freeCall(entry, &exact);
  arenaFree(&arena);
  return done;
}
