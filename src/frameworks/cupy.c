/* CuPy's pool tells a thread's memory hooks of the blocks that this thread takes and gives back.
 * Only the thread that imports CuPy gets ours, so the blocks are no account of the pool's memory,
 * and go to recordings alone. Only Python's stable interface is used, with the GIL. */
#include "frameworks/cupy.h"

#include "frameworks/python_api.h"
#include "runtime/tensors.h"
#include "tape/operation.h"

#include <dlfcn.h>

static struct gt_python_api python;

static uint64_t number_of(void *keywords, const char *name)
{
	void *value = keywords ? python.PyDict_GetItemString(keywords, name) : NULL;

	return value ? python.PyLong_AsUnsignedLongLongMask(value) : 0;
}

static void *report(enum gt_pool_change change, void *keywords)
{
	struct gt_pool_block block = {number_of(keywords, "mem_ptr"),
				      number_of(keywords, "mem_size"), number_of(keywords, "size"),
				      .flags = GT_TENSOR_OF_ONE_THREAD};

	python.PyErr_Clear();
	if (block.address && block.size && block.used <= block.size)
		gt_pool_changed(GT_POOL_CUPY, change, &block);
	return python.Py_BuildValue("");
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
	bool is_set = value && python.PyObject_SetAttrString(object, name, value) == 0;

	python.Py_DecRef(value);
	return is_set;
}

/* False while the module is not ready. */
static bool add_hook(void)
{
	static const struct gt_python_method methods[] = {
		{"malloc_postprocess", after_malloc, GT_PY_VARARGS_AND_KEYWORDS, NULL},
		{"free_preprocess", before_free, GT_PY_VARARGS_AND_KEYWORDS, NULL}};
	void *module = python.PyDict_GetItemString(python.PyImport_GetModuleDict(),
						   "cupy.cuda.memory_hook");
	void *hook = module ? python.PyObject_CallMethod(module, "MemoryHook", NULL) : NULL;
	bool is_made = hook && set_attribute(hook, "name", python.PyUnicode_FromString("gputape"));

	for (size_t i = 0; is_made && i < GT_COUNT_OF(methods); i++)
		is_made = set_attribute(hook, methods[i].name,
					python.PyCFunction_NewEx(&methods[i], NULL, NULL));
	if (is_made)
		python.Py_DecRef(python.PyObject_CallMethod(hook, "__enter__", NULL));
	python.Py_DecRef(hook);
	python.PyErr_Clear();
	return is_made;
}

void gt_cupy_watch(const char *entry_point)
{
	static bool is_awaited;

	if (is_awaited)
		is_awaited = !add_hook();
	else if (!strcmp(entry_point, "PyInit_memory_hook"))
		is_awaited = gt_python_api_find(&python, RTLD_DEFAULT);
}
