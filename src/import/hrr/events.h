/* events.bin, the list of calls in an archive of AMD's HIP record and replay (HRR). */
#ifndef GT_IMPORT_HRR_EVENTS_H
#define GT_IMPORT_HRR_EVENTS_H

#include "base/fuzzing.h"
#include "import/io/window.h"

#define GT_HRR_MAGIC "EHRR"
#define GT_HRR_FILE_HEADER 8
#define GT_HRR_RECORD_HEADER 32
#define GT_HRR_RECORD_LIMIT GT_SIZE_OR_FUZZING(64u << 20, 64u << 10)
#define GT_HRR_TRAILER_ID 0xffff
#define GT_HRR_TRAILER_SIZE 44
#define GT_HRR_TRAILER_MAGIC "HEOF"
#define GT_HRR_OLD_VERSION 4
#define GT_HRR_NEWEST_VERSION 12
/* A flag: the blobs of 2D and 3D copies hold only the copied rows. */
#define GT_HRR_PACKED_ROWS 1

enum gt_hrr_api {
#define GT_HRR_API(name, old_id, old_size) GT_HRR_##name,
#include "import/hrr/ids.def"
#undef GT_HRR_API
	GT_HRR_UNKNOWN
};

/* An empty file of this name beside the events says that their trailer came from a repair. */
#define GT_HRR_REPAIRED_SUFFIX ".repaired"

enum gt_hrr_ending {
	GT_HRR_CLEAN,
	GT_HRR_TORN,
	GT_HRR_NO_TRAILER,
};

struct gt_hrr_record {
	enum gt_hrr_api api;
	uint16_t id;
	uint64_t sequence, thread;
	int64_t time;
	struct gt_text payload; /* Its header lies just before it. */
};

/* What a reading found. */
struct gt_hrr_events {
	uint16_t version, flags;
	uint16_t apis[GT_HRR_UNKNOWN]; /* By id. */
	enum gt_hrr_ending ending;
	uint64_t torn_offset;
	uint64_t count;
	uint64_t stated_count; /* By the trailer. */
	uint64_t lowest_sequence, highest_sequence;
	bool is_unsorted;
	bool was_repaired;
	bool has_excess; /* Something follows the trailer, and was not read. */
};

typedef int gt_hrr_record_fn(void *context, const struct gt_hrr_record *record,
			     struct gt_error *err);

/* Delivers the records in the file's order; `deliver` may be NULL. A torn end is no failure. */
int gt_hrr_events_read(struct gt_hrr_events *events, struct gt_window *in,
		       gt_hrr_record_fn *deliver, void *context, struct gt_error *err);

/* The record whose header is at `bytes`. */
struct gt_hrr_record gt_hrr_record_at(const struct gt_hrr_events *events, const char *bytes);

/* Events that the sequence numbers or the trailer show to be absent. */
uint64_t gt_hrr_missing(const struct gt_hrr_events *events);
/* Fills `damage` with what is wrong with the file. False when nothing is. */
bool gt_hrr_damage(const struct gt_hrr_events *events, struct gt_error *damage);

const char *gt_hrr_api_name(enum gt_hrr_api api);

/* A little-endian number of up to 8 bytes. */
static inline uint64_t gt_hrr_number(const char *bytes, size_t size)
{
	uint64_t number = 0;

	memcpy(&number, bytes, size);
	return number;
}

#endif
