// Where the elements of k and v lie, and their factors: what attention and append_kv agree on.
#ifndef ATTN_DIALECT_CACHE_H
#define ATTN_DIALECT_CACHE_H

#include "Dialect/Problem.h"
#include "Ir/Builder.h"

/// A vectorized cache is a plain one whose dimension 2 is cut into vectors, which lie along one
/// more dimension. In k that is the features, and in v the positions.
enum { VECTORIZED_RANK = 5, CUT_DIMENSION = 2, VECTOR_BYTES = 16 };
enum { TOKEN_FACTOR_RANK = 3 };

static inline bool isVectorized(MlirValue cache) { return rankOf(cache) == VECTORIZED_RANK; }
static inline int64_t vectorSizeOf(MlirValue cache) {
  return isVectorized(cache) ? dimOf(cache, VECTORIZED_RANK - 1) : 1;
}

/// These two speak of the cache before it is cut. A dimension of -1 has size 1.
Dimensions cacheDimensions(TensorLayout layout, MlirValue cache, bool holdsValues);
int64_t cacheSize(MlirValue cache, int dimension);
MlirValue buildCacheSize(Builder *b, MlirValue cache, int dimension);
/// From such indices to the array's own.
Values cutIndices(Builder *b, MlirValue cache, Values indices);

/// Whether these are factors for each token and head, and not for each sequence and head.
static inline bool isPerToken(MlirValue factors) {
  return isPresent(factors) && rankOf(factors) == TOKEN_FACTOR_RANK;
}
/// Of such factors for q, k or v. They have no features, and a leading 1 if `array` has rank 3.
Dimensions factorDimensions(TensorLayout layout, MlirValue array);

#endif
