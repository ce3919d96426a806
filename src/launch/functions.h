/* The options that choose host functions, for `trace`, `record`, `instrument` and hosttrace. */
#ifndef GT_LAUNCH_FUNCTIONS_H
#define GT_LAUNCH_FUNCTIONS_H

#include "command/command.h"

#include <stddef.h>

enum gt_function_list {
	GT_LIST_AVAILABLE,
	GT_LIST_INSTRUMENTED,
	GT_LIST_OVERLAPPING,
	GT_LIST_SKIPPED,
	GT_FUNCTION_LISTS
};

extern const char *const gt_function_list_names[GT_FUNCTION_LISTS];

/* Zeroed asks for nothing. */
struct gt_function_options {
	struct gt_words include;
	struct gt_words exclude;
	struct gt_words module_include;
	struct gt_words module_exclude;
	const char *min_size;
	const char *min_size_with_loop;
	bool allow_overlapping;
	bool profile;
	bool timeline;
	struct gt_words measures;
	const char *print[GT_FUNCTION_LISTS];
};

/* Rows for a command's options; `base` is the offset of a struct gt_function_options. */
/* clang-format off */
#define GT_FUNCTION_OPTION(base, field, name, letter, type, value, help) \
	{name, letter, GT_OPTION_##type, (base) + offsetof(struct gt_function_options, field), value, help}

#define GT_FUNCTION_OPTIONS(base) \
	GT_FUNCTION_OPTION(base, include, "functions", 0, LIST, "REGEX", "trace the host functions whose names match, whatever their size"), \
	GT_FUNCTION_OPTION(base, include, "function-include", 'I', LIST, "REGEX", "the same"), \
	GT_FUNCTION_OPTION(base, exclude, "function-exclude", 'E', LIST, "REGEX", "leave out the functions whose names match"), \
	GT_FUNCTION_OPTION(base, module_include, "module-include", 0, LIST, "REGEX", "only functions in the executables, libraries or source files that match"), \
	GT_FUNCTION_OPTION(base, module_exclude, "module-exclude", 0, LIST, "REGEX", "no function in those that match"), \
	GT_FUNCTION_OPTION(base, min_size, "min-address-range", 0, TEXT, "BYTES", "with no --functions, take those at least this long (512)"), \
	GT_FUNCTION_OPTION(base, min_size_with_loop, "min-loop-address-range", 0, TEXT, "BYTES", "and those with a loop that are at least this long (64)"), \
	GT_FUNCTION_OPTION(base, min_size_with_loop, "min-address-range-loop", 0, TEXT, "BYTES", "the same"), \
	GT_FUNCTION_OPTION(base, allow_overlapping, "allow-overlapping", 0, FLAG, NULL, "take functions that overlap or have several entries too"), \
	GT_FUNCTION_OPTION(base, profile, "profile", 0, FLAG, NULL, "keep each thread's call tree instead of every call"), \
	GT_FUNCTION_OPTION(base, timeline, "timeline", 0, FLAG, NULL, "with --profile, keep every call as well"), \
	GT_FUNCTION_OPTION(base, measures, "measure", 0, LIST, "A,B", "add to the profile: cpu, user, system, peak-memory, page-faults, context-switches, io, cycles, instructions, cache-misses, branch-misses"), \
	GT_FUNCTION_OPTION(base, print[GT_LIST_AVAILABLE], "print-available", 0, TEXT, "TYPE", "list every function and exit: modules, functions, functions+, pair, pair+ or table"), \
	GT_FUNCTION_OPTION(base, print[GT_LIST_INSTRUMENTED], "print-instrumented", 0, TEXT, "TYPE", "list those that would be traced"), \
	GT_FUNCTION_OPTION(base, print[GT_LIST_OVERLAPPING], "print-overlapping", 0, TEXT, "TYPE", "list those that overlap or have several entries"), \
	GT_FUNCTION_OPTION(base, print[GT_LIST_SKIPPED], "print-skipped", 0, TEXT, "TYPE", "list those that cannot be patched safely, with the reason")
/* clang-format on */

/* Whether any of the options was given. */
bool gt_functions_wanted(const struct gt_function_options *options);
/* Whether they ask for lists instead of a run or a copy. */
bool gt_functions_print_only(const struct gt_function_options *options);

/* The rest return an exit status, after a message if it is not 0. This one comes first: it checks
 * the options and puts them in the environment, for the patcher and the runtime. */
int gt_functions_apply(const struct gt_function_options *options);

/* `binary` may be a program on the PATH. */
int gt_functions_list(const char *binary, enum gt_function_list list, const char *type, int fd);
int gt_functions_print(const struct gt_function_options *options, const char *binary);
/* `setting` is a NAME=VALUE for the copy's runtime, or NULL. */
int gt_functions_rewrite(const char *binary, const char *output, bool force, const char *setting);

/* After a run that was to patch functions: warns if it patched none. */
void gt_functions_check_run(const char *tape);

#endif
