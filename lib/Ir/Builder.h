// Creating IR: any op from its name, and structured control flow. Arithmetic is in Arithmetic.h.
#ifndef ATTN_IR_BUILDER_H
#define ATTN_IR_BUILDER_H

#include "Ir/Ir.h"
#include "Support/Numbers.h"

/// A place to insert ops. It is a value: copy it to remember the place.
typedef struct Builder {
  Arena *arena;
  MlirContext context;
  MlirLocation location;
  MlirBlock block;
  MlirOperation before; ///< Null for the end of the block.
  const char *mark;     ///< If set, a unit attribute that every new op gets.
} Builder;

/// Takes the op's location too.
Builder builderBefore(Arena *arena, MlirOperation op);
/// Just after its definition, in a block that has a terminator.
Builder builderAfter(Arena *arena, MlirValue value);
Builder builderAtEnd(const Builder *like, MlirBlock block);

// Lists. The macros make lists that live until the end of the enclosing C block.

typedef struct Values {
  const MlirValue *items;
  int count;
} Values;
typedef struct Types {
  const MlirType *items;
  int count;
} Types;
typedef struct Attribute {
  const char *name;
  MlirAttribute value; ///< A null one is left out.
} Attribute;
typedef struct Attributes {
  const Attribute *items;
  int count;
} Attributes;

#define LIST_OF(List, Item, ...)                                                                   \
  ((List){(Item[]){__VA_ARGS__}, (int)(sizeof((Item[]){__VA_ARGS__}) / sizeof(Item))})
#define VALUES(...) LIST_OF(Values, MlirValue, __VA_ARGS__)
#define TYPES(...) LIST_OF(Types, MlirType, __VA_ARGS__)
#define ATTRIBUTES(...) LIST_OF(Attributes, Attribute, __VA_ARGS__)
#define NO_VALUES ((Values){NULL, 0})

/// A new list in the arena, without the null values.
Values joinValues(const Builder *b, Values first, Values second);
Values resultsOf(const Builder *b, MlirOperation op);
Values operandsOf(const Builder *b, MlirOperation op);
Types typesOf(const Builder *b, Values values);

// Ops

typedef struct OpSpec {
  const char *name;
  Values operands;
  Types results;
  Attributes attributes;
  int regions; ///< They start empty: see `addBlock`.
} OpSpec;

MlirOperation buildOp(Builder *b, OpSpec spec);
/// An op with one result and no attributes.
MlirValue build(Builder *b, const char *name, MlirType type, Values operands);
MlirValue buildWith(Builder *b, const char *name, MlirType type, Values operands,
                    Attributes attributes);
/// An op with the name and attributes of `op`, which has no regions.
MlirOperation buildOpLike(Builder *b, MlirOperation op, Types results, Values operands);
MlirValue buildLike(Builder *b, MlirOperation op, MlirType type, Values operands);
/// Appends a block to a region of `op`, and returns a builder at its end.
Builder addBlock(const Builder *b, MlirOperation op, int region, Types arguments);
/// Replaces the op's results and erases it.
void replaceOp(MlirOperation op, Values results);

// Control flow

typedef struct Loop {
  MlirOperation op;
  Builder body;
  MlirValue index;
  Values carried;
} Loop;

/// An `scf.for` whose body the caller fills, and then ends with `endFor`.
Loop beginFor(Builder *b, MlirValue begin, MlirValue end, MlirValue step, Values initial);
Values endFor(Loop *loop, Values next);

typedef struct Branch {
  MlirOperation op;
  Builder then, otherwise;
} Branch;

/// An `scf.if`. The caller fills both arms and ends each with `yield`.
Branch beginIf(Builder *b, MlirValue condition, Types results);
void yield(Builder *b, Values values);

// Types

MlirType intType(const Builder *b, int bits);
MlirType indexType(const Builder *b);
MlirType f32Type(const Builder *b);
MlirType vectorType(MlirType element, int64_t length);
MlirType tileType(MlirType element, int64_t rows, int64_t columns);
/// A scalar, vector or ranked tensor type with another element type.
MlirType withElement(MlirType type, MlirType element);
MlirType parseType(const Builder *b, const char *text);

// Attributes

MlirAttribute unitAttribute(const Builder *b);
MlirAttribute intAttribute(const Builder *b, int bits, int64_t value);
MlirAttribute stringAttribute(const Builder *b, const char *text);
MlirAttribute i32Array(const Builder *b, int count, const int32_t *values);
MlirAttribute i64Array(const Builder *b, int count, const int64_t *values);
MlirAttribute parseAttribute(const Builder *b, const char *text);
void setAttribute(MlirOperation op, const char *name, MlirAttribute value);

/// The results of `memref.extract_strided_metadata`: base, offset, sizes and strides.
MlirOperation stridedMetadata(Builder *b, MlirValue memref);

#define ARRAY_OF(Item, ...)                                                                        \
  (int)(sizeof((Item[]){__VA_ARGS__}) / sizeof(Item)), (Item[]) { __VA_ARGS__ }
#define I32_ARRAY(b, ...) i32Array((b), ARRAY_OF(int32_t, __VA_ARGS__))
#define I64_ARRAY(b, ...) i64Array((b), ARRAY_OF(int64_t, __VA_ARGS__))

#endif
