// Writes the MLIR of an attention problem: from flags, a preset, or a case of the random sweep.
#include "CommandLine.h"

#include "Generate/Description.h"
#include "Generate/Presets.h"
#include "Generate/Sweep.h"
#include "Support/Bytes.h"
#include "Support/Error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char shapeHelp[] =
    "\nA SHAPE is scalar, or sizes joined by x. A size is a number, ?, or b, h, q or k for the\n"
    "problem's own: --mask bx1xqxk. Without one the operand has its full shape. A scale's\n"
    "may also be tokens, for a factor for each token and head.\n";

typedef struct GivenSetting {
  const char *name, *value;
  struct GivenSetting *next;
} GivenSetting;

typedef struct Request {
  const char *output, *preset, *listPresets, *caseNumber, *seed, *device;
  GivenSetting *settings, **end;
} Request;

static void printSettings(Arena *arena) {
  printf("\nsettings (defaults in brackets; '-' may stand for '_'):\n");
  SettingSummary setting;
  for (int n = 0; summarizeSetting(n, &setting); ++n) {
    bool isOptional = *setting.values && !setting.needsValue;
    const char *flag =
        arenaFormat(arena, isOptional ? "--%s [%s]" : "--%s %s", setting.name, setting.values);
    printf(strlen(flag) > 24 ? "  %s\n                           %s\n" : "  %-24s %s\n", flag,
           setting.help);
  }
  printf("%s", shapeHelp);
}

static void takeSetting(void *context, Arena *arena, const char *name, const char *value) {
  Request *request = context;
  GivenSetting *setting = *request->end = ARENA_NEW(arena, GivenSetting, 1);
  *setting = (GivenSetting){name, value ? value : "true", NULL};
  request->end = &setting->next;
}

static bool applyPreset(const char *name, Description *description, AttnError *error) {
  for (int n = 0; presetAt(n); ++n)
    if (strcmp(presetAt(n)->name, name) == 0)
      return parseDescription(description, presetAt(n)->settings, error);
  (void)fail(error, "unknown preset '%s'; the presets are", name);
  for (int n = 0; presetAt(n); ++n)
    (void)fail(error, "%s %s", error->message, presetAt(n)->name);
  return false;
}

static bool asksFor(const Request *request, const char *name) {
  bool isOn = false;
  for (const GivenSetting *setting = request->settings; setting; setting = setting->next)
    if (strcmp(setting->name, name) == 0)
      isOn = strcmp(setting->value, "true") == 0;
  return isOn;
}

static SweptOp sweptOp(const Request *request) {
  if (asksFor(request, "append_kv") || asksFor(request, "append-kv"))
    return SWEEP_APPEND;
  return asksFor(request, "backward") ? SWEEP_BACKWARD : SWEEP_FORWARD;
}

static bool applyCase(Arena *arena, const Request *request, Description *description,
                      const char **comment, AttnError *error) {
  uint64_t number = 0, seed = 0;
  if (!parseCount("--case", request->caseNumber, UINT64_MAX, &number, error) ||
      !parseCount("--seed", request->seed, UINT64_MAX, &seed, error))
    return false;
  const char *device = request->device;
  if (device && (!*device || device[strspn(device, "abcdefghijklmnopqrstuvwxyz0123456789_:+-")]))
    return fail(error, "'%s' is not the name of a device", device);
  SweepCase drawn = drawSweepCase(arena, seed, number, sweptOp(request), device);
  *comment = arenaFormat(arena, "// settings: %s\n// attn-run: --device %s %s\n", drawn.settings,
                         drawn.device, drawn.runFlags);
  return parseDescription(description, drawn.settings, error);
}

static bool generate(Arena *arena, const Request *request, Description *description,
                     AttnBytes *text, AttnError *error) {
  const char *comment = "";
  if ((request->preset && !applyPreset(request->preset, description, error)) ||
      (request->caseNumber && !applyCase(arena, request, description, &comment, error)))
    return false;
  for (const GivenSetting *setting = request->settings; setting; setting = setting->next)
    if (!setDescription(description, setting->name, setting->value, error))
      return false;
  char *function = describeInMlir(description, error);
  if (!function)
    return false;
  appendFormat(text, "%s%s", comment, function);
  free(function);
  return true;
}

static bool run(void *context, Arena *arena, Files *files, AttnError *error) {
  const Request *request = context;
  if (request->listPresets) {
    for (int n = 0; presetAt(n); ++n)
      printf("%-19s %s\n", presetAt(n)->name, presetAt(n)->settings);
    return true;
  }
  if (request->preset && request->caseNumber)
    return fail(error, "give --preset or --case, not both");
  if (!request->caseNumber && (request->seed || request->device))
    return fail(error, "--seed and --device need --case");
  AttnBytes text = {0};
  Description *description = createDescription();
  bool done = description ? generate(arena, request, description, &text, error)
                          : fail(error, "out of memory");
  destroyDescription(description);
  if (done)
    setOutput(files, request->output, &text);
  return done;
}

int main(int argc, char **argv) {
  Request r = {.output = "-", .end = &r.settings};
  const Flag flags[] = {
      {"-o", "FILE", "write there, not to standard output", .value = &r.output,
       .file = FILE_WRITTEN},
      {"--preset", "NAME", "start from a model's attention", .value = &r.preset},
      {"--list-presets", NULL, "show each preset's settings", .value = &r.listPresets},
      {"--case", "K", "start from case K of the sweep; a comment gives its attn-run flags",
       .value = &r.caseNumber},
      {"--seed", "S", "of the sweep (0)", .value = &r.seed},
      {"--device", "DEVICE", "for those flags (by turns)", .value = &r.device},
      {0}};
  Tool tool = {"attn-gen",
               "Writes the MLIR of one attention problem.",
               "  attn-gen --n_head 8 --n_ctx 1024 --d_head 128 --causal -o causal.mlir\n"
               "  attn-gen --preset llama3-8b --n_ctx_q 1 --batch_size dynamic --page_size 16\n"
               "  attn-gen --case 17 | attn-run - --device sim:gfx942 --verify\n",
               flags,
               .run = run,
               .settings = &r,
               .usage = "[--preset NAME | --case K] [settings] [-o FILE]",
               .takeOtherFlag = takeSetting,
               .printOtherFlags = printSettings};
  return runTool(&tool, argc, argv);
}
