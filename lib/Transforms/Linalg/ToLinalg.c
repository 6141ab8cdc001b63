// attn-to-linalg: the softmax over a whole matrix of scores. attn.combine is the same softmax, with
// the splits as its keys, their maxima as its scores and their outputs as its values.
#include "Ir/Tidy.h"
#include "Transforms/Linalg/Unfused.h"
#include "Transforms/Passes.h"

#include <math.h>
#include <string.h>

typedef struct Softmax {
  MlirOperation op;
  Unfused unfused;
  const Problem *problem; ///< One of these two is null.
  const Combination *combination;
  MlirValue sinks;
  Dimensions lseDims;
  MlirValue scores, max, weights, sum, out; ///< `out` is not divided by `sum` yet.
} Softmax;

static void describeRows(Builder *b, Softmax *s, Dimensions dims, bool hasSplits) {
  Unfused *u = &s->unfused;
  u->dims = dims;
  u->rows = loopsFor(b, s->lseDims);
  u->scored = arenaFormat(b->arena, "%sj", u->rows);
  Values sizes = sizesOfOutput(b, s->op, 1, (int)strlen(u->rows) + hasSplits);
  u->rowSizes = (Values){sizes.items + hasSplits, sizes.count - hasSplits};
  u->valueSize = buildOutputSize(b, s->op, 0, dims.feature + hasSplits);
}

/// In an empty row the maximum is -inf too, and their difference would be NaN.
static MlirValue weightOf(Builder *b, MlirValue score, MlirValue max) {
  MlirValue weight = build(b, "math.exp", f32Type(b), VALUES(subf(b, score, max)));
  MlirValue counts = countsAtAll(b, score);
  return choose(b, counts, weight, constF32(b, 0));
}

/// An element of one of attn.combine's operands.
static MlirValue readPartial(Generic *g, MlirValue isWanted, MlirValue array, Dimensions dims) {
  Values indices = indicesAt(&g->body, dims, pointOf(g));
  indices = joinValues(&g->body, VALUES(loopIndex(g, 'j')), indices);
  return castFloat(&g->body, readElementIf(&g->body, isWanted, array, indices), f32Type(&g->body));
}

static MlirValue gatherMaxima(Builder *b, const Softmax *s) {
  const Unfused *u = &s->unfused;
  MlirValue empty = emptyTensor(b, f32Type(b), joinValues(b, u->rowSizes, VALUES(u->keyCount)));
  Generic g = beginGeneric(b, u->scored, NO_INPUTS, (Indexed){empty, u->scored});
  MlirValue max = readPartial(&g, constBool(&g.body, true), s->combination->maxima, s->lseDims);
  if (isPresent(s->combination->hasKeys))
    max = choose(&g.body, s->combination->hasKeys, max, constF32(&g.body, -INFINITY));
  return endGeneric(&g, max);
}

static MlirValue sinkOf(Generic *g, const Softmax *s) {
  if (!isPresent(s->sinks))
    return constF32(&g->body, -INFINITY);
  return castFloat(&g->body, readElement(&g->body, s->sinks, VALUES(pointOf(g).head)),
                   f32Type(&g->body));
}

static void computeMax(Builder *b, Softmax *s) {
  const Unfused *u = &s->unfused;
  Generic g = beginGeneric(b, u->rows, NO_INPUTS,
                           (Indexed){emptyTensor(b, f32Type(b), u->rowSizes), u->rows});
  MlirValue sinks = endGeneric(&g, sinkOf(&g, s));
  g = beginGeneric(b, u->scored, INDEXED({s->scores, u->scored}), (Indexed){sinks, u->rows});
  s->max = endGeneric(&g, maxnumf(&g.body, g.total, g.elements[0]));
}

static void computeWeights(Builder *b, Softmax *s) {
  const Unfused *u = &s->unfused;
  MlirValue empty = emptyTensor(b, f32Type(b), joinValues(b, u->rowSizes, VALUES(u->keyCount)));
  Generic g = beginGeneric(b, u->scored, INDEXED({s->scores, u->scored}, {s->max, u->rows}),
                           (Indexed){empty, u->scored});
  s->weights = endGeneric(&g, weightOf(&g.body, g.elements[0], g.elements[1]));
}

static void computeSum(Builder *b, Softmax *s) {
  const Unfused *u = &s->unfused;
  Generic g = beginGeneric(b, u->rows, INDEXED({s->max, u->rows}),
                           (Indexed){emptyTensor(b, f32Type(b), u->rowSizes), u->rows});
  MlirValue sinks = endGeneric(&g, weightOf(&g.body, sinkOf(&g, s), g.elements[0]));
  g = beginGeneric(b, u->scored, INDEXED({s->scores, u->scored}, {s->weights, u->scored}),
                   (Indexed){sinks, u->rows});
  MlirValue weight = g.elements[1];
  if (s->combination && isPresent(s->combination->sums)) {
    MlirValue counts = countsAtAll(&g.body, g.elements[0]);
    weight = mulf(&g.body, weight, readPartial(&g, counts, s->combination->sums, s->lseDims));
  }
  s->sum = endGeneric(&g, addf(&g.body, g.total, weight));
}

/// The value of a key that scores -inf is never read, so it may be NaN.
static void computeOut(Builder *b, Softmax *s) {
  const Unfused *u = &s->unfused;
  MlirValue zeros =
      filledTensor(b, constF32(b, 0), joinValues(b, u->rowSizes, VALUES(u->valueSize)));
  Generic g = beginGeneric(b, arenaFormat(b->arena, "%sd", u->scored),
                           INDEXED({s->scores, u->scored}, {s->weights, u->scored}),
                           (Indexed){zeros, arenaFormat(b->arena, "%sd", u->rows)});
  MlirValue counts = countsAtAll(&g.body, g.elements[0]);
  MlirValue value = s->problem ? readScaled(&g, u, s->problem, counts, CLAUSE_V)
                               : readPartial(&g, counts, s->combination->outs, u->dims);
  s->out = endGeneric(&g, addf(&g.body, g.total, mulf(&g.body, g.elements[1], value)));
}

static Indexed newOutput(Builder *b, const Softmax *s, MlirValue like, int output,
                         const char *splits) {
  MlirValue empty =
      emptyTensor(b, elementTypeOf(like), sizesOfOutput(b, s->op, output, rankOf(like)));
  const char *loops = loopsFor(b, output ? s->lseDims : s->unfused.dims);
  return (Indexed){empty, arenaFormat(b->arena, "%s%s", splits, loops)};
}

/// Divides the first input by the second, the sum. An empty row gives 0.
static MlirValue endWithMean(Generic *g, MlirType type) {
  Builder *body = &g->body;
  MlirValue sum = g->elements[1];
  MlirValue zero = constF32(body, 0), mean = divf(body, g->elements[0], sum);
  mean = choose(body, cmpf(body, FLOAT_EQ, sum, zero), zero, mean);
  return endGeneric(g, castFloat(body, mean, type));
}

static MlirValue finishWhole(Builder *b, const Softmax *s, MlirValue like, int output) {
  const char *rows = s->unfused.rows;
  Indexed target = newOutput(b, s, like, output, "");
  Indexed total =
      output ? (Indexed){s->max, rows} : (Indexed){s->out, arenaFormat(b->arena, "%sd", rows)};
  Generic g = beginGeneric(b, target.loops, INDEXED(total, {s->sum, rows}), target);
  Builder *body = &g.body;
  MlirValue sum = g.elements[1];
  if (output)
    return endGeneric(&g,
                      addf(body, g.elements[0], build(body, "math.log", f32Type(b), VALUES(sum))));
  return endWithMean(&g, elementTypeOf(like));
}

/// How a partial attention shares out the keys is open. Here the first split has them all.
static MlirValue finishPartial(Builder *b, const Softmax *s, MlirValue like, int output) {
  const char *rows = s->unfused.rows;
  const Indexed totals[] = {
      {s->out, arenaFormat(b->arena, "%sd", rows)}, {s->max, rows}, {s->sum, rows}};
  Indexed target = newOutput(b, s, like, output, "s");
  Generic g = beginGeneric(b, target.loops, INDEXED(totals[output]), target);
  MlirValue split = loopIndex(&g, 's');
  MlirValue isFirst = cmpi(&g.body, INT_EQ, split, constIndex(&g.body, 0));
  MlirValue empty = constF32(&g.body, output == 1 ? -INFINITY : 0);
  return endGeneric(&g, choose(&g.body, isFirst, g.elements[0], empty));
}

static void finish(Builder *b, Softmax *s, Values outputs) {
  computeMax(b, s);
  computeWeights(b, s);
  computeSum(b, s);
  if (s->problem)
    s->weights = applyDropout(b, &s->unfused, s->problem, s->weights);
  computeOut(b, s);
  bool isPartial = s->problem && s->problem->isPartial;
  for (int i = 0; i < outputs.count; i++) {
    MlirValue output = outputs.items[i];
    deliverOutput(b, (isPartial ? finishPartial : finishWhole)(b, s, output, i), output);
  }
}

static void lowerAttention(Builder *b, MlirOperation op) {
  Problem p = readProblem(op);
  Softmax s = {.op = op, .problem = &p, .sinks = p.sinks, .lseDims = p.lseDims};
  describeRows(b, &s, p.queryDims, p.isPartial);
  s.unfused.keyCount = buildKeyCount(b, &p);
  if (p.layout == LAYOUT_THD)
    s.unfused.sequences = findSequences(b, &p);
  s.scores = computeScores(b, &s.unfused, &p).scores;
  finish(b, &s, (Values){p.outputs, p.outputCount});
}

static void lowerCombine(Builder *b, MlirOperation op) {
  Combination c = readCombination(op);
  Softmax s = {.op = op, .combination = &c, .sinks = c.sinks, .lseDims = c.lseDims};
  describeRows(b, &s, c.outDims, false);
  s.unfused.keyCount = buildSize(b, c.outs, 0);
  s.scores = gatherMaxima(b, &s);
  finish(b, &s, (Values){c.outputs, c.outputCount});
}

/// Reads a tensor or a memref as f32, in the body of a generic.
static MlirValue readAtLoops(Generic *g, MlirValue array, const char *loops) {
  Values indices = NO_VALUES;
  for (; *loops; loops++)
    indices = joinValues(&g->body, indices, VALUES(loopIndex(g, *loops)));
  return castFloat(&g->body, readElement(&g->body, array, indices), f32Type(&g->body));
}

static MlirValue weighValues(Builder *b, const Softmax *s, MlirValue values, Indexed zeros) {
  const char *scored = s->unfused.scored;
  Generic g =
      beginGeneric(b, arenaFormat(b->arena, "%sd", scored), INDEXED({s->weights, scored}), zeros);
  const char *loops = arenaFormat(b->arena, "%.*sjd", rankOf(values) - 2, scored);
  MlirValue product = mulf(&g.body, g.elements[0], readAtLoops(&g, values, loops));
  return endGeneric(&g, addf(&g.body, g.total, product));
}

static void lowerPlainSoftmax(Builder *b, MlirOperation op) {
  PlainSoftmax softmax = readPlainSoftmax(op);
  int last = rankOf(softmax.scores) - 1;
  Softmax s = {.op = op};
  Unfused *u = &s.unfused;
  Values sizes = sizesOfOutput(b, op, 0, last + 1);
  u->rows = loopsOf(b, softmax.scores, last);
  u->scored = arenaFormat(b->arena, "%sj", u->rows);
  u->rowSizes = (Values){sizes.items, last};
  u->keyCount = buildSize(b, softmax.scores, last);
  MlirValue empty = emptyTensor(b, f32Type(b), joinValues(b, u->rowSizes, VALUES(u->keyCount)));
  Generic g = beginGeneric(b, u->scored, NO_INPUTS, (Indexed){empty, u->scored});
  s.scores = endGeneric(&g, readAtLoops(&g, softmax.scores, u->scored));
  computeMax(b, &s);
  computeWeights(b, &s);
  computeSum(b, &s);

  Indexed total = {s.weights, u->scored};
  if (isPresent(softmax.values)) {
    total =
        (Indexed){filledTensor(b, constF32(b, 0), sizes), arenaFormat(b->arena, "%sd", u->rows)};
    total.array = weighValues(b, &s, softmax.values, total);
  }
  Indexed target = {emptyTensor(b, elementTypeOf(softmax.output), sizes), total.loops};
  g = beginGeneric(b, total.loops, INDEXED(total, {s.sum, u->rows}), target);
  deliverOutput(b, endWithMean(&g, elementTypeOf(softmax.output)), softmax.output);
}

bool toLinalg(MlirOperation module, const Options *options) {
  (void)options;
  Arena arena = {0};
  Ops ops = collectOps(&arena, module, isAttentionOp);
  for (int i = 0; i < ops.count; i++) {
    MlirOperation op = ops.items[i];
    Builder b = builderBefore(&arena, op);
    MlirOperation first = definingOp(constIndex(&b, 0));
    (isCombine(op)             ? lowerCombine
     : isPlainSoftmax(op)      ? lowerPlainSoftmax
     : isAppend(op)            ? lowerUnfusedAppend
     : isBlockMap(op)          ? lowerUnfusedBlockMap
     : isAttentionBackward(op) ? lowerUnfusedBackward
                               : lowerAttention)(&b, op);
    tidyOps(&arena, first, op);
    mlirOperationDestroy(op);
  }
  arenaFree(&arena);
  return true;
}
