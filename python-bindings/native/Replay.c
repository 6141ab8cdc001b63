// The module `attn_replay`: does again what _replay.py has recorded of a call with this signature.
// A recording that does not suit is passed over, and Python's full path then says what is wrong.
#include "Signature.h"

#include "attn/Compiler.h"

#include <string.h>

/// The fields of `_Recording`, `_Made` and `_Operand` in _replay.py.
enum { HANDLE, GPU, STREAM, SHAPES, MADE, OPERANDS, WORKSPACE, RESULT, PLANNED };
enum { MADE_SIZES, MADE_ORDER, MADE_KEYWORDS };
enum { OPERAND_PLACE, OPERAND_ELEMENT, OPERAND_IS_WRITTEN };

enum { MAX_OPERANDS = 2 * MAX_TENSORS };

typedef struct Replay {
  Signature *signature;
  PyObject *recording;
  int givenCount; ///< Of the signature's tensors. The others are made.
  AttnTensor operands[MAX_OPERANDS];
  int64_t scalars[MAX_OPERANDS];
  AttnCall call;
} Replay;

static PyObject *field(PyObject *tuple, Py_ssize_t index) { return PyTuple_GetItem(tuple, index); }

static int64_t integerField(PyObject *tuple, Py_ssize_t index) {
  return PyLong_AsLongLong(field(tuple, index));
}

static PyObject *hook(const Replay *r, Hook which) { return field(r->signature->hooks, which); }

static PyObject *tupleOf(int count, const int64_t *values) {
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) {
    PyObject *value = PyLong_FromLongLong(values[i]);
    if (!value || PyTuple_SetItem(tuple, i, value) < 0)
      Py_CLEAR(tuple);
  }
  return tuple;
}

/// Makes the signature's next tensor, beside its first.
static bool allocate(Signature *s, AttnTensor tensor, PyObject *keywords) {
  if (s->tensorCount == MAX_TENSORS)
    return false;
  PyObject *method = PyObject_GetAttr(s->arrays[0], s->names[NAME_NEW_EMPTY_STRIDED]);
  PyObject *shape = tupleOf(tensor.rank, tensor.shape);
  PyObject *strides = tupleOf(tensor.rank, tensor.strides);
  PyObject *arguments = method && shape && strides ? PyTuple_Pack(2, shape, strides) : NULL;
  PyObject *array = arguments ? PyObject_Call(method, arguments, keywords) : NULL;
  Py_XDECREF(method);
  Py_XDECREF(shape);
  Py_XDECREF(strides);
  Py_XDECREF(arguments);
  if (!array)
    return false;
  tensor.data = (void *)(intptr_t)takeInteger(callMethod(s, array, NAME_DATA_PTR));
  s->tensors[s->tensorCount] = tensor;
  s->arrays[s->tensorCount++] = array;
  return !PyErr_Occurred();
}

static bool makeResults(const Replay *r) {
  PyObject *all = field(r->recording, MADE);
  for (Py_ssize_t i = 0; i < PyTuple_Size(all); i++) {
    PyObject *made = field(all, i), *sizes = field(made, MADE_SIZES);
    AttnTensor tensor = {.rank = (int)PyTuple_Size(sizes)};
    int64_t stride = 1;
    for (int place = 0; place < tensor.rank; place++) {
      int64_t d = integerField(field(made, MADE_ORDER), place), size = integerField(sizes, d);
      tensor.shape[d] = size < 0 ? -size : r->signature->sizes[size];
      tensor.strides[d] = stride;
      if (tensor.shape[d] && __builtin_mul_overflow(stride, tensor.shape[d], &stride))
        return false;
    }
    if (!allocate(r->signature, tensor, field(made, MADE_KEYWORDS)))
      return false;
  }
  return true;
}

static bool bindOperands(Replay *r) {
  PyObject *all = field(r->recording, OPERANDS);
  r->call = (AttnCall){r->operands, (int)PyTuple_Size(all), .resultCount = 0};
  if (r->call.argumentCount > MAX_OPERANDS)
    return false;
  for (int i = 0; i < r->call.argumentCount; i++) {
    int64_t place = integerField(field(all, i), OPERAND_PLACE);
    r->scalars[i] = -1 - place;
    r->operands[i] =
        place < 0 ? (AttnTensor){.data = &r->scalars[i]} : r->signature->tensors[place];
    r->operands[i].element = (AttnType)integerField(field(all, i), OPERAND_ELEMENT);
  }
  return true;
}

static bool noteWrite(const Replay *r, int64_t place) {
  PyObject *done =
      PyObject_CallFunctionObjArgs(hook(r, HOOK_NOTE_WRITE), r->signature->arrays[place], NULL);
  Py_XDECREF(done);
  return done != NULL;
}

static bool noteWrites(const Replay *r) {
  PyObject *all = field(r->recording, OPERANDS);
  for (int i = 0; i < r->call.argumentCount; i++) {
    int64_t place = integerField(field(all, i), OPERAND_PLACE);
    if (field(field(all, i), OPERAND_IS_WRITTEN) == Py_True && place < r->givenCount &&
        !noteWrite(r, place))
      return false;
  }
  return true;
}

static bool isNotInterrupted(void *context, uint64_t done, uint64_t total) {
  (void)done;
  (void)total;
  PyThreadState **thread = (PyThreadState **)context;
  PyEval_RestoreThread(*thread);
  bool goesOn = !PyErr_Occurred() && PyErr_CheckSignals() == 0;
  *thread = PyEval_SaveThread();
  return goesOn;
}

static bool runOnHost(const Replay *r, const AttnProgram *program) {
  int threads = (int)takeInteger(PyObject_CallNoArgs(hook(r, HOOK_HOST_THREADS)));
  if (PyErr_Occurred())
    return false;
  PyThreadState *thread = PyEval_SaveThread();
  AttnRunOptions options = {isNotInterrupted, (void *)&thread, .threads = threads,
                            .progressSeconds = 0.05};
  bool isDone = attnProgramRun(program, &r->call, &options, NULL);
  PyEval_RestoreThread(thread);
  return isDone && !PyErr_Occurred();
}

/// A model's layers have the same sizes, so only the first of them plans.
static bool planWorkspace(const Replay *r, const AttnFunction *function, size_t *bytes) {
  const Signature *s = r->signature;
  PyObject *planned = field(r->recording, PLANNED), *known = PyList_GetItem(planned, 0);
  size_t length = (size_t)s->sizeCount * sizeof *s->sizes;
  if (known != Py_None && memcmp(PyBytes_AsString(known), s->sizes, length) == 0) {
    *bytes = PyLong_AsSize_t(PyList_GetItem(planned, 1));
    return true;
  }
  if (!attnFunctionPlan(function, &r->call, bytes, NULL))
    return false;
  PyObject *own = Py_BuildValue("y#n", s->sizes, (Py_ssize_t)length, (Py_ssize_t)*bytes);
  bool isKept = own && PyList_SetSlice(planned, 0, 2, own) == 0;
  Py_XDECREF(own);
  return isKept;
}

static bool findWorkspace(const Replay *r, const AttnFunction *function, void **data,
                          size_t *bytes) {
  Signature *s = r->signature;
  PyObject *given = field(r->recording, WORKSPACE);
  if (given != Py_None) {
    *data = s->tensors[integerField(given, 0)].data;
    *bytes = (size_t)integerField(given, 1);
    return noteWrite(r, integerField(given, 0));
  }
  if (!planWorkspace(r, function, bytes))
    return false;
  AttnTensor tensor = {
      .rank = 1, .shape = {(int64_t)*bytes + ATTN_WORKSPACE_ALIGNMENT}, .strides = {1}};
  if (*bytes == 0 || !allocate(s, tensor, hook(r, HOOK_BYTES)))
    return *bytes == 0;
  char *start = s->tensors[s->tensorCount - 1].data;
  *data = start + (-(uintptr_t)start % ATTN_WORKSPACE_ALIGNMENT);
  return true;
}

static bool launchOnGpu(const Replay *r, const AttnFunction *function) {
  PyObject *gpu = field(r->recording, GPU), *given = field(r->recording, STREAM);
  void *workspace = NULL;
  size_t bytes = 0;
  if (takeInteger(PyObject_CallNoArgs(hook(r, HOOK_CURRENT_GPU))) != PyLong_AsLongLong(gpu) ||
      !findWorkspace(r, function, &workspace, &bytes))
    return false;
  int64_t current =
      takeInteger(PyObject_CallFunctionObjArgs(hook(r, HOOK_CURRENT_STREAM), gpu, NULL));
  int64_t stream = given == Py_None ? current : PyLong_AsLongLong(given);
  // PyTorch has allocated for its current stream.
  if (PyErr_Occurred() || (stream != current && r->signature->tensorCount > r->givenCount))
    return false;
  PyThreadState *thread = PyEval_SaveThread();
  bool isDone =
      attnFunctionLaunch(function, &r->call, workspace, bytes, (void *)(intptr_t)stream, NULL);
  PyEval_RestoreThread(thread);
  return isDone;
}

/// `shape` is None, the place of a tensor, or a tuple or a list of such.
static PyObject *buildResult(const Signature *s, PyObject *shape) {
  if (shape == Py_None || PyLong_Check(shape))
    return Py_NewRef(shape == Py_None ? shape : s->arrays[PyLong_AsLong(shape)]);
  bool isList = PyList_Check(shape);
  Py_ssize_t count = PyObject_Size(shape);
  PyObject *result = isList ? PyList_New(count) : PyTuple_New(count);
  for (Py_ssize_t i = 0; result && i < count; i++) {
    PyObject *item = buildResult(s, isList ? PyList_GetItem(shape, i) : field(shape, i));
    if (!item || (isList ? PyList_SetItem : PyTuple_SetItem)(result, i, item) < 0)
      Py_CLEAR(result);
  }
  return result;
}

static bool hasShapes(const Signature *s, PyObject *shapes) {
  if (shapes == Py_None)
    return true;
  PyObject *own = exactShapes(s);
  bool isSame = own && PyObject_RichCompareBool(own, shapes, Py_EQ) == 1;
  Py_XDECREF(own);
  return isSame;
}

/// Null, and no exception, if the recording does not suit.
static PyObject *replayOne(Signature *s, PyObject *recording) {
  Replay r;
  r.signature = s;
  r.recording = recording;
  r.givenCount = s->tensorCount;
  void *handle = PyLong_AsVoidPtr(field(recording, HANDLE));
  bool isDone =
      hasShapes(s, field(recording, SHAPES)) && makeResults(&r) && bindOperands(&r) &&
      noteWrites(&r) &&
      (field(recording, GPU) == Py_None ? runOnHost(&r, handle) : launchOnGpu(&r, handle));
  PyObject *result = isDone ? buildResult(s, field(recording, RESULT)) : NULL;
  while (s->tensorCount > r.givenCount)
    Py_DECREF(s->arrays[--s->tensorCount]);
  return result;
}

/// What Python needs to record this call.
static PyObject *describe(const Signature *s, PyObject *key) {
  PyObject *arrays = PyTuple_New(s->tensorCount);
  for (int i = 0; arrays && i < s->tensorCount; i++)
    PyTuple_SetItem(arrays, i, Py_NewRef(s->arrays[i]));
  return Py_BuildValue("ONNN", key, arrays, tupleOf(s->sizeCount, s->sizes), exactShapes(s));
}

static PyObject *replayAny(Signature *s, PyObject *key, PyObject *table) {
  PyObject *recordings = Py_XNewRef(PyDict_GetItemWithError(table, key)), *result = NULL;
  Py_ssize_t count = recordings ? PyTuple_Size(recordings) : -1;
  for (Py_ssize_t i = 0; i < count && !result && !PyErr_Occurred(); i++)
    result = replayOne(s, field(recordings, i));
  Py_XDECREF(recordings);
  if (PyErr_Occurred())
    return NULL;
  if (result)
    return Py_BuildValue("ON", Py_True, result);
  return Py_BuildValue("ON", Py_False, count == 0 ? Py_NewRef(Py_None) : describe(s, key));
}

static PyObject *replay(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
  if (count != 3 || !PyTuple_Check(arguments[0]) || !PyDict_Check(arguments[1]))
    return PyErr_Format(PyExc_TypeError, "replay takes hooks, a table and a call");
  Signature s;
  s.names = (PyObject *const *)PyModule_GetState(module);
  s.hooks = arguments[0];
  PyObject *key = readSignature(&s, arguments[2]), *result = NULL;
  if (key)
    result = replayAny(&s, key, arguments[1]);
  else if (!PyErr_Occurred())
    result = PyTuple_Pack(2, Py_False, Py_None);
  Py_XDECREF(key);
  freeSignature(&s);
  return result;
}

static int internNames(PyObject *module) {
  static const char *const texts[NAME_COUNT] = {
      "shape",    "stride",        "data_ptr", "dtype",   "device",
      "itemsize", "requires_grad", "is_neg",   "is_cuda", "new_empty_strided"};
  PyObject **names = (PyObject **)PyModule_GetState(module);
  for (int i = 0; i < NAME_COUNT; i++) {
    names[i] = PyUnicode_InternFromString(texts[i]);
    if (!names[i])
      return -1;
  }
  return 0;
}

static void freeNames(void *module) {
  PyObject **names = (PyObject **)PyModule_GetState(module);
  for (int i = 0; names && i < NAME_COUNT; i++)
    Py_XDECREF(names[i]);
}

PyMODINIT_FUNC PyInit_attn_replay(void) {
  static PyMethodDef methods[] = {
      {"replay", (PyCFunction)(void (*)(void))replay, METH_FASTCALL,
       "replay(hooks, table, call) gives (True, the result), or (False, what to record or None)."},
      {0}};
  static PyModuleDef_Slot slots[] = {{Py_mod_exec, (void *)internNames}, {0}};
  static PyModuleDef definition = {
      PyModuleDef_HEAD_INIT, .m_name = "attn_replay", .m_size = NAME_COUNT * sizeof(PyObject *),
      .m_methods = methods,  .m_slots = slots,        .m_free = freeNames};
  return PyModuleDef_Init(&definition);
}
