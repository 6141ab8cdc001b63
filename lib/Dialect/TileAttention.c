// TilingInterface: a tile of an attention is an attention of slices, which `origin` puts in place.
#include "Dialect/BuildOps.h"
#include "Dialect/Destinations.h"
#include "Ir/Arithmetic.h"
#include "Ir/Boxes.h"
#include "Ir/Diagnostics.h"
#include "Ir/Pointwise.h"

/// The loops. One for which the output has no dimension has a single iteration.
enum { BATCH_LOOP, HEAD_LOOP, ROW_LOOP, LOOP_COUNT };

typedef struct Span {
  bool isCut;
  MixedIndex offset, size;
} Span;

typedef struct Tiler {
  Builder b;
  Problem whole;
  Span spans[QUANTITY_COUNT];
  /// The part of what is computed that was asked for, where the two differ.
  Span wanted[LOOP_COUNT];
} Tiler;

static int dimensionOfLoop(Dimensions dims, int loop) {
  return loop == BATCH_LOOP ? dims.batch : loop == HEAD_LOOP ? dims.head : dims.position;
}

static Dimensions dimensionsOfOutput(const Problem *p, int output) {
  return output ? p->lseDims : p->queryDims;
}

static bool isSizeOfLoop(const Problem *p, int loop, MixedIndex size) {
  int dimension = dimensionOfLoop(p->queryDims, loop);
  if (!isPresent(size.value))
    return size.constant == dimOf(p->q, dimension);
  Extent given = traceExtent((Extent){size.value, -1});
  Extent own = traceExtent((Extent){p->q, dimension});
  return dimOf(p->q, dimension) == DYNAMIC && isSame(given.value, own.value) &&
         given.dimension == own.dimension;
}

static Span spanOfLoop(const Problem *p, const Box *tile, int loop) {
  Span span = {.offset = tile->offsets[loop], .size = tile->sizes[loop]};
  span.isCut = dimensionOfLoop(p->queryDims, loop) >= 0 &&
               !(knownDivisor(span.offset) == 0 && isSizeOfLoop(p, loop, span.size));
  return span.isCut ? span : (Span){0};
}

static MixedIndex dividedIndex(Builder *b, MixedIndex index, int64_t divisor) {
  return divisor == 1 ? index : mixedIndexOf(divBy(b, valueOfIndex(b, index), divisor));
}

/// Whether the span never crosses a multiple of `group`.
static bool staysInGroup(Span span, int64_t group) {
  return knownMaximum(span.size, INT64_MAX) <=
         greatestCommonDivisor(knownDivisor(span.offset), group);
}

// Heads

/// A tile's heads must be static, and be whole groups or lie in one. Otherwise it computes the
/// groups that hold them.
static bool cutHeads(Tiler *t, Span heads) {
  const Problem *p = &t->whole;
  Builder *b = &t->b;
  int64_t group = p->nHead / p->nKvHead, count = maxOf(knownMaximum(heads.size, p->nHead), 1);
  int64_t divisor = greatestCommonDivisor(knownDivisor(heads.offset), group);
  bool isExact = isStaticIndex(heads.size, count) &&
                 (staysInGroup(heads, group) || (divisor == group && count % group == 0));
  if (!isExact && p->onMemrefs)
    return opError(p->op,
                   "cannot be tiled so on memrefs: a tile's heads must divide n_head, and divide "
                   "or be a multiple of the %d that share a KV head",
                   (int)group);
  int64_t kvCount = minOf(ceilDiv(count + (isExact ? 0 : group - divisor), group), p->nKvHead);
  MixedIndex kvOffset = dividedIndex(b, heads.offset, group);
  if (!isExact) {
    MlirValue first = minBy(b, valueOfIndex(b, kvOffset), p->nKvHead - kvCount);
    MlirValue offset = mulBy(b, first, group);
    kvOffset = mixedIndexOf(first);
    t->wanted[HEAD_LOOP] = heads;
    t->wanted[HEAD_LOOP].offset = mixedIndexOf(subi(b, valueOfIndex(b, heads.offset), offset));
    heads = (Span){true, mixedIndexOf(offset), staticIndex(kvCount * group)};
  }
  t->spans[N_HEAD] = heads;
  t->spans[N_KV_HEAD] = (Span){true, kvOffset, staticIndex(kvCount)};
  return true;
}

// Rows

static bool hasPositions(const Problem *p) {
  return p->score.ptr || p->visible.ptr || isPresent(p->seed);
}

/// `align(bottom_right)` goes by the op's own number of rows, which a tile changes.
static bool movesDiagonal(const Problem *p) {
  bool isSquare =
      p->nCtxQ != DYNAMIC && p->nCtxQ == p->nCtxKv && !isPresent(p->qLens) && !isPresent(p->kvLens);
  return p->bottomRight && userOfDiagonal(p) && !isSquare;
}

static const char *whyRowsStayWhole(const Problem *p, Span rows) {
  if (p->layout == LAYOUT_THD)
    return "layout(thd) packs them";
  if (movesDiagonal(p) && (isPresent(p->qLens) || isPresent(p->seed)))
    return "no origin gives a tile the diagonal of align(bottom_right) under q_lens or dropout";
  if (isPresent(p->blocks) && knownDivisor(rows.offset) % p->blockRows != 0 &&
      !staysInGroup(rows, p->blockRows))
    return "the tile's size must divide, or be a multiple of, the rows of block_size";
  return NULL;
}

static bool cutRows(Tiler *t, Span rows) {
  const Problem *p = &t->whole;
  Builder *b = &t->b;
  const char *reason = whyRowsStayWhole(p, rows);
  // A consumer that keeps the rows whole may not say so, if they are dynamic.
  if (reason && knownDivisor(rows.offset) == 0 && !p->onMemrefs) {
    t->wanted[ROW_LOOP] = rows;
    return true;
  }
  if (reason)
    return opError(p->op, "cannot be tiled over its rows: %s", reason);
  t->spans[N_CTX_Q] = rows;
  if (!isPresent(p->blocks))
    return true;
  Span *blocks = &t->spans[ROW_BLOCKS];
  *blocks = (Span){true, .offset = dividedIndex(b, rows.offset, p->blockRows)};
  blocks->size = mixedIndexOf(ceilDivBy(b, valueOfIndex(b, rows.size), p->blockRows));
  return true;
}

/// On memrefs they take a buffer, which the caller frees.
static MlirValue lengthsWithin(Builder *b, MlirValue lengths, Span rows) {
  bool isMemref = mlirTypeIsAMemRef(typeOf(lengths));
  MlirValue first = castInt(b, valueOfIndex(b, rows.offset), intType(b, 32));
  MlirValue count = castInt(b, valueOfIndex(b, rows.size), intType(b, 32));
  MlirValue size = buildSize(b, lengths, 0), zero = constIndex(b, 0);
  int64_t shape = dimOf(lengths, 0);
  Values dynamic = joinValues(b, VALUES(shape == DYNAMIC ? size : NO_VALUE), NO_VALUES);
  MlirValue own =
      isMemref
          ? buildWith(b, "memref.alloc",
                      mlirMemRefTypeContiguousGet(typeOf(first), 1, &shape, mlirAttributeGetNull()),
                      dynamic, ATTRIBUTES({"operandSegmentSizes", I32_ARRAY(b, dynamic.count, 0)}))
          : build(b, "tensor.empty", typeOf(lengths), dynamic);
  Loop loop = beginFor(b, zero, size, constIndex(b, 1), isMemref ? NO_VALUES : VALUES(own));
  Builder *body = &loop.body;
  MlirValue length = build(body, isMemref ? "memref.load" : "tensor.extract", typeOf(first),
                           VALUES(lengths, loop.index));
  length = minsi(body, subi(body, maxsi(body, length, first), first), count);
  if (!isMemref)
    return endFor(&loop, VALUES(build(body, "tensor.insert", typeOf(own),
                                      VALUES(length, loop.carried.items[0], loop.index))))
        .items[0];
  buildOp(body, (OpSpec){.name = "memref.store", .operands = VALUES(length, own, loop.index)});
  endFor(&loop, NO_VALUES);
  return own;
}

// The origin

static MlirValue shiftedOrigin(Builder *b, MlirValue origin, Span span) {
  MlirValue offset = valueOfIndex(b, span.offset);
  return isPresent(origin) ? addi(b, origin, offset) : offset;
}

/// The regions' last two arguments are `j` and `p`.
static void shiftKeysBack(Arena *arena, MlirBlock region, MlirValue shift) {
  for (intptr_t i = 2; region.ptr && i > 0; i--) {
    MlirValue argument = mlirBlockGetArgument(region, mlirBlockGetNumArguments(region) - i);
    if (!isUsed(argument))
      continue;
    Builder b = builderBefore(arena, firstOpOf(region));
    MlirOperation back =
        definingOp(build(&b, "arith.subi", indexType(&b), VALUES(argument, shift)));
    mlirValueReplaceAllUsesExcept(argument, resultOf(back, 0), 1, &back);
  }
}

/// A tile with n fewer rows has its bottom right diagonal n keys later, so the keys are said to lie
/// n later too. Returns that n, or null.
static MlirValue placeTile(Tiler *t, Problem *tile) {
  const Problem *p = &t->whole;
  Builder *b = &t->b;
  Span rows = t->spans[N_CTX_Q];
  bool isCut = t->spans[BATCH_SIZE].isCut || t->spans[N_HEAD].isCut || rows.isCut;
  if (!(isCut && hasPositions(p)) && !(rows.isCut && userOfDiagonal(p)))
    return NO_VALUE;
  MlirValue shift = NO_VALUE;
  if (rows.isCut && movesDiagonal(p)) {
    MlirValue all = buildSize(b, p->q, p->queryDims.position);
    shift = subi(b, all, valueOfIndex(b, rows.size));
  } else if (rows.isCut) {
    tile->bottomRight = false;
  }
  tile->origin.b = shiftedOrigin(b, p->origin.b, t->spans[BATCH_SIZE]);
  tile->origin.h = shiftedOrigin(b, p->origin.h, t->spans[N_HEAD]);
  tile->origin.i = shiftedOrigin(b, p->origin.i, rows);
  tile->origin.j = shiftedOrigin(b, p->origin.j, (Span){.offset.value = shift});
  return shift;
}

// The tile

static void cutBox(Box *box, int dimension, Span span) {
  if (dimension < 0 || !span.isCut)
    return;
  box->offsets[dimension] = span.offset;
  box->sizes[dimension] = span.size;
}

static void sliceOperands(Tiler *t, Problem *tile) {
  const Problem *p = &t->whole;
  for (ClauseId clause = CLAUSE_Q; clause < CLAUSE_COUNT; clause++) {
    MlirValue array = clauseValue(p, clause);
    if (!isPresent(array) || rankOf(array) == 0)
      continue;
    Box box = wholeBox(array);
    for (int d = 0; d < box.rank; d++)
      cutBox(&box, d, t->spans[quantityOf(p, clause, d)]);
    bool isKeysAgain = clause == CLAUSE_V && isSame(p->v, p->k);
    setClause(tile, clause, isKeysAgain ? tile->k : buildBox(&t->b, array, box));
  }
  const Span loops[] = {t->spans[BATCH_SIZE], t->spans[N_HEAD], t->spans[N_CTX_Q]};
  for (int i = 0; p->onMemrefs && i < p->outputCount; i++) {
    Box box = wholeBox(p->outputs[i]);
    for (int loop = 0; loop < LOOP_COUNT; loop++)
      cutBox(&box, dimensionOfLoop(dimensionsOfOutput(p, i), loop), loops[loop]);
    tile->outputs[i] = buildBox(&t->b, p->outputs[i], box);
  }
}

static bool planTile(Tiler *t, const Box *tile) {
  const Problem *p = &t->whole;
  if (hasAttribute(p->op, CONFIG_ATTRIBUTE))
    return opError(p->op, "is configured for its present shape: tile it before attn-configure");
  t->spans[BATCH_SIZE] = spanOfLoop(p, tile, BATCH_LOOP);
  Span heads = spanOfLoop(p, tile, HEAD_LOOP), rows = spanOfLoop(p, tile, ROW_LOOP);
  return (!rows.isCut || cutRows(t, rows)) && (!heads.isCut || cutHeads(t, heads));
}

static MlirOperation buildPlannedTile(Tiler *t, MlirValue *results) {
  Builder *b = &t->b;
  Problem tile = t->whole;
  sliceOperands(t, &tile);
  bool hasOwnLengths = isPresent(tile.qLens) && t->spans[N_CTX_Q].isCut;
  if (hasOwnLengths)
    tile.qLens = lengthsWithin(b, tile.qLens, t->spans[N_CTX_Q]);
  MlirValue shift = placeTile(t, &tile);
  MlirOperation op = rebuildAttention(b, &tile);
  if (hasOwnLengths && tile.onMemrefs)
    buildOp(b, (OpSpec){.name = "memref.dealloc", .operands = VALUES(tile.qLens)});
  if (isPresent(shift)) {
    shiftKeysBack(b->arena, readClauses(op).score, shift);
    shiftKeysBack(b->arena, readClauses(op).visible, shift);
  }
  // These let eliminate-empty-tensors have the tile written in place.
  if (!tile.onMemrefs)
    addDestinations(b->arena, op);
  for (int i = 0; i < resultCount(op); i++) {
    Box box = wholeBox(resultOf(op, i));
    for (int loop = 0; loop < LOOP_COUNT; loop++)
      cutBox(&box, dimensionOfLoop(dimensionsOfOutput(&tile, i), loop), t->wanted[loop]);
    results[i] = buildBox(b, resultOf(op, i), box);
  }
  return op;
}

Box buildIterationDomain(MlirOperation op, InsertionPoint point) {
  Arena arena = {0};
  Builder b = builderAt(&arena, op, point);
  Problem p = readProblem(op);
  Box domain = {.rank = LOOP_COUNT};
  for (int loop = 0; loop < LOOP_COUNT; loop++) {
    int dimension = dimensionOfLoop(p.queryDims, loop);
    domain.sizes[loop] = staticIndex(dimension < 0 ? 1 : dimOf(p.q, dimension));
    if (domain.sizes[loop].constant == DYNAMIC)
      domain.sizes[loop].value = buildSize(&b, p.q, dimension);
  }
  arenaFree(&arena);
  return domain;
}

MlirOperation buildTile(MlirOperation op, InsertionPoint point, const Box *tile,
                        MlirValue *results) {
  Arena arena = {0};
  Tiler t = {builderAt(&arena, op, point), .whole = readProblem(op)};
  MlirOperation tiled = planTile(&t, tile) ? buildPlannedTile(&t, results) : NO_OP;
  arenaFree(&arena);
  return tiled;
}

Box placeOfTile(MlirOperation op, int result, const Box *tile) {
  Problem p = readProblem(op);
  Box box = wholeBox(p.outputs[result]);
  for (int loop = 0; loop < LOOP_COUNT; loop++)
    cutBox(&box, dimensionOfLoop(dimensionsOfOutput(&p, result), loop),
           (Span){true, tile->offsets[loop], tile->sizes[loop]});
  return box;
}

MlirOperation buildPartOfResult(MlirOperation op, InsertionPoint point, int result, const Box *part,
                                MlirValue *value) {
  Problem p = readProblem(op);
  Dimensions dims = dimensionsOfOutput(&p, result);
  Box tile = {.rank = LOOP_COUNT};
  for (int loop = 0; loop < LOOP_COUNT; loop++) {
    int dimension = dimensionOfLoop(dims, loop);
    if (dimension >= 0)
      cutBox(&tile, loop, (Span){true, part->offsets[dimension], part->sizes[dimension]});
  }
  MlirValue results[MAX_OUTPUTS] = {0};
  MlirOperation tiled = buildTile(op, point, &tile, results);
  if (!tiled.ptr)
    return NO_OP;
  Arena arena = {0};
  Builder b = builderAt(&arena, op, point);
  Box box = wholeBox(results[result]);
  if (dims.feature >= 0)
    cutBox(&box, dims.feature,
           (Span){true, part->offsets[dims.feature], part->sizes[dims.feature]});
  *value = buildBox(&b, results[result], box);
  arenaFree(&arena);
  return tiled;
}
