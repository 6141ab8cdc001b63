#include "Runtime/Module.h"

#include "Support/Error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool findKernels(AttnModule *module, int index, AttnError *error) {
  const ManifestFunction *described = &module->manifest.functions[index];
  void **kernels = ARENA_NEW(&module->arena, void *, described->launchCount);
  module->functions[index] = (AttnFunction){&module->device, described, kernels};
  for (int i = 0; i < described->launchCount; i++) {
    kernels[i] = module->device.driver->findKernel(module->device.state,
                                                   described->launches[i].symbol, error);
    if (!kernels[i])
      return false;
  }
  return true;
}

static bool loadCode(AttnModule *module, const void *codeObject, size_t size, AttnError *error) {
  const Device *device = &module->device;
  if (device->chip.name[0] && !checkChip(device->chip.name, module->manifest.chip, error))
    return false;
  if (!device->driver->load(device->state, codeObject, size, error))
    return false;
  module->functions = ARENA_NEW(&module->arena, AttnFunction, module->manifest.functionCount);
  for (int i = 0; i < module->manifest.functionCount; i++) {
    shareValues(&module->arena, &module->manifest.functions[i]);
    if (!findKernels(module, i, error))
      return false;
  }
  return true;
}

AttnModule *attnModuleLoad(const char *device, const char *manifest, size_t manifestSize,
                           const void *codeObject, size_t codeObjectSize, AttnError *error) {
  AttnModule *module = calloc(1, sizeof *module);
  if (!module) {
    fail(error, "out of memory");
    return NULL;
  }
  if (readManifest(&module->arena, manifest, manifestSize, &module->manifest, error) &&
      openDevice(device, &module->device, error) &&
      loadCode(module, codeObject, codeObjectSize, error))
    return module;
  attnModuleUnload(module);
  return NULL;
}

void attnModuleUnload(AttnModule *module) {
  if (!module)
    return;
  closeDevice(&module->device);
  arenaFree(&module->arena);
  free(module);
}

const AttnFunction *attnModuleFunction(const AttnModule *module, const char *name,
                                       AttnError *error) {
  const Manifest *manifest = &module->manifest;
  for (int i = 0; i < manifest->functionCount; i++)
    if (name ? !strcmp(manifest->functions[i].name, name) : manifest->functionCount == 1)
      return &module->functions[i];
  if (name)
    fail(error, "the manifest has no function '%s'", name);
  else
    fail(error, "the manifest has %d functions: name one", manifest->functionCount);
  return NULL;
}

static bool evaluateGrid(const LaunchPlan *plan, const Launch *launch, Dispatch *dispatch,
                         AttnError *error) {
  for (int d = 0; d < 3; d++) {
    int64_t blocks;
    if (!evaluateInPlan(plan, launch->grid[d], &blocks, error))
      return false;
    // AMD GPUs count a grid in lanes, in 32 bits.
    if (blocks < 0 || blocks > UINT32_MAX / launch->block[d])
      return fail(error, "%s needs %" PRId64 " workgroups, but a launch takes at most %" PRId64,
                  launch->symbol, blocks, UINT32_MAX / launch->block[d]);
    dispatch->grid[d] = (uint32_t)blocks;
    dispatch->block[d] = (uint32_t)launch->block[d];
  }
  return true;
}

static bool enqueueLaunch(const Device *device, const LaunchPlan *plan, const Launch *launch,
                          Dispatch dispatch, AttnError *error) {
  if (!evaluateGrid(plan, launch, &dispatch, error))
    return false;
  if (!dispatch.grid[0] || !dispatch.grid[1] || !dispatch.grid[2])
    return true;
  int64_t arguments[MAX_KERNEL_ARGUMENTS];
  Region regions[MAX_KERNEL_ARGUMENTS];
  for (int i = 0; i < launch->argumentCount; i++) {
    const KernelArgument *argument = &launch->arguments[i];
    if (argument->value) {
      if (!evaluateInPlan(plan, argument->value, &arguments[i], error))
        return false;
      continue;
    }
    const Buffer *buffer = &plan->function->buffers[argument->buffer];
    const Tensor *tensor = &plan->buffers[argument->buffer];
    arguments[i] = (int64_t)(intptr_t)tensor->data;
    regions[dispatch.regionCount++] = (Region){buffer->name,
                                               tensor->data,
                                               (size_t)spannedBytes(tensor),
                                               buffer->role != ROLE_INPUT,
                                               buffer->role == ROLE_WORKSPACE,
                                               isFloatElement(buffer->element)};
  }
  dispatch.arguments = arguments;
  dispatch.argumentBytes = (size_t)launch->argumentCount * KERNEL_ARGUMENT_BYTES;
  dispatch.regions = regions;
  return device->driver->dispatch(device->state, &dispatch, error);
}

bool enqueuePlan(const AttnFunction *function, const LaunchPlan *plan, void *stream,
                 const AttnRunOptions *options, AttnError *error) {
  for (int i = 0; i < function->described->launchCount; i++) {
    Dispatch dispatch = {.kernel = function->kernels[i], .stream = stream, .options = options};
    dispatch.isDealt = function->described->launches[i].isDealt;
    if (!enqueueLaunch(function->device, plan, &function->described->launches[i], dispatch, error))
      return false;
  }
  return true;
}

bool checkFunctionAliasing(const AttnFunction *function, const AttnCall *call,
                           const Tensor *workspace, AttnError *error) {
  bool isWritten[MAX_BUFFERS];
  for (int i = 0; i < call->argumentCount; i++)
    isWritten[i] = function->described->buffers[i].role == ROLE_OUTPUT;
  return checkAliasing(call, isWritten, workspace, error);
}

static bool planCall(const AttnFunction *function, const AttnCall *call, LaunchPlan *plan,
                     AttnError *error) {
  const ManifestFunction *described = function->described;
  return checkCall(call, described->argumentCount, described->resultCount, error) &&
         makePlan(described, call->arguments, plan, error);
}

bool attnFunctionPlan(const AttnFunction *function, const AttnCall *call, size_t *workspaceBytes,
                      AttnError *error) {
  LaunchPlan plan;
  if (!planCall(function, call, &plan, error))
    return false;
  for (int i = 0; i < call->resultCount; i++)
    call->results[i] = plan.buffers[call->argumentCount + i];
  *workspaceBytes = (size_t)plan.workspaceBytes;
  return true;
}

static bool checkWorkspace(const LaunchPlan *plan, void *workspace, size_t bytes,
                           AttnError *error) {
  if (plan->workspaceBytes == 0)
    return true;
  if (!workspace || bytes < (size_t)plan->workspaceBytes)
    return fail(error, "the workspace has %zu bytes, but the launch needs %" PRId64,
                workspace ? bytes : 0, plan->workspaceBytes);
  return (uintptr_t)workspace % ATTN_WORKSPACE_ALIGNMENT == 0 ||
         fail(error, "the workspace must be aligned to %d bytes", ATTN_WORKSPACE_ALIGNMENT);
}

bool attnFunctionLaunch(const AttnFunction *function, const AttnCall *call, void *workspace,
                        size_t workspaceBytes, void *stream, AttnError *error) {
  LaunchPlan plan;
  if (!planCall(function, call, &plan, error))
    return false;
  for (int i = 0; i < call->argumentCount + call->resultCount; i++) {
    const Tensor *tensor =
        i < call->argumentCount ? &call->arguments[i] : &call->results[i - call->argumentCount];
    if (!checkShape(&plan, i, tensor, error) || !checkLayout(&plan, i, tensor, error))
      return false;
    plan.buffers[i].data = tensor->data;
  }
  Tensor used = attnTensorView(workspace, ATTN_U8, 1, &plan.workspaceBytes);
  return checkWorkspace(&plan, workspace, workspaceBytes, error) &&
         checkFunctionAliasing(function, call, &used, error) &&
         placeWorkspace(&plan, workspace, error) &&
         enqueuePlan(function, &plan, stream, &(AttnRunOptions){0}, error);
}
