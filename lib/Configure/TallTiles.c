#include "Configure/TallTiles.h"

#include "Analysis/Guards.h"
#include "Configure/Estimate.h"
#include "Dialect/Cache.h"

/// These leave no register to spare, or work in ways that the estimate cannot rank. So they are
/// listed, as the time model found them, and not searched for.
typedef struct TallTile {
  Architecture architecture;
  bool needsTransposingRead;
  int narrowest, widestHead, widestValue;
  int matrixSize, rowWaves, depthWaves, keys;
  int sliceColumns, prefetch, readRegisters, wavesPerSimd;
  bool isPingPong;
} TallTile;

// clang-format off
static const TallTile tallTiles[] = {
    // Where a softmax takes as long as both products, a SIMD's two waves take turns.
    {ARCH_CDNA, true,   128,  192,  128,  32, 8, 1, 64,  192, 2, 24, 2, .isPingPong = true},
    // One wave on a SIMD, with q in the accumulation registers.
    {ARCH_CDNA, false,  256,  256,  256,  32, 4, 1, 64,  256, 1, 16, 1, .isPingPong = false},
    // q and the output take three quarters of the registers.
    {ARCH_CDNA, true,   512,  512,  512,  16, 8, 1, 32,  256, 1, 12, 2, .isPingPong = false},
    {ARCH_CDNA, false,  512,  512,  512,  16, 8, 1, 32,  256, 1,  8, 2, .isPingPong = false},
    {ARCH_CDNA, true,  1024, 1024, 1024,  16, 4, 2, 32,  256, 1, 12, 2, .isPingPong = false},
    {ARCH_CDNA, false, 1024, 1024, 1024,  16, 4, 2, 32,  256, 1,  8, 2, .isPingPong = false},
    {ARCH_RDNA, false, 1024, 1024, 1024,  16, 4, 4, 16,  512, 1, 12, 4, .isPingPong = false},
};
// clang-format on

bool mayHaveTallKernel(const Problem *p, const Tiling *tile) {
  return isOp(p->op, "attn.attention") && p->splitKv == 0 && !tile->isBatchInvariant &&
         !isPresent(p->mask) && !isPresent(p->bias) && !isPresent(p->blocks) && !p->score.ptr &&
         !p->visible.ptr && !isPresent(p->blockTable) && p->softcap == 0 && !p->dropout &&
         reachLeft(p) < 0 && !p->slicesValues && !isPerToken(p->qScale) && !isPerToken(p->kScale) &&
         !isPerToken(p->vScale) && bitsOf(tile->operandType) == 16 &&
         bitsOf(elementTypeOf(p->k)) == 16 && p->dHead == tile->headWidth &&
         p->dValue == tile->valueWidth;
}

static bool leavesScheduleOpen(const Options *o) {
  const int choices[] = {o->tileRows,   o->tileKeys,   o->waves,     o->keyWaves,  o->dimWaves,
                         o->matrixSize, o->ldsBuffers, o->kPrefetch, o->vPrefetch, o->pingPong};
  for (int i = 0; i < COUNT_OF(choices); i++)
    if (choices[i] != OPTION_AUTO)
      return false;
  return o->overlap == OVERLAP_AUTO;
}

/// The first is the deepest.
static const MatrixOp *instructionFor(const Chip *chip, Operand operand, int size) {
  for (const MatrixOp *op = chip->matrixOps; op->name; op++)
    if (op->operand == operand && matrixSize(op->shape) == size && !op->shape->groupsShareDepth)
      return op;
  return NULL;
}

static bool suits(const TallTile *tall, const Chip *chip, const Tiling *tile) {
  Operand operand = operandOfType(tile->operandType);
  int rows = tall->rowWaves * tall->matrixSize;
  return tall->architecture == chip->architecture &&
         (!tall->needsTransposingRead || readsTransposed(chip, operand)) &&
         minOf(tile->headWidth, tile->valueWidth) >= tall->narrowest &&
         tile->headWidth <= tall->widestHead && tile->valueWidth <= tall->widestValue &&
         instructionFor(chip, operand, tall->matrixSize) && rows > tile->rows &&
         // gfx908's registers are in two files.
         chip->tileRows >= 128;
}

static Schedule scheduleFor(const TallTile *tall, const Chip *chip, const Tiling *tile) {
  Schedule s = tile->schedule;
  s.op = instructionFor(chip, operandOfType(tile->operandType), tall->matrixSize);
  s.rowWaves = tall->rowWaves;
  s.columnWaves = 1;
  s.depthWaves = tall->depthWaves;
  for (int i = 0; i < s.productCount; i++) {
    s.products[i].slices = (int)ceilDiv(i ? tile->valueWidth : tile->headWidth, tall->sliceColumns);
    s.products[i].prefetch = tall->prefetch;
  }
  s.isPingPong = tall->isPingPong;
  s.ldsBuffers = tall->isPingPong ? 2 : 1;
  s.overlap = tall->isPingPong ? OVERLAP_BOTH : OVERLAP_VALUES;
  s.readRegisters = tall->readRegisters;
  s.exchangeRegisters = needsExchange(&s) ? tall->matrixSize * tall->keys / chip->waveSize : 0;
  s.wavesPerSimd = tall->wavesPerSimd;
  s.residentWorkgroups = 1;
  return s;
}

bool growTile(const Problem *problem, const Chip *chip, const Options *options, Tiling *tile) {
  if (!mayHaveTallKernel(problem, tile) || !leavesScheduleOpen(options))
    return false;
  for (const TallTile *tall = tallTiles; tall < tallTiles + COUNT_OF(tallTiles); tall++) {
    if (!suits(tall, chip, tile))
      continue;
    double growth =
        (double)tall->rowWaves * tall->matrixSize * tall->keys / tile->rows / tile->keys;
    tile->rows = tall->rowWaves * tall->matrixSize;
    tile->keys = tall->keys;
    tile->schedule = scheduleFor(tall, chip, tile);
    tile->schedule.aloneCycles = tile->schedule.cycles *= growth;
    return 2 * rowsPerHead(problem) > tile->rows && checkTiling(problem, chip, tile, NULL);
  }
  return false;
}
