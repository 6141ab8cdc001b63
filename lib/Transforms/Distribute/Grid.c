#include "Transforms/Distribute/Grid.h"

#include "Dialect/Problem.h"
#include "Ir/Tidy.h"
#include "Transforms/Distribute/Arguments.h"
#include "Transforms/Distribute/Elements.h"
#include "Transforms/KernelLaunch.h"

/// Splits go along y, and all the other indices along x, which alone may pass 65,535.
typedef struct Bounds {
  int count, firstOfX;
  MlirValue *values; ///< As index.
} Bounds;

static bool allEqual(MlirAttribute array, int64_t value) {
  for (intptr_t i = 0; i < mlirDenseArrayGetNumElements(array); i++)
    if (mlirDenseI64ArrayGetElement(array, i) != value)
      return false;
  return true;
}

/// With a null scope, on the host.
static Bounds readBounds(Lowering *lowering, Builder *b, Scope *scope) {
  MlirOperation forall = lowering->kernel->op;
  MlirAttribute upper = attributeOf(forall, "staticUpperBound");
  Bounds bounds = {.count = (int)mlirDenseArrayGetNumElements(upper)};
  bounds.firstOfX = hasAttribute(forall, SPLITS_ATTRIBUTE) && bounds.count > 1;
  bounds.values = ARENA_NEW(b->arena, MlirValue, bounds.count);
  for (int i = 0, operand = 0; i < bounds.count; i++) {
    int64_t bound = mlirDenseI64ArrayGetElement(upper, i);
    if (bound != DYNAMIC)
      bounds.values[i] = constIndex(b, bound);
    else if (scope)
      bounds.values[i] = scalarOf(scope, operandOf(forall, operand++));
    else
      bounds.values[i] = operandOf(forall, operand++);
  }
  return bounds;
}

static MlirValue productOf(Builder *b, const Bounds *bounds, int first, int end) {
  MlirValue product = constIndex(b, 1);
  for (int i = first; i < end; i++)
    product = muli(b, product, bounds->values[i]);
  return product;
}

static MlirValue workgroupId(Builder *b, const char *dimension) {
  MlirAttribute which = parseAttribute(b, arenaFormat(b->arena, "#gpu<dim %s>", dimension));
  MlirValue id =
      buildWith(b, "gpu.block_id", indexType(b), NO_VALUES, ATTRIBUTES({"dimension", which}));
  return castInt(b, id, intType(b, 32));
}

static bool runsLongestFirst(const Lowering *lowering) {
  return hasAttribute(lowering->kernel->op, WORK_GROWS_ATTRIBUTE) &&
         !lowering->kernel->config.schedule.runsInOrder;
}

/// Workgroups go to chiplets in turn, so with a multiple of their number each head stays with one
/// cache. Uneven work takes enough heads to fill the chip twice, with two workgroups on a unit:
/// then the launch ends on short tiles alone.
static MlirValue headsInFlight(Lowering *lowering, Builder *b, MlirValue tiles) {
  enum { WORKGROUPS_PER_UNIT = 4 };
  const Chip *chip = lowering->chip;
  if (!runsLongestFirst(lowering) && !hasAttribute(lowering->kernel->op, WORK_SHRINKS_ATTRIBUTE))
    return constI32(b, lowering->kernel->config.schedule.op ? chip->chiplets : 1);
  MlirValue wanted = constI32(b, WORKGROUPS_PER_UNIT * chip->units / chip->chiplets);
  MlirValue perChiplet = maxBy(b, divui(b, wanted, maxBy(b, tiles, 1)), 1);
  return mulBy(b, perChiplet, chip->chiplets);
}

/// AMD GPUs count a grid in lanes, in 32 bits. A dynamic grid is checked at launch.
static void checkGridSize(Lowering *lowering, const Bounds *bounds) {
  double workgroups = 1;
  for (int i = bounds->firstOfX; i < bounds->count; i++) {
    int64_t bound = 0;
    if (!matchInteger(bounds->values[i], &bound))
      return;
    workgroups *= (double)bound;
  }
  uint32_t limit = UINT32_MAX / (uint32_t)launchedThreads(lowering->kernel);
  if (workgroups > limit)
    refuse(lowering, lowering->kernel->op, "needs %.0f workgroups, but a launch takes at most %u",
           workgroups, limit);
}

void bindGridIndices(Lowering *lowering) {
  Scope *root = lowering->root;
  Builder *b = &root->b;
  MlirOperation forall = lowering->kernel->op;
  if (resultCount(forall) > 0 || !allEqual(attributeOf(forall, "staticLowerBound"), 0) ||
      !allEqual(attributeOf(forall, "staticStep"), 1) ||
      mlirBlockGetNumArguments(root->source) == 0) {
    refuse(lowering, forall, "must count from 0 in steps of 1, and have no results");
    return;
  }
  Bounds bounds = readBounds(lowering, b, root);
  checkGridSize(lowering, &bounds);
  MlirValue *indices = ARENA_NEW(b->arena, MlirValue, bounds.count);
  int last = bounds.count - 1;
  if (bounds.firstOfX)
    indices[0] = workgroupId(b, "y");

  MlirType i32 = intType(b, 32);
  MlirValue tiles = castInt(b, bounds.values[last], i32);
  MlirValue heads = castInt(b, productOf(b, &bounds, bounds.firstOfX, last), i32);
  MlirValue inFlight = headsInFlight(lowering, b, tiles);
  int64_t known = 0;
  if (!matchInteger(inFlight, &known) || known > 1)
    inFlight = minsi(b, inFlight, heads);
  MlirValue id = workgroupId(b, "x");
  MlirValue firstHead = muli(b, divui(b, id, muli(b, inFlight, tiles)), inFlight);
  id = subi(b, id, muli(b, firstHead, tiles));
  int64_t leftOver = 1;
  if (!matchInteger(remui(b, heads, inFlight), &leftOver) || leftOver != 0)
    inFlight = minsi(b, inFlight, subi(b, heads, firstHead));
  indices[last] = divui(b, id, inFlight);
  MlirValue head = addi(b, firstHead, remui(b, id, inFlight));
  if (runsLongestFirst(lowering))
    indices[last] = subi(b, addBy(b, tiles, -1), indices[last]);
  for (int i = last - 1; i >= bounds.firstOfX; i--) {
    MlirValue bound = castInt(b, bounds.values[i], i32);
    indices[i] = i > bounds.firstOfX ? remui(b, head, bound) : head;
    head = divui(b, head, bound);
  }
  for (int i = 0; i < bounds.count; i++)
    bindScalar(root, mlirBlockGetArgument(root->source, i), castInt(b, indices[i], indexType(b)));
}

static void launch(Lowering *lowering, Builder *host, const char *moduleName, MlirValue x,
                   MlirValue y) {
  MlirValue one = constIndex(host, 1);
  MlirValue threads = constIndex(host, launchedThreads(lowering->kernel));
  Values arguments = hostArguments(lowering, host);
  MlirAttribute name = mlirFlatSymbolRefAttrGet(host->context, stringRef(lowering->name));
  buildOp(
      host,
      (OpSpec){.name = "gpu.launch_func",
               .operands = joinValues(host, VALUES(x, y, one, threads, one, one), arguments),
               .attributes = ATTRIBUTES(
                   {"kernel", mlirSymbolRefAttrGet(host->context, stringRef(moduleName), 1, &name)},
                   {"operandSegmentSizes",
                    I32_ARRAY(host, 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, arguments.count, 0)})});
  const MlirValue *value = arguments.items;
  for (const Argument *argument = lowering->arguments; argument; argument = argument->next)
    keepBufferAlive(host, *value++, argument->isWritten);
}

void replaceByLaunch(Lowering *lowering, const char *moduleName) {
  Builder host = builderBefore(lowering->arena, lowering->kernel->op);
  MlirOperation first = definingOp(constIndex(&host, 0));
  Bounds bounds = readBounds(lowering, &host, NULL);
  MlirValue x = productOf(&host, &bounds, bounds.firstOfX, bounds.count);
  MlirValue y = productOf(&host, &bounds, 0, bounds.firstOfX);
  MlirValue hasWork = cmpi(&host, INT_GT, x, constIndex(&host, 0));
  int64_t known = 0;
  if (!matchInteger(hasWork, &known)) {
    Branch branch = beginIf(&host, hasWork, (Types){0});
    launch(lowering, &branch.then, moduleName, x, y);
    yield(&branch.then, NO_VALUES);
    yield(&branch.otherwise, NO_VALUES);
  } else if (known) {
    launch(lowering, &host, moduleName, x, y);
  }
  tidyOps(lowering->arena, first, lowering->kernel->op);
  mlirOperationDestroy(lowering->kernel->op);
}
