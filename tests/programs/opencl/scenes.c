#include "scenes.h"

#include <inttypes.h>

const char source[] =
	"kernel void stir(global uint *data, uint salt) {\n"
	"    size_t i = get_global_id(0);\n"
	"    data[i] = data[i] * 3 + salt + i;\n"
	"}\n"
	"kernel void reverse(global uint *data, local uint *room, global uint *extra, ulong2 salt) "
	"{\n"
	"    size_t i = get_global_id(0) + 32 * get_global_id(1), own = get_local_id(0);\n"
	"    if (own < 2) room[own] = data[i];\n"
	"    barrier(CLK_LOCAL_MEM_FENCE);\n"
	"    data[i] += room[1 - own % 2] + (extra ? extra[i] : salt.y);\n"
	"}\n"
	"kernel void follow(global uint *data, global ulong *table) {\n"
	"    size_t i = get_global_id(0);\n"
	"    data[i] += ((global uint *)table[0])[i]++;\n"
	"}\n"
	"kernel void sample(global uint *data, read_only image2d_t from, sampler_t how,\n"
	"                   write_only image2d_t to) {\n"
	"    int i = get_global_id(0);\n"
	"    uint4 pixel = read_imageui(from, how, (int2)(i % 32 + 3, i / 32));\n"
	"    data[i] = pixel.x + pixel.w;\n"
	"    write_imageui(to, (int2)(i % 32, i / 32), pixel.wzyx);\n"
	"}\n"
	"kernel void unpack(global uint *data, read_only image1d_buffer_t from) {\n"
	"    data[get_global_id(0)] = read_imageui(from, (int)get_global_id(0)).y;\n"
	"}\n";

const char *argument = "";
cl_platform_id platform;
cl_device_id device, devices[2];
cl_context context;
cl_command_queue queue;
cl_program program;

static uint64_t digest = 14695981039346656037u;

void require(bool holds, const char *text, const char *file, int line)
{
	if (holds)
		return;
	fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
	exit(70);
}

void skip(const char *reason)
{
	puts(reason);
	exit(77);
}

void find_devices(void)
{
	const char *wanted = getenv("SCENES_PLATFORM");
	cl_platform_id all[16];
	cl_uint count;
	char name[256];

	CHECK(clGetPlatformIDs(16, all, &count));
	for (cl_uint i = 0; i < count && !platform; i++) {
		CHECK(clGetPlatformInfo(all[i], CL_PLATFORM_NAME, sizeof(name), name, NULL));
		if (!wanted || strstr(name, wanted))
			platform = all[i];
	}
	if (!platform && wanted)
		skip("that OpenCL platform is not installed");
	REQUIRE(platform);
	CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, devices, NULL));
	device = devices[0];
}

cl_command_queue new_queue(cl_device_id on, cl_command_queue_properties properties)
{
	cl_command_queue made = clCreateCommandQueue(context, on, properties, NULL);

	REQUIRE(made);
	return made;
}

void open_device(void)
{
	find_devices();
	REQUIRE((context = clCreateContext(NULL, devices[1] ? 2 : 1, devices, NULL, NULL, NULL)));
	queue = new_queue(device, 0);
}

cl_program build(const char *text, const char *options)
{
	cl_program made = clCreateProgramWithSource(context, 1, &text, NULL, NULL);

	CHECK(clBuildProgram(made, 0, NULL, options, NULL, NULL));
	return made;
}

void open_program(void)
{
	open_device();
	program = build(source, NULL);
}

cl_kernel new_kernel(cl_program from, const char *name)
{
	cl_kernel kernel = clCreateKernel(from, name, NULL);

	REQUIRE(kernel);
	return kernel;
}

cl_uint *numbers(cl_uint seed)
{
	cl_uint *made = aligned_alloc(4096, BYTES);

	for (size_t i = 0; i < COUNT; i++)
		made[i] = seed = seed * 1664525 + 1013904223;
	return made;
}

cl_mem new_buffer(cl_mem_flags flags, void *content)
{
	cl_mem buffer = clCreateBuffer(context, flags, BYTES, content, NULL);

	REQUIRE(buffer);
	return buffer;
}

cl_mem buffer_of(cl_uint seed)
{
	cl_uint *content = numbers(seed);
	cl_mem buffer = new_buffer(CL_MEM_COPY_HOST_PTR, content);

	free(content);
	return buffer;
}

void launch(cl_command_queue on, cl_kernel kernel, cl_event after, cl_event *event)
{
	CHECK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &(size_t){COUNT}, &(size_t){GROUP},
				     after != NULL, after ? &after : NULL, event));
}

void stir(cl_command_queue on, cl_mem buffer, cl_uint salt, cl_event after, cl_event *event)
{
	cl_kernel kernel = new_kernel(program, "stir");

	CHECK(clSetKernelArg(kernel, 0, sizeof(buffer), &buffer));
	CHECK(clSetKernelArg(kernel, 1, sizeof(salt), &salt));
	launch(on, kernel, after, event);
	CHECK(clReleaseKernel(kernel));
}

void see(const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		digest = (digest ^ ((const uint8_t *)bytes)[i]) * 1099511628211u;
}

void see_buffer(cl_command_queue on, cl_mem buffer)
{
	cl_uint content[COUNT];

	CHECK(clEnqueueReadBuffer(on, buffer, CL_TRUE, 0, BYTES, content, 0, NULL, NULL));
	see(content, BYTES);
}

extern const struct scene *const __start_scenes[], *const __stop_scenes[];

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (const struct scene *const *scene = __start_scenes; scene < __stop_scenes; scene++) {
		if (argc < 2 || strcmp((*scene)->name, argv[1]) != 0)
			continue;
		argument = argc > 2 ? argv[2] : "";
		(*scene)->play();
		printf("digest %016" PRIx64 "\n", digest);
		return 0;
	}
	fputs("usage: opencl_scenes NAME [ARGUMENT]\n", stderr);
	return 64;
}
