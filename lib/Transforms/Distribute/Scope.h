// The state of writing one scheduled kernel as the code of one thread.
//
// A value of fixed layout is held as a Fragment. Everything else is computed on demand, one element
// at a time, in whichever layout asks for it (Elements.h).
#ifndef ATTN_TRANSFORMS_DISTRIBUTE_SCOPE_H
#define ATTN_TRANSFORMS_DISTRIBUTE_SCOPE_H

#include "Ir/Map.h"
#include "Transforms/Distribute/Instructions.h"
#include "Transforms/Schedule/GpuKernel.h"

typedef struct Lowering {
  Arena *arena;
  const GpuKernel *kernel;
  const Chip *chip;
  const Instructions *instructions;
  const char *name;
  Builder module;  ///< In the gpu.module, before the kernel.
  MlirBlock entry; ///< Of the kernel, whose arguments it has.
  const struct Role *role;
  struct Scope *root; ///< For the waves that have that role.
  MlirValue thread;   ///< Among those.
  bool isRenumbered;
  struct Argument *arguments;
  Map ldsAddresses; ///< Of each allocation.
  bool hasFailed;
} Lowering;

/// A block of the kernel, and the block of per-lane IR that stands for it.
typedef struct Scope {
  Lowering *lowering;
  struct Scope *parent;
  MlirBlock source; ///< Null for a branch that only the per-lane IR has.
  /// While a nested op is being filled this points before it, so what is invariant stays outside.
  Builder b;
  Map known;
} Scope;

Scope *newScope(Scope *parent, MlirBlock source, Builder b);
/// The scope of the block where `value` is defined; the root for the host's values.
Scope *homeOf(Scope *scope, MlirValue value);

/// Reports the first failure. Lowering goes on with dummy values, and the kernel is then discarded.
void refuse(Lowering *lowering, MlirOperation op, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/// The thread's part of a coordinate, and the whole of it, as i32.
MlirValue threadCoordinate(Lowering *lowering, Basis basis);
MlirValue coordinateValue(Lowering *lowering, Coordinate coordinate);
/// From here on, what follows from the thread's number is computed anew, so that LLVM need not keep
/// it in registers until then. For the root scope, once.
void renumberThread(Lowering *lowering);
/// Whether none of these bits is set in the thread's number.
MlirValue isFirstThread(Lowering *lowering, unsigned threadBits);
/// Of the threads that hold the same elements, whether this is the first. Null if none do.
MlirValue isOwnerIn(Lowering *lowering, Layout layout);

/// What a thread holds of a tile.
typedef struct Fragment {
  Layout layout;
  MlirValue *vectors;   ///< Row by row.
  const char *combiner; ///< The op that joins its parts; null if they are a sum.
} Fragment;

static inline int rowCount(Layout layout) { return countPerThread(layout.rows) / layout.equalRows; }
static inline int vectorsPerRow(Layout layout) {
  return countPerThread(layout.columns) / layout.vector;
}
static inline int vectorCount(Layout layout) { return rowCount(layout) * vectorsPerRow(layout); }
/// Where the thread's element with these numbers is in the tile.
static inline Point pointAt(Layout layout, int row, int column) {
  return (Point){coordinateAt(layout.rows, row * layout.equalRows),
                 coordinateAt(layout.columns, column)};
}

Fragment *newFragment(Lowering *lowering, Layout layout);
void bindFragment(Scope *scope, MlirValue value, Fragment *fragment);
/// Null if the value has none.
Fragment *fragmentOf(Scope *scope, MlirValue value);

/// What a scope remembers of a value at a point is a vector of some length, or one of these. The
/// thread bits of a partial sum are added to the last.
enum { RAW_WORDS = MAX_VECTOR + 1, FIRST_PREFETCHED, GATHERED_LHS, OPAQUE, PARTIAL_SUM };
MlirValue recall(const Scope *scope, MlirValue value, Point point, int what);
MlirValue remember(Scope *scope, MlirValue value, Point point, int what, MlirValue result);
void bindScalar(Scope *scope, MlirValue value, MlirValue scalar);

#endif
