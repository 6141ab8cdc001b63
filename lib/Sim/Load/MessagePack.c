#include "Sim/Load/MessagePack.h"

#include <string.h>

typedef struct Format {
  PackedKind kind;
  uint8_t numberBytes;
  bool hasPayload; ///< The number counts bytes that follow.
} Format;

/// The formats whose first byte is 0xc0 to 0xdf.
static const Format formats[32] = {
    [0x00] = {PACKED_OTHER, 0, false},    [0x02] = {PACKED_OTHER, 0, false},
    [0x03] = {PACKED_OTHER, 0, false},    [0x04] = {PACKED_OTHER, 1, true},
    [0x05] = {PACKED_OTHER, 2, true},     [0x06] = {PACKED_OTHER, 4, true},
    [0x0a] = {PACKED_OTHER, 4, false},    [0x0b] = {PACKED_OTHER, 8, false},
    [0x0c] = {PACKED_UNSIGNED, 1, false}, [0x0d] = {PACKED_UNSIGNED, 2, false},
    [0x0e] = {PACKED_UNSIGNED, 4, false}, [0x0f] = {PACKED_UNSIGNED, 8, false},
    [0x10] = {PACKED_OTHER, 1, false},    [0x11] = {PACKED_OTHER, 2, false},
    [0x12] = {PACKED_OTHER, 4, false},    [0x13] = {PACKED_OTHER, 8, false},
    [0x19] = {PACKED_STRING, 1, true},    [0x1a] = {PACKED_STRING, 2, true},
    [0x1b] = {PACKED_STRING, 4, true},    [0x1c] = {PACKED_ARRAY, 2, false},
    [0x1d] = {PACKED_ARRAY, 4, false},    [0x1e] = {PACKED_MAP, 2, false},
    [0x1f] = {PACKED_MAP, 4, false},
};

static bool skip(Span *input, uint64_t bytes) {
  if (bytes > input->size)
    return false;
  input->data += bytes;
  input->size -= bytes;
  return true;
}

/// The format that `first` starts, and the number that it holds in its own low bits.
static Format formatOf(uint8_t first, uint64_t *number) {
  *number = 0;
  if (first >= 0xe0)
    return (Format){PACKED_OTHER, 0, false};
  if (first >= 0xc0)
    return formats[first - 0xc0];
  if (first < 0x80) {
    *number = first;
    return (Format){PACKED_UNSIGNED, 0, false};
  }
  if (first >= 0xa0) {
    *number = first & 31;
    return (Format){PACKED_STRING, 0, true};
  }
  *number = first & 15;
  return (Format){first >= 0x90 ? PACKED_ARRAY : PACKED_MAP, 0, false};
}

/// Takes a value, but not the elements of an array or map.
static Packed takeHead(Span *input) {
  const uint8_t *start = input->data;
  Packed value = {0};
  if (!skip(input, 1))
    return value;
  Format format = formatOf(start[0], &value.number);
  if (!skip(input, format.numberBytes))
    return (Packed){0};
  for (int i = 1; i <= format.numberBytes; i++)
    value.number = value.number << 8 | start[i];
  value.rest = *input;
  if (format.hasPayload && !skip(input, value.number))
    return (Packed){0};
  value.kind = format.kind;
  return value;
}

static uint64_t childCount(Packed value) {
  if (value.kind == PACKED_MAP)
    return 2 * value.number;
  return value.kind == PACKED_ARRAY ? value.number : 0;
}

Packed takePacked(Span *input) {
  Packed value = takeHead(input);
  // A count in place of recursion, so that no depth of nesting overflows the stack.
  for (uint64_t pending = childCount(value); pending > 0; pending--) {
    Packed child = takeHead(input);
    if (child.kind == PACKED_MISSING)
      return child;
    pending += childCount(child);
  }
  return value;
}

Packed packedField(Packed map, const char *key) {
  for (uint64_t i = 0; map.kind == PACKED_MAP && i < map.number; i++) {
    Packed name = takePacked(&map.rest);
    Packed value = takePacked(&map.rest);
    if (name.kind == PACKED_STRING && name.number == strlen(key) &&
        memcmp(name.rest.data, key, name.number) == 0)
      return value;
  }
  return (Packed){0};
}
