/* What the parts of the Perfetto importer share. Field numbers are from protos/perfetto/trace. */
#ifndef GT_IMPORT_PERFETTO_PERFETTO_H
#define GT_IMPORT_PERFETTO_PERFETTO_H

#include "import/conventions.h"
#include "import/io/protobuf.h"
#include "import/scheduler.h"
#include "import/slices.h"

/* The fields of InternedData that are read. */
enum gt_interned {
	GT_INTERNED_CATEGORY = 1,
	GT_INTERNED_EVENT_NAME = 2,
	GT_INTERNED_ANNOTATION_NAME = 3,
	GT_INTERNED_STRING = 29,
};

enum gt_perfetto_clock_id {
	GT_PERFETTO_REALTIME = 1,
	GT_PERFETTO_MONOTONIC = 3,
	GT_PERFETTO_MONOTONIC_RAW = 5,
	GT_PERFETTO_BOOTTIME = 6,
	GT_PERFETTO_FIRST_SEQUENCE_CLOCK = 64, /* Each sequence has its own of these. */
	GT_PERFETTO_FIRST_GLOBAL_CLOCK = 128,
};

struct gt_perfetto_clock {
	bool tied; /* To the trace's clock. */
	bool incremental;
	uint64_t unit;	 /* In nanoseconds. */
	uint64_t latest; /* Of an incremental one. */
	uint64_t offset; /* To the trace's clock. Sums wrap, and the result is checked as a time. */
};

/* What one writer has said so far. */
struct gt_sequence {
	uint64_t id;
	bool is_remote; /* On another machine than the one that recorded. */
	struct gt_map interned;
	struct gt_map counter_totals; /* The bits of a double, by the track's uuid. */
	bool cleared;		      /* Its state has a known beginning. */
	uint32_t default_clock;
	uint64_t default_track;
	struct gt_buffer event_defaults;
	/* Before there were tracks, a sequence was a thread. */
	int64_t pid;
	int64_t tid;
	uint64_t microseconds;
	bool has_microseconds;
};

struct gt_perfetto_track {
	uint64_t parent;
	gt_name name;
	bool has_pid;
	bool is_thread;
	bool is_thread_time; /* A counter that comes with every event. */
	bool incremental;
	bool named_in_catalog;
	bool on_device; /* Its slices were GPU work, on this device and stream. */
	int32_t device;
	int64_t stream;
	int64_t pid;
	int64_t tid;
	double unit;
};

/* Where the events of a track belong. */
struct gt_perfetto_place {
	uint32_t process;
	int64_t thread; /* Its own, or that of the nearest track above it; or 0. */
	size_t number;	/* Of the track. */
};

struct gt_perfetto {
	struct gt_import *import;
	struct gt_conventions conventions;
	struct gt_slices slices;
	struct gt_scheduler scheduler;
	struct gt_sorter *flow_points;
	GT_ARRAY(struct gt_sequence) sequences;
	GT_ARRAY(struct gt_perfetto_track) tracks;
	struct gt_map sequence_by_id;
	struct gt_map track_by_uuid;
	GT_ARRAY(struct gt_perfetto_clock) clocks;
	struct gt_map clock_by_id;
	uint32_t trace_clock; /* 0 until it is chosen. */
	bool has_snapshot;
	bool has_report_states; /* The kernel is Linux 4.14 or later. */
	struct gt_buffer text;
	uint64_t unread;
	uint64_t without_state;
};

/* clocks.c */
void gt_perfetto_snapshot(struct gt_perfetto *perfetto, struct gt_sequence *sequence,
			  struct gt_text snapshot);
/* Says that the clock read `reading` when the boot clock read `boot`. */
void gt_perfetto_tie_to_boot(struct gt_perfetto *perfetto, struct gt_sequence *sequence,
			     uint32_t clock, uint64_t reading, uint64_t boot);
/* A time from before packets named their clocks. */
int64_t gt_perfetto_legacy_time(struct gt_perfetto *perfetto, uint64_t microseconds);
/* A timestamp on the trace's clock. Call it once for each packet: it may be a difference. */
int64_t gt_perfetto_time(struct gt_perfetto *perfetto, struct gt_sequence *sequence, uint32_t clock,
			 uint64_t timestamp);
void gt_perfetto_describe_clocks(struct gt_perfetto *perfetto);

/* tracks.c. A track lasts until the next one is added; NULL means out of memory. */
struct gt_perfetto_track *gt_perfetto_track(struct gt_perfetto *perfetto, uint64_t uuid);
int gt_perfetto_track_descriptor(struct gt_perfetto *perfetto, struct gt_sequence *sequence,
				 struct gt_text descriptor);
/* Returns the pid. */
int64_t gt_perfetto_process_descriptor(struct gt_perfetto *perfetto, struct gt_text descriptor);
void gt_perfetto_thread_descriptor(struct gt_perfetto *perfetto, struct gt_text descriptor,
				   struct gt_sequence *thread);
struct gt_perfetto_place gt_perfetto_place(struct gt_perfetto *perfetto,
					   const struct gt_perfetto_track *track);

/* annotations.c: sets the event's fields and adds its arguments. */
void gt_perfetto_annotation(struct gt_perfetto *perfetto, const struct gt_sequence *sequence,
			    struct gt_text annotation, struct gt_event *event, int64_t *thread);

/* flows.c. Which point begins an arrow is known only once all are in order of time. */
int gt_perfetto_flow_point(struct gt_perfetto *perfetto, struct gt_event slice, uint64_t id,
			   bool terminates);
int gt_perfetto_emit_flows(struct gt_perfetto *perfetto);

/* events.c */
int gt_perfetto_track_event(struct gt_perfetto *perfetto, struct gt_sequence *sequence,
			    int64_t time, struct gt_text event);

/* atrace.c */
int gt_perfetto_atrace(struct gt_perfetto *perfetto, int64_t time, int64_t thread,
		       struct gt_text text);

/* recognise.c */
bool gt_perfetto_recognise(struct gt_text head);

/* losses.c */
void gt_perfetto_statistics(struct gt_perfetto *perfetto, struct gt_text statistics);

/* ftrace.c */
int gt_perfetto_ftrace(struct gt_perfetto *perfetto, struct gt_sequence *sequence,
		       struct gt_text bundle);
void gt_perfetto_system_info(struct gt_perfetto *perfetto, struct gt_text info);
void gt_perfetto_process_tree(struct gt_perfetto *perfetto, struct gt_text tree);

static inline gt_name gt_perfetto_interned(const struct gt_sequence *sequence,
					   enum gt_interned table, uint64_t id)
{
	return (gt_name)gt_map_get(&sequence->interned, table, id);
}

#endif
