// What the addresses of one memory instruction cost.
#ifndef ATTN_SIM_MODEL_ACCESSES_H
#define ATTN_SIM_MODEL_ACCESSES_H

#include "Sim/Model/Machine.h"
#include "Sim/Observer.h"

typedef struct BankCycles {
  int all, conflicts;
} BankCycles;

/// How long the LDS banks are busy. `step` has LDS addresses.
BankCycles bankCycles(const Machine *machine, const Step *step);

/// How many cache lines are touched, if one starts at `base`. `step` has global addresses.
int cacheLines(const Machine *machine, const Step *step, uint64_t base);

#endif
