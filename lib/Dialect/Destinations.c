#include "Dialect/Destinations.h"

#include "Dialect/BuildOps.h"
#include "Glue/Glue.h"

int countOuts(MlirOperation op) {
  MlirAttribute groups = attributeOf(op, "operandSegmentSizes");
  return mlirDenseI32ArrayGetElement(groups, mlirDenseArrayGetNumElements(groups) - 1);
}

int resultOfDestination(MlirOperation op, int operand) {
  return (int)maxOf(operand - (operandCount(op) - countOuts(op)), -1);
}

void setOuts(const Builder *b, MlirOperation op, Values outs) {
  MlirAttribute groups = attributeOf(op, "operandSegmentSizes");
  int count = (int)mlirDenseArrayGetNumElements(groups);
  int32_t *sizes = ARENA_NEW(b->arena, int32_t, count);
  for (int i = 0; i < count; i++)
    sizes[i] = i < count - 1 ? mlirDenseI32ArrayGetElement(groups, i) : outs.count;
  Values inputs = {operandsOf(b, op).items, operandCount(op) - countOuts(op)};
  Values operands = joinValues(b, inputs, outs);
  mlirOperationSetOperands(op, operands.count, operands.items);
  setAttribute(op, "operandSegmentSizes", i32Array(b, count, sizes));
}

void addDestinations(Arena *arena, MlirOperation op) {
  Builder b = builderBefore(arena, op);
  MlirValue *outs = ARENA_NEW(arena, MlirValue, resultCount(op));
  for (int i = 0; i < resultCount(op); i++)
    outs[i] = build(&b, "tensor.empty", typeOf(resultOf(op, i)), buildDynamicSizes(&b, op, i));
  setOuts(&b, op, (Values){outs, resultCount(op)});
}

void dropDestinations(Arena *arena, MlirOperation op) {
  if (resultCount(op) == 0 || countOuts(op) == 0)
    return;
  Builder b = builderBefore(arena, op);
  Values operands = operandsOf(&b, op);
  setOuts(&b, op, NO_VALUES);
  MlirOperation *unused = ARENA_NEW(arena, MlirOperation, operands.count);
  int count = 0;
  for (int i = operandCount(op); i < operands.count; i++) {
    bool isRepeated = false;
    for (int earlier = operandCount(op); earlier < i; earlier++)
      isRepeated |= isSame(operands.items[earlier], operands.items[i]);
    if (!isRepeated && isDefinedBy(operands.items[i], "tensor.empty") && !isUsed(operands.items[i]))
      unused[count++] = definingOp(operands.items[i]);
  }
  while (count > 0)
    mlirOperationDestroy(unused[--count]);
}
