#include "Analysis/Streams.h"

#include "Analysis/FixedLayouts.h"
#include "Dialect/Product.h"
#include "Ir/Map.h"

static bool isFirstVisit(Map *seen, MlirValue value) {
  bool isFirst = !isPresent(lookUpValue(seen, value));
  mapValue(seen, value, value);
  return isFirst;
}

static bool isIndexOf(MlirOperation loop, MlirValue value) {
  return isSame(value, mlirBlockGetArgument(bodyOf(loop, 0), 0));
}

bool needsOnlyOperands(MlirOperation op) {
  bool transposes = false;
  return isElementwise(op) || isRearrangement(op, &transposes) || isOp(op, "vector.step") ||
         isOp(op, "memref.dim") || isOp(op, "attn.load_tile");
}

static bool canComputeAhead(Map *seen, MlirOperation kernel, MlirOperation loop, MlirValue value) {
  if (!isDefinedWithin(value, loop) || isIndexOf(loop, value) || !isFirstVisit(seen, value))
    return true;
  MlirOperation op = definingOp(value);
  if (!needsOnlyOperands(op) ||
      (isOp(op, "attn.load_tile") && isUsedIn(operandOf(op, 0), "attn.store_tile", kernel)))
    return false;
  for (int i = 0; i < operandCount(op); i++)
    if (!canComputeAhead(seen, kernel, loop, operandOf(op, i)))
      return false;
  return true;
}

bool canFetchAhead(Arena *arena, MlirOperation kernel, MlirOperation loop, MlirValue value) {
  Map seen = {.arena = arena};
  return canComputeAhead(&seen, kernel, loop, value);
}

bool canStream(Arena *arena, MlirOperation kernel, MlirOperation contract) {
  MlirOperation loop = mlirOperationGetParentOperation(contract);
  MlirValue rhs = readProduct(contract).rhsSource;
  return isOp(loop, "scf.for") && isDefinedWithin(rhs, loop) &&
         canFetchAhead(arena, kernel, loop, rhs);
}

static bool isFree(Map *seen, MlirValue value) {
  Layout layout;
  if (!isTile(value) || !isFirstVisit(seen, value))
    return true;
  if (findLayout(value, &layout))
    return false;
  MlirOperation op = definingOp(value);
  for (int i = 0; op.ptr && i < operandCount(op); i++)
    if (!isFree(seen, operandOf(op, i)))
      return false;
  return true;
}

bool hasFreeLayout(Arena *arena, MlirValue value) {
  Map seen = {.arena = arena};
  return isFree(&seen, value);
}

/// Depth first, among the ops of `block` that `passes` lets through.
static MlirOperation findLoad(Map *seen, MlirBlock block, MlirValue value,
                              bool (*passes)(MlirOperation)) {
  MlirOperation op = definingOp(value);
  if (definingBlock(value).ptr != block.ptr || !isFirstVisit(seen, value))
    return NO_OP;
  if (isOp(op, "attn.load_tile"))
    return op;
  MlirOperation load = NO_OP;
  for (int i = 0; passes(op) && i < operandCount(op) && !load.ptr; i++)
    load = findLoad(seen, block, operandOf(op, i), passes);
  return load;
}

MlirOperation findDataLoad(Arena *arena, MlirValue tile) {
  Map seen = {.arena = arena};
  MlirOperation load = findLoad(&seen, definingBlock(tile), tile, isElementwise);
  return load.ptr && isTile(resultOf(load, 0)) ? load : NO_OP;
}

static MlirOperation findTable(Arena *arena, MlirOperation load, bool *isAlongColumns) {
  Map seen = {.arena = arena};
  for (int i = 1; i < operandCount(load); i++) {
    MlirOperation found =
        findLoad(&seen, mlirOperationGetBlock(load), operandOf(load, i), needsOnlyOperands);
    *isAlongColumns = rowsOf(operandOf(load, i)) == 1 && columnsOf(operandOf(load, i)) > 1;
    int entries = (*isAlongColumns ? columnsOf : rowsOf)(resultOf(load, 0));
    if (found.ptr && columnsOf(resultOf(found, 0)) == 1 &&
        (!isTile(resultOf(found, 0)) || rowsOf(resultOf(found, 0)) == entries))
      return found;
  }
  *isAlongColumns = false;
  return NO_OP;
}

MlirOperation findIndexLoad(Arena *arena, MlirOperation load) {
  return findTable(arena, load, &(bool){false});
}

bool gathersColumns(Arena *arena, MlirOperation load) {
  bool isAlongColumns = false;
  findTable(arena, load, &isAlongColumns);
  return isAlongColumns;
}

Ops findRowLoads(Arena *arena, MlirOperation contract) {
  Ops loads = collectOps(arena, mlirOperationGetParentOperation(contract), isAccess);
  int count = 0;
  for (int i = 0; i < loads.count; i++) {
    MlirOperation op = loads.items[i];
    MlirValue row = readAccess(arena, op).tile;
    if (isOp(op, "attn.load_tile") &&
        mlirOperationGetBlock(op).ptr == mlirOperationGetBlock(contract).ptr &&
        mlirOperationIsBeforeInBlock(op, contract) && rowsOf(row) == 1 &&
        columnsOf(row) == columnsOf(resultOf(contract, 0)) &&
        mlirTypeIsAFloat(elementTypeOf(row)) && hasFreeLayout(arena, row))
      loads.items[count++] = op;
  }
  return (Ops){loads.items, count};
}

static bool isAmong(Ops ops, MlirOperation op) {
  for (int i = 0; i < ops.count; i++)
    if (ops.items[i].ptr == op.ptr)
      return true;
  return false;
}

Ops findElementLoads(Arena *arena, MlirOperation kernel, MlirOperation contract) {
  MlirOperation loop = mlirOperationGetParentOperation(contract);
  MlirValue result = resultOf(contract, 0);
  Ops loads = collectOps(arena, loop, isAccess), rows = findRowLoads(arena, contract);
  Ops operands = collectOps(arena, loop, isContraction);
  for (int i = 0; i < operands.count; i++)
    operands.items[i] = findDataLoad(arena, readProduct(operands.items[i]).rhsSource);
  int count = 0;
  for (int i = 0; i < loads.count; i++) {
    MlirOperation op = loads.items[i];
    MlirValue tile = readAccess(arena, op).tile;
    if (isOp(op, "attn.load_tile") && mlirOperationGetParentOperation(op).ptr == loop.ptr &&
        columnsOf(tile) == columnsOf(result) &&
        (rowsOf(tile) == 1 || rowsOf(tile) == rowsOf(result)) && !isAmong(rows, op) &&
        !isAmong(operands, op) && hasFreeLayout(arena, tile) &&
        canComputeAhead(&(Map){.arena = arena}, kernel, loop, tile))
      loads.items[count++] = op;
  }
  return (Ops){loads.items, count};
}

static bool areAlike(Map *alike, MlirOperation loop, MlirValue value, MlirOperation otherLoop,
                     MlirValue other) {
  if (!isDefinedWithin(value, loop) || !isDefinedWithin(other, otherLoop))
    return isSame(value, other);
  MlirOperation op = definingOp(value), otherOp = definingOp(other);
  if (!op.ptr || !otherOp.ptr)
    return isIndexOf(loop, value) && isIndexOf(otherLoop, other);
  if (isSame(lookUpValue(alike, value), other))
    return true;
  if (!haveSameNameAndAttributes(op, otherOp) || operandCount(op) != operandCount(otherOp) ||
      !mlirTypeEqual(typeOf(value), typeOf(other)) || !(needsOnlyOperands(op) || isSlice(op)) ||
      mlirOpResultGetResultNumber(value) != mlirOpResultGetResultNumber(other))
    return false;
  for (int i = 0; i < operandCount(op); i++)
    if (!areAlike(alike, loop, operandOf(op, i), otherLoop, operandOf(otherOp, i)))
      return false;
  mapValue(alike, value, other);
  return true;
}

bool computeAlike(Arena *arena, MlirOperation loop, MlirValue value, MlirOperation otherLoop,
                  MlirValue other) {
  Map alike = {.arena = arena};
  return areAlike(&alike, loop, value, otherLoop, other);
}
