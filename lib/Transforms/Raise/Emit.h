// From terms back to IR, with the tensors that the function already has wherever they serve.
#ifndef ATTN_TRANSFORMS_RAISE_EMIT_H
#define ATTN_TRANSFORMS_RAISE_EMIT_H

#include "Transforms/Raise/MatchClauses.h"
#include "Transforms/Raise/Uses.h"

/// What it takes to have a term as a tensor of some shape. The numbers are rough costs.
typedef enum Fit { FIT_EXACT = 0, FIT_RESHAPE = 2, FIT_SLICE = 3, FIT_COPY = 8 } Fit;

typedef struct Emitter {
  Graph *g;
  const Cone *cone; ///< Its tensors are on their way out, and not to be read.
  Builder b;
} Emitter;

Fit fitOf(const Emitter *e, Term *term, Position position);
/// Whether a tensor with this place for the term's element is the term itself, or a view of it.
Fit fitBetween(Graph *g, Position held, Position wanted);
/// The tensor or op that keeps a term from being emitted; null if nothing does.
const Term *findObstacle(const Emitter *e, Term *term);

/// Each index of `position` is 0, or the top digit of a variable.
MlirValue emitTensor(Emitter *e, Term *term, Position position);
/// Likewise, but only as large as it must be to broadcast to the position's shape.
MlirValue emitBroadcastable(Emitter *e, Term *term, Position position);
MlirValue emitSize(Emitter *e, Term *size);
/// Each is a block in no region yet, or null for a null term.
MlirBlock emitScoreRegion(Emitter *e, Term *score);
MlirBlock emitVisibleRegion(Emitter *e, Term *condition);

/// The element of a new op's result, which is noted to have the position's shape.
Term *elementOfResult(Graph *g, MlirValue result, Position position);
/// Points the users of `old` at a tensor that has `element` at `position`.
void replaceTensor(Emitter *e, MlirValue old, Term *element, Position position);

#endif
