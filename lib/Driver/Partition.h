// Divides a module between the device and the host.
//
// A function that is attention alone goes to the device whole, if it has few enough ops. From any
// other function, each attention op is moved to a function of its own, and the rest stays on the
// host and calls those. WholeFunctions.h may then fuse that rest too.
#ifndef ATTN_DRIVER_PARTITION_H
#define ATTN_DRIVER_PARTITION_H

#include "Driver/Interface.h"
#include "Driver/Session.h"

typedef struct Partition {
  MlirOperation device; ///< A module of the pieces.
  Interface *pieces;
  int pieceCount;
  MlirOperation host; ///< A module of the rest; null if there is none.
} Partition;

/// Leaves `session->source` as it is. A function stays whole only up to `mostOps` attention ops.
bool partitionSource(Session *session, int mostOps, Partition *partition);

/// Whether each result is a buffer of its own, which the function makes.
bool returnsFreshBuffers(MlirOperation terminator);

#endif
