// A compiled request, as the tools see it.
#ifndef ATTN_DRIVER_PROGRAM_H
#define ATTN_DRIVER_PROGRAM_H

#include "Driver/HostCode.h"
#include "Driver/Partition.h"

typedef enum Backend { BACKEND_REFERENCE, BACKEND_CPU, BACKEND_GPU } Backend;

struct AttnProgram {
  Session session;
  Backend backend;
  Interface entry; ///< In the session's source. Zeroed if the request names no device.
  Partition partition;
  MlirOperation written; ///< The source before raising, if that changed it and there is a device.

  HostCode host;   ///< The entry function, unless it is attention alone.
  HostCode pieces; ///< With BACKEND_CPU.

  AttnBytes codeObject, manifest;
  AttnModule *module;
  const AttnFunction *whole; ///< All of the entry, if the module has that.
  bool mayOverlap;           ///< Its views, which only host code can check.
};

#endif
