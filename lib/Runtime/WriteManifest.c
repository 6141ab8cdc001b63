#include "Runtime/Manifest.h"
#include "Support/JsonWriter.h"

/// The indents of the lines that are started.
enum { TOP = 1, FUNCTION = 3, FUNCTION_MEMBER = 4, ITEM = 6, LAUNCH_MEMBER = 7, ARGUMENT = 9 };

typedef struct Writer {
  JsonWriter *json;
  const ManifestFunction *function;
} Writer;

const char *bufferRoleName(BufferRole role) {
  static const char *const names[ROLE_COUNT] = {"input", "output", "scalar", "result", "workspace"};
  return names[role];
}

static void beginLine(JsonWriter *json, int indent, const char *key, char bracket) {
  jsonNewLine(json, indent);
  jsonBegin(json, key, bracket);
}

static void writeExpression(const Writer *w, const char *key, const Expression *expression) {
  if (expression->op == OP_CONSTANT) {
    jsonInteger(w->json, key, expression->value);
  } else if (expression->op == OP_SYMBOL) {
    jsonString(w->json, key, w->function->symbols[expression->value].name);
  } else {
    jsonBegin(w->json, key, '[');
    jsonString(w->json, NULL, operatorName(expression->op));
    for (int i = 0; i < operatorArity(expression->op); i++)
      writeExpression(w, NULL, expression->operands[i]);
    jsonEnd(w->json, ']');
  }
}

static void writeExpressions(const Writer *w, const char *key, const Expression *const *expressions,
                             int count) {
  jsonBegin(w->json, key, '[');
  for (int i = 0; i < count; i++)
    writeExpression(w, NULL, expressions[i]);
  jsonEnd(w->json, ']');
}

static void writeSymbol(const Writer *w, int index) {
  const Symbol *symbol = &w->function->symbols[index];
  jsonString(w->json, "name", symbol->name);
  jsonInteger(w->json, "min", symbol->min);
  jsonInteger(w->json, "max", symbol->max);
}

static void writeRequirement(const Writer *w, int index) {
  writeExpression(w, "holds", w->function->requirements[index].holds);
  jsonString(w->json, "message", w->function->requirements[index].message);
}

static void writeBuffer(const Writer *w, int index) {
  const Buffer *buffer = &w->function->buffers[index];
  jsonString(w->json, "name", buffer->name);
  jsonString(w->json, "role", bufferRoleName(buffer->role));
  jsonString(w->json, "type", elementName(buffer->element));
  writeExpressions(w, "shape", buffer->shape, buffer->rank);
  writeExpressions(w, "strides", buffer->strides, buffer->rank);
  jsonInteger(w->json, "alignment", buffer->alignment);
  if (buffer->offset)
    writeExpression(w, "offset", buffer->offset);
  if (buffer->value)
    writeExpression(w, "value", buffer->value);
}

static void writeArgument(const Writer *w, const KernelArgument *argument, int64_t index) {
  beginLine(w->json, ARGUMENT, NULL, '{');
  jsonInteger(w->json, "offset", index * KERNEL_ARGUMENT_BYTES);
  jsonString(w->json, "type", argument->value ? "i64" : "pointer");
  if (argument->value)
    writeExpression(w, "value", argument->value);
  else
    jsonString(w->json, "buffer", w->function->buffers[argument->buffer].name);
  jsonEnd(w->json, '}');
}

static void writeLaunch(const Writer *w, int index) {
  const Launch *launch = &w->function->launches[index];
  jsonString(w->json, "symbol", launch->symbol);
  if (launch->isDealt)
    jsonString(w->json, "splits", "dealt");
  jsonNewLine(w->json, LAUNCH_MEMBER);
  writeExpressions(w, "grid", launch->grid, 3);
  beginLine(w->json, LAUNCH_MEMBER, "block", '[');
  for (int d = 0; d < 3; d++)
    jsonInteger(w->json, NULL, launch->block[d]);
  jsonEnd(w->json, ']');
  jsonInteger(w->json, "lds_bytes", launch->ldsBytes);
  jsonInteger(w->json, "argument_bytes", (int64_t)launch->argumentCount * KERNEL_ARGUMENT_BYTES);
  beginLine(w->json, LAUNCH_MEMBER, "arguments", '[');
  for (int i = 0; i < launch->argumentCount; i++)
    writeArgument(w, &launch->arguments[i], i);
  jsonEnd(w->json, ']');
}

static void writeList(const Writer *w, const char *key, int count,
                      void (*writeMembers)(const Writer *, int)) {
  beginLine(w->json, FUNCTION_MEMBER, key, '[');
  for (int i = 0; i < count; i++) {
    beginLine(w->json, ITEM, NULL, '{');
    writeMembers(w, i);
    jsonEnd(w->json, '}');
  }
  jsonEnd(w->json, ']');
}

static void writeFunction(const Writer *w) {
  const ManifestFunction *function = w->function;
  beginLine(w->json, FUNCTION, NULL, '{');
  jsonString(w->json, "name", function->name);
  writeList(w, "symbols", function->symbolCount, writeSymbol);
  writeList(w, "requirements", function->requirementCount, writeRequirement);
  writeList(w, "buffers", function->bufferCount, writeBuffer);
  jsonNewLine(w->json, FUNCTION_MEMBER);
  writeExpression(w, "workspace_bytes", function->workspaceBytes);
  writeList(w, "launches", function->launchCount, writeLaunch);
  jsonEnd(w->json, '}');
}

void writeManifest(const Manifest *manifest, AttnBytes *json) {
  JsonWriter writer = {.json = json};
  jsonBegin(&writer, NULL, '{');
  jsonInteger(&writer, "version", MANIFEST_VERSION);
  jsonNewLine(&writer, TOP);
  jsonString(&writer, "chip", manifest->chip);
  beginLine(&writer, TOP, "functions", '[');
  for (int i = 0; i < manifest->functionCount; i++)
    writeFunction(&(Writer){&writer, &manifest->functions[i]});
  jsonEnd(&writer, ']');
  jsonEnd(&writer, '}');
}
