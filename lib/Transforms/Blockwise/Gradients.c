#include "Transforms/Blockwise/Gradients.h"

#include "Dialect/Derivatives.h"
#include "Transforms/Blockwise/OnlineSoftmax.h"

RowStatistics loadStatistics(Builder *b, const Problem *problem, const RowStatistics *workspace,
                             Place place, MlirValue exists) {
  Values indices = indicesOf(b, problem->lseDims, place);
  RowStatistics rows = {.minusLse = loadTile(b, workspace->minusLse, indices, VALUES(exists))};
  rows.minusDelta = loadTile(b, workspace->minusDelta, indices, VALUES(exists));
  if (isPresent(workspace->log2Factor))
    rows.log2Factor = loadTile(b, workspace->log2Factor, indices, VALUES(exists));
  return rows;
}

static MlirValue loadFactor(Builder *b, const Sequence *sequence, MlirValue table, MlirValue head) {
  return isPresent(table) ? loadPerSequence(b, sequence, table, VALUES(head)) : NO_VALUE;
}

HeadFactors loadHeadFactors(Builder *b, const Problem *problem, const Sequence *sequence,
                            MlirValue head, MlirValue kvHead) {
  HeadFactors factors = {.q = loadFactor(b, sequence, problem->qScale, head)};
  factors.k = loadFactor(b, sequence, problem->kScale, kvHead);
  factors.v = loadFactor(b, sequence, problem->vScale, kvHead);
  if (dropoutRate(problem).threshold)
    factors.v = timesIf(b, constF32(b, dropoutRate(problem).scale), factors.v);
  return factors;
}

MlirValue timesIf(Builder *b, MlirValue x, MlirValue factor) {
  return isPresent(factor) ? mulf(b, x, factor) : x;
}

static MlirValue exponentOf(Builder *b, const Problem *problem, MlirValue scores,
                            RowStatistics rows) {
  if (hasBareScores(problem))
    return mulAdd(b, scores, constF32(b, problem->scale * LOG2_E), rows.minusLse);
  // Subtracted first: the most negative bias would overflow in units of log2.
  MlirValue centred = addf(b, scores, rows.minusLse);
  return isPresent(rows.log2Factor) ? mulAdd(b, centred, constF32(b, LOG2_E), rows.log2Factor)
                                    : scaleBy(b, centred, LOG2_E);
}

/// A score function may have any derivative at a hidden key, or where it gives -inf.
MlirValue backThroughRegion(Builder *b, const Scores *scores, const BlockGradients *block,
                            MlirValue source) {
  MlirValue derivative = buildScoreDerivative(b, source, &scores->region),
            gradient = block->ofScores;
  MlirValue zero = constZero(b, typeOf(gradient));
  if (!isPresent(derivative))
    return zero;
  // A table's element must not get the NaN of a row that cannot see it.
  if (isDefinedBy(derivative, "arith.constant") && !definingOp(source).ptr)
    return mulf(b, gradient, derivative);
  MlirValue isHidden = cmpf(b, FLOAT_EQ, block->weights, zero);
  return choose(b, isHidden, zero, mulf(b, gradient, derivative));
}

BlockGradients differentiateBlock(Builder *b, const Problem *problem, const Scores *scores,
                                  MlirValue ofWeights, RowStatistics rows, HeadFactors factors) {
  BlockGradients block = {.weights = exp2Of(b, exponentOf(b, problem, scores->value, rows))};
  ofWeights = zeroUnless(b, scores->isKept, ofWeights);
  MlirValue excess = isPresent(factors.v) ? mulAdd(b, ofWeights, factors.v, rows.minusDelta)
                                          : addf(b, ofWeights, rows.minusDelta);
  block.ofBias = block.ofScores = mulf(b, block.weights, excess);
  if (problem->score.ptr)
    block.ofBias = backThroughRegion(b, scores, &block, mlirBlockGetArgument(problem->score, 0));
  block.ofDots = timesIf(b, block.ofBias, factors.q);
  if (isPresent(scores->tanh)) {
    MlirValue minusTanh = negf(b, scores->tanh);
    block.ofDots = mulf(b, block.ofDots, mulAdd(b, minusTanh, scores->tanh, constF32(b, 1)));
  }
  return block;
}

QueryRows loadQueryRows(Builder *b, const WorkItem *item) {
  const Problem *problem = item->problem;
  const Tiling *tiling = item->tiling;
  QueryRows rows = {.place = placeOfRows(b, item)};
  rows.head = features(b, problem->dHead, tiling->headWidth);
  rows.value = features(b, problem->dValue, tiling->valueWidth);
  rows.q = loadRows(b, problem->q, problem->queryDims, rows.place, item->rows.isLive, rows.head);
  rows.q = castFloat(b, rows.q, tiling->operandType);
  rows.dOut = loadRows(b, problem->backward.dOut, problem->queryDims, rows.place, item->rows.isLive,
                       rows.value);
  rows.dOut = castFloat(b, rows.dOut, tiling->operandType);
  rows.scoring = beginScoring(b, problem, &item->sequence, item->rows.head, item->kvHead);
  rows.factors = loadHeadFactors(b, problem, &item->sequence, item->rows.head, item->kvHead);
  return rows;
}

MlirValue dotProducts(Builder *b, MlirValue lhs, MlirValue rhs) {
  return buildProduct(b, lhs, rhs, true,
                      constZero(b, tileType(f32Type(b), rowsOf(lhs), rowsOf(rhs))));
}

MlirValue readAgain(Builder *b, const Tiling *tiling, MlirValue tile) {
  if (!readsTwice(tiling))
    return tile;
  MlirOperation op = definingOp(tile);
  if (!isOp(op, "attn.load_tile"))
    return buildLike(b, op, typeOf(tile), VALUES(readAgain(b, tiling, operandOf(op, 0))));
  MlirValue again = buildLike(b, op, typeOf(tile), operandsOf(b, op));
  setAttribute(definingOp(again), READS_AGAIN_ATTRIBUTE, unitAttribute(b));
  return again;
}
