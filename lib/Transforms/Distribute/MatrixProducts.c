#include "Transforms/Distribute/MatrixProducts.h"

#include "Analysis/FixedLayouts.h"
#include "Transforms/Distribute/Elements.h"
#include "Transforms/Distribute/PartialResults.h"
#include "Transforms/Distribute/WarpgroupProducts.h"

enum { MAX_LANE_ROWS = 2 };

static bool usesFmas(const Mma *mma) { return mma->layout.op->shape->family == FAMILY_FMA; }

void beginSection(const Mma *mma, Section section) {
  Builder *b = &mma->scope->b;
  // The instructions of `wgmma` are asynchronous themselves, and need no interleaving.
  if (!mma->warpgroupParts)
    buildOp(b, (OpSpec){.name = "attn.section",
                        .attributes = ATTRIBUTES({"kind", intAttribute(b, 32, section)})});
}

/// Sets `low` and `high` to the word as each half of the wave has it.
static void exchangeHalves(Scope *scope, MlirValue word, MlirValue *low, MlirValue *high) {
  Lowering *lowering = scope->lowering;
  const Instructions *instructions = lowering->instructions;
  Builder *b = &scope->b;
  int half = lowering->chip->waveSize / 2;
  MlirValue lane = andBy(b, lowering->thread, laneBitsOf(lowering->chip));
  if (instructions->fromLane) {
    lane = andBy(b, lane, ~half);
    *low = instructions->fromLane(b, word, lane);
    *high = instructions->fromLane(b, word, addBy(b, lane, half));
    return;
  }
  MlirValue isLow = isFirstThread(lowering, (unsigned)half);
  MlirValue other = instructions->exchange(b, lowering->chip, word, lane, half);
  *low = choose(b, isLow, word, other);
  *high = choose(b, isLow, other, word);
}

MlirValue lhsAt(const Mma *mma, int row, int first) {
  Scope *scope = mma->scope;
  Builder *b = &scope->b;
  MlirValue lhs = operandOf(mma->op, 0);
  Layout layout = mma->layout.lhs;
  int count = mma->reads.chunk;
  if (!isLhsHalved(&mma->layout))
    return vectorAlong(scope, lhs, layout, row, first, count);
  Point point = pointAt(layout, row, first / 2);
  MlirValue known = recall(scope, lhs, point, GATHERED_LHS);
  if (isPresent(known))
    return known;
  MlirValue own = vectorAlong(scope, lhs, layout, row, first / 2, count / 2);
  MlirValue words = asWords(b, own), all[MAX_VECTOR];
  int wordCount = vectorLength(words);
  for (int i = 0; i < wordCount; i++)
    exchangeHalves(scope, extractElement(b, words, i), &all[i], &all[wordCount + i]);
  return remember(scope, lhs, point, GATHERED_LHS,
                  reinterpret(b, fromElements(b, all, 2 * wordCount),
                              laneVectorType(elementTypeOf(own), count)));
}

/// A chunk of the depth from `first`, for the thread's column number `column`. Both count from the
/// start of the buffer.
static MlirValue readRhs(const Mma *mma, int column, int first) {
  Lowering *lowering = mma->scope->lowering;
  Builder *b = &mma->scope->b;
  MlirType element = laneType(b, elementTypeOf(operandOf(mma->op, 1)));
  int offset = coordinateAt(mma->layout.result.columns, column).offset;
  MlirValue parts[MAX_VECTOR];
  int count = 0;
  for (int done = 0; done < mma->reads.chunk; count++) {
    LdsPattern read =
        rhsReadAt(lowering->chip, &mma->reads, &mma->rhs.swizzle, offset, first + done);
    MlirValue address = swizzledAddress(mma->scope, &mma->rhs, read.start);
    int bytes = read.length * bytesOf(element);
    MlirValue loaded = mma->reads.transposes
                           ? lowering->instructions->readTransposed(b, address, element)
                           : loadFrom(b, address, wordsType(b, bytes), bytes);
    parts[count] = reinterpret(b, loaded, laneVectorType(element, read.length));
    done += read.length;
  }
  return concatVectors(b, parts, count);
}

static MlirValue multiplyWithFmas(Builder *b, MlirValue lhs, const MlirValue *rhs,
                                  MlirValue accumulator) {
  MlirValue sums[MAX_VECTOR];
  for (int column = 0; column < vectorLength(accumulator); column++) {
    sums[column] = extractElement(b, accumulator, column);
    for (int k = 0; k < vectorLength(lhs); k++) {
      MlirValue left = extractElement(b, lhs, k);
      sums[column] = mulAdd(b, left, extractElement(b, rhs[column], k), sums[column]);
    }
  }
  return fromElements(b, sums, vectorLength(accumulator));
}

/// One chunk of the depth times one instruction's columns. `accumulators` is that of the first row.
static void multiplyChunk(const Mma *mma, const MlirValue *lhs, const MlirValue *rhs,
                          MlirValue *accumulators) {
  const Lowering *lowering = mma->scope->lowering;
  Builder *b = &mma->scope->b;
  const MatrixOp *op = mma->layout.op;
  int rows = rowCount(mma->layout.result), depth = laneDepthOf(lowering->chip, op);
  size_t pitch = (size_t)vectorsPerRow(mma->layout.result);
  if (usesFmas(mma)) {
    beginSection(mma, SECTION_MATRIX);
    for (int row = 0; row < rows; row++)
      accumulators[row * pitch] = multiplyWithFmas(b, lhs[row], rhs, accumulators[row * pitch]);
    lowering->instructions->fence(b);
    return;
  }
  for (int k = 0; k < mma->reads.chunk; k += depth) {
    for (int row = 0; row < rows; row += laneRowsOf(op)) {
      beginSection(mma, SECTION_MATRIX);
      MlirValue right = sliceVector(b, rhs[0], k, depth), lefts[MAX_LANE_ROWS], sums[MAX_LANE_ROWS];
      for (int i = 0; i < laneRowsOf(op); i++) {
        lefts[i] = sliceVector(b, lhs[row + i], k, depth);
        sums[i] = accumulators[(row + i) * pitch];
      }
      lowering->instructions->fence(b);
      lowering->instructions->multiply(b, (Multiplication){op, lefts, right, sums});
      lowering->instructions->fence(b);
      for (int i = 0; i < laneRowsOf(op); i++)
        accumulators[(row + i) * pitch] = sums[i];
    }
  }
}

/// LLVM would split a left operand before the loop, where it would take twice the registers.
static MlirValue keepWhole(const Mma *mma, MlirValue lhs) {
  if (!mma->layout.op->splitsOperands)
    return lhs;
  Builder *b = &mma->scope->b;
  MlirValue words[MAX_VECTOR];
  for (int i = 0; i < vectorLength(lhs); i++)
    words[i] = mma->scope->lowering->instructions->hideFromOptimizer(
        b, asWords(b, extractElement(b, lhs, i)));
  return reinterpret(b, fromElements(b, words, vectorLength(lhs)), typeOf(lhs));
}

/// The columns are the inner loop, so instructions that follow each other have other accumulators.
static void multiplySlice(const Mma *mma) {
  Layout result = mma->layout.result;
  Axis depth = mma->reads.depth, columns = result.columns;
  Axis *sliced = mma->reads.isRhsTransposed ? &depth : &columns;
  sliced->size = mma->rhs.swizzle.columns;
  int skipped = intAttributeOf(mma->op, "offset") / sliced->size * countPerThread(*sliced);
  int firstDepth = mma->reads.isRhsTransposed ? skipped : 0, firstColumn = skipped - firstDepth;
  MlirValue *lhs = ARENA_NEW(mma->scope->b.arena, MlirValue, rowCount(result));
  for (int k = 0; k < countPerThread(depth); k += mma->reads.chunk) {
    for (int column = 0; column < countPerThread(columns); column += result.vector) {
      MlirValue rhs[MAX_VECTOR] = {0};
      beginSection(mma, SECTION_RHS);
      for (int i = 0; i < (usesFmas(mma) ? result.vector : 1); i++)
        rhs[i] = readRhs(mma, column + i, k);
      if (column == 0)
        beginSection(mma, SECTION_LHS);
      for (int row = 0; column == 0 && row < rowCount(result); row++)
        lhs[row] = keepWhole(mma, lhsAt(mma, row, firstDepth + k));
      multiplyChunk(mma, lhs, rhs, mma->result->vectors + (firstColumn + column) / result.vector);
    }
  }
}

Mma *startMma(Scope *scope, MlirOperation op) {
  Lowering *lowering = scope->lowering;
  const Schedule *schedule = &lowering->kernel->config.schedule;
  Mma *mma = ARENA_NEW(lowering->arena, Mma, 1);
  *mma =
      (Mma){scope,
            op,
            {lowering->chip, instructionOf(lowering->kernel, op),
             layoutOn(op, "layout", resultOf(op, 0)), layoutOn(op, "lhs_layout", operandOf(op, 0))},
            .rhs = ldsTileOf(scope, operandOf(op, 1))};
  AttnError error;
  Swizzle part = mma->rhs.swizzle;
  int columns = columnsOf(hasAttribute(op, "transposed") ? operandOf(op, 0) : resultOf(op, 0));
  if (part.columns > columns &&
      (!part.panelColumns || (intAttributeOf(op, "offset") | columns) % part.panelColumns != 0)) {
    refuse(lowering, op, "reads a part of its buffer, which only wgmma can, in whole panels");
    return NULL;
  }
  part.columns = (int)minOf(part.columns, columns);
  if (!checkMatrixLayout(&mma->layout, hasAttribute(op, "transposed"), &part, &error)) {
    refuse(lowering, op, "has layouts that do not suit %s: %s", mma->layout.op->name,
           error.message);
    return NULL;
  }
  if (!isTile(operandOf(op, 0)) && !usesWarpgroups(schedule)) {
    refuse(lowering, op, "has its left operand in LDS, where only wgmma reads it");
    return NULL;
  }
  mma->reads =
      planRhsReads(&mma->layout, hasAttribute(op, "transposed"), mma->rhs.swizzle.isTransposed);
  mma->result = computeFragment(scope, operandOf(op, 2), mma->layout.result);
  if (usesWarpgroups(schedule))
    startWarpgroupMma(mma);
  else
    multiplySlice(mma);
  return mma;
}

void finishMma(Mma *mma) {
  MlirOperation wait = mlirOpOperandGetOwner(mlirValueGetFirstUse(resultOf(mma->op, 0)));
  if (mma->warpgroupParts)
    finishWarpgroupMma(mma);
  beginSection(mma, SECTION_END);
  bindFragment(mma->scope, resultOf(wait, 0), mma->result);
}
