// What the tools share: flags from a table, --help, --version, and messages.
#ifndef ATTN_TOOLS_COMMANDLINE_H
#define ATTN_TOOLS_COMMANDLINE_H

#include "Support/Arena.h"
#include "attn/Compiler.h"

/// Every value that a repeatable flag was given.
typedef struct Repeated {
  const char **items;
  int count;
} Repeated;

typedef struct Flag {
  const char *name;     ///< With its dashes.
  const char *argument; ///< Null for a switch, whose value is its own name.
  const char *help;
  const char **value;
  Repeated *repeated; ///< In place of `value`.
} Flag;

typedef struct Tool {
  const char *name, *summary, *examples;
  const Flag *flags; ///< Ends with a null name.
  const char **input;
  bool (*run)(void *settings, Arena *arena, AttnError *error);
  void *settings;
} Tool;

/// Parses the command line, runs the tool and prints its error. Returns the exit status.
int runTool(const Tool *tool, int argc, char **argv);

/// "-" is standard input.
bool readWholeFile(const char *path, AttnBytes *bytes, AttnError *error);
/// Points the request at the text, and its warnings and remarks at standard error.
bool readSource(const char *path, AttnBytes *text, AttnRequest *request, AttnError *error);
/// "-" is standard output.
bool writeOutput(const char *path, const AttnBytes *bytes, AttnError *error);

/// A null `text` leaves `count` as it is.
bool parseCount(const char *flag, const char *text, uint64_t max, uint64_t *count,
                AttnError *error);

#endif
