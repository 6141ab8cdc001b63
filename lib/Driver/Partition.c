#include "Driver/Partition.h"

#include "Dialect/Problem.h"
#include "Driver/HostCalls.h"
#include "Support/Bytes.h"
#include "Support/Tidy.h"
#include "Transforms/KernelLaunch.h"

#include <string.h>

static bool isScalarOp(MlirOperation op) {
  return isOp(op, "tensor.dim") || isOp(op, "memref.dim") ||
         (isInDialect(op, "arith") && !mlirTypeIsAShaped(typeOf(resultOf(op, 0))));
}

/// What attn-to-blockwise puts around its kernels.
static bool isBridgeOp(MlirOperation op) {
  return isBufferBridge(op) || isOp(op, "memref.alloc") || isOp(op, "memref.dealloc");
}

static bool returnsFreshBuffers(MlirOperation terminator) {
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

/// Either attention ops or blockwise kernels, and nothing that only the host could compute.
static bool isAttentionAlone(MlirOperation function) {
  bool hasAttention = false, hasKernel = false, hasBridge = false;
  bool hasScore = false, computesScalars = false;
  FOR_EACH_OP(op, bodyOf(function, 0)) {
    if (isOp(op, "func.return"))
      return (hasAttention ? !hasKernel && !hasBridge : hasKernel) &&
             !(hasScore && computesScalars) && returnsFreshBuffers(op);
    if (!isDeviceOp(op) && !isBridgeOp(op) && !isScalarOp(op))
      return false;
    hasAttention |= isAttentionOp(op);
    hasKernel |= isOp(op, "scf.forall");
    hasBridge |= isBridgeOp(op);
    hasScore |= isAttention(op) && readProblem(op).score.ptr;
    computesScalars |= isScalarOp(op) && !isOp(op, "arith.constant");
  }
  return false;
}

typedef struct Outliner {
  Session *session;
  Partition *partition;
  const char **texts; ///< Of the outlined pieces, to find those that repeat.
} Outliner;

static bool isAnyOp(MlirOperation op) { return op.ptr != NULL; }

static int findValue(Values values, MlirValue value) {
  for (int i = 0; i < values.count; i++)
    if (isSame(values.items[i], value))
      return i;
  return -1;
}

static bool isScalarConstant(MlirValue value) {
  return isDefinedBy(value, "arith.constant") && !mlirTypeIsARankedTensor(typeOf(value));
}

static bool comesFromOutside(MlirValue value, MlirOperation op) {
  return !isWithin(mlirBlockGetParentOperation(definingBlock(value)), op);
}

/// `op`, and all that is nested in it.
static Ops flatten(Arena *arena, MlirOperation op) {
  Ops nested = collectOps(arena, op, isAnyOp);
  Ops all = {ARENA_NEW(arena, MlirOperation, nested.count + 1), 0};
  all.items[all.count++] = op;
  for (int i = 0; i < nested.count; i++)
    if (!mlirOperationEqual(nested.items[i], op))
      all.items[all.count++] = nested.items[i];
  return all;
}

static Values findInputs(const Builder *b, MlirOperation op, Ops users) {
  Values inputs = NO_VALUES;
  for (int u = 0; u < users.count; u++)
    for (int i = 0; i < operandCount(users.items[u]); i++) {
      MlirValue value = operandOf(users.items[u], i);
      if (comesFromOutside(value, op) && !isScalarConstant(value) && findValue(inputs, value) < 0)
        inputs = joinValues(b, inputs, VALUES(value));
    }
  return inputs;
}

/// Points what `op` uses from outside at the block's arguments, or at copies of constants.
static void rewire(MlirOperation op, Ops users, Values inputs, MlirBlock block) {
  for (int u = 0; u < users.count; u++)
    for (int i = 0; i < operandCount(users.items[u]); i++) {
      MlirValue value = operandOf(users.items[u], i);
      int input = findValue(inputs, value);
      if (input >= 0) {
        mlirOperationSetOperand(users.items[u], i, mlirBlockGetArgument(block, input));
      } else if (comesFromOutside(value, op)) {
        MlirOperation constant = mlirOperationClone(definingOp(value));
        mlirBlockAppendOwnedOperation(block, constant);
        mlirOperationSetOperand(users.items[u], i, resultOf(constant, 0));
      }
    }
}

/// A model's layers are mostly alike, and one kernel serves them all.
static int findOrAddPiece(Outliner *outliner, MlirOperation function, const char *caller) {
  Arena *arena = &outliner->session->arena;
  Partition *partition = outliner->partition;
  AttnBytes printed = {0};
  printOp(function, &printed);
  const char *text = arenaFormat(arena, "%s", printed.data);
  attnBytesFree(&printed);
  for (int i = 0; i < partition->pieceCount; i++)
    if (outliner->texts[i] && !strcmp(outliner->texts[i], text)) {
      mlirOperationDestroy(function);
      return i;
    }
  int index = partition->pieceCount++;
  outliner->texts[index] = text;
  partition->pieces[index].function = function;
  const char *name = arenaFormat(arena, "%s_attention_%d", caller, index);
  setAttribute(function, "sym_name",
               mlirStringAttrGet(outliner->session->context, stringRef(name)));
  return index;
}

static void outline(Outliner *outliner, MlirOperation op) {
  Arena *arena = &outliner->session->arena;
  const char *caller = textOf(arena, attributeOf(enclosingOp(op, "func.func"), "sym_name"));
  if (!isAttentionOp(op))
    sinkVectors(arena, op);
  Builder host = builderBefore(arena, op);
  Ops users = flatten(arena, op);
  Values inputs = findInputs(&host, op, users);
  Types resultTypes = typesOf(&host, resultsOf(&host, op));

  Builder module = builderAtEnd(&host, bodyOf(outliner->partition->device, 0));
  MlirOperation function =
      buildFunction(&module, "attn.piece", typesOf(&host, inputs), resultTypes);
  Builder body = addBlock(&module, function, 0, typesOf(&host, inputs));
  MlirOperation copy = mlirOperationClone(op);
  rewire(copy, flatten(arena, copy), inputs, body.block);
  mlirBlockAppendOwnedOperation(body.block, copy);
  buildOp(&body, (OpSpec){.name = "func.return", .operands = resultsOf(&body, copy)});

  int piece = findOrAddPiece(outliner, function, caller);
  replaceOp(op, buildHostCall(&host, piece, inputs, resultTypes));
}

static bool isCall(MlirOperation op) { return isOp(op, "func.call"); }

static bool isCalled(Arena *arena, MlirOperation module, MlirOperation function) {
  MlirStringRef name = mlirStringAttrGetValue(attributeOf(function, "sym_name"));
  Ops calls = collectOps(arena, module, isCall);
  for (int i = 0; i < calls.count; i++)
    if (mlirStringRefEqual(mlirFlatSymbolRefAttrGetValue(attributeOf(calls.items[i], "callee")),
                           name))
      return true;
  return false;
}

bool partitionSource(Session *session, Partition *partition) {
  Arena *arena = &session->arena;
  MlirOperation host = cloneModule(session, session->source);
  int limit = collectOps(arena, host, isDeviceOp).count;
  *partition = (Partition){createModule(session), ARENA_NEW(arena, Interface, limit), 0, NO_OP};
  loadHostCallDialects(session->context);

  Ops functions = collectOps(arena, host, isDefinedFunction);
  Outliner outliner = {session, partition, ARENA_NEW(arena, const char *, limit)};
  for (int f = 0; f < functions.count; f++) {
    MlirOperation function = functions.items[f];
    if (isAttentionAlone(function) && !isCalled(arena, host, function)) {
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
  for (int i = 0; i < partition->pieceCount; i++)
    if (!readInterface(arena, partition->pieces[i].function, &partition->pieces[i]))
      return false;
  return mlirOperationVerify(partition->device);
}
