#include "Transforms/Distribute/FloatCasts.h"

#include "Transforms/SmallFloats.h"

enum { FP8_PER_WORD = 4 };

/// An fp8's bits, moved into an f16's fields, are its value times a power of two: denormals too.
/// `halves` are one or two i16s with an E4M3 in their high bytes.
static MlirValue moveIntoF16(Scope *scope, MlirValue halves) {
  Builder *b = &scope->b;
  if (scope->lowering->chip->hasPackedShifts || vectorLength(halves) == 1) {
    MlirValue one = constInt(b, typeOf(halves), 1);
    return andBy(b, build(b, "arith.shrsi", typeOf(halves), VALUES(halves, one)), 0xbf80);
  }
  MlirValue word = asWords(b, halves), signs = andBy(b, word, (int32_t)0x80008000);
  return reinterpret(b, ori(b, signs, andBy(b, shiftRight(b, word, 1), 0x3f803f80)),
                     typeOf(halves));
}

/// Moved, an f8E4M3FN is 1/256 of its value. The NaN is then 1.875 and no number is over 1.75, so
/// times this only the NaN overflows an f16.
static const double overflowingFactor = 34945;

static MlirValue overflowNans(Builder *b, MlirValue moved) {
  return mulAdd(b, moved, constFloat(b, typeOf(moved), overflowingFactor - 1), moved);
}

/// `x * factor`, for a factor under 1, but NaN for an infinity and +0 for -0.
static MlirValue shrinkFinite(Builder *b, MlirValue x, double factor) {
  return mulAdd(b, x, constFloat(b, typeOf(x), factor - 1), x);
}

static MlirValue decodeE4M3FN(Scope *scope, MlirValue halves, bool keepsZerosSign) {
  Builder *b = &scope->b;
  MlirValue moved = bitcast(b, moveIntoF16(scope, halves), mlirF16TypeGet(b->context));
  MlirValue large = overflowNans(b, moved);
  // With this factor the two roundings cancel, for every code.
  if (!keepsZerosSign)
    return shrinkFinite(b, large, 15 * 0x1p-11);
  MlirValue value = scaleBy(b, moved, 256);
  return mulAdd(b, large, constZero(b, typeOf(large)), value);
}

/// Here the NaN is the code of -0: the one value that stays negative when it is negated.
static MlirValue decodeE4M3FNUZ(Scope *scope, MlirValue halves) {
  Builder *b = &scope->b;
  MlirType type = typeOf(halves);
  MlirValue bits = moveIntoF16(scope, halves);
  MlirValue nanSign = andi(b, halves, subi(b, constZero(b, type), halves));
  MlirValue fifteen = constInt(b, type, 15);
  bits = ori(b, bits, build(b, "arith.shrsi", type, VALUES(nanSign, fifteen)));
  return scaleBy(b, bitcast(b, bits, mlirF16TypeGet(b->context)), 128);
}

/// An f8E5M2 is the high byte of an f16.
static MlirValue decodeHalves(Scope *scope, MlirOperation cast, MlirValue halves) {
  Operand format = operandOfType(elementTypeOf(operandOf(cast, 0)));
  if (format == OPERAND_FP8)
    return decodeE4M3FN(scope, halves, !ignoresZerosSign(cast));
  return format == OPERAND_FP8_FNUZ ? decodeE4M3FNUZ(scope, halves)
                                    : bitcast(&scope->b, halves, mlirF16TypeGet(scope->b.context));
}

/// Two of a word's bytes as i16s, whose other bytes come from `filler`. LLVM would take a vector of
/// bytes apart.
static MlirValue spreadPair(Scope *scope, MlirValue word, int pair, int32_t filler, bool areHigh) {
  static const unsigned choices[2][2] = {{0x4140, 0x4342}, {0x1404, 0x3424}};
  Builder *b = &scope->b;
  MlirValue spread = scope->lowering->instructions->pickBytes(b, word, constI32(b, filler),
                                                              choices[areHigh][pair]);
  return reinterpret(b, spread, laneVectorType(intType(b, 16), 2));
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

/// Four f8E4M3FN to bf16, with +0 for -0. AMD's FMA widens its f16 operands itself, and cutting off
/// pairs up any two of its results, so the bytes need not be put in order first.
static MlirValue decodeToBf16(Scope *scope, MlirValue word, MlirType bf16) {
  Builder *b = &scope->b;
  // A little too large, by more than the roundings and by less than bf16's last place.
  const double factor = 256 / overflowingFactor * (1 + 0x1p-9);
  MlirValue floats[FP8_PER_WORD];
  for (int first = 0; first < 2; first++) {
    MlirValue halves = shiftLeft(b, word, first ? 0 : 8);
    halves = moveIntoF16(scope, reinterpret(b, halves, laneVectorType(intType(b, 16), 2)));
    MlirValue large = overflowNans(b, bitcast(b, halves, mlirF16TypeGet(b->context)));
    for (int i = 0; i < 2; i++)
      floats[first + 2 * i] =
          shrinkFinite(b, castFloat(b, extractElement(b, large, i), f32Type(b)), factor);
  }
  return truncateTowardZero(scope, fromElements(b, floats, FP8_PER_WORD), bf16);
}

static MlirValue widenWord(Scope *scope, MlirOperation cast, MlirValue word) {
  const Lowering *lowering = scope->lowering;
  Builder *b = &scope->b;
  MlirType to = elementTypeOf(resultOf(cast, 0));
  Operand format = operandOfType(elementTypeOf(operandOf(cast, 0)));
  if (format != OPERAND_NONE && format == lowering->chip->fp8)
    return convertExactly(scope, lowering->instructions->widenFp8(b, lowering->chip, word, to), to);
  if (format == OPERAND_FP8 && mlirTypeIsABF16(to) && ignoresZerosSign(cast))
    return decodeToBf16(scope, word, to);
  MlirValue pairs[2];
  for (int i = 0; i < 2; i++)
    pairs[i] = decodeHalves(scope, cast, spreadPair(scope, word, i, 0, true));
  return convertExactly(scope, concatVectors(b, pairs, 2), to);
}

static MlirValue widenFp8(Scope *scope, MlirOperation cast, MlirValue bytes) {
  Builder *b = &scope->b;
  int words = vectorLength(bytes) / FP8_PER_WORD;
  if (words == 0) {
    MlirValue halves = shiftLeft(b, zeroExtend(b, bytes, intType(b, 16)), 8);
    return convertExactly(scope, decodeHalves(scope, cast, halves),
                          elementTypeOf(resultOf(cast, 0)));
  }
  MlirValue parts[MAX_VECTOR];
  for (int i = 0; i < words; i++)
    parts[i] = widenWord(scope, cast, extractElement(b, asWords(b, bytes), i));
  return concatVectors(b, parts, words);
}

/// The f16 whose bytes are 0x64 and `x + 128` is `1152 + x`.
MlirValue widenI8(Scope *scope, MlirValue bytes, MlirType to) {
  Builder *b = &scope->b;
  if (mlirTypeIsABF16(to))
    return convertExactly(scope, elementwise(b, "arith.sitofp", f32Type(b), VALUES(bytes)), to);
  int pairs = vectorLength(bytes) / 2;
  MlirValue parts[MAX_VECTOR], word = NO_VALUE;
  for (int i = 0; i < pairs; i++) {
    if (i % 2 == 0)
      word = xorBy(b, extractElement(b, asWords(b, bytes), i / 2), (int32_t)0x80808080);
    MlirValue biased = bitcast(b, spreadPair(scope, word, i % 2, 0x64, false), to);
    parts[i] = subf(b, biased, constFloat(b, typeOf(biased), 1152));
  }
  return concatVectors(b, parts, pairs);
}

/// NVIDIA's instruction saturates, where the op gives NaN. The weights of a product stay in range.
static bool mayUseOwnNarrowing(const Lowering *lowering, MlirOperation cast) {
  const MatrixOp *op = lowering->kernel->config.schedule.op;
  return multiplies(lowering->chip, lowering->chip->fp8) ||
         (op && op->hasNarrowSums && isUsedIn(resultOf(cast, 0), "attn.mma", lowering->kernel->op));
}

MlirValue convertFloats(Scope *scope, MlirOperation cast, MlirValue vector) {
  Lowering *lowering = scope->lowering;
  Builder *b = &scope->b;
  MlirType from = elementTypeOf(operandOf(cast, 0));
  MlirType to = elementTypeOf(resultOf(cast, 0));
  if ((isFp8(from) && operandOfType(from) != OPERAND_NONE) || mlirTypeIsAFloat8E5M2(from))
    return widenFp8(scope, cast, vector);
  if (isFp8(to) && operandOfType(to) == lowering->chip->fp8 &&
      lowering->chip->fp8 != OPERAND_NONE && mayUseOwnNarrowing(lowering, cast))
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
