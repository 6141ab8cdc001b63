#include "Driver/HostCode.h"

#include "Driver/HostCalls.h"
#include "Driver/HostChecks.h"
#include "Driver/HostServices.h"
#include "Driver/HostViews.h"
#include "Driver/ShareKernels.h"
#include "Runtime/Call.h"
#include "Support/Error.h"

#include <string.h>

static void registerServices(Arena *arena, MlirExecutionEngine engine, MlirOperation module) {
  FOR_EACH_OP(op, bodyOf(module, 0)) {
    if (!isOp(op, "llvm.func") || bodyOf(op, 0).ptr)
      continue;
    const char *name = textOf(arena, attributeOf(op, "sym_name"));
    void *service = findHostService(name);
    if (service)
      mlirExecutionEngineRegisterSymbol(engine, stringRef(name), service);
  }
}

static const char *entryPointName(Arena *arena, int index) {
  return arenaFormat(arena, "attn.entry.%d", index);
}

static void addEntryPoints(Arena *arena, MlirOperation module, const Interface *functions,
                           int count) {
  MlirSymbolTable table = mlirSymbolTableCreate(module);
  for (int i = 0; i < count; i++)
    buildEntryPoint(arena, mlirSymbolTableLookup(table, stringRef(functions[i].name)),
                    entryPointName(arena, i));
  mlirSymbolTableDestroy(table);
}

static bool lowerKernels(Session *session, MlirOperation module) {
  if (!runPipelineUntil(session, module, "attn-to-cpu", "attn-rest-to-loops"))
    return false;
  outlineKernels(&session->arena, module);
  if (!runPasses(session, module, "cse") || !runPasses(session, module, "attn-loops-to-llvm"))
    return false;
  shareKernelCalls(&session->arena, module);
  return true;
}

/// The checks come after the outlining of loops, so that layers share them too.
static bool lowerRest(Session *session, MlirOperation module) {
  if (!runPasses(session, module, "attn-blockwise-to-cpu") ||
      !runPipelineUntil(session, module, "attn-rest-to-loops", "attn-outline-loops") ||
      !addHostChecks(session, module))
    return false;
  lowerExpansions(&session->arena, module);
  return runPasses(session, module, "convert-linalg-to-loops") &&
         runPasses(session, module, "attn-loops-to-llvm");
}

bool compileHostCode(Session *session, MlirOperation module, const Interface *functions, int count,
                     HostCode *code) {
  Arena *arena = &session->arena;
  MlirOperation lowered = cloneModule(session, module);
  addEntryPoints(arena, lowered, functions, count);
  bool hasKernels = collectOps(arena, lowered, isDeviceOp).count > 0;
  if (!(hasKernels ? lowerKernels : lowerRest)(session, lowered))
    return false;
  // Kernels arrive in their final shape, and need only LLVM's back end, which any level leaves on.
  int level = hasKernels ? 0 : 1;
  code->engine =
      mlirExecutionEngineCreate(mlirModuleFromOperation(lowered), level, 0, NULL, false, false);
  if (!code->engine.ptr)
    return session->error->message[0] ? false : fail(session->error, "cannot compile for this CPU");
  registerServices(arena, code->engine, lowered);
  // LLVM makes this call of its own accord, out of malloc and memset.
  mlirExecutionEngineRegisterSymbol(code->engine, stringRef("calloc"), findHostService("calloc"));

  code->functions = functions;
  code->entryPoints = ARENA_NEW(arena, EntryPoint *, count);
  for (int i = 0; i < count; i++) {
    code->entryPoints[i] =
        (EntryPoint *)mlirExecutionEngineLookup(code->engine, stringRef(entryPointName(arena, i)));
    if (!code->entryPoints[i])
      return fail(session->error, "cannot link '%s': it calls a function that has no body",
                  functions[i].name);
  }
  return true;
}

void freeHostCode(HostCode *code) {
  if (code->engine.ptr)
    mlirExecutionEngineDestroy(code->engine);
}

static bool hasLayout(const Tensor *tensor, const TensorType *type) {
  if (!type->isStrided)
    return isDenseTensor(tensor);
  for (int d = 0; d < type->rank; d++) {
    // Attention takes an open innermost stride to be 1.
    int64_t stride = type->strides[d] == ANY_SIZE && d == type->rank - 1 ? 1 : type->strides[d];
    if (tensor->shape[d] > 1 && stride != ANY_SIZE && stride != tensor->strides[d])
      return false;
  }
  return true;
}

/// A view of `given`, or a copy if the code was compiled for other strides.
static bool conform(const Tensor *given, const TensorType *type, Tensor *usable, AttnError *error) {
  if (!hasLayout(given, type))
    return allocateTensorOfType(type, given->shape, usable, error) &&
           copyTensor(given, usable, error);
  *usable = *given;
  usable->storage = NULL;
  usable->mappedBytes = 0;
  if (!type->isStrided)
    setDenseStrides(usable);
  return true;
}

bool runHostCode(const HostCode *code, int function, const Tensor *arguments, Tensor *results,
                 const PieceRunner *runner, const AttnRunOptions *options, AttnError *error) {
  const Interface *interface = &code->functions[function];
  Arena arena = {0};
  Tensor *usable = ARENA_NEW(&arena, Tensor, interface->argumentCount);
  bool done = true;
  for (int i = 0; done && i < interface->argumentCount; i++)
    done = conform(&arguments[i], &interface->argumentTypes[i], &usable[i], error);
  done =
      done && enterHostCode(code->entryPoints[function], usable, results, runner, options, error);
  for (int i = 0; i < interface->argumentCount; i++) {
    if (done && interface->isWritten[i] && usable[i].storage)
      done = copyTensor(&usable[i], &arguments[i], error);
    freeTensor(&usable[i]);
  }
  arenaFree(&arena);
  return done;
}
