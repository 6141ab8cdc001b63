// Moving lanes between vectors. Counts of vectors and of lanes are powers of two.
#ifndef ATTN_TRANSFORMS_CPU_SHUFFLES_H
#define ATTN_TRANSFORMS_CPU_SHUFFLES_H

#include "Ir/Builder.h"

/// `count` lanes from `first` on; a scalar if that is one.
MlirValue sliceLanes(Builder *b, MlirValue vector, int first, int count);

/// In place, of `count` vectors that have as many lanes.
void transposeVectors(Builder *b, MlirValue *vectors, int count);

typedef MlirValue Join(Builder *b, const void *context, MlirValue x, MlirValue y);

/// A chunk with a lane for each of `vectors`, which joins that vector's lanes: those of one half
/// with those of the other, and so on, however many vectors there are. It overwrites `vectors`.
MlirValue foldVectors(Builder *b, MlirValue *vectors, int count, Join *join, const void *context);

#endif
