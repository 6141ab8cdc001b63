#include "Ir/Outline.h"

#include "Support/Bytes.h"

MlirOperation buildFunction(Builder *b, const char *name, Types arguments, Types results) {
  MlirType type = mlirFunctionTypeGet(b->context, arguments.count, arguments.items, results.count,
                                      results.items);
  return buildOp(b, (OpSpec){.name = "func.func",
                             .attributes = ATTRIBUTES({"sym_name", stringAttribute(b, name)},
                                                      {"function_type", mlirTypeAttrGet(type)}),
                             .regions = 1});
}

static int findValue(Values values, MlirValue value) {
  for (int i = 0; i < values.count; i++)
    if (isSame(values.items[i], value))
      return i;
  return -1;
}

static bool isScalarConstant(MlirValue value) {
  return isDefinedBy(value, "arith.constant") && !mlirTypeIsARankedTensor(typeOf(value));
}

static bool comesFromOutside(MlirValue value, MlirOperation op) {
  return !isWithin(mlirBlockGetParentOperation(definingBlock(value)), op);
}

/// `op`, and all that is nested in it.
static Ops flatten(Arena *arena, MlirOperation op) {
  Ops nested = collectOps(arena, op, isAnyOp);
  Ops all = {ARENA_NEW(arena, MlirOperation, nested.count + 1), 0};
  all.items[all.count++] = op;
  for (int i = 0; i < nested.count; i++)
    if (!mlirOperationEqual(nested.items[i], op))
      all.items[all.count++] = nested.items[i];
  return all;
}

static Values findInputs(const Builder *b, MlirOperation op, Ops users) {
  Values inputs = NO_VALUES;
  for (int u = 0; u < users.count; u++)
    for (int i = 0; i < operandCount(users.items[u]); i++) {
      MlirValue value = operandOf(users.items[u], i);
      if (comesFromOutside(value, op) && !isScalarConstant(value) && findValue(inputs, value) < 0)
        inputs = joinValues(b, inputs, VALUES(value));
    }
  return inputs;
}

/// Points what `op` uses from outside at the block's arguments, or at copies of constants.
static void rewire(MlirOperation op, Ops users, Values inputs, MlirBlock block) {
  for (int u = 0; u < users.count; u++)
    for (int i = 0; i < operandCount(users.items[u]); i++) {
      MlirValue value = operandOf(users.items[u], i);
      int input = findValue(inputs, value);
      if (input >= 0) {
        mlirOperationSetOperand(users.items[u], i, mlirBlockGetArgument(block, input));
      } else if (comesFromOutside(value, op)) {
        MlirOperation constant = mlirOperationClone(definingOp(value));
        mlirBlockAppendOwnedOperation(block, constant);
        mlirOperationSetOperand(users.items[u], i, resultOf(constant, 0));
      }
    }
}

Outlined outlineOp(Builder *module, MlirOperation op, const char *name) {
  Values inputs = findInputs(module, op, flatten(module->arena, op));
  Types arguments = typesOf(module, inputs);
  MlirOperation function =
      buildFunction(module, name, arguments, typesOf(module, resultsOf(module, op)));
  Builder body = addBlock(module, function, 0, arguments);
  MlirOperation copy = mlirOperationClone(op);
  rewire(copy, flatten(module->arena, copy), inputs, body.block);
  mlirBlockAppendOwnedOperation(body.block, copy);
  buildOp(&body, (OpSpec){.name = "func.return", .operands = resultsOf(&body, copy)});
  return (Outlined){function, inputs};
}

static void collectPiece(MlirStringRef piece, void *bytes) {
  appendBytes(bytes, piece.data, piece.length);
}

const char *textOfFunction(Arena *arena, MlirOperation function) {
  AttnBytes printed = {0};
  MlirOpPrintingFlags flags = mlirOpPrintingFlagsCreate();
  mlirOpPrintingFlagsUseLocalScope(flags);
  mlirOperationPrintWithFlags(function, flags, collectPiece, &printed);
  mlirOpPrintingFlagsDestroy(flags);
  const char *text = arenaFormat(arena, "%s", printed.data);
  attnBytesFree(&printed);
  return text;
}
