// Computing terms at compile time, constant tensors included.
#ifndef ATTN_TRANSFORMS_RAISE_EVALUATE_H
#define ATTN_TRANSFORMS_RAISE_EVALUATE_H

#include "Transforms/Raise/Term.h"

/// The attribute of an `arith.constant`, `tosa.const` or `tosa.const_shape`, else null.
MlirAttribute constantAttribute(MlirValue value);
/// An element of a constant, by its place in row-major order. False if the data is elided.
bool readConstant(MlirValue value, int64_t place, Register *element);

/// Forgets what was assumed and computed.
static inline void beginEvaluation(Graph *g) { g->evaluation++; }
void assume(Graph *g, Term *term, Register result);
/// `variables` has a value for each, or is null. False if the term depends on anything unknown.
bool evaluateTerm(Graph *g, Term *term, const int64_t *variables, Register *result);

#endif
