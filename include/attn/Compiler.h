// Compiles attention and runs it. See docs/c-api.md. Every function may be called from several
// threads, on the same program too.
#ifndef ATTN_COMPILER_H
#define ATTN_COMPILER_H

#include "attn/Bytes.h"
#include "attn/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/// What to compile, and for what. Zero-initialise it. Nothing is needed after the call.
typedef struct AttnRequest {
  /// Either an MLIR module, as text or bytecode...
  const char *source;
  size_t sourceSize;
  const char *sourceName; ///< For messages.
  /// ...or a problem in the settings of attn-gen: "n_head=8 n_ctx=1024 d_head=64 causal".
  const char *problem;

  /// Null for the only public function; with no device, for all of them.
  const char *function;

  /// Either the device that will run it: "ref", "cpu", "sim:CHIP", "hip" or "cuda"...
  const char *device;
  /// ...or only a chip, to get a code object and a manifest.
  const char *chip;

  const char *options; ///< Of the pipeline: "guards=never exp=exact".

  /// Optional: a code object to use in place of the compiled one. If its manifest is given too,
  /// nothing is lowered, which is how a cache restores a program.
  const void *codeObject;
  size_t codeObjectSize;
  const char *manifest;

  /// Optional: receives each warning and remark, with its location.
  void (*notify)(void *context, const char *message);
  void *notifyContext;
} AttnRequest;

typedef struct AttnProgram AttnProgram;

/// Returns null on failure.
AttnProgram *attnCompile(const AttnRequest *request, AttnError *error);
void attnProgramFree(AttnProgram *program);

/// Both are empty for "ref" and "cpu", and live as long as the program.
const AttnBytes *attnProgramCodeObject(const AttnProgram *program);
const AttnBytes *attnProgramManifest(const AttnProgram *program);

/// Of the function that the program runs.
int attnProgramArgumentCount(const AttnProgram *program);
int attnProgramResultCount(const AttnProgram *program);
/// Whether that argument is a memref that the function writes.
bool attnProgramWritesArgument(const AttnProgram *program, int index);

/// As `attnFunctionRun`, but on any device. It first refuses lengths and page numbers that are out
/// of range. What is not attention runs on the CPU.
bool attnProgramRun(const AttnProgram *program, const AttnCall *call, const AttnRunOptions *options,
                    AttnError *error);

/// For launches on device data. Returns null unless kernels do all of the function, and the device
/// is a GPU or the simulator.
const AttnFunction *attnProgramFunction(const AttnProgram *program, AttnError *error);

/// What to run the cycle model on. All zero is random arguments, and every workgroup.
typedef struct AttnModelRequest {
  const AttnTensor *arguments; ///< One for each of the function's, or null.
  const char *sizes;           ///< Of random arguments: "batch_size=2,n_ctx_kv=4096".
  bool sample;                 ///< Execute a few workgroups only, and extrapolate.
  AttnRunOptions options;
} AttnModelRequest;

/// Runs a program for "sim:CHIP", and appends what attn-run writes for --stats and --profile.
bool attnProgramModel(const AttnProgram *program, const AttnModelRequest *request, AttnBytes *stats,
                      AttnBytes *profile, AttnError *error);

typedef enum AttnStage {
  ATTN_STAGE_ATTENTION, ///< MLIR: the functions that go to the device, after raising.
  ATTN_STAGE_SPLIT,     ///< MLIR after attn-split-kv.
  ATTN_STAGE_BLOCKWISE, ///< MLIR after attn-to-blockwise.
  ATTN_STAGE_GPU,       ///< MLIR after attn-blockwise-to-amdgpu.
  ATTN_STAGE_LLVM,      ///< LLVM IR, as the back end gets it.
  ATTN_STAGE_ASSEMBLY,
  ATTN_STAGE_HEADER, ///< A C launcher for HIP, with the code object inside.
} AttnStage;

/// Compiles as far as `stage`, and appends its text to `text`.
bool attnEmit(const AttnRequest *request, AttnStage stage, AttnBytes *text, AttnError *error);

/// One of the op's optional operands, for bindings that write the op. The strings are static.
typedef struct AttnClause {
  const char *name;
  const char *elements; ///< Such as "i32", or "f16, bf16 or f32".
  bool broadcasts;      ///< To `shape`, by NumPy's rules.
  int rank;
  const char *shape[ATTN_MAX_RANK]; ///< Such as "batch_size" and "n_head".
} AttnClause;

/// In the op's order; false once `index` is past the last. `hasHeads` is false for the layout of
/// rank 3.
bool attnClause(int index, bool hasHeads, AttnClause *clause);

#ifdef __cplusplus
}
#endif

#endif
