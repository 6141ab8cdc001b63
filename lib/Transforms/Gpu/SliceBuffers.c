#include "Transforms/Gpu/SliceBuffers.h"

static int sliceBytes(const Lowering *lowering, int position) {
  const int *slices = lowering->schedule.slices;
  ProductRole role = position < slices[SCORE_PRODUCT] ? SCORE_PRODUCT : VALUE_PRODUCT;
  return lowering->tile.keys * lowering->tile.widths[role] / slices[role] *
         operandBytes(lowering->tile.operand);
}

static void allocateInTurns(SliceBuffers *buffers) {
  for (int turn = 0; turn < 2; turn++) {
    int64_t bytes = 0;
    for (int position = turn; position < buffers->stepCount; position += 2)
      bytes = maxOf(bytes, sliceBytes(buffers->lowering, position));
    LdsBuffer *buffer = allocateLds(buffers->lowering, turn ? "odd" : "even", (int)bytes);
    for (int position = turn; position < buffers->stepCount; position += 2)
      buffers->buffers[position] = buffers->buffers[buffers->stepCount + position] = buffer;
  }
}

static void allocatePairs(SliceBuffers *buffers) {
  Lowering *lowering = buffers->lowering;
  for (int position = 0; position < buffers->stepCount; position++) {
    const char *name = arenaFormat(lowering->arena, "slice%d", position);
    LdsBuffer *current = allocateLds(lowering, name, 2 * sliceBytes(lowering, position));
    buffers->buffers[position] = current;
    buffers->buffers[buffers->stepCount + position] = partOfLds(lowering, current);
  }
}

SliceBuffers *beginSliceBuffers(Lowering *lowering) {
  const Schedule *schedule = &lowering->schedule;
  SliceBuffers *buffers = lowering->sliceBuffers;
  if (!buffers) {
    buffers = lowering->sliceBuffers = ARENA_NEW(lowering->arena, SliceBuffers, 1);
    buffers->lowering = lowering;
    buffers->stepCount = schedule->slices[SCORE_PRODUCT] + schedule->slices[VALUE_PRODUCT];
    buffers->lead = schedule->ldsBuffers == 2 ? buffers->stepCount : 1;
    buffers->buffers = ARENA_NEW(lowering->arena, LdsBuffer *, 2 * buffers->stepCount);
    (schedule->ldsBuffers == 2 ? allocatePairs : allocateInTurns)(buffers);
  }
  if (schedule->ldsBuffers == 2)
    buffers->parity = constI32(&lowering->root->b, 0);
  return buffers;
}

LdsBuffer *bufferAt(const SliceBuffers *buffers, int position) {
  return buffers->buffers[position % (2 * buffers->stepCount)];
}

static MlirValue addressAt(Frame *frame, const SliceBuffers *buffers, int position) {
  Builder *b = &frame->b;
  MlirValue address = bufferAt(buffers, position)->address;
  if (!isPresent(buffers->parity))
    return address;
  MlirValue half = xorBy(b, buffers->parity, position / buffers->stepCount % 2);
  int bytes = sliceBytes(buffers->lowering, position % buffers->stepCount);
  return advance(b, address, mulBy(b, half, bytes));
}

MlirValue beginReadingSlice(Frame *frame, const SliceBuffers *buffers, int position) {
  if (!buffers->lowering->isSkewed)
    beginReading(frame, bufferAt(buffers, position));
  return addressAt(frame, buffers, position);
}

MlirValue beginWritingSlice(Frame *frame, const SliceBuffers *buffers, int position) {
  if (buffers->lowering->isSkewed)
    bufferAt(buffers, position)->wasWritten = true;
  else
    beginWriting(frame, bufferAt(buffers, position));
  return addressAt(frame, buffers, position);
}

static void barrierForHalf(Frame *frame, IntPredicate predicate) {
  Lowering *lowering = frame->lowering;
  Builder *b = &frame->b;
  MlirValue thread = lowering->instructions->firstLane(b, lowering->thread);
  MlirValue isInHalf = cmpi(b, predicate, thread, constI32(b, lowering->threads / 2));
  Branch branch = beginIf(b, isInHalf, (Types){0});
  if (lowering->schedule.isStaggered)
    finishCopies(newFrame(frame, frame->source, branch.then));
  lowering->instructions->barrier(&branch.then);
  yield(&branch.then, NO_VALUES);
  yield(&branch.otherwise, NO_VALUES);
}

void meetStaggered(Frame *frame, ProductRole product) {
  barrierForHalf(frame, product == SCORE_PRODUCT ? INT_LT : INT_GE);
}

void beginPingPong(Frame *frame) {
  if (frame->lowering->schedule.isStaggered) {
    placeBarrier(frame);
    frame->lowering->isSkewed = true;
  }
  if (!frame->lowering->schedule.isPingPong)
    return;
  placeBarrier(frame);
  barrierForHalf(frame, INT_GE);
  frame->lowering->isSkewed = true;
}

void endPingPong(Frame *frame) {
  if (!frame->lowering->isSkewed)
    return;
  if (!frame->lowering->schedule.isStaggered)
    barrierForHalf(frame, INT_LT);
  frame->lowering->isSkewed = false;
  forgetLdsState(frame->lowering);
}
