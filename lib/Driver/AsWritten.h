// Checks raising itself, which a comparison with `ref` cannot: both run the raised program.
#ifndef ATTN_DRIVER_ASWRITTEN_H
#define ATTN_DRIVER_ASWRITTEN_H

#include "Driver/VerifyOutputs.h"

/// Runs `program->written` on the CPU, on copies of `arguments`, and compares the outputs of
/// `raised` with it. Returns false if it cannot run; the verdicts are in `verification->ofRaising`.
bool compareWithWritten(const AttnProgram *program, const Tensor *arguments, const AttnCall *raised,
                        const AttnRunOptions *options, const Verification *verification,
                        AttnError *error);

#endif
