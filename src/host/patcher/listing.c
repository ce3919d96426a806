#include "host/patcher/listing.h"

#include "base/text.h"

#include <inttypes.h>

#define EXAMPLE_LIMIT 3
#define EXAMPLE_NAME_LIMIT 120

static bool is_available(const struct gt_module_function *function)
{
	return !function->is_fragment;
}

static bool is_instrumented(const struct gt_module_function *function)
{
	return function->is_patched;
}

static bool is_overlapping(const struct gt_module_function *function)
{
	return function->overlaps && !function->is_fragment;
}

static bool is_skipped(const struct gt_module_function *function)
{
	return function->is_wanted && !function->is_patched;
}

static const struct list {
	const char *name;
	bool (*holds)(const struct gt_module_function *function);
} lists[] = {
	{"available", is_available},
	{"instrumented", is_instrumented},
	{"overlapping", is_overlapping},
	{"skipped", is_skipped},
};

enum listing_type {
	MODULES,
	FUNCTIONS,
	SIGNATURES,
	PAIRS,
	SIGNATURE_PAIRS,
	TABLE,
	TYPES
};

static const char *const type_names[TYPES] = {"modules", "functions", "functions+",
					      "pair",	 "pair+",     "table"};

static void add_text(struct gt_buffer *out, const char *before, const char *text, const char *after)
{
	gt_buffer_text(out, before);
	gt_text_terminal(out, text, strlen(text));
	gt_buffer_text(out, after);
}

static void add_function(struct gt_buffer *out, struct gt_module *module, enum listing_type type,
			 const struct gt_module_function *function)
{
	const char *name = gt_module_demangle(module, function->name,
					      type == SIGNATURES || type == SIGNATURE_PAIRS);

	if (type == TABLE) {
		gt_buffer_printf(out, "%14" PRIu64, function->size);
		add_text(out, "  ", module->name, "  ");
		add_text(out, "", name, "  ");
		add_text(out, "", gt_module_demangle(module, function->name, true), "");
	} else if (type == PAIRS || type == SIGNATURE_PAIRS) {
		add_text(out, "    [", module->name, "] --> [ ");
		gt_buffer_uint(out, function->size);
		add_text(out, " ][", name, "]");
	} else {
		add_text(out, "    ", name, "");
	}
}

int gt_list_functions(struct gt_buffer *out, struct gt_module *module, const char *which,
		      const char *type_name, struct gt_error *err)
{
	const struct list *list = lists;
	enum listing_type type = MODULES;
	bool is_first = true;

	while (list < lists + GT_COUNT_OF(lists) && strcmp(list->name, which) != 0)
		list++;
	while (type < TYPES && strcmp(type_names[type], type_name) != 0)
		type++;
	if (type == TYPES || list == lists + GT_COUNT_OF(lists))
		return gt_fail(err,
			       "--print-%s takes modules, functions, functions+, pair, pair+ or "
			       "table, not '%.100s'",
			       which, type_name);
	if (type == TABLE)
		gt_buffer_text(out, "  AddressRange  Module  Function  FunctionSignature\n");
	for (size_t i = 0; i < module->functions.count; i++) {
		const struct gt_module_function *function = &module->functions.items[i];

		if (!list->holds(function))
			continue;
		if (type == MODULES) {
			add_text(out, "    ", module->name, "\n");
			break;
		}
		if (is_first && type != TABLE)
			add_text(out, "\n", module->name, ":\n");
		is_first = false;
		add_function(out, module, type, function);
		if (list->holds == is_skipped)
			gt_buffer_printf(out, ": %s", function->obstacle);
		gt_buffer_byte(out, '\n');
	}
	return out->failed ? gt_fail_memory(err) : 0;
}

void gt_describe_skipped(struct gt_buffer *out, struct gt_module *module)
{
	size_t count = 0, shown = 0;

	for (size_t i = 0; i < module->functions.count; i++)
		count += is_skipped(&module->functions.items[i]);
	if (!count)
		return;
	gt_buffer_printf(out, "%.200s: skipped %zu function%s that cannot be patched safely",
			 module->name, count, count == 1 ? "" : "s");
	for (size_t i = 0; i < module->functions.count && shown < EXAMPLE_LIMIT; i++) {
		const struct gt_module_function *function = &module->functions.items[i];

		if (is_skipped(function))
			gt_buffer_printf(out, "%s %.*s, as %s", shown++ ? ";" : ":",
					 EXAMPLE_NAME_LIMIT,
					 gt_module_demangle(module, function->name, false),
					 function->obstacle);
	}
	if (count > shown)
		gt_buffer_text(out, "; '--print-skipped functions' lists them all");
}
