#include "Transforms/Blockwise/Blocks.h"

Visible findVisible(Builder *b, MlirValue begin, MlirValue end, Reach reach, MlirValue first,
                    MlirValue last) {
  Visible columns = {begin, begin, end, end};
  if (reach.before >= 0) {
    columns.begin = maxsi(b, begin, addBy(b, first, -reach.before));
    columns.commonBegin = maxsi(b, begin, addBy(b, last, -reach.before));
  }
  if (reach.after >= 0) {
    columns.end = minsi(b, end, addBy(b, last, reach.after + 1));
    columns.commonEnd = minsi(b, end, addBy(b, first, reach.after + 1));
  }
  return columns;
}

MlirValue distance(Builder *b, MlirValue from, MlirValue to) {
  return maxBy(b, subi(b, to, from), 0);
}

BlockRange cutIntoBlocks(Builder *b, Visible columns, int size, bool hasLeadingEdge) {
  BlockRange range = {
      .begin = columns.begin, .wholeBegin = columns.begin, .end = columns.end, .size = size};
  if (hasLeadingEdge) {
    MlirValue edge = distance(b, range.begin, minsi(b, columns.commonBegin, columns.end));
    range.wholeBegin = addi(b, range.begin, mulBy(b, ceilDivBy(b, edge, size), size));
  }
  MlirValue whole = divBy(b, distance(b, range.wholeBegin, columns.commonEnd), size);
  range.wholeEnd = addi(b, range.wholeBegin, mulBy(b, whole, size));
  return range;
}

MlirValue withinEdges(Builder *b, MlirValue columns, MlirValue end, Reach reach, MlirValue diagonal,
                      Edges edges) {
  if (edges == NO_EDGES)
    return NO_VALUE;
  if (reach.after >= 0)
    end = minsi(b, addBy(b, diagonal, reach.after + 1), end);
  MlirValue within = cmpi(b, INT_LT, columns, end);
  if (edges == TRAILING_EDGE || reach.before < 0)
    return within;
  MlirValue begin = addBy(b, diagonal, -reach.before);
  return andi(b, within, cmpi(b, INT_GE, columns, begin));
}

static bool isKnownEmpty(MlirValue begin, MlirValue end) {
  int64_t first = 0;
  int64_t last = 0;
  return isSame(begin, end) ||
         (matchInteger(begin, &first) && matchInteger(end, &last) && first >= last);
}

/// Unsigned, since a back end may look ahead at entries that were never written.
static MlirValue loadFirstColumn(Builder *b, const BlockRange *range, MlirValue index) {
  Values indices = joinValues(b, range->list.row, VALUES(addBy(b, index, LIST_PARTS)));
  MlirValue entry = loadTile(b, range->list.lists, indices, NO_VALUES);
  return mulBy(b, minui(b, entry, constI32(b, MAX_LENGTH / range->size)), range->size);
}

bool beginBlockLoop(BlockLoops *loops) {
  static const Edges edges[2][LIST_PARTS] = {{BOTH_EDGES, NO_EDGES, TRAILING_EDGE},
                                             {NO_EDGES, NO_EDGES, BOTH_EDGES}};
  const BlockRange *range = &loops->range;
  bool isListed = isPresent(range->list.lists);
  const MlirValue cuts[] = {range->begin, range->wholeBegin, range->wholeEnd, range->end};
  const MlirValue *bounds = isListed ? range->list.bounds : cuts;
  int part = loops->nextPart;
  while (part < LIST_PARTS && isKnownEmpty(bounds[part], bounds[part + 1]))
    part++;
  if (part == LIST_PARTS)
    return false;
  Builder *b = loops->b;
  Loop *loop = &loops->loop;
  *loop = beginFor(b, bounds[part], bounds[part + 1], constI32(b, isListed ? 1 : range->size),
                   loops->carried);
  if (loops->nextPart > 0)
    setAttribute(loop->op, CONTINUES_ATTRIBUTE, unitAttribute(b));
  loops->block = (Block){isListed ? loadFirstColumn(&loop->body, range, loop->index) : loop->index,
                         edges[isListed][part], isListed && part == WHOLE_PART,
                         isListed && part == MIXED_PART};
  loops->nextPart = part + 1;
  return true;
}
