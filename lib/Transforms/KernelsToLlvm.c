// attn-kernels-to-llvm: takes our gpu.modules, and no others, to the LLVM dialect.
#include "Ir/Arithmetic.h"
#include "Ir/Diagnostics.h"
#include "Target/Chip.h"
#include "Transforms/KernelLaunch.h"
#include "Transforms/MergeKernels.h"
#include "Transforms/Passes.h"

#include <string.h>

typedef struct Dialect {
  const char *exp2, *log2, *reciprocal; ///< Intrinsics that are one instruction.
  const char *conversion;               ///< `CHIP` stands for the chip's name.
} Dialect;

static const Dialect dialects[] = {
    [VENDOR_AMD] = {"llvm.amdgcn.exp2", "llvm.log2", "llvm.amdgcn.rcp",
                    "convert-gpu-to-rocdl{runtime=HIP chipset=CHIP allowed-dialects=arith,cf,math,"
                    "memref,ub,vector}"},
    [VENDOR_NVIDIA] = {"llvm.nvvm.ex2.approx.ftz", "llvm.nvvm.lg2.approx.f",
                       "llvm.nvvm.rcp.approx.ftz.f",
                       "convert-gpu-to-nvvm{allowed-dialects=arith,cf,math,memref,ub,vector}"},
};

static bool isMath(MlirOperation op) {
  return isInDialect(op, "math") || isOp(op, "arith.maxnumf") || isOp(op, "arith.minnumf") ||
         isRoughReciprocal(op);
}

/// Upstream's GPU conversions turn these ops into calls to a device library, and refuse the LLVM
/// dialect's own ops for them. They let a call by name pass.
static const char *intrinsicFor(Arena *arena, const Dialect *dialect, MlirOperation op) {
  if (isOp(op, "math.exp2") || isOp(op, "math.log2"))
    return isOp(op, "math.exp2") ? dialect->exp2 : dialect->log2;
  if (isRoughReciprocal(op))
    return dialect->reciprocal;
  if (isOp(op, "math.absf") || isOp(op, "math.fma"))
    return isOp(op, "math.fma") ? "llvm.fma" : "llvm.fabs";
  if (isInDialect(op, "arith"))
    return isOp(op, "arith.maxnumf") ? "llvm.maxnum" : "llvm.minnum";
  static const char *const alike[] = {"ceil",  "floor", "round",   "roundeven",
                                      "trunc", "sqrt",  "copysign"};
  const char *name = strchr(nameOf(op), '.') + 1;
  for (int i = 0; i < COUNT_OF(alike); i++)
    if (strcmp(name, alike[i]) == 0)
      return arenaFormat(arena, "llvm.%s", name);
  return NULL;
}

static MlirValue callIntrinsic(Builder *b, const char *name, Values operands) {
  return buildWith(b, "llvm.call_intrinsic", typeOf(operands.items[0]), operands,
                   ATTRIBUTES({"intrin", stringAttribute(b, name)},
                              {"op_bundle_sizes", i32Array(b, 0, NULL)},
                              {"operandSegmentSizes", I32_ARRAY(b, operands.count, 0)}));
}

/// A target's own intrinsics take no vectors.
static MlirValue callOnEachLane(Builder *b, const char *name, MlirValue vector) {
  int count = (int)dimOf(vector, 0);
  MlirValue *lanes = ARENA_NEW(b->arena, MlirValue, count);
  for (int i = 0; i < count; i++) {
    MlirValue lane = buildWith(b, "vector.extract", elementTypeOf(vector), VALUES(vector),
                               ATTRIBUTES({"static_position", I64_ARRAY(b, i)}));
    lanes[i] = callIntrinsic(b, name, VALUES(lane));
  }
  return build(b, "vector.from_elements", typeOf(vector), (Values){lanes, count});
}

static void callIntrinsics(Arena *arena, const Dialect *dialect, MlirOperation kernels) {
  Ops ops = collectOps(arena, kernels, isMath);
  for (int i = 0; i < ops.count; i++) {
    MlirOperation op = ops.items[i];
    const char *name = intrinsicFor(arena, dialect, op);
    if (!name)
      continue;
    Builder b = builderBefore(arena, op);
    MlirValue last = operandOf(op, operandCount(op) - 1);
    bool isOwn = name == dialect->exp2 || name == dialect->log2 || name == dialect->reciprocal;
    replaceOp(op, VALUES(isOwn && rankOf(last) == 1
                             ? callOnEachLane(&b, name, last)
                             : callIntrinsic(&b, name, isOwn ? VALUES(last) : operandsOf(&b, op))));
  }
}

static const char *pipelineFor(Arena *arena, const Chip *chip) {
  const char *conversion = dialects[chip->vendor].conversion, *hole = strstr(conversion, "CHIP");
  if (hole)
    conversion =
        arenaFormat(arena, "%.*s%s%s", (int)(hole - conversion), conversion,
                    chip->oldestMember ? chip->oldestMember : chip->name, hole + strlen("CHIP"));
  return arenaFormat(arena, "convert-math-to-llvm,convert-scf-to-cf,%s,reconcile-unrealized-casts",
                     conversion);
}

static bool convert(Arena *arena, MlirOperation kernels, const PipelineRunner *runner) {
  MlirAttribute target = attributeOf(kernels, "attn.chip");
  if (!mlirAttributeIsAString(target))
    return opError(kernels, "has an attn.chip that is not a string");
  MlirStringRef id = mlirStringAttrGetValue(target);
  AttnError error;
  const Chip *chip = findChip(arenaFormat(arena, "%.*s", (int)id.length, id.data), &error);
  if (!chip)
    return opError(kernels, "%s", error.message);
  mergeKernels(kernels);
  if (!runner->run(runner->pass, kernels, "attn-expand-math"))
    return false;
  callIntrinsics(arena, &dialects[chip->vendor], kernels);
  return runner->run(runner->pass, kernels, pipelineFor(arena, chip));
}

bool kernelsToLlvm(MlirOperation module, const Options *options, const PipelineRunner *runner) {
  (void)options;
  Arena arena = {0};
  Ops found = collectOps(&arena, module, isAttnGpuModule);
  bool isDone = true;
  for (int i = 0; i < found.count && isDone; i++)
    isDone = convert(&arena, found.items[i], runner);
  arenaFree(&arena);
  return isDone;
}
