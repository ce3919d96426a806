/* FILE.gtape.status: where a process is among its communicators. It has one size however long the
 * run, and is overwritten in place. docs/reference/tape-format.md specifies it, so only add. */
#ifndef GT_STREAM_RANK_STATE_H
#define GT_STREAM_RANK_STATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GT_RANK_STATE_MAGIC "\x89GTRANK\n"
#define GT_USUAL_STALL_NS INT64_C(30000000000)
#define GT_RANK_CALL_NAMES 128
#define GT_RANK_OPERATIONS 256
#define GT_RANK_LINKS 64
#define GT_RANK_COMMUNICATORS 256 /* Number 0 stands for one that is not known. */
#define GT_RANK_STACK_SIZE 32768

enum gt_rank_operation_kind {
	GT_RANK_OTHER, /* Whom it waits for is not known. */
	GT_RANK_COLLECTIVE,
	GT_RANK_EVEN_COLLECTIVE, /* Every rank must give the same size. */
	GT_RANK_SEND,
	GT_RANK_RECEIVE,
};

static inline bool gt_rank_is_collective(unsigned kind)
{
	return kind == GT_RANK_COLLECTIVE || kind == GT_RANK_EVEN_COLLECTIVE;
}

enum gt_rank_operation_stage {
	GT_RANK_DONE,
	GT_RANK_CALLING,    /* The host is in the call. */
	GT_RANK_QUEUED,	    /* The GPU has yet to finish it. */
	GT_RANK_UNOBSERVED, /* It was queued for a GPU whose work is not timed. */
	GT_RANK_STARTED,    /* It has a request of MPI's, */
	GT_RANK_AWAITED,    /* for which the host has been waiting. */
};

struct gt_rank_operation {
	uint64_t serial; /* From 1. It lies at this index, modulo their count. */
	uint64_t number; /* Among its communicator's collectives or its link's messages; or 0. */
	int64_t start;	 /* On the tape's clock, or 0. */
	int64_t bytes;	 /* Negative when unknown, as is `peer`. */
	int32_t peer;	 /* With a `number`, a rank of the communicator; otherwise of the job. */
	uint8_t name, communicator, kind, stage;
};

/* The messages between this rank of a GPU's communicator and one other. */
struct gt_rank_link {
	uint64_t sent, received;
	int32_t peer;
	uint32_t communicator;
};

struct gt_rank_communicator {
	uint64_t identity; /* The same on all its ranks. */
	uint64_t entered, finished;
	int32_t rank, size; /* -1 and 0 when unknown. */
	uint8_t last_call;
	uint8_t is_closed;
	uint8_t is_on_gpu;
	uint8_t is_unobserved; /* `finished` is not known. */
	char name[76];
};

/* What the oldest work that the GPU has not finished is. */
enum gt_rank_gpu {
	GT_RANK_GPU_UNKNOWN,
	GT_RANK_GPU_IDLE,
	GT_RANK_GPU_COMPUTES,
	GT_RANK_GPU_BEFORE, /* Untimed work, ahead of that which is named. */
	GT_RANK_GPU_COMMUNICATES,
	GT_RANK_GPU_IN_GRAPH,
};

enum gt_rank_activity {
	GT_RANK_INACTIVE,
	GT_RANK_WRITES,
	GT_RANK_READS,
	GT_RANK_RUNS_GPU_WORK,
};

enum gt_rank_flag {
	GT_RANK_IS_LOCKED = 1 << 0, /* The process holds an flock on the file while it lives. */
	GT_RANK_HAS_EXITED = 1 << 1,
	GT_RANK_HAS_FINALIZED = 1 << 2,
};

/* Above the flags is 1 more than the status with which the process exited, or 0. */
#define GT_RANK_EXIT_SHIFT 16

/* Lengths of time are up to `seen_at`, and hold only while `serial` equals `seen_serial`. */
struct gt_rank_header {
	char magic[8];
	int32_t rank, ranks, pid;
	uint32_t flags;
	uint64_t serial, seen_serial;
	int64_t seen_at, period_ns; /* On the real-time clock, and how often it is renewed. */
	int64_t quiet_ns;	    /* Since an operation began or ended. */
	int64_t inactive_ns;	    /* Since `activity`. */
	int64_t waiting_ns;	    /* Over the whole run, from samples. */
	int64_t step_ns;	    /* Of the latest marked step, or 0. */
	int64_t gpu_busy_ppm;	    /* Negative when unknown. */
	uint64_t lost, stalls;
	uint64_t stack_serial; /* `serial` when the stacks were taken, */
	int64_t stack_at;
	int64_t answered; /* and the request that they answer. */
	uint32_t stack_size;
	uint16_t communicators; /* One more than the highest in use. */
	uint8_t gpu, activity;
	char host[64];
	char host_call[64]; /* The traced call that a quiet process is in. */
	char error[112];    /* The first error that its GPU cannot recover from. */
	char kernel[512];   /* The work that `gpu` speaks of. */
};

struct gt_rank_state {
	struct gt_rank_header header;
	char names[GT_RANK_CALL_NAMES][32];
	struct gt_rank_operation operations[GT_RANK_OPERATIONS];
	struct gt_rank_link links[GT_RANK_LINKS];
	struct gt_rank_communicator communicators[GT_RANK_COMMUNICATORS];
	char stack[GT_RANK_STACK_SIZE]; /* As in stack.h: Python's frames, then the native ones. */
};

_Static_assert(sizeof(struct gt_rank_header) == 896 && sizeof(struct gt_rank_operation) == 40 &&
		       sizeof(struct gt_rank_communicator) == 112 &&
		       offsetof(struct gt_rank_state, stack) == 45440,
	       "these sizes are part of the format");

/* How much of the beginning says everything but the stacks. */
static inline size_t gt_rank_state_used(const struct gt_rank_header *header)
{
	return offsetof(struct gt_rank_state, communicators) +
	       header->communicators * sizeof(struct gt_rank_communicator);
}

#endif
