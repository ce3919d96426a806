#include "backends/opencl/replay/library.h"

#include <dlfcn.h>

#define LOADER "libOpenCL.so.1"

struct gt_cl_library gt_cl;

int gt_cl_load(struct gt_error *err)
{
	void *loader = dlopen(LOADER, RTLD_NOW | RTLD_GLOBAL);

	if (!loader)
		return gt_fail(err, "%s", dlerror());
		/* Not from the loader's handle, so that a tracer's interposers are found first. */
#define LOOK_UP(name)                                                                              \
	if (!(*(void **)&gt_cl.name = dlsym(RTLD_DEFAULT, "cl" #name)))                            \
		return gt_fail(err,                                                                \
			       LOADER " has no cl" #name "; install one for OpenCL 2.1 or later");
	GT_CL_REPLAY_FUNCTIONS(LOOK_UP)
#undef LOOK_UP
	return 0;
}

/* clang-format off */
#define STATUSES(S) \
	S(DEVICE_NOT_AVAILABLE) S(COMPILER_NOT_AVAILABLE) S(MEM_OBJECT_ALLOCATION_FAILURE) \
	S(OUT_OF_RESOURCES) S(OUT_OF_HOST_MEMORY) S(MEM_COPY_OVERLAP) S(IMAGE_FORMAT_MISMATCH) \
	S(IMAGE_FORMAT_NOT_SUPPORTED) S(BUILD_PROGRAM_FAILURE) S(MISALIGNED_SUB_BUFFER_OFFSET) \
	S(EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) S(COMPILE_PROGRAM_FAILURE) \
	S(LINK_PROGRAM_FAILURE) S(INVALID_VALUE) S(INVALID_CONTEXT) S(INVALID_COMMAND_QUEUE) \
	S(INVALID_MEM_OBJECT) S(INVALID_IMAGE_SIZE) S(INVALID_SAMPLER) S(INVALID_BINARY) \
	S(INVALID_BUILD_OPTIONS) S(INVALID_PROGRAM_EXECUTABLE) S(INVALID_KERNEL_NAME) \
	S(INVALID_ARG_INDEX) S(INVALID_ARG_VALUE) S(INVALID_ARG_SIZE) S(INVALID_KERNEL_ARGS) \
	S(INVALID_WORK_DIMENSION) S(INVALID_WORK_GROUP_SIZE) S(INVALID_WORK_ITEM_SIZE) \
	S(INVALID_OPERATION) S(INVALID_BUFFER_SIZE) S(INVALID_GLOBAL_WORK_SIZE) \
	S(INVALID_IMAGE_DESCRIPTOR)
/* clang-format on */

int gt_cl_check(cl_int status, const char *what, struct gt_error *err)
{
	switch (status) {
	case CL_SUCCESS:
		return 0;
#define NAME(name)                                                                                 \
	case CL_##name:                                                                            \
		return gt_fail(err, "cannot %s: CL_" #name, what);
		STATUSES(NAME)
#undef NAME
	default:
		return gt_fail(err, "cannot %s: OpenCL status %d", what, status);
	}
}
