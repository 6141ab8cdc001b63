// All that it takes to launch a code object's functions. docs/manifest.md specifies its JSON.
#ifndef ATTN_RUNTIME_MANIFEST_H
#define ATTN_RUNTIME_MANIFEST_H

#include "Runtime/Expression.h"
#include "Tensor/Tensor.h"
#include "attn/Bytes.h"

enum { MANIFEST_VERSION = 1 };
/// A launch keeps its state on the stack, because it may not allocate.
enum { MAX_SYMBOLS = 256, MAX_BUFFERS = 128, MAX_KERNEL_ARGUMENTS = 256, MAX_SHARED_VALUES = 32 };
enum { KERNEL_ARGUMENT_BYTES = 8 };

typedef struct Symbol {
  const char *name;
  int64_t min, max;
} Symbol;

typedef struct Requirement {
  const Expression *holds;
  const char *message;
} Requirement;

/// A function's buffers are its arguments (the first three roles), its results, then workspace.
typedef enum BufferRole {
  ROLE_INPUT,
  ROLE_OUTPUT, ///< An argument that kernels write.
  ROLE_SCALAR, ///< An argument that is passed by value.
  ROLE_RESULT,
  ROLE_WORKSPACE,
  ROLE_COUNT
} BufferRole;

typedef struct Buffer {
  const char *name;
  BufferRole role;
  ElementType element;
  int rank;
  const Expression *shape[ATTN_MAX_RANK], *strides[ATTN_MAX_RANK];
  int64_t alignment;        ///< In bytes, of the pointer and of the strides that are symbols.
  const Expression *offset; ///< Of workspace: bytes from the start of the caller's block.
  const Expression *value;  ///< Of a scalar: the symbol that takes its bits.
} Buffer;

/// An i64 if it has a value; else the pointer to a buffer.
typedef struct KernelArgument {
  const Expression *value;
  int buffer;
} KernelArgument;

typedef struct Launch {
  const char *symbol;
  bool isDealt; ///< A row's splits lie along x, where a table puts them.
  const Expression *grid[3];
  int64_t block[3];
  int64_t ldsBytes;
  KernelArgument *arguments;
  int argumentCount;
} Launch;

typedef struct ManifestFunction {
  const char *name;
  Symbol *symbols;
  Requirement *requirements;
  Buffer *buffers;
  Launch *launches;
  int symbolCount, requirementCount, bufferCount, launchCount;
  int argumentCount, resultCount;
  const Expression *workspaceBytes;
  /// After `shareValues`. Value i is symbol `symbolCount + i`, and may use those before it.
  const Expression *values[MAX_SHARED_VALUES];
  int valueCount;
} ManifestFunction;

typedef struct Manifest {
  const char *chip;
  ManifestFunction *functions;
  int functionCount;
} Manifest;

const char *bufferRoleName(BufferRole role);

/// Whether the caller chooses this stride: it is a symbol, and not that of an inner size.
bool isFreeStride(const Buffer *buffer, int dimension);
/// What a free stride must be a multiple of.
int64_t strideMultiple(const Buffer *buffer);

/// Names the large formulas of the workspace and the launches. No manifest is written after this.
void shareValues(Arena *arena, ManifestFunction *function);

void writeManifest(const Manifest *manifest, AttnBytes *json);
bool readManifest(Arena *arena, const char *json, size_t size, Manifest *manifest,
                  AttnError *error);

#endif
