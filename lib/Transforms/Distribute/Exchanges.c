#include "Transforms/Distribute/Exchanges.h"

#include "Analysis/FixedLayouts.h"
#include "Analysis/LdsUses.h"
#include "Transforms/Distribute/Elements.h"
#include "Transforms/Distribute/PartialResults.h"
#include "Transforms/Distribute/Roles.h"

enum { FLOAT_BYTES = 4 };

static void finishWrites(const Lowering *lowering, Builder *b, bool waitsForCopies) {
  if (waitsForCopies && lowering->role->copiesAsync && lowering->chip->hasAsyncCopies)
    lowering->instructions->awaitCopies(b);
  if (lowering->role->writesOperands && usesWarpgroups(&lowering->kernel->config.schedule))
    lowering->instructions->publishLds(b);
}

static void meetInExchange(const Lowering *lowering, Builder *b, MlirOperation op,
                           bool waitsForCopies) {
  finishWrites(lowering, b, waitsForCopies);
  if (lowering->kernel->config.schedule.producerRegisters && !joinsScalar(op))
    lowering->instructions->barrierOfFirst(b, lowering->kernel->threads);
  else
    lowering->instructions->barrier(b);
}

static void meet(const Lowering *lowering, Builder *b, bool waitsForCopies, bool isGlobal) {
  finishWrites(lowering, b, waitsForCopies);
  if (isGlobal)
    buildOp(b, (OpSpec){.name = "gpu.barrier"});
  else
    lowering->instructions->barrier(b);
}

void lowerBarrier(Scope *scope, MlirOperation barrier) {
  Lowering *lowering = scope->lowering;
  Builder *b = &scope->b;
  Waves waves = (Waves)intAttributeOf(barrier, "waves");
  // The producer goes with the first half.
  if (lowering->role->isProducer && waves == SECOND_HALF)
    return;
  waves = lowering->role->isProducer ? ALL_WAVES : waves;
  Branch branch = {.then = *b};
  if (waves != ALL_WAVES) {
    if (lowering->kernel->threads == lowering->chip->waveSize)
      refuse(lowering, barrier, "is for half of the waves, but there is only one");
    MlirValue thread = lowering->instructions->firstLane(&lowering->root->b, lowering->thread);
    MlirValue half = constI32(b, lowering->kernel->threads / 2);
    branch = beginIf(b, cmpi(b, waves == FIRST_HALF ? INT_LT : INT_GE, thread, half), (Types){0});
  }
  // ptxas would predicate a lone barrier, and then move the arithmetic before it across.
  if (waves != ALL_WAVES && !lowering->role->writesOperands &&
      usesWarpgroups(&lowering->kernel->config.schedule))
    lowering->instructions->publishLds(&branch.then);
  if (hasAttribute(barrier, "phase"))
    lowering->instructions->fence(&branch.then);
  meet(lowering, &branch.then, hasAttribute(barrier, "wait_copies"),
       hasAttribute(barrier, "global"));
  if (hasAttribute(barrier, "phase"))
    lowering->instructions->fence(&branch.then);
  if (waves != ALL_WAVES) {
    yield(&branch.then, NO_VALUES);
    yield(&branch.otherwise, NO_VALUES);
  }
}

static bool isBarrier(MlirOperation op) { return isOp(op, "attn.barrier"); }

static bool storesInEveryThread(Lowering *lowering, MlirOperation op) {
  if (!isOp(op, "attn.lds_store"))
    return isOp(op, "attn.all_reduce");
  Layout layout = layoutOn(op, "layout", operandOf(op, 0));
  return threadBitsOf(layout.rows.basis | layout.columns.basis) ==
         (unsigned)lowering->kernel->threads - 1;
}

/// LLVM sinks a read of LDS into the one branch that uses it. A store on the way stops that, but a
/// barrier does not.
static void pinReads(Scope *scope, MlirOperation exchange) {
  bool passesBarrier = false;
  for (MlirOperation op = exchange; (op = mlirOperationGetNextInBlock(op)).ptr;) {
    if (storesInEveryThread(scope->lowering, op))
      return;
    bool mayBranch =
        (isInDialect(op, "attn") && !isOp(op, "attn.alloc_lds")) || isInDialect(op, "scf");
    if ((passesBarrier && mayBranch) ||
        (!isBarrier(op) && collectOps(scope->b.arena, op, isBarrier).count > 0)) {
      scope->lowering->instructions->pinLoads(&scope->b);
      return;
    }
    passesBarrier |= isBarrier(op);
  }
}

/// Where `thread` puts `count` of its values, from number `first`.
static MlirValue slotOf(Scope *scope, MlirValue scratch, MlirValue thread, int first, int count) {
  Builder *b = &scope->b;
  MlirValue element =
      addBy(b, mulBy(b, thread, count), (int64_t)first * scope->lowering->kernel->threads);
  return advance(b, scratch, mulBy(b, element, FLOAT_BYTES));
}

static void joinPartsOf(Scope *scope, MlirOperation op, MlirValue thread, MlirValue *values,
                        int first, int count) {
  Builder *b = &scope->b;
  const char *combiner = hasAttribute(op, "maximum") ? "arith.maxnumf" : NULL;
  MlirValue address = slotOf(scope, scalarOf(scope, operandOf(op, 1)), thread, first, count);
  MlirValue parts = loadFrom(b, address, laneVectorType(f32Type(b), count), count * FLOAT_BYTES);
  for (int i = 0; i < count; i++) {
    MlirValue part = extractElement(b, parts, i);
    values[first + i] = joinParts(b, combiner, values[first + i], part);
  }
}

/// Every wave joins the parts in the same order, so that all get the same bits.
static void joinAcrossWaves(Scope *scope, MlirOperation op, unsigned waveBits, MlirValue *values,
                            int first, int count) {
  MlirValue firstPeer = andBy(&scope->b, scope->lowering->thread, ~(int64_t)waveBits);
  for (int i = 0; i < count; i++)
    values[first + i] = NO_VALUE;
  unsigned peer = 0;
  do {
    joinPartsOf(scope, op, addBy(&scope->b, firstPeer, peer), values, first, count);
    peer = (peer - waveBits) & waveBits;
  } while (peer);
}

static void readAsProducer(Scope *scope, MlirOperation op, Layout layout) {
  Lowering *lowering = scope->lowering;
  Fragment *whole = newFragment(lowering, layoutOfAxes(layout.rows, layout.columns));
  meetInExchange(lowering, &scope->b, op, hasAttribute(op, "wait_copies"));
  joinAcrossWaves(scope, op, layout.partialBits & ~laneBitsOf(lowering->chip), whole->vectors, 0,
                  1);
  bindFragment(scope, resultOf(op, 0), whole);
}

void lowerAllReduce(Scope *scope, MlirOperation op) {
  Lowering *lowering = scope->lowering;
  Builder *b = &scope->b;
  Layout layout = layoutOn(op, "source_layout", resultOf(op, 0));
  if (lowering->role->isProducer) {
    readAsProducer(scope, op, layout);
    return;
  }
  Fragment *parts = computeFragment(scope, operandOf(op, 0), layout);
  if ((parts->combiner != NULL) != hasAttribute(op, "maximum"))
    refuse(lowering, op,
           "has `maximum` just if its operand is a reduction by maximum in its layout");
  Fragment *whole = newFragment(lowering, layoutOfAxes(layout.rows, layout.columns));
  int total = vectorCount(whole->layout), capacity = rowsOf(operandOf(op, 1));
  for (int i = 0; i < total && !lowering->hasFailed; i++)
    whole->vectors[i] = joinAcrossLanes(scope, parts, i);
  bindFragment(scope, resultOf(op, 0), lowering->hasFailed ? parts : whole);
  unsigned waveBits = layout.partialBits & ~laneBitsOf(lowering->chip);
  // Two parts have the same sum in either order, so each of a pair reads only the other's. It can
  // then write its next part there, with no barrier.
  bool isPair = usesWarpgroups(&lowering->kernel->config.schedule) && isPowerOfTwo(waveBits) &&
                !joinsScalar(op) && (total <= capacity || total % capacity == 0);
  MlirValue writer = lowering->thread;
  for (int first = 0; first < total && !lowering->hasFailed; first += capacity) {
    MlirValue *values = whole->vectors + first, scratch = scalarOf(scope, operandOf(op, 1));
    int count = (int)minOf(capacity, total - first);
    int length = (int)powerOfTwoFactor(count, WIDEST_ACCESS_BYTES / FLOAT_BYTES);
    if (first > 0 && !isPair)
      meetInExchange(lowering, b, op, false);
    for (int i = 0; i < count; i += length) {
      MlirValue address = slotOf(scope, scratch, writer, i, length);
      storeIf(b, NO_VALUE, address, fromElements(b, values + i, length), length * FLOAT_BYTES);
    }
    meetInExchange(lowering, b, op, first == 0 && hasAttribute(op, "wait_copies"));
    writer = isPair ? xorBy(b, writer, waveBits) : writer;
    for (int i = 0; i < count; i += length)
      if (isPair)
        joinPartsOf(scope, op, writer, values, i, length);
      else
        joinAcrossWaves(scope, op, waveBits, values, i, length);
    // LLVM would sink the additions into the branch that stores, and keep every round's parts.
    for (int i = 0; total > capacity && lowering->instructions->pinValue && i < count; i++)
      lowering->instructions->pinValue(b, values[i]);
  }
  pinReads(scope, op);
}

static MlirValue addressInScratch(Scope *scope, MlirValue scratch, Point point) {
  Lowering *lowering = scope->lowering;
  Builder *root = &lowering->root->b;
  int bytes = bytesOf(elementTypeOf(scratch)), pitch = columnsOf(scratch);
  MlirValue row = mulBy(root, threadCoordinate(lowering, point.row.basis), pitch);
  MlirValue own =
      mulBy(root, addi(root, row, threadCoordinate(lowering, point.column.basis)), bytes);
  MlirValue address = advance(&scope->b, scalarOf(scope, scratch), own);
  int64_t constant = ((int64_t)point.row.offset * pitch + point.column.offset) * bytes;
  return advance(&scope->b, address, constI32(&scope->b, constant));
}

void lowerConvertLayout(Scope *scope, MlirOperation op) {
  Lowering *lowering = scope->lowering;
  Builder *b = &scope->b;
  MlirValue tile = operandOf(op, 0), scratch = operandOf(op, 1);
  MlirType element = elementTypeOf(tile);
  Layout from = layoutOn(op, "source_layout", tile), to = layoutOn(op, "layout", tile);
  if (from.partialBits || to.partialBits || from.equalRows > 1 || to.equalRows > 1)
    refuse(lowering, op, "converts only between layouts that are not partial and keep every row");
  MlirValue isOwner = isOwnerIn(lowering, from);
  for (int row = 0; row < rowCount(from); row++) {
    for (int column = 0; column < countPerThread(from.columns); column++) {
      Point point = pointAt(from, row, column);
      MlirValue value = toStored(b, elementAt(scope, tile, point));
      storeIf(b, isOwner, addressInScratch(scope, scratch, point), value, bytesOf(element));
    }
  }
  meetInExchange(lowering, b, op, hasAttribute(op, "wait_copies"));
  Fragment *fragment = newFragment(lowering, to);
  for (int i = 0; i < vectorCount(to); i++) {
    MlirValue elements[MAX_VECTOR];
    for (int j = 0; j < to.vector; j++) {
      Point point = pointAt(to, i / vectorsPerRow(to), i % vectorsPerRow(to) * to.vector + j);
      MlirValue address = addressInScratch(scope, scratch, point);
      elements[j] =
          fromStored(b, loadFrom(b, address, storedType(b, element), bytesOf(element)), element);
    }
    fragment->vectors[i] = fromElements(b, elements, to.vector);
  }
  bindFragment(scope, resultOf(op, 0), fragment);
  pinReads(scope, op);
}
