// Writes the MLIR of an attention problem: from flags, a preset, or a case of the random sweep.
#include "Generate/Description.h"
#include "Generate/Presets.h"
#include "Generate/Sweep.h"
#include "Support/Error.h"
#include "Support/Files.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Writes the MLIR of one attention problem.\n\n"
    "usage: attn-gen [--preset NAME | --case K] [settings] [-o FILE]\n\n"
    "examples:\n"
    "  attn-gen --n_head 8 --n_ctx 1024 --d_head 128 --causal -o causal.mlir\n"
    "  attn-gen --preset llama3-8b --n_ctx_q 1 --batch_size dynamic --page_size 16\n"
    "  attn-gen --case 17 | attn-run - --device sim:gfx942 --verify\n\n"
    "  -o FILE          write there, not to standard output\n"
    "  --preset NAME    start from a model's attention\n"
    "  --list-presets   show each preset's settings\n"
    "  --case K         start from case K of the sweep; a comment gives its attn-run flags\n"
    "  --seed S         of the sweep (0)\n"
    "  --device DEVICE  for those flags (by turns)\n"
    "  --help, --version\n\n"
    "settings (defaults in brackets; '-' may stand for '_'):\n";

static const char shapeHelp[] =
    "\nA SHAPE is scalar, or sizes joined by x. A size is a number, ?, or b, h, q or k for the\n"
    "problem's own: --mask bx1xqxk. Without one the operand has its full shape.\n";

typedef struct Flag {
  const char *name, *value;
} Flag;

typedef struct Request {
  const char *output, *preset, *caseNumber, *seed, *device;
  Flag *settings;
  int settingCount;
} Request;

static void printHelp(Arena *arena) {
  printf("%s", usage);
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

/// Returns whether one of the flags that only print something was there.
static bool printInformation(Arena *arena, const char *flag) {
  if (strcmp(flag, "--help") == 0 || strcmp(flag, "-h") == 0)
    printHelp(arena);
  else if (strcmp(flag, "--version") == 0)
    printf("attn-gen %s\n", ATTN_VERSION);
  else if (strcmp(flag, "--list-presets") == 0)
    for (int n = 0; presetAt(n); ++n)
      printf("%-19s %s\n", presetAt(n)->name, presetAt(n)->settings);
  else
    return false;
  return true;
}

static const char **ownFlag(Request *request, const char *name) {
  const char *const names[] = {"o", "preset", "case", "seed", "device", NULL};
  const char **fields[] = {&request->output, &request->preset, &request->caseNumber, &request->seed,
                           &request->device};
  for (int n = 0; names[n]; ++n)
    if (strcmp(name, names[n]) == 0)
      return fields[n];
  return NULL;
}

static bool isFlag(const char *word) {
  return strncmp(word, "--", 2) == 0 || strcmp(word, "-o") == 0;
}

/// There are no positional arguments, so a word that is no flag is the value of the one before.
static bool parseFlags(Arena *arena, char **words, Request *request, AttnError *error) {
  for (; *words; ++words) {
    if (!isFlag(*words))
      return fail(error, "unexpected argument '%s'; see --help", *words);
    const char *name = *words + strspn(*words, "-"), *equals = strchr(name, '=');
    Flag flag = {arenaFormat(arena, "%.*s", (int)strcspn(name, "="), name),
                 equals ? equals + 1 : NULL};
    if (!equals && words[1] && !isFlag(words[1]))
      flag.value = *++words;
    const char **field = ownFlag(request, flag.name);
    if (field && !flag.value)
      return fail(error, "%s needs a value", *words);
    if (field)
      *field = flag.value;
    else
      request->settings[request->settingCount++] = flag;
  }
  if (request->preset && request->caseNumber)
    return fail(error, "give --preset or --case, not both");
  return request->caseNumber || (!request->seed && !request->device) ||
         fail(error, "--seed and --device need --case");
}

static bool parseCount(const char *flag, const char *text, uint64_t *count, AttnError *error) {
  errno = 0;
  *count = strtoull(text, NULL, 10);
  return (*text && !errno && !text[strspn(text, "0123456789")]) ||
         fail(error, "%s takes a number from 0, not '%s'", flag, text);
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

static bool applyCase(Arena *arena, const Request *request, Description *description,
                      const char **comment, AttnError *error) {
  uint64_t number = 0, seed = 0;
  if (!parseCount("--case", request->caseNumber, &number, error) ||
      !parseCount("--seed", request->seed ? request->seed : "0", &seed, error))
    return false;
  const char *device = request->device;
  if (device && (!*device || device[strspn(device, "abcdefghijklmnopqrstuvwxyz0123456789_:+-")]))
    return fail(error, "'%s' is not the name of a device", device);
  SweepCase drawn = drawSweepCase(arena, seed, number, device);
  *comment = arenaFormat(arena, "// settings: %s\n// attn-run: --device %s %s\n", drawn.settings,
                         drawn.device, drawn.runFlags);
  return parseDescription(description, drawn.settings, error);
}

static bool generate(Arena *arena, const Request *request, Description *description,
                     AttnError *error) {
  const char *comment = "";
  if ((request->preset && !applyPreset(request->preset, description, error)) ||
      (request->caseNumber && !applyCase(arena, request, description, &comment, error)))
    return false;
  for (const Flag *flag = request->settings; flag < request->settings + request->settingCount;
       ++flag)
    if (!setDescription(description, flag->name, flag->value ? flag->value : "true", error))
      return false;
  char *function = describeInMlir(description, error);
  if (!function)
    return false;
  const char *text = arenaFormat(arena, "%s%s", comment, function);
  free(function);
  if (request->output && strcmp(request->output, "-") != 0)
    return writeFile(request->output, text, strlen(text), error);
  return (fputs(text, stdout) >= 0 && fflush(stdout) == 0) ||
         fail(error, "cannot write to standard output: %s", strerror(errno));
}

static bool run(Arena *arena, int count, char **words, AttnError *error) {
  for (int n = 1; n < count; ++n)
    if (printInformation(arena, words[n]))
      return true;
  Request request = {.settings = ARENA_NEW(arena, Flag, count)};
  Description *description = createDescription();
  bool done = description ? parseFlags(arena, words + 1, &request, error) &&
                                generate(arena, &request, description, error)
                          : fail(error, "out of memory");
  destroyDescription(description);
  return done;
}

int main(int count, char **words) {
  Arena arena = {0};
  AttnError error;
  bool done = run(&arena, count, words, &error);
  if (!done)
    (void)fprintf(stderr, "attn-gen: error: %s\n", error.message);
  arenaFree(&arena);
  return done ? 0 : 1;
}
