// Writes a description's function in MLIR.
#include "Generate/Regions.h"
#include "Support/Numbers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void appendQuoted(AttnBytes *text, const char *string) {
  appendText(text, "\"");
  for (; *string; ++string) {
    unsigned char next = (unsigned char)*string;
    appendFormat(text, next < ' ' || next > '~' || next == '"' || next == '\\' ? "\\%02X" : "%c",
                 next);
  }
  appendText(text, "\"");
}

static void appendSymbol(AttnBytes *text, const char *name) {
  static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
  appendText(text, "@");
  if (name[0] > '9' && name[strspn(name, plain)] == '\0')
    appendText(text, name);
  else
    appendQuoted(text, name);
}

typedef enum Parts { NAMES = 1, TYPES = 2 } Parts;

static void appendList(AttnBytes *text, const Array *arrays, int count, unsigned parts,
                       const char *separator) {
  for (int n = 0; n < count; ++n) {
    appendText(text, n ? separator : "");
    if (parts & NAMES)
      appendFormat(text, "%%%s%s", arrays[n].name, parts & TYPES ? ": " : "");
    if (parts & TYPES)
      appendText(text, arrays[n].type);
  }
}

static void appendHeading(AttnBytes *text, const Description *description, const Signature *s) {
  const char *nextLine = ",\n    ";
  appendText(text, "func.func ");
  appendSymbol(text, textOr(description, SET_FUNCTION, "attention"));
  appendText(text, "(\n    ");
  appendList(text, s->operands, s->operandCount, NAMES | TYPES, nextLine);
  const Array tables[] = {s->table, s->visibleTable};
  for (int n = 0; n < COUNT_OF(tables); ++n)
    if (tables[n].type)
      appendFormat(text, "%s%%%s: %s", nextLine, tables[n].name, tables[n].type);
  appendText(text, s->onMemrefs ? nextLine : ")\n    -> (");
  appendList(text, s->outputs, s->outputCount, s->onMemrefs ? NAMES | TYPES : TYPES,
             s->onMemrefs ? nextLine : ", ");
  appendText(text, ") {\n");
}

/// MLIR wants a point in every float. This gives the fewest digits that read back the same.
static const char *realText(Arena *arena, const char *given) {
  float value = strtof(given, NULL);
  for (int digits = 1;; ++digits) {
    const char *text = arenaFormat(arena, "%#.*g", digits + 2, value);
    if (strtof(text, NULL) == value)
      return text;
  }
}

static void appendAttributes(AttnBytes *text, Arena *arena, const Description *description) {
  static const Setting order[] = {SET_LAYOUT,       SET_CAUSAL,  SET_ALIGN,   SET_WINDOW_LEFT,
                                  SET_WINDOW_RIGHT, SET_SCALE,   SET_SOFTCAP, SET_MAX_N_CTX_Q,
                                  SET_SPLIT_KV,     SET_DROPOUT, SET_D_BIAS,  SET_D_SINKS,
                                  SET_KV_LAYOUT};
  const char *space = "\n      ";
  for (int n = 0; n < COUNT_OF(order); ++n) {
    Setting setting = order[n];
    const char *value = description->values[setting];
    if (!value)
      continue;
    appendFormat(text, "%s%s", space, settingName(setting));
    if (setting == SET_SCALE || setting == SET_SOFTCAP || setting == SET_DROPOUT)
      appendFormat(text, "(%s)", realText(arena, value));
    else if (setting == SET_LAYOUT || setting == SET_KV_LAYOUT || setting == SET_ALIGN)
      appendFormat(text, "(%s)", value);
    else if (setting != SET_CAUSAL && setting != SET_D_BIAS && setting != SET_D_SINKS)
      appendFormat(text, "(%" PRId64 ")", numberOr(description, setting, 0));
    space = " ";
  }
}

static void appendOp(AttnBytes *text, Arena *arena, const Description *description,
                     const Signature *s) {
  appendText(text, "  ");
  if (!s->onMemrefs) {
    appendList(text, s->outputs, s->outputCount, NAMES, ", ");
    appendText(text, " = ");
  }
  appendText(text, isSet(description, SET_BACKWARD)    ? "attn.attention_backward "
                   : isSet(description, SET_APPEND_KV) ? "attn.append_kv "
                   : isSet(description, SET_BLOCK_MAP) ? "attn.block_map "
                                                       : "attn.attention ");
  appendList(text, s->operands, s->leadingCount, NAMES, ", ");
  if (isSet(description, SET_V_SLICE))
    appendFormat(text, ", %%k\n      v_slice(%" PRId64 ", %" PRId64 ")",
                 numberOr(description, SET_V_SLICE, 0), s->dValue);
  const Array *origin = s->operands + s->operandCount - s->originCount;
  for (const Array *array = s->operands + s->leadingCount; array < origin; ++array)
    appendFormat(text, "\n      %s(%%%s : %s)", array->name, array->name, array->type);
  if (s->originCount) {
    appendText(text, "\n      origin(");
    appendList(text, origin, s->originCount, NAMES, ", ");
    appendText(text, ")");
  }
  if (isSet(description, SET_D_TABLE))
    appendFormat(text, "\n      d_tables(%%table : %s)", s->table.type);
  int64_t rows = numberOr(description, SET_BLOCK_ROWS, DEFAULT_BLOCK_SIZE);
  if (isSet(description, SET_BLOCK_ROWS) || isSet(description, SET_BLOCK_KEYS))
    appendFormat(text, "\n      block_size(%" PRId64 ", %" PRId64 ")", rows,
                 numberOr(description, SET_BLOCK_KEYS, rows));
  appendAttributes(text, arena, description);
  if (s->onMemrefs) {
    appendText(text, "\n      outs(");
    appendList(text, s->outputs, s->outputCount, NAMES, ", ");
    appendText(text, " : ");
    appendList(text, s->outputs, s->outputCount, TYPES, ", ");
    appendText(text, ")");
  }
  if (isSet(description, SET_OPTIONS)) {
    appendText(text, "\n      {attn.options = ");
    appendQuoted(text, description->values[SET_OPTIONS]);
    appendText(text, "}");
  }
  appendText(text, "\n      : ");
  appendList(text, s->operands, s->leadingCount, TYPES, ", ");
  if (isSet(description, SET_V_SLICE))
    appendFormat(text, ", %s", s->operands[CLAUSE_K].type);
  if (!s->onMemrefs) {
    appendText(text, "\n      -> ");
    appendList(text, s->outputs, s->outputCount, TYPES, ", ");
  }
}

static void appendReturn(AttnBytes *text, const Signature *s) {
  appendText(text, "\n  return");
  if (!s->onMemrefs) {
    appendText(text, " ");
    appendList(text, s->outputs, s->outputCount, NAMES, ", ");
    appendText(text, " : ");
    appendList(text, s->outputs, s->outputCount, TYPES, ", ");
  }
  appendText(text, "\n}\n");
}

char *describeInMlir(const Description *description, AttnError *error) {
  Arena arena = {0};
  AttnBytes text = {0};
  Signature signature;
  if (deriveSignature(&arena, description, &signature, error)) {
    appendHeading(&text, description, &signature);
    appendOp(&text, &arena, description, &signature);
    if (appendRegion(&text, &arena, description, &signature, SET_SCORE, error) &&
        appendRegion(&text, &arena, description, &signature, SET_VISIBLE, error))
      appendReturn(&text, &signature);
    else
      attnBytesFree(&text);
  }
  arenaFree(&arena);
  return text.data;
}
