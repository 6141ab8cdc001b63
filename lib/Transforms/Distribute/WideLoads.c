#include "Transforms/Distribute/WideLoads.h"

#include "Transforms/Distribute/Arguments.h"
#include "Transforms/Distribute/Elements.h"
#include "Transforms/Distribute/GlobalMemory.h"

static MlirValue widen(Builder *b, MlirValue x) { return castInt(b, x, intType(b, 64)); }

static MlirValue isUntouched(Scope *scope, const Unclamped *load) {
  Builder *b = &scope->b;
  MlirValue holds = constBool(b, true), first = rampStart(scope, &load->ramp);
  for (int i = 0; i < load->boundCount; i++) {
    MlirValue bound = scalarOf(scope, operandOf(load->bounds[i], 1));
    bool isUpper = isOp(load->bounds[i], "arith.minsi");
    MlirValue column =
        castInt(b, addBy(b, first, isUpper ? load->ramp.length - 1 : 0), typeOf(bound));
    holds = andi(b, holds, cmpi(b, isUpper ? INT_LE : INT_GE, column, bound));
  }
  for (int i = 0; i < load->columnMasks.count; i++) {
    Ramp ramp;
    MlirValue limit;
    matchRampBelow(load->columnMasks.items[i], &ramp, &limit);
    MlirValue last = addBy(b, rampStart(scope, &ramp), ramp.length - 1);
    holds = andi(b, holds, cmpi(b, INT_LT, last, scalarOf(scope, limit)));
  }
  return holds;
}

static MlirValue isAligned(Scope *scope, const Unclamped *load, int width) {
  Builder *b = &scope->b;
  const Access *access = &load->access;
  MlirValue elements = widen(b, rampStart(scope, &load->ramp));
  for (int d = 0; d + 1 < access->indices.count; d++)
    if (!isIntegerZero(access->indices.items[d]))
      elements = ori(b, elements, strideIn(scope->lowering, access->memref, d));
  MlirValue base = build(b, "llvm.ptrtoint", intType(b, 64),
                         VALUES(bufferOf(scope->lowering, access->memref)->value));
  MlirValue bytes = ori(b, base, mulBy(b, elements, access->elementBytes));
  MlirValue excess = andBy(b, bytes, (int64_t)width * access->elementBytes - 1);
  return cmpi(b, INT_EQ, excess, constI64(b, 0));
}

static Point pointOfVector(Layout layout, int index) {
  return pointAt(layout, index / vectorsPerRow(layout),
                 index % vectorsPerRow(layout) * layout.vector);
}

static Values loadAll(Scope *scope, const Access *load, int width, Layout layout) {
  MlirValue *words = ARENA_NEW(scope->b.arena, MlirValue, vectorCount(layout));
  for (int i = 0; i < vectorCount(layout); i++)
    words[i] = loadRawWords(scope, load, width, pointOfVector(layout, i), layout.vector);
  return (Values){words, vectorCount(layout)};
}

static Values loadTested(Scope *scope, const Access *load, int provedWidth, Layout layout) {
  Builder *b = &scope->b;
  Unclamped unclamped;
  matchUnclamped(b, load, &unclamped);
  MlirValue isWide = isUntouched(scope, &unclamped);
  if (!scope->lowering->chip->hasUnalignedAccess)
    isWide = andi(b, isWide, isAligned(scope, &unclamped, layout.vector));
  isWide = build(b, "llvm.intr.expect", typeOf(isWide), VALUES(isWide, constBool(b, true)));
  MlirType *types = ARENA_NEW(b->arena, MlirType, vectorCount(layout));
  for (int i = 0; i < vectorCount(layout); i++)
    types[i] = wordsType(b, layout.vector * load->elementBytes);
  Branch branch = beginIf(b, isWide, (Types){types, vectorCount(layout)});
  MlirOperation before = b->before;
  b->before = branch.op;
  Scope *wide = newScope(scope, (MlirBlock){0}, branch.then);
  yield(&wide->b, loadAll(wide, &unclamped.access, layout.vector, layout));
  Scope *narrow = newScope(scope, (MlirBlock){0}, branch.otherwise);
  yield(&narrow->b, loadAll(narrow, load, provedWidth, layout));
  b->before = before;
  return resultsOf(b, branch.op);
}

bool prefetchWords(Scope *scope, MlirValue tile, Layout layout) {
  if (!isDefinedBy(tile, "attn.load_tile") || homeOf(scope, tile) != scope ||
      fragmentOf(scope, tile) || layout.equalRows > 1)
    return false;
  Access load = readAccess(scope->b.arena, definingOp(tile));
  int width = accessWidth(scope->lowering->chip, &load, layout.columns.basis);
  bool isTested =
      width < layout.vector && layout.vector <= testedWidth(&scope->b, &load, layout.columns.basis);
  // Turning bytes into conditions, or packing halves of words, would wait for them.
  bool isConverted = bitsOf(elementTypeOf(tile)) == 1 || width * load.elementBytes < 4;
  if (!isTested && (!isConverted || width != layout.vector))
    return false;
  Values words =
      isTested ? loadTested(scope, &load, width, layout) : loadAll(scope, &load, width, layout);
  for (int i = 0; i < words.count; i++)
    remember(scope, tile, pointOfVector(layout, i), RAW_WORDS, words.items[i]);
  remember(scope, tile, pointOfVector(layout, 0), FIRST_PREFETCHED, words.items[0]);
  return true;
}
