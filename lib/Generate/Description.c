#include "Generate/Settings.h"

#include "Support/Error.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum Kind {
  KIND_SWITCH,
  KIND_COUNT,   ///< From 0.
  KIND_SIZE,    ///< A count, or dynamic.
  KIND_INTEGER, ///< Any: the verifier knows best what to say of a bad one.
  KIND_REAL,
  KIND_CHOICE,
  KIND_SHAPE, ///< Of an operand that broadcasts. "true" is the full one.
  KIND_TEXT,
} Kind;

typedef struct SettingRow {
  const char *name;
  Kind kind;
  const char *values, *help;
} SettingRow;

#define SWITCH KIND_SWITCH, ""
#define COUNT KIND_COUNT, "N"
#define SIZE KIND_SIZE, "N|dynamic"
#define INTEGER KIND_INTEGER, "N"
#define REAL KIND_REAL, "X"
#define SHAPE KIND_SHAPE, "SHAPE"
#define INPUT_TYPE KIND_CHOICE, "f16|bf16|f32|f8E4M3FN|f8E4M3FNUZ|f8E5M2|i8"
#define WIDE_TYPE KIND_CHOICE, "f16|bf16|f32"

static const SettingRow rows[SETTING_COUNT] = {
    [SET_BATCH_SIZE] = {"batch_size", SIZE, "sequences (1)"},
    [SET_N_HEAD] = {"n_head", COUNT, "query heads (1)"},
    [SET_N_KV_HEAD] = {"n_kv_head", COUNT, "key and value heads (n_head)"},
    [SET_N_CTX] = {"n_ctx", SIZE, "both lengths (256)"},
    [SET_N_CTX_Q] = {"n_ctx_q", SIZE, "queries; with thd, of all sequences together"},
    [SET_N_CTX_KV] = {"n_ctx_kv", SIZE, "keys; with thd and no pages, likewise"},
    [SET_D_HEAD] = {"d_head", COUNT, "features of q and k (64)"},
    [SET_D_VALUE] = {"d_value", COUNT, "features of v (d_head)"},
    [SET_V_SLICE] = {"v_slice", INTEGER, "take no v: the values are k's features from this one on"},
    [SET_LAYOUT] = {"layout", KIND_CHOICE, "bhsd|bshd|thd", "order of the dimensions (bhsd)"},
    [SET_KV_LAYOUT] = {"kv_layout", KIND_CHOICE, "vectorized", "of a paged cache (layout)"},
    [SET_RANK] = {"rank", KIND_CHOICE, "3|4", "3 drops the head dimension of bhsd"},
    [SET_TYPE] = {"type", INPUT_TYPE, "of q (f16)"},
    [SET_KV_TYPE] = {"kv_type", INPUT_TYPE, "of k and v (type)"},
    [SET_V_TYPE] = {"v_type", INPUT_TYPE, "of v, which under an i8 q is free (kv_type)"},
    [SET_OUT_TYPE] = {"out_type", WIDE_TYPE, "of the output (type; bf16 for 8 bits)"},
    [SET_LSE] = {"lse", SWITCH, "also give the log-sum-exp"},
    [SET_SCALE] = {"scale", REAL, "factor of the scores (1/sqrt(d_head))"},
    [SET_SOFTCAP] = {"softcap", REAL, "cap of the scores"},
    [SET_CAUSAL] = {"causal", SWITCH, "hide the keys past the diagonal"},
    [SET_ALIGN] = {"align", KIND_CHOICE, "top_left|bottom_right", "where the diagonal sits"},
    [SET_WINDOW_LEFT] = {"window_left", INTEGER, "visible keys before the diagonal"},
    [SET_WINDOW_RIGHT] = {"window_right", INTEGER, "visible keys after the diagonal"},
    [SET_MASK] = {"mask", SHAPE, "take a mask"},
    [SET_BIAS] = {"bias", SHAPE, "take a bias"},
    [SET_BIAS_TYPE] = {"bias_type", WIDE_TYPE, "of the bias (f32)"},
    [SET_Q_LENS] = {"q_lens", SWITCH, "take each sequence's count of queries"},
    [SET_KV_LENS] = {"kv_lens", SWITCH, "take the end of each sequence's keys"},
    [SET_KV_STARTS] = {"kv_starts", SWITCH, "take the start of each sequence's keys"},
    [SET_MAX_N_CTX_Q] = {"max_n_ctx_q", INTEGER, "with thd, the longest sequence of queries"},
    [SET_PAGE_SIZE] = {"page_size", COUNT, "page the cache: take kv_lens and a block table"},
    [SET_PAGES] = {"pages", SIZE, "in the cache (batch_size * max_pages)"},
    [SET_MAX_PAGES] = {"max_pages", SIZE, "of one sequence (enough for n_ctx_kv)"},
    [SET_SINKS] = {"sinks", SWITCH, "take a sink for each head"},
    [SET_Q_SCALE] = {"q_scale", SHAPE, "take factors of q"},
    [SET_K_SCALE] = {"k_scale", SHAPE, "take factors of k"},
    [SET_V_SCALE] = {"v_scale", SHAPE, "take factors of v"},
    [SET_DROPOUT] = {"dropout", REAL, "share of the weights to drop; takes a seed"},
    [SET_ORIGIN] = {"origin", SWITCH, "take the op's place in a larger problem"},
    [SET_SPLIT_KV] = {"split_kv", INTEGER, "partial results (the compiler chooses)"},
    [SET_SCORE] = {"score", KIND_TEXT, "alibi|relative|document|integers|tanh|leaky|asinh|OPS",
                   "score function; OPS use %s %b %h %i %j %p and end in attn.yield"},
    [SET_SCORE_TABLE] = {"score_table", KIND_TEXT, "SHAPExTYPE", "of the %table that OPS read"},
    [SET_VISIBLE] = {"visible", KIND_TEXT, "causal|dilated|checkers|document|OPS",
                     "which keys are visible; OPS use %b %h %i %j %p and end in attn.yield"},
    [SET_VISIBLE_TABLE] = {"visible_table", KIND_TEXT, "SHAPExTYPE",
                           "of the %visible_table that those read"},
    [SET_BLOCKS] = {"blocks", SHAPE, "take a block map; q and k count blocks"},
    [SET_BLOCK_ROWS] = {"block_rows", INTEGER, "of a block of the map (128)"},
    [SET_BLOCK_KEYS] = {"block_keys", INTEGER, "of a block of the map (block_rows)"},
    [SET_BLOCK_MAP] = {"block_map", SHAPE, "take q, k and what hides scores, and give a block map"},
    [SET_APPEND_KV] = {"append_kv", SWITCH, "write n_ctx_q tokens into a cache; d_value 0 is no v"},
    [SET_SLOT_TYPE] = {"slot_type", KIND_CHOICE, "i32|i64", "of its slots (i32)"},
    [SET_COMPUTE_SCALES] = {"compute_scales", SWITCH, "also write a scale for each token and head"},
    [SET_BACKWARD] = {"backward", SWITCH, "take out, lse and d_out, and give dq, dk and dv"},
    [SET_D_LSE] = {"d_lse", SWITCH, "also take the gradient of lse"},
    [SET_D_BIAS] = {"d_bias", SWITCH, "also give the gradient of the bias"},
    [SET_D_SINKS] = {"d_sinks", SWITCH, "also give the gradient of the sinks"},
    [SET_D_TABLE] = {"d_table", SWITCH, "also give the gradient of the score function's table"},
    [SET_D_OUT_TYPE] = {"d_out_type", WIDE_TYPE, "of d_out (out_type)"},
    [SET_GRADIENT_TYPE] = {"gradient_type", WIDE_TYPE,
                           "of dq, dk, dv and d_bias (their operands')"},
    [SET_MEMREFS] = {"memrefs", KIND_CHOICE, "dense|strided", "take memrefs, and write to outs"},
    [SET_ROW_PADDING] = {"row_padding", COUNT, "strided memrefs with N elements between rows"},
    [SET_POSITION_STRIDE] = {"position_stride", COUNT,
                             "strided memrefs whose queries and keys start N elements apart"},
    [SET_OPTIONS] = {"options", KIND_TEXT, "TEXT", "the op's attn.options"},
    [SET_FUNCTION] = {"function", KIND_TEXT, "NAME", "the function's name (attention)"},
};

const char *settingName(Setting setting) { return rows[setting].name; }

bool summarizeSetting(int index, SettingSummary *summary) {
  if (index >= SETTING_COUNT)
    return false;
  const SettingRow *row = &rows[index];
  *summary = (SettingSummary){row->name, row->help, row->values,
                              row->kind != KIND_SWITCH && row->kind != KIND_SHAPE};
  return true;
}

Description *createDescription(void) { return calloc(1, sizeof(Description)); }

void destroyDescription(Description *description) {
  for (int n = 0; description && n < SETTING_COUNT; ++n)
    free(description->values[n]);
  free(description);
}

static bool isAmong(const char *word, size_t length, const char *words) {
  for (; *words; words += *words == '|') {
    size_t next = strcspn(words, "|");
    if (next == length && memcmp(words, word, length) == 0)
      return true;
    words += next;
  }
  return false;
}

static bool isOneOf(const char *word, const char *words) {
  return isAmong(word, strlen(word), words);
}

const char *textOfSetting(const Description *description, const char *name) {
  for (int n = 0; n < SETTING_COUNT; ++n)
    if (strcmp(rows[n].name, name) == 0)
      return description->values[n];
  return NULL;
}

bool isSetTo(const Description *description, Setting setting, const char *word) {
  return strcmp(textOr(description, setting, ""), word) == 0;
}

int64_t numberOr(const Description *description, Setting setting, int64_t absent) {
  const char *value = description->values[setting];
  return !value ? absent : isOneOf(value, "dynamic|?") ? ANY_SIZE : strtoll(value, NULL, 10);
}

static bool isInteger(const char *value, int64_t low, int64_t high) {
  char *end = NULL;
  errno = 0;
  int64_t number = strtoll(value, &end, 10);
  return *value && !*end && !errno && low <= number && number <= high;
}

static bool isShape(const char *value) {
  for (int rank = 1; rank <= ATTN_MAX_RANK; ++rank, ++value) {
    size_t length = strcspn(value, "x");
    if (!isAmong(value, length, "b|h|q|k|?") &&
        (length == 0 || length > 10 || strspn(value, "0123456789") != length))
      return false;
    value += length;
    if (!*value)
      return true;
  }
  return false;
}

/// Returns null if the value is good, and otherwise what would be.
static const char *objectionTo(const SettingRow *row, const char *value) {
  char *end = NULL;
  switch (row->kind) {
  case KIND_SWITCH:
    return isOneOf(value, "true|false") ? NULL : "true or false";
  case KIND_COUNT:
    return isInteger(value, 0, INT32_MAX) ? NULL : "a number from 0 to 2147483647";
  case KIND_SIZE:
    return isInteger(value, 0, INT32_MAX) || isOneOf(value, "dynamic|?")
               ? NULL
               : "a number from 0 to 2147483647, or dynamic";
  case KIND_INTEGER:
    return isInteger(value, -INT64_MAX, INT64_MAX) ? NULL : "a whole number";
  case KIND_REAL:
    return isfinite(strtof(value, &end)) && *value && !*end ? NULL : "a finite f32";
  case KIND_CHOICE:
    return isOneOf(value, row->values) ? NULL : row->values;
  case KIND_SHAPE:
    return isOneOf(value, "true|false|scalar|tokens") || isShape(value)
               ? NULL
               : "true, false, scalar, tokens, or a shape such as bx1xqxk or 8x?x512";
  default:
    return NULL;
  }
}

static bool isName(const char *given, const char *name) {
  while (*name && *name == (*given == '-' ? '_' : *given)) {
    ++given;
    ++name;
  }
  return !*given && !*name;
}

bool setDescription(Description *description, const char *name, const char *value,
                    AttnError *error) {
  int n = 0;
  while (n < SETTING_COUNT && !isName(name, rows[n].name))
    ++n;
  if (n == SETTING_COUNT)
    return fail(error, "unknown setting '%s'", name);
  const char *objection = objectionTo(&rows[n], value);
  if (objection)
    return fail(error, "%s takes %s, not '%s'", rows[n].name, objection, value);
  bool isOff =
      (rows[n].kind == KIND_SWITCH || rows[n].kind == KIND_SHAPE) && isOneOf(value, "false");
  char *copy = isOff ? NULL : strdup(value);
  if (!copy && !isOff)
    return fail(error, "out of memory");
  free(description->values[n]);
  description->values[n] = copy;
  return true;
}

bool parseDescription(Description *description, const char *text, AttnError *error) {
  static const char spaces[] = " \t\r\n";
  char *copy = strdup(text), *rest = NULL;
  if (!copy)
    return fail(error, "out of memory");
  bool isValid = true;
  for (char *name = strtok_r(copy, spaces, &rest); name && isValid;
       name = strtok_r(NULL, spaces, &rest)) {
    char *equals = strchr(name, '=');
    if (equals)
      *equals = '\0';
    isValid = setDescription(description, name, equals ? equals + 1 : "true", error);
  }
  free(copy);
  return isValid;
}
