// The `cuda` device: an NVIDIA GPU, through a driver that is loaded at run time. Its code objects
// are PTX, which the driver assembles.
#include "Runtime/CudaApi.h"
#include "Runtime/Device.h"
#include "Support/Error.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Cuda {
  void *library;
  CUdevice gpu;
  CUcontext context; ///< The caller's; else the GPU's primary one, from when code is loaded.
  bool ownsContext;
  CUmodule module;
#define DECLARE(name, ...) __typeof__(CUresult(__VA_ARGS__)) *(name);
  FOR_EACH_CUDA_FUNCTION(DECLARE)
#undef DECLARE
} Cuda;

static bool check(const Cuda *cuda, CUresult status, const char *call, AttnError *error) {
  const char *text = NULL;
  if (status == CUDA_OK)
    return true;
  cuda->cuGetErrorString(status, &text);
  return fail(error, "%s failed: %s (%u)", call, text ? text : "unknown error", status);
}

static bool leaveContext(const Cuda *cuda, bool succeeded) {
  CUcontext left;
  cuda->cuCtxPopCurrent_v2(&left);
  return succeeded;
}

#define CALL(cuda, error, name, ...) check((cuda), (cuda)->name(__VA_ARGS__), #name, (error))
/// Any thread may call, whichever context it has.
#define CALL_IN_CONTEXT(cuda, error, name, ...)                                                    \
  (CALL(cuda, error, cuCtxPushCurrent_v2, (cuda)->context) &&                                      \
   leaveContext((cuda), CALL(cuda, error, name, __VA_ARGS__)))

/// It is never unloaded, because the driver keeps threads of its own.
static bool openLibrary(Cuda *cuda, AttnError *error) {
  const char *chosen = getenv("ATTN_CUDA_LIBRARY");
  bool isChosen = chosen && *chosen;
  cuda->library = dlopen(isChosen ? chosen : "libcuda.so.1", RTLD_NOW | RTLD_NODELETE);
  if (!cuda->library && isChosen)
    return fail(error, "cannot load the CUDA library that ATTN_CUDA_LIBRARY names: %s", dlerror());
  if (!cuda->library)
    return fail(error, "cannot find the CUDA library, libcuda.so.1: install NVIDIA's driver, or "
                       "name the library in ATTN_CUDA_LIBRARY");
  const char *missing = NULL;
#define FIND(name, ...)                                                                            \
  cuda->name = (__typeof__(cuda->name))findFunction(cuda->library, #name, &missing);
  FOR_EACH_CUDA_FUNCTION(FIND)
#undef FIND
  return !missing ||
         fail(error, "the CUDA library lacks %s: attn needs a driver for CUDA 12", missing);
}

static bool findGpu(Cuda *cuda, AttnError *error) {
  CUresult status = cuda->cuInit(0);
  if (status == CUDA_NO_DEVICE)
    return fail(error, "the CUDA library is installed, but it finds no NVIDIA GPU");
  if (!check(cuda, status, "cuInit", error) || !CALL(cuda, error, cuCtxGetCurrent, &cuda->context))
    return false;
  return cuda->context ? CALL(cuda, error, cuCtxGetDevice, &cuda->gpu)
                       : CALL(cuda, error, cuDeviceGet, &cuda->gpu, 0);
}

/// Code for sm_80 runs on every later GPU, but code for sm_90 only on that one.
static bool findChip(const Cuda *cuda, bool isPortable, AttnChip *chip, AttnError *error) {
  chip->ordinal = cuda->gpu;
  int major = 0, minor = 0;
  if (!CALL(cuda, error, cuDeviceGetAttribute, &major, CUDA_MAJOR, cuda->gpu) ||
      !CALL(cuda, error, cuDeviceGetAttribute, &minor, CUDA_MINOR, cuda->gpu))
    return false;
  if (major < 8)
    return fail(error, "the GPU is an sm_%d%d, and attn needs sm_80 or later", major, minor);
  bool isHopper = major == 9 && minor == 0;
  (void)snprintf(chip->name, sizeof chip->name, isHopper && !isPortable ? "sm_90" : "sm_80");
  return true;
}

static void closeCuda(void *device) {
  Cuda *cuda = device;
  AttnError ignored;
  if (cuda->module)
    (void)CALL_IN_CONTEXT(cuda, &ignored, cuModuleUnload, cuda->module);
  if (cuda->ownsContext)
    cuda->cuDevicePrimaryCtxRelease_v2(cuda->gpu);
  if (cuda->library)
    dlclose(cuda->library);
  free(cuda);
}

static void *openCuda(const char *variant, AttnChip *chip, AttnError *error) {
  if (*variant && strcmp(variant, "sm_80") != 0) {
    fail(error, "'cuda' is the current GPU, and 'cuda:sm_80' the same with sm_80's code: choose "
                "another GPU with CUDA_VISIBLE_DEVICES");
    return NULL;
  }
  Cuda *cuda = calloc(1, sizeof *cuda);
  if (!cuda) {
    fail(error, "out of memory");
    return NULL;
  }
  if (openLibrary(cuda, error) && findGpu(cuda, error) && findChip(cuda, *variant, chip, error))
    return cuda;
  closeCuda(cuda);
  return NULL;
}

static bool assemble(Cuda *cuda, const char *ptx, AttnError *error) {
  char log[sizeof error->message] = "";
  CUjit_option options[] = {CUDA_ERROR_LOG, CUDA_ERROR_LOG_SIZE};
  void *values[] = {log, (void *)(sizeof log - 1)};
  AttnError cause;
  return CALL_IN_CONTEXT(cuda, &cause, cuModuleLoadDataEx, &cuda->module, ptx, 2, options,
                         values) ||
         fail(error, "%s%s%s", cause.message, *log ? "\n" : "", log);
}

static bool load(void *device, const void *codeObject, size_t size, AttnError *error) {
  Cuda *cuda = device;
  if (size == 0 || memchr(codeObject, 0, size - 1))
    return fail(error, "the code object is not PTX text");
  if (!cuda->context) {
    cuda->ownsContext = CALL(cuda, error, cuDevicePrimaryCtxRetain, &cuda->context, cuda->gpu);
    if (!cuda->ownsContext)
      return false;
  }
  char *ptx = strndup(codeObject, size);
  bool done = ptx ? assemble(cuda, ptx, error) : fail(error, "out of memory");
  free(ptx);
  return done;
}

static void *findKernel(void *device, const char *symbol, AttnError *error) {
  const Cuda *cuda = device;
  CUfunction kernel = NULL;
  AttnError cause;
  if (CALL_IN_CONTEXT(cuda, &cause, cuModuleGetFunction, &kernel, cuda->module, symbol))
    return kernel;
  fail(error, "the code object has no kernel '%s': %s", symbol, cause.message);
  return NULL;
}

static bool dispatch(void *device, const Dispatch *launch, AttnError *error) {
  const Cuda *cuda = device;
  size_t bytes = launch->argumentBytes;
  void *extra[] = {(void *)CUDA_ARGUMENTS_POINTER, launch->arguments, (void *)CUDA_ARGUMENTS_SIZE,
                   &bytes, NULL};
  return CALL_IN_CONTEXT(cuda, error, cuLaunchKernel, launch->kernel, launch->grid[0],
                         launch->grid[1], launch->grid[2], launch->block[0], launch->block[1],
                         launch->block[2], 0, launch->stream, NULL, extra);
}

static void *allocate(void *device, size_t bytes, AttnError *error) {
  const Cuda *cuda = device;
  union {
    CUdeviceptr address;
    void *pointer;
  } memory = {0};
  return CALL_IN_CONTEXT(cuda, error, cuMemAlloc_v2, &memory.address, bytes) ? memory.pointer
                                                                             : NULL;
}

static void release(void *device, void *memory) {
  const Cuda *cuda = device;
  AttnError ignored;
  (void)CALL_IN_CONTEXT(cuda, &ignored, cuMemFree_v2, (CUdeviceptr)memory);
}

static bool upload(void *device, void *to, const void *from, size_t bytes, AttnError *error) {
  const Cuda *cuda = device;
  return CALL_IN_CONTEXT(cuda, error, cuMemcpyHtoD_v2, (CUdeviceptr)to, from, bytes);
}

static bool download(void *device, void *to, const void *from, size_t bytes, AttnError *error) {
  const Cuda *cuda = device;
  return CALL_IN_CONTEXT(cuda, error, cuMemcpyDtoH_v2, to, (CUdeviceptr)from, bytes);
}

static bool timeWork(void *device, bool (*enqueue)(void *, AttnError *), void *context,
                     double *milliseconds, AttnError *error) {
  const Cuda *cuda = device;
  if (!CALL(cuda, error, cuCtxPushCurrent_v2, cuda->context))
    return false;
  CUevent events[2] = {NULL, NULL};
  float elapsed = 0;
  bool done = CALL(cuda, error, cuEventCreate, &events[0], 0) &&
              CALL(cuda, error, cuEventCreate, &events[1], 0) &&
              CALL(cuda, error, cuEventRecord, events[0], NULL) && enqueue(context, error) &&
              CALL(cuda, error, cuEventRecord, events[1], NULL) &&
              CALL(cuda, error, cuEventSynchronize, events[1]) &&
              CALL(cuda, error, cuEventElapsedTime, &elapsed, events[0], events[1]);
  for (int i = 0; i < 2 && events[i]; i++)
    cuda->cuEventDestroy_v2(events[i]);
  *milliseconds = elapsed;
  return leaveContext(cuda, done);
}

const Driver cudaDriver = {.name = "cuda",
                           .open = openCuda,
                           .close = closeCuda,
                           .load = load,
                           .findKernel = findKernel,
                           .dispatch = dispatch,
                           .allocate = allocate,
                           .release = release,
                           .upload = upload,
                           .download = download,
                           .time = timeWork};
