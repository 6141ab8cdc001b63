#include "Transforms/Schedule/Hazards.h"

#include "Analysis/LdsUses.h"

#include <string.h>

enum { HALVES = 2, SAFE_AGE = 1 };

/// An LDS buffer, or a memref to which the kernel has accesses of several kinds.
typedef struct Memory {
  MlirValue value;
  Ops allocations; ///< None for a memref.
  bool *aliases;   ///< By memory.
  bool isProduced; ///< The producer accesses it, or an alias.
} Memory;

/// The buffers that a loop carries, as numbers of memories.
typedef struct Carry {
  int count;
  int *initial, *arguments, *yielded, *results;
} Carry;

// Reading the kernel

static int numberOf(Hazards *h, MlirValue value) {
  if (!isPresent(value))
    return -1;
  for (int i = 0; i < h->memoryCount; i++)
    if (isSame(h->memories[i].value, value))
      return i;
  h->memories[h->memoryCount] = (Memory){
      value, .allocations = isLdsBuffer(value) ? allocationsOf(h->kernel->arena, value) : (Ops){0}};
  return h->memoryCount++;
}

static Carry *readCarry(Hazards *h, MlirOperation loop) {
  Carry *carry = ARENA_NEW(h->kernel->arena, Carry, 1);
  int **lists[] = {&carry->initial, &carry->arguments, &carry->yielded, &carry->results};
  for (int i = 0; i < COUNT_OF(lists); i++)
    *lists[i] = ARENA_NEW(h->kernel->arena, int, resultCount(loop));
  for (int i = 0; i < resultCount(loop); i++) {
    if (!isLdsBuffer(resultOf(loop, i)))
      continue;
    carry->initial[carry->count] = numberOf(h, operandOf(loop, LOOP_BOUNDS + i));
    carry->arguments[carry->count] = numberOf(h, mlirBlockGetArgument(bodyOf(loop, 0), i + 1));
    carry->yielded[carry->count] =
        numberOf(h, operandOf(mlirBlockGetTerminator(bodyOf(loop, 0)), i));
    carry->results[carry->count++] = numberOf(h, resultOf(loop, i));
  }
  return carry;
}

static LdsUses usesOf(const Hazards *h, MlirOperation op) {
  if (!isAccess(op))
    return ldsUsesOf(op);
  MlirValue memref = readAccess(h->kernel->arena, op).memref;
  bool isStore = isOp(op, "attn.store_tile");
  if (!hasMixedAccesses(memref, h->kernel->op))
    return (LdsUses){0};
  return isStore ? (LdsUses){.written = memref} : (LdsUses){.read = {memref}};
}

static bool mayBeEvent(MlirOperation op) { return isInDialect(op, "attn") || isLoopOrBranch(op); }

static Event *readBlock(Hazards *h, MlirBlock block, Event *parent) {
  Event *first = NULL, **link = &first, *product = NULL;
  MlirOperation start = NO_OP;
  for (MlirOperation op = block.ptr ? mlirBlockGetFirstOperation(block) : NO_OP; op.ptr;
       op = mlirOperationGetNextInBlock(op)) {
    // A barrier waits for scalar loads too, so it goes before those of table entries.
    if (!start.ptr && isOp(op, "attn.prefetch") && columnsOf(operandOf(op, 0)) == 1)
      start = op;
    LdsUses uses = mayBeEvent(op) ? usesOf(h, op) : (LdsUses){0};
    if (!isPresent(uses.written) && !isPresent(uses.read[0]) && !isOp(op, "attn.barrier") &&
        !isOp(op, "scf.for") && !isOp(op, "scf.if"))
      continue;
    Event *event = *link = h->events[h->eventCount++] = ARENA_NEW(h->kernel->arena, Event, 1);
    *event = (Event){op,
                     .parent = parent,
                     .product = product,
                     .start = start.ptr && !isAccess(op) ? start : op,
                     .written = numberOf(h, uses.written),
                     .isAsync = hasAttribute(op, "async")};
    for (int i = 0; i < COUNT_OF(uses.read); i++)
      event->read[i] = numberOf(h, uses.read[i]);
    if (isOp(op, "scf.for"))
      event->carry = readCarry(h, op);
    for (int region = 0; region < mlirOperationGetNumRegions(op); region++)
      event->regions[region] = readBlock(h, bodyOf(op, region), event);
    if (isOp(op, "attn.mma") || isOp(op, "attn.mma_wait"))
      product = isOp(op, "attn.mma") ? event : NULL;
    link = &event->next;
    start = NO_OP;
  }
  return first;
}

/// Two of a loop's arguments, or two of its results, are never the same allocation.
static bool areDistinct(MlirValue buffer, MlirValue other) {
  return definingOp(buffer).ptr == definingOp(other).ptr &&
         definingBlock(buffer).ptr == definingBlock(other).ptr;
}

static bool mayAlias(const Memory *a, const Memory *b) {
  for (int i = 0; i < a->allocations.count; i++)
    for (int j = 0; j < b->allocations.count; j++)
      if (a->allocations.items[i].ptr == b->allocations.items[j].ptr
              ? !areDistinct(a->value, b->value)
              : overlapInLds(a->allocations.items[i], b->allocations.items[j]))
        return true;
  return a == b;
}

static bool mayShareBytes(const Memory *a, const Memory *b) {
  for (int i = 0; i < a->allocations.count; i++)
    for (int j = 0; j < b->allocations.count; j++)
      if (overlapInLds(a->allocations.items[i], b->allocations.items[j]))
        return true;
  return false;
}

Hazards readEvents(const GpuKernel *kernel) {
  int most = collectOps(kernel->arena, kernel->op, mayBeEvent).count;
  Hazards h = {kernel, .events = ARENA_NEW(kernel->arena, Event *, most),
               .memories = ARENA_NEW(kernel->arena, Memory, most + 2 * MAX_LDS_BUFFERS)};
  h.first = readBlock(&h, bodyOf(kernel->op, 0), NULL);
  for (Memory *memory = h.memories; memory < h.memories + h.memoryCount; memory++) {
    memory->aliases = ARENA_NEW(kernel->arena, bool, h.memoryCount);
    for (int other = 0; other < h.memoryCount; other++)
      memory->aliases[other] = mayAlias(memory, &h.memories[other]);
  }
  for (int i = 0; kernel->config.schedule.producerRegisters && i < h.eventCount; i++) {
    MlirOperation op = h.events[i]->op;
    int written =
        hasAttribute(op, PRODUCER_ATTRIBUTE) || joinsScalar(op) ? h.events[i]->written : -1;
    for (int other = 0; written >= 0 && other < h.memoryCount; other++)
      h.memories[other].isProduced |= mayShareBytes(&h.memories[written], &h.memories[other]);
  }
  return h;
}

// Following the accesses

/// Of a memory's latest read and its latest write.
typedef struct Ages {
  int read[HALVES], written[HALVES];
} Ages;

static const Ages untouched = {{SAFE_AGE, SAFE_AGE}, {SAFE_AGE, SAFE_AGE}};

typedef struct State {
  Ages *ages;
  int barriersAhead; ///< The barriers by which the second half is ahead of the first.
  bool isCopying[HALVES];
} State;

typedef struct Walk {
  const Hazards *hazards;
  Arena arena;
  Hazard hazard;
} Walk;

static State copyState(Walk *w, const State *state) {
  State copy = *state;
  copy.ages = ARENA_NEW(&w->arena, Ages, w->hazards->memoryCount);
  memcpy(copy.ages, state->ages, sizeof(Ages) * (size_t)w->hazards->memoryCount);
  return copy;
}

static bool lower(int *age, int other) {
  bool falls = other < *age;
  *age = falls ? other : *age;
  return falls;
}

static void report(Walk *w, Event *event, int memory, const char *fault) {
  if (!w->hazard.event)
    w->hazard =
        (Hazard){event, memory >= 0 && !w->hazards->memories[memory].allocations.count, fault};
}

/// Where two paths meet at `event`. Returns whether `state` changed.
static bool join(Walk *w, Event *event, State *state, const State *other) {
  bool changes = false;
  if (state->barriersAhead != other->barriersAhead)
    report(w, event, -1,
           "has a path on which the halves of the waves meet unequally many barriers");
  for (int half = 0; half < HALVES; half++) {
    for (int i = 0; i < w->hazards->memoryCount; i++) {
      changes |= lower(&state->ages[i].read[half], other->ages[i].read[half]);
      changes |= lower(&state->ages[i].written[half], other->ages[i].written[half]);
    }
    changes |= other->isCopying[half] && !state->isCopying[half];
    state->isCopying[half] |= other->isCopying[half];
  }
  return changes;
}

static void setAges(const State *state, int *ages) {
  ages[0] = (int)minOf(0, -state->barriersAhead);
  ages[1] = (int)minOf(0, state->barriersAhead);
}

static bool isSafe(const int *ages) { return ages[0] >= SAFE_AGE && ages[1] >= SAFE_AGE; }

static void access(Walk *w, Event *event, State *state, int memory, bool isWrite) {
  if (memory < 0)
    return;
  for (int other = 0; other < w->hazards->memoryCount; other++)
    if (w->hazards->memories[memory].aliases[other] &&
        (!isSafe(state->ages[other].written) || (isWrite && !isSafe(state->ages[other].read))))
      report(w, event, memory, NULL);
  setAges(state, isWrite ? state->ages[memory].written : state->ages[memory].read);
}

/// Who meets a barrier, and what it orders. The producer has no part in most exchanges.
typedef enum Reach { CONSUMERS_LDS, ALL_LDS, ALL_MEMORY } Reach;

static Reach reachOf(bool isGlobal) { return isGlobal ? ALL_MEMORY : ALL_LDS; }

/// Returns whether the waves have to wait for their copies.
static bool passBarrier(Walk *w, Event *event, State *state, Waves waves, Reach reach) {
  bool waits = false;
  bool leavesCopies =
      reach == CONSUMERS_LDS && w->hazards->kernel->config.schedule.producerRegisters;
  for (int half = 0; half < HALVES; half++) {
    if (waves == (half ? FIRST_HALF : SECOND_HALF))
      continue;
    for (int i = 0; i < w->hazards->memoryCount; i++) {
      Ages *ages = &state->ages[i];
      const Memory *memory = &w->hazards->memories[i];
      if (reach < (!memory->allocations.count ? ALL_MEMORY
                   : memory->isProduced       ? ALL_LDS
                                              : CONSUMERS_LDS))
        continue;
      ages->read[half] += ages->read[half] < SAFE_AGE;
      ages->written[half] += ages->written[half] < SAFE_AGE;
    }
    waits |= state->isCopying[half];
    state->isCopying[half] &= leavesCopies;
    state->barriersAhead += half ? 1 : -1;
  }
  // A product goes on reading past a barrier beside it.
  for (int i = 0; event->product && i < COUNT_OF(event->read); i++)
    if (event->product->read[i] >= 0)
      setAges(state, state->ages[event->product->read[i]].read);
  return waits;
}

/// Moves the buffers' ages from the values that carried them to those that carry them next.
static void handOver(Walk *w, State *state, const int *from, const int *to, int count) {
  Ages *ages = ARENA_NEW(&w->arena, Ages, count);
  for (int i = 0; i < count; i++) {
    ages[i] = state->ages[from[i]];
    state->ages[from[i]] = untouched;
  }
  for (int i = 0; i < count; i++) {
    for (int half = 0; half < HALVES; half++) {
      lower(&state->ages[to[i]].read[half], ages[i].read[half]);
      lower(&state->ages[to[i]].written[half], ages[i].written[half]);
    }
  }
}

static void walk(Walk *w, Event *event, State *state);

static void walkLoop(Walk *w, Event *loop, State *state) {
  const Carry *carry = loop->carry;
  handOver(w, state, carry->initial, carry->arguments, carry->count);
  for (bool changes = true; changes && !w->hazard.event;) {
    State inside = copyState(w, state);
    walk(w, loop->regions[0], &inside);
    handOver(w, &inside, carry->yielded, carry->arguments, carry->count);
    changes = join(w, loop, state, &inside);
  }
  handOver(w, state, carry->arguments, carry->results, carry->count);
}

static void walkAccess(Walk *w, Event *event, State *state) {
  access(w, event, state, event->written, true);
  for (int i = 0; i < COUNT_OF(event->read); i++)
    access(w, event, state, event->read[i], false);
  for (int half = 0; half < HALVES; half++)
    state->isCopying[half] |= event->isAsync;
  if (event->written < 0 || !isExchange(event->op))
    return;
  if (state->barriersAhead)
    report(w, event, -1,
           "needs all waves at one barrier, but with ping-pong half of them are behind");
  event->opWaits |=
      passBarrier(w, event, state, ALL_WAVES, joinsScalar(event->op) ? ALL_LDS : CONSUMERS_LDS);
  setAges(state, state->ages[event->written].read);
}

static void walk(Walk *w, Event *event, State *state) {
  for (; event && !w->hazard.event; event = event->next) {
    if (event->hasBarrier)
      event->barrierWaits |=
          passBarrier(w, event, state, ALL_WAVES, reachOf(event->isBarrierGlobal));
    if (event->written >= 0 || event->read[0] >= 0) {
      walkAccess(w, event, state);
    } else if (event->carry) {
      walkLoop(w, event, state);
    } else if (isOp(event->op, "scf.if")) {
      State otherwise = copyState(w, state);
      walk(w, event->regions[0], state);
      walk(w, event->regions[1], &otherwise);
      join(w, event, state, &otherwise);
    } else {
      event->opWaits |= passBarrier(w, event, state, (Waves)intAttributeOf(event->op, "waves"),
                                    reachOf(hasAttribute(event->op, "global")));
    }
  }
}

Hazard findHazard(const Hazards *hazards) {
  Walk w = {.hazards = hazards};
  State state = {.ages = ARENA_NEW(&w.arena, Ages, hazards->memoryCount)};
  for (int i = 0; i < hazards->memoryCount; i++)
    state.ages[i] = untouched;
  for (int i = 0; i < hazards->eventCount; i++)
    hazards->events[i]->barrierWaits = hazards->events[i]->opWaits = false;
  walk(&w, hazards->first, &state);
  if (state.barriersAhead)
    report(&w, hazards->events[hazards->eventCount - 1], -1,
           "is the last of a kernel in which the halves of the waves meet unequally many barriers");
  arenaFree(&w.arena);
  return w.hazard;
}
