// Reading TOSA, in the words of the arith and math dialects.
#include "Dialect/Problem.h"
#include "Ir/Arithmetic.h"
#include "Transforms/Raise/Evaluate.h"
#include "Transforms/Raise/Read.h"

#include <string.h>

typedef struct Spelling {
  const char *tosa;
  int arity; ///< Later operands are shifts and zero points.
  const char *onFloats, *onIntegers;
} Spelling;

/// The ops without a spelling are composed in `readElementwise`.
static const Spelling elementwiseOps[] = {
    {"tosa.add", 2, "arith.addf", "arith.addi"},
    {"tosa.sub", 2, "arith.subf", "arith.subi"},
    {"tosa.mul", 2, "arith.mulf", "arith.muli"},
    {"tosa.intdiv", 2, NULL, "arith.divsi"},
    {"tosa.maximum", 2, "arith.maximumf", "arith.maxsi"},
    {"tosa.minimum", 2, "arith.minimumf", "arith.minsi"},
    {"tosa.pow", 2, "math.powf", NULL},
    {"tosa.logical_and", 2, NULL, "arith.andi"},
    {"tosa.logical_or", 2, NULL, "arith.ori"},
    {"tosa.logical_xor", 2, NULL, "arith.xori"},
    {"tosa.bitwise_and", 2, NULL, "arith.andi"},
    {"tosa.bitwise_or", 2, NULL, "arith.ori"},
    {"tosa.bitwise_xor", 2, NULL, "arith.xori"},
    {"tosa.select", 3, "arith.select", "arith.select"},
    {"tosa.abs", 1, "math.absf", "math.absi"},
    {"tosa.negate", 1, "arith.negf", NULL},
    {"tosa.exp", 1, "math.exp", NULL},
    {"tosa.log", 1, "math.log", NULL},
    {"tosa.tanh", 1, "math.tanh", NULL},
    {"tosa.erf", 1, "math.erf", NULL},
    {"tosa.sin", 1, "math.sin", NULL},
    {"tosa.cos", 1, "math.cos", NULL},
    {"tosa.rsqrt", 1, "math.rsqrt", NULL},
    {"tosa.ceil", 1, "math.ceil", NULL},
    {"tosa.floor", 1, "math.floor", NULL},
    {"tosa.equal", 2, NULL, NULL},
    {"tosa.greater", 2, NULL, NULL},
    {"tosa.greater_equal", 2, NULL, NULL},
    {"tosa.logical_not", 1, NULL, NULL},
    {"tosa.bitwise_not", 1, NULL, NULL},
    {"tosa.reciprocal", 1, NULL, NULL},
    {"tosa.sigmoid", 1, NULL, NULL},
    {"tosa.clamp", 1, NULL, NULL},
    {"tosa.cast", 1, NULL, NULL},
    {"tosa.identity", 1, NULL, NULL},
};

static const Spelling reductionOps[] = {
    {"tosa.matmul", 2, "arith.addf", NULL},         {"tosa.reduce_sum", 1, "arith.addf", NULL},
    {"tosa.reduce_max", 1, "arith.maximumf", NULL}, {"tosa.reduce_all", 1, NULL, "arith.andi"},
    {"tosa.reduce_any", 1, NULL, "arith.ori"},
};

static const Spelling *findSpelling(MlirOperation op, const Spelling *table, int count) {
  for (int i = 0; i < count; i++)
    if (isOp(op, table[i].tosa))
      return &table[i];
  return NULL;
}

#define FIND_SPELLING(op, table) findSpelling(op, table, COUNT_OF(table))

static const char *nameFor(const Spelling *spelling, MlirType type) {
  return mlirTypeIsAFloat(type) ? spelling->onFloats : spelling->onIntegers;
}

static bool hasOnlyZeroPoints(MlirOperation op, const Spelling *spelling) {
  Register point;
  for (int i = spelling->arity; i < operandCount(op); i++)
    if (!readConstant(operandOf(op, i), 0, &point) || point.integer != 0)
      return false;
  return true;
}

static int axisOf(MlirOperation op) {
  return (int)mlirIntegerAttrGetValueInt(attributeOf(op, "axis"));
}

// Sizes

/// Null if a dynamic dimension may be 1, and so broadcast, at run time.
static Term *broadcastSize(Graph *g, MlirOperation op, int arity, int dimension) {
  Term *one = constantIndex(g, 1), *size = one;
  for (int i = 0; i < arity; i++) {
    Term *own = sizeTerm(g, operandOf(op, i), dimension);
    if (size != one && own != one && !areEqualSizes(g, size, own))
      return NULL;
    size = size == one ? own : size;
  }
  return size;
}

Term *readTosaSize(Graph *g, MlirValue result, int dimension) {
  MlirOperation op = definingOp(result);
  const Spelling *spelling = FIND_SPELLING(op, elementwiseOps);
  if (spelling)
    return broadcastSize(g, op, spelling->arity, dimension);
  if (isOp(op, "tosa.transpose"))
    return sizeTerm(g, operandOf(op, 0),
                    mlirDenseI32ArrayGetElement(attributeOf(op, "perms"), dimension));
  if (isOp(op, "tosa.matmul")) {
    equateSizes(sizeTerm(g, operandOf(op, 0), 0), sizeTerm(g, operandOf(op, 1), 0));
    return sizeTerm(g, operandOf(op, dimension == 2), dimension);
  }
  if (FIND_SPELLING(op, reductionOps))
    return dimension == axisOf(op) ? constantIndex(g, 1) : sizeTerm(g, operandOf(op, 0), dimension);
  return NULL;
}

// Elementwise ops

static Term *readCast(Graph *g, Term *x, MlirType type) {
  if (mlirTypeEqual(x->type, type))
    return x;
  if (bitsOf(type) == 1) {
    Term *zero = constantTerm(g, x->type, (Register){0});
    return negation(g, comparison(g, mlirTypeIsAFloat(x->type) ? FLOAT_EQ : INT_EQ, x, zero));
  }
  if (mlirTypeIsAFloat(x->type) && mlirTypeIsAFloat(type))
    return convertFloat(g, x, type);
  if (mlirTypeIsAFloat(x->type)) {
    Term *whole = operationTerm(g, "math.roundeven", x->type, TERMS(x));
    return operationTerm(g, "arith.fptosi", type, TERMS(whole));
  }
  bool isBool = bitsOf(x->type) == 1;
  if (mlirTypeIsAFloat(type))
    return operationTerm(g, isBool ? "arith.uitofp" : "arith.sitofp", type, TERMS(x));
  const char *widening = isBool ? "arith.extui" : "arith.extsi";
  return operationTerm(g, bitsOf(type) < bitsOf(x->type) ? "arith.trunci" : widening, type,
                       TERMS(x));
}

static void noteIgnore(MlirStringRef text, void *found) {
  *(bool *)found |= memmem(text.data, text.length, "IGNORE", strlen("IGNORE")) != NULL;
}

/// TOSA's maximum and minimum pass a NaN on, unless `nan_mode` says otherwise.
static const char *withNanMode(MlirOperation op, const char *name) {
  bool ignores = false;
  if (hasAttribute(op, "nan_mode"))
    mlirAttributePrint(attributeOf(op, "nan_mode"), noteIgnore, &ignores);
  if (ignores && strcmp(name, "arith.maximumf") == 0)
    return "arith.maxnumf";
  return ignores && strcmp(name, "arith.minimumf") == 0 ? "arith.minnumf" : name;
}

static Term *readLimit(Graph *g, MlirOperation clamp, const char *limit, const char *name,
                       Term *x) {
  double number = mlirFloatAttrGetValueDouble(attributeOf(clamp, limit));
  return binaryTerm(g, withNanMode(clamp, name), x, realTerm(g, x->type, number));
}

static Term *readComposedFloat(Graph *g, MlirOperation op, Term *x) {
  Term *one = realTerm(g, x->type, 1);
  if (isOp(op, "tosa.clamp"))
    return readLimit(g, op, "max_val", "arith.minimumf",
                     readLimit(g, op, "min_val", "arith.maximumf", x));
  if (isOp(op, "tosa.sigmoid")) {
    Term *opposite = operationTerm(g, "arith.negf", x->type, TERMS(x));
    x = binaryTerm(g, "arith.addf", operationTerm(g, "math.exp", x->type, TERMS(opposite)), one);
  } else if (!isOp(op, "tosa.reciprocal")) {
    return NULL;
  }
  return binaryTerm(g, "arith.divf", one, x);
}

static Term *readElementwise(Graph *g, MlirOperation op, const Spelling *spelling, Terms inputs) {
  MlirType type = elementTypeOf(resultOf(op, 0));
  Term *x = inputs.items[0], *y = inputs.items[1];
  bool isFloat = mlirTypeIsAFloat(x->type);
  if (isOp(op, "tosa.cast") || isOp(op, "tosa.identity"))
    return readCast(g, x, type);
  if (isOp(op, "tosa.equal"))
    return comparison(g, isFloat ? FLOAT_EQ : INT_EQ, x, y);
  if (isOp(op, "tosa.greater"))
    return comparison(g, isFloat ? FLOAT_GT : INT_GT, x, y);
  if (isOp(op, "tosa.greater_equal"))
    return comparison(g, isFloat ? FLOAT_GE : INT_GE, x, y);
  if (!mlirTypeEqual(inputs.items[inputs.count - 1]->type, type))
    return NULL;
  if (nameFor(spelling, type))
    return operationTerm(g, withNanMode(op, nameFor(spelling, type)), type, inputs);
  if (isFloat)
    return readComposedFloat(g, op, x);
  if (isOp(op, "tosa.negate"))
    return binaryTerm(g, "arith.subi", constantTerm(g, type, (Register){0}), x);
  bool isNot = isOp(op, "tosa.logical_not") || isOp(op, "tosa.bitwise_not");
  return isNot && bitsOf(type) == 1 ? negation(g, x) : NULL;
}

static Term *readBroadcasting(Graph *g, MlirOperation op, const Spelling *spelling, Terms indices) {
  for (int d = 0; d < indices.count; d++)
    if (!broadcastSize(g, op, spelling->arity, d))
      return NULL;
  Terms inputs = {.count = spelling->arity};
  for (int i = 0; i < inputs.count; i++) {
    Terms place = indices;
    if (!isReadable(operandOf(op, i)) || rankOf(operandOf(op, i)) != place.count)
      return NULL;
    for (int d = 0; d < place.count; d++)
      place.items[d] = dimOf(operandOf(op, i), d) == 1 ? constantIndex(g, 0) : place.items[d];
    inputs.items[i] = termAt(g, operandOf(op, i), place);
    if (!inputs.items[i])
      return NULL;
  }
  return inputs.count > 0 ? readElementwise(g, op, spelling, inputs) : NULL;
}

// Views and reductions

static Term *readView(Graph *g, MlirOperation op, Terms indices) {
  MlirValue source = operandOf(op, 0);
  Terms place = {.count = indices.count};
  Register start;
  for (int d = 0; d < indices.count; d++) {
    Term *index = indices.items[d];
    if (isOp(op, "tosa.transpose"))
      place.items[mlirDenseI32ArrayGetElement(attributeOf(op, "perms"), d)] = index;
    else if (isOp(op, "tosa.tile"))
      place.items[d] =
          dimOf(source, d) == DYNAMIC ? NULL : divideIndex(g, index, dimOf(source, d)).remainder;
    else if (readConstant(operandOf(op, 1), d, &start))
      place.items[d] = addScaled(g, index, 1, constantIndex(g, start.integer));
  }
  return termAt(g, source, place);
}

static Term *readGather(Graph *g, MlirOperation op, Terms at) {
  Term *row = linearIndex(g, termAt(g, operandOf(op, 1), TERMS(at.items[0], at.items[1])));
  return termAt(g, operandOf(op, 0), TERMS(at.items[0], row, at.items[2]));
}

Term *readTosa(Graph *g, MlirValue result, Terms indices) {
  MlirOperation op = definingOp(result);
  if (operandCount(op) == 0 || !isReadable(operandOf(op, 0)))
    return NULL;
  if (isOp(op, "tosa.transpose") || isOp(op, "tosa.tile") || isOp(op, "tosa.slice"))
    return readView(g, op, indices);
  if (isOp(op, "tosa.gather"))
    return readGather(g, op, indices);
  const Spelling *spelling = FIND_SPELLING(op, elementwiseOps);
  if (spelling)
    return hasOnlyZeroPoints(op, spelling) ? readBroadcasting(g, op, spelling, indices) : NULL;
  spelling = FIND_SPELLING(op, reductionOps);
  const char *combiner = spelling ? nameFor(spelling, elementTypeOf(operandOf(op, 0))) : NULL;
  if (!combiner || !hasOnlyZeroPoints(op, spelling) || indices.count == 0)
    return NULL;
  return reductionTerm(g, result, withNanMode(op, combiner), indices);
}

Term *tosaReductionExtent(Graph *g, const Term *reduction) {
  MlirOperation op = definingOp(reduction->value);
  if (!isOp(op, "tosa.matmul"))
    return sizeTerm(g, operandOf(op, 0), axisOf(op));
  Term *extent = sizeTerm(g, operandOf(op, 0), 2);
  equateSizes(extent, sizeTerm(g, operandOf(op, 1), 1));
  return extent;
}

Term *tosaFoldedAt(Graph *g, const Term *reduction, Term *index) {
  MlirOperation op = definingOp(reduction->value);
  Terms at = operandTerms(reduction);
  if (!isOp(op, "tosa.matmul")) {
    at.items[axisOf(op)] = index;
    return termAt(g, operandOf(op, 0), at);
  }
  Term *x = termAt(g, operandOf(op, 0), TERMS(at.items[0], at.items[1], index));
  Term *y = termAt(g, operandOf(op, 1), TERMS(at.items[0], index, at.items[2]));
  x = convertFloat(g, x, reduction->type);
  return binaryTerm(g, "arith.mulf", x, convertFloat(g, y, reduction->type));
}
