#include "Transforms/Quantize.h"

#include <float.h>

static double topOf(MlirType element) {
  if (mlirTypeIsAInteger(element))
    return INT8_MAX;
  return mlirTypeIsAFloat8E5M2(element) ? 57344 : mlirTypeIsAFloat8E4M3FN(element) ? 448 : 240;
}

/// Beside this constant an f32 has no fraction. Its low byte is then the integer, but cannot be
/// used: ptxas 13.0 takes a store of one byte of a float for a conversion.
static MlirValue roundToI8(Builder *b, MlirValue x) {
  MlirValue isNan = cmpf(b, FLOAT_UNORDERED, x, x);
  x = choose(b, isNan, constF32(b, 0), x);
  MlirValue large = constF32(b, 0x1.8p23);
  x = subf(b, addf(b, x, large), large);
  return castInt(b, elementwise(b, "arith.fptosi", intType(b, 32), VALUES(x)), intType(b, 8));
}

MlirValue quantize(Builder *b, MlirValue x, MlirValue scale, MlirType element) {
  if (!isPresent(scale) && mlirTypeEqual(elementTypeOf(x), element))
    return x;
  x = castFloat(b, x, f32Type(b));
  if (isPresent(scale))
    x = divf(b, x, scale);
  if (bitsOf(element) > 8)
    return castFloat(b, x, element);
  MlirValue low = constF32(b, isFp8(element) ? -topOf(element) : INT8_MIN);
  x = clampf(b, x, low, constF32(b, topOf(element)));
  return isFp8(element) ? castFloat(b, x, element) : roundToI8(b, x);
}

MlirValue scaleToFit(Builder *b, MlirValue largest, MlirType element) {
  MlirValue scale = divf(b, largest, constF32(b, topOf(element)));
  return maxnumf(b, scale, constF32(b, FLT_MIN));
}

MlirValue castElement(Builder *b, MlirValue x, MlirType element) {
  return mlirTypeIsAInteger(elementTypeOf(x)) ? elementwise(b, "arith.sitofp", element, VALUES(x))
                                              : castFloat(b, x, element);
}

MlirValue castOperand(Builder *b, MlirValue x, MlirType element) {
  return isFp8(elementTypeOf(x)) && !isFp8(element) ? widenIgnoringZerosSign(b, x, element)
                                                    : castElement(b, x, element);
}
