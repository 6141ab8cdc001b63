#include "Sim/Model/Paths.h"

#include <stdlib.h>
#include <string.h>

bool extendPath(Path *path, int start) {
  if (path->count == path->capacity) {
    size_t capacity = path->capacity ? 2 * path->capacity : 16;
    int32_t *starts = realloc(path->starts, capacity * sizeof *starts);
    if (!starts)
      return false;
    path->starts = starts;
    path->capacity = capacity;
  }
  path->starts[path->count++] = start;
  return true;
}

bool pathsAreEqual(const Path *a, const Path *b) {
  return a->count == b->count &&
         (a->count == 0 || memcmp(a->starts, b->starts, a->count * sizeof *a->starts) == 0);
}

void freeRoute(Route *route) {
  for (int wave = 0; wave < MAX_WAVES; ++wave)
    free(route->paths[wave].starts);
  *route = (Route){0};
}

bool createRoutes(Routes *routes, uint64_t workgroups) {
  *routes = (Routes){.ofWorkgroup = calloc(workgroups, sizeof(int32_t))};
  return routes->ofWorkgroup != NULL;
}

void freeRoutes(Routes *routes) {
  for (int i = 0; i < routes->count; ++i)
    freeRoute(&routes->routes[i]);
  free(routes->routes);
  free(routes->ofWorkgroup);
  free(routes->slots);
  *routes = (Routes){0};
}

static uint64_t hashRoute(const Route *route) {
  uint64_t hash = 0;
  for (int wave = 0; wave < MAX_WAVES; ++wave)
    for (size_t i = 0; i < route->paths[wave].count; ++i)
      hash = ((hash ^ hash >> 29) + route->paths[wave].starts[i] + 1) * 0x9E3779B97F4A7C15ULL;
  return hash >> 32;
}

static bool routesAreEqual(const Route *a, const Route *b) {
  bool equal = a->hash == b->hash;
  for (int wave = 0; equal && wave < MAX_WAVES; ++wave)
    equal = pathsAreEqual(&a->paths[wave], &b->paths[wave]);
  return equal;
}

/// The slot that holds an equal route, else the empty one where it belongs.
static int32_t *findSlot(const Routes *routes, const Route *route) {
  for (uint64_t probe = route->hash;; ++probe) {
    int32_t *slot = &routes->slots[probe % (2 * (uint64_t)routes->capacity)];
    if (*slot == 0 || routesAreEqual(&routes->routes[*slot - 1], route))
      return slot;
  }
}

static bool growRoutes(Routes *routes) {
  int capacity = routes->capacity ? 2 * routes->capacity : 16;
  Route *grown = realloc(routes->routes, capacity * sizeof *grown);
  if (!grown)
    return false;
  routes->routes = grown;
  int32_t *slots = calloc(2 * (size_t)capacity, sizeof *slots);
  if (!slots)
    return false;
  free(routes->slots);
  routes->slots = slots;
  routes->capacity = capacity;
  for (int i = 0; i < routes->count; ++i)
    *findSlot(routes, &grown[i]) = i + 1;
  return true;
}

bool assignRoute(Routes *routes, uint64_t workgroup, Route *route) {
  if (routes->count == routes->capacity && !growRoutes(routes)) {
    freeRoute(route);
    return false;
  }
  route->hash = hashRoute(route);
  int32_t *slot = findSlot(routes, route);
  if (*slot == 0) {
    route->firstWorkgroup = workgroup;
    routes->routes[routes->count] = *route;
    *slot = ++routes->count;
    *route = (Route){0};
  }
  freeRoute(route);
  Route *shared = &routes->routes[*slot - 1];
  ++shared->workgroupCount;
  if (workgroup < shared->firstWorkgroup)
    shared->firstWorkgroup = workgroup;
  routes->ofWorkgroup[workgroup] = *slot - 1;
  return true;
}

void countStarts(const Route *route, double weight, double *entries) {
  for (int wave = 0; wave < MAX_WAVES; ++wave)
    for (size_t i = 0; i < route->paths[wave].count; ++i)
      entries[route->paths[wave].starts[i]] += weight;
}

void spreadStarts(Code code, double *counts) {
  for (int i = 1; i < code.count; ++i)
    if (!endsRun(&code.instructions[i - 1]))
      counts[i] += counts[i - 1];
}

void sumRuns(Code code, double *figures) {
  for (int i = code.count - 2; i >= 0; --i)
    if (!endsRun(&code.instructions[i]))
      figures[i] += figures[i + 1];
}

double sumRoute(const Route *route, const double *runSums) {
  double sum = 0;
  for (int wave = 0; wave < MAX_WAVES; ++wave)
    for (size_t i = 0; i < route->paths[wave].count; ++i)
      sum += runSums[route->paths[wave].starts[i]];
  return sum;
}

const Route *heaviestRoute(const Routes *routes, Code code, double *weights) {
  sumRuns(code, weights);
  const Route *heaviest = NULL;
  double most = 0;
  for (int r = 0; r < routes->count; ++r) {
    const Route *route = &routes->routes[r];
    double weight = sumRoute(route, weights);
    if (weight > most ||
        (heaviest && weight == most && route->firstWorkgroup < heaviest->firstWorkgroup)) {
      most = weight;
      heaviest = route;
    }
  }
  return heaviest;
}
