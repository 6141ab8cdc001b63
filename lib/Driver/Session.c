#include "Driver/Session.h"

#include "Analysis/Limits.h"
#include "Generate/Description.h"
#include "Support/Bytes.h"
#include "Support/Error.h"
#include "Transforms/Passes.h"

#include "mlir-c/Diagnostics.h"

#include <stdlib.h>
#include <string.h>

typedef struct OwnedModule {
  MlirOperation op;
  struct OwnedModule *next;
} OwnedModule;

void collectText(MlirStringRef text, void *bytes) { appendBytes(bytes, text.data, text.length); }

void printOp(MlirOperation op, AttnBytes *text) { mlirOperationPrint(op, collectText, text); }

/// Null if the location holds no line of a file.
static MlirLocation findPosition(MlirLocation location) {
  for (;;) {
    if (mlirLocationIsAName(location))
      location = mlirLocationNameGetChildLoc(location);
    else if (mlirLocationIsACallSite(location))
      location = mlirLocationCallSiteGetCallee(location);
    else
      return mlirLocationIsAFileLineColRange(location) ? location : (MlirLocation){NULL};
  }
}

static void quoteLine(const char *source, int line, int column, AttnBytes *text) {
  enum { LONGEST_QUOTE = 200 };
  for (; source && line > 1; line--) {
    source = strchr(source, '\n');
    source = source ? source + 1 : NULL;
  }
  int length = source ? (int)strcspn(source, "\r\n") : 0;
  for (int i = 0; i < length; i++)
    if ((unsigned char)source[i] < ' ')
      return;
  if (length > 0 && length <= LONGEST_QUOTE && column <= length + 1)
    appendFormat(text, "\n%.*s\n%*s", length, source, column, "^");
}

bool describeLocation(const Session *session, MlirLocation location, AttnBytes *text) {
  MlirLocation position = findPosition(location);
  MlirStringRef file = {"", 0};
  if (position.ptr)
    file = mlirIdentifierStr(mlirLocationFileLineColRangeGetFilename(position));
  // The C API's parser gives its input no name.
  bool isInSource = file.length == 0 || mlirStringRefEqual(file, stringRef("-"));
  collectText(isInSource ? stringRef(session->name) : file, text);
  bool hasLine = position.ptr && !session->request->problem;
  int line = hasLine ? mlirLocationFileLineColRangeGetStartLine(position) : 0;
  if (line > 0)
    appendFormat(text, ":%d:%d", line, mlirLocationFileLineColRangeGetStartColumn(position));
  return line > 0 && isInSource;
}

static void describe(const Session *session, MlirDiagnostic diagnostic, AttnBytes *text) {
  static const char *const severities[] = {[MlirDiagnosticError] = "error",
                                           [MlirDiagnosticWarning] = "warning",
                                           [MlirDiagnosticNote] = "note",
                                           [MlirDiagnosticRemark] = "remark"};
  MlirLocation position = findPosition(mlirDiagnosticGetLocation(diagnostic));
  bool isInSource = describeLocation(session, mlirDiagnosticGetLocation(diagnostic), text);
  appendFormat(text, ": %s: ", severities[mlirDiagnosticGetSeverity(diagnostic)]);
  mlirDiagnosticPrint(diagnostic, collectText, text);
  if (isInSource && mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticError)
    quoteLine(session->text, mlirLocationFileLineColRangeGetStartLine(position),
              mlirLocationFileLineColRangeGetStartColumn(position), text);
}

static void describeNotes(const Session *session, MlirDiagnostic diagnostic, AttnBytes *text) {
  for (intptr_t i = 0; i < mlirDiagnosticGetNumNotes(diagnostic); i++) {
    AttnBytes note = {0};
    describe(session, mlirDiagnosticGetNote(diagnostic, i), &note);
    if (strstr(note.data, ": note: Available dialects"))
      appendFormat(text,
                   "\nnote: only the generic form of such an op can be read; print the module "
                   "with --mlir-print-op-generic, or get_asm(print_generic_op_form=True)");
    else if (!strstr(note.data, ": note: see current operation"))
      appendFormat(text, "\n%s", note.data);
    attnBytesFree(&note);
  }
}

static MlirLogicalResult handleDiagnostic(MlirDiagnostic diagnostic, void *context) {
  const Session *session = context;
  if (!session->request)
    return mlirLogicalResultSuccess();
  AttnBytes text = {0};
  describe(session, diagnostic, &text);
  describeNotes(session, diagnostic, &text);
  bool isError = mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticError;
  if (isError && !session->error->message[0])
    fail(session->error, "%s", text.data);
  if (!isError && session->request->notify)
    session->request->notify(session->request->notifyContext, text.data);
  attnBytesFree(&text);
  return mlirLogicalResultSuccess();
}

static MlirOperation own(Session *session, MlirOperation module) {
  OwnedModule *owned = ARENA_NEW(&session->arena, OwnedModule, 1);
  *owned = (OwnedModule){module, session->modules};
  session->modules = owned;
  return module;
}

MlirOperation cloneModule(Session *session, MlirOperation module) {
  return own(session, mlirOperationClone(module));
}

MlirOperation createModule(Session *session) {
  MlirModule module = mlirModuleCreateEmpty(mlirOperationGetLocation(session->source));
  return own(session, mlirModuleGetOperation(module));
}

static bool parse(Session *session, MlirStringRef source) {
  if (!checkSource(&source, session->name, session->error))
    return false;
  size_t size = source.length;
  // MLIR's lexer needs a zero after the text.
  char *copy = calloc(size + 1, 1);
  if (!copy)
    return fail(session->error, "out of memory for a source of %zu bytes", size);
  memcpy(copy, source.data, size);
  session->text = copy;
  MlirModule module = parseUnverified(session->context, (MlirStringRef){copy, size});
  if (module.ptr)
    session->source = own(session, mlirModuleGetOperation(module));
  return module.ptr && checkLimits(session->source) && mlirOperationVerify(session->source);
}

static bool parseProblem(Session *session, const char *settings) {
  Description *description = createDescription();
  if (!description)
    return fail(session->error, "out of memory");
  char *text = parseDescription(description, settings, session->error)
                   ? describeInMlir(description, session->error)
                   : NULL;
  destroyDescription(description);
  bool parsed = text && parse(session, stringRef(text));
  free(text);
  return parsed;
}

bool openSession(Session *session, const AttnRequest *request, AttnError *error) {
  session->request = request;
  session->error = error;
  session->name = request->sourceName ? request->sourceName
                  : request->problem  ? "<problem>"
                                      : "<source>";
  error->message[0] = 0;
  if (!request->source == !request->problem)
    return fail(error, "give either a source or a problem");
  session->options = defaultOptions();
  if (request->options && !parseOptions(stringRef(request->options), &session->options, error))
    return false;

  session->context = mlirContextCreateWithThreading(false);
  registerEverything(session->context);
  // An exporter's own ops may lie around the attention, or be it.
  mlirContextSetAllowUnregisteredDialects(session->context, true);
  mlirContextAttachDiagnosticHandler(session->context, handleDiagnostic, session, NULL);
  return request->problem ? parseProblem(session, request->problem)
                          : parse(session, (MlirStringRef){request->source, request->sourceSize});
}

void endCompilation(Session *session) {
  free((void *)session->text);
  session->text = session->name = NULL;
  session->request = NULL;
  session->error = NULL;
  // This only turns on the context's locks. It starts no thread.
  if (session->context.ptr)
    mlirContextEnableMultithreading(session->context, true);
}

void closeSession(Session *session) {
  for (const OwnedModule *module = session->modules; module; module = module->next)
    mlirOperationDestroy(module->op);
  if (session->context.ptr)
    mlirContextDestroy(session->context);
  free((void *)session->text);
  arenaFree(&session->arena);
}

bool runPasses(Session *session, MlirOperation module, const char *name) {
  MlirPassManager manager = mlirPassManagerCreate(session->context);
  bool done = addPasses(mlirPassManagerGetAsOpPassManager(manager), name, &session->options,
                        session->error) &&
              mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(manager, module));
  mlirPassManagerDestroy(manager);
  if (!done && !session->error->message[0])
    fail(session->error, "%s failed", name);
  return done;
}

bool runPipelineUntil(Session *session, MlirOperation module, const char *name, const char *last) {
  const PassRow *row = findPass(name);
  for (int i = 0; row && row->steps[i]; i++) {
    if (!runPasses(session, module, row->steps[i]))
      return false;
    if (!strcmp(row->steps[i], last))
      return true;
  }
  return fail(session->error, "%s has no step %s", name, last);
}
