// Instructions that move values between lanes, and the DPP modifier.
#include "Sim/Execute/Vector.h"

#include <string.h>

/// The lane that `lane` reads under the control `name`, or -1.
static int dppSource(const char *name, int value, int lane) {
  int row = lane & ~15, column = lane & 15;
  if (strcmp(name, "quad_perm") == 0)
    return (lane & ~3) | (value >> 2 * (lane & 3) & 3);
  if (strcmp(name, "dpp8") == 0)
    return (lane & ~7) | (value >> 3 * (lane & 7) & 7);
  if (strcmp(name, "row_shl") == 0)
    return column + value < 16 ? lane + value : -1;
  if (strcmp(name, "row_shr") == 0)
    return column >= value ? lane - value : -1;
  if (strcmp(name, "row_ror") == 0)
    return row | ((column - value) & 15);
  if (strcmp(name, "row_mirror") == 0)
    return lane ^ 15;
  if (strcmp(name, "row_half_mirror") == 0)
    return lane ^ 7;
  if (strcmp(name, "row_xmask") == 0)
    return lane ^ (value & 15);
  if (strcmp(name, "row_bcast") == 0)
    return value == 15 ? row - 1 : (lane & 32) - 1;
  if (strcmp(name, "wave_shl") == 0)
    return lane < 63 ? lane + 1 : -1;
  if (strcmp(name, "wave_shr") == 0)
    return lane - 1;
  if (hasPrefix(name, "wave_ro"))
    return (lane + (strcmp(name, "wave_rol") == 0 ? 1 : -1)) & 63;
  return row | (value & 15);
}

const Dpp *decodeDpp(Decoder *decoder) {
  Syntax *syntax = &decoder->syntax;
  const char *name = NULL;
  for (int i = 0; i < syntax->modifierCount; i++)
    if (isAmong(syntax->modifiers[i].name,
                "quad_perm dpp8 row_shl row_shr row_ror row_mirror row_half_mirror row_xmask "
                "row_bcast row_share row_newbcast wave_shl wave_shr wave_rol wave_ror"))
      name = syntax->modifiers[i].name;
  if (!name)
    return NULL;
  bool isEightWide = strcmp(name, "dpp8") == 0;
  int value = (int)takeNumber(syntax, name, 0);
  if (isEightWide || strcmp(name, "quad_perm") == 0)
    value = (int)takeList(syntax, name, isEightWide ? 3 : 2, 0);
  Dpp *dpp = ARENA_NEW(decoder->arena, Dpp, 1);
  dpp->readsZero = takeModifier(syntax, "bound_ctrl") || isEightWide;
  dpp->readsInactive = takeNumber(syntax, "fi", 0);
  int64_t rows = takeNumber(syntax, "row_mask", 15), banks = takeNumber(syntax, "bank_mask", 15);
  for (int lane = 0; lane < MAX_LANES; lane++) {
    dpp->from[lane] = (int8_t)dppSource(name, value, lane);
    dpp->enabledLanes |= (uint64_t)(rows >> lane / 16 & banks >> lane / 4 % 4 & 1) << lane;
  }
  decoder->instruction->traits |= TRAIT_DPP;
  return dpp;
}

static uint32_t *registerOf(Wave *wave, const Operand *operand) {
  return vectorRegister(wave, operand->first);
}

static uint64_t selectedLane(const Wave *wave, const Operation *operation) {
  return readScalar(wave, &operation->lane.sources[1]) & (uint64_t)(wave->lanes - 1);
}

static bool executeReadLane(Wave *wave, const Operation *operation) {
  const uint32_t *values = registerOf(wave, &operation->lane.sources[0]);
  writeScalar(wave, &operation->lane.result, values[selectedLane(wave, operation)]);
  return true;
}

static bool executeReadFirstLane(Wave *wave, const Operation *operation) {
  const uint32_t *values = registerOf(wave, &operation->lane.sources[0]);
  uint64_t active = activeLanes(wave);
  writeScalar(wave, &operation->lane.result, values[active ? firstLane(active) : 0]);
  return true;
}

static bool executeWriteLane(Wave *wave, const Operation *operation) {
  registerOf(wave, &operation->lane.result)[selectedLane(wave, operation)] =
      (uint32_t)readScalar(wave, &operation->lane.sources[0]);
  return true;
}

/// Exchanges the result's lanes that have the bit `immediate` with the source's that lack it.
static bool executeSwap(Wave *wave, const Operation *operation) {
  uint32_t *result = registerOf(wave, &operation->lane.result);
  uint32_t *source = registerOf(wave, &operation->lane.sources[0]);
  uint32_t distance = operation->lane.immediate;
  uint64_t active = activeLanes(wave);
  FOR_EACH_LANE(lane, active) {
    if (distance && !(active >> (lane ^ distance) & 1))
      return fault(wave, "lane %d swaps with an inactive lane, which the simulator does not model",
                   (int)lane);
    if ((lane & distance) == distance) {
      uint32_t old = result[lane];
      result[lane] = source[lane ^ distance];
      source[lane ^ distance] = old;
    }
  }
  return true;
}

/// Each active lane takes `source` from lane `from[lane]`.
static bool gather(Wave *wave, const LaneOperation *move, const Operand *source,
                   const uint8_t *from) {
  const uint32_t *values = registerOf(wave, source);
  uint32_t gathered[MAX_LANES];
  uint64_t active = activeLanes(wave), readable = move->readsInactive ? ~0ULL : active, found = 0;
  for (int lane = 0; lane < wave->lanes; lane++) {
    uint64_t isReadable = readable >> from[lane] & 1;
    gathered[lane] = isReadable ? values[from[lane]] : 0;
    found |= isReadable << lane;
  }
  mergeLanes(wave, registerOf(wave, &move->result), gathered,
             move->readsZero ? active : active & found);
  return true;
}

/// v_permlane16_b32 and v_permlanex16_b32. `immediate` is 16 for the one that crosses rows.
static bool executePermuteRows(Wave *wave, const Operation *operation) {
  const LaneOperation *move = &operation->lane;
  uint64_t selectors =
      (uint32_t)readScalar(wave, &move->sources[1]) | readScalar(wave, &move->sources[2]) << 32;
  uint8_t from[MAX_LANES];
  for (uint32_t lane = 0; lane < MAX_LANES; lane++)
    from[lane] = ((lane & ~15U) ^ move->immediate) | (selectors >> 4 * (lane & 15) & 15);
  return gather(wave, move, &move->sources[0], from);
}

static uint8_t addressedLane(Wave *wave, const LaneOperation *move, uint64_t lane) {
  return (registerOf(wave, &move->sources[0])[lane] + move->immediate) / 4 & (wave->lanes - 1);
}

static bool executeBackwardPermute(Wave *wave, const Operation *operation) {
  uint8_t from[MAX_LANES];
  for (int lane = 0; lane < wave->lanes; lane++)
    from[lane] = addressedLane(wave, &operation->lane, lane);
  return gather(wave, &operation->lane, &operation->lane.sources[1], from);
}

static bool executeForwardPermute(Wave *wave, const Operation *operation) {
  const LaneOperation *move = &operation->lane;
  uint32_t scattered[MAX_LANES] = {0};
  FOR_EACH_LANE(lane, activeLanes(wave)) {
    scattered[addressedLane(wave, move, lane)] = registerOf(wave, &move->sources[1])[lane];
  }
  mergeLanes(wave, registerOf(wave, &move->result), scattered, activeLanes(wave));
  return true;
}

enum { SWIZZLE_QUADS = 0x8000, SWIZZLE_ROTATE = 0xc000, SWIZZLE_FFT = 0xe000 };

static uint32_t swizzleSource(uint32_t pattern, uint32_t lane) {
  uint32_t mask = bitField(pattern, 0, 5), middle = bitField(pattern, 5, 5);
  if (pattern >= SWIZZLE_ROTATE)
    return (lane & mask) | ((bitField(pattern, 10, 1) ? lane - middle : lane + middle) & ~mask);
  if (pattern >= SWIZZLE_QUADS)
    return (lane & ~3U) | (pattern >> 2 * (lane & 3) & 3);
  return ((lane & mask) | middle) ^ bitField(pattern, 10, 5);
}

static bool executeSwizzle(Wave *wave, const Operation *operation) {
  if (operation->lane.immediate >= SWIZZLE_FFT)
    return fault(wave, "unknown modifier 'swizzle(FFT)'");
  uint8_t from[MAX_LANES];
  for (uint32_t lane = 0; lane < MAX_LANES; lane++)
    from[lane] = (lane & 32) | (swizzleSource(operation->lane.immediate, lane) & 31);
  return gather(wave, &operation->lane, &operation->lane.sources[0], from);
}

typedef struct CrossLaneRow {
  const char *names;
  Execute execute;
  const char *operands; ///< The result's file, then each source's: `v` or `s`.
  uint32_t immediate;
  uint16_t hazards;
} CrossLaneRow;

static const CrossLaneRow rows[] = {
    {"v_readlane_b32", executeReadLane, "svs", 0, HAZARD_READS_LANE},
    {"v_readfirstlane_b32", executeReadFirstLane, "sv", 0, HAZARD_READS_LANE},
    {"v_writelane_b32", executeWriteLane, "vss", 0, HAZARD_WRITES_LANE},
    {"v_swap_b32", executeSwap, "vv", 0, 0},
    {"v_permlane16_swap_b32", executeSwap, "vv", 16, HAZARD_SWAPS_LANES},
    {"v_permlane32_swap_b32", executeSwap, "vv", 32, HAZARD_SWAPS_LANES},
    {"v_permlane16_b32", executePermuteRows, "vvss", 0, 0},
    {"v_permlanex16_b32", executePermuteRows, "vvss", 16, 0},
    {"ds_bpermute_b32", executeBackwardPermute, "vvv", 0, 0},
    {"ds_permute_b32", executeForwardPermute, "vvv", 0, 0},
    {"ds_swizzle_b32", executeSwizzle, "vv", 0, 0},
};

static Operand operandOf(Decoder *decoder, const CrossLaneRow *row, int index) {
  return row->operands[index] == 'v' ? vectorOperand(decoder, index, 1)
                                     : scalarOperand(decoder, index, TYPE_U32);
}

bool decodeCrossLane(Decoder *decoder) {
  const CrossLaneRow *row = FIND_ROW(decoder, rows, decoder->syntax.mnemonic);
  if (!row)
    return false;
  Instruction *instruction = decoder->instruction;
  LaneOperation *move = &decoder->operation->lane;
  decoder->operation->execute = row->execute;
  decoder->operation->hazards = row->hazards;
  instruction->kind = CLASS_VALU;
  instruction->traits = TRAIT_CROSS_LANE;
  move->immediate = row->immediate;
  move->result = listWrite(decoder, operandOf(decoder, row, 0));
  for (int i = 1; row->operands[i]; i++)
    move->sources[i - 1] = listRead(decoder, operandOf(decoder, row, i));
  decoder->keepsResult = row->execute == executeWriteLane || row->execute == executePermuteRows;

  if (hasPrefix(row->names, "ds_")) {
    instruction->kind = CLASS_LDS;
    instruction->counters = 1 << COUNTER_LDS;
    takeModifier(&decoder->syntax, "offset");
    move->immediate = bitField(decoder->firstWord, 0, 16);
    move->readsZero = true;
  } else if (row->execute == executeSwap) {
    listRead(decoder, move->result);
    listWrite(decoder, move->sources[0]);
    // These matter only beside inactive lanes.
    takeModifier(&decoder->syntax, "fi");
    takeModifier(&decoder->syntax, "bound_ctrl");
  } else if (row->execute == executePermuteRows) {
    uint32_t flags = takeList(&decoder->syntax, "op_sel", 1, 0);
    move->readsInactive = flags & 1;
    move->readsZero = flags & 2;
  }
  return true;
}
