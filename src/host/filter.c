#include "host/filter.h"

#include "base/number.h"

#include <stdlib.h>

static int add_pattern(struct gt_patterns *patterns, const char *text, const char *option,
		       struct gt_error *err)
{
	struct gt_pattern *pattern = gt_array_push(&patterns->list);

	return pattern ? gt_pattern_compile(pattern, text, GT_EXACT_CASE, option, err)
		       : gt_fail_memory(err);
}

/* The variable has a pattern on each line. */
static int add_patterns(struct gt_patterns *patterns, const char *variable, const char *option,
			struct gt_error *err)
{
	const char *lines = getenv(variable);
	char *copy = strdup(lines ? lines : ""), *rest;
	int status = 0;

	if (!copy)
		return gt_fail_memory(err);
	for (char *line = strtok_r(copy, "\r\n", &rest); line && status == 0;
	     line = strtok_r(NULL, "\r\n", &rest))
		status = add_pattern(patterns, line, option, err);
	free(copy);
	return status;
}

bool gt_patterns_match(const struct gt_patterns *patterns, const char *text)
{
	for (size_t i = 0; i < patterns->list.count; i++)
		if (gt_pattern_matches(&patterns->list.items[i], text))
			return true;
	return false;
}

static void finish_patterns(struct gt_patterns *patterns)
{
	for (size_t i = 0; i < patterns->list.count; i++)
		gt_pattern_finish(&patterns->list.items[i]);
	free(patterns->list.items);
}

static int read_size(const char *variable, uint64_t *size, struct gt_error *err)
{
	const char *text = getenv(variable);

	if (text && *text && !gt_parse_size(text, size))
		return gt_fail(err, "'%.400s' is no address range; give a number of bytes", text);
	return 0;
}

int gt_function_filter_init(struct gt_function_filter *filter, struct gt_error *err)
{
	const char *allow = getenv("GPUTAPE_ALLOW_OVERLAPPING");

	*filter = (struct gt_function_filter){.min_size = 512,
					      .min_size_with_loop = 64,
					      .allow_overlapping = allow && *allow == '1'};
	if (add_patterns(&filter->include, "GPUTAPE_FUNCTION_INCLUDE", "--functions", err) < 0 ||
	    add_patterns(&filter->exclude, "GPUTAPE_FUNCTION_EXCLUDE", "--function-exclude", err) <
		    0 ||
	    add_patterns(&filter->module_include, "GPUTAPE_MODULE_INCLUDE", "--module-include",
			 err) < 0 ||
	    add_patterns(&filter->module_exclude, "GPUTAPE_MODULE_EXCLUDE", "--module-exclude",
			 err) < 0 ||
	    read_size("GPUTAPE_MIN_ADDRESS_RANGE", &filter->min_size, err) < 0)
		return -1;
	return read_size("GPUTAPE_MIN_LOOP_ADDRESS_RANGE", &filter->min_size_with_loop, err);
}

void gt_function_filter_finish(struct gt_function_filter *filter)
{
	finish_patterns(&filter->include);
	finish_patterns(&filter->exclude);
	finish_patterns(&filter->module_include);
	finish_patterns(&filter->module_exclude);
}
