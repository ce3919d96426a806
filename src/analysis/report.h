/* Everything that `report` says about a source, from one pass over it. */
#ifndef GT_ANALYSIS_REPORT_H
#define GT_ANALYSIS_REPORT_H

#include "analysis/sections/call_tree.h"
#include "analysis/sections/collectives.h"
#include "analysis/sections/kernel_counters.h"
#include "analysis/sections/kernel_samples.h"
#include "analysis/sections/line_time.h"
#include "analysis/sections/marker_time.h"
#include "analysis/sections/memory_use.h"
#include "analysis/sections/mpi_time.h"
#include "analysis/sections/nccl_calls.h"
#include "analysis/sections/overview.h"
#include "analysis/sections/thread_time.h"

#define GT_UNFINISHED_LIMIT 1000

enum gt_report_depth {
	GT_REPORT_TOTALS,    /* Only what needs no order. */
	GT_REPORT_BUSY,	     /* And each GPU's time. */
	GT_REPORT_EXPLAINED, /* And markers' GPU time, communication, lines and threads. */
	GT_REPORT_OVERVIEW,  /* And a timeline. */
};

/* Something that was in progress when the trace ended. It is in no total. */
struct gt_unfinished {
	gt_name name;
	gt_name kind;
	int64_t pid;
	int64_t thread;
	int64_t start_ns;
	int64_t running_ns;
	uint32_t process;
};

struct gt_process_span {
	bool any;
	bool has_functions;
	int64_t start;
	int64_t end;
	int64_t work_start;
	int64_t work_end;
	int64_t unrecorded_launches;
};

/* What gt_report_gather fills must also travel in report_parts.c. */
struct gt_report {
	struct gt_source *source; /* Borrowed. */
	enum gt_report_depth depth;
	int64_t events;
	int64_t start_ns;
	int64_t end_ns;
	int64_t span_ns; /* On the real-time clock where the processes ran on several machines. */
	struct gt_totals totals[GT_EVENT_FUNCTION + 1]; /* By kind. */
	struct gt_gpu_time gpu_time;
	struct gt_collectives collectives;
	struct gt_nccl_calls nccl;
	struct gt_mpi_time mpi;
	struct gt_line_time line_time;
	struct gt_thread_time thread_time;
	struct gt_memory_use memory;
	struct gt_overview overview;
	struct gt_call_tree call_tree; /* Of the profiles, if there are any. */
	bool has_profile;
	bool has_measurements;
	struct gt_kernel_counters counters;
	struct gt_kernel_samples samples;
	int64_t unrecorded_launches;
	int64_t unfinished_count;
	GT_ARRAY(struct gt_unfinished) unfinished; /* At most GT_UNFINISHED_LIMIT, latest first. */

	GT_ARRAY(struct gt_process_span) extents; /* By process. */
	struct gt_work_queue work;
	struct gt_marker_time marker_time;
};

/* Call gt_report_finish after it, whatever it returns. */
int gt_report_make(struct gt_report *report, struct gt_source *source, enum gt_report_depth depth,
		   struct gt_error *err);
/* Its two halves. The first is what each process's events say alone, and report_parts.h can add
 * other processes' to it. */
int gt_report_gather(struct gt_report *report, struct gt_source *source, enum gt_report_depth depth,
		     struct gt_error *err);
int gt_report_conclude(struct gt_report *report, struct gt_error *err);
/* Adds to the call tree the processes that have every call instead of a profile. */
int gt_report_nest_functions(struct gt_report *report, struct gt_error *err);
void gt_report_finish(struct gt_report *report);

#endif
