#include "Driver/HostCalls.h"

#include "Dialect/Problem.h"
#include "Ir/Arithmetic.h"
#include "Ir/Outline.h"
#include "Ir/TensorTypes.h"

#include <string.h>

void loadHostCallDialects(MlirContext context) {
  static const char *const dialects[] = {"arith", "bufferization", "func", "llvm", "memref"};
  for (int i = 0; i < COUNT_OF(dialects); i++)
    mlirContextGetOrLoadDialect(context, stringRef(dialects[i]));
}

MlirOperation buildCall(Builder *b, const char *callee, Values arguments, Types results) {
  MlirAttribute symbol = mlirFlatSymbolRefAttrGet(b->context, stringRef(callee));
  return buildOp(b, (OpSpec){"func.call", arguments, results, ATTRIBUTES({"callee", symbol}), 0});
}

/// Declarations are kept at the start of the module.
static const char *declare(Builder *b, const char *prefix, Types arguments, Types results) {
  MlirOperation module = enclosingOp(mlirBlockGetParentOperation(b->block), "builtin.module");
  MlirType type = mlirFunctionTypeGet(b->context, arguments.count, arguments.items, results.count,
                                      results.items);
  int number = 0;
  MlirOperation op = mlirBlockGetFirstOperation(bodyOf(module, 0));
  for (; isOp(op, "func.func") && hasAttribute(op, "attn.service");
       op = mlirOperationGetNextInBlock(op), number++) {
    const char *name = mlirStringAttrGetValue(attributeOf(op, "sym_name")).data;
    if (mlirTypeEqual(functionTypeOf(op), type) && !strncmp(name, prefix, strlen(prefix)))
      return name;
  }
  const char *name = arenaFormat(b->arena, "%s%d", prefix, number);
  Builder top = builderBefore(b->arena, op);
  MlirOperation declaration = buildFunction(&top, name, arguments, results);
  setAttribute(declaration, "sym_visibility", stringAttribute(b, "private"));
  setAttribute(declaration, "llvm.emit_c_interface", unitAttribute(b));
  setAttribute(declaration, "attn.service", unitAttribute(b));
  return name;
}

MlirOperation callLibrary(Builder *b, const char *prefix, Values arguments, Types results) {
  return buildCall(b, declare(b, prefix, typesOf(b, arguments), results), arguments, results);
}

/// The memref that holds a tensor or a scalar.
static MlirType bufferType(MlirType type) {
  if (mlirTypeIsAMemRef(type))
    return type;
  int64_t shape[ATTN_MAX_RANK];
  int rank = mlirTypeIsAShaped(type) ? (int)minOf(mlirShapedTypeGetRank(type), ATTN_MAX_RANK) : 0;
  for (int d = 0; d < rank; d++)
    shape[d] = mlirShapedTypeGetDimSize(type, d);
  return mlirMemRefTypeContiguousGet(elementOf(type), rank, shape, mlirAttributeGetNull());
}

static MlirValue toBuffer(Builder *b, MlirValue value) {
  MlirType type = bufferType(typeOf(value));
  if (mlirTypeIsAMemRef(typeOf(value)))
    return value;
  if (mlirTypeIsARankedTensor(typeOf(value)))
    return buildWith(b, "bufferization.to_buffer", type, VALUES(value),
                     ATTRIBUTES({"read_only", unitAttribute(b)}));
  MlirValue cell = buildWith(b, "memref.alloca", type, NO_VALUES,
                             ATTRIBUTES({"operandSegmentSizes", I32_ARRAY(b, 0, 0)}));
  buildOp(b, (OpSpec){.name = "memref.store", .operands = VALUES(value, cell)});
  return cell;
}

/// A type that is no tensor's was refused when its function's interface was read.
static TensorType describeType(MlirType type) {
  TensorType described = {0};
  AttnError unused;
  readTensorType(type, &described, &unused);
  return described;
}

static void put(Builder *b, MlirValue value) {
  MlirValue buffer = toBuffer(b, value);
  MlirType unrankedType = mlirUnrankedMemRefTypeGet(elementTypeOf(buffer),
                                                    mlirMemRefTypeGetMemorySpace(typeOf(buffer)));
  MlirValue unranked = build(b, "memref.cast", unrankedType, VALUES(buffer));
  MlirValue element = constI64(b, describeType(typeOf(value)).element);
  callLibrary(b, HOST_PUT, VALUES(unranked, element), (Types){0});
}

static MlirValue get(Builder *b, int index, MlirType type) {
  TensorType described = describeType(type);
  MlirValue position = constI64(b, index);
  MlirValue offset =
      constI64(b, described.isStrided && described.offset != ANY_SIZE ? described.offset : 0);
  MlirValue buffer =
      resultOf(callLibrary(b, HOST_GET, VALUES(position, offset), TYPES(bufferType(type))), 0);
  if (mlirTypeIsAMemRef(type))
    return buffer;
  if (mlirTypeIsARankedTensor(type))
    return buildWith(b, "bufferization.to_tensor", type, VALUES(buffer),
                     ATTRIBUTES({"restrict", unitAttribute(b)}));
  return build(b, "memref.load", type, VALUES(buffer));
}

static Values getAll(Builder *b, Types types) {
  MlirValue *values = ARENA_NEW(b->arena, MlirValue, types.count);
  for (int i = 0; i < types.count; i++)
    values[i] = get(b, i, types.items[i]);
  return (Values){values, types.count};
}

Values buildHostCall(Builder *b, int piece, Values arguments, Types results) {
  for (int i = 0; i < arguments.count; i++)
    put(b, arguments.items[i]);
  callLibrary(b, HOST_CALL, VALUES(constI64(b, piece)), (Types){0});
  return getAll(b, results);
}

static Types listTypes(Arena *arena, MlirType function, intptr_t count,
                       MlirType (*typeAt)(MlirType, intptr_t)) {
  MlirType *types = ARENA_NEW(arena, MlirType, count);
  for (intptr_t i = 0; i < count; i++)
    types[i] = typeAt(function, i);
  return (Types){types, (int)count};
}

void buildEntryPoint(Arena *arena, MlirOperation function, const char *name) {
  MlirType type = functionTypeOf(function);
  Types argumentTypes =
      listTypes(arena, type, mlirFunctionTypeGetNumInputs(type), mlirFunctionTypeGetInput);
  Types resultTypes =
      listTypes(arena, type, mlirFunctionTypeGetNumResults(type), mlirFunctionTypeGetResult);
  Builder top = builderBefore(arena, function);
  MlirOperation entry = buildFunction(&top, name, (Types){0}, (Types){0});
  Builder body = addBlock(&top, entry, 0, (Types){0});

  // The user's name might be that of a C function which the code calls, such as `expf`.
  const char *callee = arenaFormat(arena, "%s.body", name);
  mlirSymbolTableReplaceAllSymbolUses(mlirStringAttrGetValue(attributeOf(function, "sym_name")),
                                      stringRef(callee), mlirOperationGetParentOperation(function));
  setAttribute(function, "sym_name", stringAttribute(&top, callee));

  Values arguments = getAll(&body, argumentTypes);
  MlirOperation call = buildCall(&body, callee, arguments, resultTypes);
  buildHostCall(&body, HOST_RETURN, resultsOf(&body, call), (Types){0});
  buildOp(&body, (OpSpec){.name = "func.return"});
}
