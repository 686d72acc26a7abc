/* The C runtime's host programs, as a Python module. _extension.pyi describes it. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "../../runtime/c/sdk/host.h"

#define CAPSULE "npuc.program"

typedef struct {
    npuc_machine machine;
    npuc_program *program;
    PyObject *kept; /* A list of all that the program points into. */
    npuc_memory *memories;
    size_t *constant_bytes;
    Py_buffer *buffers;
} handle;

static void release(PyObject *capsule)
{
    handle *h = PyCapsule_GetPointer(capsule, CAPSULE);
    npuc_destroy_program(h->program);
    for (size_t n = 0; n < h->machine.memory_count; n++) PyBuffer_Release(&h->buffers[n]);
    Py_XDECREF(h->kept);
    PyMem_Free(h->memories);
    PyMem_Free(h->constant_bytes);
    PyMem_Free(h->buffers);
    PyMem_Free(h);
}

static npuc_bytes bytes_of(PyObject *bytes)
{
    npuc_bytes span = {(const uint8_t *)PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes)};
    return span;
}

static int load(handle *h, PyObject *arguments)
{
    PyObject *names, *memories;
    const char *set;
    size_t count;
    if (!PyArg_ParseTuple(arguments, "SO!s", &names, &PyTuple_Type, &memories, &set) ||
        !(h->kept = Py_BuildValue("[O]", arguments)))
        return 0;
    count = (size_t)PyTuple_Size(memories);
    h->machine.names = bytes_of(names);
    h->machine.memories = h->memories = PyMem_Calloc(count, sizeof *h->memories);
    h->constant_bytes = PyMem_Calloc(count, sizeof *h->constant_bytes);
    h->buffers = PyMem_Calloc(count, sizeof *h->buffers);
    if (!h->memories || !h->constant_bytes || !h->buffers) return PyErr_NoMemory() != NULL;
    for (size_t n = 0; n < count; n = ++h->machine.memory_count) {
        npuc_memory *memory = &h->memories[n];
        Py_ssize_t constant;
        if (!PyArg_ParseTuple(PyTuple_GetItem(memories, (Py_ssize_t)n), "sw*n", &memory->name,
                              &h->buffers[n], &constant))
            return 0;
        memory->data = memory->writable = h->buffers[n].buf;
        memory->size = (size_t)h->buffers[n].len;
        h->constant_bytes[n] = (size_t)constant;
    }
    h->program = npuc_create_program(&h->machine, h->constant_bytes, set);
    return h->program || PyErr_NoMemory();
}

static PyObject *create(PyObject *module, PyObject *arguments)
{
    handle *h = PyMem_Calloc(1, sizeof *h);
    PyObject *capsule = h ? PyCapsule_New(h, CAPSULE, release) : PyErr_NoMemory();
    (void)module;
    if (!capsule) PyMem_Free(h);
    if (capsule && !load(h, arguments)) Py_CLEAR(capsule);
    return capsule;
}

static PyObject *append(PyObject *module, PyObject *arguments)
{
    PyObject *capsule, *command;
    npuc_reader reader;
    npuc_op op;
    handle *h;
    size_t number;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "OS", &capsule, &command) ||
        !(h = PyCapsule_GetPointer(capsule, CAPSULE)) || PyList_Append(h->kept, command))
        return NULL;
    number = npuc_program_length(h->program);
    reader = npuc_read(bytes_of(command));
    npuc_prepare_op(&op, &h->machine, npuc_all_kernels);
    npuc_decode_instruction(&op, &reader);
    if (op.status == NPUC_OK) npuc_append(&op, h->program);
    if (op.status == NPUC_NO_MEMORY) return PyErr_NoMemory();
    if (op.status != NPUC_OK) Py_RETURN_NONE;
    return Py_BuildValue("nN", (Py_ssize_t)number,
                         PyBool_FromLong(npuc_is_vectorized(h->program, number)));
}

static PyObject *run(PyObject *module, PyObject *arguments)
{
    PyObject *capsule;
    Py_ssize_t first, stop;
    PyThreadState *thread;
    npuc_status status;
    size_t next;
    handle *h;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "Onn", &capsule, &first, &stop) ||
        !(h = PyCapsule_GetPointer(capsule, CAPSULE)))
        return NULL;
    next = (size_t)first;
    thread = PyEval_SaveThread();
    status = npuc_run_program(h->program, &next, (size_t)stop);
    PyEval_RestoreThread(thread);
    return status == NPUC_NO_MEMORY ? PyErr_NoMemory() : PyLong_FromSize_t(next);
}

static PyObject *instruction_sets(PyObject *module, PyObject *nothing)
{
    PyObject *names = PyList_New(0);
    (void)module, (void)nothing;
    for (size_t n = 0; names && npuc_instruction_set(n); n++) {
        PyObject *name = PyUnicode_FromString(npuc_instruction_set(n));
        if (!name || PyList_Append(names, name)) Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static PyMethodDef functions[] = {
    {"create", create, METH_VARARGS, NULL},
    {"append", append, METH_VARARGS, NULL},
    {"run", run, METH_VARARGS, NULL},
    {"instruction_sets", instruction_sets, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_extension", NULL, 0, functions, NULL, NULL, NULL, NULL};

PyMODINIT_FUNC PyInit__extension(void) { return PyModuleDef_Init(&definition); }
