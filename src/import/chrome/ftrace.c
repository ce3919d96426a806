/* Context switches in the kernel's text form, which traceconv puts beside the events:
 *   name-12 (   10) [003] d..2 81.000123: sched_switch: prev_comm=a prev_pid=12 prev_prio=120
 *   prev_state=S ==> next_comm=b next_pid=13 next_prio=120 */
#include "import/chrome/chrome.h"
#include "import/io/decimal.h"

#define SECONDS_TO_NS 9

/* What follows the last `byte`, or all of it. */
static struct gt_text past_last(struct gt_text text, char byte)
{
	const char *found = memrchr(text.bytes, byte, text.size);

	return found ? gt_span_between(found + 1, text.bytes + text.size) : text;
}

int gt_chrome_ftrace_line(struct gt_chrome *chrome, struct gt_text line)
{
	static const char title[] = ": sched_switch: ";
	struct gt_text fields = gt_span_past(line, title);

	if (!fields.size && gt_span_matches(line, "CPU:# [LOST*EVENTS]*"))
		gt_import_loss(chrome->import, line);
	if (!fields.size)
		return 0;

	struct gt_text header = gt_span_between(line.bytes, fields.bytes - strlen(title));
	struct gt_text state = gt_span_past(fields, " prev_state=");
	struct gt_text name = gt_span_past(fields, " next_comm=");
	struct gt_text next = gt_span_past(name, " next_pid=");
	int64_t pid = gt_decimal_leading(gt_span_trim(past_last(header, '(')));
	struct gt_switch change = {
		.cpu = (int32_t)gt_decimal_leading(past_last(header, '[')),
		.next_thread = (int32_t)gt_decimal_leading(next),
		.previous_state = gt_import_name(chrome->import, gt_span_split(&state, ' '))};

	if (!gt_decimal_scaled(past_last(header, ' '), SECONDS_TO_NS, &change.time))
		change.time = INT64_MIN;
	if (next.size) {
		name = gt_span_between(name.bytes, next.bytes - strlen(" next_pid="));
		change.next_name =
			gt_chrome_name(chrome, (struct gt_json_value){name, GT_JSON_ESCAPED});
	}
	if (pid && gt_span_has(header, ") ["))
		gt_scheduler_thread(&chrome->scheduler,
				    gt_decimal_leading(gt_span_past(fields, " prev_pid=")), pid);
	return gt_scheduler_switch(&chrome->scheduler, change);
}
