#include "backends/doctor/probe.h"

#include "backends/opencl/replay/library.h"
#include "replay/backend.h"

#define MOST_PLATFORMS 16
#define MOST_DEVICES 256

static const char *kernel_text = "kernel void " GT_PROBE_KERNEL "(global uint *data)\n"
				 "{\n"
				 "	uint i = get_global_id(0);\n"
				 "	data[i] = 3 * data[i] + i;\n"
				 "}\n";

static cl_device_id devices[MOST_DEVICES];

static int list(struct gt_buffer *names, struct gt_error *err)
{
	cl_platform_id platforms[MOST_PLATFORMS];
	cl_uint platform_count = 0, count = 0;

	GT_TRY(gt_cl_load(err));
	gt_cl.GetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count);
	for (cl_uint i = 0; i < GT_MIN(platform_count, MOST_PLATFORMS); i++) {
		cl_uint found = 0;

		if (gt_cl.GetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MOST_DEVICES - count,
				       devices + count, &found) == CL_SUCCESS)
			count += GT_MIN(found, MOST_DEVICES - count);
	}
	for (cl_uint i = 0; i < count; i++) {
		char name[1024] = "";

		gt_cl.GetDeviceInfo(devices[i], CL_DEVICE_NAME, sizeof(name) - 1, name, NULL);
		gt_buffer_printf(names, "%s\n", name);
	}
	return count ? 0
		     : gt_fail(err, "the OpenCL loader finds no device; a driver registers itself "
				    "in /etc/OpenCL/vendors");
}

static int run(int device, uint32_t data[GT_PROBE_ITEMS], struct gt_error *err)
{
	cl_int status;
	cl_context context = gt_cl.CreateContext(NULL, 1, &devices[device], NULL, NULL, &status);

	GT_TRY(gt_cl_check(status, "create a context", err));
	cl_command_queue queue = gt_cl.CreateCommandQueue(context, devices[device], 0, &status);

	GT_TRY(gt_cl_check(status, "create a queue", err));
	cl_program program = gt_cl.CreateProgramWithSource(context, 1, &kernel_text, NULL, &status);

	GT_TRY(gt_cl_check(status ? status : gt_cl.BuildProgram(program, 0, NULL, "", NULL, NULL),
			   "build a small kernel", err));
	cl_kernel kernel = gt_cl.CreateKernel(program, GT_PROBE_KERNEL, &status);

	GT_TRY(gt_cl_check(status, "create the kernel", err));
	cl_mem memory =
		gt_cl.CreateBuffer(context, CL_MEM_COPY_HOST_PTR, GT_PROBE_BYTES, data, &status);

	GT_TRY(gt_cl_check(status ? status : gt_cl.SetKernelArg(kernel, 0, sizeof(cl_mem), &memory),
			   "give the kernel a buffer", err));
	status = gt_cl.EnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){GT_PROBE_ITEMS}, NULL,
					    0, NULL, NULL);
	GT_TRY(gt_cl_check(status, "launch the kernel", err));
	status = gt_cl.EnqueueReadBuffer(queue, memory, CL_TRUE, 0, GT_PROBE_BYTES, data, 0, NULL,
					 NULL);
	gt_cl.ReleaseMemObject(memory);
	gt_cl.ReleaseKernel(kernel);
	gt_cl.ReleaseProgram(program);
	gt_cl.ReleaseCommandQueue(queue);
	gt_cl.ReleaseContext(context);
	return gt_cl_check(status, "read the result", err);
}

const struct gt_probe gt_opencl_probe = {false, list, run};
