// On tensors, `outs` only say where bufferization is to put the results.
#ifndef ATTN_DIALECT_DESTINATIONS_H
#define ATTN_DIALECT_DESTINATIONS_H

#include "Ir/Builder.h"

/// Gives an op on tensors a `tensor.empty` for each result, just before it.
void addDestinations(Arena *arena, MlirOperation op);
/// For a lowering that gives each result a buffer of its own. Does nothing on memrefs.
void dropDestinations(Arena *arena, MlirOperation op);

/// The number of `outs`, in either form.
int countOuts(MlirOperation op);
void setOuts(const Builder *b, MlirOperation op, Values outs);

#endif
