// From IR to terms. Reading goes back through views and elementwise ops, and stops at reductions,
// whose contents are read on demand, and at anything that it does not understand.
#ifndef ATTN_TRANSFORMS_RAISE_READ_H
#define ATTN_TRANSFORMS_RAISE_READ_H

#include "Transforms/Raise/Index.h"
#include "mlir-c/AffineExpr.h"

/// A scalar, or a dense tensor of at most MAX_RANK dimensions that is not known to be empty.
bool isReadable(MlirValue value);

/// Null only if the value is not readable. `indices` are of kind TERM_INDEX.
Term *termAt(Graph *g, MlirValue value, Terms indices);
static inline Term *scalarTerm(Graph *g, MlirValue value) { return termAt(g, value, (Terms){0}); }

/// What a reduction folds at `index`, if its axis has this extent.
Term *foldedAt(Graph *g, const Term *reduction, Term *index, Term *extent);
Term *extentOfReduction(Graph *g, const Term *reduction);

Term *sizeTerm(Graph *g, MlirValue tensor, int dimension);
Terms shapeTerms(Graph *g, MlirValue tensor);

/// A place in a tensor of some shape.
typedef struct Position {
  Terms indices, shape;
} Position;

/// A variable for each dimension.
Position anyPosition(Graph *g, MlirValue tensor);
/// The same place in row-major order, in another shape. Unless `isTrusted`, it fails where the
/// two may differ in their number of elements.
bool reshapePosition(Graph *g, Position from, Terms shape, bool isTrusted, Terms *indices);

// What follows is for the readers. Each returns null for what it does not understand.

/// Reading an operand; inside a linalg body `context` knows the loops.
typedef Term *OperandReader(Graph *g, MlirValue operand, const void *context);
/// `inputs` holds the dimensions, and then the symbols.
Term *readAffine(Graph *g, MlirAffineExpr expression, const Terms *inputs, int dimensionCount);
/// An arith or math op, a constant, an `affine.apply`, or a `tensor.extract` or `tensor.dim`.
Term *readScalarOperation(Graph *g, MlirOperation op, OperandReader *read, const void *context);
Term *readReshape(Graph *g, MlirValue result, Terms indices);
/// -1 for any other op.
int axisOfConcatenation(MlirOperation op);
Term *reductionTerm(Graph *g, MlirValue value, const char *combiner, Terms indices);
/// Entry `entry` of a list of static integers whose dynamic ones are operands from `first` on.
Term *readMixedEntry(Graph *g, MlirOperation op, const char *list, int first, int entry);
/// False once reading has gone too deep or made too many terms; else undo it with `g->depth--`.
bool descend(Graph *g);
/// Whether an op, which may be null, comes ahead of the previous softmax.
bool isOfEarlierLayer(const Graph *g, MlirOperation op);

Term *readLinalg(Graph *g, MlirValue result, Terms indices);
Term *readLinalgSize(Graph *g, MlirValue result, int dimension);
Term *linalgFoldedAt(Graph *g, const Term *reduction, Term *index);
Term *linalgReductionExtent(Graph *g, const Term *reduction);

Term *readTosa(Graph *g, MlirValue result, Terms indices);
Term *readTosaSize(Graph *g, MlirValue result, int dimension);
Term *tosaFoldedAt(Graph *g, const Term *reduction, Term *index);
Term *tosaReductionExtent(Graph *g, const Term *reduction);

#endif
