#include "Sim/Execute/Floats.h"

typedef struct Limits {
  double smallestNormal, belowOne;
  int digits;
  int scale;     ///< The power of two by which a division moves extreme operands.
  int hugeRatio; ///< The difference of exponents from which a quotient counts as extreme.
} Limits;

static const Limits limits[] = {
    [WIDTH_F16] = {0x1p-14, 1 - 0x1p-11, 11, 0, 0},
    [WIDTH_F32] = {FLT_MIN, 1 - 0x1p-24, 24, 64, 96},
    [WIDTH_F64] = {DBL_MIN, 1 - 0x1p-53, 53, 128, 768},
};

uint32_t floatToByte(float value, int mantissaBits, bool isFnuz) {
  int smallestExponent = 2 - (1 << (6 - mantissaBits)) - isFnuz;
  uint32_t sign = floatBits(value) >> 24 & 0x80;
  uint32_t overflow = mantissaBits == FP8_MANTISSA ? 0x7f : 0x7c;
  if (!isfinite(value))
    return isFnuz ? 0x80 : sign | (isnan(value) ? 0x7f : overflow);
  int exponent = fabsf(value) < ldexpf(1, smallestExponent) ? smallestExponent : ilogbf(value);
  uint32_t code = ((uint32_t)(exponent - smallestExponent) << mantissaBits) +
                  (uint32_t)rintf(ldexpf(fabsf(value), mantissaBits - exponent));
  if (!isFnuz)
    return sign | (code < overflow ? code : overflow);
  if (code > 0x7f)
    return 0x80;
  return code ? sign | code : 0;
}

uint32_t classBit(double value, bool isQuiet, FloatWidth width) {
  if (isnan(value))
    return isQuiet ? 2 : 1;
  int rank = (value != 0) + (fabs(value) >= limits[width].smallestNormal) + (isinf(value) != 0);
  return 1U << (signbit(value) ? 5 - rank : 6 + rank);
}

double fractionOf(double value, FloatWidth width) {
  double fraction = value - floor(value);
  return fraction > limits[width].belowOne ? limits[width].belowOne : fraction;
}

double mantissaOf(double value) {
  int exponent;
  return frexp(value, &exponent);
}

int exponentOf(double value) { return isfinite(value) && value != 0 ? ilogb(value) + 1 : 0; }

/// As it is stored: subnormal numbers have one less than the smallest normal number.
static int storedExponent(double value, FloatWidth width) {
  int lowest = exponentOf(limits[width].smallestNormal) - 1;
  return fabs(value) < limits[width].smallestNormal ? 0 : exponentOf(value) - lowest;
}

static bool isQuotientHuge(double denominator, double numerator, FloatWidth width) {
  return storedExponent(numerator, width) - storedExponent(denominator, width) >=
         limits[width].hugeRatio;
}

static bool isQuotientTiny(double denominator, double numerator, FloatWidth width) {
  return fabs(numerator / denominator) < limits[width].smallestNormal;
}

bool divisionRescales(double denominator, double numerator, FloatWidth width) {
  return denominator != 0 && numerator != 0 &&
         (isQuotientHuge(denominator, numerator, width) ||
          isQuotientTiny(denominator, numerator, width));
}

double divisionScale(double value, double denominator, double numerator, FloatWidth width) {
  double up = ldexp(value, limits[width].scale), down = ldexp(value, -limits[width].scale);
  bool isReciprocalTiny = isQuotientTiny(denominator, 1, width);
  if (denominator == 0 || numerator == 0)
    return NAN;
  if (isQuotientHuge(denominator, numerator, width))
    return value == denominator ? up : value;
  if (storedExponent(denominator, width) == 0)
    return up;
  if (isQuotientTiny(denominator, numerator, width)) {
    if (isReciprocalTiny)
      return value == denominator ? down : value;
    return value == numerator ? up : value;
  }
  if (isReciprocalTiny)
    return down;
  return storedExponent(numerator, width) <= limits[width].digits ? up : value;
}

double divisionFma(double a, double b, double c, bool rescales, FloatWidth width) {
  if (!rescales)
    return width == WIDTH_F32 ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c);
  int scale = fabs(c) >= 2 ? limits[width].scale : -limits[width].scale;
  return (double)ldexpl((long double)a * b + c, scale);
}

double divisionFixup(double quotient, double denominator, double numerator, FloatWidth width) {
  double sign = !signbit(denominator) == !signbit(numerator) ? 1 : -1;
  if (!isfinite(denominator) || !isfinite(numerator) || denominator == 0 || numerator == 0)
    return numerator / denominator;
  int lowest = exponentOf(limits[width].smallestNormal) - limits[width].digits - 1;
  if (width != WIDTH_F16 && exponentOf(numerator) - exponentOf(denominator) < lowest)
    return sign * 0;
  return sign * (isfinite(quotient) ? fabs(quotient) : INFINITY);
}
