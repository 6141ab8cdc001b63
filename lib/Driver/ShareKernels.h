// Lets threads share a kernel's work items. The kernel becomes a function that each thread calls
// once, and that asks HOST_NEXT for work items until none is left.
#ifndef ATTN_DRIVER_SHAREKERNELS_H
#define ATTN_DRIVER_SHAREKERNELS_H

#include "Ir/Ir.h"

/// On loops over buffers: replaces each kernel with a call of such a function.
void outlineKernels(Arena *arena, MlirOperation module);

/// In the LLVM dialect, where any argument can be stored: hands those calls to HOST_SHARE.
void shareKernelCalls(Arena *arena, MlirOperation module);

#endif
