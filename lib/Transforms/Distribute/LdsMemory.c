#include "Transforms/Distribute/LdsMemory.h"

#include "Analysis/FixedLayouts.h"
#include "Analysis/LdsUses.h"
#include "Layout/Staging.h"
#include "Transforms/Distribute/Elements.h"
#include "Transforms/Distribute/GlobalMemory.h"
#include "mlir-c/Dialect/LLVM.h"

static MlirValue declareGlobal(Lowering *lowering, int offset, int bytes) {
  Builder *module = &lowering->module, *b = &lowering->root->b;
  const char *name = arenaFormat(lowering->arena, "%s.lds%d", lowering->name, offset);
  MlirType type = mlirLLVMArrayTypeGet(intType(module, 8), (unsigned)bytes);
  buildOp(module,
          (OpSpec){.name = "llvm.mlir.global",
                   .attributes = ATTRIBUTES(
                       {"sym_name", stringAttribute(module, name)},
                       {"global_type", mlirTypeAttrGet(type)},
                       {"linkage", parseAttribute(module, "#llvm.linkage<internal>")},
                       {"addr_space", intAttribute(module, 32, LDS_ADDRESS_SPACE)},
                       {"alignment", intAttribute(module, 64, ldsAlignment(lowering->kernel))}),
                   .regions = 1});
  return buildWith(
      b, "llvm.mlir.addressof", pointerType(b, LDS_ADDRESS_SPACE), NO_VALUES,
      ATTRIBUTES({"global_name", mlirFlatSymbolRefAttrGet(b->context, stringRef(name))}));
}

static int offsetOf(MlirOperation allocation) { return intAttributeOf(allocation, "offset"); }

/// Buffers whose bytes overlap become one global. LLVM then knows that the others do not alias.
void declareLds(Lowering *lowering) {
  Ops buffers = collectOps(lowering->arena, lowering->kernel->op, isLdsAllocation);
  MlirOperation *sorted = buffers.items;
  for (int i = 1; i < buffers.count; i++) {
    MlirOperation buffer = sorted[i];
    int place = i;
    for (; place > 0 && offsetOf(sorted[place - 1]) > offsetOf(buffer); place--)
      sorted[place] = sorted[place - 1];
    sorted[place] = buffer;
  }
  Builder *b = &lowering->root->b;
  for (int first = 0, last = 0; first < buffers.count; first = last) {
    int begin = offsetOf(sorted[first]), end = begin + 1;
    for (; last < buffers.count && offsetOf(sorted[last]) < end; last++)
      end = (int)maxOf(end, offsetOf(sorted[last]) + bufferBytes(resultOf(sorted[last], 0)));
    MlirValue global = declareGlobal(lowering, begin, end - begin);
    for (int i = first; i < last; i++)
      mapValue(&lowering->ldsAddresses, resultOf(sorted[i], 0),
               advance(b, global, constI32(b, offsetOf(sorted[i]) - begin)));
  }
}

LdsTile ldsTileOf(Scope *scope, MlirValue buffer) {
  Lowering *lowering = scope->lowering;
  Key key = {swizzleAttributeOf(buffer).ptr, (uintptr_t)typeOf(buffer).ptr, 0};
  Map *offsets = (Map *)mapFind(&lowering->root->known, key);
  if (!offsets) {
    offsets = ARENA_NEW(lowering->arena, Map, 1);
    offsets->arena = lowering->arena;
    mapInsert(&lowering->root->known, key, offsets);
  }
  return (LdsTile){scalarOf(scope, buffer), swizzleOf(buffer), offsets};
}

/// In bytes. `flip` is what the constant part of the address adds to the bits that vary by thread.
static MlirValue threadOffset(Lowering *lowering, const Swizzle *swizzle, Point point, int flip) {
  Builder *b = &lowering->root->b;
  MlirValue column = threadCoordinate(lowering, point.column.basis);
  for (int bit = 0; bit < THREAD_BITS; bit++) {
    int own = xorMaskOf(swizzle, weightOf(point.row.basis, bit));
    if (own)
      column = xori(b, column, mulBy(b, andBy(b, shiftRight(b, lowering->thread, bit), 1), own));
  }
  column = xorBy(b, column, flip);
  MlirValue element =
      addi(b, column, mulBy(b, threadCoordinate(lowering, point.row.basis), pitchOf(swizzle)));
  return mulBy(b, element, swizzle->elementBytes);
}

MlirValue swizzledAddress(Scope *scope, const LdsTile *tile, Point point) {
  const Swizzle *swizzle = &tile->swizzle;
  point = rearrange(swizzle, point);
  int varyingBits = coordinateBitsOf(point.column.basis);
  for (int bit = 0; bit < THREAD_BITS; bit++)
    varyingBits |= xorMaskOf(swizzle, weightOf(point.row.basis, bit));
  int fixed = point.column.offset ^ xorMaskOf(swizzle, point.row.offset);

  Key key = {NULL, point.row.basis,
             point.column.basis | (uint64_t)(fixed & varyingBits) << 4 * THREAD_BITS};
  MlirValue bytes = {mapFind(tile->offsets, key)};
  if (!isPresent(bytes))
    bytes = threadOffset(scope->lowering, swizzle, point, fixed & varyingBits);
  mapInsert(tile->offsets, key, bytes.ptr);
  int constant =
      (point.row.offset * pitchOf(swizzle) + (fixed & ~varyingBits)) * swizzle->elementBytes;
  MlirValue address = advance(&scope->b, tile->address, bytes);
  return advance(&scope->b, address, constI32(&scope->b, constant));
}

/// Exchanges the elements of as many words as each word has elements: one byte permute for each
/// word and each halving of the elements' size.
static void transposeWords(Scope *scope, MlirValue *words, int count) {
  static const unsigned choices[][2] = {{0x6240, 0x7351}, {0x5410, 0x7632}};
  for (int distance = count / 2; distance > 0; distance /= 2) {
    const unsigned *choice = choices[distance == count / 2];
    for (int i = 0; i < count; i++) {
      if (i & distance)
        continue;
      MlirValue pair[] = {words[i], words[i + distance]};
      for (int half = 0; half < 2; half++)
        words[i + half * distance] =
            scope->lowering->instructions->pickBytes(&scope->b, pair[0], pair[1], choice[half]);
    }
  }
}

/// Turns `count` vectors of a thread's block into one vector for each of its columns.
static void transposeBlock(Scope *scope, const MlirValue *rows, int count, MlirValue *columns) {
  Builder *b = &scope->b;
  MlirType element = elementTypeOf(rows[0]);
  int width = vectorLength(rows[0]);
  int perWord = 4 / bytesOf(element);
  if (count < perWord || width < perWord)
    perWord = 1;
  for (int column = 0; column < width; column += perWord) {
    MlirValue words[MAX_VECTOR] = {0};
    for (int row = 0; row < count; row++)
      words[row] =
          extractElement(b, perWord > 1 ? asWords(b, rows[row]) : rows[row], column / perWord);
    for (int row = 0; row < count; row += perWord)
      transposeWords(scope, words + row, perWord);
    for (int i = 0; i < perWord; i++) {
      MlirValue own[MAX_VECTOR];
      for (int row = 0; row < count; row += perWord)
        own[row / perWord] = words[row + i];
      columns[column + i] =
          reinterpret(b, fromElements(b, own, count / perWord), laneVectorType(element, count));
    }
  }
}

typedef struct LdsStore {
  Scope *scope;
  MlirOperation op;
  LdsTile buffer;
  MlirValue isOwner;
  int length; ///< Of one write.
} LdsStore;

static void writeVector(const LdsStore *s, Point point, MlirValue vector) {
  Builder *b = &s->scope->b;
  MlirValue address = swizzledAddress(s->scope, &s->buffer, point);
  storeIf(b, s->isOwner, address, asWords(b, vector), s->length * s->buffer.swizzle.elementBytes);
}

/// `width` columns from `point`: of one row, or for a transposed buffer of a write's rows.
static void writeBlock(const LdsStore *s, Point point, int width) {
  bool isTransposed = s->buffer.swizzle.isTransposed;
  MlirValue rows[MAX_VECTOR] = {0}, columns[MAX_VECTOR] = {0};
  Point source = point;
  for (int i = 0; i < (isTransposed ? s->length : 1); i++, source.row.offset++)
    rows[i] = toStored(&s->scope->b, vectorAt(s->scope, operandOf(s->op, 0), source, width));
  if (isTransposed)
    transposeBlock(s->scope, rows, s->length, columns);
  for (int i = 0; i < width; i += isTransposed ? 1 : s->length) {
    Point at = {point.row, {point.column.basis, point.column.offset + i}};
    writeVector(s, at,
                isTransposed ? columns[i] : sliceVector(&s->scope->b, rows[0], i, s->length));
  }
}

static void copyBlock(const LdsStore *s, Point point) {
  MlirValue to = swizzledAddress(s->scope, &s->buffer, point);
  MlirValue tile = stripSlice(operandOf(s->op, 0), &point);
  if (!s->scope->lowering->chip->hasAsyncCopies || s->buffer.swizzle.isTransposed ||
      s->length * s->buffer.swizzle.elementBytes < 4 || !isDefinedBy(tile, "attn.load_tile") ||
      !copyToLds(s->scope, definingOp(tile), point, s->length, to))
    refuse(s->scope->lowering, s->op,
           "is async, which takes a chip that has such copies, and a "
           "load that needs no transposing and is 4 bytes wide or more");
}

void lowerLdsStore(Scope *scope, MlirOperation store) {
  Layout layout = layoutOn(store, "layout", operandOf(store, 0));
  LdsStore s = {scope, store, ldsTileOf(scope, operandOf(store, 1)),
                .isOwner = isOwnerIn(scope->lowering, layout)};
  const Swizzle *swizzle = &s.buffer.swizzle;
  Axis alongPanels = swizzle->isTransposed ? layout.rows : layout.columns;
  if (swizzle->panelColumns && coordinateBitsOf(alongPanels.basis) >= swizzle->panelColumns) {
    refuse(scope->lowering, store, "has a layout whose threads reach across panels");
    return;
  }
  s.length = ldsWriteLength(layout, swizzle);
  bool isAsync = hasAttribute(store, "async");
  int width = isAsync ? s.length : contiguousPerThread(layout.columns, layout.vector);
  for (int row = 0; row < countPerThread(layout.rows);
       row += swizzle->isTransposed ? s.length : 1) {
    for (int column = 0; column < countPerThread(layout.columns); column += width) {
      Point point = {coordinateAt(layout.rows, row), coordinateAt(layout.columns, column)};
      if (isAsync)
        copyBlock(&s, point);
      else
        writeBlock(&s, point, width);
    }
  }
}
