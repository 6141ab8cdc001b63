#include "Transforms/Gpu/KeyLoops.h"

#include "Support/Arithmetic.h"
#include "Support/Map.h"
#include "Transforms/Gpu/Products.h"

/// The ops of one block of keys: its loads, and what depends on them up to the product with v.
typedef struct Body {
  MlirOperation last;
  Map members; ///< By their first result.
  Values ops;  ///< The same, in order.
} Body;

static bool isMember(const Body *body, MlirOperation op) {
  return op.ptr && resultCount(op) > 0 && isPresent(lookUpValue(&body->members, resultOf(op, 0)));
}

static void admit(Body *body, MlirOperation op) {
  mapValue(&body->members, resultOf(op, 0), resultOf(op, 0));
}

/// Follows a block of k or v back through its conversions, to its load.
static void admitLoad(Body *body, MlirValue block) {
  MlirOperation op = definingOp(block);
  while (isInDialect(op, "arith") && operandCount(op) > 0)
    op = definingOp(operandOf(op, 0));
  if (isOp(op, "attn.load_tile"))
    admit(body, op);
}

static bool hasOperands(MlirOperation op) { return operandCount(op) > 0; }

static bool usesMember(const Body *body, MlirOperation op) {
  Ops users = collectOps(body->members.arena, op, hasOperands);
  for (int i = 0; i < users.count; i++)
    for (int operand = 0; operand < operandCount(users.items[i]); operand++)
      if (isMember(body, definingOp(operandOf(users.items[i], operand))))
        return true;
  return false;
}

/// False if an op with no result, such as a store, would have to go into the loop.
static bool findBody(const Builder *b, MlirOperation first, Body *body) {
  admit(body, first);
  admitLoad(body, operandOf(first, 1));
  admitLoad(body, operandOf(body->last, 1));
  admit(body, body->last);
  FOR_EACH_OP(op, b->block) {
    if (!isMember(body, op) && !usesMember(body, op))
      continue;
    if (resultCount(op) == 0)
      return false;
    admit(body, op);
    body->ops = joinValues(b, body->ops, VALUES(resultOf(op, 0)));
    if (op.ptr == body->last.ptr)
      break;
  }
  return true;
}

/// Null if there is none.
static MlirOpOperand firstUseOutside(const Body *body, MlirValue value) {
  MlirOpOperand use = mlirValueGetFirstUse(value);
  for (; use.ptr; use = mlirOpOperandGetNextUse(use)) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    while (user.ptr && !isMember(body, user))
      user = mlirOperationGetParentOperation(user);
    if (!user.ptr)
      break;
  }
  return use;
}

static void moveIntoLoop(Builder *b, const Body *body) {
  Values carried = NO_VALUES, zeros = NO_VALUES;
  for (int i = 0; i < body->ops.count; i++) {
    Values results = resultsOf(b, definingOp(body->ops.items[i]));
    for (int r = 0; r < results.count; r++) {
      if (!firstUseOutside(body, results.items[r]).ptr)
        continue;
      carried = joinValues(b, carried, VALUES(results.items[r]));
      zeros = joinValues(b, zeros, VALUES(constZero(b, typeOf(results.items[r]))));
    }
  }
  MlirValue zero = constI32(b, 0);
  MlirValue one = constI32(b, 1);
  Loop loop = beginFor(b, zero, one, one, zeros);
  for (int i = 0; i < carried.count; i++)
    for (MlirOpOperand use; (use = firstUseOutside(body, carried.items[i])).ptr;)
      mlirOperationSetOperand(mlirOpOperandGetOwner(use), mlirOpOperandGetOperandNumber(use),
                              resultOf(loop.op, i));
  endFor(&loop, carried);
  for (int i = 0; i < body->ops.count; i++)
    mlirOperationMoveBefore(definingOp(body->ops.items[i]),
                            mlirBlockGetTerminator(bodyOf(loop.op, 0)));
}

void restoreKeyLoops(Arena *arena, MlirOperation kernel) {
  MlirOperation first = NO_OP;
  for (MlirOperation op = mlirBlockGetFirstOperation(bodyOf(kernel, 0)), next; op.ptr; op = next) {
    next = mlirOperationGetNextInBlock(op);
    if (!isOp(op, "vector.contract"))
      continue;
    if (first.ptr && roleOf(op) == VALUE_PRODUCT) {
      Builder b = builderBefore(arena, next);
      Body body = {.last = op, .members.arena = arena};
      if (findBody(&b, first, &body))
        moveIntoLoop(&b, &body);
    }
    first = roleOf(op) == SCORE_PRODUCT ? op : NO_OP;
  }
}
