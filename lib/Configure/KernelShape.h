// All that the search for a schedule needs to know of a kernel: the products of one iteration.
#ifndef ATTN_CONFIGURE_KERNELSHAPE_H
#define ATTN_CONFIGURE_KERNELSHAPE_H

#include "Dialect/Product.h"
#include "Layout/Swizzle.h"

/// Whether a table says which rows to load. By wave, each GATHERED_ROWS of them share an entry,
/// and a row's place in its page takes no division.
typedef enum Gather { GATHER_NONE, GATHER_BY_WAVE, GATHER_BY_LANE } Gather;
enum { MAX_PRODUCT_SIZE = 2048 };

typedef struct ProductShape {
  int rows, columns, depth;
  bool isRhsTransposed;
  /// Its left operand is computed from a product that is not chained, whose columns are its depth.
  bool isChained;
  int firstReader;                ///< The first product whose right operand has the same source.
  bool isLhsInvariant;            ///< In the loop around it.
  bool isIndependent;             ///< It takes only its right operand from that loop.
  int firstColumn, sourceColumns; ///< Of the right operand in its source; or both 0.
  const char *names[3];           ///< Of its three sizes, for messages; or null.
  bool isInteger;                 ///< Its operands are i8, and not of the kernel's `operand`.
} ProductShape;

typedef struct KernelShape {
  Operand operand;
  int productCount;
  ProductShape products[MAX_PRODUCTS];
  /// Each loop with products has just these, directly in its body, and can fetch their right
  /// operands ahead.
  bool hasPlainLoops;
  bool loadsPerElement; ///< A bias, a mask or a table: that takes registers beside the results.
  bool loadsWords;      ///< As many again: it is an f32 bias, or a table of 64-bit elements.
  /// One more lives from the first phase into the second: a soft cap's tanh, or dropout's mask.
  bool keepsTile;
  int loadedRows; ///< That have an element for each column of the first product.
  // These five rank schedules, but rule none out.
  int furtherTiles; ///< Beside the one of `loadsPerElement`.
  Gather gather;
  bool widensOperands; ///< The right ones are narrower in memory, so they pass through registers.
  bool hasNarrowLoads; ///< The operands' rows are no whole words, so each element is a load.
  int shortCopyBytes;  ///< If they are whole words, but no multiple of 16 bytes: 4 or 8. Else 0.
  /// There is no other tile to try, so a slow schedule is better than none.
  bool isTileFixed;
  /// It is read from any kernel's IR, where a producer may lack a value, or an exchange its LDS.
  bool isOfBareKernel;
} KernelShape;

/// The right operand's shape, as it is loaded.
static inline int rhsRows(const ProductShape *p) {
  return p->isRhsTransposed ? p->columns : p->depth;
}
static inline int rhsColumns(const ProductShape *p) {
  return p->isRhsTransposed ? p->depth : p->columns;
}

static inline Operand operandIn(const KernelShape *shape, int product) {
  return shape->products[product].isInteger ? OPERAND_I8 : shape->operand;
}

/// Whether cutting the right operand's source into slices this wide cuts the operand out of it.
static inline bool isCutBy(const ProductShape *p, int width) {
  return rhsColumns(p) % width == 0 && p->firstColumn % width == 0 && p->sourceColumns % width == 0;
}

/// The kernel's products, in order, repeat those of the shape: product `i` is described by number
/// `i % productCount`. Reports at its op a product that no chip could run.
/// A config may have settled, for `settledCount` products, which are chained. Any product can be
/// taken either way: at worst that costs a conversion.
bool readKernelShape(Arena *arena, MlirOperation kernel, const bool *isChained, int settledCount,
                     KernelShape *shape);

/// What the products that are not of integers multiply. Reports one that differs.
bool findOperand(Ops products, Operand *operand);

/// Whether other products read the source of the right operand of product `index`.
bool sharesRhs(const KernelShape *shape, int index);
/// How many products come before the first chained one. 0 unless the loops are plain, and all from
/// there on are chained.
int firstPhaseCount(const KernelShape *shape);
/// Whether there are two phases, and no right operand is read in both.
bool canStagger(const KernelShape *shape);
/// Whether, beyond that, the first phase takes nothing that the loop carries.
bool canRunAhead(const KernelShape *shape);

#endif
