#include "Transforms/Raise/Span.h"

#include "Ir/Arithmetic.h"

/// What one condition says.
typedef struct Bounds {
  bool isBand;
  Band band;
  Band keys;      ///< No row sees a key outside these.
  bool isAllKeys; ///< It says no more than `keys`.
} Bounds;

static Bounds findBounds(Graph *g, const Grid *grid, Term *condition) {
  Bounds bounds = {0};
  bounds.isBand = findBand(g, grid, condition, &bounds.band);
  bounds.isAllKeys = findKeyRange(g, grid, condition, &bounds.keys);
  Band band = bounds.band;
  if (!bounds.isAllKeys && band.lower && holdsData(band.lower))
    bounds.keys.lower = band.lower;
  if (!bounds.isAllKeys && band.upper && holdsData(band.upper))
    bounds.keys.upper =
        addScaled(g, addScaled(g, band.upper, 1, grid->row.extent), -1, constantIndex(g, 1));
  return bounds;
}

typedef struct Geometry {
  Term *corner;        ///< The length in whose last key the diagonal ends. Null for `top_left`.
  int64_t left, right; ///< -1 for no limit.
  Term *start, *end;   ///< Of type index, and not yet clamped. `end` is only for `top_left`.
  bool spansByData;    ///< Either is known only at run time.
  int coveredCount;
  bool isCovered[MAX_OPERANDS];
} Geometry;

/// Narrows a window to reach from `from` to `to`. False if that is not all that the bound says:
/// a window cannot leave out the diagonal.
static bool narrow(Graph *g, int64_t *window, Term *from, Term *to) {
  int64_t reach;
  if (!from || !to)
    return true;
  if (!findDifference(g, to, from, &reach))
    return false;
  *window = *window < 0 ? maxOf(reach, 0) : minOf(*window, maxOf(reach, 0));
  return reach >= 0;
}

static Term *tighten(Graph *g, const char *extreme, Term *bound, Term *other) {
  return bound && other ? binaryTerm(g, extreme, bound, other) : bound ? bound : other;
}

/// Whether the geometry then hides all that lies outside `keys`.
static bool narrowSpan(Graph *g, Geometry *geometry, Band keys) {
  Term *end = addScaled(g, keys.upper, 1, constantIndex(g, 1));
  geometry->start = tighten(g, "arith.maxsi", geometry->start, keys.lower);
  geometry->spansByData |=
      (keys.lower && holdsData(keys.lower)) || (!geometry->corner && end && holdsData(end));
  // Any other length would move the diagonal.
  if (geometry->corner)
    return !keys.upper || areEqualSizes(g, end, geometry->corner);
  geometry->end = tighten(g, "arith.minsi", geometry->end, end);
  return !keys.upper || end;
}

static Geometry fitGeometry(Graph *g, const Grid *grid, const Bounds *all, int count,
                            Term *corner) {
  Geometry geometry = {.corner = corner, .left = -1, .right = -1};
  Term *diagonal = corner ? addScaled(g, corner, -1, grid->row.extent) : constantIndex(g, 0);
  for (int i = 0; diagonal && i < count; i++) {
    bool isCovered = false;
    if (all[i].isBand) {
      bool coversLower = narrow(g, &geometry.left, all[i].band.lower, diagonal);
      isCovered = narrow(g, &geometry.right, diagonal, all[i].band.upper) && coversLower;
    }
    if (!isCovered)
      isCovered = narrowSpan(g, &geometry, all[i].keys) && all[i].isAllKeys;
    geometry.isCovered[i] = isCovered;
    geometry.coveredCount += isCovered;
  }
  return geometry;
}

/// A span of constants is a last resort, since the host must make a tensor of it.
static int meritOf(const Geometry *geometry) {
  int ofSpan = geometry->spansByData ? 1 : -(geometry->start || geometry->end);
  return 4 * geometry->coveredCount + 2 * (geometry->right == 0) + ofSpan;
}

/// The sequence's length, if the condition names one. A diagonal that is only offset, as in
/// `key <= row + prefix`, may well end past the last key, and names none.
static Term *findLength(Graph *g, const Bounds *bounds) {
  Term *end = addScaled(g, bounds->keys.upper, 1, constantIndex(g, 1));
  if (!end || !holdsData(end))
    return NULL;
  for (int i = 0; i < end->count; i++)
    if (areEqualSizes(g, end, atomIndex(g, end->operands[i])))
      return atomIndex(g, end->operands[i]);
  return bounds->isAllKeys ? end : NULL;
}

static Geometry findBestGeometry(Graph *g, const Grid *grid, const Bounds *all, int count) {
  Geometry best = fitGeometry(g, grid, all, count, NULL);
  Geometry trial = fitGeometry(g, grid, all, count, grid->key.extent);
  best = meritOf(&trial) > meritOf(&best) ? trial : best;
  for (int i = 0; i < count; i++) {
    Term *length = findLength(g, &all[i]);
    if (!length)
      continue;
    trial = fitGeometry(g, grid, all, count, length);
    // A single row needs no diagonal but for a window.
    if (meritOf(&trial) > meritOf(&best) && (trial.left >= 0 || !isConstant(grid->row.index)))
      best = trial;
  }
  return best;
}

static Term *clampedTo(Graph *g, Term *position, Term *limit) {
  Term *natural = binaryTerm(g, "arith.maxsi", position, constantIndex(g, 0));
  return narrowIndex(g, binaryTerm(g, "arith.minsi", natural, limit));
}

/// To clamp a length to the keys would move its diagonal unseen. This way the tools refuse it.
static Term *lengthOfCorner(Graph *g, Term *corner) {
  Term *own = narrowIndex(g, corner);
  return own->origins ? own : clampedTo(g, corner, constantIndex(g, INT32_MAX));
}

/// A lone row's window is a span of keys too, which stays in place when its length is clamped.
static Span spanOf(Graph *g, const Grid *grid, const Geometry *geometry) {
  Term *start = geometry->start, *corner = geometry->corner, *keys = grid->key.extent;
  if (!corner || !holdsData(corner))
    return (Span){.start = clampedTo(g, start, keys), .end = clampedTo(g, geometry->end, keys)};
  if (!isConstant(grid->row.index))
    return (Span){.start = clampedTo(g, start, keys), .end = lengthOfCorner(g, corner)};
  Term *first = addScaled(g, corner, -1, constantIndex(g, geometry->left + 1));
  start = tighten(g, "arith.maxsi", start, first);
  return (Span){.start = clampedTo(g, start, keys), .end = clampedTo(g, corner, keys)};
}

Terms chooseGeometry(Graph *g, const Grid *grid, Terms conditions, Problem *problem, Span *span) {
  Bounds all[MAX_OPERANDS];
  for (int i = 0; i < conditions.count; i++)
    all[i] = findBounds(g, grid, conditions.items[i]);
  Geometry best = findBestGeometry(g, grid, all, conditions.count);
  problem->bottomRight = best.corner != NULL;
  problem->causal = best.right == 0;
  problem->windowLeft = best.left;
  problem->windowRight = problem->causal ? -1 : best.right;
  *span = spanOf(g, grid, &best);
  Terms rest = {0};
  for (int i = 0; i < conditions.count; i++)
    if (!best.isCovered[i])
      rest.items[rest.count++] = conditions.items[i];
  return rest;
}

bool keepsAKey(Graph *g, const Grid *grid, const Problem *problem) {
  // Surplus rows lie beyond the end of the diagonal, and must reach back to the nearest key.
  int64_t right = problem->causal ? 0 : problem->windowRight;
  int64_t reach = problem->bottomRight ? right : problem->windowLeft, surplus;
  return reach < 0 ||
         (findDifference(g, grid->row.extent, grid->key.extent, &surplus) && surplus <= reach);
}
