#include "host/filter.h"

#include "base/number.h"

#include <stdlib.h>

static int add_patterns(struct gt_pattern *pattern, const char *variable, const char *option,
			struct gt_error *err)
{
	const char *lines = getenv(variable);

	return lines && *lines ? gt_pattern_compile(pattern, lines, GT_EXACT_CASE, option, err) : 0;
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
	gt_pattern_finish(&filter->include);
	gt_pattern_finish(&filter->exclude);
	gt_pattern_finish(&filter->module_include);
	gt_pattern_finish(&filter->module_exclude);
}
