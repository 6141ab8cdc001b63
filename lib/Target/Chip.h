// A chip is a row of data. Code asks what a chip has, never what it is called.
#ifndef ATTN_TARGET_CHIP_H
#define ATTN_TARGET_CHIP_H

#include "attn/Error.h"
#include "mlir-c/IR.h"

#include <stdbool.h>

enum { SIMDS = 4 };          ///< In a compute unit, on every chip.
enum { BROADCAST_BITS = 4 }; ///< Of a lane's number; see `broadcastsLanes`.

typedef enum Vendor { VENDOR_AMD, VENDOR_NVIDIA } Vendor;
typedef enum Architecture { ARCH_CDNA, ARCH_RDNA, ARCH_NVIDIA } Architecture;

/// What matrix instructions multiply.
typedef enum Operand {
  OPERAND_NONE,
  OPERAND_F16,
  OPERAND_BF16,
  OPERAND_F32,
  OPERAND_FP8,      ///< f8E4M3FN
  OPERAND_FP8_FNUZ, ///< f8E4M3FNUZ
  OPERAND_I8,       ///< Signed, into i32. Only beside a float instruction of the same shape.
} Operand;

typedef enum MatrixFamily {
  FAMILY_MFMA,
  FAMILY_WMMA,
  FAMILY_FMA,
  FAMILY_MMA,
  FAMILY_WGMMA
} MatrixFamily;

/// How a matrix instruction lies in a wave. A lane's number has two parts. One picks a row
/// of the accumulator and of the left operand, and a column of the right operand.
/// The other, its *group*, picks among the accumulator's columns, and among the operands' depth.
/// On AMD chips the left operand is the instruction's B: the product is computed transposed.
typedef struct MatrixShape {
  MatrixFamily family;
  int rows, columns;
  unsigned rowLaneBits; ///< Of the lane's number. The others are the group.
  /// From the lowest bit of an accumulator column up: `r` comes from the register, `g` the group.
  const char *columnBits;
  bool groupsShareDepth; ///< Each group holds all of the depth, not its own part.
} MatrixShape;

typedef struct MatrixOp {
  const char *name;
  Operand operand;
  const MatrixShape *shape;
  int depth;
  int cycles;
  /// It is three products of the halves of f32 operands, and each half takes a register.
  bool splitsOperands;
  /// It keeps fewer bits of a sum than f32 has. Only a kernel that allows for that may use it.
  bool hasNarrowSums;
  bool takesScales; ///< It has operands for them and for the formats. Zeros mean none, and fp8.
} MatrixOp;

/// The lanes that LDS serves together are those that xor-ing these lane numbers reaches.
typedef struct LaneGroup {
  int banks;
  int lanes[5];
} LaneGroup;

/// An LDS read of 16-bit elements that hands each lane elements from several lines. Each lane gives
/// the address of `contiguous` elements of one line. For each bit of its number, `addressBits` says
/// whose elements those are: a digit names a bit of the receiving lane's number, and a letter, from
/// `a`, a bit of the element's number in that lane.
typedef struct TransposingRead {
  const char *addressBits;
  int contiguous;
  int length; ///< Elements that each lane receives.
} TransposingRead;

typedef struct Chip {
  const char *name;
  const char *oldestMember; ///< Of a generic target: MLIR's conversions know only single chips.
  Vendor vendor;
  Architecture architecture;
  bool hasTargetFeatures; ///< Its target ID may switch `sramecc` and `xnack`.
  int waveSize;
  int units, chiplets;     ///< Compute units, each of four SIMDs, in the chip's largest product.
  int memoryBytesPerCycle; ///< That product's peak bandwidth over its clock.
  /// Cycles that a step waits for its loads while the chip is busy. AMD's is the cycle model's.
  /// NVIDIA's is fitted to the best numbers of splits of 39 decodes on an H200.
  int memoryLatency;
  int simdRegisters; ///< 32-bit registers a lane, shared by the waves on one SIMD.
  int waveRegisters; ///< The most that one wave can have.
  int ldsBytes;      ///< The most that one workgroup can have.
  int unitLdsBytes;
  int reservedLdsBytes; ///< What the driver keeps of those for each workgroup.
  int ldsArrays;        ///< In a unit, each with banks and a vector cache of its own.
  int ldsReadBanks, ldsWriteBanks;
  int wideReadLanes[4];      ///< The LaneGroup of a 16-byte read, if its lanes are not consecutive.
  const MatrixOp *matrixOps; ///< Ends with a null name.
  Operand fp8;               ///< The format that its conversions handle.
  TransposingRead transposingRead; ///< Zero if it has none.
  bool roundsPairs;                ///< One instruction rounds two f32 to f16, or to bf16.
  bool widensFp8ToHalves;          ///< One widens two of its fp8 to either.
  bool hasRowExchange, hasScalarLoads, hasBufferLoads, hasUnalignedAccess;
  bool hasAsyncCopies, overlapsMatrixAndVector;
  bool broadcastsLanes;       ///< Each 16 lanes can take an operand from any one of them.
  bool hasPackedShifts;       ///< One instruction shifts both halves of a word.
  bool hasScalarBases;        ///< A load adds a lane's offset to a scalar address itself.
  bool hasCycleModel;         ///< Estimates of its time are fitted to one, and so can be compared.
  bool hasDualIssue;          ///< Two simple vector instructions can issue as one.
  bool flushesHalfSubnormals; ///< Its 16-bit matrix instructions take subnormal operands as 0.
  bool truncatesSums;         ///< Its matrix instructions round each addition towards zero.
  bool mayExceedRegisters;    ///< With FMAs, a tile that would be refused spills instead.
  bool hasCountedBarriers;    ///< A barrier counts waves, wherever in the code each one is.
  int tileRows, tileKeys;     ///< The largest tile that is chosen by default.
} Chip;

extern const Chip chips[];
extern const int chipCount;

/// Accepts a name or a target ID such as `gfx942:sramecc+:xnack-`. Null, with the known names in
/// the error, if there is no such chip.
const Chip *findChip(const char *targetId, AttnError *error);

Operand operandOfType(MlirType element);
int operandBytes(Operand operand);
/// With sums of f32.
bool multiplies(const Chip *chip, Operand operand);
/// The first, and deepest, of that shape; or null.
const MatrixOp *findMatrixOp(const Chip *chip, Operand operand, const MatrixShape *shape);
/// Whether LDS has a transposing read for the type.
bool readsTransposed(const Chip *chip, Operand operand);
LaneGroup ldsLaneGroup(const Chip *chip, int bytes, bool isWrite);

static inline int workgroupsInLds(const Chip *chip, int64_t bytes) {
  return (int)(chip->unitLdsBytes / (bytes + chip->reservedLdsBytes));
}

/// The rows of one instruction, over all the waves that issue it together.
static inline int matrixSize(const MatrixShape *shape) {
  return shape->rows * (shape->family == FAMILY_WGMMA ? 4 : 1);
}

static inline int rowLaneCount(const MatrixShape *shape) {
  return 1 << __builtin_popcount(shape->rowLaneBits);
}

/// The bits of a thread's number that tell the lanes of a wave apart.
static inline unsigned laneBitsOf(const Chip *chip) { return (unsigned)chip->waveSize - 1; }

// What one lane has of one instruction: rows and columns of the accumulator, and depth.

static inline int laneRowsOf(const MatrixOp *op) {
  return op->shape->rows / rowLaneCount(op->shape);
}

static inline int laneColumnsOf(const Chip *chip, const MatrixOp *op) {
  return op->shape->columns * rowLaneCount(op->shape) / chip->waveSize;
}

static inline int laneDepthOf(const Chip *chip, const MatrixOp *op) {
  return op->shape->groupsShareDepth ? op->depth
                                     : op->depth * rowLaneCount(op->shape) / chip->waveSize;
}

#endif
