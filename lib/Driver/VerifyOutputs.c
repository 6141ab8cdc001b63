#include "Driver/VerifyOutputs.h"

#include "Dialect/Problem.h"
#include "Driver/AsWritten.h"
#include "Driver/Run.h"
#include "Support/Error.h"
#include "Target/Chip.h"

#include <string.h>

enum { MAX_SAMPLED_ROWS = 64 };

typedef struct Verifier {
  Arena arena;
  const AttnProgram *program;
  const Interface *entry;
  const Chip *chip; ///< Null for the CPU and the reference.
  Ops ops;
  ReferenceSlot *slots; ///< One for each op; null unless they run once each, in order.
  AttnCall expected;
  AttnCall original; ///< Keeps the arguments as they were, for the program as written.
  Tensor sampledRows;
} Verifier;

int outputCountOf(const Interface *function) {
  int count = function->resultCount;
  for (int i = 0; i < function->argumentCount; i++)
    count += function->isWritten[i];
  return count;
}

/// The argument that is this output, which is not a result.
static int writtenArgument(const Interface *function, int output) {
  int argument = 0;
  for (int left = output - function->resultCount; left || !function->isWritten[argument];)
    left -= function->isWritten[argument++];
  return argument;
}

const Tensor *findOutput(const Interface *function, const AttnCall *call, int output) {
  return output < function->resultCount ? &call->results[output]
                                        : &call->arguments[writtenArgument(function, output)];
}

static MlirValue outputValue(const Interface *function, int output) {
  return output < function->resultCount
             ? operandOf(mlirBlockGetTerminator(bodyOf(function->function, 0)), output)
             : function->arguments[writtenArgument(function, output)];
}

static bool runsInOrder(const Verifier *v) {
  MlirBlock body = bodyOf(v->entry->function, 0);
  for (int i = 0; i < v->ops.count; i++)
    if (!mlirBlockEqual(mlirOperationGetBlock(v->ops.items[i]), body))
      return false;
  return isOp(mlirBlockGetTerminator(body), "func.return");
}

/// Whether the device and the reference give the op the very same operands.
static bool hasExactOperands(const Verifier *v, int index) {
  MlirOperation op = v->ops.items[index];
  for (int i = 0; index > 0 && i < operandCount(op); i++)
    if (definingOp(operandOf(op, i)).ptr || resultCount(op) == 0)
      return false;
  return true;
}

/// Which of the op's outputs a value is; -1 if none.
static int positionIn(MlirOperation op, MlirValue value) {
  MlirValue outputs[MAX_OUTPUTS];
  int position = isAttentionOp(op) ? readOutputs(op, outputs) - 1 : -1;
  while (position >= 0 && !isSame(outputs[position], value))
    position--;
  return position;
}

static bool isReadOnlyArgument(const Interface *entry, MlirValue value) {
  for (int i = 0; i < entry->argumentCount; i++)
    if (isSame(entry->arguments[i], value))
      return !entry->isWritten[i];
  return false;
}

/// The earlier op that gives a backward its out and lse, if all else that both read is exact; or
/// -1.
static int findForward(const Verifier *v, int index) {
  MlirOperation op = v->ops.items[index];
  if (!isAttentionBackward(op))
    return -1;
  Backward given = readProblem(op).backward;
  for (int i = 0; i < operandCount(op); i++) {
    MlirValue operand = operandOf(op, i);
    if (!isSame(operand, given.out) && !isSame(operand, given.lse) &&
        !isReadOnlyArgument(v->entry, operand) && positionIn(op, operand) < 0)
      return -1;
  }
  for (int i = 0; i < index; i++)
    if (positionIn(v->ops.items[i], given.out) == 0 &&
        positionIn(v->ops.items[i], given.lse) == 1 && hasExactOperands(v, i))
      return i;
  return -1;
}

/// The slot of the op that gives this output, if the reference can bound its error; or null.
static ReferenceSlot *findSlot(const Verifier *v, int output, int *position) {
  for (int i = 0; v->slots && i < v->ops.count; i++) {
    *position = positionIn(v->ops.items[i], outputValue(v->entry, output));
    if (*position >= 0 && (hasExactOperands(v, i) || findForward(v, i) >= 0))
      return &v->slots[i];
  }
  return NULL;
}

static void askForAllowances(const Verifier *v, ReferenceSlot *slot) {
  slot->request.wantsAllowances = true;
  slot->request.flushesHalfSubnormals = v->chip && v->chip->flushesHalfSubnormals;
  slot->request.truncatesSums = v->chip && v->chip->truncatesSums;
  int forward = findForward(v, (int)(slot - v->slots));
  if (forward < 0)
    return;
  askForAllowances(v, &v->slots[forward]);
  slot->request.outAllowance = &v->slots[forward].reference.allowances[0];
  slot->request.lseAllowance = &v->slots[forward].reference.allowances[1];
}

static ElementType narrower(ElementType a, MlirValue value) {
  ElementType b;
  if (!readElementType(elementTypeOf(value), &b) || !isFloatElement(b))
    return a;
  return !isFloatElement(a) || unitInLastPlace(b, 1) > unitInLastPlace(a, 1) ? b : a;
}

ElementType precisionOf(const AttnProgram *program, ElementType output) {
  Arena arena = {0};
  Ops ops = collectOps(&arena, program->session.source, isDeviceOp);
  for (int i = 0; i < ops.count; i++) {
    MlirValue outputs[MAX_OUTPUTS];
    readOutputs(ops.items[i], outputs);
    output = narrower(narrower(output, operandOf(ops.items[i], 0)), outputs[0]);
  }
  arenaFree(&arena);
  return output;
}

bool prepareCall(Arena *arena, const Interface *function, const Tensor *arguments, AttnCall *call,
                 AttnError *error) {
  Tensor *own = ARENA_NEW(arena, Tensor, function->argumentCount);
  *call = (AttnCall){own, function->argumentCount, ARENA_NEW(arena, Tensor, function->resultCount),
                     function->resultCount};
  for (int i = 0; i < call->argumentCount; i++) {
    if (!function->isWritten[i])
      own[i] = arguments[i];
    else if (!allocateTensorOfType(&function->argumentTypes[i], arguments[i].shape, &own[i],
                                   error) ||
             !copyTensor(&arguments[i], &own[i], error))
      return false;
  }
  return true;
}

void freeCall(const Interface *function, const AttnCall *call) {
  for (int i = 0; i < call->argumentCount; i++) {
    Tensor argument = call->arguments[i];
    if (function->isWritten[i])
      freeTensor(&argument);
  }
  for (int i = 0; i < call->resultCount; i++)
    freeTensor(&call->results[i]);
}

static bool requestReferences(Verifier *v, const AttnCall *got, bool isSampled, AttnError *error) {
  for (int output = 0; output < outputCountOf(v->entry); output++) {
    int position;
    ReferenceSlot *slot = findSlot(v, output, &position);
    if (slot)
      askForAllowances(v, slot);
    if (!isSampled)
      continue;
    if (!slot || v->ops.count != 1 || (output == 0 && position != 0))
      return fail(error, "a sampled run can be verified only if one attention op gives all the "
                         "function's outputs, in its own order");
    if (isAttentionBackward(v->ops.items[0]))
      return fail(error, "a sampled run of a backward cannot be verified");
    if (output == 0 &&
        !selectWrittenRows(findOutput(v->entry, got, 0), MAX_SAMPLED_ROWS, &v->sampledRows, error))
      return false;
    slot->request.rows = &v->sampledRows;
  }
  return true;
}

static bool compareOutputs(const Verifier *v, const AttnCall *got, const Verification *verification,
                           AttnError *error) {
  for (int output = 0; output < outputCountOf(v->entry); output++) {
    const Tensor *actual = findOutput(v->entry, got, output);
    int position;
    const ReferenceSlot *slot = findSlot(v, output, &position);
    Thresholds thresholds = verification->thresholds;
    thresholds.precision = precisionOf(v->program, actual->element);
    thresholds.allowance = slot ? &slot->reference.allowances[position] : NULL;
    if (!compareTensors(actual, findOutput(v->entry, &v->expected, output), &thresholds,
                        &verification->comparisons[output], error))
      return false;
  }
  return true;
}

static void freeVerifier(Verifier *v) {
  for (int i = 0; v->slots && i < v->ops.count; i++)
    if (v->slots[i].request.wantsAllowances)
      freeReference(&v->slots[i].reference);
  freeCall(v->entry, &v->expected);
  freeCall(v->entry, &v->original);
  freeTensor(&v->sampledRows);
  arenaFree(&v->arena);
}

bool runAndVerify(const AttnProgram *program, const AttnCall *call, const AttnRunOptions *options,
                  const Verification *verification, AttnError *error) {
  const Interface *entry = &program->entry;
  Verifier v = {
      .program = program, .entry = entry, .chip = findChip(program->session.options.chip, NULL)};
  v.ops = collectOps(&v.arena, program->session.source, isDeviceOp);
  v.slots = runsInOrder(&v) ? ARENA_NEW(&v.arena, ReferenceSlot, v.ops.count) : NULL;
  bool hasOriginal = checksRaising(program, verification);
  bool done = prepareCall(&v.arena, entry, call->arguments, &v.expected, error) &&
              (!hasOriginal || prepareCall(&v.arena, entry, call->arguments, &v.original, error)) &&
              attnProgramRun(program, call, options, error) &&
              requestReferences(&v, call, verification->isSampled, error) &&
              execute((Execution){program, BACKEND_REFERENCE, options, v.slots},
                      v.expected.arguments, v.expected.results, error) &&
              compareOutputs(&v, call, verification, error) &&
              (!hasOriginal || compareWithWritten(program, v.original.arguments, &v.expected,
                                                  options, verification, error));
  freeVerifier(&v);
  return done;
}
