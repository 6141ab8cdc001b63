#include "Transforms/Cpu/LiveRows.h"

#include "Dialect/Kernel.h"
#include "Dialect/Product.h"

#include <string.h>

bool mayHaveFewRows(const Builder *b) {
  MlirOperation kernel = enclosingOp(b->before, "scf.forall");
  return kernel.ptr && hasAttribute(kernel, FEW_ROWS_ATTRIBUTE);
}

MlirValue countRows(Builder *b, const Tiles *tiles, Values masks, int64_t rows) {
  int64_t lanes = powerOfTwoFactor(rows, tiles->cpu->lanes);
  MlirType type = vectorType(intType(b, 32), lanes);
  MlirValue none = constZero(b, type);
  Sweep sweep = beginSweep(b, rows, lanes, VALUES(none));
  Builder *body = &sweep.body;
  MlirValue holds =
      evaluateMasks(body, tiles, masks, (Chunk){sweep.index, constIndex(body, 0), lanes, true});
  MlirValue counts = addBy(body, numberLanes(body, sweep.index, lanes, intType(b, 32)), 1);
  counts = choose(body, holds, counts, sweep.carried.items[0]);
  MlirValue count =
      buildWith(b, "vector.reduction", intType(b, 32), endSweep(&sweep, VALUES(counts)),
                ATTRIBUTES({"kind", parseAttribute(b, "#vector.kind<maxsi>")}));
  return castInt(b, count, indexType(b));
}

static bool isStoreUnder(Arena *arena, MlirOperation op, MlirValue mask) {
  if (!isOp(op, "attn.store_tile"))
    return false;
  Values masks = readAccess(arena, op).masks;
  for (int i = 0; i < masks.count; i++)
    if (isSame(masks.items[i], mask))
      return true;
  return false;
}

bool masksStoredRows(Arena *arena, MlirValue tile) {
  if (rankOf(tile) != 2 || columnsOf(tile) != 1 || rowsOf(tile) <= ROW_GROUP ||
      rowsOf(tile) % ROW_GROUP != 0)
    return false;
  for (MlirOpOperand use = mlirValueGetFirstUse(tile); use.ptr; use = mlirOpOperandGetNextUse(use))
    if (isStoreUnder(arena, mlirOpOperandGetOwner(use), tile))
      return true;
  return false;
}

static bool mayTrap(MlirOperation op) {
  return isInDialect(op, "arith") && (strstr(nameOf(op), "divsi") || strstr(nameOf(op), "divui") ||
                                      isOp(op, "arith.remsi") || isOp(op, "arith.remui"));
}

/// Whether a row of the operand bears on that row of the op's results alone.
static bool staysInItsRow(MlirOperation op, int operand) {
  MlirValue source = operandOf(op, operand);
  bool transposes = false;
  if (isContraction(op)) {
    Product product = readProduct(op);
    return operand == 2 || (isSame(source, product.lhs) && !product.isLhsTransposed &&
                            !isSame(operandOf(op, 0), operandOf(op, 1)));
  }
  if (isOp(op, "vector.multi_reduction"))
    return rankOf(resultOf(op, 0)) == 1 && rankOf(operandOf(op, 0)) == 2 &&
           mlirDenseI64ArrayGetElement(attributeOf(op, "reduction_dims"), 0) == 1;
  if (isSlice(op))
    return rowsOf(resultOf(op, 0)) == rowsOf(source);
  return (isElementwise(op) && !mayTrap(op)) || (isRearrangement(op, &transposes) && !transposes);
}

typedef struct Demand {
  MlirValue mask;
  Map whole; ///< The tiles of which every row is needed.
} Demand;

static bool isWhole(const Demand *demand, MlirValue tile) {
  return rowsOf(tile) != rowsOf(demand->mask) || isPresent(lookUpValue(&demand->whole, tile));
}

/// Of what a loop or a branch passes on to its result at `place`.
static bool carriesWhole(const Demand *demand, MlirOperation carrier, int place) {
  return isWhole(demand, resultOf(carrier, place)) ||
         (isOp(carrier, "scf.for") &&
          isWhole(demand, mlirBlockGetArgument(bodyOf(carrier, 0), place + 1)));
}

static bool needsWhole(const Demand *demand, MlirOperation op, int operand) {
  if (isOp(op, "scf.for"))
    return carriesWhole(demand, op, operand - LOOP_BOUNDS);
  // What leaves the mask's own block has users that are not looked at.
  if (isOp(op, "scf.yield"))
    return mlirBlockEqual(mlirOperationGetBlock(op), definingBlock(demand->mask)) ||
           carriesWhole(demand, mlirOperationGetParentOperation(op), operand);
  if (isStoreUnder(demand->whole.arena, op, demand->mask))
    return operand > 0;
  // It may only guard a branch that changes nothing for the other rows.
  if (isOp(op, "attn.any"))
    return false;
  bool needs = !staysInItsRow(op, operand);
  for (int i = 0; i < resultCount(op); i++)
    needs |= isWhole(demand, resultOf(op, i));
  return needs;
}

static bool spreadDemand(Demand *demand, Ops ops) {
  bool grows = false;
  for (int i = ops.count - 1; i >= 0; i--)
    for (int operand = 0; operand < operandCount(ops.items[i]); operand++) {
      MlirValue tile = operandOf(ops.items[i], operand);
      if (isVector(tile) && !isWhole(demand, tile) && needsWhole(demand, ops.items[i], operand)) {
        mapValue(&demand->whole, tile, tile);
        grows = true;
      }
    }
  return grows;
}

void findLiveRows(Builder *b, Tiles *tiles, MlirValue mask, Ops later) {
  Demand demand = {mask, {.arena = b->arena}};
  while (spreadDemand(&demand, later)) {
  }
  MlirValue exact = countRows(b, tiles, VALUES(mask), rowsOf(mask));
  MlirValue count = mulBy(b, ceilDivBy(b, exact, ROW_GROUP), ROW_GROUP);
  if (mayHaveFewRows(b)) {
    MlirValue few = constIndex(b, FEW_ROWS);
    count = choose(b, cmpi(b, INT_LE, exact, few), few, count);
  }
  for (int i = 0; i < later.count; i++) {
    MlirOperation op = later.items[i];
    if (isStoreUnder(b->arena, op, mask))
      mapInsert(&tiles->liveRows, (Key){.pointer = op.ptr}, count.ptr);
    for (int r = 0; r < resultCount(op); r++) {
      bool isCarried = isLoopOrBranch(op);
      if (isCarried ? !carriesWhole(&demand, op, r) : !isWhole(&demand, resultOf(op, r)))
        mapValue(&tiles->liveRows, resultOf(op, r), count);
    }
  }
}
