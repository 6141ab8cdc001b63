#include "Driver/WholeFunctions.h"

#include "Dialect/Destinations.h"
#include "Dialect/Kernel.h"
#include "Driver/Launches.h"
#include "Driver/ManifestArguments.h"
#include "Glue/Glue.h"
#include "Ir/Pointwise.h"
#include "Reference/Reference.h"
#include "Support/Error.h"
#include "Transforms/KernelLaunch.h"
#include "mlir-c/Diagnostics.h"

#include <string.h>

/// Each attention op is compiled again, though a model's layers share one piece. The other ops are
/// unrolled over a lane's elements.
enum { MOST_ATTENTION_OPS = 8, MOST_OPS = 256 };

/// What keeps a function off the device.
typedef struct Obstacle {
  MlirLocation location;
  const char *reason;
} Obstacle;

void remarkOnHostWork(MlirLocation location, const char *function, const char *reason) {
  const char *message = strstr(reason, "error: ") ? strstr(reason, "error: ") + 7 : reason;
  AttnError text;
  fail(&text, "all but the attention in '%s' stays on the host: %.*s", function,
       (int)strcspn(message, "\n"), message);
  attnEmitRemark(location, text.message);
}

/// A first look, which spares a whole model the trial.
static bool isBeyondKernels(Arena *arena, MlirOperation op) {
  static const char *const heavy[] = {"matmul", "conv", "reduce", "pool"};
  Pointwise pointwise;
  for (int i = 0; isInDialect(op, "tosa") && i < COUNT_OF(heavy); i++)
    if (strstr(nameOf(op), heavy[i]))
      return true;
  return isHostWork(op) && !isInDialect(op, "tosa") && !isInDialect(op, "affine") &&
         !isAttentionOp(op) && !isOp(op, "arith.constant") && !isOp(op, "tensor.empty") &&
         !isOp(op, "bufferization.materialize_in_destination") &&
         !readPointwise(arena, op, &pointwise);
}

static bool isLeftOver(Arena *arena, MlirOperation op) {
  (void)arena;
  return !isKernel(op) && !isOp(op, "tensor.empty") && (isHostWork(op) || isOp(op, "scf.if"));
}

/// Names each kind of op in the function's body that matches, with how many there are.
static Obstacle findObstacles(Arena *arena, MlirOperation function,
                              bool (*matches)(Arena *, MlirOperation)) {
  enum { MOST_KINDS = 8 };
  const char *names[MOST_KINDS + 1] = {[MOST_KINDS] = "others"};
  int counts[MOST_KINDS + 1] = {0};
  Obstacle obstacle = {0};
  FOR_EACH_OP(op, bodyOf(function, 0)) {
    if (!matches(arena, op))
      continue;
    int kind = 0;
    while (kind < MOST_KINDS && names[kind] && !isOp(op, names[kind]))
      kind++;
    names[kind] = names[kind] ? names[kind] : nameOf(op);
    counts[kind]++;
    obstacle.location = obstacle.location.ptr ? obstacle.location : mlirOperationGetLocation(op);
  }
  for (int i = 0; i <= MOST_KINDS && counts[i]; i++)
    obstacle.reason = arenaFormat(arena, "%s%s %d %s", i ? obstacle.reason : "no kernel takes",
                                  i ? "," : "", counts[i], names[i]);
  return obstacle;
}

static bool isTosa(MlirOperation op) { return isInDialect(op, "tosa"); }

/// A module of the function alone, in the dialects that attn-fuse reads; or null.
static MlirOperation normalize(Session *session, MlirOperation function) {
  MlirOperation module = createModule(session);
  mlirBlockAppendOwnedOperation(bodyOf(module, 0), mlirOperationClone(function));
  Ops ops = collectOps(&session->arena, module, isAttentionOp);
  for (int i = 0; i < ops.count; i++)
    dropDestinations(&session->arena, ops.items[i]);
  bool hasTosa = collectOps(&session->arena, module, isTosa).count > 0;
  return (!hasTosa || runPasses(session, module,
                                "func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,"
                                "tosa-to-tensor),cse")) &&
                 runPasses(session, module, "lower-affine")
             ? module
             : NO_OP;
}

static Obstacle tryFusing(Session *session, MlirOperation function, const char *pipeline,
                          WholeFunction *whole) {
  Arena *arena = &session->arena;
  Obstacle failure = {mlirOperationGetLocation(function), session->error->message};
  MlirOperation source = normalize(session, function);
  MlirOperation lowered = source.ptr ? cloneModule(session, source) : NO_OP;
  if (!lowered.ptr || !runPipelineUntil(session, lowered, pipeline, "attn-to-blockwise") ||
      !runPasses(session, lowered, "attn-fuse"))
    return failure;
  whole->blockwise = firstOpOf(bodyOf(lowered, 0));
  Obstacle left = findObstacles(arena, whole->blockwise, isLeftOver);
  if (left.reason)
    return left;
  if (!returnsFreshBuffers(mlirBlockGetTerminator(bodyOf(whole->blockwise, 0))))
    return (Obstacle){failure.location, "each result must be a buffer that only a kernel writes"};
  return readInterface(arena, firstOpOf(bodyOf(source, 0)), &whole->interface) &&
                 describeSignature(arena, &whole->interface, &(ManifestFunction){0})
             ? (Obstacle){0}
             : failure;
}

/// The pieces have said all else already.
static MlirLogicalResult passOnErrors(MlirDiagnostic diagnostic, void *unused) {
  (void)unused;
  return mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticError ? mlirLogicalResultFailure()
                                                                      : mlirLogicalResultSuccess();
}

static Obstacle makeWhole(Session *session, MlirOperation function, const char *pipeline,
                          WholeFunction *whole) {
  Arena *arena = &session->arena;
  Obstacle obstacle = findObstacles(arena, function, isBeyondKernels);
  if (obstacle.reason)
    return obstacle;
  int count = 0;
  FOR_EACH_OP(op, bodyOf(function, 0)) { count++; }
  if (count > MOST_OPS || collectOps(arena, function, isAttentionOp).count > MOST_ATTENTION_OPS)
    return (Obstacle){mlirOperationGetLocation(function),
                      arenaFormat(arena, "it has more than %d ops, or %d of attention", MOST_OPS,
                                  MOST_ATTENTION_OPS)};
  MlirDiagnosticHandlerID handler =
      mlirContextAttachDiagnosticHandler(session->context, passOnErrors, NULL, NULL);
  obstacle = tryFusing(session, function, pipeline, whole);
  mlirContextDetachDiagnosticHandler(session->context, handler);
  return obstacle;
}

WholeFunctions findWholeFunctions(Session *session, const Partition *partition,
                                  const char *pipeline, bool explains) {
  Arena *arena = &session->arena;
  Ops functions = collectOps(arena, session->source, isDefinedFunction);
  WholeFunctions found = {ARENA_NEW(arena, WholeFunction, functions.count), 0};
  MlirSymbolTable pieces = mlirSymbolTableCreate(partition->device);
  for (int i = 0; i < functions.count; i++) {
    MlirOperation function = functions.items[i];
    const char *name = textOf(arena, attributeOf(function, "sym_name"));
    if (mlirSymbolTableLookup(pieces, stringRef(name)).ptr ||
        collectOps(arena, function, isAttentionOp).count == 0)
      continue;
    Obstacle obstacle = isPublic(function)
                            ? makeWhole(session, function, pipeline, &found.items[found.count])
                            : (Obstacle){mlirOperationGetLocation(function), "it is private"};
    found.count += !obstacle.reason;
    if (obstacle.reason && explains)
      remarkOnHostWork(obstacle.location, name, obstacle.reason);
    session->error->message[0] = 0;
  }
  mlirSymbolTableDestroy(pieces);
  return found;
}

bool mayOverlapItself(Arena *arena, MlirOperation function) {
  Ops ops = collectOps(arena, function, isAttentionOp);
  for (const MlirOperation *op = ops.items; op < ops.items + ops.count; op++)
    for (int out = operandCount(*op) - countOuts(*op); out < operandCount(*op); out++)
      for (int other = 0; !resultCount(*op) && other < out; other++)
        if (isSame(underViews(arena, operandOf(*op, out)),
                   underViews(arena, operandOf(*op, other))))
          return true;
  return false;
}

/// A tensor with no data. False if one of its sizes is computed.
static bool findShape(const Bindings *arguments, MlirValue array, Tensor *shape) {
  *shape = (Tensor){.rank = rankOf(array)};
  for (int d = 0; d < shape->rank; d++) {
    Extent extent = traceExtent((Extent){array, d});
    const Tensor *argument = findBinding(arguments, extent.value);
    if (extent.dimension < 0 && !argument)
      return false;
    shape->shape[d] = !argument              ? dimOf(extent.value, extent.dimension)
                      : extent.dimension < 0 ? loadInteger(argument->element, argument->data)
                                             : argument->shape[extent.dimension];
    if (shape->shape[d] == DYNAMIC)
      return false;
  }
  return readElementType(elementTypeOf(array), &shape->element);
}

bool validateWhole(const Interface *function, const Tensor *arguments, AttnError *error) {
  Arena arena = {0};
  int count = function->argumentCount;
  MlirValue *values = ARENA_NEW(&arena, MlirValue, count + FIRST_OPTIONAL_CLAUSE);
  Tensor *tensors = ARENA_NEW(&arena, Tensor, count + FIRST_OPTIONAL_CLAUSE);
  for (int i = 0; i < count; i++) {
    values[i] = function->arguments[i];
    tensors[i] = arguments[i];
  }
  bool isValid = true;
  FOR_EACH_OP(op, bodyOf(function->function, 0)) {
    Bindings known = {count, values, tensors};
    Problem problem = isAttention(op) ? readProblem(op) : (Problem){0};
    for (int clause = CLAUSE_Q; problem.op.ptr && clause <= CLAUSE_V; clause++) {
      values[known.count] = clauseValue(&problem, clause);
      known.count += findShape(&known, values[known.count], &tensors[known.count]);
    }
    isValid = isValid && (!isAttentionOp(op) || validateOpData(op, &known, error));
  }
  arenaFree(&arena);
  return isValid;
}
