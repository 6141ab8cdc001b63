// The few things that a vendor's instructions do for the distribution, which names none itself.
#ifndef ATTN_TRANSFORMS_DISTRIBUTE_INSTRUCTIONS_H
#define ATTN_TRANSFORMS_DISTRIBUTE_INSTRUCTIONS_H

#include "Configure/Schedule.h"
#include "Transforms/Distribute/LaneVectors.h"

/// One matrix instruction. There is a left operand and an accumulator for each of a lane's rows.
typedef struct Multiplication {
  const MatrixOp *op;
  const MlirValue *lhs;
  MlirValue rhs;
  MlirValue *accumulators; ///< Updated in place.
} Multiplication;

/// An operand that the hardware reads from LDS itself, laid out as `panelSwizzle` says.
typedef struct LdsOperand {
  MlirValue base;
  const int *offsets; ///< Of each step of the depth from `base`, in bytes.
  int rowBytes, panelRows;
  bool rowsAreDepth;
} LdsOperand;

/// A whole product for two of a lane's rows.
typedef struct LdsProduct {
  const MatrixOp *op;
  int steps; ///< Of the instruction's depth.
  LdsOperand lhsInLds, rhs;
  const MlirValue *lhs;    ///< By step and row, in place of `lhsInLds`; or null.
  MlirValue *accumulators; ///< Row by row; updated in place.
  MlirValue *addends;      ///< Null, or the sums that those are then added to.
  int vectorsPerRow;
  bool startsAtZero;
} LdsProduct;

typedef struct Instructions {
  MlirAttribute (*target)(const Builder *b, const Chip *chip);
  void (*describeKernel)(const Builder *b, MlirOperation kernel, const Chip *chip,
                         const Schedule *schedule);

  void (*multiply)(Builder *b, Multiplication multiplication);
  /// Waits for the workgroup and for its LDS accesses, but not for loads from global memory.
  void (*barrier)(Builder *b);
  /// The i32 that the lane `lane ^ mask` has.
  MlirValue (*exchange)(Builder *b, const Chip *chip, MlirValue word, MlirValue lane, int mask);
  /// The i32 that the lane `source` has, for no vector instruction. Null where that takes one.
  MlirValue (*fromLane)(Builder *b, MlirValue word, MlirValue source);
  /// An i32 as the wave's first lane has it, which the compiler then knows to be uniform.
  MlirValue (*firstLane)(Builder *b, MlirValue word);
  MlirValue (*anyLane)(Builder *b, const Chip *chip, MlirValue condition);
  /// The hardware's own, which need no library and may flush denormals.
  MlirValue (*exp2)(Builder *b, MlirValue x);
  MlirValue (*log2)(Builder *b, MlirValue x);
  /// Two f32 to a vector of two f16, towards zero.
  MlirValue (*truncateToF16)(Builder *b, MlirValue low, MlirValue high);
  /// Four f32 to one word of the chip's fp8, and back: to `wanted`, or else to f16 or f32.
  MlirValue (*narrowToFp8)(Builder *b, const MlirValue *floats);
  MlirValue (*widenFp8)(Builder *b, const Chip *chip, MlirValue word, MlirType wanted);
  /// Four of the eight bytes of two words. Each digit of `choice`, from the lowest, picks one.
  MlirValue (*pickBytes)(Builder *b, MlirValue low, MlirValue high, unsigned choice);
  /// The same i32, of which LLVM then knows nothing.
  MlirValue (*hideFromOptimizer)(Builder *b, MlirValue word);
  /// Keeps the instruction scheduler from moving anything across.
  void (*fence)(Builder *b);
  /// Of the waves on a SIMD that could issue, the highest does. Null where there is no such thing.
  void (*setPriority)(Builder *b, int priority);
  /// More wait states than any hazard needs; may be null. Where two paths meet, LLVM 22 counts them
  /// along the first that it finds, and looks at the other only if that one is long enough.
  void (*waitOutHazards)(Builder *b, const Chip *chip);
  /// Keeps the loads so far from sinking to where they are used, which would undo a prefetch.
  void (*pinLoads)(Builder *b);
  /// Has a value of whole words computed by now, so that its inputs' registers are free. May be
  /// null.
  void (*pinValue)(Builder *b, MlirValue value);
  /// Joins an integer with the one in global memory, for all of the device, and orders nothing.
  void (*update)(Builder *b, Atomic atomic, MlirValue pointer, MlirValue value);

  // Only for chips whose row says that they have them.

  /// Memory of which only the first `bytes` exist: a load from past them gives 0.
  MlirValue (*boundedBuffer)(Builder *b, const Chip *chip, MlirValue base, MlirValue bytes);
  /// `constant` is added to the offset, and may or may not count against the bound.
  MlirValue (*loadFromBuffer)(Builder *b, MlirValue buffer, MlirValue offset, int constant,
                              MlirType words);
  /// `hideFromOptimizer`, for an i32 that all lanes of a wave share.
  MlirValue (*hideScalar)(Builder *b, MlirValue word);
  /// The word that this one of each 16 lanes has.
  MlirValue (*broadcastLane)(Builder *b, MlirValue word, int lane);
  /// See `TransposingRead`.
  MlirValue (*readTransposed)(Builder *b, MlirValue address, MlirType element);
  /// Starts a copy from global memory, or of zeros if `exists` is false.
  void (*copyToLds)(Builder *b, MlirValue to, MlirValue from, int bytes, MlirValue exists);
  void (*awaitCopies)(Builder *b);
  void (*startProduct)(Builder *b, const LdsProduct *product);
  void (*awaitProduct)(Builder *b, const LdsProduct *product);
  /// Lets such products see what the thread has written to LDS, once a barrier follows.
  void (*publishLds)(Builder *b);
  /// A barrier for only the first so many threads.
  void (*barrierOfFirst)(Builder *b, int threads);
  /// A group of waves gives up registers, or waits for those that another has given up.
  void (*setRegisters)(Builder *b, int count, bool isFewer);
} Instructions;

extern const Instructions amdInstructions, nvidiaInstructions;

#endif
