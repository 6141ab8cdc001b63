// Compares a program's outputs with those that `ref` gives.
#ifndef ATTN_DRIVER_VERIFYOUTPUTS_H
#define ATTN_DRIVER_VERIFYOUTPUTS_H

#include "Driver/Program.h"
#include "Tensor/Compare.h"

/// A function's outputs are its results, and then the arguments that it writes.
int outputCountOf(const Interface *function);
const Tensor *findOutput(const Interface *function, const AttnCall *call, int output);

/// A call that has its own copies of the arguments that are written. Free it after a failure too.
bool prepareCall(Arena *arena, const Interface *function, const Tensor *arguments, AttnCall *call,
                 AttnError *error);
void freeCall(const Interface *function, const AttnCall *call);

/// The narrowest float type that an output of this type went through in the program's attention.
ElementType precisionOf(const AttnProgram *program, ElementType output);

typedef struct Verification {
  Thresholds thresholds; ///< Only the user's own need be set.
  /// Only some workgroups ran: compare the rows that they wrote.
  bool isSampled;
  Comparison *comparisons; ///< Receives one for each output.
  Comparison *ofRaising;   ///< Likewise, if `checksRaising`.
} Verification;

static inline bool checksRaising(const AttnProgram *program, const Verification *verification) {
  return program->written.ptr && !verification->isSampled;
}

/// Runs the program, and then `ref` on the same arguments. Returns false if either cannot run; the
/// verdicts are in the comparisons.
bool runAndVerify(const AttnProgram *program, const AttnCall *call, const AttnRunOptions *options,
                  const Verification *verification, AttnError *error);

#endif
