#include "CommandLine.h"
#include "Tuning.h"

#include "Support/Bytes.h"
#include "Support/Error.h"
#include "Support/Numbers.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct Settings {
  const char *input, *output, *emit, *manifest, *tuned;
  TuneFlags tune;
  AttnRequest request;
} Settings;

static bool findStage(const char *name, AttnStage *stage, AttnError *error) {
  static const char *const names[] = {
      [ATTN_STAGE_ATTENTION] = "attention", [ATTN_STAGE_SPLIT] = "split",
      [ATTN_STAGE_BLOCKWISE] = "blockwise", [ATTN_STAGE_GPU] = "gpu",
      [ATTN_STAGE_LLVM] = "llvm",           [ATTN_STAGE_ASSEMBLY] = "asm",
      [ATTN_STAGE_HEADER] = "header"};
  for (int i = 0; i < COUNT_OF(names); i++)
    if (!strcmp(name, names[i])) {
      *stage = (AttnStage)i;
      return true;
    }
  return fail(error,
              "cannot emit '%s', only hsaco, ptx, asm, llvm, header, attention, split, blockwise "
              "or gpu",
              name);
}

static bool isCodeObject(const char *kind) {
  return !kind || !strcmp(kind, "hsaco") || !strcmp(kind, "ptx");
}

/// The chip decides what a code object is. A `kind` that is given must agree.
static bool checkKind(const char *kind, const AttnBytes *codeObject, AttnError *error) {
  const char *own = strncmp(codeObject->data, ELFMAG, SELFMAG) ? "ptx" : "hsaco";
  return !kind || !strcmp(kind, own) ||
         fail(error, "this chip's code object is %s, not %s", own, kind);
}

static void setCopy(Files *files, const char *path, const AttnBytes *bytes) {
  AttnBytes copy = {0};
  appendBytes(&copy, bytes->data, bytes->size);
  setOutput(files, path, &copy);
}

static bool compile(const Settings *settings, Files *files, AttnError *error) {
  bool wantsCode = isCodeObject(settings->emit);
  AttnProgram *program = attnCompile(&settings->request, error);
  bool done =
      program && (!wantsCode || checkKind(settings->emit, attnProgramCodeObject(program), error));
  if (done && wantsCode)
    setCopy(files, settings->output, attnProgramCodeObject(program));
  if (done && settings->manifest)
    setCopy(files, settings->manifest, attnProgramManifest(program));
  attnProgramFree(program);
  return done;
}

static bool emitText(Settings *settings, AttnStage stage, Files *files, AttnError *error) {
  AttnBytes text = {0};
  bool done = attnEmit(&settings->request, stage, &text, error);
  setOutput(files, settings->output, &text);
  settings->request.notify = NULL; // Compiling again for the manifest would repeat each remark.
  return done && (!settings->manifest || compile(settings, files, error));
}

static bool isStandardOutput(const char *path) { return path && !strcmp(path, "-"); }

static bool chooseOutput(Settings *settings, Files *files, AttnError *error) {
  bool isNamed = settings->output, isPtx = settings->emit && !strcmp(settings->emit, "ptx");
  settings->output = isNamed ? settings->output : "-";
  if (isCodeObject(settings->emit) && !isPtx && isStandardOutput(settings->output)) {
    if (isStandardOutput(settings->manifest) || isStandardOutput(settings->tune.result))
      return fail(error, "the code object and JSON cannot share standard output: give -o FILE");
    if (!isNamed && isatty(STDOUT_FILENO))
      return fail(error, "a code object is binary: give -o FILE, or --emit asm to read it");
  }
  return isNamed || declareFile(files, "standard output", settings->output, FILE_WRITTEN, error);
}

static bool checkTuneFlags(const Settings *settings, AttnError *error) {
  if (settings->tune.result)
    return !settings->tuned || fail(error, "give either --tune or --tuned");
  return (!settings->tune.device && !settings->tune.sizes) ||
         fail(error, "--tune-on and --tune-sizes need --tune");
}

static bool run(void *context, Arena *arena, Files *files, AttnError *error) {
  Settings *settings = context;
  bool emitsText = !isCodeObject(settings->emit);
  AttnStage stage = ATTN_STAGE_ASSEMBLY;
  if (emitsText && !findStage(settings->emit, &stage, error))
    return false;
  bool onlyTunes =
      settings->tune.result && !settings->output && !settings->emit && !settings->manifest;
  AttnBytes source = {0};
  bool done =
      checkTuneFlags(settings, error) && (onlyTunes || chooseOutput(settings, files, error)) &&
      readSource(settings->input, &source, &settings->request, error) &&
      applyTuning(settings->tuned, &settings->request, arena, error) &&
      (!settings->tune.result ||
       tuneAndSave(&settings->tune, &settings->request, arena, files, error)) &&
      (onlyTunes ||
       (emitsText ? emitText(settings, stage, files, error) : compile(settings, files, error)));
  attnBytesFree(&source);
  return done;
}

int main(int argc, char **argv) {
  Settings s = {0};
  const Flag flags[] = {
      {"--chip", "CHIP", "such as gfx942, or a target ID such as gfx942:xnack-",
       .value = &s.request.chip},
      {"--emit", "KIND",
       "hsaco or ptx (the chip's is the default), asm, llvm, or header: a C launcher for HIP;\n"
       "                        or the MLIR at a stage: attention, split, blockwise, gpu",
       .value = &s.emit},
      {"-o", "FILE", "where to write it; the default is standard output", .value = &s.output,
       .file = FILE_WRITTEN},
      {"--manifest", "FILE", "also write the launch data, as JSON", .value = &s.manifest,
       .file = FILE_WRITTEN},
      {"--function", "NAME", "compile only this function", .value = &s.request.function},
      {"--options", "TEXT", "pipeline options; attn-opt --help lists them",
       .value = &s.request.options},
      {"--tune", "FILE", "search for the fastest options, and save them here",
       .value = &s.tune.result, .file = FILE_WRITTEN},
      {"--tune-on", "DEVICE",
       "hip or cuda, to time on a GPU; the default is the time model of --chip",
       .value = &s.tune.device},
      {"--tune-sizes", "LIST", "of dynamic dimensions: batch_size=2,n_ctx_q=1,n_ctx_kv=4096",
       .value = &s.tune.sizes},
      {"--tuned", "FILE", "use the options that --tune saved", .value = &s.tuned,
       .file = FILE_READ},
      {0}};
  Tool tool = {"attn-compile",
               "Compiles the attention in an MLIR module to GPU code.",
               "  attn-compile in.mlir --chip gfx942 -o in.hsaco --manifest in.json\n"
               "  attn-compile in.mlir --chip gfx1201 --emit asm --options \"remarks=true\"\n"
               "  attn-compile in.mlir --chip gfx950 --emit header -o attention.h\n",
               flags,
               .input = &s.input,
               .run = run,
               .settings = &s};
  return runTool(&tool, argc, argv);
}
