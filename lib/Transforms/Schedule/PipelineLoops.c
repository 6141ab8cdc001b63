// The order of a pipelined loop: which loads, writes and arithmetic run beside which product.
//
// A loop whose products are followed by chained ones has two *phases*, with arithmetic between
// them, such as a softmax. `overlap` says where that arithmetic goes:
//
//   none    between the phases
//   values  beside the second phase, each part just ahead of the instructions that need it
//   both    beside the first phase of the next iteration, which therefore runs an iteration ahead
//
// With ping-pong it stays between barriers, and `both` puts all products between the other two.
// With `values` and more than two products, what can run beside an earlier one does.
#include "Transforms/Schedule/PipelineLoops.h"

#include "Analysis/FixedLayouts.h"
#include "Analysis/Indices.h"
#include "Analysis/Streams.h"
#include "Configure/Estimate.h"
#include "Ir/Arithmetic.h"
#include "Layout/LayoutAttributes.h"
#include "Transforms/Schedule/EarlyArithmetic.h"
#include "Transforms/Schedule/Prefetcher.h"
#include "Transforms/Schedule/RowStreams.h"

typedef struct LoopPipeline {
  Prefetcher prefetcher;
  const GpuKernel *kernel;
  const Schedule *schedule;
  int firstPhase; ///< How many products it has; 0 if the loop has no phases.
  MlirValue aheadResults[MAX_PRODUCTS];
  RowStreams rows;
} LoopPipeline;

Ops streamedProducts(const GpuKernel *kernel, MlirOperation loop) {
  Ops products = collectOps(kernel->arena, loop, isContraction);
  int count = 0;
  for (int i = 0; i < products.count; i++)
    if (mlirOperationGetParentOperation(products.items[i]).ptr == loop.ptr &&
        canStream(kernel->arena, kernel->op, products.items[i]))
      products.items[count++] = products.items[i];
  return (Ops){products.items, count};
}

static MlirOperation productAt(const LoopPipeline *p, int index) {
  return p->prefetcher.products.items[index];
}

static Layout lhsLayoutOf(MlirOperation contract) {
  return layoutOn(contract, LHS_LAYOUT_ATTRIBUTE, operandOf(contract, 0));
}

/// Arithmetic to be done beside a product, or before it.
typedef struct Arithmetic {
  MlirOperation lhsOf; ///< A product whose left operand is wanted, or null.
  Ops sums;
  EarlyArithmetic early;
} Arithmetic;

static void doArithmetic(const LoopPipeline *p, Builder *b, Arithmetic work) {
  Layout layout;
  if (work.lhsOf.ptr)
    materialize(b, p->kernel, operandOf(work.lhsOf, 0), lhsLayoutOf(work.lhsOf));
  for (int i = 0; i < work.sums.count; i++)
    if (findLayout(resultOf(work.sums.items[i], 0), &layout))
      materialize(b, p->kernel, resultOf(work.sums.items[i], 0), layout);
  doEarlyArithmetic(b, p->kernel, work.early);
}

/// The row sums since the product before this one.
static Ops sumsBefore(Arena *arena, MlirOperation contract) {
  Ops sums = collectOps(arena, mlirOperationGetParentOperation(contract), isTileReduction);
  sums.count = 0;
  for (MlirOperation op = mlirBlockGetFirstOperation(mlirOperationGetBlock(contract));
       op.ptr != contract.ptr; op = mlirOperationGetNextInBlock(op)) {
    if (isContraction(op))
      sums.count = 0;
    if (isTileReduction(op) && !isMaximum(resultOf(op, 0)))
      sums.items[sums.count++] = op;
  }
  return sums;
}

static void setPriority(const LoopPipeline *p, Builder *b, int priority) {
  if (p->kernel->chip->architecture == ARCH_CDNA)
    buildOp(b, (OpSpec){.name = "attn.set_priority",
                        .attributes = ATTRIBUTES({"priority", intAttribute(b, 32, priority)})});
}

/// A staggered loop does all of an iteration's traffic at once. Between two barriers all waves then
/// read the same buffers, and write the others.
static void advanceIteration(const LoopPipeline *p, Cursor first) {
  // A producer waits for what passes through its registers, so its copies start before that.
  bool copiesFirst = p->schedule->producerRegisters && deepestPrefetch(p->schedule) == 0;
  for (int round = 0; round < 2; round++)
    for (Cursor now = first; now.position < first.position + p->prefetcher.stepCount;
         now.position++)
      if ((copiesFirst && writesAsync(&now)) == (round == 0))
        advanceStreams(&now);
}

static void hoistBefore(MlirValue value, MlirOperation place) {
  MlirOperation op = definingOp(value);
  if (!op.ptr || mlirOperationGetBlock(op).ptr != mlirOperationGetBlock(place).ptr ||
      mlirOperationIsBeforeInBlock(op, place))
    return;
  for (int i = 0; i < operandCount(op); i++)
    hoistBefore(operandOf(op, i), place);
  mlirOperationMoveBefore(op, place);
}

/// Masks, biases and tables are fetched before the first product.
static void prefetchElements(const LoopPipeline *p) {
  enum {
    MOST_BYTES = 5,   // For each element of the result: an f32 and a condition.
    MOST_NARROW = 16, // Each narrow load takes a register.
  };
  MlirOperation contract = productAt(p, 0);
  Builder b = builderBefore(p->kernel->arena, contract);
  Layout result = layoutOn(contract, LAYOUT_ATTRIBUTE, resultOf(contract, 0));
  Ops loads = findElementLoads(b.arena, p->kernel->op, contract);
  for (int i = 0, bytes = 0; i < loads.count; i++) {
    Access load = readAccess(b.arena, loads.items[i]);
    Layout layout =
        layoutOfAxes(rowsOf(load.tile) > 1 ? result.rows : (Axis){.size = 1}, result.columns);
    layout.vector = testedWidth(&b, &load, result.columns.basis);
    int count = countPerThread(layout.rows) * countPerThread(layout.columns);
    if ((layout.vector == 1 && count > MOST_NARROW) || bytes + load.elementBytes > MOST_BYTES)
      continue;
    bytes += load.elementBytes;
    hoistBefore(load.tile, contract);
    prefetch(&b, p->kernel, load.tile, layout);
  }
}

static MlirValue multiplySlice(const LoopPipeline *p, const Cursor *now, MlirValue accumulator,
                               Arithmetic beside) {
  const Step *step = &p->prefetcher.steps[now->position];
  bool isStaggered = p->schedule->isStaggered;
  bool isLate = mustWriteLate(now);
  // A copy costs the wave nothing once it is issued, so the sooner the better. A `wgmma` starts
  // first, unless no other workgroup keeps memory busy while it issues.
  bool isAlone = p->schedule->wavesPerSimd * SIMDS == waveCount(p->schedule) && !isStaggered;
  bool isEarly = !isLate && writesAsync(now) && (!usesWarpgroups(p->schedule) || isAlone);
  // A wait for LDS waits for scalar loads too. At the start of a step, one is due anyway.
  if (p->kernel->config.gather == GATHER_BY_WAVE && !isStaggered)
    fetchNextIndices(now);
  if (isEarly)
    advanceStreams(now);
  MlirValue product = beginMma(now->b, p->prefetcher.pipeliner, productAt(p, step->product),
                               step->sliceNumber, bufferToRead(now), accumulator);
  if (now->position == 0 && p->prefetcher.aheadCount == 0)
    advanceRowStreams(now->b, p->kernel, productAt(p, 0), &p->rows);
  if (isStaggered && step->product == p->firstPhase && step->sliceNumber == 0)
    advanceIteration(p, *now);
  else if (!isStaggered && !isEarly && !isLate)
    advanceStreams(now);
  if (step->sliceNumber == 0)
    doArithmetic(p, now->b, beside);
  MlirValue result = waitForMma(now->b, product);
  if (isLate)
    advanceStreams(now);
  return result;
}

static MlirValue multiply(const LoopPipeline *p, Cursor *now, int index, MlirValue accumulator,
                          Arithmetic beside) {
  // The first phase goes before all else: the arithmetic waits for it.
  setPriority(p, now->b,
              scheduleOf(p->prefetcher.pipeliner, productAt(p, index))->isChained ? 1 : 2);
  for (now->position = 0; now->position < p->prefetcher.stepCount; now->position++)
    if (p->prefetcher.steps[now->position].product == index)
      accumulator = multiplySlice(p, now, accumulator, beside);
  setPriority(p, now->b, 0);
  return accumulator;
}

static void multiplyAhead(LoopPipeline *p, Cursor *now, Arithmetic beside) {
  for (int i = 0; i < p->prefetcher.aheadCount; i++) {
    MlirValue zeros = constZero(now->b, typeOf(resultOf(productAt(p, i), 0)));
    p->aheadResults[i] = multiply(p, now, i, zeros, i == 0 ? beside : (Arithmetic){0});
  }
}

/// If the left operand is an exponential, computes its argument. The first phase's results are then
/// dead, and the next iteration's can take their registers.
static void computeExponents(const LoopPipeline *p, Builder *b, MlirOperation contract) {
  MlirValue lhs = operandOf(contract, 0);
  if (isDefinedBy(lhs, "arith.truncf"))
    lhs = operandOf(definingOp(lhs), 0);
  Layout layout = lhsLayoutOf(contract);
  if (isDefinedBy(lhs, "math.exp2"))
    materialize(b, p->kernel, operandOf(definingOp(lhs), 0),
                layoutOfAxes(layout.rows, layout.columns));
}

/// Emits what goes before a chained product, and returns what goes beside it.
static Arithmetic prepareChained(LoopPipeline *p, Cursor *now, int index) {
  MlirOperation contract = productAt(p, index);
  Arithmetic beside = {.sums = sumsBefore(now->b->arena, contract)};
  MlirValue accumulator = operandOf(contract, 2);
  Layout layout;
  if (!findLayout(accumulator, &layout) && !isZero(accumulator))
    materialize(now->b, p->kernel, accumulator, layoutOn(contract, LAYOUT_ATTRIBUTE, accumulator));
  if (p->schedule->overlap == OVERLAP_NONE || p->schedule->isPingPong) {
    doArithmetic(p, now->b, (Arithmetic){contract, .sums = beside.sums});
    beside = (Arithmetic){0};
  }
  if (index != p->firstPhase)
    return beside;
  if (p->schedule->isPingPong) {
    buildBarrier(now->b, ALL_WAVES, "phase");
    multiplyAhead(p, now, (Arithmetic){0});
  } else if (p->prefetcher.aheadCount > 0) {
    computeExponents(p, now->b, contract);
    multiplyAhead(p, now, (Arithmetic){.lhsOf = contract});
  }
  if (p->schedule->isStaggered)
    buildBarrier(now->b, SECOND_HALF, NULL);
  return beside;
}

static void rewriteBody(LoopPipeline *p) {
  Prefetcher *prefetcher = &p->prefetcher;
  prefetchElements(p);
  for (int i = 0; i < prefetcher->aheadCount; i++)
    mlirValueReplaceAllUsesOfWith(resultOf(productAt(p, i), 0), p->aheadResults[i]);
  for (int i = prefetcher->aheadCount; i < prefetcher->products.count; i++) {
    MlirOperation contract = productAt(p, i);
    Builder b = builderBefore(p->kernel->arena, contract);
    Cursor now = {prefetcher, &b, .index = mlirBlockGetArgument(bodyOf(prefetcher->loop, 0), 0),
                  .defersFetches = p->schedule->isPingPong && prefetcher->aheadCount > 0};
    Arithmetic beside = {0};
    if (scheduleOf(prefetcher->pipeliner, contract)->isChained)
      beside = prepareChained(p, &now, i);
    int next = (int)maxOf(i + 1, p->firstPhase);
    if (i > 0 && next < prefetcher->products.count &&
        computesEarly(p->kernel->chip, &prefetcher->pipeliner->shape, p->schedule))
      beside.early = hoistArithmetic(p->kernel, contract, productAt(p, next));
    mlirValueReplaceAllUsesOfWith(resultOf(contract, 0),
                                  multiply(p, &now, i, operandOf(contract, 2), beside));
    int beforeArithmetic = prefetcher->aheadCount ? prefetcher->products.count : p->firstPhase;
    if (i + 1 == beforeArithmetic && p->schedule->isPingPong)
      buildBarrier(&b, ALL_WAVES, "phase");
    // The products' gaps have no room for the addresses' arithmetic.
    if (i + 1 == beforeArithmetic && now.defersFetches)
      fetchDeferred(now);
    if (i + 1 == p->firstPhase && p->schedule->isStaggered)
      buildBarrier(&b, FIRST_HALF, NULL);
  }
  endIteration(prefetcher);
}

/// Loads the left operands that the loop does not change along with the first slice, so that the
/// kernel waits for memory once.
static void prefetchLhs(const LoopPipeline *p, Builder *b) {
  for (int i = 0; i < p->prefetcher.products.count && !usesWarpgroups(p->schedule); i++) {
    MlirValue lhs = operandOf(productAt(p, i), 0);
    if (!isDefinedWithin(lhs, p->prefetcher.loop))
      prefetch(b, p->kernel, lhs, lhsLayoutOf(productAt(p, i)));
  }
}

static void emitPrologue(LoopPipeline *p, Builder *b) {
  Prefetcher *prefetcher = &p->prefetcher;
  Cursor now = {prefetcher, b, operandOf(prefetcher->loop, 0),
                .isBeforeFirst = prefetcher->aheadCount > 0};
  fetchFirstIndices(&now);
  for (now.position = -prefetcher->stepCount - prefetcher->writeDistance; now.position < 0;
       now.position++) {
    if (now.position == -prefetcher->writeDistance)
      prefetchLhs(p, b);
    advanceStreams(&now);
  }
  for (int i = 0; i < prefetcher->products.count; i++)
    stageLhs(b, prefetcher->pipeliner, productAt(p, i));
  if (p->schedule->isStaggered || p->schedule->isPingPong)
    buildBarrier(b, ALL_WAVES, NULL);
  // A staggered iteration fetches from its second phase on, so the first has missed its turn.
  for (; p->schedule->isStaggered && prefetcher->steps[now.position].product < p->firstPhase;
       now.position++)
    advanceStreams(&now);
  if (p->schedule->isPingPong)
    buildBarrier(b, SECOND_HALF, NULL);
  if (!now.isBeforeFirst)
    return;
  multiplyAhead(p, &now, (Arithmetic){0});
  for (now.position = 0; now.position < prefetcher->stepCount; now.position++)
    if (prefetcher->steps[now.position].product >= prefetcher->aheadCount)
      advanceStreams(&now);
  if (p->schedule->isPingPong)
    buildBarrier(b, ALL_WAVES, "phase");
  endIteration(prefetcher);
}

/// Replaces `loop` by one that carries `extra` too. The caller must add those to the yield.
static MlirOperation widenLoop(Arena *arena, MlirOperation loop, const InFlight *extra, int count) {
  Builder b = builderBefore(arena, loop);
  int own = resultCount(loop);
  Values operands = operandsOf(&b, loop);
  MlirAttribute *layouts = ARENA_NEW(arena, MlirAttribute, own + count);
  MlirAttribute ownLayouts = attributeOf(loop, LAYOUTS_ATTRIBUTE);
  for (int i = 0; i < own; i++)
    layouts[i] = ownLayouts.ptr ? mlirArrayAttrGetElement(ownLayouts, i) : unitAttribute(&b);
  for (int i = 0; i < count; i++) {
    operands = joinValues(&b, operands, VALUES(*extra[i].value));
    layouts[own + i] = extra[i].layout;
    mlirBlockAddArgument(bodyOf(loop, 0), typeOf(*extra[i].value), b.location);
  }
  MlirOperation wider = buildOp(
      &b, (OpSpec){
              "scf.for", operands, typesOf(&b, (Values){operands.items + LOOP_BOUNDS, own + count}),
              ATTRIBUTES({LAYOUTS_ATTRIBUTE, mlirArrayAttrGet(b.context, own + count, layouts)},
                         {"unsignedCmp", attributeOf(loop, "unsignedCmp")}),
              .regions = 1});
  mlirRegionTakeBody(mlirOperationGetRegion(wider, 0), mlirOperationGetRegion(loop, 0));
  replaceOp(loop, (Values){resultsOf(&b, wider).items, own});
  return wider;
}

static void rewriteLoop(LoopPipeline *p) {
  Prefetcher *prefetcher = &p->prefetcher;
  Builder b = builderBefore(p->kernel->arena, prefetcher->loop);
  if (prefetcher->aheadCount == 0)
    p->rows = beginRowStreams(p->kernel, productAt(p, 0));
  InFlight *inFlight =
      ARENA_NEW(b.arena, InFlight, mostInFlight(prefetcher) + MAX_PRODUCTS + p->rows.loads.count);
  int own = resultCount(prefetcher->loop), count = listInFlight(prefetcher, inFlight);
  for (int i = 0; i < p->rows.loads.count; i++)
    inFlight[count++] =
        (InFlight){&p->rows.data[i], layoutAttribute(&b, p->kernel->chip, p->rows.layout)};
  for (int i = 0; i < prefetcher->aheadCount; i++) {
    Layout layout = layoutOn(productAt(p, i), LAYOUT_ATTRIBUTE, p->aheadResults[i]);
    layout.vector = 1;
    inFlight[count++] =
        (InFlight){&p->aheadResults[i], layoutAttribute(&b, p->kernel->chip, layout)};
  }
  MlirOperation loop = prefetcher->loop = widenLoop(b.arena, prefetcher->loop, inFlight, count);
  for (int i = 0; i < count; i++)
    *inFlight[i].value = mlirBlockGetArgument(bodyOf(loop, 0), 1 + own + i);
  rewriteBody(p);

  MlirOperation yield = mlirBlockGetTerminator(bodyOf(loop, 0));
  Values yielded = operandsOf(&b, yield);
  for (int i = 0; i < count; i++) {
    yielded = joinValues(&b, yielded, VALUES(*inFlight[i].value));
    *inFlight[i].value = resultOf(loop, own + i);
  }
  mlirOperationSetOperands(yield, yielded.count, yielded.items);
  for (int i = 0; i < prefetcher->products.count; i++)
    mlirOperationDestroy(productAt(p, i));
}

static bool haveSameSchedule(const LoopPipeline *p, MlirOperation contract, MlirOperation other) {
  const Pipeliner *pipeliner = p->prefetcher.pipeliner;
  return scheduleOf(pipeliner, contract) == scheduleOf(pipeliner, other) &&
         haveSameNameAndAttributes(contract, other);
}

/// What must be alike in two loops, of a product's right operand. With one buffer, most operands
/// are written to LDS in their own iteration, and only their loads are issued earlier.
static MlirValue partDoneAhead(const LoopPipeline *p, Ops products, int index) {
  MlirValue rhs = operandOf(products.items[index], 1);
  MlirOperation load = findDataLoad(p->kernel->arena, rhs);
  bool isWrittenInTime = p->schedule->ldsBuffers == 1 && !p->kernel->chip->hasAsyncCopies &&
                         index >= maxOf(p->prefetcher.aheadCount, 1);
  for (int i = 0; i < index; i++)
    isWrittenInTime &= !isSame(readProduct(products.items[i]).rhsSource, rhs);
  return isWrittenInTime && load.ptr ? resultOf(load, 0) : rhs;
}

/// Whether what `previous` fetches past its end is just what `loop` needs first.
static bool continues(const LoopPipeline *p, MlirOperation previous, MlirOperation loop) {
  Ops own = p->prefetcher.products, others = streamedProducts(p->kernel, loop);
  if (!hasAttribute(loop, CONTINUES_ATTRIBUTE) || own.count != others.count ||
      !isSame(operandOf(previous, 1), operandOf(loop, 0)) ||
      !isSame(operandOf(previous, 2), operandOf(loop, 2)))
    return false;
  // The first loop has to know where the last one ends.
  MlirOperation end = definingOp(operandOf(loop, 1));
  if (end.ptr && mlirOperationGetBlock(end).ptr == mlirOperationGetBlock(loop).ptr &&
      !mlirOperationIsBeforeInBlock(end, p->prefetcher.loop))
    return false;
  for (int i = 0; i < own.count; i++) {
    MlirValue lhs = operandOf(own.items[i], 0), otherLhs = operandOf(others.items[i], 0);
    bool isKept = !isDefinedWithin(lhs, p->prefetcher.loop) || !isDefinedWithin(otherLhs, loop);
    if (!haveSameSchedule(p, own.items[i], others.items[i]) || (isKept && !isSame(lhs, otherLhs)) ||
        !computeAlike(p->kernel->arena, p->prefetcher.loop, partDoneAhead(p, own, i), loop,
                      partDoneAhead(p, others, i)))
      return false;
  }
  return true;
}

/// The pipeline's first loop, and those that continue it.
static Ops findLoops(const LoopPipeline *p) {
  MlirOperation first = p->prefetcher.loop;
  int capacity = 0;
  FOR_EACH_OP(op, mlirOperationGetBlock(first)) { capacity += isOp(op, "scf.for"); }
  Ops loops = {ARENA_NEW(p->kernel->arena, MlirOperation, capacity), 1};
  loops.items[0] = first;
  for (MlirOperation op = first; (op = mlirOperationGetNextInBlock(op)).ptr;) {
    if (!isOp(op, "scf.for"))
      continue;
    if (!continues(p, loops.items[loops.count - 1], op))
      break;
    loops.items[loops.count++] = op;
  }
  return loops;
}

void pipelineLoops(Pipeliner *pipeliner, MlirOperation loop) {
  const GpuKernel *kernel = pipeliner->kernel;
  LoopPipeline p = {.prefetcher = {pipeliner, loop, .products = streamedProducts(kernel, loop)},
                    .kernel = kernel,
                    .schedule = &kernel->config.schedule,
                    .firstPhase = firstPhaseCount(&pipeliner->shape)};
  Prefetcher *prefetcher = &p.prefetcher;
  prefetcher->aheadCount = p.schedule->overlap == OVERLAP_BOTH ? p.firstPhase : 0;
  Builder b = builderBefore(kernel->arena, loop);
  Ops loops = findLoops(&p);
  for (int i = 0; i < loops.count; i++)
    prefetcher->ends = joinValues(&b, prefetcher->ends, VALUES(operandOf(loops.items[i], 1)));
  beginPrefetcher(prefetcher, &b);
  emitPrologue(&p, &b);
  for (int i = 0; i < loops.count; i++) {
    prefetcher->loop = loops.items[i];
    prefetcher->products = streamedProducts(kernel, loops.items[i]);
    rewriteLoop(&p);
  }
  b = builderBefore(kernel->arena, mlirOperationGetNextInBlock(prefetcher->loop));
  if (p.schedule->isPingPong)
    buildBarrier(&b, FIRST_HALF, NULL);
}
