#include "backends/doctor/probe.h"

#include "backends/hip/replay/library.h"

#include <dlfcn.h>
#include <stdio.h>

static const char kernel_text[] =
	"extern \"C\" __global__ void " GT_PROBE_KERNEL "(unsigned *data)\n"
	"{\n"
	"	unsigned i = blockIdx.x * blockDim.x + threadIdx.x;\n"
	"	data[i] = 3 * data[i] + i;\n"
	"}\n";

static int list(struct gt_buffer *names, struct gt_error *err)
{
	static struct gt_hip_properties properties;
	int count = 0;

	GT_TRY(gt_hip_load(err));
	if (gt_hip.hipGetDeviceCount(&count) != hipSuccess || count <= 0)
		return gt_fail(err, "HIP finds no AMD GPU; if there is one, check that you may "
				    "open /dev/kfd and /dev/dri/renderD*");
	for (int device = 0; device < count; device++) {
		GT_TRY(GT_HIP_CALL(get_properties, &properties, device));
		gt_buffer_printf(names, "%s (%s)\n", properties.name, properties.target);
	}
	return 0;
}

/* For the current device. hiprtc is part of HIP's own library before 5.3. */
static int compile(struct gt_buffer *code, struct gt_error *err)
{
	void *library = gt_hip_open("libhiprtc"), *program;
	int (*create)(void **, const char *, const char *, int, const char **, const char **);
	int (*build)(void *, int, const char **);
	int (*get_size)(void *, size_t *), (*get_text)(void *, char *);
	size_t size = 0;

	if (!library)
		library = gt_hip_open("libamdhip64");
	create = dlsym(library, "hiprtcCreateProgram");
	build = dlsym(library, "hiprtcCompileProgram");
	if (!create || !build || create(&program, kernel_text, "doctor.hip", 0, NULL, NULL))
		return gt_fail(err, "hiprtc cannot be started; install ROCm's libhiprtc");
	bool failed = build(program, 0, NULL);

	get_size = dlsym(library, failed ? "hiprtcGetProgramLogSize" : "hiprtcGetCodeSize");
	get_text = dlsym(library, failed ? "hiprtcGetProgramLog" : "hiprtcGetCode");
	if (get_size && get_text && !get_size(program, &size) && gt_buffer_reserve(code, size) &&
	    !get_text(program, code->data))
		code->size = size;
	if (failed || !code->size)
		return gt_fail(err, "hiprtc cannot compile a small kernel: %.800s",
			       gt_buffer_string(code));
	return 0;
}

static int run(int device, uint32_t data[GT_PROBE_ITEMS], struct gt_error *err)
{
	static struct gt_buffer code; /* HIP goes on reading it. */
	hipModule_t module;
	hipFunction_t kernel;
	void *memory;

	GT_TRY(GT_HIP_CALL(hipSetDevice, device));
	GT_TRY(compile(&code, err));
	GT_TRY(GT_HIP_CALL(hipModuleLoadData, &module, code.data));
	GT_TRY(GT_HIP_CALL(hipModuleGetFunction, &kernel, module, GT_PROBE_KERNEL));
	GT_TRY(GT_HIP_CALL(hipMalloc, &memory, GT_PROBE_BYTES));
	GT_TRY(GT_HIP_CALL(hipMemcpyAsync, memory, data, GT_PROBE_BYTES, hipMemcpyHostToDevice,
			   NULL));
	GT_TRY(GT_HIP_CALL(hipModuleLaunchKernel, kernel, GT_PROBE_ITEMS / GT_PROBE_BLOCK, 1, 1,
			   GT_PROBE_BLOCK, 1, 1, 0, NULL, (void *[]){&memory}, NULL));
	GT_TRY(GT_HIP_CALL(hipMemcpyAsync, data, memory, GT_PROBE_BYTES, hipMemcpyDeviceToHost,
			   NULL));
	return GT_HIP_CALL(hipStreamSynchronize, NULL);
}

const struct gt_probe gt_hip_probe = {true, list, run};
