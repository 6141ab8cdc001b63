#include "Transforms/Schedule/Prefetcher.h"

#include "Analysis/FixedLayouts.h"
#include "Analysis/Indices.h"
#include "Analysis/Streams.h"
#include "Layout/LayoutAttributes.h"
#include "Transforms/Schedule/Lookahead.h"

enum { MAX_COPIES = 2 };

typedef struct Slice {
  int firstStep, lastStep;
  int prefetch;
  bool isAsync; ///< It is copied straight to LDS, and so is not prefetched into registers.
  /// One copy for each swizzle that its readers want: this iteration's buffer, and the next one's.
  MlirAttribute swizzles[MAX_COPIES];
  MlirValue buffers[MAX_COPIES][2];
  MlirValue data;
  MlirValue held;        ///< The tile, between the writes of its two copies.
  MlirValue indices;     ///< For the next fetch: one iteration further ahead than the data.
  MlirValue nextIndices; ///< For the fetch after that, if they were issued by themselves.
  Layout dataLayout, indexLayout;
  struct Slice *lender; ///< An earlier one whose indices it takes, in place of loading its own.
} Slice;

static const Step *stepAt(const Prefetcher *p, int position) {
  return &p->steps[position % p->stepCount];
}

static MlirOperation productAt(const Prefetcher *p, int position) {
  return p->products.items[stepAt(p, position)->product];
}

static MlirValue sourceAt(const Prefetcher *p, int position) {
  return readProduct(productAt(p, position)).rhsSource;
}

static int firstColumnAt(const Prefetcher *p, int position) {
  return firstColumnOf(p->pipeliner, productAt(p, position), stepAt(p, position)->sliceNumber);
}

/// The copy of `slice` that `contract` can read; -1 if it has no room for another.
static int findCopy(const Slice *slice, MlirOperation contract) {
  for (int copy = 0; copy < MAX_COPIES; copy++)
    if (!slice->swizzles[copy].ptr ||
        mlirAttributeEqual(slice->swizzles[copy], attributeOf(contract, SWIZZLE_ATTRIBUTE)))
      return copy;
  return -1;
}

/// The slice of an earlier step, if this one reads the same.
static Slice *findSlice(const Prefetcher *p, int position) {
  MlirOperation contract = productAt(p, position);
  for (int i = 0; i < position; i++)
    if (isSame(sourceAt(p, i), sourceAt(p, position)) &&
        firstColumnAt(p, i) == firstColumnAt(p, position) &&
        findCopy(p->steps[i].slice, contract) >= 0)
      return p->steps[i].slice;
  return NULL;
}

static void assignSlice(Prefetcher *p, Builder *b, int position) {
  const GpuKernel *kernel = p->pipeliner->kernel;
  MlirOperation contract = productAt(p, position);
  Step *step = &p->steps[position];
  Slice *slice = findSlice(p, position);
  if (!slice) {
    slice = ARENA_NEW(b->arena, Slice, 1);
    *slice = (Slice){position, .prefetch = scheduleOf(p->pipeliner, contract)->prefetch,
                     .isAsync = true};
  }
  slice->lastStep = position;
  step->slice = slice;
  step->copy = findCopy(slice, contract);
  if (slice->swizzles[step->copy].ptr)
    return;
  slice->swizzles[step->copy] = attributeOf(contract, SWIZZLE_ATTRIBUTE);
  for (int i = 0; i < kernel->config.schedule.ldsBuffers; i++)
    slice->buffers[step->copy][i] = allocateRhs(b, p->pipeliner, contract);
  slice->isAsync &= step->copy == 0 &&
                    canCopyAsync(kernel, sourceAt(p, position),
                                 attributeOf(contract, RHS_LAYOUT_ATTRIBUTE), slice->buffers[0][0]);
}

void beginPrefetcher(Prefetcher *p, Builder *b) {
  for (int i = 0; i < p->products.count; i++)
    p->stepCount += scheduleOf(p->pipeliner, p->products.items[i])->slices;
  p->steps = ARENA_NEW(b->arena, Step, p->stepCount);
  p->writeDistance = p->pipeliner->kernel->config.schedule.ldsBuffers == 2 ? p->stepCount : 1;
  for (int i = 0, position = 0; i < p->products.count; i++) {
    for (int number = 0; number < scheduleOf(p->pipeliner, p->products.items[i])->slices;
         number++) {
      p->steps[position] = (Step){.product = i, .sliceNumber = number};
      assignSlice(p, b, position++);
    }
  }
}

static bool isAhead(const Prefetcher *p, int position) {
  return stepAt(p, position)->product < p->aheadCount;
}

/// The slice that is first read at `position`, or null.
static Slice *sliceFor(const Cursor *now, int position) {
  const Prefetcher *p = now->prefetcher;
  if (position < 0 || (now->isBeforeFirst && position < p->stepCount && !isAhead(p, position)))
    return NULL;
  Slice *slice = stepAt(p, position)->slice;
  return slice->firstStep == position % p->stepCount ? slice : NULL;
}

/// How many steps before it is written to LDS a slice is loaded.
static int prefetchOf(const Prefetcher *p, const Slice *slice) {
  return slice->isAsync ? 0 : (int)minOf(slice->prefetch, p->stepCount);
}

/// The loop's body as of the iteration whose operand is read at `position`.
static Lookahead lookAhead(const Cursor *now, int position) {
  const Prefetcher *p = now->prefetcher;
  int iterations = position / p->stepCount + isAhead(p, position) - now->isBeforeFirst;
  MlirValue index = addi(now->b, now->index, mulBy(now->b, operandOf(p->loop, 2), iterations));
  return beginLookahead(now->b, p->loop, index, p->ends);
}

static MlirOperation dataLoadAt(const Cursor *now, int position) {
  return findDataLoad(now->b->arena, sourceAt(now->prefetcher, position));
}

static MlirOperation indexLoadAt(const Cursor *now, int position) {
  MlirOperation load = dataLoadAt(now, position);
  return load.ptr ? findIndexLoad(now->b->arena, load) : NO_OP;
}

static Layout stagingLayoutAt(const Prefetcher *p, int position) {
  MlirOperation contract = productAt(p, position);
  return layoutOn(contract, RHS_LAYOUT_ATTRIBUTE, stepAt(p, position)->slice->buffers[0][0]);
}

static Layout indexLayoutAt(const Cursor *now, int position) {
  MlirValue indices = resultOf(indexLoadAt(now, position), 0);
  Layout staging = stagingLayoutAt(now->prefetcher, position);
  bool isAlongColumns = gathersColumns(now->b->arena, dataLoadAt(now, position));
  Axis rows = resizeAxis(isAlongColumns ? staging.columns : staging.rows, rowsOf(indices));
  // Asks the loop's own load: a copy's index, such as 0, may look more aligned than later ones are.
  rows.basis = firstEqualRow(indices, (Coordinate){.basis = rows.basis}).basis;
  Layout layout = layoutOfAxes(rows, (Axis){.size = 1});
  layout.equalRows = equalRowsOf(indices);
  return layout;
}

static void prefetchForStream(const Cursor *now, MlirValue tile, Layout layout) {
  const GpuKernel *kernel = now->prefetcher->pipeliner->kernel;
  Builder b = producerBuilder(now->b, kernel);
  prefetch(&b, kernel, tile, layout);
}

static MlirValue fetchIndices(const Cursor *now, int position) {
  MlirOperation load = indexLoadAt(now, position);
  const Slice *slice = stepAt(now->prefetcher, position)->slice;
  if (!load.ptr || slice->lender)
    return NO_VALUE;
  Lookahead l = lookAhead(now, position);
  MlirValue indices = copyValue(&l, resultOf(load, 0));
  prefetchForStream(now, indices, slice->indexLayout);
  return indices;
}

/// Whether each thread needs the same table entries for both, and `slice` is fetched between two
/// fetches of `earlier`.
static bool canLend(const Cursor *now, const Slice *earlier, const Slice *slice) {
  const Prefetcher *p = now->prefetcher;
  int from = earlier->firstStep, to = slice->firstStep;
  int delay = (to - prefetchOf(p, slice)) - (from - prefetchOf(p, earlier));
  return !earlier->lender && delay >= 0 && delay < p->stepCount &&
         isAhead(p, from) == isAhead(p, to) &&
         indexLoadAt(now, from).ptr == indexLoadAt(now, to).ptr &&
         earlier->indexLayout.rows.basis == slice->indexLayout.rows.basis;
}

static void planIndices(const Cursor *now) {
  const Prefetcher *p = now->prefetcher;
  // A scalar load is waited for together with all LDS reads, so each one stalls a product.
  bool lends = p->pipeliner->kernel->chip->hasScalarLoads;
  for (int i = 0; i < p->stepCount; i++) {
    Slice *slice = p->steps[i].slice;
    if (slice->firstStep != i || !indexLoadAt(now, i).ptr)
      continue;
    slice->indexLayout = indexLayoutAt(now, i);
    for (int j = 0; lends && j < i && !slice->lender; j++)
      if (canLend(now, p->steps[j].slice, slice))
        slice->lender = p->steps[j].slice;
  }
}

void fetchFirstIndices(const Cursor *now) {
  int stepCount = now->prefetcher->stepCount;
  planIndices(now);
  for (int i = 0; i < stepCount; i++) {
    int position = sliceFor(now, i) ? i : i + stepCount;
    if (sliceFor(now, position))
      sliceFor(now, position)->indices = fetchIndices(now, position);
  }
}

static MlirValue bufferAt(const Prefetcher *p, int position, int copy) {
  int which =
      p->pipeliner->kernel->config.schedule.ldsBuffers == 2 ? position / p->stepCount % 2 : 0;
  return stepAt(p, position)->slice->buffers[copy][which];
}

static MlirValue copySliceAt(Lookahead *l, const Prefetcher *p, int position, MlirValue tile) {
  return copySlice(l, tile, firstColumnAt(p, position), columnsOf(bufferAt(p, position, 0)));
}

static bool isReadThroughout(const Prefetcher *p, const Slice *slice) {
  return p->pipeliner->kernel->config.schedule.ldsBuffers == 1 &&
         slice->lastStep - slice->firstStep + 1 == p->stepCount;
}

/// If the first step reads one copy and the last the other, each is written beside the step that
/// does not read it.
static bool writesCopiesApart(const Prefetcher *p, const Slice *slice) {
  return isReadThroughout(p, slice) && p->steps[slice->lastStep].copy == 1 && p->aheadCount == 0;
}

static void storeCopy(const Cursor *now, int position, int copy, MlirValue tile) {
  const Prefetcher *p = now->prefetcher;
  Builder b = producerBuilder(now->b, p->pipeliner->kernel);
  storeToLds(&b, tile, bufferAt(p, position, copy),
             attributeOf(productAt(p, position), RHS_LAYOUT_ATTRIBUTE),
             stepAt(p, position)->slice->isAsync);
}

static void storeSlice(const Cursor *now, int position, MlirValue tile) {
  Slice *slice = stepAt(now->prefetcher, position)->slice;
  storeCopy(now, position, 0, tile);
  if (writesCopiesApart(now->prefetcher, slice))
    slice->held = tile;
  else if (slice->swizzles[1].ptr)
    storeCopy(now, position, 1, tile);
}

static void fetchSlice(const Cursor *now, int position) {
  const Prefetcher *p = now->prefetcher;
  const GpuKernel *kernel = p->pipeliner->kernel;
  Slice *slice = stepAt(p, position)->slice;
  MlirOperation load = dataLoadAt(now, position);
  if (!load.ptr)
    return;
  Lookahead l = lookAhead(now, position);
  if (isPresent(slice->indices))
    useValue(&l, resultOf(indexLoadAt(now, position), 0), slice->indices);
  MlirValue data = copySliceAt(&l, p, position, resultOf(load, 0));
  if (slice->isAsync) {
    storeSlice(now, position, data);
  } else {
    // Kept as it was loaded: putting narrow loads together would wait for them.
    Access access = readAccess(now->b->arena, load);
    Layout layout = stagingLayoutAt(p, position);
    layout.vector = contiguousPerThread(layout.columns,
                                        accessWidth(kernel->chip, &access, layout.columns.basis));
    // A producer has few registers, and no other work to wait behind its loads.
    if (prefetchOf(p, slice) > 0 || !kernel->config.schedule.producerRegisters)
      prefetchForStream(now, data, layout);
    slice->data = data;
    slice->dataLayout = layout;
  }
  for (int i = 0; i < p->stepCount; i++)
    if (p->steps[i].slice->lender == slice)
      p->steps[i].slice->indices = slice->indices;
  slice->indices = isPresent(slice->nextIndices) ? slice->nextIndices
                                                 : fetchIndices(now, position + p->stepCount);
  slice->nextIndices = NO_VALUE;
}

static void writeSlice(const Cursor *now, int position) {
  const Prefetcher *p = now->prefetcher;
  Slice *slice = stepAt(p, position)->slice;
  if (prefetchOf(p, slice) == 0)
    fetchSlice(now, position);
  if (slice->isAsync)
    return;
  Lookahead l = lookAhead(now, position);
  if (isPresent(slice->data))
    useSlice(&l, resultOf(dataLoadAt(now, position), 0), slice->data);
  slice->data = NO_VALUE;
  storeSlice(now, position, copySliceAt(&l, p, position, sourceAt(p, position)));
}

/// The slice that this step loads for writing `distance` steps later, or null.
static Slice *sliceToFetch(const Cursor *now, int distance) {
  Slice *slice = sliceFor(now, now->position + now->prefetcher->writeDistance + distance);
  return slice && prefetchOf(now->prefetcher, slice) == distance ? slice : NULL;
}

void advanceStreams(const Cursor *now) {
  int next = now->position + now->prefetcher->writeDistance;
  Slice *current = sliceFor(now, now->position);
  if (current && isPresent(current->held))
    storeCopy(now, now->position, 1, current->held);
  if (sliceFor(now, next))
    writeSlice(now, next);
  for (int distance = 1; distance <= now->prefetcher->stepCount - now->defersFetches; distance++)
    if (sliceToFetch(now, distance))
      fetchSlice(now, next + distance);
}

void fetchDeferred(Cursor now) {
  const Prefetcher *p = now.prefetcher;
  for (now.position = 0; now.position < p->stepCount; now.position++)
    if (sliceToFetch(&now, p->stepCount))
      fetchSlice(&now, now.position + p->writeDistance + p->stepCount);
}

void fetchNextIndices(const Cursor *now) {
  const Prefetcher *p = now->prefetcher;
  for (int distance = 0; distance <= p->stepCount; distance++) {
    Slice *slice = sliceToFetch(now, distance);
    if (slice)
      slice->nextIndices =
          fetchIndices(now, now->position + p->writeDistance + distance + p->stepCount);
  }
}

bool mustWriteLate(const Cursor *now) {
  const Prefetcher *p = now->prefetcher;
  const Slice *slice = sliceFor(now, now->position + p->writeDistance);
  if (!slice || p->pipeliner->kernel->config.schedule.ldsBuffers == 2)
    return false;
  if (isReadThroughout(p, slice))
    return !writesCopiesApart(p, slice);
  if (usesWarpgroups(&p->pipeliner->kernel->config.schedule))
    return false;
  // Slices take turns in two places, so of an odd number the last and the first have the same one.
  for (int i = 0; i < p->stepCount; i++)
    if (p->steps[i].slice->firstStep != i)
      return false;
  return slice->firstStep == 0 && p->stepCount % 2 == 1;
}

bool writesAsync(const Cursor *now) {
  const Slice *slice = sliceFor(now, now->position + now->prefetcher->writeDistance);
  return slice && slice->isAsync;
}

MlirValue bufferToRead(const Cursor *now) {
  return bufferAt(now->prefetcher, now->position, stepAt(now->prefetcher, now->position)->copy);
}

void endIteration(Prefetcher *p) {
  for (int i = 0; i < p->stepCount; i++) {
    Slice *slice = p->steps[i].slice;
    for (int copy = 0; slice->firstStep == i && copy < MAX_COPIES; copy++) {
      MlirValue *buffers = slice->buffers[copy], current = buffers[0];
      if (!isPresent(buffers[1]))
        continue;
      buffers[0] = buffers[1];
      buffers[1] = current;
    }
  }
}

int listInFlight(Prefetcher *p, InFlight *list) {
  const Chip *chip = p->pipeliner->kernel->chip;
  Builder b = builderBefore(p->pipeliner->kernel->arena, p->loop);
  int count = 0;
  for (int i = 0; i < p->stepCount; i++) {
    Slice *slice = p->steps[i].slice;
    if (slice->firstStep != i)
      continue;
    if (isPresent(slice->data))
      list[count++] = (InFlight){&slice->data, layoutAttribute(&b, chip, slice->dataLayout)};
    if (isPresent(slice->held))
      list[count++] = (InFlight){&slice->held, attributeOf(productAt(p, i), RHS_LAYOUT_ATTRIBUTE)};
    if (isPresent(slice->indices))
      list[count++] = (InFlight){
          &slice->indices, isTile(slice->indices) ? layoutAttribute(&b, chip, slice->indexLayout)
                                                  : unitAttribute(&b)};
    for (int copy = 0; copy < MAX_COPIES; copy++)
      for (int which = 0; which < 2 && isPresent(slice->buffers[copy][1]); which++)
        list[count++] = (InFlight){&slice->buffers[copy][which], unitAttribute(&b)};
  }
  return count;
}
