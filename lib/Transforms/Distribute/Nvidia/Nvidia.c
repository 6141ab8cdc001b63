#include "Transforms/Distribute/Instructions.h"

#include "Configure/Producer.h"
#include "Transforms/Distribute/Nvidia/Wgmma.h"

#include "mlir-c/Dialect/LLVM.h"

enum { MMA_OPERANDS = 10 };

static MlirAttribute target(const Builder *b, const Chip *chip) {
  return parseAttribute(b, arenaFormat(b->arena, "#nvvm.target<chip = \"%s\">", chip->name));
}

static void describeKernel(const Builder *b, MlirOperation kernel, const Chip *chip,
                           const Schedule *schedule) {
  int workgroups = schedule->op ? residentWorkgroupsOf(schedule) : schedule->wavesPerSimd;
  setAttribute(kernel, "nvvm.minctasm", intAttribute(b, 32, workgroups));
  if (schedule->producerRegisters)
    setAttribute(kernel, "nvvm.maxnreg", intAttribute(b, 32, launchRegisters(chip, schedule)));
}

static MlirValue assemble(Builder *b, const char *text, const char *constraints, MlirType type,
                          Values operands) {
  return buildWith(b, "llvm.inline_asm", type, operands,
                   ATTRIBUTES({"asm_string", stringAttribute(b, text)},
                              {"constraints", stringAttribute(b, constraints)}));
}

/// As a side effect, so that it stays in its loop too.
static MlirValue hideFromOptimizer(Builder *b, MlirValue word) {
  word = assemble(b, "", "=r,0", typeOf(word), VALUES(word));
  setAttribute(definingOp(word), "has_side_effects", unitAttribute(b));
  return word;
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

/// `operands` are four registers of the left operand, two of the right one, and four sums.
static MlirValue multiplyRegisters(Builder *b, const MlirValue *operands, const char *type,
                                   int depth) {
  MlirAttribute ptxType = parseAttribute(b, arenaFormat(b->arena, "#nvvm.mma_type<%s>", type));
  const char *shape = arenaFormat(b->arena, "#nvvm.shape<m = 16, n = 8, k = %d>", depth);
  MlirValue fields =
      buildWith(b, "nvvm.mma.sync", structOf(b, f32Type(b), 4), (Values){operands, MMA_OPERANDS},
                ATTRIBUTES({"shape", parseAttribute(b, shape)},
                           {"layoutA", parseAttribute(b, "#nvvm.mma_layout<row>")},
                           {"layoutB", parseAttribute(b, "#nvvm.mma_layout<col>")},
                           {"multiplicandAPtxType", ptxType}, {"multiplicandBPtxType", ptxType},
                           {"operandSegmentSizes", I32_ARRAY(b, 4, 2, 4)}));
  return fieldsAsVector(b, fields, f32Type(b));
}

static MlirValue multiplyHalves(Builder *b, Multiplication m) {
  MlirValue operands[MMA_OPERANDS];
  for (int i = 0; i < 4; i++)
    operands[i] = pairOf(b, m.op, m.lhs[i % 2], i / 2);
  for (int i = 0; i < 2; i++)
    operands[4 + i] = pairOf(b, m.op, m.rhs, i);
  for (int i = 0; i < 4; i++)
    operands[6 + i] = extractElement(b, m.accumulators[i / 2], i % 2);
  return multiplyRegisters(b, operands, m.op->operand == OPERAND_F16 ? "f16" : "bf16", m.op->depth);
}

/// An element's nearest finite TF32, or the rest of it. An infinity or a NaN is thus in the rest
/// alone, and never meets the other operand's rest, which may have either sign.
static MlirValue partOf(Builder *b, MlirValue vector, int index, bool isRest) {
  MlirValue x = extractElement(b, vector, index);
  MlirValue finite =
      assemble(b, "min.xorsign.abs.f32 $0, $1, 0f7F7FE000;", "=f,f", typeOf(x), VALUES(x));
  MlirValue nearest = callIntrinsic(b, "llvm.nvvm.f2tf32.rn", intType(b, 32), VALUES(finite));
  return isRest ? bitcast(b, subf(b, x, bitcast(b, nearest, typeOf(x))), intType(b, 32)) : nearest;
}

/// The product of the two rests is below f32's last place. The instruction rounds towards zero, so
/// it gets the small terms first, and not the sum so far.
static MlirValue multiplyInParts(Builder *b, Multiplication m) {
  enum { DEPTH = 8, TERMS = 3 };
  MlirValue sums = constZero(b, vectorType(f32Type(b), 4));
  for (int term = 0; term < TERMS; term++) {
    for (int first = 0; first < vectorLength(m.rhs); first += 2) {
      MlirValue operands[MMA_OPERANDS];
      for (int i = 0; i < 4; i++)
        operands[i] = partOf(b, m.lhs[i % 2], first + i / 2, term == 0);
      for (int i = 0; i < 2; i++)
        operands[4 + i] = partOf(b, m.rhs, first + i, term == 1);
      for (int i = 0; i < 4; i++)
        operands[6 + i] = extractElement(b, sums, i);
      sums = multiplyRegisters(b, operands, "tf32", DEPTH);
    }
  }
  return addf(b, concatVectors(b, m.accumulators, 2), sums);
}

static void multiply(Builder *b, Multiplication m) {
  MlirValue sums = m.op->splitsOperands ? multiplyInParts(b, m) : multiplyHalves(b, m);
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

static void barrierOfFirst(Builder *b, int threads) {
  MlirValue number = constI32(b, 1);
  callIntrinsic(b, "llvm.nvvm.barrier.cta.sync.aligned.count", (MlirType){NULL},
                VALUES(number, constI32(b, threads)));
}

static void setRegisters(Builder *b, int count, bool isFewer) {
  callIntrinsic(
      b, arenaFormat(b->arena, "llvm.nvvm.setmaxnreg.%s.sync.aligned.u32", isFewer ? "dec" : "inc"),
      (MlirType){NULL}, VALUES(constI32(b, count)));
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

/// In one statement ptxas joins the two pairs for nothing.
static MlirValue narrowToFp8(Builder *b, const MlirValue *floats) {
  return assemble(b,
                  "{\n\t.reg .b16 low, high;\n\tcvt.rn.satfinite.e4m3x2.f32 low, $2, $1;\n\t"
                  "cvt.rn.satfinite.e4m3x2.f32 high, $4, $3;\n\tmov.b32 $0, {low, high};\n\t}",
                  "=r,f,f,f,f", intType(b, 32), (Values){floats, 4});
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
    .narrowToFp8 = narrowToFp8,
    .hideFromOptimizer = hideFromOptimizer,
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
    .barrierOfFirst = barrierOfFirst,
    .setRegisters = setRegisters,
};
