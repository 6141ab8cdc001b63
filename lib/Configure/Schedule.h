// How a workgroup shares a kernel's products: the instruction, the waves, the slices and the
// depths.
#ifndef ATTN_CONFIGURE_SCHEDULE_H
#define ATTN_CONFIGURE_SCHEDULE_H

#include "Configure/KernelShape.h"
#include "Options/Options.h"
#include "Support/Numbers.h"

enum { MAX_THREADS = 1 << THREAD_BITS };
enum { GROUP_WAVES = SIMDS }; ///< That issue a `wgmma` together.

typedef struct ProductSchedule {
  bool isChained; ///< The waves that share the columns, and the depth, change places.
  /// The right operand passes through LDS in this many slices of its columns. A *step* multiplies
  /// one slice.
  int slices;
  int prefetch; ///< A slice is loaded into registers this many steps before it is written to LDS.
} ProductSchedule;

typedef struct Schedule {
  const MatrixOp *op; ///< Null for a kernel with no product.
  int rowWaves, columnWaves, depthWaves;
  int productCount;
  ProductSchedule products[MAX_PRODUCTS];
  /// With 1, a slice is written in the step before it is read, and each step has a barrier. With 2,
  /// it is written an iteration ahead, to the other of two buffers, and an iteration has one
  /// barrier.
  int ldsBuffers;
  Overlap overlap;
  /// The second half of the waves runs one phase behind, so that on each SIMD one wave multiplies
  /// while the other does the arithmetic between the products.
  bool isPingPong;
  /// Ping-pong with one barrier an iteration: half of the waves meet it before that arithmetic, and
  /// half after. Asynchronous copies then have a whole iteration to arrive.
  bool isStaggered;
  /// If not 0, one more group of waves, the *producer*, loads the operands and writes them to LDS.
  /// It keeps so many registers a lane, and gives the rest to the others, the *consumers*.
  int producerRegisters;
  bool runsInOrder;       ///< The workgroups do, even where the last ones have the most work.
  int readRegisters;      ///< Those that reads of right operands fill ahead of their instructions.
  int exchangeRegisters;  ///< What a lane passes through LDS at a time to reduce across waves.
  int wavesPerSimd;       ///< The occupancy that the register allocator is asked to keep.
  bool spills;            ///< By the estimate.
  double cycles;          ///< A rough cost for one iteration, which only ranks schedules.
  double aloneCycles;     ///< The same, for a workgroup that has its unit to itself.
  int residentWorkgroups; ///< On a unit.
  const MatrixOp *integerOp; ///< For its products of i8, if it has any.
} Schedule;

static inline int waveCount(const Schedule *s) {
  return s->rowWaves * s->columnWaves * s->depthWaves;
}

static inline int producerWaves(const Schedule *s) {
  return s->producerRegisters ? GROUP_WAVES : 0;
}

/// Those that write the streams to LDS.
static inline int stagingWaves(const Schedule *s) {
  return s->producerRegisters ? GROUP_WAVES : waveCount(s);
}

static inline int residentWorkgroupsOf(const Schedule *s) {
  return (int)maxOf(s->wavesPerSimd * SIMDS / (waveCount(s) + producerWaves(s)), 1);
}

static inline int columnWavesOf(const Schedule *s, int product) {
  return s->products[product].isChained ? s->depthWaves : s->columnWaves;
}

static inline int depthWavesOf(const Schedule *s, int product) {
  return s->products[product].isChained ? s->columnWaves : s->depthWaves;
}

int stepCount(const Schedule *schedule);

/// Four waves issue such an instruction together, and it reads its operands from LDS itself.
static inline bool usesWarpgroups(const Schedule *s) {
  return s->op && s->op->shape->family == FAMILY_WGMMA;
}

/// Groups that share a chained product's columns need all of the earlier results. With no exchange
/// each computes those whole.
static inline bool repeatsFirstPhase(const Schedule *s) {
  return usesWarpgroups(s) && (s->exchangeRegisters == 0 || s->depthWaves == 1);
}

/// Whether arithmetic runs beside the first product after those that it needs. With two products
/// there is no such choice, and where matrix instructions block all else no gain.
static inline bool computesEarly(const Chip *chip, const KernelShape *shape, const Schedule *s) {
  return chip->architecture == ARCH_CDNA && s->overlap == OVERLAP_VALUES &&
         shape->productCount > 2 && firstPhaseCount(shape) > 0;
}

/// The cheapest schedule that divides the products, fits the chip and obeys the options.
bool planSchedule(const Chip *chip, const KernelShape *shape, const Options *options,
                  Schedule *schedule, AttnError *error);
/// Whether a schedule from the IR, which anyone may have edited, can run these products.
bool checkSchedule(const Chip *chip, const KernelShape *shape, const Schedule *schedule,
                   AttnError *error);

#endif
