// The constants of the cycle model. Machine.c gives their sources.
#ifndef ATTN_SIM_MODEL_MACHINE_H
#define ATTN_SIM_MODEL_MACHINE_H

#include "Sim/Instruction.h"

/// A unit is what a workgroup runs on: a CDNA compute unit, or an RDNA workgroup processor, which
/// is two compute units. Either has two pairs of SIMDs.
enum { SIMDS = 4, SIMD_PAIRS = 2, MAX_SIMD_WAVES = 16 };

/// The lanes whose accesses LDS serves in one cycle, and one more for each further word that they
/// want from one bank. `read2` and `write2` are two accesses.
typedef struct LaneGroups {
  int banks;
  uint64_t lanes[8]; ///< Ends at the first 0.
} LaneGroups;

typedef struct LdsRules {
  LaneGroups reads[3], writes[3]; ///< For up to 4, for 8, and for up to 16 bytes a lane.
  int bytesIn, bytesOut;          ///< In a cycle, between LDS and a pair of SIMDs.
} LdsRules;

/// The time model's constants that are fitted to published figures. All 0 where there are none.
typedef struct Fit {
  double coreEnergyScale;
  int atomicByteEnergy; ///< In picojoules.
  int atomicGigabytesPerSecond;
} Fit;

/// Times are in cycles.
typedef struct Machine {
  const char *chip, *product;
  int units, chiplets;
  int megahertz, gigabytesPerSecond;
  int l2Mebibytes, l3Mebibytes; ///< Each chiplet has an L2 cache, and all share the L3.
  int watts;                    ///< 0 if no power limit is modelled.
  Fit fit;

  int simdWaves, simdVgprs, vgprGranule;
  int simdSgprs; ///< 0 if they never limit occupancy.
  int ldsBytes;

  int issueInterval; ///< A SIMD issues this often; a plain vector instruction takes as long.
  int transcendentalCycles;
  bool hasTranscendentalUnit; ///< If so, other vector instructions go on meanwhile.
  int multiplyCycles;         ///< Of 32-bit integers.
  int vectorLatency;          ///< 0 if the program's own wait states cover all but scalar results.
  int transcendentalLatency, scalarLatency;

  int matrixRates[3];      ///< Multiply-adds of a SIMD in a cycle, for 8, 16 and 32 bits.
  int matrixBlockedCycles; ///< How long a matrix instruction keeps vector ones out; 0 for all of
                           ///< it.
  bool halvesBfloatRate, packedWaitsForMatrix;

  const LdsRules *lds;
  int pipelines; ///< How many LDS arrays and vector caches a unit has.
  int ldsInFlight, lineBytes;
} Machine;

/// What is the same on all chips. CACHE_LATENCY is from LLVM's SISchedule.td; the rest are assumed.
enum {
  LDS_LATENCY = 64,
  LDS_BACKLOG = 64, ///< A wave cannot issue into a queue that is longer.
  SCALAR_LOAD_LATENCY = 100,
  CACHE_LATENCY = 320,
  MEMORY_LATENCY = 1000,
  MEMORY_BACKLOG = 256,
  CACHE_BYTES_PER_CYCLE = 64,
  CACHE_LANES_PER_CYCLE = 16,
  MAX_IN_FLIGHT = 63,
  VECTOR_TO_SCALAR_LATENCY = 12,
  WMMA_RESULT_DELAY = 4,
  TAKEN_BRANCH_CYCLES = 20,
  BARRIER_LATENCY = 16,
  SLEEP_CYCLES = 64,
  WORKGROUP_START_CYCLES = 200,
  LAUNCH_MICROSECONDS = 2,
};

const Machine *findMachine(const char *chip); ///< Null for a chip that is not modelled.

int matrixCycles(const Machine *machine, MatrixShape shape);

static inline double memoryBytesPerCycle(const Machine *machine) {
  return 1000.0 * machine->gigabytesPerSecond / machine->megahertz;
}

#endif
