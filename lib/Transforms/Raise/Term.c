#include "Transforms/Raise/Term.h"

#include "Transforms/Raise/Index.h"

#include <math.h>
#include <string.h>

// Interning

static uint64_t hashOf(const Term *term) {
  uint64_t hash = (uint64_t)term->constant.integer ^ (uintptr_t)term->value.ptr;
  hash = (hash * 31 + (uint64_t)term->divisor) * 31 + (uint64_t)term->modulus;
  hash = (hash * 31 + (uint64_t)term->number) * 31 + term->kind;
  for (int i = 0; i < term->count; i++)
    hash = (hash * 1000003 + (uint64_t)term->operands[i]->serial) * 31 + (uint64_t)term->weights[i];
  return hash;
}

static bool areIdentical(const Term *a, const Term *b) {
  if (a->kind != b->kind || !isSame(a->value, b->value) || a->number != b->number ||
      a->divisor != b->divisor || a->modulus != b->modulus ||
      a->constant.integer != b->constant.integer || a->count != b->count ||
      (a->name && strcmp(a->name, b->name) != 0))
    return false;
  for (int i = 0; i < a->count; i++)
    if (a->operands[i] != b->operands[i] || a->weights[i] != b->weights[i])
      return false;
  return true;
}

Term *internTerm(Graph *g, const Term *prototype) {
  for (int i = 0; i < prototype->count; i++)
    if (!prototype->operands[i])
      return NULL;
  Key key = {prototype->type.ptr, hashOf(prototype), 0};
  for (Term *found; (found = (Term *)mapFind(&g->terms, key)); key.second++)
    if (areIdentical(found, prototype))
      return found;
  Term *term = ARENA_NEW(g->arena, Term, 1);
  *term = *prototype;
  term->serial = ++g->termCount;
  term->variables = term->kind == TERM_DIGIT ? 1U << term->number : 0;
  for (int i = 0; i < term->count; i++)
    term->variables |= term->operands[i]->variables;
  mapInsert(&g->terms, key, term);
  return term;
}

static Term withOperands(Term term, Terms operands) {
  term.count = operands.count;
  memcpy((void *)term.operands, (void *)operands.items, sizeof term.operands);
  return term;
}

Terms operandTerms(const Term *term) {
  Terms operands = {.count = term->count};
  memcpy((void *)operands.items, (const void *)term->operands, sizeof operands.items);
  return operands;
}

Term *constantTerm(Graph *g, MlirType type, Register constant) {
  if (mlirTypeIsAIndex(type))
    return constantIndex(g, constant.integer);
  return internTerm(g, &(Term){.kind = TERM_CONSTANT, .type = type, .constant = constant});
}

Term *realTerm(Graph *g, MlirType type, double number) {
  ElementType element;
  if (!readElementType(type, &element))
    return NULL;
  return constantTerm(g, type, (Register){.real = roundToElement(element, number)});
}

Term *elementTerm(Graph *g, MlirValue value, Terms indices) {
  Term term = {.kind = TERM_ELEMENT, .type = elementTypeOf(value), .value = value};
  term = withOperands(term, indices);
  return readElementType(term.type, &term.scalarOp.resultType) ? internTerm(g, &term) : NULL;
}

// Questions

bool isOperation(const Term *term, const char *name) {
  return term && term->kind == TERM_OPERATION && strcmp(term->name, name) == 0;
}

bool isReduction(const Term *term, const char *name) {
  return term && term->kind == TERM_REDUCTION && strcmp(term->name, name) == 0;
}

bool isFloatMaximum(const Term *term) {
  return isOperation(term, "arith.maximumf") || isOperation(term, "arith.maxnumf");
}

bool isFloatCast(const Term *term) {
  return isOperation(term, "arith.extf") || isOperation(term, "arith.truncf");
}

/// A cast to fp8 quantises, which is more than rounding.
Term *withoutCasts(Term *term) {
  while (isFloatCast(term) && bitsOf(term->operands[0]->type) > 8)
    term = term->operands[0];
  return term;
}

bool isConstant(const Term *term) {
  return term && (term->kind == TERM_CONSTANT || (term->kind == TERM_INDEX && term->count == 0));
}

bool matchReal(const Term *term, double *number) {
  if (!isConstant(term) || !mlirTypeIsAFloat(term->type))
    return false;
  *number = term->constant.real;
  return true;
}

bool isReal(const Term *term, double number) {
  double found;
  return matchReal(term, &found) && found == number;
}

static bool isTruth(const Term *term, bool truth) {
  return isConstant(term) && bitsOf(term->type) == 1 && (term->constant.integer != 0) == truth;
}

Term *negated(const Term *term) {
  return isOperation(term, "arith.xori") && isTruth(term->operands[1], true) ? term->operands[0]
                                                                             : NULL;
}

// Operations

static bool isCommutative(const Term *term) {
  static const char *const names[] = {"arith.addf", "arith.mulf", "arith.maxnumf", "arith.maximumf",
                                      "arith.andi", "arith.ori",  "arith.xori"};
  for (int i = 0; i < COUNT_OF(names); i++)
    if (isOperation(term, names[i]))
      return true;
  return false;
}

static Term *foldConstants(Graph *g, const Term *term) {
  Register operands[3] = {0};
  for (int i = 0; i < term->count; i++) {
    if (!isConstant(term->operands[i]))
      return NULL;
    operands[i] = term->operands[i]->constant;
  }
  return constantTerm(g, term->type, applyScalarOp(&term->scalarOp, operands, 0));
}

/// `exp(old - max(new, old))`, by which an online softmax rescales. It lies between 0 and 1.
static bool isDecay(const Term *term) {
  if ((!isOperation(term, "math.exp") && !isOperation(term, "math.exp2")) ||
      !isOperation(term->operands[0], "arith.subf"))
    return false;
  const Term *old = term->operands[0]->operands[0], *maximum = term->operands[0]->operands[1];
  if (isReal(old, -INFINITY))
    return maximum->kind == TERM_REDUCTION && strstr(maximum->name, "max");
  return isFloatMaximum(maximum) && (maximum->operands[0] == old || maximum->operands[1] == old);
}

static Term *foldIdentity(const Term *term) {
  Term *x = term->operands[0], *y = term->operands[1];
  if (isOperation(term, "arith.select"))
    return isConstant(x) ? term->operands[x->constant.integer ? 1 : 2] : NULL;
  if (isOperation(term, "arith.addf") || isOperation(term, "arith.subf"))
    return isReal(y, 0) ? x : NULL;
  if (isOperation(term, "arith.mulf") && isReal(y, 0) && isDecay(x))
    return y;
  if (isOperation(term, "arith.mulf") || isOperation(term, "arith.divf"))
    return isReal(y, 1) ? x : NULL;
  if (isOperation(term, "arith.maximumf"))
    return isReal(y, -INFINITY) ? x : NULL;
  bool isAnd = isOperation(term, "arith.andi");
  if (isAnd || isOperation(term, "arith.ori"))
    return isTruth(y, isAnd) ? x : isTruth(y, !isAnd) ? y : NULL;
  return negated(negated(term));
}

/// A narrowing cast may turn a finite mask value into an infinite one, so it must not be
/// overlooked.
static Term *narrowMaskValue(Graph *g, const Term *cast) {
  Term *select = cast->operands[0];
  if (!isOperation(cast, "arith.truncf") || !isOperation(select, "arith.select"))
    return NULL;
  for (int arm = 1; arm <= 2; arm++) {
    double value;
    if (!matchReal(select->operands[arm], &value) || isinf(value) ||
        !isinf(roundToElement(cast->scalarOp.resultType, value)))
      continue;
    Term *ifTrue = convertFloat(g, select->operands[1], cast->type);
    return selection(g, select->operands[0], ifTrue,
                     convertFloat(g, select->operands[2], cast->type));
  }
  return NULL;
}

static Term *makeOperation(Graph *g, const char *name, int predicate, MlirType type,
                           Terms operands) {
  for (int i = 0; i < operands.count; i++)
    if (!operands.items[i])
      return NULL;
  Term term = {.kind = TERM_OPERATION, .type = type, .name = name, .number = predicate};
  term = withOperands(term, operands);
  term.scalarOp = (ScalarOp){.kind = findScalarOp(name), .predicate = predicate};
  if (!term.scalarOp.kind || !readElementType(type, &term.scalarOp.resultType) ||
      !readElementType(term.operands[0]->type, &term.scalarOp.operandType))
    return NULL;
  Term *x = term.operands[0], *y = term.operands[1];
  // A constant goes last, and the others in the order in which they were made.
  if (isCommutative(&term) && !isConstant(y) && (isConstant(x) || y->serial < x->serial))
    term = withOperands(term, TERMS(y, x));
  Term *folded = foldConstants(g, &term);
  folded = folded ? folded : foldIdentity(&term);
  folded = folded ? folded : narrowMaskValue(g, &term);
  folded = folded ? folded : foldIndexArithmetic(g, &term);
  return folded ? folded : internTerm(g, &term);
}

Term *operationTerm(Graph *g, const char *name, MlirType type, Terms operands) {
  if (strcmp(name, "math.fma") != 0)
    return makeOperation(g, name, 0, type, operands);
  Term *product = binaryTerm(g, "arith.mulf", operands.items[0], operands.items[1]);
  return binaryTerm(g, "arith.addf", product, operands.items[2]);
}

Term *binaryTerm(Graph *g, const char *name, Term *x, Term *y) {
  return x ? makeOperation(g, name, 0, x->type, TERMS(x, y)) : NULL;
}

Term *comparison(Graph *g, int predicate, Term *x, Term *y) {
  const char *name = x && mlirTypeIsAFloat(x->type) ? "arith.cmpf" : "arith.cmpi";
  return makeOperation(g, name, predicate, mlirIntegerTypeGet(g->context, 1), TERMS(x, y));
}

Term *selection(Graph *g, Term *condition, Term *ifTrue, Term *ifFalse) {
  return ifTrue ? operationTerm(g, "arith.select", ifTrue->type, TERMS(condition, ifTrue, ifFalse))
                : NULL;
}

Term *negation(Graph *g, Term *condition) {
  Term *truth = constantTerm(g, mlirIntegerTypeGet(g->context, 1), (Register){.integer = -1});
  return binaryTerm(g, "arith.xori", condition, truth);
}

Term *convertFloat(Graph *g, Term *x, MlirType type) {
  if (!x || mlirTypeEqual(x->type, type))
    return x;
  if (bitsOf(x->type) == bitsOf(type))
    return convertFloat(g, convertFloat(g, x, mlirF32TypeGet(g->context)), type);
  return operationTerm(g, bitsOf(x->type) < bitsOf(type) ? "arith.extf" : "arith.truncf", type,
                       TERMS(x));
}

// Walks

static void appendSubterms(Map *seen, Term *term, Subterms *list) {
  Key key = {.pointer = term};
  if (mapFind(seen, key))
    return;
  mapInsert(seen, key, term);
  for (int i = 0; i < term->count; i++)
    appendSubterms(seen, term->operands[i], list);
  list->items[list->count++] = term;
}

Subterms subtermsOf(Graph *g, Term *term) {
  // Operands are made before their users.
  Subterms list = {ARENA_NEW(g->arena, Term *, term->serial), 0};
  appendSubterms(&(Map){.arena = g->arena}, term, &list);
  return list;
}

bool hasSubterm(Graph *g, Term *term, const Term *part) {
  Subterms all = subtermsOf(g, term);
  for (int i = 0; i < all.count; i++)
    if (all.items[i] == part)
      return true;
  return false;
}

static Term *rebuild(Graph *g, const Term *term, Terms operands) {
  if (term->kind == TERM_OPERATION)
    return makeOperation(g, term->name, term->number, term->type, operands);
  if (term->kind != TERM_INDEX)
    return elementTerm(g, term->value, operands);
  Term *sum = constantIndex(g, term->constant.integer);
  for (int i = 0; i < operands.count; i++)
    sum = addScaled(g, sum, term->weights[i], linearIndex(g, operands.items[i]));
  return sum;
}

Term *substitute(Graph *g, Term *term, Term *part, Term *replacement) {
  Map changed = {.arena = g->arena};
  mapInsert(&changed, (Key){.pointer = part}, replacement);
  Subterms all = subtermsOf(g, term);
  for (int i = 0; i < all.count; i++) {
    Terms operands = operandTerms(all.items[i]);
    bool hasChanged = false;
    for (int n = 0; n < operands.count; n++) {
      Term *operand = (Term *)mapFind(&changed, (Key){.pointer = operands.items[n]});
      operands.items[n] = operand ? operand : operands.items[n];
      hasChanged |= operand != NULL;
    }
    if (hasChanged)
      mapInsert(&changed, (Key){.pointer = all.items[i]}, rebuild(g, all.items[i], operands));
  }
  Term *result = (Term *)mapFind(&changed, (Key){.pointer = term});
  return result ? result : term;
}
