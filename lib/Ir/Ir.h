// Reading IR: short names for what the MLIR C API spells at length.
#ifndef ATTN_IR_IR_H
#define ATTN_IR_IR_H

#include "Support/Arena.h"
#include "mlir-c/BuiltinAttributes.h"
#include "mlir-c/BuiltinTypes.h"
#include "mlir-c/IR.h"

#include <stdbool.h>
#include <stdint.h>

#define NO_VALUE ((MlirValue){NULL})
#define NO_OP ((MlirOperation){NULL})

/// Null also for a null block, such as an `else` that is left out.
static inline MlirOperation firstOpOf(MlirBlock block) {
  return block.ptr ? mlirBlockGetFirstOperation(block) : NO_OP;
}

/// Visits a block's ops in order. The body must not erase the current one.
#define FOR_EACH_OP(op, block)                                                                     \
  for (MlirOperation op = firstOpOf(block); (op).ptr; (op) = mlirOperationGetNextInBlock(op))

typedef struct Ops {
  MlirOperation *items;
  int count;
} Ops;

static inline MlirStringRef stringRef(const char *text) {
  return mlirStringRefCreateFromCString(text);
}
static inline bool isPresent(MlirValue value) { return value.ptr != NULL; }
static inline bool isSame(MlirValue a, MlirValue b) { return a.ptr == b.ptr; }

// Ops

/// Op names are interned with a terminating zero.
static inline const char *nameOf(MlirOperation op) {
  return mlirIdentifierStr(mlirOperationGetName(op)).data;
}
static inline int operandCount(MlirOperation op) { return (int)mlirOperationGetNumOperands(op); }
static inline int resultCount(MlirOperation op) { return (int)mlirOperationGetNumResults(op); }
static inline MlirValue operandOf(MlirOperation op, int index) {
  return mlirOperationGetOperand(op, index);
}
static inline MlirValue resultOf(MlirOperation op, int index) {
  return mlirOperationGetResult(op, index);
}
static inline MlirAttribute attributeOf(MlirOperation op, const char *name) {
  return mlirOperationGetAttributeByName(op, stringRef(name));
}
static inline bool hasAttribute(MlirOperation op, const char *name) {
  return attributeOf(op, name).ptr != NULL;
}
/// The value of a string attribute, with a terminating zero.
const char *textOf(Arena *arena, MlirAttribute attribute);
/// The first block of a region; null if the region is empty.
static inline MlirBlock bodyOf(MlirOperation op, int region) {
  return mlirRegionGetFirstBlock(mlirOperationGetRegion(op, region));
}

/// These are false for a null op.
bool isOp(MlirOperation op, const char *name);
bool isInDialect(MlirOperation op, const char *dialect);
bool isOpAmong(MlirOperation op, const char *const *names, int count);
bool isLoopOrBranch(MlirOperation op); ///< An `scf.for` or an `scf.if`.
bool isAllocation(MlirOperation op);   ///< A `memref.alloc`.
bool isCall(MlirOperation op);         ///< A `func.call`.

bool haveSameNameAndAttributes(MlirOperation a, MlirOperation b);
/// Whether `op` is `ancestor` or is nested in it.
bool isWithin(MlirOperation op, MlirOperation ancestor);
/// The nearest op around `op` with this name, or null.
MlirOperation enclosingOp(MlirOperation op, const char *name);
/// The ops under `root` that match, outer and earlier ones first.
Ops collectOps(Arena *arena, MlirOperation root, bool (*matches)(MlirOperation));
static inline bool isAnyOp(MlirOperation op) { return op.ptr != NULL; }

// Values

/// Null for a block argument.
MlirOperation definingOp(MlirValue value);
MlirBlock definingBlock(MlirValue value);
/// The tensor or memref that an array comes from by casts and bufferization alone.
MlirValue underCasts(MlirValue array);
static inline bool isDefinedBy(MlirValue value, const char *name) {
  return isOp(definingOp(value), name);
}
static inline bool isUsed(MlirValue value) { return mlirValueGetFirstUse(value).ptr != NULL; }

/// Match a scalar or splat `arith.constant`. An i1 reads as 0 or 1.
bool matchInteger(MlirValue value, int64_t *integer);
bool matchFloat(MlirValue value, double *number);

// Types

static inline MlirType typeOf(MlirValue value) { return mlirValueGetType(value); }
/// The type itself if it is not shaped.
MlirType elementOf(MlirType type);
static inline MlirType elementTypeOf(MlirValue value) { return elementOf(typeOf(value)); }
/// 0 for a scalar.
int rankOf(MlirValue value);
static inline int64_t dimOf(MlirValue value, int dimension) {
  return mlirShapedTypeGetDimSize(typeOf(value), dimension);
}
/// Of an integer, index (64) or float type.
int bitsOf(MlirType type);
/// As stored: an i1 takes one byte.
static inline int bytesOf(MlirType type) { return (bitsOf(type) + 7) / 8; }
bool isFp8(MlirType type);
const char *typeText(Arena *arena, MlirType type);

#endif
