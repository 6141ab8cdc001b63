#include "Tensor/Npy.h"

#include "Support/Error.h"
#include "Support/Numbers.h"
#include "Tensor/NpyHeader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Tensors are little-endian, like the GPUs that read them."
#endif

static bool isUnknownToNumPy(ElementType element) {
  return element == ATTN_BF16 || (isFloatElement(element) && elementBytes(element) == 1);
}

/// Checks the array against the type that is asked for, and gives raw bytes their meaning.
static bool adoptType(NpyHeader *header, const TensorType *asked, TensorType *type,
                      AttnError *error) {
  Tensor *array = &header->array;
  *type = asked ? *asked : (TensorType){.element = array->element, .rank = array->rank};
  if (asked && !shapeMatches(array, type->rank, type->shape))
    return fail(error, "the array has shape %s, but the tensor has shape %s",
                shapeText(array->rank, array->shape).text, shapeText(type->rank, type->shape).text);
  const char *name = elementName(type->element);
  int bytes = elementBytes(array->element);
  if (header->isRaw && (!isUnknownToNumPy(type->element) || elementBytes(type->element) != bytes))
    return fail(error, "dtype 'V%d' holds raw %s, but the tensor is %s", bytes,
                bytes == 2 ? "bf16" : "fp8", name);
  if (header->isRaw)
    array->element = type->element;
  // An additive mask read as a boolean one, or the reverse, would run and be wrong.
  if (type->element == ATTN_I1 && isFloatElement(array->element))
    return fail(error, "the array holds floats, but the tensor is i1: save it as bool");
  if (array->element == ATTN_I1 && isFloatElement(type->element))
    return fail(error, "the array holds bools, but the tensor is %s", name);
  return true;
}

static void swapBytes(const Tensor *array) {
  int size = elementBytes(array->element);
  unsigned char *element = array->data;
  for (int64_t left = elementCount(array); left > 0; --left, element += size)
    for (int low = 0, high = size - 1; low < high; ++low, --high) {
      unsigned char byte = element[low];
      element[low] = element[high];
      element[high] = byte;
    }
}

/// Elements `start` to `end` of a dense tensor.
static Tensor flatRange(const Tensor *tensor, int64_t start, int64_t end) {
  return (Tensor){.element = tensor->element,
                  .rank = 1,
                  .shape = {end - start},
                  .strides = {1},
                  .data = (char *)tensor->data + start * elementBytes(tensor->element)};
}

/// The holes of a sparse file are zeros, and so is a new tensor: neither needs to be touched.
static bool convertAroundHoles(int file, const NpyHeader *header, const Tensor *tensor,
                               AttnError *error) {
  int64_t size = elementBytes(header->array.element), count = elementCount(tensor);
  int64_t offset = (int64_t)header->dataOffset;
  for (int64_t end = 0; end < count;) {
    off_t data = lseek(file, offset + end * size, SEEK_DATA);
    if (data < 0 && errno == ENXIO)
      break;
    off_t hole = data < 0 ? -1 : lseek(file, data, SEEK_HOLE);
    int64_t start = hole <= data ? end : (data - offset) / size;
    end = hole <= data ? count : minOf(count, ceilDiv(hole - offset, size));
    Tensor from = flatRange(&header->array, start, end), to = flatRange(tensor, start, end);
    if (!copyTensor(&from, &to, error))
      return false;
  }
  return true;
}

/// Turns the file's bytes, which it may change and may take over, into the tensor.
/// `file` is -1 unless they are a mapping of it.
static bool decode(Tensor *bytes, int file, const TensorType *asked, Tensor *tensor,
                   AttnError *error) {
  NpyHeader header;
  TensorType type;
  Tensor *array = &header.array;
  if (!parseNpyHeader(bytes->data, (size_t)bytes->shape[0], &header, error) ||
      !adoptType(&header, asked, &type, error))
    return false;
  array->data = (char *)bytes->data + header.dataOffset;
  if (header.isBigEndian)
    swapBytes(array);
  if (!allocateTensorOfType(&type, array->shape, tensor, error))
    return false;

  bool isFlat = file >= 0 && isDenseTensor(array) && isDenseTensor(tensor);
  if (isFlat && array->element == type.element && type.element != ATTN_I1 &&
      tensor->data == tensor->storage && header.dataOffset % 16 == 0) {
    Tensor mapped = *tensor;
    mapped.data = array->data;
    mapped.storage = bytes->storage;
    mapped.mappedBytes = bytes->mappedBytes;
    *bytes = (Tensor){0};
    freeTensor(tensor);
    *tensor = mapped;
    return true;
  }
  if (isFlat && isFloatElement(type.element) ? convertAroundHoles(file, &header, tensor, error)
                                             : copyTensor(array, tensor, error))
    return true;
  freeTensor(tensor);
  return false;
}

bool parseNpy(const void *bytes, size_t size, const TensorType *type, Tensor *tensor,
              AttnError *error) {
  Tensor copy;
  if (!allocateTensor(ATTN_U8, 1, &(int64_t){(int64_t)size}, &copy, error))
    return false;
  if (size > 0)
    memcpy(copy.data, bytes, size);
  bool decoded = decode(&copy, -1, type, tensor, error);
  freeTensor(&copy);
  return decoded;
}

static bool failWithErrno(AttnError *error) { return fail(error, "%s", strerror(errno)); }

/// For pipes, which cannot be mapped.
static bool readStream(int file, Tensor *bytes, AttnError *error) {
  int64_t capacity = 0, *size = &bytes->shape[0];
  for (;;) {
    if (*size == capacity) {
      if (capacity == MAX_NPY_STREAM_BYTES)
        return fail(error, "a pipe must hold less than 1 GiB: use a file");
      capacity = maxOf(2 * capacity, 1 << 16);
      void *larger = realloc(bytes->storage, (size_t)capacity);
      if (!larger)
        return failWithErrno(error);
      bytes->data = bytes->storage = larger;
    }
    ssize_t count = read(file, (char *)bytes->data + *size, (size_t)(capacity - *size));
    if (count == 0 || (count < 0 && errno != EINTR))
      return count == 0 || failWithErrno(error);
    *size += maxOf(count, 0);
  }
}

static bool readBytes(int file, Tensor *bytes, AttnError *error) {
  struct stat status;
  if (fstat(file, &status) != 0)
    return failWithErrno(error);
  if (!S_ISREG(status.st_mode) || status.st_size == 0)
    return readStream(file, bytes, error);
  void *pages = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_NORESERVE, file, 0);
  if (pages == MAP_FAILED)
    return failWithErrno(error);
  bytes->data = bytes->storage = pages;
  bytes->shape[0] = status.st_size;
  bytes->mappedBytes = (size_t)status.st_size;
  return true;
}

bool readNpy(const char *path, const TensorType *type, Tensor *tensor, AttnError *error) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0)
    return fail(error, "cannot read %s: %s", path, strerror(errno));
  Tensor bytes = {.element = ATTN_U8, .rank = 1, .strides = {1}};
  AttnError cause;
  bool done = readBytes(file, &bytes, &cause) &&
              decode(&bytes, bytes.mappedBytes ? file : -1, type, tensor, &cause);
  freeTensor(&bytes);
  (void)close(file);
  return done || fail(error, "%s: %s", path, cause.message);
}

bool formatNpy(const Tensor *tensor, AttnBytes *file, AttnError *error) {
  Tensor array = {.element = isUnknownToNumPy(tensor->element) ? ATTN_F32 : tensor->element,
                  .rank = tensor->rank};
  memcpy(array.shape, tensor->shape, sizeof array.shape);
  setDenseStrides(&array);
  char header[WRITTEN_NPY_HEADER_BYTES];
  size_t headerBytes = formatNpyHeader(array.element, array.rank, array.shape, header);
  size_t size = headerBytes + (size_t)spannedBytes(&array);
  *file = (AttnBytes){.data = calloc(size + 1, 1), .size = size, .capacity = size + 1};
  if (!file->data)
    return fail(error, "out of memory for a file of %zu bytes", size);
  memcpy(file->data, header, headerBytes);
  array.data = file->data + headerBytes;
  if (copyTensor(tensor, &array, error))
    return true;
  attnBytesFree(file);
  return false;
}
