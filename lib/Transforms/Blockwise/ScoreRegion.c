#include "Transforms/Blockwise/ScoreRegion.h"

#include "Dialect/Derivatives.h"
#include "Transforms/Blockwise/Tiles.h"
#include "Transforms/ScoreOps.h"

#include <math.h>

static MlirValue tileFor(Builder *b, Map *tiles, MlirValue scalar) {
  MlirValue tile = lookUpValue(tiles, scalar);
  if (isPresent(tile))
    return tile;
  tile = isDefinedBy(scalar, "arith.constant")
             ? buildLike(b, definingOp(scalar), typeOf(scalar), NO_VALUES)
             : scalar;
  mapValue(tiles, scalar, tile);
  return tile;
}

/// Dynamic sizes are read on the host.
static MlirValue sizeOfTable(const Builder *b, MlirValue table, int dimension) {
  Builder host =
      builderBefore(b->arena, enclosingOp(mlirBlockGetFirstOperation(b->block), "scf.forall"));
  return sizeOf(&host, table, dimension);
}

/// The i32 that an index was made from, if it was: clamping that takes a quarter of the work.
static MlirValue narrowed(const Builder *b, MlirValue index) {
  if (!isDefinedBy(index, "arith.index_cast"))
    return index;
  MlirValue source = operandOf(definingOp(index), 0);
  return mlirTypeEqual(elementTypeOf(source), intType(b, 32)) ? source : index;
}

/// A score is rounded already, so the reciprocal's rounding does no harm there. In a quotient of
/// positions it could move a step.
static bool scalesScore(MlirOperation op, const Map *varying, double *factor) {
  double divisor = 0;
  if (!isOp(op, "arith.divf") || !mlirTypeIsAF32(typeOf(resultOf(op, 0))) ||
      !isPresent(lookUpValue(varying, operandOf(op, 0))) || !matchFloat(operandOf(op, 1), &divisor))
    return false;
  *factor = 1 / divisor;
  return isnormal((float)*factor);
}

static MlirValue loadClamped(Builder *b, MlirValue table, const MlirValue *indices) {
  int rank = rankOf(table);
  MlirValue *clamped = ARENA_NEW(b->arena, MlirValue, rank);
  MlirValue hasElements = NO_VALUE;
  for (int d = 0; d < rank; d++) {
    MlirValue size = sizeOfTable(b, table, d), index = narrowed(b, indices[d]);
    MlirValue last = castInt(b, minBy(b, addBy(b, size, -1), INT32_MAX), elementTypeOf(index));
    MlirValue zero = constZero(b, typeOf(last));
    clamped[d] = castInt(b, clampi(b, index, zero, last), intType(b, 32));
    hasElements = both(b, hasElements, cmpi(b, INT_GT, size, constIndex(b, 0)));
  }
  return loadTile(b, table, (Values){clamped, rank}, VALUES(hasElements));
}

void inlineScalarOp(Builder *b, Map *tiles, MlirOperation op) {
  int count = operandCount(op);
  MlirValue *operands = ARENA_NEW(b->arena, MlirValue, count);
  for (int i = 0; i < count; i++)
    operands[i] = tileFor(b, tiles, operandOf(op, i));
  int64_t dimension = 0;
  if (isSizeOfTable(op) && matchInteger(operands[1], &dimension)) {
    mapValue(tiles, resultOf(op, 0), sizeOfTable(b, operands[0], (int)dimension));
    return;
  }
  if (count > 0 && mlirTypeIsAMemRef(typeOf(operands[0]))) {
    mapValue(tiles, resultOf(op, 0), loadClamped(b, operands[0], operands + 1));
    return;
  }
  MlirType shape = commonType((Values){operands, count}, f32Type(b));
  for (int i = 0; i < count; i++)
    operands[i] = broadcastTo(b, operands[i], shape);
  MlirType *types = ARENA_NEW(b->arena, MlirType, resultCount(op));
  for (int i = 0; i < resultCount(op); i++)
    types[i] = withElement(shape, elementTypeOf(resultOf(op, i)));
  Values widened = buildScoreOp(b, op, (Types){types, resultCount(op)}, (Values){operands, count});
  for (int i = 0; i < resultCount(op); i++)
    mapValue(tiles, resultOf(op, i), widened.items[i]);
}

MlirValue inlineScoreRegion(Builder *b, MlirBlock region, Values arguments, Map *tiles) {
  for (int i = 0; i < arguments.count; i++) {
    MlirValue own = mlirBlockGetArgument(region, i), given = arguments.items[i];
    mapValue(tiles, own, mlirTypeIsAIndex(typeOf(own)) ? castInt(b, given, indexType(b)) : given);
  }
  MlirOperation terminator = mlirBlockGetTerminator(region);
  Map varying = {.arena = b->arena};
  if (mlirTypeIsAFloat(elementTypeOf(arguments.items[0])))
    mapValue(&varying, mlirBlockGetArgument(region, 0), arguments.items[0]);
  FOR_EACH_OP(op, region) {
    double factor = 1;
    if (scalesScore(op, &varying, &factor))
      mapValue(tiles, resultOf(op, 0), scaleBy(b, tileFor(b, tiles, operandOf(op, 0)), factor));
    else if (op.ptr != terminator.ptr)
      inlineScalarOp(b, tiles, op);
    if (passesDerivative(op, &varying))
      mapValue(&varying, resultOf(op, 0), resultOf(op, 0));
  }
  return tileFor(b, tiles, operandOf(terminator, 0));
}
