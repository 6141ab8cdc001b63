// A value of the host's IR, as one of the manifest's expressions.
#ifndef ATTN_DRIVER_EXPRESS_H
#define ATTN_DRIVER_EXPRESS_H

#include "Runtime/Expression.h"

#include "mlir-c/IR.h"

typedef struct Expresser {
  Arena *arena;
  /// For a value that is not made by integer arithmetic: an argument, a size or a stride; or null.
  const Expression *(*expressLeaf)(const void *context, MlirValue value);
  const void *context;
} Expresser;

/// Null after an error.
const Expression *express(const Expresser *expresser, MlirValue value);

#endif
