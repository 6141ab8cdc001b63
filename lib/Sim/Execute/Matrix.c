// MFMA and WMMA: D = A B + C, where all are square but for the depth k.
//
// Lane l holds row l % m of A and column l % n of B, and the lanes with the same row share out its
// depth. A and B share it out alike, so the product does not depend on which k each element is.
// The sum is a chain of f32 multiply-adds.
#include "Sim/Execute/Integers.h"
#include "Sim/Execute/Microscaling.h"
#include "Sim/Execute/Vector.h"
#include "Support/Numbers.h"

#include <stdlib.h>
#include <string.h>

enum {
  MAX_FACTOR_ELEMENTS = 32 * MAX_LANES,
  MAX_RESULT_ELEMENTS = 16, ///< In a lane.
  BLOCK_LANES = 16,
  BLOCK_ELEMENTS = 4,
};

typedef struct Sums {
  alignas(64) float at[MAX_RESULT_ELEMENTS][MAX_LANES];
} Sums;

LANE_INLINE void widen(const Isa *isa, MatrixElement type, const uint32_t *words, int shift,
                       int lanes, float *restrict values) {
  uint32_t isFnuz = isa->hasFnuz;
  if (type == MATRIX_F16)
    for (int lane = 0; lane < lanes; lane++)
      values[lane] = halfToFloat(words[lane] >> shift);
  else if (type == MATRIX_BF16)
    for (int lane = 0; lane < lanes; lane++)
      values[lane] = bfloatToFloat(words[lane] >> shift);
  else if (type == MATRIX_F32)
    for (int lane = 0; lane < lanes; lane++)
      values[lane] = asFloat(words[lane]);
  else if (type == MATRIX_I8)
    for (int lane = 0; lane < lanes; lane++)
      values[lane] = (int8_t)(words[lane] >> shift);
  else
    for (int lane = 0; lane < lanes; lane++)
      values[lane] = byteToFloat(words[lane] >> shift,
                                 type == MATRIX_FP8 ? FP8_MANTISSA : BF8_MANTISSA, isFnuz);
}

LANE_INLINE void flushBelow(float smallest, float *values, ptrdiff_t count) {
  for (ptrdiff_t i = 0; i < count; i++)
    values[i] = fabsf(values[i]) < smallest ? 0 : values[i];
}

/// Gives `values[k * m + row]`.
VECTORIZED static void unpackFactor(Wave *wave, const Operand *factor, MatrixElement type,
                                    float *values) {
  int lanes = (wave->isa->replicatesOperands ? 16 : wave->lanes) & ~15, bits = elementBits(type);
  float *next = values;
  for (int word = 0; word < factor->count; word++)
    for (int shift = 0; shift < 32; shift += bits, next += lanes)
      widen(wave->isa, type, vectorRegister(wave, factor->first + word), shift, lanes, next);
  if (wave->isa->flushesMatrixHalves && bits == 16)
    flushBelow(type == MATRIX_F16 ? 0x1p-14F : FLT_MIN, values, next - values);
}

VECTORIZED static void multiply(const Isa *isa, const MatrixOperation *matrix, MatrixShape shape,
                                const float *a, const float *b, Sums *restrict sums) {
  int lanes = isa->waveSize;
  bool flushes = isa->flushesMatrixHalves && shape.a != MATRIX_F32;
  for (int lane = 0; lane < lanes; lane += BLOCK_LANES) {
    for (int element = 0; element < shape.m * shape.n / lanes; element += BLOCK_ELEMENTS) {
      float block[BLOCK_ELEMENTS][BLOCK_LANES];
      const float *rows[BLOCK_ELEMENTS], *columns = b + lane % shape.n;
      for (int i = 0; i < BLOCK_ELEMENTS; i++) {
        memcpy(block[i], &sums->at[element + i][lane], sizeof block[i]);
        rows[i] = a + matrix->rows[element + i][lane / BLOCK_LANES];
      }
      for (int at = 0; at < shape.k * shape.m; at += shape.m) {
#pragma GCC unroll 4
        for (int i = 0; i < BLOCK_ELEMENTS; i++) {
#pragma omp simd
          for (int j = 0; j < BLOCK_LANES; j++)
            block[i][j] = fmaf(rows[i][at], columns[at + j], block[i][j]);
        }
      }
      for (int i = 0; i < BLOCK_ELEMENTS; i++) {
        memcpy(&sums->at[element + i][lane], block[i], sizeof block[i]);
        if (flushes)
          flushBelow(FLT_MIN, &sums->at[element + i][lane], BLOCK_LANES);
      }
    }
  }
}

/// Where a lane's `element` of C and D is: its register and its first bit.
static int resultWord(const MatrixOperation *matrix, int elements, int element, int *shift) {
  bool isPacked = matrix->result.count < elements;
  *shift = isPacked ? 16 * (element % 2) : matrix->resultShift;
  return isPacked ? element / 2 : element;
}

VECTORIZED static void readSums(Wave *wave, const MatrixOperation *matrix, int elements,
                                Sums *sums) {
  uint32_t constant[MAX_LANES];
  for (int element = 0, shift; element < elements; element++) {
    int word = resultWord(matrix, elements, element, &shift);
    bool isConstant = !isVector(&matrix->c);
    widen(wave->isa, matrix->resultType,
          laneValues(wave, &matrix->c, isConstant ? 0 : word, constant), isConstant ? 0 : shift,
          wave->lanes & ~31, sums->at[element]);
  }
}

static void writeSums(Wave *wave, const MatrixOperation *matrix, int elements, const Sums *sums) {
  if (elementBits(matrix->resultType) == 32) {
    memcpy(vectorRegister(wave, matrix->result.first), sums->at,
           (size_t)elements * sizeof *sums->at);
    return;
  }
  for (int element = 0, shift; element < elements; element++) {
    uint32_t *words =
        vectorRegister(wave, matrix->result.first + resultWord(matrix, elements, element, &shift));
    for (int lane = 0; lane < wave->lanes; lane++) {
      // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): readSums filled every lane.
      float sum = sums->at[element][lane];
      uint32_t bits = matrix->resultType == MATRIX_F16 ? floatToHalf(sum) : floatToBfloat(sum);
      words[lane] = (words[lane] & ~(0xffffU << shift)) | bits << shift;
    }
  }
}

/// The products of one instruction add up exactly in f32, but their sum with C does not.
static void addIntegers(Wave *wave, const MatrixOperation *matrix, int elements, Sums *sums) {
  uint32_t constant[MAX_LANES];
  for (int element = 0; element < elements; element++) {
    const uint32_t *c = laneValues(wave, &matrix->c, isVector(&matrix->c) ? element : 0, constant);
    for (int lane = 0; lane < wave->lanes; lane++)
      sums->at[element][lane] = asFloat(c[lane] + (uint32_t)(int32_t)sums->at[element][lane]);
  }
}

static bool checkReplicated(Wave *wave, const Operand *factor) {
  for (int number = factor->first; number < factor->first + factor->count; number++) {
    const uint32_t *words = vectorRegister(wave, number);
    if (memcmp(words, words + 16, 16 * sizeof *words) != 0)
      return fault(wave, "lanes 16 to 31 of %s must repeat lanes 0 to 15",
                   registerName(number).text);
  }
  return true;
}

static bool executeMatrix(Wave *wave, const Operation *operation) {
  const MatrixOperation *matrix = &operation->matrix;
  MatrixShape shape = operation->instruction->matrix;
  if (wave->isa->replicatesOperands &&
      !(checkReplicated(wave, &matrix->a) && checkReplicated(wave, &matrix->b)))
    return false;
  alignas(64) float a[MAX_FACTOR_ELEMENTS], b[MAX_FACTOR_ELEMENTS];
  Sums sums;
  int elements = shape.m * shape.n / wave->lanes;
  if (matrix->isMicroscaled) {
    unpackScaledFactor(wave, &matrix->a, &matrix->scales[0], shape.a, shape.m, a);
    unpackScaledFactor(wave, &matrix->b, &matrix->scales[1], shape.b, shape.n, b);
  } else {
    unpackFactor(wave, &matrix->a, shape.a, a);
    unpackFactor(wave, &matrix->b, shape.b, b);
  }
  if (matrix->resultType == MATRIX_I32)
    memset(&sums, 0, sizeof sums);
  else
    readSums(wave, matrix, elements, &sums);
  multiply(wave->isa, matrix, shape, a, b, &sums);
  if (matrix->resultType == MATRIX_I32)
    addIntegers(wave, matrix, elements, &sums);
  writeSums(wave, matrix, elements, &sums);
  return true;
}

/// Takes an element type, and the underscore before it if there is one.
static bool takeElement(const char **text, uint8_t *element) {
  static const char *const names[] = {
      [MATRIX_F32] = "f32", [MATRIX_F16] = "f16", [MATRIX_BF16] = "bf16", [MATRIX_FP8] = "fp8",
      [MATRIX_BF8] = "bf8", [MATRIX_I8] = "i8",   [MATRIX_I32] = "i32"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    const char *rest = names[i] ? afterPrefix(*text + (**text == '_'), names[i]) : NULL;
    if (rest) {
      *text = rest;
      *element = (uint8_t)i;
      return true;
    }
  }
  return false;
}

static uint8_t takeSize(const char **text) {
  char *end;
  long size = strtol(*text + (**text != 0), &end, 10);
  *text = end;
  return (uint8_t)size;
}

/// Parses `f32_32x32x8_f16`, `f32_16x16x16bf16_1k`, `f32_16x16x32_fp8_bf8` and their kin.
static bool parseShape(Decoder *decoder, const char *text, uint8_t *resultType,
                       MatrixShape *shape) {
  if (!takeElement(&text, resultType))
    return false;
  shape->m = takeSize(&text);
  shape->n = takeSize(&text);
  shape->k = takeSize(&text);
  if (strcmp(text, "_f8f6f4") == 0) {
    int64_t a = takeNumber(&decoder->syntax, "cbsz", 0),
            b = takeNumber(&decoder->syntax, "blgp", 0);
    shape->a = (uint8_t)(MATRIX_FP8 + a);
    shape->b = (uint8_t)(MATRIX_FP8 + b);
    return shape->a <= MATRIX_FP4 && shape->b <= MATRIX_FP4;
  }
  // Of WMMA's integers, only signed ones are known.
  if (strcmp(text, "_iu8") == 0) {
    shape->a = shape->b = MATRIX_I8;
    return takeList(&decoder->syntax, "neg_lo", 1, 0) == 3;
  }
  if (!takeElement(&text, &shape->a))
    return false;
  if (!takeElement(&text, &shape->b))
    shape->b = shape->a;
  return (!*text || strcmp(text, "_1k") == 0) && shape->m == shape->n && shape->m >= 16;
}

/// The row of D that a lane's `element` holds. `group` is the lane's number divided by n.
static int resultRow(const Isa *isa, int n, int element, int group) {
  if (isa->fewestPasses)
    return 4 * (64 / n) * (element / 4) + 4 * group + element % 4;
  return isa->replicatesOperands ? 2 * element + group : 8 * group + element;
}

static int passCount(const Isa *isa, MatrixShape shape) {
  bool hasBytes = elementBits(shape.a) == 8 || elementBits(shape.b) == 8;
  bool isSlow = shape.a == MATRIX_F32 || (hasBytes && shape.m * shape.k > 1024);
  return (isSlow ? 8 : isa->fewestPasses) * shape.m / 16;
}

/// op_sel and op_sel_hi hold the low and the high bit of each scale's byte number.
static void decodeScales(Decoder *decoder, MatrixOperation *matrix) {
  uint32_t low = takeList(&decoder->syntax, "op_sel", 1, 0);
  uint32_t high = takeList(&decoder->syntax, "op_sel_hi", 1, 0);
  for (int i = 0; i < 2; i++) {
    matrix->scales[i] = listRead(decoder, vectorOperand(decoder, 4 + i, 1));
    matrix->scales[i].shift = (uint8_t)(8 * bitField(low, i, 1) + 16 * bitField(high, i, 1));
  }
}

static Operand factorOperand(Decoder *decoder, int index, MatrixShape shape, MatrixElement type) {
  int lanes = decoder->isa->replicatesOperands ? 16 : decoder->isa->waveSize;
  return listRead(
      decoder, vectorOperand(decoder, index, shape.m * shape.k * elementBits(type) / 32 / lanes));
}

bool decodeMatrix(Decoder *decoder) {
  const Isa *isa = decoder->isa;
  const char *text =
      afterPrefix(decoder->syntax.mnemonic, isa->fewestPasses ? "v_mfma_" : "v_wmma_");
  MatrixShape shape;
  uint8_t resultType;
  const char *afterScale = text ? afterPrefix(text, "scale_") : NULL;
  if (!text || !parseShape(decoder, afterScale ? afterScale : text, &resultType, &shape))
    return false;
  MatrixOperation *matrix = &decoder->operation->matrix;
  int elements = shape.m * shape.n / isa->waveSize;
  bool isWide = elementBits(resultType) == 32;
  int resultWords = isWide || isa->replicatesOperands ? elements : elements / 2;
  matrix->resultType = resultType;
  matrix->passes = (uint8_t)passCount(isa, shape);
  matrix->result = listWrite(decoder, vectorOperand(decoder, 0, resultWords));
  matrix->a = factorOperand(decoder, 1, shape, shape.a);
  matrix->b = factorOperand(decoder, 2, shape, shape.b);
  matrix->isMicroscaled = afterScale || elementBits(shape.a) < 8 || elementBits(shape.b) < 8;
  if (afterScale)
    decodeScales(decoder, matrix);
  if (decoder->syntax.tokens[3].kind == TOKEN_REGISTERS)
    matrix->c = listRead(decoder, vectorOperand(decoder, 3, resultWords));
  else
    matrix->c = anyOperand(decoder, 3,
                           isWide                     ? TYPE_F32
                           : resultType == MATRIX_F16 ? TYPE_F16
                                                      : TYPE_BF16);
  if (!isWide && isa->replicatesOperands)
    matrix->resultShift = takeList(&decoder->syntax, "op_sel", 1, 0) & 4 ? 16 : 0;
  for (int element = 0; element < elements && element < MAX_RESULT_ELEMENTS; element++)
    for (int lane = 0; lane < isa->waveSize; lane += BLOCK_LANES)
      matrix->rows[element][lane / BLOCK_LANES] =
          (uint8_t)resultRow(isa, shape.n, element, lane / shape.n);

  decoder->operation->execute = executeMatrix;
  decoder->instruction->kind = CLASS_MATRIX;
  decoder->instruction->matrix = shape;
  decoder->instruction->accumulator = (RegisterRange){matrix->c.first, matrix->c.count};
  return true;
}
