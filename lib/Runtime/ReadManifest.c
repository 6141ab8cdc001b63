// Whatever this reader accepts, the launcher can use without further checks of its structure.
#include "Runtime/Json.h"
#include "Runtime/Manifest.h"
#include "Support/Error.h"
#include "Support/Numbers.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

enum { MAX_BLOCK_SIZE = 1024, MAX_ALIGNMENT = 256 };

typedef struct Reader {
  Arena *arena;
  ManifestFunction *function;
  AttnError *error;
} Reader;

static bool readString(const Reader *reader, const Json *object, const char *key,
                       const char **string) {
  const Json *member = jsonMember(object, key);
  *string = member && member->kind == JSON_STRING ? member->string : "";
  return **string || fail(reader->error, "\"%s\" must be a string that is not empty", key);
}

static bool checkInteger(const Reader *reader, const Json *json, const char *key, int64_t min,
                         int64_t max, int64_t *integer) {
  *integer = json ? json->integer : 0;
  return (json && json->kind == JSON_INTEGER && *integer >= min && *integer <= max) ||
         fail(reader->error, "\"%s\" must be an integer from %" PRId64 " to %" PRId64, key, min,
              max);
}

static bool readInteger(const Reader *reader, const Json *object, const char *key, int64_t min,
                        int64_t max, int64_t *integer) {
  return checkInteger(reader, jsonMember(object, key), key, min, max, integer);
}

/// Returns null on failure.
static const Json *readList(const Reader *reader, const Json *object, const char *key, int min,
                            int max) {
  const Json *list = jsonMember(object, key);
  if (list && list->kind == JSON_ARRAY && list->count >= min && list->count <= max)
    return list;
  fail(reader->error, "\"%s\" must be a list of %d to %d items", key, min, max);
  return NULL;
}

static const Expression *readSymbolUse(const Reader *reader, const char *name) {
  for (int i = 0; i < reader->function->symbolCount; i++)
    if (!strcmp(reader->function->symbols[i].name, name))
      return symbolExpression(reader->arena, i);
  fail(reader->error, "'%s' is not among the symbols", name);
  return NULL;
}

/// OPERATOR_COUNT if the list is no operator with its operands.
static Operator readOperator(const Json *list) {
  if (!list || list->kind != JSON_ARRAY || !list->first || list->first->kind != JSON_STRING)
    return OPERATOR_COUNT;
  for (Operator op = OP_ADD; op < OPERATOR_COUNT; op++)
    if (!strcmp(list->first->string, operatorName(op)) && list->count == 1 + operatorArity(op))
      return op;
  return OPERATOR_COUNT;
}

/// Returns null on failure.
static const Expression *readExpression(const Reader *reader, const Json *json, const char *key) {
  if (json && json->kind == JSON_INTEGER)
    return constantExpression(reader->arena, json->integer);
  if (json && json->kind == JSON_STRING)
    return readSymbolUse(reader, json->string);
  Operator op = readOperator(json);
  if (!json || op == OPERATOR_COUNT) {
    fail(reader->error, "\"%s\" must be an integer, a symbol or [operator, operands...]", key);
    return NULL;
  }
  const Expression *operands[3] = {0};
  int count = 0;
  for (const Json *operand = json->first->next; operand; operand = operand->next)
    operands[count++] = readExpression(reader, operand, key);
  return op == OP_SELECT ? selectExpression(reader->arena, operands[0], operands[1], operands[2])
                         : binaryExpression(reader->arena, op, operands[0], operands[1]);
}

static bool readMember(const Reader *reader, const Json *object, const char *key,
                       const Expression **expression) {
  *expression = readExpression(reader, jsonMember(object, key), key);
  return *expression != NULL;
}

static bool readExpressions(const Reader *reader, const Json *object, const char *key, int count,
                            const Expression **expressions) {
  const Json *list = readList(reader, object, key, count, count);
  if (!list)
    return false;
  for (const Json *item = list->first; item; item = item->next) {
    *expressions = readExpression(reader, item, key);
    if (!*expressions++)
      return false;
  }
  return true;
}

static bool readSymbol(const Reader *reader, const Json *json, void *item) {
  Symbol *symbol = item;
  return readString(reader, json, "name", &symbol->name) &&
         readInteger(reader, json, "min", INT64_MIN, INT64_MAX, &symbol->min) &&
         readInteger(reader, json, "max", symbol->min, INT64_MAX, &symbol->max);
}

static bool readRequirement(const Reader *reader, const Json *json, void *item) {
  Requirement *requirement = item;
  return readMember(reader, json, "holds", &requirement->holds) &&
         readString(reader, json, "message", &requirement->message);
}

static bool readRoleAndType(const Reader *reader, const Json *json, Buffer *buffer) {
  const char *role, *type;
  if (!readString(reader, json, "role", &role) || !readString(reader, json, "type", &type))
    return false;
  while (buffer->role < ROLE_COUNT && strcmp(role, bufferRoleName(buffer->role)) != 0)
    buffer->role++;
  if (buffer->role == ROLE_COUNT)
    return fail(reader->error, "'%s' is not a role", role);
  return findElementType(type, &buffer->element) || fail(reader->error, "'%s' is not a type", type);
}

static bool readBuffer(const Reader *reader, const Json *json, void *item) {
  Buffer *buffer = item;
  if (!readString(reader, json, "name", &buffer->name) || !readRoleAndType(reader, json, buffer))
    return false;
  const Json *shape =
      readList(reader, json, "shape", 0, buffer->role == ROLE_SCALAR ? 0 : ATTN_MAX_RANK);
  if (!shape)
    return false;
  buffer->rank = shape->count;
  return readExpressions(reader, json, "shape", buffer->rank, buffer->shape) &&
         readExpressions(reader, json, "strides", buffer->rank, buffer->strides) &&
         readInteger(reader, json, "alignment", 1, MAX_ALIGNMENT, &buffer->alignment) &&
         (isPowerOfTwo(buffer->alignment) ||
          fail(reader->error, "\"alignment\" must be a power of two")) &&
         (buffer->role != ROLE_WORKSPACE || readMember(reader, json, "offset", &buffer->offset)) &&
         (buffer->role != ROLE_SCALAR || readMember(reader, json, "value", &buffer->value));
}

static bool readKernelArgument(const Reader *reader, const Json *json, void *item) {
  KernelArgument *argument = item;
  const char *type, *name;
  if (!readString(reader, json, "type", &type))
    return false;
  if (!strcmp(type, "i64"))
    return readMember(reader, json, "value", &argument->value);
  if (strcmp(type, "pointer") != 0)
    return fail(reader->error, "'%s' is neither 'pointer' nor 'i64'", type);
  if (!readString(reader, json, "buffer", &name))
    return false;
  for (; argument->buffer < reader->function->bufferCount; argument->buffer++)
    if (!strcmp(reader->function->buffers[argument->buffer].name, name))
      return true;
  return fail(reader->error, "'%s' is not among the buffers", name);
}

/// Reads a list into a new array of `itemBytes` each. Returns null on failure.
static void *readItems(const Reader *reader, const Json *object, const char *key, int max,
                       bool (*readItem)(const Reader *, const Json *, void *), size_t itemBytes,
                       int *count) {
  const Json *list = readList(reader, object, key, 0, max);
  if (!list)
    return NULL;
  char *items = arenaAllocate(reader->arena, itemBytes * (size_t)list->count);
  int index = 0;
  for (const Json *item = list->first; item; item = item->next, index++) {
    if (!readItem(reader, item, items + itemBytes * (size_t)index)) {
      fail(reader->error, "%s[%d]: %s", key, index, reader->error->message);
      return NULL;
    }
  }
  *count = index;
  return items;
}

static bool readBlock(const Reader *reader, const Json *json, Launch *launch) {
  const Json *block = readList(reader, json, "block", 3, 3);
  if (!block)
    return false;
  int64_t *size = launch->block;
  for (const Json *item = block->first; item; item = item->next)
    if (!checkInteger(reader, item, "block", 1, MAX_BLOCK_SIZE, size++))
      return false;
  return true;
}

static bool checkOffsets(const Reader *reader, const Json *launch) {
  int64_t expected = 0, offset;
  for (const Json *argument = jsonMember(launch, "arguments")->first; argument;
       argument = argument->next, expected += KERNEL_ARGUMENT_BYTES)
    if (!readInteger(reader, argument, "offset", expected, expected, &offset))
      return false;
  return true;
}

static bool readLaunch(const Reader *reader, const Json *json, void *item) {
  Launch *launch = item;
  const Json *splits = jsonMember(json, "splits");
  launch->isDealt = splits && splits->kind == JSON_STRING && strcmp(splits->string, "dealt") == 0;
  if (!readString(reader, json, "symbol", &launch->symbol) ||
      !readExpressions(reader, json, "grid", 3, launch->grid) || !readBlock(reader, json, launch) ||
      !readInteger(reader, json, "lds_bytes", 0, INT32_MAX, &launch->ldsBytes))
    return false;
  launch->arguments = readItems(reader, json, "arguments", MAX_KERNEL_ARGUMENTS, readKernelArgument,
                                sizeof(KernelArgument), &launch->argumentCount);
  return launch->arguments && checkOffsets(reader, json);
}

static bool countRoles(const Reader *reader) {
  ManifestFunction *function = reader->function;
  for (int i = 0; i < function->bufferCount; i++) {
    BufferRole role = function->buffers[i].role;
    if (i > 0 && function->buffers[i - 1].role >= ROLE_RESULT &&
        role < function->buffers[i - 1].role)
      return fail(reader->error, "buffers must be arguments, then results, then workspace");
    function->argumentCount += role < ROLE_RESULT;
    function->resultCount += role == ROLE_RESULT;
  }
  return true;
}

static bool readFunction(const Reader *outer, const Json *json, void *item) {
  ManifestFunction *function = item;
  const Reader *reader = &(Reader){outer->arena, function, outer->error};
  function->symbols = readItems(reader, json, "symbols", MAX_SYMBOLS, readSymbol, sizeof(Symbol),
                                &function->symbolCount);
  if (!function->symbols)
    return false;
  function->requirements = readItems(reader, json, "requirements", INT_MAX, readRequirement,
                                     sizeof(Requirement), &function->requirementCount);
  if (!function->requirements)
    return false;
  function->buffers = readItems(reader, json, "buffers", MAX_BUFFERS, readBuffer, sizeof(Buffer),
                                &function->bufferCount);
  if (!function->buffers)
    return false;
  function->launches = readItems(reader, json, "launches", MAX_BUFFERS, readLaunch, sizeof(Launch),
                                 &function->launchCount);
  return function->launches && countRoles(reader) &&
         readString(reader, json, "name", &function->name) &&
         readMember(reader, json, "workspace_bytes", &function->workspaceBytes);
}

static bool readRoot(const Reader *reader, const Json *root, Manifest *manifest) {
  int64_t version;
  if (!readInteger(reader, root, "version", 1, INT32_MAX, &version))
    return false;
  if (version != MANIFEST_VERSION)
    return fail(reader->error, "it has version %" PRId64 ", and this runtime reads version %d",
                version, MANIFEST_VERSION);
  if (!readString(reader, root, "chip", &manifest->chip))
    return false;
  manifest->functions = readItems(reader, root, "functions", 4096, readFunction,
                                  sizeof(ManifestFunction), &manifest->functionCount);
  return manifest->functions != NULL;
}

bool readManifest(Arena *arena, const char *json, size_t size, Manifest *manifest,
                  AttnError *error) {
  AttnError cause;
  const Json *root = parseJson(arena, json, size, &cause);
  return (root && readRoot(&(Reader){.arena = arena, .error = &cause}, root, manifest)) ||
         fail(error, "cannot read the manifest: %s", cause.message);
}
