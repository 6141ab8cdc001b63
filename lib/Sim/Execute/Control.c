// Branches, calls, waits, barriers, modes, and the hints that change no result.
#include "Sim/Load/Decoder.h"
#include "Sim/Wave.h"
#include "Support/Numbers.h"

#include <string.h>

enum {
  MODE_REGISTER = 1,
  /// Rounding to nearest, subnormals of f16 and f64 kept, and no clamping of overflows.
  MODE_FIXED_BITS = 0xcf | 1 << 23,
  MODE_FIXED_VALUE = 0xc0,
};

static bool executeNothing(Wave *wave, const Operation *operation) {
  (void)wave, (void)operation;
  return true;
}

static bool executeEnd(Wave *wave, const Operation *operation) {
  (void)operation;
  wave->state = WAVE_ENDED;
  return true;
}

static bool executeTrap(Wave *wave, const Operation *operation) {
  (void)operation;
  return fault(wave, "the kernel trapped");
}

/// `immediate` is whether the branch is taken when its condition is not 0.
static bool executeBranch(Wave *wave, const Operation *operation) {
  if ((readScalar(wave, &operation->scalar.sources[0]) != 0) == operation->scalar.immediate)
    wave->next = operation->instruction->target;
  return true;
}

static bool executeGetPc(Wave *wave, const Operation *operation) {
  const uint8_t *image = wave->group->dispatch->module->image;
  writeScalar(wave, &operation->scalar.result,
              (uintptr_t)image + operation->instruction->address + 4);
  return true;
}

static bool executeJump(Wave *wave, const Operation *operation) {
  const AttnSimModule *module = wave->group->dispatch->module;
  wave->next = instructionAt(module, readScalar(wave, &operation->scalar.sources[0]) -
                                         (uintptr_t)module->image);
  return executeGetPc(wave, operation);
}

static bool executeBarrier(Wave *wave, const Operation *operation) {
  if (operation->instruction->traits & TRAIT_BARRIER_SIGNAL) {
    if (wave->hasSignalled)
      return fault(wave, "divergent barrier: the wave signals again before it has waited");
    wave->hasSignalled = true;
  }
  if (operation->instruction->traits & TRAIT_BARRIER_WAIT) {
    if (!wave->hasSignalled)
      return fault(wave,
                   "divergent barrier: the wave waits for a barrier that it has not signalled");
    wave->hasSignalled = false;
    wave->state = WAVE_AT_BARRIER;
  }
  return true;
}

bool checkMode(Wave *wave) {
  return (wave->mode & MODE_FIXED_BITS) == MODE_FIXED_VALUE ||
         fault(wave,
               "unsupported floating-point mode 0x%x: the simulator rounds to nearest, keeps "
               "f16 and f64 subnormals, and does not clamp overflows",
               wave->mode);
}

/// `result` describes the field of MODE.
static bool executeSetMode(Wave *wave, const Operation *operation) {
  const Operand *field = &operation->scalar.result;
  uint32_t bits = bitField(~0U, 0, field->width) << field->shift;
  uint32_t value = (uint32_t)readScalar(wave, &operation->scalar.sources[0]) << field->shift;
  wave->mode = (wave->mode & ~bits) | (value & bits);
  return checkMode(wave);
}

static bool executeSetIndexing(Wave *wave, const Operation *operation) {
  wave->indexing = operation->scalar.immediate;
  if (wave->indexing)
    wave->scalars[REGISTER_M0] =
        (readScalar(wave, &operation->scalar.sources[0]) & 0xff) | wave->indexing << 12;
  return true;
}

/// The 16 bits that most of these instructions hold.
static uint32_t operandBits(const Decoder *decoder) { return bitField(decoder->firstWord, 0, 16); }

static void decodeBranch(Decoder *decoder) {
  const char *mnemonic = decoder->syntax.mnemonic;
  ScalarOperation *scalar = &decoder->operation->scalar;
  if (strstr(mnemonic, "_scc"))
    scalar->sources[0] = listRead(decoder, registers(REGISTER_SCC, 1));
  else if (hasPrefix(mnemonic, "s_cbranch"))
    scalar->sources[0] = listRead(
        decoder, maskRegister(decoder, strstr(mnemonic, "_vcc") ? REGISTER_VCC : REGISTER_EXEC));
  scalar->immediate = strstr(mnemonic, "nz") || strstr(mnemonic, "scc1");
  decoder->instruction->target = 0;
  decoder->instruction->immediate = (int16_t)operandBits(decoder);
}

static void decodePc(Decoder *decoder) {
  ScalarOperation *scalar = &decoder->operation->scalar;
  int next = 0;
  if (!hasPrefix(decoder->syntax.mnemonic, "s_setpc"))
    scalar->result = listWrite(decoder, scalarOperand(decoder, next++, TYPE_U64));
  if (!hasPrefix(decoder->syntax.mnemonic, "s_getpc"))
    scalar->sources[0] = listRead(decoder, scalarOperand(decoder, next, TYPE_U64));
}

static void decodeImmediate(Decoder *decoder) {
  decoder->instruction->immediate = (int32_t)operandBits(decoder);
  if (strcmp(decoder->syntax.mnemonic, "s_setprio") == 0)
    decoder->instruction->traits |= TRAIT_SET_PRIORITY;
}

static void decodeWait(Decoder *decoder) {
  Syntax *syntax = &decoder->syntax;
  uint8_t *waits = decoder->instruction->waits;
  takeModifier(syntax, "expcnt");
  waits[COUNTER_LOAD] = (uint8_t)takeNumber(syntax, "vmcnt", NO_WAIT);
  waits[COUNTER_LDS] = (uint8_t)takeNumber(syntax, "lgkmcnt", NO_WAIT);
  if (strcmp(syntax->mnemonic, "s_wait_idle") == 0)
    memset(waits, 0, COUNTER_COUNT);
}

/// The mnemonic names its counters. With two, the first one's count is in the upper byte.
static void decodeNamedWait(Decoder *decoder) {
  static const struct {
    const char *name;
    WaitCounter counter;
  } counters[] = {{"_dscnt", COUNTER_LDS},      {"_lgkmcnt", COUNTER_LDS},
                  {"_loadcnt", COUNTER_LOAD},   {"_vmcnt", COUNTER_LOAD},
                  {"_storecnt", COUNTER_STORE}, {"_vscnt", COUNTER_STORE},
                  {"_kmcnt", COUNTER_SCALAR}};
  if (decoder->syntax.tokens[0].kind == TOKEN_REGISTERS)
    refuseOperands(decoder);
  for (int i = 0, shift = 0; i < COUNT_OF(counters); i++) {
    if (strstr(decoder->syntax.mnemonic, counters[i].name)) {
      decoder->instruction->waits[counters[i].counter] =
          (uint8_t)bitField(decoder->firstWord, shift, 6);
      shift += 8;
    }
  }
}

static void decodeBarrier(Decoder *decoder) {
  const char *mnemonic = decoder->syntax.mnemonic;
  if (!strstr(mnemonic, "_wait"))
    decoder->instruction->traits |= TRAIT_BARRIER_SIGNAL;
  if (!strstr(mnemonic, "_signal"))
    decoder->instruction->traits |= TRAIT_BARRIER_WAIT;
  // Barrier -1 is the workgroup's.
  if (decoder->syntax.tokenCount && (uint16_t)decoder->syntax.tokens[0].bits != UINT16_MAX)
    refuseOperands(decoder);
}

static void decodeHint(Decoder *decoder) {
  const char *mnemonic = decoder->syntax.mnemonic;
  bool waitsForValu =
      isAmong(mnemonic, "s_waitcnt_depctr s_wait_alu") && bitField(decoder->firstWord, 12, 4) == 0;
  if (waitsForValu || hasPrefix(mnemonic, "buffer_"))
    decoder->operation->hazards |= HAZARD_DRAINS_VALU;
  if (strcmp(mnemonic, "global_inv") == 0)
    decoder->instruction->counters = 1 << COUNTER_LOAD;
  if (hasPrefix(mnemonic, "global_wb"))
    decoder->instruction->counters = 1 << COUNTER_STORE;
  takeAllModifiers(&decoder->syntax);
}

static void decodeMessage(Decoder *decoder) {
  if (!strstr(decoder->instruction->text, "MSG_DEALLOC_VGPRS"))
    refuseOperands(decoder);
  takeAllModifiers(&decoder->syntax);
}

static void decodeSetMode(Decoder *decoder) {
  ScalarOperation *scalar = &decoder->operation->scalar;
  uint32_t bits = operandBits(decoder);
  if (!hasPrefix(decoder->syntax.mnemonic, "s_setreg")) {
    scalar->result =
        (Operand){.shift = hasPrefix(decoder->syntax.mnemonic, "s_denorm") ? 4 : 0, .width = 4};
    scalar->sources[0].constant = bits;
    return;
  }
  if (bitField(bits, 0, 6) != MODE_REGISTER || !takeModifier(&decoder->syntax, "hwreg"))
    refuseOperands(decoder);
  scalar->result = (Operand){.shift = bitField(bits, 6, 5), .width = bitField(bits, 11, 5) + 1};
  scalar->sources[0] = listRead(decoder, scalarOperand(decoder, 0, TYPE_U32));
}

static void decodeSetIndexing(Decoder *decoder) {
  if (!takeModifier(&decoder->syntax, "gpr_idx"))
    return;
  decoder->operation->scalar.immediate = bitField(decoder->firstWord, 8, 4);
  decoder->operation->scalar.sources[0] = listRead(decoder, scalarOperand(decoder, 0, TYPE_U32));
  listWrite(decoder, registers(REGISTER_M0, 1));
}

typedef struct ControlRow {
  const char *names;
  InstructionClass kind;
  void (*decode)(Decoder *decoder);
  Execute execute;
} ControlRow;

static const ControlRow rows[] = {
    {"s_endpgm", CLASS_END, decodeHint, executeEnd},
    {"s_trap s_sethalt s_code_end", CLASS_END, decodeHint, executeTrap},
    {"s_branch s_cbranch_scc0 s_cbranch_scc1 s_cbranch_vccz s_cbranch_vccnz s_cbranch_execz "
     "s_cbranch_execnz",
     CLASS_BRANCH, decodeBranch, executeBranch},
    {"s_getpc_b64", CLASS_SALU, decodePc, executeGetPc},
    {"s_setpc_b64 s_swappc_b64", CLASS_BRANCH, decodePc, executeJump},
    {"s_nop s_sleep", CLASS_NOP, decodeImmediate, executeNothing},
    {"v_nop", CLASS_VALU, decodeHint, executeNothing},
    {"s_setprio", CLASS_HINT, decodeImmediate, executeNothing},
    {"s_waitcnt s_wait_idle", CLASS_WAIT, decodeWait, executeNothing},
    {"s_waitcnt_vmcnt s_waitcnt_vscnt s_waitcnt_lgkmcnt s_waitcnt_expcnt s_wait_loadcnt "
     "s_wait_storecnt s_wait_dscnt s_wait_kmcnt s_wait_loadcnt_dscnt s_wait_storecnt_dscnt "
     "s_wait_expcnt s_wait_samplecnt s_wait_bvhcnt",
     CLASS_WAIT, decodeNamedWait, executeNothing},
    {"s_barrier s_barrier_signal s_barrier_wait", CLASS_BARRIER, decodeBarrier, executeBarrier},
    {"s_delay_alu s_clause s_wait_alu s_waitcnt_depctr s_set_inst_prefetch_distance s_version "
     "s_prefetch_inst s_prefetch_inst_pc_rel s_prefetch_data s_icache_inv s_dcache_inv s_dcache_wb "
     "s_gl1_inv buffer_inv buffer_invl2 buffer_wbl2 buffer_wbinvl1 buffer_wbinvl1_vol "
     "buffer_gl0_inv "
     "buffer_gl1_inv global_inv global_wb global_wbinv",
     CLASS_HINT, decodeHint, executeNothing},
    {"s_sendmsg", CLASS_HINT, decodeMessage, executeNothing},
    {"s_setreg_b32 s_setreg_imm32_b32 s_denorm_mode s_round_mode", CLASS_SALU, decodeSetMode,
     executeSetMode},
    {"s_set_gpr_idx_on s_set_gpr_idx_off", CLASS_SALU, decodeSetIndexing, executeSetIndexing},
};

bool decodeControl(Decoder *decoder) {
  const ControlRow *row = FIND_ROW(decoder, rows, decoder->syntax.mnemonic);
  if (!row)
    return false;
  decoder->instruction->kind = row->kind;
  decoder->operation->execute = row->execute;
  row->decode(decoder);
  return true;
}
