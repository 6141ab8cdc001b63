#include "Analysis/LdsUses.h"

#include "Ir/Diagnostics.h"
#include "Ir/Map.h"
#include "Layout/LayoutAttributes.h"

bool isLdsAllocation(MlirOperation op) { return isOp(op, "attn.alloc_lds"); }

bool isExchange(MlirOperation op) {
  return isOp(op, "attn.all_reduce") || isOp(op, "attn.convert_layout");
}

bool joinsScalar(MlirOperation op) {
  return isOp(op, "attn.all_reduce") && rowsOf(resultOf(op, 0)) * columnsOf(resultOf(op, 0)) == 1;
}

int bufferBytes(MlirValue buffer) {
  int64_t bytes = (int64_t)rowsOf(buffer) * columnsOf(buffer) * bytesOf(elementTypeOf(buffer));
  if (swizzleAttributeOf(buffer).ptr) {
    Swizzle swizzle = swizzleOf(buffer);
    bytes += paddingBytes(&swizzle);
  }
  return (int)minOf(bytes, INT32_MAX);
}

bool overlapInLds(MlirOperation allocation, MlirOperation other) {
  int64_t offset = intAttributeOf(allocation, "offset"),
          otherOffset = intAttributeOf(other, "offset");
  return offset < otherOffset + bufferBytes(resultOf(other, 0)) &&
         otherOffset < offset + bufferBytes(resultOf(allocation, 0));
}

LdsUses ldsUsesOf(MlirOperation op) {
  LdsUses uses = {0};
  if (isOp(op, "attn.mma_wait"))
    op = definingOp(operandOf(op, 0));
  if (isOp(op, "attn.mma")) {
    uses.read[0] = operandOf(op, 1);
    uses.read[1] = isTile(operandOf(op, 0)) ? NO_VALUE : operandOf(op, 0);
  } else if (isOp(op, "attn.lds_store") || (isExchange(op) && operandCount(op) > 1)) {
    uses.written = operandOf(op, 1);
  }
  return uses;
}

/// The allocation that the buffer is before any loop has run; null if it is none.
static MlirOperation firstAllocation(MlirValue buffer) {
  for (;;) {
    MlirOperation op = definingOp(buffer);
    if (isLdsAllocation(op))
      return op;
    MlirOperation loop = op.ptr ? op : mlirBlockGetParentOperation(definingBlock(buffer));
    if (!isOp(loop, "scf.for"))
      return NO_OP;
    intptr_t index =
        op.ptr ? mlirOpResultGetResultNumber(buffer) : mlirBlockArgumentGetArgNumber(buffer) - 1;
    buffer = operandOf(loop, LOOP_BOUNDS + (int)index);
  }
}

MlirAttribute swizzleAttributeOf(MlirValue buffer) {
  MlirOperation allocation = firstAllocation(buffer);
  return allocation.ptr ? attributeOf(allocation, "swizzle") : (MlirAttribute){NULL};
}

static bool checkCarried(MlirOperation op, int index) {
  MlirOperation yield = mlirBlockGetTerminator(bodyOf(op, 0));
  MlirValue next = operandOf(yield, index);
  bool isValid = isOp(op, "scf.for") && mlirValueIsABlockArgument(next) &&
                 definingBlock(next).ptr == bodyOf(op, 0).ptr &&
                 swizzleAttributeOf(next).ptr == swizzleAttributeOf(resultOf(op, index)).ptr;
  for (int i = 0; isValid && i < index; i++)
    isValid = !isSame(operandOf(yield, i), next) &&
              !isSame(operandOf(op, LOOP_BOUNDS + i), operandOf(op, LOOP_BOUNDS + index));
  return isValid || opError(op, "gives a buffer, but only a loop may, by letting distinct buffers "
                                "of one swizzle change places");
}

static bool checkUse(MlirOperation kernel, MlirOperation op, MlirValue buffer) {
  if (!isPresent(buffer))
    return true;
  MlirOperation allocation = firstAllocation(buffer);
  if (!allocation.ptr || !isWithin(allocation, kernel))
    return opError(op, "needs a buffer from an attn.alloc_lds in its kernel");
  return hasAttribute(allocation, "swizzle") != isExchange(op) ||
         opError(op, "needs a buffer %s a swizzle", isExchange(op) ? "without" : "with");
}

bool checkLdsBuffers(Arena *arena, MlirOperation kernel) {
  Ops ops = collectOps(arena, kernel, isAnyOp);
  int count = 0;
  for (int i = 0; i < ops.count; i++) {
    MlirOperation op = ops.items[i];
    for (int result = 0; result < resultCount(op); result++) {
      if (!isLdsBuffer(resultOf(op, result)))
        continue;
      if (++count > MAX_LDS_BUFFERS)
        return opError(op, "is past the limit of %d buffers in a kernel", MAX_LDS_BUFFERS);
      if (!isLdsAllocation(op) && mlirOperationGetNumRegions(op) == 0)
        return opError(op, "cannot give a buffer");
      if (!isLdsAllocation(op) && !checkCarried(op, result))
        return false;
    }
    LdsUses uses = ldsUsesOf(op);
    if (!checkUse(kernel, op, uses.written) || !checkUse(kernel, op, uses.read[0]) ||
        !checkUse(kernel, op, uses.read[1]))
      return false;
  }
  return true;
}

static void addAllocations(Map *seen, MlirValue buffer, Ops *found) {
  if (isPresent(lookUpValue(seen, buffer)))
    return;
  mapValue(seen, buffer, buffer);
  if (isLdsAllocation(definingOp(buffer)))
    found->items[found->count++] = definingOp(buffer);
  Values sources = incomingValues(seen->arena, buffer);
  for (int i = 0; i < sources.count; i++)
    addAllocations(seen, sources.items[i], found);
}

Ops allocationsOf(Arena *arena, MlirValue buffer) {
  Map seen = {.arena = arena};
  Ops found = {
      ARENA_NEW(arena, MlirOperation, isLdsAllocation(definingOp(buffer)) ? 1 : MAX_LDS_BUFFERS),
      0};
  addAllocations(&seen, buffer, &found);
  return found;
}

Swizzle swizzleOf(MlirValue buffer) {
  Swizzle swizzle;
  (void)readSwizzle(swizzleAttributeOf(buffer), typeOf(buffer), &swizzle, NULL);
  return swizzle;
}
