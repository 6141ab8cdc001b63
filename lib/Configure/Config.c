#include "Configure/Config.h"

#include "Dialect/Kernel.h"
#include "Ir/Diagnostics.h"
#include "Ir/Record.h"
#include "Layout/LayoutAttributes.h"
#include "Support/Error.h"

#include <stdio.h>
#include <string.h>

static const char *const overlaps[] = {
    [OVERLAP_NONE] = "none", [OVERLAP_VALUES] = "values", [OVERLAP_BOTH] = "both"};
static const char *const gathers[] = {
    [GATHER_NONE] = "", [GATHER_BY_WAVE] = "wave", [GATHER_BY_LANE] = "lane"};

static void addProductFields(const Builder *b, const Config *config, Attribute *fields) {
  const Schedule *s = &config->schedule;
  int chained[MAX_PRODUCTS], slices[MAX_PRODUCTS], prefetch[MAX_PRODUCTS];
  for (int i = 0; i < s->productCount; i++) {
    chained[i] = s->products[i].isChained;
    slices[i] = s->products[i].slices;
    prefetch[i] = s->products[i].prefetch;
  }
  const int estimate[] = {(int)s->cycles, (int)s->aloneCycles, s->residentWorkgroups};
  const Attribute own[] = {
      {"instruction", stringAttribute(b, s->op->name)},
      {"integer_instruction",
       s->integerOp ? stringAttribute(b, s->integerOp->name) : (MlirAttribute){0}},
      {"chained", intList(b, s->productCount, chained)},
      {"slices", intList(b, s->productCount, slices)},
      {"prefetch", intList(b, s->productCount, prefetch)},
      {"lds_buffers", intAttribute(b, 64, s->ldsBuffers)},
      {"overlap", stringAttribute(b, overlaps[s->overlap])},
      {"ping_pong", optionalFlag(b, s->isPingPong)},
      {"staggered", optionalFlag(b, s->isStaggered)},
      {"producer_registers", optionalInt(b, s->producerRegisters, 0)},
      {"read_registers", optionalInt(b, s->readRegisters, 0)},
      {"gather", config->gather ? stringAttribute(b, gathers[config->gather]) : (MlirAttribute){0}},
      {"estimate", config->tile[0] ? intList(b, 3, estimate) : (MlirAttribute){0}},
      {"tile", config->tile[0] ? intList(b, CONFIG_TILE_SIZES, config->tile) : (MlirAttribute){0}}};
  memcpy(fields, own, sizeof own);
}

void setConfig(MlirOperation op, const char *name, const Config *config) {
  enum { COMMON_FIELDS = 5, MOST_FIELDS = 24 };
  Arena arena = {0};
  Builder b = builderBefore(&arena, op);
  const Schedule *s = &config->schedule;
  Attribute fields[MOST_FIELDS] = {
      {"chip", stringAttribute(&b, config->targetId)},
      {"waves", intList(&b, 3, (int[]){s->rowWaves, s->columnWaves, s->depthWaves})},
      {"waves_per_simd", intAttribute(&b, 64, s->wavesPerSimd)},
      {"exchange_registers", optionalInt(&b, s->exchangeRegisters, 0)},
      {"in_order", optionalFlag(&b, s->runsInOrder)}};
  if (s->op) {
    addProductFields(&b, config, fields + COMMON_FIELDS);
  } else {
    Layout layout = config->layout;
    fields[COMMON_FIELDS] = (Attribute){"layout", layoutAttribute(&b, config->chip, layout)};
    fields[COMMON_FIELDS + 1] =
        (Attribute){"tile", intList(&b, 2, (int[]){layout.rows.size, layout.columns.size})};
  }
  setAttribute(op, name, buildRecord(&b, RECORD_CONFIG, (Attributes){fields, MOST_FIELDS}));
  arenaFree(&arena);
}

static int readWord(Record *record, const char *name, const char *const *words, int count) {
  MlirStringRef word = readString(record, name);
  for (int i = 0; i < count; i++)
    if (words[i] && mlirStringRefEqual(word, stringRef(words[i])))
      return i;
  rejectField(record, name);
  return 0;
}

/// Reads a list of exactly `count` numbers.
static void readList(Record *record, const char *name, int low, int high, int count, int *values) {
  bool isValid = readInts(record, name, readField(record, name), high, count, values) == count;
  for (int i = 0; i < count; i++) {
    isValid = isValid && values[i] >= low;
    values[i] = isValid ? values[i] : low;
  }
  if (!isValid)
    rejectField(record, name);
}

static void readProducts(Record *record, Operand operand, Config *config) {
  enum { MOST_REGISTERS = 256 };
  Schedule *s = &config->schedule;
  MlirStringRef name = readString(record, "instruction");
  for (const MatrixOp *op = config->chip->matrixOps; op->name; op++)
    if (op->operand == operand && mlirStringRefEqual(name, stringRef(op->name)))
      s->op = op;
  if (!s->op)
    rejectField(record, "instruction");
  name = readString(record, "integer_instruction");
  if (s->op && name.length > 0)
    s->integerOp = findMatrixOp(config->chip, OPERAND_I8, s->op->shape);
  if (name.length > 0 && !(s->integerOp && mlirStringRefEqual(name, stringRef(s->integerOp->name))))
    rejectField(record, "integer_instruction");
  int chained[MAX_PRODUCTS], slices[MAX_PRODUCTS], prefetch[MAX_PRODUCTS];
  s->productCount =
      readInts(record, "chained", readField(record, "chained"), 1, MAX_PRODUCTS, chained);
  readList(record, "slices", 1, MAX_TILE_SIZE, s->productCount, slices);
  readList(record, "prefetch", 0, MAX_TILE_SIZE, s->productCount, prefetch);
  for (int i = 0; i < s->productCount; i++)
    s->products[i] = (ProductSchedule){chained[i], slices[i], prefetch[i]};
  s->ldsBuffers = readInt(record, "lds_buffers", 1, 2, 0);
  s->overlap = (Overlap)readWord(record, "overlap", overlaps, COUNT_OF(overlaps));
  s->isPingPong = readFlag(record, "ping_pong");
  s->isStaggered = readFlag(record, "staggered");
  s->producerRegisters = readInt(record, "producer_registers", 0, MOST_REGISTERS, 0);
  s->readRegisters = readInt(record, "read_registers", 0, MOST_REGISTERS, 0);
  config->gather = (Gather)readWord(record, "gather", gathers, COUNT_OF(gathers));
}

static void readWaves(Record *record, Config *config) {
  // Of 32 lanes. The search stops at half as many, but an edit need not.
  enum { MOST_WAVES = MAX_THREADS / 32, MOST_REGISTERS = 256 };
  Schedule *s = &config->schedule;
  int waves[3];
  readList(record, "waves", 1, MOST_WAVES, COUNT_OF(waves), waves);
  s->rowWaves = waves[0];
  s->columnWaves = waves[1];
  s->depthWaves = waves[2];
  if (!isPowerOfTwo(waveCount(s)) || waveCount(s) * config->chip->waveSize > MAX_THREADS)
    rejectField(record, "waves");
  s->wavesPerSimd = readInt(record, "waves_per_simd", 1, MOST_WAVES / 4, 0);
  s->exchangeRegisters = readInt(record, "exchange_registers", 0, MOST_REGISTERS, 0);
  s->runsInOrder = readFlag(record, "in_order");
}

/// What `attn-split-kv` and `attn-to-blockwise` need, and a kernel no longer does.
static void readOpFields(Record *record, Config *config) {
  int estimate[3];
  readList(record, "tile", 1, MAX_PRODUCT_SIZE, CONFIG_TILE_SIZES, config->tile);
  readList(record, "estimate", 1, MAX_ESTIMATE, COUNT_OF(estimate), estimate);
  config->schedule.cycles = estimate[0];
  config->schedule.aloneCycles = estimate[1];
  config->schedule.residentWorkgroups = estimate[2];
}

static bool readChip(Record *record, MlirStringRef *id, AttnError *error) {
  *id = readString(record, "chip");
  if (id->length > 0)
    return true;
  rejectField(record, "chip");
  return closeRecord(record, error);
}

static bool readFields(Arena *arena, MlirOperation op, const char *name, Operand operand,
                       Config *config, AttnError *error) {
  Record record = openRecord(RECORD_CONFIG, attributeOf(op, name));
  MlirStringRef id;
  if (!readChip(&record, &id, error))
    return false;
  *config = (Config){.targetId = arenaFormat(arena, "%.*s", (int)id.length, id.data)};
  config->chip = findChip(config->targetId, error);
  if (!config->chip)
    return false;
  readWaves(&record, config);
  if (operand != OPERAND_NONE) {
    readProducts(&record, operand, config);
    if (!isKernel(op))
      readOpFields(&record, config);
    return closeRecord(&record, error);
  }
  int tile[2];
  readList(&record, "tile", 1, MAX_TILE_SIZE, COUNT_OF(tile), tile);
  MlirAttribute layout = readField(&record, "layout");
  return closeRecord(&record, error) &&
         (readLayout(layout, tile[0], tile[1], &config->layout, error) ||
          fail(error, "its layout is bad: %s", error->message));
}

bool readConfig(Arena *arena, MlirOperation op, const char *name, Operand operand, Config *config) {
  AttnError error;
  return readFields(arena, op, name, operand, config, &error) ||
         opError(op, "has a bad %s: %s", name, error.message);
}

void setConfiguredChip(MlirOperation op, const char *targetId) {
  Arena arena = {0};
  Builder b = builderBefore(&arena, op);
  setAttribute(op, CONFIG_ATTRIBUTE,
               buildRecord(&b, RECORD_CONFIG, ATTRIBUTES({"chip", stringAttribute(&b, targetId)})));
  arenaFree(&arena);
}

bool takeConfiguredChip(MlirOperation op, Options *options) {
  if (!hasAttribute(op, CONFIG_ATTRIBUTE))
    return true;
  Record record = openRecord(RECORD_CONFIG, attributeOf(op, CONFIG_ATTRIBUTE));
  MlirStringRef id;
  AttnError error;
  if (!readChip(&record, &id, &error))
    return opError(op, "has a bad attn.config: %s", error.message);
  if (options->chip[0] && !mlirStringRefEqual(id, stringRef(options->chip)))
    return opError(op, "is configured for '%.*s', not for %s", (int)id.length, id.data,
                   options->chip);
  (void)snprintf(options->chip, sizeof options->chip, "%.*s", (int)id.length, id.data);
  return findChip(options->chip, &error) || opError(op, "has a bad attn.config: %s", error.message);
}

static int prefetchOf(const Schedule *s, bool isChained, int fallback) {
  for (int i = 0; i < s->productCount; i++)
    if (s->products[i].isChained == isChained)
      return s->products[i].prefetch;
  return fallback;
}

bool agreesWithOptions(MlirOperation op, const Config *config, const Options *options) {
  const Schedule *s = &config->schedule;
  Options own = *options;
  if (!takeConfiguredChip(op, &own))
    return false;
  if (!s->op)
    return true;
  const struct {
    const char *name;
    int option, value;
  } choices[] = {{"tile-rows", config->tile[0] ? options->tileRows : OPTION_AUTO, config->tile[0]},
                 {"tile-keys", config->tile[0] ? options->tileKeys : OPTION_AUTO, config->tile[1]},
                 {"waves", options->waves, waveCount(s)},
                 {"key-waves", options->keyWaves, s->columnWaves},
                 {"dim-waves", options->dimWaves, s->depthWaves},
                 {"matrix-size", options->matrixSize, matrixSize(s->op->shape)},
                 {"lds-buffers", options->ldsBuffers, s->ldsBuffers},
                 {"k-prefetch", options->kPrefetch, prefetchOf(s, false, options->kPrefetch)},
                 {"v-prefetch", options->vPrefetch, prefetchOf(s, true, options->vPrefetch)},
                 {"overlap", options->overlap == OVERLAP_AUTO ? OPTION_AUTO : (int)options->overlap,
                  s->overlap},
                 {"ping-pong", options->pingPong, s->isPingPong || s->isStaggered},
                 {"producer", options->producer, s->producerRegisters > 0},
                 {"narrow-sums", options->narrowSums ? OPTION_AUTO : 0, s->op->hasNarrowSums},
                 {"longest-first", options->longestFirst, !s->runsInOrder}};
  for (int i = 0; i < COUNT_OF(choices); i++)
    if (choices[i].option != OPTION_AUTO && choices[i].option != choices[i].value)
      return opError(op,
                     "has an attn.config that differs from the option %s: change either, or "
                     "remove the config",
                     choices[i].name);
  return true;
}
