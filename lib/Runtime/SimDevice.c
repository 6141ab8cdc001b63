// The `sim:CHIP` device. Plain `sim` takes a code object for any chip.
#include "Runtime/Device.h"
#include "Runtime/Manifest.h"
#include "Sim/Model/Report.h"
#include "Support/Error.h"
#include "attn/Sim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Simulator {
  AttnChip chip;
  AttnSimModule *module;
} Simulator;

static void *openSimulator(const char *variant, AttnChip *chip, AttnError *error) {
  if (snprintf(chip->name, sizeof chip->name, "%s", variant) >= (int)sizeof chip->name) {
    fail(error, "'%s' is too long for the name of a chip", variant);
    return NULL;
  }
  Simulator *simulator = calloc(1, sizeof *simulator);
  if (simulator)
    simulator->chip = *chip;
  else
    fail(error, "out of memory");
  return simulator;
}

static void closeSimulator(void *device) {
  Simulator *simulator = device;
  if (simulator->module)
    attnSimUnload(simulator->module);
  free(simulator);
}

static bool load(void *device, const void *codeObject, size_t size, AttnError *error) {
  Simulator *simulator = device;
  AttnChip bare = simulator->chip;
  bare.name[strcspn(bare.name, ":")] = 0;
  simulator->module = attnSimLoadFor(bare.name, codeObject, size, error);
  return simulator->module &&
         (!simulator->chip.name[0] ||
          checkChip(simulator->chip.name, attnSimChip(simulator->module), error));
}

static void *findKernel(void *device, const char *symbol, AttnError *error) {
  return (void *)attnSimFindKernel(((const Simulator *)device)->module, symbol, error);
}

/// A grid with splits needs all those of a row. The kernel that combines them, which reads little
/// but the workspace, runs whole so as to reach those rows. So does one that can write only
/// integers, such as a block map, which later kernels branch on.
static Sampling chooseSampling(const Dispatch *dispatch) {
  size_t workspaceBytes = 0, inputBytes = 0;
  bool hasOutput = false, writesFloats = false;
  for (int i = 0; i < dispatch->regionCount; i++) {
    const Region *region = &dispatch->regions[i];
    workspaceBytes += region->isWorkspace ? region->bytes : 0;
    inputBytes += region->isWorkspace || region->writable ? 0 : region->bytes;
    hasOutput |= region->writable && !region->isWorkspace;
    writesFloats |= region->writable && region->holdsFloats;
  }
  bool isDealt = dispatch->isDealt;
  bool combines = workspaceBytes > inputBytes && hasOutput && dispatch->grid[1] == 1 && !isDealt;
  if (!dispatch->options->report->samples || combines || !writesFloats)
    return SAMPLE_NONE;
  if (isDealt)
    return SAMPLE_READERS;
  return workspaceBytes > 0 ? SAMPLE_COLUMNS : SAMPLE_WORKGROUPS;
}

static bool dispatch(void *device, const Dispatch *dispatch, AttnError *error) {
  (void)device;
  AttnSimBuffer buffers[MAX_KERNEL_ARGUMENTS];
  for (int i = 0; i < dispatch->regionCount; i++) {
    const Region *region = &dispatch->regions[i];
    buffers[i] = (AttnSimBuffer){region->name, region->pointer, region->bytes, region->writable};
  }
  const AttnRunOptions *options = dispatch->options;
  AttnSimLaunch launch = {.arguments = dispatch->arguments,
                          .argumentBytes = dispatch->argumentBytes,
                          .buffers = buffers,
                          .bufferCount = (size_t)dispatch->regionCount,
                          .options = {.skippedChecks = options->skippedChecks,
                                      .threads = options->threads,
                                      .progress = options->progress,
                                      .progressContext = options->progressContext}};
  memcpy(launch.grid, dispatch->grid, sizeof launch.grid);
  memcpy(launch.block, dispatch->block, sizeof launch.block);
  if (options->report)
    return modelLaunch(dispatch->kernel, &launch, chooseSampling(dispatch), options->report, error);
  return attnSimLaunch(dispatch->kernel, &launch, error);
}

const Driver simDriver = {.name = "sim",
                          .open = openSimulator,
                          .close = closeSimulator,
                          .load = load,
                          .findKernel = findKernel,
                          .dispatch = dispatch};
