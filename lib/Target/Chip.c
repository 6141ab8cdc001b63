#include "Target/Chip.h"

#include "Support/Error.h"
#include "Support/Numbers.h"
#include "mlir-c/BuiltinTypes.h"

#include <string.h>

static const MatrixShape mfma32 = {FAMILY_MFMA, 32, 32, 0x1f, "rrgrr", false};
static const MatrixShape mfma16 = {FAMILY_MFMA, 16, 16, 0x0f, "rrgg", false};
static const MatrixShape wmmaRdna3 = {FAMILY_WMMA, 16, 16, 0x0f, "grrr", true};
static const MatrixShape wmmaRdna4 = {FAMILY_WMMA, 16, 16, 0x0f, "rrrg", false};
static const MatrixShape mma = {FAMILY_MMA, 16, 8, 0x1c, "rgg", false};
/// One wave's share of eight of the instruction's columns.
static const MatrixShape wgmma = {FAMILY_WGMMA, 16, 8, 0x1c, "rgg", false};
/// Not an instruction: scalar FMAs, laid out like one, for f32 where no instruction takes it.
static const MatrixShape fmas = {FAMILY_FMA, 16, 16, 0x0f, "rrrg", true};

static const MatrixOp cdna1Ops[] = {
    {"rocdl.mfma.f32.32x32x8f16", OPERAND_F16, &mfma32, 8, .cycles = 64},
    {"rocdl.mfma.f32.16x16x16f16", OPERAND_F16, &mfma16, 16, .cycles = 32},
    {"rocdl.mfma.f32.32x32x4bf16", OPERAND_BF16, &mfma32, 4, .cycles = 64},
    {"rocdl.mfma.f32.16x16x8bf16", OPERAND_BF16, &mfma16, 8, .cycles = 32},
    {"rocdl.mfma.f32.32x32x2f32", OPERAND_F32, &mfma32, 2, .cycles = 64},
    {"rocdl.mfma.f32.16x16x4f32", OPERAND_F32, &mfma16, 4, .cycles = 32},
    {0},
};

static const MatrixOp cdna2Ops[] = {
    {"rocdl.mfma.f32.32x32x8f16", OPERAND_F16, &mfma32, 8, .cycles = 64},
    {"rocdl.mfma.f32.16x16x16f16", OPERAND_F16, &mfma16, 16, .cycles = 32},
    {"rocdl.mfma.f32.32x32x8bf16.1k", OPERAND_BF16, &mfma32, 8, .cycles = 64},
    {"rocdl.mfma.f32.16x16x16bf16.1k", OPERAND_BF16, &mfma16, 16, .cycles = 32},
    {"rocdl.mfma.f32.32x32x2f32", OPERAND_F32, &mfma32, 2, .cycles = 64},
    {"rocdl.mfma.f32.16x16x4f32", OPERAND_F32, &mfma16, 4, .cycles = 32},
    {0},
};

static const MatrixOp cdna3Ops[] = {
    {"rocdl.mfma.f32.32x32x8f16", OPERAND_F16, &mfma32, 8, .cycles = 32},
    {"rocdl.mfma.f32.16x16x16f16", OPERAND_F16, &mfma16, 16, .cycles = 16},
    {"rocdl.mfma.f32.32x32x8bf16.1k", OPERAND_BF16, &mfma32, 8, .cycles = 32},
    {"rocdl.mfma.f32.16x16x16bf16.1k", OPERAND_BF16, &mfma16, 16, .cycles = 16},
    {"rocdl.mfma.f32.32x32x2f32", OPERAND_F32, &mfma32, 2, .cycles = 64},
    {"rocdl.mfma.f32.16x16x4f32", OPERAND_F32, &mfma16, 4, .cycles = 32},
    {"rocdl.mfma.f32.32x32x16.fp8.fp8", OPERAND_FP8_FNUZ, &mfma32, 16, .cycles = 32},
    {"rocdl.mfma.f32.16x16x32.fp8.fp8", OPERAND_FP8_FNUZ, &mfma16, 32, .cycles = 16},
    {"rocdl.mfma.i32.32x32x16.i8", OPERAND_I8, &mfma32, 16, .cycles = 32},
    {"rocdl.mfma.i32.16x16x32.i8", OPERAND_I8, &mfma16, 32, .cycles = 16},
    {0},
};

static const MatrixOp cdna4Ops[] = {
    {"rocdl.mfma.f32.32x32x16.f16", OPERAND_F16, &mfma32, 16, .cycles = 32},
    {"rocdl.mfma.f32.16x16x32.f16", OPERAND_F16, &mfma16, 32, .cycles = 16},
    {"rocdl.mfma.f32.16x16x16f16", OPERAND_F16, &mfma16, 16, .cycles = 16},
    {"rocdl.mfma.f32.32x32x16.bf16", OPERAND_BF16, &mfma32, 16, .cycles = 32},
    {"rocdl.mfma.f32.16x16x32.bf16", OPERAND_BF16, &mfma16, 32, .cycles = 16},
    {"rocdl.mfma.f32.16x16x16bf16.1k", OPERAND_BF16, &mfma16, 16, .cycles = 16},
    {"rocdl.mfma.f32.32x32x2f32", OPERAND_F32, &mfma32, 2, .cycles = 64},
    {"rocdl.mfma.f32.16x16x4f32", OPERAND_F32, &mfma16, 4, .cycles = 32},
    {"rocdl.mfma.f32.32x32x16.fp8.fp8", OPERAND_FP8, &mfma32, 16, .cycles = 32},
    {"rocdl.mfma.f32.16x16x32.fp8.fp8", OPERAND_FP8, &mfma16, 32, .cycles = 16},
    {"rocdl.mfma.scale.f32.32x32x64.f8f6f4", OPERAND_FP8, &mfma32, 64, .cycles = 64,
     .takesScales = true},
    {"rocdl.mfma.scale.f32.16x16x128.f8f6f4", OPERAND_FP8, &mfma16, 128, .cycles = 32,
     .takesScales = true},
    {"rocdl.mfma.i32.32x32x32.i8", OPERAND_I8, &mfma32, 32, .cycles = 32},
    {"rocdl.mfma.i32.16x16x64.i8", OPERAND_I8, &mfma16, 64, .cycles = 16},
    {0},
};

static const MatrixOp rdna3Ops[] = {
    {"rocdl.wmma.f32.16x16x16.f16", OPERAND_F16, &wmmaRdna3, 16, .cycles = 32},
    {"rocdl.wmma.f32.16x16x16.bf16", OPERAND_BF16, &wmmaRdna3, 16, .cycles = 32},
    {"rocdl.wmma.i32.16x16x16.iu8", OPERAND_I8, &wmmaRdna3, 16, .cycles = 32},
    {"math.fma", OPERAND_F32, &fmas, 4, .cycles = 32},
    {0},
};

static const MatrixOp rdna4Ops[] = {
    {"rocdl.wmma.f32.16x16x16.f16", OPERAND_F16, &wmmaRdna4, 16, .cycles = 16},
    {"rocdl.wmma.f32.16x16x16.bf16", OPERAND_BF16, &wmmaRdna4, 16, .cycles = 16},
    {"rocdl.wmma.f32.16x16x16.fp8_fp8", OPERAND_FP8, &wmmaRdna4, 16, .cycles = 8},
    {"rocdl.wmma.i32.16x16x16.iu8", OPERAND_I8, &wmmaRdna4, 16, .cycles = 8},
    {"math.fma", OPERAND_F32, &fmas, 4, .cycles = 32},
    {0},
};

static const MatrixOp tensorCoreOps[] = {
    {"nvvm.mma.sync", OPERAND_F16, &mma, 16, .cycles = 4},
    {"nvvm.mma.sync", OPERAND_BF16, &mma, 16, .cycles = 4},
    {"math.fma", OPERAND_F32, &fmas, 4, .cycles = 32},
    {0},
};

static const MatrixOp hopperOps[] = {
    {"nvvm.mma.sync", OPERAND_F16, &mma, 16, .cycles = 4},
    {"nvvm.mma.sync", OPERAND_BF16, &mma, 16, .cycles = 4},
    {"wgmma.mma_async", OPERAND_F16, &wgmma, 16, .cycles = 4},
    {"wgmma.mma_async", OPERAND_BF16, &wgmma, 16, .cycles = 4},
    {"wgmma.mma_async.e4m3", OPERAND_FP8, &wgmma, 32, .cycles = 4, .hasNarrowSums = true},
    {"nvvm.mma.sync", OPERAND_F32, &mma, 16, .cycles = 32, .splitsOperands = true},
    {"math.fma", OPERAND_F32, &fmas, 4, .cycles = 32},
    {0},
};

#define CDNA                                                                                       \
  .vendor = VENDOR_AMD, .architecture = ARCH_CDNA, .hasTargetFeatures = true, .waveSize = 64,      \
  .ldsArrays = 1, .hasCountedBarriers = true, .simdRegisters = 512, .waveRegisters = 512,          \
  .ldsWriteBanks = 32, .hasBufferLoads = true, .hasUnalignedAccess = true,                         \
  .overlapsMatrixAndVector = true, .hasScalarLoads = true, .hasPackedShifts = true,                \
  .hasScalarBases = true, .hasCycleModel = true, .memoryLatency = 1100

// A unit is a workgroup processor.
#define RDNA                                                                                       \
  .vendor = VENDOR_AMD, .architecture = ARCH_RDNA, .waveSize = 32, .ldsArrays = 2,                 \
  .hasCountedBarriers = true, .chiplets = 1, .waveRegisters = 256, .ldsBytes = KIB(64),            \
  .unitLdsBytes = KIB(128), .ldsReadBanks = 32, .ldsWriteBanks = 32, .hasBufferLoads = true,       \
  .hasUnalignedAccess = true, .hasRowExchange = true, .hasDualIssue = true,                        \
  .broadcastsLanes = true, .tileRows = 128, .tileKeys = 64, .hasScalarLoads = true,                \
  .hasPackedShifts = true, .hasScalarBases = true, .hasCycleModel = true, .memoryLatency = 1100
#define RDNA3 RDNA, .matrixOps = rdna3Ops
#define RDNA4 RDNA, .matrixOps = rdna4Ops, .fp8 = OPERAND_FP8, .simdRegisters = 1536

// A unit is a streaming multiprocessor. Static shared memory ends at 48 KiB, except on sm_90.
#define NVIDIA                                                                                     \
  .vendor = VENDOR_NVIDIA, .architecture = ARCH_NVIDIA, .ldsArrays = 1, .waveSize = 32,            \
  .chiplets = 1, .simdRegisters = 512, .waveRegisters = 255, .ldsReadBanks = 32,                   \
  .ldsWriteBanks = 32, .transposingRead = {"a01bc", 8, 8}, .roundsPairs = true,                    \
  .hasAsyncCopies = true, .truncatesSums = true, .mayExceedRegisters = true,                       \
  .overlapsMatrixAndVector = true, .memoryLatency = 4200, .reservedLdsBytes = KIB(1)
// sm_80's instructions, which every later chip runs.
#define AMPERE                                                                                     \
  NVIDIA, .matrixOps = tensorCoreOps, .ldsBytes = KIB(48), .tileRows = 128, .tileKeys = 64

// clang-format off
const Chip chips[] = {
    {.name = "gfx908", CDNA, .units = 120, .chiplets = 1, .matrixOps = cdna1Ops,
     .memoryBytesPerCycle = 818,
     .ldsBytes = KIB(64), .unitLdsBytes = KIB(64), .ldsReadBanks = 32, .wideReadLanes = {1, 2, 20},
     .tileRows = 64, .tileKeys = 64}, // Taller tiles overflow the VGPRs' half of the registers.
    {.name = "gfx90a", CDNA, .units = 104, .chiplets = 1, .matrixOps = cdna2Ops,
     .memoryBytesPerCycle = 941,
     .flushesHalfSubnormals = true, .broadcastsLanes = true,
     .ldsBytes = KIB(64), .unitLdsBytes = KIB(64), .ldsReadBanks = 32, .wideReadLanes = {1, 2, 20},
     .tileRows = 256, .tileKeys = 64},
    {.name = "gfx942", CDNA, .units = 304, .chiplets = 8, .matrixOps = cdna3Ops,
     .memoryBytesPerCycle = 2524,
     .ldsBytes = KIB(64), .unitLdsBytes = KIB(64), .ldsReadBanks = 32, .wideReadLanes = {1, 2, 20},
     .fp8 = OPERAND_FP8_FNUZ, .broadcastsLanes = true,
     .tileRows = 256, .tileKeys = 64},
    {.name = "gfx950", CDNA, .units = 256, .chiplets = 8, .matrixOps = cdna4Ops,
     .memoryBytesPerCycle = 3333,
     .ldsBytes = KIB(160), .unitLdsBytes = KIB(160), .ldsReadBanks = 64,
     .wideReadLanes = {1, 2, 12, 20}, .transposingRead = {"23ab45", 4, 4},
     .fp8 = OPERAND_FP8, .roundsPairs = true, .widensFp8ToHalves = true, .broadcastsLanes = true,
     .tileRows = 256, .tileKeys = 64},
    {.name = "gfx1100", RDNA3, .units = 48, .simdRegisters = 1536, .memoryBytesPerCycle = 384},
    {.name = "gfx1101", RDNA3, .units = 30, .simdRegisters = 1536, .memoryBytesPerCycle = 257},
    {.name = "gfx1102", RDNA3, .units = 16, .simdRegisters = 1024, .memoryBytesPerCycle = 108},
    {.name = "gfx1103", RDNA3, .units = 6, .simdRegisters = 1024, .memoryBytesPerCycle = 44},
    {.name = "gfx1150", RDNA3, .units = 8, .simdRegisters = 1024, .memoryBytesPerCycle = 44},
    {.name = "gfx1151", RDNA3, .units = 20, .simdRegisters = 1536, .memoryBytesPerCycle = 88},
    {.name = "gfx11-generic", .oldestMember = "gfx1100", RDNA3, .units = 48, .simdRegisters = 1024,
     .memoryBytesPerCycle = 384},
    {.name = "gfx1200", RDNA4, .units = 16, .memoryBytesPerCycle = 102},
    {.name = "gfx1201", RDNA4, .units = 32, .memoryBytesPerCycle = 215},
    {.name = "gfx12-generic", .oldestMember = "gfx1200", RDNA4, .units = 32,
     .memoryBytesPerCycle = 215},
    {.name = "sm_80", AMPERE, .units = 108, .unitLdsBytes = KIB(160), .memoryBytesPerCycle = 1446},
    {.name = "sm_86", AMPERE, .units = 84, .unitLdsBytes = KIB(100), .memoryBytesPerCycle = 542},
    {.name = "sm_89", AMPERE, .units = 142, .unitLdsBytes = KIB(100), .memoryBytesPerCycle = 383},
    {.name = "sm_90", NVIDIA, .units = 132, .matrixOps = hopperOps, .fp8 = OPERAND_FP8,
     .memoryBytesPerCycle = 1692,
     .ldsBytes = KIB(227), .unitLdsBytes = KIB(228),
     .tileRows = 128, .tileKeys = 128},
    {.name = "sm_100", AMPERE, .units = 148, .unitLdsBytes = KIB(228), .memoryBytesPerCycle = 4071},
    {.name = "sm_120", AMPERE, .units = 188, .unitLdsBytes = KIB(100), .memoryBytesPerCycle = 685},
};
// clang-format on

const int chipCount = COUNT_OF(chips);

static bool checkFeatures(const Chip *chip, const char *targetId, AttnError *error) {
  static const char *const features[] = {":sramecc", ":xnack"};
  const char *rest = targetId + strlen(chip->name);
  bool isNamed[COUNT_OF(features)] = {false};
  for (int i = 0; chip->hasTargetFeatures && i < COUNT_OF(features); i++) {
    size_t length = strlen(features[i]);
    if (!isNamed[i] && strncmp(rest, features[i], length) == 0 &&
        (rest[length] == '+' || rest[length] == '-')) {
      isNamed[i] = true;
      rest += length + 1;
      i = -1; // They may come in either order.
    }
  }
  return !*rest ||
         fail(error, "the target ID '%s' ends in '%s', but %s takes %s", targetId, rest, chip->name,
              chip->hasTargetFeatures ? "only :sramecc and :xnack, each once and with + or -"
                                      : "no features");
}

const Chip *findChip(const char *targetId, AttnError *error) {
  size_t length = strcspn(targetId, ":");
  for (int i = 0; i < chipCount; i++)
    if (strlen(chips[i].name) == length && strncmp(chips[i].name, targetId, length) == 0)
      return checkFeatures(&chips[i], targetId, error) ? &chips[i] : NULL;
  if (!error)
    return NULL;
  if (strncmp(targetId, "gfx9-4-generic", strlen("gfx9-4-generic")) == 0) {
    fail(error,
         "gfx9-4-generic is refused, because LLVM's code for it lacks a wait state that gfx950 "
         "needs after each MFMA: compile for gfx942 and for gfx950");
    return NULL;
  }
  if (*targetId)
    fail(error, "unknown chip '%s'; the known chips are %s", targetId, chips[0].name);
  else
    fail(error, "no chip was given; the known chips are %s", chips[0].name);
  for (int i = 1; i < chipCount; i++)
    fail(error, "%s, %s", error->message, chips[i].name);
  return NULL;
}

Operand operandOfType(MlirType element) {
  if (mlirTypeIsAF16(element))
    return OPERAND_F16;
  if (mlirTypeIsABF16(element))
    return OPERAND_BF16;
  if (mlirTypeIsAF32(element))
    return OPERAND_F32;
  if (mlirTypeIsAFloat8E4M3FN(element))
    return OPERAND_FP8;
  return mlirTypeIsAFloat8E4M3FNUZ(element) ? OPERAND_FP8_FNUZ : OPERAND_NONE;
}

int operandBytes(Operand operand) {
  if (operand == OPERAND_F32)
    return 4;
  return operand == OPERAND_F16 || operand == OPERAND_BF16 ? 2 : 1;
}

bool multiplies(const Chip *chip, Operand operand) {
  for (const MatrixOp *op = chip->matrixOps; op->name; op++)
    if (op->operand == operand && !op->hasNarrowSums)
      return true;
  return false;
}

const MatrixOp *findMatrixOp(const Chip *chip, Operand operand, const MatrixShape *shape) {
  for (const MatrixOp *op = chip->matrixOps; op->name; op++)
    if (op->operand == operand && op->shape == shape)
      return op;
  return NULL;
}

bool readsTransposed(const Chip *chip, Operand operand) {
  return chip->transposingRead.length > 0 && operandBytes(operand) == 2;
}

LaneGroup ldsLaneGroup(const Chip *chip, int bytes, bool isWrite) {
  LaneGroup phase = {.banks = isWrite || bytes < 8 ? chip->ldsWriteBanks : chip->ldsReadBanks};
  if (!isWrite && bytes == 16 && chip->wideReadLanes[0]) {
    memcpy(phase.lanes, chip->wideReadLanes, sizeof chip->wideReadLanes);
    return phase;
  }
  int lanes = phase.banks * 4 / (int)maxOf(bytes, 4);
  for (int bit = 0; bit < COUNT_OF(phase.lanes) && 1 << bit < lanes; bit++)
    phase.lanes[bit] = 1 << bit;
  return phase;
}
