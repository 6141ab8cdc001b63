#include "Transforms/Gpu/Pipeline.h"

#include "Transforms/Gpu/Elements.h"
#include "Transforms/Gpu/Memory.h"
#include "Transforms/Gpu/Panels.h"
#include "Transforms/Gpu/SliceBuffers.h"
#include "Transforms/Gpu/Streams.h"

typedef struct Stream {
  SliceLayout layout;
  bool isCopied; ///< Straight to LDS, one step ahead, and not through registers.
} Stream;

typedef struct Step {
  ProductRole role;
  int slice;
  Fetched data;
  Fetched indices;      ///< For the next fetch: one iteration further ahead than the data.
  Fetched laterIndices; ///< For the fetch after that, from the start of the step that has the next.
} Step;

struct Pipeline {
  Lowering *lowering;
  KeyLoop loop;
  Stream streams[PRODUCT_COUNT];
  Step *steps;
  int stepCount;
  SliceBuffers *buffers;
  Tile *scores; ///< Those of the coming iteration, if they are a block ahead.
};

/// A point in the stream: `position` steps after the start of the iteration with this `index`.
typedef struct Moment {
  Pipeline *pipeline;
  Frame *frame; ///< Where code goes: the loop's body, or before the loop.
  MlirValue index;
  int position;
  bool isRunIn; ///< In the iteration before the first, which has early scores and no v.
} Moment;

/// Evaluates the loop's body as of a later iteration.
static Frame *lookAhead(const Moment *now, ProductRole role, int iterations) {
  bool isAhead = role == SCORE_PRODUCT && now->pipeline->lowering->schedule.overlap == OVERLAP_BOTH;
  iterations += isAhead - now->isRunIn;
  MlirOperation loop = now->pipeline->loop.op;
  Frame *outer = now->frame->source.ptr == bodyOf(loop, 0).ptr ? now->frame->parent : now->frame;
  Frame *frame = newFrame(outer, bodyOf(loop, 0), now->frame->b);
  Builder *b = &frame->b;
  MlirValue index = addi(b, now->index, mulBy(b, scalarOf(outer, operandOf(loop, 2)), iterations));
  bindScalar(frame, mlirBlockGetArgument(frame->source, 0), index);
  return frame;
}

static Fetched fetchIndices(const Moment *now, const Step *step, int iterations) {
  const Stream *stream = &now->pipeline->streams[step->role];
  const StreamOps *ops = &now->pipeline->loop.streams[step->role];
  if (!ops->indexLoad.ptr)
    return (Fetched){0};
  return fetchEarly(lookAhead(now, step->role, iterations), ops->indexLoad, stream->layout.keys,
                    dealAxis(1, 1, 0), 0);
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
  const StreamOps *ops = &pipeline->loop.streams[step->role];
  Frame *frame = lookAhead(now, step->role, position / pipeline->stepCount);
  if (ops->indexLoad.ptr)
    useFetched(frame, ops->indexLoad, step->indices);
  if (stream->isCopied)
    copySlice(frame, &stream->layout, base, ops->block, step->slice);
  else
    step->data = fetchEarly(frame, ops->load, stream->layout.keys, stream->layout.features,
                            step->slice * stream->layout.width);
  step->indices = step->laterIndices.count
                      ? step->laterIndices
                      : fetchIndices(now, step, position / pipeline->stepCount + 1);
  step->laterIndices = (Fetched){0};
}

static void stageSlice(const Moment *now, int position) {
  Pipeline *pipeline = now->pipeline;
  Step *step = stepAt(pipeline, position);
  const Stream *stream = streamAt(pipeline, position);
  const StreamOps *ops = &pipeline->loop.streams[step->role];
  MlirValue base = beginWritingSlice(now->frame, pipeline->buffers, position);
  if (prefetchAt(pipeline, position) == 0)
    fetchSlice(now, position, base);
  if (stream->isCopied)
    return;
  Frame *frame = lookAhead(now, step->role, position / pipeline->stepCount);
  useFetched(frame, ops->load, step->data);
  step->data = (Fetched){0};
  writeSlice(frame, &stream->layout, base, ops->block, step->slice);
}

static bool hasSlice(const Moment *now, int position) {
  return position >= 0 && !(now->isRunIn && position < now->pipeline->stepCount &&
                            stepAt(now->pipeline, position)->role == VALUE_PRODUCT);
}

/// The memory traffic of one step. Before the loop, positions are negative.
static void advanceStream(void *moment) {
  const Moment *now = moment;
  const Pipeline *pipeline = now->pipeline;
  int next = now->position + pipeline->buffers->lead;
  if (hasSlice(now, next))
    stageSlice(now, next);
  for (int ahead = 1; ahead <= pipeline->stepCount; ahead++)
    if (hasSlice(now, next + ahead) && prefetchAt(pipeline, next + ahead) == ahead)
      fetchSlice(now, next + ahead, NO_VALUE);
  pipeline->lowering->instructions->pinLoads(&now->frame->b);
}

/// A wait for LDS waits for scalar loads too. At the start of a step, one is due anyway.
static void fetchLaterIndices(const Moment *now) {
  const Pipeline *pipeline = now->pipeline;
  int next = now->position + pipeline->buffers->lead;
  for (int position = next; position <= next + pipeline->stepCount; position++) {
    Step *step = stepAt(pipeline, position);
    if (hasSlice(now, position) && prefetchAt(pipeline, position) == position - next)
      step->laterIndices = fetchIndices(now, step, position / pipeline->stepCount + 1);
  }
}

static void advanceTwice(void *moment) {
  Moment now = *(const Moment *)moment;
  for (int i = 0; i < 2; i++, now.position++)
    advanceStream(&now);
}

static Pipeline *createPipeline(Frame *outer, KeyLoop loop) {
  Lowering *lowering = outer->lowering;
  const int *slices = lowering->schedule.slices;
  Pipeline *pipeline = ARENA_NEW(lowering->arena, Pipeline, 1);
  *pipeline = (Pipeline){.lowering = lowering, .loop = loop};
  pipeline->steps = ARENA_NEW(lowering->arena, Step, slices[SCORE_PRODUCT] + slices[VALUE_PRODUCT]);
  for (ProductRole role = SCORE_PRODUCT; role < PRODUCT_COUNT; role++) {
    Stream *stream = &pipeline->streams[role];
    const StreamOps *ops = &loop.streams[role];
    stream->layout = layOutSlice(lowering, role, elementTypeOf(ops->block),
                                 bytesOf(elementTypeOf(resultOf(ops->load, 0))));
    stream->isCopied = canCopySlice(outer, &stream->layout, ops->block);
    for (int slice = 0; slice < slices[role]; slice++)
      pipeline->steps[pipeline->stepCount++] = (Step){.role = role, .slice = slice};
  }
  pipeline->buffers = beginSliceBuffers(lowering);
  for (int position = 0; position < 2 * pipeline->stepCount; position++)
    bufferAt(pipeline->buffers, position)->takesCopies |= streamAt(pipeline, position)->isCopied;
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
  if (pipeline->scores)
    state = joinValues(b, state, (Values){pipeline->scores->packs, packCount(pipeline->scores)});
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
  for (int i = 0; pipeline->scores && i < packCount(pipeline->scores); i++)
    pipeline->scores->packs[i] = *next++;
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
  if (pipeline->lowering->tile.gather == GATHER_BY_WAVE)
    fetchLaterIndices(now);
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

static void runSteps(Moment *now, Product *product) {
  const Pipeline *pipeline = now->pipeline;
  // The first product goes before all else: the softmax waits for it.
  setPriority(now->frame, product->role == SCORE_PRODUCT ? 2 : 1);
  for (now->position = 0; now->position < pipeline->stepCount; now->position++)
    if (stepAt(pipeline, now->position)->role == product->role)
      (pipeline->lowering->schedule.isStaggered ? runStaggeredStep : runStep)(now, product);
  setPriority(now->frame, 0);
}

static void endIteration(const Moment *now) {
  SliceBuffers *buffers = now->pipeline->buffers;
  if (isPresent(buffers->parity))
    buffers->parity = xorBy(&now->frame->b, buffers->parity, 1);
}

static void computeNextScores(Moment *now, Task beside) {
  Product product = beginProduct(now->frame, now->pipeline->loop.streams[SCORE_PRODUCT].contract);
  product.beside = beside;
  runSteps(now, &product);
  now->pipeline->scores = product.accumulator;
}

/// Has the queries in flight together with the first k, so that the kernel waits for memory once.
static void loadQueries(const Moment *now) {
  const Lowering *lowering = now->pipeline->lowering;
  if (lowering->tile.hasDependentScores || usesWarpgroups(&lowering->schedule))
    return;
  Product product = beginProduct(now->frame, now->pipeline->loop.streams[SCORE_PRODUCT].contract);
  prepareRowOperands(&product);
  lowering->instructions->pinLoads(&now->frame->b);
}

static void fillPipeline(Frame *outer, Pipeline *pipeline) {
  const Schedule *schedule = &pipeline->lowering->schedule;
  Moment now = {pipeline, outer, scalarOf(outer, operandOf(pipeline->loop.op, 0)),
                .isRunIn = schedule->overlap == OVERLAP_BOTH};
  for (int i = 0; i < pipeline->stepCount; i++)
    pipeline->steps[i].indices = fetchIndices(&now, &pipeline->steps[i], !hasSlice(&now, i));
  // A staggered loop needs only its first k to start, and stays one step further ahead.
  int lead = pipeline->buffers->lead;
  for (now.position = -pipeline->stepCount - lead; now.position < -schedule->isStaggered;
       now.position++) {
    if (now.position == -lead)
      loadQueries(&now);
    advanceStream(&now);
  }
  if (usesWarpgroups(schedule))
    stageQueries(outer, pipeline->loop.queries);
  beginPingPong(outer);
  if (schedule->isStaggered)
    advanceTwice(&now);
  if (!now.isRunIn)
    return;
  // A product sets its frame's work aside, which must not happen to what is hoisted out of it.
  now.frame = newFrame(outer, bodyOf(pipeline->loop.op, 0), outer->b);
  computeNextScores(&now, (Task){0});
  for (now.position = schedule->slices[SCORE_PRODUCT]; now.position < pipeline->stepCount;
       now.position++)
    advanceStream(&now);
  endIteration(&now);
}

Pipeline *pipelineFor(Frame *outer, MlirOperation op, Pipeline *previous) {
  KeyLoop loop;
  if (!readKeyLoop(outer->lowering, op, &loop))
    return NULL;
  if (previous && continues(outer->lowering, &previous->loop, &loop)) {
    previous->loop = loop;
    return previous;
  }
  endPingPong(outer);
  Pipeline *pipeline = createPipeline(outer, loop);
  fillPipeline(outer, pipeline);
  return pipeline;
}

/// What stands between the two products.
static void scheduleSoftmax(Moment *now, Product *values) {
  const Schedule *schedule = &now->pipeline->lowering->schedule;
  if (schedule->overlap == OVERLAP_BOTH) {
    prepareExponents(values);
    computeNextScores(now, (Task){prepareRowOperands, values});
    values->beside = (Task){lowerPostponed, values};
  } else if (schedule->overlap == OVERLAP_NONE) {
    prepareRowOperands(values);
    lowerPostponed(values);
  }
  if (schedule->isPingPong)
    changePhase(now->frame);
}

void lowerProduct(Frame *body, Pipeline *pipeline, MlirOperation contract,
                  MlirOperation postponed) {
  if (pipeline->scores && roleOf(contract) == SCORE_PRODUCT) {
    bindTile(body, resultOf(contract, 0), pipeline->scores);
    return;
  }
  Moment now = {pipeline, body, .index = scalarOf(body, mlirBlockGetArgument(body->source, 0))};
  Product product = beginProduct(body, contract);
  product.postponed = postponed;
  if (product.role == VALUE_PRODUCT)
    scheduleSoftmax(&now, &product);
  runSteps(&now, &product);
  if (product.role == VALUE_PRODUCT)
    endIteration(&now);
  else if (pipeline->lowering->schedule.isPingPong)
    changePhase(body);
  endProduct(&product);
}
