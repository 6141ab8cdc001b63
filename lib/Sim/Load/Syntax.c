#include "Sim/Load/Syntax.h"

#include "Sim/Operation.h"
#include "Support/Numbers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

bool isAmong(const char *name, const char *names) {
  size_t length = strlen(name);
  for (const char *at = length ? strstr(names, name) : NULL; at; at = strstr(at + length, name))
    if ((at == names || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
      return true;
  return false;
}

static bool removeSuffix(char *text, const char *suffix) {
  size_t length = strlen(text), suffixLength = strlen(suffix);
  if (length < suffixLength || strcmp(text + length - suffixLength, suffix) != 0)
    return false;
  text[length - suffixLength] = 0;
  return true;
}

static bool unwrap(char **text, const char *open, const char *close) {
  if (!hasPrefix(*text, open) || !removeSuffix(*text + strlen(open), close))
    return false;
  *text += strlen(open);
  return true;
}

static bool parseName(const char *text, Token *token) {
  static const struct {
    const char *name;
    TokenKind kind;
    int first, count;
    uint64_t bits;
  } names[] = {
      {"off", TOKEN_OFF, 0, 0, 0},
      {"null", TOKEN_OFF, 0, 0, 0},
      {"vcc", TOKEN_REGISTERS, REGISTER_VCC, 2, 0},
      {"vcc_lo", TOKEN_REGISTERS, REGISTER_VCC, 1, 0},
      {"vcc_hi", TOKEN_REGISTERS, REGISTER_VCC + 1, 1, 0},
      {"exec", TOKEN_REGISTERS, REGISTER_EXEC, 2, 0},
      {"exec_lo", TOKEN_REGISTERS, REGISTER_EXEC, 1, 0},
      {"exec_hi", TOKEN_REGISTERS, REGISTER_EXEC + 1, 1, 0},
      {"m0", TOKEN_REGISTERS, REGISTER_M0, 1, 0},
      {"src_scc", TOKEN_REGISTERS, REGISTER_SCC, 1, 0},
      {"flat_scratch", TOKEN_REGISTERS, 102, 2, 0},
      {"flat_scratch_lo", TOKEN_REGISTERS, 102, 1, 0},
      {"flat_scratch_hi", TOKEN_REGISTERS, 103, 1, 0},
      {"src_shared_base", TOKEN_APERTURE, 0, 0, LDS_APERTURE},
      {"src_private_base", TOKEN_APERTURE, 0, 0, SCRATCH_APERTURE},
  };
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (strcmp(text, names[i].name) == 0) {
      token->kind = names[i].kind;
      token->first = names[i].first;
      token->count = names[i].count;
      token->bits = names[i].bits;
      return true;
    }
  }
  return false;
}

/// `7`, `7.l`, `7.h` or `[4:7]`, within a file of `size` registers that starts at `base`.
static bool parseRange(const char *text, int base, int size, Token *token) {
  if (!text || !isdigit((unsigned char)text[*text == '[']))
    return false;
  char *end;
  long first = strtol(text + (*text == '['), &end, 10);
  long last = *end == ':' ? strtol(end + 1, &end, 10) : first;
  if (last < first || last >= size || (*end && !isAmong(end, "] .l .h")))
    return false;
  token->kind = TOKEN_REGISTERS;
  token->first = base + (int)first;
  token->count = (int)(last - first) + 1;
  token->isHighHalf = strcmp(end, ".h") == 0;
  return true;
}

/// Not strtod, which follows the locale. The inline constants are few.
static bool parseFloat(const char *text, Token *token) {
  static const struct {
    const char *text;
    double value;
  } constants[] = {
      {"0.5", 0.5}, {"1.0", 1}, {"2.0", 2}, {"4.0", 4}, {"0.15915494", 0.15915494309189532}};
  for (int i = 0; i < COUNT_OF(constants); i++) {
    if (hasPrefix(text + (*text == '-'), constants[i].text)) {
      token->kind = TOKEN_FLOAT;
      token->real = *text == '-' ? -constants[i].value : constants[i].value;
      return true;
    }
  }
  return false;
}

static bool parseNumber(const char *text, Token *token) {
  if (!isdigit((unsigned char)text[*text == '-']))
    return false;
  if (strchr(text, '.'))
    return parseFloat(text, token);
  char *end;
  token->bits = strtoull(text, &end, 0);
  token->kind = hasPrefix(text, "0x") ? TOKEN_LITERAL : TOKEN_INTEGER;
  return !*end;
}

static bool parseToken(const char *item, Token *token) {
  char storage[64], *text = storage;
  size_t bytes = strlen(item) + 1;
  if (bytes > sizeof storage)
    return false;
  memcpy(storage, item, bytes);
  *token = (Token){0};
  token->signExtends = unwrap(&text, "sext(", ")");
  token->negates = unwrap(&text, "neg(", ")") ||
                   (*text == '-' && !isdigit((unsigned char)text[1]) && unwrap(&text, "-", ""));
  token->isAbsolute = unwrap(&text, "|", "|");
  unwrap(&text, "lit(", ")");
  return parseRange(afterPrefix(text, "v"), REGISTER_VGPR, 256, token) ||
         parseRange(afterPrefix(text, "s"), 0, REGISTER_VCC, token) ||
         parseRange(afterPrefix(text, "a"), REGISTER_AGPR, 256, token) ||
         parseRange(afterPrefix(text, "ttmp"), REGISTER_TTMP, 16, token) ||
         parseNumber(text, token) || parseName(text, token);
}

/// Cuts the next item from `*cursor`. Separators within brackets do not count.
static char *cutItem(char **cursor) {
  char *item = *cursor + strspn(*cursor, " \t,"), *end = item;
  for (int depth = 0; *end && (depth > 0 || (*end != ' ' && *end != ',')); end++)
    depth += (*end == '(' || *end == '[') - (*end == ')' || *end == ']');
  *cursor = *end ? end + 1 : end;
  *end = 0;
  return item;
}

static Modifier parseModifier(char *item) {
  char *value = item + strcspn(item, ":(");
  if (*value)
    *value++ = 0;
  return (Modifier){.name = item, .value = value};
}

bool parseSyntax(const char *line, Syntax *syntax) {
  static const char *const encodings[] = {"_dpp", "_sdwa", "_e32", "_e64"};
  size_t length = strnlen(line, MAX_LINE - 1);
  memcpy(syntax->storage, line, length);
  syntax->storage[length] = 0;
  memset(syntax->tokens, 0, sizeof syntax->tokens);
  syntax->tokenCount = syntax->modifierCount = 0;
  char *cursor = syntax->storage;
  char *mnemonic = cutItem(&cursor);
  for (int i = 0; i < COUNT_OF(encodings); i++)
    removeSuffix(mnemonic, encodings[i]);
  syntax->mnemonic = mnemonic;
  for (char *item = cutItem(&cursor); *item; item = cutItem(&cursor)) {
    if (syntax->tokenCount == MAX_TOKENS || syntax->modifierCount == MAX_MODIFIERS)
      return false;
    Token token;
    if (parseToken(item, &token))
      syntax->tokens[syntax->tokenCount++] = token;
    else
      syntax->modifiers[syntax->modifierCount++] = parseModifier(item);
  }
  return true;
}

const char *takeModifier(Syntax *syntax, const char *name) {
  for (int i = 0; i < syntax->modifierCount; i++) {
    if (strcmp(syntax->modifiers[i].name, name) == 0) {
      syntax->modifiers[i].isTaken = true;
      return syntax->modifiers[i].value;
    }
  }
  return NULL;
}

void takeAllModifiers(Syntax *syntax) {
  for (int i = 0; i < syntax->modifierCount; i++)
    syntax->modifiers[i].isTaken = true;
}

int64_t takeNumber(Syntax *syntax, const char *name, int64_t absent) {
  const char *value = takeModifier(syntax, name);
  return value ? strtoll(value, NULL, 0) : absent;
}

uint32_t takeList(Syntax *syntax, const char *name, int fieldBits, uint32_t absent) {
  const char *value = takeModifier(syntax, name);
  if (!value)
    return absent;
  uint32_t fields = 0;
  for (int shift = 0; *value && shift < 32; value++) {
    if (isdigit((unsigned char)*value)) {
      fields |= (uint32_t)(*value - '0') << shift;
      shift += fieldBits;
    }
  }
  return fields;
}
