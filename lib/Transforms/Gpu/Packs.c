#include "Transforms/Gpu/Packs.h"

#include "mlir-c/Dialect/LLVM.h"

MlirType laneType(const Builder *b, MlirType element) {
  return isFp8(element) ? intType(b, 8) : element;
}

MlirType packType(MlirType element, int count) {
  return count == 1 ? element : vectorType(element, count);
}

int packLength(MlirValue pack) { return rankOf(pack) ? (int)dimOf(pack, 0) : 1; }

MlirValue packOf(Builder *b, const MlirValue *elements, int count) {
  if (count == 1)
    return elements[0];
  return build(b, "vector.from_elements", vectorType(typeOf(elements[0]), count),
               (Values){elements, count});
}

MlirValue unpack(Builder *b, MlirValue pack, int index) {
  if (rankOf(pack) == 0)
    return pack;
  if (isDefinedBy(pack, "vector.from_elements"))
    return operandOf(definingOp(pack), index);
  return buildWith(b, "vector.extract", elementTypeOf(pack), VALUES(pack),
                   ATTRIBUTES({"static_position", I64_ARRAY(b, index)}));
}

static MlirValue shuffle(Builder *b, MlirValue low, MlirValue high, int first, int count) {
  int64_t *mask = ARENA_NEW(b->arena, int64_t, count);
  for (int i = 0; i < count; i++)
    mask[i] = first + i;
  return buildWith(b, "vector.shuffle", vectorType(elementTypeOf(low), count), VALUES(low, high),
                   ATTRIBUTES({"mask", i64Array(b, count, mask)}));
}

/// Narrow elements are moved in whole registers where they can be. LLVM would unpack them.
static int elementsPerWord(MlirValue pack, int count) {
  int bits = bitsOf(elementTypeOf(pack));
  return (bits == 8 || bits == 16) && count * bits % 32 == 0 ? 32 / bits : 1;
}

MlirValue slicePack(Builder *b, MlirValue pack, int first, int count) {
  if (count == packLength(pack))
    return pack;
  if (count == 1)
    return unpack(b, pack, first);
  int perWord = elementsPerWord(pack, count);
  if (perWord == 1)
    return shuffle(b, pack, pack, first, count);
  MlirValue words = slicePack(b, asWords(b, pack), first / perWord, count / perWord);
  return reinterpret(b, words, packType(elementTypeOf(pack), count));
}

MlirValue joinPacks(Builder *b, const MlirValue *packs, int count) {
  int length = packLength(packs[0]);
  if (length == 1 || count == 1)
    return packOf(b, packs, count);
  MlirValue halves[2];
  halves[0] = joinPacks(b, packs, count / 2);
  halves[1] = joinPacks(b, packs + count / 2, count / 2);
  if (elementsPerWord(packs[0], length * count / 2) == 1)
    return shuffle(b, halves[0], halves[1], 0, length * count);
  for (int i = 0; i < 2; i++)
    halves[i] = asWords(b, halves[i]);
  return reinterpret(b, joinPacks(b, halves, 2), packType(elementTypeOf(packs[0]), length * count));
}

MlirValue reinterpret(Builder *b, MlirValue pack, MlirType type) {
  if (isDefinedBy(pack, "llvm.bitcast"))
    pack = operandOf(definingOp(pack), 0);
  return mlirTypeEqual(typeOf(pack), type) ? pack : build(b, "llvm.bitcast", type, VALUES(pack));
}

MlirType wordsType(const Builder *b, int bytes) {
  return bytes < 4 ? intType(b, 8 * bytes) : packType(intType(b, 32), bytes / 4);
}

MlirValue asWords(Builder *b, MlirValue pack) {
  return reinterpret(b, pack, wordsType(b, packLength(pack) * bytesOf(elementTypeOf(pack))));
}

MlirType pointerType(const Builder *b, int addressSpace) {
  return mlirLLVMPointerTypeGet(b->context, (unsigned)addressSpace);
}

MlirValue advance(Builder *b, MlirValue pointer, MlirValue bytes) {
  int64_t known = 0;
  if (matchInteger(bytes, &known) && known == 0)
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

void storeTo(Builder *b, MlirValue pointer, MlirValue value, int alignment) {
  buildOp(b, (OpSpec){.name = "llvm.store",
                      .operands = VALUES(value, pointer),
                      .attributes = ATTRIBUTES({"alignment", intAttribute(b, 64, alignment)})});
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
