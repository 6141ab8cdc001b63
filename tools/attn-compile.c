#include "CommandLine.h"
#include "Tuning.h"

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

/// `text` is null for the code object.
static bool compileAndWrite(const Settings *settings, const AttnBytes *text, AttnError *error) {
  const char *output = settings->output ? settings->output : "-";
  if (text && !settings->manifest)
    return writeOutput(output, text, error);
  AttnProgram *program = attnCompile(&settings->request, error);
  bool done =
      program && (text || checkKind(settings->emit, attnProgramCodeObject(program), error)) &&
      writeOutput(output, text ? text : attnProgramCodeObject(program), error) &&
      (!settings->manifest || writeOutput(settings->manifest, attnProgramManifest(program), error));
  attnProgramFree(program);
  return done;
}

static bool checkTuneFlags(const Settings *settings, AttnError *error) {
  if (settings->tune.result)
    return !settings->tuned || fail(error, "give either --tune or --tuned");
  return (!settings->tune.device && !settings->tune.sizes) ||
         fail(error, "--tune-on and --tune-sizes need --tune");
}

static bool run(void *context, Arena *arena, AttnError *error) {
  Settings *settings = context;
  bool emitsText = !isCodeObject(settings->emit);
  bool isPtx = settings->emit && !strcmp(settings->emit, "ptx");
  AttnStage stage = ATTN_STAGE_ASSEMBLY;
  if (emitsText && !findStage(settings->emit, &stage, error))
    return false;
  bool onlyTunes =
      settings->tune.result && !settings->output && !settings->emit && !settings->manifest;
  if (!emitsText && !isPtx && !onlyTunes && !settings->output && isatty(STDOUT_FILENO))
    return fail(error, "a code object is binary: give -o FILE, or --emit asm to read it");
  AttnBytes source = {0}, text = {0};
  bool done =
      checkTuneFlags(settings, error) &&
      readSource(settings->input, &source, &settings->request, error) &&
      applyTuning(settings->tuned, &settings->request, arena, error) &&
      (!settings->tune.result || tuneAndSave(&settings->tune, &settings->request, arena, error)) &&
      (!emitsText || attnEmit(&settings->request, stage, &text, error));
  if (emitsText)
    settings->request.notify = NULL; // Compiling again for the manifest would repeat each remark.
  done = done && (onlyTunes || compileAndWrite(settings, emitsText ? &text : NULL, error));
  attnBytesFree(&source);
  attnBytesFree(&text);
  return done;
}

int main(int argc, char **argv) {
  Settings s = {0};
  const Flag flags[] = {
      {"--chip", "CHIP", "such as gfx942, or a target ID such as gfx942:xnack-", &s.request.chip,
       0},
      {"--emit", "KIND",
       "hsaco or ptx (the chip's is the default), asm, llvm, or header: a C launcher for HIP;\n"
       "                        or the MLIR at a stage: attention, split, blockwise, gpu",
       &s.emit, 0},
      {"-o", "FILE", "where to write it; the default is standard output", &s.output, 0},
      {"--manifest", "FILE", "also write the launch data, as JSON", &s.manifest, 0},
      {"--function", "NAME", "compile only this function", &s.request.function, 0},
      {"--options", "TEXT", "pipeline options; attn-opt --help lists them", &s.request.options, 0},
      {"--tune", "FILE", "search for the fastest options, and save them here", &s.tune.result, 0},
      {"--tune-on", "DEVICE",
       "hip or cuda, to time on a GPU; the default is the cycle model of --chip", &s.tune.device,
       0},
      {"--tune-sizes", "LIST", "of dynamic dimensions: batch_size=2,n_ctx_q=1,n_ctx_kv=4096",
       &s.tune.sizes, 0},
      {"--tuned", "FILE", "use the options that --tune saved", &s.tuned, 0},
      {0}};
  Tool tool = {"attn-compile",
               "Compiles the attention in an MLIR module to GPU code.",
               "  attn-compile in.mlir --chip gfx942 -o in.hsaco --manifest in.json\n"
               "  attn-compile in.mlir --chip gfx1201 --emit asm --options \"remarks=true\"\n"
               "  attn-compile in.mlir --chip gfx950 --emit header -o attention.h\n",
               flags,
               &s.input,
               run,
               &s};
  return runTool(&tool, argc, argv);
}
