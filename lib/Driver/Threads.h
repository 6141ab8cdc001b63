// The threads that run a kernel on the CPU. docs/cpu.md says how many there are, and whose.
#ifndef ATTN_DRIVER_THREADS_H
#define ATTN_DRIVER_THREADS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/// A kernel's work items. Leave all but `count` zero.
typedef struct WorkItems {
  int64_t count;
  int threads;
  _Atomic int64_t taken;
} WorkItems;

/// Those that a thread has taken, and not yet begun.
typedef struct OwnItems {
  int64_t next, end;
} OwnItems;

/// Calls `work` on this thread and on others, and waits. The size of the kernel's arrays, in
/// `elements`, says how many threads it can repay. A `limit` of 0 is the default.
void runOnThreads(WorkItems *items, int64_t elements, int limit, void (*work)(void *context),
                  void *context);

/// -1 if none is left.
int64_t takeWorkItem(WorkItems *items, OwnItems *own);

#endif
