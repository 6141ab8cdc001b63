// Integer operations that scalar and vector instructions share.
#ifndef ATTN_SIM_EXECUTE_INTEGERS_H
#define ATTN_SIM_EXECUTE_INTEGERS_H

#include "Sim/Execute/Floats.h"

/// A comparison holds for a set of these.
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

#define RELATION(a, b) ((a) < (b) ? LESS : (a) == (b) ? EQUAL : (a) > (b) ? GREATER : UNORDERED)
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define MIDDLE(a, b, c) LARGER(SMALLER(a, b), SMALLER(LARGER(a, b), c))

/// Parses the `lt_f32` of a comparison's mnemonic. Returns its type's name, or null.
const char *parseRelation(const char *text, uint32_t *relations);

LANE_INLINE int64_t saturate(int64_t value, int64_t lowest, int64_t highest) {
  return MIDDLE(value, lowest, highest);
}

LANE_INLINE uint64_t lowBits(uint64_t count) { return count >= 64 ? ~0ULL : (1ULL << count) - 1; }

LANE_INLINE int64_t signExtend(uint64_t value, uint64_t width) {
  if (width == 0 || width >= 64)
    return width ? (int64_t)value : 0;
  return (int64_t)(value << (64 - width)) >> (64 - width);
}

LANE_INLINE int32_t signed24(uint32_t value) { return (int32_t)(value << 8) >> 8; }
LANE_INLINE uint32_t unsigned24(uint32_t value) { return value & 0xffffff; }
LANE_INLINE uint32_t packHalves(uint32_t low, uint32_t high) { return (low & 0xffff) | high << 16; }
LANE_INLINE uint64_t packWords(uint32_t low, uint32_t high) { return low | (uint64_t)high << 32; }

// These give -1 if no bit is set.
LANE_INLINE int trailingZeros(uint64_t value) { return value ? __builtin_ctzll(value) : -1; }
LANE_INLINE int leadingZeros(uint64_t value, int bits) {
  return value ? __builtin_clzll(value) - (64 - bits) : -1;
}
LANE_INLINE int leadingSigns(int64_t value, int bits) {
  return leadingZeros((uint64_t)(value < 0 ? ~value : value), bits);
}

LANE_INLINE uint32_t reverseBits(uint32_t value) {
  value = (value & 0x55555555) << 1 | (value >> 1 & 0x55555555);
  value = (value & 0x33333333) << 2 | (value >> 2 & 0x33333333);
  return __builtin_bswap32((value & 0x0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f));
}

#endif
