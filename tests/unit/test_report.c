/* What a small JSON trace cannot hold: counted calls, allocations, samples and extremes. */
#include "analysis/sections/gpu_time.h"
#include "analysis/sections/memory_use.h"
#include "analysis/sections/totals.h"
#include "unit.h"

#include <stdlib.h>

struct fixture {
	struct gt_source source;
	struct gt_catalog catalog;
	GT_ARRAY(struct gt_event) events;
	struct gt_report report;
	char *text;
};

static int read_events(struct gt_source *source, const struct gt_query *query, gt_event_fn *deliver,
		       void *context, struct gt_error *err)
{
	const struct fixture *fixture = (struct fixture *)source;

	(void)query;
	for (size_t i = 0; i < fixture->events.count; i++)
		if (deliver(context, &fixture->events.items[i], err) < 0)
			return -1;
	return 0;
}

static void keep_source(struct gt_source *source)
{
	(void)source;
}

static int set_up(void **state)
{
	struct fixture *fixture = *state = calloc(1, sizeof(*fixture));

	fixture->source =
		(struct gt_source){&fixture->catalog, read_events, .destroy = keep_source};
	return (int)gt_catalog_process(&fixture->catalog, 0, 42);
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	gt_report_finish(&fixture->report);
	gt_catalog_finish(&fixture->catalog);
	free(fixture->events.items);
	free(fixture->text);
	free(fixture);
	return 0;
}

static void add(struct fixture *fixture, const char *name, struct gt_event event)
{
	event.name = gt_catalog_name(&fixture->catalog, name);
	*gt_array_push(&fixture->events) = event;
}

static void make_report(struct fixture *fixture)
{
	struct gt_error err;
	size_t size;
	FILE *out = open_memstream(&fixture->text, &size);

	fixture->report = (struct gt_report){&fixture->source, NULL, GT_FOR_PAGE, .err = &err};
	assert_int_equal(gt_report_make(&fixture->report), 0);
	assert_int_equal(
		gt_write_text(out, &fixture->report.document, (struct gt_text_style){0}, &err), 0);
	fclose(out);
}

TEST(counted_calls_have_a_count_and_no_time)
{
	struct fixture *fixture = *state;

	add(fixture, "query", (struct gt_event){0, 900, GT_EVENT_CALL_COUNT, .count = 5000});
	add(fixture, "mixed", (struct gt_event){0, 900, GT_EVENT_CALL_COUNT, .count = 7});
	add(fixture, "mixed", (struct gt_event){10, 30, GT_EVENT_CALL, .flags = GT_EVENT_FAILED});
	make_report(fixture);

	const struct gt_totals *calls = &fixture->report.kind_totals->of[GT_EVENT_CALL];
	const struct gt_total *query = &calls->rows.items[0], *mixed = &calls->rows.items[1];

	assert_int_equal(calls->all.count, 5008);
	assert_int_equal(calls->all.total_ns, 30);
	assert_int_equal(query->untimed, 5000);
	assert_int_equal(query->min_ns, GT_UNKNOWN);
	assert_int_equal(mixed->mean_ns, 30);
	assert_true(strstr(fixture->text, "  mixed") < strstr(fixture->text, "  query"));
	assert_non_null(strstr(fixture->text, "5,007 of them counted but untimed, 1 failed"));
}

TEST(a_cut_takes_only_the_batches_of_counted_calls_that_lie_within_it)
{
	struct fixture *fixture = *state;
	struct gt_error err;

	for (int64_t batch = 0; batch < 4; batch++)
		add(fixture, "query",
		    (struct gt_event){100 * batch, 100, GT_EVENT_CALL_COUNT, .count = 1u << batch});

	struct gt_selection selection;

	assert_int_equal(
		gt_selection_parse(&selection, &(struct gt_cut_options){.time = "50-300ns"}, &err),
		0);
	fixture->report =
		(struct gt_report){&fixture->source, &selection, GT_FOR_TABLES, .err = &err};
	assert_int_equal(gt_report_make(&fixture->report), 0);
	assert_int_equal(fixture->report.kind_totals->of[GT_EVENT_CALL].all.count, 2 + 4);
	assert_int_equal(fixture->catalog.warnings.count, 1);
	gt_selection_finish(&selection);
}

static int count_kernels(void *count, const struct gt_event *event, struct gt_error *err)
{
	(void)err;
	*(int64_t *)count += event->kind == GT_EVENT_KERNEL;
	return 0;
}

TEST(a_report_and_an_export_cut_alike_where_the_source_links_only_some_work)
{
	struct fixture *fixture = *state;
	struct gt_cut_options options = {.marker = "step"};
	struct gt_selection selection;
	struct gt_error err;
	int64_t exported = 0;

	add(fixture, "step", (struct gt_event){0, 100, .kind = GT_EVENT_MARKER});
	add(fixture, "linked",
	    (struct gt_event){200, 10, GT_EVENT_KERNEL, .flags = GT_EVENT_HAS_LAUNCH,
			      .launch_start = 10, .correlation = 1});
	add(fixture, "cudaLaunchKernel",
	    (struct gt_event){20, 5, GT_EVENT_CALL, .flags = GT_EVENT_LAUNCHES, .correlation = 2});
	add(fixture, "unlinked", (struct gt_event){210, 10, GT_EVENT_KERNEL, .correlation = 2});
	assert_int_equal(gt_selection_parse(&selection, &options, &err), 0);
	fixture->report =
		(struct gt_report){&fixture->source, &selection, GT_FOR_TABLES, .err = &err};
	assert_int_equal(gt_report_make(&fixture->report), 0);
	struct gt_source *part = gt_cut_open(&fixture->source, &options, &err);

	assert_non_null(part);
	assert_int_equal(
		gt_source_read(part, &(struct gt_query){0}, count_kernels, &exported, &err), 0);
	assert_int_equal(exported, 1);
	assert_int_equal(fixture->report.kind_totals->of[GT_EVENT_KERNEL].all.count, 1);
	gt_source_destroy(part);
	gt_selection_finish(&selection);
}

TEST(memory_has_a_peak_and_an_end_whatever_the_order)
{
	struct fixture *fixture = *state;
	struct gt_event change = {.kind = GT_EVENT_ALLOCATION, .flags = GT_EVENT_ON_DEVICE};
	static const int64_t start[] = {3, 1, 2}, bytes[] = {700, 300, 700},
			     used[] = {300, 300, 1000};

	for (size_t i = 0; i < GT_COUNT_OF(start); i++) {
		struct gt_event event = change;

		event.flags |= i ? 0 : GT_EVENT_FREED;
		event.start = start[i];
		event.bytes = (uint64_t)bytes[i];
		event.count = (uint64_t)used[i];
		add(fixture, "", event);
	}
	add(fixture, "", (struct gt_event){.kind = GT_EVENT_ALLOCATION, .bytes = 5, .count = 5});
	make_report(fixture);

	const struct gt_memory_pool *pools = fixture->report.memory_use->pools.items;

	assert_int_equal(fixture->report.memory_use->pools.count, 2);
	assert_int_equal(pools[0].peak_bytes, 1000);
	assert_int_equal(pools[0].final_bytes, 300);
	assert_int_equal(pools[0].allocations, 2);
	assert_string_equal(gt_catalog_text(&fixture->catalog, pools[1].name).bytes, "host");
}

TEST(a_sample_is_busy_for_a_share_of_the_time_that_was_timed)
{
	struct fixture *fixture = *state;

	fixture->catalog.processes.items[0].duty_percent = 10;
	fixture->catalog.processes.items[0].gpu_timed_ns = 200;
	fixture->catalog.processes.items[0].lost = 1234;
	add(fixture, "k", (struct gt_event){0, 80, .kind = GT_EVENT_KERNEL});
	add(fixture, "k", (struct gt_event){1000, 70, .kind = GT_EVENT_KERNEL});
	make_report(fixture);
	assert_int_equal(fixture->report.gpu_time->gpus.items[0].idle_ns, 50);
	assert_non_null(strstr(fixture->text, "is a sample: GPU work was timed for about 10%"));
	assert_non_null(strstr(fixture->text, "1,234 records were lost"));
}

TEST(a_sample_does_not_count_what_was_timed_long_before_the_first_work)
{
	const int64_t second = 1000000000;
	struct fixture *fixture = *state;

	fixture->catalog.processes.items[0].duty_percent = 25;
	fixture->catalog.processes.items[0].gpu_timed_ns = 100 * second;
	for (int64_t window = 0; window < 4; window++)
		add(fixture, "k",
		    (struct gt_event){window * second, second / 4, .kind = GT_EVENT_KERNEL});
	make_report(fixture);
	assert_int_equal(fixture->report.gpu_time->gpus.items[0].idle_ns, 0);
}

TEST(launches_far_from_their_work_are_still_found_to_have_it)
{
	enum {
		LAUNCHES = 300000
	};
	struct fixture *fixture = *state;

	for (int64_t i = 1; i <= LAUNCHES; i++)
		if (i % 1000)
			add(fixture, "k",
			    (struct gt_event){10 * i, 10, GT_EVENT_KERNEL, GT_EVENT_HAS_LAUNCH,
					      .correlation = (uint64_t)i, .launch_start = 10 * i});
	for (int64_t i = 1; i <= LAUNCHES; i++)
		add(fixture, "cuLaunchKernel",
		    (struct gt_event){10 * i, 1, GT_EVENT_CALL, GT_EVENT_LAUNCHES,
				      .correlation = (uint64_t)i});
	make_report(fixture);
	assert_int_equal(fixture->report.gpu_time->unrecorded_launches, LAUNCHES / 1000);
	assert_int_equal(fixture->report.gpu_time->gpus.items[0].idle_ns, 0);
}

TEST(the_longest_times_do_not_overflow)
{
	struct fixture *fixture = *state;

	for (int i = 0; i < 3 * GT_EVENT_KINDS; i++)
		add(fixture, "nccl",
		    (struct gt_event){-GT_TIME_LIMIT, 2 * GT_TIME_LIMIT, i % GT_EVENT_KINDS,
				      .correlation = 1, .flags = GT_EVENT_LAUNCHES | GT_EVENT_WAITS,
				      .bytes = UINT64_MAX, .count = UINT64_MAX});
	make_report(fixture);
	assert_int_equal(fixture->report.kind_totals->of[GT_EVENT_KERNEL].all.total_ns, INT64_MAX);
	assert_int_equal(fixture->report.gpu_time->gpus.items[0].busy_ns, 2 * GT_TIME_LIMIT);
}

/* More than the report keeps in memory, and more than its sorters hold. */
TEST(every_launch_may_have_a_marker_of_its_own)
{
	enum {
		LAUNCHES = 540000
	};
	struct fixture *fixture = *state;

	for (int64_t i = 0; i < LAUNCHES; i++) {
		add(fixture, i % 2 ? "odd" : "even",
		    (struct gt_event){10 * i, 10, .kind = GT_EVENT_MARKER});
		add(fixture, "k",
		    (struct gt_event){10 * i + 500, 1 + i % 2, GT_EVENT_KERNEL, GT_EVENT_HAS_LAUNCH,
				      .launch_start = 10 * i});
	}
	make_report(fixture);

	const struct gt_total *markers =
		fixture->report.kind_totals->of[GT_EVENT_MARKER].rows.items;

	assert_int_equal(markers[0].gpu_ns, LAUNCHES / 2);
	assert_int_equal(markers[1].gpu_ns, LAUNCHES);
	assert_int_equal(fixture->report.gpu_time->gpus.items[0].busy_ns, LAUNCHES / 2 * 3);
}

/* Nothing else would notice: the answer stays the same, and only takes longer. */
TEST(every_analysis_of_work_lets_mpirun_divide_a_report)
{
	static const char *const names[] = {
#define GT_ANALYSIS(name) #name,
#include "analysis/analyses.def"
#undef GT_ANALYSIS
	};

	for (size_t i = 0; i < GT_ANALYSES; i++)
		if (gt_analyses[i]->purposes & GT_FOR_TABLES && gt_analyses[i]->add_work &&
		    !gt_analyses[i]->exchange)
			fail_msg("%s has add_work, so it needs exchange: see analysis/team.h",
				 names[i]);
	assert_true(gt_report_divides(&(struct gt_report){.purposes = GT_FOR_TABLES}));
}

int main(void)
{
#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		WITH_FIXTURE(counted_calls_have_a_count_and_no_time),
		WITH_FIXTURE(a_cut_takes_only_the_batches_of_counted_calls_that_lie_within_it),
		WITH_FIXTURE(
			a_report_and_an_export_cut_alike_where_the_source_links_only_some_work),
		WITH_FIXTURE(memory_has_a_peak_and_an_end_whatever_the_order),
		WITH_FIXTURE(a_sample_is_busy_for_a_share_of_the_time_that_was_timed),
		WITH_FIXTURE(a_sample_does_not_count_what_was_timed_long_before_the_first_work),
		WITH_FIXTURE(launches_far_from_their_work_are_still_found_to_have_it),
		WITH_FIXTURE(the_longest_times_do_not_overflow),
		WITH_FIXTURE(every_launch_may_have_a_marker_of_its_own),
		cmocka_unit_test(every_analysis_of_work_lets_mpirun_divide_a_report),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
