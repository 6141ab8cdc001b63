// Products whose instruction reads Q, K and V from LDS itself. It dictates how they lie there: in
// panels whose lines are 64 or 128 bytes, with the 16-byte chunks of each line swizzled.
#ifndef ATTN_TRANSFORMS_GPU_PANELS_H
#define ATTN_TRANSFORMS_GPU_PANELS_H

#include "Target/Warpgroups.h"
#include "Transforms/Gpu/Products.h"

/// The swizzle is a function of the address, and repeats after this many bytes.
enum { PANEL_ALIGNMENT = 1024 };

SliceLayout layOutPanels(const Lowering *lowering, ProductRole role, MlirType element,
                         int loadedBytes);
/// Puts the first product's left operand into LDS, before the loops. The instruction could take it
/// from registers, but CUDA 13.0's assembler overwrites an operand that a loop keeps there.
void stageQueries(Frame *frame, MlirValue queries);
void multiplyPanels(Product *product, const SliceLayout *layout, MlirValue base, Task staging);

#endif
