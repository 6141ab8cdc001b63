// Functions compiled for this machine's CPU, and run in this process.
#ifndef ATTN_DRIVER_HOSTCODE_H
#define ATTN_DRIVER_HOSTCODE_H

#include "Driver/Interface.h"
#include "Driver/Session.h"

#include "mlir-c/ExecutionEngine.h"

typedef void EntryPoint(void);

typedef struct HostCode {
  MlirExecutionEngine engine;
  const Interface *functions;
  EntryPoint **entryPoints;
} HostCode;

/// Compiles a copy of `module`, which has a function by the name of each of `functions`.
bool compileHostCode(Session *session, MlirOperation module, const Interface *functions, int count,
                     HostCode *code);
void freeHostCode(HostCode *code);

/// Serves the calls that host code makes of a partition's pieces.
typedef struct PieceRunner {
  bool (*run)(void *context, int piece, const Tensor *arguments, Tensor *results, AttnError *error);
  void *context;
} PieceRunner;

/// Results are as a HostFunction's. `runner` is null for code that calls no piece.
bool runHostCode(const HostCode *code, int function, const Tensor *arguments, Tensor *results,
                 const PieceRunner *runner, const AttnRunOptions *options, AttnError *error);

#endif
