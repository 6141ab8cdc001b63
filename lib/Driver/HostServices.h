// The functions that compiled host code calls: those of HostCalls.h, and stand-ins for the C
// library's, so that a failed assertion or allocation is an error and leaks nothing.
#ifndef ATTN_DRIVER_HOSTSERVICES_H
#define ATTN_DRIVER_HOSTSERVICES_H

#include "Driver/HostCode.h"

/// Null for a symbol that is left to the process.
void *findHostService(const char *symbol);

bool enterHostCode(EntryPoint *entryPoint, const Tensor *arguments, Tensor *results,
                   const PieceRunner *runner, const AttnRunOptions *options, AttnError *error);

#endif
