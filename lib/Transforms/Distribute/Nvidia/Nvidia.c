#include "Transforms/Distribute/Instructions.h"

#include "Transforms/Distribute/Nvidia/Wgmma.h"

#include "mlir-c/Dialect/LLVM.h"

static MlirAttribute target(const Builder *b, const Chip *chip) {
  return parseAttribute(b, arenaFormat(b->arena, "#nvvm.target<chip = \"%s\">", chip->name));
}

static void describeKernel(const Builder *b, MlirOperation kernel, const Schedule *schedule) {
  int waves = schedule->op ? waveCount(schedule) : SIMDS;
  int64_t workgroups = maxOf(schedule->wavesPerSimd * SIMDS / waves, 1);
  setAttribute(kernel, "nvvm.minctasm", intAttribute(b, 32, workgroups));
}

static MlirType structOf(const Builder *b, MlirType field, int count) {
  MlirType fields[] = {field, field, field, field};
  return mlirLLVMStructTypeLiteralGet(b->context, count, fields, false);
}

/// A struct of four equal fields, as a vector.
static MlirValue fieldsAsVector(Builder *b, MlirValue fields, MlirType type) {
  MlirValue elements[4];
  for (int i = 0; i < COUNT_OF(elements); i++)
    elements[i] = buildWith(b, "llvm.extractvalue", type, VALUES(fields),
                            ATTRIBUTES({"position", I64_ARRAY(b, i)}));
  return fromElements(b, elements, COUNT_OF(elements));
}

static MlirValue pairOf(Builder *b, const MatrixOp *op, MlirValue vector, int pair) {
  MlirValue word = extractElement(b, asWords(b, vector), pair);
  return op->operand == OPERAND_F16 ? reinterpret(b, word, laneVectorType(elementTypeOf(vector), 2))
                                    : word;
}

static void multiply(Builder *b, Multiplication m) {
  MlirValue operands[10];
  for (int i = 0; i < 4; i++)
    operands[i] = pairOf(b, m.op, m.lhs[i % 2], i / 2);
  for (int i = 0; i < 2; i++)
    operands[4 + i] = pairOf(b, m.op, m.rhs, i);
  for (int i = 0; i < 4; i++)
    operands[6 + i] = extractElement(b, m.accumulators[i / 2], i % 2);
  MlirAttribute type = parseAttribute(b, m.op->operand == OPERAND_F16 ? "#nvvm.mma_type<f16>"
                                                                      : "#nvvm.mma_type<bf16>");
  MlirValue fields =
      buildWith(b, m.op->name, structOf(b, f32Type(b), 4), (Values){operands, COUNT_OF(operands)},
                ATTRIBUTES({"shape", parseAttribute(b, "#nvvm.shape<m = 16, n = 8, k = 16>")},
                           {"layoutA", parseAttribute(b, "#nvvm.mma_layout<row>")},
                           {"layoutB", parseAttribute(b, "#nvvm.mma_layout<col>")},
                           {"multiplicandAPtxType", type}, {"multiplicandBPtxType", type},
                           {"operandSegmentSizes", I32_ARRAY(b, 4, 2, 4)}));
  MlirValue sums = fieldsAsVector(b, fields, f32Type(b));
  for (int row = 0; row < 2; row++) {
    MlirValue first = extractElement(b, sums, 2 * row);
    m.accumulators[row] =
        fromElements(b, (MlirValue[]){first, extractElement(b, sums, 2 * row + 1)}, 2);
  }
}

/// Not the aligned form, which all waves would have to reach at the same place.
static void barrier(Builder *b) {
  callIntrinsic(b, "llvm.nvvm.barrier.cta.sync.all", (MlirType){NULL}, VALUES(constI32(b, 0)));
}

static MlirValue firstLane(Builder *b, MlirValue word) {
  MlirValue allLanes = constI32(b, -1);
  MlirValue first = constI32(b, 0);
  return callIntrinsic(b, "llvm.nvvm.shfl.sync.idx.i32", typeOf(word),
                       VALUES(allLanes, word, first, constI32(b, 31)));
}

static MlirValue exchange(Builder *b, const Chip *chip, MlirValue word, MlirValue lane, int mask) {
  (void)lane;
  MlirValue allLanes = constI32(b, -1);
  MlirValue partner = constI32(b, mask);
  return callIntrinsic(b, "llvm.nvvm.shfl.sync.bfly.i32", typeOf(word),
                       VALUES(allLanes, word, partner, constI32(b, chip->waveSize - 1)));
}

static MlirValue anyLane(Builder *b, const Chip *chip, MlirValue condition) {
  (void)chip;
  return callIntrinsic(b, "llvm.nvvm.vote.any.sync", typeOf(condition),
                       VALUES(constI32(b, -1), condition));
}

static MlirValue hardwareExp2(Builder *b, MlirValue x) {
  return callIntrinsic(b, "llvm.nvvm.ex2.approx.ftz", typeOf(x), VALUES(x));
}

static MlirValue hardwareLog2(Builder *b, MlirValue x) {
  return callIntrinsic(b, "llvm.nvvm.lg2.approx.f", typeOf(x), VALUES(x));
}

static MlirValue truncateToF16(Builder *b, MlirValue low, MlirValue high) {
  return callIntrinsic(b, "llvm.nvvm.ff2f16x2.rz", vectorType(mlirF16TypeGet(b->context), 2),
                       VALUES(high, low));
}

static MlirValue pickBytes(Builder *b, MlirValue low, MlirValue high, unsigned choice) {
  return callIntrinsic(b, "llvm.nvvm.prmt", typeOf(low), VALUES(low, high, constI32(b, choice)));
}

static MlirValue widenFp8(Builder *b, const Chip *chip, MlirValue word, MlirType wanted) {
  (void)chip;
  (void)wanted;
  MlirValue pairs[2];
  for (int half = 0; half < 2; half++) {
    MlirValue bytes = castInt(b, shiftRight(b, word, 16 * half), intType(b, 16));
    pairs[half] = callIntrinsic(b, "llvm.nvvm.e4m3x2.to.f16x2.rn",
                                vectorType(mlirF16TypeGet(b->context), 2), VALUES(bytes));
  }
  return concatVectors(b, pairs, 2);
}

/// The driver's assembler does its own scheduling.
static void leaveToAssembler(Builder *b) { (void)b; }

static MlirValue readTransposed(Builder *b, MlirValue address, MlirType element) {
  MlirValue fields = callIntrinsic(b, "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.trans.b16",
                                   structOf(b, intType(b, 32), 4), VALUES(address));
  return reinterpret(b, fieldsAsVector(b, fields, intType(b, 32)), laneVectorType(element, 8));
}

static void copyToLds(Builder *b, MlirValue to, MlirValue from, int bytes, MlirValue exists) {
  // Only the widest copy can pass by the first-level cache.
  const char *name = arenaFormat(b->arena, "llvm.nvvm.cp.async.%s.shared.global.%d.s",
                                 bytes == 16 ? "cg" : "ca", bytes);
  MlirValue size = isPresent(exists) ? mulBy(b, zeroExtend(b, exists, intType(b, 32)), bytes)
                                     : constI32(b, bytes);
  callIntrinsic(b, name, (MlirType){NULL}, VALUES(to, from, size));
}

static void awaitCopies(Builder *b) {
  callIntrinsic(b, "llvm.nvvm.cp.async.wait.all", (MlirType){NULL}, NO_VALUES);
}

static void update(Builder *b, Atomic atomic, MlirValue pointer, MlirValue value) {
  updateAt(b, atomic, pointer, value, "device");
}

const Instructions nvidiaInstructions = {
    .target = target,
    .describeKernel = describeKernel,
    .multiply = multiply,
    .barrier = barrier,
    .exchange = exchange,
    .firstLane = firstLane,
    .anyLane = anyLane,
    .exp2 = hardwareExp2,
    .log2 = hardwareLog2,
    .truncateToF16 = truncateToF16,
    .pickBytes = pickBytes,
    .widenFp8 = widenFp8,
    .fence = leaveToAssembler,
    .pinLoads = leaveToAssembler,
    .update = update,
    .readTransposed = readTransposed,
    .copyToLds = copyToLds,
    .awaitCopies = awaitCopies,
    .startProduct = startWgmma,
    .awaitProduct = awaitWgmma,
    .publishLds = publishToWgmma,
};
