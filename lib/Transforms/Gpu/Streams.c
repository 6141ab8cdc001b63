#include "Transforms/Gpu/Streams.h"

#include "Target/Warpgroups.h"
#include "Transforms/Blockwise/Tiles.h"
#include "Transforms/Gpu/Indices.h"
#include "Transforms/Gpu/Memory.h"
#include "Transforms/Gpu/Products.h"

static bool isIn(MlirOperation loop, MlirValue value) {
  return definingBlock(value).ptr == bodyOf(loop, 0).ptr;
}

/// The first load of a tile with this many columns that `value` is computed from in the loop.
static MlirOperation findLoad(MlirOperation loop, MlirValue value, int columns) {
  MlirOperation op = definingOp(value);
  if (!op.ptr || !isIn(loop, value) || rowsOf(value) == 1)
    return NO_OP;
  if (isOp(op, "attn.load_tile") && columnsOf(value) == columns)
    return op;
  MlirOperation load = NO_OP;
  for (int i = 0; i < operandCount(op) && !load.ptr && !isOp(op, "vector.contract"); i++)
    load = findLoad(loop, operandOf(op, i), columns);
  return load;
}

static bool isStore(MlirOperation op) { return isOp(op, "attn.store_tile"); }

/// Returns how many products the loop has, or 0 after a refusal.
static int findStreams(Lowering *lowering, KeyLoop *loop) {
  int count = 0;
  FOR_EACH_OP(op, bodyOf(loop->op, 0)) {
    if (!isOp(op, "vector.contract"))
      continue;
    if (count == PRODUCT_COUNT || (int)roleOf(op) != count) {
      refuse(lowering, op, "is out of place: a key loop has a product with k, then one with v");
      return 0;
    }
    StreamOps *stream = &loop->streams[count++];
    stream->contract = op;
    stream->block = operandOf(op, 1);
    stream->load = findLoad(loop->op, stream->block, columnsOf(stream->block));
    if (!stream->load.ptr || !hasMasks(stream->load)) {
      refuse(lowering, op, "needs its right operand from a masked attn.load_tile in the same loop");
      return 0;
    }
    stream->indexLoad = findLoad(loop->op, resultOf(stream->load, 0), 1);
  }
  return count;
}

bool readKeyLoop(Lowering *lowering, MlirOperation op, KeyLoop *loop) {
  *loop = (KeyLoop){.op = op};
  int count = findStreams(lowering, loop);
  if (count == 0)
    return false;
  loop->queries = operandOf(loop->streams[SCORE_PRODUCT].contract, 0);
  if (count == 1 || collectOps(lowering->arena, op, isStore).count)
    refuse(lowering, op, "must have both products and no store, since its loads are issued early");
  else if (usesWarpgroups(&lowering->schedule) && isIn(op, loop->queries))
    refuse(lowering, op, "must not compute its queries, unless matrix-size is 16");
  return !lowering->hasFailed;
}

/// Whether two loops compute a value from their induction variables in the same way.
static bool areAlike(MlirOperation loop, MlirValue value, MlirOperation otherLoop,
                     MlirValue other) {
  if (!isIn(loop, value) || !isIn(otherLoop, other))
    return isSame(value, other);
  MlirOperation op = definingOp(value);
  MlirOperation otherOp = definingOp(other);
  if (!op.ptr || !otherOp.ptr)
    return !op.ptr && !otherOp.ptr && mlirBlockArgumentGetArgNumber(value) == 0 &&
           mlirBlockArgumentGetArgNumber(other) == 0;
  if (!haveSameNameAndAttributes(op, otherOp) || operandCount(op) != operandCount(otherOp) ||
      !mlirTypeEqual(typeOf(value), typeOf(other)) || mlirOperationGetNumRegions(op) > 0)
    return false;
  for (int i = 0; i < operandCount(op); i++)
    if (!areAlike(loop, operandOf(op, i), otherLoop, operandOf(otherOp, i)))
      return false;
  return true;
}

bool continues(const Lowering *lowering, const KeyLoop *previous, const KeyLoop *loop) {
  if (!hasAttribute(loop->op, CONTINUES_ATTRIBUTE) ||
      !isSame(operandOf(previous->op, 1), operandOf(loop->op, 0)) ||
      !isSame(operandOf(previous->op, 2), operandOf(loop->op, 2)))
    return false;
  bool isAhead = lowering->schedule.overlap == OVERLAP_BOTH;
  if ((lowering->queryBuffer || isAhead) && !isSame(previous->queries, loop->queries))
    return false;
  for (int role = 0; role < PRODUCT_COUNT; role++)
    if (!areAlike(previous->op, previous->streams[role].block, loop->op, loop->streams[role].block))
      return false;
  return true;
}
