#include "Layout/LayoutAttributes.h"

#include "Ir/Record.h"
#include "Support/Error.h"

/// For each thread bit from `first` up to `end`, what it adds to the row and to the column.
static MlirAttribute basesAttribute(const Builder *b, Layout layout, int first, int end) {
  MlirAttribute bases[THREAD_BITS];
  for (int bit = first; bit < end; bit++)
    bases[bit - first] = intList(
        b, 2, (int[]){weightOf(layout.rows.basis, bit), weightOf(layout.columns.basis, bit)});
  return end > first ? mlirArrayAttrGet(b->context, end - first, bases) : (MlirAttribute){NULL};
}

MlirAttribute layoutAttribute(const Builder *b, const Chip *chip, Layout layout) {
  int laneBits = log2Ceil(chip->waveSize);
  int usedBits = log2Ceil(threadBitsOf(layout.rows.basis | layout.columns.basis) + 1);
  int partial[THREAD_BITS], partialCount = 0;
  for (unsigned bits = layout.partialBits; bits; bits &= bits - 1)
    partial[partialCount++] = __builtin_ctz(bits);
  return buildRecord(b, RECORD_LAYOUT,
                     ATTRIBUTES({"lane", basesAttribute(b, layout, 0, laneBits)},
                                {"wave", basesAttribute(b, layout, laneBits, usedBits)},
                                {"vector", optionalInt(b, layout.vector, 1)},
                                {"equal_rows", optionalInt(b, layout.equalRows, 1)},
                                {"partial", partialCount ? intList(b, partialCount, partial)
                                                         : (MlirAttribute){0}}));
}

static bool addWeight(Axis *axis, int bit, int weight) {
  if (weight && (!isPowerOfTwo(weight) || (coordinateBitsOf(axis->basis) & weight)))
    return false;
  axis->basis = withWeight(axis->basis, bit, weight);
  return true;
}

/// Returns the bit after the last.
static int readBases(Record *record, const char *name, int bit, Layout *layout) {
  MlirAttribute bases = readField(record, name);
  if (bases.ptr &&
      (!mlirAttributeIsAArray(bases) || bit + mlirArrayAttrGetNumElements(bases) > THREAD_BITS)) {
    rejectField(record, name);
    return bit;
  }
  for (intptr_t i = 0; bases.ptr && i < mlirArrayAttrGetNumElements(bases); i++, bit++) {
    int weights[2];
    if (readInts(record, name, mlirArrayAttrGetElement(bases, i), MAX_TILE_SIZE / 2, 2, weights) !=
            2 ||
        (weights[0] && weights[1]) || !addWeight(&layout->rows, bit, weights[0]) ||
        !addWeight(&layout->columns, bit, weights[1]))
      rejectField(record, name);
  }
  return bit;
}

bool readLayout(MlirAttribute attribute, int rows, int columns, Layout *layout, AttnError *error) {
  Record record = openRecord(RECORD_LAYOUT, attribute);
  *layout = layoutOfAxes((Axis){.size = rows}, (Axis){.size = columns});
  readBases(&record, "wave", readBases(&record, "lane", 0, layout), layout);
  layout->vector = readInt(&record, "vector", 1, MAX_VECTOR, 1);
  layout->equalRows = readInt(&record, "equal_rows", 1, MAX_TILE_SIZE, 1);
  int partial[THREAD_BITS];
  int count = readInts(&record, "partial", readField(&record, "partial"), THREAD_BITS - 1,
                       THREAD_BITS, partial);
  for (int i = 0; i < count; i++)
    layout->partialBits |= 1U << partial[i];
  if (!closeRecord(&record, error))
    return false;
  if (resizeAxis(layout->rows, rows).basis != layout->rows.basis ||
      resizeAxis(layout->columns, columns).basis != layout->columns.basis)
    return fail(error, "it does not divide a tile of %d by %d", rows, columns);
  if (!isPowerOfTwo(layout->vector) || countPerThread(layout->columns) % layout->vector != 0)
    return fail(error, "vector must be a power of two that divides a thread's %d columns",
                countPerThread(layout->columns));
  if (contiguousPerThread(layout->rows, MAX_TILE_SIZE) % layout->equalRows != 0)
    return fail(error, "equal_rows must divide the rows that a thread holds in one piece");
  return !(layout->partialBits & threadBitsOf(layout->rows.basis | layout->columns.basis)) ||
         fail(error, "threads that hold different elements cannot hold parts of one");
}

int waveSizeOfLayout(MlirAttribute attribute) {
  Record record = openRecord(RECORD_LAYOUT, attribute);
  MlirAttribute lanes = readField(&record, "lane");
  return 1 << (lanes.ptr ? mlirArrayAttrGetNumElements(lanes) : 0);
}

MlirAttribute swizzleAttribute(const Builder *b, const Swizzle *swizzle) {
  int count = SWIZZLED_ROW_BITS;
  while (count > 0 && !swizzle->xorMasks[count - 1])
    count--;
  return buildRecord(b, RECORD_SWIZZLE,
                     ATTRIBUTES({"xor", intList(b, count, swizzle->xorMasks)},
                                {"transposed", optionalFlag(b, swizzle->isTransposed)},
                                {"joined_rows", optionalInt(b, swizzle->joinedRows, 1)},
                                {"panel_columns", optionalInt(b, swizzle->panelColumns, 0)},
                                {"separate_pairs", optionalFlag(b, swizzle->separatesRowPairs)},
                                {"dealt_rows", optionalInt(b, swizzle->dealtRows, 0)},
                                {"padding", optionalInt(b, swizzle->padding, 0)}));
}

static bool isPanelSwizzle(const Swizzle *swizzle) {
  Swizzle fixed =
      panelSwizzle(swizzle->rows, swizzle->columns, swizzle->elementBytes, swizzle->isTransposed);
  bool isSame = swizzle->panelColumns == fixed.panelColumns && swizzle->joinedRows == 1;
  int rows = storedRowsOf(swizzle);
  for (int bit = 0; bit < SWIZZLED_ROW_BITS; bit++)
    isSame &= swizzle->xorMasks[bit] == fixed.xorMasks[bit];
  int run = swizzle->dealtRows;
  if (run && (swizzle->separatesRowPairs || (run != 4 && run != 8) || rows % (4 * run)))
    return false;
  return isSame && storedColumnsOf(swizzle) % fixed.panelColumns == 0 && rows % 16 == 0;
}

bool readSwizzle(MlirAttribute attribute, MlirType buffer, Swizzle *swizzle, AttnError *error) {
  Record record = openRecord(RECORD_SWIZZLE, attribute);
  *swizzle = plainSwizzle((int)mlirShapedTypeGetDimSize(buffer, 0),
                          (int)mlirShapedTypeGetDimSize(buffer, 1), bytesOf(elementOf(buffer)),
                          readFlag(&record, "transposed"));
  swizzle->joinedRows = readInt(&record, "joined_rows", 1, MAX_TILE_SIZE, 1);
  swizzle->panelColumns = readInt(&record, "panel_columns", 0, MAX_TILE_SIZE, 0);
  swizzle->separatesRowPairs = readFlag(&record, "separate_pairs");
  swizzle->dealtRows = readInt(&record, "dealt_rows", 0, MAX_TILE_SIZE, 0);
  swizzle->padding = readInt(&record, "padding", 0, MAX_TILE_SIZE, 0);
  readInts(&record, "xor", readField(&record, "xor"), MAX_TILE_SIZE, SWIZZLED_ROW_BITS,
           swizzle->xorMasks);
  if (!closeRecord(&record, error))
    return false;
  if (swizzle->padding && (swizzle->padding * swizzle->elementBytes % WIDEST_ACCESS_BYTES ||
                           swizzle->joinedRows > 1 || swizzle->panelColumns))
    return fail(error,
                "padding must be a multiple of 16 bytes, and excludes joined rows and panels");
  if (swizzle->panelColumns || swizzle->separatesRowPairs || swizzle->dealtRows)
    return (swizzle->elementBytes <= 2 && isPanelSwizzle(swizzle)) ||
           fail(error, "panels have only the swizzle that wgmma dictates");
  int rows = storedRowsOf(swizzle);
  if (swizzle->joinedRows > 1 && (!isPowerOfTwo(pitchOf(swizzle)) ||
                                  pitchOf(swizzle) > MAX_TILE_SIZE || rows % swizzle->joinedRows))
    return fail(error, "joined_rows must divide the rows, and give a pitch that is a power of two");
  for (int bit = 0; bit < SWIZZLED_ROW_BITS; bit++)
    if (swizzle->xorMasks[bit] >=
        powerOfTwoFactor(pitchOf(swizzle) - swizzle->padding, MAX_TILE_SIZE))
      return fail(error, "xor with %d leaves a row of %d", swizzle->xorMasks[bit],
                  pitchOf(swizzle));
  return true;
}
