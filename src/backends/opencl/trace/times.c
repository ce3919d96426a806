/* Only the timing thread looks at the events. A program's thread may be inside an event's callback,
 * where some drivers deadlock if they are asked about that event. */
#include "backends/opencl/trace/trace.h"

#include "base/buffer.h"
#include "runtime/process.h"
#include "runtime/timing.h"

#include <pthread.h>
#include <stdlib.h>

/* So many new events are collected at once, which keeps the driver's memory flat. */
#define BATCH 4096
/* So many of them refine the offsets before any is written. */
#define LOOK_AHEAD 64

struct command {
	cl_event event;
	int64_t before, after; /* The host's clock around the driver's call. */
	struct gt_gpu_work work;
};

typedef GT_ARRAY(struct command) command_list;

static struct times {
	pthread_mutex_t lock;
	command_list waiting;
	uint64_t added;
	atomic_bool started, watches_contexts;
	_Atomic size_t held;
	int64_t offsets[GT_CL_DEVICE_LIMIT]; /* From a device's clock to the host's. */
	bool aligned[GT_CL_DEVICE_LIMIT];
} times = {.lock = PTHREAD_MUTEX_INITIALIZER};

void gt_cl_times_forget(void)
{
	times = (struct times){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static bool read_time(cl_event event, cl_profiling_info name, int64_t *time)
{
	return GT_CL_ASK(clGetEventProfilingInfo, event, name, time) && *time > 0 &&
	       *time < GT_TIME_LIMIT;
}

/* A command was queued during its call, which bounds the offset between the clocks. The offset
 * moves only as far as each new bound demands, so it follows drift and no work precedes its call.
 */
static int64_t align(const struct command *command, int64_t start)
{
	int32_t device = command->work.device;
	int64_t queued, *offset = &times.offsets[device];

	if (read_time(command->event, CL_PROFILING_COMMAND_QUEUED, &queued) && queued <= start)
		*offset = GT_MIN(*offset, command->after - queued);
	else
		queued = start;
	if (!times.aligned[device] || *offset < command->before - queued)
		*offset = command->before - queued;
	times.aligned[device] = true;
	return *offset;
}

static void write_ended(struct command *command)
{
	int64_t start, end;

	if (!read_time(command->event, CL_PROFILING_COMMAND_START, &start) ||
	    !read_time(command->event, CL_PROFILING_COMMAND_END, &end) || end < start) {
		gt_tape_writer_lose(gt_process_tape(), 1);
		gt_process_note(GT_NOTE_WARNING,
				"the OpenCL driver gave no times for some commands");
		return;
	}
	int64_t offset = align(command, start);

	command->work.start = start + offset;
	command->work.end = end + offset;
	gt_gpu_work_write(&command->work);
}

/* Returns whether the command is done with. */
static bool collect_one(struct command *command, enum gt_collection collection)
{
	cl_int status = gt_cl_event_status(command->event);

	if (status > CL_COMPLETE && collection == GT_COLLECT_ROUTINE)
		return false;
	if (status == CL_COMPLETE) {
		write_ended(command);
	} else if (status < 0) {
		gt_process_note(GT_NOTE_WARNING,
				"an OpenCL command ended with error %d, and has no times", status);
	} else {
		/* OpenCL tells when a command began only once it has ended. */
		command->work.flags |= GT_EVENT_UNFINISHED;
		command->work.start = command->work.end = gt_now();
		gt_gpu_work_write(&command->work);
	}
	GT_CL(clReleaseEvent, command->event);
	times.held--;
	return true;
}

static void add(command_list *list, const struct command *command)
{
	struct command *room = gt_array_push(list);

	if (room)
		*room = *command;
	else
		gt_tape_writer_lose(gt_process_tape(), 1);
}

static void look_ahead(const command_list *list)
{
	int64_t start;

	for (size_t i = 0; i < GT_MIN(list->count, LOOK_AHEAD); i++)
		if (read_time(list->items[i].event, CL_PROFILING_COMMAND_START, &start) &&
		    gt_cl_event_status(list->items[i].event) == CL_COMPLETE)
			align(&list->items[i], start);
}

static void collect(enum gt_collection collection)
{
	size_t left = 0;

	pthread_mutex_lock(&times.lock);
	command_list taken = times.waiting;

	times.waiting = (command_list){0};
	pthread_mutex_unlock(&times.lock);
	look_ahead(&taken);
	for (size_t i = 0; i < taken.count; i++)
		if (!collect_one(&taken.items[i], collection))
			taken.items[left++] = taken.items[i];
	taken.count = left;
	pthread_mutex_lock(&times.lock);
	for (size_t i = 0; i < times.waiting.count; i++)
		add(&taken, &times.waiting.items[i]);
	free(times.waiting.items);
	times.waiting = taken;
	pthread_mutex_unlock(&times.lock);
}

void gt_cl_times_start(void)
{
	static const struct gt_timer timer = {.collect = collect};

	if (!atomic_exchange(&times.started, true))
		gt_timing_add(&timer);
}

bool gt_cl_proceed_timed(struct gt_call *call, struct gt_gpu_work work)
{
	if (call->switched_off || !gt_timing_on() ||
	    !gt_cl_place_work((cl_command_queue)call->args[0], &work))
		return gt_call_proceed(call);
	struct command command = {.before = gt_now(), .work = work};

	command.event = gt_cl_proceed_with_event(call);
	command.after = gt_now();
	command.work.origin = gt_origin_of(call);
	if (!command.event)
		return !call->status;
	times.held++;
	pthread_mutex_lock(&times.lock);
	add(&times.waiting, &command);
	bool batch_is_full = ++times.added % BATCH == 0;

	pthread_mutex_unlock(&times.lock);
	if (batch_is_full)
		gt_timing_collect_soon();
	return true;
}

void gt_cl_release_ended(void)
{
	if (times.held && !gt_cl_in_callback())
		gt_timing_collect_within_limit();
}

void gt_cl_trace_event_info(struct gt_call *call)
{
	struct clGetEventInfo_args *args = GT_ARGS(clGetEventInfo, call);
	cl_uint *count = args->param_name == CL_EVENT_REFERENCE_COUNT ? args->param_value : NULL;

	if (count)
		gt_cl_release_ended();
	if (!gt_call_proceed(call) || !count)
		return;
	pthread_mutex_lock(&times.lock);
	for (size_t i = 0; i < times.waiting.count; i++)
		*count -= times.waiting.items[i].event == args->event;
	pthread_mutex_unlock(&times.lock);
}

void gt_cl_trace_context_info(struct gt_call *call)
{
	if (GT_ARGS(clGetContextInfo, call)->param_name == CL_CONTEXT_REFERENCE_COUNT)
		gt_cl_release_ended();
	gt_call_proceed(call);
}

void gt_cl_trace_context_destructor(struct gt_call *call)
{
	times.watches_contexts = true;
	gt_call_proceed(call);
}

void gt_cl_trace_release_context(struct gt_call *call)
{
	if (times.watches_contexts)
		gt_cl_release_ended();
	gt_call_proceed(call);
}
