#include "Transforms/Distribute/WideStores.h"

#include "Analysis/Streams.h"
#include "Transforms/Distribute/Elements.h"

enum { WORD_BYTES = 4, LANES = WIDEST_ACCESS_BYTES / WORD_BYTES };

static bool takeAnyColumns(Arena *arena, Values tiles) {
  for (int i = 0; i < tiles.count; i++)
    if (!hasFreeLayout(arena, tiles.items[i]))
      return false;
  return true;
}

Axis tradedColumns(const Lowering *lowering, const Access *store, Axis held) {
  int word = WORD_BYTES / store->elementBytes, run = LANES * word;
  if (word < 2 || weightOf(held.basis, 0) != word || weightOf(held.basis, 1) != 2 * word ||
      held.size % (LANES * run) != 0 || (coordinateBitsOf(held.basis) & (LANES - 1) * run))
    return held;
  Axis traded = {withWeight(withWeight(held.basis, 0, run), 1, 2 * run), held.size};
  return accessWidth(lowering->chip, store, traded.basis) == run &&
                 takeAnyColumns(lowering->arena, store->indices) &&
                 takeAnyColumns(lowering->arena, store->masks)
             ? traded
             : held;
}

MlirValue tradeWords(Scope *scope, const Access *store, Layout held, int row, int first) {
  Lowering *lowering = scope->lowering;
  Builder *b = &scope->b;
  int count = WORD_BYTES / store->elementBytes;
  MlirValue words[LANES], lane = andBy(b, lowering->thread, laneBitsOf(lowering->chip));
  for (int i = 0; i < LANES; i++) {
    Point point = {coordinateAt(held.rows, row), coordinateAt(held.columns, first + i * count)};
    words[i] = asWords(b, toStored(b, vectorAt(scope, store->tile, point, count)));
  }
  for (int bit = 1; bit < LANES; bit *= 2) {
    MlirValue isLow = isFirstThread(lowering, (unsigned)bit);
    for (int low = 0; low < LANES; low++) {
      if (low & bit)
        continue;
      MlirValue given = choose(b, isLow, words[low + bit], words[low]);
      MlirValue taken = lowering->instructions->exchange(b, lowering->chip, given, lane, bit);
      words[low] = choose(b, isLow, words[low], taken);
      words[low + bit] = choose(b, isLow, taken, words[low + bit]);
    }
  }
  return fromElements(b, words, LANES);
}
