// Walks a MessagePack document in place. LLVM's reader has no C API.
#ifndef ATTN_SIM_LOAD_MESSAGEPACK_H
#define ATTN_SIM_LOAD_MESSAGEPACK_H

#include "Sim/Load/Elf.h"

typedef enum PackedKind {
  PACKED_MISSING, ///< Absent or malformed.
  PACKED_UNSIGNED,
  PACKED_STRING,
  PACKED_ARRAY,
  PACKED_MAP,
  PACKED_OTHER,
} PackedKind;

typedef struct Packed {
  PackedKind kind;
  uint64_t number; ///< The value, or the count of bytes, elements or pairs.
  Span rest;       ///< From the contents to the end of the document.
} Packed;

/// Takes one whole value from the front of `input`.
Packed takePacked(Span *input);

Packed packedField(Packed map, const char *key);

#endif
