// Runs a lane-wise instruction: fetch and modify the sources, compute all lanes, keep the active.
#include "Sim/Execute/Vector.h"

#include "Sim/Execute/Integers.h"

#include <string.h>

/// The bits of MODE that let f32 subnormals through, into and out of an instruction.
enum { KEEPS_SUBNORMAL_INPUTS = 1 << 4, KEEPS_SUBNORMAL_RESULTS = 1 << 5 };

typedef struct LaneWords {
  alignas(64) uint32_t low[MAX_LANES];
  uint32_t high[MAX_LANES];
} LaneWords;

LANE_INLINE const uint32_t *fetchWord(Wave *wave, const Operand *operand, int word,
                                      uint32_t *storage) {
  if (isVector(operand))
    return vectorRegister(wave, operand->first + word);
  uint32_t value = (uint32_t)(readScalar(wave, operand) >> 32 * word);
  for (int lane = 0; lane < MAX_LANES; lane++)
    storage[lane] = value;
  return storage;
}

const uint32_t *laneValues(Wave *wave, const Operand *operand, int word, uint32_t *storage) {
  return fetchWord(wave, operand, word, storage);
}

LANE_INLINE void expandMask(uint64_t mask, uint32_t *lanes) {
  for (uint32_t lane = 0; lane < 32; lane++) {
    lanes[lane] = (uint32_t)mask >> lane & 1;
    lanes[32 + lane] = (uint32_t)(mask >> 32) >> lane & 1;
  }
}

LANE_INLINE uint64_t packMask(const uint32_t *lanes, int count) {
  uint32_t halves[2] = {0};
  for (int half = 0; half < count / 32; half++)
    for (int lane = 0; lane < 32; lane++)
      halves[half] |= lanes[32 * half + lane] << lane;
  return packWords(halves[0], halves[1]);
}

/// Writes `bits` of each lane of `mask`.
LANE_INLINE void mergeBits(const Wave *wave, uint32_t *restrict to, const uint32_t *from,
                           uint64_t mask, uint32_t bits) {
  if (bits == ~0U && mask == allLanes(wave)) {
    for (int lane = 0; lane < 32; lane++)
      to[lane] = from[lane];
    for (int lane = 32; lane < MAX_LANES && mask >> 32; lane++)
      to[lane] = from[lane];
    return;
  }
  uint32_t isActive[MAX_LANES];
  expandMask(mask, isActive);
  for (int lane = 0, lanes = wave->lanes; lane < lanes; lane++)
    to[lane] ^= (to[lane] ^ from[lane]) & bits & -isActive[lane];
}

void mergeLanes(const Wave *wave, uint32_t *to, const uint32_t *from, uint64_t mask) {
  mergeBits(wave, to, from, mask, ~0U);
}

/// Returns the lanes that may write their result.
static uint64_t moveAcrossLanes(const Wave *wave, const Dpp *dpp, const uint32_t *values,
                                uint32_t *moved) {
  uint64_t readable = dpp->readsInactive ? allLanes(wave) : activeLanes(wave), found = 0;
  for (int lane = 0; lane < wave->lanes; lane++) {
    bool isFound = dpp->from[lane] >= 0 && (readable >> dpp->from[lane] & 1);
    moved[lane] = isFound ? values[dpp->from[lane]] : 0;
    found |= (uint64_t)isFound << lane;
  }
  return dpp->enabledLanes & (dpp->readsZero ? ~0ULL : found);
}

LANE_INLINE const uint32_t *modify(const Operand *source, const uint32_t *values, bool flushes,
                                   int lanes, uint32_t *storage) {
  Operand operand = *source;
  if (operand.width) {
    int up = 32 - operand.width - operand.shift, down = 32 - operand.width;
    uint32_t kept = operand.signExtends ? ~0U : ~0U >> down;
    for (int lane = 0; lane < lanes; lane++)
      storage[lane] = (uint32_t)((int32_t)(values[lane] << up) >> down) & kept;
    values = storage;
  }
  for (int lane = 0; operand.widensHalf && lane < lanes; lane++)
    storage[lane] = floatBits(halfToFloat(values[lane]));
  if (!(operand.clearBits | operand.flipBits) && !flushes)
    return values;
  for (int lane = 0; lane < lanes; lane++) {
    uint32_t value = (values[lane] & ~operand.clearBits) ^ operand.flipBits;
    storage[lane] = flushes ? flushBits(value) : value;
  }
  return storage;
}

static double outputValue(const VectorOperation *vector, double value) {
  if (vector->outputScale != 0)
    value *= vector->outputScale;
  if (!vector->clamps)
    return value;
  return value > 0 ? SMALLER(value, 1) : 0;
}

static void modifyOutput(const VectorOperation *vector, int lanes, LaneResults *results) {
  for (int lane = 0; lane < lanes; lane++) {
    uint32_t *low = &results->low[lane], *high = &results->high[lane];
    if (vector->row->result == TYPE_F32) {
      *low = floatBits((float)outputValue(vector, asFloat(*low)));
    } else if (vector->row->result == TYPE_F16) {
      *low = floatToHalf((float)outputValue(vector, halfToFloat(*low)));
    } else {
      uint64_t bits = doubleBits(outputValue(vector, asDouble(packWords(*low, *high))));
      *low = (uint32_t)bits;
      *high = (uint32_t)(bits >> 32);
    }
  }
}

/// Returns the lanes that may write their result.
VECTORIZED static uint64_t compute(Wave *wave, const VectorOperation *vector,
                                   LaneResults *results) {
  const VectorRow *row = vector->row;
  int lanes = wave->lanes & (32 | 64);
  uint64_t enabled = activeLanes(wave);
  LaneInputs in = {.vcc = scalarPair(wave, REGISTER_VCC),
                   .immediate = vector->immediate,
                   .halfWaves = lanes / 32,
                   .isFnuz = wave->isa->hasFnuz};
  LaneWords storage[3], moved;
  for (int i = 0; i < 3 && row->sources[i] != TYPE_NONE; i++) {
    const Operand *source = &vector->sources[i];
    if (row->sources[i] == TYPE_MASK) {
      expandMask(readScalar(wave, source), storage[i].low);
      in.low[i] = storage[i].low;
      continue;
    }
    in.low[i] = fetchWord(wave, source, 0, storage[i].low);
    if (i == 0 && vector->dpp) {
      enabled &= moveAcrossLanes(wave, vector->dpp, in.low[0], moved.low);
      in.low[0] = moved.low;
    }
    if (typeBits(row->sources[i]) == 64) {
      in.high[i] = modify(source, fetchWord(wave, source, 1, storage[i].high), false, lanes,
                          storage[i].high);
    } else {
      bool flushes = row->sources[i] == TYPE_F32 && row->result != TYPE_MASK &&
                     !(wave->mode & KEEPS_SUBNORMAL_INPUTS);
      in.low[i] = modify(source, in.low[i], flushes, lanes, storage[i].low);
    }
  }
  row->compute(&in, results);
  if (vector->clamps || vector->outputScale != 0)
    modifyOutput(vector, lanes, results);
  if (row->result == TYPE_F32 && !(wave->mode & KEEPS_SUBNORMAL_RESULTS))
    for (int lane = 0; lane < lanes; lane++)
      results->low[lane] = flushBits(results->low[lane]);
  return enabled;
}

/// Moves the result into its field. Returns the bits of the register that change.
LANE_INLINE uint32_t placeField(const VectorOperation *vector, int lanes, uint32_t *values) {
  Operand result = vector->result;
  int up = 32 - result.width, down = up - result.shift;
  uint32_t field = ~0U >> up << result.shift;
  uint32_t kept = result.signExtends ? ~0U << result.shift : field;
  for (int lane = 0; lane < lanes; lane++)
    values[lane] = (uint32_t)((int32_t)(values[lane] << up) >> down) & kept;
  return vector->keepsRest ? field : ~0U;
}

VECTORIZED static void writeBack(Wave *wave, const VectorOperation *vector, LaneResults *results,
                                 uint64_t enabled) {
  const Operand *result = &vector->result;
  int lanes = wave->lanes & (32 | 64);
  if (vector->flag.count)
    writeScalar(wave, &vector->flag, packMask(results->flag, lanes) & enabled);
  if (isVector(result)) {
    uint32_t bits = result->width ? placeField(vector, lanes, results->low) : ~0U;
    mergeBits(wave, vectorRegister(wave, result->first), results->low, enabled, bits);
    if (typeBits(vector->row->result) == 64)
      mergeBits(wave, vectorRegister(wave, result->first + 1), results->high, enabled, ~0U);
  } else if (vector->row->result != TYPE_MASK || result->first == REGISTER_SCC) {
    writeScalar(wave, result, results->low[0]);
  } else {
    uint64_t mask = packMask(results->low, lanes) & enabled;
    writeScalar(wave, result, mask);
    if (vector->writesExec)
      memcpy(&wave->scalars[REGISTER_EXEC], &mask, (size_t)lanes / 8);
  }
}

static bool indexOperand(Wave *wave, Operand *operand, uint32_t index) {
  const Program *program = wave->group->dispatch->kernel->program;
  if (!isVector(operand))
    return true;
  if ((uint64_t)operand->first + operand->count + index > (uint64_t)REGISTER_VGPR + program->vgprs)
    return fault(wave, "register out of bounds: the index %u leads past the wave's %d VGPRs", index,
                 program->vgprs);
  operand->first += index;
  return true;
}

static bool executeIndexed(Wave *wave, VectorOperation vector, uint32_t operands, uint32_t index) {
  for (int i = 0; i < 3; i++)
    if ((operands & INDEXES_FIRST_SOURCE << i) && !indexOperand(wave, &vector.sources[i], index))
      return false;
  if ((operands & INDEXES_RESULT) && !indexOperand(wave, &vector.result, index))
    return false;
  LaneResults results;
  uint64_t enabled = compute(wave, &vector, &results);
  writeBack(wave, &vector, &results, enabled);
  return true;
}

bool executeRelativeMove(Wave *wave, const Operation *operation) {
  return executeIndexed(wave, operation->vector, operation->vector.immediate,
                        wave->scalars[REGISTER_M0]);
}

bool executeVector(Wave *wave, const Operation *operation) {
  const VectorOperation *first = &operation->vector;
  if (wave->indexing && first->second)
    return fault(wave, "the simulator does not index the registers of a packed instruction");
  if (wave->indexing)
    return executeIndexed(wave, *first, wave->indexing, wave->scalars[REGISTER_M0] & 0xff);
  // Both parts read before either writes.
  LaneResults results[2];
  uint64_t enabled = compute(wave, first, &results[0]);
  if (first->second)
    compute(wave, first->second, &results[1]);
  writeBack(wave, first, &results[0], enabled);
  if (first->second)
    writeBack(wave, first->second, &results[1], enabled);
  return true;
}
