// Writing blockwise IR.
#ifndef ATTN_TRANSFORMS_BLOCKWISE_TILES_H
#define ATTN_TRANSFORMS_BLOCKWISE_TILES_H

#include "Dialect/Cache.h"
#include "Dialect/Kernel.h"
#include "Dialect/Problem.h"
#include "Dialect/Product.h"
#include "Ir/Arithmetic.h"

typedef struct Kernel {
  MlirOperation op;
  Builder body;
  Values indices; ///< As i32.
} Kernel;

/// A parallel loop over `counts`, which are of type index. The body is already terminated.
Kernel beginKernel(Builder *b, Values counts);
void nameKernel(const Kernel *kernel, const char *name);
/// What `b` builds from here on runs only if the scalar `condition` holds.
void enterIf(Builder *b, MlirValue condition);

/// 0, 1, 2 ... down the rows (Mx1) or along the columns (1xN), as i32.
MlirValue rowNumbers(Builder *b, int64_t rows);
MlirValue columnNumbers(Builder *b, int64_t columns);

/// An Mx1 tile as 1xM. A scalar, or a null value, stays as it is.
MlirValue asRow(Builder *b, MlirValue column);

/// `initial` joined with each row of `tile`.
MlirValue rowMax(Builder *b, MlirValue tile, double initial);
MlirValue rowSum(Builder *b, MlirValue tile);
/// As a scalar.
MlirValue totalOf(Builder *b, MlirValue tile);
/// As a 1xN tile.
MlirValue columnSum(Builder *b, MlirValue tile);
MlirValue anyRow(Builder *b, MlirValue condition);

/// `tile`, but 0 where `condition` is false. A null one is true.
MlirValue zeroUnless(Builder *b, MlirValue condition, MlirValue tile);

/// Masks that are null or known to be true are left out.
MlirValue loadTile(Builder *b, MlirValue memref, Values indices, Values masks);
void storeTile(Builder *b, MlirValue tile, MlirValue memref, Values indices, Values masks);

/// A place in q, k, v, out or the LSE, whatever the order of their dimensions.
typedef struct Place {
  MlirValue split; ///< Null unless the tensor holds partial results.
  MlirValue batch, head, position, feature;
} Place;

Values indicesOf(const Builder *b, Dimensions dims, Place place);
/// The columns of a tile of q, k, v or out, which may be wider than the head.
typedef struct Features {
  MlirValue index, exists;
} Features;

Features features(Builder *b, int64_t size, int64_t tileWidth);
/// The features of the rows at `place` that exist. `exists` may be null.
MlirValue loadRows(Builder *b, MlirValue memref, Dimensions dims, Place place, MlirValue exists,
                   Features columns);
void storeRows(Builder *b, MlirValue tile, MlirValue memref, Dimensions dims, Place place,
               MlirValue exists, Features columns);

/// Indices into `memref` as broadcast to `indices` by NumPy's rules.
Values broadcastIndices(Builder *b, MlirValue memref, Values indices);

/// Into the factors for each token and head of `array`, which is q, k or v.
Values factorIndices(Builder *b, MlirValue factors, TensorLayout layout, MlirValue array,
                     Place place);

/// The size of a dimension of a memref or tensor, as index. A dimension of -1 has size 1.
MlirValue sizeOf(Builder *b, MlirValue shaped, int dimension);
/// A size as i32, saturated at MAX_LENGTH.
MlirValue asLength(Builder *b, MlirValue size);

#endif
