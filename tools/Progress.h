// A line on the terminal that shows how far long work has come.
#ifndef ATTN_TOOLS_PROGRESS_H
#define ATTN_TOOLS_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

/// Zero-initialise it.
typedef struct Progress {
  double nextUpdate;
  bool isShown;
} Progress;

/// The callback of AttnRunOptions, on a Progress. It is silent unless standard error is a terminal.
bool showProgress(void *context, uint64_t done, uint64_t total);
void clearProgress(Progress *progress);

#endif
