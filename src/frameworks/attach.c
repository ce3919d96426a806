/* Notices a framework or an interpreter once the program has loaded it. Both are looked for when
 * the runtime starts and when a thread begins to be traced. Python imports PyTorch in between, and
 * says so by looking up an extension's entry point. */
#include "base/text.h"
#include "frameworks/cupy.h"
#include "frameworks/python_gc.h"
#include "frameworks/python_samples.h"
#include "frameworks/torch.h"
#include "host/stacks/python.h"
#include "runtime/operators.h"
#include "runtime/settings.h"
#include "runtime/symbols.h"

#include <dlfcn.h>

static atomic_bool is_in_python;

bool gt_operators_in_python(void)
{
	return atomic_load_explicit(&is_in_python, memory_order_relaxed);
}

/* The loader starts a preloaded library after the others that the program is linked with. */
__attribute__((constructor)) static void attach_at_start(void)
{
	if (!gt_operators_wanted())
		return;
	is_in_python = gt_dlsym_real(RTLD_DEFAULT, "Py_GetVersion");
	gt_torch_attach();
}

void gt_frameworks_before_lookup(const char *name)
{
	if (!gt_starts_with(name, "PyInit_") || !gt_operators_wanted())
		return;
	is_in_python = true;
	if (!strcmp(name, "PyInit__C"))
		gt_torch_attach();
	if (gt_settings()->record)
		gt_cupy_watch(name);
}

void gt_frameworks_add_thread(void)
{
	if (!gt_operators_wanted() || gt_in_signal_handler())
		return;
	gt_torch_attach();
	if (!is_in_python || !gt_python_find())
		return;
	gt_python_samples_add_thread();
	gt_python_gc_watch();
}
