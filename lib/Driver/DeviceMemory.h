// The runtime places each buffer where its kernels need it, so to the tools a `gpu.alloc` is like
// any other allocation.
#ifndef ATTN_DRIVER_DEVICEMEMORY_H
#define ATTN_DRIVER_DEVICEMEMORY_H

#include "Ir/Ir.h"

bool hasDeviceMemory(Arena *arena, MlirOperation module);

/// Replaces the gpu dialect's ops on memory with the host's own, and drops its waits and the
/// memory spaces that it allocates in.
bool replaceDeviceMemory(Arena *arena, MlirOperation module);

#endif
