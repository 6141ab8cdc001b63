// What a `func.func` takes and gives, in terms of host tensors.
#ifndef ATTN_DRIVER_INTERFACE_H
#define ATTN_DRIVER_INTERFACE_H

#include "Dialect/Problem.h"
#include "Ir/Builder.h"
#include "Tensor/Tensor.h"

typedef struct Interface {
  MlirOperation function;
  const char *name;
  int argumentCount, resultCount;
  MlirValue *arguments;
  TensorType *argumentTypes, *resultTypes;
  bool *isWritten;   ///< For each argument.
  Problem *problems; ///< Of the attentions at the top level of its body, in order.
} Interface;

/// Reports, at the function, a type that no host tensor can stand for.
bool readInterface(Arena *arena, MlirOperation function, Interface *interface);

/// Refuses an argument of another element type or shape.
bool checkArguments(const Interface *interface, const Tensor *arguments, AttnError *error);

MlirType functionTypeOf(MlirOperation function);
/// A `func.func` with a body, in the outermost module.
bool isDefinedFunction(MlirOperation op);
bool isPublic(MlirOperation function);

/// An attention, a combine or a softmax, or a kernel of blockwise IR.
bool isDeviceOp(MlirOperation op);
/// The results of an attention op, or its `outs`. Returns how many.
int readOutputs(MlirOperation op, MlirValue outputs[MAX_OUTPUTS]);

#endif
