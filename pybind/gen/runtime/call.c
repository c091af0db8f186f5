// Turns Python arguments into a frame, and calls Go.
#include "runtime.h"

#include <string.h>

// A call's scratch memory comes from the stack, unless it has long lists.
typedef struct {
  size_t used;
  int spilled, arrays;
  void *heap[GG_MAX_PARAMS];
  struct { gg_value *values; PyObject *source; Py_ssize_t count; } unpacked[GG_MAX_PARAMS];  // count is -1 for a lone value
  gg_unpacking state;
  int64_t stack[512];
} scratch;

static void *reserve(scratch *s, size_t bytes) {
  size_t words = bytes / 8 + 1;
  if (words <= sizeof s->stack / 8 - s->used) return s->stack + (s->used += words) - words;
  void *memory = malloc(bytes);
  if (!memory) return PyErr_NoMemory();
  return s->heap[s->spilled++] = memory;
}

static int read_integer(PyObject *object, int64_t *to) {
  int overflow;
  *to = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow) PyErr_Format(PyExc_ValueError, "expected an integer of at most 64 bits, got %R", object);
  return *to == -1 && PyErr_Occurred() ? -1 : 0;
}

static int read_real(PyObject *object, double *to) {
  if (!PyFloat_Check(object) && !PyLong_Check(object) && PyObject_HasAttrString(object, "requires_grad")) {
    // float() of a tensor would drop its gradient. The adapter refuses one that needs it.
    PyObject *answer = PyObject_CallFunctionObjArgs(gg.adapt, object, NULL);
    if (!answer) return -1;
    Py_DECREF(answer);
  }
  *to = PyFloat_AsDouble(object);
  return *to == -1 && PyErr_Occurred() ? -1 : 0;
}

static int read_text(PyObject *object, gg_slot *slot) {
  Py_ssize_t length = 0;
  if (!PyUnicode_Check(object)) return PyErr_Format(PyExc_TypeError, "expected a string, got %R", object), -1;
  slot->ptr = (void *)PyUnicode_AsUTF8AndSize(object, &length);
  slot->integer = length;
  return slot->ptr ? 0 : -1;
}

static void note_values(scratch *s, gg_value *values, PyObject *source, Py_ssize_t count) {
  s->unpacked[s->arrays].values = values;
  s->unpacked[s->arrays].source = source;
  s->unpacked[s->arrays++].count = count;
}

static int read_list(scratch *s, char code, PyObject *items, gg_slot *slot) {
  if (!PyTuple_Check(items)) {  // a tuple cannot change while Go reads its strings
    if (!s->state.kept && !(s->state.kept = PyList_New(0))) return -1;
    if (!(items = PySequence_Tuple(items))) return -1;
    int failed = PyList_Append(s->state.kept, items);
    Py_DECREF(items);
    if (failed) return -1;
  }
  Py_ssize_t count = slot->integer = PyTuple_Size(items);
  size_t size = code == 'V' ? sizeof(gg_value) : code == 'S' ? sizeof(gg_slot) : 8;
  char *to = slot->ptr = reserve(s, size * count);
  if (!to) return -1;
  for (Py_ssize_t i = 0; i < count; i++, to += size) {
    PyObject *item = PyTuple_GetItem(items, i);
    if (code == 'V'   ? gg_unpack(item, (gg_value *)to, &s->state)
        : code == 'I' ? read_integer(item, (int64_t *)to)
        : code == 'F' ? read_real(item, (double *)to)
                      : read_text(item, (gg_slot *)to))
      return -1;
  }
  if (code == 'V') note_values(s, slot->ptr, items, count);
  return 0;
}

static int read_argument(scratch *s, char code, PyObject *object, gg_slot *slot) {
  *slot = (gg_slot){0};
  switch (code) {
    case 'i': return read_integer(object, &slot->integer);
    case 'f': return read_real(object, &slot->real);
    case 's': return read_text(object, slot);
    case 'b': return (slot->integer = PyObject_IsTrue(object)) < 0 ? -1 : 0;
    case 'h': return (slot->integer = gg_handle_number(object)) ? 0 : -1;
    case 'v':
      if (!(slot->ptr = reserve(s, sizeof(gg_value)))) return -1;
      note_values(s, slot->ptr, object, -1);
      return gg_unpack(object, slot->ptr, &s->state);
    case 'I':
      if (object == Py_None) return 0;
      if (!PyLong_Check(object) && PySequence_Check(object)) break;
      slot->integer = 1;
      return (slot->ptr = reserve(s, 8)) ? read_integer(object, slot->ptr) : -1;
  }
  return read_list(s, code, object, slot);
}

// Autograd must learn of writes, or a backward pass would use changed values without a word.
static int bump_versions(scratch *s) {
  for (int i = 0; i < s->arrays; i++) {
    Py_ssize_t count = s->unpacked[i].count;
    for (Py_ssize_t j = 0; j < (count < 0 ? 1 : count); j++) {
      gg_value *value = s->unpacked[i].values + j;
      if (value->kind != GG_ARRAY || (~value->flags & (GG_TORCH | GG_WRITTEN))) continue;
      PyObject *source = count < 0 ? s->unpacked[i].source : PyTuple_GetItem(s->unpacked[i].source, j);
      // An Array may stand over a tensor's memory.
      PyObject *tensors = (PyObject *)Py_TYPE(source) == gg.array ? Py_BuildValue("(N)", PyObject_GetAttrString(source, "_owner"))
                                                                  : PyTuple_Pack(1, source);
      PyObject *result = tensors ? PyObject_CallFunctionObjArgs(gg.bump, tensors, NULL) : NULL;
      Py_XDECREF(tensors);
      if (!result) return -1;
      Py_DECREF(result);
    }
  }
  return 0;
}

void gg_run(void (*function)(gg_frame *), gg_frame *frame) {
  frame->outcome = frame->pending = 0;
  frame->data = NULL;
  Py_BEGIN_ALLOW_THREADS
  function(frame);
  Py_END_ALLOW_THREADS
}

static PyObject *call(scratch *s, void (*function)(gg_frame *), const char *codes, PyObject *const *args, Py_ssize_t count) {
  gg_frame frame;
  for (Py_ssize_t i = 0; i < count; i++)
    if (read_argument(s, codes[i], args[i], &frame.args[i])) return NULL;
  if (s->arrays) gg_release_held(0);
  gg_run(function, &frame);
  int failed = bump_versions(s);
  // Pending work is settled whatever else failed, since it may be using the arguments.
  PyObject *type, *error, *trace;
  PyErr_Fetch(&type, &error, &trace);
  PyObject *result = gg_outcome(&frame);
  if (!result && !failed) PyErr_Fetch(&type, &error, &trace);
  if (frame.pending) {
    PyErr_Clear();
    failed |= gg_settle(frame.pending, args, count, s->state.kept);
  }
  if (type) PyErr_Restore(type, error, trace);
  if (failed) Py_CLEAR(result);
  return result;
}

PyObject *gg_call(void (*function)(gg_frame *), const char *codes, PyObject *const *args, Py_ssize_t count) {
  if (!gg.errors) return PyErr_Format(PyExc_RuntimeError, "gogpu._core is private: use it through gogpu");
  if (gg_forked)
    return PyErr_Format(PyDict_GetItemString(gg.errors, "ForkError"),
                        "gogpu cannot run in a process forked after its parent used gogpu: use the \"spawn\" start "
                        "method, as in DataLoader(..., multiprocessing_context=\"spawn\")");
  if (count != (Py_ssize_t)strlen(codes))
    return PyErr_Format(PyExc_TypeError, "expected %zu arguments, got %zd", strlen(codes), count);
  scratch s;
  s.used = s.spilled = s.arrays = 0;
  s.state = (gg_unpacking){.grad_mode = -1, .forward_ad = -1, .stream_device = -1};
  PyObject *result = call(&s, function, codes, args, count);
  Py_XDECREF(s.state.kept);
  while (s.spilled) free(s.heap[--s.spilled]);
  return result;
}
