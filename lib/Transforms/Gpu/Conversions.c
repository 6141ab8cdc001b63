#include "Transforms/Gpu/Conversions.h"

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

/// The same for a word of f8E4M3FN, on two halves at a time: LLVM would take vectors of bytes
/// apart.
static MlirValue decodeWord(Frame *frame, MlirValue word) {
  static const unsigned toHighBytes[] = {0x1404, 0x3424};
  Builder *b = &frame->b;
  MlirValue pairs[2];
  for (int i = 0; i < 2; i++) {
    MlirValue high =
        frame->lowering->instructions->pickBytes(b, word, constI32(b, 0), toHighBytes[i]);
    MlirValue magnitude = andBy(b, shiftRight(b, high, 1), 0x3f803f80);
    MlirValue bits = ori(b, magnitude, andBy(b, high, (int32_t)0x80008000));
    bits = ori(b, bits, andBy(b, addBy(b, magnitude, 0x00800080), 0x40004000));
    pairs[i] = scaleBy(b, reinterpret(b, bits, packType(mlirF16TypeGet(b->context), 2)), 256);
  }
  return joinPacks(b, pairs, 2);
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

/// f32 to f16 or bf16, towards zero: one instruction for two.
static MlirValue cutOff(Frame *frame, MlirValue floats, MlirType type) {
  const Instructions *instructions = frame->lowering->instructions;
  Builder *b = &frame->b;
  int count = packLength(floats);
  int wordCount = (int)ceilDiv(count, 2);
  MlirValue words[MAX_PACK];
  for (int i = 0; i < wordCount; i++) {
    MlirValue pair[2];
    for (int half = 0; half < 2; half++) {
      pair[half] = unpack(b, floats, (2 * i + half) % count);
      pair[half] = mlirTypeIsABF16(type) ? bitcast(b, pair[half], intType(b, 32)) : pair[half];
    }
    words[i] = mlirTypeIsABF16(type) ? instructions->pickBytes(b, pair[0], pair[1], 0x7632)
                                     : asWords(b, instructions->cutOffToF16(b, pair[0], pair[1]));
  }
  return slicePack(b, reinterpret(b, packOf(b, words, wordCount), packType(type, 2 * wordCount)), 0,
                   count);
}

/// Every wider type holds every fp8 value, so there is nothing to round.
static MlirValue convertExactly(Frame *frame, MlirValue pack, MlirType to) {
  if (bitsOf(to) != 16 || mlirTypeEqual(elementTypeOf(pack), to))
    return castFloat(&frame->b, pack, to);
  return cutOff(frame, castFloat(&frame->b, pack, f32Type(&frame->b)), to);
}

static MlirValue widenFp8(Frame *frame, MlirValue bytes, Operand format, MlirType to) {
  const Lowering *lowering = frame->lowering;
  Builder *b = &frame->b;
  int words = packLength(bytes) / FP8_PER_WORD;
  bool isNative = format == lowering->chip->fp8;
  if (words == 0 || (!isNative && format != OPERAND_FP8))
    return convertExactly(frame, decodeFp8(b, bytes, format), to);
  MlirValue parts[MAX_PACK];
  for (int i = 0; i < words; i++) {
    MlirValue word = unpack(b, asWords(b, bytes), i);
    parts[i] = isNative ? lowering->instructions->widenFp8(b, word) : decodeWord(frame, word);
    parts[i] = convertExactly(frame, parts[i], to);
  }
  return joinPacks(b, parts, words);
}

MlirValue convertFloats(Frame *frame, MlirOperation cast, MlirValue pack) {
  Lowering *lowering = frame->lowering;
  Builder *b = &frame->b;
  MlirType from = elementTypeOf(operandOf(cast, 0));
  MlirType to = elementTypeOf(resultOf(cast, 0));
  if (isFp8(from) && operandOfType(from) != OPERAND_NONE)
    return widenFp8(frame, pack, operandOfType(from), to);
  if (isFp8(to) && operandOfType(to) == lowering->chip->fp8 &&
      lowering->chip->fp8 != OPERAND_NONE && lowering->instructions->narrowToFp8)
    return narrowToFp8(frame, castFloat(b, pack, f32Type(b)));
  if (isFp8(from) || isFp8(to)) {
    refuse(lowering, cast, "cannot convert %s to %s on %s", typeText(b->arena, from),
           typeText(b->arena, to), lowering->chip->name);
    return constZero(b, packType(laneType(b, to), packLength(pack)));
  }
  if (roundsTowardZero(cast) && mlirTypeIsAF32(from) && bitsOf(to) == 16)
    return cutOff(frame, pack, to);
  return castFloat(b, pack, to);
}
