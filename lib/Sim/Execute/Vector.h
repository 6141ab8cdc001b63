// Lane-wise vector instructions: the rows of VectorOps.def, and how they are run.
#ifndef ATTN_SIM_EXECUTE_VECTOR_H
#define ATTN_SIM_EXECUTE_VECTOR_H

#include "Sim/Load/Decoder.h"
#include "Sim/Wave.h"

/// The sources, after their modifiers. Only a 64-bit source has a high word.
typedef struct LaneInputs {
  const uint32_t *low[3], *high[3];
  uint64_t vcc;
  uint32_t immediate;
  int halfWaves; ///< Lanes, in 32s.
  bool isFnuz;
} LaneInputs;

typedef struct LaneResults {
  alignas(64) uint32_t low[MAX_LANES];
  uint32_t high[MAX_LANES], flag[MAX_LANES];
} LaneResults;

typedef enum RowTrait {
  ROW_TRANSCENDENTAL = 1 << 0,
  ROW_WRITES_FLAG = 1 << 1, ///< Its second operand receives a carry.
  ROW_READS_VCC = 1 << 2,
  ROW_DOT = 1 << 3,
  ROW_KEEPS_HALF = 1 << 4, ///< Its 16-bit result never clears the other half.
} RowTrait;

typedef struct VectorRow {
  const char *names;
  void (*compute)(const LaneInputs *in, LaneResults *out);
  uint8_t result, sources[3]; ///< ValueType
  uint8_t traits;             ///< A set of RowTrait.
} VectorRow;

const VectorRow *findVectorRow(Decoder *decoder, const char *name);

bool executeVector(Wave *wave, const Operation *operation);

/// v_movrels_b32 and v_movreld_b32. `immediate` says which operands are relative to m0.
bool executeRelativeMove(Wave *wave, const Operation *operation);

/// The operands that are relative to m0, as s_set_gpr_idx_on numbers them.
enum { INDEXES_FIRST_SOURCE = 1 << 0, INDEXES_RESULT = 1 << 3 };

/// A word of the operand for each lane: its register, or `storage` filled with a scalar.
const uint32_t *laneValues(Wave *wave, const Operand *operand, int word, uint32_t *storage);

/// Copies the lanes of `mask`.
void mergeLanes(const Wave *wave, uint32_t *to, const uint32_t *from, uint64_t mask);

#endif
