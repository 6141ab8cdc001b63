// The flags of the cycle model, which attn-run and attn-sim share.
#ifndef ATTN_TOOLS_MODELFLAGS_H
#define ATTN_TOOLS_MODELFLAGS_H

#include "CommandLine.h"
#include "Sim/Model/Report.h"

typedef struct ModelFlags {
  const char *stats, *profile, *sample;
} ModelFlags;

// clang-format off
#define MODEL_FLAGS(flags)                                                                         \
  {"--stats", "FILE", "sim: write counters and modelled cycles, as JSON", &(flags).stats, 0},      \
  {"--profile", "FILE", "sim: the same as text, by loop; - is standard output",                    \
   &(flags).profile, 0},                                                                           \
  {"--sample", NULL, "sim: execute a few workgroups only, and extrapolate", &(flags).sample, 0}
// clang-format on

static inline bool wantsModel(const ModelFlags *flags) {
  return flags->stats || flags->profile || flags->sample;
}

/// Writes the files that the flags ask for.
bool writeReport(const ModelFlags *flags, const Report *report, AttnError *error);

#endif
