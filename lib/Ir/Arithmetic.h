// Arithmetic that reads like its formula. Operands are scalars or vectors; those of different
// shapes are broadcast as NumPy would. Integer constants fold, so static sizes cost no code.
#ifndef ATTN_IR_ARITHMETIC_H
#define ATTN_IR_ARITHMETIC_H

#include "Ir/Builder.h"

// Constants. A vector type gives a splat.

MlirValue constInt(Builder *b, MlirType type, int64_t value);
MlirValue constFloat(Builder *b, MlirType type, double value);
MlirValue constZero(Builder *b, MlirType type);
MlirValue constI32(Builder *b, int64_t value);
MlirValue constI64(Builder *b, int64_t value);
MlirValue constIndex(Builder *b, int64_t value);
MlirValue constF32(Builder *b, double value);
MlirValue constBool(Builder *b, bool value);

// Shapes

/// Broadcasts to the shape of `type`, whatever its element type.
MlirValue broadcastTo(Builder *b, MlirValue value, MlirType type);
/// The shape that all of `values` broadcast to, with this element type.
MlirType commonType(Values values, MlirType element);
/// Any elementwise op, on broadcast operands.
MlirValue elementwise(Builder *b, const char *name, MlirType element, Values operands);

// Integers. Division takes operands that are not negative.

MlirValue addi(Builder *b, MlirValue x, MlirValue y);
MlirValue subi(Builder *b, MlirValue x, MlirValue y);
MlirValue muli(Builder *b, MlirValue x, MlirValue y);
MlirValue divui(Builder *b, MlirValue x, MlirValue y);
MlirValue remui(Builder *b, MlirValue x, MlirValue y);
MlirValue minsi(Builder *b, MlirValue x, MlirValue y);
MlirValue minui(Builder *b, MlirValue x, MlirValue y);
MlirValue maxsi(Builder *b, MlirValue x, MlirValue y);
MlirValue andi(Builder *b, MlirValue x, MlirValue y);
MlirValue ori(Builder *b, MlirValue x, MlirValue y);
MlirValue xori(Builder *b, MlirValue x, MlirValue y);
/// `low` wins if it is above `high`.
MlirValue clampi(Builder *b, MlirValue x, MlirValue low, MlirValue high);

MlirValue addBy(Builder *b, MlirValue x, int64_t y);
MlirValue mulBy(Builder *b, MlirValue x, int64_t y);
MlirValue divBy(Builder *b, MlirValue x, int64_t y);
MlirValue ceilDivBy(Builder *b, MlirValue x, int64_t y);
MlirValue remBy(Builder *b, MlirValue x, int64_t y);
MlirValue minBy(Builder *b, MlirValue x, int64_t y);
MlirValue maxBy(Builder *b, MlirValue x, int64_t y);
MlirValue andBy(Builder *b, MlirValue x, int64_t y);
MlirValue xorBy(Builder *b, MlirValue x, int64_t y);
MlirValue shiftLeft(Builder *b, MlirValue x, int bits);
MlirValue shiftRight(Builder *b, MlirValue x, int bits); ///< Logical.

// Floats

MlirValue addf(Builder *b, MlirValue x, MlirValue y);
MlirValue subf(Builder *b, MlirValue x, MlirValue y);
MlirValue mulf(Builder *b, MlirValue x, MlirValue y);
MlirValue divf(Builder *b, MlirValue x, MlirValue y);
MlirValue maxnumf(Builder *b, MlirValue x, MlirValue y);
MlirValue mulAdd(Builder *b, MlirValue x, MlirValue y, MlirValue addend); ///< Rounds once.
MlirValue clampf(Builder *b, MlirValue x, MlirValue low, MlirValue high); ///< Keeps a NaN.
MlirValue negf(Builder *b, MlirValue x);
MlirValue absf(Builder *b, MlirValue x);
MlirValue exp2Of(Builder *b, MlirValue x);
MlirValue log2Of(Builder *b, MlirValue x);
MlirValue scaleBy(Builder *b, MlirValue x, double factor);
/// One instruction of a GPU, for an f32. It may be a unit out, and flushes subnormals.
MlirValue roughReciprocal(Builder *b, MlirValue x);
bool isRoughReciprocal(MlirOperation op);

// Conditions. The numbers are those of the arith dialect's predicates.

typedef enum IntPredicate {
  INT_EQ = 0,
  INT_NE = 1,
  INT_LT = 2,
  INT_LE = 3,
  INT_GT = 4,
  INT_GE = 5,
  INT_UNSIGNED_LT = 6,
  INT_UNSIGNED_GE = 9,
} IntPredicate;

typedef enum FloatPredicate {
  FLOAT_EQ = 1,
  FLOAT_GT = 2,
  FLOAT_GE = 3,
  FLOAT_LT = 4,
  FLOAT_LE = 5,
  FLOAT_UNORDERED = 14,
} FloatPredicate;

MlirValue cmpi(Builder *b, IntPredicate predicate, MlirValue x, MlirValue y);
MlirValue cmpf(Builder *b, FloatPredicate predicate, MlirValue x, MlirValue y);
MlirValue choose(Builder *b, MlirValue condition, MlirValue ifTrue, MlirValue ifFalse);
/// `x and y`, where a null condition is true.
MlirValue both(Builder *b, MlirValue x, MlirValue y);

// Conversions, to an element type. Each is free if there is nothing to change.

/// Between integers and index, keeping the sign.
MlirValue castInt(Builder *b, MlirValue x, MlirType element);
MlirValue zeroExtend(Builder *b, MlirValue x, MlirType element);
MlirValue castFloat(Builder *b, MlirValue x, MlirType element);
/// The arith dialect's number for this rounding mode.
enum { ROUND_TOWARD_ZERO = 3 };
bool roundsTowardZero(MlirOperation truncf);
/// An `arith.extf` that may give +0 for -0.
MlirValue widenIgnoringZerosSign(Builder *b, MlirValue x, MlirType element);
bool ignoresZerosSign(MlirOperation op);
/// Between element types of one width.
MlirValue bitcast(Builder *b, MlirValue x, MlirType element);

#endif
