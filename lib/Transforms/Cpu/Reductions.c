// Reductions of a tile: along its rows, down its columns, or both.
#include "Transforms/Cpu/TileOps.h"

/// For a kind that is not changed by counting a value twice, any start will do.
enum { IDEMPOTENT = -1 };

typedef struct Kind {
  const char *name, *onIntegers, *onFloats;
  int identity;
} Kind;

static const Kind kinds[] = {
    {"add", "arith.addi", "arith.addf", 0},
    {"mul", "arith.muli", "arith.mulf", 1},
    {"xor", "arith.xori", NULL, 0},
    {"and", "arith.andi", NULL, IDEMPOTENT},
    {"or", "arith.ori", NULL, IDEMPOTENT},
    {"minui", "arith.minui", NULL, IDEMPOTENT},
    {"minsi", "arith.minsi", NULL, IDEMPOTENT},
    {"maxui", "arith.maxui", NULL, IDEMPOTENT},
    {"maxsi", "arith.maxsi", NULL, IDEMPOTENT},
    {"minnumf", NULL, "arith.minnumf", IDEMPOTENT},
    {"maxnumf", NULL, "arith.maxnumf", IDEMPOTENT},
    {"minimumf", NULL, "arith.minimumf", IDEMPOTENT},
    {"maximumf", NULL, "arith.maximumf", IDEMPOTENT},
};

typedef struct Reduction {
  const Map *buffers;
  MlirValue source;
  const char *combiner;
  int identity;
} Reduction;

static Reduction readReduction(const Builder *b, const Map *buffers, MlirOperation op) {
  MlirAttribute given =
      isOp(op, "attn.any") ? parseAttribute(b, "#vector.kind<or>") : attributeOf(op, "kind");
  const Kind *kind = kinds;
  while (kind + 1 < kinds + COUNT_OF(kinds) &&
         !mlirAttributeEqual(
             given, parseAttribute(b, arenaFormat(b->arena, "#vector.kind<%s>", kind->name))))
    kind++;
  MlirValue source = operandOf(op, 0);
  bool isFloat = mlirTypeIsAFloat(elementTypeOf(source));
  return (Reduction){buffers, source, isFloat ? kind->onFloats : kind->onIntegers, kind->identity};
}

static MlirValue combine(Builder *b, const Reduction *r, MlirValue x, MlirValue y) {
  return elementwise(b, r->combiner, elementTypeOf(x), VALUES(x, y));
}

/// A value that leaves a total unchanged, once the element at `at` is part of it.
static MlirValue neutralValue(Builder *b, const Reduction *r, Chunk at) {
  MlirType element = elementTypeOf(r->source);
  if (r->identity == IDEMPOTENT)
    return evaluate(b, r->buffers, r->source, (Chunk){at.row, at.column, 1, at.runsDown});
  return mlirTypeIsAFloat(element) ? constFloat(b, element, r->identity)
                                   : constInt(b, element, r->identity);
}

static MlirValue foldLanes(Builder *b, const Reduction *r, MlirValue chunk) {
  for (int64_t half = extentOf(chunk).columns / 2; half >= 1; half /= 2) {
    int64_t mask[MAX_LANES];
    for (int64_t lane = 0; lane < 2 * half; lane++)
      mask[lane] = lane;
    MlirValue halves[2];
    for (int i = 0; i < 2; i++)
      halves[i] = buildWith(b, "vector.shuffle", vectorType(elementTypeOf(chunk), half),
                            VALUES(chunk, chunk),
                            ATTRIBUTES({"mask", i64Array(b, (int)half, mask + (i * half))}));
    chunk = combine(b, r, halves[0], halves[1]);
  }
  return laneOf(b, chunk, 0);
}

/// Folds the row, or the column, that starts at `at` into `total`, which may be null.
static MlirValue reduceLine(Builder *b, const Reduction *r, Chunk at, MlirValue total) {
  Extent extent = extentOf(r->source);
  int64_t length = at.runsDown ? extent.rows : extent.columns;
  at.lanes = at.runsDown && extent.columns > 1 ? 1 : powerOfTwoFactor(length, MAX_LANES);
  MlirValue start = isPresent(total) && r->identity == IDEMPOTENT ? total : neutralValue(b, r, at);
  start = broadcastTo(b, start, chunkType(typeOf(start), at.lanes));
  Sweep sweep = beginSweep(b, length, at.lanes, VALUES(start));
  *(at.runsDown ? &at.row : &at.column) = sweep.index;
  MlirValue chunk = evaluate(&sweep.body, r->buffers, r->source, at);
  MlirValue partial = combine(&sweep.body, r, sweep.carried.items[0], chunk);
  MlirValue line = foldLanes(b, r, endSweep(&sweep, VALUES(partial)).items[0]);
  return isPresent(total) && r->identity != IDEMPOTENT ? combine(b, r, total, line) : line;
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

MlirValue emitReduction(Builder *b, const Map *buffers, MlirOperation op) {
  Reduction r = readReduction(b, buffers, op);
  MlirValue result = resultOf(op, 0);
  if (isOp(op, "attn.any"))
    return reduceAll(b, &r, constBool(b, false));
  MlirValue initial = operandCount(op) > 1 ? operandOf(op, 1) : NO_VALUE;
  if (!isVector(result))
    return reduceAll(b, &r, initial);

  bool runsDown = mlirDenseI64ArrayGetElement(attributeOf(op, "reduction_dims"), 0) == 0;
  MlirValue buffer = allocateBuffer(b, extentOf(result), elementTypeOf(result));
  Chunks lines = beginChunks(b, extentOf(result), 1);
  MlirValue zero = lines.at.row, line = lines.at.column;
  Chunk start = {runsDown ? zero : line, runsDown ? line : zero, 1, runsDown};
  MlirValue total = evaluate(&lines.body, buffers, initial, lines.at);
  writeChunk(&lines.body, reduceLine(&lines.body, &r, start, total), buffer, lines.at);
  endChunks(&lines);
  return buffer;
}
