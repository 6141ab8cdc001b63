// What else in the function depends on an attention's insides.
#ifndef ATTN_TRANSFORMS_RAISE_USES_H
#define ATTN_TRANSFORMS_RAISE_USES_H

#include "Transforms/Raise/Read.h"

/// Of the ops that depend on a softmax, this many are looked at past a cone's end. The rest of a
/// model depends on it too, and to walk that for each layer would take quadratic time.
enum { MOST_LATE_OPS = 48 };

/// The ops of one block that depend on the data of `first`, other than through `last`.
typedef struct Cone {
  Ops ops; ///< In order, from `first`. Only MOST_LATE_OPS of those after `last`.
  MlirOperation last;
  Map members;
  /// The `tensor.dim` ops on them that can do without them. These are not members.
  Map sizeQueries;
} Cone;

/// If `last` is null, all ops count as late.
Cone coneOf(Graph *g, MlirOperation first, MlirOperation last);
bool isInCone(const Cone *cone, MlirValue value);
bool isSizeQuery(const Cone *cone, MlirOperation op);

/// Whether an op may be moved, and erased if it is unused.
bool isPure(MlirOperation op);

/// A set of ops.
static inline bool hasOp(const Map *set, MlirOperation op) {
  return mapFind(set, (Key){.pointer = op.ptr}) != NULL;
}
static inline void addOp(Map *set, MlirOperation op) {
  mapInsert(set, (Key){.pointer = op.ptr}, op.ptr);
}

/// The first user that is not among `doomed`, the ops of the cone that will go. Else null.
MlirOperation findSurvivingUser(const Cone *cone, const Map *doomed, MlirValue value);

#endif
