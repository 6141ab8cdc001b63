#include "Driver/Run.h"

#include "Driver/WholeFunctions.h"
#include "Runtime/Module.h"
#include "Support/Error.h"

#include <string.h>

/// A piece's values so far: its arguments, and then the reference's results, which it owns.
typedef struct KnownValues {
  MlirValue *values;
  Tensor *tensors;
  int count;
} KnownValues;

static Bindings bindingsOf(const KnownValues *known) {
  return (Bindings){known->count, known->values, known->tensors};
}

static bool recordOutput(KnownValues *known, MlirValue output, const Tensor *value,
                         AttnError *error) {
  Bindings bindings = bindingsOf(known);
  const Tensor *memref = findBinding(&bindings, output);
  if (memref)
    return copyTensor(value, memref, error);
  known->values[known->count] = output;
  return deliverResult(value, &known->tensors[known->count++], error);
}

static bool evaluateOp(Execution *execution, KnownValues *known, MlirOperation op,
                       AttnError *error) {
  if (!isAttentionOp(op))
    return fail(error, "ref evaluates attention ops, and blockwise IR has none left: compare "
                       "with its result on cpu instead");
  ReferenceSlot unused = {0}, *slot = execution->slots ? execution->slots++ : &unused;
  Bindings bindings = bindingsOf(known);
  ReferenceRequest request = slot->request;
  request.progress = execution->options->progress;
  request.progressContext = execution->options->progressContext;
  bool done = computeReference(op, &bindings, &request, &slot->reference, error);
  MlirValue outputs[MAX_OUTPUTS];
  for (int i = 0, count = readOutputs(op, outputs); done && i < count; i++)
    done = recordOutput(known, outputs[i], &slot->reference.outputs[i], error);
  if (!slot->request.wantsAllowances)
    freeReference(&slot->reference);
  return done;
}

static bool runReference(Execution *execution, const Interface *piece, const Tensor *arguments,
                         Tensor *results, AttnError *error) {
  Arena arena = {0};
  Ops ops = collectOps(&arena, piece->function, isDeviceOp);
  int capacity = piece->argumentCount + MAX_OUTPUTS * ops.count;
  KnownValues known = {ARENA_NEW(&arena, MlirValue, capacity), ARENA_NEW(&arena, Tensor, capacity),
                       0};
  for (; known.count < piece->argumentCount; known.count++) {
    known.values[known.count] = piece->arguments[known.count];
    known.tensors[known.count] = arguments[known.count];
  }
  bool done = true;
  for (int i = 0; done && i < ops.count; i++)
    done = evaluateOp(execution, &known, ops.items[i], error);
  Bindings bindings = bindingsOf(&known);
  MlirOperation terminator = mlirBlockGetTerminator(bodyOf(piece->function, 0));
  for (int i = 0; done && i < piece->resultCount; i++)
    done = deliverResult(findBinding(&bindings, operandOf(terminator, i)), &results[i], error);
  for (int i = piece->argumentCount; i < known.count; i++)
    freeTensor(&known.tensors[i]);
  arenaFree(&arena);
  return done;
}

static bool validatePiece(const Interface *piece, const Tensor *arguments, AttnError *error) {
  Bindings bindings = {piece->argumentCount, piece->arguments, arguments};
  const Problem *problem = piece->problems;
  FOR_EACH_OP(op, bodyOf(piece->function, 0)) {
    if (isAttention(op) ? !validateProblemData(problem++, &bindings, error)
                        : isAttentionOp(op) && !validateOpData(op, &bindings, error))
      return false;
  }
  return true;
}

static bool runPiece(void *context, int index, const Tensor *arguments, Tensor *results,
                     AttnError *error) {
  Execution *execution = context;
  const AttnProgram *program = execution->program;
  const AttnRunOptions *options = execution->options;
  const Interface *piece = &program->partition.pieces[index];
  if (options->progress && !options->progress(options->progressContext, 0, 1))
    return fail(error, "cancelled");
  AttnCall call = {.arguments = arguments, .argumentCount = piece->argumentCount};
  if (program->partition.host.ptr && !checkAliasing(&call, piece->isWritten, NULL, NULL))
    return fail(error, "an attention op's output shares memory with an operand, or with itself");
  if (!validatePiece(piece, arguments, error))
    return false;
  if (execution->backend == BACKEND_REFERENCE)
    return runReference(execution, piece, arguments, results, error);
  if (execution->backend == BACKEND_CPU)
    return runHostCode(&program->pieces, index, arguments, results, NULL, options, error);
  return runFunctionOnHost(&program->module->functions[index], arguments, results, options, error);
}

/// Host code takes arguments that overlap, and says which op's sizes are wrong.
static bool suitsWhole(const AttnProgram *program, const Tensor *arguments) {
  LaunchPlan plan;
  AttnCall call = {.arguments = arguments, .argumentCount = program->entry.argumentCount};
  return program->whole && !program->mayOverlap &&
         checkAliasing(&call, program->entry.isWritten, NULL, NULL) &&
         makePlan(program->whole->described, arguments, &plan, NULL);
}

bool execute(Execution execution, const Tensor *arguments, Tensor *results, AttnError *error) {
  const AttnProgram *program = execution.program;
  if (!checkArguments(&program->entry, arguments, error))
    return false;
  if (!program->partition.host.ptr)
    return runPiece(&execution, 0, arguments, results, error);
  if (execution.backend == BACKEND_GPU && suitsWhole(program, arguments))
    return validateWhole(&program->entry, arguments, error) &&
           runFunctionOnHost(program->whole, arguments, results, execution.options, error);
  PieceRunner runner = {runPiece, &execution};
  return runHostCode(&program->host, 0, arguments, results, &runner, execution.options, error);
}

static bool runOnOwnBackend(const void *callee, const Tensor *arguments, Tensor *results,
                            const AttnRunOptions *options, AttnError *error) {
  const AttnProgram *program = callee;
  return execute((Execution){program, program->backend, options, NULL}, arguments, results, error);
}

int attnProgramArgumentCount(const AttnProgram *program) { return program->entry.argumentCount; }
int attnProgramResultCount(const AttnProgram *program) { return program->entry.resultCount; }

bool attnProgramWritesArgument(const AttnProgram *program, int index) {
  return index >= 0 && index < program->entry.argumentCount && program->entry.isWritten[index];
}

bool attnProgramRun(const AttnProgram *program, const AttnCall *call, const AttnRunOptions *options,
                    AttnError *error) {
  if (!program->entry.function.ptr)
    return fail(error, "this program was compiled for a chip, with no device to run it");
  // Host code may work in place. What it gives an attention op is checked there.
  const bool *isWritten = program->partition.host.ptr ? NULL : program->entry.isWritten;
  return checkCall(call, program->entry.argumentCount, program->entry.resultCount, error) &&
         checkAliasing(call, isWritten, NULL, error) &&
         callOnHost(runOnOwnBackend, program, call, options, error);
}

const AttnFunction *attnProgramFunction(const AttnProgram *program, AttnError *error) {
  if (!program->module)
    fail(error, "this program is not loaded on a GPU or on the simulator");
  else if (!program->whole)
    fail(error, "'%s' is not attention alone, so it runs on host data only", program->entry.name);
  return program->whole;
}
