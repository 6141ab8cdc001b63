#include "Driver/Partition.h"

#include "Dialect/Destinations.h"
#include "Dialect/Kernel.h"
#include "Dialect/Problem.h"
#include "Driver/HostCalls.h"
#include "Driver/Launches.h"
#include "Ir/Map.h"
#include "Ir/Outline.h"
#include "Ir/Tidy.h"
#include "Runtime/Manifest.h"
#include "Transforms/KernelLaunch.h"
#include "Transforms/ValueSlices.h"

static bool isScalarOp(MlirOperation op) {
  return isOp(op, "tensor.dim") || isOp(op, "memref.dim") ||
         (isInDialect(op, "arith") && !mlirTypeIsAShaped(typeOf(resultOf(op, 0))));
}

/// What attn-to-blockwise puts around its kernels.
static bool isBridgeOp(MlirOperation op) {
  return isBufferBridge(op) || isOp(op, "memref.alloc") || isOp(op, "memref.dealloc");
}

bool returnsFreshBuffers(MlirOperation terminator) {
  for (int i = 0; i < operandCount(terminator); i++) {
    MlirValue origin = originOfBuffer(operandOf(terminator, i));
    if (!definingOp(origin).ptr || !mlirTypeIsAShaped(typeOf(origin)))
      return false;
    for (int earlier = 0; earlier < i; earlier++)
      if (isSame(origin, originOfBuffer(operandOf(terminator, earlier))))
        return false;
  }
  return true;
}

static bool takesScalars(Problem problem) {
  return problem.score.ptr || problem.visible.ptr || hasOrigin(&problem);
}

/// Either attention ops or blockwise kernels, and nothing that only the host could compute.
static bool isAttentionAlone(MlirOperation function) {
  bool hasAttention = false, hasKernel = false, hasBridge = false;
  bool readsScalars = false, computesScalars = false;
  FOR_EACH_OP(op, bodyOf(function, 0)) {
    if (isOp(op, "func.return"))
      return (hasAttention ? !hasKernel && !hasBridge : hasKernel) &&
             !(readsScalars && computesScalars) && returnsFreshBuffers(op);
    if (!isAttentionOp(op) && !isKernel(op) && !isBridgeOp(op) && !isScalarOp(op))
      return false;
    hasAttention |= isAttentionOp(op);
    hasKernel |= isOp(op, "scf.forall");
    hasBridge |= isBridgeOp(op);
    readsScalars |= isAttention(op) && takesScalars(readProblem(op));
    computesScalars |= isScalarOp(op) && !isOp(op, "arith.constant");
  }
  return false;
}

/// The same after `attn-distribute`.
static bool isLaunchesAlone(Arena *arena, MlirOperation function) {
  Ops launches = collectOps(arena, function, isKernelLaunch);
  return launches.count > 0 && collectOps(arena, function, isAttnLaunch).count == launches.count &&
         collectOps(arena, function, isHostWork).count == 0 &&
         returnsFreshBuffers(mlirBlockGetTerminator(bodyOf(function, 0)));
}

/// Each result of each op is a buffer in the manifest.
static bool isSmallEnough(Arena *arena, MlirOperation function, int mostOps) {
  Ops ops = collectOps(arena, function, isAttentionOp);
  int buffers = (int)mlirBlockGetNumArguments(bodyOf(function, 0));
  for (int i = 0; i < ops.count; i++)
    buffers += resultCount(ops.items[i]);
  return ops.count <= 1 || (ops.count <= mostOps && buffers <= MAX_BUFFERS);
}

typedef struct Outliner {
  Session *session;
  Partition *partition;
  Map pieces;              ///< The outlined ones, by their text, to find those that repeat.
  MlirSymbolTable symbols; ///< The source's.
} Outliner;

static Key keyOfText(const Outliner *outliner, MlirStringRef text) {
  return (Key){.pointer = mlirStringAttrGet(outliner->session->context, text).ptr};
}

/// A model's layers are mostly alike, and one kernel serves them all.
static int findOrAddPiece(Outliner *outliner, MlirOperation function, const char *caller) {
  Arena *arena = &outliner->session->arena;
  Partition *partition = outliner->partition;
  Key key = keyOfText(outliner, stringRef(textOfFunction(arena, function)));
  const Interface *known = mapFind(&outliner->pieces, key);
  if (known) {
    mlirOperationDestroy(function);
    return (int)(known - partition->pieces);
  }
  int index = partition->pieceCount++;
  mapInsert(&outliner->pieces, key, &partition->pieces[index]);
  partition->pieces[index].function = function;
  const char *name = arenaFormat(arena, "%s_attention_%d", caller, index);
  while (mlirSymbolTableLookup(outliner->symbols, stringRef(name)).ptr)
    name = arenaFormat(arena, "%s_", name);
  setAttribute(function, "sym_name",
               mlirStringAttrGet(outliner->session->context, stringRef(name)));
  return index;
}

static void outline(Outliner *outliner, MlirOperation op) {
  Arena *arena = &outliner->session->arena;
  const char *caller = textOf(arena, attributeOf(enclosingOp(op, "func.func"), "sym_name"));
  if (isKernelLaunch(op))
    op = encloseLaunch(arena, op);
  else if (!isAttentionOp(op))
    sinkVectors(arena, op);
  noteValueSlice(op);
  Builder host = builderBefore(arena, op);
  Builder module = builderAtEnd(&host, bodyOf(outliner->partition->device, 0));
  Outlined outlined = outlineOp(&module, op, "attn.piece");
  int piece = findOrAddPiece(outliner, outlined.function, caller);
  replaceOp(op, buildHostCall(&host, piece, outlined.inputs, typesOf(&host, resultsOf(&host, op))));
}

static Map findCallees(const Outliner *outliner, MlirOperation module) {
  Map callees = {.arena = &outliner->session->arena};
  Ops calls = collectOps(callees.arena, module, isCall);
  for (int i = 0; i < calls.count; i++) {
    MlirStringRef name = mlirFlatSymbolRefAttrGetValue(attributeOf(calls.items[i], "callee"));
    mapInsert(&callees, keyOfText(outliner, name), calls.items[i].ptr);
  }
  return callees;
}

/// Kernels that are distributed already go with their launches.
static void moveGpuModules(Arena *arena, MlirOperation host, MlirOperation device) {
  Ops modules = collectOps(arena, host, isAttnGpuModule);
  for (int i = 0; i < modules.count; i++) {
    mlirOperationRemoveFromParent(modules.items[i]);
    mlirBlockAppendOwnedOperation(bodyOf(device, 0), modules.items[i]);
    setAttribute(device, "gpu.container_module", mlirUnitAttrGet(mlirOperationGetContext(device)));
  }
}

bool partitionSource(Session *session, int mostOps, Partition *partition) {
  Arena *arena = &session->arena;
  MlirOperation host = cloneModule(session, session->source);
  Ops attentions = collectOps(arena, host, isAttentionOp);
  for (int i = 0; i < attentions.count; i++)
    dropDestinations(arena, attentions.items[i]);
  int limit = collectOps(arena, host, isDeviceOp).count;
  *partition = (Partition){createModule(session), ARENA_NEW(arena, Interface, limit), 0, NO_OP};
  loadHostCallDialects(session->context);

  Ops functions = collectOps(arena, host, isDefinedFunction);
  Outliner outliner = {
      session, partition, {.arena = arena}, mlirSymbolTableCreate(session->source)};
  Map callees = findCallees(&outliner, host);
  for (int f = 0; f < functions.count; f++) {
    MlirOperation function = functions.items[f];
    bool isCalled = mapFind(&callees, (Key){.pointer = attributeOf(function, "sym_name").ptr});
    if (!isCalled && (isLaunchesAlone(arena, function) || isAttentionAlone(function)) &&
        isSmallEnough(arena, function, mostOps)) {
      mlirOperationRemoveFromParent(function);
      mlirBlockAppendOwnedOperation(bodyOf(partition->device, 0), function);
      partition->pieces[partition->pieceCount++].function = function;
      continue;
    }
    partition->host = host;
    Ops ops = collectOps(arena, function, isDeviceOp);
    for (int i = 0; i < ops.count; i++)
      outline(&outliner, ops.items[i]);
  }
  mlirSymbolTableDestroy(outliner.symbols);
  moveGpuModules(arena, host, partition->device);
  for (int i = 0; i < partition->pieceCount; i++)
    if (!readInterface(arena, partition->pieces[i].function, &partition->pieces[i]))
      return false;
  return mlirOperationVerify(partition->device);
}
