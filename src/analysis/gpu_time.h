/* Where each GPU's time went, from its first piece of work to its last. */
#ifndef GT_ANALYSIS_GPU_TIME_H
#define GT_ANALYSIS_GPU_TIME_H

#include "analysis/amount.h"
#include "analysis/work.h"
#include "stream/source.h"

/* A moment when several run belongs to the first of them. */
enum gt_activity {
	GT_ACTIVITY_COMPUTE,
	GT_ACTIVITY_COMMUNICATION,
	GT_ACTIVITY_COPY, /* And memsets. */
	GT_ACTIVITIES
};

enum gt_idle_cause {
	GT_IDLE_HOST,	 /* The next work had not been launched. */
	GT_IDLE_SYNC,	 /* The same, after the host waited for the GPU to run dry. */
	GT_IDLE_COPY,	 /* The same after a blocking copy, or a copy was being staged. */
	GT_IDLE_LAUNCH,	 /* The next kernel had been launched, and had not started. */
	GT_IDLE_UNKNOWN, /* The trace lacks the launch. */
	GT_IDLE_CAUSES
};

struct gt_delays {
	int64_t count;
	int64_t total_ns;
	int64_t mean_ns;
	int64_t min_ns;
	int64_t max_ns;
};

struct gt_gpu {
	gt_name name;
	uint32_t process;
	int64_t pid;
	int64_t rank;
	int64_t device;
	int64_t span_ns; /* Busy plus idle. */
	int64_t busy_ns;
	int64_t idle_ns;
	double busy_share;
	int64_t activity_ns[GT_ACTIVITIES];
	int64_t hidden_ns[GT_ACTIVITIES]; /* It ran behind an activity that comes first. */
	double overlap_share;		  /* Of all communication, what ran behind compute. */
	int64_t idle_by_cause[GT_IDLE_CAUSES];
	struct gt_delays latency; /* From launch to start, of kernels sent to an idle GPU. */
	struct gt_delays queued;  /* The same of all kernels. */
	int64_t early;		  /* Kernels that start before their launch. */
	int64_t stream_overlaps;  /* Work that starts before the last on its stream ends. */
	int64_t stream_overlap_ns;

	int64_t most_covered;
	int64_t cursor;
	int64_t busy_until;
	int64_t until[GT_ACTIVITIES];
	int64_t last_launch;
	enum gt_idle_cause drained_by;
	bool last_was_copy;
	bool started;
};

struct gt_lane_state {
	uint32_t gpu;
	int64_t until;
	int64_t covered; /* Pieces that lie within the one that runs until then. */
};

/* Hears of each stretch of time that a GPU spent on one activity. */
typedef void gt_activity_fn(void *context, size_t gpu, enum gt_activity activity, int64_t from,
			    int64_t to);

struct gt_gpu_time {
	GT_ARRAY(struct gt_gpu) gpus; /* In order of process and device. */
	struct gt_lane_state *lanes;
	gt_activity_fn *listener;
	void *listener_context;

	const struct gt_source *source;
	bool is_cut;
	size_t first_of_process;
};

/* For the lanes of a queue that has all its work. */
int gt_gpu_time_init(struct gt_gpu_time *time, const struct gt_source *source,
		     const struct gt_work_queue *queue, struct gt_error *err);
/* Again, after GPUs of other processes were added. */
void gt_gpu_time_name(struct gt_gpu_time *time);
/* Both take the queue's pieces in its order. */
void gt_gpu_time_add(struct gt_gpu_time *time, const struct gt_work *work,
		     enum gt_activity activity);
void gt_gpu_time_add_wait(struct gt_gpu_time *time, const struct gt_work *wait);
void gt_gpu_time_close(struct gt_gpu_time *time);
void gt_gpu_time_finish(struct gt_gpu_time *time);

#endif
