/* The functions of Python's stable interface that the runtime calls, with no link to it. */
#ifndef GT_FRAMEWORKS_PYTHON_API_H
#define GT_FRAMEWORKS_PYTHON_API_H

#include <stdbool.h>
#include <stdint.h>

/* A PyMethodDef. */
struct gt_python_method {
	const char *name;
	void *function;
	enum {
		GT_PY_VARARGS = 1,	       /* (self, arguments) */
		GT_PY_VARARGS_AND_KEYWORDS = 3 /* (self, arguments, keywords) */
	} flags;
	const char *help;
};

#define GT_PYTHON_FUNCTIONS(X)                                                                     \
	X(int, Py_AddPendingCall, int (*)(void *), void *)                                         \
	X(void *, Py_BuildValue, const char *, ...)                                                \
	X(void, Py_DecRef, void *)                                                                 \
	X(void *, PyCFunction_NewEx, const struct gt_python_method *, void *, void *)              \
	X(void *, PyDict_GetItemString, void *, const char *)                                      \
	X(void, PyErr_Clear, void)                                                                 \
	X(void *, PyImport_GetModuleDict, void)                                                    \
	X(void *, PyImport_ImportModule, const char *)                                             \
	X(int, PyList_Append, void *, void *)                                                      \
	X(long, PyLong_AsLong, void *)                                                             \
	X(unsigned long long, PyLong_AsUnsignedLongLongMask, void *)                               \
	X(void *, PyObject_CallMethod, void *, const char *, const char *, ...)                    \
	X(void *, PyObject_GetAttrString, void *, const char *)                                    \
	X(int, PyObject_SetAttrString, void *, const char *, void *)                               \
	X(void *, PyTuple_GetItem, void *, intptr_t)                                               \
	X(int, PyUnicode_CompareWithASCIIString, void *, const char *)                             \
	X(void *, PyUnicode_FromString, const char *)

#define GT_PYTHON_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);

struct gt_python_api {
	GT_PYTHON_FUNCTIONS(GT_PYTHON_MEMBER)
};

/* `scope` is as for dlsym. False if any is missing. */
bool gt_python_api_find(struct gt_python_api *api, void *scope);

#endif
