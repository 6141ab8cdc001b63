// Reductions of a tile: along its rows, down its columns, or both.
#include "Dialect/Combiner.h"
#include "Dialect/Kernel.h"
#include "Transforms/Cpu/Shuffles.h"
#include "Transforms/Cpu/TileOps.h"

#include <math.h>

typedef struct Reduction {
  const Tiles *tiles;
  MlirValue source;
  Combiner combiner;
  /// A maximum that starts at a number is never NaN, and then takes one instruction, not three.
  bool isPlainMaximum;
} Reduction;

static Reduction readReduction(const Builder *b, const Tiles *tiles, MlirOperation op) {
  MlirAttribute kind =
      isOp(op, "attn.any") ? parseAttribute(b, "#vector.kind<or>") : attributeOf(op, "kind");
  double start = NAN;
  bool isPlainMaximum = operandCount(op) > 1 && hasCombiningKind(op, "maxnumf") &&
                        matchFloat(operandOf(op, 1), &start) && !isnan(start);
  return (Reduction){tiles, operandOf(op, 0), combinerOf(kind, elementTypeOf(operandOf(op, 0))),
                     isPlainMaximum};
}

static MlirValue combine(Builder *b, const void *reduction, MlirValue total, MlirValue x) {
  const Reduction *r = reduction;
  if (r->isPlainMaximum)
    return choose(b, cmpf(b, FLOAT_GT, x, total), x, total);
  return elementwise(b, r->combiner.name, elementTypeOf(x), VALUES(total, x));
}

/// Folds the row, or the column, that starts at `at` into one chunk. `total` may be null.
static MlirValue sweepLine(Builder *b, const Reduction *r, Chunk at, MlirValue total) {
  Extent extent = extentOf(r->source);
  int64_t length = at.runsDown ? extent.rows : extent.columns;
  at.lanes = at.runsDown && extent.columns > 1 ? 1 : powerOfTwoFactor(length, r->tiles->cpu->lanes);
  MlirValue start =
      isPresent(total) && r->combiner.isIdempotent ? total : identityOf(b, r->combiner);
  start = broadcastTo(b, start, chunkType(typeOf(start), at.lanes));
  Sweep sweep = beginSweep(b, length, at.lanes, VALUES(start));
  *(at.runsDown ? &at.row : &at.column) = sweep.index;
  MlirValue chunk = evaluate(&sweep.body, r->tiles, r->source, at);
  MlirValue partial = combine(&sweep.body, r, sweep.carried.items[0], chunk);
  return endSweep(&sweep, VALUES(partial)).items[0];
}

static MlirValue reduceLine(Builder *b, const Reduction *r, Chunk at, MlirValue total) {
  MlirValue chunk = sweepLine(b, r, at, total);
  MlirValue line = foldVectors(b, &chunk, 1, combine, r);
  return isPresent(total) && !r->combiner.isIdempotent ? combine(b, r, total, line) : line;
}

static MlirValue reduceAll(Builder *b, const Reduction *r, MlirValue total) {
  Extent extent = extentOf(r->source);
  MlirValue zero = constIndex(b, 0);
  if (extent.rows == 1 || extent.columns == 1)
    return reduceLine(b, r, (Chunk){zero, zero, 1, extent.columns == 1}, total);
  Sweep rows = beginSweep(b, extent.rows, 1, VALUES(total));
  total = reduceLine(&rows.body, r, (Chunk){rows.index, zero, 1, false}, rows.carried.items[0]);
  return endSweep(&rows, VALUES(total)).items[0];
}

static void reduceColumns(Builder *b, const Reduction *r, MlirValue initial, MlirValue buffer) {
  Chunks lines = beginChunks(b, extentOf(buffer), 1);
  MlirValue total = evaluate(&lines.body, r->tiles, initial, lines.at);
  Chunk start = {lines.at.row, lines.at.column, 1, true};
  writeChunk(&lines.body, reduceLine(&lines.body, r, start, total), buffer, lines.at);
  endChunks(&lines);
}

/// Each row becomes one chunk, and then the chunks of several rows are folded together. A row that
/// is not live gives 0.
static void reduceRows(Builder *b, const Reduction *r, MlirOperation op, MlirValue buffer) {
  MlirValue initial = operandOf(op, 1), zero = constIndex(b, 0);
  MlirValue live = lookUpValue(&r->tiles->liveRows, resultOf(op, 0));
  MlirType element = elementTypeOf(initial);
  Extent extent = extentOf(r->source);
  extent.columns = powerOfTwoFactor(extent.columns, r->tiles->cpu->lanes);
  MlirValue partials = allocateBuffer(b, extent, element);
  Sweep rows = beginPartialSweep(b, extent.rows, live, 1, NO_VALUES);
  MlirValue start = evaluate(&rows.body, r->tiles, initial, (Chunk){zero, rows.index, 1, false});
  Chunk row = {rows.index, zero, extent.columns, false};
  writeChunk(&rows.body, sweepLine(&rows.body, r, row, start), partials, row);
  endSweep(&rows, NO_VALUES);

  Chunks groups = beginChunks(b, (Extent){.rows = 1, .columns = extent.rows}, extent.columns);
  b = &groups.body;
  Chunk at = groups.at;
  MlirValue chunks[MAX_LANES];
  for (int i = 0; i < at.lanes; i++) {
    row.row = addBy(b, at.column, i);
    chunks[i] = readChunk(b, partials, element, row);
  }
  MlirValue totals = foldVectors(b, chunks, (int)at.lanes, combine, r);
  if (!r->combiner.isIdempotent)
    totals = combine(b, r, evaluate(b, r->tiles, initial, at), totals);
  if (isPresent(live)) {
    MlirType i32 = intType(b, 32);
    MlirValue numbers =
        at.lanes > 1 ? numberLanes(b, at.column, at.lanes, i32) : castInt(b, at.column, i32);
    MlirValue isLive = cmpi(b, INT_LT, numbers, castInt(b, live, i32));
    totals = choose(b, isLive, totals, constZero(b, element));
  }
  writeChunk(b, totals, buffer, at);
  endChunks(&groups);
}

MlirValue emitReduction(Builder *b, Tiles *tiles, MlirOperation op) {
  Reduction r = readReduction(b, tiles, op);
  MlirValue result = resultOf(op, 0);
  if (isOp(op, "attn.any"))
    return reduceAll(b, &r, constBool(b, false));
  MlirValue initial = operandCount(op) > 1 ? operandOf(op, 1) : NO_VALUE;
  if (!isVector(result))
    return reduceAll(b, &r, initial);

  MlirValue buffer = allocateBuffer(b, extentOf(result), elementTypeOf(result));
  if (mlirDenseI64ArrayGetElement(attributeOf(op, "reduction_dims"), 0) == 0)
    reduceColumns(b, &r, initial, buffer);
  else
    reduceRows(b, &r, op, buffer);
  return buffer;
}
