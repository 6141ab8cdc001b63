#include "Transforms/Distribute/Instructions.h"

static MlirAttribute target(const Builder *b, const Chip *chip) {
  const char *flags = chip->waveSize == 32 ? ", flags = {no_wave64}" : "";
  return parseAttribute(b,
                        arenaFormat(b->arena, "#rocdl.target<chip = \"%s\"%s>", chip->name, flags));
}

static void describeKernel(const Builder *b, MlirOperation kernel, const Chip *chip,
                           const Schedule *schedule) {
  (void)chip;
  setAttribute(kernel, "rocdl.waves_per_eu", intAttribute(b, 32, schedule->wavesPerSimd));
}

/// The older intrinsics take bf16 as i16, and all take 8-bit types as integers.
static MlirValue matrixOperand(Builder *b, const MatrixOp *op, MlirValue vector) {
  bool isMfma = op->shape->family == FAMILY_MFMA;
  if (operandBytes(op->operand) == 1)
    return isMfma && vectorLength(vector) == 8 ? reinterpret(b, vector, intType(b, 64))
                                               : asWords(b, vector);
  if (op->operand == OPERAND_BF16 && !(isMfma && vectorLength(vector) == 8))
    return reinterpret(b, vector, laneVectorType(intType(b, 16), vectorLength(vector)));
  return vector;
}

static void fence(Builder *b) {
  buildOp(b, (OpSpec){.name = "rocdl.sched.barrier",
                      .attributes = ATTRIBUTES({"mask", intAttribute(b, 32, 0)})});
}

/// LLVM takes it to have effects, and to take no time.
static void assembly(Builder *b, const char *text, const char *constraints, Values operands) {
  buildOp(b, (OpSpec){.name = "llvm.inline_asm",
                      .operands = operands,
                      .attributes = ATTRIBUTES({"asm_string", stringAttribute(b, text)},
                                               {"constraints", stringAttribute(b, constraints)},
                                               {"has_side_effects", unitAttribute(b)})});
}

static void pinValue(Builder *b, MlirValue value) { assembly(b, "", "v", VALUES(value)); }

static void multiply(Builder *b, Multiplication m) {
  MlirValue columns = matrixOperand(b, m.op, m.rhs);
  MlirValue rows = matrixOperand(b, m.op, m.lhs[0]);
  Values operands = VALUES(columns, rows, m.accumulators[0]);
  if (m.op->shape->family == FAMILY_MFMA) {
    MlirValue noBroadcast = constI32(b, 0);
    Values zeros = VALUES(noBroadcast, noBroadcast, noBroadcast);
    operands = joinValues(b, operands, m.op->takesScales ? joinValues(b, zeros, zeros) : zeros);
  }
  m.accumulators[0] = build(b, m.op->name, typeOf(m.accumulators[0]), operands);
  if (m.op->shape->family == FAMILY_WMMA && m.op->operand == OPERAND_I8) {
    setAttribute(definingOp(m.accumulators[0]), "signA", mlirBoolAttrGet(b->context, true));
    setAttribute(definingOp(m.accumulators[0]), "signB", mlirBoolAttrGet(b->context, true));
  }
  // Its result needs 20 wait states, but LLVM 22 is content once it has counted 19.
  if (m.op->takesScales && m.op->shape->rows == 32) {
    fence(b);
    assembly(b, "s_nop 0", "", NO_VALUES);
  }
  // LLVM 22 sinks RDNA 3's WMMAs past the branch of a masked load, with their operands kept live.
  if (m.op->shape->groupsShareDepth)
    pinValue(b, m.accumulators[0]);
}

/// The barrier's fence implies the wait. But at the head of a loop LLVM 22 may drop an implied wait
/// before it has seen the stores that come round the back edge.
static void barrier(Builder *b) {
  buildOp(b, (OpSpec){.name = "amdgpu.memory_counter_wait",
                      .attributes = ATTRIBUTES({"ds", intAttribute(b, 32, 0)})});
  buildOp(b, (OpSpec){.name = "amdgpu.lds_barrier"});
}

static MlirValue fromLane(Builder *b, MlirValue word, MlirValue source) {
  return build(b, "rocdl.ds_bpermute", typeOf(word), VALUES(shiftLeft(b, source, 2), word));
}

static MlirValue exchange(Builder *b, const Chip *chip, MlirValue word, MlirValue lane, int mask) {
  if (chip->hasRowExchange && mask == 16) {
    MlirValue lowLanes = constI32(b, 0x76543210);
    MlirValue highLanes = constI32(b, 0xfedcba98);
    MlirAttribute no = mlirBoolAttrGet(b->context, false);
    // With `boundControl` the old value is dead, which saves a copy.
    return buildWith(b, "rocdl.permlanex16", typeOf(word), VALUES(word, word, lowLanes, highLanes),
                     ATTRIBUTES({"fi", no}, {"boundControl", mlirBoolAttrGet(b->context, true)}));
  }
  return fromLane(b, word, xorBy(b, lane, mask));
}

/// `row_newbcast`, which RDNA calls `row_share`. LLVM folds it into an addition that uses it.
static MlirValue broadcastLane(Builder *b, MlirValue word, int lane) {
  enum { FROM_FIRST_LANE = 0x150, ALL = 0xf };
  MlirValue old = build(b, "llvm.mlir.poison", typeOf(word), NO_VALUES);
  return buildWith(b, "rocdl.update.dpp", typeOf(word), VALUES(old, word),
                   ATTRIBUTES({"dppCtrl", intAttribute(b, 32, FROM_FIRST_LANE + lane)},
                              {"rowMask", intAttribute(b, 32, ALL)},
                              {"bankMask", intAttribute(b, 32, ALL)},
                              {"boundCtrl", mlirBoolAttrGet(b->context, true)}));
}

static MlirValue firstLane(Builder *b, MlirValue word) {
  return build(b, "rocdl.readfirstlane", typeOf(word), VALUES(word));
}

static MlirValue anyLane(Builder *b, const Chip *chip, MlirValue condition) {
  MlirValue lanes = build(b, "rocdl.ballot", intType(b, chip->waveSize), VALUES(condition));
  return cmpi(b, INT_NE, lanes, constZero(b, typeOf(lanes)));
}

static MlirValue hardwareExp2(Builder *b, MlirValue x) {
  return build(b, "rocdl.exp2", typeOf(x), VALUES(x));
}

static MlirValue hardwareLog2(Builder *b, MlirValue x) {
  return build(b, "rocdl.log", typeOf(x), VALUES(x));
}

static MlirValue narrowToFp8(Builder *b, const MlirValue *floats) {
  MlirValue word = build(b, "llvm.mlir.poison", intType(b, 32), NO_VALUES);
  for (int half = 0; half < 2; half++, floats += 2)
    word = buildWith(b, "rocdl.cvt.pk.fp8.f32", typeOf(word), VALUES(floats[0], floats[1], word),
                     ATTRIBUTES({"wordSel", mlirBoolAttrGet(b->context, half)}));
  return word;
}

static MlirValue truncateToF16(Builder *b, MlirValue low, MlirValue high) {
  return build(b, "rocdl.cvt.pkrtz", vectorType(mlirF16TypeGet(b->context), 2), VALUES(low, high));
}

static MlirValue widenFp8(Builder *b, const Chip *chip, MlirValue word, MlirType wanted) {
  const char *toHalves =
      mlirTypeIsAF16(wanted) ? "rocdl.cvt.scalef32.pk.f16.fp8" : "rocdl.cvt.scalef32.pk.bf16.fp8";
  MlirValue pairs[2];
  for (int half = 0; half < 2; half++) {
    MlirAttribute isHigh = mlirBoolAttrGet(b->context, half);
    if (chip->widensFp8ToHalves && bitsOf(wanted) == 16)
      pairs[half] = buildWith(b, toHalves, vectorType(wanted, 2), VALUES(word, constF32(b, 1)),
                              ATTRIBUTES({"srcLoHiSel", isHigh}));
    else
      pairs[half] = buildWith(b, "rocdl.cvt.pk.f32.fp8", vectorType(f32Type(b), 2), VALUES(word),
                              ATTRIBUTES({"wordSel", isHigh}));
  }
  return concatVectors(b, pairs, 2);
}

static MlirValue pickBytes(Builder *b, MlirValue low, MlirValue high, unsigned choice) {
  int64_t selector = 0;
  for (int byte = 0; byte < 4; byte++)
    selector |= (choice >> (4 * byte) & 7) << (8 * byte);
  return callIntrinsic(b, "llvm.amdgcn.perm", typeOf(low),
                       VALUES(high, low, constI32(b, selector)));
}

/// On CDNA the program does the waiting: up to 20 states, for an MFMA of 16 passes.
static void waitOutHazards(Builder *b, const Chip *chip) {
  enum { NOPS = 2, STATES_EACH = 10 };
  if (chip->architecture != ARCH_CDNA)
    return;
  fence(b);
  for (int i = 0; i < NOPS; i++)
    buildOp(b, (OpSpec){.name = "rocdl.s.nop",
                        .attributes = ATTRIBUTES({"count", intAttribute(b, 16, STATES_EACH - 1)})});
}

static void setPriority(Builder *b, int priority) {
  buildOp(b, (OpSpec){.name = "rocdl.s.setprio",
                      .attributes = ATTRIBUTES({"priority", intAttribute(b, 16, priority)})});
}

static void pinLoads(Builder *b) { assembly(b, "", "~{memory}", NO_VALUES); }

/// Unless it is promised the device's own memory, LLVM makes a maximum a loop of compare-and-swaps
/// on CDNA 2 and RDNA 3.
static void update(Builder *b, Atomic atomic, MlirValue pointer, MlirValue value) {
  setAttribute(updateAt(b, atomic, pointer, value, "agent"), "rocdl.no_fine_grained_memory",
               unitAttribute(b));
}

static MlirValue boundedBuffer(Builder *b, const Chip *chip, MlirValue base, MlirValue bytes) {
  enum {
    BUFFER_ADDRESS_SPACE = 8,
    VALID_FORMAT = 7 << 12 | 4 << 15,
    // RDNA's descriptors also say how to check bounds: here, the byte offset alone.
    RAW_BOUNDS = 1 << 24 | 3 << 28,
  };
  MlirValue stride = constInt(b, intType(b, 16), 0);
  MlirValue flags = constI32(b, VALID_FORMAT | (chip->architecture == ARCH_RDNA ? RAW_BOUNDS : 0));
  return build(b, "rocdl.make.buffer.rsrc", pointerType(b, BUFFER_ADDRESS_SPACE),
               VALUES(base, stride, zeroExtend(b, bytes, intType(b, 64)), flags));
}

static MlirValue loadFromBuffer(Builder *b, MlirValue buffer, MlirValue offset, int constant,
                                MlirType words) {
  MlirValue scalarOffset = constI32(b, constant);
  return build(b, "rocdl.raw.ptr.buffer.load", words,
               VALUES(buffer, offset, scalarOffset, constI32(b, 0)));
}

static MlirValue passThroughAssembly(Builder *b, MlirValue word, const char *constraints) {
  return buildWith(b, "llvm.inline_asm", typeOf(word), VALUES(word),
                   ATTRIBUTES({"asm_string", stringAttribute(b, "")},
                              {"constraints", stringAttribute(b, constraints)}));
}

static MlirValue hideFromOptimizer(Builder *b, MlirValue word) {
  return passThroughAssembly(b, word, "=v,0");
}

static MlirValue hideScalar(Builder *b, MlirValue word) {
  return passThroughAssembly(b, firstLane(b, word), "=s,0");
}

static MlirValue readTransposed(Builder *b, MlirValue address, MlirType element) {
  return build(b, "rocdl.ds.read.tr16.b64", vectorType(element, 4), VALUES(address));
}

const Instructions amdInstructions = {
    .target = target,
    .describeKernel = describeKernel,
    .multiply = multiply,
    .barrier = barrier,
    .exchange = exchange,
    .fromLane = fromLane,
    .firstLane = firstLane,
    .anyLane = anyLane,
    .exp2 = hardwareExp2,
    .log2 = hardwareLog2,
    .truncateToF16 = truncateToF16,
    .narrowToFp8 = narrowToFp8,
    .widenFp8 = widenFp8,
    .pickBytes = pickBytes,
    .fence = fence,
    .setPriority = setPriority,
    .waitOutHazards = waitOutHazards,
    .pinLoads = pinLoads,
    .pinValue = pinValue,
    .update = update,
    .boundedBuffer = boundedBuffer,
    .loadFromBuffer = loadFromBuffer,
    .hideFromOptimizer = hideFromOptimizer,
    .hideScalar = hideScalar,
    .broadcastLane = broadcastLane,
    .readTransposed = readTransposed,
};
