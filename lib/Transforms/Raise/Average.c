#include "Transforms/Raise/Average.h"

#include "Dialect/BuildOps.h"
#include "Ir/Arithmetic.h"
#include "Ir/Generic.h"

#include <math.h>

static MlirValue hasEmptyRow(Builder *b, MlirValue lse) {
  const char *loops = loopsOf(b, lse, -1);
  MlirValue none = filledTensor(b, constBool(b, false), NO_VALUES);
  Generic any = beginGeneric(b, loops, INDEXED({lse, loops}), (Indexed){none, ""});
  MlirValue isEmpty = cmpf(&any.body, FLOAT_EQ, any.elements[0], constF32(&any.body, -INFINITY));
  MlirValue found = endGeneric(&any, ori(&any.body, any.total, isEmpty));
  return build(b, "tensor.extract", intType(b, 1), VALUES(found));
}

/// Adds the mean along one dimension to `zeros`.
static MlirValue addMean(Builder *b, MlirValue v, int axis, MlirValue zeros) {
  MlirValue count = castInt(b, buildSize(b, v, axis), intType(b, 64));
  count = build(b, "arith.sitofp", f32Type(b), VALUES(count));
  const char *loops = loopsOf(b, v, -1);
  Generic sum = beginGeneric(b, loops, INDEXED({v, loops}), (Indexed){zeros, loopsOf(b, v, axis)});
  MlirValue share = divf(&sum.body, castFloat(&sum.body, sum.elements[0], f32Type(b)), count);
  return endGeneric(&sum, addf(&sum.body, sum.total, share));
}

/// It reads v only if some row is empty, since for a decode that costs as much as the attention.
static MlirValue emitMean(Emitter *e, const Problem *problem, Position position) {
  MlirValue sizes[MAX_RANK];
  for (int d = 0; d < position.shape.count; d++)
    sizes[d] = emitSize(e, position.shape.items[d]);
  MlirValue zeros = filledTensor(&e->b, constF32(&e->b, 0), (Values){sizes, position.shape.count});
  Branch branch = beginIf(&e->b, hasEmptyRow(&e->b, problem->outputs[1]), TYPES(typeOf(zeros)));
  yield(&branch.then,
        VALUES(addMean(&branch.then, problem->v, problem->valueDims.position, zeros)));
  yield(&branch.otherwise, VALUES(zeros));
  return resultOf(branch.op, 0);
}

MlirValue averageEmptyRows(const Plan *plan, Emitter *e, MlirOperation attention) {
  Graph *g = plan->g;
  Problem problem = readProblem(attention);
  Position place = arrangeAxes(&plan->frame, true, plan->kvHead,
                               axisOfFrame(&plan->frame, AXIS_FEATURE), (Axis){0});
  Term *mean = elementOfResult(g, emitMean(e, &problem, place), place);
  Term *out = elementOfResult(g, problem.outputs[0], outputPosition(plan));
  Term *lse = elementOfResult(g, problem.outputs[1], lsePosition(plan, false));
  Term *isEmpty = comparison(g, FLOAT_EQ, lse, realTerm(g, lse->type, -INFINITY));
  Term *element = selection(g, isEmpty, convertFloat(g, mean, out->type), out);
  return emitTensor(e, element, outputPosition(plan));
}
