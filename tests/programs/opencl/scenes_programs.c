#include "scenes.h"

#include <unistd.h>

SCENE(arguments)
{
	const cl_ulong2 salt = {{1, 2}};
	cl_kernel kernels[8];
	char name[32] = "";
	size_t found = 0;

	open_program();
	cl_mem buffer = buffer_of(1), extra = buffer_of(2);

	CHECK(clCreateKernelsInProgram(program, 8, kernels, NULL));
	CHECK(clReleaseProgram(program));
	while (strcmp(name, "reverse") != 0)
		CHECK(clGetKernelInfo(kernels[found++], CL_KERNEL_FUNCTION_NAME, 32, name, NULL));
	cl_kernel kernel = kernels[found - 1];

	CHECK(clSetKernelArg(kernel, 0, sizeof(buffer), &buffer));
	CHECK(clSetKernelArg(kernel, 1, 8, NULL));
	CHECK(clSetKernelArg(kernel, 2, sizeof(cl_mem), NULL));
	CHECK(clSetKernelArg(kernel, 3, sizeof(salt), &salt));
	launch(queue, kernel, NULL, NULL);
	CHECK(clSetKernelArg(kernel, 2, sizeof(extra), &extra));
	CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, (size_t[]){0, 3}, (size_t[]){32, 8},
				     (size_t[]){GROUP, 1}, 0, NULL, NULL));
	see_buffer(queue, buffer);
}

SCENE(cloned_kernel)
{
	open_program();
	cl_kernel kernel = new_kernel(program, "stir");
	cl_mem buffer = buffer_of(1);

	CHECK(clSetKernelArg(kernel, 0, sizeof(buffer), &buffer));
	CHECK(clSetKernelArg(kernel, 1, sizeof(cl_uint), &(cl_uint){5}));
	cl_kernel clone = clCloneKernel(kernel, NULL);

	CHECK(clSetKernelArg(kernel, 1, sizeof(cl_uint), &(cl_uint){6}));
	launch(queue, kernel, NULL, NULL);
	CHECK(clReleaseKernel(kernel));
	launch(queue, clone, NULL, NULL);
	see_buffer(queue, buffer);
}

SCENE(sub_device)
{
	cl_device_id part;

	find_devices();
	if (clCreateSubDevices(
		    device,
		    (cl_device_partition_property[]){CL_DEVICE_PARTITION_BY_COUNTS, 1,
						     CL_DEVICE_PARTITION_BY_COUNTS_LIST_END, 0},
		    1, &part, NULL))
		skip("the device cannot be divided");
	REQUIRE((context = clCreateContext(NULL, 1, &part, NULL, NULL, NULL)));
	queue = new_queue(part, 0);
	program = build(source, NULL);
	cl_mem buffer = buffer_of(1);

	stir(queue, buffer, 1, NULL, NULL);
	see_buffer(queue, buffer);
}

SCENE(task)
{
	open_program();
	cl_kernel kernel = new_kernel(program, "stir");
	cl_mem buffer = buffer_of(1);

	CHECK(clSetKernelArg(kernel, 0, sizeof(buffer), &buffer));
	CHECK(clSetKernelArg(kernel, 1, sizeof(cl_uint), &(cl_uint){5}));
	CHECK(clEnqueueTask(queue, kernel, 0, NULL, NULL));
	CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){COUNT}, NULL, 0, NULL,
				     NULL));
	see_buffer(queue, buffer);
}

static void stir_and_see(void)
{
	cl_mem buffer = buffer_of(1);

	stir(queue, buffer, 1, NULL, NULL);
	see_buffer(queue, buffer);
}

#define STIR_WITH(addend)                                                                          \
	"kernel void stir(global uint *data, uint salt) { data[get_global_id(0)] += " addend "; "  \
	"}\n"

SCENE(rebuilt)
{
	open_device();
	program = build(STIR_WITH("ADDEND"), "-DADDEND=1");
	stir_and_see();
	cl_int status;

	/* A command keeps its kernel, which forbids a build. PoCL lets the next command run before
	 * it releases that kernel, so no wait shows when it has. */
	while ((status = clBuildProgram(program, 1, &device, "-DADDEND=2", NULL, NULL)) ==
	       CL_INVALID_OPERATION)
		usleep(1000);
	CHECK(status);
	stir_and_see();
}

static void ignore_build(cl_program built, void *data)
{
	(void)built;
	(void)data;
}

/* A program that has a kernel cannot be built again. */
SCENE(refused_build)
{
	open_device();
	program = build(STIR_WITH("ADDEND"), "-DADDEND=1");
	cl_kernel kernel = new_kernel(program, "stir");

	REQUIRE(clBuildProgram(program, 0, NULL, "-DADDEND=2", ignore_build, NULL));
	stir_and_see();
	CHECK(clReleaseKernel(kernel));
}

SCENE(binary)
{
	size_t size;

	open_device();
	cl_program built = build(STIR_WITH("ADDEND"), "-DADDEND=1");

	CHECK(clGetProgramInfo(built, CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, NULL));
	const unsigned char *bytes = malloc(size);

	CHECK(clGetProgramInfo(built, CL_PROGRAM_BINARIES, sizeof(bytes), &bytes, NULL));
	program = clCreateProgramWithBinary(context, 1, &device, &size, &bytes, NULL, NULL);
	free((void *)bytes);
	CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
	stir_and_see();
}

/* The header is gone by the time of a replay. */
SCENE(included_file)
{
	FILE *header = fopen("addend.h", "w");

	fputs("#define ADDEND 41\n", header);
	fclose(header);
	open_device();
	program = build("  # include \"addend.h\"\n" STIR_WITH("ADDEND"), "-I .");
	stir_and_see();
	remove("addend.h");
}

static cl_program compile(const char *text, const char *options, const char *header_text)
{
	cl_program unit = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
	cl_program header = clCreateProgramWithSource(context, 1, &header_text, NULL, NULL);

	CHECK(clCompileProgram(unit, 0, NULL, options, 1, &header, &(const char *){"twice.h"}, NULL,
			       NULL));
	CHECK(clReleaseProgram(header));
	return unit;
}

SCENE(linked)
{
	const char *header = "uint twice(uint x);\n";

	open_device();
	cl_program helper =
		compile("uint twice(uint x) { return FACTOR * x; }", "-DFACTOR=2", header);
	cl_program parts[] = {
		compile("#include \"twice.h\"\n" STIR_WITH("twice(salt)"), NULL, header),
		clLinkProgram(context, 0, NULL, "-create-library", 1, &helper, NULL, NULL, NULL),
	};

	REQUIRE((program = clLinkProgram(context, 0, NULL, NULL, 2, parts, NULL, NULL, NULL)));
	CHECK(clReleaseProgram(parts[0]));
	stir_and_see();
}
