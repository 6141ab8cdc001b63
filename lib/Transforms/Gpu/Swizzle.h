// Where a slice's elements lie in LDS, chosen so that its reads and writes meet no bank twice.
#ifndef ATTN_TRANSFORMS_GPU_SWIZZLE_H
#define ATTN_TRANSFORMS_GPU_SWIZZLE_H

#include "Transforms/Gpu/Lowering.h"

enum { LINE_BITS = 11 };

/// Element `place` of line `line` is at `line * pitch + (place ^ the flips of line's set bits)`.
typedef struct Swizzle {
  int pitch, elementBytes;
  int panelLines; ///< If not 0, places past the pitch go on in a panel this many lines further.
  int flips[LINE_BITS];
  /// Lines too short to span the banks are first joined, 2^joinedBits to one, `pitch` long.
  int joinedBits;
} Swizzle;

/// One LDS instruction: each lane accesses `length` elements of a line.
typedef struct LdsPattern {
  Spread line, place;
  int length;
} LdsPattern;

/// Returns how many pairs of lanes still conflict.
int chooseSwizzle(const Chip *chip, LdsPattern read, LdsPattern write, Swizzle *swizzle);

/// All but a constant of the address is computed once, at the kernel's start.
MlirValue swizzledAddress(Frame *frame, MlirValue base, const Swizzle *swizzle, Coordinate line,
                          Coordinate place);

#endif
