#include "Options/Options.h"

#include "Glue/Glue.h"
#include "Ir/Diagnostics.h"
#include "Ir/Ir.h"
#include "Support/Error.h"
#include "Support/Numbers.h"

#include <ctype.h>
#include <string.h>

typedef enum OptionKind {
  KIND_NAME,   ///< The chip.
  KIND_FLAG,   ///< A bool.
  KIND_SWITCH, ///< An int: OPTION_AUTO, 0 or 1.
  KIND_CHOICE, ///< An enum, whose words are listed in `values`.
  KIND_NUMBER, ///< An int: OPTION_AUTO, or from `low` to `high`.
} OptionKind;

typedef struct OptionRow {
  const char *name;
  OptionGroup group;
  size_t offset;
  const char *help;
  OptionKind kind;
  const char *values, *initial;
  int low, high;
} OptionRow;

#define AT(field) offsetof(Options, field)
#define NAME KIND_NAME, "name", "", 0, 0
#define FLAG(initial) KIND_FLAG, "false|true", #initial, 0, 0
#define SWITCH KIND_SWITCH, "auto|false|true", "auto", 0, 0
#define CHOICE(words, initial) KIND_CHOICE, words, initial, 0, 0
#define NUMBER(low, high) KIND_NUMBER, "auto|" #low ".." #high, "auto", low, high

static const OptionRow rows[] = {
    {"chip", OPTIONS_CHIP, AT(chip), "The chip, or a target ID such as gfx942:xnack-", NAME},
    {"raise", OPTIONS_RAISE, AT(raise), "Look for attention in linalg and TOSA", FLAG(true)},
    {"require", OPTIONS_RAISE, AT(require), "Fail if there is no attention", FLAG(false)},
    {"softmax", OPTIONS_RAISE, AT(softmax), "Also raise a softmax with no matmul before it",
     FLAG(false)},
    {"hide-finite", OPTIONS_RAISE, AT(hideFinite),
     "Take a mask value near the lowest float as -inf", FLAG(false)},
    {"remarks", OPTIONS_REMARKS, AT(remarks), "Say at each op what was decided, and why",
     FLAG(false)},
    {"guards", OPTIONS_BLOCKWISE, AT(guards), "Where to guard against rows with no visible key",
     CHOICE("auto|always|never", "auto")},
    {"exp", OPTIONS_BLOCKWISE, AT(exp), "Subtract the maximum exactly, or fused with the scale",
     CHOICE("auto|exact|fused", "auto")},
    {"tile-rows", OPTIONS_BLOCKWISE, AT(tileRows), "Query rows in a tile", NUMBER(1, 1024)},
    {"tile-keys", OPTIONS_BLOCKWISE, AT(tileKeys), "Keys in a block", NUMBER(1, 1024)},
    {"rescale-threshold", OPTIONS_BLOCKWISE, AT(rescaleThreshold),
     "Rescale once a weight could pass 2 to this power; 0 rescales on every block", NUMBER(0, 15)},
    {"batch-invariant", OPTIONS_BLOCKWISE, AT(batchInvariant),
     "Keep a row's bits independent of its batch; auto is on with split_kv(1)", SWITCH},
    {"map-blocks", OPTIONS_BLOCKWISE, AT(mapBlocks),
     "Find the blocks that mask, visible or bias hides, and skip them; auto is on unless few rows",
     SWITCH},
    {"narrow-sums", OPTIONS_BLOCKWISE, AT(narrowSums),
     "Use fp8 instructions that sum in fewer bits than f32, where the scores are small",
     FLAG(true)},
    {"waves", OPTIONS_DISTRIBUTION, AT(waves), "Waves in a workgroup", NUMBER(1, 16)},
    {"key-waves", OPTIONS_DISTRIBUTION, AT(keyWaves), "Waves that share a block's keys",
     NUMBER(1, 16)},
    {"dim-waves", OPTIONS_DISTRIBUTION, AT(dimWaves), "Waves that share the head dimension",
     NUMBER(1, 16)},
    {"matrix-size", OPTIONS_DISTRIBUTION, AT(matrixSize), "Width of the matrix instruction",
     NUMBER(16, 64)},
    {"lds-buffers", OPTIONS_DISTRIBUTION, AT(ldsBuffers), "LDS buffers for each of k and v",
     NUMBER(1, 2)},
    {"k-prefetch", OPTIONS_DISTRIBUTION, AT(kPrefetch),
     "Steps by which loads of k run ahead of LDS", NUMBER(0, 4)},
    {"v-prefetch", OPTIONS_DISTRIBUTION, AT(vPrefetch),
     "Steps by which loads of v run ahead of LDS", NUMBER(0, 4)},
    {"overlap", OPTIONS_DISTRIBUTION, AT(overlap),
     "The products that a wave's own softmax runs beside", CHOICE("auto|none|values|both", "auto")},
    {"ping-pong", OPTIONS_DISTRIBUTION, AT(pingPong), "Run two groups of waves half a step apart",
     SWITCH},
    {"longest-first", OPTIONS_DISTRIBUTION, AT(longestFirst),
     "Launch the row tiles with the most keys first", SWITCH},
    {"producer", OPTIONS_DISTRIBUTION, AT(producer),
     "Leave the loads of the products' operands to four more waves", SWITCH},
    {"format", OPTIONS_SERIALIZE, AT(format),
     "What the gpu.binary holds; mlir keeps the gpu.module",
     CHOICE("binary|asm|llvm|mlir", "binary")},
    {"isa", OPTIONS_CPU, AT(isa),
     "The CPU's vectors, and tiles for them; on the device cpu, auto is this machine's",
     CHOICE("auto|generic|avx2|avx512|avx512bf16", "auto")},
};

static bool equals(MlirStringRef text, const char *word) {
  return mlirStringRefEqual(text, stringRef(word));
}

static bool isOneOf(char letter, const char *letters) { return letter && strchr(letters, letter); }

/// Removes and returns what precedes the first of `separators`, and drops that separator.
static MlirStringRef takeUntil(MlirStringRef *text, const char *separators) {
  size_t length = 0;
  while (length < text->length && !isOneOf(text->data[length], separators))
    length++;
  MlirStringRef taken = {text->data, length};
  length += length < text->length;
  *text = (MlirStringRef){text->data + length, text->length - length};
  return taken;
}

/// The place of `word` in a list such as "a|b|c", or -1.
static int findWord(const char *words, MlirStringRef word) {
  MlirStringRef rest = stringRef(words);
  for (int i = 0; rest.length; i++)
    if (mlirStringRefEqual(takeUntil(&rest, "|"), word))
      return i;
  return -1;
}

static MlirStringRef wordAt(const char *words, int index) {
  MlirStringRef rest = stringRef(words);
  while (index-- > 0)
    takeUntil(&rest, "|");
  return takeUntil(&rest, "|");
}

/// A name is pasted into pipelines, so it may hold nothing that means something there.
static bool parseName(MlirStringRef text, char *name, size_t capacity) {
  if (text.length >= capacity)
    return false;
  for (size_t i = 0; i < text.length; i++)
    if (!isalnum((unsigned char)text.data[i]) && !isOneOf(text.data[i], "_:+-"))
      return false;
  memset(name, 0, capacity);
  memcpy(name, text.data, text.length);
  return true;
}

static bool parseNumber(const OptionRow *row, MlirStringRef text, int *number) {
  *number = 0;
  for (size_t i = 0; i < text.length; i++) {
    if (!isdigit((unsigned char)text.data[i]) || *number > row->high)
      return false;
    *number = (*number * 10) + (text.data[i] - '0');
  }
  return text.length && *number >= row->low && *number <= row->high;
}

/// A name with no value means true.
static bool parseTruth(MlirStringRef text, int *truth) {
  int word = text.length ? findWord("false|true|0|1", text) : 1;
  *truth = word % 2;
  return word >= 0;
}

static bool parseValue(const OptionRow *row, MlirStringRef text, Options *options) {
  void *field = (char *)options + row->offset;
  int value = OPTION_AUTO;
  bool isValid = false;
  switch (row->kind) {
  case KIND_NAME:
    return parseName(text, field, sizeof options->chip);
  case KIND_FLAG:
    isValid = parseTruth(text, &value);
    *(bool *)field = value == 1;
    return isValid;
  case KIND_SWITCH:
    isValid = equals(text, "auto") || parseTruth(text, &value);
    break;
  case KIND_CHOICE:
    value = findWord(row->values, text);
    isValid = value >= 0;
    break;
  case KIND_NUMBER:
    isValid = equals(text, "auto") || parseNumber(row, text, &value);
    break;
  }
  *(int *)field = value;
  return isValid;
}

static const char *formatValue(Arena *arena, const OptionRow *row, const Options *options) {
  const void *field = (const char *)options + row->offset;
  if (row->kind == KIND_NAME)
    return field;
  int value = row->kind == KIND_FLAG ? *(const bool *)field : *(const int *)field;
  if (row->kind == KIND_NUMBER)
    return value == OPTION_AUTO ? "auto" : arenaFormat(arena, "%d", value);
  MlirStringRef word = wordAt(row->values, value + (row->kind == KIND_SWITCH));
  return arenaFormat(arena, "%.*s", (int)word.length, word.data);
}

static bool refuseName(unsigned groups, MlirStringRef name, AttnError *error) {
  fail(error, "unknown option '%.*s'; %s", (int)minOf((int64_t)name.length, 100), name.data,
       groups ? "the options are" : "there are none");
  for (int i = 0; error && i < COUNT_OF(rows); i++)
    if (rows[i].group & groups)
      fail(error, "%s %s", error->message, rows[i].name);
  return false;
}

static MlirStringRef withoutQuotes(MlirStringRef text) {
  bool isQuoted = text.length >= 2 && (text.data[0] == '"' || text.data[0] == '\'') &&
                  text.data[text.length - 1] == text.data[0];
  return isQuoted ? (MlirStringRef){text.data + 1, text.length - 2} : text;
}

static bool setOption(unsigned groups, MlirStringRef name, MlirStringRef value, Options *options,
                      AttnError *error) {
  for (const OptionRow *row = rows; row < rows + COUNT_OF(rows); row++) {
    if (!(row->group & groups) || !equals(name, row->name))
      continue;
    return parseValue(row, withoutQuotes(value), options) ||
           fail(error, "option '%s' takes %s, not '%.*s'", row->name,
                row->kind == KIND_NAME ? "a chip's name" : row->values, (int)value.length,
                value.data);
  }
  return refuseName(groups, name, error);
}

Options defaultOptions(void) {
  Options options = {0};
  for (int i = 0; i < COUNT_OF(rows); i++)
    parseValue(&rows[i], stringRef(rows[i].initial), &options);
  return options;
}

bool parseOptionsOf(unsigned groups, MlirStringRef text, Options *options, AttnError *error) {
  while (text.length) {
    MlirStringRef value = takeUntil(&text, " \t\r\n");
    if (!value.length)
      continue;
    MlirStringRef name = takeUntil(&value, "=");
    if (!setOption(groups, name, value, options, error))
      return false;
  }
  return true;
}

bool parseOptions(MlirStringRef text, Options *options, AttnError *error) {
  return parseOptionsOf(OPTIONS_ALL, text, options, error);
}

const char *formatOptions(Arena *arena, unsigned groups, const Options *options) {
  const char *text = "";
  for (const OptionRow *row = rows; row < rows + COUNT_OF(rows); row++) {
    const char *value = formatValue(arena, row, options);
    if ((row->group & groups) && strcmp(value, row->initial) != 0)
      text = arenaFormat(arena, "%s%s%s=%s", text, *text ? " " : "", row->name, value);
  }
  return text;
}

bool summarizeOption(unsigned groups, int index, OptionSummary *summary) {
  for (const OptionRow *row = rows; row < rows + COUNT_OF(rows); row++) {
    if ((row->group & groups) && index-- == 0) {
      *summary = (OptionSummary){row->name, row->help, row->values, row->initial};
      return true;
    }
  }
  return false;
}

/// One entry of a dictionary such as `{guards = "never", "tile-rows" = 64, remarks}`.
static bool applyEntry(unsigned groups, MlirNamedAttribute entry, Options *options,
                       AttnError *error) {
  Arena arena = {0};
  MlirStringRef value = stringRef("?");
  if (mlirAttributeIsAString(entry.attribute))
    value = mlirStringAttrGetValue(entry.attribute);
  else if (mlirAttributeIsAUnit(entry.attribute))
    value = stringRef("");
  else if (mlirAttributeIsABool(entry.attribute))
    value = stringRef(mlirBoolAttrGetValue(entry.attribute) ? "true" : "false");
  else if (mlirAttributeIsAInteger(entry.attribute))
    value = stringRef(
        arenaFormat(&arena, "%lld", (long long)mlirIntegerAttrGetValueInt(entry.attribute)));
  bool isValid = setOption(groups, mlirIdentifierStr(entry.name), value, options, error);
  arenaFree(&arena);
  return isValid;
}

static bool applyAttribute(MlirAttribute attribute, Options *options, AttnError *error) {
  // A module is compiled for one chip, into one format.
  unsigned groups = OPTIONS_REMARKS | OPTIONS_BLOCKWISE | OPTIONS_DISTRIBUTION;
  if (mlirAttributeIsAString(attribute))
    return parseOptionsOf(groups, mlirStringAttrGetValue(attribute), options, error);
  if (!mlirAttributeIsADictionary(attribute))
    return fail(error, "expected a string such as \"guards=never\", or a dictionary");
  for (intptr_t i = 0; i < mlirDictionaryAttrGetNumElements(attribute); i++)
    if (!applyEntry(groups, mlirDictionaryAttrGetElement(attribute, i), options, error))
      return false;
  return true;
}

bool applyOpOptions(MlirOperation op, Options *options) {
  MlirAttribute attribute = attributeOf(op, "attn.options");
  AttnError error;
  if (!attribute.ptr)
    return true;
  bool isArray = mlirAttributeIsAArray(attribute);
  for (intptr_t i = 0; i < (isArray ? mlirArrayAttrGetNumElements(attribute) : 1); i++)
    if (!applyAttribute(isArray ? mlirArrayAttrGetElement(attribute, i) : attribute, options,
                        &error))
      return opError(op, "has bad attn.options: %s", error.message);
  return true;
}
