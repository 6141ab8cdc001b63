// What the CPU's lowering needs to know of an instruction set.
#ifndef ATTN_TARGET_CPU_H
#define ATTN_TARGET_CPU_H

#include "Options/Options.h"

enum {
  MAX_LANES = 16,
  MAX_REGISTERS = 32,
  /// With no more rows than this, a product reads its right operand where it lies. It then sums in
  /// another order.
  MOST_ROWS_UNPACKED = 8,
  /// A taller tile can do so too, when no more of its rows are live than this.
  FEW_ROWS = 4,
};

typedef struct Cpu {
  int lanes;            ///< Of f32, in a vector.
  int registers;        ///< That hold such a vector.
  bool convertsHalves;  ///< Between f16 and f32.
  bool multipliesPairs; ///< Of bf16, into f32. It alone takes an intrinsic of x86.
} Cpu;

/// ISA_AUTO counts as generic.
const Cpu *cpuOf(Isa isa);
/// The last of the instruction sets that this machine has.
Isa hostIsa(void);

#endif
