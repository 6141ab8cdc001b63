#include "Transforms/Distribute/Roles.h"

#include "Analysis/FixedLayouts.h"
#include "Analysis/LdsUses.h"
#include "Dialect/Product.h"

typedef struct Marker {
  Lowering *lowering;
  Role *role;
} Marker;

static bool isFirstVisit(const Marker *m, const void *pointer) {
  Key key = {.pointer = pointer};
  bool isFirst = !mapFind(&m->role->needed, key);
  mapInsert(&m->role->needed, key, pointer);
  return isFirst;
}

static void needValue(const Marker *m, MlirValue value);

/// Whether the producer's waves, which stand for the first consumers, can compute the op's result.
static bool suitsProducer(const Marker *m, MlirOperation op) {
  Layout layout;
  if (isLoopOrBranch(op) || resultCount(op) == 0 || joinsScalar(op))
    return true;
  if (isExchange(op) || isOp(op, "attn.mma") || isOp(op, "attn.any"))
    return false;
  return !findLayout(resultOf(op, 0), &layout) ||
         (threadBitsOf(layout.rows.basis | layout.columns.basis) | layout.partialBits) <
             (unsigned)m->role->threads;
}

static void needOp(const Marker *m, MlirOperation op) {
  if (op.ptr == m->lowering->kernel->op.ptr || !isFirstVisit(m, op.ptr))
    return;
  bool isProducer = m->role->isProducer;
  if (isProducer && !suitsProducer(m, op))
    refuse(
        m->lowering, op,
        "is needed by the producer, but only the other waves can compute it: use producer=false");
  needOp(m, mlirOperationGetParentOperation(op));
  // Of an exchange it needs only the scratch memory.
  for (int i = isProducer && joinsScalar(op);
       i < (isOp(op, "scf.for") ? LOOP_BOUNDS : operandCount(op)); i++)
    needValue(m, operandOf(op, i));
}

static void needValue(const Marker *m, MlirValue value) {
  if (!isDefinedWithin(value, m->lowering->kernel->op) || !isFirstVisit(m, value.ptr))
    return;
  MlirOperation op = definingOp(value);
  Values sources = incomingValues(m->lowering->arena, value);
  // A loop's argument stands or falls with its result.
  if (op.ptr)
    needOp(m, op);
  else if (sources.count > 0)
    needValue(m, resultOf(mlirBlockGetParentOperation(definingBlock(value)),
                          (int)mlirBlockArgumentGetArgNumber(value) - 1));
  for (int i = 0; i < sources.count; i++)
    needValue(m, sources.items[i]);
}

/// The ops that are there for more than their results, or that stay in their place.
static bool hasEffect(MlirOperation op) {
  if (isOp(op, "attn.load_tile"))
    return hasAttribute(op, LAYOUT_ATTRIBUTE);
  return isContraction(op) || (isInDialect(op, "attn") && !isLdsAllocation(op));
}

static void checkProducersOp(Lowering *lowering, MlirOperation op) {
  if (!lowering->kernel->config.schedule.producerRegisters) {
    refuse(lowering, op, "has attn.producer, but its kernel's config has no producer_registers");
  } else if (!isOp(op, "attn.lds_store") && !isOp(op, "attn.prefetch")) {
    refuse(lowering, op, "has attn.producer, which is for attn.lds_store and attn.prefetch");
  } else {
    Layout layout = layoutOn(op, "layout", operandOf(op, 0));
    if (threadBitsOf(layout.rows.basis | layout.columns.basis) >=
        (unsigned)stagingThreads(lowering->kernel))
      refuse(lowering, op, "has a layout for more waves than the producer's %d", GROUP_WAVES);
  }
}

const Role *findRole(Lowering *lowering, bool isProducer) {
  const GpuKernel *kernel = lowering->kernel;
  Role *role = ARENA_NEW(lowering->arena, Role, 1);
  *role = (Role){isProducer, isProducer ? stagingThreads(kernel) : kernel->threads,
                 .needed.arena = lowering->arena};
  Ops ops = collectOps(lowering->arena, kernel->op, hasEffect);
  for (int i = 0; i < ops.count; i++) {
    MlirOperation op = ops.items[i];
    bool isProducers = hasAttribute(op, PRODUCER_ATTRIBUTE);
    if (isProducers)
      checkProducersOp(lowering, op);
    if (isProducers != isProducer && !isOp(op, "attn.barrier") && !joinsScalar(op))
      continue;
    role->writesOperands |= isOp(op, "attn.lds_store");
    role->copiesAsync |= hasAttribute(op, "async");
    if (kernel->config.schedule.producerRegisters)
      needOp(&(Marker){lowering, role}, op);
  }
  return role;
}

static bool isNeeded(const Lowering *lowering, const void *pointer) {
  return !lowering->kernel->config.schedule.producerRegisters ||
         mapFind(&lowering->role->needed, (Key){.pointer = pointer});
}

bool runsOp(const Lowering *lowering, MlirOperation op) { return isNeeded(lowering, op.ptr); }

bool carries(const Lowering *lowering, MlirValue result) { return isNeeded(lowering, result.ptr); }
