#include "Ir/ScalarOps.h"

#include "Ir/Ir.h"
#include "Support/Numbers.h"

#include <math.h>
#include <string.h>

static bool readIntegerType(MlirType type, ElementType *element) {
  bool isUnsigned = mlirTypeIsAInteger(type) && mlirIntegerTypeIsUnsigned(type);
  for (*element = isUnsigned ? ATTN_U8 : ATTN_I8; *element <= (isUnsigned ? ATTN_U64 : ATTN_I64);
       ++*element)
    if (8 * elementBytes(*element) == bitsOf(type))
      return true;
  *element = ATTN_I1;
  return !isUnsigned && bitsOf(type) == 1;
}

bool readElementType(MlirType type, ElementType *element) {
  static bool (*const isFloat[])(MlirType) = {[ATTN_F16] = mlirTypeIsAF16,
                                              [ATTN_BF16] = mlirTypeIsABF16,
                                              [ATTN_F32] = mlirTypeIsAF32,
                                              [ATTN_F64] = mlirTypeIsAF64,
                                              [ATTN_F8E4M3FN] = mlirTypeIsAFloat8E4M3FN,
                                              [ATTN_F8E4M3FNUZ] = mlirTypeIsAFloat8E4M3FNUZ,
                                              [ATTN_F8E5M2] = mlirTypeIsAFloat8E5M2};
  ElementType found = ATTN_F16;
  bool isKnown = mlirTypeIsAIndex(type) || mlirTypeIsAInteger(type);
  if (isKnown) {
    isKnown = readIntegerType(type, &found);
  } else {
    while (found < COUNT_OF(isFloat) && !(isFloat[found] && isFloat[found](type)))
      found++;
    isKnown = found < COUNT_OF(isFloat);
  }
  if (isKnown)
    *element = found;
  return isKnown;
}

/// The operands, in each of the ways that an op may read them.
typedef struct Arguments {
  double x, y, z;
  int64_t a, b;
  uint64_t ua, ub;
  int width;
  const Register *raw;
  const ScalarOp *op;
} Arguments;

static int widthOf(ElementType type) { return type == ATTN_I1 ? 1 : 8 * elementBytes(type); }

Register wrapInteger(ElementType type, uint64_t bits) {
  int unused = 64 - widthOf(type);
  return (Register){.integer = (int64_t)(bits << unused) >> unused};
}

static uint64_t quotient(Arguments in) {
  return in.b == -1 ? -(uint64_t)in.a : (uint64_t)(in.b ? in.a / in.b : 0);
}
static int64_t rest(Arguments in) { return in.b && in.b != -1 ? in.a % in.b : 0; }
static bool signsDiffer(Arguments in) { return (in.a < 0) != (in.b < 0); }

static bool shiftsOut(Arguments in) { return in.ub >= (uint64_t)in.width; }

static uint64_t saturate(Arguments in, bool isSigned) {
  int bits = widthOf(in.op->resultType) - isSigned;
  uint64_t largest = bits ? UINT64_MAX >> (64 - bits) : 0;
  if (in.x >= ldexp(1, bits))
    return largest;
  if (isSigned && in.x < 0)
    return in.x <= -ldexp(1, bits) ? ~largest : (uint64_t)(int64_t)in.x;
  return in.x > 0 ? (uint64_t)in.x : 0;
}

static uint64_t integerPower(Arguments in) {
  if (in.b < 0 && in.a != 1 && in.a != -1)
    return 0;
  uint64_t result = 1, factor = (uint64_t)in.a;
  for (uint64_t exponent = (uint64_t)in.b; exponent; exponent >>= 1, factor *= factor)
    result *= exponent & 1 ? factor : 1;
  return result;
}

/// In the order of `arith::CmpIPredicate`.
static bool compareIntegers(Arguments in) {
  const bool outcomes[] = {in.a == in.b,    in.a != in.b,  (in.a < in.b),   in.a <= in.b,
                           (in.a > in.b),   in.a >= in.b,  (in.ua < in.ub), in.ua <= in.ub,
                           (in.ua > in.ub), in.ua >= in.ub};
  return outcomes[in.op->predicate];
}

/// In the order of `arith::CmpFPredicate`: false, seven ordered, seven unordered, true.
static bool compareFloats(Arguments in) {
  int predicate = in.op->predicate;
  if (isnan(in.x) || isnan(in.y))
    return predicate >= 8;
  const bool ordered[] = {in.x == in.y,  (in.x > in.y), in.x >= in.y,
                          (in.x < in.y), in.x <= in.y,  in.x != in.y};
  if (predicate == 0 || predicate == 7 || predicate >= 14)
    return predicate == 7 || predicate == 15;
  return ordered[(predicate - 1) % 7];
}

static Register reinterpret(Arguments in) {
  uint64_t bits = in.ua;
  if (isFloatElement(in.op->operandType))
    storeElement(in.op->operandType, &bits, in.x);
  if (isFloatElement(in.op->resultType))
    return (Register){.real = loadElement(in.op->resultType, &bits)};
  return (Register){.integer = (int64_t)bits};
}

/// The low or the high half of an unsigned product.
static uint64_t wideProduct(Arguments in) {
  return (uint64_t)((__uint128_t)in.ua * in.ub >> (in.op->result * in.width));
}

static uint64_t signedWideProduct(Arguments in) {
  return (uint64_t)((__int128_t)in.a * in.b >> (in.op->result * in.width));
}

/// The sum, or its carry.
static uint64_t wideSum(Arguments in) {
  return (uint64_t)(((__uint128_t)in.ua + in.ub) >> (in.op->result * in.width));
}

static bool isNormal(Arguments in) {
  ElementType type = in.op->operandType;
  return isfinite(in.x) && fabs(in.x) >= unitInLastPlace(type, 0) / unitInLastPlace(type, 1);
}

#define REAL(expression) ((Register){.real = (expression)})
#define INTEGER(expression) ((Register){.integer = (int64_t)(expression)})

// Each row: the dialect, the op, whether hardware only approximates it, and its result.
#define SCALAR_OPS(OP)                                                                             \
  OP(arith, addf, false, REAL(in.x + in.y))                                                        \
  OP(arith, subf, false, REAL(in.x - in.y))                                                        \
  OP(arith, mulf, false, REAL((in.x) * (in.y)))                                                    \
  OP(arith, divf, true, REAL(in.x / in.y))                                                         \
  OP(arith, remf, false, REAL(fmod(in.x, in.y)))                                                   \
  OP(arith, negf, false, REAL(-in.x))                                                              \
  OP(arith, maxnumf, false, REAL(fmax(in.x, in.y)))                                                \
  OP(arith, minnumf, false, REAL(fmin(in.x, in.y)))                                                \
  OP(arith, maximumf, false, REAL(isunordered(in.x, in.y) ? NAN : fmax(in.x, in.y)))               \
  OP(arith, minimumf, false, REAL(isunordered(in.x, in.y) ? NAN : fmin(in.x, in.y)))               \
  OP(arith, extf, false, REAL(in.x))                                                               \
  OP(arith, truncf, false, REAL(in.x))                                                             \
  OP(arith, sitofp, false, REAL((double)in.a))                                                     \
  OP(arith, uitofp, false, REAL((double)in.ua))                                                    \
  OP(arith, fptosi, false, INTEGER(saturate(in, true)))                                            \
  OP(arith, fptoui, false, INTEGER(saturate(in, false)))                                           \
  OP(arith, bitcast, false, reinterpret(in))                                                       \
  OP(arith, cmpf, false, INTEGER(compareFloats(in)))                                               \
  OP(arith, cmpi, false, INTEGER(compareIntegers(in)))                                             \
  OP(arith, select, false, in.raw[in.a ? 1 : 2])                                                   \
  OP(arith, addi, false, INTEGER(in.ua + in.ub))                                                   \
  OP(arith, subi, false, INTEGER(in.ua - in.ub))                                                   \
  OP(arith, muli, false, INTEGER((in.ua) * (in.ub)))                                               \
  OP(arith, addui_extended, false, INTEGER(wideSum(in)))                                           \
  OP(arith, mului_extended, false, INTEGER(wideProduct(in)))                                       \
  OP(arith, mulsi_extended, false, INTEGER(signedWideProduct(in)))                                 \
  OP(arith, divsi, false, INTEGER(quotient(in)))                                                   \
  OP(arith, remsi, false, INTEGER(rest(in)))                                                       \
  OP(arith, floordivsi, false, INTEGER(quotient(in) - (rest(in) && signsDiffer(in))))              \
  OP(arith, ceildivsi, false, INTEGER(quotient(in) + (rest(in) && !signsDiffer(in))))              \
  OP(arith, divui, false, INTEGER(in.ub ? in.ua / in.ub : 0))                                      \
  OP(arith, remui, false, INTEGER(in.ub ? in.ua % in.ub : 0))                                      \
  OP(arith, ceildivui, false, INTEGER(in.ua &&in.ub ? (in.ua - 1) / in.ub + 1 : 0))                \
  OP(arith, andi, false, INTEGER((in.ua) & (in.ub)))                                               \
  OP(arith, ori, false, INTEGER(in.ua | in.ub))                                                    \
  OP(arith, xori, false, INTEGER(in.ua ^ in.ub))                                                   \
  OP(arith, shli, false, INTEGER(shiftsOut(in) ? 0 : in.ua << in.ub))                              \
  OP(arith, shrui, false, INTEGER(shiftsOut(in) ? 0 : in.ua >> in.ub))                             \
  OP(arith, shrsi, false, INTEGER(in.a >> (shiftsOut(in) ? 63 : in.ub)))                           \
  OP(arith, maxsi, false, INTEGER(maxOf(in.a, in.b)))                                              \
  OP(arith, minsi, false, INTEGER(minOf(in.a, in.b)))                                              \
  OP(arith, maxui, false, INTEGER(in.ua > in.ub ? in.ua : in.ub))                                  \
  OP(arith, minui, false, INTEGER(in.ua < in.ub ? in.ua : in.ub))                                  \
  OP(arith, extsi, false, INTEGER(in.a))                                                           \
  OP(arith, extui, false, INTEGER(in.ua))                                                          \
  OP(arith, trunci, false, INTEGER(in.a))                                                          \
  OP(arith, index_cast, false, INTEGER(in.a))                                                      \
  OP(arith, index_castui, false, INTEGER(in.ua))                                                   \
  OP(math, absi, false, INTEGER(in.a < 0 ? -in.ua : in.ua))                                        \
  OP(math, ipowi, false, INTEGER(integerPower(in)))                                                \
  OP(math, ctpop, false, INTEGER(__builtin_popcountll(in.ua)))                                     \
  OP(math, cttz, false, INTEGER(in.ua ? __builtin_ctzll(in.ua) : in.width))                        \
  OP(math, ctlz, false, INTEGER(in.width - (in.ua ? 64 - __builtin_clzll(in.ua) : 0)))             \
  OP(math, isnan, false, INTEGER(isnan(in.x) != 0))                                                \
  OP(math, isinf, false, INTEGER(isinf(in.x) != 0))                                                \
  OP(math, isfinite, false, INTEGER(isfinite(in.x) != 0))                                          \
  OP(math, isnormal, false, INTEGER(isNormal(in)))                                                 \
  OP(math, absf, false, REAL(fabs(in.x)))                                                          \
  OP(math, copysign, false, REAL(copysign(in.x, in.y)))                                            \
  OP(math, clampf, false, REAL(isnan(in.x) ? in.x : fmax(fmin(in.x, in.z), in.y)))                 \
  OP(math, fma, false, REAL(fma(in.x, in.y, in.z)))                                                \
  OP(math, ceil, false, REAL(ceil(in.x)))                                                          \
  OP(math, floor, false, REAL(floor(in.x)))                                                        \
  OP(math, round, false, REAL(round(in.x)))                                                        \
  OP(math, roundeven, false, REAL(nearbyint(in.x)))                                                \
  OP(math, trunc, false, REAL(trunc(in.x)))                                                        \
  OP(math, fpowi, true, REAL(pow(in.x, (double)in.b)))                                             \
  OP(math, powf, true, REAL(pow(in.x, in.y)))                                                      \
  OP(math, atan2, true, REAL(atan2(in.x, in.y)))                                                   \
  OP(math, rsqrt, true, REAL(1 / sqrt(in.x)))                                                      \
  OP(math, sqrt, true, REAL(sqrt(in.x)))                                                           \
  OP(math, cbrt, true, REAL(cbrt(in.x)))                                                           \
  OP(math, exp, true, REAL(exp(in.x)))                                                             \
  OP(math, exp2, true, REAL(exp2(in.x)))                                                           \
  OP(math, expm1, true, REAL(expm1(in.x)))                                                         \
  OP(math, log, true, REAL(log(in.x)))                                                             \
  OP(math, log2, true, REAL(log2(in.x)))                                                           \
  OP(math, log10, true, REAL(log10(in.x)))                                                         \
  OP(math, log1p, true, REAL(log1p(in.x)))                                                         \
  OP(math, erf, true, REAL(erf(in.x)))                                                             \
  OP(math, erfc, true, REAL(erfc(in.x)))                                                           \
  OP(math, sin, true, REAL(sin(in.x)))                                                             \
  OP(math, cos, true, REAL(cos(in.x)))                                                             \
  OP(math, sincos, true, REAL(in.op->result ? cos(in.x) : sin(in.x)))                              \
  OP(math, tan, true, REAL(tan(in.x)))                                                             \
  OP(math, asin, true, REAL(asin(in.x)))                                                           \
  OP(math, acos, true, REAL(acos(in.x)))                                                           \
  OP(math, atan, true, REAL(atan(in.x)))                                                           \
  OP(math, sinh, true, REAL(sinh(in.x)))                                                           \
  OP(math, cosh, true, REAL(cosh(in.x)))                                                           \
  OP(math, tanh, true, REAL(tanh(in.x)))                                                           \
  OP(math, asinh, true, REAL(asinh(in.x)))                                                         \
  OP(math, acosh, true, REAL(acosh(in.x)))                                                         \
  OP(math, atanh, true, REAL(atanh(in.x)))

typedef struct ScalarOpKind {
  const char *name;
  bool isApproximate;
  Register (*apply)(Arguments in);
} ScalarOpKind;

#define DEFINE_FUNCTION(dialect, op, isApproximate, result)                                        \
  static Register dialect##_##op(Arguments in) { return result; }
SCALAR_OPS(DEFINE_FUNCTION)

#define LIST_KIND(dialect, op, isApproximate, result)                                              \
  {#dialect "." #op, isApproximate, dialect##_##op},
static const ScalarOpKind kinds[] = {SCALAR_OPS(LIST_KIND)};

const ScalarOpKind *findScalarOp(const char *name) {
  for (int n = 0; n < COUNT_OF(kinds); ++n)
    if (strcmp(name, kinds[n].name) == 0)
      return &kinds[n];
  return NULL;
}

bool readScalarOp(MlirOperation op, int result, ScalarOp *scalarOp) {
  MlirAttribute predicate = attributeOf(op, "predicate");
  scalarOp->result = result;
  scalarOp->kind = findScalarOp(nameOf(op));
  scalarOp->predicate = predicate.ptr ? (int)mlirIntegerAttrGetValueInt(predicate) : 0;
  return scalarOp->kind && readElementType(typeOf(operandOf(op, 0)), &scalarOp->operandType) &&
         readElementType(typeOf(resultOf(op, result)), &scalarOp->resultType);
}

Register applyScalarOp(const ScalarOp *op, const Register *operands, double skew) {
  int width = widthOf(op->operandType);
  uint64_t ones = UINT64_MAX >> (64 - width);
  Register result = op->kind->apply((Arguments){.x = operands[0].real,
                                                .y = operands[1].real,
                                                .z = operands[2].real,
                                                .a = operands[0].integer,
                                                .b = operands[1].integer,
                                                .ua = (uint64_t)operands[0].integer & ones,
                                                .ub = (uint64_t)operands[1].integer & ones,
                                                .width = width,
                                                .raw = operands,
                                                .op = op});
  if (!isFloatElement(op->resultType))
    return wrapInteger(op->resultType, (uint64_t)result.integer);
  if (op->kind->isApproximate && isfinite(result.real))
    result.real += skew * fabs(result.real);
  return REAL(roundToElement(op->resultType, result.real));
}
