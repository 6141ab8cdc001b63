#include "Support/Tidy.h"

static bool isPure(MlirOperation op) {
  return isInDialect(op, "arith") || isInDialect(op, "math") || isInDialect(op, "vector") ||
         isOp(op, "memref.dim") || isOp(op, "tensor.dim");
}

static bool areEquivalent(MlirOperation a, MlirOperation b) {
  if (operandCount(a) != operandCount(b) || resultCount(a) != 1 || resultCount(b) != 1 ||
      !mlirTypeEqual(typeOf(resultOf(a, 0)), typeOf(resultOf(b, 0))))
    return false;
  for (int i = 0; i < operandCount(a); i++)
    if (!isSame(operandOf(a, i), operandOf(b, i)))
      return false;
  return haveSameNameAndAttributes(a, b);
}

/// The pure ops that dominate the current one, latest first.
typedef struct Available {
  MlirOperation op;
  const struct Available *earlier;
} Available;

static void mergeRepeats(Arena *arena, MlirOperation op, MlirOperation end,
                         const Available *available) {
  for (MlirOperation next; op.ptr != end.ptr; op = next) {
    next = mlirOperationGetNextInBlock(op);
    for (int region = 0; region < mlirOperationGetNumRegions(op); region++)
      if (bodyOf(op, region).ptr)
        mergeRepeats(arena, mlirBlockGetFirstOperation(bodyOf(op, region)), NO_OP, available);
    if (!isPure(op))
      continue;
    const Available *twin = available;
    while (twin && !areEquivalent(twin->op, op))
      twin = twin->earlier;
    if (twin) {
      mlirValueReplaceAllUsesOfWith(resultOf(op, 0), resultOf(twin->op, 0));
      continue;
    }
    Available *latest = ARENA_NEW(arena, Available, 1);
    *latest = (Available){op, available};
    available = latest;
  }
}

static bool hasUsedResult(MlirOperation op) {
  for (int i = 0; i < resultCount(op); i++)
    if (isUsed(resultOf(op, i)))
      return true;
  return false;
}

/// Goes backwards, so that one visit erases a whole unused chain.
static void eraseUnused(Arena *arena, MlirOperation first, MlirOperation end) {
  const Available *last = NULL;
  for (MlirOperation op = first; op.ptr != end.ptr; op = mlirOperationGetNextInBlock(op)) {
    Available *latest = ARENA_NEW(arena, Available, 1);
    *latest = (Available){op, last};
    last = latest;
  }
  for (; last; last = last->earlier) {
    MlirOperation op = last->op;
    for (int region = 0; region < mlirOperationGetNumRegions(op); region++)
      if (bodyOf(op, region).ptr)
        eraseUnused(arena, mlirBlockGetFirstOperation(bodyOf(op, region)), NO_OP);
    if ((isPure(op) || isOp(op, "attn.load_tile")) && !hasUsedResult(op))
      mlirOperationDestroy(op);
  }
}

void tidyOps(Arena *arena, MlirOperation first, MlirOperation end) {
  mergeRepeats(arena, first, end, NULL);
  eraseUnused(arena, first, end);
}
