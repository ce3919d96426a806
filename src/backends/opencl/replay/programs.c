/* Builds recorded code. Each function that makes a program returns NULL on failure. */
#include "backends/opencl/replay/state.h"

#include <stdlib.h>

#define SPIRV_MAGIC "\x03\x02\x23\x07"

struct program_build {
	const struct gt_cl_device *device;
	struct gt_error *err;
	bool declares; /* The types of its kernels' parameters will be asked for. */
};

static void release(cl_program program)
{
	if (program)
		gt_cl.ReleaseProgram(program);
}

/* Passes a program on, or releases it and tells the compiler's first complaint. */
static cl_program checked(const struct program_build *build, cl_program program, cl_int result,
			  const char *what)
{
	size_t size = 0;

	if (gt_cl_check(result, what, build->err) == 0)
		return program;
	if (program)
		gt_cl.GetProgramBuildInfo(program, build->device->id, CL_PROGRAM_BUILD_LOG, 0, NULL,
					  &size);
	char *log = calloc(1, size + 1);

	if (log && size &&
	    gt_cl.GetProgramBuildInfo(program, build->device->id, CL_PROGRAM_BUILD_LOG, size, log,
				      NULL) == CL_SUCCESS) {
		const char *line = strcasestr(log, "error");

		while (line && line > log && line[-1] != '\n')
			line--;
		line = line ? line : log + strspn(log, " \r\n");
		if (*line)
			gt_error_set(build->err, "%s: %.*s", build->err->message,
				     (int)strcspn(line, "\r\n"), line);
	}
	free(log);
	release(program);
	return NULL;
}

static cl_program from_source(const struct program_build *build, const char *text)
{
	cl_int result;
	cl_program program =
		gt_cl.CreateProgramWithSource(build->device->context, 1, &text, NULL, &result);

	return checked(build, program, result, "take the source");
}

static cl_program from_il(const struct program_build *build, const void *bytes, size_t size)
{
	__typeof__(clCreateProgramWithIL) *create = gt_cl.CreateProgramWithIL;
	cl_int result = CL_INVALID_OPERATION;

	if (build->device->version < 21)
		*(void **)&create = gt_cl.GetExtensionFunctionAddressForPlatform(
			build->device->platform, "clCreateProgramWithILKHR");
	cl_program program = create ? create(build->device->context, bytes, size, &result) : NULL;

	return checked(build, program, result, "take the intermediate code");
}

static cl_program from_binary(const struct program_build *build, const void *bytes, size_t size)
{
	const unsigned char *binary = bytes;
	char name[256] = "";
	cl_int result;
	cl_program program = gt_cl.CreateProgramWithBinary(
		build->device->context, 1, &build->device->id, &size, &binary, NULL, &result);

	if ((program = checked(build, program, result, "take the binary")))
		return program;
	gt_cl.GetDeviceInfo(build->device->id, CL_DEVICE_NAME, sizeof(name) - 1, name, NULL);
	gt_error_set(build->err, "%s; it was not built for %s and its driver", build->err->message,
		     name);
	return NULL;
}

/* A user's file, whose format only its content tells. */
static cl_program from_file(const struct program_build *build, const char *bytes, size_t size)
{
	if (size >= 4 && memcmp(bytes, SPIRV_MAGIC, 4) == 0)
		return from_il(build, bytes, size);
	/* One vendor's binaries are text, with these directives at the start of lines. */
	if (strlen(bytes) < size || (strstr(bytes, "\n.version ") && strstr(bytes, "\n.target ")))
		return from_binary(build, bytes, size);
	return from_source(build, bytes);
}

struct linking {
	GT_ARRAY(cl_program) units, headers;
	GT_ARRAY(const char *) header_names;
	const char *options;
};

static void forget_headers(struct linking *linking)
{
	while (linking->headers.count)
		release(linking->headers.items[--linking->headers.count]);
	linking->header_names.count = 0;
	linking->options = NULL;
}

static cl_program compile(const struct program_build *build, struct linking *linking,
			  cl_program unit)
{
	cl_uint count = GT_MIN(linking->headers.count, linking->header_names.count);

	if (!unit)
		return NULL;
	cl_int result =
		gt_cl.CompileProgram(unit, 1, &build->device->id, linking->options, count,
				     count ? linking->headers.items : NULL,
				     count ? linking->header_names.items : NULL, NULL, NULL);

	return checked(build, unit, result, "compile the code");
}

static int add_part(const struct program_build *build, struct linking *linking,
		    const struct gt_argument *part)
{
	const char *bytes = (const char *)part->words, **name;
	bool is_text = part->key <= GT_CL_PART_SOURCE;

	if (part->key > GT_CL_PART_OBJECT || !part->size || (is_text && bytes[part->size - 1]))
		return gt_fail(build->err, "a part of the linked program is malformed");
	if (part->key == GT_CL_PART_OPTIONS) {
		linking->options = bytes;
		return 0;
	}
	if (part->key == GT_CL_PART_HEADER_NAME) {
		if (!(name = gt_array_push(&linking->header_names)))
			return gt_fail_memory(build->err);
		*name = bytes;
		return 0;
	}
	cl_program *slot = part->key == GT_CL_PART_HEADER ? gt_array_push(&linking->headers)
							  : gt_array_push(&linking->units);

	if (!slot)
		return gt_fail_memory(build->err);
	if (part->key == GT_CL_PART_HEADER)
		return (*slot = from_source(build, bytes)) ? 0 : -1;
	if (part->key == GT_CL_PART_OBJECT)
		*slot = from_binary(build, bytes, part->size);
	else
		*slot = compile(build, linking,
				is_text ? from_source(build, bytes)
					: from_il(build, bytes, part->size));
	forget_headers(linking);
	return *slot ? 0 : -1;
}

static cl_program link_parts(const struct program_build *build, struct gt_text parts,
			     const char *options)
{
	struct linking linking = {0};
	cl_program program = NULL;
	int status = 0;
	cl_int result;

	for (const struct gt_argument *part = NULL;
	     status == 0 && (part = gt_argument_next(parts, part));)
		status = add_part(build, &linking, part);
	if (status == 0) {
		program = gt_cl.LinkProgram(build->device->context, 1, &build->device->id, options,
					    linking.units.count, linking.units.items, NULL, NULL,
					    &result);
		program = checked(build, program, result, "link the code");
	}
	forget_headers(&linking);
	for (size_t i = 0; i < linking.units.count; i++)
		release(linking.units.items[i]);
	free(linking.units.items);
	free(linking.headers.items);
	free(linking.header_names.items);
	return program;
}

static cl_program make(const struct program_build *build, const struct gt_op *op, const char *bytes)
{
	const char *format = op->code_image.format, *options = op->code_image.options;
	size_t size = op->code_image.size;
	cl_program program = NULL;
	cl_int result;

	if (!strcmp(format, GT_CL_CODE_LINKED))
		return link_parts(build, (struct gt_text){bytes, size}, options);
	if (!strcmp(format, GT_CL_CODE_BUILT_IN)) {
		program = gt_cl.CreateProgramWithBuiltInKernels(build->device->context, 1,
								&build->device->id, bytes, &result);
		return checked(build, program, result, "find the built-in kernels");
	}
	if (!*format)
		program = from_file(build, bytes, size);
	else if (!strcmp(format, GT_CL_CODE_SOURCE))
		program = from_source(build, bytes);
	else if (!strcmp(format, GT_CL_CODE_BINARY))
		program = from_binary(build, bytes, size);
	else if (!strcmp(format, GT_CL_CODE_IL))
		program = from_il(build, bytes, size);
	else
		gt_error_set(build->err, "code in the format '%s' needs a newer gputape", format);
	if (!program)
		return NULL;
	struct gt_buffer all = {0};

	gt_buffer_printf(&all, "%s%s", options, build->declares ? " -cl-kernel-arg-info" : "");
	result = gt_cl.BuildProgram(program, 1, &build->device->id, gt_buffer_string(&all), NULL,
				    NULL);
	gt_buffer_finish(&all);
	return checked(build, program, result, "build the code");
}

int gt_cl_load_code(void *state, const struct gt_op *op, const void *bytes, struct gt_error *err)
{
	struct gt_cl_replay *replay = state;
	struct program_build build = {&replay->devices[op->code_image.device], err,
				      replay->needs->types};
	cl_program program = make(&build, op, bytes);

	if (!program)
		return -1;
	/* Only OpenCL C 2.0 and later has variables outside kernels, and source must ask for it. */
	bool is_stateless = !strcmp(op->code_image.format, GT_CL_CODE_SOURCE) &&
			    !strstr(op->code_image.options, "-cl-std=");

	if (gt_map_set(&replay->stateless, op->code_image.id, 0, is_stateless) &&
	    gt_map_set(&replay->programs, op->code_image.id, 0, (uint64_t)program))
		return 0;
	release(program);
	return gt_fail_memory(err);
}

bool gt_cl_has_no_hidden_state(void *state, uint64_t code)
{
	return gt_map_get(&((struct gt_cl_replay *)state)->stateless, code, 0);
}

void gt_cl_destroy_code(struct gt_cl_replay *replay, uint64_t id)
{
	const struct gt_map *kernels = &replay->kernels;

	/* A removal may move a later entry into the freed place. */
	for (size_t i = 0; i < kernels->capacity; i++)
		while (kernels->entries[i].used &&
		       ((const struct gt_cl_kernel *)kernels->entries[i].value)->code == id)
			gt_cl_destroy_kernel(replay, kernels->entries[i].key[0]);
	release(GT_CL_FIND(replay->programs, id));
	gt_map_remove(&replay->programs, id, 0);
	gt_map_remove(&replay->stateless, id, 0);
	gt_cl_forget_source(replay, id);
}
