#include "Transforms/Gpu/Slices.h"

#include "Transforms/Gpu/Elements.h"
#include "Transforms/Gpu/Memory.h"
#include "Transforms/Gpu/Panels.h"

#include <ctype.h>

enum { WIDEST_ACCESS_BYTES = 16 };

/// The line and the place that a lane reads for its operand at this column and depth.
static Point readAddress(const Chip *chip, const SliceLayout *layout, Coordinate column, Axis depth,
                         int first) {
  Coordinate key = coordinateAt(depth, first);
  if (layout->form != BY_KEYS_TRANSPOSED)
    return (Point){column, key};
  Point address = {key, column};
  const char *sources = chip->transposingRead.addressBits;
  for (int bit = 0; sources[bit]; bit++) {
    bool isLane = isdigit(sources[bit]);
    int source = sources[bit] - (isLane ? '0' : 'a');
    int line = isLane ? weightOf(key.spread, source) : coordinateAt(depth, 1 << source).offset;
    address.row.spread = withWeight(address.row.spread, bit, line);
    address.column.spread =
        withWeight(address.column.spread, bit, isLane ? weightOf(column.spread, source) : 0);
  }
  return address;
}

static int writeLength(const SliceLayout *layout) {
  if (layout->form == BY_FEATURES)
    return layout->keys.run;
  return (int)minOf(layout->features.run, WIDEST_ACCESS_BYTES / layout->swizzle.elementBytes);
}

/// Neighbouring threads take neighbouring features, for the sake of global memory. After the first
/// `leadingBits` of them, one bit steps to the next keys, which can spare the writes a conflict.
static unsigned featureBitsOf(int threadBits, int featureBits, int keyBits, int leadingBits) {
  unsigned bits = 0;
  for (int bit = 0; bit < threadBits && featureBits > 0; bit++) {
    if (bit == leadingBits && keyBits > 0)
      continue;
    bits |= 1U << bit;
    featureBits--;
  }
  return bits;
}

/// Gives each wave keys that follow one another, if their number allows it, so that it needs few
/// page numbers. That takes a few more registers for LDS addresses.
static Axis dealByWaves(const Lowering *lowering, int run, unsigned threadBits) {
  unsigned laneBits = threadBits & ((unsigned)lowering->chip->waveSize - 1);
  int weight = lowering->tile.keys >> __builtin_popcount(threadBits & ~laneBits);
  if (weight != powerOfTwoCeil(weight))
    return dealAxis(lowering->tile.keys, run, threadBits);
  Axis keys = dealAxis(weight, run, laneBits);
  for (unsigned bits = threadBits & ~laneBits; bits; bits &= bits - 1, weight *= 2)
    keys.spread = withWeight(keys.spread, __builtin_ctz(bits), weight);
  return keys;
}

static int shareOut(Lowering *lowering, SliceLayout *layout, LdsPattern read, int keyRun,
                    int featureRun, int leadingBits) {
  int keys = lowering->tile.keys;
  int threadBits = log2Ceil(lowering->threads);
  int featureBits = log2Ceil(powerOfTwoFactor(layout->width / featureRun, lowering->threads));
  int keyBits = log2Ceil(powerOfTwoFactor(keys / keyRun, lowering->threads));
  unsigned features = featureBitsOf(threadBits, featureBits, keyBits, leadingBits);
  layout->features = dealAxis(layout->width, featureRun, features);
  unsigned others = (unsigned)(lowering->threads - 1) & ~features;
  layout->keys = lowering->tile.gather == GATHER_BY_WAVE ? dealByWaves(lowering, keyRun, others)
                                                         : dealAxis(keys, keyRun, others);
  LdsPattern write = {layout->keys.spread, layout->features.spread, writeLength(layout)};
  if (layout->form == BY_FEATURES)
    write = (LdsPattern){write.place, write.line, write.length};
  return chooseSwizzle(lowering->chip, read, write, &layout->swizzle);
}

SliceLayout layOutSlice(Lowering *lowering, ProductRole role, MlirType element, int loadedBytes) {
  enum { MIN_LEADING_BITS = 2, MAX_LEADING_BITS = 4, TRANSPOSED_WRITE_BYTES = 8 };
  if (usesWarpgroups(&lowering->schedule))
    return layOutPanels(lowering, role, element, loadedBytes);
  const ProductLayout *product = &lowering->layout.products[role];
  int bytes = bytesOf(element);
  int keys = lowering->tile.keys;
  SliceLayout layout = {.form = BY_KEYS, .element = element};
  layout.width = lowering->tile.widths[role] / lowering->schedule.slices[role];
  layout.readLength = (int)minOf(product->depth.run, WIDEST_ACCESS_BYTES / bytes);
  if (role == VALUE_PRODUCT)
    layout.form =
        readsTransposed(lowering->chip, lowering->tile.operand) ? BY_KEYS_TRANSPOSED : BY_FEATURES;
  if (layout.form == BY_KEYS_TRANSPOSED)
    layout.readLength = lowering->chip->transposingRead.length;
  layout.swizzle =
      (Swizzle){.pitch = layout.form == BY_FEATURES ? keys : layout.width, .elementBytes = bytes};
  Point address = readAddress(lowering->chip, &layout, (Coordinate){product->operandColumns, 0},
                              product->depth, 0);
  LdsPattern read = {address.row.spread, address.column.spread, layout.readLength};

  int64_t share = powerOfTwoFactor((int64_t)keys * layout.width / lowering->threads, MAX_PACK * 2);
  int64_t keyRun = 1;
  if (layout.form == BY_FEATURES) {
    int64_t wanted = maxOf(TRANSPOSED_WRITE_BYTES / bytes, 4);
    keyRun = powerOfTwoFactor(keys, minOf(wanted, maxOf(share * loadedBytes / 4, 1)));
    keyRun = minOf(keyRun, share);
  }
  int64_t featureRun =
      powerOfTwoFactor(layout.width, minOf(share / keyRun, WIDEST_ACCESS_BYTES / loadedBytes));

  SliceLayout best = layout;
  int fewest = INT32_MAX;
  for (int leading = MAX_LEADING_BITS; leading >= MIN_LEADING_BITS && fewest > 0; leading--) {
    SliceLayout trial = layout;
    int conflicts = shareOut(lowering, &trial, read, (int)keyRun, (int)featureRun, leading);
    if (conflicts < fewest) {
      fewest = conflicts;
      best = trial;
    }
  }
  return best;
}

static void writePack(Frame *frame, const SliceLayout *layout, MlirValue base, Coordinate line,
                      Coordinate place, MlirValue pack) {
  MlirValue address = swizzledAddress(frame, base, &layout->swizzle, line, place);
  storeTo(&frame->b, address, asWords(&frame->b, pack),
          packLength(pack) * layout->swizzle.elementBytes);
}

/// Exchanges the elements of as many words as each word has elements: one byte permute for each
/// word and each halving of the elements' size.
static void transposeWords(Frame *frame, MlirValue *words, int count) {
  static const unsigned choices[][2] = {{0x6240, 0x7351}, {0x5410, 0x7632}};
  for (int distance = count / 2; distance > 0; distance /= 2) {
    const unsigned *choice = choices[distance == count / 2];
    for (int i = 0; i < count; i++) {
      if (i & distance)
        continue;
      MlirValue pair[] = {words[i], words[i + distance]};
      for (int half = 0; half < 2; half++)
        words[i + half * distance] =
            frame->lowering->instructions->pickBytes(&frame->b, pair[0], pair[1], choice[half]);
    }
  }
}

/// Turns `count` packs of a thread's block into one pack for each of its columns.
static void transposeBlock(Frame *frame, const MlirValue *rows, int count, MlirValue *columns) {
  Builder *b = &frame->b;
  MlirType element = elementTypeOf(rows[0]);
  int width = packLength(rows[0]);
  int perWord = 4 / bytesOf(element);
  if (count < perWord || width < perWord)
    perWord = 1;
  for (int column = 0; column < width; column += perWord) {
    MlirValue words[MAX_PACK] = {0};
    for (int row = 0; row < count; row++)
      words[row] = unpack(b, perWord > 1 ? asWords(b, rows[row]) : rows[row], column / perWord);
    for (int row = 0; row < count; row += perWord)
      transposeWords(frame, words + row, perWord);
    for (int i = 0; i < perWord; i++) {
      MlirValue own[MAX_PACK];
      for (int row = 0; row < count; row += perWord)
        own[row / perWord] = words[row + i];
      columns[column + i] =
          reinterpret(b, packOf(b, own, count / perWord), packType(element, count));
    }
  }
}

/// One thread's block of `keys.run` by `features.run` elements.
static void writeBlock(Frame *frame, const SliceLayout *layout, MlirValue base,
                       const MlirValue *rows, Point point) {
  int length = writeLength(layout);
  MlirValue columns[MAX_PACK] = {0};
  if (layout->form == BY_FEATURES)
    transposeBlock(frame, rows, length, columns);
  for (int i = 0; i < layout->features.run; i += layout->form == BY_FEATURES ? 1 : length) {
    Coordinate feature = {point.column.spread, point.column.offset + i};
    if (layout->form == BY_FEATURES)
      writePack(frame, layout, base, feature, point.row, columns[i]);
    else
      writePack(frame, layout, base, point.row, feature, slicePack(&frame->b, rows[0], i, length));
  }
}

void writeSlice(Frame *frame, const SliceLayout *layout, MlirValue base, MlirValue block,
                int slice) {
  Axis keys = layout->keys;
  Axis features = layout->features;
  for (int key = 0; key < keys.count; key += keys.run) {
    for (int feature = 0; feature < features.count; feature += features.run) {
      Point point = {coordinateAt(keys, key), coordinateAt(features, feature)};
      Point source = point;
      source.column.offset += slice * layout->width;
      MlirValue rows[MAX_PACK] = {0};
      for (int i = 0; i < keys.run; i++, source.row.offset++)
        rows[i] = packAt(frame, block, source, features.run);
      writeBlock(frame, layout, base, rows, point);
    }
  }
}

bool canCopySlice(Frame *frame, const SliceLayout *layout, MlirValue block) {
  enum { NARROWEST_COPY_BYTES = 4 };
  return frame->lowering->chip->hasAsyncCopies && layout->form != BY_FEATURES &&
         isDefinedBy(block, "attn.load_tile") &&
         runLengthOf(frame, definingOp(block), layout->features.spread) == layout->features.run &&
         layout->features.run * layout->swizzle.elementBytes >= NARROWEST_COPY_BYTES;
}

void copySlice(Frame *frame, const SliceLayout *layout, MlirValue base, MlirValue block,
               int slice) {
  Axis features = layout->features;
  for (int key = 0; key < layout->keys.count; key++) {
    for (int feature = 0; feature < features.count; feature += features.run) {
      Point point = {coordinateAt(layout->keys, key), coordinateAt(features, feature)};
      MlirValue to = swizzledAddress(frame, base, &layout->swizzle, point.row, point.column);
      point.column.offset += slice * layout->width;
      copyRun(frame, definingOp(block), point, features.run, to);
    }
  }
}

MlirValue readOperand(Frame *frame, const SliceLayout *layout, MlirValue base, Coordinate column,
                      Axis depth, int first, int count) {
  Builder *b = &frame->b;
  MlirType element = laneType(b, layout->element);
  int length = layout->readLength;
  int bytes = length * layout->swizzle.elementBytes;
  MlirValue reads[MAX_PACK];
  for (int i = 0; i < count / length; i++) {
    Point at = readAddress(frame->lowering->chip, layout, column, depth, first + i * length);
    MlirValue address = swizzledAddress(frame, base, &layout->swizzle, at.row, at.column);
    reads[i] = layout->form == BY_KEYS_TRANSPOSED
                   ? frame->lowering->instructions->readTransposed(b, address, element)
                   : loadFrom(b, address, wordsType(b, bytes), bytes);
    reads[i] = reinterpret(b, reads[i], packType(element, length));
  }
  return joinPacks(b, reads, count / length);
}
