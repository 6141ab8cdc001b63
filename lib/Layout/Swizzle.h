// Where a tile's elements lie in LDS, chosen so that its reads and writes meet no bank twice.
#ifndef ATTN_LAYOUT_SWIZZLE_H
#define ATTN_LAYOUT_SWIZZLE_H

#include "Layout/Layout.h"
#include "Target/Chip.h"

enum {
  SWIZZLED_ROW_BITS = 11,
  MAX_PRODUCTS = 16, ///< That differ in one kernel, and so that read one tile.
};

/// An element is at `row * pitch + (column ^ the masks of the row's set bits)`, once the fields
/// below have rearranged the rows and the columns.
typedef struct Swizzle {
  int rows, columns, elementBytes; ///< Of the tile.
  bool isTransposed;
  int joinedRows;   ///< Rows too short to span the banks lie side by side, this many to one.
  int panelColumns; ///< If not 0, the tile is cut into panels this wide, one after the other.
  /// Rows 2i and 2i + 1 of each 16 lie at i and i + 8, where `wgmma` takes a lane's two rows from.
  bool separatesRowPairs;
  int xorMasks[SWIZZLED_ROW_BITS];
  /// `wgmma` deals a right operand's rows to four lanes, two at a time. If this is not 0, they lie
  /// so that each lane gets this many in a row, and can load what goes with them in one piece.
  int dealtRows;
  int padding; ///< Unused elements after each row, which count towards the pitch.
} Swizzle;

Swizzle plainSwizzle(int rows, int columns, int elementBytes, bool isTransposed);
int pitchOf(const Swizzle *swizzle);
int64_t paddingBytes(const Swizzle *swizzle); ///< Of all rows.
int xorMaskOf(const Swizzle *swizzle, int row);
/// The row of a panel that holds this row of the tile. It permutes the bits.
int rowInPanel(const Swizzle *swizzle, int row);
/// From a point of the tile to the row and the column in the formula above.
Point rearrange(const Swizzle *swizzle, Point point);
/// The elements that stay together along a row of LDS, up to the widest access.
int contiguousInLds(const Swizzle *swizzle);

/// One LDS instruction: each lane accesses `length` elements along a row of LDS, from a point.
typedef struct LdsPattern {
  Point start;
  int length;
  bool isWrite;
} LdsPattern;

/// Completes a plain swizzle by padding alone, if that leaves no conflict. It takes more LDS, but
/// all of a thread's addresses then follow from one register.
bool choosePadding(const Chip *chip, const LdsPattern *patterns, int count, Swizzle *swizzle);
enum { MOST_PADDING_BYTES = 64 };
/// Completes a plain swizzle. Returns how many pairs of lanes still conflict.
int chooseSwizzle(const Chip *chip, const LdsPattern *patterns, int count, Swizzle *swizzle);

/// The swizzle that `wgmma` dictates: panels whose rows are 64 or 128 bytes, in 16-byte chunks.
Swizzle panelSwizzle(int rows, int columns, int elementBytes, bool isTransposed);
static inline int panelWidth(int columns, int elementBytes) {
  return (columns * elementBytes % 128 == 0 ? 128 : 64) / elementBytes;
}
/// The tile's shape as it lies in LDS.
static inline int storedRowsOf(const Swizzle *s) { return s->isTransposed ? s->columns : s->rows; }
static inline int storedColumnsOf(const Swizzle *s) {
  return s->isTransposed ? s->rows : s->columns;
}
/// That swizzle is a function of the address, and repeats after this many bytes.
enum { PANEL_ALIGNMENT = 1024 };

#endif
