#include "Transforms/ValueSlices.h"

#include "Configure/Tiling.h"
#include "Dialect/Kernel.h"
#include "Ir/Diagnostics.h"

/// An integer: v holds k's features from this one on.
#define SLICE_ATTRIBUTE "attn.v_in_k"

enum { MAX_PLAIN_RANK = 4 };

/// A slice in steps of 1, or else the whole of an array. Its sizes are left out: those of k and v
/// agree, by the op's rules.
typedef struct Slice {
  MlirValue source;
  int64_t offsets[MAX_PLAIN_RANK];
  MlirValue dynamicOffsets[MAX_PLAIN_RANK];
} Slice;

static Slice wholeOf(MlirValue array) { return (Slice){.source = underCasts(array)}; }

static Slice sliceOf(MlirValue array) {
  MlirOperation op = definingOp(underCasts(array));
  if ((!isOp(op, "tensor.extract_slice") && !isOp(op, "memref.subview")) ||
      rankOf(operandOf(op, 0)) != rankOf(array))
    return wholeOf(array);
  Slice slice = wholeOf(operandOf(op, 0));
  for (int d = 0, operand = 1; d < rankOf(array); d++) {
    if (mlirDenseI64ArrayGetElement(attributeOf(op, "static_strides"), d) != 1)
      return wholeOf(array);
    slice.offsets[d] = mlirDenseI64ArrayGetElement(attributeOf(op, "static_offsets"), d);
    MlirValue offset = slice.offsets[d] == DYNAMIC ? operandOf(op, operand++) : NO_VALUE;
    if (isPresent(offset) && !matchInteger(offset, &slice.offsets[d]))
      slice.dynamicOffsets[d] = offset;
  }
  return slice;
}

/// The feature of `k` at which `v` starts, if they have the same rows; or a negative number.
static int64_t featureWithin(Slice k, Slice v, int last) {
  for (int d = 0; d < last; d++)
    if (k.offsets[d] != v.offsets[d] || !isSame(k.dynamicOffsets[d], v.dynamicOffsets[d]))
      return -1;
  bool isKnown = isSame(k.source, v.source) && k.offsets[last] >= 0 && v.offsets[last] >= 0;
  return isKnown ? v.offsets[last] - k.offsets[last] : -1;
}

static bool fitsWithinKeys(const Problem *p, int64_t first) {
  return !p->isVectorized && mlirTypeEqual(elementTypeOf(p->k), elementTypeOf(p->v)) &&
         first >= 0 && first <= p->dHead - dimOf(p->v, p->valueDims.feature);
}

/// Negative if v is no slice of k, or of what k is a slice of.
static int64_t findFirstFeature(const Problem *p) {
  if (p->isVectorized || isSame(p->k, p->v))
    return -1;
  int64_t first = featureWithin(wholeOf(p->k), sliceOf(p->v), p->keyDims.feature);
  if (first < 0)
    first = featureWithin(sliceOf(p->k), sliceOf(p->v), p->keyDims.feature);
  return fitsWithinKeys(p, first) ? first : -1;
}

static bool isForward(MlirOperation op) {
  return isAttention(op) && !isAttentionBackward(op) && !isBlockMap(op);
}

void noteValueSlice(MlirOperation op) {
  if (!isForward(op))
    return;
  Problem problem = readProblem(op);
  Builder b = builderBefore(NULL, op);
  int64_t first = findFirstFeature(&problem);
  if (first >= 0)
    setAttribute(op, SLICE_ATTRIBUTE, intAttribute(&b, 64, first));
}

static bool fold(MlirOperation op, Options options) {
  Problem p = readProblem(op);
  Builder b = builderBefore(NULL, op);
  int64_t first = findFirstFeature(&p);
  MlirAttribute noted = attributeOf(op, SLICE_ATTRIBUTE);
  if (noted.ptr) {
    bool isI64 = mlirTypeEqual(mlirAttributeGetType(noted), intType(&b, 64));
    first = isI64 && mlirAttributeIsAInteger(noted) ? mlirIntegerAttrGetValueInt(noted) : -1;
    if (!fitsWithinKeys(&p, first))
      return opError(op, SLICE_ATTRIBUTE " must be the feature of k at which v starts");
    mlirOperationRemoveAttributeByName(op, stringRef(SLICE_ATTRIBUTE));
  }
  if (first < 0 || hasAttribute(op, CONFIG_ATTRIBUTE))
    return true;
  if (!applyOpOptions(op, &options))
    return false;
  p.v = p.k;
  p.slicesValues = true;
  p.firstValue += first;
  const Chip *chip = options.chip[0] ? findChip(options.chip, NULL) : NULL;
  // With no chip there is always a tile, but it has a schedule only if every chip can run it.
  Tiling tiling;
  if (!chooseTiling(&p, FORWARD_KERNEL, chip, &options, &tiling, NULL) ||
      !(tiling.schedule.op || options.isa != ISA_AUTO))
    return true;
  mlirOperationSetOperand(op, CLAUSE_V, p.k);
  setAttribute(op, "v_first", intAttribute(&b, 64, p.firstValue));
  setAttribute(op, "v_count", intAttribute(&b, 64, p.dValue));
  return true;
}

bool foldValueSlices(MlirOperation module, const Options *options) {
  Arena arena = {0};
  Ops ops = collectOps(&arena, module, isForward);
  bool succeeded = true;
  for (int i = 0; succeeded && i < ops.count; i++)
    succeeded = fold(ops.items[i], *options);
  arenaFree(&arena);
  return succeeded;
}
