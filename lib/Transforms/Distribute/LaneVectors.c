#include "Transforms/Distribute/LaneVectors.h"

#include "mlir-c/Dialect/LLVM.h"

MlirType laneType(const Builder *b, MlirType element) {
  return isFp8(element) ? intType(b, 8) : element;
}

MlirType laneVectorType(MlirType element, int count) {
  return count == 1 ? element : vectorType(element, count);
}

int vectorLength(MlirValue vector) { return rankOf(vector) ? (int)dimOf(vector, 0) : 1; }

MlirValue fromElements(Builder *b, const MlirValue *elements, int count) {
  if (count == 1)
    return elements[0];
  return build(b, "vector.from_elements", vectorType(typeOf(elements[0]), count),
               (Values){elements, count});
}

MlirValue extractElement(Builder *b, MlirValue vector, int index) {
  if (rankOf(vector) == 0)
    return vector;
  if (isDefinedBy(vector, "vector.from_elements"))
    return operandOf(definingOp(vector), index);
  return buildWith(b, "vector.extract", elementTypeOf(vector), VALUES(vector),
                   ATTRIBUTES({"static_position", I64_ARRAY(b, index)}));
}

static MlirValue shuffle(Builder *b, MlirValue low, MlirValue high, int first, int count) {
  int64_t *mask = ARENA_NEW(b->arena, int64_t, count);
  for (int i = 0; i < count; i++)
    mask[i] = first + i;
  return buildWith(b, "vector.shuffle", vectorType(elementTypeOf(low), count), VALUES(low, high),
                   ATTRIBUTES({"mask", i64Array(b, count, mask)}));
}

/// Narrow elements are moved in whole registers where they can be. LLVM would extractElement them.
static int elementsPerWord(MlirValue vector, int count) {
  int bits = bitsOf(elementTypeOf(vector));
  return (bits == 8 || bits == 16) && count * bits % 32 == 0 ? 32 / bits : 1;
}

MlirValue sliceVector(Builder *b, MlirValue vector, int first, int count) {
  if (count == vectorLength(vector))
    return vector;
  if (count == 1)
    return extractElement(b, vector, first);
  int perWord = elementsPerWord(vector, count);
  if (perWord == 1)
    return shuffle(b, vector, vector, first, count);
  MlirValue words = sliceVector(b, asWords(b, vector), first / perWord, count / perWord);
  return reinterpret(b, words, laneVectorType(elementTypeOf(vector), count));
}

MlirValue concatVectors(Builder *b, const MlirValue *vectors, int count) {
  int length = vectorLength(vectors[0]);
  if (length == 1 || count == 1)
    return fromElements(b, vectors, count);
  MlirValue halves[2];
  halves[0] = concatVectors(b, vectors, count / 2);
  halves[1] = concatVectors(b, vectors + count / 2, count / 2);
  if (elementsPerWord(vectors[0], length * count / 2) == 1)
    return shuffle(b, halves[0], halves[1], 0, length * count);
  for (int i = 0; i < 2; i++)
    halves[i] = asWords(b, halves[i]);
  return reinterpret(b, concatVectors(b, halves, 2),
                     laneVectorType(elementTypeOf(vectors[0]), length * count));
}

MlirValue reinterpret(Builder *b, MlirValue vector, MlirType type) {
  if (isDefinedBy(vector, "llvm.bitcast"))
    vector = operandOf(definingOp(vector), 0);
  return mlirTypeEqual(typeOf(vector), type) ? vector
                                             : build(b, "llvm.bitcast", type, VALUES(vector));
}

MlirType wordsType(const Builder *b, int bytes) {
  return bytes < 4 ? intType(b, 8 * bytes) : laneVectorType(intType(b, 32), bytes / 4);
}

MlirValue asWords(Builder *b, MlirValue vector) {
  return reinterpret(b, vector,
                     wordsType(b, vectorLength(vector) * bytesOf(elementTypeOf(vector))));
}

MlirType pointerType(const Builder *b, int addressSpace) {
  return mlirLLVMPointerTypeGet(b->context, (unsigned)addressSpace);
}

MlirValue advance(Builder *b, MlirValue pointer, MlirValue bytes) {
  if (isIntegerZero(bytes))
    return pointer;
  // INT32_MIN says that the index is an operand.
  return buildWith(b, "llvm.getelementptr", typeOf(pointer), VALUES(pointer, bytes),
                   ATTRIBUTES({"rawConstantIndices", I32_ARRAY(b, INT32_MIN)},
                              {"elem_type", mlirTypeAttrGet(intType(b, 8))}));
}

MlirValue loadFrom(Builder *b, MlirValue pointer, MlirType type, int alignment) {
  return buildWith(b, "llvm.load", type, VALUES(pointer),
                   ATTRIBUTES({"alignment", intAttribute(b, 64, alignment)}));
}

void storeIf(Builder *b, MlirValue condition, MlirValue pointer, MlirValue value, int alignment) {
  Branch branch = {.then = *b};
  if (isPresent(condition))
    branch = beginIf(b, condition, (Types){0});
  buildOp(&branch.then,
          (OpSpec){.name = "llvm.store",
                   .operands = VALUES(value, pointer),
                   .attributes = ATTRIBUTES({"alignment", intAttribute(b, 64, alignment)})});
  if (isPresent(condition)) {
    yield(&branch.then, NO_VALUES);
    yield(&branch.otherwise, NO_VALUES);
  }
}

MlirOperation updateAt(Builder *b, Atomic atomic, MlirValue pointer, MlirValue value,
                       const char *scope) {
  // The numbers are those of the LLVM dialect's AtomicBinOp and AtomicOrdering.
  static const int operations[] = {[ATOMIC_ADD] = 1, [ATOMIC_MAXU] = 9};
  enum { MONOTONIC = 2 };
  return definingOp(buildWith(b, "llvm.atomicrmw", typeOf(value), VALUES(pointer, value),
                              ATTRIBUTES({"bin_op", intAttribute(b, 64, operations[atomic])},
                                         {"ordering", intAttribute(b, 64, MONOTONIC)},
                                         {"syncscope", stringAttribute(b, scope)})));
}

MlirType storedType(const Builder *b, MlirType element) {
  return mlirTypeIsAFloat(element) ? laneType(b, element) : intType(b, 8 * bytesOf(element));
}

MlirValue toStored(Builder *b, MlirValue vector) {
  MlirType element = elementTypeOf(vector);
  if (bitsOf(element) == 1)
    return zeroExtend(b, vector, storedType(b, element));
  return mlirTypeIsAFloat(element) ? vector : castInt(b, vector, storedType(b, element));
}

MlirValue fromStored(Builder *b, MlirValue vector, MlirType element) {
  if (bitsOf(element) == 1)
    return cmpi(b, INT_NE, vector, constZero(b, typeOf(vector)));
  return mlirTypeIsAFloat(element) ? vector : castInt(b, vector, element);
}

MlirValue callIntrinsic(Builder *b, const char *name, MlirType type, Values operands) {
  MlirOperation call = buildOp(
      b, (OpSpec){.name = "llvm.call_intrinsic",
                  .operands = operands,
                  .results = {&type, type.ptr != NULL},
                  .attributes = ATTRIBUTES({"intrin", stringAttribute(b, name)},
                                           {"operandSegmentSizes", I32_ARRAY(b, operands.count, 0)},
                                           {"op_bundle_sizes", i32Array(b, 0, NULL)})});
  return type.ptr ? resultOf(call, 0) : NO_VALUE;
}
