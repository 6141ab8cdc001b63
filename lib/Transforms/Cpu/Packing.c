#include "Transforms/Cpu/Packing.h"

#include "Transforms/Cpu/Shuffles.h"

MlirValue evaluateAsF32(Builder *b, const Tiles *tiles, MlirValue tile, Chunk at) {
  MlirValue chunk = castFloat(b, evaluate(b, tiles, tile, at), f32Type(b));
  return broadcastTo(b, chunk, chunkType(f32Type(b), at.lanes));
}

/// Weights are rounded by the CPU's instruction. It flushes subnormals, as the product would.
static MlirValue evaluateAsBits(Builder *b, const Tiles *tiles, MlirValue tile, Chunk at) {
  MlirOperation op = definingOp(tile);
  bool rounds = isOp(op, "arith.truncf") && !hasAttribute(op, "roundingmode") &&
                mlirTypeIsAF32(elementTypeOf(operandOf(op, 0))) &&
                !isPresent(lookUpValue(&tiles->buffers, tile));
  MlirValue chunk = evaluate(b, tiles, rounds ? operandOf(op, 0) : tile, at);
  if (rounds)
    chunk =
        build(b, "llvm.fptrunc", withElement(typeOf(chunk), elementTypeOf(tile)), VALUES(chunk));
  return broadcastTo(b, bitcast(b, chunk, intType(b, 16)), chunkType(intType(b, 16), at.lanes));
}

static MlirValue joinPairs(Builder *b, MlirValue bits) {
  int64_t words = dimOf(bits, 0) / 2;
  MlirValue joined = build(b, "vector.bitcast", vectorType(f32Type(b), words), VALUES(bits));
  return words == 1 ? laneOf(b, joined, 0) : joined;
}

/// Of an operand whose depth runs along its rows.
static MlirValue wordsAlong(Builder *b, const Tiles *tiles, MlirValue tile, bool isPaired,
                            Chunk at) {
  if (!isPaired)
    return evaluateAsF32(b, tiles, tile, at);
  at.column = mulBy(b, at.column, 2);
  at.lanes *= 2;
  return joinPairs(b, evaluateAsBits(b, tiles, tile, at));
}

/// Of one whose depth runs down its columns.
static MlirValue wordsAcross(Builder *b, const Tiles *tiles, MlirValue tile, bool isPaired,
                             Chunk at) {
  if (!isPaired)
    return evaluateAsF32(b, tiles, tile, at);
  at.row = mulBy(b, at.row, 2);
  MlirValue low = zeroExtend(b, evaluateAsBits(b, tiles, tile, at), intType(b, 32));
  at.row = addBy(b, at.row, 1);
  MlirValue high = zeroExtend(b, evaluateAsBits(b, tiles, tile, at), intType(b, 32));
  return bitcast(b, ori(b, low, shiftLeft(b, high, 16)), f32Type(b));
}

/// Rows that lie a large power of two apart would share a few sets of the cache.
static MlirValue allocatePacked(Builder *b, int64_t rows, int64_t columns) {
  enum { LINE = CACHE_LINE_BYTES / sizeof(float), FAR = 4 * LINE };
  Extent extent = {.rows = rows, .columns = columns % FAR == 0 ? columns + LINE : columns};
  return allocateBuffer(b, extent, f32Type(b));
}

typedef MlirValue Words(Builder *b, const Tiles *tiles, MlirValue tile, bool isPaired, Chunk at);

/// Here and below `extent` is the operand's, in words.
static MlirValue packAsItIs(Builder *b, const Tiles *tiles, MlirValue tile, bool isPaired,
                            Extent extent, Words *words) {
  MlirValue packed = allocatePacked(b, extent.rows, extent.columns);
  Chunks chunks = beginChunks(b, extent, extent.columns > 1 ? tiles->cpu->lanes : 1);
  writeChunk(&chunks.body, words(&chunks.body, tiles, tile, isPaired, chunks.at), packed,
             chunks.at);
  endChunks(&chunks);
  return packed;
}

static MlirValue packTransposed(Builder *b, const Tiles *tiles, MlirValue tile, bool isPaired,
                                Extent extent, Words *words) {
  MlirValue packed = allocatePacked(b, extent.columns, extent.rows);
  int side = (int)powerOfTwoFactor(extent.rows | extent.columns, tiles->cpu->lanes);
  Sweep down = beginPartialSweep(b, extent.rows, extent.liveRows, side, NO_VALUES);
  Sweep across = beginSweep(&down.body, extent.columns, side, NO_VALUES);
  b = &across.body;
  MlirValue square[MAX_LANES];
  for (int i = 0; i < side; i++)
    square[i] = words(b, tiles, tile, isPaired,
                      (Chunk){addBy(b, down.index, i), across.index, side, false});
  transposeVectors(b, square, side);
  for (int i = 0; i < side; i++)
    writeChunk(b, square[i], packed, (Chunk){addBy(b, across.index, i), down.index, side, false});
  endSweep(&across, NO_VALUES);
  endSweep(&down, NO_VALUES);
  return packed;
}

MlirValue packLeft(Builder *b, const Tiles *tiles, Product product, bool isPaired) {
  int64_t words = product.depth >> isPaired;
  if (product.isLhsTransposed)
    return packTransposed(b, tiles, product.lhs, isPaired,
                          (Extent){.rows = words, .columns = product.rows}, wordsAcross);
  MlirValue stored = lookUpValue(&tiles->buffers, product.lhs);
  if (isPresent(stored) && (isPaired || mlirTypeIsAF32(elementTypeOf(stored))))
    return stored;
  Extent extent = {product.rows, words, liveExtentOf(tiles, resultOf(product.op, 0)).liveRows};
  return packAsItIs(b, tiles, product.lhs, isPaired, extent, wordsAlong);
}

MlirValue readLeftWord(Builder *b, MlirValue left, MlirValue row, MlirValue word) {
  MlirType element = elementTypeOf(left);
  if (mlirTypeIsAF32(element))
    return readChunk(b, left, element, (Chunk){row, word, 1, false});
  MlirValue pair = readChunk(b, left, element, (Chunk){row, mulBy(b, word, 2), 2, false});
  return joinPairs(b, bitcast(b, pair, intType(b, 16)));
}

MlirValue packRight(Builder *b, const Tiles *tiles, Product product, bool isPaired,
                    MlirValue used) {
  int64_t words = product.depth >> isPaired;
  if (product.isRhsTransposed)
    return packTransposed(b, tiles, product.rhs, isPaired, (Extent){product.columns, words, used},
                          wordsAlong);
  return packAsItIs(b, tiles, product.rhs, isPaired, (Extent){words, product.columns, used},
                    wordsAcross);
}

static MlirValue splitPairs(Builder *b, MlirValue words) {
  MlirType bits = vectorType(intType(b, 16), 2 * dimOf(words, 0));
  return bitcast(b, build(b, "vector.bitcast", bits, VALUES(words)), mlirBF16TypeGet(b->context));
}

MlirValue addPairProducts(Builder *b, MlirValue word, MlirValue words, MlirValue total) {
  MlirValue left = splitPairs(b, broadcastTo(b, word, typeOf(words)));
  return buildWith(b, "llvm.call_intrinsic", typeOf(total),
                   VALUES(total, left, splitPairs(b, words)),
                   ATTRIBUTES({"intrin", stringAttribute(b, "llvm.x86.avx512bf16.dpbf16ps.512")},
                              {"op_bundle_sizes", i32Array(b, 0, NULL)},
                              {"operandSegmentSizes", I32_ARRAY(b, 3, 0)}));
}
