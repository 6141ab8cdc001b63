#include "Ir/Builder.h"

Builder builderBefore(Arena *arena, MlirOperation op) {
  return (Builder){.arena = arena,
                   .context = mlirOperationGetContext(op),
                   .location = mlirOperationGetLocation(op),
                   .block = mlirOperationGetBlock(op),
                   .before = op};
}

Builder builderAfter(Arena *arena, MlirValue value) {
  MlirOperation op = definingOp(value);
  Builder b = builderBefore(arena, op.ptr ? mlirOperationGetNextInBlock(op)
                                          : mlirBlockGetFirstOperation(definingBlock(value)));
  b.location = mlirValueGetLocation(value);
  return b;
}

Builder builderAtEnd(const Builder *like, MlirBlock block) {
  Builder b = *like;
  b.block = block;
  b.before = NO_OP;
  return b;
}

Values joinValues(const Builder *b, Values first, Values second) {
  MlirValue *items = ARENA_NEW(b->arena, MlirValue, first.count + second.count);
  int count = 0;
  for (int i = 0; i < first.count + second.count; i++) {
    MlirValue value = i < first.count ? first.items[i] : second.items[i - first.count];
    if (isPresent(value))
      items[count++] = value;
  }
  return (Values){items, count};
}

static Values listValues(const Builder *b, MlirOperation op, int count,
                         MlirValue (*valueAt)(MlirOperation, int)) {
  MlirValue *items = ARENA_NEW(b->arena, MlirValue, count);
  for (int i = 0; i < count; i++)
    items[i] = valueAt(op, i);
  return (Values){items, count};
}

Values resultsOf(const Builder *b, MlirOperation op) {
  return listValues(b, op, resultCount(op), resultOf);
}

Values operandsOf(const Builder *b, MlirOperation op) {
  return listValues(b, op, operandCount(op), operandOf);
}

Types typesOf(const Builder *b, Values values) {
  MlirType *items = ARENA_NEW(b->arena, MlirType, values.count);
  for (int i = 0; i < values.count; i++)
    items[i] = typeOf(values.items[i]);
  return (Types){items, values.count};
}

static void addAttribute(const Builder *b, MlirOperationState *state, Attribute attribute) {
  if (!attribute.value.ptr)
    return;
  MlirNamedAttribute named = mlirNamedAttributeGet(
      mlirIdentifierGet(b->context, stringRef(attribute.name)), attribute.value);
  mlirOperationStateAddAttributes(state, 1, &named);
}

MlirOperation buildOp(Builder *b, OpSpec spec) {
  MlirOperationState state = mlirOperationStateGet(stringRef(spec.name), b->location);
  if (spec.operands.count)
    mlirOperationStateAddOperands(&state, spec.operands.count, spec.operands.items);
  if (spec.results.count)
    mlirOperationStateAddResults(&state, spec.results.count, spec.results.items);
  for (int i = 0; i < spec.attributes.count; i++)
    addAttribute(b, &state, spec.attributes.items[i]);
  if (b->mark)
    addAttribute(b, &state, (Attribute){b->mark, unitAttribute(b)});
  for (int i = 0; i < spec.regions; i++) {
    MlirRegion region = mlirRegionCreate();
    mlirOperationStateAddOwnedRegions(&state, 1, &region);
  }
  MlirOperation op = mlirOperationCreate(&state);
  mlirBlockInsertOwnedOperationBefore(b->block, b->before, op);
  return op;
}

MlirValue buildWith(Builder *b, const char *name, MlirType type, Values operands,
                    Attributes attributes) {
  OpSpec spec = {
      .name = name, .operands = operands, .results = TYPES(type), .attributes = attributes};
  return resultOf(buildOp(b, spec), 0);
}

MlirValue build(Builder *b, const char *name, MlirType type, Values operands) {
  return buildWith(b, name, type, operands, (Attributes){0});
}

MlirOperation buildOpLike(Builder *b, MlirOperation op, Types results, Values operands) {
  int count = (int)mlirOperationGetNumAttributes(op);
  Attribute *attributes = ARENA_NEW(b->arena, Attribute, count);
  for (int i = 0; i < count; i++) {
    MlirNamedAttribute named = mlirOperationGetAttribute(op, i);
    attributes[i] = (Attribute){mlirIdentifierStr(named.name).data, named.attribute};
  }
  return buildOp(b, (OpSpec){nameOf(op), operands, results, .attributes = {attributes, count}});
}

MlirValue buildLike(Builder *b, MlirOperation op, MlirType type, Values operands) {
  return resultOf(buildOpLike(b, op, TYPES(type), operands), 0);
}

Builder addBlock(const Builder *b, MlirOperation op, int region, Types arguments) {
  MlirBlock block = mlirBlockCreate(0, NULL, NULL);
  for (int i = 0; i < arguments.count; i++)
    mlirBlockAddArgument(block, arguments.items[i], b->location);
  mlirRegionAppendOwnedBlock(mlirOperationGetRegion(op, region), block);
  return builderAtEnd(b, block);
}

void replaceOp(MlirOperation op, Values results) {
  for (int i = 0; i < results.count; i++)
    mlirValueReplaceAllUsesOfWith(resultOf(op, i), results.items[i]);
  mlirOperationDestroy(op);
}

Loop beginFor(Builder *b, MlirValue begin, MlirValue end, MlirValue step, Values initial) {
  Loop loop;
  loop.op = buildOp(b, (OpSpec){.name = "scf.for",
                                .operands = joinValues(b, VALUES(begin, end, step), initial),
                                .results = typesOf(b, initial),
                                .regions = 1});
  loop.body = addBlock(b, loop.op, 0, typesOf(b, joinValues(b, VALUES(begin), initial)));
  loop.index = mlirBlockGetArgument(loop.body.block, 0);
  MlirValue *carried = ARENA_NEW(b->arena, MlirValue, initial.count);
  for (int i = 0; i < initial.count; i++)
    carried[i] = mlirBlockGetArgument(loop.body.block, i + 1);
  loop.carried = (Values){carried, initial.count};
  return loop;
}

Values endFor(Loop *loop, Values next) {
  yield(&loop->body, next);
  return resultsOf(&loop->body, loop->op);
}

Branch beginIf(Builder *b, MlirValue condition, Types results) {
  Branch branch;
  branch.op = buildOp(
      b,
      (OpSpec){.name = "scf.if", .operands = VALUES(condition), .results = results, .regions = 2});
  branch.then = addBlock(b, branch.op, 0, (Types){0});
  branch.otherwise = addBlock(b, branch.op, 1, (Types){0});
  return branch;
}

void yield(Builder *b, Values values) {
  buildOp(b, (OpSpec){.name = "scf.yield", .operands = values});
}

MlirType intType(const Builder *b, int bits) {
  return mlirIntegerTypeGet(b->context, (unsigned)bits);
}
MlirType indexType(const Builder *b) { return mlirIndexTypeGet(b->context); }
MlirType f32Type(const Builder *b) { return mlirF32TypeGet(b->context); }

MlirType vectorType(MlirType element, int64_t length) {
  return mlirVectorTypeGet(1, &length, element);
}

MlirType tileType(MlirType element, int64_t rows, int64_t columns) {
  return mlirVectorTypeGet(2, (int64_t[]){rows, columns}, element);
}

MlirType withElement(MlirType type, MlirType element) {
  enum { MAX_RANK = 16 };
  if (!mlirTypeIsAShaped(type))
    return element;
  int64_t shape[MAX_RANK];
  int rank = (int)minOf(mlirShapedTypeGetRank(type), MAX_RANK);
  for (int i = 0; i < rank; i++)
    shape[i] = mlirShapedTypeGetDimSize(type, i);
  return mlirTypeIsAVector(type)
             ? mlirVectorTypeGet(rank, shape, element)
             : mlirRankedTensorTypeGet(rank, shape, element, mlirAttributeGetNull());
}

MlirType parseType(const Builder *b, const char *text) {
  return mlirTypeParseGet(b->context, stringRef(text));
}

MlirAttribute unitAttribute(const Builder *b) { return mlirUnitAttrGet(b->context); }

MlirAttribute intAttribute(const Builder *b, int bits, int64_t value) {
  return mlirIntegerAttrGet(intType(b, bits), value);
}

MlirAttribute stringAttribute(const Builder *b, const char *text) {
  return mlirStringAttrGet(b->context, stringRef(text));
}

MlirAttribute i32Array(const Builder *b, int count, const int32_t *values) {
  return mlirDenseI32ArrayGet(b->context, count, values);
}

MlirAttribute i64Array(const Builder *b, int count, const int64_t *values) {
  return mlirDenseI64ArrayGet(b->context, count, values);
}

MlirAttribute parseAttribute(const Builder *b, const char *text) {
  return mlirAttributeParseGet(b->context, stringRef(text));
}

void setAttribute(MlirOperation op, const char *name, MlirAttribute value) {
  mlirOperationSetAttributeByName(op, stringRef(name), value);
}

MlirOperation stridedMetadata(Builder *b, MlirValue memref) {
  int count = 2 + 2 * rankOf(memref);
  MlirType *types = ARENA_NEW(b->arena, MlirType, count);
  types[0] = mlirMemRefTypeContiguousGet(elementTypeOf(memref), 0, NULL,
                                         mlirMemRefTypeGetMemorySpace(typeOf(memref)));
  for (int i = 1; i < count; i++)
    types[i] = indexType(b);
  return buildOp(b, (OpSpec){.name = "memref.extract_strided_metadata",
                             .operands = VALUES(memref),
                             .results = {types, count}});
}
