// A score s has the weight 2^((s - max) * c), with c = scale * log2(e). There are three forms:
//
//   exact  subtracts, then multiplies.
//   fused  computes fma(s, c, -max * c), one instruction less, and keeps max * c as its maximum.
//          The rounding of that product overflows the weights once scores pass about 1e7.
//   auto   is fused until a maximum is large. From then on the rescale branch is taken on every
//          block, and subtracts that maximum exactly.
#include "Transforms/Blockwise/OnlineSoftmax.h"

#include <float.h>
#include <math.h>

/// In units of log2. Below it, rounding `max * c` changes a weight by less than 2^-12.
static const double largeMaximum = 4096;
/// Likewise: how far a block's largest weight may sink before the scale follows; and how far that
/// goes, which keeps the sums from overflowing.
static const double toleratedFall = 4, deepestFall = 24;

static double log2Scale(const SoftmaxRule *rule) { return (float)(rule->scale * LOG2_E); }

/// Added to every exponent, so the weights are 2 to this power too large.
static double exponentOffset(const SoftmaxRule *rule) {
  return (float)(rule->log2WeightScale + log2(1 + rule->truncationBias));
}

Builder guardBuilder(const Builder *b) {
  Builder guard = *b;
  guard.mark = GUARD_ATTRIBUTE;
  return guard;
}

MlirValue expOf(Builder *b, MlirValue x) { return exp2Of(b, scaleBy(b, x, LOG2_E)); }

Softmax beginSoftmax(Builder *b, Guards guards, MlirType outType, MlirValue hasKeys) {
  MlirType rowType = tileType(f32Type(b), mlirShapedTypeGetDimSize(outType, 0), 1);
  Builder guard = guardBuilder(b);
  Softmax state = {0};
  state.max = guards.finiteStart ? constFloat(&guard, rowType, -FLT_MAX)
                                 : constFloat(b, rowType, -INFINITY);
  state.sum = constZero(b, rowType);
  if (isPresent(hasKeys) && !guards.emptyRowSelect) {
    state.sum = choose(b, hasKeys, state.sum, constFloat(b, rowType, 1));
    if (guards.finiteStart)
      state.max = choose(b, hasKeys, state.max, constFloat(b, rowType, -INFINITY));
  }
  state.out = constZero(b, outType);
  return state;
}

Values carriedValues(const Builder *b, Softmax state) {
  return joinValues(b, VALUES(state.max, state.sum, state.out),
                    VALUES(state.limit, state.unit, state.lift, state.topUnit));
}

Softmax softmaxFromCarried(Softmax like, const MlirValue *parts) {
  MlirValue *fields[] = {&like.max,  &like.sum,  &like.out,    &like.limit,
                         &like.unit, &like.lift, &like.topUnit};
  for (int i = 0; i < COUNT_OF(fields); i++)
    if (isPresent(*fields[i]))
      *fields[i] = *parts++;
  return like;
}

/// What the fused forms subtract from `s * c`.
static MlirValue shiftFor(Builder *b, const SoftmaxRule *rule, MlirValue max) {
  if (exponentOffset(rule) == 0)
    return scaleBy(b, max, rule->form == EXP_FUSED ? 1 : log2Scale(rule));
  MlirValue c = constFloat(b, typeOf(max), rule->form == EXP_FUSED ? 1 : log2Scale(rule));
  return mulAdd(b, max, c, constFloat(b, typeOf(max), -exponentOffset(rule)));
}

static MlirValue isLarge(Builder *b, const SoftmaxRule *rule, MlirValue max) {
  MlirValue size =
      absf(b, rule->form == EXP_AUTO ? shiftFor(b, rule, max) : scaleBy(b, max, log2Scale(rule)));
  return cmpf(b, FLOAT_GT, size, constFloat(b, typeOf(max), largeMaximum));
}

/// The offset that the auto form really adds, with the shift's rounding error.
static MlirValue roundedOffset(Builder *b, const SoftmaxRule *rule, MlirValue max) {
  MlirValue c = constFloat(b, typeOf(max), log2Scale(rule));
  MlirValue excess = mulAdd(b, max, c, negf(b, shiftFor(b, rule, max)));
  MlirValue exact = constFloat(b, typeOf(max), exponentOffset(rule));
  return choose(b, isLarge(b, rule, max), exact, excess);
}

/// What the weights so far are multiplied by when the maximum moves.
static MlirValue decay(Builder *b, const SoftmaxRule *rule, MlirValue oldMax, MlirValue max) {
  MlirValue fall = subf(b, oldMax, max);
  if (rule->form != EXP_FUSED)
    fall = scaleBy(b, fall, log2Scale(rule));
  if (rule->form == EXP_AUTO) {
    MlirValue oldOffset = roundedOffset(b, rule, oldMax);
    fall = addf(b, fall, subf(b, roundedOffset(b, rule, max), oldOffset));
  }
  return exp2Of(b, fall);
}

/// Beside a large maximum the threshold is lost in rounding, so every block reaches the limit.
static MlirValue limitFor(Builder *b, const SoftmaxRule *rule, MlirValue max) {
  MlirValue unscaled = scaleBy(b, max, rule->form == EXP_FUSED ? 1 / log2Scale(rule) : 1);
  MlirValue limit =
      addf(b, unscaled, constFloat(b, typeOf(max), rule->threshold / log2Scale(rule)));
  if (rule->form == EXP_FUSED)
    return limit;
  MlirValue large = isLarge(b, rule, max);
  return choose(b, large, constFloat(b, typeOf(max), -INFINITY), limit);
}

/// A block, ready for the exponent `scores * c - shift`. Only the auto form has a `shift`.
typedef struct Centred {
  Softmax state;
  MlirValue scores, shift;
} Centred;

/// In units of log2.
static MlirValue fallOf(Builder *b, const SoftmaxRule *rule, MlirValue max, MlirValue blockMax) {
  MlirValue fall = scaleBy(b, subf(b, max, blockMax), log2Scale(rule));
  return elementwise(b, "arith.minnumf", f32Type(b), VALUES(fall, constF32(b, deepestFall)));
}

static MlirValue lessLift(Builder *b, MlirValue x, MlirValue lift, double factor) {
  return isPresent(lift) ? subf(b, x, scaleBy(b, lift, factor)) : x;
}

/// `next` has the new maximum and lift.
static Centred rescale(Builder *b, const SoftmaxRule *rule, Softmax old, Softmax next,
                       MlirValue scores) {
  MlirValue max = next.max, factor = decay(b, rule, old.max, max);
  if (isPresent(old.lift))
    factor = mulf(b, factor, exp2Of(b, subf(b, next.lift, old.lift)));
  Centred block = {.state = next, .scores = scores};
  block.state.sum = mulf(b, old.sum, factor);
  if (isPresent(old.out))
    block.state.out = mulf(b, old.out, factor);
  if (isPresent(old.unit))
    block.state.unit = mulf(b, old.unit, factor);
  if (isPresent(old.topUnit))
    block.state.topUnit = mulf(b, old.topUnit, factor);
  if (rule->threshold)
    block.state.limit = lessLift(b, limitFor(b, rule, max), next.lift, 1 / log2Scale(rule));
  if (rule->form == EXP_AUTO) {
    MlirValue large = isLarge(b, rule, max);
    MlirValue zero = constZero(b, typeOf(max));
    block.scores = subf(b, scores, choose(b, large, max, zero));
    MlirValue unshifted = constFloat(b, typeOf(max), -exponentOffset(rule));
    block.shift = choose(b, large, unshifted, shiftFor(b, rule, max));
  }
  return block;
}

/// The maximum and the lift that suit the block, in the rows where `must` holds, or in all.
static Softmax suitBlock(Builder *b, const SoftmaxRule *rule, Softmax old, MlirValue blockMax,
                         MlirValue must) {
  MlirValue scaled = scaleBy(b, blockMax, rule->form == EXP_FUSED ? log2Scale(rule) : 1);
  Softmax next = {.max = maxnumf(b, old.max, scaled)};
  if (isPresent(old.lift))
    next.lift =
        elementwise(b, "math.floor", f32Type(b), VALUES(fallOf(b, rule, next.max, blockMax)));
  if (isPresent(must))
    next.max = choose(b, must, next.max, old.max);
  if (isPresent(must) && isPresent(old.lift))
    next.lift = choose(b, must, next.lift, old.lift);
  return next;
}

/// Not in a block that the row does not see: whether that is visited depends on the other rows.
static MlirValue hasSunk(Builder *b, const SoftmaxRule *rule, Softmax old, MlirValue blockMax) {
  MlirValue fall = subf(b, fallOf(b, rule, old.max, blockMax), old.lift);
  MlirValue isLow = cmpf(b, FLOAT_GT, fall, constF32(b, toleratedFall));
  return andi(b, isLow, cmpf(b, FLOAT_GT, blockMax, constF32(b, -INFINITY)));
}

static Values changingValues(const Builder *b, Centred block) {
  MlirValue scores = isPresent(block.shift) ? block.scores : NO_VALUE;
  return joinValues(b, carriedValues(b, block.state), VALUES(scores, block.shift));
}

/// Rows that need no rescaling pass through the branch unchanged, so no row's bits depend on
/// which other rows share its tile or its wave.
static Centred rescaleLazily(Builder *b, const SoftmaxRule *rule, Softmax old, MlirValue blockMax,
                             MlirValue scores) {
  Centred block = {.state = old, .scores = scores};
  if (rule->form == EXP_AUTO)
    block.shift = shiftFor(b, rule, old.max);
  Values unchanged = changingValues(b, block);
  MlirValue must = cmpf(b, FLOAT_GE, blockMax, old.limit);
  if (isPresent(old.lift))
    must = ori(b, must, hasSunk(b, rule, old, blockMax));
  Branch branch = beginIf(b, anyRow(b, must), typesOf(b, unchanged));
  Builder *then = &branch.then;
  Softmax next = suitBlock(then, rule, old, blockMax, must);
  yield(then, changingValues(b, rescale(then, rule, old, next, scores)));
  yield(&branch.otherwise, unchanged);

  Values results = resultsOf(b, branch.op);
  block.state = softmaxFromCarried(old, results.items);
  if (rule->form == EXP_AUTO) {
    block.scores = results.items[results.count - 2];
    block.shift = results.items[results.count - 1];
  }
  return block;
}

static MlirValue exponent(Builder *b, const SoftmaxRule *rule, Centred block) {
  MlirValue c = constFloat(b, typeOf(block.scores), log2Scale(rule));
  MlirValue lift = block.state.lift;
  if (rule->form != EXP_EXACT) {
    MlirValue shift = rule->form == EXP_AUTO ? block.shift : shiftFor(b, rule, block.state.max);
    return mulAdd(b, block.scores, c, negf(b, lessLift(b, shift, lift, 1)));
  }
  MlirValue centred = subf(b, block.scores, block.state.max);
  if (isPresent(lift))
    return mulAdd(b, centred, c, addf(b, lift, constF32(b, exponentOffset(rule))));
  return exponentOffset(rule) > 0 ? mulAdd(b, centred, c, constF32(b, exponentOffset(rule)))
                                  : mulf(b, centred, c);
}

MlirValue roundWeights(Builder *b, double truncationBias, MlirValue weights, MlirType type) {
  if (truncationBias == 0)
    return castFloat(b, weights, type);
  return buildWith(b, "arith.truncf", withElement(typeOf(weights), type), VALUES(weights),
                   ATTRIBUTES({"roundingmode", intAttribute(b, 32, ROUND_TOWARD_ZERO)}));
}

/// Weights times their values' factors may have any size, which their type has not. So each row
/// takes a unit that brings its largest near the top of that type, and changes it when one passes.
static MlirValue fitToType(Builder *b, const SoftmaxRule *rule, Softmax *state, MlirValue weights,
                           MlirType type) {
  const double top = mlirTypeIsAF16(type) ? 0x1p15 : 0x1p7, smallest = 0x1p-100;
  MlirValue size = scaleBy(b, rowMax(b, absf(b, weights), smallest), 1 / top);
  if (isPresent(state->topUnit)) {
    state->topUnit = maxnumf(b, state->topUnit, size);
    // As in `hasSunk`, a block in which the row has no weight leaves it as it is.
    MlirValue hasWeight = cmpf(b, FLOAT_GT, size, constF32(b, smallest / top));
    MlirValue least = scaleBy(b, state->topUnit, exp2(-deepestFall));
    MlirValue unit = maxnumf(b, size, choose(b, hasWeight, least, state->unit));
    state->out = mulf(b, state->out, divf(b, state->unit, unit));
    state->unit = unit;
    return mulf(b, weights, divf(b, constF32(b, 1), unit));
  }
  MlirValue must = cmpf(b, FLOAT_GT, size, state->unit);
  Branch branch = beginIf(b, anyRow(b, must), TYPES(typeOf(state->unit), typeOf(state->out)));
  Builder *then = &branch.then;
  MlirValue roomy = scaleBy(then, size, exp2(fmin(rule->threshold, 4)));
  MlirValue unit = choose(then, must, roomy, state->unit);
  yield(then, VALUES(unit, mulf(then, state->out, divf(then, state->unit, unit))));
  yield(&branch.otherwise, VALUES(state->unit, state->out));
  state->unit = resultOf(branch.op, 0);
  state->out = resultOf(branch.op, 1);
  return mulf(b, weights, divf(b, constF32(b, 1), state->unit));
}

Softmax softmaxStep(Builder *b, const SoftmaxRule *rule, Softmax old, MlirValue scores,
                    MlirValue isKept, ValueBlock values) {
  // A unit is rescaled in place of the output.
  MlirValue out = old.out;
  old.out = isPresent(old.unit) ? NO_VALUE : out;
  MlirValue blockMax = rowMax(b, scores, -INFINITY);
  Centred block = rule->threshold
                      ? rescaleLazily(b, rule, old, blockMax, scores)
                      : rescale(b, rule, old, suitBlock(b, rule, old, blockMax, NO_VALUE), scores);
  MlirValue weights = exp2Of(b, exponent(b, rule, block));
  Softmax next = block.state;
  next.out = isPresent(next.unit) ? out : next.out;
  next.sum = addf(b, next.sum, rowSum(b, weights));
  weights = zeroUnless(b, isKept, weights);
  if (!isPresent(values.tile))
    return next;
  MlirType type = elementTypeOf(values.tile);
  if (isPresent(values.factors))
    weights = fitToType(b, rule, &next, mulf(b, weights, values.factors), type);
  next.out = buildProduct(b, roundWeights(b, rule->truncationBias, weights, type), values.tile,
                          values.isTransposed, next.out);
  return next;
}

Totals endSoftmax(Builder *b, const SoftmaxRule *rule, Softmax state) {
  Totals totals = {.out = state.out};
  totals.max = scaleBy(b, state.max, rule->form == EXP_FUSED ? LN_2 : rule->scale);
  MlirValue factor = rule->form == EXP_AUTO
                         ? exp2Of(b, negf(b, roundedOffset(b, rule, state.max)))
                         : constFloat(b, typeOf(state.sum), exp2(-exponentOffset(rule)));
  bool isOne = rule->form != EXP_AUTO && exponentOffset(rule) == 0 && !isPresent(state.lift);
  if (isPresent(state.lift))
    factor = mulf(b, factor, exp2Of(b, negf(b, state.lift)));
  totals.sum = isOne ? state.sum : mulf(b, state.sum, factor);
  // Cutting the weights off took its bias out of the output, but not out of the sum.
  totals.outFactor = scaleBy(b, factor, 1 + rule->truncationBias);
  if (isPresent(state.unit))
    totals.outFactor = mulf(b, totals.outFactor, state.unit);
  return totals;
}

MlirValue findEmptyRows(Builder *b, Guards guards, MlirValue sum, MlirValue isLive) {
  if (!guards.emptyRowSelect)
    return NO_VALUE;
  Builder guard = guardBuilder(b);
  MlirValue isEmpty = cmpf(&guard, FLOAT_EQ, sum, constZero(&guard, typeOf(sum)));
  return isPresent(isLive) ? ori(&guard, isEmpty, xorBy(&guard, isLive, 1)) : isEmpty;
}

MlirValue unlessEmpty(Builder *b, MlirValue isEmpty, double replacement, MlirValue value) {
  if (!isPresent(isEmpty))
    return value;
  Builder guard = guardBuilder(b);
  return choose(&guard, isEmpty, constFloat(&guard, typeOf(value), replacement), value);
}

MlirValue loadSink(Builder *b, MlirValue sinks, MlirValue head) {
  if (!isPresent(sinks))
    return NO_VALUE;
  return castFloat(b, loadTile(b, sinks, VALUES(head), NO_VALUES), f32Type(b));
}

static Totals addSink(Builder *b, Totals totals, MlirValue sink) {
  // Against a finite maximum, a sink of -inf weighs 0 even where there is no key.
  MlirValue lead = subf(b, sink, maxnumf(b, totals.max, constF32(b, -FLT_MAX)));
  MlirValue smaller = expOf(b, negf(b, absf(b, lead)));
  MlirValue sinkLeads = cmpf(b, FLOAT_GT, lead, constF32(b, 0));
  MlirValue one = constF32(b, 1);
  MlirValue keep = choose(b, sinkLeads, smaller, one);
  totals.sum = mulAdd(b, totals.sum, keep, choose(b, sinkLeads, one, smaller));
  totals.outFactor = mulf(b, totals.outFactor, keep);
  totals.max = choose(b, sinkLeads, sink, totals.max);
  return totals;
}

/// Brings back to `limit` what has passed it by no more than rounding the weights can explain.
static MlirValue pullBack(Builder *b, MlirValue out, MlirValue limit, MlirType weights) {
  double error = isFp8(weights) ? 0x1p-3 : mlirTypeIsABF16(weights) ? 0x1p-7 : 0x1p-10;
  MlirValue size = absf(b, out);
  MlirValue isOver = cmpf(b, FLOAT_GT, size, limit);
  MlirValue isNear = cmpf(b, FLOAT_LE, scaleBy(b, size, 1 - error), limit);
  MlirValue saturated = elementwise(b, "math.copysign", f32Type(b), VALUES(limit, out));
  return choose(b, andi(b, isOver, isNear), saturated, out);
}

/// Few rows ever come near the limit, so a wide tile is only searched for one.
static MlirValue keepInRange(Builder *b, Totals totals, Rounding rounding) {
  // The largest numbers, and for f32 room for the roundings that follow.
  double largest = mlirTypeIsAF16(rounding.out)    ? 0x1.ffcp15
                   : mlirTypeIsABF16(rounding.out) ? 0x1.fep127
                                                   : 0x1.fffff8p127;
  MlirValue limit = scaleBy(b, divf(b, totals.sum, absf(b, totals.outFactor)), largest);
  if (dimOf(totals.out, 1) == 1)
    return pullBack(b, totals.out, limit, rounding.weights);
  MlirValue isLarge = cmpf(b, FLOAT_GE, rowMax(b, absf(b, totals.out), 0), limit);
  Branch branch = beginIf(b, anyRow(b, isLarge), TYPES(typeOf(totals.out)));
  yield(&branch.then, VALUES(pullBack(&branch.then, totals.out, limit, rounding.weights)));
  yield(&branch.otherwise, VALUES(totals.out));
  return resultOf(branch.op, 0);
}

Normalised normalise(Builder *b, Totals totals, MlirValue sink, Rounding rounding) {
  if (isPresent(sink))
    totals = addSink(b, totals, sink);
  if (rounding.out.ptr)
    totals.out = keepInRange(b, totals, rounding);
  MlirValue out = mulf(b, totals.out, divf(b, totals.outFactor, totals.sum));
  MlirValue lse = addf(b, totals.max, scaleBy(b, log2Of(b, totals.sum), LN_2));
  Builder guard = guardBuilder(b);
  if (isPresent(sink) && isPresent(totals.isEmpty))
    lse = choose(&guard, totals.isEmpty, sink, lse);
  else
    lse = unlessEmpty(b, totals.isEmpty, -INFINITY, lse);
  return (Normalised){.out = out, .lse = lse};
}
