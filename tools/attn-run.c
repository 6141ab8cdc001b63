#include "CheckFlags.h"
#include "ModelFlags.h"
#include "Progress.h"
#include "Tuning.h"

#include "Driver/VerifyOutputs.h"
#include "Reference/Inputs.h"
#include "Runtime/Call.h"
#include "Support/Error.h"
#include "Tensor/Npy.h"
#include "attn/Sim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Settings {
  const char *input, *codeObject, *seed, *data, *sizes;
  const char *verify, *thresholds[METRIC_COUNT];
  const char *threads, *repeats, *tuned;
  CheckFlags checks;
  ModelFlags model;
  Repeated inputs, outputs;
  AttnRequest request;

  // What the flags above come to.
  InputOptions inputOptions;
  AttnRunOptions runOptions;
  Verification verification;
} Settings;

static bool parseThresholds(Settings *s, AttnError *error) {
  static const char *const flags[METRIC_COUNT] = {"--rms", "--atol", "--rtol"};
  Thresholds *thresholds = &s->verification.thresholds;
  for (int i = 0; i < METRIC_COUNT; i++) {
    if (!s->thresholds[i])
      continue;
    char *end;
    thresholds->isGiven[i] = true;
    thresholds->given[i] = strtod(s->thresholds[i], &end);
    if (end == s->thresholds[i] || *end || !(thresholds->given[i] >= 0))
      return fail(error, "%s takes a number that is not negative, not '%s'", flags[i],
                  s->thresholds[i]);
    if (!s->verify)
      return fail(error, "%s needs --verify", flags[i]);
  }
  return true;
}

static bool parseSettings(Settings *s, AttnError *error) {
  if (!s->request.device)
    return fail(error, "give --device: ref, cpu, sim:CHIP (such as sim:gfx942), hip or cuda");
  if (wantsModel(&s->model) && strncmp(s->request.device, "sim:", 4) != 0)
    return fail(error, "--stats, --profile and --sample need --device sim:CHIP");
  s->verification.isSampled = s->model.sample;
  uint64_t threads = 0, repeats = 0;
  if (!parseCount("--seed", s->seed, UINT64_MAX, &s->inputOptions.seed, error) ||
      !parseCount("--threads", s->threads, 1024, &threads, error) ||
      !parseCount("--repeats", s->repeats, 1000000, &repeats, error))
    return false;
  s->inputOptions.isForTiming = (s->model.sample || s->repeats) && !s->verify && !s->outputs.count;
  s->runOptions = (AttnRunOptions){.repeats = (int)repeats, .threads = (int)threads};
  return parseSkippedChecks(&s->checks, &s->runOptions.skippedChecks, error) &&
         parseThresholds(s, error) &&
         (!s->data || parseDataFlavours(s->data, &s->inputOptions, error)) &&
         (!s->sizes || parseDynamicSizes(s->sizes, &s->inputOptions, error));
}

static bool checkFileCounts(const Settings *s, const Interface *entry, AttnError *error) {
  int outputCount = outputCountOf(entry);
  int inputCount = entry->argumentCount - (outputCount - entry->resultCount);
  if (s->inputs.count > inputCount && s->inputs.count != entry->argumentCount)
    return fail(error, "--input is given %d times, but '%s' has %d inputs", s->inputs.count,
                entry->name, inputCount);
  return s->outputs.count <= outputCount ||
         fail(error, "--output is given %d times, but '%s' has %d outputs", s->outputs.count,
              entry->name, outputCount);
}

/// Arguments that the function writes take no file, unless there is one for every argument.
static bool makeArguments(const Settings *s, const AttnProgram *program, Tensor *arguments,
                          AttnError *error) {
  const Interface *entry = &program->entry;
  bool hasAll = s->inputs.count == entry->argumentCount;
  for (int i = 0, file = 0; file < s->inputs.count; i++) {
    if (entry->isWritten[i] && !hasAll)
      continue;
    const char *path = s->inputs.items[file++];
    if (strcmp(path, "random") != 0 &&
        !readNpy(path, &entry->argumentTypes[i], &arguments[i], error))
      return fail(error, "argument %d of '%s': %s", i, entry->name, error->message);
  }
  if (!completeInputs(entry->function, &s->inputOptions, arguments, error))
    return false;
  for (int i = 0; i < entry->argumentCount; i++)
    if (entry->isWritten[i] && !hasAll && !program->partition.host.ptr)
      poisonTensor(&arguments[i]);
  return true;
}

static void printFirstValues(const Tensor *tensor) {
  enum { SHOWN = 8 };
  int64_t index[ATTN_MAX_RANK] = {0}, count = elementCount(tensor);
  for (int i = 0; i < count && i < SHOWN; i++, nextIndex(tensor->rank, tensor->shape, index))
    printf(" %g", loadAt(tensor, index));
  puts(count > SHOWN ? " ..." : "");
}

static bool saveOutputs(const Settings *s, const Interface *entry, const AttnCall *call,
                        Files *files, AttnError *error) {
  for (int i = 0; i < s->outputs.count; i++) {
    AttnBytes file;
    if (!formatNpy(findOutput(entry, call, i), &file, error))
      return false;
    setOutput(files, s->outputs.items[i], &file);
  }
  // Now, since outputs that differ from ref's are worth a look.
  return writeOutputs(files, error);
}

static bool reportOutputs(const Settings *s, const AttnProgram *program, const AttnCall *call,
                          AttnError *error) {
  const Interface *entry = &program->entry;
  const Verification *verification = &s->verification;
  int failures = 0, wrongRaises = 0, count = outputCountOf(entry);
  for (int i = 0; i < count; i++) {
    const Tensor *output = findOutput(entry, call, i);
    if (!s->verify && s->outputs.count)
      continue;
    printf("output %d, %s %s:", i, elementName(output->element),
           shapeText(output->rank, output->shape).text);
    if (!s->verify) {
      printFirstValues(output);
      continue;
    }
    printf(" %s\n", comparisonText(&verification->comparisons[i]).text);
    failures += !verification->comparisons[i].passed;
    if (checksRaising(program, verification)) {
      printf("  raised, against as written: %s\n",
             comparisonText(&verification->ofRaising[i]).text);
      wrongRaises += !verification->ofRaising[i].passed;
    } else if (program->written.ptr) {
      puts("  raised, against as written: not compared in a sampled run");
    }
  }
  if (failures)
    return fail(error, "%d of %d outputs differ from ref", failures, count);
  return !wrongRaises || fail(error, "%d of %d outputs differ from the program as it was written",
                              wrongRaises, count);
}

static bool runCall(Settings *s, const AttnProgram *program, const AttnCall *call, Files *files,
                    AttnError *error) {
  Progress progress = {0};
  double milliseconds = 0;
  AttnRunOptions options = s->runOptions;
  options.progress = showProgress;
  options.progressContext = &progress;
  options.milliseconds = &milliseconds;
  Report report = {.samples = s->model.sample};
  options.report = wantsModel(&s->model) ? &report : NULL;
  bool done = s->verify ? runAndVerify(program, call, &options, &s->verification, error)
                        : attnProgramRun(program, call, &options, error);
  clearProgress(&progress);
  if (done)
    setReportOutputs(&s->model, &report, files);
  freeReport(&report);
  if (done && milliseconds > 0)
    printf("kernels on %s: %.4f ms, measured\n", program->session.options.chip, milliseconds);
  return done;
}

static bool runProgram(Settings *s, const AttnProgram *program, Arena *arena, Files *files,
                       AttnError *error) {
  const Interface *entry = &program->entry;
  int count = entry->argumentCount + entry->resultCount;
  Tensor *tensors = ARENA_NEW(arena, Tensor, count);
  AttnCall call = {tensors, entry->argumentCount, tensors + entry->argumentCount,
                   entry->resultCount};
  s->verification.comparisons = ARENA_NEW(arena, Comparison, outputCountOf(entry));
  s->verification.ofRaising = ARENA_NEW(arena, Comparison, outputCountOf(entry));
  bool done = checkFileCounts(s, entry, error) && makeArguments(s, program, tensors, error) &&
              runCall(s, program, &call, files, error) &&
              saveOutputs(s, entry, &call, files, error) && reportOutputs(s, program, &call, error);
  for (int i = 0; i < count; i++)
    freeTensor(&tensors[i]);
  return done;
}

static bool run(void *context, Arena *arena, Files *files, AttnError *error) {
  Settings *s = context;
  AttnBytes source = {0}, codeObject = {0};
  bool done = parseSettings(s, error) && applyTuning(s->tuned, &s->request, arena, error) &&
              readSource(s->input, &source, &s->request, error) &&
              (!s->codeObject || readWholeFile(s->codeObject, &codeObject, error));
  s->request.codeObject = codeObject.data;
  s->request.codeObjectSize = codeObject.size;
  AttnProgram *program = done ? attnCompile(&s->request, error) : NULL;
  attnBytesFree(&source);
  attnBytesFree(&codeObject);
  done = program && runProgram(s, program, arena, files, error);
  attnProgramFree(program);
  return done;
}

int main(int argc, char **argv) {
  Settings s = {0};
  const Flag flags[] = {
      {"--device", "DEVICE", "ref, cpu, sim:CHIP, hip or cuda", .value = &s.request.device},
      {"--function", "NAME", "the default is the only public function",
       .value = &s.request.function},
      {"--options", "TEXT", "pipeline options; attn-opt --help lists them",
       .value = &s.request.options},
      {"--tuned", "FILE", "use the options that attn-compile --tune saved", .value = &s.tuned,
       .file = FILE_READ},
      {"--code-object", "FILE", "run this in place of the compiled one", .value = &s.codeObject,
       .file = FILE_READ},
      {"--input", "FILE", "the next input, as .npy, or `random`, as those not given are",
       .repeated = &s.inputs, .file = ARRAY_READ},
      {"--output", "FILE", "the next output, as .npy", .repeated = &s.outputs,
       .file = ARRAY_WRITTEN},
      {"--seed", "N", "of the random inputs", .value = &s.seed},
      {"--data", "KINDS",
       "of the random inputs: spikes,patches,large-logits,nan-padding,full-lengths",
       .value = &s.data},
      {"--sizes", "LIST", "of dynamic dimensions: batch_size=2,n_ctx_q=17,n_ctx_kv=300",
       .value = &s.sizes},
      {"--verify", NULL, "compare with ref, and what was raised with the source",
       .value = &s.verify},
      {"--rms", "X", "the limit on the normalised RMS error", .value = &s.thresholds[METRIC_RMS]},
      {"--atol", "X", "the limit on the absolute error", .value = &s.thresholds[METRIC_ABSOLUTE]},
      {"--rtol", "X", "the limit on the relative error", .value = &s.thresholds[METRIC_RELATIVE]},
      CHECK_FLAGS(s.checks),
      {"--threads", "N", "cpu and sim: the default is one for each core", .value = &s.threads},
      MODEL_FLAGS(s.model),
      {"--repeats", "N", "hip, cuda: warm up, and then time the mean of N runs",
       .value = &s.repeats},
      {0}};
  Tool tool = {"attn-run",
               "Compiles a function and runs it. What is not attention runs on the CPU.",
               "  attn-run in.mlir --device sim:gfx942 --verify\n"
               "  attn-run in.mlir --device cpu --input q.npy --input k.npy --input v.npy "
               "--output out.npy\n"
               "  attn-run in.mlir --device sim:gfx950 --code-object edited.hsaco --verify\n"
               "  attn-run in.mlir --device hip --verify --repeats 100\n",
               flags,
               .input = &s.input,
               .run = run,
               .settings = &s};
  return runTool(&tool, argc, argv);
}
