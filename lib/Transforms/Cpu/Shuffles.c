#include "Transforms/Cpu/Shuffles.h"

#include "Transforms/Cpu/Chunks.h"

static MlirValue shuffle(Builder *b, MlirValue x, MlirValue y, const int64_t *lanes, int count) {
  return buildWith(b, "vector.shuffle", vectorType(elementTypeOf(x), count), VALUES(x, y),
                   ATTRIBUTES({"mask", i64Array(b, count, lanes)}));
}

MlirValue sliceLanes(Builder *b, MlirValue vector, int first, int count) {
  if (count == 1)
    return laneOf(b, vector, first);
  int64_t lanes[MAX_LANES];
  for (int i = 0; i < count; i++)
    lanes[i] = first + i;
  return shuffle(b, vector, vector, lanes, count);
}

/// Each round swaps one bit of a vector's number with that of a lane's.
void transposeVectors(Builder *b, MlirValue *vectors, int count) {
  for (int bit = 1; bit < count; bit *= 2) {
    int64_t low[MAX_LANES], high[MAX_LANES];
    for (int lane = 0; lane < count; lane++) {
      low[lane] = lane & bit ? count + lane - bit : lane;
      high[lane] = low[lane] + bit;
    }
    for (int i = 0; i < count; i++) {
      if (i & bit)
        continue;
      MlirValue x = vectors[i], y = vectors[i + bit];
      vectors[i] = shuffle(b, x, y, low, count);
      vectors[i + bit] = shuffle(b, x, y, high, count);
    }
  }
}

/// What is left of each vector is a run of lanes. A round halves the runs, and pairs the vectors.
MlirValue foldVectors(Builder *b, MlirValue *vectors, int count, Join *join, const void *context) {
  int total = count, lanes = (int)extentOf(vectors[0]).columns;
  for (int half = lanes / 2; half >= 1; half /= 2) {
    int pairs = count > 1;
    lanes >>= !pairs;
    count >>= pairs;
    int64_t low[MAX_LANES], high[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++) {
      low[lane] = (lane / half * 2 * half) + (lane % half);
      high[lane] = low[lane] + half;
    }
    for (int i = 0; i < count; i++) {
      MlirValue x = vectors[i << pairs], y = vectors[(i << pairs) + pairs];
      MlirValue lows = shuffle(b, x, y, low, lanes);
      vectors[i] = join(b, context, lows, shuffle(b, x, y, high, lanes));
    }
  }
  return total == 1 ? laneOf(b, vectors[0], 0) : vectors[0];
}
