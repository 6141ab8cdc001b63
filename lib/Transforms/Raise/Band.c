#include "Transforms/Raise/Band.h"

#include "Ir/Arithmetic.h"
#include "Transforms/Raise/Evaluate.h"

/// A constant mask with more elements than this, 8192 squared, stays a mask.
#define MOST_EVALUATIONS 0x1p26

// Bands from comparisons

/// An index that is at most 0 exactly where the condition holds, or null.
static Term *asInequality(Graph *g, const Term *condition) {
  Term *one = constantIndex(g, 1);
  if (negated(condition))
    return addScaled(g, one, -1, asInequality(g, negated(condition)));
  if (!isOperation(condition, "arith.cmpi"))
    return NULL;
  Term *x = linearIndex(g, condition->operands[0]), *y = linearIndex(g, condition->operands[1]);
  int predicate = condition->number;
  if (x && y && predicate >= INT_UNSIGNED_LT && rangeOf(x).low >= 0 && rangeOf(y).low >= 0)
    predicate -= INT_UNSIGNED_LT - INT_LT;
  if (predicate < INT_LT || predicate > INT_GE)
    return NULL;
  Term *gap = predicate <= INT_LE ? addScaled(g, x, -1, y) : addScaled(g, y, -1, x);
  return addScaled(g, gap, predicate == INT_LT || predicate == INT_GT, one);
}

static bool isOfSequence(const Term *bound) {
  return bound && !(bound->variables & ~(1U << BATCH));
}

/// No key lies below 0, so a first key of `max(x, 0)` is as good as x.
static Term *withoutFloor(Graph *g, Term *first) {
  Term *maximum = first->operands[0];
  if (first->count != 1 || first != atomIndex(g, maximum))
    return first;
  if (isOperation(maximum, "arith.index_cast"))
    maximum = maximum->operands[0];
  if (!isOperation(maximum, "arith.maxsi"))
    return first;
  for (int i = 0; i < 2; i++)
    if (isConstant(maximum->operands[i]) && maximum->operands[i]->constant.integer <= 0)
      return linearIndex(g, maximum->operands[1 - i]);
  return first;
}

/// Whether the condition compares `subject` with a bound that is the same throughout a sequence.
static bool findBoundsOf(Graph *g, Term *subject, const Term *condition, Band *band) {
  Term *excess = asInequality(g, condition);
  Term *upper = addScaled(g, subject, -1, excess), *lower = addScaled(g, subject, 1, excess);
  if (isOfSequence(upper))
    band->upper = upper;
  else if (isOfSequence(lower))
    band->lower = dependsOn(subject, ROW) ? lower : withoutFloor(g, lower);
  return band->lower || band->upper;
}

// Bands from constants

typedef enum Diagonal { DIAGONAL_UNSEEN, DIAGONAL_HIDDEN, DIAGONAL_VISIBLE } Diagonal;

/// Dynamic extents come out as too many to try.
static double countOf(Axis axis) { return rangeOf(axis.extent).high; }

static double countFor(const Term *condition, Axis axis) {
  return condition->variables & axis.index->variables ? countOf(axis) : 1;
}

static void setVariable(int64_t *variables, Axis axis, int64_t value) {
  if (axis.index->count)
    variables[axis.index->operands[0]->number] = value;
}

/// False unless the condition is known, and the same all along each diagonal.
static bool markDiagonals(Graph *g, const Grid *grid, Term *condition, int64_t *variables,
                          char *diagonals) {
  int64_t rows = (int64_t)countOf(grid->row), keys = (int64_t)countOf(grid->key);
  for (int64_t row = 0; row < rows; row++)
    for (int64_t key = 0; key < keys; key++) {
      setVariable(variables, grid->row, row);
      setVariable(variables, grid->key, key);
      Register holds;
      beginEvaluation(g);
      if (!evaluateTerm(g, condition, variables, &holds))
        return false;
      char *diagonal = &diagonals[key - row + rows - 1];
      char seen = holds.integer ? DIAGONAL_VISIBLE : DIAGONAL_HIDDEN;
      if (*diagonal != DIAGONAL_UNSEEN && *diagonal != seen)
        return false;
      *diagonal = seen;
    }
  return true;
}

static bool findBandByTrial(Graph *g, const Grid *grid, Term *condition, Band *band) {
  double batches = countFor(condition, grid->batch), heads = countFor(condition, grid->head);
  if (!isConstant(grid->row.extent) || !isConstant(grid->key.extent) ||
      batches * heads * countOf(grid->row) * countOf(grid->key) > MOST_EVALUATIONS)
    return false;
  int64_t rows = (int64_t)countOf(grid->row), count = rows + (int64_t)countOf(grid->key) - 1;
  int64_t variables[VARIABLE_COUNT] = {0};
  char *diagonals = ARENA_NEW(g->arena, char, count);
  for (int64_t n = 0; n < (int64_t)(batches * heads); n++) {
    setVariable(variables, grid->batch, n / (int64_t)heads);
    setVariable(variables, grid->head, n % (int64_t)heads);
    if (!markDiagonals(g, grid, condition, variables, diagonals))
      return false;
  }
  int64_t first = 0, last = count - 1;
  while (first < count && diagonals[first] == DIAGONAL_HIDDEN)
    first++;
  while (last > first && diagonals[last] == DIAGONAL_HIDDEN)
    last--;
  for (int64_t diagonal = first; diagonal <= last; diagonal++)
    if (diagonals[diagonal] == DIAGONAL_HIDDEN)
      return false;
  band->lower = first > 0 ? constantIndex(g, first - (rows - 1)) : NULL;
  band->upper = last < count - 1 ? constantIndex(g, last - (rows - 1)) : NULL;
  return first < count;
}

bool findBand(Graph *g, const Grid *grid, Term *condition, Band *band) {
  *band = (Band){0};
  Term *distance = addScaled(g, grid->key.index, -1, grid->row.index);
  return condition &&
         (findBoundsOf(g, distance, condition, band) || findBandByTrial(g, grid, condition, band));
}

bool findKeyRange(Graph *g, const Grid *grid, const Term *condition, Band *keys) {
  *keys = (Band){0};
  return !isConstant(grid->key.index) && findBoundsOf(g, grid->key.index, condition, keys);
}
