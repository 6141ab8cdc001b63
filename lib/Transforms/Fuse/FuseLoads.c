// A load of an op's result becomes loads of its operands, and its arithmetic on the tiles.
#include "Transforms/Fuse/Fusion.h"

/// More would come only from ops that each read the one before in several places.
enum { MOST_ACCESSES = 128 };

typedef struct Accesses {
  MlirOperation items[MOST_ACCESSES];
  int count;
} Accesses;

/// Returns false if there are too many.
static bool findAccesses(MlirValue array, Accesses *accesses) {
  for (MlirOpOperand use = mlirValueGetFirstUse(array); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (isOp(user, "bufferization.to_buffer") && hasAttribute(user, "read_only") &&
        !findAccesses(resultOf(user, 0), accesses))
      return false;
    if (!isAccess(user) || !kernelAround(user).ptr)
      continue;
    if (accesses->count == MOST_ACCESSES)
      return false;
    accesses->items[accesses->count++] = user;
  }
  return true;
}

static bool isSameLoad(MlirOperation a, MlirOperation b) {
  if (!isOp(a, "attn.load_tile") || !haveSameNameAndAttributes(a, b) ||
      operandCount(a) != operandCount(b) ||
      !mlirTypeEqual(typeOf(resultOf(a, 0)), typeOf(resultOf(b, 0))) ||
      !mlirBlockEqual(mlirOperationGetBlock(a), mlirOperationGetBlock(b)))
    return false;
  for (int i = 0; i < operandCount(a); i++)
    if (!isSame(operandOf(a, i), operandOf(b, i)))
      return false;
  return true;
}

/// Without this, each op that reads a tensor twice would double the work behind it.
static void mergeSameLoads(Accesses *loads) {
  for (int i = 0; i < loads->count; i++)
    for (int j = loads->count - 1; j > i; j--) {
      MlirOperation first = loads->items[i], second = loads->items[j];
      if (!isSameLoad(first, second))
        continue;
      bool isInOrder = mlirOperationIsBeforeInBlock(first, second);
      loads->items[i] = isInOrder ? first : second;
      replaceOp(isInOrder ? second : first, VALUES(resultOf(loads->items[i], 0)));
      loads->items[j] = loads->items[--loads->count];
    }
}

static bool reachesRightOperand(Arena *arena, MlirValue tile) {
  typedef struct Pending {
    MlirValue value;
    struct Pending *next;
  } Pending;
  Map seen = {.arena = arena};
  for (Pending *pending = &(Pending){tile, NULL}; pending; pending = pending->next)
    for (MlirOpOperand use = mlirValueGetFirstUse(pending->value); use.ptr;
         use = mlirOpOperandGetNextUse(use)) {
      MlirOperation user = mlirOpOperandGetOwner(use);
      bool transposes = false;
      if (isContraction(user) && mlirOpOperandGetOperandNumber(use) == 1)
        return true;
      if ((!isElementwise(user) && !isSlice(user) && !isRearrangement(user, &transposes)) ||
          isPresent(lookUpValue(&seen, resultOf(user, 0))))
        continue;
      mapValue(&seen, resultOf(user, 0), tile);
      Pending *later = ARENA_NEW(arena, Pending, 1);
      *later = (Pending){resultOf(user, 0), pending->next};
      pending->next = later;
    }
  return false;
}

// The loads come later than the op, and a tensor that is a memref's contents may not last so long

/// From an op to the last kernel that loads its result. `to` is null if that is in another block.
typedef struct Delay {
  MlirOperation from, to;
} Delay;

static Delay delayOf(MlirOperation op, const Accesses *accesses) {
  Delay delay = {op, op};
  for (int i = 0; delay.to.ptr && i < accesses->count; i++) {
    MlirOperation kernel = ancestorIn(mlirOperationGetBlock(op), accesses->items[i]);
    if (!kernel.ptr || mlirOperationIsBeforeInBlock(delay.to, kernel))
      delay.to = kernel;
  }
  return delay;
}

static bool runsDuring(Delay delay, MlirOperation op) {
  MlirOperation own = ancestorIn(mlirOperationGetBlock(delay.from), op);
  return !delay.to.ptr || (own.ptr && !mlirOperationIsBeforeInBlock(own, delay.from) &&
                           !mlirOperationIsBeforeInBlock(delay.to, own));
}

static bool mayChange(Arena *arena, MlirValue memref, Delay delay) {
  for (MlirOpOperand use = mlirValueGetFirstUse(memref); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    Pointwise view;
    bool onlyReads = isOp(user, "bufferization.to_tensor") || isOp(user, "attn.load_tile") ||
                     isOp(user, "memref.load") || isOp(user, "memref.dim");
    if (!onlyReads && (readPointwise(arena, user, &view) ? mayChange(arena, view.result, delay)
                                                         : runsDuring(delay, user)))
      return true;
  }
  return false;
}

static bool lasts(Arena *arena, MlirValue tensor, Delay delay) {
  for (Pointwise view; readPointwise(arena, definingOp(tensor), &view) && view.isView;)
    tensor = view.reads[0].array;
  return !isDefinedBy(tensor, "bufferization.to_tensor") ||
         !mayChange(arena, underViews(arena, operandOf(definingOp(tensor), 0)), delay);
}

static bool inputsLast(Arena *arena, const Pointwise *p, Delay delay) {
  for (int i = 0; i < p->readCount; i++)
    if (!lasts(arena, p->reads[i].array, delay))
      return false;
  FOR_EACH_OP(op, p->body) {
    if (isOp(op, "tensor.extract") && !lasts(arena, operandOf(op, 0), delay))
      return false;
  }
  return true;
}

// Rewriting the accesses

static void redirect(Fusion *fusion, const Pointwise *view, MlirOperation op) {
  Builder b = builderBefore(fusion->arena, op);
  Access access = readAccess(fusion->arena, op);
  const ArrayRead *read = &view->reads[0];
  Values places = evaluateIndices(&b, view, read->indices, rankOf(read->array), access.indices);
  MlirValue stored = resultCount(op) ? NO_VALUE : access.tile;
  Values operands = joinValues(&b, VALUES(stored, bufferOfInput(fusion, read->array)),
                               joinValues(&b, places, access.masks));
  mlirOperationSetOperands(op, operands.count, operands.items);
}

static void recompute(Fusion *fusion, const Pointwise *p, MlirOperation load) {
  Builder b = builderBefore(fusion->arena, load);
  Access access = readAccess(fusion->arena, load);
  MlirValue tile =
      computeElements(fusion, &b, p, (Elements){access.indices, .masks = access.masks}, NULL);
  for (int i = 0; i < access.masks.count; i++)
    tile = zeroUnless(&b, access.masks.items[i], tile);
  replaceOp(load, VALUES(broadcastTo(&b, tile, typeOf(access.tile))));
}

void fuseIntoLoads(Fusion *fusion, MlirOperation op) {
  Accesses accesses = {0};
  Pointwise p;
  if (resultCount(op) != 1 || !findAccesses(resultOf(op, 0), &accesses) || accesses.count == 0 ||
      !readFusable(fusion->arena, op, &p))
    return;
  // Each tile of rows would repeat the work on k or v, which could no longer be copied straight.
  bool isTensor = mlirTypeIsATensor(typeOf(p.result));
  for (int i = 0; isTensor && i < accesses.count; i++)
    if (resultCount(accesses.items[i]) == 0 ||
        (!p.isView && reachesRightOperand(fusion->arena, resultOf(accesses.items[i], 0))))
      return;
  if (isTensor && !inputsLast(fusion->arena, &p, delayOf(op, &accesses)))
    return;
  if (isTensor)
    mergeSameLoads(&accesses);
  for (int i = 0; i < accesses.count; i++)
    (p.isView ? redirect : recompute)(fusion, &p, accesses.items[i]);
}
