#include "Transforms/Raise/Frame.h"

int64_t grainOf(Graph *g, Term *term, int variable, int64_t grain) {
  Subterms all = term ? subtermsOf(g, term) : (Subterms){0};
  for (int i = 0; i < all.count; i++)
    if (all.items[i]->kind == TERM_DIGIT && all.items[i]->number == variable)
      grain = greatestCommonDivisor(grain, all.items[i]->divisor);
  return grain;
}

int64_t grainOfKeys(Graph *g, const Formula *formula, int variable) {
  int64_t grain = grainOf(g, formula->k, variable, grainOf(g, formula->v, variable, 0));
  return grainOf(g, formula->restOfK, variable, grain);
}

static void append(Position *position, Axis axis) {
  position->indices.items[position->indices.count++] = axis.index;
  position->shape.items[position->shape.count++] = axis.extent;
}

Position arrangeAxes(const Frame *frame, bool isScores, Axis head, Axis position, Axis last) {
  bool isHeadFirst = isScores || frame->layout == LAYOUT_BHSD;
  Position arranged = {0};
  if (!frame->lacksBatch)
    append(&arranged, axisOfFrame(frame, AXIS_BATCH));
  if (frame->hasHeads && isHeadFirst)
    append(&arranged, head);
  append(&arranged, position);
  if (frame->hasHeads && !isHeadFirst)
    append(&arranged, head);
  if (last.index)
    append(&arranged, last);
  return arranged;
}

// From axes made of the root's digits, to the root's indices made of the axes

/// How many values an index takes, if it counts from 0 without gaps. Else null.
static Term *extentOfIndex(Graph *g, const Term *index) {
  Term *extent = index && index->kind == TERM_INDEX && index->constant.integer == 0
                     ? constantIndex(g, 1)
                     : NULL;
  for (int round = 0; extent && round < index->count; round++) {
    Term *longer = NULL;
    for (int i = 0; i < index->count && isConstant(extent); i++)
      if (index->operands[i]->kind == TERM_DIGIT && index->weights[i] == extent->constant.integer)
        longer = multiplyIndices(g, extent, extentOfDigit(g, index->operands[i]));
    extent = longer;
  }
  return extent;
}

typedef struct Place {
  int axis;
  int64_t weight;
  const Term *digit;
} Place;

/// The lowest digit of a variable, from `divisor` up, that one of the axes has.
static Place findDigit(const Terms *axes, int variable, int64_t divisor) {
  Place lowest = {0};
  for (int axis = 0; axis < axes->count; axis++)
    for (int i = 0; i < axes->items[axis]->count; i++) {
      const Term *digit = axes->items[axis]->operands[i];
      if (digit->number == variable && digit->divisor >= divisor &&
          (!lowest.digit || digit->divisor < lowest.digit->divisor))
        lowest = (Place){axis, axes->items[axis]->weights[i], digit};
    }
  return lowest;
}

/// The feature is the one digit of the root that the other axes lack.
static Term *findFeature(Graph *g, Position root, const Terms *axes) {
  Term *zero = constantIndex(g, 0);
  for (int d = 0; d < root.indices.count; d++)
    for (int64_t divisor = 1; divisor;) {
      Term *rest = divideIndex(g, root.indices.items[d], divisor).quotient;
      const Term *next = findDigit(axes, d, divisor).digit;
      if (!next && rest == zero)
        break;
      if (!next || next->divisor != divisor)
        return next ? divideIndex(g, rest, next->divisor / divisor).remainder : rest;
      divisor *= next->modulus;
    }
  return zero;
}

/// Null unless the axes hold each digit of the variable once. Counts the digits that it uses.
static Term *invertVariable(Graph *g, const Frame *frame, Term *extent, int variable, int *used) {
  Term *index = constantIndex(g, 0);
  for (int64_t divisor = 1; divisor && extent != constantIndex(g, divisor); (*used)++) {
    Place place = findDigit(&frame->fromRoot, variable, divisor);
    if (!place.digit || place.digit->divisor != divisor)
      return NULL;
    Term *digit = divideIndex(g, frame->axes.indices.items[place.axis], place.weight).quotient;
    if (place.digit->modulus)
      digit = divideIndex(g, digit, place.digit->modulus).remainder;
    index = addScaled(g, index, divisor, digit);
    divisor *= place.digit->modulus;
  }
  return index;
}

/// `axes` are the batch, the head and the row.
static void addFrame(Graph *g, Frames *frames, Position root, Frame frame, Terms axes) {
  for (int axis = 0; axis < axes.count; axis++)
    if (!extentOfIndex(g, axes.items[axis]))
      return;
  frame.fromRoot = axes;
  frame.fromRoot.items[frame.fromRoot.count++] = findFeature(g, root, &axes);
  int digits = 0, used = 0;
  for (int axis = 0; axis < AXIS_COUNT; axis++) {
    Term *extent = extentOfIndex(g, frame.fromRoot.items[axis]);
    if (!extent)
      return;
    append(&frame.axes, (Axis){variableIndex(g, BATCH + axis, extent), extent});
    digits += frame.fromRoot.items[axis]->count;
  }
  frame.rootIndices.count = root.indices.count;
  for (int d = 0; d < root.indices.count; d++) {
    frame.rootIndices.items[d] = invertVariable(g, &frame, root.shape.items[d], d, &used);
    if (!frame.rootIndices.items[d])
      return;
  }
  if (used == digits)
    frames->items[frames->count++] = frame;
}

// Proposals

/// `element` is one of q, or of the scores.
static void addFramesOf(Graph *g, Frames *frames, Position root, const Term *element,
                        bool isQuery) {
  Term *const *at = element->operands, *zero = constantIndex(g, 0);
  if (element->count == 2 && !isQuery)
    addFrame(g, frames, root, (Frame){.lacksBatch = true}, TERMS(zero, zero, at[0]));
  if (element->count == 3)
    addFrame(g, frames, root, (Frame){0}, TERMS(at[0], zero, at[1]));
  // Sinks need heads, and a paged cache needs its own layout whatever that of q is.
  if (element->count == 3 && isQuery)
    addFrame(g, frames, root, (Frame){.hasHeads = true}, TERMS(zero, at[0], at[1]));
  for (int isLikeQuery = 1; element->count == 4 && isLikeQuery >= !isQuery; isLikeQuery--) {
    TensorLayout layouts[] = {LAYOUT_BSHD, LAYOUT_BHSD};
    addFrame(g, frames, root, (Frame){.layout = layouts[isLikeQuery], .hasHeads = true},
             TERMS(at[0], at[1], at[2]));
    if (isQuery)
      addFrame(g, frames, root, (Frame){.layout = layouts[!isLikeQuery], .hasHeads = true},
               TERMS(at[0], at[2], at[1]));
  }
}

/// Adds a lower digit to an axis, or a higher one if it is dynamic.
static Term *extendAxis(Graph *g, Term *axis, Term *digit) {
  Term *extent = extentOfIndex(g, digit);
  if (isConstant(extent))
    return addScaled(g, digit, extent->constant.integer, axis);
  return extent ? addScaled(g, axis, 1, multiplyIndices(g, digit, extentOfIndex(g, axis))) : NULL;
}

/// The digits on which k and v depend are the batch. Of the others, the last is the row.
static void addGeneralFrame(Graph *g, Frames *frames, Position root, const Formula *formula) {
  int feature = root.indices.count - 1;
  while (feature >= 0 &&
         (dependsOn(formula->softmax.scores, feature) || !dependsOn(formula->v, feature)))
    feature--;
  Term *zero = constantIndex(g, 0), *batch = zero, *head = zero, *row = zero;
  for (int d = 0; d < root.indices.count; d++) {
    int64_t grain = grainOfKeys(g, formula, d);
    Division digits = {zero, root.indices.items[d]};
    if (d == feature)
      continue;
    if (grain)
      digits = divideIndex(g, root.indices.items[d], grain);
    batch = extendAxis(g, batch, digits.quotient);
    if (digits.remainder == zero)
      continue;
    Term **former = formula->dot && isConstant(extentOfIndex(g, row)) ? &head : &batch;
    *former = extendAxis(g, *former, row);
    row = digits.remainder;
  }
  addFrame(g, frames, root, (Frame){.hasHeads = head != zero}, TERMS(batch, head, row));
}

Frames proposeFrames(Graph *g, const Formula *formula, Position root) {
  Frames frames = {.count = 0};
  const Term *lead = formula->dot ? formula->q : formula->softmax.scores;
  const Term *last =
      formula->dot ? depthOfPart(formula, formula->restOfQ).index : formula->softmax.key;
  for (const Origin *origin = lead->origins; origin; origin = origin->next) {
    const Term *element = origin->element;
    if (element->count && element->operands[element->count - 1] == last &&
        frames.count + 4 < MAX_FRAMES)
      addFramesOf(g, &frames, root, element, formula->dot != NULL);
  }
  addGeneralFrame(g, &frames, root, formula);
  return frames;
}
