// Small integer helpers.
#ifndef ATTN_SUPPORT_NUMBERS_H
#define ATTN_SUPPORT_NUMBERS_H

#include <stdbool.h>
#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define KIB(count) ((count) * 1024)

static inline int64_t minOf(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t maxOf(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t roundUp(int64_t a, int64_t multiple) {
  return ceilDiv(a, multiple) * multiple;
}
static inline bool isPowerOfTwo(int64_t a) { return a > 0 && (a & (a - 1)) == 0; }

/// The smallest n with 2^n >= a.
static inline int log2Ceil(int64_t a) { return a <= 1 ? 0 : 64 - __builtin_clzll((uint64_t)a - 1); }
static inline int64_t powerOfTwoCeil(int64_t a) { return (int64_t)1 << log2Ceil(a); }

/// The largest power of two, at most `limit`, that divides `a`.
static inline int64_t powerOfTwoFactor(int64_t a, int64_t limit) {
  return a == 0 ? limit : minOf(a & -a, limit);
}

static inline int64_t greatestCommonDivisor(int64_t a, int64_t b) {
  return b ? greatestCommonDivisor(b, a % b) : maxOf(a, -a);
}

#endif
