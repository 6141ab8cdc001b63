// The `hip` device: an AMD GPU, through a libamdhip64 that is loaded at run time.
#include "Runtime/Device.h"
#include "Runtime/HipApi.h"
#include "Support/Error.h"
#include "Support/Numbers.h"

#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Hip {
  void *library;
  hipModule_t module;
  void *codeObject; ///< HIP may load from it as late as the first launch.
#define DECLARE(Result, name, ...) __typeof__(Result(__VA_ARGS__)) *(name);
  FOR_EACH_HIP_FUNCTION(DECLARE)
#undef DECLARE
} Hip;

static bool check(const Hip *hip, hipError_t status, const char *call, AttnError *error) {
  return status == HIP_OK ||
         fail(error, "%s failed: %s (%u)", call, hip->hipGetErrorString(status), status);
}

#define CALL(hip, error, name, ...) check((hip), (hip)->name(__VA_ARGS__), #name, (error))

/// A library that the process has loaded already comes first: its streams and pointers are the
/// ones that the caller passes. None is ever unloaded, because HIP keeps threads of its own.
static void *openLibrary(AttnError *error) {
  static const char *const names[] = {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6",
                                      "/opt/rocm/lib/libamdhip64.so"};
  const int mode = RTLD_NOW | RTLD_NODELETE;
  const char *chosen = getenv("ATTN_HIP_LIBRARY");
  void *library = NULL;
  if (chosen && *chosen) {
    library = dlopen(chosen, mode);
    if (!library)
      fail(error, "cannot load the HIP library that ATTN_HIP_LIBRARY names: %s", dlerror());
    return library;
  }
  for (int i = 0; !library && i < COUNT_OF(names); i++)
    library = dlopen(names[i], mode | RTLD_NOLOAD);
  for (int i = 0; !library && i < COUNT_OF(names); i++)
    library = dlopen(names[i], mode);
  if (!library)
    fail(error, "cannot find the HIP library, libamdhip64.so: install ROCm 6 or later, name the "
                "library in ATTN_HIP_LIBRARY, or use a simulated device such as sim:gfx942");
  return library;
}

static bool findFunctions(Hip *hip, AttnError *error) {
  const char *missing = NULL;
#define FIND(Result, name, ...)                                                                    \
  hip->name = (__typeof__(hip->name))findFunction(hip->library, #name, &missing);
  FOR_EACH_HIP_FUNCTION(FIND)
#undef FIND
  return !missing || fail(error, "the HIP library lacks %s: attn needs ROCm 6 or later", missing);
}

static bool findChip(const Hip *hip, AttnChip *chip, AttnError *error) {
  int count = 0, ordinal = 0;
  hipError_t status = hip->hipGetDeviceCount(&count);
  if (status == HIP_NO_DEVICE || (status == HIP_OK && count == 0))
    return fail(error, "the HIP library is installed, but it finds no AMD GPU");
  HipProperties properties;
  if (!check(hip, status, "hipGetDeviceCount", error) ||
      !CALL(hip, error, hipGetDevice, &ordinal) ||
      !CALL(hip, error, hipGetDevicePropertiesR0600, (hipDeviceProp_tR0600 *)&properties, ordinal))
    return false;
  (void)snprintf(chip->name, sizeof chip->name, "%.63s", properties.gcnArchName);
  chip->ordinal = ordinal;
  return true;
}

static void closeHip(void *device) {
  Hip *hip = device;
  if (hip->module)
    hip->hipModuleUnload(hip->module);
  if (hip->library)
    dlclose(hip->library);
  free(hip->codeObject);
  free(hip);
}

static void *openHip(const char *variant, AttnChip *chip, AttnError *error) {
  Hip *hip = *variant ? NULL : calloc(1, sizeof *hip);
  if (!hip) {
    fail(error, *variant ? "'hip' is the current GPU: choose another with HIP_VISIBLE_DEVICES"
                         : "out of memory");
    return NULL;
  }
  hip->library = openLibrary(error);
  if (hip->library && findFunctions(hip, error) && findChip(hip, chip, error))
    return hip;
  closeHip(hip);
  return NULL;
}

/// HIP is not told the size, and would read past the end of a file that was cut short.
static bool isWholeElf(const void *codeObject, size_t size) {
  Elf64_Ehdr header;
  if (size < sizeof header)
    return false;
  memcpy(&header, codeObject, sizeof header);
  return !memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_shoff <= size &&
         (size_t)header.e_shnum * header.e_shentsize <= size - header.e_shoff;
}

static bool load(void *device, const void *codeObject, size_t size, AttnError *error) {
  Hip *hip = device;
  if (!isWholeElf(codeObject, size))
    return fail(error, "the code object is not a whole ELF file");
  hip->codeObject = malloc(size);
  if (!hip->codeObject)
    return fail(error, "out of memory");
  memcpy(hip->codeObject, codeObject, size);
  return CALL(hip, error, hipModuleLoadData, &hip->module, hip->codeObject);
}

static void *findKernel(void *device, const char *symbol, AttnError *error) {
  const Hip *hip = device;
  hipFunction_t kernel = NULL;
  AttnError cause;
  if (CALL(hip, &cause, hipModuleGetFunction, &kernel, hip->module, symbol))
    return kernel;
  fail(error, "the code object has no kernel '%s': %s", symbol, cause.message);
  return NULL;
}

static bool dispatch(void *device, const Dispatch *launch, AttnError *error) {
  const Hip *hip = device;
  size_t bytes = launch->argumentBytes;
  void *extra[] = {(void *)HIP_ARGUMENTS_POINTER, launch->arguments, (void *)HIP_ARGUMENTS_SIZE,
                   &bytes, (void *)HIP_ARGUMENTS_END};
  return CALL(hip, error, hipModuleLaunchKernel, launch->kernel, launch->grid[0], launch->grid[1],
              launch->grid[2], launch->block[0], launch->block[1], launch->block[2], 0,
              launch->stream, NULL, extra);
}

static void *allocate(void *device, size_t bytes, AttnError *error) {
  const Hip *hip = device;
  void *memory = NULL;
  return CALL(hip, error, hipMalloc, &memory, bytes) ? memory : NULL;
}

static void release(void *device, void *memory) { ((const Hip *)device)->hipFree(memory); }

static bool upload(void *device, void *to, const void *from, size_t bytes, AttnError *error) {
  const Hip *hip = device;
  return CALL(hip, error, hipMemcpyHtoD, to, from, bytes);
}

static bool download(void *device, void *to, const void *from, size_t bytes, AttnError *error) {
  const Hip *hip = device;
  return CALL(hip, error, hipMemcpyDtoH, to, (void *)from, bytes);
}

static bool timeWork(void *device, bool (*enqueue)(void *, AttnError *), void *context,
                     double *milliseconds, AttnError *error) {
  const Hip *hip = device;
  hipEvent_t start = NULL, stop = NULL;
  float elapsed = 0;
  bool done = CALL(hip, error, hipEventCreate, &start) && CALL(hip, error, hipEventCreate, &stop) &&
              CALL(hip, error, hipEventRecord, start, NULL) && enqueue(context, error) &&
              CALL(hip, error, hipEventRecord, stop, NULL) &&
              CALL(hip, error, hipEventSynchronize, stop) &&
              CALL(hip, error, hipEventElapsedTime, &elapsed, start, stop);
  if (start)
    hip->hipEventDestroy(start);
  if (stop)
    hip->hipEventDestroy(stop);
  *milliseconds = elapsed;
  return done;
}

const Driver hipDriver = {.name = "hip",
                          .open = openHip,
                          .close = closeHip,
                          .load = load,
                          .findKernel = findKernel,
                          .dispatch = dispatch,
                          .allocate = allocate,
                          .release = release,
                          .upload = upload,
                          .download = download,
                          .time = timeWork};
