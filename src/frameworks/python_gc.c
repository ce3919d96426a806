/* Adds a function to gc.callbacks. That needs the GIL, which must not be awaited here, so the
 * interpreter is asked to do it when its main thread next can. Only Python's stable interface is
 * used. One collection runs at a time, so `start` needs no lock. */
#include "frameworks/python_gc.h"

#include "frameworks/python_api.h"
#include "host/stacks/python.h"
#include "runtime/control/switch.h"
#include "runtime/process.h"
#include "stream/event.h"
#include "stream/operator.h"
#include "stream/stack.h"

/* A shorter collection gets no stack, which would cost too great a part of it. */
#define LONG_COLLECTION_NS 200000

static struct gt_python_api python;

static const struct gt_field fields[] = {{GT_GC_GENERATION, GT_ROLE_ARGUMENT, GT_FIELD_INT, NULL}};

static struct gt_lazy_layout layout = {.layout = {.name = "garbage collection",
						  .category = GT_CATEGORY_PYTHON_GC,
						  .kind = GT_EVENT_OTHER,
						  .flags = GT_EVENT_ASYNC,
						  .field_count = GT_COUNT_OF(fields),
						  .fields = fields,
						  .tail_role = GT_TAIL_TEXT,
						  .tail_name = GT_STACK_PYTHON_KEY}};

static int64_t start;

static void write_collection(long generation)
{
	struct gt_buffer stack = {0};
	int64_t end = gt_now();

	if (end - start >= LONG_COLLECTION_NS)
		gt_python_stack_describe(&stack);
	gt_channel_write(&gt_this_thread.calls, gt_head_of(&layout), start, end,
			 (uint64_t[]){(uint64_t)generation}, stack.data,
			 stack.size && !stack.failed ? stack.size - 1 : 0);
	gt_buffer_finish(&stack);
}

/* The arguments are the phase and a dictionary. A forked child that has no tape gets none for this.
 */
static void *note_phase(void *self, void *arguments)
{
	void *phase = python.PyTuple_GetItem(arguments, 0),
	     *facts = python.PyTuple_GetItem(arguments, 1);
	void *generation = facts ? python.PyDict_GetItemString(facts, "generation") : NULL;

	(void)self;
	if (generation) {
		bool is_start = !python.PyUnicode_CompareWithASCIIString(phase, "start");
		long number = python.PyLong_AsLong(generation);
		GT_DEFER_SIGNALS;
		bool is_traced = gt_threads_open && !gt_this_thread.unobserved &&
				 gt_thread_start(&gt_this_thread);

		if (is_traced && !is_start && start)
			write_collection(number);
		start = is_traced && is_start && gt_tracing_on() ? gt_now() : 0;
	}
	python.PyErr_Clear();
	return python.Py_BuildValue("");
}

static int add_callback(void *unused)
{
	static const struct gt_python_method definition = {"gputape", note_phase, GT_PY_VARARGS,
							   NULL};
	void *module = gt_python.is_initialised() ? python.PyImport_ImportModule("gc") : NULL;
	void *callbacks = module ? python.PyObject_GetAttrString(module, "callbacks") : NULL;
	void *callback = callbacks ? python.PyCFunction_NewEx(&definition, NULL, NULL) : NULL;

	(void)unused;
	if (callback)
		python.PyList_Append(callbacks, callback);
	python.Py_DecRef(callback);
	python.Py_DecRef(callbacks);
	python.Py_DecRef(module);
	python.PyErr_Clear();
	return 0;
}

void gt_python_gc_watch(void)
{
	static atomic_bool is_asked;

	if (!gt_python_thread() || atomic_exchange(&is_asked, true))
		return;
	if (!gt_python_api_find(&python, gt_python.scope) ||
	    python.Py_AddPendingCall(add_callback, NULL) < 0)
		gt_process_note(GT_NOTE_WARNING, "Python's garbage collections are not timed");
}
