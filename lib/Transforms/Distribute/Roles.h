// A kernel with a producer is written twice: once for those waves, and once for the consumers. Each
// gets its own statements, the barriers, and what those need.
#ifndef ATTN_TRANSFORMS_DISTRIBUTE_ROLES_H
#define ATTN_TRANSFORMS_DISTRIBUTE_ROLES_H

#include "Transforms/Distribute/Scope.h"

typedef struct Role {
  bool isProducer;
  int threads;
  bool writesOperands, copiesAsync;
  Map needed; ///< Ops and values.
} Role;

/// Refuses a producer that would need what only the consumers have.
const Role *findRole(Lowering *lowering, bool isProducer);
bool runsOp(const Lowering *lowering, MlirOperation op);
/// Whether the waves in hand have this result of a loop or a branch.
bool carries(const Lowering *lowering, MlirValue result);

#endif
