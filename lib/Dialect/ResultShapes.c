// What upstream's passes ask of an op before they move it, or read its results' sizes.
#include "Dialect/BuildOps.h"
#include "Ir/Boxes.h"
#include "mlir-c/Dialect/Arith.h"
#include "mlir-c/Dialect/MemRef.h"
#include "mlir-c/Dialect/SCF.h"
#include "mlir-c/Dialect/Tensor.h"

void loadDependentDialects(MlirContext context) {
  const MlirDialectHandle handles[] = {
      mlirGetDialectHandle__arith__(), mlirGetDialectHandle__memref__(),
      mlirGetDialectHandle__scf__(), mlirGetDialectHandle__tensor__()};
  for (int i = 0; i < COUNT_OF(handles); i++)
    mlirDialectHandleLoadDialect(handles[i], context);
}

/// Kernels clamp what they are given, and each op of a region has a result for all operands.
bool isSpeculatableAttnOp(MlirOperation op) { return resultCount(op) > 0; }

MixedIndex reifyResultSize(MlirOperation op, InsertionPoint point, int result, int dimension) {
  MixedIndex size = staticIndex(dimOf(resultOf(op, result), dimension));
  Arena arena = {0};
  Builder b = builderAt(&arena, op, point);
  if (size.constant == DYNAMIC)
    size.value = buildOutputSize(&b, op, result, dimension);
  arenaFree(&arena);
  return size;
}
