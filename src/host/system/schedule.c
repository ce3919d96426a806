#include "host/system/schedule.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/job.h"
#include "stream/catalog.h"
#include "stream/event.h"
#include "tape/supervisor_socket.h"
#include "tape/writer.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct gt_scheduled_process {
	uint32_t pid;
	size_t thread_count;
	struct gt_tape_writer *writer; /* NULL when its file could not be made. */
	struct gt_channel channel;
	struct gt_record_head head;
};

struct thread {
	struct gt_scheduled_process *process;
	char name[GT_THREAD_NAME_SIZE];
	uint32_t string; /* Of the name; 0 until the tape has it. */
};

static const struct gt_field fields[] = {
	{"name", GT_ROLE_NAME, GT_FIELD_STRING, NULL},
	{"state", GT_ROLE_CATEGORY, GT_FIELD_STRING, NULL},
	{"thread", GT_ROLE_THREAD, GT_FIELD_INT, NULL},
	{"cpu", GT_ROLE_DEVICE, GT_FIELD_INT, NULL},
};

static const struct gt_layout layout = {.name = "thread",
					.kind = GT_EVENT_SCHEDULED,
					.field_count = GT_COUNT_OF(fields),
					.core_count = GT_COUNT_OF(fields),
					.fields = fields};

static void fail(struct gt_schedule *schedule, const struct gt_error *err)
{
	if (!schedule->failed)
		schedule->failure = *err;
	schedule->failed = true;
}

static void *allocate(struct gt_schedule *schedule, struct gt_map *map, uint32_t key, size_t size)
{
	void *object = calloc(1, size);

	if (object && gt_map_set(map, key, 0, (uint64_t)object))
		return object;
	free(object);
	fail(schedule, &(struct gt_error){"out of memory"});
	return NULL;
}

static void describe(struct gt_tape_writer *writer, uint32_t pid, const char *host)
{
	static const char *const names[GT_CLOCKS] = GT_TAPE_CLOCK_NAMES;
	static const clockid_t clocks[GT_CLOCKS] = {CLOCK_REALTIME, CLOCK_MONOTONIC,
						    CLOCK_BOOTTIME};
	struct gt_buffer boot = {0};
	struct gt_error err;

	gt_tape_writer_property(writer, "pid", "%" PRIu32, pid);
	gt_tape_writer_property(writer, "supplement", "scheduler");
	gt_tape_writer_property(writer, "host", "%s", host);
	if (gt_file_read("/proc/sys/kernel/random/boot_id", PATH_MAX, &boot, &err) == 0)
		gt_tape_writer_property(writer, "boot_id", "%.*s",
					(int)strcspn(gt_buffer_string(&boot), "\n"), boot.data);
	gt_buffer_finish(&boot);
	if (gt_job_rank() >= 0)
		gt_tape_writer_property(writer, "rank", "%d", gt_job_rank());
	for (int clock = 0; clock < GT_CLOCKS; clock++) {
		int64_t now = gt_clock_monotonic();

		gt_tape_writer_clock(writer, names[clock], now,
				     clock == GT_CLOCK_MONOTONIC ? now
								 : gt_clock_read(clocks[clock]));
	}
}

static void create_file(struct gt_schedule *schedule, struct gt_scheduled_process *process)
{
	char host[HOST_NAME_MAX + 1] = "", path[PATH_MAX + 128];
	struct gt_error err;
	unsigned attempt = 1;

	gethostname(host, sizeof(host) - 1);
	do {
		snprintf(path, sizeof(path), "%s/%s-%" PRIu32 ".system%u.gtape", schedule->folder,
			 host, process->pid, attempt++);
		process->writer =
			gt_tape_writer_create(path, &(struct gt_tape_writer_options){0}, &err);
	} while (!process->writer && errno == EEXIST);
	if (!process->writer) {
		fail(schedule, &err);
		return;
	}
	describe(process->writer, process->pid, host);
	process->head = gt_tape_writer_layout(process->writer, &layout);
	gt_channel_open(&process->channel, process->writer, GT_STREAM_EVENTS, process->pid);
}

static void close_process(struct gt_schedule *schedule, struct gt_scheduled_process *process)
{
	struct gt_error err;

	if (process->writer) {
		gt_channel_close(&process->channel);
		if (gt_tape_writer_close(process->writer, GT_ENDING_CLEAN, &err) < 0)
			fail(schedule, &err);
	}
	free(process);
}

static struct thread *known_thread(const struct gt_schedule *schedule, uint32_t id)
{
	return (struct thread *)gt_map_get(&schedule->threads, id, 0);
}

static struct thread *find_thread(struct gt_schedule *schedule, uint32_t pid, uint32_t id)
{
	struct thread *thread = known_thread(schedule, id);

	if (thread)
		return thread;
	struct gt_scheduled_process *process = (void *)gt_map_get(&schedule->processes, pid, 0);

	if (!process &&
	    (process = allocate(schedule, &schedule->processes, pid, sizeof(*process)))) {
		process->pid = pid;
		create_file(schedule, process);
		schedule->first = schedule->first ? schedule->first : process;
	}
	if (!process || !(thread = allocate(schedule, &schedule->threads, id, sizeof(*thread))))
		return NULL;
	thread->process = process;
	process->thread_count++;
	return thread;
}

static void rename_thread(struct thread *thread, uint32_t id, const char *name, bool names_process)
{
	struct gt_tape_writer *writer = thread->process->writer;

	memmove(thread->name, name, sizeof(thread->name));
	if (!writer)
		return;
	thread->string = gt_tape_writer_string(writer, thread->name, strlen(thread->name));
	gt_tape_writer_track(writer, GT_TRACK_THREAD, 0, id, thread->name);
	if (names_process)
		gt_tape_writer_property(writer, "name", "%s", thread->name);
}

/* `state` is the kernel's letter for it. */
static void end_slice(struct gt_schedule *schedule, uint32_t cpu, int64_t time, const char *state)
{
	struct gt_running *running = &schedule->cpus.items[cpu];
	const struct thread *thread = known_thread(schedule, running->thread);
	struct gt_scheduled_process *process = thread ? thread->process : NULL;

	if (process && process->writer) {
		uint64_t values[] = {thread->string,
				     gt_tape_writer_string(process->writer, state, 1),
				     running->thread, cpu};

		gt_channel_write(&process->channel, process->head, running->since, time, values,
				 NULL, 0);
	}
	running->thread = 0;
}

static void remove_thread(struct gt_schedule *schedule, struct thread *thread, uint32_t id)
{
	struct gt_scheduled_process *process = thread->process;

	gt_map_remove(&schedule->threads, id, 0);
	free(thread);
	if (--process->thread_count || process == schedule->first)
		return;
	gt_map_remove(&schedule->processes, process->pid, 0);
	close_process(schedule, process);
}

static void switch_out(struct gt_schedule *schedule, const struct gt_sched_record *sched)
{
	enum gt_sched_kind kind = sched->kind;
	struct thread *thread = known_thread(schedule, sched->thread);

	if (schedule->cpus.items[sched->cpu].thread == sched->thread)
		end_slice(schedule, sched->cpu, sched->time,
			  kind == GT_SCHED_PREEMPTED ? "R"
			  : kind == GT_SCHED_ASLEEP  ? "S"
						     : "X");
	if (thread && kind == GT_SCHED_EXITED)
		remove_thread(schedule, thread, sched->thread);
}

void gt_schedule_add(struct gt_schedule *schedule, const struct gt_sched_record *sched)
{
	struct gt_running *running = gt_array_reach(&schedule->cpus, sched->cpu);
	enum gt_sched_kind kind = sched->kind;
	uint32_t id = sched->thread;

	if (!running)
		return;
	if (kind == GT_SCHED_GAP) {
		running->thread = 0;
		return;
	}
	if (kind == GT_SCHED_PREEMPTED || kind == GT_SCHED_ASLEEP || kind == GT_SCHED_EXITED) {
		switch_out(schedule, sched);
		return;
	}
	struct thread *thread = find_thread(schedule, sched->pid, id);
	const struct thread *parent = known_thread(schedule, sched->parent);

	if (thread && kind == GT_SCHED_FORKED && parent)
		rename_thread(thread, id, parent->name, id == sched->pid);
	if (thread && (kind == GT_SCHED_NAMED || kind == GT_SCHED_EXECUTED) &&
	    strcmp(sched->name, GT_EXIT_PROGRAM) != 0)
		rename_thread(thread, id, sched->name, kind == GT_SCHED_EXECUTED);
	/* The first program is running already when the records begin. */
	if (kind == GT_SCHED_IN || (kind == GT_SCHED_EXECUTED && running->thread != id))
		*running = (struct gt_running){id, sched->time};
}

void gt_schedule_flush(struct gt_schedule *schedule)
{
	for (struct gt_map_entry *entry = NULL;
	     (entry = gt_map_next(&schedule->processes, entry));) {
		struct gt_scheduled_process *process = (void *)entry->value;

		if (process->writer && process->channel.used)
			gt_channel_advance(&process->channel, 0);
	}
}

static void note_losses(struct gt_tape_writer *writer, uint64_t lost)
{
	gt_tape_writer_lose(writer, lost);
	gt_tape_writer_note(writer, GT_NOTE_WARNING,
			    "context switches came faster than they could be kept, so some time "
			    "that threads ran counts as time that they waited");
}

int gt_schedule_finish(struct gt_schedule *schedule, int64_t time, uint64_t lost,
		       struct gt_error *err)
{
	for (uint32_t cpu = 0; cpu < schedule->cpus.count; cpu++)
		end_slice(schedule, cpu, time, "R");
	if (lost && schedule->first && schedule->first->writer)
		note_losses(schedule->first->writer, lost);
	for (struct gt_map_entry *entry = NULL; (entry = gt_map_next(&schedule->threads, entry));)
		free((void *)entry->value);
	for (struct gt_map_entry *entry = NULL; (entry = gt_map_next(&schedule->processes, entry));)
		close_process(schedule, (void *)entry->value);
	gt_map_finish(&schedule->threads);
	gt_map_finish(&schedule->processes);
	free(schedule->cpus.items);
	if (schedule->failed)
		*err = schedule->failure;
	return schedule->failed ? -1 : 0;
}
