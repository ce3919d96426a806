#include "backends/cuda/cupti_search.h"

#include "base/error.h"

#include <dlfcn.h>
#include <limits.h>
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

void *gt_cupti_search(const char *named, int driver, const char *runtime_folder)
{
	const char *roots[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda",
			       "/opt/cuda"};
	void *library = NULL;

	if (named && *named)
		return dlopen(named, RTLD_LAZY | RTLD_LOCAL);
	/* A CUPTI that is newer than the driver does not work. */
	for (int major = GT_MIN(driver, CUDA_VERSION) / 1000; !library && major >= 12; major--) {
		/* Python's wheels put it beside the runtime, or in a folder next to that one. */
		library = open_in(runtime_folder, "/", major);
		if (!library)
			library = open_in(runtime_folder, "/../../cuda_cupti/lib/", major);
		if (!library)
			library = open_in("", "", major);
		for (size_t i = 0; !library && i < 2 * GT_COUNT_OF(roots); i++)
			library = open_in(roots[i / 2], i % 2 ? "/extras/CUPTI/lib64/" : "/lib64/",
					  major);
	}
	return library;
}

const char *gt_cupti_result_name(CUptiResult result)
{
	const char *name = "an unknown error";

	GT_CUPTI(cuptiGetResultString)(result, &name);
	return name;
}
