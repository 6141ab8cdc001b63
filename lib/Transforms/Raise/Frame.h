// Deciding which digits of an output's indices are the batch, the head, the row and the feature.
#ifndef ATTN_TRANSFORMS_RAISE_FRAME_H
#define ATTN_TRANSFORMS_RAISE_FRAME_H

#include "Dialect/Problem.h"
#include "Transforms/Raise/Formula.h"

/// The four are in the order of their variables, from BATCH.
enum { AXIS_BATCH, AXIS_HEAD, AXIS_ROW, AXIS_FEATURE, AXIS_COUNT };

typedef struct Frame {
  TensorLayout layout;
  bool hasHeads;
  bool lacksBatch;   ///< Only a softmax may.
  Position axes;     ///< A variable for each axis.
  Terms rootIndices; ///< The output's indices, from those variables.
  Terms fromRoot;    ///< The axes, from the variables of the output's dimensions.
} Frame;

enum { MAX_FRAMES = 24 };

typedef struct Frames {
  Frame items[MAX_FRAMES];
  int count;
} Frames;

/// The frames in which some tensor holds q as the op wants it, and then one that suits any formula.
/// `formula` is that of the element at `root`.
Frames proposeFrames(Graph *g, const Formula *formula, Position root);

/// The largest divisor of `grain` and of the place values of a variable's digits in a term.
int64_t grainOf(Graph *g, Term *term, int variable, int64_t grain);
/// The lowest place value of a variable that k or v depends on, or 0 if they depend on none.
int64_t grainOfKeys(Graph *g, const Formula *formula, int variable);

static inline Axis axisOfFrame(const Frame *frame, int axis) {
  return (Axis){frame->axes.indices.items[axis], frame->axes.shape.items[axis]};
}
/// In the frame's layout, or in `bhsd` order if `isScores`. The last is left out if it is null.
Position arrangeAxes(const Frame *frame, bool isScores, Axis head, Axis position, Axis last);

#endif
