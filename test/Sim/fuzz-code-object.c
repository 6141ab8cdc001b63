// A libFuzzer target for the code-object reader. What loads is also run, briefly.
#include "attn/Sim.h"

enum { MAX_POINTERS = 32 };

static void launchBriefly(const AttnSimKernel *kernel) {
  uint32_t words[1024] = {0};
  void *pointers[MAX_POINTERS];
  for (int i = 0; i < MAX_POINTERS; ++i)
    pointers[i] = words;
  AttnSimBuffer buffer = {"words", words, sizeof words, true};
  AttnSimLaunch launch = {.arguments = pointers,
                          .argumentBytes = sizeof pointers,
                          .grid = {1, 1, 1},
                          .block = {128, 1, 1},
                          .buffers = &buffer,
                          .bufferCount = 1,
                          .options = {.threads = 1, .instructionLimit = 1000}};
  AttnError error;
  attnSimLaunch(kernel, &launch, &error);
  launch.options.skippedChecks = ATTN_SIM_CHECK_ALL;
  attnSimLaunch(kernel, &launch, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  AttnError error;
  AttnSimModule *module = attnSimLoad(bytes, size, &error);
  if (module && attnSimKernelCount(module) > 0)
    launchBriefly(attnSimKernel(module, 0));
  attnSimUnload(module);
  return 0;
}
