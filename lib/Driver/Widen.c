#include "Driver/Widen.h"

#include "Driver/Interface.h"
#include "Ir/Map.h"

static bool isNarrow(MlirValue value) {
  MlirType type = typeOf(value);
  return (mlirTypeIsARankedTensor(type) || !mlirTypeIsAShaped(type)) &&
         mlirTypeIsAFloat(elementOf(type)) && bitsOf(elementOf(type)) < 64;
}

static bool canWiden(MlirValue value) {
  MlirType type = typeOf(value);
  return !isFp8(elementOf(type)) && (mlirTypeIsARankedTensor(type) || !mlirTypeIsAShaped(type));
}

static bool isTerminatorOf(MlirOperation op, MlirOperation parent) {
  return mlirOperationEqual(op, mlirBlockGetTerminator(mlirOperationGetBlock(op))) &&
         !isOp(parent, "func.func");
}

static bool isArithmetic(MlirOperation op) {
  if (isTerminatorOf(op, mlirOperationGetParentOperation(op)))
    return true;
  bool isKnown = isInDialect(op, "arith") || isInDialect(op, "math") || isInDialect(op, "linalg") ||
                 isInDialect(op, "tensor") || isOp(op, "scf.if") || isOp(op, "scf.for");
  for (int i = 0; i < operandCount(op); i++)
    isKnown &= canWiden(operandOf(op, i));
  for (int i = 0; i < resultCount(op); i++)
    isKnown &= canWiden(resultOf(op, i));
  return isKnown && !isOp(op, "arith.constant") && !isOp(op, "arith.bitcast") &&
         !isOp(op, "tensor.bitcast");
}

/// By way of f32, which the host's conversions of 16-bit floats need.
static MlirValue convert(Builder *b, MlirValue x, MlirType element) {
  int from = bitsOf(elementTypeOf(x)), to = bitsOf(element);
  if (from == to)
    return x;
  if (from != 32 && to != 32)
    return convert(b, convert(b, x, f32Type(b)), element);
  return build(b, from < to ? "arith.extf" : "arith.truncf", withElement(typeOf(x), element),
               VALUES(x));
}

/// `written` maps each widened value to the element type that it had.
static void widenValue(Map *written, MlirValue value) {
  if (!isNarrow(value))
    return;
  mapInsert(written, (Key){.pointer = value.ptr}, elementTypeOf(value).ptr);
  MlirType f64 = mlirF64TypeGet(mlirTypeGetContext(typeOf(value)));
  mlirValueSetType(value, withElement(typeOf(value), f64));
}

static void narrowOperands(Builder *b, const Map *written, MlirOperation op) {
  for (int i = 0; i < operandCount(op); i++) {
    MlirType element = {mapFind(written, (Key){.pointer = operandOf(op, i).ptr})};
    if (element.ptr)
      mlirOperationSetOperand(op, i, convert(b, operandOf(op, i), element));
  }
}

static void widenBlock(Map *written, MlirBlock block);

static void widenOp(Map *written, MlirOperation op) {
  Builder b = builderBefore(written->arena, op);
  if (!isArithmetic(op)) {
    narrowOperands(&b, written, op);
    Ops inner = collectOps(written->arena, op, isAnyOp);
    for (int i = 0; i < inner.count; i++)
      narrowOperands(&b, written, inner.items[i]);
    return;
  }
  for (int i = 0; i < operandCount(op); i++)
    if (isNarrow(operandOf(op, i)))
      mlirOperationSetOperand(op, i, convert(&b, operandOf(op, i), mlirF64TypeGet(b.context)));
  for (int i = 0; i < resultCount(op); i++)
    widenValue(written, resultOf(op, i));
  for (int region = 0; region < mlirOperationGetNumRegions(op); region++) {
    MlirBlock body = bodyOf(op, region);
    for (intptr_t i = 0; body.ptr && i < mlirBlockGetNumArguments(body); i++)
      widenValue(written, mlirBlockGetArgument(body, i));
    widenBlock(written, body);
  }
}

static void widenBlock(Map *written, MlirBlock block) {
  FOR_EACH_OP(op, block) { widenOp(written, op); }
}

static bool isIdleCast(MlirOperation op) {
  return (isOp(op, "arith.extf") || isOp(op, "arith.truncf")) &&
         mlirTypeEqual(typeOf(operandOf(op, 0)), typeOf(resultOf(op, 0)));
}

void widenFloats(Arena *arena, MlirOperation module) {
  Map written = {.arena = arena};
  Ops functions = collectOps(arena, module, isDefinedFunction);
  for (int i = 0; i < functions.count; i++) {
    MlirBlock block = bodyOf(functions.items[i], 0);
    for (; block.ptr; block = mlirBlockGetNextInRegion(block))
      widenBlock(&written, block);
  }
  // Only now, since until here a cast's result said which type its users want.
  Ops casts = collectOps(arena, module, isIdleCast);
  for (int i = 0; i < casts.count; i++)
    replaceOp(casts.items[i], VALUES(operandOf(casts.items[i], 0)));
}
