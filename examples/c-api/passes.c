// Runs upstream's passes and ours in a context of the program's own, and compiles the result.
#include <attn/Mlir.h>
#include <mlir-c/Pass.h>

#include <stdio.h>

static const char source[] =
    "!x = tensor<1x64x16xf16>\n"
    "func.func @attend(%x: !x) -> !x {\n"
    "  %out, %unused = attn.attention %x, %x, %x causal : !x, !x, !x -> !x, tensor<1x64xf32>\n"
    "  return %out : !x\n"
    "}\n";

static void print(MlirStringRef text, void *stream) {
  (void)fwrite(text.data, 1, text.length, stream);
}

static bool runPasses(MlirModule module, const char *pipeline) {
  MlirPassManager manager = mlirPassManagerCreate(mlirModuleGetContext(module));
  bool done =
      mlirLogicalResultIsSuccess(
          mlirOpPassManagerAddPipeline(mlirPassManagerGetAsOpPassManager(manager),
                                       mlirStringRefCreateFromCString(pipeline), print, stderr)) &&
      mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(manager, mlirModuleGetOperation(module)));
  mlirPassManagerDestroy(manager);
  return done;
}

int main(void) {
  MlirContext context = mlirContextCreate();
  attnRegister(context);
  MlirModule module = mlirModuleCreateParse(context, mlirStringRefCreateFromCString(source));
  if (mlirModuleIsNull(module))
    return 1;
  AttnError error = {"the passes failed"};
  AttnProgram *program = runPasses(module, "attn-raise,canonicalize")
                             ? attnCompileModule(module, &(AttnRequest){.chip = "gfx942"}, &error)
                             : NULL;
  bool isCompiled = program != NULL;
  if (isCompiled)
    printf("%zu bytes of code\n", attnProgramCodeObject(program)->size);
  else
    (void)fprintf(stderr, "%s\n", error.message);
  attnProgramFree(program);
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  return !isCompiled;
}
