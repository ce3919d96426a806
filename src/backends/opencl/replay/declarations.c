/* The types of a kernel's parameters. A driver gives a typedef's name. What that stands for is
 * looked up in the source, or where only the preprocessor can tell, asked of the compiler. */
#include "backends/opencl/replay/state.h"
#include "replay/source_types.h"

#include <stdlib.h>

#define NAME_LIMIT 64

struct known_source {
	cl_program program;
	char *text; /* NULL for a binary. */
	struct gt_source_types types;
};

static const char *const lengths[] = {"", "2", "3", "4", "8", "16"};

/* NULL where the program has none. */
static char *source_of(cl_program program)
{
	size_t size = 0;

	gt_cl.GetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, &size);
	char *source = size > 1 ? calloc(1, size + 1) : NULL;

	if (source)
		gt_cl.GetProgramInfo(program, CL_PROGRAM_SOURCE, size, source, NULL);
	return source;
}

/* The answer is the size of a kernel's work-group, so that nothing has to run. */
static void write_question(struct gt_buffer *out, const char *source, const char *name)
{
	gt_buffer_printf(out, "%s\nenum { gputape_answer = 1\n", source);
	for (size_t i = 1; i < GT_SOURCE_SCALARS; i++) {
		const char *scalar = gt_source_scalars[i];
		bool is_half = !strcmp(scalar, "half");

		for (size_t k = 0; k < GT_COUNT_OF(lengths); k++)
			gt_buffer_printf(
				out,
				"#if %s\n+ %zu * __builtin_types_compatible_p(%s, %s%s)\n#endif\n",
				is_half && k		    ? "defined(cl_khr_fp16)"
				: !strcmp(scalar, "double") ? "defined(cl_khr_fp64)"
							    : "1",
				i, name, scalar, lengths[k]);
	}
	gt_buffer_text(out,
		       "};\nkernel __attribute__((reqd_work_group_size(gputape_answer, 1, 1)))\n"
		       "void gputape_question(void) {}\n");
}

/* Gives "void" for a struct and for any failure. */
static size_t ask_compiler(void *asker, const char *name)
{
	const struct known_source *source = asker;
	cl_program own = source->program;
	struct gt_buffer question = {0}, options = {0};
	size_t size = 0, answer[3] = {0};
	cl_device_id device = NULL;
	cl_context context = NULL;

	gt_cl.GetProgramInfo(own, CL_PROGRAM_CONTEXT, sizeof(context), &context, NULL);
	gt_cl.GetProgramInfo(own, CL_PROGRAM_DEVICES, sizeof(device), &device, NULL);
	gt_cl.GetProgramBuildInfo(own, device, CL_PROGRAM_BUILD_OPTIONS, 0, NULL, &size);
	char *recorded = calloc(1, size + 1);

	if (recorded)
		gt_cl.GetProgramBuildInfo(own, device, CL_PROGRAM_BUILD_OPTIONS, size, recorded,
					  NULL);
	gt_buffer_printf(&options, "%s -w", recorded ? recorded : "");
	write_question(&question, source->text, name);
	const char *text = gt_buffer_string(&question);
	cl_program program = gt_cl.CreateProgramWithSource(context, 1, &text, NULL, NULL);
	cl_kernel kernel =
		program && gt_cl.BuildProgram(program, 1, &device, gt_buffer_string(&options), NULL,
					      NULL) == CL_SUCCESS
			? gt_cl.CreateKernel(program, "gputape_question", NULL)
			: NULL;

	if (kernel) {
		gt_cl.GetKernelWorkGroupInfo(kernel, device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
					     sizeof(answer), answer, NULL);
		gt_cl.ReleaseKernel(kernel);
	}
	if (program)
		gt_cl.ReleaseProgram(program);
	gt_buffer_finish(&question);
	gt_buffer_finish(&options);
	free(recorded);
	return answer[0] - 1 < GT_SOURCE_SCALARS ? answer[0] - 1 : 0;
}

/* NULL when out of memory. */
static struct known_source *find_source(struct gt_cl_replay *replay, uint64_t code)
{
	struct known_source *source = GT_CL_FIND(replay->sources, code);

	if (source)
		return source;
	source = calloc(1, sizeof(*source));
	if (!source || !gt_map_set(&replay->sources, code, 0, (uint64_t)source)) {
		free(source);
		return NULL;
	}
	source->program = GT_CL_FIND(replay->programs, code);
	if ((source->text = source_of(source->program)))
		gt_source_types_read(&source->types, source->text);
	return source;
}

void gt_cl_forget_source(struct gt_cl_replay *replay, uint64_t code)
{
	struct known_source *source = GT_CL_FIND(replay->sources, code);

	if (!gt_map_remove(&replay->sources, code, 0))
		return;
	gt_source_types_finish(&source->types);
	free(source->text);
	free(source);
}

void gt_cl_declare(void *state, uint64_t id, struct gt_buffer *out)
{
	struct gt_cl_replay *replay = state;
	const struct gt_cl_kernel *kernel = GT_CL_FIND(replay->kernels, id);
	struct known_source *source = find_source(replay, kernel->code);

	for (cl_uint i = 0; i < kernel->argument_count; i++) {
		char type[NAME_LIMIT] = "";
		size_t scalar = 0;

		gt_cl.GetKernelArgInfo(kernel->kernel, i, CL_KERNEL_ARG_TYPE_NAME, sizeof(type) - 1,
				       type, NULL);
		char *star = strchr(type, '*');
		bool is_pointer = star && !star[1];

		if (is_pointer)
			*star = '\0';
		if (is_pointer && source && source->text)
			scalar = gt_source_types_find(&source->types, type, ask_compiler, source);
		gt_buffer_printf(out, "%c%s%s", i ? ',' : '(',
				 scalar ? gt_source_scalars[scalar] : type, is_pointer ? "*" : "");
	}
	gt_buffer_byte(out, ')');
}
