// A stand-in for libamdhip64 that forwards to the simulator. Kernels may touch only what hipMalloc
// gave out, so a host pointer that reaches a kernel is reported. It serves one thread.
//
// HIP_STAND_IN_CHIP names its GPU; without it there is none. With HIP_STAND_IN_LOG, it prints
// calls.
#include "Runtime/HipApi.h"
#include "attn/Sim.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DECLARE(Result, name, ...) Result name(__VA_ARGS__);
FOR_EACH_HIP_FUNCTION(DECLARE)

enum { INVALID_VALUE = 1, MAX_ALLOCATIONS = 256 };

static AttnSimBuffer allocations[MAX_ALLOCATIONS];
static size_t allocationCount;
static AttnError lastError;
static float clockMilliseconds;

#define LOG() (getenv("HIP_STAND_IN_LOG") ? puts(__func__) : 0)

static hipError_t statusOf(bool done) { return done ? HIP_OK : INVALID_VALUE; }

const char *hipGetErrorString(hipError_t status) {
  return status && lastError.message[0] ? lastError.message : "invalid value";
}

hipError_t hipGetDeviceCount(int *count) {
  *count = getenv("HIP_STAND_IN_CHIP") != NULL;
  return *count ? HIP_OK : HIP_NO_DEVICE;
}

hipError_t hipGetDevice(int *ordinal) {
  *ordinal = 0;
  return HIP_OK;
}

hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_tR0600 *properties, int ordinal) {
  HipProperties own = {0};
  snprintf(own.gcnArchName, sizeof own.gcnArchName, "%s", getenv("HIP_STAND_IN_CHIP"));
  memcpy(properties, &own, sizeof own);
  return statusOf(ordinal == 0);
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
  // The linker puts the section headers last.
  const Elf64_Ehdr *header = image;
  size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
  *module = (hipModule_t)attnSimLoad(image, size, &lastError);
  return statusOf(*module);
}

hipError_t hipModuleUnload(hipModule_t module) {
  attnSimUnload((AttnSimModule *)module);
  return HIP_OK;
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
  *function = (hipFunction_t)attnSimFindKernel((AttnSimModule *)module, name, &lastError);
  return statusOf(*function);
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gridX, unsigned gridY,
                                 unsigned gridZ, unsigned blockX, unsigned blockY, unsigned blockZ,
                                 unsigned lds, hipStream_t stream, void **parameters,
                                 void **extra) {
  if (getenv("HIP_STAND_IN_LOG"))
    printf("%s on stream %d\n", __func__, (int)(intptr_t)stream);
  if (parameters || !gridX || !gridY || !gridZ || extra[0] != (void *)HIP_ARGUMENTS_POINTER ||
      extra[2] != (void *)HIP_ARGUMENTS_SIZE || extra[4] != (void *)HIP_ARGUMENTS_END)
    return INVALID_VALUE;
  AttnSimLaunch launch = {.arguments = extra[1],
                          .argumentBytes = *(size_t *)extra[3],
                          .grid = {gridX, gridY, gridZ},
                          .block = {blockX, blockY, blockZ},
                          .dynamicLdsBytes = lds,
                          .buffers = allocations,
                          .bufferCount = allocationCount};
  clockMilliseconds += 1; // So that tests can tell what was timed.
  return statusOf(attnSimLaunch((const AttnSimKernel *)function, &launch, &lastError));
}

hipError_t hipMalloc(void **memory, size_t bytes) {
  LOG();
  if (allocationCount == MAX_ALLOCATIONS || posix_memalign(memory, 256, bytes) != 0)
    return INVALID_VALUE;
  memset(*memory, 0xff, bytes);
  allocations[allocationCount++] = (AttnSimBuffer){"device memory", *memory, bytes, true};
  return HIP_OK;
}

static AttnSimBuffer *findAllocation(const void *memory, size_t bytes) {
  for (size_t i = 0; i < allocationCount; i++)
    if (allocations[i].pointer == memory && bytes <= allocations[i].bytes)
      return &allocations[i];
  return NULL;
}

hipError_t hipFree(void *memory) {
  LOG();
  AttnSimBuffer *allocation = findAllocation(memory, 0);
  if (!allocation)
    return INVALID_VALUE;
  *allocation = allocations[--allocationCount];
  free(memory);
  return HIP_OK;
}

hipError_t hipMemcpyHtoD(void *to, const void *from, size_t bytes) {
  LOG();
  return statusOf(findAllocation(to, bytes) && memcpy(to, from, bytes));
}

hipError_t hipMemcpyDtoH(void *to, void *from, size_t bytes) {
  LOG();
  return statusOf(findAllocation(from, bytes) && memcpy(to, from, bytes));
}

hipError_t hipEventCreate(hipEvent_t *event) {
  LOG();
  *event = calloc(1, sizeof(float));
  return statusOf(*event);
}

hipError_t hipEventDestroy(hipEvent_t event) {
  free(event);
  return HIP_OK;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  *(float *)event = clockMilliseconds;
  return statusOf(!stream);
}

hipError_t hipEventSynchronize(hipEvent_t event) {
  LOG();
  return statusOf(event);
}

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t stop) {
  *milliseconds = *(float *)stop - *(float *)start;
  return HIP_OK;
}
