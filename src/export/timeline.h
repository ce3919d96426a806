/* The one walk that every timeline format shares: events in order, on lanes, with arrows. */
#ifndef GT_EXPORT_TIMELINE_H
#define GT_EXPORT_TIMELINE_H

#include "export/format.h"
#include "export/ordered.h"
#include "export/tracks.h"

struct gt_timeline_process {
	int64_t pid;
	gt_name title;
	const struct gt_arg *facts;
	size_t fact_count;
};

struct gt_slice {
	const struct gt_lane *lane;
	const struct gt_lane *thread; /* Its thread's first lane, if it has one and is not on it. */
	const struct gt_event *event;
	const struct gt_links *links;
	bool instant; /* No end will follow. */
	/* As a viewer shows them: demangled, and by stream/exchange.h. */
	gt_name name;
	gt_name category;
	const struct gt_arg *args;
	size_t arg_count;
};

enum gt_arrow_phase {
	GT_ARROW_START = 's',
	GT_ARROW_STEP = 't',
	GT_ARROW_END = 'f',
};

/* The lane has a slice open at that time. */
struct gt_arrow_point {
	const struct gt_lane *lane;
	int64_t time;
	uint64_t arrow;
	enum gt_arrow_phase phase;
	gt_name name;
	gt_name category;
};

/* The name and category of a launch's arrows, as PyTorch has them. */
#define GT_LAUNCH_ARROW "ac2g"

struct gt_counter_point {
	uint32_t series; /* Dense, from 0, in order of first use. */
	int64_t pid;
	gt_name name;
	int64_t time;
	double value;
};

/* Each appends to the output. Processes come first, and a lane before anything that is on it.
 * `begin` draws the arrows of a launch that came first; all others come through `arrow`. */
struct gt_timeline_writer {
	bool machine_cpus; /* Scheduler events go on a GT_LANE_CPU while there are numbers for them.
			    */
	void (*begin)(void *context, const struct gt_slice *slice);
	/* The rest may be NULL, for a format that has no such thing. */
	void (*process)(void *context, const struct gt_timeline_process *process);
	void (*lane)(void *context, const struct gt_lane *lane);
	void (*end)(void *context, const struct gt_lane *lane, int64_t time);
	void (*arrow)(void *context, const struct gt_arrow_point *point);
	void (*counter)(void *context, const struct gt_counter_point *point);
};

/* A writer that runs out of memory sets the catalog's `failed`. */
int gt_timeline_write(const struct gt_export *export, const struct gt_timeline_writer *writer,
		      void *context, struct gt_error *err);

#endif
