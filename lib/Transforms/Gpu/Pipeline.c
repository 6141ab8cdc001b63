#include "Transforms/Gpu/Pipeline.h"

#include "Transforms/Blockwise/Tiles.h"
#include "Transforms/Gpu/Elements.h"
#include "Transforms/Gpu/Memory.h"
#include "Transforms/Gpu/Panels.h"
#include "Transforms/Gpu/Reductions.h"
#include "Transforms/Gpu/SliceBuffers.h"

/// The right operand of one of the loop's two products.
typedef struct StreamOps {
  MlirOperation contract;
  MlirOperation load;
  MlirOperation indexLoad; ///< What the load's address waits for, such as a block table; or null.
} StreamOps;

typedef struct Stream {
  StreamOps ops;
  SliceLayout layout;
  bool isCopied; ///< Straight to LDS, one step ahead, and not through registers.
} Stream;

typedef struct Step {
  ProductRole role;
  int slice;
  Fetched data;
  Fetched indices; ///< For the next fetch: one iteration further ahead than the data.
} Step;

struct Pipeline {
  Lowering *lowering;
  MlirOperation loop;
  Stream streams[PRODUCT_COUNT];
  Step *steps;
  int stepCount;
  SliceBuffers *buffers;
};

static MlirValue blockOf(const Stream *stream) { return operandOf(stream->ops.contract, 1); }

static MlirValue queriesOf(const Stream *streams) {
  return operandOf(streams[SCORE_PRODUCT].ops.contract, 0);
}

static bool isIn(MlirOperation loop, MlirValue value) {
  return definingBlock(value).ptr == bodyOf(loop, 0).ptr;
}

/// The first load of a tile with this many columns that `value` is computed from in the loop.
static MlirOperation findLoad(MlirOperation loop, MlirValue value, int columns) {
  MlirOperation op = definingOp(value);
  if (!op.ptr || !isIn(loop, value) || rowsOf(value) == 1)
    return NO_OP;
  if (isOp(op, "attn.load_tile") && columnsOf(value) == columns)
    return op;
  MlirOperation load = NO_OP;
  for (int i = 0; i < operandCount(op) && !load.ptr && !isOp(op, "vector.contract"); i++)
    load = findLoad(loop, operandOf(op, i), columns);
  return load;
}

static bool isStore(MlirOperation op) { return isOp(op, "attn.store_tile"); }

/// Returns how many products the loop has, after refusing any that cannot be pipelined.
static int findStreams(Lowering *lowering, MlirOperation loop, Stream *streams) {
  int count = 0;
  FOR_EACH_OP(op, bodyOf(loop, 0)) {
    if (!isOp(op, "vector.contract"))
      continue;
    if (count == PRODUCT_COUNT || (int)roleOf(op) != count) {
      refuse(lowering, op, "is out of place: a key loop has a product with k, then one with v");
      return 0;
    }
    Stream *stream = &streams[count++];
    stream->ops.contract = op;
    stream->ops.load = findLoad(loop, blockOf(stream), columnsOf(blockOf(stream)));
    if (!stream->ops.load.ptr || !hasMasks(stream->ops.load)) {
      refuse(lowering, op, "needs its right operand from a masked attn.load_tile in the same loop");
      return 0;
    }
    stream->ops.indexLoad = findLoad(loop, resultOf(stream->ops.load, 0), 1);
  }
  if (count == 1 || (count && collectOps(lowering->arena, loop, isStore).count))
    refuse(lowering, loop,
           "must have both products and no store, since its loads are issued early");
  else if (count && usesWarpgroups(&lowering->schedule) && isIn(loop, queriesOf(streams)))
    refuse(lowering, loop, "must not compute its queries, unless matrix-size is 16");
  return count;
}

/// Whether two loops compute a value from their induction variables in the same way.
static bool areAlike(MlirOperation loop, MlirValue value, MlirOperation otherLoop,
                     MlirValue other) {
  if (!isIn(loop, value) || !isIn(otherLoop, other))
    return isSame(value, other);
  MlirOperation op = definingOp(value);
  MlirOperation otherOp = definingOp(other);
  if (!op.ptr || !otherOp.ptr)
    return !op.ptr && !otherOp.ptr && mlirBlockArgumentGetArgNumber(value) == 0 &&
           mlirBlockArgumentGetArgNumber(other) == 0;
  if (!haveSameNameAndAttributes(op, otherOp) || operandCount(op) != operandCount(otherOp) ||
      !mlirTypeEqual(typeOf(value), typeOf(other)) || mlirOperationGetNumRegions(op) > 0)
    return false;
  for (int i = 0; i < operandCount(op); i++)
    if (!areAlike(loop, operandOf(op, i), otherLoop, operandOf(otherOp, i)))
      return false;
  return true;
}

static bool continues(const Pipeline *previous, MlirOperation loop, const Stream *streams) {
  if (!previous || !hasAttribute(loop, CONTINUES_ATTRIBUTE) ||
      !isSame(operandOf(previous->loop, 1), operandOf(loop, 0)) ||
      !isSame(operandOf(previous->loop, 2), operandOf(loop, 2)))
    return false;
  if (previous->lowering->queryBuffer && !isSame(queriesOf(previous->streams), queriesOf(streams)))
    return false;
  for (int role = 0; role < PRODUCT_COUNT; role++)
    if (!areAlike(previous->loop, blockOf(&previous->streams[role]), loop, blockOf(&streams[role])))
      return false;
  return true;
}

/// A point in the stream: `position` steps after the start of the iteration with this `index`.
typedef struct Moment {
  Pipeline *pipeline;
  Frame *frame; ///< Where code goes: the loop's body, or before the loop.
  MlirValue index;
  int position;
} Moment;

/// Evaluates the loop's body as of a later iteration.
static Frame *lookAhead(const Moment *now, int iterations) {
  MlirOperation loop = now->pipeline->loop;
  Frame *outer = now->frame->source.ptr == bodyOf(loop, 0).ptr ? now->frame->parent : now->frame;
  Frame *frame = newFrame(outer, bodyOf(loop, 0), now->frame->b);
  Builder *b = &frame->b;
  MlirValue index = addi(b, now->index, mulBy(b, scalarOf(outer, operandOf(loop, 2)), iterations));
  bindScalar(frame, mlirBlockGetArgument(frame->source, 0), index);
  return frame;
}

static void fetchIndices(const Moment *now, Step *step, int iterations) {
  const Stream *stream = &now->pipeline->streams[step->role];
  if (stream->ops.indexLoad.ptr)
    step->indices = fetchEarly(lookAhead(now, iterations), stream->ops.indexLoad,
                               stream->layout.keys, dealAxis(1, 1, 0), 0);
}

static Step *stepAt(const Pipeline *pipeline, int position) {
  return &pipeline->steps[position % pipeline->stepCount];
}

static const Stream *streamAt(const Pipeline *pipeline, int position) {
  return &pipeline->streams[stepAt(pipeline, position)->role];
}

/// How many steps before it is written to LDS a slice is loaded.
static int prefetchAt(const Pipeline *pipeline, int position) {
  ProductRole role = stepAt(pipeline, position)->role;
  return pipeline->streams[role].isCopied ? 0 : pipeline->lowering->schedule.prefetch[role];
}

/// Copies go to `base`, and loads to registers.
static void fetchSlice(const Moment *now, int position, MlirValue base) {
  Pipeline *pipeline = now->pipeline;
  Step *step = stepAt(pipeline, position);
  const Stream *stream = streamAt(pipeline, position);
  Frame *frame = lookAhead(now, position / pipeline->stepCount);
  if (stream->ops.indexLoad.ptr)
    useFetched(frame, stream->ops.indexLoad, step->indices);
  if (stream->isCopied)
    copySlice(frame, &stream->layout, base, blockOf(stream), step->slice);
  else
    step->data = fetchEarly(frame, stream->ops.load, stream->layout.keys, stream->layout.features,
                            step->slice * stream->layout.width);
  fetchIndices(now, step, position / pipeline->stepCount + 1);
}

static void stageSlice(const Moment *now, int position) {
  Pipeline *pipeline = now->pipeline;
  Step *step = stepAt(pipeline, position);
  const Stream *stream = streamAt(pipeline, position);
  MlirValue base = beginWritingSlice(now->frame, pipeline->buffers, position);
  if (prefetchAt(pipeline, position) == 0)
    fetchSlice(now, position, base);
  if (stream->isCopied)
    return;
  Frame *frame = lookAhead(now, position / pipeline->stepCount);
  useFetched(frame, stream->ops.load, step->data);
  step->data = (Fetched){0};
  writeSlice(frame, &stream->layout, base, blockOf(stream), step->slice);
}

/// The memory traffic of one step. Before the loop, positions are negative.
static void advanceStream(void *moment) {
  const Moment *now = moment;
  const Pipeline *pipeline = now->pipeline;
  int next = now->position + pipeline->buffers->lead;
  if (next >= 0)
    stageSlice(now, next);
  for (int ahead = 1; ahead <= pipeline->stepCount; ahead++)
    if (next + ahead >= 0 && prefetchAt(pipeline, next + ahead) == ahead)
      fetchSlice(now, next + ahead, NO_VALUE);
  pipeline->lowering->instructions->pinLoads(&now->frame->b);
}

static void advanceTwice(void *moment) {
  Moment now = *(const Moment *)moment;
  for (int i = 0; i < 2; i++, now.position++)
    advanceStream(&now);
}

static Pipeline *createPipeline(Frame *outer, MlirOperation loop, const Stream *streams) {
  Lowering *lowering = outer->lowering;
  const int *slices = lowering->schedule.slices;
  Pipeline *pipeline = ARENA_NEW(lowering->arena, Pipeline, 1);
  *pipeline = (Pipeline){.lowering = lowering, .loop = loop};
  pipeline->steps = ARENA_NEW(lowering->arena, Step, slices[SCORE_PRODUCT] + slices[VALUE_PRODUCT]);
  for (ProductRole role = SCORE_PRODUCT; role < PRODUCT_COUNT; role++) {
    Stream *stream = &pipeline->streams[role];
    *stream = streams[role];
    stream->layout = layOutSlice(lowering, role, elementTypeOf(blockOf(stream)),
                                 bytesOf(elementTypeOf(resultOf(stream->ops.load, 0))));
    stream->isCopied = canCopySlice(outer, &stream->layout, blockOf(stream));
    for (int slice = 0; slice < slices[role]; slice++)
      pipeline->steps[pipeline->stepCount++] = (Step){.role = role, .slice = slice};
  }
  pipeline->buffers = beginSliceBuffers(lowering);
  for (int position = 0; position < 2 * pipeline->stepCount; position++)
    bufferAt(pipeline->buffers, position)->takesCopies |= streamAt(pipeline, position)->isCopied;
  return pipeline;
}

Pipeline *pipelineFor(Frame *outer, MlirOperation loop, Pipeline *previous) {
  Lowering *lowering = outer->lowering;
  Stream streams[PRODUCT_COUNT] = {0};
  if (findStreams(lowering, loop, streams) == 0 || lowering->hasFailed)
    return NULL;
  if (continues(previous, loop, streams)) {
    previous->loop = loop;
    for (int role = 0; role < PRODUCT_COUNT; role++)
      previous->streams[role].ops = streams[role].ops;
    return previous;
  }
  endPingPong(outer);
  Pipeline *pipeline = createPipeline(outer, loop, streams);
  Moment now = {pipeline, outer, scalarOf(outer, operandOf(loop, 0)), 0};
  for (int i = 0; i < pipeline->stepCount; i++)
    fetchIndices(&now, &pipeline->steps[i], 0);
  // A staggered loop needs only its first k to start, and stays one step further ahead.
  bool isStaggered = lowering->schedule.isStaggered;
  for (now.position = -pipeline->stepCount - pipeline->buffers->lead; now.position < -isStaggered;
       now.position++)
    advanceStream(&now);
  if (usesWarpgroups(&lowering->schedule))
    stageQueries(outer, queriesOf(streams));
  beginPingPong(outer);
  if (isStaggered)
    advanceTwice(&now);
  return pipeline;
}

Values pipelineState(const Pipeline *pipeline) {
  if (!pipeline)
    return NO_VALUES;
  const Builder *b = &pipeline->lowering->root->b;
  Values state = NO_VALUES;
  for (int i = 0; i < pipeline->stepCount; i++) {
    const Step *step = &pipeline->steps[i];
    state = joinValues(b, state, (Values){step->data.words, step->data.count});
    state = joinValues(b, state, (Values){step->indices.words, step->indices.count});
  }
  return joinValues(b, state, VALUES(pipeline->buffers->parity));
}

void setPipelineState(Pipeline *pipeline, Values state) {
  if (!pipeline)
    return;
  const MlirValue *next = state.items;
  for (int i = 0; i < pipeline->stepCount; i++) {
    Fetched *parts[] = {&pipeline->steps[i].data, &pipeline->steps[i].indices};
    for (int part = 0; part < COUNT_OF(parts); part++)
      for (int word = 0; word < parts[part]->count; word++)
        parts[part]->words[word] = *next++;
  }
  if (isPresent(pipeline->buffers->parity))
    pipeline->buffers->parity = *next;
}

static void runStep(Moment *now, Product *product) {
  const Pipeline *pipeline = now->pipeline;
  const SliceBuffers *buffers = pipeline->buffers;
  int next = now->position + buffers->lead;
  // With an odd number of steps, the last slice and the first share a buffer.
  bool isLate = bufferAt(buffers, now->position) == bufferAt(buffers, next);
  bool isEarly = !isLate && streamAt(pipeline, next)->isCopied &&
                 !usesWarpgroups(&pipeline->lowering->schedule);
  MlirValue base = beginReadingSlice(now->frame, buffers, now->position);
  if (isEarly)
    advanceStream(now);
  multiplySlice(product, stepAt(pipeline, now->position)->slice,
                &streamAt(pipeline, now->position)->layout, base,
                (Task){isEarly || isLate ? NULL : advanceStream, now});
  if (isLate)
    advanceStream(now);
}

/// See `meetStaggered`.
static void runStaggeredStep(Moment *now, Product *product) {
  bool isLast = product->role == VALUE_PRODUCT;
  if (isLast) {
    prepareRowOperands(product);
    meetStaggered(now->frame, VALUE_PRODUCT);
  }
  MlirValue base = beginReadingSlice(now->frame, now->pipeline->buffers, now->position);
  multiplySlice(product, 0, &streamAt(now->pipeline, now->position)->layout, base,
                (Task){isLast ? advanceTwice : NULL, now});
  if (!isLast)
    meetStaggered(now->frame, SCORE_PRODUCT);
}

static void setPriority(Frame *body, int priority) {
  const Lowering *lowering = body->lowering;
  if (!lowering->instructions->setPriority || !lowering->chip->overlapsMatrixAndVector)
    return;
  lowering->instructions->fence(&body->b);
  lowering->instructions->setPriority(&body->b, priority);
}

static void changePhase(Frame *body) {
  body->lowering->instructions->fence(&body->b);
  placeBarrier(body);
  body->lowering->instructions->fence(&body->b);
}

void lowerProduct(Frame *body, Pipeline *pipeline, MlirOperation contract,
                  MlirOperation postponed) {
  bool isPingPong = pipeline->lowering->schedule.isPingPong;
  Product product = beginProduct(body, contract);
  product.postponed = postponed;
  if (isPingPong && product.role == VALUE_PRODUCT) {
    prepareRowOperands(&product);
    if (postponed.ptr)
      lowerReduction(body, postponed);
    changePhase(body);
  }
  // The first product goes before all else: the softmax waits for it, and it needs no other port.
  setPriority(body, product.role == SCORE_PRODUCT ? 2 : 1);
  Moment now = {pipeline, body, scalarOf(body, mlirBlockGetArgument(body->source, 0)), 0};
  for (; now.position < pipeline->stepCount; now.position++)
    if (stepAt(pipeline, now.position)->role == product.role)
      (pipeline->lowering->schedule.isStaggered ? runStaggeredStep : runStep)(&now, &product);
  setPriority(body, 0);
  if (isPingPong && product.role == SCORE_PRODUCT)
    changePhase(body);
  endProduct(&product);
  if (product.role == VALUE_PRODUCT && isPresent(pipeline->buffers->parity))
    pipeline->buffers->parity = xorBy(&body->b, pipeline->buffers->parity, 1);
}
