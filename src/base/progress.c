#include "base/progress.h"

#include <stddef.h>

static gt_progress_fn *current_listener;

void gt_progress_listen(gt_progress_fn *listener)
{
	current_listener = listener;
}

void gt_progress_report(const char *activity, const char *subject, uint64_t done, uint64_t total)
{
	if (current_listener)
		current_listener(activity, subject, done, total);
}

void gt_progress_end(void)
{
	gt_progress_report(NULL, NULL, 0, 0);
}
