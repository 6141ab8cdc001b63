// Products whose instruction reads K or V from LDS itself. It dictates how they lie there: in
// panels whose lines are 64 or 128 bytes, with the 16-byte chunks of each line swizzled.
#ifndef ATTN_TRANSFORMS_GPU_PANELS_H
#define ATTN_TRANSFORMS_GPU_PANELS_H

#include "Target/Warpgroups.h"
#include "Transforms/Gpu/Products.h"

/// The swizzle is a function of the address, and repeats after this many bytes.
enum { PANEL_ALIGNMENT = 1024 };

SliceLayout layOutPanels(const Lowering *lowering, ProductRole role, MlirType element);
void multiplyPanels(Product *product, const SliceLayout *layout, MlirValue base, Task staging);

#endif
