// All of a Python call that decides which kernel runs, and how its results are laid out.
//
// Sizes count only as 0, 1, or which others they equal. So a call with other lengths has the same
// signature, and the runtime refuses it if it differs in a size that was compiled in.
#ifndef ATTN_PYTHON_SIGNATURE_H
#define ATTN_PYTHON_SIGNATURE_H

#include <Python.h>

#include "attn/Tensor.h"

#include <stdbool.h>

enum { MAX_TENSORS = 32, MAX_WORDS = 512, MAX_OBJECTS = 128 };

/// The fields of `_Hooks` in _replay.py: what is needed of PyTorch, which is not linked.
typedef enum Hook {
  HOOK_TENSOR,
  HOOK_PARAMETER,
  HOOK_VALUE_TYPES,
  HOOK_HOST_DEVICE,
  HOOK_HOST_THREADS,
  HOOK_CURRENT_GPU,
  HOOK_CURRENT_STREAM,
  HOOK_NOTE_WRITE,
  HOOK_BYTES,
} Hook;

typedef enum Name {
  NAME_SHAPE,
  NAME_STRIDE,
  NAME_DATA_PTR,
  NAME_DTYPE,
  NAME_DEVICE,
  NAME_ITEMSIZE,
  NAME_REQUIRES_GRAD,
  NAME_IS_NEG,
  NAME_IS_CUDA,
  NAME_NEW_EMPTY_STRIDED,
  NAME_COUNT
} Name;

typedef struct Signature {
  PyObject *const *names;
  PyObject *hooks;
  /// The call's tensors in order, with no element type. A replay adds those that it makes.
  PyObject *arrays[MAX_TENSORS];
  AttnTensor tensors[MAX_TENSORS];
  /// Those that differ: 0, 1, and the others in order.
  int64_t sizes[2 + (MAX_TENSORS * ATTN_MAX_RANK)];
  int64_t words[MAX_WORDS];
  PyObject *objects[MAX_OBJECTS];
  int tensorCount, sizeCount, wordCount, objectCount;
} Signature;

/// `call` is any nesting of tuples, lists and dicts. Returns a hashable key, or null with no
/// exception if the call holds what has no signature. Either way, `freeSignature` must follow.
PyObject *readSignature(Signature *signature, PyObject *call);
void freeSignature(Signature *signature);

/// The tensors' sizes and strides, as bytes.
PyObject *exactShapes(const Signature *signature);

/// Calls a method that takes nothing.
static inline PyObject *callMethod(const Signature *signature, PyObject *object, Name name) {
  return PyObject_CallMethodObjArgs(object, signature->names[name], NULL);
}

/// Takes the reference, which may be null. Gives -1 on failure, as the API does.
int64_t takeInteger(PyObject *integer);

#endif
