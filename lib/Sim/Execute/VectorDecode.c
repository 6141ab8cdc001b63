// Decodes lane-wise instructions. Their many encodings (SDWA, op_sel, true16, packed, mixed, dual)
// all come down to fields and sign bits of operands.
#include "Sim/Execute/Integers.h"
#include "Sim/Execute/Vector.h"
#include "Support/Numbers.h"

#include <stdio.h>
#include <string.h>

/// What a mnemonic says beyond the name of its row.
typedef struct Form {
  char name[96];
  bool isPacked, isScalar, comparesIntoScc, comparesIntoExec;
  uint32_t relations;
} Form;

const char *parseRelation(const char *text, uint32_t *relations) {
  // Each stands at the index that is its set of relations.
  static const char *const names[] = {"f_",
                                      "lt_",
                                      "eq_",
                                      "le_",
                                      "gt_",
                                      "lg_",
                                      "ge_",
                                      "o_",
                                      "u_",
                                      "nge_",
                                      "nlg_",
                                      "ngt_",
                                      "nle_",
                                      "neq_",
                                      "nlt_",
                                      "tru_",
                                      [16 + 5] = "ne_",
                                      [16 + 15] = "t_"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (names[i] && hasPrefix(text, names[i])) {
      *relations = (uint32_t)i % 16;
      return text + strlen(names[i]);
    }
  }
  return NULL;
}

static bool parseForm(const char *mnemonic, Form *form) {
  static const char *const prefixes[] = {"v_pk_", "v_dual_", "v_s_", "v_", "s_"};
  *form = (Form){.isPacked = hasPrefix(mnemonic, "v_pk_"), .isScalar = hasPrefix(mnemonic, "s_")};
  const char *stem = mnemonic;
  for (int i = 0; i < COUNT_OF(prefixes) && stem == mnemonic; i++)
    stem += hasPrefix(mnemonic, prefixes[i]) ? strlen(prefixes[i]) : 0;
  if (stem == mnemonic || (form->isScalar && !strstr(stem, "_f32") && !strstr(stem, "_f16")))
    return false;
  const char *family = "";
  form->comparesIntoExec = hasPrefix(stem, "cmpx_");
  if (form->comparesIntoExec || hasPrefix(stem, "cmp_")) {
    family = "cmp_";
    form->comparesIntoScc = form->isScalar;
    stem = strchr(stem, '_') + 1;
    const char *type = parseRelation(stem, &form->relations);
    stem = type ? type : stem;
  }
  (void)snprintf(form->name, sizeof form->name, "v_%s%s", family, stem);
  return true;
}

static int sourceCount(const VectorRow *row) {
  int count = 0;
  while (count < 3 && row->sources[count] != TYPE_NONE)
    count++;
  return count;
}

static void setField(Operand *operand, int index, int width) {
  operand->shift = (uint8_t)(index * width);
  operand->width = (uint8_t)width;
}

static uint32_t signBit(ValueType type) { return typeBits(type) == 16 ? 0x8000 : 0x80000000; }

static Operand decodeSource(Decoder *decoder, int index, ValueType type) {
  const Token *token = &decoder->syntax.tokens[index];
  Operand source = anyOperand(decoder, index, type);
  source.clearBits = token->isAbsolute ? signBit(type) : 0;
  source.flipBits = token->negates ? signBit(type) : 0;
  source.signExtends = token->signExtends;
  if (token->isHighHalf)
    setField(&source, 1, 16);
  return source;
}

/// Returns the index of the first source's token.
static int decodeResults(Decoder *decoder, const Form *form, VectorOperation *vector) {
  const VectorRow *row = vector->row;
  int next = 0;
  vector->writesExec = form->comparesIntoExec;
  if (form->comparesIntoScc)
    vector->result = registers(REGISTER_SCC, 1);
  else if (!form->comparesIntoExec || decoder->syntax.tokenCount > sourceCount(row))
    vector->result = anyOperand(decoder, next++, row->result);
  if (row->traits & ROW_WRITES_FLAG)
    vector->flag = scalarOperand(decoder, next++, TYPE_MASK);
  if (typeBits(row->result) == 16) {
    setField(&vector->result, decoder->syntax.tokens[0].isHighHalf, 16);
    vector->keepsRest = !decoder->isa->zeroesHighHalf || (row->traits & ROW_KEEPS_HALF) ||
                        (sourceCount(row) == 3 && !strstr(form->name, "_legacy_"));
  }
  return next;
}

static void decodeOperands(Decoder *decoder, const Form *form, VectorOperation *vector) {
  int next = decodeResults(decoder, form, vector);
  for (int i = 0; i < sourceCount(vector->row); i++) {
    ValueType type = vector->row->sources[i];
    if (i < 2 || next < decoder->syntax.tokenCount)
      vector->sources[i] = decodeSource(decoder, next++, type);
    else if (type == TYPE_MASK)
      vector->sources[i] = maskRegister(decoder, REGISTER_VCC);
    else
      vector->sources[i] = vector->result;
  }
  if (next != decoder->syntax.tokenCount)
    refuseOperands(decoder);
}

static void takeSdwaField(Decoder *decoder, const char *name, Operand *operand) {
  const char *field = takeModifier(&decoder->syntax, name);
  if (!field || strcmp(field, "DWORD") == 0)
    return;
  if (isAmong(field, "BYTE_0 BYTE_1 BYTE_2 BYTE_3 WORD_0 WORD_1"))
    setField(operand, field[5] - '0', *field == 'B' ? 8 : 16);
  else
    markUnsupported(decoder, "unknown field", field);
}

static void decodeSdwa(Decoder *decoder, VectorOperation *vector) {
  takeSdwaField(decoder, "src0_sel", &vector->sources[0]);
  takeSdwaField(decoder, "src1_sel", &vector->sources[1]);
  const char *unused = takeModifier(&decoder->syntax, "dst_unused");
  if (!unused)
    return;
  setField(&vector->result, 0, 0);
  takeSdwaField(decoder, "dst_sel", &vector->result);
  vector->keepsRest = strcmp(unused, "UNUSED_PRESERVE") == 0;
  vector->result.signExtends = strcmp(unused, "UNUSED_SEXT") == 0;
  if (vector->result.width)
    decoder->operation->hazards |= HAZARD_WRITES_FIELD;
}

/// op_sel has a bit for each source and then one for the result. A byte takes two.
static void decodeOperandSelection(Decoder *decoder, VectorOperation *vector) {
  const VectorRow *row = vector->row;
  const char *list = takeModifier(&decoder->syntax, "op_sel");
  uint32_t selected = takeList(&decoder->syntax, "op_sel", 1, 0);
  int listed = list ? (int)strlen(list) / 2 : 0;
  if (typeBits(row->result) == 16 && listed > 1 && (selected >> (listed - 1) & 1)) {
    selected &= ~(1U << (listed - 1));
    setField(&vector->result, 1, 16);
    vector->keepsRest = true;
    decoder->operation->hazards |= HAZARD_WRITES_FIELD;
  }
  if (row->sources[0] == TYPE_U8 && !vector->sources[0].width) {
    setField(&vector->sources[0], (int)(takeNumber(&decoder->syntax, "byte_sel", selected) & 3), 8);
    selected &= ~3U;
  }
  for (int i = 0; i < sourceCount(row); i++) {
    if (typeBits(row->sources[i]) == 16 && (selected >> i & 1)) {
      setField(&vector->sources[i], 1, 16);
      selected &= ~(1U << i);
    }
  }
  if (selected)
    markUnsupported(decoder, "unsupported use of", "op_sel");
}

/// v_fma_mix: op_sel_hi says which sources are f16, and op_sel which half they are in.
static void decodeMixed(Decoder *decoder, VectorOperation *vector) {
  uint32_t isHigh = takeList(&decoder->syntax, "op_sel", 1, 0);
  uint32_t isHalf = takeList(&decoder->syntax, "op_sel_hi", 1, 0);
  for (int i = 0; i < 3; i++) {
    if (isHalf >> i & 1) {
      vector->sources[i].constant = anyOperand(decoder, 1 + i, TYPE_F16).constant;
      vector->sources[i].widensHalf = true;
      setField(&vector->sources[i], (int)(isHigh >> i & 1), 16);
    }
  }
  if (strstr(decoder->syntax.mnemonic, "mixhi"))
    setField(&vector->result, 1, 16);
}

static void decodeDot(Decoder *decoder, VectorOperation *vector) {
  uint32_t low = takeList(&decoder->syntax, "neg_lo", 1, 0);
  uint32_t high = takeList(&decoder->syntax, "neg_hi", 1, 0);
  for (int i = 0; i < 2; i++)
    vector->sources[i].flipBits ^= (low >> i & 1) << 15 | (high >> i & 1) << 31;
  vector->sources[2].flipBits ^= (low >> 2 & 1) << 31;
  vector->sources[2].clearBits |= (high >> 2 & 1) << 31;
  decoder->operation->hazards |= HAZARD_DOT;
}

/// One element of a packed pair: half of a register, or one register of two.
static Operand elementOf(Decoder *decoder, Operand pair, ValueType type, uint32_t index) {
  if (typeBits(type) == 16)
    setField(&pair, (int)index, 16);
  else if (pair.count == 2)
    pair = registers(pair.first + (int)index, 1);
  else if (pair.count == 0)
    pair.constant >>= 32 * index;
  else
    refuseOperands(decoder);
  return pair;
}

static void decodePacked(Decoder *decoder, VectorOperation *low) {
  Syntax *syntax = &decoder->syntax;
  VectorOperation pair = *low, *high = ARENA_NEW(decoder->arena, VectorOperation, 1);
  uint32_t selected[] = {takeList(syntax, "op_sel", 1, 0), takeList(syntax, "op_sel_hi", 1, 7)};
  uint32_t negated[] = {takeList(syntax, "neg_lo", 1, 0), takeList(syntax, "neg_hi", 1, 0)};
  for (uint32_t half = 0; half < 2; half++) {
    VectorOperation *part = half ? high : low;
    *part = pair;
    part->result = elementOf(decoder, pair.result, pair.row->result, half);
    part->keepsRest = true;
    for (int i = 0; i < sourceCount(pair.row); i++) {
      ValueType type = pair.row->sources[i];
      part->sources[i] = elementOf(decoder, pair.sources[i], type, selected[half] >> i & 1);
      part->sources[i].flipBits = negated[half] >> i & 1 ? signBit(type) : 0;
    }
  }
  low->second = high;
  decoder->instruction->traits |= TRAIT_PACKED;
}

/// v_pk_mov_b32 takes one register from each of two pairs.
static void decodePackedMove(Decoder *decoder, VectorOperation *low) {
  uint32_t selected = takeList(&decoder->syntax, "op_sel", 1, 0);
  takeModifier(&decoder->syntax, "op_sel_hi");
  VectorOperation *high = ARENA_NEW(decoder->arena, VectorOperation, 1);
  Operand result = listWrite(decoder, vectorOperand(decoder, 0, 2));
  for (uint32_t half = 0; half < 2; half++) {
    Operand source = anyOperand(decoder, 1 + (int)half, TYPE_U32);
    *(half ? high : low) = (VectorOperation){
        .row = low->row,
        .result = elementOf(decoder, result, TYPE_U32, half),
        .sources = {listRead(decoder, elementOf(decoder, source, TYPE_U32, selected >> half & 1))}};
  }
  low->second = high;
  decoder->instruction->traits |= TRAIT_PACKED;
}

static void decodeOutputModifiers(Decoder *decoder, const Form *form, VectorOperation *vector) {
  Syntax *syntax = &decoder->syntax;
  ValueType type = vector->row->result;
  if (type == TYPE_F16 || type == TYPE_F32 || type == TYPE_F64) {
    vector->clamps = takeModifier(syntax, "clamp");
    vector->outputScale = takeModifier(syntax, "div") ? 0.5F : (float)takeNumber(syntax, "mul", 0);
  } else if (takeModifier(syntax, "clamp")) {
    const VectorRow *row =
        findVectorRow(decoder, arenaFormat(decoder->arena, "%s:clamp", form->name));
    if (row)
      vector->row = row;
    else
      markUnsupported(decoder, "unknown modifier", "clamp");
  }
}

static void listOperands(Decoder *decoder, const VectorOperation *vector) {
  listWrite(decoder, vector->result);
  listWrite(decoder, vector->flag);
  if (vector->writesExec)
    listWrite(decoder, maskRegister(decoder, REGISTER_EXEC));
  if (vector->row->traits & ROW_READS_VCC) {
    listRead(decoder, maskRegister(decoder, REGISTER_VCC));
    decoder->operation->hazards |= HAZARD_IMPLICIT_VCC;
  }
  for (int i = 0; i < 3; i++)
    listRead(decoder, vector->sources[i]);
}

/// A 16-bit source is a field even in the low half, so that the check of waits can tell.
static void markLowHalves(VectorOperation *vector) {
  for (int i = 0; i < sourceCount(vector->row); i++)
    if (typeBits(vector->row->sources[i]) == 16 && !vector->sources[i].width &&
        isVector(&vector->sources[i]))
      setField(&vector->sources[i], 0, 16);
}

static void decodePart(Decoder *decoder, const Form *form, VectorOperation *vector) {
  if (strcmp(decoder->syntax.mnemonic, "v_pk_mov_b32") == 0) {
    decodePackedMove(decoder, vector);
    return;
  }
  decodeOutputModifiers(decoder, form, vector);
  decodeOperands(decoder, form, vector);
  listOperands(decoder, vector);
  vector->immediate = (uint32_t)takeNumber(&decoder->syntax, "bitop3", form->relations);
  if (form->isPacked) {
    decodePacked(decoder, vector);
    return;
  }
  if (typeBits(vector->row->sources[0]) != 64)
    vector->dpp = decodeDpp(decoder);
  decodeSdwa(decoder, vector);
  if (strstr(form->name, "_mix"))
    decodeMixed(decoder, vector);
  else
    decodeOperandSelection(decoder, vector);
  if (vector->row->traits & ROW_DOT)
    decodeDot(decoder, vector);
  markLowHalves(vector);
  decoder->keepsResult =
      isVector(&vector->result) && (vector->dpp || (vector->result.width && vector->keepsRest));
}

static void decodeSecondHalf(Decoder *decoder) {
  refuseLeftoverModifiers(decoder);
  VectorOperation *second = ARENA_NEW(decoder->arena, VectorOperation, 1);
  Form form = {0};
  if (parseSyntax(decoder->secondHalf, &decoder->syntax) &&
      parseForm(decoder->syntax.mnemonic, &form))
    second->row = findVectorRow(decoder, form.name);
  if (second->row)
    decodePart(decoder, &form, second);
  else
    markUnsupported(decoder, "unknown instruction", decoder->syntax.mnemonic);
  decoder->operation->vector.second = second;
  decoder->instruction->traits |= TRAIT_DUAL;
}

bool decodeVector(Decoder *decoder) {
  Form form;
  const VectorRow *row =
      parseForm(decoder->syntax.mnemonic, &form) ? findVectorRow(decoder, form.name) : NULL;
  if (!row)
    return false;
  Instruction *instruction = decoder->instruction;
  Operation *operation = decoder->operation;
  instruction->kind = row->traits & ROW_TRANSCENDENTAL ? CLASS_TRANSCENDENTAL : CLASS_VALU;
  if (form.isScalar)
    instruction->kind = CLASS_SALU;
  if (row->result == TYPE_F64 || row->sources[0] == TYPE_F64)
    instruction->traits |= TRAIT_DOUBLE;
  operation->execute = executeVector;
  operation->vector.row = row;
  decodePart(decoder, &form, &operation->vector);
  if (decoder->secondHalf)
    decodeSecondHalf(decoder);
  if (hasPrefix(form.name, "v_movrel")) {
    operation->execute = executeRelativeMove;
    operation->vector.immediate =
        hasPrefix(form.name, "v_movrels") ? INDEXES_FIRST_SOURCE : INDEXES_RESULT;
    listRead(decoder, registers(REGISTER_M0, 1));
  }
  return true;
}
