#include "Transforms/Distribute/FloatCasts.h"

#include "Transforms/SmallFloats.h"

enum { FP8_PER_WORD = 4 };

/// An fp8's bits, moved into an f16's fields, are its value times a power of two: denormals too.
/// Each 16 bits of `halves`, which are i16s or one i32, have an f8E4M3FN in their high byte.
static MlirValue decodeE4M3FN(Builder *b, MlirValue halves) {
  int count = bitsOf(elementTypeOf(halves)) / 16;
  int64_t each = count == 2 ? 0x10001 : 1;
  MlirValue magnitude = andBy(b, shiftRight(b, halves, 1), 0x3f80 * each);
  MlirValue bits = ori(b, magnitude, andBy(b, halves, (int32_t)(0x8000 * each)));
  // Only the NaN, whose magnitude is all ones, carries into the exponent's top bit.
  bits = ori(b, bits, andBy(b, addBy(b, magnitude, 0x80 * each), 0x4000 * each));
  MlirType type = laneVectorType(mlirF16TypeGet(b->context), count * vectorLength(halves));
  return scaleBy(b, reinterpret(b, bits, type), 256);
}

/// Here the NaN is the code of -0: the one value that stays negative when it is negated.
static MlirValue decodeE4M3FNUZ(Builder *b, MlirValue halves) {
  MlirType type = typeOf(halves);
  MlirValue one = constInt(b, type, 1);
  MlirValue bits = andBy(b, build(b, "arith.shrsi", type, VALUES(halves, one)), 0xbf80);
  MlirValue nanSign = andi(b, halves, subi(b, constZero(b, type), halves));
  MlirValue fifteen = constInt(b, type, 15);
  bits = ori(b, bits, build(b, "arith.shrsi", type, VALUES(nanSign, fifteen)));
  return scaleBy(b, bitcast(b, bits, mlirF16TypeGet(b->context)), 128);
}

static MlirValue decodeFp8(Builder *b, MlirValue bytes, Operand format) {
  MlirValue halves = shiftLeft(b, zeroExtend(b, bytes, intType(b, 16)), 8);
  return format == OPERAND_FP8 ? decodeE4M3FN(b, halves) : decodeE4M3FNUZ(b, halves);
}

/// Two halves at a time: LLVM would take vectors of bytes apart.
static MlirValue decodeWord(Scope *scope, MlirValue word) {
  static const unsigned toHighBytes[] = {0x1404, 0x3424};
  Builder *b = &scope->b;
  MlirValue pairs[2];
  for (int i = 0; i < 2; i++)
    pairs[i] = decodeE4M3FN(
        b, scope->lowering->instructions->pickBytes(b, word, constI32(b, 0), toHighBytes[i]));
  return concatVectors(b, pairs, 2);
}

static MlirValue narrowToFp8(Scope *scope, MlirValue floats) {
  Builder *b = &scope->b;
  int count = vectorLength(floats);
  int wordCount = (int)ceilDiv(count, FP8_PER_WORD);
  MlirValue elements[MAX_VECTOR];
  MlirValue words[MAX_VECTOR];
  for (int i = 0; i < wordCount * FP8_PER_WORD; i++)
    elements[i] = extractElement(b, floats, i % count);
  for (int i = 0; i < wordCount; i++)
    words[i] = scope->lowering->instructions->narrowToFp8(b, &elements[(size_t)i * FP8_PER_WORD]);
  MlirType bytes = laneVectorType(intType(b, 8), wordCount * FP8_PER_WORD);
  return sliceVector(b, reinterpret(b, fromElements(b, words, wordCount), bytes), 0, count);
}

/// f32 to f16 or bf16, towards zero: one instruction for two.
static MlirValue truncateTowardZero(Scope *scope, MlirValue floats, MlirType type) {
  const Instructions *instructions = scope->lowering->instructions;
  Builder *b = &scope->b;
  int count = vectorLength(floats);
  int wordCount = (int)ceilDiv(count, 2);
  MlirValue words[MAX_VECTOR];
  for (int i = 0; i < wordCount; i++) {
    MlirValue pair[2];
    for (int half = 0; half < 2; half++) {
      pair[half] = extractElement(b, floats, (2 * i + half) % count);
      pair[half] = mlirTypeIsABF16(type) ? bitcast(b, pair[half], intType(b, 32)) : pair[half];
    }
    words[i] = mlirTypeIsABF16(type) ? instructions->pickBytes(b, pair[0], pair[1], 0x7632)
                                     : asWords(b, instructions->truncateToF16(b, pair[0], pair[1]));
  }
  return sliceVector(
      b, reinterpret(b, fromElements(b, words, wordCount), laneVectorType(type, 2 * wordCount)), 0,
      count);
}

/// Every wider type holds every fp8 value, so there is nothing to round.
static MlirValue convertExactly(Scope *scope, MlirValue vector, MlirType to) {
  if (bitsOf(to) != 16 || mlirTypeEqual(elementTypeOf(vector), to))
    return castFloat(&scope->b, vector, to);
  return truncateTowardZero(scope, castFloat(&scope->b, vector, f32Type(&scope->b)), to);
}

static MlirValue widenFp8(Scope *scope, MlirValue bytes, Operand format, MlirType to) {
  const Lowering *lowering = scope->lowering;
  Builder *b = &scope->b;
  int words = vectorLength(bytes) / FP8_PER_WORD;
  bool isNative = format == lowering->chip->fp8;
  if (words == 0 || (!isNative && format != OPERAND_FP8))
    return convertExactly(scope, decodeFp8(b, bytes, format), to);
  MlirValue parts[MAX_VECTOR];
  for (int i = 0; i < words; i++) {
    MlirValue word = extractElement(b, asWords(b, bytes), i);
    parts[i] = isNative ? lowering->instructions->widenFp8(b, word) : decodeWord(scope, word);
    parts[i] = convertExactly(scope, parts[i], to);
  }
  return concatVectors(b, parts, words);
}

/// A word's bytes as four f16, whose other bytes come from `filler`.
static MlirValue spreadBytes(Scope *scope, MlirValue word, int32_t filler, bool areHigh) {
  static const unsigned choices[2][2] = {{0x4140, 0x4342}, {0x1404, 0x3424}};
  Builder *b = &scope->b;
  MlirValue pairs[2];
  for (int i = 0; i < 2; i++) {
    pairs[i] =
        scope->lowering->instructions->pickBytes(b, word, constI32(b, filler), choices[areHigh][i]);
    pairs[i] = reinterpret(b, pairs[i], laneVectorType(mlirF16TypeGet(b->context), 2));
  }
  return concatVectors(b, pairs, 2);
}

/// An f8E5M2 is the high byte of an f16.
static MlirValue widenE5M2(Scope *scope, MlirValue bytes, MlirType to) {
  Builder *b = &scope->b;
  int words = vectorLength(bytes) / FP8_PER_WORD;
  if (words == 0) {
    MlirValue halves = shiftLeft(b, zeroExtend(b, bytes, intType(b, 16)), 8);
    return convertExactly(scope, bitcast(b, halves, mlirF16TypeGet(b->context)), to);
  }
  MlirValue parts[MAX_VECTOR];
  for (int i = 0; i < words; i++) {
    MlirValue word = extractElement(b, asWords(b, bytes), i);
    parts[i] = convertExactly(scope, spreadBytes(scope, word, 0, true), to);
  }
  return concatVectors(b, parts, words);
}

/// The f16 whose bytes are 0x64 and `x + 128` is `1152 + x`.
MlirValue widenI8(Scope *scope, MlirValue bytes, MlirType to) {
  Builder *b = &scope->b;
  if (mlirTypeIsABF16(to))
    return convertExactly(scope, elementwise(b, "arith.sitofp", f32Type(b), VALUES(bytes)), to);
  int words = vectorLength(bytes) / FP8_PER_WORD;
  MlirValue parts[MAX_VECTOR];
  for (int i = 0; i < words; i++) {
    MlirValue word = xorBy(b, extractElement(b, asWords(b, bytes), i), (int32_t)0x80808080);
    MlirValue biased = spreadBytes(scope, word, 0x64, false);
    parts[i] = subf(b, biased, constFloat(b, typeOf(biased), 1152));
  }
  return concatVectors(b, parts, words);
}

MlirValue convertFloats(Scope *scope, MlirOperation cast, MlirValue vector) {
  Lowering *lowering = scope->lowering;
  Builder *b = &scope->b;
  MlirType from = elementTypeOf(operandOf(cast, 0));
  MlirType to = elementTypeOf(resultOf(cast, 0));
  if (isFp8(from) && operandOfType(from) != OPERAND_NONE)
    return widenFp8(scope, vector, operandOfType(from), to);
  if (mlirTypeIsAFloat8E5M2(from))
    return widenE5M2(scope, vector, to);
  if (isFp8(to) && operandOfType(to) == lowering->chip->fp8 &&
      lowering->chip->fp8 != OPERAND_NONE && lowering->instructions->narrowToFp8)
    return narrowToFp8(scope, castFloat(b, vector, f32Type(b)));
  if (isFp8(to) && isSmallFloat(to) && bitsOf(from) > 8 && bitsOf(from) <= 32 &&
      !roundsTowardZero(cast))
    return bitcast(b, encodeSmallFloat(b, castFloat(b, vector, f32Type(b)), to), intType(b, 8));
  if (isFp8(from) || isFp8(to)) {
    refuse(lowering, cast, "cannot convert %s to %s on %s", typeText(b->arena, from),
           typeText(b->arena, to), lowering->chip->name);
    return constZero(b, laneVectorType(laneType(b, to), vectorLength(vector)));
  }
  if (roundsTowardZero(cast) && mlirTypeIsAF32(from) && bitsOf(to) == 16)
    return truncateTowardZero(scope, vector, to);
  return castFloat(b, vector, to);
}
