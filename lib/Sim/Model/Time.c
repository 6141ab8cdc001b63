// From cycles to time. docs/time-model.md gives the model's error, and
// test/e2e/test_time_model.py pins its rules. A constant that names no source is an assumption.
#include "Sim/Model/Time.h"

#include <math.h>

// Fitted, with each machine's `fit`, by `make accuracy ACCURACY_FLAGS=--fit`.
static const double powerExponent = 2.19; ///< Power grows with this power of the clock.
static const double stretch = 1.33;       ///< A chip's cycles for each that is modelled.

/// Of the peak: what ROCm/system-acceptance-docs asks of BabelStream's copy on an MI300X.
static const double reachedBandwidth = 0.79;
static const double l3Bandwidth = 2; ///< In units of memory's peak.

/// In picojoules. Those of the core are relative: a machine's `fit` scales them.
enum {
  INSTRUCTION_ENERGY = 20,
  VECTOR_ENERGY = 160,
  TRANSCENDENTAL_ENERGY = 480,
  MATRIX_CYCLE_ENERGY = 256,
  LDS_CYCLE_ENERGY = 200,
  REQUESTED_BYTE_ENERGY = 10,
  L3_BYTE_ENERGY = 20,
  MEMORY_BYTE_ENERGY = 40,
};

static double coreJoules(const Counters *counters) {
  return 1e-12 *
         (INSTRUCTION_ENERGY * instructionCount(counters) +
          VECTOR_ENERGY * counters->instructions[CLASS_VALU] +
          TRANSCENDENTAL_ENERGY * counters->instructions[CLASS_TRANSCENDENTAL] +
          MATRIX_CYCLE_ENERGY * counters->matrixCycles + LDS_CYCLE_ENERGY * counters->bankCycles +
          REQUESTED_BYTE_ENERGY * (counters->bytesRead + counters->bytesWritten));
}

static double secondsAt(double megahertz, Trace *trace, const Demand *demands, Sharing sharing,
                        const LaunchReport *launch) {
  const Machine *machine = trace->machine;
  double peakBandwidth = 1e9 * machine->gigabytesPerSecond, hertz = 1e6 * megahertz / stretch;
  double memory = launch->traffic.pastL3 / (reachedBandwidth * peakBandwidth);
  // Demands count the bytes that pass perfect caches, so those get the time of all that pass.
  if (launch->memoryBytes > 0)
    sharing.bytesPerCycle = launch->memoryBytes / (memory * hertz);
  double seconds = fmax(dispatchCycles(trace, demands, sharing) / hertz, memory);
  seconds = fmax(seconds, launch->traffic.pastL2 / (l3Bandwidth * peakBandwidth));
  if (machine->fit.atomicGigabytesPerSecond)
    seconds =
        fmax(seconds, launch->counters.atomicBytes / 1e9 / machine->fit.atomicGigabytesPerSecond);
  return seconds + 1e-6 * LAUNCH_MICROSECONDS;
}

void timeLaunch(Trace *trace, const Demand *demands, Sharing sharing, LaunchReport *launch) {
  const Machine *machine = trace->machine;
  launch->megahertz = machine->megahertz;
  launch->seconds = secondsAt(launch->megahertz, trace, demands, sharing, launch);
  if (!machine->watts)
    return;
  launch->joules =
      (Joules){.core = machine->fit.coreEnergyScale * coreJoules(&launch->counters),
               .memory = 1e-12 * (L3_BYTE_ENERGY * launch->traffic.pastL2 +
                                  MEMORY_BYTE_ENERGY * launch->traffic.pastL3),
               .atomics = 1e-12 * machine->fit.atomicByteEnergy * launch->counters.atomicBytes};
  double watts =
      (launch->joules.core + launch->joules.memory + launch->joules.atomics) / launch->seconds;
  if (watts <= machine->watts)
    return;
  launch->megahertz *= pow(machine->watts / watts, 1 / powerExponent);
  launch->seconds = secondsAt(launch->megahertz, trace, demands, sharing, launch);
}
