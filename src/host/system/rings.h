/* The kernel's records of context switches, which any user may have for their own processes. */
#ifndef GT_HOST_SYSTEM_RINGS_H
#define GT_HOST_SYSTEM_RINGS_H

#include "base/buffer.h"

#include <sys/types.h>

#define GT_THREAD_NAME_SIZE 16

enum gt_sched_kind {
	GT_SCHED_IN,
	GT_SCHED_PREEMPTED,
	GT_SCHED_ASLEEP,
	GT_SCHED_FORKED, /* `parent` made the thread. */
	GT_SCHED_NAMED,
	GT_SCHED_EXECUTED, /* It has a new name too. */
	GT_SCHED_EXITED,
	GT_SCHED_GAP, /* Records of this CPU were lost before now. */
};

struct gt_sched_record {
	int64_t time;
	uint32_t arrival; /* Keeps the order of one CPU's records of the same time. */
	enum gt_sched_kind kind;
	uint32_t cpu;
	uint32_t pid;
	uint32_t thread;
	uint32_t parent;
	char name[GT_THREAD_NAME_SIZE];
};

/* Zeroed is closed. */
struct gt_rings {
	GT_ARRAY(struct gt_ring {
		int fd;
		uint32_t cpu;
		struct perf_event_mmap_page *page;
		uint64_t lost;
	})
	rings;
	size_t data_size;
	GT_ARRAY(struct gt_sched_record) taken;
};

/* They begin with each child's exec. Close them whatever it returns. */
int gt_rings_open(struct gt_rings *rings, pid_t pid, struct gt_error *err);
/* Replaces `taken` with what has happened up to `time`, in order. */
void gt_rings_take(struct gt_rings *rings, int64_t time);
uint64_t gt_rings_lost(const struct gt_rings *rings);
void gt_rings_close(struct gt_rings *rings);

#endif
