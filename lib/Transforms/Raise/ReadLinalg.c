// Reading linalg. Named ops have indexing maps and a body as linalg.generic has, so all read alike.
#include "Transforms/Raise/Read.h"

#include "Ir/Arithmetic.h"
#include "mlir-c/AffineExpr.h"
#include "mlir-c/AffineMap.h"
#include "mlir-c/Dialect/Linalg.h"

#include <math.h>
#include <string.h>

enum { NO_LOOP = -1 };

/// An op, at one point of its loops.
typedef struct Iteration {
  MlirOperation op;
  MlirAttribute maps; ///< Null for tensor.generate, whose body takes the indices.
  Terms loops;
  int foldedLoop;
  bool reduces;
  Map *known; ///< The terms of the body's values.
} Iteration;

static MlirAffineMap mapOf(MlirAttribute maps, int operand) {
  return mlirAffineMapAttrGetValue(mlirArrayAttrGetElement(maps, operand));
}

static int initOf(MlirValue result) {
  MlirOperation op = definingOp(result);
  return operandCount(op) - resultCount(op) + (int)mlirOpResultGetResultNumber(result);
}

static int loopOf(MlirAffineMap map, int dimension) {
  MlirAffineExpr index = mlirAffineMapGetResult(map, dimension);
  return mlirAffineExprIsADim(index) ? (int)mlirAffineDimExprGetPosition(index) : NO_LOOP;
}

/// Also notes that all dimensions along the loop are equal.
static Term *extentOfLoop(Graph *g, MlirOperation op, MlirAttribute maps, int loop) {
  Term *extent = NULL;
  for (int operand = 0; operand < operandCount(op); operand++)
    for (int d = 0; d < mlirAffineMapGetNumResults(mapOf(maps, operand)); d++) {
      if (loopOf(mapOf(maps, operand), d) != loop)
        continue;
      Term *size = sizeTerm(g, operandOf(op, operand), d);
      equateSizes(extent, size);
      extent = !extent || isConstant(size) ? size : extent;
    }
  return extent;
}

Term *readLinalgSize(Graph *g, MlirValue result, int dimension) {
  MlirOperation op = definingOp(result);
  if (isOp(op, "linalg.softmax")) {
    Term *size = sizeTerm(g, operandOf(op, 0), dimension);
    equateSizes(size, sizeTerm(g, operandOf(op, 1), dimension));
    return size;
  }
  MlirAttribute maps = mlirLinalgGetIndexingMapsAttribute(op);
  int loop = maps.ptr ? loopOf(mapOf(maps, initOf(result)), dimension) : NO_LOOP;
  return loop == NO_LOOP ? NULL : extentOfLoop(g, op, maps, loop);
}

/// Sets the loops that index the result. Of the others, all but one must run once.
static bool enter(Graph *g, MlirValue result, Terms indices, Iteration *it) {
  MlirOperation op = definingOp(result);
  *it = (Iteration){op, mlirLinalgGetIndexingMapsAttribute(op), indices, NO_LOOP, false, NULL};
  it->known = ARENA_NEW(g->arena, Map, 1);
  it->known->arena = g->arena;
  if (!it->maps.ptr)
    return isOp(op, "tensor.generate");
  MlirAffineMap map = mapOf(it->maps, initOf(result));
  it->loops = (Terms){.count = (int)mlirAffineMapGetNumDims(map)};
  if (it->loops.count > MAX_OPERANDS)
    return false;
  for (int d = 0; d < indices.count; d++) {
    int loop = loopOf(map, d);
    if (loop == NO_LOOP ? dimOf(result, d) != 1 : it->loops.items[loop] != NULL)
      return false;
    if (loop != NO_LOOP)
      it->loops.items[loop] = indices.items[d];
  }
  for (int loop = 0; loop < it->loops.count; loop++) {
    bool isLong = extentOfLoop(g, op, it->maps, loop) != constantIndex(g, 1);
    if (it->loops.items[loop])
      continue;
    if (isLong && it->foldedLoop != NO_LOOP)
      return false;
    it->foldedLoop = isLong ? loop : it->foldedLoop;
    it->loops.items[loop] = constantIndex(g, 0);
    it->reduces = true;
  }
  return true;
}

static Term *readOperand(Graph *g, const Iteration *it, int operand) {
  MlirAffineMap map = mapOf(it->maps, operand);
  Terms indices = {.count = (int)mlirAffineMapGetNumResults(map)};
  if (indices.count > MAX_RANK)
    return NULL;
  for (int d = 0; d < indices.count; d++)
    indices.items[d] = readAffine(g, mlirAffineMapGetResult(map, d), &it->loops, it->loops.count);
  return termAt(g, operandOf(it->op, operand), indices);
}

/// StableHLO's reductions pass each scalar through a tensor of rank 0.
static MlirValue unboxed(MlirValue scalar) {
  MlirOperation extract = definingOp(scalar);
  bool isBoxed = isOp(extract, "tensor.extract") && operandCount(extract) == 1 &&
                 isDefinedBy(operandOf(extract, 0), "tensor.from_elements");
  return isBoxed ? operandOf(definingOp(operandOf(extract, 0)), 0) : scalar;
}

static Term *readInBody(Graph *g, MlirValue value, const void *iteration) {
  const Iteration *it = iteration;
  value = unboxed(value);
  if (!mlirBlockEqual(definingBlock(value), bodyOf(it->op, 0)))
    return scalarTerm(g, value);
  MlirOperation op = definingOp(value);
  if (isOp(op, "linalg.index"))
    return it->loops.items[mlirIntegerAttrGetValueInt(attributeOf(op, "dim"))];
  if (!op.ptr) {
    int number = (int)mlirBlockArgumentGetArgNumber(value);
    if (!it->maps.ptr)
      return it->loops.items[number];
    bool isAccumulator = it->reduces && number >= operandCount(it->op) - resultCount(it->op);
    return isAccumulator ? NULL : readOperand(g, it, number);
  }
  const void *known = mapFind(it->known, (Key){.pointer = value.ptr});
  if (known || !descend(g))
    return known == it ? NULL : (Term *)known;
  Term *term = readScalarOperation(g, op, readInBody, it);
  mapInsert(it->known, (Key){.pointer = value.ptr}, term ? term : iteration);
  g->depth--;
  return term;
}

static MlirValue yielded(MlirValue result) {
  MlirOperation terminator = mlirBlockGetTerminator(bodyOf(definingOp(result), 0));
  return unboxed(operandOf(terminator, (int)mlirOpResultGetResultNumber(result)));
}

/// The accumulator's place among the operands of the op that updates it, or -1.
static int accumulatorIn(MlirOperation update, MlirValue result) {
  MlirBlock body = bodyOf(definingOp(result), 0);
  if (!update.ptr || initOf(result) >= mlirBlockGetNumArguments(body))
    return -1;
  for (int i = operandCount(update) - 1; i >= 0; i--)
    if (isSame(unboxed(operandOf(update, i)), mlirBlockGetArgument(body, initOf(result))))
      return i;
  return -1;
}

/// `a > b ? a : b`, or `a < b ? b : a`.
static bool selectsMaximum(MlirOperation select) {
  MlirOperation test = isOp(select, "arith.select") ? definingOp(operandOf(select, 0)) : NO_OP;
  if (!isOp(test, "arith.cmpf"))
    return false;
  // The predicates that hold for a NaN come 7 after those that do not.
  int64_t predicate = mlirIntegerAttrGetValueInt(attributeOf(test, "predicate")) % 7;
  int larger = predicate == FLOAT_LT || predicate == FLOAT_LE;
  return (larger || predicate == FLOAT_GT || predicate == FLOAT_GE) &&
         isSame(operandOf(select, 1), operandOf(test, larger)) &&
         isSame(operandOf(select, 2), operandOf(test, 1 - larger));
}

static const char *combinerOf(MlirValue result) {
  static const char *const combiners[] = {"arith.addf", "arith.maximumf", "arith.maxnumf",
                                          "arith.andi", "arith.ori"};
  MlirOperation update = definingOp(yielded(result));
  int accumulator = accumulatorIn(update, result);
  for (int i = 0; accumulator >= 0 && i < COUNT_OF(combiners); i++)
    if (isOp(update, combiners[i]))
      return combiners[i];
  if (accumulator > 0 && selectsMaximum(update))
    return "arith.maximumf";
  return isOp(update, "math.fma") && accumulator == 2 ? "arith.addf" : NULL;
}

static bool isNeutral(const char *combiner, const Term *initial) {
  double number;
  if (!matchReal(initial, &number) || !strstr(combiner, "max"))
    return false;
  return number == -INFINITY || (isnan(number) && strcmp(combiner, "arith.maxnumf") == 0);
}

// linalg.softmax reads as exp(x) / sum(exp(x)).

static int axisOf(MlirOperation softmax) {
  return (int)mlirIntegerAttrGetValueInt(attributeOf(softmax, "dimension"));
}

static Term *exponentialAt(Graph *g, MlirOperation softmax, Terms indices) {
  MlirType type = elementTypeOf(resultOf(softmax, 0));
  Term *x = termAt(g, operandOf(softmax, 0), indices);
  if (!x || !mlirTypeIsAFloat(x->type) || !mlirTypeIsAFloat(type))
    return NULL;
  return operationTerm(g, "math.exp", type, TERMS(convertFloat(g, x, type)));
}

static Term *readSoftmax(Graph *g, MlirValue result, Terms indices) {
  Term *exponential = exponentialAt(g, definingOp(result), indices);
  indices.items[axisOf(definingOp(result))] = constantIndex(g, 0);
  return binaryTerm(g, "arith.divf", exponential, reductionTerm(g, result, "arith.addf", indices));
}

Term *readLinalg(Graph *g, MlirValue result, Terms indices) {
  if (isDefinedBy(result, "linalg.softmax"))
    return readSoftmax(g, result, indices);
  Iteration it;
  if (!enter(g, result, indices, &it))
    return NULL;
  const char *combiner = it.reduces ? combinerOf(result) : NULL;
  if (!combiner)
    return it.foldedLoop == NO_LOOP ? readInBody(g, yielded(result), &it) : NULL;
  Term *initial = readOperand(g, &it, initOf(result));
  Term *folded = reductionTerm(g, result, combiner, indices);
  return isNeutral(combiner, initial) ? folded : binaryTerm(g, combiner, folded, initial);
}

Term *linalgReductionExtent(Graph *g, const Term *reduction) {
  MlirOperation op = definingOp(reduction->value);
  if (isOp(op, "linalg.softmax"))
    return sizeTerm(g, reduction->value, axisOf(op));
  Iteration it;
  enter(g, reduction->value, operandTerms(reduction), &it);
  return it.foldedLoop == NO_LOOP ? constantIndex(g, 1)
                                  : extentOfLoop(g, op, it.maps, it.foldedLoop);
}

Term *linalgFoldedAt(Graph *g, const Term *reduction, Term *index) {
  MlirOperation op = definingOp(reduction->value);
  Terms indices = operandTerms(reduction);
  if (isOp(op, "linalg.softmax")) {
    indices.items[axisOf(op)] = index;
    return exponentialAt(g, op, indices);
  }
  Iteration it;
  enter(g, reduction->value, indices, &it);
  if (it.foldedLoop != NO_LOOP)
    it.loops.items[it.foldedLoop] = index;
  MlirOperation update = definingOp(yielded(reduction->value));
  int accumulator = accumulatorIn(update, reduction->value);
  if (!isOp(update, "math.fma"))
    return readInBody(g, operandOf(update, (isOp(update, "arith.select") ? 3 : 1) - accumulator),
                      &it);
  Term *x = readInBody(g, operandOf(update, 0), &it);
  return binaryTerm(g, "arith.mulf", x, readInBody(g, operandOf(update, 1), &it));
}
