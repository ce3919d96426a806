#include "backends/cuda/trace/cupti_library.h"

#include "backends/cuda/trace/trace.h"
#include "runtime/settings.h"
#include "runtime/symbols.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

static void *open_in(const char *root, const char *folder, int major)
{
	char path[PATH_MAX + 64];

	if (!root)
		return NULL;
	snprintf(path, sizeof(path), "%s%slibcupti.so.%d", root, folder, major);
	void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);

	dlerror();
	return library;
}

/* Python's wheels put CUPTI beside the runtime library, or in a folder next to that one. */
static void *open_near_runtime(int major)
{
	void *runtime = gt_library_loaded("libcudart.so"), *library;
	char folder[PATH_MAX];

	if (!runtime || dlinfo(runtime, RTLD_DI_ORIGIN, folder) < 0)
		return NULL;
	library = open_in(folder, "/", major);
	return library ? library : open_in(folder, "/../../cuda_cupti/lib/", major);
}

static void *search(void)
{
	const char *roots[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda",
			       "/opt/cuda"};
	void *library = gt_library_loaded("libcupti");
	int driver = 0;

	if (!library && gt_setting("CUPTI"))
		return dlopen(gt_setting("CUPTI"), RTLD_LAZY | RTLD_LOCAL);
	GT_CUDA(cuDriverGetVersion)(&driver);
	/* A CUPTI that is newer than the driver does not work. */
	for (int major = GT_MIN(driver, CUDA_VERSION) / 1000; !library && major >= 12; major--) {
		library = open_near_runtime(major);
		if (!library)
			library = open_in("", "", major);
		for (size_t i = 0; !library && i < 2 * GT_COUNT_OF(roots); i++)
			library = open_in(roots[i / 2], i % 2 ? "/extras/CUPTI/lib64/" : "/lib64/",
					  major);
	}
	return library;
}

void *gt_cupti_library(void)
{
	static void *_Atomic library;

	if (!library)
		library = search();
	return library;
}

void *gt_cupti_symbol(const char *name)
{
	return gt_cupti_library() ? gt_dlsym_real(gt_cupti_library(), name) : NULL;
}

const char *gt_cupti_result_name(CUptiResult result)
{
	const char *name = "an unknown error";

	GT_CUPTI(cuptiGetResultString)(result, &name);
	return name;
}

/* CUPTI serves one client. A program that is about to become one, as torch.profiler does, calls one
 * of these first. None takes more than four words. */
static CUptiResult yield_and_call(const char *name, void *a, void *b, void *c, void *d)
{
	void *library = gt_library_loaded("libcupti");
	void *real = library ? gt_dlsym_real(library, name) : gt_dlsym_real(RTLD_NEXT, name);

	if (!real)
		return CUPTI_ERROR_NOT_INITIALIZED;
	gt_cuda_timing_yield(name);
	return ((CUptiResult(*)(void *, void *, void *, void *))real)(a, b, c, d);
}

#define YIELD_ON(function)                                                                         \
	GT_EXPORT CUptiResult yield_##function(void *a, void *b, void *c,                          \
					       void *d) __asm__(#function);                        \
	CUptiResult yield_##function(void *a, void *b, void *c, void *d)                           \
	{                                                                                          \
		return yield_and_call(#function, a, b, c, d);                                      \
	}                                                                                          \
	GT_SUBSTITUTE_AS(function, yield_##function)

YIELD_ON(cuptiSubscribe);
YIELD_ON(cuptiSubscribe_v2);
YIELD_ON(cuptiActivityRegisterCallbacks);
YIELD_ON(cuptiActivityRegisterTimestampCallback);
YIELD_ON(cuptiActivityEnable);
YIELD_ON(cuptiFinalize);
