/* Turns context switches into slices on a CPU, and writes each process's to a file. A reader
 * joins that to the file that the process wrote itself. */
#ifndef GT_HOST_SYSTEM_SCHEDULE_H
#define GT_HOST_SYSTEM_SCHEDULE_H

#include "base/map.h"
#include "host/system/rings.h"

/* Zeroed, with `folder` set, is empty. */
struct gt_schedule {
	const char *folder;
	struct gt_map processes; /* By pid. */
	struct gt_map threads;
	GT_ARRAY(struct gt_running {
		uint32_t thread; /* 0 while none of the program's runs there. */
		int64_t since;
	})
	cpus;
	struct gt_scheduled_process *first; /* Kept open to the end, for the count of losses. */
	bool failed;
	struct gt_error failure;
};

void gt_schedule_add(struct gt_schedule *schedule, const struct gt_sched_record *sched);
/* Puts what has been added into the files, in case this process is killed. */
void gt_schedule_flush(struct gt_schedule *schedule);
int gt_schedule_finish(struct gt_schedule *schedule, int64_t time, uint64_t lost,
		       struct gt_error *err);

#endif
