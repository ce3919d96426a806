/* The types of a kernel's parameters. A driver gives a typedef's name. What that stands for is
 * looked up in the source, or where only the preprocessor can tell, asked of the compiler. A struct
 * counts as an array where all its members are of one type of float. */
#include "backends/opencl/replay/state.h"
#include "base/hash.h"

#include <stdio.h>
#include <stdlib.h>

#define NAME_LIMIT 64
#define NESTING_LIMIT 4
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct declaring {
	struct gt_cl_replay *replay;
	uint64_t code;
	const char *source;
	int depth; /* In structs. */
};

static const char *const scalars[] = {"void", "char", "uchar", "short", "ushort", "int",
				      "uint", "long", "ulong", "float", "double", "half"};
static const char *const lengths[] = {"", "2", "3", "4", "8", "16"};

static bool is_built_in(const char *name)
{
	for (size_t i = 0; i < GT_COUNT_OF(scalars); i++)
		if (gt_starts_with(name, scalars[i]) &&
		    !name[strlen(scalars[i]) + strspn(name + strlen(scalars[i]), "0123456789")])
			return true;
	return false;
}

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

/* Replaces a name that has one definition. */
static void resolve(const char *source, char name[NAME_LIMIT])
{
	char found[NAME_LIMIT] = "";

	for (const char *at = source; (at = strstr(at, "typedef")); at++) {
		char line[2 * NAME_LIMIT], type[NAME_LIMIT], alias[NAME_LIMIT];

		snprintf(line, sizeof(line), "%.*s", (int)strnlen(at, sizeof(line) - 1), at);
		if (sscanf(line, "typedef %63[a-z0-9] %63[^; ]", type, alias) != 2 ||
		    strcmp(alias, name) != 0)
			continue;
		if (*found && strcmp(found, type) != 0)
			return;
		memcpy(found, type, NAME_LIMIT);
	}
	if (*found)
		memcpy(name, found, NAME_LIMIT);
}

/* The answer is the size of a kernel's work-group, so that nothing has to run. */
static void write_question(struct gt_buffer *out, const char *source, const char *name)
{
	gt_buffer_printf(out, "%s\nenum { gputape_answer = 1\n", source);
	for (size_t i = 1; i < GT_COUNT_OF(scalars); i++) {
		bool is_half = !strcmp(scalars[i], "half");

		for (size_t k = 0; k < GT_COUNT_OF(lengths); k++)
			gt_buffer_printf(
				out,
				"#if %s\n+ %zu * __builtin_types_compatible_p(%s, %s%s)\n#endif\n",
				is_half && k			? "defined(cl_khr_fp16)"
				: !strcmp(scalars[i], "double") ? "defined(cl_khr_fp64)"
								: "1",
				i, name, scalars[i], lengths[k]);
	}
	gt_buffer_text(out,
		       "};\nkernel __attribute__((reqd_work_group_size(gputape_answer, 1, 1)))\n"
		       "void gputape_question(void) {}\n");
}

/* Returns an index in `scalars`, which is 0 for a struct and for any failure. */
static size_t ask_compiler(cl_program own, const char *source, const char *name)
{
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
	write_question(&question, source, name);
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
	return answer[0] - 1 < GT_COUNT_OF(scalars) ? answer[0] - 1 : 0;
}

/* Passes over space and comments, and takes a word or one other character: nothing at the end. */
static const char *next_token(const char *at, char token[NAME_LIMIT])
{
	for (;;) {
		at += strspn(at, " \t\r\n");
		const char *end = gt_starts_with(at, "/*") ? strstr(at + 2, "*/") : NULL;

		if (!end && !gt_starts_with(at, "//"))
			break;
		at = end ? end + 2 : at + strcspn(at, "\n");
	}
	size_t length = strspn(at, LETTERS) ?: *at != '\0';

	snprintf(token, NAME_LIMIT, "%.*s", (int)GT_MIN(length, NAME_LIMIT - 1), at);
	return at + length;
}

/* The same, without what does not change a type. */
static const char *next_plain(const char *at, char word[NAME_LIMIT])
{
	char next[NAME_LIMIT];
	int depth = 0;

	do {
		at = next_token(at, word);
		if (strcmp(word, "__attribute__") == 0)
			do {
				at = next_token(at, next);
				depth += (*next == '(') - (*next == ')');
			} while (*next && depth > 0);
	} while (!strcmp(word, "__attribute__") || !strcmp(word, "const") ||
		 !strcmp(word, "volatile"));
	return at;
}

/* And "struct tag" is one word. */
static const char *next_word(const char *at, char word[NAME_LIMIT])
{
	char next[NAME_LIMIT];

	at = next_plain(at, word);
	if (strcmp(word, "struct") != 0)
		return at;
	const char *after = next_plain(at, next);

	if (!strspn(next, LETTERS))
		return at;
	snprintf(word, NAME_LIMIT, "struct %.*s", NAME_LIMIT - 8, next);
	return after;
}

static void find_meaning(struct declaring it, char name[NAME_LIMIT]);

/* `common` begins empty, and becomes "void" unless every type that it is given is the same float.
 */
static void add_member(struct declaring it, char type[NAME_LIMIT], char common[NAME_LIMIT])
{
	if (!strcmp(common, "void"))
		return;
	if (++it.depth <= NESTING_LIMIT && strspn(type, LETTERS))
		find_meaning(it, type);
	type[is_built_in(type) ? strcspn(type, "0123456789") : 0] = '\0';
	bool is_float = !strcmp(type, "float") || !strcmp(type, "double") || !strcmp(type, "half");

	snprintf(common, NAME_LIMIT, "%s",
		 is_float && (!*common || !strcmp(common, type)) ? type : "void");
}

/* From after a struct's opening brace. A pointer, a macro's call or an inner body gives "void". */
static void add_members(struct declaring it, const char *at, char common[NAME_LIMIT])
{
	char word[NAME_LIMIT];
	int brackets = 0;

	for (bool is_type = true; at = next_word(at, word), *word && *word != '}';) {
		bool is_end = *word == ';';

		brackets += (*word == '[') - (*word == ']');
		if (!is_end && (is_type || (!brackets && strchr("*({#", *word))))
			add_member(it, word, common);
		is_type = is_end;
	}
}

/* Leaves `common` empty if the source has no struct of this name. */
static void read_struct(struct declaring it, const char *name, char common[NAME_LIMIT])
{
	char before[NAME_LIMIT] = "", word[NAME_LIMIT], next[NAME_LIMIT];

	for (const char *at = it.source; at = next_word(at, word), *word;
	     memcpy(before, word, NAME_LIMIT)) {
		if (strcmp(word, "struct") != 0 && !gt_starts_with(word, "struct "))
			continue;
		const char *body = next_word(at, next), *end = body;
		bool has_body = *next == '{';

		for (int depth = has_body; depth && *next; depth += (*next == '{') - (*next == '}'))
			end = next_word(end, next);
		if (has_body)
			next_word(end, next);
		bool is_alias = !strcmp(before, "typedef") && !strcmp(next, name);

		if (has_body && (is_alias || !strcmp(word, name)))
			add_members(it, body, common);
		else if (is_alias)
			add_member(it, word, common);
	}
}

/* A name with a space in it is no typedef's. */
static void find_meaning(struct declaring it, char name[NAME_LIMIT])
{
	resolve(it.source, name);
	if (!*name || is_built_in(name))
		return;
	uint64_t key = gt_hash(name, strlen(name));
	size_t known = gt_map_get(&it.replay->typedefs, it.code, key), scalar = 0;
	char common[NAME_LIMIT] = "";

	if (!known)
		read_struct(it, name, common);
	for (size_t i = 0; i < GT_COUNT_OF(scalars); i++)
		scalar = strcmp(common, scalars[i]) ? scalar : i;
	if (!known && !*common && !strchr(name, ' '))
		scalar = ask_compiler(GT_CL_FIND(it.replay->programs, it.code), it.source, name);
	if (known)
		scalar = known - 1;
	gt_map_set(&it.replay->typedefs, it.code, key, scalar + 1);
	if (scalar)
		snprintf(name, NAME_LIMIT, "%s", scalars[scalar]);
}

void gt_cl_declare(void *state, uint64_t id, struct gt_buffer *out)
{
	struct gt_cl_replay *replay = state;
	const struct gt_cl_kernel *kernel = GT_CL_FIND(replay->kernels, id);
	char *source = source_of(GT_CL_FIND(replay->programs, kernel->code));

	for (cl_uint i = 0; i < kernel->argument_count; i++) {
		char type[NAME_LIMIT] = "";

		gt_cl.GetKernelArgInfo(kernel->kernel, i, CL_KERNEL_ARG_TYPE_NAME, sizeof(type) - 1,
				       type, NULL);
		char *star = strchr(type, '*');
		bool is_pointer = star && !star[1];

		if (is_pointer)
			*star = '\0';
		if (is_pointer && source)
			find_meaning((struct declaring){replay, kernel->code, source, 0}, type);
		gt_buffer_printf(out, "%c%s%s", i ? ',' : '(', type, is_pointer ? "*" : "");
	}
	gt_buffer_byte(out, ')');
	free(source);
}
