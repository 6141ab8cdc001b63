#include "Generate/Sweep.h"

#include "Support/Numbers.h"
#include "Tensor/Random.h"

#include <inttypes.h>
#include <string.h>

/// Multiply-adds of the larger product, were nothing hidden: about a second in the simulator.
enum { WORK_LIMIT = 24 << 20 };

typedef struct Draw {
  Arena *arena;
  Random random;
  const char *settings, *sizes, *options;
  int64_t batch, heads, kvHeads, queries, keys, dHead, dValue;
  bool isBackward, isPacked, isRank3, isPaged, mayOverlap;
  int64_t pageSize;
  int operandBits; ///< Of q.
  bool isPlain;    ///< Few clauses, as in the kernels that matter most.
} Draw;

#define ADD(draw, list, format, ...)                                                               \
  ((draw)->list = arenaFormat((draw)->arena, "%s" format, (draw)->list, __VA_ARGS__))
#define PICK(draw, Type, ...)                                                                      \
  ((Type[]){__VA_ARGS__})[between(draw, 0, COUNT_OF(((Type[]){__VA_ARGS__})) - 1)]
#define PICK_NUMBER(draw, ...) PICK(draw, int64_t, __VA_ARGS__)
#define PICK_WORD(draw, ...) PICK(draw, const char *, __VA_ARGS__)

static int64_t between(Draw *draw, int64_t low, int64_t high) {
  return randomBetween(&draw->random, low, high);
}
static bool chance(Draw *draw, int percent) { return randomChance(&draw->random, percent); }
static bool rarely(Draw *draw, int percent) { return chance(draw, percent) && !draw->isPlain; }

static void setWord(Draw *draw, const char *name, const char *word) {
  ADD(draw, settings, " %s=%s", name, word);
}
static void setNumber(Draw *draw, const char *name, int64_t number) {
  ADD(draw, settings, " %s=%" PRId64, name, number);
}
static void turnOnIf(Draw *draw, bool condition, const char *name) {
  if (condition)
    ADD(draw, settings, " %s", name);
}

static void setSize(Draw *draw, const char *name, int64_t size, bool isDynamic) {
  if (!isDynamic) {
    setNumber(draw, name, size);
    return;
  }
  setWord(draw, name, "dynamic");
  ADD(draw, sizes, "%s%s=%" PRId64, *draw->sizes ? "," : "", name, chance(draw, 2) ? 0 : size);
}

/// Often at, or one off, the edge of a tile.
static int64_t drawLength(Draw *draw, int64_t longest) {
  if (chance(draw, 50))
    return between(draw, 1, longest);
  int64_t tiles = between(draw, 1, longest / 32);
  return 32 * tiles + PICK_NUMBER(draw, -1, 0, 0, 1);
}

static void drawHeadSizes(Draw *draw) {
  int64_t kind = between(draw, 0, 99);
  draw->dHead = kind < 50   ? PICK_NUMBER(draw, 64, 128)
                : kind < 72 ? PICK_NUMBER(draw, 8, 16, 32, 40, 72, 80, 96, 112, 160, 192, 256)
                : kind < 90 ? between(draw, 1, 140)
                : kind < 97 ? PICK_NUMBER(draw, 320, 512, 576, 1024)
                            : between(draw, 141, 1024);
  draw->dValue = draw->dHead;
  if (draw->dHead == 192 || draw->dHead == 576)
    draw->dValue -= 64;
  else if (rarely(draw, 15))
    draw->dValue = chance(draw, 50) ? PICK_NUMBER(draw, 32, 64, 128, 512) : between(draw, 1, 200);
}

/// A tile has at least 16 rows and 32 features, however few are used.
static int64_t workOf(const Draw *draw) {
  int64_t rows = maxOf(16, draw->queries * draw->heads / draw->kvHeads);
  return draw->batch * draw->kvHeads * rows * draw->keys *
         maxOf(32, maxOf(draw->dHead, draw->dValue));
}

static void drawShape(Draw *draw) {
  const char *layout = PICK_WORD(draw, "bhsd", "bhsd", "bhsd", "bshd", "bshd", "thd", "thd", "");
  draw->isPacked = strcmp(layout, "thd") == 0;
  draw->isRank3 = !*layout;
  setWord(draw, *layout ? "layout" : "rank", *layout ? layout : "3");
  drawHeadSizes(draw);
  bool isDecode = chance(draw, draw->isBackward ? 10 : 30);
  draw->batch = between(draw, 1, draw->isPacked ? 6 : 4);
  draw->kvHeads = draw->isRank3 ? 1 : PICK_NUMBER(draw, 1, 1, 2, 3);
  draw->heads = draw->kvHeads;
  if (!draw->isRank3)
    draw->heads *= isDecode ? PICK_NUMBER(draw, 1, 2, 3, 4, 5, 6, 7, 8, 16, 71)
                            : PICK_NUMBER(draw, 1, 1, 1, 2, 3, 4);
  draw->queries = isDecode ? PICK_NUMBER(draw, 1, 1, 1, 2, 3, 4) : drawLength(draw, 320);
  bool isSquare = !isDecode && chance(draw, 35);
  draw->keys = isSquare ? draw->queries : drawLength(draw, isDecode ? 1200 : 520);
  // A backward has seven products for the forward's two.
  while (workOf(draw) > (draw->isBackward ? WORK_LIMIT / 2 : WORK_LIMIT)) {
    if (draw->batch > 2 || (draw->batch == 2 && draw->kvHeads == 1)) {
      --draw->batch;
    } else if (draw->kvHeads > 1) {
      draw->heads -= draw->heads / draw->kvHeads--;
    } else {
      draw->queries -= draw->queries / 4;
      draw->keys -= draw->keys / 4;
    }
  }
  setNumber(draw, "n_head", draw->heads);
  setNumber(draw, "n_kv_head", draw->kvHeads);
  setNumber(draw, "d_head", draw->dHead);
  setNumber(draw, "d_value", draw->dValue);
}

static void drawSizes(Draw *draw) {
  int dynamic = chance(draw, 30) ? 75 : 0;
  draw->isPaged = rarely(draw, 30) && !draw->isBackward;
  int64_t sequences = draw->isPacked ? draw->batch : 1;
  setSize(draw, "batch_size", draw->batch, chance(draw, dynamic));
  setSize(draw, "n_ctx_q", draw->queries * sequences, chance(draw, dynamic));
  if (draw->isPacked && chance(draw, 40))
    setNumber(draw, "max_n_ctx_q", draw->queries);
  if (!draw->isPaged) {
    setSize(draw, "n_ctx_kv", draw->keys * sequences, chance(draw, dynamic));
    return;
  }
  int64_t pageSize = PICK_NUMBER(draw, 1, 5, 16, 16, 32, 48, 80, 96, 256);
  int64_t maxPages = ceilDiv(draw->keys, pageSize);
  int64_t pages = between(draw, maxPages, draw->batch * maxPages + 2);
  setNumber(draw, "page_size", draw->pageSize = pageSize);
  setSize(draw, "max_pages", maxPages, chance(draw, dynamic));
  setSize(draw, "pages", pages, chance(draw, dynamic));
}

static void drawTypes(Draw *draw) {
  const char *fp8 = PICK_WORD(draw, "f8E4M3FN", "f8E4M3FNUZ");
  int64_t kind = between(draw, 0, draw->isBackward ? 89 : 99);
  setWord(draw, "type", kind < 40 ? "f16" : kind < 80 ? "bf16" : kind < 90 ? "f32" : fp8);
  draw->operandBits = kind < 80 ? 16 : kind < 90 ? 32 : 8;
  bool hasFp8 = kind >= 90 || (rarely(draw, 15) && !draw->isBackward);
  if (hasFp8)
    setWord(draw, "kv_type", fp8);
  if (rarely(draw, 20))
    setWord(draw, "out_type", PICK_WORD(draw, "f16", "bf16", "f32", "f32"));
  static const char *const scales[] = {"q_scale", "k_scale", "v_scale"};
  for (int n = 0; n < COUNT_OF(scales); ++n)
    if (chance(draw, hasFp8 ? 60 : draw->isBackward ? 10 : 3))
      setWord(draw, scales[n], PICK_WORD(draw, "true", "scalar", "h", "bx1", "1x1"));
  turnOnIf(draw, chance(draw, 75) && !draw->isBackward, "lse");
  if (rarely(draw, 10))
    setWord(draw, "memrefs", PICK_WORD(draw, "dense", "strided"));
  if (rarely(draw, 10))
    setNumber(draw, "row_padding", PICK_NUMBER(draw, 1, 2, 4, 8, 64));
}

static int64_t drawWindow(Draw *draw) {
  return chance(draw, 70) ? between(draw, 0, draw->keys)
                          : PICK_NUMBER(draw, 0, 1, 31, 32, 63, 64, INT32_MAX, INT64_MAX);
}

static const char *drawBroadcast(Draw *draw) {
  if (draw->isRank3)
    return PICK_WORD(draw, "true", "qxk", "bx1xk", "k", "bxqx1");
  return PICK_WORD(draw, "true", "true", "qxk", "bx1x1xk", "bx1xqxk", "1xhxqxk", "hx1xk", "k",
                   "bxhxqx1");
}

static void drawClauses(Draw *draw) {
  setWord(draw, "align", PICK_WORD(draw, "top_left", "bottom_right", "bottom_right"));
  turnOnIf(draw, chance(draw, 50), "causal");
  if (rarely(draw, 30))
    setNumber(draw, "window_left", drawWindow(draw));
  if (rarely(draw, 15))
    setNumber(draw, "window_right", drawWindow(draw));
  turnOnIf(draw, rarely(draw, 25) && !draw->isPacked, "q_lens");
  turnOnIf(draw, rarely(draw, 30), "kv_lens");
  turnOnIf(draw, rarely(draw, 20), "kv_starts");
  if (rarely(draw, 25) && !draw->isPacked)
    setWord(draw, "mask", drawBroadcast(draw));
  if (rarely(draw, 25) && !draw->isPacked) {
    setWord(draw, "bias", drawBroadcast(draw));
    setWord(draw, "bias_type", PICK_WORD(draw, "f16", "bf16", "f32"));
  }
  if (rarely(draw, 20))
    setWord(draw, "scale", PICK_WORD(draw, "0", "-0.125", "-1", "0.01", "0.3", "1"));
  if (rarely(draw, 15))
    setWord(draw, "softcap", PICK_WORD(draw, "1.5", "30", "50"));
  turnOnIf(draw, rarely(draw, 15), "sinks");
  // A document table has a size of 0 when the problem has, and such a table is not legal.
  if (rarely(draw, 15))
    setWord(draw, "score",
            *draw->sizes ? PICK_WORD(draw, "alibi", "relative", "integers")
                         : PICK_WORD(draw, "alibi", "relative", "integers", "document"));
  if (rarely(draw, 40) && !draw->isBackward)
    setNumber(draw, "split_kv", PICK_NUMBER(draw, 1, 1, 2, 2, 3, 4, 7, 16, 40));
}

static void drawGradients(Draw *draw) {
  turnOnIf(draw, true, "backward");
  turnOnIf(draw, rarely(draw, 40), "d_lse");
  turnOnIf(draw, strstr(draw->settings, " bias=") && chance(draw, 70), "d_bias");
  turnOnIf(draw, strstr(draw->settings, " sinks") && chance(draw, 70), "d_sinks");
  if (rarely(draw, 10))
    setWord(draw, "d_out_type", PICK_WORD(draw, "f16", "bf16", "f32"));
  if (rarely(draw, 25))
    setWord(draw, "gradient_type", PICK_WORD(draw, "f16", "bf16", "f32", "f32"));
  if (!strstr(draw->settings, " score=") && rarely(draw, 20))
    setWord(draw, "score", PICK_WORD(draw, "tanh", "leaky", "asinh"));
}

static void drawTraining(Draw *draw) {
  if (rarely(draw, draw->isBackward ? 30 : 15))
    setWord(draw, "dropout", PICK_WORD(draw, "0.1", "0.1", "0.5", "0.5", "0.9", "0.001", "0", "1"));
  turnOnIf(draw, rarely(draw, 15), "origin");
  bool hasTable = strstr(draw->settings, "=alibi") || strstr(draw->settings, "=relative");
  turnOnIf(draw, draw->isBackward && hasTable && chance(draw, 80), "d_table");
}

/// The problems are small, so most would not be mapped by default.
static void drawBlocks(Draw *draw) {
  if (rarely(draw, 20))
    setWord(draw, "visible",
            *draw->sizes ? PICK_WORD(draw, "causal", "dilated", "checkers")
                         : PICK_WORD(draw, "causal", "dilated", "checkers", "document"));
  if (rarely(draw, 15) && !draw->isPacked) {
    setWord(draw, "blocks",
            draw->isRank3 ? PICK_WORD(draw, "true", "qxk")
                          : PICK_WORD(draw, "true", "qxk", "hxqxk", "bx1xqxk"));
    setNumber(draw, "block_rows", PICK_NUMBER(draw, 1, 16, 48, 64, 128, 128, 1000));
    setNumber(draw, "block_keys", PICK_NUMBER(draw, 7, 32, 64, 128, 128, 200));
  }
  bool canHide = strstr(draw->settings, "mask=") || strstr(draw->settings, "bias=") ||
                 strstr(draw->settings, "visible=");
  if (canHide && !strstr(draw->settings, "split_kv=1") && chance(draw, 70))
    setWord(draw, "options", "map-blocks=true");
}

/// Positions that overlap, as in a sliding window's view, or that all lie in one place.
static void drawOverlap(Draw *draw) {
  int64_t narrower = minOf(draw->dHead, draw->dValue);
  draw->mayOverlap = rarely(draw, 10);
  if (!draw->mayOverlap)
    return;
  int64_t any = between(draw, 0, narrower);
  setNumber(draw, "position_stride", PICK_NUMBER(draw, 0, 1, narrower - 1, narrower / 2, any));
}

static void tuneSometimes(Draw *draw, const char *name, int64_t value) {
  if (chance(draw, 40))
    ADD(draw, options, " %s=%" PRId64, name, value);
}

/// These exclude one another, so they are drawn as sets that every AMD chip can run.
static const char *drawSchedule(Draw *draw, bool loadsPerScore) {
  // An fp8 instruction takes 32 keys, and f32 leaves too few registers for the rest.
  if (draw->operandBits == 16 && chance(draw, 40))
    return PICK_WORD(draw, "ping-pong=true tile-rows=128 tile-keys=16",
                     "dim-waves=2 key-waves=2 lds-buffers=2 tile-keys=32",
                     "overlap=both key-waves=2 tile-keys=64",
                     loadsPerScore ? "matrix-size=16 tile-rows=48 tile-keys=16"
                                   : "matrix-size=16 tile-rows=48 tile-keys=48");
  return PICK_WORD(draw, "ping-pong=true tile-rows=64 tile-keys=32", "key-waves=2 tile-keys=64",
                   "key-waves=4 tile-rows=16", "dim-waves=2", "waves=1 tile-rows=16",
                   "longest-first=false");
}

/// Every draw must be legal on `device`: a refusal counts as a failure. So the options follow all
/// that decides whether a tile fits: the head sizes, the type, and loads beside the scores.
static void drawTuning(Draw *draw, const char *device) {
  // Two products that share an operand rule out most schedules.
  if (chance(draw, 30) || strstr(draw->settings, "v_slice="))
    return;
  bool isAmd = strncmp(device, "sim:", strlen("sim:")) == 0, isF32 = draw->operandBits == 32;
  bool loadsPerScore = strstr(draw->settings, "mask=") || strstr(draw->settings, "bias=") ||
                       strstr(draw->settings, "score=") || strstr(draw->settings, "visible=");
  if (isAmd && draw->dHead <= 64 && draw->dValue <= 64 && chance(draw, 40)) {
    ADD(draw, options, " %s", drawSchedule(draw, loadsPerScore));
    return;
  }
  if (draw->dHead <= 128 && draw->dValue <= 128) {
    int64_t rows = PICK_NUMBER(draw, 16, 32, 64, 128), keys = PICK_NUMBER(draw, 32, 64);
    tuneSometimes(draw, "tile-rows", rows);
    tuneSometimes(draw, "tile-keys", isF32 || (loadsPerScore && rows == 128) ? 32 : keys);
  }
  if (chance(draw, 40))
    ADD(draw, options, " exp=%s", PICK_WORD(draw, "auto", "exact"));
  tuneSometimes(draw, "rescale-threshold", PICK_NUMBER(draw, 0, 8));
  if (strcmp(device, "cpu") == 0)
    return;
  if (draw->dHead <= 64 && draw->dValue <= 64)
    tuneSometimes(draw, "lds-buffers", between(draw, 1, 2));
  if (draw->dHead <= 64 && draw->dValue <= 64 && chance(draw, 50))
    ADD(draw, options, " overlap=%s",
        isF32 ? PICK_WORD(draw, "none", "values")
              : PICK_WORD(draw, "none", "values", "both", "both"));
  tuneSometimes(draw, "k-prefetch", between(draw, 0, 2));
  tuneSometimes(draw, "v-prefetch", between(draw, 0, 2));
}

static const char *drawRunFlags(Draw *draw, const char *device) {
  int64_t seed = between(draw, 0, 9999);
  const char *spikes = chance(draw, 30) ? ",spikes" : "";
  const char *patches = chance(draw, 70) ? ",patches" : "";
  const char *large = chance(draw, 20) ? ",large-logits" : "";
  // Where rows overlap, padding shares its elements with rows that count.
  const char *padding = chance(draw, 75) && !draw->mayOverlap ? "nan-padding" : "plain";
  const char *flags = arenaFormat(draw->arena, "--verify --seed %" PRId64 " --data %s%s%s%s", seed,
                                  padding, spikes, patches, large);
  if (!draw->isBackward)
    drawTuning(draw, device);
  else if (chance(draw, 25))
    ADD(draw, options, " exp=%s", "exact");
  if (*draw->sizes)
    flags = arenaFormat(draw->arena, "%s --sizes %s", flags, draw->sizes);
  if (*draw->options)
    flags = arenaFormat(draw->arena, "%s --options '%s'", flags, draw->options + 1);
  return flags;
}

static const char *draw8BitType(Draw *draw) {
  return PICK_WORD(draw, "f8E4M3FN", "f8E4M3FNUZ", "f8E5M2", "i8");
}

/// Later settings replace earlier ones.
static void drawCache(Draw *draw) {
  bool has8Bits = strstr(draw->settings, " kv_type=") != NULL, hasOwnV = false;
  if (draw->operandBits > 8 && chance(draw, has8Bits ? 50 : 8)) {
    setWord(draw, "kv_type", PICK_WORD(draw, "i8", "f8E5M2"));
    has8Bits = true;
  } else if (draw->operandBits == 16 && chance(draw, 6)) {
    ADD(draw, settings, " type=i8 kv_type=i8 v_type=%s",
        PICK_WORD(draw, "f16", "bf16", "i8", "f8E4M3FN"));
    has8Bits = hasOwnV = true;
  }
  static const char *const scales[] = {"q_scale", "k_scale", "v_scale"};
  for (int n = 0; n < COUNT_OF(scales); ++n)
    if (chance(draw, has8Bits ? 45 : 2))
      setWord(draw, scales[n],
              PICK_WORD(draw, "tokens", "tokens", "tokens", "tokens", "1x1x1", "h"));
  bool hasPlainRows = strstr(draw->settings, "row_padding") || draw->mayOverlap;
  int x = has8Bits ? 16 : 8;
  if (draw->isPaged && draw->pageSize % x == 0 && draw->dHead % x == 0 && !hasPlainRows &&
      chance(draw, 50))
    setWord(draw, "kv_layout", "vectorized");
  else if (draw->dValue <= draw->dHead && !hasOwnV &&
           chance(draw, draw->dValue < draw->dHead ? 50 : 3))
    setNumber(draw, "v_slice", PICK_NUMBER(draw, 0, 0, draw->dHead - draw->dValue));
}

static void drawAppendTypes(Draw *draw, bool isVectorized) {
  const char *wide = PICK_WORD(draw, "f16", "bf16", "f32");
  bool has8Bits = chance(draw, 60), isCopy = chance(draw, has8Bits ? 10 : 70);
  const char *cache = has8Bits ? draw8BitType(draw) : PICK_WORD(draw, "f16", "bf16", "f32");
  setWord(draw, "type", isCopy ? cache : wide);
  setWord(draw, "kv_type", cache);
  setWord(draw, "slot_type", PICK_WORD(draw, "i32", "i64"));
  bool computesScales = has8Bits && !isCopy && chance(draw, 30);
  turnOnIf(draw, computesScales, "compute_scales");
  for (int n = 0; n < 1 + (draw->dValue > 0) && !isCopy && !computesScales; ++n)
    if (chance(draw, 75))
      setWord(draw, n ? "v_scale" : "k_scale", PICK_WORD(draw, "true", "scalar", "h", "tokens"));
  if (chance(draw, 30))
    setWord(draw, "memrefs", "strided");
  else if (!isVectorized && chance(draw, 15))
    setNumber(draw, "row_padding", PICK_NUMBER(draw, 1, 2, 4, 8, 64));
}

static const char *drawAppend(Draw *draw) {
  turnOnIf(draw, true, "append_kv");
  const char *layout = PICK_WORD(draw, "bhsd", "bhsd", "bshd", "thd", "thd", "");
  setWord(draw, *layout ? "layout" : "rank", *layout ? layout : "3");
  drawHeadSizes(draw);
  bool isPaged = chance(draw, 75), isVectorized = isPaged && *layout && chance(draw, 30);
  draw->dValue = chance(draw, 15) ? 0 : draw->dValue;
  setNumber(draw, "n_kv_head", *layout ? PICK_NUMBER(draw, 1, 2, 3, 8) : 1);
  setNumber(draw, "d_head", roundUp(draw->dHead, isVectorized ? 16 : 1));
  setNumber(draw, "d_value", draw->dValue);
  int dynamic = chance(draw, 50) ? 75 : 0;
  setSize(draw, "batch_size", between(draw, 1, 3), chance(draw, dynamic));
  setSize(draw, "n_ctx_q", chance(draw, 30) ? 1 : drawLength(draw, 64), chance(draw, dynamic));
  if (isPaged) {
    setNumber(draw, "page_size",
              isVectorized ? PICK_NUMBER(draw, 16, 32, 48) : PICK_NUMBER(draw, 1, 5, 16, 64));
    setSize(draw, "pages", between(draw, 1, 9), chance(draw, dynamic));
  } else {
    setSize(draw, "n_ctx_kv", drawLength(draw, 128), chance(draw, dynamic));
  }
  if (isVectorized)
    setWord(draw, "kv_layout", "vectorized");
  drawAppendTypes(draw, isVectorized);
  return arenaFormat(draw->arena, "--verify --seed %" PRId64 "%s%s", between(draw, 0, 9999),
                     *draw->sizes ? " --sizes " : "", draw->sizes);
}

SweepCase drawSweepCase(Arena *arena, uint64_t seed, uint64_t number, SweptOp op,
                        const char *device) {
  static const char *const devices[] = {"cpu",        "sim:gfx90a",  "sim:gfx942",
                                        "sim:gfx950", "sim:gfx1100", "sim:gfx1201"};
  device = device ? device : devices[number % COUNT_OF(devices)];
  bool isBackward = op == SWEEP_BACKWARD;
  Draw draw = {.arena = arena,
               .random = seedRandom(isBackward ? ~seed : seed, number),
               .isBackward = isBackward,
               .settings = "",
               .sizes = "",
               .options = ""};
  if (op == SWEEP_APPEND) {
    const char *flags = drawAppend(&draw);
    return (SweepCase){draw.settings + 1, flags, device};
  }
  draw.isPlain = chance(&draw, 15);
  drawShape(&draw);
  drawSizes(&draw);
  drawTypes(&draw);
  drawClauses(&draw);
  drawOverlap(&draw);
  if (isBackward)
    drawGradients(&draw);
  drawTraining(&draw);
  drawBlocks(&draw);
  // From numbers of its own, so that a case which it leaves alone is the same as without it.
  Random others = draw.random;
  draw.random = seedRandom(seed + 1, ~number);
  if (!isBackward)
    drawCache(&draw);
  draw.random = others;
  SweepCase result = {.settings = draw.settings + 1, .device = device};
  result.runFlags = drawRunFlags(&draw, result.device);
  return result;
}
