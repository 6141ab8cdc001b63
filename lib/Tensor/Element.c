#include "Tensor/Element.h"

#include <math.h>
#include <string.h>

typedef struct Format {
  const char *name;
  int bytes;
  int fractionBits, minExponent; ///< Of floats. `minExponent` is that of the smallest normal.
  /// Of floats narrower than f32, as bit patterns without the sign.
  unsigned largest, overflow, nan;
  int64_t low, high; ///< Of integers.
} Format;

#define SMALL_FLOAT(fraction, exponent, largestCode, overflowCode, nanCode)                        \
  .fractionBits = (fraction), .minExponent = (exponent), .largest = (largestCode),                 \
  .overflow = (overflowCode), .nan = (nanCode)

static const Format formats[ATTN_TYPE_COUNT] = {
    [ATTN_F16] = {"f16", 2, SMALL_FLOAT(10, -14, 0x7bff, 0x7c00, 0x7e00)},
    [ATTN_BF16] = {"bf16", 2, SMALL_FLOAT(7, -126, 0x7f7f, 0x7f80, 0x7fc0)},
    [ATTN_F32] = {"f32", 4, .fractionBits = 23, .minExponent = -126},
    [ATTN_F64] = {"f64", 8, .fractionBits = 52, .minExponent = -1022},
    [ATTN_F8E4M3FN] = {"f8E4M3FN", 1, SMALL_FLOAT(3, -6, 0x7e, 0x7f, 0x7f)},
    [ATTN_F8E4M3FNUZ] = {"f8E4M3FNUZ", 1, SMALL_FLOAT(3, -7, 0x7f, 0x80, 0x80)},
    [ATTN_F8E5M2] = {"f8E5M2", 1, SMALL_FLOAT(2, -14, 0x7b, 0x7c, 0x7e)},
    [ATTN_I1] = {"i1", 1, .low = 0, .high = 1},
    [ATTN_I8] = {"i8", 1, .low = INT8_MIN, .high = INT8_MAX},
    [ATTN_I16] = {"i16", 2, .low = INT16_MIN, .high = INT16_MAX},
    [ATTN_I32] = {"i32", 4, .low = INT32_MIN, .high = INT32_MAX},
    [ATTN_I64] = {"i64", 8, .low = INT64_MIN, .high = INT64_MAX},
    [ATTN_U8] = {"ui8", 1, .low = 0, .high = UINT8_MAX},
    [ATTN_U16] = {"ui16", 2, .low = 0, .high = UINT16_MAX},
    [ATTN_U32] = {"ui32", 4, .low = 0, .high = UINT32_MAX},
    [ATTN_U64] = {"ui64", 8, .low = 0, .high = INT64_MAX},
};

const char *elementName(ElementType type) { return formats[type].name; }
int elementBytes(ElementType type) { return formats[type].bytes; }
bool isFloatElement(ElementType type) { return formats[type].fractionBits > 0; }

bool findElementType(const char *name, ElementType *type) {
  for (int n = 0; n < ATTN_TYPE_COUNT; ++n)
    if (strcmp(name, formats[n].name) == 0) {
      *type = (ElementType)n;
      return true;
    }
  return false;
}

/// An element's bytes, which in a file need not be aligned.
typedef union Bits {
  uint8_t u8;
  uint16_t u16;
  uint32_t u32;
  uint64_t u64;
  float f32;
  double f64;
} Bits;

// Copies of a constant size compile to one move each.
static uint64_t loadBits(int bytes, const void *address) {
  Bits bits;
  switch (bytes) {
  case 1:
    return *(const uint8_t *)address;
  case 2:
    memcpy(&bits, address, 2);
    return bits.u16;
  case 4:
    memcpy(&bits, address, 4);
    return bits.u32;
  default:
    memcpy(&bits, address, 8);
    return bits.u64;
  }
}

static void storeBits(int bytes, void *address, uint64_t value) {
  if (bytes == 1)
    *(uint8_t *)address = (uint8_t)value;
  else if (bytes == 2)
    memcpy(address, &(uint16_t){(uint16_t)value}, 2);
  else if (bytes == 4)
    memcpy(address, &(uint32_t){(uint32_t)value}, 4);
  else
    memcpy(address, &value, 8);
}

static double powerOfTwo(int exponent) {
  return (Bits){.u64 = (uint64_t)(exponent + 1023) << 52}.f64;
}

/// The exponent that the format would give `value`: subnormals share the smallest.
static int exponentIn(const Format *format, double value) {
  int exponent = (int)((Bits){.f64 = value}.u64 >> 52 & 0x7ff) - 1023;
  return exponent > format->minExponent ? exponent : format->minExponent;
}

static unsigned signBit(const Format *format) { return 1U << (8 * format->bytes - 1); }

static double decodeSmallFloat(const Format *format, unsigned bits) {
  unsigned code = bits & ~signBit(format);
  if (bits == format->nan)
    return NAN;
  double magnitude = code == format->overflow && code != format->nan ? INFINITY : NAN;
  if (code <= format->largest) {
    unsigned field = code >> format->fractionBits, steps = field ? field - 1 : 0;
    magnitude = (code - (steps << format->fractionBits)) *
                powerOfTwo((int)steps + format->minExponent - format->fractionBits);
  }
  return bits & signBit(format) ? -magnitude : magnitude;
}

static unsigned encodeSmallFloat(const Format *format, double value) {
  if (isnan(value))
    return format->nan;
  double magnitude = fabs(value) < 0x1p200 ? fabs(value) : 0x1p200;
  int exponent = exponentIn(format, magnitude);
  // Adding 2^52 rounds to an integer. A carry out of the fraction lands in the exponent's field.
  double units = magnitude * powerOfTwo(format->fractionBits - exponent) + 0x1p52;
  unsigned code = ((unsigned)(exponent - format->minExponent) << format->fractionBits) +
                  (unsigned)(Bits){.f64 = units}.u64;
  if (code > format->largest)
    code = format->overflow;
  unsigned bits = code | (signbit(value) ? signBit(format) : 0);
  // FNUZ spends the pattern of -0 on its NaN.
  return code == 0 && bits == format->nan ? 0 : bits;
}

double loadElement(ElementType type, const void *address) {
  if (!isFloatElement(type))
    return (double)loadInteger(type, address);
  uint64_t bits = loadBits(formats[type].bytes, address);
  if (type == ATTN_F64)
    return (Bits){.u64 = bits}.f64;
  if (type == ATTN_F32)
    return (Bits){.u32 = (uint32_t)bits}.f32;
  return decodeSmallFloat(&formats[type], (unsigned)bits);
}

void storeElement(ElementType type, void *address, double value) {
  if (!isFloatElement(type))
    storeInteger(type, address, (int64_t)value);
  else if (type == ATTN_F64)
    memcpy(address, &value, 8);
  else if (type == ATTN_F32)
    memcpy(address, &(float){(float)value}, 4);
  else
    storeBits(formats[type].bytes, address, encodeSmallFloat(&formats[type], value));
}

int64_t loadInteger(ElementType type, const void *address) {
  const Format *format = &formats[type];
  uint64_t bits = loadBits(format->bytes, address);
  if (format->low == 0)
    return bits > (uint64_t)format->high ? format->high : (int64_t)bits;
  int unused = 64 - 8 * format->bytes;
  return (int64_t)(bits << unused) >> unused;
}

void storeInteger(ElementType type, void *address, int64_t value) {
  storeBits(formats[type].bytes, address, type == ATTN_I1 ? value != 0 : (uint64_t)value);
}

bool integerFits(ElementType type, int64_t value) {
  return formats[type].low <= value && value <= formats[type].high;
}

double roundToElement(ElementType type, double value) {
  Bits bits = {.u64 = 0};
  storeElement(type, &bits, value);
  return loadElement(type, &bits);
}

double largestElement(ElementType type) {
  const Format *format = &formats[type];
  return isFloatElement(type) ? decodeSmallFloat(format, format->largest) : (double)format->high;
}

double unitInLastPlace(ElementType type, double value) {
  return ldexp(1, exponentIn(&formats[type], value) - formats[type].fractionBits);
}
