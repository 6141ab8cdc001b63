#include "Tensor/NpyHeader.h"

#include "Support/Error.h"
#include "Support/Numbers.h"
#include "Tensor/Npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const unsigned char magic[] = {0x93, 'N', 'U', 'M', 'P', 'Y'};

static const struct {
  const char *code;
  ElementType element;
} dataTypes[] = {
    {"f2", ATTN_F16}, {"f4", ATTN_F32}, {"f8", ATTN_F64}, {"b1", ATTN_I1},  {"i1", ATTN_I8},
    {"i2", ATTN_I16}, {"i4", ATTN_I32}, {"i8", ATTN_I64}, {"u1", ATTN_U8},  {"u2", ATTN_U16},
    {"u4", ATTN_U32}, {"u8", ATTN_U64}, {"V1", ATTN_U8},  {"V2", ATTN_U16},
};

typedef struct Scanner {
  const unsigned char *at, *end;
} Scanner;

static void skipSpaces(Scanner *scanner) {
  while (scanner->at < scanner->end && (*scanner->at == ' ' || (*scanner->at - 9U) < 5))
    ++scanner->at;
}

static bool accept(Scanner *scanner, const char *token) {
  skipSpaces(scanner);
  size_t length = strlen(token);
  if ((size_t)(scanner->end - scanner->at) < length || memcmp(scanner->at, token, length) != 0)
    return false;
  scanner->at += length;
  return true;
}

enum { WORD_BYTES = 24 };

/// A short quoted string of printable ASCII, so that it can go into a message.
static bool scanWord(Scanner *scanner, char word[WORD_BYTES]) {
  if (!accept(scanner, "'") && !accept(scanner, "\""))
    return false;
  unsigned char quote = scanner->at[-1];
  for (int n = 0; n < WORD_BYTES && scanner->at < scanner->end; ++n) {
    unsigned char next = *scanner->at++;
    word[n] = (char)(next == quote ? 0 : next);
    if (next == quote || next < ' ' || next > '~')
      return next == quote;
  }
  return false;
}

static bool scanSize(Scanner *scanner, int64_t *size) {
  skipSpaces(scanner);
  const unsigned char *start = scanner->at;
  for (*size = 0; scanner->at < scanner->end && *scanner->at - 48U < 10; ++scanner->at)
    if (__builtin_mul_overflow(*size, 10, size) ||
        __builtin_add_overflow(*size, *scanner->at - '0', size))
      return false;
  bool hasDigits = scanner->at > start;
  (void)accept(scanner, "L"); // Python 2 wrote its long integers so.
  return hasDigits;
}

static bool malformed(AttnError *error, const char *part) {
  return fail(error, "the .npy header is malformed at its %s", part);
}

static bool scanShape(Scanner *scanner, Tensor *array, AttnError *error) {
  if (!accept(scanner, "("))
    return malformed(error, "shape");
  for (array->rank = 0; !accept(scanner, ")");) {
    if (array->rank == ATTN_MAX_RANK)
      return fail(error, "the array's rank is past the limit of %d", ATTN_MAX_RANK);
    if (!scanSize(scanner, &array->shape[array->rank++]))
      return malformed(error, "shape");
    if (!accept(scanner, ","))
      return accept(scanner, ")") || malformed(error, "shape");
  }
  return true;
}

static bool scanDataType(Scanner *scanner, NpyHeader *header, AttnError *error) {
  char word[WORD_BYTES] = "";
  if (accept(scanner, "["))
    return fail(error, "arrays of records are not supported");
  if (!scanWord(scanner, word))
    return malformed(error, "descr");
  const char *code = word[0] && strchr("<>|=", word[0]) ? word + 1 : word;
  for (int n = 0; n < COUNT_OF(dataTypes); ++n)
    if (strcmp(code, dataTypes[n].code) == 0) {
      header->array.element = dataTypes[n].element;
      header->isBigEndian = word[0] == '>' && code[1] != '1';
      header->isRaw = code[0] == 'V';
      return true;
    }
  return fail(error, "dtype '%s' is not supported: use floats of up to 64 bits, integers or bools",
              word);
}

static bool scanDictionary(Scanner *scanner, NpyHeader *header, bool *isFortran, AttnError *error) {
  bool hasType = false, hasOrder = false, hasShape = false;
  if (!accept(scanner, "{"))
    return malformed(error, "start");
  while (!accept(scanner, "}")) {
    char key[WORD_BYTES] = "";
    if (!scanWord(scanner, key) || !accept(scanner, ":"))
      return malformed(error, "keys");
    bool scanned = false;
    if (strcmp(key, "descr") == 0) {
      scanned = hasType = scanDataType(scanner, header, error);
    } else if (strcmp(key, "shape") == 0) {
      scanned = hasShape = scanShape(scanner, &header->array, error);
    } else {
      *isFortran = accept(scanner, "True");
      hasOrder = strcmp(key, "fortran_order") == 0 && (*isFortran || accept(scanner, "False"));
      scanned = hasOrder || malformed(error, key);
    }
    if (!scanned)
      return false;
    (void)accept(scanner, ",");
  }
  return (hasType && hasOrder && hasShape) ||
         fail(error, "the .npy header lacks one of descr, fortran_order and shape");
}

/// Finds the dictionary, which ends where the data starts.
static bool scanPreamble(const unsigned char *bytes, size_t size, Scanner *dictionary,
                         AttnError *error) {
  if (size >= 2 && memcmp(bytes, "PK", 2) == 0)
    return fail(error, "this is a zip archive, such as a .npz: save each array with numpy.save");
  if (size == 0)
    return fail(error, "the file is empty");
  if (memcmp(bytes, magic, size < sizeof magic ? size : sizeof magic) != 0)
    return fail(error, "not a .npy file: it does not start with \\x93NUMPY");
  if (size < 12)
    return fail(error, "truncated: the file has %zu bytes, too few for a header", size);
  if (bytes[6] < 1 || bytes[6] > 3 || bytes[7] != 0)
    return fail(error, ".npy version %d.%d is not one of 1.0, 2.0 and 3.0", bytes[6], bytes[7]);
  size_t start = bytes[6] == 1 ? 10 : 12;
  size_t length = (size_t)loadInteger(bytes[6] == 1 ? ATTN_U16 : ATTN_U32, bytes + 8);
  if (length > MAX_NPY_HEADER_BYTES)
    return fail(error, "a header of %zu bytes is past the limit of %d", length,
                MAX_NPY_HEADER_BYTES);
  if (start + length > size)
    return fail(error, "truncated: the header takes %zu bytes, and the file has %zu",
                start + length, size);
  *dictionary = (Scanner){bytes + start, bytes + start + length};
  return true;
}

static bool layOut(Tensor *array, bool isFortran, AttnError *error) {
  int64_t stride = 1;
  for (int n = 0; n < array->rank; ++n) {
    int d = isFortran ? n : array->rank - 1 - n;
    array->strides[d] = stride;
    if (__builtin_mul_overflow(stride, maxOf(array->shape[d], 1), &stride) ||
        stride > MAX_TENSOR_BYTES / elementBytes(array->element))
      return fail(error, "shape %s is past the limit of 1 TiB",
                  shapeText(array->rank, array->shape).text);
  }
  return true;
}

bool parseNpyHeader(const unsigned char *bytes, size_t size, NpyHeader *header, AttnError *error) {
  *header = (NpyHeader){0};
  Scanner scanner = {bytes, bytes};
  bool isFortran = false;
  Tensor *array = &header->array;
  if (!scanPreamble(bytes, size, &scanner, error) ||
      !scanDictionary(&scanner, header, &isFortran, error) || !layOut(array, isFortran, error))
    return false;
  header->dataOffset = (size_t)(scanner.end - bytes);
  size_t needed = (size_t)spannedBytes(array), present = size - header->dataOffset;
  if (present != needed)
    return fail(error, "%s: shape %s of %s takes %zu bytes of data, and the file has %zu",
                present < needed ? "truncated" : "too long",
                shapeText(array->rank, array->shape).text, elementName(array->element), needed,
                present);
  return true;
}

size_t formatNpyHeader(ElementType element, int rank, const int64_t *shape,
                       char text[WRITTEN_NPY_HEADER_BYTES]) {
  int type = 0;
  while (type + 1 < COUNT_OF(dataTypes) && dataTypes[type].element != element)
    ++type;
  size_t room = WRITTEN_NPY_HEADER_BYTES, used = 10;
  used += (size_t)snprintf(text + used, room - used,
                           "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                           elementBytes(element) == 1 ? '|' : '<', dataTypes[type].code);
  for (int d = 0; d < rank; ++d)
    used += (size_t)snprintf(text + used, room - used, "%" PRId64 ", ", shape[d]);
  used += (size_t)snprintf(text + used, room - used, "), }");
  size_t size = (size_t)roundUp((int64_t)used + 1, 64);
  memset(text + used, ' ', size - used);
  text[size - 1] = '\n';
  memcpy(text, magic, sizeof magic);
  storeInteger(ATTN_U16, text + 6, 1);
  storeInteger(ATTN_U16, text + 8, (int64_t)size - 10);
  return size;
}
