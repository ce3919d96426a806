#include "import/scheduler.h"

#include "stream/sorter.h"

#define SORTER_BUDGET (16 << 20)

int gt_scheduler_switch(struct gt_scheduler *scheduler, struct gt_switch change)
{
	struct gt_import *import = scheduler->import;
	struct gt_event timed = {.start = change.time};

	if (!gt_import_check_times(import, &timed))
		return 0;
	if (!scheduler->switches)
		scheduler->switches = gt_sorter_create(SORTER_BUDGET, import->err);
	if (!scheduler->switches)
		return -1;
	return gt_sorter_add(scheduler->switches, (struct gt_sort_key){change.cpu, change.time},
			     GT_RECORD(change), import->err);
}

void gt_scheduler_thread(struct gt_scheduler *scheduler, int64_t thread, int64_t pid)
{
	scheduler->import->catalog->failed |=
		!gt_map_set(&scheduler->process_of_thread, (uint64_t)thread, 0, (uint64_t)pid);
}

void gt_scheduler_process(struct gt_scheduler *scheduler, int64_t pid, gt_name name)
{
	scheduler->import->catalog->failed |=
		!gt_map_set(&scheduler->process_names, (uint64_t)pid, 0, name);
}

/* `next` is NULL for what was running when the trace ended. */
static int emit_stretch(struct gt_scheduler *scheduler, const struct gt_switch *running,
			const struct gt_switch *next)
{
	struct gt_import *import = scheduler->import;
	int64_t thread = running->next_thread;

	if (!thread)
		return 0;

	const uint64_t *known = gt_map_find(&scheduler->process_of_thread, (uint64_t)thread, 0);
	int64_t pid = known ? (int64_t)*known : thread;
	struct gt_event event = {.kind = GT_EVENT_SCHEDULED,
				 .flags = next ? 0 : GT_EVENT_UNFINISHED,
				 .process = gt_import_process(import, pid),
				 .name = running->next_name,
				 .category = next ? next->previous_state : 0,
				 .thread = thread,
				 .device = running->cpu};
	struct gt_process *process = gt_import_process_at(import, event.process);
	struct gt_track track = {GT_TRACK_THREAD, event.process, .id = thread};

	if (!process->name)
		process->name = (gt_name)gt_map_get(&scheduler->process_names, (uint64_t)pid, 0);
	if (!process->name && pid == thread)
		process->name = event.name;
	if (!gt_catalog_track_name(import->catalog, track))
		gt_import_name_thread(import, event.process, thread, event.name);
	gt_import_set_times(&event, running->time, next ? next->time : import->last_time);
	return gt_import_emit(import, &event);
}

static int emit_all(struct gt_scheduler *scheduler)
{
	struct gt_switch running = {0};
	struct gt_sorted record;
	int more;

	scheduler->import->packed_args.size = 0;
	while ((more = gt_sorter_next(scheduler->switches, &record, scheduler->import->err)) > 0) {
		const struct gt_switch *next = record.bytes;

		if (emit_stretch(scheduler, &running, next->cpu == running.cpu ? next : NULL) < 0)
			return -1;
		running = *next;
	}
	return more < 0 ? -1 : emit_stretch(scheduler, &running, NULL);
}

int gt_scheduler_finish(struct gt_scheduler *scheduler, int status)
{
	if (status == 0 && scheduler->switches)
		status = emit_all(scheduler);
	gt_sorter_destroy(scheduler->switches);
	gt_map_finish(&scheduler->process_of_thread);
	gt_map_finish(&scheduler->process_names);
	return status;
}
