// attn-expand-math: rewrites the math that would need a GPU's device library, at f32 accuracy.
// What is left is exp2, log2, fma, sqrt, division, rounding and bit tests.
#include "Ir/Arithmetic.h"
#include "Ir/Diagnostics.h"
#include "Transforms/Passes.h"
#include "Transforms/SmallFloats.h"

#include <math.h>

static const double pi = 3.14159265358979323846;

static MlirValue number(Builder *b, MlirValue like, double value) {
  return constFloat(b, typeOf(like), value);
}

static MlirValue apply(Builder *b, const char *name, MlirValue x) {
  return build(b, name, typeOf(x), VALUES(x));
}

static MlirValue plus(Builder *b, MlirValue x, double y) { return addf(b, x, number(b, x, y)); }

static MlirValue compare(Builder *b, FloatPredicate predicate, MlirValue x, double y) {
  return cmpf(b, predicate, x, number(b, x, y));
}

static MlirValue withSignOf(Builder *b, MlirValue magnitude, MlirValue sign) {
  return build(b, "math.copysign", typeOf(sign), VALUES(magnitude, sign));
}

// Formulas in f32. The ops that they use are expanded in turn.

/// Upstream's polynomials reduce the angle with one f32 for pi, which is 1e-4 out at 4096.
static MlirValue reduceAngle(Builder *b, MlirValue x) {
  MlirValue turns = apply(b, "math.roundeven", scaleBy(b, x, 1 / (2 * pi)));
  double high = (float)(2 * pi);
  x = mulAdd(b, turns, number(b, x, -high), x);
  return mulAdd(b, turns, number(b, x, high - (2 * pi)), x);
}

static MlirValue polynomial(Builder *b, const char *name, MlirValue x) {
  MlirValue exact = apply(b, name, x);
  // The op is about to be replaced, and this use then leads to what replaced it.
  MlirOperation holder = definingOp(negf(b, exact));
  approximateMathOp(definingOp(exact));
  MlirValue result = operandOf(holder, 0);
  mlirOperationDestroy(holder);
  return result;
}

/// Upstream's polynomial takes a small negative angle round by a whole turn, and loses its digits.
static MlirValue sine(Builder *b, const MlirValue *x) {
  MlirValue angle = reduceAngle(b, x[0]);
  MlirValue result = polynomial(b, "math.sin", absf(b, angle));
  return mulf(b, result, withSignOf(b, number(b, angle, 1), angle));
}

static MlirValue cosine(Builder *b, const MlirValue *x) {
  return polynomial(b, "math.cos", absf(b, reduceAngle(b, x[0])));
}

static MlirValue tangent(Builder *b, const MlirValue *x) {
  MlirValue above = sine(b, x);
  return divf(b, above, cosine(b, x));
}

/// Upstream's polynomial is 30 units out near 0.6, so the angle is quartered first.
static MlirValue inverseTangent(Builder *b, const MlirValue *x) {
  MlirValue slope = absf(b, x[0]), steepest = number(b, slope, 1e9);
  slope = choose(b, cmpf(b, FLOAT_GT, slope, steepest), steepest, slope);
  for (int halving = 0; halving < 2; halving++)
    slope = divf(b, slope, plus(b, apply(b, "math.sqrt", plus(b, mulf(b, slope, slope), 1)), 1));
  return withSignOf(b, scaleBy(b, polynomial(b, "math.atan", slope), 4), x[0]);
}

/// One step of Newton's method, from an estimate. It is NaN for 0 and infinity, their own roots.
static MlirValue cubeRoot(Builder *b, const MlirValue *x) {
  MlirValue a = absf(b, x[0]), estimate = exp2Of(b, scaleBy(b, log2Of(b, a), 1.0 / 3));
  MlirValue excess = subf(b, estimate, divf(b, a, mulf(b, estimate, estimate)));
  MlirValue root = withSignOf(b, mulAdd(b, excess, number(b, a, -1.0 / 3), estimate), x[0]);
  return choose(b, cmpf(b, FLOAT_UNORDERED, root, root), x[0], root);
}

static MlirValue naturalLog(Builder *b, const MlirValue *x) {
  return scaleBy(b, log2Of(b, x[0]), log(2));
}

static MlirValue decimalLog(Builder *b, const MlirValue *x) {
  return scaleBy(b, log2Of(b, x[0]), log10(2));
}

static MlirValue inverseRoot(Builder *b, const MlirValue *x) {
  MlirValue root = apply(b, "math.sqrt", x[0]);
  return divf(b, number(b, root, 1), root);
}

/// (u + u / (u + 1)) / 2 with u = e^|x| - 1, which does not cancel near 0.
static MlirValue hyperbolicSine(Builder *b, const MlirValue *x) {
  MlirValue u = apply(b, "math.expm1", absf(b, x[0]));
  MlirValue one = number(b, u, 1);
  MlirValue share = divf(b, one, plus(b, divf(b, one, u), 1));
  return withSignOf(b, scaleBy(b, addf(b, u, share), 0.5), x[0]);
}

static MlirValue hyperbolicCosine(Builder *b, const MlirValue *x) {
  MlirValue e = apply(b, "math.exp", absf(b, x[0]));
  return scaleBy(b, addf(b, e, divf(b, number(b, e, 1), e)), 0.5);
}

static MlirValue atMost(Builder *b, MlirValue x, double most) {
  return choose(b, compare(b, FLOAT_GT, x, most), number(b, x, most), x);
}

/// 1 + c[0] x + c[1] x^2 + c[2] x^3 + c[3] x^4
static MlirValue quartic(Builder *b, const double *c, MlirValue x) {
  MlirValue sum = number(b, x, c[3]);
  for (int i = 2; i >= -1; i--)
    sum = mulAdd(b, sum, x, number(b, x, i < 0 ? 1 : c[i]));
  return sum;
}

/// A soft cap runs this for each score, and upstream's exact division would be half of its cost.
/// The quotient is a minimax fit up to 9, and past that it stays above 1.
static MlirValue hyperbolicTangent(Builder *b, const MlirValue *x) {
  static const double above[] = {0.133839801, 0.00349899614, 2.06612658e-05, 1.34198261e-08};
  static const double below[] = {0.46717301, 0.0258902069, 0.000329103874, 7.80473101e-07};
  MlirValue a = atMost(b, absf(b, x[0]), 12), square = mulf(b, a, a);
  MlirValue top = mulf(b, a, quartic(b, above, square));
  MlirValue quotient = mulf(b, top, roughReciprocal(b, quartic(b, below, square)));
  return withSignOf(b, atMost(b, quotient, 1), x[0]);
}

/// Past 2^12 both inverse functions are ln(2x), and their formulas would overflow.
static MlirValue unlessLarge(Builder *b, MlirValue x, MlirValue result) {
  MlirValue limit = plus(b, apply(b, "math.log", x), log(2));
  return choose(b, compare(b, FLOAT_GT, x, 4096), limit, result);
}

static MlirValue inverseHyperbolicSine(Builder *b, const MlirValue *x) {
  MlirValue a = absf(b, x[0]), square = mulf(b, a, a);
  MlirValue root = apply(b, "math.sqrt", plus(b, square, 1));
  MlirValue result = apply(b, "math.log1p", addf(b, a, divf(b, square, plus(b, root, 1))));
  return withSignOf(b, unlessLarge(b, a, result), x[0]);
}

static MlirValue inverseHyperbolicCosine(Builder *b, const MlirValue *x) {
  MlirValue t = plus(b, x[0], -1), below = apply(b, "math.sqrt", t);
  MlirValue above = apply(b, "math.sqrt", plus(b, x[0], 1));
  return unlessLarge(b, x[0], apply(b, "math.log1p", mulAdd(b, below, above, t)));
}

static MlirValue inverseHyperbolicTangent(Builder *b, const MlirValue *x) {
  MlirValue a = absf(b, x[0]), rest = subf(b, number(b, a, 1), a);
  MlirValue twice = apply(b, "math.log1p", divf(b, addf(b, a, a), rest));
  return withSignOf(b, scaleBy(b, twice, 0.5), x[0]);
}

static MlirValue isWhole(Builder *b, MlirValue x) {
  return cmpf(b, FLOAT_EQ, x, apply(b, "math.trunc", x));
}

/// Upstream's expansion is NaN for any negative base, and for 0 to the power 0.
static MlirValue power(Builder *b, const MlirValue *operands) {
  MlirValue x = operands[0], y = operands[1], one = number(b, x, 1);
  MlirValue result = exp2Of(b, mulf(b, y, log2Of(b, absf(b, x))));
  MlirValue signedResult = withSignOf(b, result, x);
  result = choose(b, isWhole(b, scaleBy(b, y, 0.5)), result, signedResult);
  MlirValue ofNegative = number(b, x, NAN);
  ofNegative = choose(b, isWhole(b, y), result, ofNegative);
  MlirValue ofPositive = absf(b, result);
  result = choose(b, compare(b, FLOAT_LT, x, 0), ofNegative, ofPositive);
  result = choose(b, compare(b, FLOAT_EQ, x, 1), one, result);
  return choose(b, compare(b, FLOAT_EQ, y, 0), one, result);
}

/// Each step is exact, and takes 23 bits off the quotient.
static MlirValue floatRemainder(Builder *b, const MlirValue *operands) {
  MlirValue x = absf(b, operands[0]), y = absf(b, operands[1]), rest = x;
  for (int step = 0; step < 2; step++)
    rest = mulAdd(b, negf(b, apply(b, "math.trunc", divf(b, rest, y))), y, rest);
  MlirValue raised = addf(b, rest, y);
  rest = choose(b, compare(b, FLOAT_LT, rest, 0), raised, rest);
  return withSignOf(b, choose(b, cmpf(b, FLOAT_LT, x, y), x, rest), operands[0]);
}

static MlirValue clamp(Builder *b, const MlirValue *x) { return clampf(b, x[0], x[1], x[2]); }

typedef struct Rule {
  const char *name;
  /// One for each result. With none, the op takes upstream's polynomial.
  MlirValue (*formulas[2])(Builder *b, const MlirValue *operands);
} Rule;

static const Rule rules[] = {
    {"math.sin", {sine}},
    {"math.cos", {cosine}},
    {"math.sincos", {sine, cosine}},
    {"math.tan", {tangent}},
    {"math.atan", {inverseTangent}},
    {"math.cbrt", {cubeRoot}},
    {"math.log", {naturalLog}},
    {"math.log10", {decimalLog}},
    {"math.rsqrt", {inverseRoot}},
    {"math.sinh", {hyperbolicSine}},
    {"math.cosh", {hyperbolicCosine}},
    {"math.tanh", {hyperbolicTangent}},
    {"math.asinh", {inverseHyperbolicSine}},
    {"math.acosh", {inverseHyperbolicCosine}},
    {"math.atanh", {inverseHyperbolicTangent}},
    {"math.powf", {power}},
    {"math.fpowi", {power}},
    {"arith.remf", {floatRemainder}},
    {"math.clampf", {clamp}},
    {.name = "math.erf"},
    {.name = "math.erfc"},
    {.name = "math.exp"},
    {.name = "math.expm1"},
    {.name = "math.log1p"},
    {.name = "math.asin"},
    {.name = "math.acos"},
    {.name = "math.atan2"},
};

static const Rule *ruleFor(MlirOperation op) {
  for (int i = 0; i < COUNT_OF(rules); i++)
    if (isOp(op, rules[i].name))
      return &rules[i];
  return NULL;
}

/// Squares and multiplies, once for each bit of the exponent.
static void expandIntegerPower(Builder *b, MlirOperation op) {
  MlirValue x = operandOf(op, 0), y = operandOf(op, 1);
  MlirValue zero = constZero(b, typeOf(x)), one = constInt(b, typeOf(x), 1);
  MlirValue first = constI32(b, 0), end = constI32(b, bitsOf(elementTypeOf(x)));
  Loop loop = beginFor(b, first, end, constI32(b, 1), VALUES(one, x, y));
  Builder *body = &loop.body;
  const MlirValue *carried = loop.carried.items;
  MlirValue factor =
      choose(body, cmpi(body, INT_NE, andBy(body, carried[2], 1), zero), carried[1], one);
  MlirValue product = muli(body, carried[0], factor), square = muli(body, carried[1], carried[1]);
  MlirValue result =
      endFor(&loop, VALUES(product, square, shiftRight(body, carried[2], 1))).items[0];
  MlirValue isUnit = cmpi(b, INT_EQ, apply(b, "math.absi", x), one);
  MlirValue isIntegral = ori(b, isUnit, cmpi(b, INT_GE, y, zero));
  replaceOp(op, VALUES(choose(b, isIntegral, result, zero)));
}

static bool castsFp8(MlirOperation op) {
  if (!isOp(op, "arith.extf") && !isOp(op, "arith.truncf"))
    return false;
  return isFp8(elementTypeOf(operandOf(op, 0))) || isFp8(elementTypeOf(resultOf(op, 0)));
}

static bool isEmulatedFp8(MlirType type) { return isFp8(type) && isSmallFloat(type); }

static bool isOnF32(MlirOperation op) { return mlirTypeIsAF32(elementTypeOf(operandOf(op, 0))); }

static bool needsExpansion(MlirOperation op) {
  if (isOp(op, "math.exp2") || isOp(op, "math.log2"))
    return !isOnF32(op);
  return ruleFor(op) || isOp(op, "math.ipowi");
}

static Values operandsInF32(Builder *b, MlirOperation op) {
  MlirValue *operands = ARENA_NEW(b->arena, MlirValue, operandCount(op));
  for (int i = 0; i < operandCount(op); i++) {
    MlirValue x = operandOf(op, i);
    operands[i] = mlirTypeIsAFloat(elementTypeOf(x))
                      ? castFloat(b, x, f32Type(b))
                      : elementwise(b, "arith.sitofp", f32Type(b), VALUES(x));
  }
  return (Values){operands, operandCount(op)};
}

static bool expand(Builder *b, MlirOperation op) {
  const Rule *rule = ruleFor(op);
  if (isOp(op, "math.ipowi")) {
    expandIntegerPower(b, op);
    return true;
  }
  if (rule && !rule->formulas[0] && isOnF32(op))
    return approximateMathOp(op) || opError(op, "has no approximation for this type");
  Values operands = operandsInF32(b, op);
  MlirValue results[2];
  for (int i = 0; i < resultCount(op); i++) {
    results[i] = rule && rule->formulas[i] ? rule->formulas[i](b, operands.items)
                                           : buildLike(b, op, typeOf(operands.items[0]), operands);
    results[i] = castFloat(b, results[i], elementTypeOf(resultOf(op, i)));
  }
  replaceOp(op, (Values){results, resultCount(op)});
  return true;
}

static bool isExpanded(MlirOperation op) {
  return needsExpansion(op) && !mlirTypeIsATensor(typeOf(resultOf(op, 0)));
}

static bool expandAll(Arena *arena, MlirOperation root) {
  for (Ops ops; (ops = collectOps(arena, root, isExpanded)).count;) {
    for (int i = 0; i < ops.count; i++) {
      Builder b = builderBefore(arena, ops.items[i]);
      if (!expand(&b, ops.items[i]))
        return false;
    }
  }
  Ops casts = collectOps(arena, root, castsFp8);
  for (int i = 0; i < casts.count; i++) {
    Builder b = builderBefore(arena, casts.items[i]);
    expandFloatCast(&b, casts.items[i], isEmulatedFp8);
  }
  return true;
}

bool expandMath(MlirOperation root, const Options *options) {
  (void)options;
  Arena arena = {0};
  bool isDone = expandAll(&arena, root);
  arenaFree(&arena);
  return isDone;
}
