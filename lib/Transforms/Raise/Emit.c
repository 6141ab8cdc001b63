#include "Transforms/Raise/Emit.h"

#include "Dialect/BuildOps.h"
#include "Ir/Arithmetic.h"
#include "Ir/Generic.h"

// Tensors that the function has

/// The new op goes ahead of the cone's last, and cannot read what comes later.
static bool isAvailable(const Emitter *e, const Term *element) {
  MlirOperation op = isPresent(element->value) ? definingOp(element->value) : NO_OP;
  MlirOperation last = e->cone->last;
  bool isLate = op.ptr && mlirBlockEqual(mlirOperationGetBlock(op), mlirOperationGetBlock(last)) &&
                mlirOperationIsBeforeInBlock(last, op);
  return !isLate && !isInCone(e->cone, element->value);
}

static const Term *firstOrigin(const Emitter *e, const Term *term) {
  for (const Origin *origin = term->origins; origin; origin = origin->next)
    if (isAvailable(e, origin->element))
      return origin->element;
  return NULL;
}

static Position positionOf(Graph *g, const Term *element) {
  return (Position){operandTerms(element), shapeTerms(g, element->value)};
}

static bool haveSameIndices(Terms a, Terms b) {
  for (int d = 0; d < a.count && a.count == b.count; d++)
    if (a.items[d] != b.items[d])
      return false;
  return a.count == b.count;
}

static bool isStatic(Terms shape) {
  for (int d = 0; d < shape.count; d++)
    if (!isConstant(shape.items[d]))
      return false;
  return true;
}

static bool isSamePlace(Graph *g, Position a, Position b) {
  bool isSame = haveSameIndices(a.indices, b.indices);
  for (int d = 0; isSame && d < a.shape.count; d++)
    isSame = areEqualSizes(g, a.shape.items[d], b.shape.items[d]);
  return isSame;
}

/// Where the wanted features begin among those that are held, as in a latent cache; or -1.
static int64_t firstFeature(Graph *g, Position held, Position wanted) {
  int last = held.shape.count - 1;
  int64_t first;
  if (last < 0 || last != wanted.shape.count - 1 || !isConstant(held.shape.items[last]) ||
      !isConstant(wanted.shape.items[last]) || !dependsOn(wanted.indices.items[last], FEATURE) ||
      !findDifference(g, held.indices.items[last], wanted.indices.items[last], &first) ||
      !isInRange(g, held.indices.items[last], held.shape.items[last]))
    return -1;
  held.indices.count = held.shape.count = wanted.indices.count = last;
  return isSamePlace(g, held, wanted) ? first : -1;
}

Fit fitBetween(Graph *g, Position held, Position wanted) {
  if (isSamePlace(g, held, wanted))
    return FIT_EXACT;
  Terms indices;
  bool isReshape = held.shape.count && wanted.shape.count && isStatic(held.shape) &&
                   isStatic(wanted.shape) &&
                   reshapePosition(g, wanted, held.shape, false, &indices);
  return isReshape && haveSameIndices(indices, held.indices) ? FIT_RESHAPE : FIT_COPY;
}

static Fit findTensor(const Emitter *e, const Term *term, Position position, const Term **found) {
  Fit best = FIT_COPY;
  for (const Origin *origin = term->origins; origin; origin = origin->next) {
    const Term *element = origin->element;
    if (!element->count || !isAvailable(e, element))
      continue;
    Fit fit = fitBetween(e->g, positionOf(e->g, element), position);
    if (fit == FIT_COPY && firstFeature(e->g, positionOf(e->g, element), position) >= 0)
      fit = FIT_SLICE;
    *found = fit < best ? element : *found;
    best = fit < best ? fit : best;
  }
  return best;
}

Fit fitOf(const Emitter *e, Term *term, Position position) {
  const Term *element = NULL;
  return findTensor(e, term, position, &element);
}

/// For each subterm that cannot be computed from its operands, what stands in the way.
static Map findObstacles(const Emitter *e, Term *term) {
  Map obstacles = {.arena = e->g->arena};
  Subterms all = subtermsOf(e->g, term);
  for (int i = 0; i < all.count; i++) {
    const Term *part = all.items[i];
    bool isOut = part->kind == TERM_REDUCTION || (part->kind != TERM_SIZE && !isAvailable(e, part));
    const void *obstacle = isOut ? part : NULL;
    for (int n = 0; !obstacle && n < part->count; n++)
      if (!firstOrigin(e, part->operands[n]))
        obstacle = mapFind(&obstacles, (Key){.pointer = part->operands[n]});
    if (obstacle)
      mapInsert(&obstacles, (Key){.pointer = part}, obstacle);
  }
  return obstacles;
}

const Term *findObstacle(const Emitter *e, Term *term) {
  if (!term || firstOrigin(e, term))
    return NULL;
  Map obstacles = findObstacles(e, term);
  return mapFind(&obstacles, (Key){.pointer = term});
}

// Scalars

/// The body of a linalg.generic, or a score region.
typedef struct Body {
  Emitter *outside;
  Builder b;
  MlirValue variables[VARIABLE_COUNT]; ///< One that is null makes no difference, and reads as 0.
  Map values;
  Map obstacles;
  unsigned computed; ///< A term that depends on all of these variables is computed, not read.
} Body;

static Body beginBody(Emitter *outside, Builder b, Term *term, unsigned computed) {
  return (Body){.outside = outside,
                .b = b,
                .values = {.arena = b.arena},
                .obstacles = findObstacles(outside, term),
                .computed = computed};
}

static MlirValue emitScalar(Body *body, Term *term);

static MlirValue emitSizeAtom(Builder *b, const Term *size) {
  if (rankOf(size->value))
    return buildSize(b, size->value, size->number);
  return size->value;
}

static MlirValue emitDigit(Body *body, const Term *digit) {
  MlirValue variable = body->variables[digit->number];
  if (!isPresent(variable))
    return constIndex(&body->b, 0);
  MlirValue high = divBy(&body->b, variable, digit->divisor);
  bool isTop =
      !digit->modulus || (isConstant(digit->operands[0]) &&
                          digit->divisor * digit->modulus == digit->operands[0]->constant.integer);
  return isTop ? high : remBy(&body->b, high, digit->modulus);
}

static MlirValue emitSum(Body *body, const Term *index) {
  Builder *b = &body->b;
  MlirValue sum = constIndex(b, index->constant.integer);
  for (int i = 0; i < index->count; i++)
    sum = addi(b, mulBy(b, emitScalar(body, index->operands[i]), index->weights[i]), sum);
  return sum;
}

static MlirValue emitFromOperands(Body *body, const Term *term) {
  Builder *b = &body->b;
  MlirValue operands[MAX_OPERANDS + 1] = {term->value};
  for (int i = 0; i < term->count; i++)
    operands[i + 1] = emitScalar(body, term->operands[i]);
  if (term->kind == TERM_ELEMENT)
    return mlirTypeIsATensor(typeOf(term->value))
               ? build(b, "tensor.extract", term->type, (Values){operands, term->count + 1})
               : term->value;
  bool compares = isOperation(term, "arith.cmpi") || isOperation(term, "arith.cmpf");
  MlirAttribute predicate = compares ? intAttribute(b, 64, term->number) : mlirAttributeGetNull();
  return buildWith(b, term->name, term->type, (Values){operands + 1, term->count},
                   ATTRIBUTES({"predicate", predicate}));
}

static MlirValue emitNewScalar(Body *body, Term *term) {
  Builder *b = &body->b;
  if (term->kind == TERM_CONSTANT)
    return mlirTypeIsAFloat(term->type) ? constFloat(b, term->type, term->constant.real)
                                        : constInt(b, term->type, term->constant.integer);
  if (term->kind == TERM_INDEX)
    return emitSum(body, term);
  if (term->kind == TERM_DIGIT)
    return emitDigit(body, term);
  if (term->kind == TERM_SIZE)
    return emitSizeAtom(&body->outside->b, term);
  bool isComputed = (term->variables & body->computed) == body->computed ||
                    asIndex(body->outside->g, term) != NULL;
  const Term *origin = firstOrigin(body->outside, term);
  // To read a broadcast of it would keep that larger tensor alive.
  isComputed |= origin && (origin->variables & ~term->variables);
  if (origin && (!isComputed || mapFind(&body->obstacles, (Key){.pointer = term})))
    return emitFromOperands(body, origin);
  return emitFromOperands(body, term);
}

static MlirValue emitScalar(Body *body, Term *term) {
  MlirValue value = {mapFind(&body->values, (Key){.pointer = term})};
  if (!isPresent(value)) {
    value = emitNewScalar(body, term);
    mapInsert(&body->values, (Key){.pointer = term}, value.ptr);
  }
  return value;
}

MlirValue emitSize(Emitter *e, Term *size) {
  Body body = beginBody(e, e->b, size, 0);
  return emitScalar(&body, size);
}

/// The builder leaves behind the constants that it folds.
static void eraseUnusedScalars(Arena *arena, MlirBlock block) {
  int count = 0;
  FOR_EACH_OP(op, block) { count++; }
  MlirOperation *ops = ARENA_NEW(arena, MlirOperation, count), *end = ops;
  FOR_EACH_OP(op, block) { *end++ = op; }
  for (int i = count - 2; i >= 0; i--)
    if (!isUsed(resultOf(ops[i], 0)))
      mlirOperationDestroy(ops[i]);
}

static MlirBlock emitRegion(Emitter *e, Term *term, bool takesScore) {
  if (!term)
    return (MlirBlock){NULL};
  MlirType index = indexType(&e->b);
  MlirType types[] = {f32Type(&e->b), index, index, index, index, index};
  MlirLocation locations[COUNT_OF(types)];
  for (int i = 0; i < COUNT_OF(types); i++)
    locations[i] = e->b.location;
  MlirBlock block = mlirBlockCreate(COUNT_OF(types) - !takesScore, types + !takesScore, locations);
  // A tensor that varies with the key is as large as the scores, or nearly: spare it.
  Body body = beginBody(e, builderAtEnd(&e->b, block), term, 1U << KEY);
  const int variables[] = {BATCH, HEAD, ROW, KEY};
  for (int i = 0; i < COUNT_OF(variables); i++)
    body.variables[variables[i]] = mlirBlockGetArgument(block, i + takesScore);
  if (takesScore)
    mapInsert(&body.values, (Key){.pointer = incomingScore(e->g)},
              mlirBlockGetArgument(block, 0).ptr);
  buildOp(&body.b, (OpSpec){.name = "attn.yield", .operands = VALUES(emitScalar(&body, term))});
  eraseUnusedScalars(e->g->arena, block);
  return block;
}

MlirBlock emitScoreRegion(Emitter *e, Term *score) { return emitRegion(e, score, true); }
MlirBlock emitVisibleRegion(Emitter *e, Term *condition) { return emitRegion(e, condition, false); }

// Tensors

static MlirValue emitReshape(Builder *b, MlirValue tensor, Terms shape) {
  int64_t sizes[MAX_OPERANDS], rank = shape.count;
  for (int d = 0; d < rank; d++)
    sizes[d] = shape.items[d]->constant.integer;
  MlirAttribute dense = mlirAttributeGetNull();
  MlirType listType = mlirRankedTensorTypeGet(1, &rank, intType(b, 64), dense);
  MlirAttribute list = mlirDenseElementsAttrInt64Get(listType, rank, sizes);
  MlirValue constant =
      buildWith(b, "arith.constant", listType, NO_VALUES, ATTRIBUTES({"value", list}));
  MlirType type = mlirRankedTensorTypeGet(rank, sizes, elementTypeOf(tensor), dense);
  return build(b, "tensor.reshape", type, VALUES(tensor, constant));
}

static MlirValue emitFeatureSlice(Emitter *e, const Term *element, Position position) {
  Builder *b = &e->b;
  MlirValue tensor = element->value;
  int rank = position.shape.count;
  int64_t offsets[MAX_RANK] = {0}, sizes[MAX_RANK], strides[MAX_RANK];
  Values operands = {&tensor, 1};
  for (int d = 0; d < rank; d++) {
    sizes[d] = d < rank - 1 ? dimOf(tensor, d) : position.shape.items[d]->constant.integer;
    strides[d] = 1;
    if (sizes[d] == DYNAMIC)
      operands = joinValues(b, operands, VALUES(buildSize(b, tensor, d)));
  }
  offsets[rank - 1] = firstFeature(e->g, positionOf(e->g, element), position);
  MlirType type = mlirRankedTensorTypeGet(rank, sizes, element->type, mlirAttributeGetNull());
  return buildWith(b, "tensor.extract_slice", type, operands,
                   ATTRIBUTES({"operandSegmentSizes", I32_ARRAY(b, 1, 0, operands.count - 1, 0)},
                              {"static_offsets", i64Array(b, rank, offsets)},
                              {"static_sizes", i64Array(b, rank, sizes)},
                              {"static_strides", i64Array(b, rank, strides)}));
}

static MlirValue emitCopy(Emitter *e, Term *term, Position position) {
  MlirValue sizes[MAX_OPERANDS];
  for (int d = 0; d < position.shape.count; d++)
    sizes[d] = emitSize(e, position.shape.items[d]);
  MlirValue empty = emptyTensor(&e->b, term->type, (Values){sizes, position.shape.count});
  const char *loops = loopsOf(&e->b, empty, -1);
  Generic generic = beginGeneric(&e->b, loops, NO_INPUTS, (Indexed){empty, loops});
  Emitter outside = *e;
  outside.b.before = generic.op;
  Body body = beginBody(&outside, generic.body, term, ~0U);
  for (int d = 0; d < position.indices.count; d++) {
    const Term *digit = position.indices.items[d]->operands[0];
    if (digit)
      body.variables[digit->number] = mulBy(&body.b, loopIndex(&generic, loops[d]), digit->divisor);
  }
  MlirValue tensor = endGeneric(&generic, emitScalar(&body, term));
  eraseUnusedScalars(e->g->arena, generic.body.block);
  return tensor;
}

MlirValue emitTensor(Emitter *e, Term *term, Position position) {
  const Term *element = NULL;
  Fit fit = findTensor(e, term, position, &element);
  if (!element)
    return emitCopy(e, term, position);
  if (fit == FIT_SLICE)
    return emitFeatureSlice(e, element, position);
  return fit == FIT_EXACT ? element->value : emitReshape(&e->b, element->value, position.shape);
}

static bool broadcastsTo(Graph *g, Position held, Position wanted) {
  int lacking = wanted.shape.count - held.shape.count;
  for (int d = 0; lacking >= 0 && d < held.shape.count; d++)
    if (held.shape.items[d] != constantIndex(g, 1) &&
        (held.indices.items[d] != wanted.indices.items[lacking + d] ||
         !areEqualSizes(g, held.shape.items[d], wanted.shape.items[lacking + d])))
      return false;
  return lacking >= 0;
}

MlirValue emitBroadcastable(Emitter *e, Term *term, Position position) {
  Graph *g = e->g;
  for (const Origin *origin = term->origins; origin; origin = origin->next) {
    const Term *element = origin->element;
    if (element->count && isAvailable(e, element) && element->variables == term->variables &&
        broadcastsTo(g, positionOf(g, element), position))
      return element->value;
  }
  for (int d = 0; d < position.indices.count; d++)
    if (!(position.indices.items[d]->variables & term->variables)) {
      position.indices.items[d] = constantIndex(g, 0);
      position.shape.items[d] = constantIndex(g, 1);
    }
  return emitTensor(e, term, position);
}

void replaceTensor(Emitter *e, MlirValue old, Term *element, Position position) {
  MlirValue tensor = emitTensor(e, element, position);
  if (!mlirTypeEqual(typeOf(tensor), typeOf(old)))
    tensor = build(&e->b, "tensor.cast", typeOf(old), VALUES(tensor));
  mlirValueReplaceAllUsesOfWith(old, tensor);
}

Term *elementOfResult(Graph *g, MlirValue result, Position position) {
  for (int d = 0; d < position.shape.count; d++)
    mapInsert(&g->sizes, (Key){result.ptr, (uint64_t)d, 0}, position.shape.items[d]);
  return termAt(g, result, position.indices);
}
