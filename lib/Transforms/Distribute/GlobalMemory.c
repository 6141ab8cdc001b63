#include "Transforms/Distribute/GlobalMemory.h"

#include "Analysis/FixedLayouts.h"
#include "Dialect/Problem.h"
#include "Dialect/Strides.h"
#include "Transforms/Distribute/Arguments.h"
#include "Transforms/Distribute/Elements.h"
#include "Transforms/Distribute/Roles.h"
#include "Transforms/Distribute/WideStores.h"

/// Offsets into a bounded buffer stay below this, and one with the top bit set is out of bounds.
enum { BUFFER_BYTES = INT32_MAX };

/// A load or a store, in the scope that it is lowered in.
typedef struct ScopedAccess {
  Scope *scope;
  MlirValue tile, memref;
  Values indices, masks;
  int elementBytes;
  int width; ///< The columns that one instruction covers.
  int run;   ///< If not 0, the last index is the column's remainder by this.
} ScopedAccess;

static ScopedAccess withWidth(Scope *scope, Access a, int width) {
  int run = columnRunOf(&a);
  return (ScopedAccess){scope, a.tile, a.memref, a.indices, a.masks, a.elementBytes, width, run};
}

static ScopedAccess scopeAccess(Scope *scope, MlirOperation op, Basis columns) {
  Access a = readAccess(scope->b.arena, op);
  return withWidth(scope, a, accessWidth(scope->lowering->chip, &a, columns));
}

static int accessAlignment(const ScopedAccess *a) {
  return a->elementBytes * (a->scope->lowering->chip->hasUnalignedAccess ? 1 : a->width);
}

/// Null if nothing is masked. The mask numbered `skipped` is left out.
static MlirValue maskAt(const ScopedAccess *a, Point point, int skipped) {
  MlirValue mask = NO_VALUE;
  for (int i = 0; i < a->masks.count; i++)
    if (i != skipped)
      mask = both(&a->scope->b, mask, elementAt(a->scope, a->masks.items[i], point));
  return mask;
}

static MlirValue strideBytes(const ScopedAccess *a, int dimension) {
  Lowering *lowering = a->scope->lowering;
  return mulBy(&lowering->root->b, strideIn(lowering, a->memref, dimension), a->elementBytes);
}

static bool isShared(const ScopedAccess *a, int dimension, Point point) {
  return isWaveUniform(a->scope->lowering->chip, a->indices.items[dimension], point);
}

/// The address with every index at the part that a wave shares. It stays in scalar registers.
/// The strides that vary in a buffer fit a word, and their products then take two instructions.
static MlirValue sharedAddress(const ScopedAccess *a, Point point, bool isBuffer) {
  Builder *b = &a->scope->b;
  MlirValue bytes = constI64(b, 0);
  for (int d = 0; d < a->indices.count; d++) {
    Ramp ramp;
    MlirValue index = a->indices.items[d];
    if (isShared(a, d, point))
      index = elementAt(a->scope, index, point);
    else if (matchRamp(index, &ramp))
      index = rampStart(a->scope, &ramp);
    else
      continue;
    MlirValue stride = strideBytes(a, d);
    if (isBuffer && !isShared(a, d, point))
      stride = castInt(b, castInt(b, stride, intType(b, 32)), intType(b, 64));
    bytes = addi(b, bytes, muli(b, castInt(b, index, intType(b, 64)), stride));
  }
  return advance(b, bufferOf(a->scope->lowering, a->memref)->value, bytes);
}

/// LLVM may move a constant out of a signed clamp and into the instruction. What is left in the
/// register is then negative, and the hardware's sum of the two does not wrap.
static MlirValue gatheredIndex(const ScopedAccess *a, MlirValue index, Point point) {
  MlirValue element = elementAt(a->scope, index, point);
  index = stripRearrangements(index, &point);
  if (isDefinedBy(index, "arith.remui") || isDefinedBy(index, "arith.minui"))
    return element;
  return a->scope->lowering->instructions->hideFromOptimizer(&homeOf(a->scope, index)->b, element);
}

static Basis withinRun(Basis columns, int run) {
  return resizeAxis((Axis){.basis = columns}, run).basis;
}

/// The rest of the address: what varies by thread, and what tells a thread's accesses apart. That
/// is added last, where it folds into the instruction, or else stays in scalar registers.
typedef struct Offset {
  MlirValue varying, constant;
} Offset;

static Offset threadOffset(const ScopedAccess *a, Point point, MlirType type) {
  Builder *b = &a->scope->b;
  MlirValue varying = constZero(b, type);
  MlirValue constant = varying;
  for (int d = 0; d < a->indices.count; d++) {
    MlirValue index = a->indices.items[d];
    if (isShared(a, d, point))
      continue;
    MlirValue stride = castInt(b, strideBytes(a, d), type);
    Ramp ramp;
    if (matchRamp(index, &ramp)) {
      Coordinate coordinate = ramp.isAlongRows ? point.row : point.column;
      index = threadCoordinate(a->scope->lowering, coordinate.basis);
      constant = addi(b, constant, mulBy(b, stride, coordinate.offset));
    } else if (d == a->indices.count - 1 && a->run > 0) {
      index = threadCoordinate(a->scope->lowering, withinRun(point.column.basis, a->run));
      constant = addi(b, constant, mulBy(b, stride, point.column.offset % a->run));
    } else {
      index =
          bitsOf(type) == 32 ? gatheredIndex(a, index, point) : elementAt(a->scope, index, point);
    }
    varying = addi(b, varying, muli(b, zeroExtend(b, index, type), stride));
  }
  return (Offset){varying, constant};
}

static bool hasRampsAlongRows(const ScopedAccess *a, Point point) {
  Ramp ramp;
  for (int d = 0; d < a->indices.count; d++)
    if (rowsOf(a->indices.items[d]) > 1 &&
        (!matchRamp(a->indices.items[d], &ramp) || isShared(a, d, point)))
      return false;
  return true;
}

static MlirValue addressAt(const ScopedAccess *a, Point point) {
  Builder *b = &a->scope->b;
  // Each row's multiple of a dynamic stride would take two registers of the few that a producer
  // has. So it goes from one row to the next in powers of two.
  int step = point.row.offset & -point.row.offset;
  if (a->scope->lowering->role->isProducer && step < point.row.offset &&
      hasRampsAlongRows(a, point)) {
    Point earlier = point, distance = {{point.row.basis, step}, {point.column.basis, 0}};
    earlier.row.offset -= step;
    MlirValue address = addressAt(a, earlier);
    return advance(b, address, threadOffset(a, distance, intType(b, 64)).constant);
  }
  MlirValue shared = sharedAddress(a, point, false);
  Offset offset = threadOffset(a, point, intType(b, 64));
  if (a->scope->lowering->chip->hasScalarBases)
    return advance(b, shared, addi(b, offset.varying, offset.constant));
  return advance(b, advance(b, shared, offset.varying), offset.constant);
}

/// Whether `threadOffset` fits 31 bits. Only that part must: tensors may be far larger.
static bool fitsBuffer(const ScopedAccess *a, Point point) {
  Lowering *lowering = a->scope->lowering;
  int varyingCount = 0;
  for (int d = 0; d < a->indices.count; d++)
    varyingCount += !isShared(a, d, point);
  int64_t room = BUFFER_BYTES / a->elementBytes / maxOf(varyingCount, 1);
  for (int d = 0; d < a->indices.count; d++) {
    if (isShared(a, d, point))
      continue;
    Ramp ramp;
    int64_t extent = matchRamp(a->indices.items[d], &ramp) ? ramp.length : dimOf(a->memref, d);
    // Only within a tile or a page is it fair to limit a stride that the launch gives.
    int64_t known = 0;
    MlirValue stride = strideIn(lowering, a->memref, d);
    if (extent == DYNAMIC || (extent > MAX_HEAD_SIZE && !matchInteger(stride, &known)) ||
        !requireAtMost(lowering, stride, room / maxOf(extent, 1)))
      return false;
  }
  return varyingCount > 0;
}

/// LLVM would join a limit's own minimum and the next into `v_min3`, which has no scalar form. A
/// descriptor in vector registers then costs a loop over the lanes. That has been seen only in
/// RDNA's deep pipelines, and elsewhere hiding the limit costs time.
static MlirValue opaqueLimit(Scope *scope, MlirValue limit) {
  MlirValue end = scalarOf(scope, limit);
  const GpuKernel *kernel = scope->lowering->kernel;
  if (kernel->chip->architecture != ARCH_RDNA || kernel->config.schedule.products[0].prefetch < 2 ||
      (!isDefinedBy(end, "arith.minsi") && !isDefinedBy(end, "arith.maxsi")))
    return end;
  Scope *home = homeOf(scope, limit);
  MlirValue known = recall(home, limit, (Point){0}, OPAQUE);
  if (isPresent(known))
    return known;
  const Instructions *instructions = scope->lowering->instructions;
  end = instructions->firstLane(&home->b, instructions->hideFromOptimizer(&home->b, end));
  return remember(home, limit, (Point){0}, OPAQUE, end);
}

/// Finds a mask `row < limit` that the buffer's own bound can enforce, for no instruction at all.
/// Returns its number or -1, and the bytes that exist after the first `skipped` columns.
static int boundByRows(const ScopedAccess *a, Point point, MlirValue *bytes, int *skipped) {
  Builder *b = &a->scope->b;
  int last = a->indices.count - 1;
  int rowDimension = -1;
  Ramp ramp;
  for (int d = 0; d <= last; d++) {
    if (rankOf(a->indices.items[d]) == 0)
      continue;
    if (!matchRamp(a->indices.items[d], &ramp) || ramp.isAlongRows != (d < last) ||
        (d < last && rowDimension >= 0))
      return -1;
    rowDimension = d < last ? d : rowDimension;
  }
  int64_t width = dimOf(a->memref, last);
  // The bound counts from the tile's first row, but a row that a wave shares starts the buffer.
  if (rowDimension < 0 || isShared(a, rowDimension, point) || ramp.isAlongRows ||
      width == DYNAMIC || !hasUnitInnerStride(a->memref))
    return -1;
  bool startsInRow = ramp.addendCount > 0;
  if (startsInRow && ramp.length > width)
    return -1;
  for (int i = 0; i < a->masks.count; i++) {
    MlirValue limit;
    if (!matchRampBelow(a->masks.items[i], &ramp, &limit) || !ramp.isAlongRows)
      continue;
    MlirValue start = rampStart(a->scope, &ramp);
    // Written without a clamp, which LLVM would move to the vector unit.
    MlirValue end = opaqueLimit(a->scope, limit);
    MlirValue stride = castInt(b, strideBytes(a, rowDimension), intType(b, 32));
    int64_t knownStride = 0;
    if (matchInteger(stride, &knownStride)) {
      if (knownStride < width * a->elementBytes)
        return -1;
      MlirValue rows = minsi(b, end, addBy(b, start, ramp.length));
      *bytes = muli(b, subi(b, rows, minsi(b, end, start)), stride);
      return i;
    }
    // If rows overlap, one past the limit may read data of a row before it, but never padding.
    if (startsInRow || !hasAttribute(definingOp(a->tile), IGNORES_MASKED_ROWS_ATTRIBUTE))
      return -1;
    MlirValue lastRow = minBy(b, subi(b, addBy(b, end, -1), start), ramp.length - 1);
    // A scalar offset might escape this bound. Each part of a wide row gets a buffer instead, and
    // the parts share their offset registers.
    enum { PART_COLUMNS = 256 };
    *skipped = (int)minOf(point.column.offset & -PART_COLUMNS, width);
    MlirValue span = addBy(b, muli(b, lastRow, stride), (width - *skipped) * a->elementBytes);
    MlirValue hasRows = cmpi(b, INT_LT, start, end);
    *bytes = choose(b, hasRows, span, constI32(b, 0));
    return i;
  }
  return -1;
}

/// Whether columns count along the last dimension alone, one element apart.
static bool hasPlainColumns(const ScopedAccess *a) {
  int last = a->indices.count - 1;
  Ramp ramp;
  if (!matchRamp(a->indices.items[last], &ramp) || ramp.isAlongRows ||
      !hasUnitInnerStride(a->memref))
    return false;
  for (int d = 0; d < last; d++)
    if (columnsOf(a->indices.items[d]) > 1)
      return false;
  return true;
}

/// Whether such columns never reach into another row.
static bool hasSeparateRows(const ScopedAccess *a) {
  int last = a->indices.count - 1;
  for (int d = 0; d < last; d++) {
    int64_t stride = 0;
    if (rankOf(a->indices.items[d]) > 0 &&
        (!matchInteger(strideIn(a->scope->lowering, a->memref, d), &stride) ||
         stride < dimOf(a->memref, last)))
      return false;
  }
  return true;
}

static MlirValue loadThroughBuffer(const ScopedAccess *a, Point point, MlirType words) {
  Lowering *lowering = a->scope->lowering;
  Builder *b = &a->scope->b;
  MlirValue bytes = constI32(b, BUFFER_BYTES);
  int skipped = 0;
  int bounded = boundByRows(a, point, &bytes, &skipped);
  MlirValue mask = maskAt(a, point, bounded);
  MlirValue start = sharedAddress(a, point, true);
  if (skipped > 0)
    start = advance(b, start, constI64(b, (int64_t)skipped * a->elementBytes));
  point.column.offset -= skipped;
  MlirValue buffer = lowering->instructions->boundedBuffer(b, lowering->chip, start, bytes);
  // The columns' constant is added last, so that a row's loads share one offset register. As a
  // scalar it may escape the bound, which only separate rows allow.
  int constant = hasPlainColumns(a) ? point.column.offset * a->elementBytes : 0;
  point.column.offset -= constant / a->elementBytes;
  // Such a tile's indices are ramps. Its loops then share one offset, and need not keep its terms.
  ScopedAccess outer = *a;
  outer.scope = bounded >= 0 ? lowering->root : a->scope;
  Offset parts = threadOffset(&outer, point, intType(b, 32));
  MlirValue offset = addi(&outer.scope->b, parts.varying, parts.constant);
  if (isPresent(mask))
    offset = choose(b, mask, offset, constI32(b, INT32_MIN));
  int scalar = hasSeparateRows(a) ? constant : 0;
  offset = addBy(b, offset, constant - scalar);
  return lowering->instructions->loadFromBuffer(b, buffer, offset, scalar, words);
}

static MlirValue loadThroughPointer(const ScopedAccess *a, Point point, MlirType words) {
  Builder *b = &a->scope->b;
  MlirValue address = addressAt(a, point);
  MlirValue mask = maskAt(a, point, -1);
  Branch branch = {.then = *b};
  if (isPresent(mask))
    branch = beginIf(b, mask, TYPES(words));
  MlirValue loaded = loadFrom(&branch.then, address, words, accessAlignment(a));
  // That lets a load which all threads share go through the scalar cache. NVIDIA has none, and
  // its assembler would take the promise to sink a prefetch down to its use.
  if (a->scope->lowering->chip->hasScalarLoads &&
      (rowsOf(a->tile) == 1 || isWaveUniform(a->scope->lowering->chip, a->tile, point)) &&
      !bufferOf(a->scope->lowering, a->memref)->isWritten)
    setAttribute(definingOp(loaded), "invariant", unitAttribute(b));
  if (!isPresent(mask))
    return loaded;
  // A scalar load's block is one instruction long.
  const Lowering *lowering = a->scope->lowering;
  if (!isTile(a->tile) && lowering->instructions->waitOutHazards)
    lowering->instructions->waitOutHazards(&branch.then, lowering->chip);
  yield(&branch.then, VALUES(loaded));
  yield(&branch.otherwise, VALUES(constZero(&branch.otherwise, words)));
  return resultOf(branch.op, 0);
}

static MlirValue loadWords(const ScopedAccess *a, Point point) {
  MlirValue known = recall(a->scope, a->tile, point, RAW_WORDS);
  if (isPresent(known))
    return known;
  MlirType words = wordsType(&a->scope->b, a->width * a->elementBytes);
  const GpuKernel *kernel = a->scope->lowering->kernel;
  // Through a pointer a mask is a branch, which would cut a product in two.
  bool isMaskedRow = a->masks.count > 0 && point.column.basis && kernel->config.schedule.op;
  bool usesBuffer =
      kernel->chip->hasBufferLoads && (rowsOf(a->tile) > 1 || isMaskedRow) && fitsBuffer(a, point);
  return remember(a->scope, a->tile, point, RAW_WORDS,
                  usesBuffer ? loadThroughBuffer(a, point, words)
                             : loadThroughPointer(a, point, words));
}

MlirValue loadRawWords(Scope *scope, const Access *load, int width, Point point, int count) {
  ScopedAccess a = withWidth(scope, *load, width);
  Builder *b = &scope->b;
  if (count == width)
    return loadWords(&a, point);
  MlirValue parts[MAX_VECTOR];
  MlirType type = laneVectorType(storedType(b, elementTypeOf(a.tile)), width);
  for (int i = 0; i < count / width; i++, point.column.offset += width)
    parts[i] = reinterpret(b, loadWords(&a, point), type);
  return asWords(b, concatVectors(b, parts, count / width));
}

MlirValue loadVector(Scope *scope, MlirOperation load, Point point, int count) {
  ScopedAccess a = scopeAccess(scope, load, point.column.basis);
  Point bases = {.row.basis = point.row.basis, .column.basis = point.column.basis};
  MlirValue prefetched = recall(scope, a.tile, bases, FIRST_PREFETCHED);
  if (isPresent(prefetched))
    a.width = vectorLength(prefetched) * bytesOf(elementTypeOf(prefetched)) / a.elementBytes;
  Builder *b = &scope->b;
  MlirType element = elementTypeOf(a.tile);
  int skipped = point.column.offset % a.width;
  int loadCount = (int)ceilDiv(count, a.width);
  MlirValue loaded[MAX_VECTOR];
  point.column.offset -= skipped;
  for (int i = 0; i < loadCount; i++, point.column.offset += a.width)
    loaded[i] =
        reinterpret(b, loadWords(&a, point), laneVectorType(storedType(b, element), a.width));
  return fromStored(b, sliceVector(b, concatVectors(b, loaded, loadCount), skipped, count),
                    element);
}

bool copyToLds(Scope *scope, MlirOperation load, Point point, int count, MlirValue to) {
  ScopedAccess a = scopeAccess(scope, load, point.column.basis);
  if (count > a.width)
    return false;
  MlirValue from = addressAt(&a, point);
  scope->lowering->instructions->copyToLds(&scope->b, to, from, count * a.elementBytes,
                                           maskAt(&a, point, -1));
  return true;
}

/// How many of a thread's rows, and of its columns, go to one place: all of them, or one.
typedef struct Sharing {
  int rows, columns;
} Sharing;

static Sharing sharingOf(const ScopedAccess *a, Layout layout) {
  Sharing sharing = {countPerThread(layout.rows), countPerThread(layout.columns)};
  for (int d = 0; d < a->indices.count; d++) {
    Point marks = {.row.offset = 1, .column.offset = 2};
    stripRearrangements(a->indices.items[d], &marks);
    if (marks.row.offset == 1 || marks.column.offset == 1)
      sharing.rows = 1;
    if (marks.row.offset == 2 || marks.column.offset == 2)
      sharing.columns = 1;
  }
  return sharing;
}

/// Joins `element` to `all`, which may be null. A masked element counts as 0.
static MlirValue joinElement(const ScopedAccess *a, Atomic atomic, MlirValue all, Point point) {
  Builder *b = &a->scope->b;
  MlirValue element = elementAt(a->scope, a->tile, point);
  MlirValue mask = maskAt(a, point, -1);
  if (isPresent(mask))
    element = choose(b, mask, element, constZero(b, typeOf(element)));
  if (!isPresent(all))
    return element;
  return build(b, atomic == ATOMIC_ADD ? "arith.addi" : "arith.maxui", typeOf(all),
               VALUES(all, element));
}

/// A thread first joins its own elements that share a place. A 0 changes neither a sum nor a
/// maximum, so it is not sent, and nor is anything for a place whose elements are all masked.
static void lowerAtomic(const ScopedAccess *a, Atomic atomic, Layout layout, MlirValue isOwner) {
  Builder *b = &a->scope->b;
  Sharing sharing = sharingOf(a, layout);
  for (int row = 0; row < countPerThread(layout.rows); row += sharing.rows) {
    for (int column = 0; column < countPerThread(layout.columns); column += sharing.columns) {
      MlirValue all = NO_VALUE;
      for (int i = 0; i < sharing.rows * sharing.columns; i++)
        all = joinElement(a, atomic, all,
                          pointAt(layout, row + i / sharing.columns, column + i % sharing.columns));
      MlirValue address = addressAt(a, pointAt(layout, row, column));
      MlirValue matters = cmpi(b, INT_NE, all, constZero(b, typeOf(all)));
      Branch branch = beginIf(b, both(b, isOwner, matters), (Types){0});
      a->scope->lowering->instructions->update(&branch.then, atomic, address, all);
      yield(&branch.then, NO_VALUES);
      yield(&branch.otherwise, NO_VALUES);
    }
  }
}

void lowerStore(Scope *scope, MlirOperation store) {
  Builder *b = &scope->b;
  Layout layout = layoutOn(store, LAYOUT_ATTRIBUTE, operandOf(store, 0));
  Access access = readAccess(b->arena, store);
  Axis columns =
      atomicOf(store) ? layout.columns : tradedColumns(scope->lowering, &access, layout.columns);
  ScopedAccess a =
      withWidth(scope, access, accessWidth(scope->lowering->chip, &access, columns.basis));
  MlirValue isOwner = isOwnerIn(scope->lowering, layout);
  if (atomicOf(store)) {
    lowerAtomic(&a, atomicOf(store), layoutOfAxes(layout.rows, layout.columns), isOwner);
    return;
  }
  for (int row = 0; row < countPerThread(layout.rows); row++) {
    for (int column = 0; column < countPerThread(columns); column += a.width) {
      Point point = {coordinateAt(layout.rows, row), coordinateAt(columns, column)};
      MlirValue vector = columns.basis == layout.columns.basis
                             ? toStored(b, vectorAt(scope, a.tile, point, a.width))
                             : tradeWords(scope, &access, layout, row, column);
      MlirValue address = addressAt(&a, point);
      storeIf(b, both(b, isOwner, maskAt(&a, point, -1)), address, vector, accessAlignment(&a));
    }
  }
}
