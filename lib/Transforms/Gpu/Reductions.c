#include "Transforms/Gpu/Reductions.h"

#include "Transforms/Gpu/Elements.h"
#include "Transforms/Gpu/Lds.h"
#include "Transforms/Gpu/Products.h"

enum { EXCHANGE_PACK = 4, FLOAT_BYTES = 4 };

static unsigned laneBits(const Lowering *lowering) {
  return (unsigned)lowering->chip->waveSize - 1;
}

/// `x` may be null.
static MlirValue join(Builder *b, bool isMaximum, MlirValue x, MlirValue y) {
  if (!isPresent(x))
    return y;
  return isMaximum ? maxnumf(b, x, y) : addf(b, x, y);
}

static MlirValue completeAcrossLanes(Frame *frame, const Tile *tile, MlirValue share) {
  Lowering *lowering = frame->lowering;
  Builder *b = &frame->b;
  for (unsigned bit = 1; bit <= laneBits(lowering); bit *= 2) {
    if (!(tile->partialBits & bit))
      continue;
    MlirValue lane = andBy(b, lowering->thread, laneBits(lowering));
    MlirValue other = lowering->instructions->exchange(
        b, lowering->chip, bitcast(b, share, intType(b, 32)), lane, (int)bit);
    share = join(b, tile->isMaximum, share, bitcast(b, other, typeOf(share)));
  }
  return share;
}

static MlirValue exchangeAddress(Frame *frame, MlirValue thread, int first, int count) {
  Lowering *lowering = frame->lowering;
  Builder *b = &frame->b;
  MlirValue element = addBy(b, mulBy(b, thread, count), (int64_t)first * lowering->threads);
  return advance(b, lowering->exchangeBuffer->address, mulBy(b, element, FLOAT_BYTES));
}

/// Every wave joins the shares in the same order, so that all get the same bits.
static void joinPeers(Frame *frame, const Tile *tile, MlirValue *values, int first, int count) {
  Lowering *lowering = frame->lowering;
  Builder *b = &frame->b;
  unsigned waveBits = tile->partialBits & ~laneBits(lowering);
  MlirValue firstPeer = andBy(b, lowering->thread, ~(int64_t)waveBits);
  unsigned peer = 0;
  do {
    MlirValue address = exchangeAddress(frame, addBy(b, firstPeer, peer), first, count);
    MlirValue shares = loadFrom(b, address, packType(f32Type(b), count), count * FLOAT_BYTES);
    for (int i = 0; i < count; i++) {
      MlirValue share = unpack(b, shares, i);
      values[first + i] = peer ? join(b, tile->isMaximum, values[first + i], share) : share;
    }
    peer = (peer - waveBits) & waveBits;
  } while (peer);
}

static void exchangeRound(Frame *frame, const Tile *tile, MlirValue *values, int count) {
  Lowering *lowering = frame->lowering;
  int length = (int)powerOfTwoFactor(count, EXCHANGE_PACK);
  beginWriting(frame, lowering->exchangeBuffer);
  for (int i = 0; i < count; i += length) {
    MlirValue address = exchangeAddress(frame, lowering->thread, i, length);
    storeTo(&frame->b, address, packOf(&frame->b, values + i, length), length * FLOAT_BYTES);
  }
  beginReading(frame, lowering->exchangeBuffer);
  for (int i = 0; i < count; i += length)
    joinPeers(frame, tile, values, i, length);
}

void completeAcrossWaves(Frame *frame, Tile *tile) {
  Lowering *lowering = frame->lowering;
  if (tile->completed || !(tile->partialBits & ~laneBits(lowering)))
    return;
  // A frame whose nested op is still being filled cannot tell what LDS was doing before that op.
  bool isInterrupted = frame->b.before.ptr != NULL;
  Tile *whole = newTile(lowering, tile->rows, tile->columns, 1);
  for (int i = 0; i < packCount(whole); i++) {
    MlirValue share = unpack(&frame->b, tile->packs[i / tile->packLength], i % tile->packLength);
    whole->packs[i] = completeAcrossLanes(frame, tile, share);
  }
  if (isInterrupted)
    forgetLdsState(lowering);
  int capacity = lowering->schedule.exchangeRegisters;
  for (int i = 0; i < packCount(whole); i += capacity)
    exchangeRound(frame, tile, whole->packs + i, (int)minOf(capacity, packCount(whole) - i));
  if (isInterrupted)
    forgetLdsState(lowering);
  tile->completed = whole;
}

/// The number of the element among the thread's, or 0 after a refusal.
static int locate(Frame *frame, MlirValue value, const Tile *tile, Point point) {
  int row = indexAlong(tile->rows, point.row);
  int column = indexAlong(tile->columns, point.column);
  if (row >= 0 && column >= 0)
    return row * tile->columns.count + column;
  refuse(frame->lowering, definingOp(value),
         "gives a tile that is needed in another layout, which would have to go through memory");
  return 0;
}

static MlirValue shareAt(Frame *frame, const Tile *tile, int index) {
  return unpack(&frame->b, tile->packs[index / tile->packLength], index % tile->packLength);
}

MlirValue readTile(Frame *frame, MlirValue value, Tile *tile, Point point, int count) {
  Frame *home = homeOf(frame, value);
  completeAcrossWaves(home, tile);
  if (tile->completed)
    tile = tile->completed;
  int first = locate(frame, value, tile, point);
  if (!tile->partialBits && count == tile->packLength && first % count == 0)
    return tile->packs[first / count];
  // Lanes exchange where the result is asked for, which for a maximum is the rare branch.
  MlirValue known = recall(frame, value, point, count);
  if (isPresent(known))
    return known;
  MlirValue elements[MAX_PACK];
  int last = packCount(tile) * tile->packLength - 1;
  for (int i = 0; i < count; i++)
    elements[i] =
        completeAcrossLanes(frame, tile, shareAt(frame, tile, (int)minOf(first + i, last)));
  return remember(frame, value, point, count, packOf(&frame->b, elements, count));
}

bool hasKind(const Builder *b, MlirOperation op, const char *kind) {
  return mlirAttributeEqual(attributeOf(op, "kind"), parseAttribute(b, kind));
}

bool isRowSum(const Builder *b, MlirOperation op) {
  return isOp(op, "vector.multi_reduction") && hasKind(b, op, "#vector.kind<add>");
}

static unsigned findPartialBits(Frame *frame, MlirValue value, Map *seen) {
  value = stripReshapes(value, &(Point){0});
  const Tile *tile = boundTile(frame, value);
  if (tile)
    return tile->isMaximum || tile->completed ? 0 : tile->partialBits;
  if (isPresent(lookUpValue(seen, value)))
    return 0;
  mapValue(seen, value, value);
  MlirOperation op = definingOp(value);
  int packLength = 1;
  if (isOp(op, "vector.contract"))
    return roleOf(op) == VALUE_PRODUCT ? partialBitsOfProduct(frame->lowering, VALUE_PRODUCT) : 0;
  if (isRowSum(&frame->b, op))
    return threadBitsOf(columnAxisOf(frame, operandOf(op, 0), &packLength).spread);
  Values sources = incomingValues(&frame->b, value);
  if (isOp(op, "arith.addf") || isOp(op, "arith.mulf"))
    sources = operandsOf(&frame->b, op);
  unsigned bits = 0;
  for (int i = 0; i < sources.count; i++)
    if (columnsOf(stripReshapes(sources.items[i], &(Point){0})) == columnsOf(value))
      bits |= findPartialBits(frame, sources.items[i], seen);
  return bits;
}

unsigned partialBitsOf(Frame *frame, MlirValue value) {
  Map seen = {.arena = frame->b.arena};
  return findPartialBits(frame, value, &seen);
}

/// Shares add up, and a product's share is one factor's share times the other factor.
static MlirValue computeShare(Frame *frame, MlirValue value, Point point, unsigned bits) {
  Builder *b = &frame->b;
  value = stripReshapes(value, &point);
  const Tile *tile = boundTile(frame, value);
  MlirOperation op = definingOp(value);
  if (tile && !tile->isMaximum && tile->partialBits == bits)
    return shareAt(frame, tile, locate(frame, value, tile, point));
  if (isOp(op, "arith.addf")) {
    MlirValue left = computeShare(frame, operandOf(op, 0), point, bits);
    return addf(b, left, computeShare(frame, operandOf(op, 1), point, bits));
  }
  if (isOp(op, "arith.mulf")) {
    int partial = partialBitsOf(frame, operandOf(op, 1)) == bits;
    MlirValue factor = elementAt(frame, operandOf(op, !partial), point);
    return mulf(b, computeShare(frame, operandOf(op, partial), point, bits), factor);
  }
  double known = 0;
  MlirValue whole = elementAt(frame, value, point);
  if (matchFloat(value, &known) && known == 0)
    return whole;
  MlirValue isFirst = isFirstThread(frame->lowering, bits);
  return choose(b, isFirst, whole, constZero(b, typeOf(whole)));
}

void fillShares(Frame *frame, MlirValue value, const Tile *like, MlirValue *packs) {
  const Tile *own = boundTile(frame, value);
  bool isAlike = own && own->partialBits == like->partialBits && !own->isMaximum &&
                 own->packLength == like->packLength && own->columns.spread == like->columns.spread;
  for (int pack = 0; pack < packCount(like); pack++) {
    Point point = pointOfPack(like, pack);
    int first = pack * like->packLength % like->columns.count;
    if (isAlike) {
      packs[pack] = own->packs[pack];
      continue;
    }
    MlirValue shares[MAX_PACK];
    for (int i = 0; i < like->packLength; i++) {
      point.column = coordinateAt(like->columns, first + i);
      shares[i] = like->partialBits ? computeShare(frame, value, point, like->partialBits)
                                    : elementAt(frame, value, point);
    }
    packs[pack] = packOf(&frame->b, shares, like->packLength);
  }
}

static bool isRowReduction(const Builder *b, MlirOperation op) {
  MlirValue source = operandOf(op, 0);
  return rankOf(source) == 2 && mlirTypeIsAF32(elementTypeOf(source)) &&
         mlirAttributeEqual(attributeOf(op, "reduction_dims"), I64_ARRAY(b, 1)) &&
         (isRowSum(b, op) || hasKind(b, op, "#vector.kind<maxnumf>"));
}

void lowerReduction(Frame *frame, MlirOperation reduction) {
  Builder *b = &frame->b;
  if (boundTile(frame, resultOf(reduction, 0)))
    return;
  if (!isRowReduction(b, reduction)) {
    refuse(frame->lowering, reduction, "must be an add or a maxnumf of f32 along each row");
    return;
  }
  MlirValue source = operandOf(reduction, 0);
  MlirValue initial = operandOf(reduction, 1);
  int packLength = 1;
  Axis columns = columnAxisOf(frame, source, &packLength);
  Tile *tile = newTile(frame->lowering, rowAxisOf(frame, source), dealAxis(1, 1, 0), 1);
  tile->partialBits = threadBitsOf(columns.spread);
  tile->isMaximum = !isRowSum(b, reduction);
  int chains = !tile->isMaximum && frame->lowering->chip->hasDualIssue ? 2 : 1;
  double known = 0;
  bool startsAtZero = matchFloat(initial, &known) && known == 0;
  for (int row = 0; row < tile->rows.count; row++) {
    Point point = pointOfPack(tile, row);
    MlirValue total = NO_VALUE;
    // Even -inf is kept: the chain is then all three-way maxima, which need no NaN quieted.
    if (tile->isMaximum)
      total = elementAt(frame, initial, point);
    else if (!startsAtZero)
      total = computeShare(frame, initial, point, tile->partialBits);
    MlirValue totals[2] = {total};
    for (int column = 0; column < columns.count; column++) {
      point.column = coordinateAt(columns, column);
      MlirValue *chain = &totals[column % chains];
      *chain = join(b, tile->isMaximum, *chain, elementAt(frame, source, point));
    }
    tile->packs[row] = join(b, tile->isMaximum, totals[1], totals[0]);
  }
  if (tile->isMaximum)
    completeAcrossWaves(frame, tile);
  bindTile(frame, resultOf(reduction, 0), tile);
}

/// A condition that holds in some lane of a row just if `condition` holds for that row. A maximum
/// reaches a limit if any lane's share of it does.
static MlirValue holdsInLane(Frame *frame, MlirValue condition, Point point) {
  MlirOperation op = definingOp(condition);
  if (isOp(op, "arith.cmpf") &&
      mlirIntegerAttrGetValueInt(attributeOf(op, "predicate")) == FLOAT_GE) {
    Point own = point;
    MlirValue maximum = stripReshapes(operandOf(op, 0), &own);
    const Tile *tile = boundTile(frame, maximum);
    if (tile && tile->isMaximum && !tile->completed) {
      MlirValue share = shareAt(frame, tile, locate(frame, maximum, tile, own));
      return cmpf(&frame->b, FLOAT_GE, share, elementAt(frame, operandOf(op, 1), point));
    }
  }
  return elementAt(frame, condition, point);
}

MlirValue anyRowHolds(Frame *frame, MlirValue condition) {
  Lowering *lowering = frame->lowering;
  Axis rows = rowAxisOf(frame, condition);
  MlirValue holds = constBool(&frame->b, false);
  for (int row = 0; row < rows.count; row++)
    holds =
        ori(&frame->b, holds, holdsInLane(frame, condition, (Point){coordinateAt(rows, row), {0}}));
  return lowering->instructions->anyLane(&frame->b, lowering->chip, holds);
}
