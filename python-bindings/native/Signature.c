#include "Signature.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NESTING = 8, WIDEST_ACCESS_BYTES = 16 };

typedef enum Tag { TAG_NONE, TAG_BOOL, TAG_INT, TAG_FLOAT, TAG_OBJECT, TAG_TENSOR, TAG_ITEMS } Tag;

static bool addWord(Signature *s, int64_t word) {
  if (s->wordCount == MAX_WORDS)
    return false;
  s->words[s->wordCount++] = word;
  return true;
}

/// Takes the reference, which may be null.
static bool addObject(Signature *s, PyObject *object) {
  if (!object || s->objectCount == MAX_OBJECTS) {
    Py_XDECREF(object);
    return false;
  }
  s->objects[s->objectCount++] = object;
  return true;
}

int64_t takeInteger(PyObject *integer) {
  int64_t value = integer ? PyLong_AsLongLong(integer) : -1;
  Py_XDECREF(integer);
  return value;
}

/// Takes the reference. Returns their number, or -1.
static int takeIntegers(PyObject *tuple, int64_t *values) {
  Py_ssize_t count = tuple ? PyTuple_Size(tuple) : -1;
  count = count > ATTN_MAX_RANK ? -1 : count;
  for (Py_ssize_t i = 0; i < count; i++) {
    values[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
    count = values[i] < 0 ? -1 : count;
  }
  Py_XDECREF(tuple);
  return (int)count;
}

static int numberOfSize(Signature *s, int64_t size) {
  int number = 0;
  while (number < s->sizeCount && s->sizes[number] != size)
    number++;
  if (number == s->sizeCount)
    s->sizes[s->sizeCount++] = size;
  return number;
}

/// Its place in the order of the strides, and whether it repeats an element or overlaps a row.
static int64_t kindOfStride(const AttnTensor *tensor, int d) {
  int64_t stride = tensor->strides[d], larger = 0;
  int last = tensor->rank - 1;
  if (tensor->shape[d] < 2)
    return d == last && stride == 1;
  for (int other = 0; other <= last; other++)
    larger += tensor->shape[other] > 1 && tensor->strides[other] > stride;
  return (larger << 2) | (stride < 2 ? stride : 2 + (stride < tensor->shape[last]));
}

static bool addLayout(Signature *s, const AttnTensor *tensor, int64_t itemBytes) {
  int64_t alignment = (int64_t)(intptr_t)tensor->data | WIDEST_ACCESS_BYTES;
  for (int d = 0; d < tensor->rank; d++) {
    if (d + 1 < tensor->rank)
      alignment |= tensor->strides[d] * itemBytes;
    if (!addWord(s, (int64_t)numberOfSize(s, tensor->shape[d]) << 8 | kindOfStride(tensor, d)))
      return false;
  }
  return addWord(s, alignment & -alignment);
}

/// One tensor may be given twice, and v may be a slice of k's features.
static bool addViews(Signature *s, const AttnTensor *tensor, int64_t itemBytes) {
  for (const AttnTensor *other = s->tensors; other < tensor; other++) {
    int last = tensor->rank - 1;
    if (other->rank != tensor->rank ||
        memcmp(other->strides, tensor->strides, sizeof tensor->strides) != 0)
      continue;
    int64_t offset = (intptr_t)tensor->data - (intptr_t)other->data;
    int64_t width = last < 0 ? 1 : (offset < 0 ? tensor : other)->shape[last];
    if (llabs(offset) < width * itemBytes &&
        !(addWord(s, -1 - (other - s->tensors)) && addWord(s, offset)))
      return false;
  }
  return true;
}

static int64_t integerAttribute(const Signature *s, PyObject *array, Name name) {
  return takeInteger(PyObject_GetAttr(array, s->names[name]));
}

static bool addTensor(Signature *s, PyObject *array) {
  if (s->tensorCount == MAX_TENSORS)
    return false;
  AttnTensor *tensor = &s->tensors[s->tensorCount];
  s->arrays[s->tensorCount++] = Py_NewRef(array);
  *tensor = (AttnTensor){0};
  tensor->rank = takeIntegers(PyObject_GetAttr(array, s->names[NAME_SHAPE]), tensor->shape);
  if (tensor->rank < 0 || takeIntegers(callMethod(s, array, NAME_STRIDE), tensor->strides) < 0)
    return false;
  int64_t address = takeInteger(callMethod(s, array, NAME_DATA_PTR));
  if (address < 0 || takeInteger(callMethod(s, array, NAME_IS_NEG)) != 0)
    return false;
  tensor->data = (void *)(intptr_t)address;
  int64_t itemBytes = integerAttribute(s, array, NAME_ITEMSIZE);
  return itemBytes > 0 && addWord(s, TAG_TENSOR) && addWord(s, tensor->rank) &&
         addWord(s, integerAttribute(s, array, NAME_REQUIRES_GRAD)) &&
         addObject(s, PyObject_GetAttr(array, s->names[NAME_DTYPE])) &&
         addObject(s, PyObject_GetAttr(array, s->names[NAME_DEVICE])) &&
         addLayout(s, tensor, itemBytes) && addViews(s, tensor, itemBytes);
}

static bool addValue(Signature *s, PyObject *value, int depth);

static bool addItems(Signature *s, PyObject *items, int depth) {
  Py_ssize_t count = PyObject_Size(items);
  if (depth == MAX_NESTING || !addWord(s, TAG_ITEMS) || !addWord(s, count) ||
      !addObject(s, Py_NewRef((PyObject *)Py_TYPE(items))))
    return false;
  if (PyDict_CheckExact(items)) {
    PyObject *name = NULL, *item = NULL;
    for (Py_ssize_t place = 0; PyDict_Next(items, &place, &name, &item);)
      if (!addObject(s, Py_NewRef(name)) || !addValue(s, item, depth + 1))
        return false;
    return true;
  }
  bool isList = PyList_CheckExact(items);
  for (Py_ssize_t i = 0; i < count; i++) {
    PyObject *item = isList ? PyList_GetItem(items, i) : PyTuple_GetItem(items, i);
    if (!item || !addValue(s, item, depth + 1))
      return false;
  }
  return true;
}

static bool addValue(Signature *s, PyObject *value, int depth) {
  PyObject *type = (PyObject *)Py_TYPE(value);
  if (value == Py_None)
    return addWord(s, TAG_NONE);
  if (type == PyTuple_GetItem(s->hooks, HOOK_TENSOR) ||
      type == PyTuple_GetItem(s->hooks, HOOK_PARAMETER))
    return addTensor(s, value);
  if (PyBool_Check(value) || PyLong_CheckExact(value))
    return addWord(s, PyBool_Check(value) ? TAG_BOOL : TAG_INT) &&
           addWord(s, PyLong_AsLongLong(value)) && !PyErr_Occurred();
  if (PyFloat_CheckExact(value)) {
    double number = PyFloat_AsDouble(value);
    int64_t bits = 0;
    memcpy(&bits, &number, sizeof bits);
    return addWord(s, TAG_FLOAT) && addWord(s, bits);
  }
  if (PyTuple_Check(value) || PyList_CheckExact(value) || PyDict_CheckExact(value))
    return addItems(s, value, depth);
  return PySet_Contains(PyTuple_GetItem(s->hooks, HOOK_VALUE_TYPES), type) == 1 &&
         addWord(s, TAG_OBJECT) && addObject(s, Py_NewRef(value));
}

/// Host tensors run where the thread's default says.
static bool addHostDevice(Signature *s) {
  int64_t isOnGpu = integerAttribute(s, s->arrays[0], NAME_IS_CUDA);
  return isOnGpu == 1 ||
         (isOnGpu == 0 &&
          addObject(s, PyObject_CallNoArgs(PyTuple_GetItem(s->hooks, HOOK_HOST_DEVICE))));
}

PyObject *readSignature(Signature *s, PyObject *call) {
  s->tensorCount = s->wordCount = s->objectCount = 0;
  s->sizes[0] = 0;
  s->sizes[1] = 1;
  s->sizeCount = 2;
  if (!addValue(s, call, 0) || s->tensorCount == 0 || !addHostDevice(s) ||
      !addObject(s, PyBytes_FromStringAndSize((const char *)s->words,
                                              s->wordCount * (Py_ssize_t)sizeof *s->words))) {
    // Sparse and nested tensors, among others, raise. The full path says why they are refused.
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
      PyErr_Clear();
    return NULL;
  }
  PyObject *key = PyTuple_New(s->objectCount);
  for (int i = 0; key && i < s->objectCount; i++)
    PyTuple_SetItem(key, i, Py_NewRef(s->objects[i]));
  return key;
}

void freeSignature(Signature *s) {
  for (int i = 0; i < s->objectCount; i++)
    Py_DECREF(s->objects[i]);
  for (int i = 0; i < s->tensorCount; i++)
    Py_DECREF(s->arrays[i]);
}

PyObject *exactShapes(const Signature *s) {
  int64_t words[MAX_TENSORS][2][ATTN_MAX_RANK];
  for (int i = 0; i < s->tensorCount; i++) {
    memcpy(words[i][0], s->tensors[i].shape, sizeof words[i][0]);
    memcpy(words[i][1], s->tensors[i].strides, sizeof words[i][1]);
  }
  return PyBytes_FromStringAndSize((const char *)words, s->tensorCount * (Py_ssize_t)sizeof *words);
}
