// The element types of host tensors, and exact conversions to and from them.
#ifndef ATTN_TENSOR_ELEMENT_H
#define ATTN_TENSOR_ELEMENT_H

#include "attn/Tensor.h"

#include <stdbool.h>
#include <stdint.h>

typedef AttnType ElementType;

const char *elementName(ElementType type); ///< As MLIR spells it.
bool findElementType(const char *name, ElementType *type);
int elementBytes(ElementType type);
bool isFloatElement(ElementType type);

/// Exact, but for integers past 2^53.
double loadElement(ElementType type, const void *address);
/// Floats round once, to nearest even; what overflows is infinite, or NaN in fp8. For an integer
/// type the value must be in range.
void storeElement(ElementType type, void *address, double value);

/// For integer types. A ui64 past the range of i64 reads as the largest i64.
int64_t loadInteger(ElementType type, const void *address);
void storeInteger(ElementType type, void *address, int64_t value);
bool integerFits(ElementType type, int64_t value);

/// The largest finite value of a type of 8 or 16 bits.
double largestElement(ElementType type);

/// For float types: the nearest value of the type, and the distance between its values there.
double roundToElement(ElementType type, double value);
double unitInLastPlace(ElementType type, double value);

#endif
