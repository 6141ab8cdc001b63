// A stored tile is taken on through the ops that use it, and stored where they end.
#include "Dialect/Strides.h"
#include "Transforms/Buffers.h"
#include "Transforms/Fuse/Fusion.h"

/// The kernels' tensor, or one that is made from it.
typedef struct Stage {
  MlirValue tensor;
  Pointwise op;                          ///< Zeroed in the first.
  const ArrayRead *read;                 ///< Of an earlier stage.
  MlirAffineExpr indices[ATTN_MAX_RANK]; ///< From those of that stage.
  const struct Stage *frame;             ///< The first stage whose indices it shares.
  MlirValue buffer;                      ///< Null if only later stages need it.
  Elements elements;                     ///< For the store that is being rewritten.
  struct Stage *next;
} Stage;

typedef struct Epilogue {
  Fusion *fusion;
  MlirValue buffer;
  Ops stores;
  MlirOperation kernel; ///< The first that stores.
  Stage first, *last;
  Map stages; ///< By tensor.
  Map users;  ///< The ops in the kernel's block that use a stage.
  int usersLeft;
} Epilogue;

static Stage *stageOf(const Epilogue *e, MlirValue tensor) {
  return (Stage *)mapFind(&e->stages, (Key){.pointer = tensor.ptr});
}

/// Kernels before `tensor` must be all that writes the buffer.
static bool findStores(Epilogue *e, MlirOperation tensor) {
  int count = 0;
  for (MlirOpOperand use = mlirValueGetFirstUse(e->buffer); use.ptr;
       use = mlirOpOperandGetNextUse(use))
    count++;
  e->stores.items = ARENA_NEW(e->fusion->arena, MlirOperation, count);
  for (MlirOpOperand use = mlirValueGetFirstUse(e->buffer); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation user = mlirOpOperandGetOwner(use), kernel = kernelAround(user);
    if (user.ptr == tensor.ptr || isOp(user, "memref.dim") || isOp(user, "attn.load_tile"))
      continue;
    if (!isOp(user, "attn.store_tile") || atomicOf(user) != NOT_ATOMIC || !kernel.ptr ||
        !mlirBlockEqual(mlirOperationGetBlock(kernel), mlirOperationGetBlock(tensor)) ||
        !mlirOperationIsBeforeInBlock(kernel, tensor))
      return false;
    e->stores.items[e->stores.count++] = user;
    if (!e->kernel.ptr || mlirOperationIsBeforeInBlock(kernel, e->kernel))
      e->kernel = kernel;
  }
  return e->stores.count > 0;
}

// Other operands, such as a gate, must be ready before the kernel

static bool isMovable(MlirOperation op) {
  static const char *const dialects[] = {"arith", "math", "tensor", "linalg", "tosa"};
  for (int i = 0; i < operandCount(op); i++)
    if (mlirTypeIsAMemRef(typeOf(operandOf(op, i))))
      return isOp(op, "memref.dim");
  for (int i = 0; i < COUNT_OF(dialects); i++)
    if (isInDialect(op, dialects[i]))
      return true;
  return isOp(op, "affine.apply") || isOp(op, "affine.min") || isOp(op, "affine.max");
}

/// Notes the ops that give `op` its values, but for the stages that `stage` reads.
static bool noteInputs(const Epilogue *e, MlirOperation op, const Pointwise *stage, Map *needed) {
  Ops users = collectOps(needed->arena, op, isAnyOp);
  for (int u = 0; u < users.count; u++) {
    MlirOperation user = users.items[u];
    bool mayTakeStage = stage && user.ptr == op.ptr;
    for (int i = 0; stage && i < stage->readCount; i++)
      mayTakeStage |= definingOp(stage->reads[i].element).ptr == user.ptr;
    if (!isMovable(user))
      return false;
    for (int i = 0; i < operandCount(user); i++) {
      MlirOperation source = definingOp(operandOf(user, i));
      if (source.ptr && !(mayTakeStage && stageOf(e, operandOf(user, i))))
        mapInsert(needed, (Key){.pointer = source.ptr}, source.ptr);
    }
  }
  return true;
}

static bool hoistInputs(const Epilogue *e, const Pointwise *stage) {
  Arena arena = {0};
  Map needed = {.arena = &arena};
  int count = 0;
  for (MlirOperation op = e->kernel; op.ptr != stage->op.ptr; op = mlirOperationGetNextInBlock(op))
    count++;
  MlirOperation *between = ARENA_NEW(&arena, MlirOperation, count);
  for (int i = 0; i < count; i++)
    between[i] = i ? mlirOperationGetNextInBlock(between[i - 1]) : e->kernel;
  bool isPossible = noteInputs(e, stage->op, stage, &needed);
  for (int i = count - 1; isPossible && i >= 0; i--)
    if (mapFind(&needed, (Key){.pointer = between[i].ptr}))
      isPossible = noteInputs(e, between[i], NULL, &needed);
  for (int i = 0; isPossible && i < count; i++)
    if (mapFind(&needed, (Key){.pointer = between[i].ptr}))
      mlirOperationMoveBefore(between[i], e->kernel);
  arenaFree(&arena);
  return isPossible;
}

// Finding the stages

static void addStage(Epilogue *e, Stage *stage) {
  if (e->last)
    e->last->next = stage;
  e->last = stage;
  mapInsert(&e->stages, (Key){.pointer = stage->tensor.ptr}, stage);
  for (MlirOpOperand use = mlirValueGetFirstUse(stage->tensor); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation user = ancestorIn(mlirOperationGetBlock(e->kernel), mlirOpOperandGetOwner(use));
    if (user.ptr && !mapFind(&e->users, (Key){.pointer = user.ptr})) {
      mapInsert(&e->users, (Key){.pointer = user.ptr}, user.ptr);
      e->usersLeft++;
    }
  }
}

static bool readsSameElement(const Epilogue *e, const ArrayRead *x, const ArrayRead *y) {
  bool isSamePlace = stageOf(e, x->array)->frame == stageOf(e, y->array)->frame;
  for (int d = 0; isSamePlace && d < rankOf(x->array); d++)
    isSamePlace = dimOf(x->array, d) == 1 || mlirAffineExprEqual(x->indices[d], y->indices[d]);
  return isSamePlace;
}

static bool keepsIndices(const Stage *stage) {
  bool keeps = rankOf(stage->tensor) == rankOf(stage->read->array) && !isArraySlice(stage->op.op);
  for (int d = 0; keeps && d < rankOf(stage->tensor); d++)
    keeps = (dimOf(stage->tensor, d) == 1 && dimOf(stage->read->array, d) == 1) ||
            (mlirAffineExprIsADim(stage->indices[d]) &&
             mlirAffineDimExprGetPosition(stage->indices[d]) == d);
  return keeps;
}

static bool readStage(const Epilogue *e, MlirOperation op, Stage *stage) {
  if (!readFusable(e->fusion->arena, op, &stage->op))
    return false;
  stage->tensor = stage->op.result;
  for (int i = 0; i < stage->op.readCount; i++) {
    const ArrayRead *read = &stage->op.reads[i];
    if (!stageOf(e, read->array))
      continue;
    if (stage->read && !readsSameElement(e, stage->read, read))
      return false;
    stage->read = read;
  }
  if (!stage->read || !invertRead(&stage->op, stage->read, stage->indices))
    return false;
  stage->frame = keepsIndices(stage) ? stageOf(e, stage->read->array)->frame : stage;
  return hoistInputs(e, &stage->op);
}

static void findStages(Epilogue *e, MlirOperation tensor) {
  e->first = (Stage){.tensor = resultOf(tensor, 0), .frame = &e->first};
  addStage(e, &e->first);
  for (MlirOperation op = tensor; e->usersLeft > 0; op = mlirOperationGetNextInBlock(op)) {
    if (!mapFind(&e->users, (Key){.pointer = op.ptr}))
      continue;
    e->usersLeft--;
    Stage *stage = ARENA_NEW(e->fusion->arena, Stage, 1);
    if (readStage(e, op, stage))
      addStage(e, stage);
  }
}

// Where they go

/// How many uses are not by a stage, and one of them.
static int countOtherUses(const Epilogue *e, MlirValue value, MlirOperation *user) {
  int count = 0;
  for (MlirOpOperand use = mlirValueGetFirstUse(value); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation own = ancestorIn(mlirOperationGetBlock(e->kernel), mlirOpOperandGetOwner(use));
    if (own.ptr && resultCount(own) == 1 && stageOf(e, resultOf(own, 0)))
      continue;
    *user = mlirOpOperandGetOwner(use);
    count++;
  }
  return count;
}

/// An argument that nothing else can read may as well be written early.
static bool copiesToArgument(const Epilogue *e, MlirOperation op) {
  if (!isOp(op, "bufferization.materialize_in_destination") || !hasAttribute(op, "restrict") ||
      !mlirBlockEqual(mlirOperationGetBlock(op), mlirOperationGetBlock(e->kernel)))
    return false;
  MlirValue memref = operandOf(op, 1);
  return mlirValueIsABlockArgument(memref) && mlirTypeIsAMemRef(typeOf(memref)) &&
         hasUnitInnerStride(memref) && !mlirOpOperandGetNextUse(mlirValueGetFirstUse(memref)).ptr;
}

static void chooseBuffer(Epilogue *e, Stage *stage) {
  MlirOperation user = NO_OP;
  int uses = countOtherUses(e, stage->tensor, &user);
  if (uses == 1 && copiesToArgument(e, user)) {
    stage->buffer = operandOf(user, 1);
    mlirOperationDestroy(user);
    return;
  }
  if (uses == 0 || stage == &e->first) {
    stage->buffer = uses ? e->buffer : NO_VALUE;
    return;
  }
  Builder host = builderBefore(e->fusion->arena, e->kernel);
  Values sizes = NO_VALUES;
  for (int d = 0; d < rankOf(stage->tensor); d++)
    if (dimOf(stage->tensor, d) == DYNAMIC)
      sizes = joinValues(&host, sizes, VALUES(buildExtent(&host, (Extent){stage->tensor, d})));
  stage->buffer = allocateLike(&host, typeOf(stage->tensor), sizes);
}

// Rewriting the stores

/// Adds the masks that leave out what the slice does.
static void keepToSlice(Builder *b, Stage *stage, Elements source) {
  const Pointwise *slice = &stage->op;
  Elements *own = &stage->elements;
  Builder host = builderBefore(b->arena, kernelAround(b->before));
  Values back = evaluateIndices(b, slice, stage->read->indices, source.indices.count, own->indices);
  for (int d = 0; d < source.indices.count; d++)
    if (!isSame(back.items[d], source.indices.items[d]))
      own->masks = joinValues(b, own->masks,
                              VALUES(cmpi(b, INT_EQ, back.items[d], source.indices.items[d])));
  for (int d = 0; d < own->indices.count; d++) {
    MlirAffineExpr index = stage->indices[d];
    if (mlirAffineExprIsADim(index) && dimOf(stage->tensor, d) != DYNAMIC &&
        dimOf(stage->tensor, d) ==
            dimOf(stage->read->array, (int)mlirAffineDimExprGetPosition(index)))
      continue;
    MlirValue size = castInt(b, buildExtent(&host, (Extent){stage->tensor, d}), intType(b, 32));
    own->masks =
        joinValues(b, own->masks, VALUES(cmpi(b, INT_UNSIGNED_LT, own->indices.items[d], size)));
  }
}

static void computeStage(const Epilogue *e, Builder *b, Stage *stage) {
  const Pointwise *p = &stage->op;
  Elements source = stageOf(e, stage->read->array)->elements;
  stage->elements =
      (Elements){evaluateIndices(b, p, stage->indices, rankOf(stage->tensor), source.indices),
                 .masks = source.masks};
  if (isArraySlice(p->op))
    keepToSlice(b, stage, source);
  MlirValue *known = ARENA_NEW(b->arena, MlirValue, p->readCount);
  for (int i = 0; i < p->readCount; i++)
    if (stageOf(e, p->reads[i].array))
      known[i] = stageOf(e, p->reads[i].array)->elements.tile;
  stage->elements.tile =
      broadcastTo(b, computeElements(e->fusion, b, p, stage->elements, known), typeOf(source.tile));
}

static void rewriteStore(Epilogue *e, MlirOperation store, bool keepsStore) {
  Builder b = builderBefore(e->fusion->arena, store);
  Access access = readAccess(b.arena, store);
  e->first.elements = (Elements){access.indices, access.masks, access.tile};
  for (Stage *stage = &e->first; stage; stage = stage->next) {
    if (stage != &e->first)
      computeStage(e, &b, stage);
    const Elements *own = &stage->elements;
    if (isPresent(stage->buffer) && !isSame(stage->buffer, e->buffer))
      storeTile(&b, own->tile, stage->buffer, own->indices, own->masks);
  }
  if (!keepsStore)
    mlirOperationDestroy(store);
}

static bool isLoaded(MlirValue buffer) {
  for (MlirOpOperand use = mlirValueGetFirstUse(buffer); use.ptr;
       use = mlirOpOperandGetNextUse(use))
    if (isOp(mlirOpOperandGetOwner(use), "attn.load_tile"))
      return true;
  return false;
}

void fuseIntoStores(Fusion *fusion, MlirOperation tensor) {
  Epilogue e = {fusion, operandOf(tensor, 0), .stages = {.arena = fusion->arena},
                .users = {.arena = fusion->arena}};
  if (!isDefinedBy(e.buffer, "memref.alloc") || !findStores(&e, tensor))
    return;
  findStages(&e, tensor);
  bool hasOtherBuffer = false;
  for (Stage *stage = &e.first; stage; stage = stage->next) {
    chooseBuffer(&e, stage);
    hasOtherBuffer |= isPresent(stage->buffer) && !isSame(stage->buffer, e.buffer);
  }
  if (!hasOtherBuffer)
    return;
  bool keepsStores = isSame(e.first.buffer, e.buffer) || isLoaded(e.buffer);
  for (int i = 0; i < e.stores.count; i++)
    rewriteStore(&e, e.stores.items[i], keepsStores);
  for (Stage *stage = e.first.next; stage; stage = stage->next) {
    Builder host = builderBefore(fusion->arena, stage->op.op);
    if (isPresent(stage->buffer) && !mlirValueIsABlockArgument(stage->buffer))
      mlirValueReplaceAllUsesOfWith(stage->tensor,
                                    tensorOfBuffer(&host, stage->buffer, typeOf(stage->tensor)));
  }
}
