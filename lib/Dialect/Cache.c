#include "Dialect/Cache.h"

#include "Dialect/BuildOps.h"
#include "Ir/Arithmetic.h"

Dimensions cacheDimensions(TensorLayout layout, MlirValue cache, bool holdsValues) {
  if (!isVectorized(cache))
    return dimensionsOf(layout, rankOf(cache));
  return holdsValues ? (Dimensions){0, 1, 2, 3} : (Dimensions){0, 1, 3, 2};
}

int64_t cacheSize(MlirValue cache, int dimension) {
  if (dimension < 0)
    return 1;
  return dimOf(cache, dimension) * (dimension == CUT_DIMENSION ? vectorSizeOf(cache) : 1);
}

MlirValue buildCacheSize(Builder *b, MlirValue cache, int dimension) {
  int64_t size = cacheSize(cache, dimension);
  return size == DYNAMIC ? buildSize(b, cache, dimension) : constIndex(b, size);
}

Values cutIndices(Builder *b, MlirValue cache, Values indices) {
  if (!isVectorized(cache))
    return indices;
  const MlirValue *whole = indices.items;
  MlirValue index = whole[CUT_DIMENSION];
  int64_t x = vectorSizeOf(cache), pageSize = 0;
  // Dividing before the remainder shows a back end that x neighbours share a vector.
  MlirOperation remainder = definingOp(index);
  bool isInPage = isOp(remainder, "arith.remui") &&
                  matchInteger(operandOf(remainder, 1), &pageSize) && pageSize % x == 0;
  index = isInPage ? operandOf(remainder, 0) : index;
  MlirValue vector = divBy(b, index, x), element = remBy(b, index, x);
  vector = isInPage ? remBy(b, vector, pageSize / x) : vector;
  return joinValues(b, VALUES(whole[0], whole[1], vector, whole[3]), VALUES(element));
}

Dimensions factorDimensions(TensorLayout layout, MlirValue array) {
  if (rankOf(array) == TOKEN_FACTOR_RANK)
    return layout == LAYOUT_THD ? (Dimensions){-1, 2, 1, -1} : (Dimensions){1, -1, 2, -1};
  return layout == LAYOUT_BHSD || isVectorized(array) ? (Dimensions){0, 1, 2, -1}
                                                      : (Dimensions){0, 2, 1, -1};
}
