#include "Transforms/Blockwise/Doubts.h"

#include "Transforms/Buffers.h"

/// Sums keep 13 bits after the largest term's first, so a score under this errs by about 1/64: a
/// quarter of what rounding its weight to fp8 may cost.
static const double largeScore = 64;

MlirValue allocateDoubts(Builder *host, const Problem *problem, MlirValue runs) {
  Values sizes = VALUES(runs);
  for (int d = 0; d < rankOf(problem->q) - 1; d++)
    sizes = joinValues(host, sizes, VALUES(sizeOf(host, problem->q, d)));
  return allocateWithSizes(host, f32Type(host), sizes);
}

static Values placeOfDoubts(Builder *b, const WorkItem *item) {
  Place place = placeOfRows(b, item);
  place.split = constI32(b, 0);
  return indicesOf(b, item->problem->queryDims, place);
}

void storeDoubts(Builder *b, const WorkItem *item, Totals totals) {
  MlirValue size = absf(b, totals.max), zero = constZero(b, typeOf(size));
  MlirValue isLarge = cmpf(b, FLOAT_GT, size, constF32(b, largeScore));
  MlirValue doubt = choose(b, isLarge, constFloat(b, typeOf(size), 1), zero);
  if (isPresent(totals.isEmpty))
    doubt = choose(b, totals.isEmpty, zero, doubt);
  storeTile(b, doubt, item->problem->doubts, placeOfDoubts(b, item), VALUES(item->rows.isStored));
}

void enterIfInDoubt(Builder *b, const WorkItem *item) {
  MlirValue workspace = item->problem->doubts, runs = sizeOf(b, workspace, 0);
  MlirValue hasRun = cmpi(b, INT_GT, runs, constIndex(b, 0));
  MlirValue doubts =
      loadTile(b, workspace, placeOfDoubts(b, item), VALUES(item->rows.isStored, hasRun));
  MlirValue count = totalOf(b, doubts);
  MlirValue isInDoubt = cmpf(b, FLOAT_GT, count, constF32(b, 0));
  enterIf(b, ori(b, isInDoubt, xorBy(b, hasRun, 1)));
}
