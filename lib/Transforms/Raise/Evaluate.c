#include "Transforms/Raise/Evaluate.h"

#include "Glue/Glue.h"

#include <string.h>

MlirAttribute constantAttribute(MlirValue value) {
  MlirOperation op = definingOp(value);
  if (isOp(op, "arith.constant"))
    return attributeOf(op, "value");
  if (isOp(op, "tosa.const") || isOp(op, "tosa.const_shape"))
    return attributeOf(op, "values");
  return mlirAttributeGetNull();
}

static Register readScalar(MlirAttribute scalar, ElementType type) {
  if (mlirAttributeIsAFloat(scalar))
    return (Register){.real = mlirFloatAttrGetValueDouble(scalar)};
  return wrapInteger(type, (uint64_t)mlirIntegerAttrGetValueInt(scalar));
}

static Register readBytes(const char *bytes, ElementType type) {
  uint64_t aligned = 0;
  memcpy(&aligned, bytes, (size_t)elementBytes(type));
  if (isFloatElement(type))
    return (Register){.real = loadElement(type, &aligned)};
  return wrapInteger(type, aligned);
}

/// `type` is that of the elements.
static bool readElement(MlirAttribute constant, ElementType type, int64_t place,
                        Register *element) {
  if (mlirAttributeIsADenseResourceElements(constant)) {
    MlirStringRef bytes = resourceBytes(constant);
    if ((uint64_t)place >= bytes.length / (size_t)elementBytes(type))
      return false;
    *element = readBytes(bytes.data + place * elementBytes(type), type);
  } else if (mlirAttributeIsAFloat(constant) || mlirAttributeIsAInteger(constant)) {
    *element = readScalar(constant, type);
  } else if (!mlirAttributeIsADenseElements(constant) ||
             place >= mlirElementsAttrGetNumElements(constant)) {
    return false;
  } else if (type == ATTN_I1) {
    *element = wrapInteger(type, mlirDenseElementsAttrGetBoolValue(constant, place));
  } else {
    const char *bytes = mlirDenseElementsAttrGetRawData(constant);
    place = mlirDenseElementsAttrIsSplat(constant) ? 0 : place;
    *element = readBytes(bytes + place * elementBytes(type), type);
  }
  return true;
}

bool readConstant(MlirValue value, int64_t place, Register *element) {
  MlirAttribute constant = constantAttribute(value);
  ElementType type;
  return constant.ptr && readElementType(elementOf(mlirAttributeGetType(constant)), &type) &&
         readElement(constant, type, place, element);
}

void assume(Graph *g, Term *term, Register result) {
  term->evaluation = g->evaluation;
  term->hasResult = true;
  term->result = result;
}

static bool lookUp(const Term *element, const Register *indices, Register *result) {
  MlirAttribute table = constantAttribute(element->value);
  int64_t place = 0;
  for (int i = 0; table.ptr && i < element->count; i++) {
    int64_t size = dimOf(element->value, i);
    if (indices[i].integer < 0 || indices[i].integer >= size ||
        __builtin_mul_overflow(place, size, &place))
      return false;
    place += indices[i].integer;
  }
  return table.ptr && readElement(table, element->scalarOp.resultType, place, result);
}

static bool compute(Graph *g, Term *term, const int64_t *variables, Register *result) {
  if (term->kind == TERM_DIGIT) {
    if (!variables || !term->modulus)
      return false;
    result->integer = variables[term->number] / term->divisor % term->modulus;
    return true;
  }
  Register operands[MAX_OPERANDS] = {0};
  if (isOperation(term, "arith.select"))
    return evaluateTerm(g, term->operands[0], variables, operands) &&
           evaluateTerm(g, term->operands[operands[0].integer ? 1 : 2], variables, result);
  for (int i = 0; i < term->count; i++)
    if (!evaluateTerm(g, term->operands[i], variables, &operands[i]))
      return false;
  *result = term->constant;
  if (term->kind == TERM_OPERATION)
    *result = applyScalarOp(&term->scalarOp, operands, 0);
  for (int i = 0; term->kind == TERM_INDEX && i < term->count; i++)
    result->integer += term->weights[i] * operands[i].integer;
  if (term->kind == TERM_ELEMENT)
    return lookUp(term, operands, result);
  return term->kind != TERM_SIZE && term->kind != TERM_REDUCTION;
}

bool evaluateTerm(Graph *g, Term *term, const int64_t *variables, Register *result) {
  if (term->evaluation != g->evaluation) {
    term->evaluation = g->evaluation;
    term->hasResult = compute(g, term, variables, &term->result);
  }
  *result = term->result;
  return term->hasResult;
}
