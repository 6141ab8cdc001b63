#include "Transforms/Gpu/Conversions.h"

#include "Transforms/Blockwise/Tiles.h"

enum { FP8_PER_WORD = 4 };

/// An fp8's bits, moved into an f16's fields, are its value times a power of two: denormals too.
static MlirValue decodeFp8(Builder *b, MlirValue bytes, Operand format) {
  MlirType half = mlirF16TypeGet(b->context);
  MlirValue high = shiftLeft(b, zeroExtend(b, bytes, intType(b, 16)), 8);
  MlirValue one = constInt(b, typeOf(high), 1);
  MlirValue bits = andBy(b, build(b, "arith.shrsi", typeOf(high), VALUES(high, one)), 0xbf80);
  if (format == OPERAND_FP8) {
    // Only the NaN, whose magnitude is all ones, carries into the exponent's top bit.
    bits = ori(b, bits, andBy(b, addBy(b, bits, 0x80), 0x4000));
    return scaleBy(b, bitcast(b, bits, half), 256);
  }
  // Here the NaN is the code of -0: the one value that stays negative when it is negated.
  MlirValue nanSign = andi(b, high, subi(b, constZero(b, typeOf(high)), high));
  MlirValue fifteen = constInt(b, typeOf(high), 15);
  bits = ori(b, bits, build(b, "arith.shrsi", typeOf(high), VALUES(nanSign, fifteen)));
  return scaleBy(b, bitcast(b, bits, half), 128);
}

static MlirValue widenFp8(Frame *frame, MlirValue bytes, Operand format) {
  const Lowering *lowering = frame->lowering;
  Builder *b = &frame->b;
  int words = packLength(bytes) / FP8_PER_WORD;
  if (format != lowering->chip->fp8 || words == 0)
    return decodeFp8(b, bytes, format);
  MlirValue halves[MAX_PACK];
  for (int i = 0; i < words; i++)
    halves[i] = lowering->instructions->widenFp8(b, unpack(b, asWords(b, bytes), i));
  return joinPacks(b, halves, words);
}

static MlirValue narrowToFp8(Frame *frame, MlirValue floats) {
  Builder *b = &frame->b;
  int count = packLength(floats);
  int wordCount = (int)ceilDiv(count, FP8_PER_WORD);
  MlirValue elements[MAX_PACK];
  MlirValue words[MAX_PACK];
  for (int i = 0; i < wordCount * FP8_PER_WORD; i++)
    elements[i] = unpack(b, floats, i % count);
  for (int i = 0; i < wordCount; i++)
    words[i] = frame->lowering->instructions->narrowToFp8(b, &elements[(size_t)i * FP8_PER_WORD]);
  MlirType bytes = packType(intType(b, 8), wordCount * FP8_PER_WORD);
  return slicePack(b, reinterpret(b, packOf(b, words, wordCount), bytes), 0, count);
}

/// The upper halves of f32s, after adding `rounding` to their bits: an add and half a permute each,
/// where rounding to even and keeping NaNs would take five instructions.
static MlirValue upperHalves(Builder *b, MlirValue floats, int rounding) {
  MlirValue halves[MAX_PACK];
  int count = packLength(floats);
  for (int i = 0; i < count; i++) {
    MlirValue bits = addBy(b, bitcast(b, unpack(b, floats, i), intType(b, 32)), rounding);
    halves[i] = castInt(b, shiftRight(b, bits, 16), intType(b, 16));
  }
  return bitcast(b, packOf(b, halves, count), mlirBF16TypeGet(b->context));
}

MlirValue convertFloats(Frame *frame, MlirOperation cast, MlirValue pack) {
  Lowering *lowering = frame->lowering;
  Builder *b = &frame->b;
  MlirType from = elementTypeOf(operandOf(cast, 0));
  MlirType to = elementTypeOf(resultOf(cast, 0));
  bool needsSoftwareBf16 = mlirTypeIsABF16(to) && !lowering->chip->hasBf16Conversion;
  if (isFp8(from) && operandOfType(from) != OPERAND_NONE) {
    MlirValue halves = widenFp8(frame, pack, operandOfType(from));
    return needsSoftwareBf16 ? upperHalves(b, castFloat(b, halves, f32Type(b)), 0)
                             : castFloat(b, halves, to);
  }
  if (isFp8(to) && operandOfType(to) == lowering->chip->fp8 &&
      lowering->chip->fp8 != OPERAND_NONE && lowering->instructions->narrowToFp8)
    return narrowToFp8(frame, castFloat(b, pack, f32Type(b)));
  if (isFp8(from) || isFp8(to)) {
    refuse(lowering, cast, "cannot convert %s to %s on %s", typeText(b->arena, from),
           typeText(b->arena, to), lowering->chip->name);
    return constZero(b, packType(laneType(b, to), packLength(pack)));
  }
  if (needsSoftwareBf16 && mlirTypeIsAF32(from) && hasAttribute(cast, LOOSE_ROUNDING_ATTRIBUTE))
    return upperHalves(b, pack, 0x8000);
  return castFloat(b, pack, to);
}
