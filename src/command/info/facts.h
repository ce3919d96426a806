/* What `info` finds out, and its two ways of saying it. */
#ifndef GT_COMMAND_INFO_FACTS_H
#define GT_COMMAND_INFO_FACTS_H

#include "stream/source.h"
#include "tape/contents.h"

struct gt_process_facts {
	uint64_t events;
	/* The rest is a tape's. */
	const struct gt_tape_process *tape_process;
	const char *ending;
	uint64_t operations;
	uint64_t blobs;
	uint64_t blob_bytes;
	uint64_t blob_bytes_stored;
};

struct gt_info {
	const char *path;
	const char *format;
	struct gt_source *source;
	uint64_t events;
	uint64_t events_by_kind[GT_EVENT_KINDS];
	int64_t start;
	int64_t end;
	GT_ARRAY(struct gt_process_facts) processes; /* As many as the catalog has. */

	struct gt_tape *tape; /* NULL for another format. */
	uint64_t tape_bytes;
	bool live;
	bool needs_repair;
};

void gt_info_text(const struct gt_info *info, struct gt_buffer *out);
/* The members of an object, without its braces. */
void gt_info_json(const struct gt_info *info, struct gt_buffer *out);
/* Prints the events in order of time and then a tape's operations: as lines, or as more members. */
int gt_info_print_events(const struct gt_info *info, bool json, struct gt_error *err);

#endif
