#include "Transforms/Distribute/Arguments.h"

#include "Analysis/Indices.h"
#include "Dialect/BuildOps.h"
#include "mlir-c/AffineMap.h"

enum { GLOBAL_ADDRESS_SPACE = 1 };

static Argument *findOrAdd(Lowering *lowering, ArgumentKind kind, MlirValue source, int dimension) {
  Argument **link = &lowering->arguments;
  for (; *link; link = &(*link)->next)
    if ((*link)->kind == kind && isSame((*link)->source, source) && (*link)->dimension == dimension)
      return *link;
  Builder *b = &lowering->root->b;
  MlirType type = kind == POINTER ? pointerType(b, GLOBAL_ADDRESS_SPACE) : intType(b, 64);
  *link = ARENA_NEW(lowering->arena, Argument, 1);
  **link = (Argument){.kind = kind,
                      .source = source,
                      .dimension = dimension,
                      .value = mlirBlockAddArgument(lowering->entry, type, b->location)};
  return *link;
}

Argument *bufferOf(Lowering *lowering, MlirValue memref) {
  return findOrAdd(lowering, POINTER, memref, 0);
}

typedef enum BufferRole { INPUT, RESULT, WORKSPACE } BufferRole;

static BufferRole roleOfBuffer(const Lowering *lowering, MlirValue memref) {
  if (isUsedIn(memref, "memref.dealloc", enclosingOp(lowering->kernel->op, "builtin.module")))
    return WORKSPACE;
  return isUsedIn(memref, "attn.store_tile", lowering->kernel->op) ? RESULT : INPUT;
}

/// Orders buffers by role, and then as the function defines them.
static int64_t rankOfBuffer(const Lowering *lowering, MlirValue memref) {
  int64_t place = INT32_MAX;
  if (mlirValueIsABlockArgument(memref)) {
    place = mlirBlockArgumentGetArgNumber(memref);
  } else {
    FOR_EACH_OP(op, definingBlock(memref)) {
      if (op.ptr == definingOp(memref).ptr)
        break;
      place++;
    }
  }
  return ((int64_t)roleOfBuffer(lowering, memref) << 40) + place;
}

static bool readStrides(Arena *arena, MlirValue memref, int64_t **strides, int64_t *offset) {
  *strides = ARENA_NEW(arena, int64_t, rankOf(memref) + 1);
  return mlirLogicalResultIsSuccess(
      mlirMemRefTypeGetStridesAndOffset(typeOf(memref), *strides, offset));
}

void declareBuffers(Lowering *lowering) {
  Ops accesses = collectOps(lowering->arena, lowering->kernel->op, isAccess);
  MlirValue *memrefs = ARENA_NEW(lowering->arena, MlirValue, accesses.count);
  for (int i = 0; i < accesses.count; i++) {
    MlirValue memref = readAccess(lowering->arena, accesses.items[i]).memref;
    if (!isFromHost(lowering, memref))
      refuse(lowering, accesses.items[i], "must use a memref from outside the kernel");
    int place = i;
    for (; place > 0 && rankOfBuffer(lowering, memrefs[place - 1]) > rankOfBuffer(lowering, memref);
         place--)
      memrefs[place] = memrefs[place - 1];
    memrefs[place] = memref;
  }
  for (int i = 0; i < accesses.count; i++) {
    Argument *buffer = bufferOf(lowering, memrefs[i]);
    buffer->isWritten = isUsedIn(memrefs[i], "attn.store_tile", lowering->kernel->op);
  }
}

MlirValue sizeIn(Lowering *lowering, MlirValue memref, int dimension) {
  if (dimOf(memref, dimension) != DYNAMIC)
    return constI64(&lowering->root->b, dimOf(memref, dimension));
  return findOrAdd(lowering, SIZE, memref, dimension)->value;
}

MlirValue strideIn(Lowering *lowering, MlirValue memref, int dimension) {
  Builder *b = &lowering->root->b;
  int64_t *strides = NULL;
  int64_t offset = 0;
  readStrides(lowering->arena, memref, &strides, &offset);
  if (strides[dimension] != DYNAMIC)
    return constI64(b, strides[dimension]);
  if (dimension == rankOf(memref) - 1)
    return constI64(b, 1);
  MlirAttribute layout = mlirMemRefTypeGetLayout(typeOf(memref));
  if (!mlirAttributeIsAAffineMap(layout) ||
      !mlirAffineMapIsIdentity(mlirAffineMapAttrGetValue(layout)))
    return findOrAdd(lowering, STRIDE, memref, dimension)->value;
  MlirValue inner = strideIn(lowering, memref, dimension + 1);
  return muli(b, inner, sizeIn(lowering, memref, dimension + 1));
}

bool requireAtMost(Lowering *lowering, MlirValue value, int64_t limit) {
  int64_t known = 0;
  if (matchInteger(value, &known))
    return known >= 0 && known <= limit;
  for (Argument *argument = lowering->arguments; argument; argument = argument->next) {
    if (isSame(argument->value, value)) {
      argument->limit = argument->limit ? minOf(argument->limit, limit) : limit;
      return true;
    }
  }
  return false;
}

bool isFromHost(const Lowering *lowering, MlirValue value) {
  MlirOperation op = definingOp(value);
  if (isDefinedWithin(value, lowering->kernel->op))
    return false;
  return !isInDialect(op, "arith") || mlirTypeIsAShaped(typeOf(value));
}

static bool matchSize(MlirValue value, MlirValue *array, int64_t *dimension) {
  MlirOperation op = definingOp(value);
  if (!isOp(op, "memref.dim") || !matchInteger(operandOf(op, 1), dimension))
    return false;
  *array = operandOf(op, 0);
  return true;
}

MlirValue hostScalar(Lowering *lowering, MlirValue value) {
  Builder *b = &lowering->root->b;
  MlirType type = typeOf(value);
  MlirValue array;
  int64_t dimension = 0;
  if (matchSize(value, &array, &dimension) && dimension >= 0 && dimension < rankOf(array) &&
      isFromHost(lowering, array))
    return castInt(b, sizeIn(lowering, array, (int)dimension), type);
  if (!isFromHost(lowering, value) || mlirTypeIsAShaped(type) || isFp8(type))
    return NO_VALUE;
  MlirValue bits = findOrAdd(lowering, SCALAR, value, 0)->value;
  if (!mlirTypeIsAFloat(type))
    return castInt(b, bits, type);
  return bitcast(b, castInt(b, bits, intType(b, bitsOf(type))), type);
}

static MlirAttribute attributesOf(const Lowering *lowering, const Argument *argument) {
  const Builder *b = &lowering->root->b;
  if (argument->kind == POINTER)
    return parseAttribute(b, arenaFormat(b->arena, "{llvm.align = %d%s}",
                                         alignmentOf(lowering->chip, argument->source),
                                         argument->isWritten ? "" : ", llvm.readonly"));
  return mlirDictionaryAttrGet(b->context, 0, NULL);
}

void closeSignature(Lowering *lowering, MlirOperation kernel) {
  const Builder *b = &lowering->root->b;
  intptr_t count = mlirBlockGetNumArguments(lowering->entry);
  MlirType *types = ARENA_NEW(b->arena, MlirType, count);
  MlirAttribute *attributes = ARENA_NEW(b->arena, MlirAttribute, count);
  int64_t *limits = ARENA_NEW(b->arena, int64_t, count);
  bool isLimited = false;
  int index = 0;
  for (const Argument *argument = lowering->arguments; argument; argument = argument->next) {
    types[index] = typeOf(argument->value);
    limits[index] = argument->limit;
    isLimited |= argument->limit > 0;
    attributes[index++] = attributesOf(lowering, argument);
  }
  setAttribute(kernel, "function_type",
               mlirTypeAttrGet(mlirFunctionTypeGet(b->context, count, types, 0, NULL)));
  // On the kernel, since the conversion to LLVM drops unknown attributes of arguments.
  if (isLimited)
    setAttribute(kernel, "attn.limits", i64Array(b, (int)count, limits));
  setAttribute(kernel, "arg_attrs", mlirArrayAttrGet(b->context, count, attributes));
}

static MlirValue hostPointer(Builder *host, MlirValue memref) {
  int64_t *strides = NULL;
  int64_t offset = 0;
  readStrides(host->arena, memref, &strides, &offset);
  MlirValue address =
      build(host, "memref.extract_aligned_pointer_as_index", indexType(host), VALUES(memref));
  if (offset != 0) {
    MlirValue elements = resultOf(stridedMetadata(host, memref), 1);
    address = addi(host, address, mulBy(host, elements, bytesOf(elementTypeOf(memref))));
  }
  return build(host, "llvm.inttoptr", pointerType(host, GLOBAL_ADDRESS_SPACE),
               VALUES(castInt(host, address, intType(host, 64))));
}

static MlirValue hostValue(Builder *host, const Argument *argument) {
  MlirValue source = argument->source;
  if (argument->kind == SIZE)
    return buildSize(host, source, argument->dimension);
  if (argument->kind == STRIDE)
    return resultOf(stridedMetadata(host, source), 2 + rankOf(source) + argument->dimension);
  if (mlirTypeIsAFloat(typeOf(source)))
    return bitcast(host, source, intType(host, bitsOf(typeOf(source))));
  return source;
}

Values hostArguments(const Lowering *lowering, Builder *host) {
  Values values = NO_VALUES;
  for (const Argument *argument = lowering->arguments; argument; argument = argument->next) {
    MlirValue value = argument->kind == POINTER
                          ? hostPointer(host, argument->source)
                          : castInt(host, hostValue(host, argument), intType(host, 64));
    values = joinValues(host, values, VALUES(value));
  }
  return values;
}
