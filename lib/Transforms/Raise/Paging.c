#include "Transforms/Raise/Paging.h"

/// Reads the first index of an element as `page * n + ...`, where the page is data.
static Paging pagingOf(Graph *g, const Term *element, Axis key) {
  const Term *first = element->operands[0];
  for (int i = 0; first && i < first->count; i++) {
    Term *page = first->operands[i];
    if (!isData(page) || (page->variables & ~(1U << BATCH | 1U << KEY)))
      continue;
    int64_t size = grainOf(g, page, KEY, 0);
    size = size || !isConstant(key.extent) ? size : key.extent->constant.integer;
    Division place = divideIndex(g, key.index, size), entries = divideIndex(g, key.extent, size);
    Division pages = divideIndex(g, sizeTerm(g, element->value, 0), first->weights[i]);
    Term *zero = constantIndex(g, 0);
    if (place.quotient && entries.remainder == zero && pages.remainder == zero)
      return (Paging){.page = {atomIndex(g, page), pages.quotient},
                      .slot = {place.remainder, constantIndex(g, size)},
                      .entry = {place.quotient, entries.quotient}};
  }
  return (Paging){0};
}

/// PyTorch counts a negative page from the end of each cache. The op needs both to be as long.
static bool isSamePage(Graph *g, Axis ofKey, Axis ofValue) {
  Term *count = ofValue.extent;
  if (isConstant(count) || isConstant(ofKey.extent))
    return ofKey.index == ofValue.index && ofKey.extent == count;
  return ofKey.index == substitute(g, ofValue.index, count->operands[0], ofKey.extent);
}

static bool findValuePage(Plan *plan, const Emitter *e) {
  Term *v = plan->formula.v;
  for (const Origin *origin = v->origins; origin; origin = origin->next) {
    Axis page = plan->paging.valuePage = pagingOf(plan->g, origin->element, plan->grid.key).page;
    if (page.index && isSamePage(plan->g, plan->paging.page, page) &&
        fitOf(e, v, valuePosition(plan)) != FIT_COPY)
      return true;
  }
  return false;
}

void findPaging(Plan *plan) {
  const Formula *f = &plan->formula;
  Emitter e = {.g = plan->g, .cone = &plan->cone};
  bool mayBePaged = f->dot && !f->restOfK && plan->frame.hasHeads;
  for (const Origin *origin = mayBePaged ? f->k->origins : NULL; origin; origin = origin->next) {
    plan->paging = pagingOf(plan->g, origin->element, plan->grid.key);
    if (plan->paging.page.index && fitOf(&e, f->k, keyPosition(plan, f->depth)) != FIT_COPY &&
        findValuePage(plan, &e))
      return;
  }
  plan->paging = (Paging){0};
}
