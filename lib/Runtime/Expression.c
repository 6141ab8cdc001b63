#include "Runtime/Expression.h"

#include "Support/Numbers.h"

const char *operatorName(Operator op) {
  static const char *const names[OPERATOR_COUNT] = {
      [OP_ADD] = "add",       [OP_SUB] = "sub", [OP_MUL] = "mul",         [OP_DIV] = "div",
      [OP_REM] = "rem",       [OP_MIN] = "min", [OP_CEILDIV] = "ceildiv", [OP_MAX] = "max",
      [OP_EQ] = "eq",         [OP_LT] = "lt",   [OP_LE] = "le",           [OP_AND] = "and",
      [OP_OR] = "or",         [OP_XOR] = "xor", [OP_SHL] = "shl",         [OP_SHR] = "shr",
      [OP_SELECT] = "select",
  };
  return names[op];
}

static bool divide(Operator op, int64_t a, int64_t b, int64_t *value) {
  if (b <= 0)
    return false;
  *value = op == OP_REM ? a % b : a / b + (op == OP_CEILDIV && a % b > 0);
  return true;
}

static bool shift(Operator op, int64_t a, int64_t bits, int64_t *value) {
  if (bits < 0 || bits > 62)
    return false;
  if (op == OP_SHL)
    return !__builtin_mul_overflow(a, (int64_t)1 << bits, value);
  *value = a >> bits;
  return true;
}

static int64_t applyInfallible(Operator op, int64_t a, int64_t b) {
  switch (op) {
  case OP_MIN:
    return minOf(a, b);
  case OP_MAX:
    return maxOf(a, b);
  case OP_EQ:
    return a == b;
  case OP_LT:
    return a < b;
  case OP_LE:
    return a <= b;
  case OP_AND:
    return a & b;
  case OP_OR:
    return a | b;
  default:
    return a ^ b;
  }
}

static bool apply(Operator op, int64_t a, int64_t b, int64_t *value) {
  switch (op) {
  case OP_ADD:
    return !__builtin_add_overflow(a, b, value);
  case OP_SUB:
    return !__builtin_sub_overflow(a, b, value);
  case OP_MUL:
    return !__builtin_mul_overflow(a, b, value);
  case OP_DIV:
  case OP_REM:
  case OP_CEILDIV:
    return divide(op, a, b, value);
  case OP_SHL:
  case OP_SHR:
    return shift(op, a, b, value);
  default:
    *value = applyInfallible(op, a, b);
    return true;
  }
}

bool evaluateExpression(const Expression *expression, const int64_t *symbols, int64_t *value) {
  if (expression->op == OP_CONSTANT || expression->op == OP_SYMBOL) {
    *value = expression->op == OP_SYMBOL ? symbols[expression->value] : expression->value;
    return true;
  }
  int64_t a, b;
  if (!evaluateExpression(expression->operands[0], symbols, &a))
    return false;
  if (expression->op == OP_SELECT)
    return evaluateExpression(expression->operands[a ? 1 : 2], symbols, value);
  return evaluateExpression(expression->operands[1], symbols, &b) &&
         apply(expression->op, a, b, value);
}

static const Expression *create(Arena *arena, Expression expression) {
  Expression *copy = ARENA_NEW(arena, Expression, 1);
  *copy = expression;
  return copy;
}

const Expression *constantExpression(Arena *arena, int64_t value) {
  return create(arena, (Expression){.op = OP_CONSTANT, .value = value});
}

const Expression *symbolExpression(Arena *arena, int symbol) {
  return create(arena, (Expression){.op = OP_SYMBOL, .value = symbol});
}

static bool isConstant(const Expression *expression, int64_t value) {
  return expression->op == OP_CONSTANT && expression->value == value;
}

const Expression *binaryExpression(Arena *arena, Operator op, const Expression *a,
                                   const Expression *b) {
  if (!a || !b)
    return NULL;
  int64_t value;
  if (a->op == OP_CONSTANT && b->op == OP_CONSTANT && apply(op, a->value, b->value, &value))
    return constantExpression(arena, value);
  if ((op == OP_ADD && isConstant(a, 0)) || (op == OP_MUL && isConstant(a, 1)))
    return b;
  if (((op == OP_ADD || op == OP_SUB) && isConstant(b, 0)) ||
      ((op == OP_MUL || op == OP_DIV || op == OP_CEILDIV) && isConstant(b, 1)))
    return a;
  return create(arena, (Expression){.op = op, .operands = {a, b}});
}

const Expression *selectExpression(Arena *arena, const Expression *condition, const Expression *a,
                                   const Expression *b) {
  if (!condition || !a || !b)
    return NULL;
  if (condition->op == OP_CONSTANT)
    return condition->value ? a : b;
  return create(arena, (Expression){.op = OP_SELECT, .operands = {condition, a, b}});
}

bool isSameExpression(const Expression *a, const Expression *b) {
  if (a->op != b->op || a->value != b->value)
    return false;
  for (int i = 0; i < operatorArity(a->op); i++)
    if (!isSameExpression(a->operands[i], b->operands[i]))
      return false;
  return true;
}
