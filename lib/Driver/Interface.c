#include "Driver/Interface.h"

#include "Dialect/Kernel.h"
#include "Dialect/Problem.h"
#include "Ir/Diagnostics.h"
#include "Ir/TensorTypes.h"
#include "Support/Error.h"
#include "Transforms/KernelLaunch.h"

#include <string.h>

MlirType functionTypeOf(MlirOperation function) {
  return mlirTypeAttrGetValue(attributeOf(function, "function_type"));
}

bool isDefinedFunction(MlirOperation op) {
  return isOp(op, "func.func") && bodyOf(op, 0).ptr &&
         !mlirOperationGetParentOperation(mlirOperationGetParentOperation(op)).ptr;
}

bool isPublic(MlirOperation function) {
  MlirAttribute visibility = attributeOf(function, "sym_visibility");
  return !visibility.ptr ||
         mlirStringRefEqual(mlirStringAttrGetValue(visibility), stringRef("public"));
}

bool isDeviceOp(MlirOperation op) { return isAttentionOp(op) || isKernel(op) || isAttnLaunch(op); }

int readOutputs(MlirOperation op, MlirValue outputs[MAX_OUTPUTS]) {
  if (isPlainSoftmax(op)) {
    outputs[0] = readPlainSoftmax(op).output;
    return 1;
  }
  if (isAppend(op)) {
    Append append = readAppend(op);
    memcpy(outputs, append.outputs, sizeof append.outputs);
    return append.outputCount;
  }
  if (isCombine(op)) {
    Combination combination = readCombination(op);
    memcpy(outputs, combination.outputs, sizeof combination.outputs);
    return combination.outputCount;
  }
  Problem problem = readProblem(op);
  memcpy(outputs, problem.outputs, sizeof problem.outputs);
  return problem.outputCount;
}

static bool writesOperand(MlirOperation op, int operand) {
  static const char *const writeSecond[] = {"attn.store_tile", "memref.store",
                                            "memref.copy",     "affine.store",
                                            "vector.store",    "vector.transfer_write"};
  if (isOpAmong(op, writeSecond, COUNT_OF(writeSecond)))
    return operand == 1;
  // It stands for a launch, which has only a pointer.
  if (isOp(op, "memref.prefetch"))
    return mlirBoolAttrGetValue(attributeOf(op, "isWrite"));
  if (isAttentionOp(op)) {
    MlirValue outputs[MAX_OUTPUTS];
    for (int i = readOutputs(op, outputs) - 1; i >= 0; i--)
      if (isSame(outputs[i], operandOf(op, operand)))
        return true;
    return false;
  }
  MlirAttribute segments = attributeOf(op, "operandSegmentSizes");
  if (isInDialect(op, "linalg"))
    return operand >=
           (segments.ptr ? mlirDenseI32ArrayGetElement(segments, 0) : operandCount(op) - 1);
  if (isOp(op, "bufferization.materialize_in_destination"))
    return operand == 1;
  return isOp(op, "func.call");
}

/// Directly, or through a view.
static bool isWritten(MlirValue value) {
  if (!mlirTypeIsAMemRef(typeOf(value)))
    return false;
  for (MlirOpOperand use = mlirValueGetFirstUse(value); use.ptr;
       use = mlirOpOperandGetNextUse(use)) {
    MlirOperation user = mlirOpOperandGetOwner(use);
    if (writesOperand(user, (int)mlirOpOperandGetOperandNumber(use)) ||
        (resultCount(user) > 0 && isWritten(resultOf(user, 0))))
      return true;
  }
  return false;
}

static Problem *readProblems(Arena *arena, MlirOperation function) {
  Problem *problems = ARENA_NEW(arena, Problem, collectOps(arena, function, isAttention).count);
  int count = 0;
  FOR_EACH_OP(op, bodyOf(function, 0)) {
    if (isAttention(op))
      problems[count++] = readProblem(op);
  }
  return problems;
}

bool readInterface(Arena *arena, MlirOperation function, Interface *interface) {
  MlirType type = functionTypeOf(function);
  int arguments = (int)mlirFunctionTypeGetNumInputs(type);
  int results = (int)mlirFunctionTypeGetNumResults(type);
  *interface = (Interface){.function = function,
                           .name = textOf(arena, attributeOf(function, "sym_name")),
                           .argumentCount = arguments,
                           .resultCount = results,
                           .arguments = ARENA_NEW(arena, MlirValue, arguments),
                           .argumentTypes = ARENA_NEW(arena, TensorType, arguments),
                           .resultTypes = ARENA_NEW(arena, TensorType, results),
                           .isWritten = ARENA_NEW(arena, bool, arguments),
                           .problems = readProblems(arena, function)};
  AttnError error;
  for (int i = 0; i < arguments; i++) {
    interface->arguments[i] = mlirBlockGetArgument(bodyOf(function, 0), i);
    interface->isWritten[i] = isWritten(interface->arguments[i]);
    if (!readTensorType(typeOf(interface->arguments[i]), &interface->argumentTypes[i], &error))
      return opError(function, "argument %d: %s", i, error.message);
  }
  for (int i = 0; i < results; i++)
    if (!readTensorType(mlirFunctionTypeGetResult(type, i), &interface->resultTypes[i], &error))
      return opError(function, "result %d: %s", i, error.message);
  return true;
}

bool checkArguments(const Interface *interface, const Tensor *arguments, AttnError *error) {
  for (int i = 0; i < interface->argumentCount; i++) {
    const TensorType *type = &interface->argumentTypes[i];
    const Tensor *argument = &arguments[i];
    if (argument->element != type->element || !shapeMatches(argument, type->rank, type->shape))
      return fail(error, "argument %d is %s of shape %s, but '%s' takes %s of shape %s", i,
                  elementName(argument->element), shapeText(argument->rank, argument->shape).text,
                  interface->name, elementName(type->element),
                  shapeText(type->rank, type->shape).text);
  }
  return true;
}
