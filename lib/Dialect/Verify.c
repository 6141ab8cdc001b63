#include "Glue/Glue.h"
#include "Support/Options.h"

bool verifyAttnOp(MlirOperation op) {
  Options options = defaultOptions();
  return applyOpOptions(op, &options);
}
