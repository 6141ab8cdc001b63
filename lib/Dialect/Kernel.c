#include "Dialect/Kernel.h"

#include "Ir/Map.h"

bool isKernel(MlirOperation op) {
  return isOp(op, "scf.forall") && hasAttribute(op, KERNEL_ATTRIBUTE);
}

bool isElementwise(MlirOperation op) {
  return isInDialect(op, "arith") || isInDialect(op, "math") || isOp(op, "vector.fma");
}

static bool isRowOrColumn(MlirValue value) {
  return rankOf(value) <= 2 && (rowsOf(value) == 1 || columnsOf(value) == 1);
}

bool isRearrangement(MlirOperation op, bool *transposes) {
  if (!isInDialect(op, "vector") || operandCount(op) != 1 || resultCount(op) != 1)
    return false;
  MlirValue source = operandOf(op, 0), result = resultOf(op, 0);
  if (isOp(op, "vector.broadcast")) {
    *transposes = rankOf(source) == 1 && rankOf(result) == 2;
    return true;
  }
  if (isOp(op, "vector.transpose")) {
    *transposes = mlirDenseI64ArrayGetElement(attributeOf(op, "permutation"), 0) == 1;
    return true;
  }
  *transposes = rowsOf(source) != rowsOf(result);
  return isOp(op, "vector.shape_cast") && isRowOrColumn(source) && isRowOrColumn(result);
}

bool isSlice(MlirOperation op) { return isOp(op, "vector.extract_strided_slice"); }

int sliceOffset(MlirOperation slice, int dimension) {
  MlirAttribute offsets = attributeOf(slice, "offsets");
  if (dimension >= mlirArrayAttrGetNumElements(offsets))
    return 0;
  return (int)mlirIntegerAttrGetValueInt(mlirArrayAttrGetElement(offsets, dimension));
}

bool hasCombiningKind(MlirOperation op, const char *kind) {
  Arena arena = {0};
  Builder b = builderBefore(&arena, op);
  MlirAttribute wanted = parseAttribute(&b, arenaFormat(&arena, "#vector.kind<%s>", kind));
  arenaFree(&arena);
  return mlirAttributeEqual(attributeOf(op, "kind"), wanted);
}

bool isZero(MlirValue value) {
  double number = 1;
  return matchFloat(value, &number) && number == 0;
}

bool isIntegerZero(MlirValue value) {
  int64_t number = 1;
  return matchInteger(value, &number) && number == 0;
}

int intAttributeOf(MlirOperation op, const char *name) {
  MlirAttribute attribute = attributeOf(op, name);
  return attribute.ptr && mlirAttributeIsAInteger(attribute)
             ? (int)mlirIntegerAttrGetValueInt(attribute)
             : 0;
}

static MlirValue yielded(MlirOperation op, int region, int index) {
  return operandOf(mlirBlockGetTerminator(bodyOf(op, region)), index);
}

Values incomingValues(Arena *arena, MlirValue value) {
  MlirOperation op = definingOp(value);
  int index = op.ptr ? (int)mlirOpResultGetResultNumber(value)
                     : (int)mlirBlockArgumentGetArgNumber(value) - 1;
  if (!op.ptr)
    op = mlirBlockGetParentOperation(definingBlock(value));
  bool isLoop = isOp(op, "scf.for");
  if ((!isLoop && !isOp(op, "scf.if")) || index < 0)
    return NO_VALUES;
  MlirValue *values = ARENA_NEW(arena, MlirValue, 2);
  values[0] = yielded(op, 0, index);
  values[1] = isLoop ? operandOf(op, LOOP_BOUNDS + index) : yielded(op, 1, index);
  return (Values){values, 2};
}

bool isDefinedWithin(MlirValue value, MlirOperation op) {
  return isWithin(mlirBlockGetParentOperation(definingBlock(value)), op);
}

static bool controlDiffers(Map *seen, MlirOperation op);

/// Scalars are the same for a whole workgroup, but for what `attn.any` says of several rows.
static bool differsByWave(Map *seen, MlirValue value) {
  if (isPresent(lookUpValue(seen, value)))
    return false;
  mapValue(seen, value, value);
  MlirOperation op = definingOp(value);
  if (isOp(op, "attn.any"))
    return rowsOf(operandOf(op, 0)) > 1;
  MlirOperation owner = op.ptr ? op : mlirBlockGetParentOperation(definingBlock(value));
  Values sources = incomingValues(seen->arena, value);
  if ((isOp(owner, "scf.for") || isOp(owner, "scf.if")) && controlDiffers(seen, owner))
    return true;
  for (int i = 0; i < sources.count; i++)
    if (differsByWave(seen, sources.items[i]))
      return true;
  for (int i = 0; op.ptr && sources.count == 0 && i < operandCount(op); i++)
    if (!mlirTypeIsAShaped(typeOf(operandOf(op, i))) && differsByWave(seen, operandOf(op, i)))
      return true;
  return false;
}

static bool controlDiffers(Map *seen, MlirOperation op) {
  for (int i = 0; i < (isOp(op, "scf.for") ? LOOP_BOUNDS : 1); i++)
    if (differsByWave(seen, operandOf(op, i)))
      return true;
  return false;
}

bool isDivergent(Arena *arena, MlirOperation op) {
  Map seen = {.arena = arena};
  return isLoopOrBranch(op) && controlDiffers(&seen, op);
}

bool isAccess(MlirOperation op) {
  return isOp(op, "attn.load_tile") || isOp(op, "attn.store_tile");
}

Access readAccess(Arena *arena, MlirOperation op) {
  bool isStore = isOp(op, "attn.store_tile");
  Builder b = builderBefore(arena, op);
  const MlirValue *operands = operandsOf(&b, op).items + isStore;
  int rank = rankOf(operands[0]);
  return (Access){.op = op,
                  .tile = isStore ? operandOf(op, 0) : resultOf(op, 0),
                  .memref = operands[0],
                  .indices = {operands + 1, rank},
                  .masks = {operands + 1 + rank, operandCount(op) - isStore - 1 - rank},
                  .elementBytes = bytesOf(elementTypeOf(operands[0]))};
}

bool isUsedIn(MlirValue memref, const char *name, MlirOperation kernel) {
  for (MlirOpOperand use = mlirValueGetFirstUse(memref); use.ptr;
       use = mlirOpOperandGetNextUse(use))
    if (isOp(mlirOpOperandGetOwner(use), name) && isWithin(mlirOpOperandGetOwner(use), kernel))
      return true;
  return false;
}

bool hasMixedAccesses(MlirValue memref, MlirOperation kernel) {
  MlirOperation last = NO_OP;
  for (MlirOpOperand use = mlirValueGetFirstUse(memref); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation op = mlirOpOperandGetOwner(use);
    if (!isAccess(op) || !isWithin(op, kernel))
      continue;
    if (last.ptr && (!isOp(op, nameOf(last)) || atomicOf(op) != atomicOf(last)))
      return true;
    last = op;
  }
  return false;
}
