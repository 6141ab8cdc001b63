// Creating attn ops from the structs that they are read into.
#ifndef ATTN_DIALECT_BUILDOPS_H
#define ATTN_DIALECT_BUILDOPS_H

#include "Dialect/Kernel.h"
#include "Dialect/Problem.h"
#include "Ir/Builder.h"

/// Uses the problem's values, flags, layout and attributes; of its sizes, none. With no `results`
/// it builds the memref form, on `problem->outputs`. A score block that is in a region is cloned,
/// and one that is not is taken. `attn.options` is copied from `problem->op`, if there is one.
MlirOperation buildAttention(Builder *b, const Problem *problem, Types results);
/// An `attn.attention` like `problem->op`, with all its other attributes, whose results follow q.
MlirOperation rebuildAttention(Builder *b, const Problem *problem);
MlirOperation buildCombine(Builder *b, const Combination *combination, Types results);
MlirOperation buildPlainSoftmax(Builder *b, const PlainSoftmax *softmax, Types results);

/// `places` are the indices, and then the masks.
MlirValue buildLoadTile(Builder *b, MlirType type, MlirValue memref, Values places);
void buildStoreTile(Builder *b, MlirValue value, MlirValue memref, Values places);
void buildAtomicTile(Builder *b, Atomic atomic, MlirValue value, MlirValue memref, Values places);

/// The size of a dimension of a tensor or memref, as an index.
MlirValue buildSize(Builder *b, MlirValue array, int dimension);

/// The size of a dimension of an attention's or a combine's output, from its operands.
MlirValue buildOutputSize(Builder *b, MlirOperation op, int output, int dimension);
Values buildDynamicSizes(Builder *b, MlirOperation op, int result);

/// The sizes that the host knows at launch, as index.
typedef struct ProblemSizes {
  MlirValue batchSize, nCtxQ;
  MlirValue nCtxKv;              ///< Null with a block table,
  MlirValue pageCount, maxPages; ///< and these without one.
} ProblemSizes;

ProblemSizes buildSizes(Builder *host, const Problem *problem);
/// n_ctx_kv, of a paged cache too.
MlirValue buildKeyCount(Builder *host, const Problem *problem);
/// The size of a block map's dimension that counts `quantity`.
MlirValue buildMapSize(Builder *host, const Problem *problem, Quantity quantity);
MlirValue sliceColumns(Builder *b, MlirValue tile, int first, int count);

#endif
