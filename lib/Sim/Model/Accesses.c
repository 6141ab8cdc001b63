#include "Sim/Model/Accesses.h"

#include "Support/Numbers.h"

enum { MAX_BANKS = 64, MAX_LANES = 64 };

static const LaneGroups *laneGroups(const Machine *machine, const Instruction *instruction) {
  int width = instruction->accessBytes <= 4 ? 0 : instruction->accessBytes <= 8 ? 1 : 2;
  bool writes = instruction->traits & (TRAIT_STORE | TRAIT_TO_LDS);
  return writes ? &machine->lds->writes[width] : &machine->lds->reads[width];
}

/// A bank serves one word a cycle, to all the lanes that want it.
static int groupCycles(uint64_t lanes, const uint32_t *addresses, int bytes, uint32_t banks) {
  uint32_t words[MAX_BANKS][MAX_LANES];
  uint8_t wordCounts[MAX_BANKS] = {0};
  int cycles = 0;
  for (; lanes; lanes &= lanes - 1) {
    uint32_t address = addresses[__builtin_ctzll(lanes)];
    for (uint32_t word = address / 4; word <= (address + bytes - 1) / 4; ++word) {
      uint32_t bank = word & (banks - 1);
      int known = 0;
      while (known < wordCounts[bank] && words[bank][known] != word)
        ++known;
      if (known == wordCounts[bank])
        words[bank][wordCounts[bank]++] = word;
      cycles = (int)maxOf(cycles, wordCounts[bank]);
    }
  }
  return cycles;
}

BankCycles bankCycles(const Machine *machine, const Step *step) {
  const Instruction *instruction = step->instruction;
  const LaneGroups *groups = laneGroups(machine, instruction);
  BankCycles cycles = {0};
  for (size_t access = 0; access < instruction->accessCount; ++access) {
    for (int g = 0; g < COUNT_OF(groups->lanes) && groups->lanes[g]; ++g) {
      int group =
          groupCycles(groups->lanes[g] & step->exec, step->ldsAddresses + MAX_LANES * access,
                      instruction->accessBytes, groups->banks);
      cycles.all += group;
      cycles.conflicts += group > 1 ? group - 1 : 0;
    }
  }
  return cycles;
}

int cacheLines(const Machine *machine, const Step *step, uint64_t base) {
  uint64_t lines[MAX_LANES];
  int count = 0;
  int shift = log2Ceil(machine->lineBytes);
  for (uint64_t lanes = step->globalLanes; lanes; lanes &= lanes - 1) {
    uint64_t line = (step->globalAddresses[__builtin_ctzll(lanes)] - base) >> shift;
    int known = count - 1;
    while (known >= 0 && lines[known] != line)
      --known;
    if (known < 0)
      lines[count++] = line;
  }
  return count;
}
