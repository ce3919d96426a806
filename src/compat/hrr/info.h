/* The layout of hrr-playback's --info, for whatever can describe itself in these terms. */
#ifndef GT_COMPAT_HRR_INFO_H
#define GT_COMPAT_HRR_INFO_H

#include "import/hrr/events.h"
#include "replay/replay.h"

struct gt_hrr_process {
	int64_t pid, parent_pid;
	bool complete;
	uint64_t events, blobs;
	const char *path;
};

void gt_hrr_print_root(const char *path, int64_t owner_pid, const struct gt_hrr_process *processes,
		       size_t count);

struct gt_hrr_event {
	uint64_t sequence, thread;
	int64_t time;
	uint16_t type;	       /* Orders the breakdown. */
	const char *type_name; /* Lasts as long as the archive. */
	struct gt_text kernel; /* No bytes unless it is a launch; the next three are then set. */
	uint64_t grid[3], block[3], shared_bytes;
	const char *details; /* Only when they were asked for. */
};

typedef void gt_hrr_event_fn(void *context, const struct gt_hrr_event *event);

struct gt_hrr_archive {
	const char *path;
	void *source;
	/* Delivers every event, in order if `details` is set, and may be called again. */
	int (*read)(struct gt_hrr_archive *archive, bool details, gt_hrr_event_fn *deliver,
		    void *context, struct gt_error *err);
	/* Known after one reading. */
	enum gt_hrr_ending ending;
	uint64_t blobs, code_objects;
};

struct gt_hrr_counts {
	uint64_t events, kernels;
};

int gt_hrr_count(struct gt_hrr_archive *archive, struct gt_hrr_counts *counts,
		 struct gt_error *err);
int gt_hrr_print_archive(struct gt_hrr_archive *archive, bool with_events, struct gt_error *err);

/* Appends what the details of every launch begin with. The event has its kernel. */
void gt_hrr_describe_launch(struct gt_buffer *out, const struct gt_hrr_event *event,
			    uint64_t stream, size_t arguments);

#endif
