#include "backends/cuda/trace/cupti_library.h"

#include "backends/cuda/trace/trace.h"
#include "runtime/settings.h"
#include "runtime/symbols.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>

static void *search(void)
{
	void *library = gt_library_loaded("libcupti"), *runtime = gt_library_loaded("libcudart.so");
	char folder[PATH_MAX];
	int driver = 0;

	if (library)
		return library;
	GT_CUDA(cuDriverGetVersion)(&driver);
	bool has_folder = runtime && dlinfo(runtime, RTLD_DI_ORIGIN, folder) == 0;

	return gt_cupti_search(gt_settings()->cupti, driver, has_folder ? folder : NULL);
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
YIELD_ON(cuptiActivityEnableAndDump);
YIELD_ON(cuptiActivityEnableContext);
YIELD_ON(cuptiFinalize);
