#include "Driver/Express.h"

#include "Ir/Builder.h"
#include "Ir/Diagnostics.h"

static const Expression *expressComparison(const Expresser *e, MlirOperation op) {
  // By arith's predicates: eq, ne, then lt, le, gt and ge, signed and again unsigned.
  int64_t predicate = mlirIntegerAttrGetValueInt(attributeOf(op, "predicate"));
  const Expression *a = express(e, operandOf(op, 0)), *b = express(e, operandOf(op, 1));
  if (predicate < 2)
    return binaryExpression(e->arena, OP_EQ, binaryExpression(e->arena, OP_EQ, a, b),
                            constantExpression(e->arena, predicate == 0));
  bool isGreater = (predicate - 2) % 4 >= 2;
  return binaryExpression(e->arena, predicate % 2 ? OP_LE : OP_LT, isGreater ? b : a,
                          isGreater ? a : b);
}

/// Within their limits sizes are neither negative nor too wide, so signedness and casts mean
/// nothing.
static const Expression *expressOp(const Expresser *e, MlirValue value) {
  static const struct {
    const char *name;
    Operator op;
  } binaries[] = {
      {"arith.addi", OP_ADD},
      {"arith.subi", OP_SUB},
      {"arith.muli", OP_MUL},
      {"arith.divui", OP_DIV},
      {"arith.divsi", OP_DIV},
      {"arith.remui", OP_REM},
      {"arith.remsi", OP_REM},
      {"arith.minsi", OP_MIN},
      {"arith.minui", OP_MIN},
      {"arith.maxsi", OP_MAX},
      {"arith.maxui", OP_MAX},
      {"arith.andi", OP_AND},
      {"arith.ori", OP_OR},
      {"arith.xori", OP_XOR},
      {"arith.shli", OP_SHL},
      {"arith.shrui", OP_SHR},
      {"arith.shrsi", OP_SHR},
      {"arith.ceildivui", OP_CEILDIV},
      {"arith.ceildivsi", OP_CEILDIV},
  };
  static const char *const casts[] = {"arith.index_cast", "arith.index_castui", "arith.extsi",
                                      "arith.extui",      "arith.trunci",       "arith.bitcast"};
  MlirOperation op = definingOp(value);
  for (int i = 0; i < COUNT_OF(binaries); i++)
    if (isOp(op, binaries[i].name))
      return binaryExpression(e->arena, binaries[i].op, express(e, operandOf(op, 0)),
                              express(e, operandOf(op, 1)));
  if (isOpAmong(op, casts, COUNT_OF(casts)))
    return express(e, operandOf(op, 0));
  if (isOp(op, "arith.cmpi"))
    return expressComparison(e, op);
  if (isOp(op, "arith.select"))
    return selectExpression(e->arena, express(e, operandOf(op, 0)), express(e, operandOf(op, 1)),
                            express(e, operandOf(op, 2)));
  return e->expressLeaf(e->context, value);
}

const Expression *express(const Expresser *e, MlirValue value) {
  int64_t constant;
  if (matchInteger(value, &constant))
    return constantExpression(e->arena, constant);
  const Expression *expression = expressOp(e, value);
  if (!expression)
    errorAt(mlirValueGetLocation(value), "a launch needs this value, which is not made of sizes "
                                         "and strides by integer arithmetic");
  return expression;
}
