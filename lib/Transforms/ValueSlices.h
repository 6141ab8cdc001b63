// A v that is a slice of k's features becomes the clause `v_slice`, so that each key is read once.
#ifndef ATTN_TRANSFORMS_VALUESLICES_H
#define ATTN_TRANSFORMS_VALUESLICES_H

#include "Options/Options.h"
#include "mlir-c/IR.h"

/// For an op that is about to be cut off from the slice: notes on it where v lies in k.
void noteValueSlice(MlirOperation op);
/// Leaves alone an op that has a config, or whose options rule out every tile that shares k.
bool foldValueSlices(MlirOperation module, const Options *options);

#endif
