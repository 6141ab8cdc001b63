#include "Driver/HostServices.h"

#include "Driver/HostCalls.h"
#include "Driver/Threads.h"
#include "Runtime/Call.h"
#include "Support/Bytes.h"
#include "Support/Error.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#ifdef __clang__
// This check reads a mark in front of the callee, where the JIT's first function has no page.
#define CALLS_COMPILED_CODE __attribute__((no_sanitize("function")))
#else
#define CALLS_COMPILED_CODE
#endif

/// MLIR's memref descriptors. `sizesAndStrides` holds `rank` of each.
typedef struct Descriptor {
  void *allocated;
  char *aligned;
  int64_t offset;
  int64_t sizesAndStrides[];
} Descriptor;

typedef struct UnrankedDescriptor {
  int64_t rank;
  Descriptor *ranked;
} UnrankedDescriptor;

/// It precedes each allocation, in a ring with the activation's `blocks`.
typedef struct Block {
  struct Block *previous, *next;
} Block;
enum { BLOCK_ALIGNMENT = 256 };

typedef void KernelFunction(void *arguments);

/// A kernel that is running. Each of its threads has an activation.
typedef struct SharedKernel {
  KernelFunction *function;
  void *arguments;
  WorkItems items;
  struct Activation *caller;
  atomic_bool hasFailed;
} SharedKernel;

typedef struct Activation {
  const PieceRunner *runner;
  const AttnRunOptions *options;
  SharedKernel *kernel;
  OwnItems items;
  const Tensor *available; ///< What `get` reads: the arguments, then `pieceResults`.
  Tensor pieceResults[MAX_OUTPUTS];
  AttnBytes pending; ///< The Tensors that were `put` since the last call.
  Tensor *results;
  Block blocks;
  AttnError *error;
  jmp_buf onFailure;
} Activation;

/// `malloc` and `abort` have no parameter that could carry it.
static _Thread_local Activation *current;

static _Noreturn void abandon(void) { longjmp(current->onFailure, 1); }

static void *allocate(size_t bytes) {
  void *memory = NULL;
  if (bytes > (size_t)MAX_TENSOR_BYTES ||
      posix_memalign(&memory, BLOCK_ALIGNMENT, BLOCK_ALIGNMENT + bytes) != 0) {
    fail(current->error, "out of memory for a tensor of %zu bytes", bytes);
    abandon();
  }
  Block *block = memory;
  *block = (Block){&current->blocks, current->blocks.next};
  block->previous->next = block->next->previous = block;
  return (char *)memory + BLOCK_ALIGNMENT;
}

static void *allocateAligned(size_t alignment, size_t bytes) {
  if (alignment <= BLOCK_ALIGNMENT)
    return allocate(bytes);
  fail(current->error, "an alignment of %zu is past the limit of %d", alignment, BLOCK_ALIGNMENT);
  abandon();
}

static void *allocateZeroed(size_t count, size_t bytes) {
  return memset(allocate(count * bytes), 0, count * bytes);
}

static void release(void *memory) {
  if (!memory)
    return;
  Block *block = (Block *)((char *)memory - BLOCK_ALIGNMENT);
  block->previous->next = block->next;
  block->next->previous = block->previous;
  free(block);
}

/// A `cf.assert` that fails calls `puts`, and then `abort`.
static int noteAssertion(const char *message) {
  const char *preface = strstr(message, ": error: ") ? "" : "an assertion failed: ";
  fail(current->error, "%s%.*s", preface, (int)strcspn(message, "\n"), message);
  return 0;
}

static Tensor viewOf(const UnrankedDescriptor *descriptor, ElementType element) {
  const Descriptor *ranked = descriptor->ranked;
  Tensor view = {.element = element, .rank = (int)descriptor->rank};
  view.data = ranked->aligned + ranked->offset * elementBytes(element);
  for (int d = 0; d < view.rank; d++) {
    view.shape[d] = ranked->sizesAndStrides[d];
    view.strides[d] = ranked->sizesAndStrides[view.rank + d];
  }
  return view;
}

static void put(const UnrankedDescriptor *descriptor, int64_t element) {
  Tensor view = viewOf(descriptor, (ElementType)element);
  appendBytes(&current->pending, &view, sizeof view);
}

static void get(Descriptor *descriptor, int64_t index, int64_t offset) {
  const Tensor *tensor = &current->available[index];
  descriptor->allocated = NULL;
  descriptor->aligned = tensor->data;
  if (current->available == current->pieceResults) {
    size_t bytes = (size_t)spannedBytes(tensor);
    descriptor->allocated = descriptor->aligned = memcpy(allocate(bytes), tensor->data, bytes);
  }
  descriptor->offset = offset;
  if (offset)
    descriptor->aligned -= offset * elementBytes(tensor->element);
  for (int d = 0; d < tensor->rank; d++) {
    descriptor->sizesAndStrides[d] = tensor->shape[d];
    descriptor->sizesAndStrides[tensor->rank + d] = tensor->strides[d];
  }
}

static void freePieceResults(Activation *activation) {
  for (int i = 0; i < MAX_OUTPUTS; i++)
    freeTensor(&activation->pieceResults[i]);
}

static void call(int64_t piece) {
  Activation *activation = current;
  const Tensor *tensors = (const Tensor *)activation->pending.data;
  size_t count = activation->pending.size / sizeof(Tensor);
  activation->pending.size = 0;
  if (piece == HOST_RETURN) {
    for (size_t i = 0; i < count; i++)
      if (!deliverResult(&tensors[i], &activation->results[i], activation->error))
        abandon();
    return;
  }
  freePieceResults(activation);
  activation->available = activation->pieceResults;
  if (!activation->runner->run(activation->runner->context, (int)piece, tensors,
                               activation->pieceResults, activation->error))
    abandon();
}

static int64_t nextWorkItem(void) {
  SharedKernel *kernel = current->kernel;
  int64_t item = kernel->hasFailed ? -1 : takeWorkItem(&kernel->items, &current->items);
  const AttnRunOptions *options = current->options;
  if (item >= 0 && options && options->progress &&
      !options->progress(options->progressContext, (uint64_t)item, (uint64_t)kernel->items.count)) {
    fail(current->error, "cancelled");
    abandon();
  }
  return item;
}

CALLS_COMPILED_CODE static void enterKernel(void) {
  current->kernel->function(current->kernel->arguments);
}

static bool activate(Activation *activation, EntryPoint *entryPoint);

/// Only the caller's thread reports progress, and only the first failure is kept.
static void workOnKernel(void *argument) {
  SharedKernel *kernel = argument;
  AttnError error;
  Activation activation = {.options = current == kernel->caller ? current->options : NULL,
                           .kernel = kernel,
                           .error = &error};
  if (!activate(&activation, enterKernel) && !atomic_exchange(&kernel->hasFailed, true))
    *kernel->caller->error = error;
}

static void share(KernelFunction *function, void *arguments, int64_t items, int64_t elements) {
  SharedKernel kernel = {function, arguments, {.count = items}, .caller = current};
  if (items > 0)
    runOnThreads(&kernel.items, elements, current->options->threads, workOnKernel, &kernel);
  if (kernel.hasFailed)
    abandon();
}

void *findHostService(const char *symbol) {
#define C_INTERFACE "_mlir_ciface_"
  static const struct {
    const char *name; ///< A prefix, if it ends in a dot.
    void *function;
  } services[] = {
      {C_INTERFACE HOST_PUT, (void *)put},
      {C_INTERFACE HOST_GET, (void *)get},
      {C_INTERFACE HOST_CALL, (void *)call},
      {C_INTERFACE HOST_NEXT, (void *)nextWorkItem},
      {HOST_SHARE, (void *)share},
      {"malloc", (void *)allocate},
      {"calloc", (void *)allocateZeroed},
      {"aligned_alloc", (void *)allocateAligned},
      {"free", (void *)release},
      {"puts", (void *)noteAssertion},
      {"abort", (void *)abandon},
  };
  for (int i = 0; i < COUNT_OF(services); i++) {
    size_t length = strlen(services[i].name);
    if (!strncmp(symbol, services[i].name, length + (services[i].name[length - 1] != '.')))
      return services[i].function;
  }
  return NULL;
}

CALLS_COMPILED_CODE static bool runActivation(Activation *activation, EntryPoint *entryPoint) {
  if (setjmp(activation->onFailure))
    return false;
  entryPoint();
  return true;
}

static bool activate(Activation *activation, EntryPoint *entryPoint) {
  activation->blocks.previous = activation->blocks.next = &activation->blocks;
  fail(activation->error, "the function aborted");
  Activation *outer = current;
  current = activation;
  bool done = runActivation(activation, entryPoint);
  current = outer;
  for (Block *block = activation->blocks.next, *next; block != &activation->blocks; block = next) {
    next = block->next;
    free(block);
  }
  if (activation->runner)
    freePieceResults(activation);
  attnBytesFree(&activation->pending);
  return done;
}

bool enterHostCode(EntryPoint *entryPoint, const Tensor *arguments, Tensor *results,
                   const PieceRunner *runner, const AttnRunOptions *options, AttnError *error) {
  Activation activation = {.runner = runner,
                           .options = options,
                           .available = arguments,
                           .results = results,
                           .error = error};
  return activate(&activation, entryPoint);
}
