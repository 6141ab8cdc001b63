#include "Transforms/Raise/Foreign.h"

#include "Dialect/BuildOps.h"
#include "Ir/Arithmetic.h"
#include "Ir/Generic.h"
#include "Support/Bytes.h"
#include "Transforms/Raise/Uses.h"
#include "mlir-c/AffineMap.h"

#include <math.h>
#include <string.h>

enum { Q, K, V, OUT, MASK, OLD_MAX, OLD_SUM, ARRAY_COUNT };

/// `softmax(region(scale * q * k) + mask) * v`, with a letter for each loop.
typedef struct Foreign {
  Indexed arrays[ARRAY_COUNT]; ///< From the mask on they may be absent.
  MlirValue scale;             ///< Null for `1 / sqrt(d_head)`.
  MlirBlock region;            ///< May be null.
  bool isOnline;               ///< It updates an output, a maximum and a sum, and does not divide.
  bool isInBaseTwo;            ///< Its maximum is.
  char depth, key;
  const char *scoreLoops; ///< The key is the last.
} Foreign;

bool isForeignAttention(MlirOperation op) {
  return isOp(op, "tm_tensor.attention") || isOp(op, "iree_linalg_ext.attention") ||
         isOp(op, "iree_linalg_ext.online_attention");
}

// Reading. No dialect has verified these ops, so nothing about them is taken on trust.

static void appendPrinted(MlirStringRef text, void *bytes) {
  appendBytes(bytes, text.data, text.length);
}

/// The C API cannot list the properties of an unregistered op, but it prints them.
static MlirAttribute propertiesOf(MlirOperation op) {
  MlirOpPrintingFlags flags = mlirOpPrintingFlagsCreate();
  mlirOpPrintingFlagsUseLocalScope(flags);
  mlirOpPrintingFlagsSkipRegions(flags);
  AttnBytes text = {0};
  mlirOperationPrintWithFlags(op, flags, appendPrinted, &text);
  mlirOpPrintingFlagsDestroy(flags);
  char *begin = strstr(text.data, ") <{"), *end = begin ? begin + strlen(") <{") : NULL;
  for (int depth = 1; end && *end && depth > 0; end++)
    depth += (*end == '{') - (*end == '}');
  if (end)
    *end = 0;
  MlirAttribute properties = mlirAttributeParseGet(mlirOperationGetContext(op),
                                                   stringRef(begin ? begin + strlen(") <") : "{}"));
  attnBytesFree(&text);
  return properties;
}

/// One that a later version adds may change the op's meaning, unless it has a dialect's prefix.
static bool isKnownAttribute(MlirNamedAttribute attribute) {
  static const char *const known[] = {"operandSegmentSizes", "operand_segment_sizes",
                                      "indexing_maps",       "decomposition_config",
                                      "lowering_config",     "compilation_info"};
  MlirStringRef name = mlirIdentifierStr(attribute.name);
  for (int i = 0; i < COUNT_OF(known); i++)
    if (mlirStringRefEqual(name, stringRef(known[i])))
      return true;
  return memchr(name.data, '.', name.length) != NULL;
}

/// A dialect that does not use properties keeps them among the attributes.
static bool hasOnlyKnownProperties(MlirOperation op) {
  MlirAttribute properties = propertiesOf(op);
  bool areKnown = properties.ptr != NULL;
  for (intptr_t i = 0; areKnown && i < mlirDictionaryAttrGetNumElements(properties); i++)
    areKnown = isKnownAttribute(mlirDictionaryAttrGetElement(properties, i));
  for (intptr_t i = 0; areKnown && i < mlirOperationGetNumDiscardableAttributes(op); i++)
    areKnown = isKnownAttribute(mlirOperationGetDiscardableAttribute(op, i));
  return areKnown;
}

static bool readTmTensor(Arena *arena, MlirOperation op, Foreign *f) {
  static const char *const lastLoops[ARRAY_COUNT] = {"id", "jd", "je", "ie", "ij"};
  int count = operandCount(op), rank = rankOf(resultOf(op, 0));
  if (count < 4 || count > 5 || rank < 2)
    return false;
  const int places[ARRAY_COUNT] = {0, 1, 2, count - 1, 3};
  for (int i = 0; i < count; i++)
    f->arrays[i] = (Indexed){operandOf(op, places[i]),
                             arenaFormat(arena, "%.*s%s", rank - 2, "012345", lastLoops[i])};
  return true;
}

/// Null unless each result of the map is a loop.
static const char *loopsOfMap(Arena *arena, MlirAttribute attribute) {
  if (!mlirAttributeIsAAffineMap(attribute))
    return NULL;
  MlirAffineMap map = mlirAffineMapAttrGetValue(attribute);
  if (!mlirAffineMapIsProjectedPermutation(map) || mlirAffineMapGetNumDims(map) > MAX_OPERANDS)
    return NULL;
  char *loops = ARENA_NEW(arena, char, MAX_OPERANDS + 1);
  for (intptr_t d = 0; d < mlirAffineMapGetNumResults(map); d++)
    loops[d] = (char)('a' + mlirAffineDimExprGetPosition(mlirAffineMapGetResult(map, d)));
  return loops;
}

static bool usesBaseTwo(MlirOperation op) {
  MlirAttribute config = attributeOf(op, "decomposition_config"), flag = {NULL};
  if (config.ptr && mlirAttributeIsADictionary(config))
    flag = mlirDictionaryAttrGetElementByName(config, stringRef("use_exp2"));
  return !flag.ptr || !mlirAttributeIsABool(flag) || mlirBoolAttrGetValue(flag);
}

static bool readIree(Arena *arena, MlirOperation op, Foreign *f) {
  enum { SCALE = 3 };
  MlirAttribute maps = attributeOf(op, "indexing_maps");
  int count = operandCount(op), out = count - resultCount(op);
  if (out <= SCALE || out > SCALE + 2 || !maps.ptr || !mlirAttributeIsAArray(maps) ||
      mlirArrayAttrGetNumElements(maps) != count)
    return false;
  const int places[ARRAY_COUNT] = {0,       1,      2, out, out > SCALE + 1 ? SCALE + 1 : count,
                                   out + 1, out + 2};
  for (int i = 0; i < ARRAY_COUNT; i++)
    if (places[i] < count)
      f->arrays[i] = (Indexed){operandOf(op, places[i]),
                               loopsOfMap(arena, mlirArrayAttrGetElement(maps, places[i]))};
  f->scale = operandOf(op, SCALE);
  f->region = mlirOperationGetNumRegions(op) ? bodyOf(op, 0) : (MlirBlock){NULL};
  f->isInBaseTwo = f->isOnline && usesBaseTwo(op);
  return mlirTypeIsAFloat(typeOf(f->scale));
}

static bool hasLoop(const Foreign *f, int array, char loop) {
  return isPresent(f->arrays[array].array) && strchr(f->arrays[array].loops, loop);
}

static int64_t sizeAlong(const Foreign *f, int array, char loop) {
  Indexed indexed = f->arrays[array];
  return hasLoop(f, array, loop)
             ? dimOf(indexed.array, (int)(strchr(indexed.loops, loop) - indexed.loops))
             : DYNAMIC;
}

/// The array that best knows a loop's extent.
static int sourceOfSize(const Foreign *f, char loop) {
  int source = -1;
  for (int i = ARRAY_COUNT - 1; i >= 0; i--)
    if (hasLoop(f, i, loop) &&
        (source < 0 || sizeAlong(f, source, loop) == DYNAMIC || sizeAlong(f, i, loop) != DYNAMIC))
      source = i;
  return source;
}

static bool fitsItsLoops(Indexed indexed) {
  return indexed.loops && mlirTypeIsARankedTensor(typeOf(indexed.array)) &&
         isReadable(indexed.array) && rankOf(indexed.array) == (int)strlen(indexed.loops);
}

static bool hasFittingArrays(const Foreign *f, MlirOperation op) {
  for (int i = 0; i < ARRAY_COUNT; i++) {
    MlirValue array = f->arrays[i].array;
    if (isPresent(array) &&
        (!fitsItsLoops(f->arrays[i]) || (i != MASK && !mlirTypeIsAFloat(elementTypeOf(array)))))
      return false;
  }
  const int outputs[] = {OUT, OLD_MAX, OLD_SUM};
  for (int i = 0; i < (f->isOnline ? COUNT_OF(outputs) : 1); i++)
    if (!mlirTypeEqual(typeOf(resultOf(op, i)), typeOf(f->arrays[outputs[i]].array)))
      return false;
  for (int i = 0; i < ARRAY_COUNT; i++)
    for (const char *loop = f->arrays[i].loops; loop && *loop; loop++)
      if (sizeAlong(f, i, *loop) != DYNAMIC &&
          sizeAlong(f, i, *loop) != sizeAlong(f, sourceOfSize(f, *loop), *loop))
        return false;
  return true;
}

/// Of the loops that the output lacks, one must be the depth and one the key.
static bool sortLoops(Arena *arena, Foreign *f) {
  char *scoreLoops = ARENA_NEW(arena, char, MAX_OPERANDS + 1), *next = scoreLoops;
  for (int letter = '0'; letter <= 'z'; letter++) {
    char loop = (char)letter;
    bool inQ = hasLoop(f, Q, loop), inK = hasLoop(f, K, loop), inV = hasLoop(f, V, loop);
    bool inMask = hasLoop(f, MASK, loop), inOut = hasLoop(f, OUT, loop);
    bool isRow = inOut && (inQ || inK);
    if (f->isOnline && (hasLoop(f, OLD_MAX, loop) != isRow || hasLoop(f, OLD_SUM, loop) != isRow))
      return false;
    if (isRow)
      *next++ = loop;
    else if (!inOut && inQ && inK && !inV && !inMask && !f->depth)
      f->depth = loop;
    else if (!inOut && !inQ && inK && inV && !f->key)
      f->key = loop;
    else if (inQ || inK || inMask || inV != inOut)
      return false;
  }
  *next = f->key;
  f->scoreLoops = scoreLoops;
  return f->depth && f->key;
}

static bool isScoreFunction(MlirBlock region) {
  if (mlirBlockGetNumArguments(region) != 1 ||
      !mlirTypeIsAFloat(typeOf(mlirBlockGetArgument(region, 0))))
    return false;
  FOR_EACH_OP(op, region) {
    if (!mlirOperationGetNextInBlock(op).ptr)
      return isOp(op, "iree_linalg_ext.yield") && operandCount(op) == 1 &&
             mlirTypeIsAFloat(typeOf(operandOf(op, 0)));
    if (!isPure(op) || mlirOperationGetNumRegions(op))
      return false;
  }
  return false;
}

/// Returns why it cannot be read, or null.
static const char *readForeign(Arena *arena, MlirOperation op, Foreign *f) {
  f->isOnline = isOp(op, "iree_linalg_ext.online_attention");
  if (resultCount(op) != (f->isOnline ? 3 : 1) || !mlirTypeIsARankedTensor(typeOf(resultOf(op, 0))))
    return "it gives no tensor; raise before bufferization";
  if (!hasOnlyKnownProperties(op))
    return "it has a property whose meaning is not known";
  if (!(isOp(op, "tm_tensor.attention") ? readTmTensor : readIree)(arena, op, f) ||
      !hasFittingArrays(f, op))
    return "its operands are not tensors of floats that fit each other";
  if (!sortLoops(arena, f))
    return "it does not have one dimension of keys and one of features";
  if (!isPresent(f->scale) && sizeAlong(f, sourceOfSize(f, f->depth), f->depth) == DYNAMIC)
    return "d_head is dynamic";
  return !f->region.ptr || isScoreFunction(f->region)
             ? NULL
             : "its region holds more than arithmetic on the score";
}

// Writing

static MlirValue zerosOver(Builder *b, const Foreign *f, const char *loops) {
  MlirValue sizes[MAX_OPERANDS];
  int count = (int)strlen(loops);
  for (int d = 0; d < count; d++) {
    Indexed source = f->arrays[sourceOfSize(f, loops[d])];
    sizes[d] = buildSize(b, source.array, (int)(strchr(source.loops, loops[d]) - source.loops));
  }
  return filledTensor(b, constF32(b, 0), (Values){sizes, count});
}

/// Adds to `total`, which is f32.
static MlirValue contract(Builder *b, Indexed x, Indexed y, Indexed total, char summed) {
  const char *loops = arenaFormat(b->arena, "%s%c", total.loops, summed);
  Generic sum = beginGeneric(b, loops, INDEXED(x, y), total);
  MlirValue wide = castFloat(&sum.body, sum.elements[0], f32Type(b));
  MlirValue product = mulf(&sum.body, wide, castFloat(&sum.body, sum.elements[1], f32Type(b)));
  return endGeneric(&sum, addf(&sum.body, sum.total, product));
}

static MlirValue copyOf(const Map *copies, MlirValue value) {
  const void *copy = mapFind(copies, (Key){.pointer = value.ptr});
  return copy ? (MlirValue){copy} : value;
}

static MlirValue applyRegion(Builder *b, MlirBlock region, MlirValue score) {
  Map copies = {.arena = b->arena};
  MlirValue argument = mlirBlockGetArgument(region, 0);
  mapInsert(&copies, (Key){.pointer = argument.ptr}, castFloat(b, score, typeOf(argument)).ptr);
  MlirOperation op = firstOpOf(region);
  for (; mlirOperationGetNextInBlock(op).ptr; op = mlirOperationGetNextInBlock(op)) {
    MlirOperation copy = mlirOperationClone(op);
    mlirBlockAppendOwnedOperation(b->block, copy);
    for (int i = 0; i < operandCount(op); i++)
      mlirOperationSetOperand(copy, i, copyOf(&copies, operandOf(op, i)));
    for (int i = 0; i < resultCount(op); i++)
      mapInsert(&copies, (Key){.pointer = resultOf(op, i).ptr}, resultOf(copy, i).ptr);
  }
  return castFloat(b, copyOf(&copies, operandOf(op, 0)), f32Type(b));
}

static MlirValue applyMask(Builder *b, MlirValue mask, MlirValue score) {
  if (mlirTypeIsAFloat(typeOf(mask)))
    return addf(b, score, castFloat(b, mask, f32Type(b)));
  MlirValue keeps = castInt(b, mask, intType(b, 1));
  return choose(b, keeps, score, constF32(b, -INFINITY));
}

static MlirValue buildScores(Builder *b, const Foreign *f) {
  Indexed dots = {zerosOver(b, f, f->scoreLoops), f->scoreLoops};
  dots.array = contract(b, f->arrays[Q], f->arrays[K], dots, f->depth);
  MlirValue scale =
      isPresent(f->scale)
          ? castFloat(b, f->scale, f32Type(b))
          : constF32(b, defaultScale(sizeAlong(f, sourceOfSize(f, f->depth), f->depth)));
  IndexedList mask = {&f->arrays[MASK], isPresent(f->arrays[MASK].array)};
  Generic each = beginGeneric(b, f->scoreLoops, mask, dots);
  MlirValue score = mulf(&each.body, each.total, scale);
  if (f->region.ptr)
    score = applyRegion(&each.body, f->region, score);
  if (mask.count)
    score = applyMask(&each.body, each.elements[0], score);
  return endGeneric(&each, f->isInBaseTwo ? scaleBy(&each.body, score, M_LOG2E) : score);
}

/// `x` in the type of `like`. It is always a new value, so that all its users are the op's.
static MlirValue convertedLike(Builder *b, MlirValue x, Indexed like) {
  Generic cast = beginGeneric(b, like.loops, INDEXED({x, like.loops}), like);
  return endGeneric(&cast, castFloat(&cast.body, cast.elements[0], elementTypeOf(like.array)));
}

static Unfused unfuseWhole(Builder *b, const Foreign *f, MlirValue scores) {
  Values operands = VALUES(scores, zerosOver(b, f, f->scoreLoops));
  MlirValue weights = buildWith(b, "linalg.softmax", typeOf(scores), operands,
                                ATTRIBUTES({"dimension", intAttribute(b, 64, rankOf(scores) - 1)}));
  Indexed out = f->arrays[OUT], total = {zerosOver(b, f, out.loops), out.loops};
  total.array = contract(b, (Indexed){weights, f->scoreLoops}, f->arrays[V], total, f->key);
  return (Unfused){.softmax = definingOp(weights),
                   .outputs = joinValues(b, NO_VALUES, VALUES(convertedLike(b, total.array, out)))};
}

static Indexed inF32(Builder *b, const Foreign *f, int array) {
  Indexed wide = {zerosOver(b, f, f->arrays[array].loops), f->arrays[array].loops};
  return (Indexed){convertedLike(b, f->arrays[array].array, wide), wide.loops};
}

static MlirValue reduceKeys(Builder *b, const char *combiner, Indexed each, Indexed total) {
  Generic fold = beginGeneric(b, each.loops, INDEXED(each), total);
  return endGeneric(&fold,
                    build(&fold.body, combiner, f32Type(b), VALUES(fold.elements[0], fold.total)));
}

static Indexed exponentials(Builder *b, const Foreign *f, Indexed x, Indexed maximum) {
  Generic each = beginGeneric(b, x.loops, INDEXED(maximum), x);
  MlirValue exponent = subf(&each.body, each.total, each.elements[0]);
  const char *name = f->isInBaseTwo ? "math.exp2" : "math.exp";
  return (Indexed){endGeneric(&each, build(&each.body, name, f32Type(b), VALUES(exponent))),
                   x.loops};
}

static Indexed decayed(Builder *b, Indexed old, Indexed decay) {
  Generic each = beginGeneric(b, old.loops, INDEXED(decay), old);
  return (Indexed){endGeneric(&each, mulf(&each.body, each.total, each.elements[0])), old.loops};
}

static Unfused unfuseOnline(Builder *b, const Foreign *f, MlirValue scores) {
  Indexed each = {scores, f->scoreLoops}, oldMaximum = inF32(b, f, OLD_MAX);
  Indexed maximum = {reduceKeys(b, "arith.maximumf", each, oldMaximum), oldMaximum.loops};
  Indexed decay = exponentials(b, f, oldMaximum, maximum);
  Indexed weights = exponentials(b, f, each, maximum);
  MlirValue sum = reduceKeys(b, "arith.addf", weights, decayed(b, inF32(b, f, OLD_SUM), decay));
  MlirValue total = contract(b, weights, f->arrays[V], decayed(b, inF32(b, f, OUT), decay), f->key);
  MlirValue *outputs = ARENA_NEW(b->arena, MlirValue, 3);
  outputs[0] = convertedLike(b, total, f->arrays[OUT]);
  outputs[1] = convertedLike(b, maximum.array, f->arrays[OLD_MAX]);
  outputs[2] = convertedLike(b, sum, f->arrays[OLD_SUM]);
  return (Unfused){.softmax = definingOp(sum), .outputs = {outputs, 3}};
}

Unfused unfuseForeignAttention(Arena *arena, MlirOperation op) {
  Foreign f = {0};
  const char *objection = readForeign(arena, op, &f);
  if (objection)
    return (Unfused){.objection = objection};
  Builder b = builderBefore(arena, op);
  Unfused unfused = (f.isOnline ? unfuseOnline : unfuseWhole)(&b, &f, buildScores(&b, &f));
  for (int i = 0; i < unfused.outputs.count; i++)
    mlirValueReplaceAllUsesOfWith(resultOf(op, i), unfused.outputs.items[i]);
  return unfused;
}

void unfuseAllForeignAttention(Arena *arena, MlirOperation module) {
  Ops ops = collectOps(arena, module, isForeignAttention);
  for (int i = 0; i < ops.count; i++)
    if (unfuseForeignAttention(arena, ops.items[i]).softmax.ptr)
      mlirOperationDestroy(ops.items[i]);
}
