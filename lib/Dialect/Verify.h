// The rules that several of the verifiers share. Each function reports at the op, and returns
// false, if its rule is broken.
#ifndef ATTN_DIALECT_VERIFY_H
#define ATTN_DIALECT_VERIFY_H

#include "Dialect/Problem.h"
#include "Ir/Diagnostics.h"
#include "Ir/Ir.h"

typedef struct Verifier {
  MlirOperation op;
  Arena *arena;
} Verifier;

/// A dimension by its name, and the operand that its value came from.
typedef struct Size {
  const char *name, *source;
  int64_t value;
} Size;

enum { MAX_SHAPE_RANK = 5 };

/// The dimensions that a tensor should have. Those that it lacks are null, and are skipped.
typedef struct Shape {
  Size *sizes[MAX_SHAPE_RANK];
} Shape;

bool isElementIn(MlirType type, unsigned elements);

// The four below accept an absent value.

/// Its element type is in the set, and it is a plain tensor or a memref that kernels can address.
bool verifyArray(const Verifier *v, const char *name, MlirValue array, unsigned elements);
/// A dynamic size agrees with any other. A Size that was dynamic takes the array's value.
bool verifyShape(const Verifier *v, const char *name, MlirValue array, Shape shape);
/// By NumPy's rules.
bool verifyBroadcast(const Verifier *v, const char *name, MlirValue array, Shape shape);
/// A result is dynamic just where `exact` is. One of `outs` agrees with `shape`.
bool verifyOutput(const Verifier *v, const char *name, MlirValue output, Shape shape, Shape exact);

/// `size` is dynamic or within the bounds.
bool verifyRange(const Verifier *v, Size size, int64_t low, int64_t high);
bool verifyStaticRange(const Verifier *v, Size size, int64_t low, int64_t high);

/// Tensors, results and perhaps `outs`; or memrefs and `outs`. There are from `least` to `most`
/// outputs, as `expected` says.
bool verifyForm(const Verifier *v, int least, int most, const char *expected);
#define OUT_AND_LSE "1 or 2: out, and optionally lse"

/// Puts `batch`, `head`, `position` and `feature` where `dims` says, behind `split`.
Shape arrange(Size *split, Dimensions dims, Size *batch, Size *head, Size *position, Size *feature);

/// The rank and the static sizes that `kv_layout(vectorized)` asks for.
bool verifyVectorized(const Verifier *v, const char *name, MlirValue cache, bool holdsValues);
/// `verifyShape`, for a cache that may be vectorized.
bool verifyCacheShape(const Verifier *v, const char *name, MlirValue cache, Shape shape);
/// Factors broadcast to `perToken` if they have rank 3, and otherwise to `perHead`.
bool verifyFactors(const Verifier *v, const char *name, MlirValue factors, Shape perHead,
                   Shape perToken);

/// Whether one of our ops is valid. This one reports nothing.
bool verifiesQuietly(MlirOperation op);

bool verifyAppend(const Verifier *v);
bool verifyAttention(const Verifier *v);
bool verifyScore(const Verifier *v, MlirBlock score);
bool verifyVisible(const Verifier *v, MlirBlock visible);
/// Each of a backward's `d_tables` is another array of floats that its score region reads.
bool verifyDifferentiatedTables(const Verifier *v, const Problem *backward);
/// Every op from the region's `%s`, or from one of those, to its result has a derivative.
bool verifyDifferentiable(const Verifier *v, const Problem *backward);
bool verifyCombine(const Verifier *v);
bool verifyPlainSoftmax(const Verifier *v);
bool verifyTileOp(const Verifier *v);
bool verifyScheduledOp(const Verifier *v);

#endif
