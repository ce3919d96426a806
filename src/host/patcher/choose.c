#include "host/patcher/choose.h"

#include "base/file.h"
#include "host/patcher/debug_info.h"

static bool file_matches(const struct gt_pattern *patterns, const char *path)
{
	return path && gt_pattern_matches(patterns, gt_file_name(path));
}

bool gt_module_is_named(const struct gt_function_filter *filter, const char *path)
{
	return file_matches(&filter->module_include, path) &&
	       !file_matches(&filter->module_exclude, path);
}

bool gt_module_is_chosen(const struct gt_function_filter *filter, const char *path)
{
	return filter->module_include.is_given ? gt_module_is_named(filter, path)
					       : !file_matches(&filter->module_exclude, path);
}

/* A function has two modules: its executable or library, and its source file. */
static void choose_by_module(struct gt_module *module, const struct gt_function_filter *filter)
{
	bool is_excluded = file_matches(&filter->module_exclude, module->name);
	bool is_chosen = gt_module_is_chosen(filter, module->name), is_wanted = false;

	if (!is_excluded && (!is_chosen || filter->module_exclude.is_given))
		gt_module_find_sources(module);
	for (size_t i = 0; i < module->functions.count && !is_excluded; i++) {
		struct gt_module_function *function = &module->functions.items[i];

		if (!i || function->source != function[-1].source)
			is_wanted = (is_chosen ||
				     file_matches(&filter->module_include, function->source)) &&
				    !file_matches(&filter->module_exclude, function->source);
		function->is_wanted = is_wanted;
	}
}

/* A C++ name matches with its parameters or without, so that '^solve$' finds solve(int). */
static bool name_matches(struct gt_module *module, const struct gt_pattern *patterns,
			 const char *name)
{
	const char *whole = gt_module_demangle(module, name, true);

	return gt_pattern_matches(patterns, whole) ||
	       (whole != name &&
		gt_pattern_matches(patterns, gt_module_demangle(module, name, false)));
}

static bool matches(struct gt_module *module, const struct gt_pattern *patterns,
		    const struct gt_module_function *function)
{
	if (!patterns->is_given)
		return false;
	for (size_t i = 1; i < function->symbol_count; i++)
		if (name_matches(module, patterns, function->symbols[i].name))
			return true;
	return name_matches(module, patterns, function->name);
}

static bool is_large(const struct gt_function_filter *filter,
		     const struct gt_module_function *function)
{
	return function->size >= filter->min_size ||
	       (function->has_loop && function->size >= filter->min_size_with_loop);
}

int gt_choose_functions(struct gt_module *module, const struct gt_function_filter *filter,
			bool scan_always, struct gt_error *err)
{
	bool by_name = filter->include.is_given, any = false;

	choose_by_module(module, filter);
	for (size_t i = 0; i < module->functions.count; i++) {
		struct gt_module_function *function = &module->functions.items[i];

		function->is_wanted = function->is_wanted &&
				      (!by_name || matches(module, &filter->include, function)) &&
				      !matches(module, &filter->exclude, function);
		any |= function->is_wanted;
	}
	if ((any || scan_always) && gt_module_scan(module, err) < 0)
		return -1;
	for (size_t i = 0; i < module->functions.count; i++) {
		struct gt_module_function *function = &module->functions.items[i];

		if (function->is_fragment || (!by_name && !is_large(filter, function)))
			function->is_wanted = false;
		if (!function->obstacle && function->overlaps && !filter->allow_overlapping)
			function->obstacle = "it overlaps another function or has several entries "
					     "(see --allow-overlapping)";
		function->is_patched = function->is_wanted && !function->obstacle;
	}
	return module->names.names.failed ? gt_fail_memory(err) : 0;
}
