// The ways that waves take through a kernel. With the code, a path is a whole instruction trace.
#ifndef ATTN_SIM_MODEL_PATHS_H
#define ATTN_SIM_MODEL_PATHS_H

#include "Sim/Instruction.h"

#include <stddef.h>

enum { MAX_WAVES = 32 };

/// The instruction at which a wave starts, and then the one that follows each of its branches.
typedef struct Path {
  int32_t *starts;
  size_t count, capacity;
} Path;

/// The paths of all waves of a workgroup. Workgroups that go the same way share one.
typedef struct Route {
  Path paths[MAX_WAVES];
  uint64_t hash;
  uint64_t firstWorkgroup, workgroupCount;
} Route;

typedef struct Routes {
  Route *routes;
  int count, capacity;
  int32_t *ofWorkgroup; ///< The route of each workgroup of the grid.
  int32_t *slots;       ///< A hash table of twice the capacity: a route's number plus 1, or 0.
} Routes;

// These return false when memory runs out.
bool extendPath(Path *path, int start);
bool createRoutes(Routes *routes, uint64_t workgroups);
/// Takes the paths of `route` if they are new, and empties it either way.
bool assignRoute(Routes *routes, uint64_t workgroup, Route *route);

bool pathsAreEqual(const Path *a, const Path *b);
void freeRoute(Route *route);
void freeRoutes(Routes *routes);

static inline bool endsRun(const Instruction *instruction) {
  return instruction->kind == CLASS_BRANCH || instruction->kind == CLASS_END;
}

/// Adds `weight` to `entries[i]` each time that a wave of the route starts at instruction i.
void countStarts(const Route *route, double weight, double *entries);
/// Turns such counts into how often each instruction runs.
void spreadStarts(Code code, double *counts);
/// Turns a figure for each instruction into its sum from there to the next branch.
void sumRuns(Code code, double *figures);
/// The total of such sums over all waves of the route.
double sumRoute(const Route *route, const double *runSums);
/// The route with the largest total of `weights`, which it overwrites; null if all have none. Of
/// equals it is the one that starts first in the grid.
const Route *heaviestRoute(const Routes *routes, Code code, double *weights);

#endif
