// Integer expressions of a function's dynamic sizes and strides.
#ifndef ATTN_RUNTIME_EXPRESSION_H
#define ATTN_RUNTIME_EXPRESSION_H

#include "Support/Arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum Operator {
  OP_CONSTANT,
  OP_SYMBOL,
  OP_ADD,
  OP_SUB,
  OP_MUL,
  OP_DIV,
  OP_REM,
  OP_CEILDIV,
  OP_MIN,
  OP_MAX,
  OP_EQ,
  OP_LT,
  OP_LE,
  OP_AND,
  OP_OR,
  OP_XOR,
  OP_SHL,
  OP_SHR,
  OP_SELECT,
  OPERATOR_COUNT
} Operator;

typedef struct Expression {
  Operator op;
  int64_t value; ///< The constant, or the symbol's number.
  const struct Expression *operands[3];
} Expression;

/// As the manifest spells it, from OP_ADD on.
const char *operatorName(Operator op);
static inline int operatorArity(Operator op) { return op < OP_ADD ? 0 : op == OP_SELECT ? 3 : 2; }

const Expression *constantExpression(Arena *arena, int64_t value);
const Expression *symbolExpression(Arena *arena, int symbol);
/// These two fold constants and identities, and give null if an operand is null.
const Expression *binaryExpression(Arena *arena, Operator op, const Expression *a,
                                   const Expression *b);
const Expression *selectExpression(Arena *arena, const Expression *condition, const Expression *a,
                                   const Expression *b);

bool isSameExpression(const Expression *a, const Expression *b);

/// Returns false on an overflow or a division by 0.
bool evaluateExpression(const Expression *expression, const int64_t *symbols, int64_t *value);

#endif
