// `vector.contract` as matrix instructions: the left operand from registers, the right from LDS.
#ifndef ATTN_TRANSFORMS_GPU_PRODUCTS_H
#define ATTN_TRANSFORMS_GPU_PRODUCTS_H

#include "Transforms/Gpu/Filler.h"
#include "Transforms/Gpu/Slices.h"

/// PRODUCT_COUNT if the contraction has neither of the two forms.
ProductRole roleOf(MlirOperation contract);
/// The waves that hold only a part of the product's depth.
unsigned partialBitsOfProduct(const Lowering *lowering, ProductRole role);

typedef struct Product {
  Frame *frame;
  MlirOperation op;
  ProductRole role;
  const ProductLayout *layout;
  Tile *accumulator;
  MlirOperation postponed; ///< A reduction to do beside the last matrix instructions, or null.
  Task beside;             ///< Other work to deal out over all of the product's slices.
  Filler besideFiller;

  int chunk;              ///< The depth that is read from LDS at a time.
  MlirValue *rowOperands; ///< By chunk and row, once computed.
} Product;

Product beginProduct(Frame *frame, MlirOperation contract);
/// The left operand of each of the thread's rows, for one chunk of the depth from `first`.
const MlirValue *rowOperandsAt(Product *product, int first);
/// Two tasks on a product. What they have not done is done just before it is needed.
void prepareRowOperands(void *state);
void lowerPostponed(void *state);
/// If the left operand is an exponential, computes its argument. The scores are then dead, and the
/// next block's can take their registers.
void prepareExponents(Product *product);
/// `staging` is done while the matrix core is busy.
void multiplySlice(Product *product, int slice, const SliceLayout *layout, MlirValue base,
                   Task staging);
void endProduct(Product *product);

#endif
