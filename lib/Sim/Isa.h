// What the simulator knows of each chip. On purpose it shares nothing with the compiler's table.
#ifndef ATTN_SIM_ISA_H
#define ATTN_SIM_ISA_H

#include "attn/Error.h"

#include <stdbool.h>
#include <stdint.h>

/// The families of wait states that a chip leaves to software. Hazards.c has the rules.
typedef enum HazardFamily {
  HAZARDS_CDNA = 1 << 0,
  HAZARDS_FORWARDING = 1 << 1, ///< Added by CDNA3.
  HAZARDS_WMMA = 1 << 2,
  HAZARDS_TRANSCENDENTAL_USE = 1 << 3,
} HazardFamily;

typedef struct Isa {
  const char *name;
  const char *features; ///< For LLVM's disassembler.
  uint32_t elfMachine;
  int waveSize;
  uint32_t ldsBytes;
  unsigned hazards;    ///< A set of HazardFamily.
  int fewestPasses;    ///< Of a 16x16 MFMA on 16-bit operands; 0 if the chip has WMMA instead.
  int extraMatrixWait; ///< Wait states after an MFMA, beyond CDNA3's.
  bool hasAgprs;
  bool hasFnuz;             ///< Its 8-bit floats are FNUZ, not OCP.
  bool hasStoreCounter;     ///< Stores count apart from loads.
  bool hasScalarCounter;    ///< Scalar loads count apart from LDS.
  bool hasIdsInTtmp;        ///< Workgroup numbers arrive in trap registers.
  bool hasScratchOffset;    ///< Scratch is a buffer, and its offset arrives in an SGPR.
  bool hasRangeModes;       ///< A buffer descriptor selects its range check.
  bool zeroesHighHalf;      ///< Most 16-bit results clear the rest of their register.
  bool replicatesOperands;  ///< Both halves of a wave hold all of a WMMA's A and B.
  bool flushesMatrixHalves; ///< 16-bit MFMAs flush subnormal operands and results to zero.
} Isa;

/// `elfMachine` is the low byte of the ELF header's flags.
const Isa *findIsa(uint32_t elfMachine, AttnError *error);

#endif
