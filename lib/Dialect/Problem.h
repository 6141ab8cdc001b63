// An attention op, read into one struct: what the verifier, the analyses and the lowerings consume.
#ifndef ATTN_DIALECT_PROBLEM_H
#define ATTN_DIALECT_PROBLEM_H

#include "Dialect/Clauses.h"
#include "mlir-c/IR.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/// A size that is known only at run time. Equal to MLIR's `ShapedType::kDynamic`.
#define DYNAMIC INT64_MIN

/// Positions are i32 inside kernels. Lengths, and `n_ctx_q` times the query heads that share a KV
/// head, stay within this limit, so that sums of two of them cannot overflow.
#define MAX_LENGTH ((int64_t)1 << 29)
#define MAX_HEAD_SIZE 1024
#define MAX_SPLITS 1024
#define MAX_ORIGIN ((int64_t)1 << 28)
/// From here on, rounding an f32 LSE changes its row's weights by 0.4% or more. So with a bias or a
/// score, a backward divides them by their own sum.
#define COARSE_LSE 65536

#define SPLIT_FOR_ATTRIBUTE "attn.split_for"

typedef enum TensorLayout { LAYOUT_BHSD, LAYOUT_BSHD, LAYOUT_THD } TensorLayout;

/// Which dimension of a tensor holds what; -1 where the tensor has no such dimension.
/// In a paged cache `batch` counts pages and `position` is the place within a page.
typedef struct Dimensions {
  int batch, head, position, feature;
} Dimensions;

enum { MAX_TABLE_GRADIENTS = 8, MAX_OUTPUTS = 5 + MAX_TABLE_GRADIENTS };

/// An element of a block map. Others count as the nearest of these.
typedef enum BlockClass { BLOCK_HIDDEN, BLOCK_MIXED, BLOCK_WHOLE } BlockClass;
enum { DEFAULT_BLOCK_SIZE = 128 };

/// A batch, a query head, a query and a key.
typedef struct Coordinates {
  MlirValue b, h, i, j;
} Coordinates;

/// What `attn.attention_backward` takes beyond the forward's operands, and the gradients that it
/// gives beyond those of q, k and v.
typedef struct Backward {
  MlirValue out, lse, dOut, dLse;
  bool givesBias, givesSinks;
  MlirValue tables[MAX_TABLE_GRADIENTS]; ///< Of the score function.
  int tableCount;
} Backward;

/// `attn.attention`, `attn.partial_attention` or `attn.attention_backward`, on tensors or memrefs.
/// Values of absent clauses are null.
typedef struct Problem {
  MlirOperation op;
  bool onMemrefs;
  bool isPartial, isBackward;
  bool isSplitAutomatic; ///< The compiler chose `splitKv`, not the user.
  /// A string, if each launch's sizes are to say how the keys are split: the chip to fill.
  MlirAttribute splitFor;
  /// While lowering: sequences with up to so many queries are left to a kernel of their own.
  MlirValue leftPositions;
  MlirValue runs; ///< While lowering: null, or an index of 0 in launches that other kernels serve.
  MlirValue doubts; ///< While lowering: null, or the workspace of Doubts.h.

  MlirValue q, k, v;
  MlirValue mask, bias;
  MlirValue qLens, kvLens, kvStarts;
  MlirValue cuSeqlensQ, cuSeqlensKv, blockTable;
  MlirValue sinks, qScale, kScale, vScale;
  MlirValue seed;
  Coordinates origin;
  MlirValue blocks;
  MlirBlock score, visible;
  Backward backward;

  /// The op's results, or its `outs` on memrefs: (out), (out, lse), or for a partial attention
  /// (outs, maxima, sums), each with one more leading dimension that counts splits. A backward
  /// has a gradient for each of its `differentiatedClause`s, and then for each of its tables.
  MlirValue outputs[MAX_OUTPUTS];
  int outputCount;

  TensorLayout layout;
  bool isVectorized;             ///< `kv_layout(vectorized)`.
  Dimensions queryDims;          ///< Of q and out.
  Dimensions keyDims, valueDims; ///< They differ only in a vectorized cache.
  Dimensions lseDims;

  /// With `thd`, `nCtxQ` and `nCtxKv` count all tokens. With a block table, `nCtxKv` is
  /// `maxPages * pageSize`. These five may be DYNAMIC.
  int64_t batchSize, nCtxQ, nCtxKv, pageCount, maxPages;
  int64_t nHead, nKvHead, dHead, dValue;
  int64_t pageSize;  ///< 0 without a block table.
  bool slicesValues; ///< The values are the `dValue` features of v from `firstValue` on.
  int64_t firstValue;

  double scale;                 ///< With the default filled in, rounded to f32.
  double softcap;               ///< 0 when absent.
  double dropout;               ///< 0 without a seed.
  int64_t blockRows, blockKeys; ///< Of `blocks`, or of a block map's result.
  /// `blocks` is the compiler's own. It hides nothing by itself, and its whole blocks have no bias.
  bool hasOwnMap;
  bool isBlockMap; ///< `attn.block_map`, whose v is k again, and whose output is its map.
  bool causal, bottomRight;
  int64_t windowLeft, windowRight; ///< -1 when absent.
  int64_t maxNCtxQ;                ///< -1 when absent.
  int64_t splitKv;                 ///< 0 when absent.
} Problem;

/// `attn.combine`, on tensors or on memrefs.
typedef struct Combination {
  MlirOperation op;
  bool onMemrefs;

  /// With `sums` null, `outs` are normalised and `maxima` are LSEs. Otherwise `outs` are f32 sums
  /// of `exp(s - maximum) * v` that nothing has divided yet.
  MlirValue outs, maxima, sums;
  MlirValue sinks;
  /// An optional i1 promise: if true every row has a key in split 0, if false no row has any.
  MlirValue hasKeys;

  MlirValue outputs[2]; ///< (out) or (out, lse).
  int outputCount;
  TensorLayout layout;
  Dimensions outDims, lseDims; ///< Of the outputs. The inputs have the split dimension in front.
} Combination;

/// `attn.softmax`, on tensors or on memrefs.
typedef struct PlainSoftmax {
  MlirOperation op;
  MlirValue scores, values; ///< `values` may be null.
  MlirValue output;
} PlainSoftmax;

/// The new keys of an `attn.append_kv`, or its new values, and where they go.
typedef struct Appended {
  const char *name;             ///< "k" or "v".
  MlirValue rows, cache, scale; ///< `scale` may be null.
  Dimensions cacheDims;
} Appended;

/// `attn.append_kv`, which is always on memrefs.
typedef struct Append {
  MlirOperation op;
  Appended parts[2];
  int partCount; ///< 1 for a cache that has k alone.
  MlirValue slots;
  bool computesScales;  ///< The parts' scales are outputs.
  MlirValue outputs[4]; ///< The caches, and then any such scales.
  int outputCount;
  TensorLayout layout;
  Dimensions rowDims, slotDims;
} Append;

bool isAttention(MlirOperation op); ///< Whole, partial or backward.
bool isAttentionBackward(MlirOperation op);
bool isBlockMap(MlirOperation op);
bool isCombine(MlirOperation op);
bool isPlainSoftmax(MlirOperation op);
bool isAppend(MlirOperation op);
/// Any of these.
bool isAttentionOp(MlirOperation op);

/// These read ops that have passed verification.
Problem readProblem(MlirOperation op);
Combination readCombination(MlirOperation op);
PlainSoftmax readPlainSoftmax(MlirOperation op);
/// The verifier may call this one once it has counted the outputs.
Append readAppend(MlirOperation op);

/// Of q, out, or a plain k or v.
Dimensions dimensionsOf(TensorLayout layout, int rank);

/// The operand that has the same size as the output in this dimension.
MlirValue outputSizeSource(const PlainSoftmax *softmax, int dimension);

/// The first half of `readProblem`, for the verifier: no sizes or dimensions, and no `scale`.
Problem readClauses(MlirOperation op);
/// That may be called only if this is within its limit.
int countTableGradients(MlirOperation backward);

static inline MlirValue clauseValue(const Problem *problem, int clause) {
  return *(const MlirValue *)((const char *)problem + operandClauses[clause].offset);
}

static inline void setClause(Problem *problem, int clause, MlirValue value) {
  *(MlirValue *)((char *)problem + operandClauses[clause].offset) = value;
}

static inline bool hasHeads(const Problem *problem) { return problem->queryDims.head >= 0; }

/// Of q, k or v.
static inline Dimensions dimensionsOfClause(const Problem *problem, int clause) {
  return clause == CLAUSE_Q   ? problem->queryDims
         : clause == CLAUSE_K ? problem->keyDims
                              : problem->valueDims;
}
/// What the weights are rounded to, where the chip multiplies that: q's type, unless it is i8.
MlirType weightTypeOf(const Problem *problem);

/// `blocks`, or the output of a block map.
static inline MlirValue mapOf(const Problem *problem) {
  return problem->isBlockMap ? problem->outputs[0] : problem->blocks;
}
/// The dimension of a clause that counts `quantity`, and is not broadcast; or -1.
int dimensionCounting(const Problem *problem, ClauseId clause, Quantity quantity);
/// Whether the same scores may be hidden in one sequence, or head, and not in another.
bool hidingVariesWith(const Problem *problem, Quantity batchOrHead);

/// What depends on where the diagonal is, or null.
const char *userOfDiagonal(const Problem *problem);

static inline bool hasOrigin(const Problem *problem) { return problem->origin.b.ptr != NULL; }

/// A weight is dropped if its 32-bit draw is below `threshold`. The others grow by `scale`.
typedef struct DropoutRate {
  uint32_t threshold;
  double scale;
} DropoutRate;
DropoutRate dropoutRate(const Problem *problem);

/// The outputs of a backward from this one on are the gradients of its tables.
static inline int firstTableGradient(const Problem *problem) {
  return problem->outputCount - problem->backward.tableCount;
}
/// The clause whose gradient is this output of a backward, which comes before those.
ClauseId differentiatedClause(const Problem *problem, int output);
/// The same for any output, as a value.
MlirValue differentiatedValue(const Problem *problem, int output);
bool isSizeOfTable(MlirOperation op);
/// Whether an op of a score region reads this table, through any casts or bufferization.
bool readsTable(MlirOperation op, MlirValue table);
/// A backward's output for that operand, or null.
MlirValue gradientOf(const Problem *problem, ClauseId clause);
/// Such as "out" or "dq".
const char *outputName(const Problem *problem, int output);

/// What a dimension of an operand counts; NO_QUANTITY where it broadcasts, and for features.
Quantity quantityOf(const Problem *problem, ClauseId clause, int dimension);

/// `1 / sqrt(d_head)`, rounded to f32.
double defaultScale(int64_t dHead);

/// Whether the op is an attention, or a softmax with values, which is lowered as one.
bool hasProducts(MlirOperation op);
Problem problemOf(MlirOperation op);

#endif
