#include "host/filter.h"

#include "base/number.h"
#include "base/settings.h"

#include <unistd.h>

static int compile(struct gt_pattern *pattern, const char *lines, const char *option,
		   struct gt_error *err)
{
	return lines ? gt_pattern_compile(pattern, lines, GT_EXACT_CASE, option, err) : 0;
}

static int read_size(const char *text, uint64_t *size, struct gt_error *err)
{
	if (text && !gt_parse_size(text, size))
		return gt_fail(err, "'%.400s' is no address range; give a number of bytes", text);
	return 0;
}

int gt_function_filter_init(struct gt_function_filter *filter, struct gt_error *err)
{
	struct gt_settings given;

	gt_settings_read(&given, environ, err);
	*filter = (struct gt_function_filter){.min_size = 512,
					      .min_size_with_loop = 64,
					      .allow_overlapping = given.allow_overlapping};
	if (compile(&filter->include, given.function_include, "--functions", err) < 0 ||
	    compile(&filter->exclude, given.function_exclude, "--function-exclude", err) < 0 ||
	    compile(&filter->module_include, given.module_include, "--module-include", err) < 0 ||
	    compile(&filter->module_exclude, given.module_exclude, "--module-exclude", err) < 0 ||
	    read_size(given.min_address_range, &filter->min_size, err) < 0)
		return -1;
	return read_size(given.min_loop_address_range, &filter->min_size_with_loop, err);
}

void gt_function_filter_finish(struct gt_function_filter *filter)
{
	gt_pattern_finish(&filter->include);
	gt_pattern_finish(&filter->exclude);
	gt_pattern_finish(&filter->module_include);
	gt_pattern_finish(&filter->module_exclude);
}
