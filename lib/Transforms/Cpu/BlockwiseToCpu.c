// attn-blockwise-to-cpu: replaces tiles with buffers, and tile ops with loops over short vectors.
// The code's size does not depend on the tile's. Each work item has its own buffers, on the heap,
// so the scf.forall stays parallel.
#include "Dialect/Kernel.h"
#include "Ir/Diagnostics.h"
#include "Transforms/Cpu/LiveRows.h"
#include "Transforms/Cpu/TileOps.h"
#include "Transforms/Passes.h"

enum {
  MAX_TILE_ELEMENTS = 1 << 24,
  // Costs count instructions, roughly.
  SLOW_OP_COST = 8,
  MAX_BROADCAST_COST = 1,
  MAX_REPEATED_COST = 6, ///< A tile that costs more is stored rather than computed twice.
  MAX_COST = 100,        ///< Bounds the size of a loop's body.
};

// Finding the tiles. They are the vectors that connect to our ops, wherever canonicalisation has
// moved them. Any other vector code is the user's, and stays.

static bool isOurs(MlirOperation op) {
  return isOp(op, "attn.load_tile") || isOp(op, "attn.store_tile") || isOp(op, "attn.any");
}

/// The values that are tiles if one of them is.
static Values linkedValues(const Builder *b, MlirOperation op) {
  Values values = joinValues(b, operandsOf(b, op), resultsOf(b, op));
  if (isOp(op, "scf.yield"))
    return joinValues(b, values, resultsOf(b, mlirOperationGetParentOperation(op)));
  for (int i = 0; isOp(op, "scf.for") && i < resultCount(op); i++)
    values = joinValues(b, values, VALUES(mlirBlockGetArgument(bodyOf(op, 0), i + 1)));
  return values;
}

static bool touchesVectors(MlirOperation op) {
  for (int i = 0; i < operandCount(op); i++)
    if (isVector(operandOf(op, i)))
      return true;
  for (int i = 0; i < resultCount(op); i++)
    if (isVector(resultOf(op, i)))
      return true;
  return isOurs(op);
}

static bool joinsTiles(Map *tiles, MlirOperation op, Values linked) {
  // A kernel may reduce a tile that comes from its indices alone.
  MlirOperation forall = isOp(op, "vector.multi_reduction") ? enclosingOp(op, "scf.forall") : NO_OP;
  bool joins = isOurs(op) || (forall.ptr && isKernel(forall));
  for (int i = 0; i < linked.count; i++)
    joins |= isPresent(lookUpValue(tiles, linked.items[i]));
  for (int i = 0; joins && i < linked.count; i++)
    if (isVector(linked.items[i]))
      mapValue(tiles, linked.items[i], linked.items[i]);
  return joins;
}

/// In program order, with an op before those inside it.
static Ops findTileOps(const Builder *b, MlirOperation module) {
  Ops ops = collectOps(b->arena, module, touchesVectors);
  Values *linked = ARENA_NEW(b->arena, Values, ops.count);
  bool *isFound = ARENA_NEW(b->arena, bool, ops.count);
  for (int i = 0; i < ops.count; i++)
    linked[i] = linkedValues(b, ops.items[i]);
  Map tiles = {.arena = b->arena};
  for (bool grows = true; grows;) {
    grows = false;
    for (int step = 0; step < 2 * ops.count; step++) {
      int i = step < ops.count ? ops.count - 1 - step : step - ops.count;
      if (!isFound[i] && joinsTiles(&tiles, ops.items[i], linked[i]))
        isFound[i] = grows = true;
    }
  }
  int count = 0;
  for (int i = 0; i < ops.count; i++)
    if (isFound[i])
      ops.items[count++] = ops.items[i];
  return (Ops){ops.items, count};
}

// Lowering one op. The old op stays until all are lowered, since `evaluate` reads it.

static int costOf(const Tiles *tiles, MlirValue tile) {
  if (!isVector(tile) || isPresent(lookUpValue(&tiles->buffers, tile)))
    return 0;
  MlirOperation op = definingOp(tile);
  if (isOp(op, "attn.load_tile"))
    return 1;
  bool isSlow = (isInDialect(op, "math") && !isOp(op, "math.fma")) || isOp(op, "arith.divf") ||
                isOp(op, "arith.divui") || isOp(op, "arith.remui") || isOp(op, "arith.divsi") ||
                isOp(op, "arith.remsi");
  int cost = isSlow ? SLOW_OP_COST : 1;
  for (int i = 0; i < operandCount(op); i++)
    cost += costOf(tiles, operandOf(op, i));
  return cost;
}

/// What a tile may cost, and still be computed wherever it is needed.
static int costLimitOf(MlirValue tile) {
  int limit = MAX_COST, uses = 0;
  for (MlirOpOperand use = mlirValueGetFirstUse(tile); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    bool isHere = mlirBlockEqual(mlirOperationGetBlock(user), definingBlock(tile));
    if (isContraction(user) && isSame(readProduct(user).lhs, tile) && !isHere)
      return 0;
    if (isOp(user, "vector.broadcast"))
      limit = MAX_BROADCAST_COST;
    if (++uses > 1 || !isHere || isOurs(user) || isContraction(user))
      limit = (int)minOf(limit, MAX_REPEATED_COST);
  }
  return limit;
}

static MlirValue newBufferFor(const Builder *b, MlirValue tile) {
  return allocateBuffer(b, extentOf(tile), elementTypeOf(tile));
}

static void storeIfWorthwhile(Builder *b, Tiles *tiles, MlirValue tile) {
  if (!isUsed(tile))
    return;
  if (!scatters(definingOp(tile)) && costOf(tiles, tile) <= costLimitOf(tile))
    return;
  MlirValue buffer = newBufferFor(b, tile);
  fillBuffer(b, tiles, tile, buffer, tile);
  mapValue(&tiles->buffers, tile, buffer);
}

static MlirValue emitTable(Builder *b, Tiles *tiles, MlirOperation constant) {
  (void)tiles;
  MlirValue tile = resultOf(constant, 0), buffer = newBufferFor(b, tile);
  Extent extent = extentOf(tile);
  MlirType flat = vectorType(elementTypeOf(tile), extent.rows * extent.columns);
  MlirAttribute elements = mlirDenseElementsAttrReshapeGet(attributeOf(constant, "value"), flat);
  MlirValue table =
      buildWith(b, "arith.constant", flat, NO_VALUES, ATTRIBUTES({"value", elements}));
  // One store, which runs on from the first row through the others.
  MlirValue zero = constIndex(b, 0);
  writeChunk(b, table, buffer, (Chunk){zero, zero, extent.rows * extent.columns, false});
  return buffer;
}

static MlirValue emitExtract(Builder *b, Tiles *tiles, MlirOperation op) {
  MlirAttribute position = attributeOf(op, "static_position");
  MlirValue indices[2], source = operandOf(op, 0), result = resultOf(op, 0);
  int count = (int)mlirDenseArrayGetNumElements(position), first = 2 - rankOf(source);
  indices[0] = indices[1] = constIndex(b, 0);
  for (int i = 0, dynamic = 1; i < count; i++) {
    int64_t index = mlirDenseI64ArrayGetElement(position, i);
    indices[first + i] = index == INT64_MIN ? operandOf(op, dynamic++) : constIndex(b, index);
  }
  if (!isVector(result))
    return evaluate(b, tiles, source, (Chunk){indices[0], indices[1], 1, false});
  MlirValue buffer = newBufferFor(b, result);
  Chunks chunks = beginChunks(b, extentOf(result), tiles->cpu->lanes);
  Chunk at = chunks.at;
  at.row = count ? indices[0] : at.row;
  writeChunk(&chunks.body, evaluate(&chunks.body, tiles, source, at), buffer, chunks.at);
  endChunks(&chunks);
  return buffer;
}

/// A stored tile that only this loop reads, and only once, hands its buffer over.
static MlirValue inheritBuffer(const Tiles *tiles, MlirOperation loop, MlirValue initial) {
  bool isOwn = definingOp(initial).ptr &&
               !mlirOpOperandGetNextUse(mlirValueGetFirstUse(initial)).ptr &&
               mlirBlockEqual(definingBlock(initial), mlirOperationGetBlock(loop));
  return isOwn ? lookUpValue(&tiles->buffers, initial) : NO_VALUE;
}

/// A tile that an `scf.for` or an `scf.if` gives has one buffer throughout.
static void beginControlFlow(Builder *b, Tiles *tiles, MlirOperation op) {
  for (int i = 0; i < resultCount(op); i++) {
    MlirValue tile = resultOf(op, i);
    if (!isVector(tile))
      continue;
    if (isOp(op, "scf.if")) {
      mapValue(&tiles->buffers, tile, newBufferFor(b, tile));
      continue;
    }
    MlirValue initial = operandOf(op, LOOP_BOUNDS + i), buffer = inheritBuffer(tiles, op, initial);
    if (!isPresent(buffer)) {
      buffer = newBufferFor(b, tile);
      fillBuffer(b, tiles, initial, buffer, tile);
    }
    mapValue(&tiles->buffers, tile, buffer);
    mapValue(&tiles->buffers, mlirBlockGetArgument(bodyOf(op, 0), i + 1), buffer);
  }
}

static void emitYield(Builder *b, Tiles *tiles, MlirOperation op) {
  MlirOperation parent = mlirOperationGetParentOperation(op);
  // A loop's next tiles may be computed from its present ones, so they are all set aside first.
  MlirValue *aside = ARENA_NEW(b->arena, MlirValue, operandCount(op));
  for (int i = 0; i < operandCount(op); i++) {
    MlirValue tile = operandOf(op, i), buffer = lookUpValue(&tiles->buffers, tile);
    if (!isVector(tile))
      continue;
    MlirValue result = resultOf(parent, i), target = lookUpValue(&tiles->buffers, result);
    if (isSame(buffer, target))
      continue;
    if (isOp(parent, "scf.if")) {
      fillBuffer(b, tiles, tile, target, result);
    } else if (isPresent(buffer) && definingOp(tile).ptr) {
      aside[i] = buffer;
    } else {
      aside[i] = newBufferFor(b, tile);
      fillBuffer(b, tiles, tile, aside[i], result);
    }
  }
  for (int i = 0; i < operandCount(op); i++)
    if (isPresent(aside[i]))
      buildOp(b, (OpSpec){.name = "memref.copy",
                          .operands =
                              VALUES(aside[i], lookUpValue(&tiles->buffers, resultOf(parent, i)))});
}

typedef MlirValue (*Emitter)(Builder *b, Tiles *tiles, MlirOperation op);

static Emitter emitterOf(MlirOperation op) {
  if (isOp(op, "attn.load_tile"))
    return emitLoadTile;
  if (isOp(op, "attn.store_tile"))
    return emitStoreTile;
  if (isOp(op, "attn.any") || isOp(op, "vector.reduction") ||
      (isOp(op, "vector.multi_reduction") && rankOf(resultOf(op, 0)) < rankOf(operandOf(op, 0))))
    return emitReduction;
  if (isOp(op, "vector.contract") && isMatrixProduct(op))
    return emitMatrixProduct;
  if (isOp(op, "arith.constant") && mlirAttributeIsADenseElements(attributeOf(op, "value")))
    return emitTable;
  return isOp(op, "vector.extract") ? emitExtract : NULL;
}

static bool isYield(MlirOperation op) {
  return isOp(op, "scf.yield") && isLoopOrBranch(mlirOperationGetParentOperation(op));
}

static void lower(Builder *b, Tiles *tiles, MlirOperation op) {
  if (isComputedOnDemand(op)) {
    for (int i = 0; i < resultCount(op); i++)
      storeIfWorthwhile(b, tiles, resultOf(op, i));
  } else if (isLoopOrBranch(op)) {
    beginControlFlow(b, tiles, op);
  } else if (isYield(op)) {
    emitYield(b, tiles, op);
  } else {
    MlirValue result = emitterOf(op)(b, tiles, op);
    if (isPresent(result) && isVector(resultOf(op, 0)))
      mapValue(&tiles->buffers, resultOf(op, 0), result);
    else if (isPresent(result))
      mlirValueReplaceAllUsesOfWith(resultOf(op, 0), result);
  }
}

/// The ops after the one at `index`, to the end of its block.
static Ops opsAfter(Ops ops, int index) {
  MlirOperation parent = mlirOperationGetParentOperation(ops.items[index]);
  MlirBlock block = mlirOperationGetBlock(ops.items[index]);
  Ops later = {ops.items + index + 1, 0};
  for (; index + 1 + later.count < ops.count; later.count++) {
    MlirOperation op = later.items[later.count];
    while (op.ptr && mlirOperationGetParentOperation(op).ptr != parent.ptr)
      op = mlirOperationGetParentOperation(op);
    if (!op.ptr || !mlirBlockEqual(mlirOperationGetBlock(op), block))
      break;
  }
  return later;
}

static void lowerAll(Arena *arena, Ops ops, const Cpu *cpu) {
  Tiles tiles = {cpu, {.arena = arena}, {.arena = arena}, {.arena = arena}};
  for (int i = 0; i < ops.count; i++) {
    MlirOperation op = ops.items[i];
    Builder b = builderBefore(arena, op);
    lower(&b, &tiles, op);
    if (isComputedOnDemand(op) && masksStoredRows(arena, resultOf(op, 0)))
      findLiveRows(&b, &tiles, resultOf(op, 0), opsAfter(ops, i));
  }
}

// Removing the old ops, last first

static Values scalarsOf(const Builder *b, Values values) {
  MlirValue *scalars = ARENA_NEW(b->arena, MlirValue, values.count);
  int count = 0;
  for (int i = 0; i < values.count; i++)
    if (!isVector(values.items[i]))
      scalars[count++] = values.items[i];
  return (Values){scalars, count};
}

static void rebuildWithoutTiles(Builder *b, MlirOperation op) {
  Values results = scalarsOf(b, resultsOf(b, op));
  int regions = (int)mlirOperationGetNumRegions(op);
  MlirOperation rebuilt =
      buildOp(b, (OpSpec){.name = nameOf(op),
                          .operands = scalarsOf(b, operandsOf(b, op)),
                          .results = typesOf(b, results),
                          .attributes = ATTRIBUTES({"unsignedCmp", attributeOf(op, "unsignedCmp")}),
                          .regions = regions});
  for (int i = 0; i < regions; i++)
    mlirRegionTakeBody(mlirOperationGetRegion(rebuilt, i), mlirOperationGetRegion(op, i));
  for (int i = resultCount(op) - 1; i >= 0 && isOp(op, "scf.for"); i--)
    if (isVector(resultOf(op, i)))
      mlirBlockEraseArgument(bodyOf(rebuilt, 0), (unsigned)i + 1);
  for (int i = 0; i < results.count; i++)
    mlirValueReplaceAllUsesOfWith(results.items[i], resultOf(rebuilt, i));
}

// What cannot be lowered is refused before anything changes.

static bool checkTile(Arena *arena, MlirOperation op, MlirValue tile) {
  if (!isVector(tile))
    return true;
  Extent extent = extentOf(tile);
  int bits = bitsOf(elementTypeOf(tile));
  if (rankOf(tile) > 2 || mlirVectorTypeIsScalable(typeOf(tile)) ||
      extent.rows > MAX_TILE_ELEMENTS / extent.columns ||
      (bits != 1 && (bits < 8 || !isPowerOfTwo(bits))))
    return opError(op,
                   "uses %s, but a tile has at most 2 dimensions, %d elements, and elements "
                   "that are i1 or whole bytes",
                   typeText(arena, typeOf(tile)), MAX_TILE_ELEMENTS);
  MlirOperation owner = mlirBlockGetParentOperation(definingBlock(tile));
  return definingOp(tile).ptr || isOp(owner, "scf.for") ||
         opError(op, "uses a tile that is an argument of '%s'; only scf.for may carry tiles",
                 nameOf(owner));
}

static bool check(const Builder *b, MlirOperation op) {
  if (!enclosingOp(op, "func.func").ptr)
    return opError(op, "works on tiles outside a func.func");
  Values values = linkedValues(b, op);
  for (int i = 0; i < values.count; i++)
    if (!checkTile(b->arena, op, values.items[i]))
      return false;
  if (isOp(op, "vector.contract") && !isMatrixProduct(op))
    return opError(op, "on tiles must add a product of float matrices to an f32 matrix");
  return isComputedOnDemand(op) || isLoopOrBranch(op) || isYield(op) || emitterOf(op) ||
         opError(op, "cannot work on the tiles of a blockwise kernel on the CPU");
}

bool blockwiseToCpu(MlirOperation module, const Options *options) {
  Arena arena = {0};
  Builder b = builderBefore(&arena, module);
  Ops ops = findTileOps(&b, module);
  bool isSupported = true;
  for (int i = 0; i < ops.count && isSupported; i++)
    isSupported = check(&b, ops.items[i]);

  if (isSupported)
    lowerAll(&arena, ops, cpuOf(options->isa));
  for (int i = ops.count - 1; i >= 0 && isSupported; i--) {
    b = builderBefore(&arena, ops.items[i]);
    if (isLoopOrBranch(ops.items[i]) || isOp(ops.items[i], "scf.yield"))
      rebuildWithoutTiles(&b, ops.items[i]);
    mlirOperationDestroy(ops.items[i]);
  }
  arenaFree(&arena);
  return isSupported;
}
