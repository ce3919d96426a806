/* A pass: one or more rounds through a recording, on one opening of a back end.
 *
 * One thread walks the tape and owns the struct gt_pass. Under --multi-thread it hands tasks to
 * workers, which call only gt_pass_execute and what that calls. Every operation's ids and ranges
 * have been checked by the walk. Functions here return 0, -1, GT_REPLAY_FAULT,
 * GT_REPLAY_RELAUNCH or GT_REPLAY_HANG, and fill the pass's `err`. */
#ifndef GT_REPLAY_PASS_H
#define GT_REPLAY_PASS_H

#include "replay/box.h"
#include "replay/plan.h"
#include "replay/scan.h"

#include <stdatomic.h>

#define GT_NEVER UINT64_MAX
#define GT_REPLAY_HANG (-4)

/* How far the passes have come. A child keeps it in memory that it shares with its parent, who
 * reads it when the child has ended, died or been stopped. */
struct gt_pass_progress {
	_Atomic uint64_t heartbeats; /* The watchdog fires when these stop. */
	_Atomic bool watchdog_paused;
	_Atomic bool returned; /* Otherwise the process died, or hung. */

	uint64_t index;		  /* Of the operation at hand. */
	uint64_t in_flight;	  /* Kernels that were launched and not yet seen to end. */
	uint64_t first_in_flight; /* The launch of the first of them. */
	struct gt_position latest;
	uint64_t round;	  /* How many have begun. */
	bool is_filtered; /* Not in the pass that warms up. */
	bool has_resumed; /* From a checkpoint. */
	struct gt_replay_result result;
};

struct gt_pass;

/* Called round each operation of a pass, which then has one thread. It sees a graph's launch, and
 * inside that its nodes if the graph is expanded, as it is wherever kernels run alone. A kernel is
 * a GT_OP_LAUNCH of tape/operation.h. Any member may be NULL. */
struct gt_inspector {
	int (*before)(struct gt_pass *pass, const struct gt_op *op);
	int (*after)(struct gt_pass *pass, const struct gt_op *op); /* Unless the round ended. */
	int (*at_end)(struct gt_pass *pass);   /* Of each round that got there. */
	void (*release)(struct gt_pass *pass); /* Frees what the `inspection` owns. */
	/* Of the pass's `inspection`, which starts zeroed and spans its rounds. */
	size_t state_size;
	/* Graphs run node by node, and only one stream has work at a time. So what `before` and
	 * `after` queue on an operation's stream brackets just that, without a wait. */
	bool in_order;
};

struct gt_pass_setup {
	const struct gt_inspector *inspector; /* Or NULL. */
	uint64_t rounds;		      /* 0 for those of --repeat, or else one. */
	/* From this launch on, each kernel runs alone and is waited for: 0 for all, or GT_NEVER. */
	uint64_t serialize_from;
	bool is_filtered;
	/* NULL, or the result of the pass that this one repeats, without the listener. */
	const struct gt_replay_result *earlier;
	/* NULL, or makes the rounds itself, with gt_pass_round. It finds `context` in the setup. */
	int (*drive)(struct gt_pass *pass);
	void *context;
};

/* Work for the back end that needs nothing else of the pass's changing state. */
struct gt_task {
	struct gt_op op;
	struct gt_replay_kernel kernel; /* Of a launch; its `op` is set when the task is run. */
	struct gt_readback *readback;
	bool then_synchronize;
};

/* A read-back of one round, for those who compare rounds. */
struct gt_observation {
	struct gt_difference place;
	uint64_t site; /* The same for those that one line of a program makes again and again. */
	bool was_compared, differs;
	bool has_recorded, may_hold_floats;
	struct gt_contents got, recorded; /* As float32, where it has no type. */
};

/* By the read-back's number. */
struct gt_observations {
	struct gt_observation *items;
	size_t count, capacity;
};

struct gt_pass {
	const struct gt_replay_plan *plan;
	const struct gt_replay_options *options;
	const struct gt_pass_setup *setup;
	const struct gt_replay_backend *backend;
	void *state;
	struct gt_pass_progress *progress;
	struct gt_replay_totals *totals;
	struct gt_error *err;
	const struct gt_inspector *inspector; /* Or NULL. */
	void *inspection;
	struct gt_observations *observations; /* NULL, or the next round fills them. */
	char *scratch;			      /* GT_BLOB_LIMIT bytes. */

	struct gt_map resident_code;	/* Id to the index of its operation, plus 1. */
	struct gt_map replacement_code; /* To an id. */
	struct gt_map own_streams;	/* By device. */
	uint64_t own_id_count;
	bool has_kept_code; /* With its globals, from the round before. */
	bool has_counted;   /* A round has filled in the result's totals; later ones use these. */
	struct gt_replay_totals uncounted;
	struct gt_scans scans;
	struct gt_map declared_types; /* By the index of a kernel's operation, and the argument. */
	struct gt_map steps_with_tables; /* See journal.c. */
	bool knows_tables;
	bool shows_sent; /* A search sets it to take what collectives read for read-backs. */
	/* A search sets it whose experiments count steps: conditions then decide in every round as
	 * in the first that came to them. */
	bool keeps_path;
	struct gt_map path;		  /* Their values, by place and iteration. */
	struct gt_checkpoint *checkpoint; /* NULL, or a search's. */
	struct gt_together *together;	  /* NULL unless a library runs the collectives. */
	struct gt_staging *staging;	  /* Likewise. */

	/* The rest begins anew in each round. */
	uint64_t round;
	struct gt_op_walk walk;
	const struct gt_replay_listener *listener;
	const char *filter;
	bool ended; /* Set it to stop early. */
	bool skips; /* Set it in an inspector's `before` that has done the operation itself. */
	bool is_catching_up; /* With a checkpoint, which will replace all memory. */
	bool has_launched;
	bool has_skipped;    /* A kernel or a collective was left out. */
	int64_t node;	     /* Of the kernel at hand in an expanded graph, or GT_NO_NODE. */
	uint64_t graph_node; /* The index of any node at hand, or 0. */
	uint64_t iteration;  /* How often that has run before in this launch. */
	uint32_t decision;   /* The value of the latest condition. */
	uint64_t kernel_count;
	uint64_t collective_count, collective_shape; /* With the one at hand, and of that. */
	uint64_t last_launched;			     /* A kernel or a graph. */
	struct gt_map learnt_types;		     /* See regions.c. */
	uint64_t busy_stream; /* The only one with unfinished work: 0 for none, or GT_NEVER. */
	bool has_new_memory;  /* The back end may be zeroing it. */
	int64_t first_kernel_time, last_progress_time;
	struct gt_prefetch *prefetch;
	struct gt_threads *threads;
	struct gt_readbacks *readbacks;
};

gt_warn_fn gt_ignore_warning;

/* Opens the back end, runs the rounds and fills in `progress`. */
void gt_pass_run(const struct gt_replay_plan *plan, const struct gt_pass_setup *setup,
		 struct gt_pass_progress *progress);

/* For a setup's `drive`: one more round, from fresh memory. `inspector` may be NULL, and its
 * `release` and `state_size` are not used. The first round gives the result its totals. */
int gt_pass_round(struct gt_pass *pass, const struct gt_inspector *inspector, void *inspection);

static inline void gt_pass_heartbeat(struct gt_pass *pass)
{
	_Atomic uint64_t *heartbeats = &pass->progress->heartbeats;

	atomic_store_explicit(heartbeats,
			      atomic_load_explicit(heartbeats, memory_order_relaxed) + 1,
			      memory_order_relaxed);
}

static inline bool gt_pass_is_serialized(const struct gt_pass *pass)
{
	return pass->walk.launch >= pass->setup->serialize_from;
}

static inline struct gt_position gt_pass_position(const struct gt_pass *pass)
{
	return (struct gt_position){pass->walk.launch, pass->node};
}

/* Tells apart the operations of a round, where a graph's nodes share their launch's index. */
static inline uint64_t gt_pass_place(const struct gt_pass *pass)
{
	return pass->walk.index | pass->graph_node << 40;
}

/* For an inspector: ends the round, with the kernel at hand as the exact culprit. `damaged` may be
 * NULL. The message follows the verdict. */
void gt_pass_blame(struct gt_pass *pass, const struct gt_allocation *damaged, const char *format,
		   ...) GT_PRINTF(3, 4);

/* The same for any kernel, or with NULL for none. `damaged` may be empty. */
void gt_pass_blame_at(struct gt_pass *pass, const struct gt_position *position,
		      struct gt_range damaged, const char *format, ...) GT_PRINTF(4, 5);
/* Adds a line under the culprit: the role, then what the operation was and the user's line. In a
 * graph's launch `node` says which kernel. */
void gt_pass_mention(struct gt_pass *pass, const char *role, uint64_t index, int64_t node);

/* Does one operation of the tape or of an expanded graph, between the inspector's calls. */
int gt_pass_perform(struct gt_pass *pass, const struct gt_op *op);

/* queue.c: handing work to the back end, and knowing what has ended. */

/* Runs a task, or gives it to its thread. */
int gt_pass_submit(struct gt_pass *pass, struct gt_task *task);
/* Runs a task here and now, in any thread. `scratch` holds GT_BLOB_LIMIT bytes. */
int gt_pass_execute(struct gt_pass *pass, struct gt_task *task, char *scratch,
		    struct gt_error *err);
/* Passes on what defines or destroys, once no other thread is in the back end. */
int gt_pass_define(struct gt_pass *pass, const struct gt_op *op);
int gt_pass_destroy(struct gt_pass *pass, enum gt_object_kind kind, uint64_t id);
/* Says that a stream has been given work. */
void gt_pass_note_work(struct gt_pass *pass, uint64_t stream);
/* Waits for all work, unless it is all on the operation's stream. */
int gt_pass_keep_order(struct gt_pass *pass, const struct gt_op *op);
/* Waits for all work so far. */
int gt_pass_synchronize(struct gt_pass *pass);
/* Reads a few bytes once a stream's work so far has ended. */
int gt_pass_read_in_stream(struct gt_pass *pass, uint64_t stream, struct gt_box box, void *bytes);
/* Loads code or builds a graph from `content`, or defines a kernel or a global. A driver may
 * compile for long in these, so the watchdog is paused once no kernel is running, or at once where
 * one may be waiting for a peer. */
int gt_pass_compile(struct gt_pass *pass, const struct gt_op *op, const void *content);

/* transfer.c */

int gt_pass_upload(struct gt_pass *pass, const struct gt_op *op, char *scratch,
		   struct gt_error *err);
/* Writes or reads one piece of a box's packed bytes. Exactly one of `from` and `to` is set. */
int gt_pass_move_piece(struct gt_pass *pass, uint64_t stream, struct gt_box box, size_t piece,
		       const char *from, char *to, struct gt_error *err);
/* Waits for all work, and gives the stream through which the engine itself reaches some memory. */
int gt_pass_own_stream(struct gt_pass *pass, const struct gt_allocation *allocation,
		       uint64_t *stream);
/* For inspectors: at most GT_BLOB_LIMIT bytes of an allocation or its margin. They first wait for
 * all work. */
int gt_pass_read_memory(struct gt_pass *pass, const struct gt_allocation *allocation,
			uint64_t offset, void *bytes, size_t size);
int gt_pass_write_memory(struct gt_pass *pass, const struct gt_allocation *allocation,
			 uint64_t offset, const void *bytes, size_t size);

static inline size_t gt_piece_size(uint64_t size, size_t piece)
{
	return GT_MIN(size - piece * GT_BLOB_LIMIT, GT_BLOB_LIMIT);
}

/* code.c: loading code only once it is needed. */

int gt_pass_load_global(struct gt_pass *pass, const struct gt_op *op);
int gt_pass_load_kernel(struct gt_pass *pass, struct gt_object *kernel);
/* Loads every kernel that the rest of the round launches. */
int gt_pass_load_ahead(struct gt_pass *pass);
int gt_pass_unload_code(struct gt_pass *pass, uint64_t id);
/* Whether it can serve another round as it is. */
bool gt_pass_code_is_stateless(const struct gt_pass *pass, uint64_t id);
/* Loading code again is what resets its variables. */
int gt_pass_unload_stateful_code(struct gt_pass *pass);

/* launch.c */

int gt_pass_launch(struct gt_pass *pass, const struct gt_op *op);
int gt_pass_launch_graph(struct gt_pass *pass, const struct gt_op *op);

/* condition.c */

/* How long a loop has been run node by node. */
struct gt_loop_watch {
	int64_t began;
	uint64_t steps;
};

/* Before a graph's first node: gives its conditions their default values. */
int gt_pass_reset_conditions(struct gt_pass *pass, const struct gt_replay_graph *graph,
			     const struct gt_op *launch);
/* Sets the pass's `decision`. */
int gt_pass_decide(struct gt_pass *pass, const struct gt_op *op);
/* Returns GT_REPLAY_HANG if the watchdog would have stopped the loop at this node by now. */
int gt_pass_watch_loop(struct gt_pass *pass, const struct gt_replay_graph *graph, size_t index,
		       const struct gt_loop_watch *watch);

/* collective.c */

int gt_pass_collective(struct gt_pass *pass, const struct gt_op *op);

/* readback.c */

int gt_pass_read_back(struct gt_pass *pass, const struct gt_op *op);
/* With `has_come`, all its bytes are in `scratch` already. */
int gt_pass_fetch_readback(struct gt_pass *pass, const struct gt_task *task, char *scratch,
			   bool has_come, struct gt_error *err);
int gt_pass_expect(struct gt_pass *pass, const struct gt_op *op);
/* Counts those that nothing came to expect. */
void gt_pass_finish_readbacks(struct gt_pass *pass);

#endif
