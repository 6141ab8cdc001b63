#include "attn/Mlir.h"

#include "Driver/Session.h"
#include "Transforms/Passes.h"

void attnRegister(MlirContext context) { registerEverything(context); }

AttnProgram *attnCompileModule(MlirModule module, const AttnRequest *request, AttnError *error) {
  // A program has a context of its own. Bytecode takes the module there with its locations.
  AttnBytes bytecode = {0};
  mlirOperationWriteBytecode(mlirModuleGetOperation(module), collectText, &bytecode);
  AttnRequest withSource = *request;
  withSource.source = bytecode.data;
  withSource.sourceSize = bytecode.size;
  AttnProgram *program = attnCompile(&withSource, error);
  attnBytesFree(&bytecode);
  return program;
}
