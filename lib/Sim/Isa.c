#include "Sim/Isa.h"

#include "Support/Error.h"
#include "Support/Numbers.h"

#include <stddef.h>

static const Isa isas[] = {
    {.name = "gfx90a",
     .features = "",
     .elfMachine = 0x3f,
     .waveSize = 64,
     .ldsBytes = KIB(64),
     .hazards = HAZARDS_CDNA,
     .fewestPasses = 8,
     .hasAgprs = true,
     .hasScratchOffset = true,
     .zeroesHighHalf = true,
     .flushesMatrixHalves = true},
    {.name = "gfx942",
     .features = "",
     .elfMachine = 0x4c,
     .waveSize = 64,
     .ldsBytes = KIB(64),
     .hazards = HAZARDS_CDNA | HAZARDS_FORWARDING,
     .fewestPasses = 4,
     .hasAgprs = true,
     .hasFnuz = true,
     .zeroesHighHalf = true},
    {.name = "gfx950",
     .features = "",
     .elfMachine = 0x4f,
     .waveSize = 64,
     .ldsBytes = KIB(160),
     .hazards = HAZARDS_CDNA | HAZARDS_FORWARDING,
     .fewestPasses = 4,
     .extraMatrixWait = 1,
     .hasAgprs = true,
     .zeroesHighHalf = true},
    {.name = "gfx1100",
     .features = "+real-true16",
     .elfMachine = 0x41,
     .waveSize = 32,
     .ldsBytes = KIB(64),
     .hazards = HAZARDS_WMMA | HAZARDS_TRANSCENDENTAL_USE,
     .hasStoreCounter = true,
     .hasRangeModes = true,
     .replicatesOperands = true},
    {.name = "gfx1201",
     .features = "+real-true16",
     .elfMachine = 0x4e,
     .waveSize = 32,
     .ldsBytes = KIB(64),
     .hazards = HAZARDS_WMMA,
     .hasStoreCounter = true,
     .hasScalarCounter = true,
     .hasIdsInTtmp = true,
     .hasRangeModes = true},
};

const Isa *findIsa(uint32_t elfMachine, AttnError *error) {
  for (int i = 0; i < COUNT_OF(isas); i++)
    if (isas[i].elfMachine == elfMachine)
      return &isas[i];
  fail(error, "the code object is for AMDGPU machine 0x%x; the simulator knows", elfMachine);
  for (int i = 0; error && i < COUNT_OF(isas); i++)
    fail(error, "%s%s %s", error->message, i ? "," : "", isas[i].name);
  return NULL;
}
