// Follows the wait counters: a load's registers may be used only once a wait has covered it.
#include "Sim/Wave.h"

#include <stdio.h>
#include <string.h>

RegisterName registerName(int number) {
  RegisterName name;
  const char *special = number == REGISTER_M0 ? "m0" : NULL;
  if (number / 2 == REGISTER_VCC / 2)
    special = "vcc";
  if (number / 2 == REGISTER_EXEC / 2)
    special = "exec";
  if (special)
    (void)snprintf(name.text, sizeof name.text, "%s", special);
  else
    (void)snprintf(name.text, sizeof name.text, "%c%d", "sva"[number / 256], number % 256);
  return name;
}

void resetWaits(Waits *waits) {
  memset(waits->pendingLoads, 0, sizeof waits->pendingLoads);
  for (WaitQueue *queue = waits->queues; queue < waits->queues + COUNTER_COUNT; queue++)
    queue->issued = queue->retired = queue->retiredAtSignal = 0;
}

/// Scalar loads have a queue of their own even where they share LDS's counter: they return in any
/// order, so they say nothing about which LDS accesses are done.
static WaitCounter queueOf(const Instruction *instruction) {
  if (instruction->kind == CLASS_SMEM)
    return COUNTER_SCALAR;
  return (WaitCounter)__builtin_ctz(instruction->counters);
}

static unsigned vectorHalves(const VectorOperation *vector, int number) {
  unsigned halves = 0;
  for (; vector; vector = vector->second) {
    halves |= operandHalves(&vector->result, number, vector->keepsRest);
    for (int i = 0; i < 3; i++)
      halves |= operandHalves(&vector->sources[i], number, true);
  }
  return halves;
}

/// Which halves of a register an instruction touches. The halves of a VGPR are loaded separately.
static unsigned halvesUsed(const Operation *operation, int number) {
  const Instruction *instruction = operation->instruction;
  if (number < REGISTER_VGPR || (instruction->traits & TRAIT_CROSS_LANE))
    return BOTH_HALVES;
  if (instruction->kind == CLASS_VALU || instruction->kind == CLASS_TRANSCENDENTAL)
    return vectorHalves(&operation->vector, number);
  if (instruction->kind != CLASS_LDS && instruction->kind != CLASS_VMEM)
    return BOTH_HALVES;
  const MemoryOperation *memory = &operation->memory;
  return operandHalves(&memory->address, number, false) |
         operandHalves(&memory->result, number, true) |
         operandHalves(&memory->data[0], number, true) |
         operandHalves(&memory->data[1], number, true);
}

static bool loadsInto(const Instruction *load, int number) {
  RegisterRange range = load->writes[0];
  return load->writeCount && number >= range.first && number < range.first + range.count;
}

static bool checkRegister(Wave *wave, const Operation *operation, int number, bool isWrite) {
  const Instruction *instruction = operation->instruction;
  for (unsigned counter = 0; counter < COUNTER_COUNT; counter++) {
    // Loads of one queue land in order, so the later may name the earlier's register.
    if (isWrite && instruction->counters && queueOf(instruction) == counter &&
        counter != COUNTER_SCALAR)
      continue;
    const WaitQueue *queue = &wave->waits.queues[counter];
    for (uint64_t entry = queue->retired; entry < queue->issued; entry++) {
      const Operation *load = queue->entries[entry % QUEUE_SIZE].operation;
      if (loadsInto(load->instruction, number) &&
          (halvesUsed(load, number) & halvesUsed(operation, number)))
        return fault(wave, "missing wait: %s is %s before a wait covers '%s' at 0x%x",
                     registerName(number).text, isWrite ? "written" : "read",
                     load->instruction->text, load->instruction->address);
    }
  }
  return true;
}

static inline bool checkRanges(Wave *wave, const Operation *operation, const RegisterRange *ranges,
                               int count, bool isWrite) {
  for (const RegisterRange *range = ranges; range < ranges + count; range++)
    for (int number = range->first; number < range->first + range->count; number++)
      if (wave->waits.pendingLoads[number] && !checkRegister(wave, operation, number, isWrite))
        return false;
  return true;
}

bool checkWaits(Wave *wave, const Operation *operation) {
  const Instruction *instruction = operation->instruction;
  return checkRanges(wave, operation, instruction->reads, operation->sourceCount, false) &&
         checkRanges(wave, operation, instruction->writes, instruction->writeCount, true);
}

static void countLoads(Wave *wave, const Instruction *instruction, int change) {
  if (!instruction->writeCount)
    return;
  RegisterRange range = instruction->writes[0];
  for (int number = range.first; number < range.first + range.count; number++)
    wave->waits.pendingLoads[number] += change;
}

static void retireDownTo(Wave *wave, WaitQueue *queue, uint64_t inFlight) {
  for (; queue->issued - queue->retired > inFlight; queue->retired++) {
    const InFlight *entry = &queue->entries[queue->retired % QUEUE_SIZE];
    const Instruction *instruction = entry->operation->instruction;
    countLoads(wave, instruction, -1);
    if (instruction->traits & TRAIT_TO_LDS)
      landLdsLoad(wave, instruction, &entry->lds);
  }
}

static void issue(Wave *wave, const Operation *operation) {
  const Instruction *instruction = operation->instruction;
  bool isFlatToLds = wave->step.ldsAddresses && instruction->kind == CLASS_VMEM &&
                     !(instruction->traits & TRAIT_TO_LDS);
  WaitQueue *queue = &wave->waits.queues[isFlatToLds ? COUNTER_LDS : queueOf(instruction)];
  retireDownTo(wave, queue, MAX_IN_FLIGHT - 1); // A full counter stalls the wave.
  InFlight *entry = &queue->entries[queue->issued++ % QUEUE_SIZE];
  entry->operation = operation;
  entry->lds.lanes = 0;
  if (wave->step.ldsAddresses) {
    entry->lds.lanes = wave->ldsAccess.lanes;
    memcpy(entry->lds.addresses, wave->ldsAccess.addresses,
           sizeof(uint32_t) * MAX_LANES * instruction->accessCount);
  }
  countLoads(wave, instruction, 1);
}

static void retireWaitedFor(Wave *wave, const uint8_t *waits) {
  WaitQueue *queues = wave->waits.queues;
  for (int counter = 0; counter < COUNTER_SCALAR; counter++)
    retireDownTo(wave, &queues[counter], waits[counter]);
  if (waits[wave->isa->hasScalarCounter ? COUNTER_SCALAR : COUNTER_LDS] == 0)
    retireDownTo(wave, &queues[COUNTER_SCALAR], 0);
}

void trackWaits(Wave *wave, const Operation *operation) {
  const Instruction *instruction = operation->instruction;
  if (instruction->counters)
    issue(wave, operation);
  else if (instruction->kind == CLASS_WAIT)
    retireWaitedFor(wave, instruction->waits);
  else if (instruction->traits & TRAIT_BARRIER_SIGNAL)
    for (int counter = 0; counter < COUNTER_COUNT; counter++)
      wave->waits.queues[counter].retiredAtSignal = wave->waits.queues[counter].retired;
}
