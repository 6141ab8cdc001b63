// Finds the part that each argument plays, gives it a shape, and has it filled.
#include "Reference/Inputs.h"

#include "Ir/Ir.h"
#include "Reference/Append.h"
#include "Reference/Draft.h"
#include "Reference/Reference.h"
#include "Support/Error.h"
#include "Support/Numbers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

typedef struct Argument {
  MlirValue value;
  TensorType type; ///< Its open sizes are filled in as they are chosen.
  bool isGiven;
  bool isDrawn; ///< By an earlier op that also takes it.
} Argument;

typedef struct Signature {
  Arena arena;
  const InputOptions *options;
  int count;
  Argument *arguments;
  Tensor *tensors;
  int64_t sizes[SIZE_NAME_COUNT]; ///< For dimensions of which nothing else tells.
  int64_t bytesLeft;
} Signature;

/// The argument that a value is, under any casts; -1 if it is none.
static int argumentOf(const Signature *signature, MlirValue value) {
  value = underCasts(value);
  for (int n = 0; n < signature->count; ++n)
    if (isSame(signature->arguments[n].value, value))
      return n;
  return -1;
}

/// Binds those of the op's operands that are arguments and have a tensor by now.
static Bindings bindArguments(Signature *signature, MlirOperation op) {
  MlirValue *values = ARENA_NEW(&signature->arena, MlirValue, operandCount(op));
  Tensor *tensors = ARENA_NEW(&signature->arena, Tensor, operandCount(op));
  Bindings bindings = {.values = values, .tensors = tensors};
  for (int n = 0; n < operandCount(op); ++n) {
    int argument = argumentOf(signature, operandOf(op, n));
    if (argument >= 0 && signature->tensors[argument].data) {
      values[bindings.count] = operandOf(op, n);
      tensors[bindings.count++] = signature->tensors[argument];
    }
  }
  return bindings;
}

static void chooseDefaultSizes(Signature *signature) {
  static const int64_t lowest[SIZE_NAME_COUNT] = {2, 20, 70},
                       highest[SIZE_NAME_COUNT] = {3, 70, 200};
  const InputOptions *options = signature->options;
  Random random = seedRandom(options->seed, UINT64_MAX);
  for (SizeName name = SIZE_BATCH; name < SIZE_NAME_COUNT; ++name) {
    int64_t drawn = randomBetween(&random, lowest[name], highest[name]);
    signature->sizes[name] = options->hasSize[name] ? options->sizes[name] : drawn;
  }
}

static void fillOpenSize(int64_t *size, int64_t value) {
  *size = *size == ANY_SIZE ? value : *size;
}

static void chooseOpenSizes(const Signature *signature, Operands *operands) {
  const bool *hasSize = signature->options->hasSize;
  const int64_t *defaults = signature->sizes;
  int64_t *sizes = operands->sizes, pageSize = operands->problem.pageSize;
  fillOpenSize(&sizes[SIZE_BATCH], defaults[SIZE_BATCH]);
  fillOpenSize(&sizes[SIZE_N_CTX_Q], defaults[SIZE_N_CTX_Q]);
  if (isSame(operands->values[CLAUSE_Q], operands->values[CLAUSE_K]))
    fillOpenSize(&sizes[SIZE_N_CTX_KV], sizes[SIZE_N_CTX_Q]);
  if (pageSize) {
    fillOpenSize(&sizes[SIZE_MAX_PAGES], hasSize[SIZE_MAX_PAGES]
                                             ? defaults[SIZE_MAX_PAGES]
                                             : ceilDiv(defaults[SIZE_N_CTX_KV], pageSize));
    fillOpenSize(&sizes[SIZE_N_CTX_KV], sizes[SIZE_MAX_PAGES] * pageSize);
    fillOpenSize(&sizes[SIZE_PAGES], hasSize[SIZE_PAGES]
                                         ? defaults[SIZE_PAGES]
                                         : sizes[SIZE_BATCH] * sizes[SIZE_MAX_PAGES] + 1);
  }
  fillOpenSize(&sizes[SIZE_N_CTX_KV], defaults[SIZE_N_CTX_KV]);
}

static void fillPlain(const Tensor *tensor, Random *random) {
  if (isFloatElement(tensor->element)) {
    fillNormal(tensor, random, 1);
    return;
  }
  int64_t index[ATTN_MAX_RANK] = {0};
  for (bool more = elementCount(tensor) > 0; more;
       more = nextIndex(tensor->rank, tensor->shape, index))
    storeAt(tensor, index, (double)randomBetween(random, 0, 3));
}

/// Dimensions that are still open get the size of n_ctx_kv, so that they agree with each other.
static bool makeArgument(Signature *signature, int n, AttnError *error) {
  Tensor *tensor = &signature->tensors[n];
  if (tensor->data)
    return true;
  TensorType *type = &signature->arguments[n].type;
  for (int d = 0; d < type->rank; ++d)
    fillOpenSize(&type->shape[d], signature->sizes[SIZE_N_CTX_KV]);
  if (!allocateTensorOfType(type, type->shape, tensor, error))
    return false;
  signature->bytesLeft -= elementCount(tensor) * elementBytes(tensor->element);
  if (signature->bytesLeft < 0)
    return fail(error,
                "random data for argument %d, of shape %s, does not fit this machine's memory: "
                "give it as a file, which may be sparse",
                n, shapeText(type->rank, type->shape).text);
  Random random = seedRandom(signature->options->seed, (uint64_t)n);
  fillPlain(tensor, &random);
  return true;
}

static bool makeOperand(Signature *signature, Draft *draft, Role role, AttnError *error) {
  Operands *operands = &draft->operands;
  int n = argumentOf(signature, operands->values[role]);
  if (n < 0)
    return true;
  Argument *argument = &signature->arguments[n];
  for (int d = 0; d < argument->type.rank; ++d)
    fillOpenSize(&argument->type.shape[d], impliedSize(operands, role, d));
  if (!makeArgument(signature, n, error))
    return false;
  operands->tensors[role] = &signature->tensors[n];
  draft->made[role] = argument->isGiven || argument->isDrawn ? NULL : &signature->tensors[n];
  draft->isShared[role] =
      mlirOpOperandGetNextUse(mlirValueGetFirstUse(argument->value)).ptr != NULL;
  argument->isDrawn = true;
  return true;
}

static bool makeAttentionArguments(Signature *signature, MlirOperation op, int number, Draft *draft,
                                   AttnError *error) {
  *draft = (Draft){.flavours = signature->options->flavours,
                   .random = seedRandom(~signature->options->seed, (uint64_t)number)};
  Bindings given = bindArguments(signature, op);
  if (!bindOperands(op, &given, &draft->operands, error))
    return false;
  chooseOpenSizes(signature, &draft->operands);
  for (Role role = CLAUSE_Q; role < ROLE_COUNT; ++role)
    if (!makeOperand(signature, draft, role, error))
      return false;
  // An argument that plays two parts may not suit both, so its shape is checked before any writing.
  Bindings all = bindArguments(signature, op);
  Operands checked;
  if (!bindOperands(op, &all, &checked, error))
    return false;
  drawClauses(draft);
  return !draft->flavours || !hasSequences(&checked) ||
         (validateOpData(op, &all, error) && applyFlavours(draft, error));
}

/// Sums are positive. Of LSEs a fifth are -inf, so that their outputs must be ignored.
static void drawStatistics(const Tensor *tensor, bool areSums, Random *random) {
  int64_t index[ATTN_MAX_RANK] = {0};
  for (bool more = elementCount(tensor) > 0; more;
       more = nextIndex(tensor->rank, tensor->shape, index))
    if (areSums || randomChance(random, 20))
      storeAt(tensor, index, areSums ? randomUniform(random, 1, 8) : -INFINITY);
}

static bool makeCombineArguments(Signature *signature, MlirOperation op, AttnError *error) {
  Combination combination = readCombination(op);
  bool hasSums = isPresent(combination.sums);
  int n = argumentOf(signature, hasSums ? combination.sums : combination.maxima);
  if (n < 0 || signature->tensors[n].data)
    return true;
  if (!makeArgument(signature, n, error))
    return false;
  Random random = seedRandom(~signature->options->seed, UINT64_MAX - (uint64_t)n);
  drawStatistics(&signature->tensors[n], hasSums, &random);
  return true;
}

/// Makes the argument that `value` is, if there is one to make. Its open batches and positions are
/// `sizes`, which in turn learn from what it has. Gives the tensor if it is new.
static bool makeSized(Signature *signature, MlirValue value, Dimensions dims, int64_t sizes[2],
                      const Tensor **made, AttnError *error) {
  int n = isPresent(value) ? argumentOf(signature, value) : -1;
  *made = n < 0 || signature->tensors[n].data ? NULL : &signature->tensors[n];
  const int dimensions[] = {dims.batch, dims.position};
  for (int i = 0; n >= 0 && i < COUNT_OF(dimensions); ++i) {
    if (dimensions[i] < 0)
      continue;
    int64_t *size =
        &(*made ? signature->arguments[n].type.shape : signature->tensors[n].shape)[dimensions[i]];
    fillOpenSize(size, sizes[i]);
    sizes[i] = *size;
  }
  return !*made || makeArgument(signature, n, error);
}

/// Some scales are small enough for values to saturate.
static void drawScales(const Tensor *scales, Random *random) {
  int64_t index[ATTN_MAX_RANK] = {0};
  for (bool more = scales && elementCount(scales) > 0; more;
       more = nextIndex(scales->rank, scales->shape, index))
    storeAt(scales, index, exp2(randomUniform(random, -10, 1)));
}

static bool makeAppendArguments(Signature *signature, MlirOperation op, Random *random,
                                AttnError *error) {
  Append append = readAppend(op);
  const int64_t *defaults = signature->sizes;
  bool hasPages = signature->options->hasSize[SIZE_PAGES];
  int64_t rows[] = {defaults[SIZE_BATCH], defaults[SIZE_N_CTX_Q]};
  int64_t places[] = {defaults[hasPages ? SIZE_PAGES : SIZE_BATCH], defaults[SIZE_N_CTX_KV]};
  const Tensor *made;
  for (const Appended *part = append.parts; part < append.parts + append.partCount; ++part) {
    if (!makeSized(signature, part->rows, append.rowDims, rows, &made, error) ||
        !makeSized(signature, part->cache, part->cacheDims, places, &made, error))
      return false;
    if (!isPresent(part->scale))
      continue;
    bool perToken = isPerToken(part->scale);
    Dimensions dims = perToken ? factorDimensions(append.layout, part->cache)
                               : (Dimensions){rankOf(part->scale) - 2, -1, -1, -1};
    const int64_t *own = perToken ? places : rows;
    if (!makeSized(signature, part->scale, dims, (int64_t[]){own[0], own[1]}, &made, error))
      return false;
    drawScales(made, random);
  }
  if (!makeSized(signature, append.slots, append.slotDims, rows, &made, error))
    return false;
  int cache = argumentOf(signature, append.parts[0].cache);
  if (made && cache >= 0)
    drawSlots(made, &signature->tensors[cache], append.parts[0].cacheDims, random);
  return true;
}

/// A score region may read any argument.
static bool finishBackward(Signature *signature, const Draft *draft, AttnError *error) {
  Bindings own = bindArguments(signature, draft->operands.problem.op);
  int count = own.count + signature->count;
  MlirValue *values = ARENA_NEW(&signature->arena, MlirValue, count);
  Tensor *tensors = ARENA_NEW(&signature->arena, Tensor, count);
  for (int n = 0; n < count; ++n) {
    values[n] = n < own.count ? own.values[n] : signature->arguments[n - own.count].value;
    tensors[n] = n < own.count ? own.tensors[n] : signature->tensors[n - own.count];
  }
  Bindings all = {count, values, tensors};
  return drawForward(draft, signature->options->isForTiming ? NULL : &all, error);
}

static bool isAttentionOrCombine(MlirOperation op) { return isAttention(op) || isCombine(op); }

static bool makeArguments(Signature *signature, MlirOperation function, AttnError *error) {
  for (int n = 0; n < signature->count; ++n) {
    Argument *argument = &signature->arguments[n];
    argument->value = mlirBlockGetArgument(bodyOf(function, 0), n);
    argument->isGiven = signature->tensors[n].data != NULL;
    if (!readTensorType(typeOf(argument->value), &argument->type, error))
      return false;
  }
  chooseDefaultSizes(signature);
  Ops ops = collectOps(&signature->arena, function, isAttentionOrCombine);
  Draft *drafts = ARENA_NEW(&signature->arena, Draft, ops.count);
  for (int n = 0; n < ops.count; ++n)
    if (isCombine(ops.items[n])
            ? !makeCombineArguments(signature, ops.items[n], error)
            : !makeAttentionArguments(signature, ops.items[n], n, &drafts[n], error))
      return false;
  // After the attentions, which know more of the caches that they share.
  Ops appends = collectOps(&signature->arena, function, isAppend);
  Random random = seedRandom(~signature->options->seed, UINT64_MAX / 2);
  for (int n = 0; n < appends.count; ++n)
    if (!makeAppendArguments(signature, appends.items[n], &random, error))
      return false;
  for (int n = 0; n < signature->count; ++n)
    if (!makeArgument(signature, n, error))
      return false;
  for (int n = 0; n < ops.count; ++n)
    if (isAttentionBackward(ops.items[n]) && !finishBackward(signature, &drafts[n], error))
      return false;
  return true;
}

bool completeInputs(MlirOperation function, const InputOptions *options, Tensor *arguments,
                    AttnError *error) {
  if (!bodyOf(function, 0).ptr)
    return fail(error, "the function has no body");
  Signature signature = {.options = options,
                         .count = (int)mlirBlockGetNumArguments(bodyOf(function, 0)),
                         .tensors = arguments,
                         .bytesLeft = sysconf(_SC_PHYS_PAGES) / 4 * 3 * sysconf(_SC_PAGESIZE)};
  signature.arguments = ARENA_NEW(&signature.arena, Argument, signature.count);
  bool done = makeArguments(&signature, function, error);
  arenaFree(&signature.arena);
  return done;
}
