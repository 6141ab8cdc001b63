#include "Transforms/Raise/Uses.h"

#include <string.h>

bool isPure(MlirOperation op) {
  bool isKnown = isInDialect(op, "arith") || isInDialect(op, "math") || isInDialect(op, "tensor") ||
                 isInDialect(op, "linalg") || isOp(op, "affine.apply") ||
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
      // Exporters check the indices of a gather. Those checks go with what they guard.
      if (mlirOperationGetNextInBlock(inner).ptr && !isPure(inner) && !isOp(inner, "cf.assert"))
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

/// Keeps the list in the order of the block. A user is seldom far from its end.
static void insertInOrder(Arena *arena, Ops *list, MlirOperation op) {
  if ((list->count & (list->count - 1)) == 0) {
    MlirOperation *larger = ARENA_NEW(arena, MlirOperation, 2 * list->count);
    list->items = memcpy(larger, list->items, (size_t)list->count * sizeof *larger);
  }
  int place = list->count++;
  for (; place > 0 && mlirOperationIsBeforeInBlock(op, list->items[place - 1]); place--)
    list->items[place] = list->items[place - 1];
  list->items[place] = op;
}

static void addUsers(Graph *g, Cone *cone, MlirOperation op, MlirValue value) {
  for (MlirOpOperand use = mlirValueGetFirstUse(value); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    MlirOperation member = ancestorIn(definingBlock(value), user);
    if (canDoWithout(g, cone, user)) {
      addOp(&cone->sizeQueries, user);
    } else if (!hasOp(&cone->members, member)) {
      addOp(&cone->members, member);
      if (mlirBlockEqual(mlirOperationGetBlock(member), mlirOperationGetBlock(op)) &&
          mlirOperationIsBeforeInBlock(op, member))
        insertInOrder(g->arena, &cone->ops, member);
    }
  }
}

Cone coneOf(Graph *g, MlirOperation first, MlirOperation last) {
  Cone cone = {
      {ARENA_NEW(g->arena, MlirOperation, 1), 1}, last, {.arena = g->arena}, {.arena = g->arena}};
  cone.ops.items[0] = first;
  addOp(&cone.members, first);
  int visited = 0;
  for (int late = 0; visited < cone.ops.count && late < MOST_LATE_OPS; visited++) {
    MlirOperation op = cone.ops.items[visited];
    late += !last.ptr || mlirOperationIsBeforeInBlock(last, op);
    for (int i = 0; op.ptr != last.ptr && i < resultCount(op); i++)
      addUsers(g, &cone, op, resultOf(op, i));
  }
  cone.ops.count = visited;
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
