#include "Transforms/Schedule/Normalize.h"

#include "Analysis/FixedLayouts.h"
#include "Ir/Arithmetic.h"
#include "Transforms/Schedule/Legalize.h"

static void normalizeProduct(Arena *arena, MlirOperation op) {
  Product product = readProduct(op);
  // Outside a loop that does not change the operand.
  Builder b = builderAfter(arena, product.lhs);
  MlirValue lhs = product.isLhsTransposed ? transposeTile(&b, product.lhs) : product.lhs;
  b = builderBefore(arena, op);
  MlirOperation normal =
      definingOp(buildProduct(&b, lhs, product.rhs, product.isRhsTransposed, product.accumulator));
  setAttribute(op, "indexing_maps", attributeOf(normal, "indexing_maps"));
  setAttribute(op, "iterator_types", attributeOf(normal, "iterator_types"));
  mlirOperationSetOperand(op, 0, lhs);
  mlirOperationSetOperand(op, 1, product.rhs);
  mlirOperationDestroy(normal);
}

/// Null unless the tile is one of i8, widened.
static MlirValue integersOf(MlirValue tile) {
  MlirValue source = isDefinedBy(tile, "arith.sitofp") ? operandOf(definingOp(tile), 0) : NO_VALUE;
  return isPresent(source) && bitsOf(elementTypeOf(source)) == 8 ? source : NO_VALUE;
}

void narrowProducts(const GpuKernel *kernel) {
  enum { MOST_EXACT_DEPTH = 1024 }; // Its sums stay within f32's 24 bits.
  Ops products = collectOps(kernel->arena, kernel->op, isContraction);
  for (int i = 0; i < products.count; i++) {
    Product p = readProduct(products.items[i]);
    MlirValue lhs = integersOf(p.lhs), rhs = integersOf(p.rhs);
    if (!isPresent(lhs) || !isPresent(rhs) || p.isLhsTransposed || !isZero(p.accumulator) ||
        p.depth > MOST_EXACT_DEPTH || isIntegerProduct(p.op))
      continue;
    Builder b = builderBefore(kernel->arena, p.op);
    MlirValue zeros = constZero(&b, tileType(intType(&b, 32), p.rows, p.columns));
    MlirValue sums = buildProduct(&b, lhs, rhs, p.isRhsTransposed, zeros);
    replaceOp(p.op, VALUES(elementwise(&b, "arith.sitofp", f32Type(&b), VALUES(sums))));
  }
  eraseUnusedValues(kernel);
}

static void normalizeReduction(Arena *arena, MlirOperation op) {
  Builder b = builderBefore(arena, op);
  if (mlirAttributeEqual(attributeOf(op, "reduction_dims"), I64_ARRAY(&b, 1)))
    return;
  mlirOperationSetOperand(op, 0, transposeTile(&b, operandOf(op, 0)));
  setAttribute(op, "reduction_dims", I64_ARRAY(&b, 1));
}

/// A wave can multiply by itself, from an operand that all waves have written to LDS before.
static bool needsAllWaves(const GpuKernel *kernel, MlirOperation branch) {
  const Schedule *s = &kernel->config.schedule;
  Ops products = collectOps(kernel->arena, branch, isContraction);
  for (int i = 0; i < products.count; i++)
    if (usesWarpgroups(s) || waveCount(s) != s->rowWaves ||
        isDefinedWithin(readProduct(products.items[i]).rhsSource, branch))
      return true;
  return false;
}

/// Has the branch ask about all of the tile's rows, and not only those of the wave.
static void askAllWaves(Arena *arena, MlirOperation branch) {
  Builder b = builderBefore(arena, branch);
  MlirValue rows = operandOf(definingOp(operandOf(branch, 0)), 0);
  MlirValue zero = constF32(&b, 0);
  MlirValue flags = transposeTile(&b, choose(&b, rows, constF32(&b, 1), zero));
  MlirValue most = reduceRows(&b, parseAttribute(&b, "#vector.kind<maxnumf>"), flags, zero);
  MlirValue holds = cmpf(&b, FLOAT_GT, most, zero);
  mlirOperationSetOperand(branch, 0, build(&b, "attn.any", intType(&b, 1), VALUES(holds)));
}

static bool branchesOnRows(MlirOperation op) {
  return isOp(op, "scf.if") && isDefinedBy(operandOf(op, 0), "attn.any") &&
         rowsOf(operandOf(definingOp(operandOf(op, 0)), 0)) > 1;
}

void normalizeKernel(const GpuKernel *kernel) {
  Ops products = collectOps(kernel->arena, kernel->op, isContraction);
  for (int i = 0; i < products.count; i++)
    normalizeProduct(kernel->arena, products.items[i]);
  Ops reductions = collectOps(kernel->arena, kernel->op, isTileReduction);
  for (int i = 0; i < reductions.count; i++)
    normalizeReduction(kernel->arena, reductions.items[i]);
  Ops branches = collectOps(kernel->arena, kernel->op, branchesOnRows);
  for (int i = 0; i < branches.count; i++)
    if (needsAllWaves(kernel, branches.items[i]))
      askAllWaves(kernel->arena, branches.items[i]);
}
