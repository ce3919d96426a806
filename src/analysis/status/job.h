/* A job as its ranks' states show it at one moment, and the verdict on it. job.c gathers it,
 * verdict.c follows the waits, and the others put it into words. */
#ifndef GT_ANALYSIS_STATUS_JOB_H
#define GT_ANALYSIS_STATUS_JOB_H

#include "analysis/view/document.h"
#include "import/rank_states.h"

#define GT_JOB_NONE UINT32_MAX

/* An operation that a rank has not got past. */
struct gt_job_wait {
	uint32_t communicator; /* Or GT_JOB_NONE. */
	gt_name call;
	uint64_t number;
	int64_t bytes;
	int32_t peer, own; /* As the operation numbers them. */
	uint8_t kind;
	bool is_certain; /* Otherwise its GPU is not observed, and it may have ended. */
};

struct gt_job_rank {
	const struct gt_rank_file *file;
	int64_t pid;
	gt_name host, stack, error, kernel;
	gt_name host_call, last_call;
	uint32_t flags;
	uint8_t gpu, activity;
	bool is_unreadable; /* Its state is lost, or may be, so no wait blames it. */
	bool is_frozen;	    /* It lives, but even our thread in it does not run. */
	int64_t quiet_ns, inactive_ns, waiting_ns, step_ns;
	bool step_is_estimated;
	double gpu_busy_share;
	int64_t lost, stalls;
	uint32_t first_wait, wait_count;
	uint32_t first_link, link_count;

	/* From gt_job_judge. */
	bool is_blocked;    /* It waits for other ranks. */
	bool is_reached;    /* A long wait leads to it. */
	uint32_t awaits;    /* One of the ranks that it waits for, or GT_JOB_NONE. */
	uint8_t fault;	    /* An enum gt_job_fault. */
	uint32_t blamed_by; /* The wait that it holds up, or GT_JOB_NONE. */
};

struct gt_job_member {
	uint32_t rank; /* An index into the job's. */
	int32_t own;   /* Its rank in the communicator. */
	uint64_t entered, finished;
	gt_name last_call;
	bool is_unobserved;
	/* What it called as the communicator's `conflict`, if that is still known. */
	gt_name disputed_call;
	int64_t disputed_bytes;
};

struct gt_job_communicator {
	uint64_t identity;
	gt_name name;
	int32_t size;
	GT_ARRAY(struct gt_job_member) members; /* Those that have entered least come first. */
	uint64_t conflict; /* The first collective on which they disagree, or 0. */

	/* From gt_job_judge. */
	size_t absent_visited;
	uint64_t inspected;
	bool is_suspect; /* All have arrived. */
};

/* In order of precedence. */
enum gt_job_fault {
	GT_FAULT_NONE,
	GT_FAULT_GPU_ERROR,
	GT_FAULT_DIED,
	GT_FAULT_FROZEN,
	GT_FAULT_MISMATCH,
	GT_FAULT_GPU_STUCK,
	GT_FAULT_ABSENT,
	GT_FAULT_DEADLOCK,
	GT_FAULT_BUSY, /* It is late but at work, which is no stall. */
	GT_FAULTS
};

struct gt_job {
	struct gt_catalog catalog;
	struct gt_rank_files files;
	GT_ARRAY(struct gt_job_rank) ranks;
	GT_ARRAY(struct gt_job_wait) waits;
	GT_ARRAY(struct gt_rank_link) links; /* With the job's communicators. */
	GT_ARRAY(struct gt_job_communicator) communicators;
	struct gt_map communicator_by_identity;
	struct gt_map member_by_place; /* By communicator and rank in it: 1 more than the rank. */
	bool is_running;
	int64_t threshold;

	/* From gt_job_judge. */
	bool is_stalled;
	bool is_inferred; /* No wait says whom it is for, so those that do not wait are blamed. */
	bool blames_network;   /* All that are waited for have arrived. */
	bool blames_unseen;    /* The tape lacks the ranks that are waited for. */
	uint32_t longest_wait; /* The rank that has waited longest, or GT_JOB_NONE. */
};

/* Reads and judges it, with fresh stacks of any live ranks at fault. A threshold of 0 is the usual
 * one. Finish it even when this fails. */
int gt_job_examine(struct gt_job *job, const char *folder, int64_t threshold, bool wants_stacks,
		   struct gt_error *err);
void gt_job_finish(struct gt_job *job);

int gt_job_judge(struct gt_job *job, struct gt_error *err);

static inline bool gt_job_is_at_fault(const struct gt_job_rank *rank)
{
	return rank->fault && rank->fault != GT_FAULT_BUSY;
}

/* As its launcher saw it, or else as it said itself; or -1. Only the launcher's comes with the
 * order in which the ranks left, without which one that failed cannot be told from one that
 * followed. */
static inline int gt_job_exit_code(const struct gt_job_rank *rank)
{
	return rank->file->exit_code >= 0 || rank->file->signal
		       ? rank->file->exit_code
		       : (int)(rank->flags >> GT_RANK_EXIT_SHIFT) - 1;
}

/* The wait by which a rank is best described, or NULL. */
static inline const struct gt_job_wait *gt_job_first_wait(const struct gt_job *job,
							  const struct gt_job_rank *rank)
{
	return rank->is_blocked && rank->wait_count ? &job->waits.items[rank->first_wait] : NULL;
}

/* Its lines are the verdict. The document borrows from the job. */
void gt_job_describe(struct gt_job *job, struct gt_document *document);
int gt_job_write_prometheus(FILE *out, const struct gt_job *job, const char *tape,
			    struct gt_error *err);

#endif
