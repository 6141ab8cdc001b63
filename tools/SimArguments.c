#include "SimArguments.h"

#include "Runtime/Call.h"
#include "Support/Error.h"
#include "Tensor/Npy.h"
#include "Tensor/NpyHeader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool mapFile(const char *path, bool isWritable, Tensor *tensor, AttnError *error) {
  int file = open(path, (isWritable ? O_RDWR : O_RDONLY) | O_NONBLOCK | O_CLOEXEC);
  if (file < 0)
    return fail(error, "%s", strerror(errno));
  struct stat status;
  void *bytes = MAP_FAILED;
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode))
    bytes =
        mmap(NULL, status.st_size, PROT_READ | (isWritable ? PROT_WRITE : 0), MAP_SHARED, file, 0);
  close(file);
  if (bytes == MAP_FAILED)
    return fail(error, "it is empty, or not a file that can be mapped");
  tensor->storage = bytes;
  tensor->mappedBytes = status.st_size;
  return true;
}

/// The kernel gets the array's bytes as they are, since only it knows their type.
static bool mapNpy(const char *path, SimArgument *argument, AttnError *error) {
  Tensor *tensor = &argument->tensor;
  NpyHeader header;
  if (!mapFile(path, argument->isWritable, tensor, error) ||
      !parseNpyHeader(tensor->storage, tensor->mappedBytes, &header, error))
    return false;
  if (header.isBigEndian || !isDenseTensor(&header.array))
    return fail(error, "the array must be little-endian and in C order");
  header.array.storage = tensor->storage;
  header.array.mappedBytes = tensor->mappedBytes;
  header.array.data = (char *)tensor->storage + header.dataOffset;
  *tensor = header.array;
  return true;
}

/// Cuts off and returns what follows the last colon, or null.
static char *cutLastField(char *text) {
  char *colon = strrchr(text, ':');
  if (colon)
    *colon++ = '\0';
  return colon;
}

static bool createOutput(char *text, SimArgument *argument, AttnError *error) {
  char *sizes = cutLastField(text);
  const char *typeName = cutLastField(text);
  ElementType type;
  if (!typeName || !findElementType(typeName, &type))
    return fail(error, "an output is out:FILE:TYPE:SHAPE, such as out:o.npy:f16:2x256");
  int64_t shape[ATTN_MAX_RANK];
  int rank = 0;
  for (; sizes; ++rank) {
    uint64_t size = 0;
    if (rank == ATTN_MAX_RANK)
      return fail(error, "a shape has %d sizes at most", ATTN_MAX_RANK);
    if (!parseCount("a size", strsep(&sizes, "x"), MAX_TENSOR_BYTES, &size, error))
      return false;
    shape[rank] = (int64_t)size;
  }
  if (!allocateTensor(type, rank, shape, &argument->tensor, error))
    return false;
  poisonTensor(&argument->tensor);
  return true;
}

static bool parseScalar(const char *kind, const char *text, SimArgument *argument,
                        AttnError *error) {
  ElementType type;
  if (!text || !findElementType(kind, &type))
    return fail(error, "give in:FILE, inout:FILE, out:FILE:TYPE:SHAPE, pointers:FILE,FILE, null, "
                       "or TYPE:NUMBER");
  char *end;
  errno = 0;
  if (isFloatElement(type)) {
    storeElement(type, &argument->bits, strtod(text, &end));
  } else {
    int64_t value = strtoll(text, &end, 10);
    if (errno || !integerFits(type, value))
      return fail(error, "%s does not fit %s", text, kind);
    storeInteger(type, &argument->bits, value);
  }
  argument->size = elementBytes(type);
  return (end != text && !*end) || fail(error, "'%s' is not a number", text);
}

static int countFields(const char *text) {
  int count = 1;
  for (; *text; ++text)
    count += *text == ',';
  return count;
}

static bool mapPointees(char *paths, Arena *arena, SimArgument *argument, AttnError *error) {
  int64_t count = countFields(paths);
  if (!allocateTensor(ATTN_I64, 1, &count, &argument->tensor, error))
    return false;
  argument->pointees = ARENA_NEW(arena, SimArgument, count);
  argument->isBuffer = true;
  argument->bits = (uintptr_t)argument->tensor.data;
  for (uint64_t *pointer = argument->tensor.data; paths; ++pointer) {
    SimArgument *pointee = &argument->pointees[argument->pointeeCount++];
    *pointee = (SimArgument){.path = strsep(&paths, ","), .use = ARRAY_READ};
    if (!mapNpy(pointee->path, pointee, error))
      return fail(error, "%s: %s", pointee->path, error->message);
    *pointer = (uintptr_t)pointee->tensor.data;
  }
  return true;
}

static bool parseArgument(char *text, Arena *arena, SimArgument *argument, AttnError *error) {
  const char *kind = strsep(&text, ":");
  argument->size = sizeof(uint64_t);
  if (!text && strcmp(kind, "null") == 0)
    return true;
  if (text && strcmp(kind, "pointers") == 0)
    return mapPointees(text, arena, argument, error);
  bool isNew = strcmp(kind, "out") == 0;
  argument->isWritable = isNew || strcmp(kind, "inout") == 0;
  argument->isBuffer = text && (argument->isWritable || strcmp(kind, "in") == 0);
  if (!argument->isBuffer)
    return parseScalar(kind, text, argument, error);
  if (!(isNew ? createOutput(text, argument, error) : mapNpy(text, argument, error)))
    return false;
  argument->path = text;
  argument->use = isNew ? ARRAY_WRITTEN : ARRAY_READ;
  argument->bits = (uintptr_t)argument->tensor.data;
  return true;
}

bool declareArguments(const SimArgument *arguments, int count, Files *files, AttnError *error) {
  for (int i = 0; i < count; ++i)
    if ((arguments[i].use &&
         !declareFile(files, "--arg", arguments[i].path, arguments[i].use, error)) ||
        !declareArguments(arguments[i].pointees, arguments[i].pointeeCount, files, error))
      return false;
  return true;
}

void freeArgument(SimArgument *argument) {
  for (int i = 0; i < argument->pointeeCount; ++i)
    freeTensor(&argument->pointees[i].tensor);
  freeTensor(&argument->tensor);
}

bool saveArgument(const SimArgument *argument, Files *files, AttnError *error) {
  if (argument->use != ARRAY_WRITTEN)
    return true;
  AttnBytes file;
  if (!formatNpy(&argument->tensor, &file, error))
    return false;
  setOutput(files, argument->path, &file);
  return true;
}

bool isHiddenArgument(const AttnSimArgument *argument) {
  return strncmp(argument->kind, "hidden_", strlen("hidden_")) == 0;
}

static AttnSimBuffer bufferOf(const char *name, const SimArgument *argument) {
  return (AttnSimBuffer){name, argument->tensor.data, (size_t)spannedBytes(&argument->tensor),
                         argument->isWritable};
}

bool bindArguments(const AttnSimKernel *kernel, const Repeated *texts, Arena *arena,
                   SimArgument *arguments, AttnSimLaunch *launch, AttnError *error) {
  int count = 0;
  while (count < kernel->argumentCount && !isHiddenArgument(&kernel->arguments[count]))
    ++count;
  if (count != texts->count)
    return fail(error, "%s takes %d arguments, but --arg is given %d times", kernel->name, count,
                texts->count);
  char *bytes = ARENA_NEW(arena, char, kernel->argumentBytes);
  int mostBuffers = count;
  for (int i = 0; i < count; ++i)
    mostBuffers += countFields(texts->items[i]);
  AttnSimBuffer *buffers = ARENA_NEW(arena, AttnSimBuffer, mostBuffers);
  launch->arguments = bytes;
  launch->buffers = buffers;
  for (int i = 0; i < count; ++i) {
    const AttnSimArgument *slot = &kernel->arguments[i];
    SimArgument *argument = &arguments[i];
    const char *text = texts->items[i];
    if (!parseArgument(arenaFormat(arena, "%s", text), arena, argument, error))
      return fail(error, "argument %d (%s): %s", i, text, error->message);
    size_t end = (size_t)slot->offset + slot->size;
    if (argument->size != slot->size || end > kernel->argumentBytes)
      return fail(error, "argument %d (%s) has %u bytes, but %s takes %u at offset %u", i, text,
                  argument->size, kernel->name, slot->size, slot->offset);
    memcpy(bytes + slot->offset, &argument->bits, slot->size);
    launch->argumentBytes = end > launch->argumentBytes ? end : launch->argumentBytes;
    if (argument->isBuffer)
      buffers[launch->bufferCount++] = bufferOf(text, argument);
    for (int j = 0; j < argument->pointeeCount; ++j)
      buffers[launch->bufferCount++] = bufferOf(argument->pointees[j].path, &argument->pointees[j]);
  }
  return true;
}
