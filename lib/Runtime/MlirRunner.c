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

/// Between registration and launch. They are the kernel's pointer arguments, in order.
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
  (void)fprintf(stderr, "attn: no AMD GPU, so kernels run in the simulator (ATTN_DEVICE=sim)\n");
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

void mgpuMemHostRegisterMemRef(int64_t rank, const Descriptor *memref, int64_t elementBytes) {
  require(regionCount < MAX_KERNEL_ARGUMENTS, "too many buffers are registered");
  int64_t last = 0;
  bool isEmpty = false;
  for (int64_t d = 0; d < rank; d++) {
    last += (memref->sizesAndStrides[d] - 1) * memref->sizesAndStrides[rank + d];
    isEmpty |= memref->sizesAndStrides[d] == 0;
  }
  Region *region = &regions[regionCount++];
  *region = (Region){.name = "a memref", .writable = true};
  if (!isEmpty) {
    region->pointer = memref->aligned + memref->offset * elementBytes;
    region->bytes = (size_t)((last + 1) * elementBytes);
  }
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

static void dispatchOnCopies(Dispatch *dispatch, void **pointers) {
  const Driver *driver = currentDevice->driver;
  void *state = currentDevice->state;
  char *before[MAX_KERNEL_ARGUMENTS] = {0};
  AttnError error;
  const int count = regionCount;
  for (int i = 0; i < count; i++) {
    if (!regions[i].bytes)
      continue;
    before[i] = malloc(regions[i].bytes);
    require(before[i] != NULL, "out of memory");
    memcpy(before[i], regions[i].pointer, regions[i].bytes);
    pointers[i] = driver->allocate(state, regions[i].bytes, &error);
    require(pointers[i] && driver->upload(state, pointers[i], before[i], regions[i].bytes, &error),
            error.message);
  }
  double milliseconds;
  require(driver->time(state, dispatchOnCurrentDevice, dispatch, &milliseconds, &error),
          error.message);
  for (int i = 0; i < count; i++) {
    if (!before[i])
      continue;
    downloadChanges(&regions[i], before[i], pointers[i]);
    driver->release(state, pointers[i]);
    free(before[i]);
  }
}

void mgpuLaunchKernel(void *kernel, intptr_t gridX, intptr_t gridY, intptr_t gridZ, intptr_t blockX,
                      intptr_t blockY, intptr_t blockZ, int32_t dynamicLds, void *stream,
                      void **parameters, void **extra, size_t parameterCount) {
  (void)stream, (void)extra;
  require(!dynamicLds && parameterCount <= MAX_KERNEL_ARGUMENTS && regionCount > 0 &&
              (size_t)regionCount <= parameterCount,
          "this launch did not come from attn-host-to-llvm");
  void *arguments[MAX_KERNEL_ARGUMENTS] = {0};
  for (size_t i = 0; i < parameterCount; i++)
    memcpy((void *)&arguments[i], parameters[i], KERNEL_ARGUMENT_BYTES);
  Dispatch dispatch = {.kernel = kernel,
                       .grid = {(uint32_t)gridX, (uint32_t)gridY, (uint32_t)gridZ},
                       .block = {(uint32_t)blockX, (uint32_t)blockY, (uint32_t)blockZ},
                       .arguments = (void *)arguments,
                       .argumentBytes = parameterCount * KERNEL_ARGUMENT_BYTES,
                       .regions = regions,
                       .regionCount = regionCount,
                       .options = &(AttnRunOptions){0}};
  AttnError error;
  if (currentDevice->driver->allocate)
    dispatchOnCopies(&dispatch, arguments);
  else
    require(dispatchOnCurrentDevice(&dispatch, &error), error.message);
}

// Every launch has finished when it returns, so streams have nothing to do.
void *mgpuStreamCreate(void) { return NULL; }
void mgpuStreamSynchronize(void *stream) { (void)stream; }
void mgpuStreamDestroy(void *stream) { (void)stream; }
