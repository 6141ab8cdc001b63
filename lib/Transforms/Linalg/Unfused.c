#include "Transforms/Linalg/Unfused.h"

#include <math.h>
#include <string.h>

const char *loopsFor(const Builder *b, Dimensions dims) {
  char slots[6] = {0}; // The first takes the absent dimensions.
  slots[dims.batch + 1] = 'b';
  slots[dims.head + 1] = 'h';
  slots[dims.position + 1] = 'i';
  slots[dims.feature + 1] = 'd';
  return arenaFormat(b->arena, "%s", slots + 1);
}

Values sizesOfOutput(Builder *b, MlirOperation op, int output, int rank) {
  MlirValue *sizes = ARENA_NEW(b->arena, MlirValue, rank);
  for (int d = 0; d < rank; d++)
    sizes[d] = buildOutputSize(b, op, output, d);
  return (Values){sizes, rank};
}

MlirValue indexOrZero(Generic *generic, char loop) {
  return strchr(generic->loops, loop) ? loopIndex(generic, loop) : constIndex(&generic->body, 0);
}

Point pointOf(Generic *generic) {
  Point point;
  point.batch = indexOrZero(generic, 'b');
  point.head = indexOrZero(generic, 'h');
  point.position = indexOrZero(generic, 'i');
  point.feature = indexOrZero(generic, 'd');
  return point;
}

Values indicesAt(const Builder *b, Dimensions dims, Point point) {
  MlirValue slots[5] = {0}; // The first takes the absent dimensions.
  slots[dims.batch + 1] = point.batch;
  slots[dims.head + 1] = point.head;
  slots[dims.position + 1] = point.position;
  slots[dims.feature + 1] = point.feature;
  return joinValues(b, (Values){slots + 1, 4}, NO_VALUES);
}

Values indicesIn(Builder *b, MlirValue array, Values indices) {
  int rank = rankOf(array);
  MlirValue *own = ARENA_NEW(b->arena, MlirValue, rank);
  for (int d = 0; d < rank; d++)
    own[d] = dimOf(array, d) == 1 ? constIndex(b, 0) : indices.items[indices.count - rank + d];
  return (Values){own, rank};
}

Values factorIndicesAt(Builder *b, MlirValue factors, TensorLayout layout, MlirValue array,
                       Point point) {
  Values indices = indicesAt(b, factorDimensions(layout, array), point);
  return indicesIn(b, factors, joinValues(b, VALUES(constIndex(b, 0)), indices));
}

MlirValue readElement(Builder *b, MlirValue array, Values indices) {
  return build(b, mlirTypeIsATensor(typeOf(array)) ? "tensor.extract" : "memref.load",
               elementTypeOf(array), joinValues(b, VALUES(array), indices));
}

MlirValue readElementIf(Builder *b, MlirValue condition, MlirValue array, Values indices) {
  int64_t isKnownTrue = 0;
  if (matchInteger(condition, &isKnownTrue) && isKnownTrue)
    return readElement(b, array, indices);
  Branch branch = beginIf(b, condition, TYPES(elementTypeOf(array)));
  yield(&branch.then, VALUES(readElement(&branch.then, array, indices)));
  yield(&branch.otherwise, VALUES(constZero(&branch.otherwise, elementTypeOf(array))));
  return resultOf(branch.op, 0);
}

MlirValue countsAtAll(Builder *b, MlirValue score) {
  MlirValue isHidden = cmpf(b, FLOAT_EQ, score, constF32(b, -INFINITY));
  return xorBy(b, isHidden, 1);
}

void deliverOutput(Builder *b, MlirValue tensor, MlirValue output) {
  if (mlirTypeIsATensor(typeOf(output))) {
    if (!mlirTypeEqual(typeOf(tensor), typeOf(output)))
      tensor = build(b, "tensor.cast", typeOf(output), VALUES(tensor));
    mlirValueReplaceAllUsesOfWith(output, tensor);
    return;
  }
  int64_t *shape = ARENA_NEW(b->arena, int64_t, rankOf(output));
  for (int d = 0; d < rankOf(output); d++)
    shape[d] = dimOf(output, d);
  MlirType type =
      mlirRankedTensorTypeGet(rankOf(output), shape, elementTypeOf(output), mlirAttributeGetNull());
  if (!mlirTypeEqual(typeOf(tensor), type))
    tensor = build(b, "tensor.cast", type, VALUES(tensor));
  buildOp(b, (OpSpec){.name = "bufferization.materialize_in_destination",
                      .operands = VALUES(tensor, output),
                      .attributes = ATTRIBUTES({"writable", unitAttribute(b)})});
}
