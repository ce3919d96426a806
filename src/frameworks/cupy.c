/* CuPy's pool tells a thread's memory hooks of the blocks that this thread takes and gives back.
 * Only the thread that imports CuPy gets ours, so the blocks are no account of the pool's memory,
 * and go to recordings alone. Only Python's stable interface is used, with the GIL. */
#include "frameworks/cupy.h"

#include "runtime/symbols.h"
#include "runtime/tensors.h"
#include "tape/operation.h"

#include <dlfcn.h>

#define METH_VARARGS_AND_KEYWORDS 3

#define PYTHON_FUNCTIONS(X)                                                                        \
	X(void *, PyImport_GetModuleDict, void)                                                    \
	X(void *, PyDict_GetItemString, void *, const char *)                                      \
	X(void *, PyObject_CallMethod, void *, const char *, const char *, ...)                    \
	X(int, PyObject_SetAttrString, void *, const char *, void *)                               \
	X(void *, PyCFunction_NewEx, const void *, void *, void *)                                 \
	X(unsigned long long, PyLong_AsUnsignedLongLongMask, void *)                               \
	X(void *, PyUnicode_FromString, const char *)                                              \
	X(void *, Py_BuildValue, const char *, ...)                                                \
	X(void, Py_DecRef, void *)                                                                 \
	X(void, PyErr_Clear, void)

#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
PYTHON_FUNCTIONS(DECLARE)

static uint64_t number_of(void *keywords, const char *name)
{
	void *value = keywords ? PyDict_GetItemString(keywords, name) : NULL;

	return value ? PyLong_AsUnsignedLongLongMask(value) : 0;
}

static void *report(enum gt_pool_change change, void *keywords)
{
	struct gt_pool_block block = {number_of(keywords, "mem_ptr"),
				      number_of(keywords, "mem_size"), number_of(keywords, "size"),
				      .flags = GT_TENSOR_OF_ONE_THREAD};

	PyErr_Clear();
	if (block.address && block.size && block.used <= block.size)
		gt_pool_changed(GT_POOL_CUPY, change, &block);
	return Py_BuildValue("");
}

static void *after_malloc(void *self, void *arguments, void *keywords)
{
	(void)self, (void)arguments;
	return report(GT_POOL_ALLOCATED, keywords);
}

static void *before_free(void *self, void *arguments, void *keywords)
{
	(void)self, (void)arguments;
	return report(GT_POOL_FREED, keywords);
}

/* Takes the reference to `value`. */
static bool set_attribute(void *object, const char *name, void *value)
{
	bool is_set = value && PyObject_SetAttrString(object, name, value) == 0;

	Py_DecRef(value);
	return is_set;
}

/* False while the module is not ready. */
static bool add_hook(void)
{
	/* PyMethodDefs. */
	static const struct {
		const char *name;
		void *(*function)(void *, void *, void *);
		int flags;
		const char *help;
	} methods[] = {{"malloc_postprocess", after_malloc, METH_VARARGS_AND_KEYWORDS, NULL},
		       {"free_preprocess", before_free, METH_VARARGS_AND_KEYWORDS, NULL}};
	void *module = PyDict_GetItemString(PyImport_GetModuleDict(), "cupy.cuda.memory_hook");
	void *hook = module ? PyObject_CallMethod(module, "MemoryHook", NULL) : NULL;
	bool is_made = hook && set_attribute(hook, "name", PyUnicode_FromString("gputape"));

	for (size_t i = 0; is_made && i < GT_COUNT_OF(methods); i++)
		is_made = set_attribute(hook, methods[i].name,
					PyCFunction_NewEx(&methods[i], NULL, NULL));
	if (is_made)
		Py_DecRef(PyObject_CallMethod(hook, "__enter__", NULL));
	Py_DecRef(hook);
	PyErr_Clear();
	return is_made;
}

void gt_cupy_watch(const char *entry_point)
{
	static bool is_awaited;

	if (is_awaited) {
		is_awaited = !add_hook();
	} else if (!strcmp(entry_point, "PyInit_memory_hook")) {
		is_awaited = true;
#define FIND(result, name, ...) is_awaited &= ((name) = gt_dlsym_real(RTLD_DEFAULT, #name)) != NULL;
		PYTHON_FUNCTIONS(FIND)
	}
}
