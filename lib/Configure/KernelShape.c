#include "Configure/KernelShape.h"

#include "Analysis/Streams.h"
#include "Ir/Diagnostics.h"
#include "Ir/Map.h"

/// The product whose elements those of `tile` are computed from, one for one; or null.
static MlirOperation findProducer(Map *seen, MlirValue tile) {
  MlirOperation op = definingOp(tile);
  if (isContraction(op) || isPresent(lookUpValue(seen, tile)))
    return isContraction(op) ? op : NO_OP;
  mapValue(seen, tile, tile);
  Values sources = incomingValues(seen->arena, tile);
  if (isElementwise(op)) {
    Builder b = builderBefore(seen->arena, op);
    sources = operandsOf(&b, op);
  }
  MlirOperation producer = NO_OP;
  for (int i = 0; i < sources.count && !producer.ptr; i++)
    producer = findProducer(seen, sources.items[i]);
  return producer;
}

/// `firstReader` counts among all of the kernel's products, whose shapes so far are `earlier`.
static ProductShape describe(Arena *arena, Ops products, const ProductShape *earlier, int index) {
  Product product = readProduct(products.items[index]);
  ProductShape shape = {product.rows,
                        product.columns,
                        product.depth,
                        product.isRhsTransposed,
                        .firstReader = index,
                        .firstColumn = product.firstColumn,
                        .sourceColumns = columnsOf(product.rhsSource),
                        .isInteger = isIntegerProduct(product.op)};
  Map seen = {.arena = arena};
  MlirOperation producer = product.isLhsTransposed ? NO_OP : findProducer(&seen, product.lhs);
  for (int i = index - 1; i >= 0; i--) {
    shape.isChained |= products.items[i].ptr == producer.ptr && !earlier[i].isChained;
    if (isSame(readProduct(products.items[i]).rhsSource, product.rhsSource))
      shape.firstReader = i;
  }
  MlirOperation loop = enclosingOp(product.op, "scf.for");
  if (loop.ptr && !isWithin(loop, enclosingOp(product.op, "scf.forall")))
    loop = NO_OP;
  shape.isLhsInvariant = loop.ptr && !isDefinedWithin(product.lhs, loop);
  shape.isIndependent =
      !loop.ptr ||
      (shape.isLhsInvariant && (isZero(product.accumulator) || isIntegerZero(product.accumulator)));
  return shape;
}

static bool repeats(const ProductShape *all, int count, int period) {
  for (int i = period; i < count; i++) {
    const ProductShape *p = &all[i], *q = &all[i - period];
    if (p->rows != q->rows || p->columns != q->columns || p->depth != q->depth ||
        p->isRhsTransposed != q->isRhsTransposed || p->isChained != q->isChained ||
        p->isInteger != q->isInteger || p->firstColumn != q->firstColumn ||
        p->sourceColumns != q->sourceColumns || p->firstReader != q->firstReader + period)
      return false;
  }
  return count % period == 0;
}

static bool isWideLoad(MlirOperation op) {
  return isOp(op, "attn.load_tile") && columnsOf(resultOf(op, 0)) > 1;
}

static bool isTanh(MlirOperation op) { return isOp(op, "math.tanh"); }

static bool isTableLoad(MlirOperation op) {
  return isOp(op, "attn.load_tile") && columnsOf(resultOf(op, 0)) == 1 &&
         rowsOf(resultOf(op, 0)) > 1 && mlirTypeIsAInteger(elementTypeOf(resultOf(op, 0)));
}

static void describeLoads(Arena *arena, MlirOperation kernel, Ops products, KernelShape *shape) {
  for (int i = 0; i < products.count; i += shape->productCount) {
    MlirOperation loop = mlirOperationGetParentOperation(products.items[i]);
    if (!isOp(loop, "scf.for"))
      continue;
    MlirValue rhs = readProduct(products.items[i]).rhsSource;
    MlirOperation load = findDataLoad(arena, rhs);
    shape->widensOperands |=
        load.ptr && bitsOf(elementTypeOf(resultOf(load, 0))) < bitsOf(elementTypeOf(rhs));
    int productCount = collectOps(arena, loop, isContraction).count;
    int rows = findRowLoads(arena, products.items[i]).count;
    shape->loadedRows = (int)maxOf(shape->loadedRows, rows);
    shape->loadsPerElement |= collectOps(arena, loop, isWideLoad).count > productCount + rows;
    shape->keepsTile |= productCount > 2 && collectOps(arena, loop, isTanh).count > 0;
    if (collectOps(arena, loop, isTableLoad).count > 0)
      shape->gather =
          hasAttribute(kernel, GATHERS_BY_WAVE_ATTRIBUTE) ? GATHER_BY_WAVE : GATHER_BY_LANE;
  }
}

static bool hasPlainLoops(Arena *arena, MlirOperation kernel, Ops products, int period) {
  for (int i = 0; i < products.count; i++) {
    MlirOperation parent = mlirOperationGetParentOperation(products.items[i]);
    if (parent.ptr != kernel.ptr &&
        (!canStream(arena, kernel, products.items[i]) ||
         parent.ptr != mlirOperationGetParentOperation(products.items[i - i % period]).ptr ||
         collectOps(arena, parent, isContraction).count != period))
      return false;
  }
  return true;
}

bool findOperand(Ops products, Operand *operand) {
  *operand = OPERAND_NONE;
  for (int i = 0, floats = 0; i < products.count; i++) {
    MlirOperation op = products.items[i];
    if (isIntegerProduct(op) && (floats > 0 || i + 1 < products.count))
      continue;
    Operand own = operandOfType(elementTypeOf(operandOf(op, 0)));
    *operand = floats++ == 0 ? own : *operand;
    if ((isContraction(op) && !isMatrixProduct(op)) || own != *operand ||
        operandOfType(elementTypeOf(operandOf(op, 1))) != own)
      return opError(op, "must be a matmul into f32, of the same type as the kernel's others");
  }
  return true;
}

static bool checkSizes(MlirOperation op) {
  Product product = readProduct(op);
  return maxOf(maxOf(product.rows, product.columns), product.depth) <= MAX_PRODUCT_SIZE ||
         opError(op, "is %d by %d by %d, but a product's sizes are at most %d", product.rows,
                 product.columns, product.depth, MAX_PRODUCT_SIZE);
}

bool readKernelShape(Arena *arena, MlirOperation kernel, const bool *isChained, int settledCount,
                     KernelShape *shape) {
  enum { MAX_KERNEL_PRODUCTS = 256 };
  Ops products = collectOps(arena, kernel, isContraction);
  *shape = (KernelShape){.isTileFixed = true, .isOfBareKernel = true};
  if (products.count == 0)
    return true;
  if (products.count > MAX_KERNEL_PRODUCTS)
    return opError(kernel, "has %d products, and the limit is %d", products.count,
                   MAX_KERNEL_PRODUCTS);
  if (!findOperand(products, &shape->operand))
    return false;
  ProductShape *all = ARENA_NEW(arena, ProductShape, products.count);
  for (int i = 0; i < products.count; i++) {
    if (!checkSizes(products.items[i]))
      return false;
    all[i] = describe(arena, products, all, i);
    if (settledCount)
      all[i].isChained = isChained[i % settledCount];
  }
  int period = (int)minOf(maxOf(settledCount, 1), products.count);
  while (!repeats(all, products.count, period))
    period++;
  if (period > MAX_PRODUCTS)
    return opError(kernel, "has %d products that do not repeat, and the limit is %d", period,
                   MAX_PRODUCTS);
  shape->productCount = period;
  for (int i = 0; i < products.count; i++) {
    ProductShape *p = &shape->products[i % period];
    if (i < period)
      *p = all[i];
    p->isLhsInvariant |= all[i].isLhsInvariant;
    p->isIndependent &= all[i].isIndependent;
  }
  shape->hasPlainLoops = hasPlainLoops(arena, kernel, products, period);
  describeLoads(arena, kernel, products, shape);
  return true;
}

bool sharesRhs(const KernelShape *shape, int index) {
  for (int i = 0; i < shape->productCount; i++)
    if (i != index && shape->products[i].firstReader == shape->products[index].firstReader)
      return true;
  return false;
}

int firstPhaseCount(const KernelShape *shape) {
  int count = 0;
  while (count < shape->productCount && !shape->products[count].isChained)
    count++;
  for (int i = count; i < shape->productCount; i++)
    if (!shape->products[i].isChained)
      return 0;
  return shape->hasPlainLoops && count < shape->productCount ? count : 0;
}

bool canStagger(const KernelShape *shape) {
  int count = firstPhaseCount(shape);
  for (int i = count; i < shape->productCount; i++)
    if (shape->products[i].firstReader < count)
      return false;
  return count > 0;
}

bool canRunAhead(const KernelShape *shape) {
  for (int i = 0; i < firstPhaseCount(shape); i++)
    if (!shape->products[i].isIndependent)
      return false;
  return canStagger(shape);
}
