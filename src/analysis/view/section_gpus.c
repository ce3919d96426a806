#include "analysis/labels.h"
#include "analysis/view/sections.h"

#define COLUMN(...) GT_COLUMN(gt_gpu, __VA_ARGS__)
#define NAME_COLUMN COLUMN(name, "name", "GPU", NAME, ALWAYS)

static const struct gt_column split_columns[] = {
	NAME_COLUMN,
	COLUMN(pid, "pid", "pid", ID, NEVER),
	COLUMN(rank, "rank", "rank", ID, NEVER),
	COLUMN(device, "device", "device", ID, NEVER),
	COLUMN(span_ns, "span_ns", "span", TIME, ALWAYS),
	COLUMN(busy_ns, "busy_ns", "busy", TIME, NEVER),
	COLUMN(busy_share, "busy_share", "busy", SHARE, ALWAYS),
	COLUMN(activity_ns[GT_ACTIVITY_COMPUTE], "compute_ns", "compute", TIME, ALWAYS),
	COLUMN(activity_ns[GT_ACTIVITY_COMMUNICATION], "communication_ns", "communication", TIME,
	       IF_USED),
	COLUMN(activity_ns[GT_ACTIVITY_COPY], "copy_ns", "copies", TIME, ALWAYS),
	COLUMN(idle_ns, "idle_ns", "idle", TIME, ALWAYS),
	COLUMN(unknown_ns, "unknown_ns", "unknown", TIME, IF_USED),
	{0},
};

static const struct gt_column overlap_columns[] = {
	NAME_COLUMN,
	COLUMN(hidden_ns[GT_ACTIVITY_COMMUNICATION], "hidden_communication_ns", "communication",
	       TIME, IF_USED),
	COLUMN(overlap_share, "hidden_communication_share", "of all communication", SHARE, IF_USED),
	COLUMN(hidden_ns[GT_ACTIVITY_COPY], "hidden_copy_ns", "copies", TIME, IF_USED),
	COLUMN(stream_overlap_ns, "same_stream_ns", "on one stream", TIME, IF_USED),
	COLUMN(stream_overlaps, "same_stream_count", "", COUNT, NEVER),
	{0},
};

static const struct gt_column idle_columns[] = {
	NAME_COLUMN,
	COLUMN(idle_by_cause[GT_IDLE_HOST], "host_ns", "the host", TIME, ALWAYS),
	COLUMN(idle_by_cause[GT_IDLE_SYNC], "sync_ns", "a sync", TIME, ALWAYS),
	COLUMN(idle_by_cause[GT_IDLE_COPY], "copy_wait_ns", "a copy", TIME, ALWAYS),
	COLUMN(idle_by_cause[GT_IDLE_LAUNCH], "launch_ns", "queued work", TIME, ALWAYS),
	COLUMN(idle_by_cause[GT_IDLE_UNKNOWN], "unknown_ns", "unknown", TIME, IF_USED),
	{0},
};

static const struct gt_column latency_columns[] = {
	NAME_COLUMN,
	COLUMN(latency.count, "count", "to an idle GPU", COUNT, ALWAYS),
	COLUMN(latency.mean_ns, "mean_ns", "mean", TIME, ALWAYS),
	COLUMN(latency.min_ns, "min_ns", "min", TIME, ALWAYS),
	COLUMN(latency.max_ns, "max_ns", "max", TIME, ALWAYS),
	COLUMN(queued.count, "all_count", "all kernels", COUNT, ALWAYS),
	COLUMN(queued.mean_ns, "all_mean_ns", "mean", TIME, ALWAYS),
	COLUMN(queued.max_ns, "all_max_ns", "max", TIME, ALWAYS),
	COLUMN(early, "early", "early", COUNT, IF_USED),
	{0},
};

int gt_section_gpus(struct gt_document *document, const struct gt_report *report,
		    struct gt_error *err)
{
	bool overlaps = false, launches = false;

	(void)err;
	for (size_t i = 0; i < report->gpu_time.gpus.count; i++) {
		const struct gt_gpu *gpu = &report->gpu_time.gpus.items[i];

		overlaps |= gpu->hidden_ns[GT_ACTIVITY_COMMUNICATION] ||
			    gpu->hidden_ns[GT_ACTIVITY_COPY] || gpu->stream_overlap_ns ||
			    gpu->activity_ns[GT_ACTIVITY_COMMUNICATION];
		launches |= gpu->queued.count > 0;
	}
	const struct {
		const char *key, *title, *remark;
		const struct gt_column *columns;
		bool worth_showing;
	} tables[] = {
		{"gpus", "GPU time", "from each GPU's first work to its last", split_columns, true},
		{"overlap", "Overlap", "time hidden behind other work", overlap_columns, overlaps},
		{"idle", "Idle time", "what the GPU was waiting for", idle_columns,
		 launches && !gt_sampled_percent(document->catalog)},
		{"latency", "Launch latency", "from the call's start to the kernel's",
		 latency_columns, launches},
	};

	for (size_t i = 0; i < GT_COUNT_OF(tables); i++) {
		struct gt_table table = {
			.key = tables[i].key,
			.title = tables[i].title,
			.remark = gt_catalog_name(document->catalog, tables[i].remark),
			.columns = tables[i].columns,
			GT_ROWS(report->gpu_time.gpus),
			.whole = true,
			.quiet = !tables[i].worth_showing,
		};

		gt_document_add(document, table);
	}
	return 0;
}
