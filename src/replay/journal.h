/* What each step of one round found in the memory that it can reach, and what it left there. A step
 * is a kernel, a copy, a fill, an upload or a read-back. A region that changed was written, and any
 * other may have been read; from that a search follows data back to where it came from.
 *
 * The steps of a recording are the same in every round, unless a graph's condition, which is a step
 * too, decides otherwise. So are their uses, but for those that pointers in memory lead to. A
 * journal holds no pointer but its three arrays. */
#ifndef GT_REPLAY_JOURNAL_H
#define GT_REPLAY_JOURNAL_H

#include "replay/regions.h"

#define GT_NO_STEP SIZE_MAX

struct gt_use {
	struct gt_region region;
	uint32_t before, after; /* In the journal's contents, where equal ones are one. */
	int32_t argument;	/* Or -1. */
	bool is_overwritten;	/* See struct gt_reached. */
	bool is_fresh;		/* Nothing has used it since it was allocated. */
	bool is_watched;	/* Nothing leads to it. */
};

struct gt_journal_step {
	enum gt_op_code code;
	struct gt_position
		position; /* Of a kernel; otherwise of the next launch, or its graph's. */
	uint64_t index;	  /* Of its operation, or its graph's launch. */
	uint64_t place;	  /* See gt_pass_place. */
	uint64_t iteration;
	/* Hashes of a kernel's name, and of its operator's or 0. */
	uint64_t kernel, operator_name;
	uint64_t marks; /* For the hooks. */
	size_t first_use, use_count;
};

/* Zeroed is empty. */
struct gt_journal {
	GT_ARRAY(struct gt_journal_step) steps;
	GT_ARRAY(struct gt_use) uses;
	GT_ARRAY(struct gt_contents) contents;
};

/* Any member may be 0. A round may be made twice, so the calls must bear that. */
struct gt_journal_hooks {
	/* As an inspector's, with `context` as the pass's inspection. */
	int (*before)(struct gt_pass *pass, const struct gt_op *op);
	int (*after)(struct gt_pass *pass, const struct gt_op *op);
	void *context;
	/* Gives a step's marks. It changes no memory. */
	uint64_t (*mark)(struct gt_pass *pass, const struct gt_op *op);
	size_t step_limit;
	const struct gt_journal *compared; /* The round ends soon after it differs from this. */
	bool may_lack_tables;	  /* A first round is not made again for what tables point into. */
	bool hashes_only;	  /* Is faster, and leaves out all that a scan tells of floats. */
	struct gt_region watched; /* Every kernel uses it too, to find who writes it. */
};

/* Replaces the journal with that of one more round. Returns as a pass's functions do. */
int gt_journal_round(struct gt_pass *pass, struct gt_journal *journal,
		     const struct gt_journal_hooks *hooks);
void gt_journal_finish(struct gt_journal *journal);

static inline const struct gt_use *gt_step_use(const struct gt_journal *journal, size_t step,
					       size_t use)
{
	return &journal->uses.items[journal->steps.items[step].first_use + use];
}

static inline const struct gt_contents *gt_use_contents(const struct gt_journal *journal,
							const struct gt_use *use, bool after)
{
	return &journal->contents.items[after ? use->after : use->before];
}

/* A kernel that stores what was there already is seen only in a fresh region. */
static inline bool gt_use_is_written(const struct gt_use *use)
{
	return use->before != use->after || use->is_overwritten || use->is_fresh;
}

static inline bool gt_use_may_be_read(const struct gt_use *use)
{
	return !use->is_overwritten && !use->is_fresh && !use->is_watched;
}

/* lineage.c: reading journals. */

/* The same use in another journal of the recording, or NULL. */
const struct gt_use *gt_journal_twin(const struct gt_journal *journal, size_t step, size_t use,
				     const struct gt_journal *other);
/* Whether a region differs after a step of `a`. `use` receives which. */
bool gt_journal_step_differs(const struct gt_journal *a, const struct gt_journal *b, size_t step,
			     size_t *use);
/* The first such step, or GT_NO_STEP. */
size_t gt_journal_first_difference(const struct gt_journal *a, const struct gt_journal *b,
				   size_t *use);
/* The last step before `step` that wrote into a region, or GT_NO_STEP. */
size_t gt_journal_writer(const struct gt_journal *journal, size_t step,
			 const struct gt_region *region);
/* The same, going on through copies to a kernel, an upload or a fill. */
size_t gt_journal_source(const struct gt_journal *journal, size_t step, struct gt_region region);
/* The read-back at this place, which outside a graph is its index, or GT_NO_STEP. */
size_t gt_journal_readback(const struct gt_journal *journal, uint64_t place);

/* As gt_pass_mention. */
void gt_journal_mention(struct gt_pass *pass, const struct gt_journal *journal, const char *role,
			size_t step);

/* Whether a use's contents are what a search is after, before or after its step. */
typedef bool gt_bad_fn(const void *context, size_t step, size_t use, bool after);

gt_bad_fn gt_is_any;

struct gt_slice_step {
	size_t step;
	size_t use;	/* One through which it passed bad contents on. */
	bool is_origin; /* None of its inputs was bad. */
};

/* The earliest first. Zeroed is empty; free its items. */
struct gt_data_slice {
	struct gt_slice_step *items;
	size_t count, capacity;
};

/* Replaces the slice with the steps before `step` through which bad contents came to it. False when
 * out of memory. */
bool gt_journal_trace(const struct gt_journal *journal, size_t step, gt_bad_fn *is_bad,
		      const void *context, struct gt_data_slice *slice);

#endif
