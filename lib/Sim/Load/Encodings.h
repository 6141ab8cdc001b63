#ifndef ATTN_SIM_LOAD_ENCODINGS_H
#define ATTN_SIM_LOAD_ENCODINGS_H

#include "Sim/Isa.h"

/// More than any instruction has.
enum { WINDOW_WORDS = 8 };

/// LLVM 22's disassembler crashes on a few invalid encodings, where it rejects all others. This
/// finds those that random testing has turned up. No assembler writes them.
bool crashesDisassembler(const Isa *isa, const uint32_t words[WINDOW_WORDS]);

#endif
