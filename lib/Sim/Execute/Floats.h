// Floating-point formats, and the operations in which the hardware differs from C's library. Most
// are free of branches and calls, so that loops over lanes vectorise.
#ifndef ATTN_SIM_EXECUTE_FLOATS_H
#define ATTN_SIM_EXECUTE_FLOATS_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/// Inlined even into a function that is compiled for another instruction set.
#define LANE_INLINE static inline __attribute__((always_inline))

typedef union Float32 {
  float value;
  uint32_t bits;
} Float32;

typedef union Float64 {
  double value;
  uint64_t bits;
} Float64;

LANE_INLINE uint32_t floatBits(float value) { return (Float32){.value = value}.bits; }
LANE_INLINE float asFloat(uint32_t bits) { return (Float32){.bits = bits}.value; }
LANE_INLINE uint64_t doubleBits(double value) { return (Float64){.value = value}.bits; }
LANE_INLINE double asDouble(uint64_t bits) { return (Float64){.bits = bits}.value; }

/// Of the low 16 bits.
LANE_INLINE float halfToFloat(uint32_t bits) {
  uint32_t magnitude = (bits & 0x7fff) << 13, exponent = bits & 0x7c00;
  uint32_t normal = magnitude + (exponent == 0x7c00 ? 224U << 23 : 112U << 23);
  uint32_t subnormal = floatBits(asFloat(magnitude + (113U << 23)) - 0x1p-14F);
  return asFloat((exponent ? normal : subnormal) | (bits & 0x8000) << 16);
}

LANE_INLINE uint32_t floatToHalf(float value) {
  uint32_t magnitude = floatBits(value) & 0x7fffffff;
  uint32_t normal = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // Beside 0.5, a float's last place is a subnormal half's.
  uint32_t subnormal = floatBits(asFloat(magnitude) + 0.5F) - floatBits(0.5F);
  uint32_t half = magnitude < 113U << 23 ? subnormal : normal;
  half = magnitude >= 143U << 23 ? 0x7c00 : half;
  half = magnitude > 0x7f800000 ? 0x7e00 | (magnitude >> 13 & 0x1ff) : half;
  return half | (floatBits(value) >> 16 & 0x8000);
}

LANE_INLINE uint32_t truncateToHalf(float value) {
  uint32_t nearest = floatToHalf(value);
  return nearest - (fabsf(halfToFloat(nearest)) > fabsf(value));
}

LANE_INLINE float bfloatToFloat(uint32_t bits) { return asFloat(bits << 16); }

LANE_INLINE uint32_t floatToBfloat(float value) {
  uint32_t bits = floatBits(value);
  return isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/// Rounds to odd, after which a second rounding to a narrower type gives what one alone would.
LANE_INLINE float narrowToOdd(double value) {
  float nearest = (float)value;
  uint32_t truncated = floatBits(nearest) - (fabs((double)nearest) > fabs(value));
  return islessgreater(nearest, value) ? asFloat(truncated | 1) : nearest;
}

/// E4M3 (fp8) and E5M2 (bf8) are told apart by their mantissa bits.
enum { FP8_MANTISSA = 3, BF8_MANTISSA = 2 };

LANE_INLINE float byteToFloat(uint32_t bits, int mantissaBits, uint32_t isFnuz) {
  uint32_t magnitude = bits & 0x7f, bias = (1U << (6 - mantissaBits)) - 1 + isFnuz;
  float normal = asFloat((magnitude << (23 - mantissaBits)) + ((127 - bias) << 23));
  float subnormal = (float)(int32_t)magnitude * asFloat((128 - bias - mantissaBits) << 23);
  float value = magnitude >> mantissaBits ? normal : subnormal;
  uint32_t infinity = mantissaBits == FP8_MANTISSA ? 0x7f : 0x7c; // E4M3 has a NaN in its place.
  float special = magnitude == 0x7c ? INFINITY : NAN;
  uint32_t isSpecial = (isFnuz & ((bits & 0xff) == 0x80)) | (~isFnuz & (magnitude >= infinity));
  return asFloat(floatBits(isSpecial ? special : value) | (bits & 0x80) << 24);
}

/// What is too large becomes an infinity, or a NaN where the format has none.
uint32_t floatToByte(float value, int mantissaBits, bool isFnuz);

/// The power of two that the scalef32 conversions take from their scale: its exponent alone.
LANE_INLINE float scaleOf(float scale) {
  uint32_t exponent = floatBits(scale) & 0x7f800000;
  return exponent == 0x7f800000 ? NAN : asFloat(exponent ? exponent : 1U << 22);
}

LANE_INLINE uint32_t flushBits(uint32_t bits) {
  return bits & 0x7f800000 ? bits : bits & 0x80000000;
}
LANE_INLINE float flush(float value) { return asFloat(flushBits(floatBits(value))); }

// These order -0 below +0. The first two ignore a NaN, and the others return it.
LANE_INLINE float maxNumber(float a, float b) {
  float larger = a > b || isnan(b) ? a : b;
  return a == b ? asFloat(floatBits(a) & floatBits(b)) : larger;
}
LANE_INLINE float minNumber(float a, float b) {
  float smaller = a < b || isnan(b) ? a : b;
  return a == b ? asFloat(floatBits(a) | floatBits(b)) : smaller;
}
LANE_INLINE float maxOrNan(float a, float b) { return isunordered(a, b) ? NAN : maxNumber(a, b); }
LANE_INLINE float minOrNan(float a, float b) { return isunordered(a, b) ? NAN : minNumber(a, b); }

LANE_INLINE float median(float a, float b, float c) {
  float middle = maxNumber(minNumber(a, b), minNumber(maxNumber(a, b), c));
  return isunordered(a, b) || isnan(c) ? minNumber(minNumber(a, b), c) : middle;
}

/// 2^x, in double and so within a unit in the last place, as the hardware's is.
LANE_INLINE float powerOfTwo(float x) {
  double clamped = x < -200 ? -200 : (x > 200 ? 200 : x);
  double shifted = clamped + 0x1.8p52; // Its low bits are now the nearest integer.
  double t = (clamped - (shifted - 0x1.8p52)) * 0.6931471805599453;
  double tail = 1. / 120 + t * (1. / 720 + t * (1. / 5040 + t * (1. / 40320 + t * (1. / 362880))));
  double series = 1 + t * (1 + t * (1. / 2 + t * (1. / 6 + t * (1. / 24 + t * tail))));
  return (float)(series * asDouble((doubleBits(shifted) + 1023) << 52));
}

/// Converts with truncation and saturation. A NaN gives 0.
LANE_INLINE int64_t toInteger(double value, double lowest, double highest) {
  return isnan(value) ? 0
                      : (int64_t)(value < lowest ? lowest : (value > highest ? highest : value));
}

typedef enum FloatWidth { WIDTH_F16, WIDTH_F32, WIDTH_F64 } FloatWidth;

/// The bit of v_cmp_class's mask that describes `value`.
uint32_t classBit(double value, bool isQuiet, FloatWidth width);

double fractionOf(double value, FloatWidth width);
double mantissaOf(double value);
int exponentOf(double value);

// The steps of a correctly rounded division.
double divisionScale(double value, double denominator, double numerator, FloatWidth width);
bool divisionRescales(double denominator, double numerator, FloatWidth width);
double divisionFma(double a, double b, double c, bool rescales, FloatWidth width);
double divisionFixup(double quotient, double denominator, double numerator, FloatWidth width);

#endif
