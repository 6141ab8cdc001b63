// mlir-opt with the attn dialect and passes.
#include "Glue/Glue.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Target/LLVMIR/Dialect/All.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/CommandLine.h"

static const char *const overview = R"(mlir-opt with the attn dialect and passes

EXAMPLES:
  attn-opt --attn-to-blockwise="remarks=true" in.mlir
  attn-opt --attn-to-amdgpu="chip=gfx942" --mlir-print-ir-after-all in.mlir
)";

int main(int argc, char **argv) {
  mlir::registerAllPasses();
  registerAttnPasses();
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mlir::registerAllGPUToLLVMIRTranslations(registry);
  insertAttnDialect({&registry});
  llvm::cl::AddExtraVersionPrinter([](auto &stream) { stream << "attn " ATTN_VERSION "\n"; });
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, overview, registry));
}
