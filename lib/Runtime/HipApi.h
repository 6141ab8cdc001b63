// The part of HIP's interface that attn uses, declared here so that building needs no ROCm.
// test/Runtime/hip-headers.test holds all of it to HIP's own headers.
#ifndef ATTN_RUNTIME_HIPAPI_H
#define ATTN_RUNTIME_HIPAPI_H

#include <stddef.h>

#ifndef HIP_INCLUDE_HIP_HIP_RUNTIME_API_H
typedef unsigned hipError_t;
typedef struct ihipModule_t *hipModule_t;
typedef struct ihipModuleSymbol_t *hipFunction_t;
typedef struct ihipStream_t *hipStream_t;
typedef struct ihipEvent_t *hipEvent_t;
typedef struct hipDeviceProp_tR0600 hipDeviceProp_tR0600;
#endif

enum {
  HIP_OK = 0,
  HIP_NO_DEVICE = 100,
  /// The keys of hipModuleLaunchKernel's `extra`.
  HIP_ARGUMENTS_POINTER = 1,
  HIP_ARGUMENTS_SIZE = 2,
  HIP_ARGUMENTS_END = 3,
};

/// hipDeviceProp_t as ROCm 6 froze it, with the one member that attn reads.
typedef struct HipProperties {
  _Alignas(8) char before[1160];
  char gcnArchName[256];
  char after[56];
} HipProperties;

/// Calls `F(result, name, parameters...)` for each function.
#define FOR_EACH_HIP_FUNCTION(F)                                                                   \
  F(const char *, hipGetErrorString, hipError_t)                                                   \
  F(hipError_t, hipGetDeviceCount, int *)                                                          \
  F(hipError_t, hipGetDevice, int *)                                                               \
  F(hipError_t, hipGetDevicePropertiesR0600, hipDeviceProp_tR0600 *, int)                          \
  F(hipError_t, hipModuleLoadData, hipModule_t *, const void *)                                    \
  F(hipError_t, hipModuleUnload, hipModule_t)                                                      \
  F(hipError_t, hipModuleGetFunction, hipFunction_t *, hipModule_t, const char *)                  \
  F(hipError_t, hipModuleLaunchKernel, hipFunction_t, unsigned, unsigned, unsigned, unsigned,      \
    unsigned, unsigned, unsigned, hipStream_t, void **, void **)                                   \
  F(hipError_t, hipMalloc, void **, size_t)                                                        \
  F(hipError_t, hipFree, void *)                                                                   \
  F(hipError_t, hipMemcpyHtoD, void *, const void *, size_t)                                       \
  F(hipError_t, hipMemcpyDtoH, void *, void *, size_t)                                             \
  F(hipError_t, hipEventCreate, hipEvent_t *)                                                      \
  F(hipError_t, hipEventDestroy, hipEvent_t)                                                       \
  F(hipError_t, hipEventRecord, hipEvent_t, hipStream_t)                                           \
  F(hipError_t, hipEventSynchronize, hipEvent_t)                                                   \
  F(hipError_t, hipEventElapsedTime, float *, hipEvent_t, hipEvent_t)

#endif
