// A function with views and elementwise ops around its attention is divided like any other. If its
// kernels can do those too, it also goes to a GPU whole, under its own name.
#ifndef ATTN_DRIVER_WHOLEFUNCTIONS_H
#define ATTN_DRIVER_WHOLEFUNCTIONS_H

#include "Driver/Partition.h"
#include "Runtime/Manifest.h"

typedef struct WholeFunction {
  Interface interface;     ///< Of a copy that still has its attention ops.
  MlirOperation blockwise; ///< Another, of kernels alone.
} WholeFunction;

typedef struct WholeFunctions {
  WholeFunction *items;
  int count;
} WholeFunctions;

/// `pipeline` is the chip's. With `explains`, each function that is left out gets a remark.
WholeFunctions findWholeFunctions(Session *session, const Partition *partition,
                                  const char *pipeline, bool explains);

/// Whether an op writes a view of an array of which it has another view too.
bool mayOverlapItself(Arena *arena, MlirOperation function);

/// `validateOpData` for each attention op, with the shapes that the arguments give its q, k and v.
bool validateWhole(const Interface *function, const Tensor *arguments, AttnError *error);

/// The remark. `reason` may be an error's whole message.
void remarkOnHostWork(MlirLocation location, const char *function, const char *reason);

#endif
