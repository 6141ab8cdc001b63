#include "Sim/Model/Issue.h"

#include "Support/Numbers.h"

typedef struct Delay {
  int64_t until;
  Stall reason;
} Delay;

static void delay(Delay *longest, int64_t until, Stall reason) {
  if (until > longest->until)
    *longest = (Delay){until, reason};
}

/// When at most `allowed` operations are still in flight.
static int64_t drainedTo(const InFlight *counter, int allowed) {
  if (counter->issued <= allowed || allowed > MAX_IN_FLIGHT)
    return 0;
  return counter->done[(counter->issued - allowed - 1) % (MAX_IN_FLIGHT + 1)];
}

static bool isInterlocked(const Machine *machine, RegisterRange range) {
  return range.first < REGISTER_VGPR ? range.first != REGISTER_NULL : machine->vectorLatency > 0;
}

static void awaitCounters(const Machine *machine, const TimedWave *wave,
                          const Instruction *instruction, Delay *longest) {
  for (int c = 0; c < COUNTER_COUNT; ++c) {
    bool isLds = c == COUNTER_LDS || c == COUNTER_SCALAR;
    if (instruction->kind == CLASS_WAIT)
      delay(longest, drainedTo(&wave->counters[c], instruction->waits[c]),
            isLds ? STALL_LDS_WAIT : STALL_MEMORY_WAIT);
    if (instruction->counters >> c & 1)
      delay(longest,
            drainedTo(&wave->counters[c], (isLds ? machine->ldsInFlight : MAX_IN_FLIGHT) - 1),
            isLds ? STALL_LDS_QUEUE : STALL_MEMORY_QUEUE);
  }
}

void awaitOperands(const Machine *machine, TimedWave *wave, const Instruction *instruction) {
  Delay longest = {0, STALL_DEPENDENCY};
  if (instruction->counters || instruction->kind == CLASS_WAIT)
    awaitCounters(machine, wave, instruction, &longest);
  bool isVector = instruction->kind == CLASS_VALU;
  for (int i = 0; i < instruction->readCount; ++i) {
    RegisterRange range = instruction->reads[i];
    if (!isInterlocked(machine, range))
      continue;
    // The vector unit has its own scalar results sooner than other units do.
    int lead = isVector && range.first < REGISTER_VGPR
                   ? VECTOR_TO_SCALAR_LATENCY - machine->vectorLatency
                   : 0;
    for (int r = range.first; r < range.first + range.count; ++r)
      delay(&longest, wave->written[r] - lead, STALL_DEPENDENCY);
  }
  wave->operandsReady = longest.until;
  wave->operandStall = longest.reason;
}

static int64_t barrierOpensFor(const TimedWave *wave) {
  return wave->workgroup->barriers < wave->signals ? NEVER : wave->workgroup->barrierOpens;
}

int64_t earliestIssue(TimedWave *wave, const Cost *cost) {
  const Simd *simd = wave->simd;
  Delay longest = {wave->operandsReady, wave->operandStall};
  if (cost->waitsForMatrix)
    delay(&longest, simd->matrix, STALL_MATRIX);
  if (cost->port != PORT_NONE)
    delay(&longest, simd->ports[cost->port], STALL_ISSUE);
  else if (cost->instruction->traits & TRAIT_BARRIER_WAIT)
    delay(&longest, barrierOpensFor(wave), STALL_BARRIER);
  if (cost->transcendentalCycles)
    delay(&longest, simd->transcendental, STALL_ISSUE);
  if (cost->port == PORT_LDS)
    delay(&longest, maxOf(*simd->banks, maxOf(*simd->ldsIn, *simd->ldsOut)) - LDS_BACKLOG,
          STALL_LDS_QUEUE);
  if (cost->port == PORT_MEMORY)
    delay(&longest, *simd->cache - MEMORY_BACKLOG, STALL_MEMORY_QUEUE);
  wave->stall = longest.reason;
  return longest.until;
}

/// Joins a queue, and returns when it is left.
static int64_t enqueue(int64_t *free, int cycles, int64_t now) {
  return cycles == 0 ? now : (*free = maxOf(*free, now) + cycles);
}

static void startAccess(TimedWave *wave, const Cost *cost, int64_t now) {
  Simd *simd = wave->simd;
  int64_t done = enqueue(simd->ldsIn, cost->ldsInCycles, now);
  done = maxOf(done, enqueue(simd->banks, cost->bankCycles, now));
  done = maxOf(done, enqueue(simd->ldsOut, cost->ldsOutCycles, now));
  done = maxOf(done, enqueue(simd->cache, cost->cacheCycles, now));
  for (int c = 0; c < COUNTER_COUNT; ++c) {
    InFlight *counter = &wave->counters[c];
    if (cost->instruction->counters >> c & 1) {
      int64_t inOrder = maxOf(done + cost->latency, drainedTo(counter, 0));
      counter->done[counter->issued++ % (MAX_IN_FLIGHT + 1)] = inOrder;
    }
  }
}

static void noteResults(const Machine *machine, TimedWave *wave, const Cost *cost, int64_t now) {
  const Instruction *instruction = cost->instruction;
  for (int i = 0; i < instruction->writeCount; ++i) {
    RegisterRange range = instruction->writes[i];
    if (!isInterlocked(machine, range))
      continue;
    bool crosses = cost->port == PORT_VECTOR && range.first < REGISTER_VGPR;
    for (int r = range.first; r < range.first + range.count; ++r)
      wave->written[r] = now + (crosses ? VECTOR_TO_SCALAR_LATENCY : cost->latency);
  }
}

void occupy(const Machine *machine, TimedWave *wave, const Cost *cost, int64_t now) {
  Simd *simd = wave->simd;
  simd->ports[cost->port] = now + cost->portCycles;
  if (cost->matrixCycles)
    simd->matrix = now + cost->matrixCycles;
  if (cost->transcendentalCycles)
    simd->transcendental = now + cost->transcendentalCycles;
  if (cost->instruction->counters)
    startAccess(wave, cost, now);
  else
    noteResults(machine, wave, cost, now);
}
