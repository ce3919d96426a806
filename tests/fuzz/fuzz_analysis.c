/* Every analysis, on events that no real program would make. */
#include "analysis/sections/gpu_time.h"
#include "analysis/view/html.h"
#include "stream/operator.h"

#include <stdlib.h>

#define PROCESSES 3

/* Each member is reduced to a few values, so that events meet. */
struct recipe {
	uint8_t start, duration, launch, kind, name, place, correlation, flags[2];
};

struct made_source {
	struct gt_source source;
	const struct recipe *recipes;
	size_t count;
};

static int64_t time_of(uint8_t byte)
{
	return byte == 0 ? -GT_TIME_LIMIT : byte == UINT8_MAX ? GT_TIME_LIMIT : byte;
}

static int read_events(struct gt_source *source, const struct gt_query *query, gt_event_fn *deliver,
		       void *context, struct gt_error *err)
{
	static const char *const names[] = {
		"",	     "step",	     "nccl",	 "_Z1fv",      "f()",  "a",
		"b",	     "</script>",    "cudaFree", "cudaMemcpy", "load", "a_sgemm",
		"Python GC", "cuModuleLoad", "MPI_Wait", "cudaLaunch"};
	const struct made_source *made = (struct made_source *)source;

	(void)query;
	for (const struct recipe *in = made->recipes; in < made->recipes + made->count; in++) {
		int64_t start = time_of(in->start), room = GT_TIME_LIMIT - start;
		struct gt_event event = {
			.start = start,
			.duration =
				in->duration == UINT8_MAX ? room : GT_MIN(in->duration % 32, room),
			.kind = in->kind % GT_EVENT_KINDS,
			.flags = (uint16_t)(in->flags[0] | in->flags[1] << 8),
			.process = in->place % PROCESSES,
			.name = gt_catalog_name(source->catalog,
						names[in->name % GT_COUNT_OF(names)]),
			.thread = in->place >> 7,
			.device = in->place >> 6 & 1,
			.stream = in->place >> 5 & 1,
			.correlation = in->correlation,
			.direction = in->name / 16 % GT_DIRECTIONS,
			.launch_start = time_of(in->launch),
			.bytes = (uint64_t)time_of(in->launch),
			.count = (uint64_t)time_of(in->correlation),
		};

		const struct gt_arg args[] = {
			{gt_catalog_name(source->catalog, GT_OPERATOR_SEQUENCE),
			 .integer = in->launch % 4},
			{gt_catalog_name(source->catalog, GT_OPERATOR_FORWARD_THREAD),
			 .integer = in->launch & 4},
			{gt_catalog_name(source->catalog, GT_OPERATOR_MODULE), GT_ARG_TEXT,
			 .text = {"a.1.b", in->launch & 5}},
		};

		if (event.kind == GT_EVENT_FUNCTION && in->correlation % 2) {
			event.category = gt_catalog_name(source->catalog, GT_CATEGORY_OPERATOR);
			event.args = args;
			event.arg_count = GT_COUNT_OF(args);
		}
		if (deliver(context, &event, err) < 0)
			return -1;
	}
	return 0;
}

static void keep_source(struct gt_source *source)
{
	(void)source;
}

static void check_parts_add_up(const struct gt_report *report)
{
	for (size_t i = 0; i < report->gpu_time->gpus.count; i++) {
		const struct gt_gpu *gpu = &report->gpu_time->gpus.items[i];

		if (gpu->idle_ns < 0 || gpu->busy_ns < 0 || gpu->span_ns > report->span_ns)
			abort();
	}
}

static int count_event(void *count, const struct gt_event *event, struct gt_error *err)
{
	(void)event;
	(void)err;
	++*(int64_t *)count;
	return 0;
}

/* An export must keep what the report counted. */
static void check_cut(struct gt_source *whole, const struct gt_report *report)
{
	struct gt_source *part = gt_cut_open(whole, &report->selection->typed, report->err);
	int64_t count = 0;

	if (!part ||
	    gt_source_read(part, &(struct gt_query){0}, count_event, &count, report->err) < 0 ||
	    count != report->events)
		abort();
	gt_source_destroy(part);
}

static void analyse(struct gt_source *whole, const struct gt_cut_options *options, FILE *out)
{
	struct gt_selection selection;
	struct gt_error err;
	struct gt_report report = {whole, &selection, GT_FOR_PAGE, .err = &err};

	if (gt_selection_parse(&selection, options, &err) < 0)
		abort();
	if (gt_report_make(&report) == 0) {
		check_parts_add_up(&report);
		check_cut(whole, &report);
		if (gt_write_text(out, &report.document, (struct gt_text_style){.width = 1}, &err) <
			    0 ||
		    gt_write_html(out, &report.document, &report, &err) < 0)
			abort();
	}
	gt_report_finish(&report);
	gt_selection_finish(&selection);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct gt_cut_options cuts[] = {
		{0},
		{.steps = "0,2-"},
		{.by = "kernels"},
		{.by = "graphs"},
		{.marker = "."},
		{.time = "5-90ns"},
	};
	struct gt_catalog catalog = {0};
	struct made_source made = {{&catalog, read_events, .destroy = keep_source},
				   (const struct recipe *)data,
				   size / sizeof(struct recipe)};
	FILE *out = fopen("/dev/null", "we");

	for (int64_t pid = 0; pid < PROCESSES; pid++)
		gt_catalog_process(&catalog, 0, pid);
	analyse(&made.source, &cuts[size % sizeof(struct recipe) % GT_COUNT_OF(cuts)], out);
	fclose(out);
	gt_catalog_finish(&catalog);
	return 0;
}
