#include "compat/amd/domains.h"

#include "base/measurements.h"
#include "base/text.h"

static const struct {
	const char *prefix;
	enum gt_domain domain;
} call_prefixes[] = {
	{"__hip", GT_DOMAIN_COMPILER},
	{"hsa_amd_", GT_DOMAIN_HSA_AMD},
	{"hsa_ext_image", GT_DOMAIN_HSA_IMAGE},
	{"hsa_ext_sampler", GT_DOMAIN_HSA_IMAGE},
	{"hsa_ext_program", GT_DOMAIN_HSA_FINALIZER},
	{"hsa_", GT_DOMAIN_HSA_CORE},
	{"nccl", GT_DOMAIN_RCCL},
	{"MPI_", 0},
};

static enum gt_domain domain_of_call(const char *name)
{
	for (size_t i = 0; i < GT_COUNT_OF(call_prefixes); i++)
		if (*name == *call_prefixes[i].prefix &&
		    gt_starts_with(name, call_prefixes[i].prefix))
			return call_prefixes[i].domain;
	return GT_DOMAIN_RUNTIME;
}

enum gt_domain gt_domain_of(const struct gt_catalog *catalog, const struct gt_event *event)
{
	switch (event->kind) {
	case GT_EVENT_CALL:
		return domain_of_call(gt_catalog_text(catalog, event->name).bytes);
	case GT_EVENT_KERNEL:
		return GT_DOMAIN_KERNEL;
	case GT_EVENT_COPY:
		return GT_DOMAIN_COPY;
	case GT_EVENT_MEMSET:
		return GT_DOMAIN_FILL;
	case GT_EVENT_ALLOCATION:
		return GT_DOMAIN_ALLOCATION;
	case GT_EVENT_MARKER:
		return GT_DOMAIN_MARKER;
	case GT_EVENT_OTHER:
		return strcmp(gt_catalog_text(catalog, event->category).bytes, GT_CATEGORY_COUNTERS)
			       ? 0
			       : GT_DOMAIN_COUNTER;
	default:
		return 0;
	}
}

static gt_name truncate_name(struct gt_catalog *catalog, gt_name name)
{
	struct gt_text text = gt_catalog_text(catalog, name);
	size_t end = text.size, first;
	int depth = 0;

	for (; end; end--) {
		char last = text.bytes[end - 1];

		if (last == ')' || last == '>' || last == ']')
			depth++;
		else if (last == '(' || last == '<' || last == '[')
			depth--;
		else if (depth <= 0 && last != ' ')
			break;
	}
	for (first = end; first && text.bytes[first - 1] != ' ' && text.bytes[first - 1] != ':';)
		first--;
	return first < end ? gt_names_add(&catalog->names, text.bytes + first, end - first) : name;
}

struct domain_reading {
	const struct gt_domain_view *view;
	gt_event_fn *deliver;
	void *context;
};

static int pass_on(void *context, const struct gt_event *event, struct gt_error *err)
{
	const struct domain_reading *reading = context;
	struct gt_catalog *catalog = reading->view->source.catalog;

	if (!(gt_domain_of(catalog, event) & reading->view->domains) ||
	    (reading->view->source.only_process &&
	     reading->view->source.only_process != event->process + 1))
		return 0;
	if (!gt_periods_hold(&reading->view->periods, event->flags & GT_EVENT_HAS_LAUNCH
							      ? event->launch_start
							      : event->start))
		return 0;
	if (event->flags & (GT_EVENT_ESTIMATED | GT_EVENT_WHOLE))
		gt_catalog_warn(catalog, "some GPU times in these files are estimates, or of whole "
					 "graphs; 'gputape trace' and 'report' say which");
	if (event->kind != GT_EVENT_KERNEL && event->kind != GT_EVENT_OTHER)
		return reading->deliver(reading->context, event, err);
	struct gt_event kernel = *event;

	kernel.name = gt_catalog_demangle(catalog, kernel.name);
	if (reading->view->naming == GT_NAMING_TRUNCATED)
		kernel.name = truncate_name(catalog, kernel.name);
	gt_name range =
		reading->view->renames ? gt_marker_range_around(reading->view->renames, event) : 0;

	kernel.name = range ? range : kernel.name;
	return reading->deliver(reading->context, &kernel, err);
}

static int read_view(struct gt_source *source, const struct gt_query *query, gt_event_fn *deliver,
		     void *context, struct gt_error *err)
{
	const struct gt_domain_view *view = (struct gt_domain_view *)source;
	struct gt_query narrowed = *query;

	narrowed.only_process = view->source.only_process;
	if (!(view->domains & GT_DOMAINS_CALLS))
		narrowed.kinds = (query->kinds ? query->kinds : ~0u) & ~GT_KIND_BIT(GT_EVENT_CALL);
	source->catalog->keeps_mangled = view->naming == GT_NAMING_MANGLED;
	return gt_source_read(view->whole, &narrowed, pass_on,
			      &(struct domain_reading){view, deliver, context}, err);
}

struct gt_domain_view gt_domain_view(struct gt_source *whole, unsigned domains,
				     enum gt_kernel_naming naming)
{
	return (struct gt_domain_view){
		{.catalog = whole->catalog, .read = read_view}, whole, domains, .naming = naming};
}
