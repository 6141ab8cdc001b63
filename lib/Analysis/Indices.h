// What can be proved of index tiles: enough to keep accesses wide and addresses scalar.
#ifndef ATTN_ANALYSIS_INDICES_H
#define ATTN_ANALYSIS_INDICES_H

#include "Dialect/Kernel.h"
#include "Ir/Arithmetic.h"
#include "Layout/Layout.h"
#include "Target/Chip.h"

/// Looks through broadcasts, transpositions and shape casts, and moves `point` along.
MlirValue stripRearrangements(MlirValue value, Point *point);

enum { MAX_ADDENDS = 4 };

/// An index of the form `row or column number + scalars`.
typedef struct Ramp {
  bool isAlongRows;
  int length;
  int addendCount;
  MlirValue addends[MAX_ADDENDS];
} Ramp;

bool matchRamp(MlirValue index, Ramp *ramp);
/// Matches `ramp < limit`, where the limit is a scalar.
bool matchRampBelow(MlirValue condition, Ramp *ramp, MlirValue *limit);
IntPredicate predicateOf(MlirOperation compare);

/// The rows, in aligned groups, that provably hold one value. A page number, say, is the same for
/// sixteen keys if pages and blocks both start at multiples of sixteen.
int equalRowsOf(MlirValue value);
/// The same for columns.
int equalColumnsOf(MlirValue value);
/// The first row of the group that `row` is in.
Coordinate firstEqualRow(MlirValue value, Coordinate row);
/// Whether all lanes of a wave have the same element of `value` at `point`.
bool isWaveUniform(const Chip *chip, MlirValue value, Point point);

/// In bytes. A chip that cannot load from any address needs rows as aligned as their type allows.
int alignmentOf(const Chip *chip, MlirValue memref);
/// If memory has only so many columns together, and then the same ones of the next row; or else 0.
int columnRunOf(const Access *access);
/// The most columns that are contiguous in memory, masked as a whole, and held by one thread.
int accessWidth(const Chip *chip, const Access *access, Basis columns);

enum { MAX_BOUNDS = 4 };

/// An access as it is wherever no clamp and no mask touches its columns, which are then a ramp.
typedef struct Unclamped {
  Access access;
  Ramp ramp;
  int boundCount;
  /// The `arith.minsi`s and `arith.maxsi`s of the index. Their second operands are uniform.
  MlirOperation bounds[MAX_BOUNDS];
  Values columnMasks; ///< Each is `ramp < limit`.
} Unclamped;

bool matchUnclamped(const Builder *b, const Access *access, Unclamped *unclamped);
/// `accessWidth`, if a test at run time finds the access unclamped and aligned.
int testedWidth(const Builder *b, const Access *access, Basis columns);

#endif
