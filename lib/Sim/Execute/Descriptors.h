// Buffer descriptors: where a lane's access lies, and how much of it is in range.
#ifndef ATTN_SIM_EXECUTE_DESCRIPTORS_H
#define ATTN_SIM_EXECUTE_DESCRIPTORS_H

#include "Sim/Execute/Integers.h"
#include "Sim/Load/CodeObject.h"

/// In a buffer descriptor's last word. It marks the descriptor of scratch.
enum { BUFFER_ADDS_LANE = 1 << 23 };

typedef struct BufferRange {
  uint64_t base; ///< With the scalar offset.
  uint32_t stride;
  uint64_t indices; ///< An index must be below this,
  int64_t bytes;    ///< and each word must end within these, from its record's start.
} BufferRange;

/// The rules are those that AMD's emulator, rocjitsu, has checked against hardware. The scalar
/// offset counts towards the range. With `idxen` and a stride, CDNA checks the index instead.
static inline BufferRange bufferRange(const Isa *isa, const uint32_t descriptor[4],
                                      uint32_t scalarOffset, bool isIndexed) {
  enum { CHECKS_OFFSET_AND_INDEX, CHECKS_INDEX, CHECKS_EMPTY, CHECKS_RAW };
  uint32_t records = descriptor[2], stride = bitField(descriptor[1], 16, 14);
  BufferRange range = {packWords(descriptor[0], bitField(descriptor[1], 0, 16)) + scalarOffset,
                       stride, UINT64_MAX, INT64_MAX};
  uint32_t mode = isIndexed && stride ? CHECKS_INDEX : CHECKS_RAW;
  if (isa->hasRangeModes)
    mode = bitField(descriptor[3], 28, 2);
  if (mode == CHECKS_RAW)
    range.bytes = (int64_t)records - scalarOffset;
  else if (mode != CHECKS_EMPTY || records == 0)
    range.indices = records;
  if (mode == CHECKS_OFFSET_AND_INDEX)
    range.bytes = stride;
  return range;
}

/// How many of an access's first `bytes` are in range: whole words, or all of a smaller access.
static inline uint32_t bytesInRange(const BufferRange *range, uint32_t index, uint32_t offset,
                                    uint32_t bytes) {
  if (index >= range->indices || offset >= range->bytes)
    return 0;
  int64_t room = range->bytes - offset;
  return room >= bytes ? bytes : (uint32_t)room & ~3U;
}

#endif
