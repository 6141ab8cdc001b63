// Tile loads and stores, as accesses to global memory that are as wide as their indices allow.
#ifndef ATTN_TRANSFORMS_GPU_MEMORY_H
#define ATTN_TRANSFORMS_GPU_MEMORY_H

#include "Transforms/Gpu/Lowering.h"

/// `count` consecutive columns of an `attn.load_tile`.
MlirValue loadPack(Frame *frame, MlirOperation load, Point point, int count);
void lowerStore(Frame *frame, MlirOperation store);

/// Loads that were issued early, as raw words. They can be carried to a later iteration.
typedef struct Fetched {
  int count;
  Point *points;
  MlirValue *words;
} Fetched;

/// Issues the thread's loads for `rows` by `columns`, the latter moved along by `firstColumn`.
Fetched fetchEarly(Frame *frame, MlirOperation load, Axis rows, Axis columns, int firstColumn);
/// Makes `load`, in this frame, give what was fetched.
void useFetched(Frame *frame, MlirOperation load, Fetched fetched);

/// Starts an asynchronous copy of one run of a load to LDS.
void copyRun(Frame *frame, MlirOperation load, Point point, int run, MlirValue to);
/// How many columns one access of the load can cover.
int runLengthOf(Frame *frame, MlirOperation load, Spread columns);

bool hasMasks(MlirOperation load);

#endif
