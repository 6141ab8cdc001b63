#include "Ir/Ir.h"

#include <string.h>

bool isOp(MlirOperation op, const char *name) { return op.ptr && strcmp(nameOf(op), name) == 0; }

bool isOpAmong(MlirOperation op, const char *const *names, int count) {
  for (int i = 0; i < count; i++)
    if (isOp(op, names[i]))
      return true;
  return false;
}

bool isLoopOrBranch(MlirOperation op) { return isOp(op, "scf.for") || isOp(op, "scf.if"); }

bool isAllocation(MlirOperation op) { return isOp(op, "memref.alloc"); }

bool isCall(MlirOperation op) { return isOp(op, "func.call"); }

bool isInDialect(MlirOperation op, const char *dialect) {
  size_t length = strlen(dialect);
  return op.ptr && strncmp(nameOf(op), dialect, length) == 0 && nameOf(op)[length] == '.';
}

bool haveSameNameAndAttributes(MlirOperation a, MlirOperation b) {
  intptr_t count = mlirOperationGetNumAttributes(a);
  if (!isOp(a, nameOf(b)) || count != mlirOperationGetNumAttributes(b))
    return false;
  for (intptr_t i = 0; i < count; i++) {
    MlirNamedAttribute left = mlirOperationGetAttribute(a, i);
    MlirNamedAttribute right = mlirOperationGetAttribute(b, i);
    if (!mlirIdentifierEqual(left.name, right.name) ||
        !mlirAttributeEqual(left.attribute, right.attribute))
      return false;
  }
  return true;
}

bool isWithin(MlirOperation op, MlirOperation ancestor) {
  while (op.ptr && op.ptr != ancestor.ptr)
    op = mlirOperationGetParentOperation(op);
  return op.ptr != NULL;
}

MlirOperation enclosingOp(MlirOperation op, const char *name) {
  do
    op = mlirOperationGetParentOperation(op);
  while (op.ptr && !isOp(op, name));
  return op;
}

typedef struct Collector {
  bool (*matches)(MlirOperation);
  Ops found;
} Collector;

static MlirWalkResult collect(MlirOperation op, void *data) {
  Collector *collector = data;
  if (collector->matches(op)) {
    if (collector->found.items)
      collector->found.items[collector->found.count] = op;
    collector->found.count++;
  }
  return MlirWalkResultAdvance;
}

Ops collectOps(Arena *arena, MlirOperation root, bool (*matches)(MlirOperation)) {
  Collector counter = {.matches = matches};
  mlirOperationWalk(root, collect, &counter, MlirWalkPreOrder);
  Collector writer = {matches, {.items = ARENA_NEW(arena, MlirOperation, counter.found.count)}};
  mlirOperationWalk(root, collect, &writer, MlirWalkPreOrder);
  return writer.found;
}

MlirOperation definingOp(MlirValue value) {
  return mlirValueIsAOpResult(value) ? mlirOpResultGetOwner(value) : NO_OP;
}

MlirBlock definingBlock(MlirValue value) {
  return mlirValueIsAOpResult(value) ? mlirOperationGetBlock(mlirOpResultGetOwner(value))
                                     : mlirBlockArgumentGetOwner(value);
}

static MlirAttribute constantScalar(MlirValue value) {
  if (!isDefinedBy(value, "arith.constant"))
    return mlirAttributeGetNull();
  MlirAttribute attribute = attributeOf(definingOp(value), "value");
  if (mlirAttributeIsADenseElements(attribute) && mlirDenseElementsAttrIsSplat(attribute))
    return mlirDenseElementsAttrGetSplatValue(attribute);
  return attribute;
}

bool matchInteger(MlirValue value, int64_t *integer) {
  MlirAttribute attribute = constantScalar(value);
  if (!attribute.ptr || !mlirAttributeIsAInteger(attribute) || bitsOf(elementTypeOf(value)) > 64)
    return false;
  *integer = mlirIntegerAttrGetValueInt(attribute);
  if (bitsOf(elementTypeOf(value)) == 1)
    *integer &= 1;
  return true;
}

bool matchFloat(MlirValue value, double *number) {
  MlirAttribute attribute = constantScalar(value);
  if (!attribute.ptr || !mlirAttributeIsAFloat(attribute))
    return false;
  *number = mlirFloatAttrGetValueDouble(attribute);
  return true;
}

MlirType elementOf(MlirType type) {
  return mlirTypeIsAShaped(type) ? mlirShapedTypeGetElementType(type) : type;
}

int rankOf(MlirValue value) {
  return mlirTypeIsAShaped(typeOf(value)) ? (int)mlirShapedTypeGetRank(typeOf(value)) : 0;
}

int bitsOf(MlirType type) {
  if (mlirTypeIsAInteger(type))
    return (int)mlirIntegerTypeGetWidth(type);
  return mlirTypeIsAFloat(type) ? (int)mlirFloatTypeGetWidth(type) : 64;
}

bool isFp8(MlirType type) { return mlirTypeIsAFloat(type) && bitsOf(type) == 8; }

typedef struct Printed {
  Arena *arena;
  const char *text;
} Printed;

static void appendPiece(MlirStringRef piece, void *data) {
  Printed *printed = data;
  printed->text =
      arenaFormat(printed->arena, "%s%.*s", printed->text, (int)piece.length, piece.data);
}

const char *typeText(Arena *arena, MlirType type) {
  Printed printed = {arena, ""};
  mlirTypePrint(type, appendPiece, &printed);
  return printed.text;
}

const char *textOf(Arena *arena, MlirAttribute attribute) {
  MlirStringRef text = mlirStringAttrGetValue(attribute);
  return arenaFormat(arena, "%.*s", (int)text.length, text.data);
}

MlirValue underCasts(MlirValue array) {
  while (isPresent(array) &&
         (isDefinedBy(array, "tensor.cast") || isDefinedBy(array, "memref.cast") ||
          isDefinedBy(array, "bufferization.to_buffer") ||
          isDefinedBy(array, "bufferization.to_tensor")))
    array = operandOf(definingOp(array), 0);
  return array;
}
