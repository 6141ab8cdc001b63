#include "Runtime/Json.h"
#include "Runtime/Manifest.h"
#include "Support/Bytes.h"

#include <inttypes.h>

typedef struct Writer {
  AttnBytes *json;
  const ManifestFunction *function;
} Writer;

const char *bufferRoleName(BufferRole role) {
  static const char *const names[ROLE_COUNT] = {"input", "output", "scalar", "result", "workspace"};
  return names[role];
}

/// Starts item `index` of a list that has one item a line.
static void startItem(const Writer *writer, int index, int indent) {
  appendFormat(writer->json, "%s\n%*s", index ? "," : "", indent, "");
}

static void writeString(const Writer *writer, const char *before, const char *text) {
  appendText(writer->json, before);
  appendJsonString(writer->json, text);
}

static void writeExpression(const Writer *writer, const char *before,
                            const Expression *expression) {
  if (expression->op == OP_CONSTANT) {
    appendFormat(writer->json, "%s%" PRId64, before, expression->value);
  } else if (expression->op == OP_SYMBOL) {
    writeString(writer, before, writer->function->symbols[expression->value].name);
  } else {
    appendFormat(writer->json, "%s[\"%s\"", before, operatorName(expression->op));
    for (int i = 0; i < operatorArity(expression->op); i++)
      writeExpression(writer, ", ", expression->operands[i]);
    appendText(writer->json, "]");
  }
}

static void writeExpressions(const Writer *writer, const char *before,
                             const Expression *const *expressions, int count) {
  appendFormat(writer->json, "%s[", before);
  for (int i = 0; i < count; i++)
    writeExpression(writer, i ? ", " : "", expressions[i]);
  appendText(writer->json, "]");
}

static void writeBuffer(const Writer *writer, const Buffer *buffer) {
  writeString(writer, "{\"name\": ", buffer->name);
  writeString(writer, ", \"role\": ", bufferRoleName(buffer->role));
  writeString(writer, ", \"type\": ", elementName(buffer->element));
  writeExpressions(writer, ", \"shape\": ", buffer->shape, buffer->rank);
  writeExpressions(writer, ", \"strides\": ", buffer->strides, buffer->rank);
  appendFormat(writer->json, ", \"alignment\": %" PRId64, buffer->alignment);
  if (buffer->offset)
    writeExpression(writer, ", \"offset\": ", buffer->offset);
  if (buffer->value)
    writeExpression(writer, ", \"value\": ", buffer->value);
  appendText(writer->json, "}");
}

static void writeLaunch(const Writer *writer, const Launch *launch) {
  writeString(writer, "{\"symbol\": ", launch->symbol);
  writeExpressions(writer, ",\n       \"grid\": ", launch->grid, 3);
  appendFormat(writer->json,
               ",\n       \"block\": [%" PRId64 ", %" PRId64 ", %" PRId64
               "], \"lds_bytes\": %" PRId64 ", \"argument_bytes\": %d,\n       \"arguments\": [",
               launch->block[0], launch->block[1], launch->block[2], launch->ldsBytes,
               launch->argumentCount * KERNEL_ARGUMENT_BYTES);
  for (int i = 0; i < launch->argumentCount; i++) {
    const KernelArgument *argument = &launch->arguments[i];
    startItem(writer, i, 9);
    appendFormat(writer->json, "{\"offset\": %d", i * KERNEL_ARGUMENT_BYTES);
    if (argument->value)
      writeExpression(writer, ", \"type\": \"i64\", \"value\": ", argument->value);
    else
      writeString(writer, ", \"type\": \"pointer\", \"buffer\": ",
                  writer->function->buffers[argument->buffer].name);
    appendText(writer->json, "}");
  }
  appendText(writer->json, "]}");
}

static void writeFunction(const Writer *writer) {
  const ManifestFunction *function = writer->function;
  writeString(writer, "{\"name\": ", function->name);
  appendText(writer->json, ",\n    \"symbols\": [");
  for (int i = 0; i < function->symbolCount; i++) {
    startItem(writer, i, 6);
    writeString(writer, "{\"name\": ", function->symbols[i].name);
    appendFormat(writer->json, ", \"min\": %" PRId64 ", \"max\": %" PRId64 "}",
                 function->symbols[i].min, function->symbols[i].max);
  }
  appendText(writer->json, "],\n    \"requirements\": [");
  for (int i = 0; i < function->requirementCount; i++) {
    startItem(writer, i, 6);
    writeExpression(writer, "{\"holds\": ", function->requirements[i].holds);
    writeString(writer, ", \"message\": ", function->requirements[i].message);
    appendText(writer->json, "}");
  }
  appendText(writer->json, "],\n    \"buffers\": [");
  for (int i = 0; i < function->bufferCount; i++) {
    startItem(writer, i, 6);
    writeBuffer(writer, &function->buffers[i]);
  }
  writeExpression(writer, "],\n    \"workspace_bytes\": ", function->workspaceBytes);
  appendText(writer->json, ",\n    \"launches\": [");
  for (int i = 0; i < function->launchCount; i++) {
    startItem(writer, i, 6);
    writeLaunch(writer, &function->launches[i]);
  }
  appendText(writer->json, "]}");
}

void writeManifest(const Manifest *manifest, AttnBytes *json) {
  Writer writer = {.json = json};
  appendFormat(json, "{\"version\": %d", MANIFEST_VERSION);
  writeString(&writer, ",\n \"chip\": ", manifest->chip);
  appendText(json, ",\n \"functions\": [");
  for (int i = 0; i < manifest->functionCount; i++) {
    writer.function = &manifest->functions[i];
    startItem(&writer, i, 3);
    writeFunction(&writer);
  }
  appendText(json, "]}\n");
}
