// Terms: what one element of a tensor is, as a scalar formula of its indices. Equal formulas are
// the same pointer, however the IR spelled them.
//
// A function that makes a term returns null if it cannot, or if it is given a null.
#ifndef ATTN_TRANSFORMS_RAISE_TERM_H
#define ATTN_TRANSFORMS_RAISE_TERM_H

#include "Ir/Builder.h"
#include "Ir/Map.h"
#include "Ir/ScalarOps.h"

enum { MAX_RANK = 8, MAX_OPERANDS = 12 };

/// The variables that indices are made of. The first MAX_RANK stand for a tensor's own dimensions.
typedef enum Variable { BATCH = MAX_RANK, HEAD, ROW, FEATURE, KEY, DEPTH, VARIABLE_COUNT } Variable;

typedef enum TermKind {
  TERM_CONSTANT,
  TERM_INDEX,     ///< `constant` plus the weighted sum of the operands: digits, sizes and data.
  TERM_DIGIT,     ///< `variable / divisor % modulus`. The operand is the variable's extent.
  TERM_SIZE,      ///< A dimension of `value`, or the scalar `value` itself.
  TERM_ELEMENT,   ///< `value` at the operands, where nothing more is known of it.
  TERM_REDUCTION, ///< Likewise, where `value` folds one axis with the op `name`.
  TERM_OPERATION, ///< The arith or math op `name`.
} TermKind;

typedef struct Term Term;

/// A place where the IR holds a term: `element` is a TERM_ELEMENT.
typedef struct Origin {
  Term *element;
  struct Origin *next;
} Origin;

struct Term {
  TermKind kind;
  MlirType type;
  const char *name;
  MlirValue value;
  int number; ///< A digit's variable, a size's dimension, or a comparison's predicate.
  int64_t divisor, modulus; ///< A modulus of 0 leaves the top digit of a dynamic extent whole.
  Register constant;
  int count;
  Term *operands[MAX_OPERANDS];
  int64_t weights[MAX_OPERANDS];

  // The rest is no part of the term's identity.
  int serial;
  unsigned variables; ///< A bit for each one that it depends on.
  ScalarOp scalarOp;
  Origin *origins; ///< Those nearest to the function's arguments come first.
  Term *meaning;   ///< Of an element that has been read.
  Term *equalSize; ///< Towards the representative of the sizes that must be equal.
  Register result; ///< Of the evaluation numbered `evaluation`.
  uint64_t evaluation;
  bool hasResult;
};

/// What a module's graphs share, so that each layer of a model does not read all earlier ones
/// again.
typedef struct EarlierLayers {
  MlirOperation lastSite; ///< The softmax ahead of the one in hand, or null.
  Map sizeSources;        ///< From a tensor's dimension to the one that it was traced to.
} EarlierLayers;

/// Set `arena` and `context`, and the same arena in both maps.
typedef struct Graph {
  Arena *arena;
  MlirContext context;
  EarlierLayers *earlier;
  Map terms, sizes;
  int termCount, depth;
  int sizeDepth, earlierSumDepth; ///< The sizes, and the sums of earlier layers, within `depth`.
  uint64_t evaluation;
} Graph;

typedef struct Terms {
  int count;
  Term *items[MAX_OPERANDS];
} Terms;

#define TERMS(...) ((Terms){(int)(sizeof((Term *[]){__VA_ARGS__}) / sizeof(Term *)), {__VA_ARGS__}})

Term *internTerm(Graph *g, const Term *prototype);
Term *constantTerm(Graph *g, MlirType type, Register constant);
Term *realTerm(Graph *g, MlirType type, double number);
Term *elementTerm(Graph *g, MlirValue value, Terms indices);
Terms operandTerms(const Term *term);

/// These fold constants, identities and arithmetic on indices.
Term *operationTerm(Graph *g, const char *name, MlirType type, Terms operands);
Term *binaryTerm(Graph *g, const char *name, Term *x, Term *y);
Term *comparison(Graph *g, int predicate, Term *x, Term *y);
Term *selection(Graph *g, Term *condition, Term *ifTrue, Term *ifFalse);
Term *negation(Graph *g, Term *condition);
Term *convertFloat(Graph *g, Term *x, MlirType type);

bool isOperation(const Term *term, const char *name);
bool isReduction(const Term *term, const char *name);
bool isFloatMaximum(const Term *term);
bool isFloatCast(const Term *term);
Term *withoutCasts(Term *term);
/// The operand of a logical not, else null.
Term *negated(const Term *term);
bool isConstant(const Term *term);
bool matchReal(const Term *term, double *number);
bool isReal(const Term *term, double number);
static inline bool dependsOn(const Term *term, int variable) {
  return term->variables >> variable & 1;
}

/// The distinct terms in a formula, operands first.
typedef struct Subterms {
  Term **items;
  int count;
} Subterms;
Subterms subtermsOf(Graph *g, Term *term);
bool hasSubterm(Graph *g, Term *term, const Term *part);
/// `term`, with `replacement` wherever it has `part`.
Term *substitute(Graph *g, Term *term, Term *part, Term *replacement);

#endif
