#include "Transforms/Raise/Tabulate.h"

/// Whether a sum has the row and the key only as their difference.
static bool hasOnlyDistance(Graph *g, const Grid *grid, Term *sum) {
  Term *distance = addScaled(g, grid->key.index, -1, grid->row.index), *rest = sum;
  for (int i = 0; i < sum->count; i++)
    if (sum->operands[i] == grid->key.index->operands[0])
      rest = addScaled(g, sum, -sum->weights[i], distance);
  for (int i = 0; rest && i < rest->count; i++)
    if (!isData(rest->operands[i]) && (rest->operands[i]->variables & distance->variables))
      return false;
  return rest != NULL;
}

static bool isBucketed(Emitter *e, const Grid *grid, Term *term) {
  Graph *g = e->g;
  if (term->kind == TERM_INDEX || !dependsOn(term, ROW) || !dependsOn(term, KEY) ||
      dependsOn(term, BATCH) || mlirTypeIsAIndex(term->type))
    return false;
  bool rounds = false;
  Subterms all = subtermsOf(g, term);
  for (int i = 0; i < all.count; i++) {
    Term *part = all.items[i];
    rounds |= isOperation(part, "arith.fptosi") || isOperation(part, "arith.fptoui");
    if (part == incomingScore(g) || part->kind == TERM_REDUCTION ||
        isInCone(e->cone, part->value) ||
        (part->kind == TERM_INDEX && !hasOnlyDistance(g, grid, part)))
      return false;
  }
  return rounds;
}

/// The table is what the last row would give, if the keys went on for as many more as there are
/// rows.
static Term *tabulate(Emitter *e, const Grid *grid, Term *term) {
  Graph *g = e->g;
  Term *lastRow = addScaled(g, grid->row.extent, -1, constantIndex(g, 1));
  Term *count = addScaled(g, grid->key.extent, 1, lastRow);
  Term *diagonal = variableIndex(g, KEY, count);
  // The key first, or its narrower range would fold what only holds for that one row.
  Term *entry = substitute(g, term, grid->key.index->operands[0], diagonal);
  entry = substitute(g, entry, grid->row.index->operands[0], lastRow);
  if (dependsOn(entry, ROW) || findObstacle(e, entry))
    return term;
  Axis head = dependsOn(term, HEAD) ? grid->head : (Axis){constantIndex(g, 0), constantIndex(g, 1)};
  Term *size = binaryTerm(g, "arith.maxsi", count, constantIndex(g, 0));
  MlirValue table =
      emitTensor(e, entry, (Position){TERMS(head.index, diagonal), TERMS(head.extent, size)});
  Term *place = addScaled(g, addScaled(g, grid->key.index, -1, grid->row.index), 1, lastRow);
  return elementTerm(g, table, TERMS(head.index, place));
}

Term *tabulateBuckets(Emitter *e, const Grid *grid, Term *term) {
  Subterms all = term ? subtermsOf(e->g, term) : (Subterms){0};
  // Users come after their operands, so this finds the largest parts first.
  for (int i = all.count - 1; i >= 0; i--)
    if (isBucketed(e, grid, all.items[i]) && hasSubterm(e->g, term, all.items[i]))
      term = substitute(e->g, term, all.items[i], tabulate(e, grid, all.items[i]));
  return term;
}
