#include "Transforms/Blockwise/Tiles.h"

#include "Dialect/BuildOps.h"

/// Canonicalisation inlines a loop of one iteration into the host's code, unless it is mapped.
static void keepIfSingle(const Builder *b, MlirOperation forall, const int64_t *bounds, int count) {
  MlirAttribute *mapping = ARENA_NEW(b->arena, MlirAttribute, count);
  for (int i = 0; i < count; i++) {
    if (bounds[i] != 1)
      return;
    mapping[i] = parseAttribute(b, "#attn.grid");
  }
  setAttribute(forall, "mapping", mlirArrayAttrGet(b->context, count, mapping));
}

Kernel beginKernel(Builder *b, Values counts) {
  int64_t *zeros = ARENA_NEW(b->arena, int64_t, counts.count);
  int64_t *ones = ARENA_NEW(b->arena, int64_t, counts.count);
  int64_t *bounds = ARENA_NEW(b->arena, int64_t, counts.count);
  Values dynamicBounds = NO_VALUES;
  for (int i = 0; i < counts.count; i++) {
    ones[i] = 1;
    if (!matchInteger(counts.items[i], &bounds[i])) {
      bounds[i] = DYNAMIC;
      dynamicBounds = joinValues(b, dynamicBounds, VALUES(counts.items[i]));
    }
  }
  Kernel kernel;
  kernel.op =
      buildOp(b, (OpSpec){.name = "scf.forall",
                          .operands = dynamicBounds,
                          .attributes = ATTRIBUTES(
                              {"staticLowerBound", i64Array(b, counts.count, zeros)},
                              {"staticUpperBound", i64Array(b, counts.count, bounds)},
                              {"staticStep", i64Array(b, counts.count, ones)},
                              {"operandSegmentSizes", I32_ARRAY(b, 0, dynamicBounds.count, 0, 0)},
                              {KERNEL_ATTRIBUTE, unitAttribute(b)}),
                          .regions = 1});
  keepIfSingle(b, kernel.op, bounds, counts.count);
  kernel.body = addBlock(b, kernel.op, 0, typesOf(b, counts));
  kernel.body.before =
      buildOp(&kernel.body, (OpSpec){.name = "scf.forall.in_parallel", .regions = 1});
  addBlock(b, kernel.body.before, 0, (Types){0});

  MlirValue *indices = ARENA_NEW(b->arena, MlirValue, counts.count);
  for (int i = 0; i < counts.count; i++) {
    MlirValue index = mlirBlockGetArgument(kernel.body.block, i);
    indices[i] =
        bounds[i] == 1 ? constI32(&kernel.body, 0) : castInt(&kernel.body, index, intType(b, 32));
  }
  kernel.indices = (Values){indices, counts.count};
  return kernel;
}

void nameKernel(const Kernel *kernel, const char *name) {
  setAttribute(kernel->op, NAME_ATTRIBUTE, stringAttribute(&kernel->body, name));
}

static MlirValue reshape(Builder *b, MlirValue vector, int64_t rows, int64_t columns) {
  return build(b, "vector.shape_cast", tileType(elementTypeOf(vector), rows, columns),
               VALUES(vector));
}

static MlirValue numbers(Builder *b, int64_t count) {
  MlirValue step = build(b, "vector.step", vectorType(indexType(b), count), NO_VALUES);
  return castInt(b, step, intType(b, 32));
}

void enterIf(Builder *b, MlirValue condition) {
  Branch branch = beginIf(b, condition, (Types){0});
  yield(&branch.then, NO_VALUES);
  yield(&branch.otherwise, NO_VALUES);
  *b = branch.then;
  b->before = mlirBlockGetTerminator(b->block);
}

MlirValue rowNumbers(Builder *b, int64_t rows) { return reshape(b, numbers(b, rows), rows, 1); }

MlirValue columnNumbers(Builder *b, int64_t columns) {
  return reshape(b, numbers(b, columns), 1, columns);
}

MlirValue asRow(Builder *b, MlirValue column) {
  return isPresent(column) && isTile(column) ? reshape(b, column, 1, rowsOf(column)) : column;
}

static MlirAttribute combiningKind(const Builder *b, const char *kind) {
  return parseAttribute(b, arenaFormat(b->arena, "#vector.kind<%s>", kind));
}

static MlirValue reduceRows(Builder *b, const char *kind, MlirValue tile, double initial) {
  MlirType type = vectorType(elementTypeOf(tile), dimOf(tile, 0));
  MlirValue reduced =
      buildWith(b, "vector.multi_reduction", type, VALUES(tile, constFloat(b, type, initial)),
                ATTRIBUTES({"kind", combiningKind(b, kind)}, {"reduction_dims", I64_ARRAY(b, 1)}));
  return reshape(b, reduced, dimOf(tile, 0), 1);
}

MlirValue rowMax(Builder *b, MlirValue tile, double initial) {
  return reduceRows(b, "maxnumf", tile, initial);
}

MlirValue rowSum(Builder *b, MlirValue tile) { return reduceRows(b, "add", tile, 0); }

MlirValue totalOf(Builder *b, MlirValue tile) {
  MlirType element = elementTypeOf(tile);
  return buildWith(
      b, "vector.multi_reduction", element, VALUES(tile, constZero(b, element)),
      ATTRIBUTES({"kind", combiningKind(b, "add")}, {"reduction_dims", I64_ARRAY(b, 0, 1)}));
}

MlirValue columnSum(Builder *b, MlirValue tile) {
  MlirType type = tileType(elementTypeOf(tile), columnsOf(tile), rowsOf(tile));
  MlirValue transposed = buildWith(b, "vector.transpose", type, VALUES(tile),
                                   ATTRIBUTES({"permutation", I64_ARRAY(b, 1, 0)}));
  return reshape(b, rowSum(b, transposed), 1, columnsOf(tile));
}

MlirValue anyRow(Builder *b, MlirValue condition) {
  return build(b, "attn.any", intType(b, 1), VALUES(condition));
}

MlirValue zeroUnless(Builder *b, MlirValue condition, MlirValue tile) {
  return isPresent(condition) ? choose(b, condition, tile, constZero(b, typeOf(tile))) : tile;
}

static Values places(const Builder *b, Values indices, Values masks) {
  for (int i = 0; i < masks.count; i++) {
    int64_t known = 0;
    if (isPresent(masks.items[i]) && !(matchInteger(masks.items[i], &known) && known))
      indices = joinValues(b, indices, VALUES(masks.items[i]));
  }
  return indices;
}

MlirValue loadTile(Builder *b, MlirValue memref, Values indices, Values masks) {
  MlirType type = commonType(joinValues(b, indices, masks), elementTypeOf(memref));
  return buildLoadTile(b, type, memref, places(b, indices, masks));
}

void storeTile(Builder *b, MlirValue tile, MlirValue memref, Values indices, Values masks) {
  buildStoreTile(b, tile, memref, places(b, indices, masks));
}

Values indicesOf(const Builder *b, Dimensions dims, Place place) {
  MlirValue ordered[4] = {0};
  const int where[] = {dims.batch, dims.head, dims.position, dims.feature};
  const MlirValue what[] = {place.batch, place.head, place.position, place.feature};
  for (int i = 0; i < COUNT_OF(where); i++)
    if (where[i] >= 0)
      ordered[where[i]] = what[i];
  return joinValues(b, VALUES(place.split), (Values){ordered, COUNT_OF(ordered)});
}

Features features(Builder *b, int64_t size, int64_t tileWidth) {
  Features columns = {.index = columnNumbers(b, tileWidth)};
  if (size < tileWidth)
    columns.exists = cmpi(b, INT_LT, columns.index, constI32(b, size));
  return columns;
}

MlirValue loadRows(Builder *b, MlirValue memref, Dimensions dims, Place place, MlirValue exists,
                   Features columns) {
  place.feature = columns.index;
  return loadTile(b, memref, indicesOf(b, dims, place), VALUES(exists, columns.exists));
}

void storeRows(Builder *b, MlirValue tile, MlirValue memref, Dimensions dims, Place place,
               MlirValue exists, Features columns) {
  place.feature = columns.index;
  storeTile(b, tile, memref, indicesOf(b, dims, place), VALUES(exists, columns.exists));
}

Values broadcastIndices(Builder *b, MlirValue memref, Values indices) {
  int rank = rankOf(memref);
  MlirValue *own = ARENA_NEW(b->arena, MlirValue, rank);
  for (int d = 0; d < rank; d++)
    own[d] = dimOf(memref, d) == 1 ? constI32(b, 0) : indices.items[indices.count - rank + d];
  return (Values){own, rank};
}

Values factorIndices(Builder *b, MlirValue factors, TensorLayout layout, MlirValue array,
                     Place place) {
  Values indices = indicesOf(b, factorDimensions(layout, array), place);
  if (indices.count < TOKEN_FACTOR_RANK)
    indices = joinValues(b, VALUES(constI32(b, 0)), indices);
  return broadcastIndices(b, factors, indices);
}

MlirValue sizeOf(Builder *b, MlirValue shaped, int dimension) {
  return dimension < 0 ? constIndex(b, 1) : buildSize(b, shaped, dimension);
}

MlirValue asLength(Builder *b, MlirValue size) {
  return castInt(b, minBy(b, size, MAX_LENGTH), intType(b, 32));
}
