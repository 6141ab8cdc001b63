#include "Transforms/Gpu/Lds.h"

#include "Transforms/Gpu/Panels.h"

#include "mlir-c/Dialect/LLVM.h"

enum { LDS_ADDRESS_SPACE = 3, LDS_ALIGNMENT = 128 };

LdsBuffer *allocateLds(Lowering *lowering, const char *purpose, int bytes) {
  Builder *module = &lowering->module;
  const char *name = arenaFormat(lowering->arena, "%s.%s", lowering->name, purpose);
  int alignment = usesWarpgroups(&lowering->schedule) ? PANEL_ALIGNMENT : LDS_ALIGNMENT;
  MlirType type = mlirLLVMArrayTypeGet(intType(module, 8), (unsigned)bytes);
  buildOp(module, (OpSpec){.name = "llvm.mlir.global",
                           .attributes = ATTRIBUTES(
                               {"sym_name", stringAttribute(module, name)},
                               {"global_type", mlirTypeAttrGet(type)},
                               {"linkage", parseAttribute(module, "#llvm.linkage<internal>")},
                               {"addr_space", intAttribute(module, 32, LDS_ADDRESS_SPACE)},
                               {"alignment", intAttribute(module, 64, alignment)}),
                           .regions = 1});
  Builder *b = &lowering->root->b;
  LdsBuffer buffer = {0};
  buffer.address =
      buildWith(b, "llvm.mlir.addressof", pointerType(b, LDS_ADDRESS_SPACE), NO_VALUES,
                ATTRIBUTES({"global_name", mlirFlatSymbolRefAttrGet(b->context, stringRef(name))}));
  return partOfLds(lowering, &buffer);
}

LdsBuffer *partOfLds(Lowering *lowering, const LdsBuffer *buffer) {
  LdsBuffer *part = ARENA_NEW(lowering->arena, LdsBuffer, 1);
  *part = (LdsBuffer){.address = buffer->address, .next = lowering->ldsBuffers};
  lowering->ldsBuffers = part;
  return part;
}

static void setLdsState(Lowering *lowering, bool isInUse) {
  for (LdsBuffer *buffer = lowering->ldsBuffers; buffer; buffer = buffer->next)
    buffer->wasRead = buffer->wasWritten = isInUse;
}

void forgetLdsState(Lowering *lowering) { setLdsState(lowering, true); }

void finishCopies(Frame *frame) {
  const LdsBuffer *buffer = frame->lowering->ldsBuffers;
  while (buffer && !(buffer->takesCopies && buffer->wasWritten))
    buffer = buffer->next;
  if (buffer)
    frame->lowering->instructions->awaitCopies(&frame->b);
  if (usesWarpgroups(&frame->lowering->schedule))
    frame->lowering->instructions->publishLds(&frame->b);
}

void placeBarrier(Frame *frame) {
  Lowering *lowering = frame->lowering;
  MlirOperation owner = mlirBlockGetParentOperation(frame->source);
  for (; owner.ptr != lowering->forall.ptr; owner = mlirOperationGetParentOperation(owner))
    if (isOp(owner, "scf.if"))
      refuse(lowering, owner, "holds work that needs a barrier, which not all waves might reach");
  finishCopies(frame);
  lowering->instructions->barrier(&frame->b);
  setLdsState(lowering, false);
}

void beginReading(Frame *frame, LdsBuffer *buffer) {
  if (buffer->wasWritten)
    placeBarrier(frame);
  buffer->wasRead = true;
}

void beginWriting(Frame *frame, LdsBuffer *buffer) {
  if (buffer->wasRead || buffer->wasWritten)
    placeBarrier(frame);
  buffer->wasWritten = true;
}
