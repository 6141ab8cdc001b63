// Divides a module between the device and the host.
//
// A function that is attention alone goes to the device whole. From any other function, each
// attention op is moved to a function of its own, and the rest stays on the host and calls those.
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

/// Leaves `session->source` as it is.
bool partitionSource(Session *session, Partition *partition);

#endif
