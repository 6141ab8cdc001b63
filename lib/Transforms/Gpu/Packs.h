// A pack is what one lane holds of consecutive elements: a 1-D vector, or a scalar if there is one.
#ifndef ATTN_TRANSFORMS_GPU_PACKS_H
#define ATTN_TRANSFORMS_GPU_PACKS_H

#include "Support/Arithmetic.h"

enum { MAX_PACK = 32 };

/// How a lane holds an element. LLVM has no fp8, so that is an i8.
MlirType laneType(const Builder *b, MlirType element);
MlirType packType(MlirType element, int count);
int packLength(MlirValue pack);

MlirValue packOf(Builder *b, const MlirValue *elements, int count);
MlirValue unpack(Builder *b, MlirValue pack, int index);
MlirValue slicePack(Builder *b, MlirValue pack, int first, int count);
/// Joins a power-of-two number of packs of one length.
MlirValue joinPacks(Builder *b, const MlirValue *packs, int count);

/// The same bits as another scalar or pack type.
MlirValue reinterpret(Builder *b, MlirValue pack, MlirType type);
/// The i32s, or the one smaller integer, that hold this many bytes.
MlirType wordsType(const Builder *b, int bytes);
MlirValue asWords(Builder *b, MlirValue pack);

MlirType pointerType(const Builder *b, int addressSpace);
MlirValue advance(Builder *b, MlirValue pointer, MlirValue bytes);
MlirValue loadFrom(Builder *b, MlirValue pointer, MlirType type, int alignment);
void storeTo(Builder *b, MlirValue pointer, MlirValue value, int alignment);
/// Calls an LLVM intrinsic. With a null `type` it returns nothing.
MlirValue callIntrinsic(Builder *b, const char *name, MlirType type, Values operands);

#endif
