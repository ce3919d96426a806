/* Turns the kernel's context switches into the slices in which each thread ran. */
#ifndef GT_IMPORT_SCHEDULER_H
#define GT_IMPORT_SCHEDULER_H

#include "import/import.h"

struct gt_switch {
	int64_t time;
	int32_t cpu;
	int32_t next_thread; /* 0 is the idle thread. */
	gt_name next_name;
	gt_name previous_state;
};

/* Zeroed, with `import` set, is empty. */
struct gt_scheduler {
	struct gt_import *import;
	struct gt_sorter *switches; /* Held back: a thread's process comes late in a file. */
	struct gt_map process_of_thread;
	struct gt_map process_names;
};

int gt_scheduler_switch(struct gt_scheduler *scheduler, struct gt_switch change);
void gt_scheduler_thread(struct gt_scheduler *scheduler, int64_t thread, int64_t pid);
/* The name applies if one of the process's threads ever runs. */
void gt_scheduler_process(struct gt_scheduler *scheduler, int64_t pid, gt_name name);

/* Emits the slices, unless `status` is a failure, and releases everything. Returns the status. */
int gt_scheduler_finish(struct gt_scheduler *scheduler, int status);

#endif
