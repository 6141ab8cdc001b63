// mlir-opt with the attn dialect and passes. It reads and writes files as the other tools do.
#include "Glue/Glue.h"

extern "C" {
#include "Analysis/Limits.h"
#include "CommandLine.h"
#include "Support/Bytes.h"
}

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Target/LLVMIR/Dialect/All.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"

static const char *const overview = R"(mlir-opt with the attn dialect and passes

EXAMPLES:
  attn-opt --attn-to-blockwise="remarks=true" in.mlir
  attn-opt --attn-to-amdgpu="chip=gfx942" --mlir-print-ir-after-all in.mlir
)";

/// Unless `error` has a message, MLIR has reported the failure. The output may replace the input.
static bool run(const std::string &input, const std::string &output,
                mlir::DialectRegistry &registry, AttnBytes *file, Files *files, AttnError *error) {
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  config.allowUnregisteredDialects(true); // As in the other tools.
  bool onlyLists = config.shouldShowDialects() || config.shouldListPasses();
  if (!declareFile(files, "-o", output.c_str(), FILE_WRITTEN, error) ||
      (!onlyLists && !readWholeFile(input.c_str(), file, error)))
    return false;
  const char *name = input == "-" ? "<stdin>" : input.c_str();
  MlirStringRef source = {file->data ? file->data : "", file->size};
  if (!checkSource(&source, name, error))
    return false;
  auto buffer = llvm::MemoryBuffer::getMemBuffer({source.data, source.length}, name);
  if (output == "-")
    return mlir::MlirOptMain(llvm::outs(), std::move(buffer), registry, config).succeeded();

  std::string printed;
  llvm::raw_string_ostream stream(printed);
  if (mlir::MlirOptMain(stream, std::move(buffer), registry, config).failed())
    return false;
  AttnBytes contents = {};
  appendBytes(&contents, printed.data(), printed.size());
  setOutput(files, output.c_str(), &contents);
  return writeOutputs(files, error);
}

int main(int argc, char **argv) {
  llvm::InitLLVM llvm(argc, argv);
  mlir::registerAllPasses();
  registerAttnPasses();
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mlir::registerAllGPUToLLVMIRTranslations(registry);
  insertAttnDialect({&registry});
  llvm::cl::AddExtraVersionPrinter([](auto &stream) { stream << "attn " ATTN_VERSION "\n"; });
  auto [input, output] = mlir::registerAndParseCLIOptions(argc, argv, overview, registry);
  AttnBytes file = {};
  Files files = {};
  AttnError error = {""};
  bool done = run(input, output, registry, &file, &files, &error);
  if (!done && error.message[0])
    printError("attn-opt", &error);
  attnBytesFree(&file);
  freeFiles(&files);
  return !done;
}
