// For programs that use MLIR themselves. They must link the same shared libMLIR as libAttn does.
#ifndef ATTN_MLIR_H
#define ATTN_MLIR_H

#include "attn/Compiler.h"

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Registers the attn dialect, and the upstream ones that it lowers to, in the context; and our
/// passes and pipelines, by name, in the process. Calling it again does no harm.
void attnRegister(MlirContext context);

/// As `attnCompile`, for a request that has neither a source nor a problem. The module is not
/// changed, and not needed afterwards.
AttnProgram *attnCompileModule(MlirModule module, const AttnRequest *request, AttnError *error);

#ifdef __cplusplus
}
#endif

#endif
