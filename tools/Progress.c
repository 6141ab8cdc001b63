#include "Progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

bool showProgress(void *context, uint64_t done, uint64_t total) {
  Progress *progress = context;
  struct timespec clock;
  clock_gettime(CLOCK_MONOTONIC, &clock);
  double now = (double)clock.tv_sec + 1e-9 * (double)clock.tv_nsec;
  if (progress->nextUpdate == 0)
    progress->nextUpdate = now + 0.5;
  if (now < progress->nextUpdate || total <= 1 || !isatty(STDERR_FILENO))
    return true;
  progress->nextUpdate = now + 0.1;
  progress->isShown = true;
  (void)fprintf(stderr, "\r\033[K%3.0f%%  %" PRIu64 " of %" PRIu64,
                100.0 * (double)done / (double)total, done, total);
  return true;
}

void clearProgress(Progress *progress) {
  if (progress->isShown)
    (void)fputs("\r\033[K", stderr);
  *progress = (Progress){0};
}
