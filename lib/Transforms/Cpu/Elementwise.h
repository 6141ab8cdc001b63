// Elementwise ops on chunks, where LLVM's own lowering would call libm for each lane.
#ifndef ATTN_TRANSFORMS_CPU_ELEMENTWISE_H
#define ATTN_TRANSFORMS_CPU_ELEMENTWISE_H

#include "Ir/Arithmetic.h"
#include "Target/Cpu.h"

/// `x * y + addend`. It is fused where the host can, and needs no library where it cannot.
MlirValue addProduct(Builder *b, MlirValue x, MlirValue y, MlirValue addend);

/// What defines `tile`, applied to chunks of its operands.
MlirValue applyToChunks(Builder *b, const Cpu *cpu, MlirValue tile, Values chunks);

#endif
