// What the launcher needs of a device. Each kind of device is one `Driver`.
#ifndef ATTN_RUNTIME_DEVICE_H
#define ATTN_RUNTIME_DEVICE_H

#include "attn/Runtime.h"

/// Device memory that a launch may touch.
typedef struct Region {
  const char *name;
  void *pointer;
  size_t bytes;
  bool writable, isWorkspace, holdsFloats;
} Region;

typedef struct Dispatch {
  void *kernel;
  uint32_t grid[3], block[3];
  void *arguments;
  size_t argumentBytes;
  const Region *regions;
  int regionCount;
  bool isDealt;
  void *stream;
  const AttnRunOptions *options;
} Dispatch;

typedef struct Driver {
  const char *name;

  /// `variant` is what follows "name:", or empty. Returns the state that the rest take, or null.
  void *(*open)(const char *variant, AttnChip *chip, AttnError *error);
  void (*close)(void *device);

  /// A device holds one code object.
  bool (*load)(void *device, const void *codeObject, size_t size, AttnError *error);
  void *(*findKernel)(void *device, const char *symbol, AttnError *error);
  bool (*dispatch)(void *device, const Dispatch *dispatch, AttnError *error);

  /// Null, unless only the device knows it: the bytes of registers that a lane spills to memory.
  int64_t (*spilledBytes)(void *device, void *kernel);

  // The rest are null where kernels work on host memory and finish before `dispatch` returns.
  void *(*allocate)(void *device, size_t bytes, AttnError *error);
  void (*release)(void *device, void *memory);
  bool (*upload)(void *device, void *to, const void *from, size_t bytes, AttnError *error);
  bool (*download)(void *device, void *to, const void *from, size_t bytes, AttnError *error);
  /// Calls `enqueue`, waits for the work that it put on the null stream, and times it.
  bool (*time)(void *device, bool (*enqueue)(void *context, AttnError *error), void *context,
               double *milliseconds, AttnError *error);
} Driver;

extern const Driver hipDriver, cudaDriver, simDriver;

typedef struct Device {
  const Driver *driver;
  void *state;
  AttnChip chip;
} Device;

bool openDevice(const char *name, Device *device, AttnError *error);
/// A zeroed device is closed already.
void closeDevice(Device *device);

/// Refuses code whose target ID does not suit the device's.
bool checkChip(const char *device, const char *code, AttnError *error);

#endif
