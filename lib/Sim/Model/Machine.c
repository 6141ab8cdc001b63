// The sources of the constants. Whatever is not listed is an assumption, but for `fit` (Time.c).
// test/e2e/test_cycle_model.py pins them with microkernels.
//
// AMD's GPU specifications, in the ROCm documentation:
//   all caches' sizes; the units and VGPRs of gfx908 and RDNA; RDNA's LDS size.
// AMD Instinct MI250 microarchitecture, in the ROCm documentation:
//   gfx90a's units, clock and bandwidth.
// Pipeline descriptions, in the ROCm Compute Profiler documentation:
//   from gfx90a to gfx950, `issueInterval` and `pipelines`; on gfx90a and gfx942, a SIMD's waves
//   and registers, and LDS's `bytesIn` and `bytesOut`.
// docs/amdgpu_kernel_optimization_guide.md in nod-ai/shark-ai, by AMD's IREE team, which is no
// reference manual:
//   CDNA's LDS sizes; the units, chiplets and `lineBytes` of gfx942 and gfx950; gfx950's bandwidth
//   (it rounds gfx942's to 5200), waves, registers and `bytesOut`; the lane groups of gfx942, and
//   of gfx950's reads, but for accesses of 12 bytes and transposing reads.
// matrix_calculator.py in ROCm/amd_matrix_instruction_calculator:
//   the 16-bit matrix rate and `matrixBlockedCycles` of gfx90a and gfx1100.
// LLVM's llvm/lib/Target/AMDGPU/SISchedule.td:
//   the 16-bit and fp8 matrix rates of gfx942 and gfx950; the f32 MFMA's rate (that nothing
//   overlaps it is assumed); CDNA's `multiplyCycles`; `transcendentalCycles` of gfx90a and gfx942;
//   gfx1100's `issueInterval`, latencies and transcendental unit.
// LLVM's pull request 157968 and issue 161453:
//   `packedWaitsForMatrix`, which holds for packed f32 and dot instructions.
#include "Sim/Model/Machine.h"

#include "Support/Numbers.h"

#include <string.h>

#define LANES(first, last) ((~0ULL >> (63 - (last))) & (~0ULL << (first)))
#define BOTH_HALVES(lanes) (lanes), (lanes) << 32
#define CONSECUTIVE_32 BOTH_HALVES(LANES(0, 31))
#define CONSECUTIVE_16 BOTH_HALVES(LANES(0, 15)), BOTH_HALVES(LANES(16, 31))
#define CONSECUTIVE_8                                                                              \
  BOTH_HALVES(LANES(0, 7)), BOTH_HALVES(LANES(8, 15)), BOTH_HALVES(LANES(16, 23)),                 \
      BOTH_HALVES(LANES(24, 31))
#define CROSSED_8                                                                                  \
  BOTH_HALVES(LANES(0, 3) | LANES(20, 23)), BOTH_HALVES(LANES(4, 7) | LANES(16, 19)),              \
      BOTH_HALVES(LANES(8, 11) | LANES(28, 31)), BOTH_HALVES(LANES(12, 15) | LANES(24, 27))
#define CROSSED_16                                                                                 \
  BOTH_HALVES(LANES(0, 3) | LANES(12, 15) | LANES(20, 27)),                                        \
      BOTH_HALVES(LANES(4, 11) | LANES(16, 19) | LANES(28, 31))

#define READS_OF_32_BANKS                                                                          \
  {                                                                                                \
    {32, {CONSECUTIVE_32}}, {32, {CONSECUTIVE_16}}, {                                              \
      32, { CROSSED_8 }                                                                            \
    }                                                                                              \
  }
#define READS_OF_64_BANKS                                                                          \
  {                                                                                                \
    {64, {LANES(0, 63)}}, {64, {CONSECUTIVE_32}}, {                                                \
      64, { CROSSED_16 }                                                                           \
    }                                                                                              \
  }
#define WRITES                                                                                     \
  {                                                                                                \
    {32, {CONSECUTIVE_32}}, {32, {CONSECUTIVE_16}}, {                                              \
      32, { CONSECUTIVE_8 }                                                                        \
    }                                                                                              \
  }

static const LdsRules cdnaLds = {READS_OF_32_BANKS, WRITES, .bytesIn = 64, .bytesOut = 64};
static const LdsRules cdna4Lds = {READS_OF_64_BANKS, WRITES, .bytesIn = 64, .bytesOut = 128};
static const LdsRules rdnaLds = {READS_OF_32_BANKS, WRITES, .bytesIn = 128, .bytesOut = 128};

#define CDNA                                                                                       \
  .simdSgprs = 800, .issueInterval = 4, .multiplyCycles = 4, .scalarLatency = 4, .pipelines = 1,   \
  .ldsInFlight = 15
#define CDNA2 CDNA, .simdWaves = 8, .simdVgprs = 512, .vgprGranule = 8
#define RDNA                                                                                       \
  .chiplets = 1, .simdWaves = 16, .ldsBytes = KIB(128), .issueInterval = 1,                        \
  .transcendentalCycles = 4, .hasTranscendentalUnit = true, .multiplyCycles = 4,                   \
  .vectorLatency = 5, .transcendentalLatency = 10, .scalarLatency = 2, .lds = &rdnaLds,            \
  .pipelines = 2, .ldsInFlight = MAX_IN_FLIGHT, .lineBytes = 128
#define RDNA3 RDNA, .matrixRates = {128, 128, 128}
#define RDNA4 RDNA, .matrixRates = {512, 256, 256}
#define LARGE_FILE .simdVgprs = 1536, .vgprGranule = 24
#define SMALL_FILE .simdVgprs = 1024, .vgprGranule = 16

// clang-format off
static const Machine machines[] = {
    {"gfx908", "MI100", CDNA, .units = 120, .chiplets = 1,
     .simdWaves = 10, .simdVgprs = 256, .vgprGranule = 4,
     .megahertz = 1502, .gigabytesPerSecond = 1228, .lineBytes = 64, .l2Mebibytes = 8,
     .ldsBytes = KIB(64), .lds = &cdnaLds, .transcendentalCycles = 16,
     .matrixRates = {128, 128, 32}, .matrixBlockedCycles = 8, .halvesBfloatRate = true},
    {"gfx90a", "MI250, one die", CDNA2, .units = 104, .chiplets = 1,
     .megahertz = 1700, .gigabytesPerSecond = 1600, .lineBytes = 64, .l2Mebibytes = 8,
     .ldsBytes = KIB(64), .lds = &cdnaLds, .transcendentalCycles = 16,
     .matrixRates = {128, 128, 32}, .matrixBlockedCycles = 4},
    {"gfx942", "MI300X", CDNA2, .units = 304, .chiplets = 8,
     .megahertz = 2100, .gigabytesPerSecond = 5300, .lineBytes = 128,
     .l2Mebibytes = 4, .l3Mebibytes = 256, .watts = 750, .fit = {2.73, 819, 1293},
     .ldsBytes = KIB(64), .lds = &cdnaLds, .transcendentalCycles = 16,
     .matrixRates = {512, 256, 32}, .matrixBlockedCycles = 4, .packedWaitsForMatrix = true},
    {"gfx950", "MI355X", CDNA2, .units = 256, .chiplets = 8,
     .megahertz = 2400, .gigabytesPerSecond = 8000, .lineBytes = 128,
     .l2Mebibytes = 4, .l3Mebibytes = 256, .watts = 1400, .fit = {3.58, 161, 1293},
     .ldsBytes = KIB(160), .lds = &cdna4Lds, .transcendentalCycles = 8,
     .matrixRates = {1024, 512, 32}, .matrixBlockedCycles = 8, .packedWaitsForMatrix = true},
    {"gfx1100", "Radeon RX 7900 XTX", RDNA3, LARGE_FILE, .units = 48,
     .megahertz = 2500, .gigabytesPerSecond = 960, .l2Mebibytes = 6, .l3Mebibytes = 96},
    {"gfx1101", "Radeon RX 7800 XT", RDNA3, LARGE_FILE, .units = 30,
     .megahertz = 2430, .gigabytesPerSecond = 624, .l2Mebibytes = 4, .l3Mebibytes = 64},
    {"gfx1102", "Radeon RX 7600", RDNA3, SMALL_FILE, .units = 16,
     .megahertz = 2655, .gigabytesPerSecond = 288, .l2Mebibytes = 2, .l3Mebibytes = 32},
    {"gfx1103", "Radeon 780M", RDNA3, SMALL_FILE, .units = 6,
     .megahertz = 2700, .gigabytesPerSecond = 120, .l2Mebibytes = 2},
    {"gfx1150", "Radeon 890M", RDNA3, SMALL_FILE, .units = 8,
     .megahertz = 2900, .gigabytesPerSecond = 128, .l2Mebibytes = 2},
    {"gfx1151", "Radeon 8060S", RDNA3, LARGE_FILE, .units = 20,
     .megahertz = 2900, .gigabytesPerSecond = 256, .l2Mebibytes = 2, .l3Mebibytes = 32},
    {"gfx1200", "Radeon RX 9060 XT", RDNA4, LARGE_FILE, .units = 16,
     .megahertz = 3130, .gigabytesPerSecond = 320, .l2Mebibytes = 4, .l3Mebibytes = 32},
    {"gfx1201", "Radeon RX 9070 XT", RDNA4, LARGE_FILE, .units = 32,
     .megahertz = 2970, .gigabytesPerSecond = 640, .l2Mebibytes = 8, .l3Mebibytes = 64},
};
// clang-format on

const Machine *findMachine(const char *chip) {
  for (int i = 0; i < COUNT_OF(machines); ++i)
    if (strcmp(machines[i].chip, chip) == 0)
      return &machines[i];
  return NULL;
}

int matrixCycles(const Machine *machine, MatrixShape shape) {
  int bits = (int)maxOf(elementBits(shape.a), elementBits(shape.b));
  int cycles = shape.m * shape.n * shape.k / (machine->matrixRates[bits / 16] * (bits < 8 ? 2 : 1));
  if (shape.a == MATRIX_BF16 && machine->halvesBfloatRate)
    cycles *= 2;
  // An MFMA that a chip inherits is no faster than it was: it takes a cycle for each row at least.
  bool isMfma = machine->matrixBlockedCycles > 0;
  return isMfma ? (int)maxOf(cycles, maxOf(shape.m, 8)) : cycles;
}
