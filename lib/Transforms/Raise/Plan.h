// Deciding how one softmax, with what surrounds it, becomes an attention op. No IR changes here.
#ifndef ATTN_TRANSFORMS_RAISE_PLAN_H
#define ATTN_TRANSFORMS_RAISE_PLAN_H

#include "Transforms/Raise/Emit.h"

enum { MAX_LSES = 4 };

/// A tensor that holds the log-sum-exp.
typedef struct Lse {
  MlirValue value;
  bool isRowFirst; ///< Its rows come ahead of its heads.
  LseForm form;
} Lse;

/// Where a key lies in a paged cache.
typedef struct Paging {
  Axis page, slot;
  Axis valuePage; ///< The same number, in the terms of v's cache.
  Axis entry;     ///< Its place in its sequence's row of the table.
} Paging;

typedef struct Plan {
  Graph *g;
  Goal goal;
  MlirValue root;                 ///< The tensor that the op's output replaces.
  Term *rootElement, *rootOutput; ///< Those of the formula, in the variables of the root.
  Frame frame;
  Formula formula; ///< In the frame's variables.
  Grid grid;
  Axis kvHead;
  Paging paging; ///< Zeroed unless k and v are gathered from pages.
  Cone cone;
  Lse lses[MAX_LSES]; ///< The latest first.
  int lseCount;
  bool keepsScores; ///< Something else needs the first matmul.
  int cost;
  Clauses clauses;
} Plan;

Graph *createGraph(Arena *arena, Goal goal);

/// Whether an op sums exponentials along one axis, or is a `linalg.softmax`.
bool isSoftmaxSite(MlirOperation op, EarlierLayers *earlier);

/// Finds the output and the frame that need the fewest copies.
bool planAttention(Arena *arena, Goal goal, Plan *plan, Miss *nearest);

bool isFloatTensor(MlirValue value);
/// Whether a tensor's shape is known only by asking that tensor, so that nothing can replace it.
bool hasOwnSize(Position position, MlirValue tensor);
/// Whether the scores can be the operand of an `attn.softmax`.
bool verifyPlainScores(const Emitter *e, const Softmax *softmax, Miss *nearest);

/// Where the op wants the elements of its operands and results.
Position queryPosition(const Plan *plan, Axis depth);
Position keyPosition(const Plan *plan, Axis depth);
Position valuePosition(const Plan *plan);
Position scorePosition(const Plan *plan);
Position outputPosition(const Plan *plan);
Position lsePosition(const Plan *plan, bool isRowFirst);

#endif
