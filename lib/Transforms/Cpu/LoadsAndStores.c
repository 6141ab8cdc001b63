// attn.load_tile and attn.store_tile. Most have rows that lie together. Of any other, a chunk that
// turns out at run time to be whole and contiguous moves as one vector, and the rest by elements.
#include "Analysis/Indices.h"
#include "Dialect/Kernel.h"
#include "Dialect/Strides.h"
#include "Transforms/Cpu/RowAccesses.h"
#include "Transforms/Cpu/TileOps.h"

/// An access, with the buffers that hold its tiles.
typedef struct Transfer {
  const Tiles *tiles;
  MlirValue tile, memref;
  Values indices, masks;
  bool isStore;
  Atomic atomic;
  int run;          ///< If not 0, no more columns than this lie together.
  MlirValue buffer; ///< What a load fills.
} Transfer;

static Transfer readTransfer(Builder *b, const Tiles *tiles, MlirOperation op, bool isStore) {
  Access access = readAccess(b->arena, op);
  return (Transfer){.tiles = tiles,
                    .tile = access.tile,
                    .memref = access.memref,
                    .indices = access.indices,
                    .masks = access.masks,
                    .isStore = isStore,
                    .atomic = atomicOf(op),
                    .run = columnRunOf(&access)};
}

static MlirValue isWholeAndContiguous(Builder *b, const Transfer *a, Chunk at) {
  MlirValue holds = evaluateMasks(b, a->tiles, a->masks, at);
  for (int i = 0; i < a->indices.count; i++) {
    MlirValue index = evaluate(b, a->tiles, a->indices.items[i], at);
    bool isLast = i == a->indices.count - 1;
    if (!isVector(index) && !isLast)
      continue;
    MlirValue expected = laneOf(b, index, 0);
    if (isLast)
      expected = numberLanes(b, expected, at.lanes, typeOf(expected));
    holds = both(b, holds, cmpi(b, INT_EQ, index, expected));
  }
  return buildWith(b, "vector.reduction", intType(b, 1), VALUES(holds),
                   ATTRIBUTES({"kind", parseAttribute(b, "#vector.kind<and>")}));
}

/// Atomic, so that the work items may be given to threads.
static void update(Builder *b, Atomic atomic, MlirValue element, Values address) {
  // The numbers are those of the arith dialect's AtomicRMWKind.
  static const int kinds[] = {[ATOMIC_ADD] = 1, [ATOMIC_MAXU] = 7};
  buildWith(b, "memref.atomic_rmw", typeOf(element), joinValues(b, VALUES(element), address),
            ATTRIBUTES({"kind", intAttribute(b, 64, kinds[atomic])}));
}

/// Moves a chunk that is known to be whole and contiguous. Returns what it loads.
static MlirValue move(Builder *b, const Transfer *a, Chunk at) {
  Chunk first = {at.row, at.column, 1, at.runsDown};
  Values address = VALUES(a->memref);
  for (int i = 0; i < a->indices.count; i++) {
    MlirValue index = evaluate(b, a->tiles, a->indices.items[i], first);
    address = joinValues(b, address, VALUES(castInt(b, index, indexType(b))));
  }
  MlirType type = chunkType(elementTypeOf(a->tile), at.lanes);
  if (!a->isStore)
    return build(b, at.lanes == 1 ? "memref.load" : "vector.load", type, address);
  MlirValue chunk = broadcastTo(b, evaluate(b, a->tiles, a->tile, at), type);
  if (a->atomic)
    update(b, a->atomic, chunk, address);
  else
    buildOp(b, (OpSpec){.name = at.lanes == 1 ? "memref.store" : "vector.store",
                        .operands = joinValues(b, VALUES(chunk), address)});
  return NO_VALUE;
}

static MlirValue moveElement(Builder *b, const Transfer *a, Chunk at) {
  MlirValue mask = evaluateMasks(b, a->tiles, a->masks, at);
  if (!isPresent(mask))
    return move(b, a, at);
  MlirType element = elementTypeOf(a->tile);
  Branch branch = beginIf(b, mask, (Types){&element, !a->isStore});
  MlirValue loaded = move(&branch.then, a, at);
  yield(&branch.then, (Values){&loaded, !a->isStore});
  yield(&branch.otherwise, a->isStore ? NO_VALUES : VALUES(constZero(&branch.otherwise, element)));
  return a->isStore ? NO_VALUE : resultOf(branch.op, 0);
}

static void keep(Builder *b, const Transfer *a, MlirValue loaded, Chunk at) {
  if (!a->isStore)
    writeChunk(b, loaded, a->buffer, at);
}

static void moveLanes(Builder *b, const Transfer *a, Chunk at) {
  Sweep lanes = beginSweep(b, at.lanes, 1, NO_VALUES);
  MlirValue *along = at.runsDown ? &at.row : &at.column;
  *along = addi(&lanes.body, *along, lanes.index);
  at.lanes = 1;
  keep(&lanes.body, a, moveElement(&lanes.body, a, at), at);
  endSweep(&lanes, NO_VALUES);
}

static bool canMoveVectors(const Transfer *a) {
  int64_t stride;
  return !a->atomic && a->indices.count > 0 && readInnerStride(typeOf(a->memref), &stride) &&
         stride == 1 && dimOf(a->memref, a->indices.count - 1) != 0 &&
         dimOf(a->memref, a->indices.count - 1) != 1 && bitsOf(elementTypeOf(a->tile)) >= 8 &&
         extentOf(a->indices.items[a->indices.count - 1]).columns > 1;
}

static MlirValue emitAccess(Builder *b, Transfer a, Extent extent) {
  if (!isVector(a.tile))
    return moveElement(b, &a, (Chunk){.lanes = 1});
  if (!a.isStore)
    a.buffer = allocateBuffer(b, extentOf(a.tile), elementTypeOf(a.tile));
  Chunks chunks =
      beginChunks(b, extent, canMoveVectors(&a) ? powerOfTwoFactor(a.run, a.tiles->cpu->lanes) : 1);
  Builder *body = &chunks.body;
  if (chunks.at.lanes == 1) {
    moveLanes(body, &a, chunks.at);
  } else {
    Branch branch = beginIf(body, isWholeAndContiguous(body, &a, chunks.at), (Types){0});
    keep(&branch.then, &a, move(&branch.then, &a, chunks.at), chunks.at);
    yield(&branch.then, NO_VALUES);
    moveLanes(&branch.otherwise, &a, chunks.at);
    yield(&branch.otherwise, NO_VALUES);
  }
  endChunks(&chunks);
  return a.buffer;
}

static bool mayWrite(MlirOperation op) {
  return !isComputedOnDemand(op) && !isInDialect(op, "scf") && !isContraction(op) &&
         !isOp(op, "vector.multi_reduction") && !isOp(op, "attn.load_tile") &&
         !isOp(op, "attn.any");
}

/// A loop's block is used once or twice, and can stay in memory if nothing changes that meanwhile.
static bool staysInMemory(Arena *arena, MlirOperation load) {
  if (!isOp(mlirOperationGetParentOperation(load), "scf.for"))
    return false;
  for (MlirOperation op = load; op.ptr; op = mlirOperationGetNextInBlock(op))
    if (mayWrite(op) || collectOps(arena, op, mayWrite).count > 0)
      return false;
  return true;
}

MlirValue emitLoadTile(Builder *b, Tiles *tiles, MlirOperation op) {
  Access access = readAccess(b->arena, op);
  const RowAccess *rows = beginRowAccess(b, tiles, op);
  if (!rows)
    return emitAccess(b, readTransfer(b, tiles, op, false), liveExtentOf(tiles, access.tile));
  mapInsert(&tiles->inMemory, (Key){.pointer = access.tile.ptr}, rows);
  if (staysInMemory(b->arena, op))
    return NO_VALUE;
  MlirValue buffer = allocateBuffer(b, extentOf(access.tile), elementTypeOf(access.tile));
  fillBuffer(b, tiles, access.tile, buffer, access.tile);
  return buffer;
}

MlirValue emitStoreTile(Builder *b, Tiles *tiles, MlirOperation op) {
  Access access = readAccess(b->arena, op);
  Extent extent = extentOf(access.tile);
  if (extent.columns > 1)
    extent.liveRows.ptr = mapFind(&tiles->liveRows, (Key){.pointer = op.ptr});
  const RowAccess *rows = beginRowAccess(b, tiles, op);
  if (!rows)
    return emitAccess(b, readTransfer(b, tiles, op, true), extent);
  Chunks chunks = beginChunks(b, extent, tiles->cpu->lanes);
  storeChunk(&chunks.body, tiles, rows, chunks.at);
  endChunks(&chunks);
  return NO_VALUE;
}
