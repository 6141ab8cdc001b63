// attn-expand-math: rewrites the math ops that a GPU has no instruction for.
#include "Support/Ir.h"
#include "Transforms/Passes.h"

static bool needsPolynomial(MlirOperation op) {
  return isOp(op, "math.tanh") || isOp(op, "math.erf");
}

bool expandMath(MlirOperation root, const Options *options) {
  (void)options;
  Arena arena = {0};
  Ops ops = collectOps(&arena, root, needsPolynomial);
  for (int i = 0; i < ops.count; i++)
    approximateMathOp(ops.items[i]);
  arenaFree(&arena);
  return true;
}
