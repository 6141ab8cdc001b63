// The options of all passes and pipelines. One table in Options.c names, parses and documents them.
#ifndef ATTN_OPTIONS_OPTIONS_H
#define ATTN_OPTIONS_OPTIONS_H

#include "Support/Arena.h"
#include "attn/Error.h"
#include "mlir-c/IR.h"

#include <stdbool.h>

typedef enum GuardMode { GUARDS_AUTO, GUARDS_ALWAYS, GUARDS_NEVER } GuardMode;
typedef enum ExpForm { EXP_AUTO, EXP_EXACT, EXP_FUSED } ExpForm;
/// Which products a wave's softmax instructions are interleaved with.
typedef enum Overlap { OVERLAP_AUTO, OVERLAP_NONE, OVERLAP_VALUES, OVERLAP_BOTH } Overlap;
/// The CPU's vector instructions. Each set has those before it.
typedef enum Isa { ISA_AUTO, ISA_GENERIC, ISA_AVX2, ISA_AVX512, ISA_AVX512_BF16 } Isa;
typedef enum BinaryFormat { FORMAT_BINARY, FORMAT_ASM, FORMAT_LLVM, FORMAT_MLIR } BinaryFormat;

/// A number that the user left to the compiler.
enum { OPTION_AUTO = -1 };

typedef struct Options {
  char chip[64]; ///< A chip's name or a target ID; empty for none.

  // attn-raise
  bool raise, require, softmax, hideFinite;

  // attn-to-blockwise
  GuardMode guards;
  ExpForm exp;
  bool remarks, narrowSums;
  int tileRows, tileKeys;
  int rescaleThreshold; ///< In powers of two; 0 rescales on every block.
  int batchInvariant;   ///< 0 or 1.
  int mapBlocks;        ///< 0 or 1.

  // Distribution over a workgroup
  int waves, keyWaves, dimWaves;
  int matrixSize;
  int ldsBuffers, kPrefetch, vPrefetch;
  Overlap overlap;
  int pingPong;     ///< 0 or 1.
  int longestFirst; ///< 0 or 1.
  int producer;     ///< 0 or 1.

  BinaryFormat format;
  Isa isa;
} Options;

/// A pass or a pipeline takes the options of a set of these groups.
typedef enum OptionGroup {
  OPTIONS_CHIP = 1 << 0,
  OPTIONS_RAISE = 1 << 1,
  OPTIONS_REMARKS = 1 << 2,
  OPTIONS_BLOCKWISE = 1 << 3,
  OPTIONS_DISTRIBUTION = 1 << 4,
  OPTIONS_SERIALIZE = 1 << 5,
  OPTIONS_GPU = (1 << 6) - 1,
  OPTIONS_CPU = 1 << 6,
  OPTIONS_ALL = OPTIONS_GPU | OPTIONS_CPU,
} OptionGroup;

Options defaultOptions(void);

/// Applies `name=value` pairs, separated by spaces, on top of `options`.
bool parseOptions(MlirStringRef text, Options *options, AttnError *error);

/// Likewise, but refuses the options outside `groups`.
bool parseOptionsOf(unsigned groups, MlirStringRef text, Options *options, AttnError *error);

/// The options within `groups` that differ from their defaults, as `parseOptions` reads them.
const char *formatOptions(Arena *arena, unsigned groups, const Options *options);

/// The option at `index` among those within `groups`. Returns false past the last.
struct OptionSummary;
bool summarizeOption(unsigned groups, int index, struct OptionSummary *summary);

/// Applies the op's `attn.options` attribute on top of `options`. Reports a bad one at the op.
/// The attribute is a string, a dictionary, or an array of those, in which the later ones win.
bool applyOpOptions(MlirOperation op, Options *options);

#endif
