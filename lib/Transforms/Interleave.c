// attn-interleave: orders the instructions of each product, and those that run beside it.
//
// A wave issues in order, so only what stands between two matrix instructions runs while the matrix
// core is busy with the first. `attn-distribute` wrote all of it in a plain order, in *sections*.
// This pass spreads the sections over the *gaps* after the matrix instructions. The next
// product's first reads go there too.
#include "Dialect/Kernel.h"
#include "Ir/Diagnostics.h"
#include "Ir/Map.h"
#include "Transforms/KernelLaunch.h"
#include "Transforms/Passes.h"
#include "mlir-c/Dialect/LLVM.h"

/// The ops of one section, or of all the sections of one kind.
typedef struct Queue {
  Section kind;
  Ops ops;
  int position;      ///< How many matrix sections come before it.
  int cost;          ///< Of the ops that are left.
  int firstGap, end; ///< The gaps that it is spread over.
} Queue;

typedef struct Window {
  Arena *arena;
  MlirOperation end; ///< Its last `attn.section`. Ops are placed by moving them before this.
  Map waiting;       ///< The ops that have not been placed.
  Queue *queues;
  int queueCount, matrixCount;
  Queue memory, arithmetic;
  /// Where it would have read further ahead, had it had more to read. The next product may.
  Ops readPlaces;
} Window;

static bool isSection(MlirOperation op) { return isOp(op, "attn.section"); }
static Section kindOf(MlirOperation section) { return (Section)intAttributeOf(section, "kind"); }
static bool isPointer(MlirValue value) { return mlirTypeIsALLVMPointerType(typeOf(value)); }

static bool accessesMemory(MlirOperation op) {
  if (resultCount(op) > 0 && (isPointer(resultOf(op, 0)) || isOp(op, "llvm.ptrtoint")))
    return false;
  for (int i = 0; i < operandCount(op); i++)
    if (isPointer(operandOf(op, i)))
      return true;
  return mlirOperationGetNumRegions(op) > 0;
}

/// Roughly, in issue slots. Moving elements about and computing addresses is mostly free.
static int costOf(MlirOperation op) {
  // An access with its address, or an exponential, which takes two to four slots.
  enum { SLOW = 3 };
  if (accessesMemory(op))
    return SLOW;
  if (resultCount(op) != 1 || operandCount(op) == 0 || isPointer(resultOf(op, 0)))
    return 0;
  MlirValue result = resultOf(op, 0);
  if (isInDialect(op, "arith") || isInDialect(op, "math"))
    return mlirTypeIsAFloat(elementTypeOf(result)) && !isOp(op, "arith.negf") ? rowsOf(result) : 0;
  if (isInDialect(op, "vector") || (isInDialect(op, "llvm") && !isOp(op, "llvm.call_intrinsic")))
    return 0;
  // What is left is a vendor's instruction.
  return operandCount(op) == 1 && mlirTypeIsAF32(typeOf(result)) ? SLOW : 1;
}

static bool isWaiting(const Window *w, MlirOperation op) {
  return op.ptr && mapFind(&w->waiting, (Key){.pointer = op.ptr}) == op.ptr;
}

static void place(Window *w, MlirOperation op);

static void placeOperands(Window *w, MlirOperation op) {
  for (int i = 0; i < operandCount(op); i++)
    place(w, definingOp(operandOf(op, i)));
  for (int region = 0; region < mlirOperationGetNumRegions(op); region++)
    if (bodyOf(op, region).ptr)
      FOR_EACH_OP(inner, bodyOf(op, region)) { placeOperands(w, inner); }
}

/// Sections may share values, so an op brings along those that it needs.
static void place(Window *w, MlirOperation op) {
  if (!isWaiting(w, op))
    return;
  mapInsert(&w->waiting, (Key){.pointer = op.ptr}, w);
  placeOperands(w, op);
  mlirOperationMoveBefore(op, w->end);
}

static void placeFirst(Window *w, Queue *queue) {
  queue->cost -= costOf(queue->ops.items[0]);
  place(w, queue->ops.items[0]);
  queue->ops = (Ops){queue->ops.items + 1, queue->ops.count - 1};
}

static void placeAll(Window *w, Queue *queue) {
  while (queue->ops.count > 0)
    placeFirst(w, queue);
}

/// Each gap gets an equal part of what is left. An op goes in the gap that its middle falls in.
static void fillGap(Window *w, Queue *queue, int gap) {
  int gaps = queue->end - gap, total = queue->cost;
  while (
      gap >= queue->firstGap && queue->ops.count > 0 &&
      (gaps <= 1 || (2 * (total - queue->cost) + costOf(queue->ops.items[0])) * gaps <= 2 * total))
    placeFirst(w, queue);
}

static void readSections(Window *w, MlirOperation first) {
  int opCount = 0, sectionCount = 0;
  for (MlirOperation op = first; op.ptr != w->end.ptr; op = mlirOperationGetNextInBlock(op))
    (isSection(op) ? &sectionCount : &opCount)[0]++;
  MlirOperation *ops = ARENA_NEW(w->arena, MlirOperation, opCount);
  w->queues = ARENA_NEW(w->arena, Queue, sectionCount);
  w->memory.ops.items = ARENA_NEW(w->arena, MlirOperation, opCount);
  w->arithmetic.ops.items = ARENA_NEW(w->arena, MlirOperation, opCount);
  Queue *queue = &w->arithmetic;
  for (MlirOperation op = first, next; op.ptr != w->end.ptr; op = next) {
    next = mlirOperationGetNextInBlock(op);
    if (!isSection(op)) {
      queue->ops.items[queue->ops.count++] = op;
      queue->cost += costOf(op);
      ops += queue != &w->memory && queue != &w->arithmetic;
      mapInsert(&w->waiting, (Key){.pointer = op.ptr}, op.ptr);
      continue;
    }
    if (kindOf(op) == SECTION_MEMORY || kindOf(op) == SECTION_ARITHMETIC) {
      queue = kindOf(op) == SECTION_MEMORY ? &w->memory : &w->arithmetic;
    } else {
      queue = &w->queues[w->queueCount++];
      *queue = (Queue){kindOf(op), {ops, 0}, .position = w->matrixCount};
      w->matrixCount += queue->kind == SECTION_MATRIX;
    }
    mlirOperationDestroy(op);
  }
}

/// Each part of the left operand goes in the gaps between the previous part's first use and its
/// own, and other arithmetic after the last. Loads and LDS writes start after a quarter of the LDS
/// reads, which they would delay, and take half of the gaps, so that they are done by the next
/// barrier.
static void assignGaps(Window *w) {
  int due = 0, readCount = 0;
  for (Queue *queue = w->queues; queue < w->queues + w->queueCount; queue++) {
    readCount += queue->kind == SECTION_RHS;
    if (queue->kind != SECTION_LHS)
      continue;
    queue->firstGap = due;
    queue->end = queue->position;
    due = queue->cost > 0 ? queue->position : due;
  }
  w->arithmetic.firstGap = due;
  w->arithmetic.end = w->matrixCount;
  w->memory.firstGap = readCount ? readCount / 4 * (w->matrixCount / readCount) : 0;
  w->memory.end = w->memory.firstGap + (int)maxOf(w->matrixCount / 2, 1);
}

static int bytesRead(const Queue *queue) {
  int bytes = 0;
  for (int i = 0; i < queue->ops.count; i++) {
    MlirOperation op = queue->ops.items[i];
    if (accessesMemory(op) && resultCount(op) == 1)
      // NVIDIA's transposing read gives a struct of four registers.
      bytes += mlirTypeIsALLVMStructType(typeOf(resultOf(op, 0)))
                   ? 4 * (int)mlirLLVMStructTypeGetNumElementTypes(typeOf(resultOf(op, 0)))
                   : rowsOf(resultOf(op, 0)) * bytesOf(elementTypeOf(resultOf(op, 0)));
  }
  return bytes;
}

/// The next queue of this kind from `first` on, or null.
static Queue *nextQueue(const Window *w, Queue *first, Section kind) {
  for (; first < w->queues + w->queueCount; first++)
    if (first->kind == kind)
      return first;
  return NULL;
}

static void hoist(MlirOperation op, MlirOperation before) {
  if (!op.ptr || mlirOperationGetBlock(op).ptr != mlirOperationGetBlock(before).ptr ||
      mlirOperationIsBeforeInBlock(op, before))
    return;
  for (int i = 0; i < operandCount(op); i++)
    hoist(definingOp(operandOf(op, i)), before);
  mlirOperationMoveBefore(op, before);
}

/// `places` are those that the product before has left, of which this takes the first.
static void placeRead(Window *w, Queue *read, Ops *places) {
  Ops ops = read->ops;
  placeAll(w, read);
  if (places->count == 0)
    return;
  for (int i = 0; i < ops.count; i++)
    if (accessesMemory(ops.items[i]))
      hoist(ops.items[i], places->items[0]);
  *places = (Ops){places->items + 1, places->count - 1};
}

static void interleaveWindow(Window *w, int readRegisters, Ops earlierPlaces) {
  assignGaps(w);
  w->readPlaces.items = ARENA_NEW(w->arena, MlirOperation, w->queueCount);
  Queue *unread = nextQueue(w, w->queues, SECTION_RHS);
  int ahead = unread ? (int)maxOf(4 * readRegisters / maxOf(bytesRead(unread), 1), 1) : 0;
  for (Queue *queue = w->queues; queue < w->queues + w->queueCount; queue++) {
    if (queue->kind == SECTION_RHS) {
      for (; unread && ahead > 0; ahead--, unread = nextQueue(w, unread + 1, SECTION_RHS))
        placeRead(w, unread, &earlierPlaces);
      Queue *matrix = nextQueue(w, queue, SECTION_MATRIX);
      if (ahead > 0 && queue->position > 0 && matrix && matrix->ops.count > 0)
        w->readPlaces.items[w->readPlaces.count++] = matrix->ops.items[0];
      earlierPlaces.count = 0;
      ahead = 1;
    }
    placeAll(w, queue);
    if (queue->kind != SECTION_MATRIX)
      continue;
    fillGap(w, &w->memory, queue->position);
    Queue *lhs = nextQueue(w, queue, SECTION_LHS);
    if (lhs)
      fillGap(w, lhs, queue->position);
    fillGap(w, &w->arithmetic, queue->position);
  }
  placeAll(w, &w->memory);
  placeAll(w, &w->arithmetic);
}

/// Whether `last` follows `first` with nothing between them that may be a barrier. The list has
/// AMD's ops alone, since only there is it known to pay.
static bool followsFreely(MlirOperation first, MlirOperation last) {
  static const char *const harmless[] = {"rocdl.sched.barrier", "rocdl.s.setprio", "llvm.store",
                                         "llvm.inline_asm"};
  bool isAmd = false;
  for (MlirOperation op = first; op.ptr != last.ptr; op = mlirOperationGetNextInBlock(op)) {
    if (!op.ptr || mlirOperationGetNumRegions(op) > 0)
      return false;
    bool isHarmless = resultCount(op) > 0;
    for (int i = 0; i < COUNT_OF(harmless); i++)
      isHarmless |= isOp(op, harmless[i]);
    if (!isHarmless)
      return false;
    isAmd |= isInDialect(op, "rocdl");
  }
  return isAmd;
}

static bool interleaveKernel(MlirOperation kernel) {
  Arena arena = {0};
  Ops places = {0};
  Ops sections = collectOps(&arena, kernel, isSection);
  bool isValid = true;
  for (int first = 0, last = 0; isValid && first < sections.count; first = ++last) {
    MlirBlock block = mlirOperationGetBlock(sections.items[first]);
    while (last < sections.count - 1 && kindOf(sections.items[last]) != SECTION_END &&
           mlirOperationGetBlock(sections.items[last + 1]).ptr == block.ptr)
      last++;
    isValid =
        kindOf(sections.items[last]) == SECTION_END ||
        opError(sections.items[last], "must be followed, in its block, by an attn.section end");
    if (!isValid)
      break;
    Window w = {&arena, sections.items[last], .waiting = {.arena = &arena}};
    if (places.count > 0 && !followsFreely(places.items[0], sections.items[first]))
      places.count = 0;
    readSections(&w, sections.items[first]);
    interleaveWindow(&w, intAttributeOf(kernel, READ_REGISTERS_ATTRIBUTE), places);
    places = w.readPlaces;
    mlirOperationDestroy(w.end);
  }
  mlirOperationRemoveAttributeByName(kernel, stringRef(READ_REGISTERS_ATTRIBUTE));
  arenaFree(&arena);
  return isValid;
}

static bool isKernelFunction(MlirOperation op) {
  return isOp(op, "gpu.func") && isAttnGpuModule(mlirOperationGetParentOperation(op));
}

static bool isForChip(MlirOperation kernel, const char *chip) {
  MlirOperation module = mlirOperationGetParentOperation(kernel);
  MlirAttribute wanted = mlirStringAttrGet(mlirOperationGetContext(kernel), stringRef(chip));
  return !*chip || mlirAttributeEqual(attributeOf(module, "attn.chip"), wanted) ||
         opError(module, "is not for %s", chip);
}

bool interleaveKernels(MlirOperation module, const Options *options) {
  Arena arena = {0};
  Ops kernels = collectOps(&arena, module, isKernelFunction);
  bool succeeded = true;
  for (int i = 0; succeeded && i < kernels.count; i++)
    succeeded = isForChip(kernels.items[i], options->chip) && interleaveKernel(kernels.items[i]);
  arenaFree(&arena);
  return succeeded;
}
