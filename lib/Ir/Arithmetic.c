#include "Ir/Arithmetic.h"

static MlirValue constant(Builder *b, MlirType type, MlirAttribute scalar) {
  MlirAttribute value =
      mlirTypeIsAShaped(type) ? mlirDenseElementsAttrSplatGet(type, scalar) : scalar;
  return buildWith(b, "arith.constant", type, NO_VALUES, ATTRIBUTES({"value", value}));
}

/// The value that the low bits of `value` have as a signed integer of this type.
static int64_t wrapTo(MlirType type, int64_t value) {
  int unused = 64 - (int)minOf(bitsOf(type), 64);
  return (int64_t)((uint64_t)value << unused) >> unused;
}

MlirValue constInt(Builder *b, MlirType type, int64_t value) {
  return constant(b, type, mlirIntegerAttrGet(elementOf(type), wrapTo(elementOf(type), value)));
}

MlirValue constFloat(Builder *b, MlirType type, double value) {
  return constant(b, type, mlirFloatAttrDoubleGet(b->context, elementOf(type), value));
}

MlirValue constZero(Builder *b, MlirType type) {
  return mlirTypeIsAFloat(elementOf(type)) ? constFloat(b, type, 0) : constInt(b, type, 0);
}

MlirValue constI32(Builder *b, int64_t value) { return constInt(b, intType(b, 32), value); }
MlirValue constI64(Builder *b, int64_t value) { return constInt(b, intType(b, 64), value); }
MlirValue constIndex(Builder *b, int64_t value) { return constInt(b, indexType(b), value); }
MlirValue constF32(Builder *b, double value) { return constFloat(b, f32Type(b), value); }
MlirValue constBool(Builder *b, bool value) { return constInt(b, intType(b, 1), value); }

MlirValue broadcastTo(Builder *b, MlirValue value, MlirType type) {
  type = withElement(type, elementTypeOf(value));
  if (mlirTypeEqual(type, typeOf(value)))
    return value;
  int64_t integer = 0;
  double number = 0;
  if (matchInteger(value, &integer))
    return constInt(b, type, integer);
  if (matchFloat(value, &number))
    return constFloat(b, type, number);
  return build(b, "vector.broadcast", type, VALUES(value));
}

MlirType commonType(Values values, MlirType element) {
  enum { MAX_RANK = 2 };
  int64_t shape[MAX_RANK] = {1, 1};
  int rank = 0;
  for (int i = 0; i < values.count; i++) {
    MlirValue value = values.items[i];
    if (mlirTypeIsATensor(typeOf(value)))
      return withElement(typeOf(value), element);
    int own = (int)minOf(rankOf(value), MAX_RANK);
    rank = (int)maxOf(rank, own);
    for (int d = 0; d < own; d++)
      shape[MAX_RANK - own + d] = maxOf(shape[MAX_RANK - own + d], dimOf(value, d));
  }
  return rank ? mlirVectorTypeGet(rank, shape + MAX_RANK - rank, element) : element;
}

static MlirValue elementwiseWith(Builder *b, const char *name, MlirType element, Values operands,
                                 Attributes attributes) {
  MlirType type = commonType(operands, element);
  MlirValue *shaped = ARENA_NEW(b->arena, MlirValue, operands.count);
  for (int i = 0; i < operands.count; i++)
    shaped[i] = broadcastTo(b, operands.items[i], type);
  return buildWith(b, name, type, (Values){shaped, operands.count}, attributes);
}

MlirValue elementwise(Builder *b, const char *name, MlirType element, Values operands) {
  return elementwiseWith(b, name, element, operands, (Attributes){0});
}

static MlirValue binary(Builder *b, const char *name, MlirValue x, MlirValue y) {
  return elementwise(b, name, elementTypeOf(x), VALUES(x, y));
}

static MlirValue unary(Builder *b, const char *name, MlirValue x) {
  return build(b, name, typeOf(x), VALUES(x));
}

typedef enum IntOp { ADD, SUB, MUL, DIV, REM, MIN, MAX, AND, OR, XOR } IntOp;

static int64_t foldInt(IntOp op, int64_t x, int64_t y) {
  switch (op) {
  case ADD:
    return (int64_t)((uint64_t)x + (uint64_t)y);
  case SUB:
    return (int64_t)((uint64_t)x - (uint64_t)y);
  case MUL:
    return (int64_t)((uint64_t)x * (uint64_t)y);
  case DIV:
    return y > 0 ? x / y : 0;
  case REM:
    return y > 0 ? x % y : 0;
  case MIN:
    return minOf(x, y);
  case MAX:
    return maxOf(x, y);
  case AND:
    return x & y;
  case OR:
    return x | y;
  case XOR:
    return x ^ y;
  }
  return 0;
}

static bool isIdentity(IntOp op, int64_t y, MlirType element) {
  if (op == AND)
    return wrapTo(element, y) == -1;
  if (op == MUL || op == DIV)
    return y == 1;
  return y == 0 && (op == ADD || op == SUB || op == OR || op == XOR);
}

static MlirValue integerOp(Builder *b, IntOp op, MlirValue x, MlirValue y) {
  static const char *const names[] = {"arith.addi",  "arith.subi",  "arith.muli",  "arith.divui",
                                      "arith.remui", "arith.minsi", "arith.maxsi", "arith.andi",
                                      "arith.ori",   "arith.xori"};
  MlirType type = commonType(VALUES(x, y), elementTypeOf(x));
  int64_t left = 0;
  int64_t right = 0;
  bool isLeftKnown = matchInteger(x, &left);
  bool isRightKnown = matchInteger(y, &right);
  if (isLeftKnown && isRightKnown)
    return constInt(b, type, foldInt(op, left, right));
  if (isLeftKnown && op != SUB && op != DIV && op != REM)
    return integerOp(b, op, y, x);
  if ((isRightKnown && isIdentity(op, right, elementOf(type))) ||
      (isSame(x, y) && (op == MIN || op == MAX)))
    return broadcastTo(b, x, type);
  if (isRightKnown && ((right == 0 && (op == MUL || op == AND)) || (right == 1 && op == REM)))
    return constInt(b, type, 0);
  return binary(b, names[op], x, y);
}

MlirValue addi(Builder *b, MlirValue x, MlirValue y) { return integerOp(b, ADD, x, y); }
MlirValue subi(Builder *b, MlirValue x, MlirValue y) { return integerOp(b, SUB, x, y); }
MlirValue muli(Builder *b, MlirValue x, MlirValue y) { return integerOp(b, MUL, x, y); }
MlirValue divui(Builder *b, MlirValue x, MlirValue y) { return integerOp(b, DIV, x, y); }
MlirValue remui(Builder *b, MlirValue x, MlirValue y) { return integerOp(b, REM, x, y); }
MlirValue minsi(Builder *b, MlirValue x, MlirValue y) { return integerOp(b, MIN, x, y); }
MlirValue minui(Builder *b, MlirValue x, MlirValue y) { return binary(b, "arith.minui", x, y); }
MlirValue maxsi(Builder *b, MlirValue x, MlirValue y) { return integerOp(b, MAX, x, y); }
MlirValue andi(Builder *b, MlirValue x, MlirValue y) { return integerOp(b, AND, x, y); }
MlirValue ori(Builder *b, MlirValue x, MlirValue y) { return integerOp(b, OR, x, y); }
MlirValue xori(Builder *b, MlirValue x, MlirValue y) { return integerOp(b, XOR, x, y); }

MlirValue clampi(Builder *b, MlirValue x, MlirValue low, MlirValue high) {
  return maxsi(b, minsi(b, x, high), low);
}

static MlirValue like(Builder *b, MlirValue x, int64_t y) { return constInt(b, typeOf(x), y); }

MlirValue addBy(Builder *b, MlirValue x, int64_t y) { return y ? addi(b, x, like(b, x, y)) : x; }
MlirValue mulBy(Builder *b, MlirValue x, int64_t y) { return muli(b, x, like(b, x, y)); }
MlirValue divBy(Builder *b, MlirValue x, int64_t y) { return divui(b, x, like(b, x, y)); }
MlirValue remBy(Builder *b, MlirValue x, int64_t y) { return remui(b, x, like(b, x, y)); }
MlirValue minBy(Builder *b, MlirValue x, int64_t y) { return minsi(b, x, like(b, x, y)); }
MlirValue maxBy(Builder *b, MlirValue x, int64_t y) { return maxsi(b, x, like(b, x, y)); }
MlirValue andBy(Builder *b, MlirValue x, int64_t y) { return andi(b, x, like(b, x, y)); }
MlirValue xorBy(Builder *b, MlirValue x, int64_t y) { return y ? xori(b, x, like(b, x, y)) : x; }

MlirValue ceilDivBy(Builder *b, MlirValue x, int64_t y) { return divBy(b, addBy(b, x, y - 1), y); }

MlirValue shiftLeft(Builder *b, MlirValue x, int bits) {
  return bits ? binary(b, "arith.shli", x, like(b, x, bits)) : x;
}

MlirValue shiftRight(Builder *b, MlirValue x, int bits) {
  return bits ? binary(b, "arith.shrui", x, like(b, x, bits)) : x;
}

MlirValue addf(Builder *b, MlirValue x, MlirValue y) { return binary(b, "arith.addf", x, y); }
MlirValue subf(Builder *b, MlirValue x, MlirValue y) { return binary(b, "arith.subf", x, y); }
MlirValue mulf(Builder *b, MlirValue x, MlirValue y) { return binary(b, "arith.mulf", x, y); }
MlirValue divf(Builder *b, MlirValue x, MlirValue y) { return binary(b, "arith.divf", x, y); }
MlirValue maxnumf(Builder *b, MlirValue x, MlirValue y) { return binary(b, "arith.maxnumf", x, y); }
MlirValue negf(Builder *b, MlirValue x) { return unary(b, "arith.negf", x); }
MlirValue absf(Builder *b, MlirValue x) { return unary(b, "math.absf", x); }
MlirValue exp2Of(Builder *b, MlirValue x) { return unary(b, "math.exp2", x); }
MlirValue log2Of(Builder *b, MlirValue x) { return unary(b, "math.log2", x); }

MlirValue mulAdd(Builder *b, MlirValue x, MlirValue y, MlirValue addend) {
  return elementwise(b, "math.fma", elementTypeOf(x), VALUES(x, y, addend));
}

MlirValue clampf(Builder *b, MlirValue x, MlirValue low, MlirValue high) {
  MlirValue capped = choose(b, cmpf(b, FLOAT_GT, x, high), high, x);
  return choose(b, cmpf(b, FLOAT_LT, capped, low), low, capped);
}

static MlirAttribute approximately(MlirContext context) {
  return mlirAttributeParseGet(context, stringRef("#arith.fastmath<afn>"));
}

MlirValue roughReciprocal(Builder *b, MlirValue x) {
  return buildWith(b, "arith.divf", typeOf(x), VALUES(constFloat(b, typeOf(x), 1), x),
                   ATTRIBUTES({"fastmath", approximately(b->context)}));
}

bool isRoughReciprocal(MlirOperation op) {
  double top = 0;
  return isOp(op, "arith.divf") && mlirTypeIsAF32(elementTypeOf(resultOf(op, 0))) &&
         matchFloat(operandOf(op, 0), &top) && top == 1 &&
         mlirAttributeEqual(attributeOf(op, "fastmath"),
                            approximately(mlirOperationGetContext(op)));
}

MlirValue scaleBy(Builder *b, MlirValue x, double factor) {
  return factor == 1 ? x : mulf(b, x, constFloat(b, typeOf(x), factor));
}

MlirValue cmpi(Builder *b, IntPredicate predicate, MlirValue x, MlirValue y) {
  int64_t left = 0;
  int64_t right = 0;
  if (matchInteger(x, &left) && matchInteger(y, &right)) {
    bool holds[] = {left == right, left != right, left<right, left <= right, left> right,
                    left >= right, (uint64_t)left < (uint64_t)right};
    return constInt(b, commonType(VALUES(x, y), intType(b, 1)), holds[predicate]);
  }
  return elementwiseWith(b, "arith.cmpi", intType(b, 1), VALUES(x, y),
                         ATTRIBUTES({"predicate", intAttribute(b, 64, predicate)}));
}

MlirValue cmpf(Builder *b, FloatPredicate predicate, MlirValue x, MlirValue y) {
  return elementwiseWith(b, "arith.cmpf", intType(b, 1), VALUES(x, y),
                         ATTRIBUTES({"predicate", intAttribute(b, 64, predicate)}));
}

MlirValue choose(Builder *b, MlirValue condition, MlirValue ifTrue, MlirValue ifFalse) {
  int64_t known = 0;
  if (matchInteger(condition, &known))
    return broadcastTo(b, known ? ifTrue : ifFalse,
                       commonType(VALUES(condition, ifTrue, ifFalse), elementTypeOf(ifTrue)));
  return elementwise(b, "arith.select", elementTypeOf(ifTrue), VALUES(condition, ifTrue, ifFalse));
}

MlirValue both(Builder *b, MlirValue x, MlirValue y) {
  if (isPresent(x) && isPresent(y))
    return andi(b, x, y);
  return isPresent(x) ? x : y;
}

static MlirValue convert(Builder *b, const char *name, MlirValue x, MlirType element) {
  if (mlirTypeEqual(elementTypeOf(x), element))
    return x;
  return build(b, name, withElement(typeOf(x), element), VALUES(x));
}

MlirValue castInt(Builder *b, MlirValue x, MlirType element) {
  int64_t known = 0;
  if (!mlirTypeEqual(elementTypeOf(x), element) && matchInteger(x, &known))
    return constInt(b, withElement(typeOf(x), element), known);
  if (mlirTypeIsAIndex(element) || mlirTypeIsAIndex(elementTypeOf(x)))
    return convert(b, "arith.index_cast", x, element);
  bool widens = bitsOf(element) > bitsOf(elementTypeOf(x));
  return convert(b, widens ? "arith.extsi" : "arith.trunci", x, element);
}

MlirValue zeroExtend(Builder *b, MlirValue x, MlirType element) {
  return convert(b, "arith.extui", x, element);
}

MlirValue castFloat(Builder *b, MlirValue x, MlirType element) {
  int from = bitsOf(elementTypeOf(x));
  if (from == bitsOf(element) && !mlirTypeEqual(elementTypeOf(x), element))
    return castFloat(b, castFloat(b, x, f32Type(b)), element);
  return convert(b, bitsOf(element) > from ? "arith.extf" : "arith.truncf", x, element);
}

bool roundsTowardZero(MlirOperation truncf) {
  MlirAttribute mode = attributeOf(truncf, "roundingmode");
  return mode.ptr && mlirIntegerAttrGetValueInt(mode) == ROUND_TOWARD_ZERO;
}

static MlirAttribute withoutSignedZeros(MlirContext context) {
  return mlirAttributeParseGet(context, stringRef("#arith.fastmath<nsz>"));
}

MlirValue widenIgnoringZerosSign(Builder *b, MlirValue x, MlirType element) {
  return buildWith(b, "arith.extf", withElement(typeOf(x), element), VALUES(x),
                   ATTRIBUTES({"fastmath", withoutSignedZeros(b->context)}));
}

bool ignoresZerosSign(MlirOperation op) {
  return mlirAttributeEqual(attributeOf(op, "fastmath"),
                            withoutSignedZeros(mlirOperationGetContext(op)));
}

MlirValue bitcast(Builder *b, MlirValue x, MlirType element) {
  return convert(b, "arith.bitcast", x, element);
}
