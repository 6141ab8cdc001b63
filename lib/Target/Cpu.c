#include "Target/Cpu.h"

static const Cpu cpus[] = {
    // A pair of Arm's 32 registers counts as one.
    [ISA_GENERIC] = {.lanes = 8, .registers = 16},
    [ISA_AVX2] = {.lanes = 8, .registers = 16, .convertsHalves = true},
    [ISA_AVX512] = {.lanes = 16, .registers = 32, .convertsHalves = true},
    [ISA_AVX512_BF16] = {.lanes = 16,
                         .registers = 32,
                         .convertsHalves = true,
                         .multipliesPairs = true},
};

const Cpu *cpuOf(Isa isa) { return &cpus[isa == ISA_AUTO ? ISA_GENERIC : isa]; }

Isa hostIsa(void) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f"))
    return __builtin_cpu_supports("avx512bf16") ? ISA_AVX512_BF16 : ISA_AVX512;
  // F16C is older than both.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return ISA_AVX2;
#endif
  return ISA_GENERIC;
}
