#include "Transforms/Raise/MatchClauses.h"

#include "Analysis/Limits.h"
#include "Ir/Arithmetic.h"
#include "Transforms/Raise/Evaluate.h"

#include <math.h>

typedef struct Addend {
  Term *term;
  double factor;
} Addend;

/// Where all the conditions hold, the scores are `factor * core` plus the addends.
typedef struct Parts {
  Term *core;
  double factor;
  Addend addends[MAX_OPERANDS];
  int addendCount;
  Terms conditions;
  bool hidesFinitely; ///< Some condition stands for a value that is not minus infinity.
  int selectCount;    ///< Of the selects that the conditions come from.
  bool hasTable;      ///< One comes from a constant instead.
} Parts;

typedef struct Splitter {
  Graph *g;
  const Grid *grid;
  Term *dot;
  bool mayHideFinitely;
} Splitter;

Term *incomingScore(Graph *g) {
  return internTerm(g, &(Term){.kind = TERM_ELEMENT, .type = mlirF32TypeGet(g->context)});
}

// Masks

static bool hasRoom(const Parts *parts) {
  return parts->addendCount < MAX_OPERANDS / 2 && parts->conditions.count < MAX_OPERANDS / 2;
}

/// Takes a conjunction apart, so that a triangle is found even if it is joined to a padding mask.
static void addCondition(Graph *g, Parts *parts, Term *condition, int depth) {
  Term *inverse = negated(condition);
  if (depth > 0 && hasRoom(parts) && isOperation(condition, "arith.andi")) {
    addCondition(g, parts, condition->operands[0], depth - 1);
    addCondition(g, parts, condition->operands[1], depth - 1);
  } else if (depth > 0 && hasRoom(parts) && isOperation(inverse, "arith.ori")) {
    addCondition(g, parts, negation(g, inverse->operands[0]), depth - 1);
    addCondition(g, parts, negation(g, inverse->operands[1]), depth - 1);
  } else {
    parts->conditions.items[parts->conditions.count++] = condition;
  }
}

/// The highest value that counts as hiding a key, among scores of this type.
static double hidingLevel(const Splitter *s, MlirType type) {
  return s->mayHideFinitely ? lowestOf(type) / 2 : -INFINITY;
}

/// If a select hides keys, notes its condition and returns its other arm. Else null.
static Term *splitSelect(const Splitter *s, Parts *parts, Addend select, MlirType type) {
  enum { DEEPEST_CONJUNCTION = 4 };
  if (!isOperation(select.term, "arith.select") ||
      hasSubterm(s->g, select.term->operands[0], s->dot))
    return NULL;
  for (int arm = 1; arm <= 2; arm++) {
    double value;
    if (!matchReal(select.term->operands[3 - arm], &value) ||
        !(value * select.factor <= hidingLevel(s, type)))
      continue;
    Term *test = select.term->operands[0];
    addCondition(s->g, parts, arm == 1 ? test : negation(s->g, test), DEEPEST_CONJUNCTION);
    parts->hidesFinitely |= isfinite(value);
    parts->selectCount++;
    return select.term->operands[arm];
  }
  return NULL;
}

static bool isBand(const Splitter *s, Term *condition, Band expected) {
  Band band;
  return findBand(s->g, s->grid, condition, &band) && band.lower == expected.lower &&
         band.upper == expected.upper;
}

/// A constant addend that is 0 in a band and hides the rest.
static bool splitTable(const Splitter *s, Parts *parts, Addend table, MlirType type) {
  Graph *g = s->g;
  Term *isZero = comparison(g, FLOAT_EQ, table.term, realTerm(g, table.term->type, 0));
  Band band;
  if (table.factor <= 0 || !findBand(g, s->grid, isZero, &band))
    return false;
  const double levels[] = {-INFINITY, hidingLevel(s, type) / table.factor};
  for (int i = 0; i <= s->mayHideFinitely; i++) {
    Term *level = realTerm(g, table.term->type, levels[i]);
    if (isBand(s, negation(g, comparison(g, FLOAT_LE, table.term, level)), band)) {
      addCondition(g, parts, isZero, 0);
      parts->hidesFinitely |= i > 0;
      parts->hasTable = true;
      return true;
    }
  }
  return false;
}

static void splitAddend(const Splitter *s, Parts *parts, Addend addend, MlirType type, int depth) {
  // In base 2, a bias has been multiplied by log2(e).
  Addend inner = addend;
  if (addend.factor != 1 && peelFactor(&inner.term, &inner.factor) &&
      areNearlyEqual(inner.factor, 1))
    addend = (Addend){inner.term, 1};
  // A narrowing cast stays, since it may make a bias infinite.
  while (isOperation(addend.term, "arith.extf") && isAttentionFloat(addend.term->operands[0]->type))
    addend.term = addend.term->operands[0];
  if (isReal(addend.term, 0))
    return;
  if (depth > 0 && hasRoom(parts)) {
    Term *kept = splitSelect(s, parts, (Addend){withoutCasts(addend.term), addend.factor}, type);
    if (kept) {
      splitAddend(s, parts, (Addend){kept, addend.factor}, type, depth - 1);
      return;
    }
    if (splitTable(s, parts, addend, type))
      return;
    Parts trial = *parts;
    for (int i = 0; i < 2 && isOperation(addend.term, "arith.addf"); i++)
      splitAddend(s, &trial, (Addend){addend.term->operands[i], addend.factor}, type, depth - 1);
    // A sum stays whole unless it holds a mask.
    if (trial.conditions.count > parts->conditions.count) {
      *parts = trial;
      return;
    }
  }
  parts->addends[parts->addendCount++] = addend;
}

/// Takes the outermost op off the core, if it can.
static bool splitOnce(const Splitter *s, Parts *parts) {
  enum { DEEPEST_SUM = 3 };
  Term *core = parts->core = withoutCasts(parts->core);
  if (core == s->dot)
    return false;
  if (peelFactor(&parts->core, &parts->factor))
    return true;
  if (!hasRoom(parts))
    return false;
  Term *kept = splitSelect(s, parts, (Addend){core, parts->factor}, core->type);
  if (kept) {
    parts->core = kept;
    return true;
  }
  double sign = isOperation(core, "arith.subf") ? -1 : 1;
  for (int side = 0; side < 2 && (sign < 0 || isOperation(core, "arith.addf")); side++) {
    if (hasSubterm(s->g, core->operands[side], s->dot))
      continue;
    Addend addend = {core->operands[side], parts->factor * (side ? sign : 1)};
    splitAddend(s, parts, addend, core->type, DEEPEST_SUM);
    parts->core = core->operands[1 - side];
    parts->factor *= side ? 1 : sign;
    return true;
  }
  return false;
}

static Parts split(const Splitter *s, Term *scores, double factor) {
  Parts parts = {.core = scores, .factor = factor};
  while (splitOnce(s, &parts))
    continue;
  return parts;
}

// Scale, softcap, bias and the score region

static Term *scaled(Graph *g, Addend addend) {
  MlirType f32 = mlirF32TypeGet(g->context);
  Term *wide = convertFloat(g, addend.term, f32);
  return binaryTerm(g, "arith.mulf", wide, realTerm(g, f32, addend.factor));
}

/// Sets the scale and the softcap. False if the core needs a score region.
static bool placeCore(const Splitter *s, const Parts *parts, Problem *problem) {
  if (parts->core == s->dot) {
    problem->scale *= parts->factor;
    return true;
  }
  if (!isOperation(parts->core, "math.tanh") || !isnormal((float)parts->factor))
    return false;
  Parts inner = split(s, parts->core->operands[0], 1);
  if (inner.core != s->dot || inner.addendCount || inner.conditions.count)
    return false;
  problem->softcap = fabs(parts->factor);
  problem->scale *= inner.factor * parts->factor;
  return true;
}

/// Like ALiBi, which costs less to compute than to read.
static bool isMadeFromPositions(Graph *g, Term *term) {
  Subterms all = subtermsOf(g, term);
  for (int i = 0; i < all.count; i++) {
    const Term *part = all.items[i];
    if ((isOperation(part, "arith.sitofp") || isOperation(part, "arith.uitofp")) &&
        bitsOf(part->operands[0]->type) > 1 && part->variables) {
      Subterms sources = subtermsOf(g, part->operands[0]);
      bool readsData = false;
      for (int n = 0; n < sources.count; n++)
        readsData |= isPresent(sources.items[n]->value) && sources.items[n]->kind != TERM_SIZE;
      if (!readsData)
        return true;
    }
  }
  return false;
}

/// Whether a tensor has an element for each score that these variables tell apart. A table that is
/// indexed by the distance, or by a bucket of it, has not.
static bool spansScores(const Grid *grid, const Term *element, unsigned variables) {
  if ((element->variables & variables) != variables)
    return false;
  for (int d = 0; d < element->count; d++)
    if (dependsOn(element->operands[d], ROW) && dependsOn(element->operands[d], KEY))
      return (double)dimOf(element->value, d) >=
             rangeOf(grid->row.extent).high * rangeOf(grid->key.extent).high;
  return true;
}

/// Whether a region can compute the term from tensors that are smaller than the term would be.
static bool isComputedFromLess(const Splitter *s, Term *term) {
  unsigned variables = term->variables & (1U << ROW | 1U << KEY);
  Subterms all = subtermsOf(s->g, term);
  if (!dependsOn(term, KEY) || all.count > MAX_SCORE_OPS / 8)
    return false;
  for (int i = 0; i < all.count; i++)
    if (isPresent(all.items[i]->value) && spansScores(s->grid, all.items[i], variables))
      return false;
  return true;
}

static bool suitsBias(const Splitter *s, Addend addend) {
  return addend.factor == 1 && addend.term->origins && isAttentionFloat(addend.term->type) &&
         !isMadeFromPositions(s->g, addend.term) && !isComputedFromLess(s, addend.term);
}

static Term *conjunction(Graph *g, Term *x, Term *y) {
  return x ? binaryTerm(g, "arith.andi", x, y) : y;
}

static void placeConditions(const Splitter *s, Terms conditions, Clauses *clauses) {
  Graph *g = s->g;
  Terms rest = chooseGeometry(g, s->grid, conditions, &clauses->problem, &clauses->span);
  for (int i = 0; i < rest.count; i++) {
    Term *joined = conjunction(g, clauses->mask, rest.items[i]);
    if (isComputedFromLess(s, rest.items[i]) || isComputedFromLess(s, joined))
      clauses->visible = conjunction(g, clauses->visible, rest.items[i]);
    else
      clauses->mask = joined;
  }
}

static Clauses assemble(const Splitter *s, const Formula *formula, const Parts *parts) {
  Graph *g = s->g;
  Clauses clauses = {.problem = {.scale = formula->factor}};
  clauses.sink = inBaseE(g, &formula->softmax, formula->softmax.sink);
  if (clauses.sink && !isAttentionFloat(clauses.sink->type))
    clauses.sink = convertFloat(g, clauses.sink, mlirF32TypeGet(g->context));
  placeConditions(s, parts->conditions, &clauses);
  Term *score = incomingScore(g);
  bool isPlain = placeCore(s, parts, &clauses.problem);
  if (!isPlain) {
    Term *core = substitute(g, parts->core, s->dot, convertFloat(g, score, s->dot->type));
    score = scaled(g, (Addend){core, parts->factor});
  }
  for (const Addend *addend = parts->addends; addend < parts->addends + parts->addendCount;
       addend++) {
    if (isPlain && !clauses.bias && suitsBias(s, *addend))
      clauses.bias = addend->term;
    else
      score = binaryTerm(g, "arith.addf", score, scaled(g, *addend));
  }
  clauses.score = score == incomingScore(g) ? NULL : score;
  return clauses;
}

/// A softmax whose maximum is clamped gives no weight to any score below the clamp.
static void applyFloor(Graph *g, const Softmax *softmax, Clauses *clauses) {
  const double belowAnyProduct = -1e29;
  if (softmax->floor <= lowestOf(softmax->scores->type) ||
      (!clauses->bias && !clauses->score && softmax->floor < belowAnyProduct))
    return;
  Term *score = clauses->score ? clauses->score : incomingScore(g);
  Term *floor = realTerm(g, score->type, softmax->floor * softmax->factor);
  Term *isBelow = comparison(g, FLOAT_LT, score, floor);
  clauses->score = selection(g, isBelow, realTerm(g, score->type, -INFINITY), score);
}

// Finite mask values

/// Whether a term is a small constant, or an element of a constant that has only such.
static bool isOrdinary(Addend addend) {
  enum { LARGEST_SCORE = 1024, MOST_ELEMENTS = 1 << 20 };
  const Term *term = withoutCasts(addend.term);
  if (isConstant(term))
    return fabs(term->constant.real * addend.factor) <= LARGEST_SCORE;
  if (term->kind != TERM_ELEMENT || !constantAttribute(term->value).ptr)
    return false;
  double count = 1;
  for (int d = 0; d < term->count; d++)
    count *= (double)dimOf(term->value, d);
  Register element;
  for (int i = 0; i < count && count <= MOST_ELEMENTS; i++)
    if (!readConstant(term->value, i, &element) ||
        !(fabs(element.real * addend.factor) <= LARGEST_SCORE))
      return false;
  return count <= MOST_ELEMENTS;
}

/// A finite value hides a key only beside one whose score is far above it.
static bool hasOrdinaryScores(const Splitter *s, const Parts *parts) {
  for (int i = 0; i < parts->addendCount; i++)
    if (!isOrdinary(parts->addends[i]))
      return false;
  return placeCore(s, parts, &(Problem){0});
}

static bool mayEmptyARow(const Splitter *s, const Clauses *clauses) {
  return clauses->mask || clauses->visible || clauses->span.start || clauses->span.end ||
         !keepsAKey(s->g, s->grid, &clauses->problem);
}

/// With one select, the scores of a row that it hides altogether are all the same. To give that row
/// the mean of v afterwards pays only where the op then skips keys.
static bool suitsAveraging(const Softmax *softmax, const Parts *parts, const Clauses *clauses) {
  return parts->selectCount == 1 && !parts->hasTable && !softmax->sink &&
         softmax->floor <= lowestOf(softmax->scores->type) &&
         (hasBand(&clauses->problem) || clauses->span.start || clauses->span.end);
}

/// Whether the clauses give what the finite values did, if need be by averaging.
static bool settleFiniteMask(const Splitter *s, const Softmax *softmax, const Parts *parts,
                             FiniteMasks finite, Clauses *clauses) {
  if (finite == FINITE_HIDE)
    return true;
  if (!hasOrdinaryScores(s, parts))
    return false;
  if (!mayEmptyARow(s, clauses) ||
      (softmax->sink && isOrdinary((Addend){softmax->sink, softmax->factor})))
    return true;
  clauses->averagesEmptyRows = finite == FINITE_AVERAGE && suitsAveraging(softmax, parts, clauses);
  return clauses->averagesEmptyRows;
}

Clauses findClauses(Graph *g, const Formula *formula, const Grid *grid, FiniteMasks finite) {
  const Softmax *softmax = &formula->softmax;
  Splitter s = {g, grid, formula->dot, true};
  Parts parts = split(&s, softmax->scores, softmax->factor);
  Clauses clauses = assemble(&s, formula, &parts);
  if (parts.hidesFinitely && !settleFiniteMask(&s, softmax, &parts, finite, &clauses)) {
    s.mayHideFinitely = false;
    parts = split(&s, softmax->scores, softmax->factor);
    clauses = assemble(&s, formula, &parts);
    clauses.keepsFiniteMask = true;
  }
  applyFloor(g, softmax, &clauses);
  // Two factors of its root seldom multiply to the default exactly.
  double usual = defaultScale(formula->depth.extent->constant.integer);
  if (areNearlyEqual(clauses.problem.scale, usual))
    clauses.problem.scale = usual;
  return clauses;
}
