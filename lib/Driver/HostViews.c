#include "Driver/HostViews.h"

#include "Dialect/Problem.h"
#include "Ir/Arithmetic.h"

static bool isDynamicExpansion(MlirOperation op) {
  return isOp(op, "memref.expand_shape") && operandCount(op) > 2;
}

static void lowerExpansion(Builder *b, MlirOperation op) {
  MlirValue source = operandOf(op, 0), result = resultOf(op, 0);
  MlirOperation metadata = stridedMetadata(b, source);
  int rank = rankOf(result), next = operandCount(op), d = rank;
  int64_t *sizes = ARENA_NEW(b->arena, int64_t, rank),
          *strides = ARENA_NEW(b->arena, int64_t, rank);
  int64_t offset = 0;
  (void)mlirMemRefTypeGetStridesAndOffset(typeOf(result), strides, &offset);
  Values dynamicSizes = NO_VALUES, dynamicStrides = NO_VALUES;
  for (int group = rankOf(source) - 1; group >= 0; group--) {
    MlirValue stride = resultOf(metadata, 2 + rankOf(source) + group);
    MlirAttribute members = mlirArrayAttrGetElement(attributeOf(op, "reassociation"), group);
    for (intptr_t left = mlirArrayAttrGetNumElements(members); left > 0; left--) {
      int64_t named = mlirDenseI64ArrayGetElement(attributeOf(op, "static_output_shape"), --d);
      MlirValue size = named == DYNAMIC ? operandOf(op, --next) : constIndex(b, named);
      sizes[d] = dimOf(result, d);
      dynamicSizes = joinValues(b, VALUES(sizes[d] == DYNAMIC ? size : NO_VALUE), dynamicSizes);
      dynamicStrides =
          joinValues(b, VALUES(strides[d] == DYNAMIC ? stride : NO_VALUE), dynamicStrides);
      stride = muli(b, stride, size);
    }
  }
  Values start =
      VALUES(resultOf(metadata, 0), offset == DYNAMIC ? resultOf(metadata, 1) : NO_VALUE);
  MlirAttribute groups =
      I32_ARRAY(b, 1, offset == DYNAMIC, dynamicSizes.count, dynamicStrides.count);
  replaceOp(op, VALUES(buildWith(b, "memref.reinterpret_cast", typeOf(result),
                                 joinValues(b, joinValues(b, start, dynamicSizes), dynamicStrides),
                                 ATTRIBUTES({"static_offsets", I64_ARRAY(b, offset)},
                                            {"static_sizes", i64Array(b, rank, sizes)},
                                            {"static_strides", i64Array(b, rank, strides)},
                                            {"operandSegmentSizes", groups}))));
}

void lowerExpansions(Arena *arena, MlirOperation module) {
  Ops ops = collectOps(arena, module, isDynamicExpansion);
  for (int i = 0; i < ops.count; i++) {
    Builder b = builderBefore(arena, ops.items[i]);
    lowerExpansion(&b, ops.items[i]);
  }
}
