#include "Dialect/Verify.h"

#include "Dialect/Cache.h"
#include "Dialect/Destinations.h"
#include "Dialect/Strides.h"
#include "Glue/Glue.h"
#include "Options/Options.h"
#include "Support/Numbers.h"
#include "mlir-c/Diagnostics.h"

#include <inttypes.h>

static bool isSignless(MlirType type, int bits) {
  return mlirTypeIsAInteger(type) && mlirIntegerTypeIsSignless(type) && bitsOf(type) == bits;
}

bool isElementIn(MlirType type, unsigned elements) {
  return ((elements & ELEMENTS_I1) && isSignless(type, 1)) ||
         ((elements & ELEMENTS_I8) && isSignless(type, 8)) ||
         ((elements & ELEMENTS_I32) && isSignless(type, 32)) ||
         ((elements & ELEMENTS_I64) && isSignless(type, 64)) ||
         ((elements & ELEMENTS_HALF) && (mlirTypeIsAF16(type) || mlirTypeIsABF16(type))) ||
         ((elements & ELEMENTS_F32) && mlirTypeIsAF32(type)) ||
         ((elements & ELEMENTS_E5M2) && mlirTypeIsAFloat8E5M2(type)) ||
         ((elements & ELEMENTS_FP8) &&
          (mlirTypeIsAFloat8E4M3FN(type) || mlirTypeIsAFloat8E4M3FNUZ(type)));
}

bool verifyArray(const Verifier *v, const char *name, MlirValue array, unsigned elements) {
  if (!isPresent(array) || elements == ELEMENTS_INDEX)
    return true;
  MlirType type = typeOf(array);
  if (elements && !isElementIn(elementOf(type), elements))
    return opError(v->op, "%s has element type %s, expected %s", name,
                   typeText(v->arena, elementOf(type)), elementsText(elements));
  if (mlirTypeIsARankedTensor(type))
    return !mlirRankedTensorTypeGetEncoding(type).ptr ||
           opError(v->op, "%s has a tensor encoding, but only dense tensors are supported", name);
  int64_t stride;
  if (!readInnerStride(type, &stride))
    return opError(v->op, "%s has a layout that is not strided", name);
  return stride == 1 || stride == DYNAMIC ||
         opError(v->op, "%s has an innermost stride of %" PRId64 ", expected 1", name, stride);
}

/// Closes the gaps, and returns the rank.
static int compact(Shape *shape) {
  Shape dense = {0};
  int rank = 0;
  for (int i = 0; i < COUNT_OF(shape->sizes); i++)
    if (shape->sizes[i])
      dense.sizes[rank++] = shape->sizes[i];
  *shape = dense;
  return rank;
}

static const char *shapeText(const Verifier *v, Shape shape) {
  const char *text = "";
  for (int i = 0, rank = compact(&shape); i < rank; i++)
    text = arenaFormat(v->arena, "%s%s%s", text, i ? ", " : "", shape.sizes[i]->name);
  return text;
}

static const char *sizeText(const Verifier *v, int64_t size) {
  return size == DYNAMIC ? "?" : arenaFormat(v->arena, "%" PRId64, size);
}

static bool refuseSize(const Verifier *v, const char *name, int64_t found, const Size *size,
                       const char *hint) {
  return opError(v->op, "%s of %s (%s) differs from %s of %s (%s)%s", size->name, name,
                 sizeText(v, found), size->name, size->source, sizeText(v, size->value), hint);
}

static bool agree(const Verifier *v, const char *name, int64_t found, Size *size,
                  const char *hint) {
  if (size->value == DYNAMIC && found != DYNAMIC)
    *size = (Size){size->name, name, found};
  return found == DYNAMIC || found == size->value || refuseSize(v, name, found, size, hint);
}

bool verifyShape(const Verifier *v, const char *name, MlirValue array, Shape shape) {
  if (!isPresent(array))
    return true;
  int rank = compact(&shape);
  if (rankOf(array) != rank)
    return opError(v->op, "%s has rank %d, expected %d: [%s]", name, rankOf(array), rank,
                   shapeText(v, shape));
  for (int i = 0; i < rank; i++)
    if (!agree(v, name, dimOf(array, i), shape.sizes[i], ""))
      return false;
  return true;
}

bool verifyBroadcast(const Verifier *v, const char *name, MlirValue array, Shape shape) {
  if (!isPresent(array))
    return true;
  int rank = compact(&shape), missing = rank - rankOf(array);
  if (missing < 0)
    return opError(v->op, "%s has rank %d, expected at most %d: it broadcasts to [%s]", name,
                   rankOf(array), rank, shapeText(v, shape));
  const char *hint =
      arenaFormat(v->arena, " and is not 1: it broadcasts to [%s]", shapeText(v, shape));
  for (int i = 0; i < rankOf(array); i++)
    if (dimOf(array, i) != 1 && !agree(v, name, dimOf(array, i), shape.sizes[missing + i], hint))
      return false;
  return true;
}

bool verifyOutput(const Verifier *v, const char *name, MlirValue output, Shape shape, Shape exact) {
  if (!verifyShape(v, name, output, shape))
    return false;
  if (!isPresent(output) || mlirTypeIsAMemRef(typeOf(output)))
    return true;
  for (int i = 0, rank = compact(&exact); i < rank; i++)
    if (dimOf(output, i) != exact.sizes[i]->value)
      return refuseSize(v, name, dimOf(output, i), exact.sizes[i], "");
  return true;
}

bool verifyRange(const Verifier *v, Size size, int64_t low, int64_t high) {
  return size.value == DYNAMIC || (size.value >= low && size.value <= high) ||
         opError(v->op, "%s (%" PRId64 ") is outside the limits, %" PRId64 " to %" PRId64,
                 size.name, size.value, low, high);
}

bool verifyStaticRange(const Verifier *v, Size size, int64_t low, int64_t high) {
  if (size.value == DYNAMIC)
    return opError(v->op, "%s of %s is dynamic, but must be static", size.name, size.source);
  return verifyRange(v, size, low, high);
}

bool verifyForm(const Verifier *v, int least, int most, const char *expected) {
  int outs = countOuts(v->op), results = resultCount(v->op), count = (int)maxOf(outs, results);
  if (count < least || count > most)
    return opError(v->op, "has %d outputs, expected %s", count, expected);
  for (int i = 0; i < operandCount(v->op); i++) {
    MlirType type = typeOf(operandOf(v->op, i));
    if (results ? mlirTypeIsAMemRef(type) : mlirTypeIsATensor(type))
      return opError(v->op, "takes tensors and has results, or memrefs and outs(...); got %s",
                     typeText(v->arena, type));
  }
  if (outs && results && outs != results)
    return opError(v->op, "has %d results, but %d outs", results, outs);
  for (int i = 0; outs && i < results; i++) {
    MlirType type = typeOf(operandOf(v->op, operandCount(v->op) - outs + i));
    if (!mlirTypeEqual(type, typeOf(resultOf(v->op, i))))
      return opError(v->op, "result %d differs in type from its destination, %s", i,
                     typeText(v->arena, type));
  }
  return true;
}

Shape arrange(Size *split, Dimensions dims, Size *batch, Size *head, Size *position,
              Size *feature) {
  Shape shape = {{split}};
  const int places[] = {dims.batch, dims.head, dims.position, dims.feature};
  Size *const sizes[] = {batch, head, position, feature};
  for (int i = 0; i < COUNT_OF(places); i++)
    if (places[i] >= 0)
      shape.sizes[places[i] + 1] = sizes[i];
  return shape;
}

bool verifyVectorized(const Verifier *v, const char *name, MlirValue cache, bool holdsValues) {
  static const char *const shapes[] = {"[pages, n_kv_head, d_head / x, page_size, x]",
                                       "[pages, n_kv_head, page_size / x, d_value, x]"};
  if (rankOf(cache) != VECTORIZED_RANK)
    return opError(v->op, "%s has rank %d, expected %d: with kv_layout(vectorized) it is %s", name,
                   rankOf(cache), VECTORIZED_RANK, shapes[holdsValues]);
  int x = VECTOR_BYTES / bytesOf(elementTypeOf(cache));
  if (dimOf(cache, VECTORIZED_RANK - 1) != x)
    return opError(v->op, "%s is %s, where x must be %d, for %d bytes, and not %s", name,
                   shapes[holdsValues], x, VECTOR_BYTES,
                   sizeText(v, dimOf(cache, VECTORIZED_RANK - 1)));
  for (int d = 1; d < VECTORIZED_RANK - 1; d++)
    if (!verifyStaticRange(v,
                           (Size){arenaFormat(v->arena, "dimension %d", d), name, dimOf(cache, d)},
                           1, MAX_LENGTH))
      return false;
  return true;
}

bool verifyCacheShape(const Verifier *v, const char *name, MlirValue cache, Shape shape) {
  if (!isVectorized(cache))
    return verifyShape(v, name, cache, shape);
  for (int i = 0, rank = compact(&shape); i < rank; i++)
    if (!agree(v, name, cacheSize(cache, i), shape.sizes[i], ""))
      return false;
  return true;
}

bool verifyFactors(const Verifier *v, const char *name, MlirValue factors, Shape perHead,
                   Shape perToken) {
  if (isPresent(factors) && rankOf(factors) > TOKEN_FACTOR_RANK)
    return opError(v->op, "%s has rank %d, expected at most 2, for [%s], or 3, for [%s]", name,
                   rankOf(factors), shapeText(v, perHead), shapeText(v, perToken));
  if (!isPerToken(factors))
    return verifyBroadcast(v, name, factors, perHead);
  if (compact(&perToken) < TOKEN_FACTOR_RANK) {
    if (dimOf(factors, 0) != 1)
      return opError(v->op, "%s has a factor for each token, so it is [1, %s]", name,
                     shapeText(v, perToken));
    perToken = (Shape){{&(Size){"1", name, 1}, perToken.sizes[0], perToken.sizes[1]}};
    return verifyBroadcast(v, name, factors, perToken);
  }
  return verifyBroadcast(v, name, factors, perToken);
}

bool verifyAttnOp(MlirOperation op) {
  Arena arena = {0};
  Verifier v = {op, &arena};
  Options options = defaultOptions();
  bool isValid = applyOpOptions(op, &options);
  if (isAttention(op))
    isValid = isValid && verifyAttention(&v);
  else if (isAppend(op))
    isValid = isValid && verifyAppend(&v);
  else if (isPlainSoftmax(op))
    isValid = isValid && verifyPlainSoftmax(&v);
  else
    isValid = isValid && (isCombine(op) ? verifyCombine(&v) : verifyTileOp(&v));
  arenaFree(&arena);
  return isValid;
}

static MlirLogicalResult ignoreIfAt(MlirDiagnostic diagnostic, void *location) {
  return mlirLocationEqual(mlirDiagnosticGetLocation(diagnostic), *(MlirLocation *)location)
             ? mlirLogicalResultSuccess()
             : mlirLogicalResultFailure();
}

bool verifiesQuietly(MlirOperation op) {
  // Other threads may be reporting too, so only what is said at this location is dropped.
  MlirContext context = mlirOperationGetContext(op);
  MlirLocation own = mlirOperationGetLocation(op);
  MlirLocation quiet = mlirLocationNameGet(context, stringRef("attn.quiet"), own);
  MlirDiagnosticHandlerID handler =
      mlirContextAttachDiagnosticHandler(context, ignoreIfAt, &quiet, NULL);
  mlirOperationSetLocation(op, quiet);
  bool isValid = verifyAttnOp(op);
  mlirOperationSetLocation(op, own);
  mlirContextDetachDiagnosticHandler(context, handler);
  return isValid;
}
