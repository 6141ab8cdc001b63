#include "Transforms/Raise/Uses.h"

#include <string.h>

bool isPure(MlirOperation op) {
  bool isKnown = isInDialect(op, "arith") || isInDialect(op, "math") || isInDialect(op, "tensor") ||
                 isInDialect(op, "linalg") ||
                 (isInDialect(op, "tosa") && !strstr(nameOf(op), "variable") &&
                  !isOp(op, "tosa.custom") && !isOp(op, "tosa.while_loop"));
  if (!isKnown || resultCount(op) == 0)
    return false;
  for (int i = 0; i < operandCount(op); i++)
    if (mlirTypeIsAMemRef(typeOf(operandOf(op, i))))
      return false;
  for (int region = 0; region < mlirOperationGetNumRegions(op); region++) {
    if (!bodyOf(op, region).ptr)
      continue;
    FOR_EACH_OP(inner, bodyOf(op, region)) {
      if (mlirOperationGetNextInBlock(inner).ptr && !isPure(inner))
        return false;
    }
  }
  return true;
}

/// The op in `block` that is or holds `op`, or `op` itself if there is none.
static MlirOperation ancestorIn(MlirBlock block, MlirOperation op) {
  for (MlirOperation outer = op; outer.ptr; outer = mlirOperationGetParentOperation(outer))
    if (mlirBlockEqual(mlirOperationGetBlock(outer), block))
      return outer;
  return op;
}

bool isInCone(const Cone *cone, MlirValue value) {
  return isPresent(value) && hasOp(&cone->members, definingOp(value));
}

bool isSizeQuery(const Cone *cone, MlirOperation op) { return hasOp(&cone->sizeQueries, op); }

static bool canDoWithout(Graph *g, const Cone *cone, MlirOperation query) {
  const Term *size = isOp(query, "tensor.dim") ? scalarTerm(g, resultOf(query, 0)) : NULL;
  if (!size || size->kind != TERM_INDEX)
    return false;
  for (int i = 0; i < size->count; i++)
    if (isInCone(cone, size->operands[i]->value))
      return false;
  return true;
}

static void addUsers(Graph *g, Cone *cone, MlirValue value) {
  for (MlirOpOperand use = mlirValueGetFirstUse(value); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (canDoWithout(g, cone, user))
      addOp(&cone->sizeQueries, user);
    else
      addOp(&cone->members, ancestorIn(definingBlock(value), user));
  }
}

Cone coneOf(Graph *g, MlirOperation first, MlirOperation last) {
  Cone cone = {.last = last, .members = {.arena = g->arena}, .sizeQueries = {.arena = g->arena}};
  addOp(&cone.members, first);
  for (MlirOperation op = first; op.ptr; op = mlirOperationGetNextInBlock(op))
    for (int i = 0; op.ptr != last.ptr && hasOp(&cone.members, op) && i < resultCount(op); i++)
      addUsers(g, &cone, resultOf(op, i));
  cone.ops.items = ARENA_NEW(g->arena, MlirOperation, cone.members.count);
  for (MlirOperation op = first; op.ptr; op = mlirOperationGetNextInBlock(op))
    if (hasOp(&cone.members, op))
      cone.ops.items[cone.ops.count++] = op;
  return cone;
}

MlirOperation findSurvivingUser(const Cone *cone, const Map *doomed, MlirValue value) {
  for (MlirOpOperand use = mlirValueGetFirstUse(value); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (!isSizeQuery(cone, user) && !hasOp(doomed, ancestorIn(definingBlock(value), user)))
      return user;
  }
  return NO_OP;
}

static bool isAnyOp(MlirOperation op) { return op.ptr != NULL; }

static bool isUnused(MlirOperation op) {
  for (int i = 0; i < resultCount(op); i++)
    if (isUsed(resultOf(op, i)))
      return false;
  return true;
}

/// Goes backwards, so that users go before what they use, and nested ops are passed before they go.
static void eraseBackwards(Arena *arena, MlirOperation root, Map *suspects, Map *erased) {
  Ops all = collectOps(arena, root, isAnyOp);
  for (int i = all.count - 1; i >= 0; i--) {
    MlirOperation op = all.items[i];
    if (!hasOp(suspects, op) || !isUnused(op) || !isPure(op))
      continue;
    Ops users = collectOps(arena, op, isAnyOp);
    for (int u = 0; u < users.count; u++)
      for (int n = 0; n < operandCount(users.items[u]); n++)
        if (definingOp(operandOf(users.items[u], n)).ptr)
          addOp(suspects, definingOp(operandOf(users.items[u], n)));
    addOp(erased, op);
    mlirOperationDestroy(op);
  }
}

void eraseUnused(Arena *arena, MlirOperation root, Map *suspects, Map *erased) {
  eraseBackwards(arena, root, suspects, erased);
  // An op that was moved may have had an unused size query ahead of it.
  eraseBackwards(arena, root, suspects, erased);
}
