// Messages at an op's location, through the context's diagnostic handlers.
#ifndef ATTN_SUPPORT_DIAGNOSTICS_H
#define ATTN_SUPPORT_DIAGNOSTICS_H

#include "mlir-c/IR.h"

#include <stdbool.h>

/// Reports `'name' op <message>` and returns false: `return opError(op, ...)`.
bool opError(MlirOperation op, const char *format, ...) __attribute__((format(printf, 2, 3)));
void opWarning(MlirOperation op, const char *format, ...) __attribute__((format(printf, 2, 3)));
void opRemark(MlirOperation op, const char *format, ...) __attribute__((format(printf, 2, 3)));

/// Reports the message alone and returns false.
bool errorAt(MlirLocation location, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
