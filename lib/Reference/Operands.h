// An attention op together with its data: sizes, sequences, and where their rows lie.
#ifndef ATTN_REFERENCE_OPERANDS_H
#define ATTN_REFERENCE_OPERANDS_H

#include "Dialect/Cache.h"
#include "Reference/Bindings.h"
#include "Reference/Inputs.h"

/// A ClauseId, or one of these. The LSE's place is that of a partial attention's maxima. A backward
/// reads out and lse, and its outputs count from ROLE_GRADIENTS.
typedef int Role;
enum {
  ROLE_TABLES = CLAUSE_COUNT, ///< Those of `d_tables`.
  ROLE_OUT = ROLE_TABLES + MAX_TABLE_GRADIENTS,
  ROLE_LSE,
  ROLE_SUMS,
  ROLE_D_OUT,
  ROLE_D_LSE,
  ROLE_GRADIENTS,
  ROLE_COUNT = ROLE_GRADIENTS + MAX_OUTPUTS
};

const char *roleName(const Problem *problem, Role role);
const char *sizeName(SizeName name);

typedef struct Operands {
  Problem problem;
  MlirValue values[ROLE_COUNT];      ///< Null for absent clauses.
  const Tensor *tensors[ROLE_COUNT]; ///< Null also where the value is not bound.
  /// From the types and the tensors; ANY_SIZE where neither tells, or the op has no such size.
  int64_t sizes[SIZE_NAME_COUNT];
} Operands;

/// Fails if a tensor does not fit its value's type, or two disagree on a size.
bool bindOperands(MlirOperation op, const Bindings *bindings, Operands *operands, AttnError *error);
bool bindProblem(Problem problem, const Bindings *bindings, Operands *operands, AttnError *error);
/// Fails if a value before the role `end` is not bound.
bool checkHasData(const Operands *operands, Role end, AttnError *error);
bool checkBinding(const char *name, MlirValue value, const Tensor *tensor, AttnError *error);

/// A dimension that may be dynamic has the size `name`, plus `extra`.
typedef struct NamedSize {
  bool isNamed;
  SizeName name;
  int extra;
  int64_t block;       ///< If not 0, it counts blocks of this size, and has no say in `name`.
  int64_t fixed;       ///< If not 0, it must have this size,
  const char *unit;    ///< and counts these.
  const Tensor *table; ///< If not null, it has the size of this one's dimension.
} NamedSize;
NamedSize nameDimension(const Operands *operands, Role role, int dimension);
/// The size that the others give it; ANY_SIZE if they do not.
int64_t impliedSize(const Operands *operands, Role role, int dimension);

/// Whether every operand that shapes the sequences is bound, and their sizes are known.
bool hasSequences(const Operands *operands);
/// The most keys that sequence `batch` can have.
int64_t keyCapacity(const Operands *operands, int64_t batch);
static inline int64_t entryOf(const Operands *operands, Role role, int64_t batch) {
  return (int64_t)loadAt(operands->tensors[role], &batch);
}

/// A part of `origin`; 0 if it is absent. Returns false if it is neither constant nor bound.
bool readOrigin(const Operands *operands, Role role, int64_t *origin);

typedef struct KeyRange {
  int64_t begin, end; ///< `end` is never less than `begin`.
} KeyRange;

typedef struct Origin {
  int64_t b, h, i, j;
} Origin;

typedef struct Sequence {
  int64_t batch;
  int64_t queries;  ///< Lq.
  KeyRange keys;    ///< From kv_starts to Lk.
  int64_t diagonal; ///< p - i, among the op's own queries and keys.
  Origin origin;
  int64_t qToken, keyToken; ///< Where it starts, if packed.
  KeyRange liveKeys;        ///< All other keys are padding.
} Sequence;

Sequence readSequence(const Operands *operands, int64_t batch);
/// What causal, the windows and the padding leave of the keys for row `i`.
KeyRange keysOfRow(const Operands *operands, const Sequence *sequence, int64_t i);

/// A row of q, k, v or out, or an element of lse. Parts that a tensor lacks are ignored.
typedef struct Place {
  int64_t batch, head, position;
} Place;
Place queryPlace(const Sequence *sequence, int64_t head, int64_t i);
Place keyPlace(const Operands *operands, const Sequence *sequence, int64_t kvHead, int64_t j);
void *addressOf(const Tensor *tensor, Dimensions dims, Place place);
/// In an array that may be a vectorized cache.
void *featureAt(const Tensor *tensor, Dimensions dims, Place place, int64_t feature);
/// Among the factors for each token and head of `array`, which is q, k or v.
void *tokenFactorAt(const Tensor *factors, TensorLayout layout, MlirValue array, Place place);
/// Among those for each sequence and head.
double loadHeadFactor(const Tensor *factors, int64_t batch, int64_t head);
/// Writes the index in the mask or the bias for a row and a key.
void scoreIndex(const Operands *operands, Role role, Place row, int64_t j, int64_t *own);
/// The factor of the row of q, k or v that a sequence has at `place`; 1 without one. That of v has
/// dropout's scale too.
double operandFactor(const Operands *operands, Role role, int64_t batch, Place place);
/// The features at a place, as a tensor of rank 1. An LSE has one.
Tensor rowAt(const Tensor *tensor, Dimensions dims, Place place);

#endif
