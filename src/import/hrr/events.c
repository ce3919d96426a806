#include "import/hrr/events.h"

#include "base/fuzzing.h"
#include "import/hrr/calls.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NONE UINT16_MAX
#define TABLE_VARIABLE "GPUTAPE_HRR_TABLE"
/* How much of a file decides between version 4's tables. */
#define SAMPLE_SIZE GT_SIZE_OR_FUZZING(4 << 20, 4096)

static const struct {
	const char *name;
	uint16_t old_id, old_size;
} apis[GT_HRR_UNKNOWN] = {
#define GT_HRR_API(name, old_id, old_size) {#name, old_id, old_size},
#include "import/hrr/ids.def"
#undef GT_HRR_API
};

const char *gt_hrr_api_name(enum gt_hrr_api api)
{
	return api < GT_HRR_UNKNOWN ? apis[api].name : "UNKNOWN";
}

static size_t length_at(const char *header)
{
	return gt_hrr_number(header + 26, 4);
}

struct gt_hrr_record gt_hrr_record_at(const struct gt_hrr_events *events, const char *bytes)
{
	uint16_t id = (uint16_t)gt_hrr_number(bytes, 2);

	return (struct gt_hrr_record){
		.api = id < GT_HRR_UNKNOWN ? events->apis[id] : GT_HRR_UNKNOWN,
		.id = id,
		.sequence = gt_hrr_number(bytes + 2, 8),
		.time = (int64_t)gt_hrr_number(bytes + 10, 8),
		.thread = gt_hrr_number(bytes + 18, 8),
		.payload = {bytes + GT_HRR_RECORD_HEADER, length_at(bytes) - GT_HRR_RECORD_HEADER},
	};
}

/* Version 4 numbers calls in the order of HIP's header, so the release that added hipDeviceGetLuid
 * moved most ids without a new version. */
static void use_old_table(struct gt_hrr_events *events, bool has_luid)
{
	uint16_t luid = apis[GT_HRR_hipDeviceGetLuid].old_id;

	for (size_t id = 0; id < GT_HRR_UNKNOWN; id++)
		events->apis[id] = GT_HRR_UNKNOWN;
	for (size_t api = 0; api < GT_HRR_UNKNOWN; api++) {
		uint16_t id = apis[api].old_id;

		if (id != NONE && (has_luid || id != luid))
			events->apis[id - (!has_luid && id > luid)] = (uint16_t)api;
	}
}

/* How many records have the size that the table gives their call. */
static size_t score(struct gt_hrr_events *events, bool has_luid, const struct gt_window *in)
{
	const char *end = in->at + GT_MIN(gt_window_size(in), SAMPLE_SIZE);
	size_t fitting = 0;

	use_old_table(events, has_luid);
	for (const char *at = in->at;
	     end - at >= GT_HRR_RECORD_HEADER && length_at(at) >= GT_HRR_RECORD_HEADER &&
	     length_at(at) <= (size_t)(end - at);
	     at += length_at(at)) {
		struct gt_hrr_record record = gt_hrr_record_at(events, at);
		struct gt_hrr_call call;

		if (gt_hrr_is_launch(record.api))
			fitting += gt_hrr_decode(events, &record, &call) && !call.unread;
		else if (record.api < GT_HRR_UNKNOWN)
			fitting += record.payload.size == apis[record.api].old_size;
	}
	return fitting;
}

static int choose_old_table(struct gt_hrr_events *events, struct gt_window *in,
			    struct gt_error *err)
{
	const char *chosen = getenv(TABLE_VARIABLE);

	if (chosen && *chosen) {
		if (strcmp(chosen, "4a") != 0 && strcmp(chosen, "4b") != 0)
			return gt_fail(err, TABLE_VARIABLE " takes 4a or 4b, not '%s'", chosen);
		use_old_table(events, chosen[1] == 'b');
		return 0;
	}
	if (gt_window_fill(in, SAMPLE_SIZE, err) < 0)
		return -1;
	size_t without_luid = score(events, false, in);

	use_old_table(events, score(events, true, in) > without_luid);
	return 0;
}

static int read_header(struct gt_hrr_events *events, struct gt_window *in, struct gt_error *err)
{
	char marker[PATH_MAX];

	snprintf(marker, sizeof(marker), "%s" GT_HRR_REPAIRED_SUFFIX, in->label);
	*events = (struct gt_hrr_events){.ending = GT_HRR_NO_TRAILER,
					 .was_repaired = access(marker, F_OK) == 0};
	if (gt_window_fill(in, GT_HRR_FILE_HEADER, err) < 0)
		return -1;
	if (gt_window_size(in) < GT_HRR_FILE_HEADER)
		return gt_fail(err, "%s: offset %zu: it ends inside its header; capture it again",
			       in->label, gt_window_size(in));
	if (memcmp(in->at, GT_HRR_MAGIC, 4) != 0)
		return gt_fail(err, "%s: offset 0: not the events of an HRR archive; copy it again",
			       in->label);
	events->version = (uint16_t)gt_hrr_number(in->at + 4, 2);
	events->flags = (uint16_t)gt_hrr_number(in->at + 6, 2);
	in->at += GT_HRR_FILE_HEADER;
	if (events->version == GT_HRR_OLD_VERSION)
		return choose_old_table(events, in, err);
	if (events->version != GT_HRR_NEWEST_VERSION)
		return gt_fail(err,
			       "%s: offset 4: it has HRR version %u, and gputape reads %d and %d; "
			       "use the hrr-playback of the ROCm release that captured it",
			       in->label, events->version, GT_HRR_OLD_VERSION,
			       GT_HRR_NEWEST_VERSION);
	for (size_t id = 0; id < GT_HRR_UNKNOWN; id++)
		events->apis[id] = (uint16_t)id;
	return 0;
}

/* Returns 1 when the window holds a whole record, 0 at the end, or -1. */
static int reach_record(struct gt_hrr_events *events, struct gt_window *in, struct gt_error *err)
{
	if (gt_window_fill(in, GT_HRR_RECORD_HEADER, err) < 0)
		return -1;
	if (!gt_window_size(in))
		return 0;
	if (events->ending == GT_HRR_CLEAN && events->version != GT_HRR_OLD_VERSION) {
		events->has_excess = true;
		return 0;
	}
	size_t length = gt_window_size(in) >= GT_HRR_RECORD_HEADER ? length_at(in->at) : 0;

	if (length >= GT_HRR_RECORD_HEADER && length <= GT_HRR_RECORD_LIMIT) {
		if (gt_window_fill(in, length, err) < 0)
			return -1;
		if (gt_window_size(in) >= length)
			return 1;
	}
	events->ending = GT_HRR_TORN;
	events->torn_offset = gt_window_offset(in, in->at);
	return 0;
}

static bool is_trailer(const struct gt_hrr_record *record)
{
	return record->id == GT_HRR_TRAILER_ID &&
	       record->payload.size == GT_HRR_TRAILER_SIZE - GT_HRR_RECORD_HEADER &&
	       memcmp(record->payload.bytes + 8, GT_HRR_TRAILER_MAGIC, 4) == 0;
}

int gt_hrr_events_read(struct gt_hrr_events *events, struct gt_window *in,
		       gt_hrr_record_fn *deliver, void *context, struct gt_error *err)
{
	int status = read_header(events, in, err);

	while (status >= 0 && (status = reach_record(events, in, err)) > 0) {
		struct gt_hrr_record record = gt_hrr_record_at(events, in->at);

		in->at = record.payload.bytes + record.payload.size;
		if (GT_UNLIKELY(is_trailer(&record))) {
			events->ending = GT_HRR_CLEAN;
			events->stated_count = gt_hrr_number(record.payload.bytes, 8);
			continue;
		}
		if (!events->count++ || record.sequence < events->lowest_sequence)
			events->lowest_sequence = record.sequence;
		events->is_unsorted |= record.sequence < events->highest_sequence;
		events->highest_sequence = GT_MAX(events->highest_sequence, record.sequence);
		if (deliver)
			status = deliver(context, &record, err);
	}
	return status;
}

uint64_t gt_hrr_missing(const struct gt_hrr_events *events)
{
	uint64_t span = events->highest_sequence - events->lowest_sequence;
	uint64_t in_gaps = events->count && span >= events->count ? span - (events->count - 1) : 0;

	return GT_MAX(in_gaps, events->stated_count - GT_MIN(events->stated_count, events->count));
}

bool gt_hrr_damage(const struct gt_hrr_events *events, struct gt_error *damage)
{
	if (events->ending == GT_HRR_TORN)
		gt_error_set(damage,
			     "offset %" PRIu64 ": a record is torn, so only the %" PRIu64
			     " events before it were read",
			     events->torn_offset, events->count);
	else if (events->ending == GT_HRR_NO_TRAILER)
		gt_error_set(damage, "it has no trailer: the program crashed, or the capture "
				     "dropped a launch");
	else if (events->was_repaired)
		gt_error_set(damage, "it was cut off, and then repaired");
	else if (gt_hrr_missing(events))
		gt_error_set(damage, "%" PRIu64 " events are missing from its sequence",
			     gt_hrr_missing(events));
	else if (events->count &&
		 events->highest_sequence - events->lowest_sequence < events->count - 1)
		gt_error_set(damage, "some of its events share a sequence number");
	else if (events->has_excess)
		gt_error_set(damage, "what follows its trailer was not read");
	else
		return false;
	return true;
}
