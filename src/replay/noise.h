/* Finds out why read-backs differ from the recording, by replaying again. */
#ifndef GT_REPLAY_NOISE_H
#define GT_REPLAY_NOISE_H

#include "replay/journal.h"

#define GT_NOISE_FEW_ROUNDS 3
#define GT_NOISE_ROUND_LIMIT 8

/* For a result in which they do: fills in its `noise`, and the culprit if replays vary. */
void gt_noise_explain(const struct gt_replay_plan *plan, struct gt_replay_result *result);

/* For a rank alone, whose read-backs do not show what it only sends to its peers: if that varies by
 * more than rounding, gives the result its culprit and returns true. */
bool gt_noise_is_sent(const struct gt_replay_plan *plan, struct gt_replay_result *result);

/* For a rank that runs together with the others, which all make the same number of rounds: fills in
 * the result's `noise`, and no culprit. */
void gt_noise_measure(const struct gt_replay_plan *plan, struct gt_pass_progress *progress);

/* Whether floats lie no further from these than sums in another order do. */
bool gt_noise_is_rounding(enum gt_number_type type, const struct gt_contents *contents,
			  double distance);

/* Whether memory without a type, scanned as float32, differs in more than small integers. */
bool gt_noise_is_of_floats(const struct gt_contents *contents, double distance);
/* Whether a read-back at this distance differs only by rounding. */
bool gt_noise_only_rounds(const struct gt_observation *seen, double distance);

/* The rest is for a setup's `drive`, and returns as a pass's functions do. */

struct gt_readback_noise {
	double spread; /* Between two rounds, at most. */
	bool varies;
	double near_spread; /* With its neighbours. */
	bool near_varies;
};

/* The read-backs of several rounds. Zeroed is empty. */
struct gt_noise_study {
	struct gt_observations rounds[GT_NOISE_ROUND_LIMIT];
	size_t round_count;
	bool varies_unseen; /* A kernel's output does, if no read-back. */
	GT_ARRAY(struct gt_readback_noise) readbacks;
};

/* Makes a round and adds its read-backs. Without a journal it runs at full speed. */
int gt_noise_round(struct gt_pass *pass, struct gt_noise_study *study, struct gt_journal *journal,
		   const struct gt_journal_hooks *hooks);
/* Makes as many more as it takes to fill in the result's `noise`. */
int gt_noise_settle(struct gt_pass *pass, struct gt_noise_study *study);
void gt_noise_study_finish(struct gt_noise_study *study);
/* NULL unless that round compared the read-back. */
const struct gt_observation *gt_noise_seen(const struct gt_noise_study *study, size_t round,
					   size_t number);
/* A read-back's number, or their count if none varies. */
size_t gt_noise_first_varying(const struct gt_noise_study *study);

/* noise_origin.c */

/* For a settled study: gives the result its culprit, or what else it can name. */
int gt_noise_find_origin(struct gt_pass *pass, struct gt_noise_study *study);

struct gt_journal_pair {
	const struct gt_journal *a, *b;
};

/* Its context is such a pair. */
gt_bad_fn gt_journals_differ;

/* The first step of a slice that left something different, or NULL. A slice also has those that
 * wrote the memory as another type, as a snapshot does. */
const struct gt_slice_step *gt_first_that_differs(const struct gt_journal_pair *pair,
						  const struct gt_data_slice *slice);

/* Two rounds first differed in this use. Gives the step that made it differ, which takes more
 * rounds where no argument leads to that memory, or GT_NO_STEP. */
int gt_noise_attribute(struct gt_pass *pass, const struct gt_journal *a, const struct gt_journal *b,
		       size_t *step, size_t use);

#endif
