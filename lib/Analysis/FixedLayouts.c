#include "Analysis/FixedLayouts.h"

#include "Analysis/Indices.h"
#include "Dialect/Combiner.h"
#include "Ir/Map.h"
#include "Layout/LayoutAttributes.h"

static Layout layoutFor(MlirAttribute attribute, MlirValue tile) {
  Layout layout;
  (void)readLayout(attribute, rowsOf(tile), columnsOf(tile), &layout, NULL);
  return layout;
}

Layout layoutOn(MlirOperation op, const char *name, MlirValue tile) {
  return layoutFor(attributeOf(op, name), tile);
}

static Axis alignAxis(Axis axis, int first, int wholeSize) {
  return resizeAxis(resizeAxis(resizeAxis(axis, first), wholeSize), axis.size);
}

Layout alignToSlice(Layout layout, MlirOperation slice) {
  MlirValue whole = operandOf(slice, 0), part = resultOf(slice, 0);
  layout.rows.size = rowsOf(part);
  layout.columns.size = columnsOf(part);
  return layoutOfAxes(alignAxis(layout.rows, sliceOffset(slice, 0), rowsOf(whole)),
                      alignAxis(layout.columns, sliceOffset(slice, 1), columnsOf(whole)));
}

bool isTileReduction(MlirOperation op) { return isOp(op, "vector.multi_reduction"); }

/// Waves exchange only sums and maxima of f32. Lanes exchange any word, but each of them counts the
/// initial value.
unsigned joinableBits(const Chip *chip, MlirOperation reduction) {
  MlirType element = elementTypeOf(resultOf(reduction, 0));
  if (mlirTypeIsAF32(element) &&
      (hasCombiningKind(reduction, "add") || hasCombiningKind(reduction, "maxnumf")))
    return ~0U;
  bool isIdempotent = combinerOf(attributeOf(reduction, "kind"), element).isIdempotent;
  return isIdempotent && bitsOf(element) == 32 ? laneBitsOf(chip) : 0;
}

bool isMaximum(MlirValue value) {
  return isTileReduction(definingOp(value)) &&
         !(mlirTypeIsAF32(elementTypeOf(value)) && hasCombiningKind(definingOp(value), "add"));
}

static bool findCarriedLayout(MlirOperation op, int index, MlirValue value, Layout *layout) {
  MlirAttribute layouts = attributeOf(op, LAYOUTS_ATTRIBUTE);
  if (!layouts.ptr || index < 0)
    return false;
  *layout = layoutFor(mlirArrayAttrGetElement(layouts, index), value);
  return true;
}

bool findLayout(MlirValue value, Layout *layout) {
  MlirOperation op = definingOp(value);
  if (!op.ptr) {
    MlirOperation owner = mlirBlockGetParentOperation(definingBlock(value));
    return isOp(owner, "scf.for") &&
           findCarriedLayout(owner, (int)mlirBlockArgumentGetArgNumber(value) - 1, value, layout);
  }
  if (isLoopOrBranch(op))
    return findCarriedLayout(op, (int)mlirOpResultGetResultNumber(value), value, layout);
  if (isOp(op, "attn.mma_wait"))
    return findLayout(operandOf(op, 0), layout);
  if (isOp(op, "attn.all_reduce")) {
    Layout source = layoutOn(op, "source_layout", value);
    *layout = layoutOfAxes(source.rows, source.columns);
    return true;
  }
  if (isOp(op, "attn.mma") || isOp(op, "attn.convert_layout")) {
    *layout = layoutOn(op, "layout", value);
    return true;
  }
  if (!isTileReduction(op) && !isOp(op, "vector.contract") && !isOp(op, "attn.load_tile"))
    return false;
  if (!hasAttribute(op, LAYOUT_ATTRIBUTE))
    return false;
  // A reduction's attribute is that of the tile which it reduces.
  *layout = layoutOn(op, LAYOUT_ATTRIBUTE, isTileReduction(op) ? operandOf(op, 0) : value);
  if (isTileReduction(op)) {
    unsigned partialBits = threadBitsOf(layout->columns.basis);
    *layout = layoutOfAxes(layout->rows, (Axis){.size = 1});
    layout->partialBits = partialBits;
  }
  return true;
}

static unsigned findPartialBits(Map *seen, MlirValue value) {
  value = stripRearrangements(value, &(Point){0});
  Layout layout;
  if (findLayout(value, &layout))
    return isMaximum(value) ? 0 : layout.partialBits;
  if (isPresent(lookUpValue(seen, value)))
    return 0;
  mapValue(seen, value, value);
  MlirOperation op = definingOp(value);
  Values sources = isOp(op, "arith.addf") || isOp(op, "arith.mulf")
                       ? VALUES(operandOf(op, 0), operandOf(op, 1))
                       : incomingValues(seen->arena, value);
  unsigned bits = 0;
  for (int i = 0; i < sources.count; i++) {
    MlirValue source = stripRearrangements(sources.items[i], &(Point){0});
    // If only a side that passes its value through has parts, the other side needs them joined.
    bool passesThrough = isOp(op, "scf.if") && !isDefinedWithin(source, op);
    if (!passesThrough && rowsOf(source) * columnsOf(source) == rowsOf(value) * columnsOf(value))
      bits |= findPartialBits(seen, source);
  }
  return bits;
}

unsigned partialBitsOf(Arena *arena, MlirValue value) {
  Map seen = {.arena = arena};
  return findPartialBits(&seen, value);
}
