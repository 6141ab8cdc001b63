// attn-hide-bf16: carries bf16 as i16 in the LLVM dialect. LLVM's x86 back end keeps a bfloat in an
// f32 register between blocks, and calls __truncsfbf2 to get it back, which many hosts lack.
#include "Ir/Builder.h"
#include "Transforms/Passes.h"

static bool isBf16(MlirValue value) { return mlirTypeIsABF16(elementTypeOf(value)); }

static MlirType bitsType(const Builder *b, MlirValue value) {
  return withElement(typeOf(value), intType(b, 16));
}

/// Whether the op only moves bits, so that their type is free to change.
static bool movesBits(MlirOperation op) {
  static const char *const names[] = {"llvm.load",
                                      "llvm.store",
                                      "llvm.bitcast",
                                      "llvm.select",
                                      "llvm.br",
                                      "llvm.cond_br",
                                      "llvm.switch",
                                      "llvm.extractelement",
                                      "llvm.insertelement",
                                      "llvm.mlir.poison",
                                      "llvm.shufflevector",
                                      "llvm.mlir.undef"};
  return isOpAmong(op, names, COUNT_OF(names));
}

static bool isOnHost(MlirOperation op) {
  return isOp(mlirOperationGetParentOperation(op), "llvm.func") &&
         !enclosingOp(op, "gpu.module").ptr;
}

/// Gives the users of `value` its bits instead.
static void castAfter(Builder b, MlirOperation next, MlirValue value) {
  b.before = next;
  MlirValue bits = build(&b, "llvm.bitcast", bitsType(&b, value), VALUES(value));
  mlirValueReplaceAllUsesOfWith(value, bits);
  mlirOperationSetOperand(definingOp(bits), 0, value);
}

/// An op that needs real bf16 operands gets them from a cast, which moves bits.
static void castOperands(Builder *b, MlirOperation op) {
  for (int i = 0; i < operandCount(op) && !movesBits(op); i++) {
    MlirValue operand = operandOf(op, i);
    if (isBf16(operand))
      mlirOperationSetOperand(op, i, build(b, "llvm.bitcast", typeOf(operand), VALUES(operand)));
  }
}

static void retypeResults(const Builder *b, MlirOperation op) {
  for (int i = 0; i < resultCount(op); i++) {
    MlirValue result = resultOf(op, i);
    if (isBf16(result) && movesBits(op))
      mlirValueSetType(result, bitsType(b, result));
    else if (isBf16(result) && mlirOperationGetNextInBlock(op).ptr)
      castAfter(*b, mlirOperationGetNextInBlock(op), result);
  }
}

static void retypeArguments(const Builder *b) {
  bool isEntry = mlirBlockEqual(b->block, bodyOf(mlirBlockGetParentOperation(b->block), 0));
  for (intptr_t i = 0; i < mlirBlockGetNumArguments(b->block); i++) {
    MlirValue argument = mlirBlockGetArgument(b->block, i);
    if (isBf16(argument) && isEntry)
      castAfter(*b, mlirBlockGetFirstOperation(b->block), argument);
    else if (isBf16(argument))
      mlirValueSetType(argument, bitsType(b, argument));
  }
}

bool hideBf16(MlirOperation module, const Options *options) {
  (void)options;
  Arena arena = {0};
  Ops ops = collectOps(&arena, module, isOnHost);
  for (int i = 0; i < ops.count; i++) {
    Builder b = builderBefore(&arena, ops.items[i]);
    castOperands(&b, ops.items[i]);
  }
  for (int i = 0; i < ops.count; i++) {
    Builder b = builderBefore(&arena, ops.items[i]);
    retypeResults(&b, ops.items[i]);
    if (!mlirOperationGetNextInBlock(ops.items[i]).ptr)
      retypeArguments(&b);
  }
  arenaFree(&arena);
  return true;
}
