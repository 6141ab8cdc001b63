#include "CommandLine.h"

#include "Support/Bytes.h"
#include "Support/Error.h"
#include "Support/Files.h"
#include "Support/Numbers.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void printHelp(const Tool *tool) {
  printf("%s\n\nusage: %s FILE [flags]    (FILE may be -, for standard input)\n\n", tool->summary,
         tool->name);
  for (const Flag *flag = tool->flags; flag->name; flag++) {
    int width = printf("  %s %s", flag->name, flag->argument ? flag->argument : "");
    printf("%*s%s\n", (int)maxOf(1, 24 - width), "", flag->help);
  }
  printf("  --help, --version\n\nexamples:\n%s", tool->examples);
}

static const Flag *findFlag(const Tool *tool, const char *word, size_t length) {
  for (const Flag *flag = tool->flags; flag->name; flag++)
    if (strlen(flag->name) == length && !strncmp(flag->name, word, length))
      return flag;
  return NULL;
}

/// Steps `*words` past the flag and its value.
static bool parseFlag(const Tool *tool, char ***words, AttnError *error) {
  const char *word = *(*words)++;
  size_t length = strcspn(word, "=");
  const Flag *flag = findFlag(tool, word, length);
  if (!flag)
    return fail(error, "unknown flag '%.*s'; see --help", (int)length, word);
  const char *value = word[length] ? word + length + 1 : flag->argument ? **words : word;
  if (!value)
    return fail(error, "%s needs a value: %s", flag->name, flag->argument);
  if (word[length] && !flag->argument)
    return fail(error, "%s takes no value", flag->name);
  *words += flag->argument && !word[length];
  if (flag->repeated)
    flag->repeated->items[flag->repeated->count++] = value;
  else if (*flag->value)
    return fail(error, "%s is given twice", flag->name);
  else
    *flag->value = value;
  return true;
}

static bool parseAndRun(const Tool *tool, int argc, char **argv, Arena *arena, AttnError *error) {
  for (const Flag *flag = tool->flags; flag->name; flag++)
    if (flag->repeated)
      flag->repeated->items = ARENA_NEW(arena, const char *, argc);
  for (char **words = argv + 1; *words;) {
    const char *word = *words;
    if (!strcmp(word, "--help") || !strcmp(word, "-h")) {
      printHelp(tool);
      return true;
    }
    if (!strcmp(word, "--version"))
      return printf("%s %s\n", tool->name, attnVersion()) > 0;
    if (word[0] == '-' && word[1]) {
      if (!parseFlag(tool, &words, error))
        return false;
    } else if (*tool->input) {
      return fail(error, "there are two input files: '%s' and '%s'", *tool->input, word);
    } else {
      *tool->input = *words++;
    }
  }
  return *tool->input ? tool->run(tool->settings, arena, error)
                      : fail(error, "no input file; see --help");
}

int runTool(const Tool *tool, int argc, char **argv) {
  Arena arena = {0};
  AttnError error = {""};
  bool done = parseAndRun(tool, argc, argv, &arena, &error);
  arenaFree(&arena);
  if ((fflush(stdout) != 0 || ferror(stdout)) && done)
    done = fail(&error, "cannot write to standard output: %s", strerror(errno));
  if (!done && strstr(error.message, ": error: "))
    (void)fprintf(stderr, "%s\n", error.message);
  else if (!done)
    (void)fprintf(stderr, "%s: error: %s\n", tool->name, error.message);
  return !done;
}

bool readWholeFile(const char *path, AttnBytes *bytes, AttnError *error) {
  const size_t limit = (size_t)4 << 30;
  bool isFile = strcmp(path, "-") != 0;
  FILE *file = isFile ? fopen(path, "rb") : stdin;
  if (!file)
    return fail(error, "cannot read %s: %s", path, strerror(errno));
  char chunk[KIB(64)];
  do
    appendBytes(bytes, chunk, fread(chunk, 1, sizeof chunk, file));
  while (!feof(file) && !ferror(file) && bytes->size <= limit);
  bool done = ferror(file) ? fail(error, "cannot read %s: %s", path, strerror(errno))
                           : bytes->size <= limit || fail(error, "%s is larger than 4 GiB", path);
  if (isFile)
    (void)fclose(file);
  return done;
}

static void printMessage(void *context, const char *message) {
  (void)context;
  (void)fprintf(stderr, "%s\n", message);
}

bool readSource(const char *path, AttnBytes *text, AttnRequest *request, AttnError *error) {
  if (!readWholeFile(path, text, error))
    return false;
  request->source = text->data;
  request->sourceSize = text->size;
  request->sourceName = strcmp(path, "-") != 0 ? path : "<stdin>";
  request->notify = printMessage;
  return true;
}

bool writeOutput(const char *path, const AttnBytes *bytes, AttnError *error) {
  if (strcmp(path, "-") != 0)
    return writeFile(path, bytes->data, bytes->size, error);
  return fwrite(bytes->data, 1, bytes->size, stdout) == bytes->size ||
         fail(error, "cannot write to standard output");
}

bool parseCount(const char *flag, const char *text, uint64_t max, uint64_t *count,
                AttnError *error) {
  if (!text)
    return true;
  errno = 0;
  *count = strtoull(text, NULL, 10);
  return (*text && !text[strspn(text, "0123456789")] && !errno && *count <= max) ||
         fail(error, "%s takes a number from 0 to %" PRIu64 ", not '%s'", flag, max, text);
}
