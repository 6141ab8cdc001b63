#include "Transforms/Gpu/Statements.h"

#include "Target/Warpgroups.h"
#include "Transforms/Gpu/Elements.h"

#include "Transforms/Gpu/Memory.h"
#include "Transforms/Gpu/Reductions.h"
#include "Transforms/Gpu/SliceBuffers.h"

enum { LOOP_BOUNDS = 3 };

/// The layouts of what a loop or a branch carries: one for each result. A scalar is a tile of 1x1.
typedef struct Carried {
  Tile **shapes;
  int count, packCount;
} Carried;

static Carried layOutResults(Frame *frame, MlirOperation op) {
  Lowering *lowering = frame->lowering;
  Carried carried = {ARENA_NEW(lowering->arena, Tile *, resultCount(op)), resultCount(op), 0};
  for (int i = 0; i < carried.count; i++) {
    MlirValue result = resultOf(op, i);
    int packLength = 1;
    Axis columns = columnAxisOf(frame, result, &packLength);
    carried.shapes[i] = newTile(lowering, rowAxisOf(frame, result), columns, packLength);
    carried.shapes[i]->partialBits = partialBitsOf(frame, result);
    carried.packCount += packCount(carried.shapes[i]);
  }
  return carried;
}

static Values flatten(Frame *frame, const Carried *carried, MlirOperation op, int firstOperand) {
  MlirValue *packs = ARENA_NEW(frame->b.arena, MlirValue, carried->packCount);
  for (int i = 0, used = 0; i < carried->count; used += packCount(carried->shapes[i++]))
    fillShares(frame, operandOf(op, firstOperand + i), carried->shapes[i], packs + used);
  return (Values){packs, carried->packCount};
}

/// Returns the packs that are left over.
static Values bindCarried(Frame *frame, const Carried *carried, const MlirValue *values,
                          Values packs) {
  for (int i = 0; i < carried->count; i++) {
    const Tile *shape = carried->shapes[i];
    Tile *tile = newTile(frame->lowering, shape->rows, shape->columns, shape->packLength);
    tile->partialBits = shape->partialBits;
    for (int pack = 0; pack < packCount(tile); pack++, packs.count--)
      tile->packs[pack] = *packs.items++;
    bindTile(frame, values[i], tile);
  }
  return packs;
}

static Pipeline *lowerLoop(Frame *frame, MlirOperation op, Pipeline *previous) {
  Builder *b = &frame->b;
  MlirValue bounds[LOOP_BOUNDS];
  for (int i = 0; i < LOOP_BOUNDS; i++)
    bounds[i] = scalarOf(frame, operandOf(op, i));
  Pipeline *pipeline = pipelineFor(frame, op, previous);
  Carried carried = layOutResults(frame, op);
  Values initial = flatten(frame, &carried, op, LOOP_BOUNDS);
  Loop loop =
      beginFor(b, bounds[0], bounds[1], bounds[2], joinValues(b, initial, pipelineState(pipeline)));

  Frame *body = newFrame(frame, bodyOf(op, 0), loop.body);
  MlirValue *arguments = ARENA_NEW(b->arena, MlirValue, carried.count);
  for (int i = 0; i < carried.count; i++)
    arguments[i] = mlirBlockGetArgument(body->source, i + 1);
  bindScalar(body, mlirBlockGetArgument(body->source, 0), loop.index);
  setPipelineState(pipeline, bindCarried(body, &carried, arguments, loop.carried));
  b->before = loop.op;
  forgetLdsState(frame->lowering);
  lowerStatements(body, pipeline);
  Values next = flatten(body, &carried, mlirBlockGetTerminator(body->source), 0);
  Values results = endFor(&loop, joinValues(b, next, pipelineState(pipeline)));
  forgetLdsState(frame->lowering);
  b->before = NO_OP;
  setPipelineState(pipeline, bindCarried(frame, &carried, resultsOf(b, op).items, results));
  return pipeline;
}

static void lowerBranch(Frame *frame, MlirOperation op) {
  Builder *b = &frame->b;
  Carried carried = layOutResults(frame, op);
  MlirType *types = ARENA_NEW(b->arena, MlirType, carried.packCount);
  for (int i = 0, used = 0; i < carried.count; i++)
    for (int pack = 0; pack < packCount(carried.shapes[i]); pack++)
      types[used++] =
          packType(laneType(b, elementTypeOf(resultOf(op, i))), carried.shapes[i]->packLength);
  MlirValue condition = scalarOf(frame, operandOf(op, 0));
  // What `attn.any` guards is rare, and is best laid out away from the loop.
  if (isDefinedBy(operandOf(op, 0), "attn.any"))
    condition =
        build(b, "llvm.intr.expect", typeOf(condition), VALUES(condition, constBool(b, false)));
  Branch branch = beginIf(b, condition, (Types){types, carried.packCount});
  b->before = branch.op;
  for (int region = 0; region < 2; region++) {
    Frame *arm = newFrame(frame, bodyOf(op, region), region ? branch.otherwise : branch.then);
    Values yielded = NO_VALUES;
    if (arm->source.ptr) {
      lowerStatements(arm, NULL);
      yielded = flatten(arm, &carried, mlirBlockGetTerminator(arm->source), 0);
    }
    yield(&arm->b, yielded);
  }
  b->before = NO_OP;
  bindCarried(frame, &carried, resultsOf(b, op).items, resultsOf(b, branch.op));
}

/// With no pipeline to prefetch for it, a kernel at least has all of a tile's loads in flight
/// together. LLVM would issue each just before its use.
static void loadAtOnce(Frame *frame, MlirOperation load) {
  MlirValue tile = resultOf(load, 0);
  if (rowsOf(tile) != frame->lowering->tile.rows && rowsOf(tile) != 1)
    return;
  int packLength = 1;
  Axis columns = columnAxisOf(frame, tile, &packLength);
  if (rowsOf(tile) == 1 && !columns.spread)
    return;
  fetchEarly(frame, load, rowAxisOf(frame, tile), columns, 0);
  frame->lowering->instructions->fence(&frame->b);
}

static bool canWait(MlirOperation op) {
  return isInDialect(op, "arith") || isInDialect(op, "math") || isOp(op, "attn.load_tile") ||
         isOp(op, "attn.any") || (isInDialect(op, "vector") && resultCount(op) > 0) ||
         op.ptr == mlirBlockGetTerminator(mlirOperationGetBlock(op)).ptr;
}

/// Whether the next op that cannot wait is a product, which a sum can be done beside.
static bool isBeforeProduct(MlirOperation op) {
  do
    op = mlirOperationGetNextInBlock(op);
  while (op.ptr && canWait(op) && !isOp(op, "vector.contract") &&
         !isOp(op, "vector.multi_reduction"));
  return isOp(op, "vector.contract");
}

void lowerStatements(Frame *frame, Pipeline *pipeline) {
  MlirOperation postponed = NO_OP;
  Pipeline *previous = NULL;
  bool hasKeyLoop = false;
  FOR_EACH_OP(op, frame->source) {
    if (frame->lowering->hasFailed)
      return;
    hasKeyLoop |= previous != NULL;
    if (isOp(op, "scf.for"))
      previous = lowerLoop(frame, op, previous);
    else if (isOp(op, "scf.if"))
      lowerBranch(frame, op);
    else if (isOp(op, "vector.contract") && pipeline)
      lowerProduct(frame, pipeline, op, postponed);
    else if (isOp(op, "vector.contract"))
      refuse(frame->lowering, op, "must be directly in a key loop");
    else if (isRowSum(&frame->b, op) && pipeline && !usesWarpgroups(&frame->lowering->schedule) &&
             isBeforeProduct(op))
      postponed = op;
    else if (isOp(op, "vector.multi_reduction"))
      lowerReduction(frame, op);
    else if (isOp(op, "attn.load_tile") && !frame->lowering->schedule.op)
      loadAtOnce(frame, op);
    else if (isOp(op, "attn.store_tile"))
      lowerStore(frame, op);
    else if (!canWait(op))
      refuse(frame->lowering, op, "is not part of blockwise IR");
  }
  if (hasKeyLoop)
    endPingPong(frame);
}
