#include "Transforms/Distribute/Scope.h"

#include "Ir/Diagnostics.h"
#include "Transforms/Distribute/Roles.h"

#include <stdarg.h>
#include <stdio.h>

Scope *newScope(Scope *parent, MlirBlock source, Builder b) {
  Scope *scope = ARENA_NEW(b.arena, Scope, 1);
  *scope = (Scope){.lowering = parent ? parent->lowering : NULL,
                   .parent = parent,
                   .source = source,
                   .b = b,
                   .known.arena = b.arena};
  return scope;
}

Scope *homeOf(Scope *scope, MlirValue value) {
  MlirBlock block = definingBlock(value);
  while (scope->parent && scope->source.ptr != block.ptr)
    scope = scope->parent;
  return scope;
}

void refuse(Lowering *lowering, MlirOperation op, const char *format, ...) {
  if (lowering->hasFailed)
    return;
  lowering->hasFailed = true;
  AttnError error;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(error.message, sizeof error.message, format, arguments);
  va_end(arguments);
  opError(op.ptr ? op : lowering->kernel->op, "%s", error.message);
}

/// Neighbouring thread bits with doubling weights are moved together.
static MlirValue computeCoordinate(Builder *b, MlirValue thread, Basis basis) {
  MlirValue sum = constI32(b, 0);
  for (int bit = 0, end = 0; bit < THREAD_BITS; bit = end) {
    int weight = weightOf(basis, bit);
    end = bit + 1;
    if (!weight)
      continue;
    while (end < THREAD_BITS && weightOf(basis, end) == weight << (end - bit))
      end++;
    MlirValue field = andBy(b, thread, (1 << end) - (1 << bit));
    int shift = log2Ceil(weight) - bit;
    sum = ori(b, sum, shift > 0 ? shiftLeft(b, field, shift) : shiftRight(b, field, -shift));
  }
  return sum;
}

MlirValue threadCoordinate(Lowering *lowering, Basis basis) {
  Scope *root = lowering->root;
  Point key = {.row.basis = basis};
  MlirValue known = recall(root, lowering->thread, key, 1);
  if (isPresent(known))
    return known;
  MlirValue value = computeCoordinate(&root->b, lowering->thread, basis);
  bool isByWave = basis && !(threadBitsOf(basis) & laneBitsOf(lowering->chip));
  if (isByWave)
    value = lowering->instructions->firstLane(&root->b, value);
  return remember(root, lowering->thread, key, 1, value);
}

MlirValue coordinateValue(Lowering *lowering, Coordinate coordinate) {
  return addBy(&lowering->root->b, threadCoordinate(lowering, coordinate.basis), coordinate.offset);
}

MlirValue isFirstThread(Lowering *lowering, unsigned threadBits) {
  Builder *b = &lowering->root->b;
  MlirValue bits = andBy(b, lowering->thread, threadBits);
  return cmpi(b, INT_EQ, bits, constI32(b, 0));
}

MlirValue isOwnerIn(Lowering *lowering, Layout layout) {
  unsigned copyBits = (unsigned)(lowering->role->threads - 1) &
                      ~threadBitsOf(layout.rows.basis | layout.columns.basis);
  return copyBits ? isFirstThread(lowering, copyBits) : NO_VALUE;
}

Fragment *newFragment(Lowering *lowering, Layout layout) {
  Fragment *fragment = ARENA_NEW(lowering->arena, Fragment, 1);
  fragment->layout = layout;
  fragment->vectors = ARENA_NEW(lowering->arena, MlirValue, vectorCount(layout));
  return fragment;
}

/// A basis and an offset take 56 bits, which leaves each half of the key a byte of `what`.
static uint64_t keyPart(Coordinate coordinate, int byte) {
  return coordinate.basis | (uint64_t)coordinate.offset << 4 * THREAD_BITS | (uint64_t)byte << 56;
}

static Key keyOf(MlirValue value, Point point, int what) {
  return (Key){value.ptr, keyPart(point.row, what >> 8), keyPart(point.column, what & 255)};
}

void bindFragment(Scope *scope, MlirValue value, Fragment *fragment) {
  mapInsert(&scope->known, keyOf(value, (Point){0}, 0), fragment);
}

Fragment *fragmentOf(Scope *scope, MlirValue value) {
  return (Fragment *)mapFind(&homeOf(scope, value)->known, keyOf(value, (Point){0}, 0));
}

void renumberThread(Lowering *lowering) {
  lowering->thread =
      lowering->instructions->hideFromOptimizer(&lowering->root->b, lowering->thread);
  lowering->isRenumbered = true;
}

/// What varies by thread is remembered apart for each of the thread's two numbers.
static Key memoryKey(const Scope *scope, MlirValue value, Point point, int what) {
  if (scope->lowering->isRenumbered && (point.row.basis || point.column.basis))
    point.row.offset += 2 * MAX_TILE_SIZE;
  return keyOf(value, point, what);
}

MlirValue recall(const Scope *scope, MlirValue value, Point point, int what) {
  return (MlirValue){mapFind(&scope->known, memoryKey(scope, value, point, what))};
}

MlirValue remember(Scope *scope, MlirValue value, Point point, int what, MlirValue result) {
  mapInsert(&scope->known, memoryKey(scope, value, point, what), result.ptr);
  return result;
}

void bindScalar(Scope *scope, MlirValue value, MlirValue scalar) {
  remember(scope, value, (Point){0}, 1, scalar);
}
