// The terms of a blockwise kernel. A *tile* is a vector of rank 2: MxN, Mx1 or 1xN. A vector of
// rank 1 counts as Mx1, and a scalar as 1x1.
#ifndef ATTN_DIALECT_KERNEL_H
#define ATTN_DIALECT_KERNEL_H

#include "Ir/Builder.h"

// Attributes that tell a back end what it could not see for itself.

/// On an `scf.forall`: this is one kernel.
#define KERNEL_ATTRIBUTE "attn.kernel"
/// On a kernel, a string: what its symbol has after the function's name.
#define NAME_ATTRIBUTE "attn.name"
/// On a kernel: its first index counts splits.
#define SPLITS_ATTRIBUTE "attn.splits"
/// On a kernel: a table says which split of which sequence a work item has.
#define DEALT_ATTRIBUTE "attn.dealt"
/// On a kernel: the work grows with its last index, so that is best started from the end.
#define WORK_GROWS_ATTRIBUTE "attn.work_grows"
/// On a kernel: the work shrinks with its last index.
#define WORK_SHRINKS_ATTRIBUTE "attn.work_shrinks"
/// On a kernel: where a table says which rows to load, each 16 rows in turn share an entry.
#define GATHERS_BY_WAVE_ATTRIBUTE "attn.gathers_by_wave"
/// On a kernel: a tile may well have only a few live rows, and may then sum in another order.
#define FEW_ROWS_ATTRIBUTE "attn.few_rows"
/// On an `scf.for`: the loop before it stops exactly at this one's lower bound.
#define CONTINUES_ATTRIBUTE "attn.continues"
/// On a load: a masked row may give elements of the unmasked ones in place of 0. Where a stride is
/// dynamic, so that rows might overlap, a buffer's bound can then stand in for the mask.
#define IGNORES_MASKED_ROWS_ATTRIBUTE "attn.ignores_masked_rows"
/// On a load: it repeats another on purpose, and this keeps CSE from merging them. An operand that
/// one product reads passes through LDS in slices, where one that two read stays there whole.
#define READS_AGAIN_ATTRIBUTE "attn.reads_again"

// What the GPU's passes write on upstream's ops. docs/gpu-passes.md has the meaning of each.

#define CONFIG_ATTRIBUTE "attn.config"
/// A backward op has these beside `attn.config`, which is that of its kernel for dq.
#define KEY_CONFIG_ATTRIBUTE "attn.dk_dv_config"
#define BIAS_CONFIG_ATTRIBUTE "attn.d_bias_config"
#define TABLE_CONFIG_ATTRIBUTE "attn.d_tables_config"
/// And a forward op this, if its sequences of few queries have a kernel of their own.
#define DECODE_CONFIG_ATTRIBUTE "attn.decode_config"
#define TALL_CONFIG_ATTRIBUTE "attn.tall_config"
/// And this, if a kernel with narrow sums goes first.
#define NARROW_CONFIG_ATTRIBUTE "attn.narrow_config"
#define STAGE_ATTRIBUTE "attn.stage"
#define LAYOUT_ATTRIBUTE "attn.layout"
#define LAYOUTS_ATTRIBUTE "attn.layouts"
#define LHS_LAYOUT_ATTRIBUTE "attn.lhs_layout"
#define RHS_LAYOUT_ATTRIBUTE "attn.rhs_layout"
#define SWIZZLE_ATTRIBUTE "attn.swizzle"
#define PRODUCER_ATTRIBUTE "attn.producer"
#define READ_REGISTERS_ATTRIBUTE "attn.read_registers"

/// How an `attn.store_tile` joins its integers with those in memory.
typedef enum Atomic { NOT_ATOMIC, ATOMIC_ADD, ATOMIC_MAXU } Atomic;

/// The waves that meet an `attn.barrier`.
typedef enum Waves { ALL_WAVES, FIRST_HALF, SECOND_HALF } Waves;

/// What follows an `attn.section`.
typedef enum Section {
  SECTION_LHS,        ///< Computes the left operand of the next matrix instructions.
  SECTION_RHS,        ///< Reads their right operand from LDS.
  SECTION_MATRIX,     ///< One matrix instruction.
  SECTION_MEMORY,     ///< Loads and LDS writes that the product does not need.
  SECTION_ARITHMETIC, ///< Other work that the product does not need.
  SECTION_END,
} Section;

enum { LDS_ADDRESS_SPACE = 3 };

/// The operands of an `scf.for` before the values that it carries.
enum { LOOP_BOUNDS = 3 };

static inline int rowsOf(MlirValue value) { return rankOf(value) > 0 ? (int)dimOf(value, 0) : 1; }
static inline int columnsOf(MlirValue value) {
  return rankOf(value) > 1 ? (int)dimOf(value, 1) : 1;
}
static inline bool isTile(MlirValue value) { return mlirTypeIsAVector(typeOf(value)); }
static inline bool isLdsBuffer(MlirValue value) {
  if (!mlirTypeIsAMemRef(typeOf(value)))
    return false;
  MlirAttribute space = mlirMemRefTypeGetMemorySpace(typeOf(value));
  return space.ptr && mlirAttributeIsAInteger(space) &&
         mlirIntegerAttrGetValueInt(space) == LDS_ADDRESS_SPACE;
}

bool isKernel(MlirOperation op);
bool isElementwise(MlirOperation op);
/// A broadcast, a transposition, or a cast between a row and a column: an op that only says where
/// each element comes from. `transposes` is whether its rows come from columns.
bool isRearrangement(MlirOperation op, bool *transposes);
bool isSlice(MlirOperation op);
/// Where a slice starts along a dimension of its source; 0 along one that it does not name.
int sliceOffset(MlirOperation slice, int dimension);
bool hasCombiningKind(MlirOperation op, const char *kind);
bool isZero(MlirValue value); ///< A float.
bool isIntegerZero(MlirValue value);
int intAttributeOf(MlirOperation op, const char *name);

/// What a loop or a branch passes on to one of its arguments or results; none for other values.
Values incomingValues(Arena *arena, MlirValue value);
/// Whether `value` is defined inside `op`.
bool isDefinedWithin(MlirValue value, MlirOperation op);
/// Whether some waves of a workgroup may enter `op`, a loop or a branch, and others not.
bool isDivergent(Arena *arena, MlirOperation op);

/// An `attn.load_tile` or an `attn.store_tile`.
typedef struct Access {
  MlirOperation op;
  MlirValue tile, memref;
  Values indices, masks;
  int elementBytes;
} Access;

bool isAccess(MlirOperation op);
static inline Atomic atomicOf(MlirOperation access) {
  return (Atomic)intAttributeOf(access, "atomic");
}
Access readAccess(Arena *arena, MlirOperation op);
/// Whether some op of this name in the kernel uses the memref.
bool isUsedIn(MlirValue memref, const char *name, MlirOperation kernel);
/// Whether the kernel has accesses of several kinds to the memref, so that their order matters.
bool hasMixedAccesses(MlirValue memref, MlirOperation kernel);

#endif
