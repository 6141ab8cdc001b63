#include "Transforms/Distribute/Statements.h"

#include "Analysis/FixedLayouts.h"
#include "Analysis/LdsUses.h"
#include "Transforms/Distribute/Elements.h"
#include "Transforms/Distribute/Exchanges.h"
#include "Transforms/Distribute/GlobalMemory.h"
#include "Transforms/Distribute/MatrixProducts.h"
#include "Transforms/Distribute/PartialResults.h"
#include "Transforms/Distribute/Roles.h"
#include "Transforms/Distribute/WideLoads.h"

/// The layout of a tile that a loop or a branch gives. Without an attribute each thread has it all.
static Layout carriedLayout(MlirValue result) {
  Layout layout = layoutOfAxes((Axis){.size = rowsOf(result)}, (Axis){.size = columnsOf(result)});
  findLayout(result, &layout);
  return layout;
}

/// The type of each value that stands for `result`. Narrow elements are carried in whole registers,
/// which LLVM would otherwise take apart.
static MlirType carriedType(const Builder *b, MlirValue result, bool isPacked) {
  if (isLdsBuffer(result))
    return pointerType(b, LDS_ADDRESS_SPACE);
  int length = isTile(result) ? carriedLayout(result).vector : 1;
  MlirType element = laneType(b, elementTypeOf(result));
  bool isNarrow = length > 1 && (bitsOf(element) == 8 || bitsOf(element) == 16);
  return isPacked && isNarrow ? wordsType(b, length * bytesOf(element))
                              : laneVectorType(element, length);
}

static int carriedCount(const Scope *scope, MlirValue result) {
  if (!carries(scope->lowering, result))
    return 0;
  return isTile(result) ? vectorCount(carriedLayout(result)) : 1;
}

static Types carriedTypes(const Scope *scope, MlirOperation carrier) {
  const Builder *b = &scope->b;
  int count = 0;
  for (int i = 0; i < resultCount(carrier); i++)
    count += carriedCount(scope, resultOf(carrier, i));
  MlirType *types = ARENA_NEW(b->arena, MlirType, count);
  for (int i = 0, used = 0; i < resultCount(carrier); i++) {
    MlirType type = carriedType(b, resultOf(carrier, i), true);
    for (int end = used + carriedCount(scope, resultOf(carrier, i)); used < end; used++)
      types[used] = type;
  }
  return (Types){types, count};
}

/// The per-lane values for the operands of `op`, from `first` on, that become results of `carrier`.
static Values flatten(Scope *scope, MlirOperation carrier, MlirOperation op, int first) {
  Types types = carriedTypes(scope, carrier);
  MlirValue *values = ARENA_NEW(scope->b.arena, MlirValue, types.count);
  for (int i = 0, used = 0; i < resultCount(carrier); i++) {
    MlirValue value = operandOf(op, first + i);
    if (!carries(scope->lowering, resultOf(carrier, i)))
      continue;
    if (!isTile(value)) {
      values[used++] = scalarOf(scope, value);
      continue;
    }
    const Fragment *fragment = computeFragment(scope, value, carriedLayout(resultOf(carrier, i)));
    if (fragment->combiner && fragment->layout.partialBits)
      refuse(scope->lowering, carrier, "carries a maximum in a partial layout, which is for sums");
    for (int j = 0; j < vectorCount(fragment->layout); j++, used++)
      values[used] = reinterpret(&scope->b, fragment->vectors[j], types.items[used]);
  }
  return (Values){values, types.count};
}

/// The reverse, for the carrier's results or, in a loop's body, for its arguments.
static void bindCarried(Scope *scope, MlirOperation carrier, const MlirValue *values) {
  bool isInside = mlirBlockGetParentOperation(scope->source).ptr == carrier.ptr;
  for (int i = 0; i < resultCount(carrier); i++) {
    MlirValue result = resultOf(carrier, i);
    MlirValue bound = isInside ? mlirBlockGetArgument(scope->source, i + 1) : result;
    if (!carries(scope->lowering, result))
      continue;
    if (!isTile(result)) {
      bindScalar(scope, bound, *values++);
      continue;
    }
    Fragment *fragment = newFragment(scope->lowering, carriedLayout(result));
    MlirType type = carriedType(&scope->b, result, false);
    for (int j = 0; j < vectorCount(fragment->layout); j++)
      fragment->vectors[j] = reinterpret(&scope->b, *values++, type);
    bindFragment(scope, bound, fragment);
  }
}

static bool isMma(MlirOperation op) { return isOp(op, "attn.mma"); }

/// For each stream of each loop within another, LLVM would keep the first address in scalar
/// registers throughout the outer loop, and run out of them. An index that it cannot follow costs
/// a few scalar instructions.
static MlirValue indexFor(Scope *body, MlirOperation loop, MlirValue index) {
  const Lowering *lowering = body->lowering;
  MlirOperation outer = mlirOperationGetParentOperation(loop);
  bool hides = lowering->instructions->hideScalar && isOp(outer, "scf.for") &&
               mlirTypeEqual(typeOf(index), intType(&body->b, 32)) &&
               collectOps(body->b.arena, loop, isMma).count > 0;
  return hides ? lowering->instructions->hideScalar(&body->b, index) : index;
}

/// Whether it is the kernel's last loop, and its results alone take half of a lane's registers.
static bool endsCrowded(const Scope *scope, MlirOperation loop, Values results) {
  enum { CROWDED_REGISTERS = 128 };
  for (MlirOperation op = loop; (op = mlirOperationGetNextInBlock(op)).ptr;)
    if (isOp(op, "scf.for"))
      return false;
  int registers = 0;
  for (int i = 0; i < results.count; i++)
    registers += isTile(results.items[i]) ? vectorLength(results.items[i]) : 0;
  return scope == scope->lowering->root && registers >= CROWDED_REGISTERS;
}

static void lowerLoop(Scope *scope, MlirOperation op) {
  Builder *b = &scope->b;
  MlirValue bounds[LOOP_BOUNDS];
  for (int i = 0; i < LOOP_BOUNDS; i++)
    bounds[i] = scalarOf(scope, operandOf(op, i));
  Loop loop = beginFor(b, bounds[0], bounds[1], bounds[2], flatten(scope, op, op, LOOP_BOUNDS));
  if (hasAttribute(op, "unsignedCmp"))
    setAttribute(loop.op, "unsignedCmp", unitAttribute(b));
  Scope *body = newScope(scope, bodyOf(op, 0), loop.body);
  bindScalar(body, mlirBlockGetArgument(body->source, 0), indexFor(body, op, loop.index));
  bindCarried(body, op, loop.carried.items);
  b->before = loop.op;
  lowerStatements(body);
  Values next = scope->lowering->hasFailed
                    ? loop.carried
                    : flatten(body, op, mlirBlockGetTerminator(body->source), 0);
  Values results = endFor(&loop, next);
  b->before = NO_OP;
  bindCarried(scope, op, results.items);
  if (scope->lowering->chip->vendor == VENDOR_AMD && endsCrowded(scope, op, results))
    renumberThread(scope->lowering);
}

static void lowerBranch(Scope *scope, MlirOperation op) {
  Builder *b = &scope->b;
  MlirValue condition = scalarOf(scope, operandOf(op, 0));
  const Instructions *instructions = scope->lowering->instructions;
  bool hasMma = collectOps(b->arena, op, isMma).count > 0;
  // Arithmetic that `attn.any` guards is rare, and is best laid out away from the loop.
  if (isDefinedBy(operandOf(op, 0), "attn.any") && !hasMma)
    condition =
        build(b, "llvm.intr.expect", typeOf(condition), VALUES(condition, constBool(b, false)));
  Branch branch = beginIf(b, condition, carriedTypes(scope, op));
  b->before = branch.op;
  for (int region = 0; region < 2; region++) {
    Scope *arm = newScope(scope, bodyOf(op, region), region ? branch.otherwise : branch.then);
    if (arm->source.ptr)
      lowerStatements(arm);
    if (hasMma && instructions->waitOutHazards)
      instructions->waitOutHazards(&arm->b, scope->lowering->kernel->chip);
    bool yields = arm->source.ptr && !scope->lowering->hasFailed;
    yield(&arm->b, yields ? flatten(arm, op, mlirBlockGetTerminator(arm->source), 0) : NO_VALUES);
  }
  b->before = NO_OP;
  bindCarried(scope, op, resultsOf(b, branch.op).items);
}

static void lowerMaterialize(Scope *scope, MlirOperation op) {
  computeFragment(scope, operandOf(op, 0), layoutOn(op, "layout", operandOf(op, 0)));
}

static void lowerPrefetch(Scope *scope, MlirOperation op) {
  const Lowering *lowering = scope->lowering;
  if (!prefetchWords(scope, operandOf(op, 0), layoutOn(op, "layout", operandOf(op, 0))))
    lowerMaterialize(scope, op);
  // With no matrix instructions to fence them in, the scheduler would still move the loads.
  if (lowering->kernel->config.schedule.op)
    lowering->instructions->pinLoads(&scope->b);
  else
    lowering->instructions->fence(&scope->b);
}

/// A load that has a layout stays in its place, because the kernel writes its memory too.
static void lowerLoad(Scope *scope, MlirOperation op) {
  MlirValue tile = resultOf(op, 0);
  Layout layout;
  if (findLayout(tile, &layout))
    bindFragment(scope, tile, computeFragment(scope, tile, layout));
}

static void lowerAllocation(Scope *scope, MlirOperation op) {
  bindScalar(scope, resultOf(op, 0), lookUpValue(&scope->lowering->ldsAddresses, resultOf(op, 0)));
}

static void lowerSetPriority(Scope *scope, MlirOperation op) {
  const Instructions *instructions = scope->lowering->instructions;
  if (!instructions->setPriority) {
    refuse(scope->lowering, op, "has no instruction on %s", scope->lowering->chip->name);
    return;
  }
  instructions->fence(&scope->b);
  instructions->setPriority(&scope->b, intAttributeOf(op, "priority"));
}

static void refuseContraction(Scope *scope, MlirOperation op) {
  refuse(scope->lowering, op, "was not there when attn-pipeline turned products into attn.mma");
}

static const struct {
  const char *name;
  void (*lower)(Scope *scope, MlirOperation op);
  Section section; ///< If it runs beside a product.
} statements[] = {
    {"scf.for", lowerLoop, SECTION_END},
    {"scf.if", lowerBranch, SECTION_END},
    {"attn.store_tile", lowerStore, SECTION_END},
    {"attn.all_reduce", lowerAllReduce, SECTION_END},
    {"attn.convert_layout", lowerConvertLayout, SECTION_END},
    {"vector.contract", refuseContraction, SECTION_END},
    {"attn.materialize", lowerMaterialize, SECTION_ARITHMETIC},
    {"attn.load_tile", lowerLoad, SECTION_MEMORY},
    {"attn.prefetch", lowerPrefetch, SECTION_MEMORY},
    {"attn.alloc_lds", lowerAllocation, SECTION_MEMORY},
    {"attn.lds_store", lowerLdsStore, SECTION_MEMORY},
    {"attn.barrier", lowerBarrier, SECTION_MEMORY},
    {"attn.set_priority", lowerSetPriority, SECTION_MEMORY},
};

/// Whether the next product can start before this one has ended: nothing up to there needs the
/// result, and no barrier frees the operands. The matrix core then has no gap between the two.
/// After a narrow operand's product it gains more to start on the arithmetic.
static bool mayWaitForNext(const Mma *mma, MlirOperation wait) {
  enum { FEWEST_COLUMNS = 128 };
  if (!mma->warpgroupParts || mma->rhs.swizzle.columns < FEWEST_COLUMNS)
    return false;
  for (MlirOperation op = wait; (op = mlirOperationGetNextInBlock(op)).ptr;) {
    if (isOp(op, "attn.mma_wait"))
      return true;
    if (isInDialect(op, "scf") || isOp(op, "attn.barrier") || isExchange(op))
      return false;
    for (int i = 0; i < operandCount(op); i++)
      if (isSame(operandOf(op, i), resultOf(wait, 0)))
        return false;
  }
  return false;
}

void lowerStatements(Scope *scope) {
  Mma *running = NULL, *unfinished = NULL;
  Section section = SECTION_MATRIX;
  FOR_EACH_OP(op, scope->source) {
    if (scope->lowering->hasFailed)
      return;
    if (!runsOp(scope->lowering, op))
      continue;
    if (isMma(op)) {
      running = startMma(scope, op);
      section = SECTION_MATRIX;
    } else if (running && isOp(op, "attn.mma_wait")) {
      bool waitsLater = !unfinished && mayWaitForNext(running, op);
      if (unfinished)
        finishMma(unfinished);
      if (!waitsLater)
        finishMma(running);
      unfinished = waitsLater ? running : NULL;
      running = NULL;
    }
    for (int i = 0; i < COUNT_OF(statements); i++) {
      if (!isOp(op, statements[i].name))
        continue;
      if (running && section != statements[i].section)
        beginSection(running, section = statements[i].section);
      statements[i].lower(scope, op);
    }
  }
}
