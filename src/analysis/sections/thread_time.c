/* How each thread's time divides into running, waiting for a CPU and sleeping. */
#include "analysis/team.h"

#include <stdlib.h>

struct gt_thread_row {
	gt_name name;
	gt_name owner;
	uint32_t process;
	int64_t pid;
	int64_t thread;
	int64_t running_ns;
	int64_t preempted_ns;
	int64_t sleeping_ns; /* And waiting for a CPU after being woken. */
	int64_t preemptions;
	int64_t sleeps;
	int64_t migrations;
};

struct gt_thread_time {
	GT_ARRAY(struct gt_thread_row) rows;

	struct gt_sorter *by_thread;
	struct gt_map position_by_thread;
};

struct running_stretch {
	int64_t end;
	int32_t cpu;
	int32_t was_preempted;
};

#define THREAD(member, ...) GT_COLUMN(gt_thread_row, member, #member, __VA_ARGS__)

static const struct gt_column thread_columns[] = {
	THREAD(name, "name", NAME, ALWAYS),
	GT_COLUMN(gt_thread_row, owner, "process", "process", NAME, IF_VARIED),
	THREAD(pid, "pid", ID, NEVER),
	THREAD(thread, "thread", ID, ALWAYS),
	THREAD(running_ns, "running", TIME, ALWAYS),
	THREAD(preempted_ns, "preempted", TIME, ALWAYS),
	THREAD(sleeping_ns, "asleep", TIME, ALWAYS),
	THREAD(preemptions, "preemptions", COUNT, ALWAYS),
	THREAD(sleeps, "sleeps", COUNT, ALWAYS),
	THREAD(migrations, "migrations", COUNT, IF_USED),
	{0},
};

static int add_event(struct gt_report *report, const struct gt_event *stretch)
{
	struct gt_thread_time *time = report->thread_time;
	const struct gt_thread_row *row = gt_map_row(
		&time->position_by_thread, stretch->process, (uint64_t)stretch->thread, &time->rows,
		.name = stretch->name, .process = stretch->process, .thread = stretch->thread);
	/* The kernel's letter for a thread that could have gone on running. */
	struct running_stretch stored = {
		gt_event_end(stretch), stretch->device,
		gt_catalog_text(report->catalog, stretch->category).bytes[0] == 'R'};

	if (!row)
		return gt_fail_memory(report->err);
	return gt_sort_later(&time->by_thread,
			     (struct gt_sort_key){row - time->rows.items, stretch->start},
			     GT_RECORD(stored), report->err);
}

static int end_work(struct gt_report *report)
{
	struct gt_thread_time *time = report->thread_time;
	const struct gt_thread_row *previous_row = NULL;
	struct running_stretch previous = {0};
	struct gt_sorted record;
	int status = 0;

	while (time->by_thread &&
	       (status = gt_sorter_next(time->by_thread, &record, report->err)) > 0) {
		struct gt_thread_row *row = &time->rows.items[record.key.major];
		const struct running_stretch *stretch = record.bytes;

		gt_accumulate(&row->running_ns, stretch->end - record.key.minor);
		if (row == previous_row) {
			gt_accumulate(previous.was_preempted ? &row->preempted_ns
							     : &row->sleeping_ns,
				      GT_MAX(record.key.minor - previous.end, 0));
			row->preemptions += previous.was_preempted;
			row->sleeps += !previous.was_preempted;
			row->migrations += previous.cpu != stretch->cpu;
		}
		previous_row = row;
		previous = *stretch;
	}
	gt_sorter_destroy(time->by_thread);
	time->by_thread = NULL;
	return status;
}

static int busiest_first(const void *left, const void *right)
{
	const struct gt_thread_row *a = left, *b = right;

	if (a->running_ns != b->running_ns)
		return gt_compare(b->running_ns, a->running_ns);
	return a->process != b->process ? gt_compare(a->process, b->process)
					: gt_compare(a->thread, b->thread);
}

static void exchange(struct gt_report *report, struct gt_team_part *part)
{
	for (struct gt_thread_row *row; (row = gt_part_array(part, report->thread_time->rows));) {
		row->process = gt_part_process(part, row->process);
		row->name = gt_part_name(part, row->name);
		gt_part_store(part, gt_array_push(&report->thread_time->rows), *row);
	}
}

static int write_tables(struct gt_report *report)
{
	struct gt_thread_time *time = report->thread_time;
	struct gt_catalog *catalog = report->catalog;

	for (size_t i = 0; i < time->rows.count; i++) {
		struct gt_thread_row *row = &time->rows.items[i];
		gt_name name = gt_catalog_track_name(
			catalog,
			(struct gt_track){GT_TRACK_THREAD, row->process, .id = row->thread});

		row->name = name ? name : row->name;
		row->owner = gt_process_label(catalog, row->process);
		row->pid = catalog->processes.items[row->process].pid;
	}
	gt_array_sort(&time->rows, busiest_first);
	gt_document_add(&report->document,
			(struct gt_table){
				.key = "threads",
				.title = "Threads",
				.remark = gt_catalog_name(catalog, "on and off the CPUs, from each "
								   "one's first run to its last"),
				.columns = thread_columns,
				GT_ROWS(time->rows)});
	return 0;
}

static void finish(struct gt_report *report)
{
	free(report->thread_time->rows.items);
	gt_sorter_destroy(report->thread_time->by_thread);
	gt_map_finish(&report->thread_time->position_by_thread);
}

const struct gt_analysis gt_thread_time_analysis = {
	.purposes = GT_FOR_REPORT,
	.state_size = sizeof(struct gt_thread_time),
	.kinds = GT_KIND_BIT(GT_EVENT_SCHEDULED),
	.add_event = add_event,
	.end_work = end_work,
	.exchange = exchange,
	.write = write_tables,
	.finish = finish,
};
