// The options of all passes and pipelines. One table in Options.c names, parses and documents them.
#ifndef ATTN_SUPPORT_OPTIONS_H
#define ATTN_SUPPORT_OPTIONS_H

#include "attn/Error.h"
#include "mlir-c/IR.h"

#include <stdbool.h>

typedef enum GuardMode { GUARDS_AUTO, GUARDS_ALWAYS, GUARDS_NEVER } GuardMode;
typedef enum ExpForm { EXP_AUTO, EXP_EXACT, EXP_FUSED } ExpForm;
typedef enum BinaryFormat { FORMAT_BINARY, FORMAT_ASM, FORMAT_LLVM } BinaryFormat;

/// A number that the user left to the compiler.
enum { OPTION_AUTO = -1 };

typedef struct Options {
  char chip[64]; ///< A chip's name or a target ID; empty for none.

  // attn-raise
  bool raise, require, softmax;

  // attn-to-blockwise
  GuardMode guards;
  ExpForm exp;
  bool remarks;
  int tileRows, tileKeys;
  int rescaleThreshold; ///< In powers of two; 0 rescales on every block.

  // Distribution over a workgroup
  int waves, keyWaves, dimWaves;
  int matrixSize;
  int ldsBuffers, kPrefetch, vPrefetch;
  int pingPong;     ///< 0 or 1.
  int longestFirst; ///< 0 or 1.

  BinaryFormat format;
} Options;

Options defaultOptions(void);

/// Applies `name=value` pairs, separated by spaces, on top of `options`.
bool parseOptions(MlirStringRef text, Options *options, AttnError *error);

/// Applies the op's `attn.options` attribute on top of `options`. Reports a bad one at the op.
bool applyOpOptions(MlirOperation op, Options *options);

#endif
