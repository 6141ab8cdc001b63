#include "Transforms/Raise/Index.h"

#include "Dialect/Problem.h"
#include "Ir/Arithmetic.h"

#include <math.h>

/// Numbers up to here are exact as doubles, and sums of them fit an int64_t.
#define LARGEST_INDEX 0x1p52

static Term emptySum(Graph *g) {
  return (Term){.kind = TERM_INDEX, .type = mlirIndexTypeGet(g->context)};
}

Term *constantIndex(Graph *g, int64_t value) {
  Term sum = emptySum(g);
  sum.constant.integer = value;
  return internTerm(g, &sum);
}

Term *atomIndex(Graph *g, Term *atom) {
  Term sum = emptySum(g);
  sum.weights[0] = sum.count = 1;
  sum.operands[0] = atom;
  return internTerm(g, &sum);
}

bool holdsData(const Term *index) {
  for (int i = 0; i < index->count; i++)
    if (isData(index->operands[i]))
      return true;
  return false;
}

static Term *digitOf(Graph *g, int variable, Term *extent, int64_t divisor, int64_t modulus) {
  return internTerm(g, &(Term){.kind = TERM_DIGIT,
                               .type = mlirIndexTypeGet(g->context),
                               .number = variable,
                               .divisor = divisor,
                               .modulus = modulus,
                               .count = 1,
                               .operands = {extent}});
}

Term *variableIndex(Graph *g, int variable, Term *extent) {
  int64_t modulus = isConstant(extent) ? extent->constant.integer : 0;
  return modulus == 1 ? constantIndex(g, 0)
                      : atomIndex(g, digitOf(g, variable, extent, 1, modulus));
}

Term *extentOfDigit(Graph *g, const Term *digit) {
  if (digit->modulus)
    return constantIndex(g, digit->modulus);
  Division top = divideIndex(g, digit->operands[0], digit->divisor);
  return top.remainder == constantIndex(g, 0) ? top.quotient : NULL;
}

Range rangeOf(const Term *index) {
  Range range = {(double)index->constant.integer, (double)index->constant.integer};
  for (int i = 0; i < index->count; i++) {
    int64_t modulus = index->operands[i]->modulus;
    double reach = (double)index->weights[i] * (double)(modulus ? modulus - 1 : MAX_LENGTH);
    if (isData(index->operands[i])) {
      reach = fabs((double)index->weights[i]) * 0x1p31;
      range.low -= reach;
    }
    range.low += fmin(reach, 0);
    range.high += fmax(reach, 0);
  }
  return range;
}

// Sums

static void removePart(Term *sum, int part) {
  sum->count--;
  for (int i = part; i < sum->count; i++) {
    sum->operands[i] = sum->operands[i + 1];
    sum->weights[i] = sum->weights[i + 1];
  }
}

/// Keeps the parts in the order in which they were made.
static bool addPart(Term *sum, int64_t weight, Term *atom) {
  int place = 0;
  while (place < sum->count && sum->operands[place]->serial < atom->serial)
    place++;
  if (place < sum->count && sum->operands[place] == atom) {
    weight += sum->weights[place];
    removePart(sum, place);
  }
  if (weight == 0)
    return true;
  if (sum->count == MAX_OPERANDS)
    return false;
  for (int i = sum->count++; i > place; i--) {
    sum->operands[i] = sum->operands[i - 1];
    sum->weights[i] = sum->weights[i - 1];
  }
  sum->operands[place] = atom;
  sum->weights[place] = weight;
  return true;
}

static bool areNeighbours(const Term *sum, int lowPart, int highPart) {
  const Term *low = sum->operands[lowPart], *high = sum->operands[highPart];
  return low->kind == TERM_DIGIT && high->kind == TERM_DIGIT && low->number == high->number &&
         low->operands[0] == high->operands[0] && high->divisor == low->divisor * low->modulus &&
         (double)sum->weights[highPart] == (double)sum->weights[lowPart] * (double)low->modulus;
}

static bool joinTwoDigits(Graph *g, Term *sum) {
  for (int i = 0; i < sum->count; i++)
    for (int j = 0; j < sum->count; j++) {
      if (i == j || !areNeighbours(sum, i, j))
        continue;
      const Term *low = sum->operands[i], *high = sum->operands[j];
      int64_t weight = sum->weights[i];
      removePart(sum, (int)maxOf(i, j));
      removePart(sum, (int)minOf(i, j));
      int64_t modulus = low->modulus * high->modulus;
      return addPart(sum, weight, digitOf(g, low->number, low->operands[0], low->divisor, modulus));
    }
  return false;
}

static Term *finishSum(Graph *g, Term *sum) {
  while (joinTwoDigits(g, sum))
    continue;
  return internTerm(g, sum);
}

static double magnitudeOf(const Term *index) {
  Range range = rangeOf(index);
  return fmax(range.high - range.low, fmax(range.high, -range.low));
}

static bool isIndex(const Term *term) { return term && term->kind == TERM_INDEX; }

Term *addScaled(Graph *g, Term *x, int64_t weight, Term *y) {
  if (!isIndex(x) || !isIndex(y) ||
      magnitudeOf(x) + fabs((double)weight) * magnitudeOf(y) > LARGEST_INDEX)
    return NULL;
  Term sum = emptySum(g);
  sum.constant.integer = x->constant.integer + weight * y->constant.integer;
  for (int i = 0; i < x->count; i++)
    addPart(&sum, x->weights[i], x->operands[i]);
  for (int i = 0; i < y->count; i++)
    if (!addPart(&sum, weight * y->weights[i], y->operands[i]))
      return NULL;
  return finishSum(g, &sum);
}

Term *scaleIndex(Graph *g, Term *x, int64_t weight) {
  return addScaled(g, constantIndex(g, 0), weight, x);
}

Term *multiplyIndices(Graph *g, Term *x, Term *y) {
  if (isConstant(x))
    return scaleIndex(g, y, x->constant.integer);
  return isConstant(y) ? scaleIndex(g, x, y->constant.integer) : NULL;
}

static bool dividePart(Graph *g, int64_t weight, Term *atom, int64_t divisor, Term *quotient,
                       Term *remainder) {
  if (weight % divisor == 0)
    return addPart(quotient, weight / divisor, atom);
  int64_t radix = weight > 0 && divisor % weight == 0 ? divisor / weight : 0;
  if (atom->kind != TERM_DIGIT || !radix || atom->modulus % radix || atom->modulus == radix ||
      (double)atom->divisor * (double)radix > LARGEST_INDEX)
    return addPart(remainder, weight, atom);
  Term *extent = atom->operands[0];
  Term *high = digitOf(g, atom->number, extent, atom->divisor * radix, atom->modulus / radix);
  return addPart(quotient, 1, high) &&
         addPart(remainder, weight, digitOf(g, atom->number, extent, atom->divisor, radix));
}

Division divideIndex(Graph *g, Term *x, int64_t divisor) {
  if (!isIndex(x) || divisor <= 0 || magnitudeOf(x) + (double)divisor > LARGEST_INDEX)
    return (Division){0};
  Term quotient = emptySum(g), remainder = emptySum(g);
  remainder.constant.integer = (x->constant.integer % divisor + divisor) % divisor;
  quotient.constant.integer = (x->constant.integer - remainder.constant.integer) / divisor;
  for (int i = 0; i < x->count; i++)
    if (!dividePart(g, x->weights[i], x->operands[i], divisor, &quotient, &remainder))
      return (Division){0};
  Range range = rangeOf(&remainder);
  if (range.low < 0 || range.high >= (double)divisor)
    return (Division){0};
  Term *whole = finishSum(g, &quotient);
  return (Division){whole, finishSum(g, &remainder)};
}

// Sizes that must be equal

static Term *representative(Term *size) {
  while (size->equalSize)
    size = size->equalSize;
  return size;
}

static bool isOneSize(const Term *index) {
  return isIndex(index) && index->count == 1 && index->operands[0]->kind == TERM_SIZE;
}

void equateSizes(Term *a, Term *b) {
  if (!isOneSize(a) || !isOneSize(b) || a->weights[0] != b->weights[0] ||
      a->constant.integer != b->constant.integer)
    return;
  a = representative(a->operands[0]);
  b = representative(b->operands[0]);
  if (a != b)
    b->equalSize = a;
}

/// Sizes that are known to be equal cancel. It is only to be looked at.
static Term withEqualSizesJoined(Graph *g, const Term *index) {
  Term sum = emptySum(g);
  sum.constant = index->constant;
  for (int i = 0; i < index->count; i++)
    addPart(&sum, index->weights[i], representative(index->operands[i]));
  return sum;
}

bool findDifference(Graph *g, Term *x, Term *y, int64_t *difference) {
  Term *gap = addScaled(g, x, -1, y);
  if (!gap)
    return false;
  *difference = gap->constant.integer;
  return withEqualSizesJoined(g, gap).count == 0;
}

bool areEqualSizes(Graph *g, Term *a, Term *b) {
  int64_t difference;
  return findDifference(g, a, b, &difference) && difference == 0;
}

bool isInRange(Graph *g, Term *index, Term *size) {
  Term *room = addScaled(g, size, -1, index);
  for (int i = 0; room && i < index->count; i++) {
    Term *digit = index->operands[i];
    if (digit->kind != TERM_DIGIT || index->weights[i] < 0)
      continue;
    Term *last = addScaled(g, extentOfDigit(g, digit), -1, constantIndex(g, 1));
    room = addScaled(g, room, index->weights[i], addScaled(g, atomIndex(g, digit), -1, last));
  }
  if (!room || rangeOf(index).low < 0)
    return false;
  Term least = withEqualSizesJoined(g, room);
  return rangeOf(&least).low > 0;
}

// Integer ops on indices

static bool fits(const Term *index, MlirType type) {
  Range range = rangeOf(index);
  double limit = ldexp(1, bitsOf(type) - 1);
  return bitsOf(type) > 1 && range.low >= -limit && range.high < limit;
}

Term *asIndex(Graph *g, Term *integer) {
  if (!integer || isIndex(integer))
    return integer;
  if (isConstant(integer) && !mlirTypeIsAFloat(integer->type))
    return constantIndex(g, integer->constant.integer);
  bool isCast = isOperation(integer, "arith.index_cast") && isIndex(integer->operands[0]);
  return isCast && fits(integer->operands[0], integer->type) ? integer->operands[0] : NULL;
}

/// A narrowed length is data in its own right, since the host can compute it as it was written.
static bool keepsInteger(const Term *cast) {
  bool widens = isOperation(cast, "arith.extsi") || isOperation(cast, "arith.index_cast");
  bool hasPosition = dependsOn(cast, ROW) || dependsOn(cast, KEY);
  return (widens || (isOperation(cast, "arith.trunci") && hasPosition)) &&
         bitsOf(cast->operands[0]->type) >= 32;
}

static Term *linearIndexWithin(Graph *g, Term *integer, int depth) {
  if (!integer || mlirTypeIsAFloat(integer->type) || asIndex(g, integer))
    return asIndex(g, integer);
  Term *sum = NULL, *x = integer->operands[0], *y = integer->operands[1];
  bool adds = isOperation(integer, "arith.addi"), multiplies = isOperation(integer, "arith.muli");
  if (depth == 0 || bitsOf(integer->type) < 32) {
    sum = NULL;
  } else if (keepsInteger(integer) || (isOperation(integer, "arith.minsi") && isConstant(y) &&
                                       y->constant.integer >= INT32_MAX)) {
    sum = linearIndexWithin(g, x, depth - 1);
  } else if (adds || multiplies || isOperation(integer, "arith.subi")) {
    x = linearIndexWithin(g, x, depth - 1);
    y = linearIndexWithin(g, y, depth - 1);
    sum = multiplies ? multiplyIndices(g, x, y) : addScaled(g, x, adds ? 1 : -1, y);
  }
  if (!sum && !mlirTypeIsAIndex(integer->type))
    integer = operationTerm(g, "arith.index_cast", mlirIndexTypeGet(g->context), TERMS(integer));
  return sum ? sum : atomIndex(g, integer);
}

Term *linearIndex(Graph *g, Term *integer) {
  enum { DEEPEST_SUM = 12 };
  return linearIndexWithin(g, integer, DEEPEST_SUM);
}

Term *narrowIndex(Graph *g, Term *index) {
  MlirType i32 = mlirIntegerTypeGet(g->context, 32);
  Term *atom = isIndex(index) && index->count ? index->operands[0] : NULL;
  if (atom && isOperation(atom, "arith.index_cast") && index == atomIndex(g, atom) &&
      mlirTypeEqual(atom->operands[0]->type, i32))
    return atom->operands[0];
  return operationTerm(g, "arith.index_cast", i32, TERMS(index));
}

Term *indexAs(Graph *g, Term *index, MlirType type) {
  if (!index || mlirTypeIsAIndex(type))
    return index;
  return fits(index, type) ? operationTerm(g, "arith.index_cast", type, TERMS(index)) : NULL;
}

static Term *foldComparison(Graph *g, const Term *compare, Term *x, Term *y) {
  Term *gap = addScaled(g, x, -1, y);
  if (!gap || compare->number > INT_GE)
    return NULL;
  // All of these comparisons with 0 are constant on either side of it.
  Range range = rangeOf(gap);
  const double samples[] = {range.low, fmax(range.low, fmin(range.high, 0)), range.high};
  Register outcomes[3];
  for (int i = 0; i < 3; i++) {
    Register operands[3] = {{.integer = (samples[i] > 0) - (samples[i] < 0)}};
    outcomes[i] = applyScalarOp(&compare->scalarOp, operands, 0);
    if (outcomes[i].integer != outcomes[0].integer)
      return NULL;
  }
  return constantTerm(g, compare->type, outcomes[0]);
}

/// PyTorch broadcasts a dynamic dimension with `size == 1 ? 0 : i`, which is `i` if it runs to
/// size.
static Term *foldBroadcast(Graph *g, const Term *select) {
  Term *test = select->operands[0], *index = select->operands[2];
  if (!isOperation(test, "arith.cmpi") || test->number != INT_EQ || !isIndex(index) ||
      asIndex(g, test->operands[1]) != constantIndex(g, 1) ||
      select->operands[1] != constantIndex(g, 0) || index->count != 1)
    return NULL;
  Term *digit = index->operands[0];
  return digit->kind == TERM_DIGIT && index == atomIndex(g, digit) &&
                 areEqualSizes(g, extentOfDigit(g, digit), asIndex(g, test->operands[0]))
             ? index
             : NULL;
}

static Term *foldBinary(Graph *g, const Term *op, Term *x, Term *y) {
  if (isOperation(op, "arith.addi") || isOperation(op, "arith.subi"))
    return addScaled(g, x, isOperation(op, "arith.addi") ? 1 : -1, y);
  if (isOperation(op, "arith.muli"))
    return multiplyIndices(g, x, y);
  bool isMinimum = isOperation(op, "arith.minsi");
  Term *gap = isMinimum || isOperation(op, "arith.maxsi") ? addScaled(g, x, -1, y) : NULL;
  if (gap && (rangeOf(gap).low >= 0 || rangeOf(gap).high <= 0))
    return (rangeOf(gap).high <= 0) == isMinimum ? x : y;
  if (!isConstant(y) || rangeOf(x).low < 0)
    return NULL;
  Division division = divideIndex(g, x, y->constant.integer);
  if (isOperation(op, "arith.remsi") || isOperation(op, "arith.remui"))
    return division.remainder;
  bool isDivision = isOperation(op, "arith.divsi") || isOperation(op, "arith.divui") ||
                    isOperation(op, "arith.floordivsi");
  return isDivision ? division.quotient : NULL;
}

Term *foldIndexArithmetic(Graph *g, const Term *op) {
  if (isOperation(op, "arith.select"))
    return foldBroadcast(g, op);
  Term *x = asIndex(g, op->operands[0]);
  if (x && op->count == 1) {
    bool keepsValue = isOperation(op, "arith.extsi") || isOperation(op, "arith.trunci") ||
                      (isOperation(op, "arith.index_cast") && x != op->operands[0]) ||
                      (isOperation(op, "arith.extui") && rangeOf(x).low >= 0);
    return keepsValue ? indexAs(g, x, op->type) : NULL;
  }
  Term *y = x && op->count == 2 ? asIndex(g, op->operands[1]) : NULL;
  if (!y)
    return NULL;
  return isOperation(op, "arith.cmpi") ? foldComparison(g, op, x, y)
                                       : indexAs(g, foldBinary(g, op, x, y), op->type);
}
