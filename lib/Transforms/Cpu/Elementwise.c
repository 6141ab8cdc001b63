#include "Transforms/Cpu/Elementwise.h"

#include "Glue/Glue.h"
#include "Transforms/Cpu/Chunks.h"

MlirValue addProduct(Builder *b, MlirValue x, MlirValue y, MlirValue addend) {
  MlirValue operands[] = {x, y, addend};
  MlirType type = commonType((Values){operands, 3}, elementTypeOf(x));
  MlirType vector = mlirTypeIsAVector(type) ? type : vectorType(type, 1);
  for (int i = 0; i < 3; i++)
    operands[i] = broadcastTo(b, operands[i], vector);
  MlirValue sum = build(b, "vector.fma", vector, (Values){operands, 3});
  return mlirTypeIsAVector(type) ? sum : laneOf(b, sum, 0);
}

/// To about a unit in the last place, and exact on integers. Like a GPU's instruction it flushes a
/// subnormal result, on which the products would stall.
static MlirValue powerOfTwo(Builder *b, MlirValue x) {
  // A minimax fit of 2^f from 0 to 1, highest power first.
  static const double coefficients[] = {
      0.000216129192, 0.00124678446, 0.00967545155, 0.0554852821, 0.240229309, 0.693147063, 1};
  enum { BIAS = 127, MANTISSA_BITS = 23 };
  MlirValue low = constF32(b, -BIAS), high = constF32(b, BIAS + 1);
  x = choose(b, cmpf(b, FLOAT_GT, low, x), low, x);
  x = choose(b, cmpf(b, FLOAT_LT, high, x), high, x);
  MlirValue whole = build(b, "math.floor", typeOf(x), VALUES(x)), fraction = subf(b, x, whole);
  MlirValue sum = constF32(b, coefficients[0]);
  for (int i = 1; i < COUNT_OF(coefficients); i++)
    sum = addProduct(b, sum, fraction, constF32(b, coefficients[i]));
  // Beside 2^23 the low bits of an f32 are the integer.
  MlirValue exponent = bitcast(b, addf(b, whole, constF32(b, 0x1p23 + BIAS)), intType(b, 32));
  return mulf(b, sum, bitcast(b, shiftLeft(b, exponent, MANTISSA_BITS), f32Type(b)));
}

/// Upstream's polynomials are good to a few units in the last place.
static MlirValue approximate(Builder *b, MlirOperation op, MlirValue x) {
  // The op is about to be replaced, and this use then leads to what replaced it.
  MlirOperation holder = definingOp(negf(b, buildLike(b, op, typeOf(x), VALUES(x))));
  approximateMathOp(definingOp(operandOf(holder, 0)));
  MlirValue result = operandOf(holder, 0);
  mlirOperationDestroy(holder);
  return result;
}

static bool converts(MlirOperation op, bool (*isFrom)(MlirType), bool (*isTo)(MlirType)) {
  return isFrom(elementTypeOf(operandOf(op, 0))) && isTo(elementTypeOf(resultOf(op, 0))) &&
         !hasAttribute(op, "roundingmode");
}

MlirValue applyToChunks(Builder *b, const Cpu *cpu, MlirValue tile, Values chunks) {
  MlirOperation op = definingOp(tile);
  MlirType shape = commonType(chunks, elementTypeOf(tile));
  if (isOp(op, "vector.fma"))
    return mulAdd(b, chunks.items[0], chunks.items[1], chunks.items[2]);
  if (isOp(op, "math.exp2") && mlirTypeIsAF32(elementTypeOf(tile)))
    return powerOfTwo(b, chunks.items[0]);
  if ((isOp(op, "math.tanh") || isOp(op, "math.exp")) && mlirTypeIsAF32(elementTypeOf(tile)))
    return approximate(b, op, chunks.items[0]);
  // attn-expand-floats would turn arith's casts into integer ops.
  if (cpu->convertsHalves && isOp(op, "arith.extf") && converts(op, mlirTypeIsAF16, mlirTypeIsAF32))
    return build(b, "llvm.fpext", shape, chunks);
  if (cpu->convertsHalves && isOp(op, "arith.truncf") &&
      converts(op, mlirTypeIsAF32, mlirTypeIsAF16))
    return build(b, "llvm.fptrunc", shape, chunks);

  MlirValue *operands = ARENA_NEW(b->arena, MlirValue, chunks.count);
  for (int i = 0; i < chunks.count; i++)
    operands[i] = broadcastTo(b, chunks.items[i], shape);
  MlirType *types = ARENA_NEW(b->arena, MlirType, resultCount(op));
  for (int i = 0; i < resultCount(op); i++)
    types[i] = withElement(shape, elementTypeOf(resultOf(op, i)));
  MlirOperation narrow =
      buildOpLike(b, op, (Types){types, resultCount(op)}, (Values){operands, chunks.count});
  return resultOf(narrow, (int)mlirOpResultGetResultNumber(tile));
}
