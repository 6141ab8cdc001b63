#include "Transforms/Raise/Erase.h"

#include "Ir/Arithmetic.h"
#include "Transforms/Raise/Plan.h"

static bool isUnused(MlirOperation op) {
  for (int i = 0; i < resultCount(op); i++)
    if (isUsed(resultOf(op, i)))
      return false;
  return true;
}

/// The ops that use a tensor, if they are all `tensor.dim`. Else none.
static Ops findSizeQueries(Arena *arena, MlirValue tensor) {
  int count = 0;
  for (MlirOpOperand use = mlirValueGetFirstUse(tensor); use.ptr;
       use = mlirOpOperandGetNextUse(use), count++)
    if (!isOp(mlirOpOperandGetOwner(use), "tensor.dim"))
      return (Ops){0};
  Ops queries = {ARENA_NEW(arena, MlirOperation, count), 0};
  for (MlirOpOperand use = mlirValueGetFirstUse(tensor); use.ptr;
       use = mlirOpOperandGetNextUse(use))
    queries.items[queries.count++] = mlirOpOperandGetOwner(use);
  return queries;
}

/// Exporters check the sizes of a mask at run time, which alone would keep the mask alive.
static void answerSizeQueries(MlirOperation op, Map *suspects, Map *answered) {
  Arena arena = {0};
  MlirValue tensor = resultOf(op, 0);
  Ops queries = findSizeQueries(&arena, tensor);
  EarlierLayers none = {.sizeSources = {.arena = &arena}};
  Graph *g = queries.count ? createGraph(&arena, (Goal){op, .earlier = &none}) : NULL;
  Cone cone = {.last = op, .members = {.arena = &arena}};
  for (int i = 0; i < queries.count; i++) {
    Term *size = scalarTerm(g, resultOf(queries.items[i], 0));
    if (!size || size->kind != TERM_INDEX || hasOwnSize((Position){.shape = TERMS(size)}, tensor))
      break;
    Emitter e = {g, &cone, builderBefore(&arena, op)};
    MlirOperation made = definingOp(constIndex(&e.b, 0)); // Marks where the new ops begin.
    addOp(answered, queries.items[i]);
    replaceOp(queries.items[i], VALUES(emitSize(&e, size)));
    for (; made.ptr != op.ptr; made = mlirOperationGetNextInBlock(made))
      addOp(suspects, made);
  }
  arenaFree(&arena);
}

/// Goes backwards, so that users go before what they use, and nested ops are passed before they go.
static void eraseBackwards(Arena *arena, MlirOperation root, Map *suspects, Map *erased) {
  Ops all = collectOps(arena, root, isAnyOp);
  Map answered = {.arena = arena};
  for (int i = all.count - 1; i >= 0; i--) {
    MlirOperation op = all.items[i];
    if (hasOp(&answered, op) || !hasOp(suspects, op) || !isPure(op))
      continue;
    answerSizeQueries(op, suspects, &answered);
    if (!isUnused(op))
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
  // For the ops that were made on the way, and size queries ahead of an op that was moved.
  eraseBackwards(arena, root, suspects, erased);
}
