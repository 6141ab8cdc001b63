// libAttnMlirRunner: the mgpu* functions that code from attn-host-to-llvm calls, for mlir-runner.
//
// That interface has no context and no way to fail, so unlike the rest of attn this file keeps
// state for each thread, and reports an error by ending the process.
#include "Runtime/Device.h"
#include "Runtime/Manifest.h"
#include "Support/Numbers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Descriptor {
  char *allocated, *aligned;
  int64_t offset;
  int64_t sizesAndStrides[];
} Descriptor;

/// Between registration and launch: the kernel's arguments that point to the host's memory, in
/// order.
static _Thread_local Region regions[MAX_KERNEL_ARGUMENTS];
static _Thread_local int regionCount;
/// That of the kernel which was looked up last: each launch looks its kernel up first.
static _Thread_local const Device *currentDevice;

static void require(bool done, const char *message) {
  if (done)
    return;
  (void)fprintf(stderr, "attn: error: %s\n", message);
  (void)fflush(NULL);
  _Exit(1);
}

static void openChosenDevice(Device *device) {
  const char *name = getenv("ATTN_DEVICE");
  AttnError error;
  if (openDevice(name ? name : "hip", device, &error))
    return;
  require(!name, error.message);
  static _Thread_local bool hasSaidSo;
  if (!hasSaidSo)
    (void)fprintf(stderr, "attn: no AMD GPU, so kernels run in the simulator (ATTN_DEVICE=sim)\n");
  hasSaidSo = true;
  require(openDevice("sim", device, &error), error.message);
}

void *mgpuModuleLoad(const void *codeObject, size_t size) {
  Device *device = malloc(sizeof *device);
  require(device != NULL, "out of memory");
  openChosenDevice(device);
  AttnError error;
  require(device->driver->load(device->state, codeObject, size, &error), error.message);
  return device;
}

void mgpuModuleUnload(void *module) {
  closeDevice(module);
  free(module);
}

void *mgpuModuleGetFunction(void *module, const char *symbol) {
  currentDevice = module;
  AttnError error;
  void *kernel = currentDevice->driver->findKernel(currentDevice->state, symbol, &error);
  require(kernel != NULL, error.message);
  return kernel;
}

// Memory from gpu.alloc

typedef struct Allocation {
  Region region;
  bool isOnDevice; ///< Otherwise it is the host's: shared with it, or the simulator's.
  struct Allocation *next;
} Allocation;

static _Thread_local Allocation *allocations;
/// Open while there are any. A module's device is closed with its module, and there may be none.
static _Thread_local Device memoryDevice;

static Allocation **findAllocation(const void *pointer) {
  Allocation **link = &allocations;
  while (*link && (uintptr_t)pointer - (uintptr_t)(*link)->region.pointer >= (*link)->region.bytes)
    link = &(*link)->next;
  return link;
}

static bool isOnDevice(const void *pointer) {
  const Allocation *allocation = *findAllocation(pointer);
  return allocation && allocation->isOnDevice;
}

void *mgpuMemAlloc(uint64_t bytes, void *stream, uint8_t isHostShared) {
  (void)stream;
  if (bytes == 0)
    return NULL;
  if (!allocations)
    openChosenDevice(&memoryDevice);
  Allocation *allocation = malloc(sizeof *allocation);
  AttnError error = {"out of memory"};
  require(allocation != NULL, error.message);
  *allocation = (Allocation){{.name = "a gpu.alloc", .bytes = bytes, .writable = true},
                             memoryDevice.driver->allocate && !isHostShared,
                             allocations};
  allocation->region.pointer =
      allocation->isOnDevice ? memoryDevice.driver->allocate(memoryDevice.state, bytes, &error)
                             : malloc(bytes);
  require(allocation->region.pointer != NULL, error.message);
  allocations = allocation;
  return allocation->region.pointer;
}

void mgpuMemFree(void *pointer, void *stream) {
  (void)stream;
  if (!pointer)
    return;
  Allocation **link = findAllocation(pointer), *allocation = *link;
  require(allocation && allocation->region.pointer == pointer,
          "gpu.dealloc was given memory that no gpu.alloc of this thread holds");
  if (allocation->isOnDevice)
    memoryDevice.driver->release(memoryDevice.state, pointer);
  else
    free(pointer);
  *link = allocation->next;
  free(allocation);
  if (!allocations)
    closeDevice(&memoryDevice);
}

void mgpuMemcpy(void *to, const void *from, size_t bytes, void *stream) {
  (void)stream;
  if (bytes == 0)
    return;
  AttnError error = {"out of memory"};
  void *staged = malloc(bytes);
  require(staged != NULL, error.message);
  if (isOnDevice(from))
    require(memoryDevice.driver->download(memoryDevice.state, staged, from, bytes, &error),
            error.message);
  else
    memcpy(staged, from, bytes);
  if (isOnDevice(to))
    require(memoryDevice.driver->upload(memoryDevice.state, to, staged, bytes, &error),
            error.message);
  else
    memcpy(to, staged, bytes);
  free(staged);
}

static void fillMemory(void *to, const void *element, size_t size, size_t count) {
  char *staged = malloc(count * size + 1);
  require(staged != NULL, "out of memory");
  for (size_t i = 0; i < count; i++)
    memcpy(staged + i * size, element, size);
  mgpuMemcpy(to, staged, count * size, NULL);
  free(staged);
}

void mgpuMemset16(void *to, uint16_t value, size_t count, void *stream) {
  (void)stream;
  fillMemory(to, &value, sizeof value, count);
}

void mgpuMemset32(void *to, uint32_t value, size_t count, void *stream) {
  (void)stream;
  fillMemory(to, &value, sizeof value, count);
}

// Launches

void mgpuMemHostRegisterMemRef(int64_t rank, const Descriptor *memref, int64_t elementBytes) {
  require(regionCount < MAX_KERNEL_ARGUMENTS, "too many buffers are registered");
  int64_t last = 0;
  bool isEmpty = false;
  for (int64_t d = 0; d < rank; d++) {
    last += (memref->sizesAndStrides[d] - 1) * memref->sizesAndStrides[rank + d];
    isEmpty |= memref->sizesAndStrides[d] == 0;
  }
  char *first = isEmpty ? NULL : memref->aligned + memref->offset * elementBytes;
  if (first && !*findAllocation(first))
    regions[regionCount++] =
        (Region){"a memref", first, (size_t)((last + 1) * elementBytes), .writable = true};
}

void mgpuMemHostUnregisterMemRef(int64_t rank, const Descriptor *memref, int64_t elementBytes) {
  (void)rank, (void)memref, (void)elementBytes;
  regionCount = 0;
}

static bool dispatchOnCurrentDevice(void *dispatch, AttnError *error) {
  return currentDevice->driver->dispatch(currentDevice->state, dispatch, error);
}

/// Only bytes that the kernel changed are written: constants are in read-only memory, and the gaps
/// in a strided buffer may belong to another.
static void downloadChanges(const Region *region, const char *before, const void *memory) {
  char *after = malloc(region->bytes), *host = region->pointer;
  require(after != NULL, "out of memory");
  AttnError error;
  require(
      currentDevice->driver->download(currentDevice->state, after, memory, region->bytes, &error),
      error.message);
  for (size_t i = 0; i < region->bytes; i++)
    if (after[i] != before[i])
      host[i] = after[i];
  free(after);
}

/// Each argument that points to the host's memory is given a copy of its region.
static void dispatchOnCopies(Dispatch *dispatch, void **arguments, const Region **own,
                             size_t count) {
  const Driver *driver = currentDevice->driver;
  void *state = currentDevice->state;
  char *before[MAX_KERNEL_ARGUMENTS] = {0}, *copies[MAX_KERNEL_ARGUMENTS] = {0};
  AttnError error;
  for (size_t i = 0; i < count; i++) {
    if (!own[i] || isOnDevice(arguments[i]))
      continue;
    before[i] = malloc(own[i]->bytes);
    require(before[i] != NULL, "out of memory");
    memcpy(before[i], own[i]->pointer, own[i]->bytes);
    copies[i] = driver->allocate(state, own[i]->bytes, &error);
    require(copies[i] && driver->upload(state, copies[i], before[i], own[i]->bytes, &error),
            error.message);
    arguments[i] = copies[i] + ((char *)arguments[i] - (char *)own[i]->pointer);
  }
  double milliseconds;
  require(driver->time(state, dispatchOnCurrentDevice, dispatch, &milliseconds, &error),
          error.message);
  for (size_t i = 0; i < count; i++) {
    if (!before[i])
      continue;
    downloadChanges(own[i], before[i], copies[i]);
    driver->release(state, copies[i]);
    free(before[i]);
  }
}

void mgpuLaunchKernel(void *kernel, intptr_t gridX, intptr_t gridY, intptr_t gridZ, intptr_t blockX,
                      intptr_t blockY, intptr_t blockZ, int32_t dynamicLds, void *stream,
                      void **parameters, void **extra, size_t parameterCount) {
  (void)stream, (void)extra;
  require(!dynamicLds && parameterCount <= MAX_KERNEL_ARGUMENTS,
          "this launch did not come from attn-host-to-llvm");
  void *arguments[MAX_KERNEL_ARGUMENTS] = {0};
  const Region *own[MAX_KERNEL_ARGUMENTS] = {0};
  Region all[MAX_KERNEL_ARGUMENTS];
  int count = 0, registered = 0;
  for (size_t i = 0; i < parameterCount; i++) {
    memcpy((void *)&arguments[i], parameters[i], KERNEL_ARGUMENT_BYTES);
    const Allocation *allocation = *findAllocation(arguments[i]);
    if (allocation)
      own[i] = &allocation->region;
    else if (registered < regionCount && regions[registered].pointer == arguments[i])
      own[i] = &regions[registered++];
    if (own[i])
      all[count++] = *own[i];
  }
  require(count > 0 && registered == regionCount,
          "this launch did not come from attn-host-to-llvm");
  Dispatch dispatch = {.kernel = kernel,
                       .grid = {(uint32_t)gridX, (uint32_t)gridY, (uint32_t)gridZ},
                       .block = {(uint32_t)blockX, (uint32_t)blockY, (uint32_t)blockZ},
                       .arguments = (void *)arguments,
                       .argumentBytes = parameterCount * KERNEL_ARGUMENT_BYTES,
                       .regions = all,
                       .regionCount = count,
                       .options = &(AttnRunOptions){0}};
  AttnError error;
  if (currentDevice->driver->allocate)
    dispatchOnCopies(&dispatch, arguments, own, parameterCount);
  else
    require(dispatchOnCurrentDevice(&dispatch, &error), error.message);
}

// Every launch has finished when it returns, so streams and events have nothing to do.
void *mgpuStreamCreate(void) { return NULL; }
void mgpuStreamSynchronize(void *stream) { (void)stream; }
void mgpuStreamDestroy(void *stream) { (void)stream; }
void mgpuStreamWaitEvent(void *stream, void *event) { (void)stream, (void)event; }
void *mgpuEventCreate(void) { return NULL; }
void mgpuEventRecord(void *event, void *stream) { (void)event, (void)stream; }
void mgpuEventSynchronize(void *event) { (void)event; }
void mgpuEventDestroy(void *event) { (void)event; }
