// Splits a line of LLVM's disassembly into mnemonic, operands and modifiers.
#ifndef ATTN_SIM_LOAD_SYNTAX_H
#define ATTN_SIM_LOAD_SYNTAX_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { MAX_LINE = 512, MAX_TOKENS = 8, MAX_MODIFIERS = 12 };

typedef enum TokenKind {
  TOKEN_MISSING,
  TOKEN_OFF, ///< `off` or `null`.
  TOKEN_REGISTERS,
  TOKEN_INTEGER, ///< An inline constant.
  TOKEN_FLOAT,   ///< An inline constant.
  TOKEN_LITERAL, ///< Bits that follow the instruction.
  TOKEN_APERTURE,
} TokenKind;

typedef struct Token {
  TokenKind kind;
  int first, count;
  uint64_t bits;
  double real;
  bool isHighHalf; ///< v0.h
  bool negates, isAbsolute, signExtends;
} Token;

/// `name`, `name:value` or `name(value)`.
typedef struct Modifier {
  const char *name, *value;
  bool isTaken;
} Modifier;

typedef struct Syntax {
  char storage[MAX_LINE];
  const char *mnemonic; ///< Without an encoding's suffix.
  Token tokens[MAX_TOKENS];
  Modifier modifiers[MAX_MODIFIERS];
  int tokenCount, modifierCount;
} Syntax;

/// Returns false if the line has more parts than fit.
bool parseSyntax(const char *line, Syntax *syntax);

/// Marks a modifier as understood. Returns its value ("" if it has none), or null if it is absent.
const char *takeModifier(Syntax *syntax, const char *name);
int64_t takeNumber(Syntax *syntax, const char *name, int64_t absent);
void takeAllModifiers(Syntax *syntax);

/// Takes `name:[1,0,...]` as fields of `fieldBits` bits, the first lowest.
uint32_t takeList(Syntax *syntax, const char *name, int fieldBits, uint32_t absent);

static inline bool hasPrefix(const char *text, const char *prefix) {
  for (; *prefix && *text == *prefix; prefix++)
    text++;
  return !*prefix;
}

/// The text after `prefix`, or null if it does not start so.
static inline const char *afterPrefix(const char *text, const char *prefix) {
  return hasPrefix(text, prefix) ? text + strlen(prefix) : NULL;
}

/// Whether `name` is one of `names`, which are separated by spaces.
bool isAmong(const char *name, const char *names);

#endif
