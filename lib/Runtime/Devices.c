#include "Runtime/Device.h"

#include "Support/Error.h"
#include "Support/Numbers.h"

#include <string.h>

#ifdef ATTN_WITHOUT_SIMULATOR
static const Driver *const drivers[] = {&hipDriver};
#define KNOWN_DEVICES "libAttnRuntime launches on hip; the simulator is in libAttn"
#else
static const Driver *const drivers[] = {&hipDriver, &simDriver};
#define KNOWN_DEVICES "code objects run on hip and sim:CHIP, and programs on ref and cpu too"
#endif

bool openDevice(const char *name, Device *device, AttnError *error) {
  *device = (Device){0};
  if (!name)
    return fail(error, "no device is named: " KNOWN_DEVICES);
  size_t length = strcspn(name, ":");
  for (size_t i = 0; i < sizeof drivers / sizeof(const Driver *); i++) {
    if (strlen(drivers[i]->name) != length || strncmp(drivers[i]->name, name, length) != 0)
      continue;
    device->driver = drivers[i];
    device->state = drivers[i]->open(name + length + (name[length] != 0), &device->chip, error);
    return device->state != NULL;
  }
  return fail(error, "unknown device '%s': " KNOWN_DEVICES, name);
}

void closeDevice(Device *device) {
  if (device->state)
    device->driver->close(device->state);
  *device = (Device){0};
}

bool attnDeviceChip(const char *device, AttnChip *chip, AttnError *error) {
  Device opened;
  if (!openDevice(device, &opened, error))
    return false;
  *chip = opened.chip;
  closeDevice(&opened);
  return true;
}

const char *attnVersion(void) { return ATTN_VERSION; }
