#include "Transforms/Cpu/RowAccesses.h"

#include "Analysis/Indices.h"
#include "Dialect/Strides.h"
#include "Transforms/Cpu/LiveRows.h"

static bool variesAlongRows(MlirValue value) { return extentOf(value).columns > 1; }

/// A load's columns may be `min(ramp, limit)`, as those of a mask or a bias are at the keys' end.
/// This takes the limit out of the access, and gives it; or else gives null.
static MlirValue removeLimit(const Builder *b, Access *access) {
  int last = access->indices.count - 1;
  MlirOperation op = last >= 0 ? definingOp(access->indices.items[last]) : NO_OP;
  bool hasLimit = isOp(op, "arith.minsi") && isOp(access->op, "attn.load_tile");
  for (int i = 0; i < access->masks.count; i++)
    hasLimit &= !variesAlongRows(access->masks.items[i]);
  MlirValue limit = hasLimit ? stripRearrangements(operandOf(op, 1), &(Point){0}) : NO_VALUE;
  if (!hasLimit || (isVector(limit) && !matchInteger(limit, &(int64_t){0})))
    return NO_VALUE;
  access->indices = joinValues(b, (Values){access->indices.items, last}, VALUES(operandOf(op, 0)));
  return limit;
}

static bool hasContiguousRows(const Access *access) {
  int last = access->indices.count - 1;
  int64_t stride = 0;
  Ramp ramp;
  if (rankOf(access->tile) != 2 || last < 0 || atomicOf(access->op) ||
      mlirTypeIsAIndex(elementTypeOf(access->tile)) ||
      !readInnerStride(typeOf(access->memref), &stride) || stride != 1)
    return false;
  for (int i = 0; i < last; i++)
    if (variesAlongRows(access->indices.items[i]))
      return false;
  return rankOf(access->indices.items[last]) == 2 &&
         matchRamp(access->indices.items[last], &ramp) && !ramp.isAlongRows &&
         ramp.length == columnsOf(access->tile);
}

/// In bytes, as i64.
typedef struct Strided {
  MlirValue start, *strides;
} Strided;

static MlirValue toBytes(Builder *b, MlirValue elements, MlirValue memref) {
  return mulBy(b, castInt(b, elements, intType(b, 64)), bytesOf(elementTypeOf(memref)));
}

static Strided locate(Builder *b, MlirValue memref) {
  int rank = rankOf(memref);
  MlirOperation parts = stridedMetadata(b, memref);
  MlirValue base =
      build(b, "memref.extract_aligned_pointer_as_index", indexType(b), VALUES(memref));
  base = castInt(b, base, intType(b, 64));
  Strided strided = {addi(b, base, toBytes(b, resultOf(parts, 1), memref)),
                     ARENA_NEW(b->arena, MlirValue, rank)};
  for (int d = 0; d < rank; d++)
    strided.strides[d] = toBytes(b, resultOf(parts, 2 + rank + d), memref);
  return strided;
}

/// An integer of the size that an element has in memory, since LLVM packs vectors of i1.
static MlirType storedType(const Builder *b, MlirValue tile) {
  return intType(b, 8 * bytesOf(elementTypeOf(tile)));
}

static MlirValue makeSpareRow(Builder *b, const Tiles *tiles, const RowAccess *access) {
  MlirValue tile = access->tile;
  Extent extent = {.rows = 1, .columns = columnsOf(tile)};
  MlirValue row = allocateBuffer(b, extent, storedType(b, tile));
  Chunks chunks = beginChunks(b, extent, tiles->cpu->lanes);
  writeChunk(&chunks.body, constZero(&chunks.body, storedType(b, tile)), row, chunks.at);
  endChunks(&chunks);
  MlirValue start = locate(b, row).start;
  if (!isPresent(access->lastColumn))
    return start;
  return subi(b, start, toBytes(b, minBy(b, access->lastColumn, 0), tile));
}

static void fillTable(Builder *b, const Tiles *tiles, const Access *access, Strided memory,
                      Values rowMasks, MlirValue spare, MlirValue table) {
  Chunks chunks = beginChunks(b, extentOf(table), tiles->cpu->lanes);
  b = &chunks.body;
  MlirValue address = memory.start;
  for (int d = 0; d < access->indices.count; d++) {
    Chunk at = chunks.at;
    // The last index is the same in every row, even where it is written as a whole tile.
    at.lanes = d == access->indices.count - 1 ? 1 : at.lanes;
    MlirValue index = castInt(b, evaluate(b, tiles, access->indices.items[d], at), intType(b, 64));
    address = addi(b, address, muli(b, index, memory.strides[d]));
  }
  if (rowMasks.count)
    address = choose(b, evaluateMasks(b, tiles, rowMasks, chunks.at), address, spare);
  writeChunk(b, address, table, chunks.at);
  endChunks(&chunks);
}

/// Known if the rows are consecutive, and start at the index of the loop around them.
static MlirValue findRowStride(const Access *access, Strided memory) {
  MlirOperation loop = mlirOperationGetParentOperation(access->op);
  for (int d = 0; isOp(loop, "scf.for") && d < access->indices.count; d++) {
    Ramp ramp;
    if (!isVector(access->indices.items[d]) || !matchRamp(access->indices.items[d], &ramp))
      continue;
    for (int i = 0; ramp.isAlongRows && i < ramp.addendCount; i++)
      if (isSame(ramp.addends[i], mlirBlockGetArgument(bodyOf(loop, 0), 0)))
        return memory.strides[d];
  }
  return NO_VALUE;
}

/// It may be negative, where even the first column is past the limit.
static MlirValue findLastColumn(Builder *b, const Tiles *tiles, const Access *access,
                                MlirValue limit) {
  MlirValue zero = constIndex(b, 0), ramp = access->indices.items[access->indices.count - 1];
  MlirValue first = evaluate(b, tiles, ramp, (Chunk){zero, zero, 1, false});
  return subi(b, evaluate(b, tiles, limit, (Chunk){zero, zero, 1, false}), first);
}

const RowAccess *beginRowAccess(Builder *b, const Tiles *tiles, MlirOperation op) {
  Access access = readAccess(b->arena, op);
  MlirValue limit = removeLimit(b, &access);
  if (!hasContiguousRows(&access))
    return NULL;
  RowAccess *rows = ARENA_NEW(b->arena, RowAccess, 1);
  Values rowMasks = NO_VALUES;
  for (int i = 0; i < access.masks.count; i++) {
    Values *kind = variesAlongRows(access.masks.items[i]) ? &rows->columnMasks : &rowMasks;
    *kind = joinValues(b, *kind, VALUES(access.masks.items[i]));
  }
  rows->tile = access.tile;
  if (isPresent(limit))
    rows->lastColumn = findLastColumn(b, tiles, &access, limit);
  rows->addresses =
      allocateBuffer(b, (Extent){.rows = rowsOf(access.tile), .columns = 1}, intType(b, 64));
  Strided memory = locate(b, access.memref);
  MlirValue spare = rowMasks.count ? makeSpareRow(b, tiles, rows) : NO_VALUE;
  fillTable(b, tiles, &access, memory, rowMasks, spare, rows->addresses);
  rows->isCacheBlock = hasAttribute(op, IGNORES_MASKED_ROWS_ATTRIBUTE);
  if (rowMasks.count && rows->isCacheBlock)
    rows->usedRows = countRows(b, tiles, rowMasks, rowsOf(access.tile));
  rows->rowStride = findRowStride(&access, memory);
  return rows;
}

static MlirValue addressOfChunk(Builder *b, const RowAccess *access, Chunk at) {
  Chunk entry = {at.row, constIndex(b, 0), 1, false};
  MlirValue row = readChunk(b, access->addresses, intType(b, 64), entry);
  return addi(b, row, toBytes(b, at.column, access->tile));
}

static MlirValue pointerTo(Builder *b, MlirValue address) {
  return build(b, "llvm.inttoptr", parseType(b, "!llvm.ptr"), VALUES(address));
}

/// The same chunk of a later row. Where rows are gathered, only those of this block are known.
static void prefetch(Builder *b, const RowAccess *access, MlirValue address, Chunk at) {
  enum { ROWS_AHEAD = 16 };
  if (isPresent(access->rowStride)) {
    address = addi(b, address, mulBy(b, access->rowStride, ROWS_AHEAD));
  } else {
    at.row = minBy(b, addBy(b, at.row, ROWS_AHEAD), rowsOf(access->tile) - 1);
    address = addressOfChunk(b, access, at);
  }
  enum { TO_READ = 0, INTO_EVERY_CACHE = 3, AS_DATA = 1 };
  buildOp(b, (OpSpec){.name = "llvm.intr.prefetch",
                      .operands = VALUES(pointerTo(b, address)),
                      .attributes = ATTRIBUTES({"rw", intAttribute(b, 32, TO_READ)},
                                               {"hint", intAttribute(b, 32, INTO_EVERY_CACHE)},
                                               {"cache", intAttribute(b, 32, AS_DATA)})});
}

static MlirValue loadWhole(Builder *b, MlirType type, MlirValue address) {
  return buildWith(b, "llvm.load", type, VALUES(pointerTo(b, address)),
                   ATTRIBUTES({"alignment", intAttribute(b, 64, 1)}));
}

static MlirValue loadMasked(Builder *b, MlirType type, MlirValue address, MlirValue mask,
                            MlirValue others) {
  mask = broadcastTo(b, mask, type);
  others = broadcastTo(b, others, type);
  return buildWith(b, "llvm.intr.masked.load", type, VALUES(pointerTo(b, address), mask, others),
                   ATTRIBUTES({"alignment", intAttribute(b, 32, 1)}));
}

/// The lanes past the last column repeat it.
static MlirValue loadLimited(Builder *b, const RowAccess *access, MlirType type, MlirValue address,
                             Chunk at) {
  MlirValue numbers = numberLanes(b, at.column, at.lanes, typeOf(access->lastColumn));
  MlirValue isWithin = cmpi(b, INT_LE, numbers, access->lastColumn);
  MlirValue end = addBy(b, at.column, at.lanes - 1);
  at.column = minsi(b, end, castInt(b, access->lastColumn, indexType(b)));
  MlirValue last = loadWhole(b, elementOf(type), addressOfChunk(b, access, at));
  return loadMasked(b, type, address, isWithin, last);
}

MlirValue loadChunk(Builder *b, const Tiles *tiles, const RowAccess *access, Chunk at) {
  MlirType element = elementTypeOf(access->tile);
  MlirType type = vectorType(storedType(b, access->tile), at.lanes);
  MlirValue address = addressOfChunk(b, access, at), chunk;
  if (isPresent(access->rowStride) || access->isCacheBlock)
    prefetch(b, access, address, at);
  MlirValue mask = evaluateMasks(b, tiles, access->columnMasks, at);
  if (isPresent(mask))
    chunk = loadMasked(b, type, address, mask, constZero(b, type));
  else if (isPresent(access->lastColumn))
    chunk = loadLimited(b, access, type, address, at);
  else
    chunk = loadWhole(b, type, address);
  chunk = at.lanes == 1 ? laneOf(b, chunk, 0) : chunk;
  return bitsOf(element) == 1 ? castInt(b, chunk, element) : bitcast(b, chunk, element);
}

void storeChunk(Builder *b, const Tiles *tiles, const RowAccess *access, Chunk at) {
  MlirType stored = storedType(b, access->tile), type = vectorType(stored, at.lanes);
  MlirValue chunk = evaluate(b, tiles, access->tile, at);
  chunk =
      bitsOf(elementTypeOf(chunk)) == 1 ? zeroExtend(b, chunk, stored) : bitcast(b, chunk, stored);
  chunk = broadcastTo(b, chunk, type);
  MlirValue pointer = pointerTo(b, addressOfChunk(b, access, at));
  MlirValue mask = evaluateMasks(b, tiles, access->columnMasks, at);
  if (isPresent(mask))
    buildOp(b, (OpSpec){.name = "llvm.intr.masked.store",
                        .operands = VALUES(chunk, pointer, broadcastTo(b, mask, type)),
                        .attributes = ATTRIBUTES({"alignment", intAttribute(b, 32, 1)})});
  else
    buildOp(b, (OpSpec){.name = "llvm.store",
                        .operands = VALUES(chunk, pointer),
                        .attributes = ATTRIBUTES({"alignment", intAttribute(b, 64, 1)})});
}
