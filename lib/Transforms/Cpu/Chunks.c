#include "Transforms/Cpu/Chunks.h"

#include "Dialect/Kernel.h"
#include "Transforms/Cpu/Elementwise.h"
#include "Transforms/Cpu/RowAccesses.h"

Extent extentOf(MlirValue value) {
  int rank = rankOf(value);
  return (Extent){rank == 2 ? dimOf(value, 0) : 1, rank ? dimOf(value, rank - 1) : 1, NO_VALUE};
}

/// A lone row or column takes so few vectors that it is always computed whole.
Extent liveExtentOf(const Tiles *tiles, MlirValue tile) {
  Extent extent = extentOf(tile);
  if (extent.rows > 1 && extent.columns > 1)
    extent.liveRows = lookUpValue(&tiles->liveRows, tile);
  return extent;
}

// Loops

Sweep beginSweepBetween(Builder *b, MlirValue begin, MlirValue end, int64_t step, Values initial) {
  Loop loop = beginFor(b, begin, end, constIndex(b, step), initial);
  // The loop is in its final shape, and reshaping it is most of the time that LLVM would take.
  setAttribute(loop.op, "loop_annotation",
               parseAttribute(b, "#llvm.loop_annotation<vectorize = <disable = true>, "
                                 "unroll = <disable = true>>"));
  return (Sweep){loop, loop.body, loop.index, loop.carried};
}

Sweep beginPartialSweep(Builder *b, int64_t count, MlirValue part, int64_t step, Values initial) {
  MlirValue zero = constIndex(b, 0);
  if (count == step && !isPresent(part))
    return (Sweep){.body = *b, .index = zero, .carried = joinValues(b, initial, NO_VALUES)};
  return beginSweepBetween(b, zero, isPresent(part) ? part : constIndex(b, count), step, initial);
}

Sweep beginSweep(Builder *b, int64_t count, int64_t step, Values initial) {
  return beginPartialSweep(b, count, NO_VALUE, step, initial);
}

Values endSweep(Sweep *sweep, Values next) {
  return sweep->loop.op.ptr ? endFor(&sweep->loop, next)
                            : joinValues(&sweep->body, next, NO_VALUES);
}

Chunks beginChunks(Builder *b, Extent extent, int64_t maxLanes) {
  bool runsDown = extent.columns == 1;
  int64_t lanes = powerOfTwoFactor(runsDown ? extent.rows : extent.columns, maxLanes);
  Chunks chunks;
  chunks.rows = beginPartialSweep(b, extent.rows, extent.liveRows, runsDown ? lanes : 1, NO_VALUES);
  chunks.columns = beginSweep(&chunks.rows.body, extent.columns, runsDown ? 1 : lanes, NO_VALUES);
  chunks.body = chunks.columns.body;
  chunks.at = (Chunk){chunks.rows.index, chunks.columns.index, lanes, runsDown};
  return chunks;
}

void endChunks(Chunks *chunks) {
  endSweep(&chunks->columns, NO_VALUES);
  endSweep(&chunks->rows, NO_VALUES);
}

// Buffers. An i1 takes a byte, since LLVM packs a vector of them into bits.

static bool isBoolean(MlirType element) { return bitsOf(element) == 1; }

static MlirOperation scopeOf(const Builder *b) {
  MlirOperation op = mlirBlockGetParentOperation(b->block);
  while (!isOp(op, "scf.forall") && !isOp(op, "scf.parallel") && !isOp(op, "func.func"))
    op = mlirOperationGetParentOperation(op);
  return op;
}

MlirValue allocateBuffer(const Builder *b, Extent extent, MlirType element) {
  MlirOperation scope = scopeOf(b);
  Builder edge = builderAtEnd(b, bodyOf(scope, 0));
  edge.before = mlirBlockGetFirstOperation(edge.block);
  MlirType type =
      mlirMemRefTypeContiguousGet(isBoolean(element) ? intType(b, 8) : element, 2,
                                  (int64_t[]){extent.rows, extent.columns}, mlirAttributeGetNull());
  MlirValue buffer = buildWith(&edge, "memref.alloc", type, NO_VALUES,
                               ATTRIBUTES({"operandSegmentSizes", I32_ARRAY(b, 0, 0)},
                                          {"alignment", intAttribute(b, 64, CACHE_LINE_BYTES)},
                                          {SCRATCH_ATTRIBUTE, unitAttribute(b)}));
  for (; edge.block.ptr; edge.block = mlirBlockGetNextInRegion(edge.block)) {
    edge.before = mlirBlockGetTerminator(edge.block);
    if (mlirOperationGetNumSuccessors(edge.before) == 0)
      buildOp(&edge, (OpSpec){.name = "memref.dealloc", .operands = VALUES(buffer)});
  }
  return buffer;
}

MlirType chunkType(MlirType element, int64_t lanes) {
  return lanes == 1 ? element : vectorType(element, lanes);
}

/// A lone column lies in memory as a row would, so its buffer is viewed as one.
static Values addressOf(Builder *b, MlirValue buffer, Chunk at) {
  if (at.lanes == 1 || !at.runsDown)
    return joinValues(b, VALUES(buffer, at.row, at.column), NO_VALUES);
  int64_t rows = dimOf(buffer, 0);
  MlirType type =
      mlirMemRefTypeContiguousGet(elementTypeOf(buffer), 1, &rows, mlirAttributeGetNull());
  MlirValue line = buildWith(b, "memref.collapse_shape", type, VALUES(buffer),
                             ATTRIBUTES({"reassociation", parseAttribute(b, "[[0, 1]]")}));
  return joinValues(b, VALUES(line, at.row), NO_VALUES);
}

MlirValue readChunk(Builder *b, MlirValue buffer, MlirType element, Chunk at) {
  MlirValue chunk = build(b, at.lanes == 1 ? "memref.load" : "vector.load",
                          chunkType(elementTypeOf(buffer), at.lanes), addressOf(b, buffer, at));
  return isBoolean(element) ? castInt(b, chunk, element) : chunk;
}

void writeChunk(Builder *b, MlirValue chunk, MlirValue buffer, Chunk at) {
  if (isBoolean(elementTypeOf(chunk)))
    chunk = zeroExtend(b, chunk, elementTypeOf(buffer));
  chunk = broadcastTo(b, chunk, chunkType(elementTypeOf(chunk), at.lanes));
  buildOp(b, (OpSpec){.name = at.lanes == 1 ? "memref.store" : "vector.store",
                      .operands = joinValues(b, VALUES(chunk), addressOf(b, buffer, at))});
}

MlirValue laneOf(Builder *b, MlirValue chunk, int64_t lane) {
  if (!isVector(chunk))
    return chunk;
  return buildWith(b, "vector.extract", elementTypeOf(chunk), VALUES(chunk),
                   ATTRIBUTES({"static_position", I64_ARRAY(b, lane)}));
}

MlirValue numberLanes(Builder *b, MlirValue first, int64_t lanes, MlirType element) {
  MlirValue steps =
      castInt(b, build(b, "vector.step", vectorType(indexType(b), lanes), NO_VALUES), element);
  return addi(b, steps, castInt(b, first, element));
}

// Evaluation

static bool isReshape(MlirOperation op) {
  return isOp(op, "vector.shape_cast") || isOp(op, "vector.transpose");
}

bool isComputedOnDemand(MlirOperation op) {
  if (isOp(op, "arith.constant")) {
    MlirAttribute value = attributeOf(op, "value");
    return mlirAttributeIsADenseElements(value) && mlirDenseElementsAttrIsSplat(value);
  }
  return isInDialect(op, "arith") || isInDialect(op, "math") || isReshape(op) || isSlice(op) ||
         isOp(op, "vector.fma") || isOp(op, "vector.broadcast") || isOp(op, "vector.step");
}

static bool isLine(Extent extent) { return extent.rows == 1 || extent.columns == 1; }

/// Unless a reshape is between lines, neighbours in its result are not neighbours in its source.
bool scatters(MlirOperation op) {
  if (isReshape(op))
    return !(isLine(extentOf(operandOf(op, 0))) && isLine(extentOf(resultOf(op, 0))));
  // A column of a wider tile does not lie together either.
  return isSlice(op) && extentOf(resultOf(op, 0)).columns == 1 &&
         extentOf(operandOf(op, 0)).columns > 1;
}

static Chunk sourceOfReshape(Builder *b, MlirOperation op, Chunk at) {
  Extent from = extentOf(operandOf(op, 0)), to = extentOf(resultOf(op, 0));
  if (isOp(op, "vector.transpose") &&
      mlirDenseI64ArrayGetElement(attributeOf(op, "permutation"), 0) == 1)
    return (Chunk){at.column, at.row, at.lanes, !at.runsDown};
  MlirValue offset = addi(b, mulBy(b, at.row, to.columns), at.column);
  if (isLine(from))
    return (Chunk){offset, offset, at.lanes, from.columns == 1};
  MlirValue row = divBy(b, offset, from.columns);
  return (Chunk){row, remBy(b, offset, from.columns), 1, false};
}

static MlirValue evaluateElementwise(Builder *b, const Tiles *tiles, MlirValue tile, Chunk at) {
  MlirOperation op = definingOp(tile);
  MlirValue *chunks = ARENA_NEW(b->arena, MlirValue, operandCount(op));
  for (int i = 0; i < operandCount(op); i++)
    chunks[i] = evaluate(b, tiles, operandOf(op, i), at);
  return applyToChunks(b, tiles->cpu, tile, (Values){chunks, operandCount(op)});
}

/// Along a dimension of size 1 a tile is broadcast.
static Chunk confine(Builder *b, Chunk at, Extent extent) {
  if (extent.rows == 1)
    at.row = constIndex(b, 0);
  if (extent.columns == 1)
    at.column = constIndex(b, 0);
  if ((at.runsDown ? extent.rows : extent.columns) == 1)
    at.lanes = 1;
  return at;
}

MlirValue evaluate(Builder *b, const Tiles *tiles, MlirValue tile, Chunk at) {
  if (!isVector(tile))
    return tile;
  at = confine(b, at, extentOf(tile));
  MlirType element = elementTypeOf(tile);
  MlirValue buffer = lookUpValue(&tiles->buffers, tile);
  if (isPresent(buffer))
    return readChunk(b, buffer, element, at);
  if (rowAccessOf(tiles, tile))
    return loadChunk(b, tiles, rowAccessOf(tiles, tile), at);

  MlirOperation op = definingOp(tile);
  if (isOp(op, "arith.constant")) {
    MlirAttribute scalar = mlirDenseElementsAttrGetSplatValue(attributeOf(op, "value"));
    return buildWith(b, "arith.constant", element, NO_VALUES, ATTRIBUTES({"value", scalar}));
  }
  // Numbering the lanes in the narrow type saves vectors of index.
  if (isOp(op, "vector.step") ||
      (isOp(op, "arith.index_cast") && isDefinedBy(operandOf(op, 0), "vector.step")))
    return at.lanes == 1 ? castInt(b, at.column, element)
                         : numberLanes(b, at.column, at.lanes, element);
  if (isOp(op, "vector.broadcast"))
    return evaluate(b, tiles, operandOf(op, 0), at);
  if (isSlice(op)) {
    at.row = addBy(b, at.row, rankOf(tile) == 2 ? sliceOffset(op, 0) : 0);
    at.column = addBy(b, at.column, sliceOffset(op, rankOf(tile) - 1));
    return evaluate(b, tiles, operandOf(op, 0), at);
  }
  if (isReshape(op))
    return evaluate(b, tiles, operandOf(op, 0), sourceOfReshape(b, op, at));
  return evaluateElementwise(b, tiles, tile, at);
}

MlirValue evaluateMasks(Builder *b, const Tiles *tiles, Values masks, Chunk at) {
  MlirValue all = NO_VALUE;
  for (int i = 0; i < masks.count; i++)
    all = both(b, all, evaluate(b, tiles, masks.items[i], at));
  return all;
}

void fillBuffer(Builder *b, const Tiles *tiles, MlirValue tile, MlirValue buffer, MlirValue owner) {
  bool isStored = isPresent(lookUpValue(&tiles->buffers, tile));
  int lanes = !isStored && scatters(definingOp(tile)) ? 1 : tiles->cpu->lanes;
  Chunks chunks = beginChunks(b, liveExtentOf(tiles, owner), lanes);
  writeChunk(&chunks.body, evaluate(&chunks.body, tiles, tile, chunks.at), buffer, chunks.at);
  endChunks(&chunks);
}
