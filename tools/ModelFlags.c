#include "ModelFlags.h"

static bool writeOne(const char *path, void (*append)(const Report *, AttnBytes *),
                     const Report *report, AttnError *error) {
  if (!path)
    return true;
  AttnBytes text = {0};
  append(report, &text);
  bool written = writeOutput(path, &text, error);
  attnBytesFree(&text);
  return written;
}

bool writeReport(const ModelFlags *flags, const Report *report, AttnError *error) {
  return writeOne(flags->stats, appendStats, report, error) &&
         writeOne(flags->profile, appendProfile, report, error);
}
