#include "Dialect/Derivatives.h"

#include "Ir/Arithmetic.h"

#include <math.h>

enum { MAX_OPERANDS = 3 };

/// An op at one point: its operands and its result, with floats as f32.
typedef struct At {
  Builder *b;
  MlirValue x[MAX_OPERANDS], y;
} At;

static MlirValue number(At at, double value) { return constF32(at.b, value); }
static MlirValue over(At at, double top, MlirValue x) { return divf(at.b, number(at, top), x); }

static MlirValue apply(At at, const char *name, Values operands) {
  return elementwise(at.b, name, f32Type(at.b), operands);
}

static MlirValue oneIf(At at, MlirValue condition, MlirValue otherwise) {
  return choose(at.b, condition, number(at, 1), otherwise);
}

/// `constant + sign * x * x`
static MlirValue square(At at, double constant, double sign, MlirValue x) {
  MlirValue factor = scaleBy(at.b, x, sign);
  return mulAdd(at.b, factor, x, number(at, constant));
}

static MlirValue signOf(At at, MlirValue x) {
  MlirValue sign = apply(at, "math.copysign", VALUES(number(at, 1), x));
  MlirValue zero = number(at, 0);
  return choose(at.b, cmpf(at.b, FLOAT_EQ, x, zero), zero, sign);
}

// Ops of one operand. `c` is the constant of the op's row.

static MlirValue constant(At at, double c) { return number(at, c); }
static MlirValue ofAbs(At at, double c) { return scaleBy(at.b, signOf(at, at.x[0]), c); }
static MlirValue ofExp(At at, double c) { return scaleBy(at.b, at.y, c); }
static MlirValue ofExpm1(At at, double c) { return addf(at.b, at.y, number(at, c)); }
static MlirValue ofLog(At at, double c) { return over(at, c, at.x[0]); }
static MlirValue ofLog1p(At at, double c) {
  return over(at, 1, addf(at.b, at.x[0], number(at, c)));
}
static MlirValue ofSqrt(At at, double c) { return over(at, c, at.y); }
static MlirValue ofRoot(At at, double c) { return scaleBy(at.b, divf(at.b, at.y, at.x[0]), c); }
static MlirValue ofTan(At at, double c) { return square(at, 1, c, at.y); }
static MlirValue ofAtan(At at, double c) { return over(at, 1, square(at, 1, c, at.x[0])); }

static MlirValue ofAsin(At at, double c) {
  return scaleBy(at.b, apply(at, "math.rsqrt", VALUES(square(at, 1, -1, at.x[0]))), c);
}

static MlirValue ofAsinh(At at, double c) {
  return apply(at, "math.rsqrt", VALUES(square(at, c, 1, at.x[0])));
}

static MlirValue ofErf(At at, double c) {
  return scaleBy(at.b, apply(at, "math.exp", VALUES(square(at, 0, -1, at.x[0]))), c);
}

// Ops of several operands: the derivative in operand `i`.

static MlirValue ofAdd(At at, int i) {
  (void)i;
  return number(at, 1);
}
static MlirValue ofSub(At at, int i) { return number(at, i ? -1 : 1); }
static MlirValue ofMul(At at, int i) { return i < 2 ? at.x[1 - i] : number(at, 1); }

static MlirValue ofDiv(At at, int i) {
  double divisor = 0;
  if (i == 0 && matchFloat(at.x[1], &divisor) && divisor != 0)
    return number(at, 1 / divisor);
  return divf(at.b, i ? negf(at.b, at.y) : number(at, 1), at.x[1]);
}

static MlirValue ofRem(At at, int i) {
  return i ? divf(at.b, subf(at.b, at.y, at.x[0]), at.x[1]) : number(at, 1);
}

/// At a tie each operand has half, as in PyTorch.
static MlirValue ofExtreme(At at, int i) {
  MlirValue own = oneIf(at, cmpf(at.b, FLOAT_EQ, at.x[i], at.y), number(at, 0));
  MlirValue isTie = cmpf(at.b, FLOAT_EQ, at.x[0], at.x[1]);
  return choose(at.b, isTie, number(at, 0.5), own);
}

static MlirValue ofClamp(At at, int i) {
  MlirValue zero = number(at, 0);
  MlirValue own = oneIf(at, cmpf(at.b, FLOAT_EQ, at.x[i], at.y), zero);
  return i ? choose(at.b, cmpf(at.b, FLOAT_EQ, at.x[0], at.y), zero, own) : own;
}

static MlirValue ofCopySign(At at, int i) {
  if (i)
    return number(at, 0);
  MlirValue sign = signOf(at, at.y);
  return mulf(at.b, sign, signOf(at, at.x[0]));
}

static MlirValue ofAtan2(At at, int i) {
  MlirValue radius = mulAdd(at.b, at.x[0], at.x[0], mulf(at.b, at.x[1], at.x[1]));
  return divf(at.b, i ? negf(at.b, at.x[0]) : at.x[1], radius);
}

/// `x^0` and `0^n` are constant, where the formulas would give `0 * inf`.
static MlirValue ofPow(At at, int i) {
  MlirValue zero = number(at, 0), power = at.x[1];
  if (!mlirTypeIsAFloat(elementTypeOf(power)))
    power = apply(at, "arith.sitofp", VALUES(power));
  MlirValue factor = i ? at.y : power;
  MlirValue rest = i ? apply(at, "math.log", VALUES(at.x[0]))
                     : apply(at, "math.powf", VALUES(at.x[0], addf(at.b, power, number(at, -1))));
  MlirValue isConstant = cmpf(at.b, FLOAT_EQ, factor, zero);
  return choose(at.b, isConstant, zero, mulf(at.b, factor, rest));
}

/// One of the three ways is given. With `function`, the derivative is `c * function(x)`.
typedef struct Rule {
  const char *name;
  MlirValue (*unary)(At at, double c);
  double c;
  const char *function;
  MlirValue (*partial)(At at, int operand);
} Rule;

// clang-format off
static const Rule rules[] = {
    {"arith.extf", constant, .c = 1},     {"arith.truncf", constant, .c = 1},
    {"arith.negf", constant, .c = -1},    {"math.absf", ofAbs, .c = 1},
    {"math.exp", ofExp, .c = 1},          {"math.exp2", ofExp, .c = M_LN2},
    {"math.expm1", ofExpm1, .c = 1},      {"math.log1p", ofLog1p, .c = 1},
    {"math.log", ofLog, .c = 1},          {"math.log2", ofLog, .c = M_LOG2E},
    {"math.log10", ofLog, .c = M_LOG10E}, {"math.sqrt", ofSqrt, .c = 0.5},
    {"math.rsqrt", ofRoot, .c = -0.5},    {"math.cbrt", ofRoot, .c = 1.0 / 3},
    {"math.tan", ofTan, .c = 1},          {"math.tanh", ofTan, .c = -1},
    {"math.atan", ofAtan, .c = 1},        {"math.atanh", ofAtan, .c = -1},
    {"math.asin", ofAsin, .c = 1},        {"math.acos", ofAsin, .c = -1},
    {"math.asinh", ofAsinh, .c = 1},      {"math.acosh", ofAsinh, .c = -1},
    {"math.erf", ofErf, .c = M_2_SQRTPI}, {"math.erfc", ofErf, .c = -M_2_SQRTPI},
    {"math.sin", .c = 1, "math.cos"},     {"math.cos", .c = -1, "math.sin"},
    {"math.sinh", .c = 1, "math.cosh"},   {"math.cosh", .c = 1, "math.sinh"},
    {"arith.addf", .partial = ofAdd},         {"arith.subf", .partial = ofSub},
    {"arith.mulf", .partial = ofMul},         {"math.fma", .partial = ofMul},
    {"arith.divf", .partial = ofDiv},         {"arith.remf", .partial = ofRem},
    {"arith.maximumf", .partial = ofExtreme}, {"arith.maxnumf", .partial = ofExtreme},
    {"arith.minimumf", .partial = ofExtreme}, {"arith.minnumf", .partial = ofExtreme},
    {"math.clampf", .partial = ofClamp},      {"math.copysign", .partial = ofCopySign},
    {"math.powf", .partial = ofPow},          {"math.fpowi", .partial = ofPow},
    {"math.atan2", .partial = ofAtan2},
};
// clang-format on

static const Rule *findRule(MlirOperation op) {
  for (int i = 0; i < COUNT_OF(rules); i++)
    if (isOp(op, rules[i].name))
      return &rules[i];
  return NULL;
}

bool hasDerivative(MlirOperation op) { return findRule(op) || isOp(op, "arith.select"); }

bool passesDerivative(MlirOperation op, const Map *varying) {
  static const char *const steps[] = {"math.floor", "math.ceil", "math.round", "math.roundeven",
                                      "math.trunc"};
  if (isOpAmong(op, steps, COUNT_OF(steps)))
    return false;
  // A float's bits are no step function: they can become the float again.
  if (resultCount(op) == 0 ||
      (!mlirTypeIsAFloat(typeOf(resultOf(op, 0))) && !isOp(op, "arith.bitcast")))
    return false;
  for (int i = 0; i < operandCount(op); i++)
    if (isPresent(lookUpValue(varying, operandOf(op, i))))
      return true;
  return false;
}

static MlirValue valueAt(Builder *b, const Map *values, MlirValue own) {
  MlirValue value = lookUpValue(values, own);
  return mlirTypeIsAFloat(elementTypeOf(value)) ? castFloat(b, value, f32Type(b)) : value;
}

static MlirValue partialOf(const Rule *rule, At at, int operand) {
  if (rule->function)
    return scaleBy(at.b, apply(at, rule->function, VALUES(at.x[0])), rule->c);
  return rule->unary ? rule->unary(at, rule->c) : rule->partial(at, operand);
}

/// What is constant here adds 0, even where its factor is infinite, as in `sqrt(max(s, 0))`. So
/// does the operand that a maximum or a clamp passes over.
static MlirValue chain(const Rule *rule, At at, int operand, MlirValue inner) {
  MlirValue partial = partialOf(rule, at, operand);
  double outer = 0, known = 0;
  bool isKnown = matchFloat(partial, &outer), isInnerKnown = matchFloat(inner, &known);
  if (isKnown && isInnerKnown)
    return number(at, outer * known);
  MlirValue term = mulf(at.b, partial, inner);
  if (isKnown || isInnerKnown)
    return term;
  MlirValue zero = number(at, 0), isZero = cmpf(at.b, FLOAT_EQ, inner, zero);
  if (rule->partial == ofExtreme || rule->partial == ofClamp)
    isZero = ori(at.b, isZero, cmpf(at.b, FLOAT_EQ, partial, zero));
  return choose(at.b, isZero, zero, term);
}

static MlirValue differentiate(Builder *b, MlirOperation op, const Map *values,
                               const Map *derivatives) {
  At at = {b, .y = valueAt(b, values, resultOf(op, 0))};
  MlirValue inner[MAX_OPERANDS] = {0}, sum = NO_VALUE;
  for (int i = 0; i < operandCount(op); i++) {
    at.x[i] = valueAt(b, values, operandOf(op, i));
    inner[i] = lookUpValue(derivatives, operandOf(op, i));
  }
  // Selected, not multiplied: the other side's derivative may be NaN.
  if (isOp(op, "arith.select")) {
    MlirValue zero = number(at, 0);
    return choose(b, at.x[0], isPresent(inner[1]) ? inner[1] : zero,
                  isPresent(inner[2]) ? inner[2] : zero);
  }
  for (int i = 0; i < operandCount(op); i++) {
    if (!isPresent(inner[i]))
      continue;
    MlirValue term = chain(findRule(op), at, i, inner[i]);
    sum = isPresent(sum) ? addf(b, sum, term) : term;
  }
  return sum;
}

MlirValue buildScoreDerivative(Builder *b, MlirValue source, const Map *values) {
  MlirBlock score = definingBlock(source);
  Map derivatives = {.arena = b->arena};
  mapValue(&derivatives, source, constF32(b, 1));
  FOR_EACH_OP(op, score) {
    if (passesDerivative(op, &derivatives))
      mapValue(&derivatives, resultOf(op, 0), differentiate(b, op, values, &derivatives));
  }
  return lookUpValue(&derivatives, operandOf(mlirBlockGetTerminator(score), 0));
}
