// Where four lanes hold a row a word at a time, as after NVIDIA's products, they trade words so
// that each has 16 bytes to store. Stores of single words would fill only half of each sector.
#ifndef ATTN_TRANSFORMS_DISTRIBUTE_WIDESTORES_H
#define ATTN_TRANSFORMS_DISTRIBUTE_WIDESTORES_H

#include "Analysis/Indices.h"
#include "Transforms/Distribute/Scope.h"

/// The columns after the trade; or those of `held`, if the store cannot have it.
Axis tradedColumns(const Lowering *lowering, const Access *store, Axis held);
/// The thread's 16 bytes after the trade, from its column number `first` in `held`.
MlirValue tradeWords(Scope *scope, const Access *store, Layout held, int row, int first);

#endif
