#ifndef ATTN_DRIVER_RUN_H
#define ATTN_DRIVER_RUN_H

#include "Driver/Program.h"
#include "Reference/Reference.h"

/// What a verification wants of the reference of one attention op.
typedef struct ReferenceSlot {
  ReferenceRequest request;
  Reference reference; ///< Kept if the request wants allowances.
} ReferenceSlot;

typedef struct Execution {
  const AttnProgram *program;
  Backend backend; ///< The program's own, or BACKEND_REFERENCE.
  const AttnRunOptions *options;
  /// Optional: one for each attention op that the reference will evaluate, in order.
  ReferenceSlot *slots;
} Execution;

/// Results are as a HostFunction's.
bool execute(Execution execution, const Tensor *arguments, Tensor *results, AttnError *error);

#endif
