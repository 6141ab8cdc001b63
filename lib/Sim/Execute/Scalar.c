// Scalar integer instructions: the rows of ScalarOps.def. Scalar floats share the vector rows.
#include "Sim/Execute/Integers.h"
#include "Sim/Load/Decoder.h"
#include "Sim/Wave.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { READS_SCC = 1, WRITES_SCC = 2 };

typedef struct ScalarResult {
  uint64_t value;
  bool scc;
} ScalarResult;

typedef struct ScalarRow {
  const char *names;
  ScalarResult (*compute)(uint64_t first, uint64_t second, bool scc, uint32_t immediate);
  uint8_t result, sources[2]; ///< ValueType
  uint8_t traits;
} ScalarRow;

// Declares `name` as the low bits of `bits`, widened to 64.
#define AS_U16(name, bits) uint64_t name = (uint16_t)(bits)
#define AS_I16(name, bits) int64_t name = (int16_t)(bits)
#define AS_U32(name, bits) uint64_t name = (uint32_t)(bits)
#define AS_I32(name, bits) int64_t name = (int32_t)(bits)
#define AS_U64(name, bits) uint64_t name = (bits)
#define AS_I64(name, bits) int64_t name = (int64_t)(bits)
#define AS_NONE AS_U64

#define PASTE(prefix, line) prefix##line
#define FUNCTION_AT(line) PASTE(computeLine, line)
#define OP(names, result, a, b, value) ROW(names, 0, result, a, b, value, scc)
#define TEST(names, result, a, b, value) ROW(names, WRITES_SCC, result, a, b, value, d != 0)

#define ROW(names, traits, result, typeA, typeB, value, newScc)                                    \
  static ScalarResult FUNCTION_AT(__LINE__)(uint64_t first, uint64_t second, bool scc,             \
                                            uint32_t immediate) {                                  \
    AS_##typeA(a, first);                                                                          \
    AS_##typeB(b, second);                                                                         \
    AS_##result(d, value);                                                                         \
    (void)b, (void)scc, (void)immediate;                                                           \
    return (ScalarResult){(uint64_t)d, newScc};                                                    \
  }
#include "Sim/Execute/ScalarOps.def"
#undef ROW

static const ScalarRow rows[] = {
#define ROW(names, traits, result, a, b, value, scc)                                               \
  {names, FUNCTION_AT(__LINE__), TYPE_##result, {TYPE_##a, TYPE_##b}, traits},
#include "Sim/Execute/ScalarOps.def"
};

static uint64_t compute(Wave *wave, const ScalarOperation *scalar) {
  ScalarResult result = scalar->row->compute(readScalar(wave, &scalar->sources[0]),
                                             readScalar(wave, &scalar->sources[1]),
                                             wave->scalars[REGISTER_SCC], scalar->immediate);
  wave->scalars[REGISTER_SCC] = result.scc;
  return result.value;
}

static bool executeScalar(Wave *wave, const Operation *operation) {
  writeScalar(wave, &operation->scalar.result, compute(wave, &operation->scalar));
  return true;
}

static bool executeSaveExec(Wave *wave, const Operation *operation) {
  const Operand *exec = &operation->scalar.sources[1];
  uint64_t saved = readScalar(wave, exec);
  writeScalar(wave, exec, compute(wave, &operation->scalar));
  writeScalar(wave, &operation->scalar.result, saved);
  return true;
}

/// Finds the row of the mnemonic without the part from `first` to `end`.
static const ScalarRow *findWithout(Decoder *decoder, const char *first, const char *end) {
  char name[96];
  const char *mnemonic = decoder->syntax.mnemonic;
  (void)snprintf(name, sizeof name, "%.*s%s", (int)(first - mnemonic), mnemonic, end);
  return FIND_ROW(decoder, rows, name);
}

static const ScalarRow *findScalarRow(Decoder *decoder, uint32_t *relations) {
  const char *mnemonic = decoder->syntax.mnemonic;
  const char *save = strstr(mnemonic, "saveexec_");
  if (save)
    return findWithout(decoder, save, save + strlen("saveexec_"));
  if (!hasPrefix(mnemonic, "s_cmp_") && !hasPrefix(mnemonic, "s_cmpk_"))
    return FIND_ROW(decoder, rows, mnemonic);
  const char *relation = strchr(mnemonic + strlen("s_"), '_') + 1;
  const char *type = parseRelation(relation, relations);
  return type ? findWithout(decoder, relation, type) : NULL;
}

bool decodeScalar(Decoder *decoder) {
  uint32_t relations = 0;
  const char *mnemonic = decoder->syntax.mnemonic;
  const ScalarRow *row = hasPrefix(mnemonic, "s_") ? findScalarRow(decoder, &relations) : NULL;
  if (!row)
    return false;
  ScalarOperation *scalar = &decoder->operation->scalar;
  *scalar = (ScalarOperation){.row = row, .immediate = relations};
  decoder->instruction->kind = CLASS_SALU;
  decoder->operation->execute = executeScalar;
  int next = 0, sourceCount = row->sources[1] == TYPE_NONE ? 1 : 2;
  if (row->result != TYPE_NONE)
    scalar->result = listWrite(decoder, scalarOperand(decoder, next++, row->result));
  if (strstr(mnemonic, "saveexec")) {
    decoder->operation->execute = executeSaveExec;
    Operand exec = registers(REGISTER_EXEC, typeBits(row->result) / 32);
    scalar->sources[--sourceCount] = listWrite(decoder, listRead(decoder, exec));
  } else if (decoder->syntax.tokenCount < next + sourceCount) {
    next = 0;
  }
  for (int i = 0; i < sourceCount; i++)
    scalar->sources[i] = listRead(decoder, scalarOperand(decoder, next++, row->sources[i]));
  if (row->traits & READS_SCC)
    listRead(decoder, registers(REGISTER_SCC, 1));
  if (row->traits & WRITES_SCC)
    listWrite(decoder, registers(REGISTER_SCC, 1));
  return true;
}
