#include "Transforms/Gpu/Filler.h"

/// Roughly, in issue slots. Moving elements about and computing addresses is mostly free.
static int costOf(MlirOperation op) {
  if (isOp(op, "rocdl.exp2"))
    return 3;
  if (isOp(op, "llvm.store") || isOp(op, "rocdl.raw.ptr.buffer.load") || isOp(op, "scf.if"))
    return 3;
  if (isOp(op, "llvm.call_intrinsic") || isOp(op, "rocdl.cvt.pkrtz"))
    return 1;
  bool isArithmetic = isInDialect(op, "arith") || isInDialect(op, "math");
  if (!isArithmetic || isOp(op, "arith.constant") || isOp(op, "arith.negf") ||
      !mlirTypeIsAFloat(elementTypeOf(resultOf(op, 0))))
    return 0;
  return packLength(resultOf(op, 0));
}

Filler setAside(Frame *frame, Task task, int gaps) {
  if (!task.emit)
    return (Filler){0};
  Filler filler = {.frame = frame, .aside = mlirBlockCreate(0, NULL, NULL), .gaps = gaps};
  MlirBlock block = frame->b.block;
  frame->b.block = filler.aside;
  task.emit(task.state);
  frame->b.block = block;
  FOR_EACH_OP(op, filler.aside) { filler.cost += costOf(op); }
  return filler;
}

void fillGap(Filler *filler) {
  if (!filler->aside.ptr)
    return;
  int gaps = filler->gaps--;
  int total = filler->cost;
  for (MlirOperation op; (op = mlirBlockGetFirstOperation(filler->aside)).ptr;) {
    // An op goes in this gap if its middle does.
    if (gaps > 1 && (2 * (total - filler->cost) + costOf(op)) * gaps > 2 * total)
      return;
    filler->cost -= costOf(op);
    mlirOperationRemoveFromParent(op);
    mlirBlockAppendOwnedOperation(filler->frame->b.block, op);
  }
  mlirBlockDestroy(filler->aside);
  filler->aside.ptr = NULL;
}
