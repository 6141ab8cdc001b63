// The control-flow graph of a kernel, and its loops.
#ifndef ATTN_SIM_MODEL_LOOPS_H
#define ATTN_SIM_MODEL_LOOPS_H

#include "Sim/Instruction.h"
#include "Support/Arena.h"

/// Loop 0 is the code outside all loops.
typedef struct Loops {
  int count;
  int *headers;
  int *parents;
  int *ofInstruction; ///< The innermost loop of each instruction.
} Loops;

/// Returns how many there are, up to two. Of a conditional branch's, the first is the next in line.
int successorsOf(Code code, int index, int successors[2]);

Loops findLoops(Arena *arena, Code code, int entry);
bool loopContains(const Loops *loops, int loop, int instruction);

#endif
