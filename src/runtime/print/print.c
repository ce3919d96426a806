#include "runtime/print/print.h"

#include "base/job.h"
#include "base/text.h"
#include "runtime/print/arguments.h"
#include "runtime/print/hip_log.h"
#include "runtime/print/line.h"
#include "runtime/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define INDENT_LIMIT 8

static bool printing;
static enum gt_colour colour;
static char process_prefix[48]; /* Empty in the program that was launched. */

static void name_process(void)
{
	bool launched = (uint64_t)getpid() == gt_settings()->launch_pid;

	if (gt_job_rank() >= 0)
		snprintf(process_prefix, sizeof(process_prefix), "[rank %d, pid %d] ",
			 gt_job_rank(), getpid());
	else if (!launched)
		snprintf(process_prefix, sizeof(process_prefix), "[pid %d] ", getpid());
}

bool gt_print_start(void)
{
	printing = gt_settings()->print;
	if (printing) {
		colour = gt_line_colour("GPUTAPE_PRINT_COLOR", gt_settings()->print_color);
		name_process();
	}
	return gt_hip_log_start() || printing;
}

void gt_print_new_thread(void)
{
	int saved_errno = errno;

	gt_hip_log_new_thread();
	errno = saved_errno;
}

/* A call beneath another has that one's number, and is indented. */
static void begin_line(struct gt_buffer *line, const struct gt_call *call, const char *arrow)
{
	const struct gt_thread *thread = call->thread;

	gt_buffer_printf(line, "%s%u.%" PRIu64 " %*s%s %s", process_prefix, thread->number,
			 thread->sequence,
			 2 * (int)GT_MIN(thread->numbered_depth - 1, INDENT_LIMIT), "", arrow,
			 gt_function_label(call->function));
}

static void print_entry(const struct gt_call *call)
{
	struct gt_buffer line = {0};
	struct gt_launch_shape shape;

	begin_line(&line, call, "->");
	gt_call_arguments_text(&line, call, false, true);
	if (gt_call_launch_shape(call, &shape)) {
		gt_buffer_text(&line, " kernel ");
		gt_quoted_text(&line, shape.kernel, '"');
		gt_buffer_printf(&line, " grid %ux%ux%u", shape.grid[0], shape.grid[1],
				 shape.grid[2]);
		if (shape.block[0])
			gt_buffer_printf(&line, " block %ux%ux%u", shape.block[0], shape.block[1],
					 shape.block[2]);
	}
	gt_line_write(&line, colour);
}

static void add_output(struct gt_buffer *line, const char *star, struct gputape_argument argument)
{
	gt_buffer_printf(line, " %s%s=", star, argument.name);
	gt_argument_text(line, &argument);
}

static void print_exit(const struct gt_call *call, int64_t duration)
{
	const struct gt_function *function = call->function;
	struct gt_buffer line = {0};

	begin_line(&line, call, "<-");
	if (function->status != GT_STATUS_NONE)
		gt_buffer_printf(&line, " = %s", gt_call_status_name(call));
	if (call->status)
		gt_buffer_printf(&line, " (%" PRId64 ")", call->status);
	if (function->result_type >= 0)
		add_output(&line, "", gt_call_result(call));
	for (size_t i = 0; i < function->param_count; i++) {
		if (!function->params[i].output_size)
			continue;
		struct gputape_argument argument = gt_call_argument(call, i, true);

		if (argument.is_output)
			add_output(&line, "*", argument);
	}
	gt_buffer_printf(&line, " [%s]", gt_label_duration(duration).text);
	gt_line_write(&line, colour && gt_call_failed(call) ? GT_COLOUR_RED : colour);
}

struct gt_printed gt_print_entry(const struct gt_call *call)
{
	int saved_errno = errno;

	if (printing && !call->switched_off)
		print_entry(call);
	gt_hip_log_entry(call);
	errno = saved_errno;
	return (struct gt_printed){gt_now(), call->thread->id};
}

void gt_print_exit(const struct gt_call *call, struct gt_printed entry)
{
	int64_t duration = gt_now() - entry.start;
	int saved_errno = errno;

	/* In the child of a fork made during the call, the call is the parent's. */
	if (call->thread->id != entry.thread)
		return;
	gt_hip_log_exit(call, duration);
	if (printing && !call->switched_off)
		print_exit(call, duration);
	errno = saved_errno;
}
