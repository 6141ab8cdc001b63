// sm_90's warpgroup matrix instruction, for NVIDIA's `Instructions`.
#ifndef ATTN_TRANSFORMS_GPU_WGMMA_H
#define ATTN_TRANSFORMS_GPU_WGMMA_H

#include "Transforms/Gpu/Instructions.h"

void startWgmma(Builder *b, const LdsProduct *product);
void awaitWgmma(Builder *b, const LdsProduct *product);
void publishToWgmma(Builder *b);

#endif
