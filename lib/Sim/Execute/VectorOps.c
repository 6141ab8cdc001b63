// Expands VectorOps.def twice: into one loop over lanes for each row, and into the table of rows.
#include "Sim/Execute/Integers.h"
#include "Sim/Execute/Vector.h"

LANE_INLINE uint32_t selectBits(uint32_t mask, uint32_t set, uint32_t clear) {
  return (mask & set) | (~mask & clear);
}

LANE_INLINE uint32_t lookUpBit(uint32_t index, uint32_t table) {
  return selectBits(index, -(table >> 1 & 1), -(table & 1));
}

LANE_INLINE uint32_t lookUpBits(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  return selectBits(a, selectBits(b, lookUpBit(c, table >> 6), lookUpBit(c, table >> 4)),
                    selectBits(b, lookUpBit(c, table >> 2), lookUpBit(c, table)));
}

/// Selectors 0 to 7 are bytes, 8 to 11 the signs of halves, 12 is 0x00, and the rest are 0xff.
LANE_INLINE uint32_t pickByte(uint32_t high, uint32_t low, uint32_t selector) {
  uint32_t byte = (selector & 4 ? high : low) >> 8 * (selector & 3);
  uint32_t sign = (selector & 2 ? high : low) >> (15 + 16 * (selector & 1)) & 1;
  uint32_t isSet = selector < 12 ? sign : selector > 12;
  return (selector < 8 ? byte : -isSet) & 0xff;
}

LANE_INLINE uint32_t permuteBytes(uint32_t high, uint32_t low, uint32_t selectors) {
  return pickByte(high, low, selectors & 0xff) | pickByte(high, low, selectors >> 8 & 0xff) << 8 |
         pickByte(high, low, selectors >> 16 & 0xff) << 16 |
         pickByte(high, low, selectors >> 24) << 24;
}

LANE_INLINE double dotHalves(uint32_t a, uint32_t b) {
  return (double)halfToFloat(a) * halfToFloat(b) +
         (double)halfToFloat(a >> 16) * halfToFloat(b >> 16);
}

LANE_INLINE double dotBfloats(uint32_t a, uint32_t b) {
  return (double)bfloatToFloat(a) * bfloatToFloat(b) +
         (double)bfloatToFloat(a >> 16) * bfloatToFloat(b >> 16);
}

LANE_INLINE uint64_t packFloats(float low, float high) {
  return packWords(floatBits(low), floatBits(high));
}

static uint32_t packBytes(float low, float high, int mantissaBits, bool isFnuz) {
  return floatToByte(low, mantissaBits, isFnuz) | floatToByte(high, mantissaBits, isFnuz) << 8;
}

static double turns(double count) { return 6.283185307179586 * (count - trunc(count)); }

#define FP8(bits) byteToFloat(bits, FP8_MANTISSA, isFnuz)
#define BF8(bits) byteToFloat(bits, BF8_MANTISSA, isFnuz)

// Declares `name` as this lane's value of source `i`.
#define READ_NONE(name, i)
#define READ_U8(name, i) uint32_t name = sources.low[i][lane] & 0xff
#define READ_U16(name, i) uint32_t name = sources.low[i][lane] & 0xffff
#define READ_I16(name, i) int32_t name = (int16_t)sources.low[i][lane]
#define READ_F16(name, i) float name = halfToFloat(sources.low[i][lane])
#define READ_BF16(name, i) float name = bfloatToFloat(sources.low[i][lane])
#define READ_U32(name, i) uint32_t name = sources.low[i][lane]
#define READ_I32(name, i) int32_t name = (int32_t)sources.low[i][lane]
#define READ_F32(name, i) float name = asFloat(sources.low[i][lane])
#define READ_U64(name, i) uint64_t name = packWords(sources.low[i][lane], sources.high[i][lane])
#define READ_I64(name, i)                                                                          \
  int64_t name = (int64_t)packWords(sources.low[i][lane], sources.high[i][lane])
#define READ_F64(name, i)                                                                          \
  double name = asDouble(packWords(sources.low[i][lane], sources.high[i][lane]))
#define READ_F16X2 READ_U32
#define READ_BF16X2 READ_U32
#define READ_MASK READ_U32

#define WRITE_U16(value) WRITE_U32((value) & 0xffff)
#define WRITE_F16(value) WRITE_U32(floatToHalf((float)(value)))
#define WRITE_BF16(value) WRITE_U32(floatToBfloat((float)(value)))
#define WRITE_U32(value) out->low[lane] = (uint32_t)(value)
#define WRITE_F32(value) WRITE_U32(floatBits((float)(value)))
#define WRITE_U64(value)                                                                           \
  uint64_t wide = (value);                                                                         \
  out->low[lane] = (uint32_t)wide;                                                                 \
  out->high[lane] = (uint32_t)(wide >> 32)
#define WRITE_F64(value) WRITE_U64(doubleBits(value))
#define WRITE_MASK(value) WRITE_U32((value) != 0)
#define WRITE_I16 WRITE_U16
#define WRITE_I32 WRITE_U32
#define WRITE_I64 WRITE_U64

#define PASTE(prefix, line) prefix##line
#define FUNCTION_AT(line) PASTE(computeLine, line)
#define OP(names, result, a, b, c, value) ROW(names, 0, result, a, b, c, value, 0)
#define TRANSCENDENTAL(names, type, value)                                                         \
  ROW(names, ROW_TRANSCENDENTAL, type, type, NONE, NONE, value, 0)

#define ROW(names, traits, result, typeA, typeB, typeC, value, flagValue)                          \
  VECTORIZED static void FUNCTION_AT(__LINE__)(const LaneInputs *in, LaneResults *restrict out) {  \
    const LaneInputs sources = *in;                                                                \
    __attribute__((unused)) const uint32_t immediate = in->immediate, isFnuz = in->isFnuz;         \
    for (int lane = 0; lane < 32 * sources.halfWaves; lane++) {                                    \
      READ_##typeA(a, 0);                                                                          \
      READ_##typeB(b, 1);                                                                          \
      READ_##typeC(c, 2);                                                                          \
      WRITE_##result(value);                                                                       \
      if ((traits) & ROW_WRITES_FLAG)                                                              \
        out->flag[lane] = (flagValue);                                                             \
    }                                                                                              \
  }
#include "Sim/Execute/VectorOps.def"
#undef ROW

static const VectorRow rows[] = {
#define ROW(names, traits, result, a, b, c, value, flag)                                           \
  {names, FUNCTION_AT(__LINE__), TYPE_##result, {TYPE_##a, TYPE_##b, TYPE_##c}, traits},
#include "Sim/Execute/VectorOps.def"
};

const VectorRow *findVectorRow(Decoder *decoder, const char *name) {
  return FIND_ROW(decoder, rows, name);
}
