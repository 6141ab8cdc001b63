// The border between the C++ glue and the C code. The glue includes no other header of ours, so a
// new pass, option or rule recompiles no C++.
#ifndef ATTN_GLUE_GLUE_H
#define ATTN_GLUE_GLUE_H

#include "attn/Error.h"
#include "mlir-c/IR.h"
#include "mlir-c/Pass.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Runs a textual pipeline on a nested op, as part of the pass that is running.
typedef struct PipelineRunner {
  void *pass;
  bool (*run)(void *pass, MlirOperation op, const char *pipeline);
} PipelineRunner;

/// What MLIR's registry shows of a pass or a pipeline.
typedef struct PassSummary {
  const struct PassRow *row;
  const char *name, *help;
  bool isPipeline, runsOnAnyOp;
} PassSummary;

typedef struct OptionSummary {
  const char *name, *help, *values, *initial;
} OptionSummary;

/// An OpBuilder's place. `before` is null for the end of the block.
typedef struct InsertionPoint {
  MlirBlock block;
  MlirOperation before;
} InsertionPoint;

/// An OpFoldResult: `value`, or `constant` if that is null.
typedef struct MixedIndex {
  MlirValue value;
  int64_t constant;
} MixedIndex;

/// A part of an array, or of an op's loops.
enum { MAX_BOX_RANK = 5, TILED_LOOPS = 3 };
typedef struct Box {
  int rank;
  MixedIndex offsets[MAX_BOX_RANK], sizes[MAX_BOX_RANK];
} Box;

//===--- Written in C, called by the glue ---===//

bool verifyAttnOp(MlirOperation op);
/// Those whose ops the functions below build.
void loadDependentDialects(MlirContext context);

bool isSpeculatableAttnOp(MlirOperation op);
MixedIndex reifyResultSize(MlirOperation op, InsertionPoint point, int result, int dimension);

/// The names of the ops that `canonicalizeOp` takes, ending in null.
extern const char *const canonicalizedOps[];
/// Builds, before `op`, what replaces its results, and leaves null those that nothing uses.
/// Changes nothing if it returns false.
bool canonicalizeOp(MlirOperation op, MlirValue *results);

/// The TilingInterface of `attn.attention`. The two that return the tiled op may report an error
/// and return null.
Box buildIterationDomain(MlirOperation op, InsertionPoint point);
MlirOperation buildTile(MlirOperation op, InsertionPoint point, const Box *tile,
                        MlirValue *results);
Box placeOfTile(MlirOperation op, int result, const Box *tile);
MlirOperation buildPartOfResult(MlirOperation op, InsertionPoint point, int result, const Box *part,
                                MlirValue *value);

/// The result that an operand is the destination of, or -1.
int resultOfDestination(MlirOperation op, int operand);
/// Builds the memref form of `op` before it, on `buffers`, which stand for its operands. Writes the
/// buffers that stand for its results.
void buildOnBuffers(MlirOperation op, const MlirValue *buffers, unsigned alignment,
                    MlirValue *results);

/// These two return false past the last index.
bool summarizePass(int index, PassSummary *summary);
bool summarizePassOption(const struct PassRow *row, int index, OptionSummary *summary);

void insertDependentDialects(const struct PassRow *row, MlirDialectRegistry registry);
bool checkPassOptions(const struct PassRow *row, MlirStringRef options, AttnError *error);
bool runPass(const struct PassRow *row, MlirOperation op, MlirStringRef options,
             const PipelineRunner *runner);
bool addPipelineSteps(const struct PassRow *row, MlirOpPassManager manager, MlirStringRef options,
                      AttnError *error);

//===--- Written in the glue, called by C ---===//

void insertAttnDialect(MlirDialectRegistry registry);

/// The dialect's attributes that hold a dictionary of fields. Unwrapping gives null for any other.
typedef enum RecordKind { RECORD_CONFIG, RECORD_LAYOUT, RECORD_SWIZZLE } RecordKind;
MlirAttribute wrapRecord(RecordKind kind, MlirAttribute dictionary);
MlirAttribute unwrapRecord(RecordKind kind, MlirAttribute record);

/// Adds our passes and pipelines to MLIR's global registry, once.
void registerAttnPasses(void);

/// The C API's parser also verifies, which overflows the stack on a module that is past the limits.
MlirModule parseUnverified(MlirContext context, MlirStringRef source);

/// The C API emits only errors.
void attnEmitWarning(MlirLocation location, const char *message);
void attnEmitRemark(MlirLocation location, const char *message);

/// The bytes of a `dense_resource`. Unlike the C API, it copes with an elided one: it has none.
MlirStringRef resourceBytes(MlirAttribute resource);

/// Replaces one math op with upstream's polynomial for it. Returns false if there is none.
bool approximateMathOp(MlirOperation op);

#ifdef __cplusplus
}
#endif

#endif
