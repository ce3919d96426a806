#include "runtime/print/hip_log.h"

#include "runtime/markers.h"
#include "runtime/print/arguments.h"
#include "runtime/print/line.h"
#include "runtime/process.h"
#include "stream/event.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

enum call_class {
	ALL = 1 << 0,
	KERNEL_COMMANDS = 1 << 1,
	MEMORY_COMMANDS = 1 << 2,
	ALLOCATIONS = 1 << 3,
	SYNCHRONISATIONS = 1 << 4,
	QUERIES = 1 << 5,
};

enum marker_style {
	NO_MARKERS,
	NAMES,
	WHOLE_CALLS
};

static unsigned long classes, marker_style;
static enum gt_colour colour;
static uint32_t group;

static unsigned long number_in(const char *variable)
{
	const char *text = getenv(variable);
	char *end;

	if (!text || !*text)
		return 0;
	unsigned long value = strtoul(text, &end, 0);

	if (!end[strspn(end, " \t\r\n")])
		return value;
	gt_process_warn("%s is ignored: it takes a number, not '%.40s'", variable, text);
	return 0;
}

/* HIP_DB is a mask, or names joined by '+'. Only its call log is ours to give. */
static bool debugs_calls(void)
{
	const char *text = getenv("HIP_DB");

	return text && (strtoul(text, NULL, 0) & 1 || strstr(text, "api"));
}

bool gt_hip_log_start(void)
{
	classes = number_in("HIP_TRACE_API") | (debugs_calls() ? ALL : 0);
	marker_style = number_in("HIP_PROFILE_API");
	if (classes)
		colour = gt_line_colour("HIP_TRACE_API_COLOR", getenv("HIP_TRACE_API_COLOR"));
	if (marker_style)
		group = gt_process_string("HIP");
	return classes || marker_style;
}

static bool has_word(const char *name, const char *const *words)
{
	for (; *words; words++)
		if (strcasestr(name, *words))
			return true;
	return false;
}

#define HAS_WORD(name, ...) has_word(name, (const char *const[]){__VA_ARGS__, NULL})

static unsigned classes_of(const struct gt_function *function)
{
	const char *name = function->family;

	if (HAS_WORD(name, "alloc", "free", "CreateBuffer", "CreateImage", "ReleaseMemObject"))
		return ALL | ALLOCATIONS;
	if (function->flags & GT_EVENT_LAUNCHES)
		return ALL | (HAS_WORD(name, "launch", "kernel", "task") ? KERNEL_COMMANDS
									 : MEMORY_COMMANDS);
	if (function->flags & GT_EVENT_WAITS || HAS_WORD(name, "wait"))
		return ALL | SYNCHRONISATIONS;
	return HAS_WORD(name, "query", "event") ? ALL | QUERIES : ALL;
}

void gt_hip_log_new_thread(void)
{
	struct gt_buffer line = {0};
	unsigned number = gt_this_thread.number;

	if (!classes)
		return;
	gt_buffer_printf(&line,
			 "  hip-api tid:%u:HIP initialized short_tid#%u (maps to full_tid: 0x%lx)",
			 number, number, (unsigned long)pthread_self());
	gt_line_write(&line, colour);
}

static void add_number(struct gt_buffer *out, const struct gt_call *call)
{
	gt_buffer_printf(out, "%u.%" PRIu64 " ", call->thread->number, call->thread->sequence);
}

static void add_call(struct gt_buffer *out, const struct gt_call *call)
{
	add_number(out, call);
	gt_buffer_printf(out, "%s ", gt_function_label(call->function));
	gt_call_arguments_text(out, call, false, false);
}

static void print_launch(const struct gt_call *call, const struct gt_launch_shape *shape)
{
	struct gt_buffer line = {0};

	add_number(&line, call);
	gt_buffer_text(&line, "hipLaunchKernel ");
	gt_quoted_text(&line, shape->kernel, '\'');
	gt_buffer_printf(&line,
			 " gridDim:{%u,%u,%u} groupDim:{%u,%u,%u} sharedMem:+%u stream:0x%" PRIx64,
			 shape->grid[0], shape->grid[1], shape->grid[2], shape->block[0],
			 shape->block[1], shape->block[2], shape->shared_bytes, shape->stream);
	gt_line_write(&line, colour);
}

static void push_marker(const struct gt_call *call, const struct gt_launch_shape *shape)
{
	struct gt_buffer name = {0};

	if (marker_style >= WHOLE_CALLS)
		add_call(&name, call);
	else if (shape)
		gt_buffer_printf(&name, "hipLaunchKernel:%s", shape->kernel);
	else
		gt_buffer_text(&name, gt_function_label(call->function));
	gt_marker_push(group, gt_buffer_string(&name));
	gt_buffer_finish(&name);
}

/* HIP showed the program's own calls, and nothing beneath them. */
static bool is_shown(const struct gt_call *call)
{
	return (classes || marker_style) && call->thread->numbered_depth == 1;
}

void gt_hip_log_entry(const struct gt_call *call)
{
	struct gt_buffer line = {0};
	struct gt_launch_shape shape;

	if (!is_shown(call))
		return;
	bool is_launch = gt_call_launch_shape(call, &shape);

	if (classes & classes_of(call->function)) {
		gt_buffer_text(&line, "<<hip-api tid:");
		add_call(&line, call);
		gt_buffer_printf(&line, " @%" PRId64, gt_now());
		gt_line_write(&line, colour);
		if (is_launch)
			print_launch(call, &shape);
	}
	if (marker_style)
		push_marker(call, is_launch ? &shape : NULL);
}

void gt_hip_log_exit(const struct gt_call *call, int64_t duration)
{
	struct gt_buffer line = {0};

	if (!is_shown(call))
		return;
	if (marker_style)
		gt_marker_pop(group);
	if (!(classes & ALL))
		return;
	gt_buffer_text(&line, "  hip-api tid:");
	add_number(&line, call);
	gt_buffer_printf(&line, "%-30s ret=%2" PRId64 " (%s)>> +%" PRId64 " ns",
			 gt_function_label(call->function), call->status, gt_call_status_name(call),
			 duration);
	gt_line_write(&line, colour && gt_call_failed(call) ? GT_COLOUR_RED : colour);
}
