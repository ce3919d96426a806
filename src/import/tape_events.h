/* Turns the records of a tape into events. */
#ifndef GT_IMPORT_TAPE_EVENTS_H
#define GT_IMPORT_TAPE_EVENTS_H

#include "stream/source.h"
#include "tape/contents.h"

/* One pass over one process. */
struct gt_tape_pass {
	struct gt_tape_process *process;
	uint32_t index; /* The process's, in the catalog. */
	bool details;
	gt_event_fn *deliver;
	void *context;
	struct gt_error *err;
};

struct gt_tape_decoder;

/* NULL when out of memory. */
struct gt_tape_decoder *gt_tape_decoder_create(struct gt_catalog *catalog);
/* Accepts NULL. */
void gt_tape_decoder_destroy(struct gt_tape_decoder *decoder);

/* What cannot be delivered becomes notes of the process. */
int gt_tape_deliver_block(struct gt_tape_decoder *decoder, const struct gt_tape_pass *pass,
			  size_t block);
int gt_tape_deliver_unfinished(struct gt_catalog *catalog, const struct gt_tape_pass *pass);

#endif
