// The memory side of a software pipeline.
//
// An iteration is a row of *steps*, each of which multiplies one slice of a right operand. A slice
// is loaded into registers, written to LDS some steps later, and read some steps after that. A
// *position* counts steps from the start of the current iteration, and runs on into later ones.
#ifndef ATTN_TRANSFORMS_SCHEDULE_PREFETCHER_H
#define ATTN_TRANSFORMS_SCHEDULE_PREFETCHER_H

#include "Transforms/Schedule/ScheduledOps.h"

typedef struct Step {
  int product, sliceNumber;
  struct Slice *slice; ///< Steps that read the same operand have the same one.
  int copy;            ///< Which of the slice's copies in LDS it reads.
} Step;

typedef struct Prefetcher {
  Pipeliner *pipeliner;
  MlirOperation loop; ///< The one being rewritten, of those that the pipeline runs through.
  Ops products;       ///< Its streamed products.
  Values ends;        ///< The upper bounds of all those loops.
  Step *steps;
  int stepCount;
  int writeDistance; ///< How many steps before it is first read a slice is written.
  int aheadCount;    ///< So many of the products run an iteration ahead.
} Prefetcher;

/// Where code goes, and how far the pipeline has got there.
typedef struct Cursor {
  Prefetcher *prefetcher;
  Builder *b;
  MlirValue index; ///< The loop's, in the iteration that positions count from.
  int position;
  /// That iteration is the one before the first, in which only the products that are ahead run.
  bool isBeforeFirst;
  bool defersFetches; ///< Those that reach a whole iteration ahead are left to `fetchDeferred`.
} Cursor;

/// Lays out the steps, and allocates their buffers at `b`.
void beginPrefetcher(Prefetcher *prefetcher, Builder *b);
/// Loads the table entries that the first fetches wait for.
void fetchFirstIndices(const Cursor *now);

/// The loads and the LDS writes of one step.
void advanceStreams(const Cursor *now);
void fetchDeferred(Cursor now);
/// Issues by themselves the loads of table entries that `advanceStreams` would.
void fetchNextIndices(const Cursor *now);
/// Whether what the step writes must wait for its product, which reads the same place.
bool mustWriteLate(const Cursor *now);
bool writesAsync(const Cursor *now);

MlirValue bufferToRead(const Cursor *now);
void endIteration(Prefetcher *prefetcher);

/// A value that is in flight from one iteration to the next.
typedef struct InFlight {
  MlirValue *value;
  MlirAttribute layout; ///< A unit attribute for a buffer or a scalar.
} InFlight;

/// Lists them, and returns how many there are. The list is the same between any two iterations.
int listInFlight(Prefetcher *prefetcher, InFlight *list);
static inline int mostInFlight(const Prefetcher *prefetcher) { return 7 * prefetcher->stepCount; }

#endif
