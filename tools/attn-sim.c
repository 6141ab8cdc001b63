#include "CheckFlags.h"
#include "ModelFlags.h"
#include "Progress.h"
#include "SimArguments.h"

#include "Sim/Load/CodeObject.h"
#include "Support/Error.h"

#include <stdio.h>
#include <string.h>

typedef struct Settings {
  const char *input, *kernel, *chip, *grid, *block, *lds;
  const char *threads, *instructionLimit, *sampleColumns;
  Repeated arguments;
  CheckFlags checks;
  ModelFlags model;
} Settings;

static void describeKernel(const AttnSimKernel *kernel) {
  printf("%s on %s: wave%d, %d VGPRs, %d SGPRs, %u bytes of LDS, blocks of up to %u\n",
         kernel->name, kernel->chip, kernel->waveSize, kernel->vgprs, kernel->sgprs,
         kernel->ldsBytes, kernel->maxBlockSize);
  for (int i = 0; i < kernel->argumentCount; ++i) {
    const AttnSimArgument *argument = &kernel->arguments[i];
    if (!isHiddenArgument(argument))
      printf("  argument %d: %s, %u bytes at offset %u %s\n", i, argument->kind, argument->size,
             argument->offset, argument->name);
  }
}

static void describeModule(const AttnSimModule *module) {
  for (int i = 0; i < attnSimKernelCount(module); ++i)
    describeKernel(attnSimKernel(module, i));
  for (int i = 0; i < module->instructionCount; ++i)
    if (module->operations[i].unsupported)
      printf("cannot execute 0x%x '%s': %s\n", module->instructions[i].address,
             module->instructions[i].text, module->operations[i].unsupported);
}

static const AttnSimKernel *chooseKernel(const AttnSimModule *module, const char *name,
                                         AttnError *error) {
  if (name)
    return attnSimFindKernel(module, name, error);
  if (attnSimKernelCount(module) == 1)
    return attnSimKernel(module, 0);
  fail(error, "the code object has %d kernels: choose one with --kernel",
       attnSimKernelCount(module));
  return NULL;
}

static bool parseSizes(const char *flag, const char *text, Arena *arena, uint32_t sizes[3],
                       AttnError *error) {
  char *rest = arenaFormat(arena, "%s", text);
  for (int d = 0; d < 3; ++d) {
    uint64_t size = 1;
    if (!parseCount(flag, strsep(&rest, ","), UINT32_MAX, &size, error))
      return false;
    sizes[d] = (uint32_t)size;
  }
  return !rest || fail(error, "%s takes three sizes at most, not '%s'", flag, text);
}

static bool parseLaunch(const Settings *s, Arena *arena, AttnSimLaunch *launch, AttnError *error) {
  if (!s->grid || !s->block)
    return fail(error, "a launch needs --grid and --block");
  uint64_t lds = 0, threads = 0;
  bool parsed = parseSizes("--grid", s->grid, arena, launch->grid, error) &&
                parseSizes("--block", s->block, arena, launch->block, error) &&
                parseCount("--lds", s->lds, UINT32_MAX, &lds, error) &&
                parseCount("--threads", s->threads, 1024, &threads, error) &&
                parseCount("--instruction-limit", s->instructionLimit, UINT64_MAX,
                           &launch->options.instructionLimit, error);
  launch->dynamicLdsBytes = (uint32_t)lds;
  launch->options.threads = (int)threads;
  return parsed && parseSkippedChecks(&s->checks, &launch->options.skippedChecks, error);
}

static bool simulate(const Settings *s, const AttnSimKernel *kernel, AttnSimLaunch launch,
                     Files *files, AttnError *error) {
  Progress progress = {0};
  launch.options.progress = showProgress;
  launch.options.progressContext = &progress;
  Sampling sampling = s->sampleColumns  ? SAMPLE_COLUMNS
                      : s->model.sample ? SAMPLE_WORKGROUPS
                                        : SAMPLE_NONE;
  Report report = {0};
  bool done = wantsModel(&s->model) || s->sampleColumns
                  ? modelLaunch(kernel, &launch, sampling, &report, error)
                  : attnSimLaunch(kernel, &launch, error);
  clearProgress(&progress);
  if (done)
    setReportOutputs(&s->model, &report, files);
  freeReport(&report);
  return done;
}

static bool launchKernel(const Settings *s, const AttnSimModule *module, Arena *arena, Files *files,
                         AttnError *error) {
  const AttnSimKernel *kernel = chooseKernel(module, s->kernel, error);
  SimArgument *arguments = ARENA_NEW(arena, SimArgument, s->arguments.count);
  AttnSimLaunch launch = {0};
  bool done = kernel && parseLaunch(s, arena, &launch, error) &&
              bindArguments(kernel, &s->arguments, arena, arguments, &launch, error) &&
              declareArguments(arguments, s->arguments.count, files, error) &&
              simulate(s, kernel, launch, files, error);
  for (int i = 0; i < s->arguments.count; ++i) {
    done = done && saveArgument(&arguments[i], files, error);
    freeArgument(&arguments[i]);
  }
  return done;
}

static bool run(void *context, Arena *arena, Files *files, AttnError *error) {
  const Settings *s = context;
  AttnBytes bytes = {0};
  AttnSimModule *module =
      readWholeFile(s->input, &bytes, error)
          ? attnSimLoadFor(s->chip ? s->chip : "", bytes.data, bytes.size, error)
          : NULL;
  attnBytesFree(&bytes);
  if (!module)
    return false;
  if (s->chip && strcmp(s->chip, module->isa->name) != 0) {
    fail(error, "the code is for %s, and cannot run on '%s'", attnSimChip(module), s->chip);
    attnSimUnload(module);
    return false;
  }
  bool launches = s->grid || s->block || s->arguments.count || wantsModel(&s->model);
  if (!launches)
    describeModule(module);
  bool done = !launches || launchKernel(s, module, arena, files, error);
  attnSimUnload(module);
  return done;
}

int main(int argc, char **argv) {
  Settings s = {0};
  const Flag flags[] = {
      {"--kernel", "NAME", "the default is the only one", .value = &s.kernel},
      {"--chip", "NAME", "the member of its family on which generic code runs", .value = &s.chip},
      {"--grid", "X[,Y[,Z]]", "in workgroups", .value = &s.grid},
      {"--block", "X[,Y[,Z]]", "in lanes", .value = &s.block},
      {"--lds", "BYTES", "dynamic LDS", .value = &s.lds},
      {"--arg", "KIND:VALUE",
       "the next argument: in:FILE.npy; inout:FILE.npy, changed in place;\n"
       "                        out:FILE.npy:f16:2x256, poisoned at first; i32:7, f32:0.5; null;\n"
       "                        pointers:A.npy,B.npy, a table of their addresses",
       .repeated = &s.arguments},
      CHECK_FLAGS(s.checks),
      {"--threads", "N", "the default is one for each core", .value = &s.threads},
      {"--instruction-limit", "N", "for each wave; the default is 20 million",
       .value = &s.instructionLimit},
      MODEL_FLAGS(s.model),
      {"--sample-columns", NULL, "as --sample, with all that differ from a sample in y alone",
       .value = &s.sampleColumns},
      {0}};
  Tool tool = {"attn-sim",
               "Runs a kernel of any AMDGPU code object in the simulator, or lists its kernels.",
               "  attn-sim matmul.hsaco\n"
               "  attn-sim matmul.hsaco --grid 2,2 --block 256 --arg in:a.npy --arg in:b.npy \\\n"
               "      --arg out:c.npy:f32:128x128 --profile -\n",
               flags,
               .input = &s.input,
               .run = run,
               .settings = &s};
  return runTool(&tool, argc, argv);
}
