/* A source of events: files, or a cut or merge of another source. */
#ifndef GT_STREAM_SOURCE_H
#define GT_STREAM_SOURCE_H

#include "stream/catalog.h"
#include "stream/event.h"

#define GT_KIND_BIT(kind) (1u << (kind))
#define GT_GPU_WORK_KINDS                                                                          \
	(GT_KIND_BIT(GT_EVENT_KERNEL) | GT_KIND_BIT(GT_EVENT_COPY) | GT_KIND_BIT(GT_EVENT_MEMSET))

/* What a reader needs; zeroed is every event, without details. A source may deliver more than
 * was asked for, and never less: the limits only let a tape skip chunks. The reader may narrow
 * the bounds as events arrive. */
struct gt_query {
	bool details;	       /* Grids, blocks and arguments. */
	bool key_details;      /* Only those that analyses read: see gt_key_detail_kinds. */
	uint32_t kinds;	       /* GT_KIND_BITs; 0 for all. */
	uint32_t plain_kinds;  /* These need no details, whatever `details` says. */
	bool graph_launches;   /* Calls with GT_EVENT_GRAPH too, whatever `kinds` says. */
	uint32_t only_process; /* Its index plus 1; 0 for all. */
	bool bounded; /* Only what overlaps from..to, or was launched then; and graphs' nodes. */
	int64_t from;
	int64_t to;
	/* Not 0: the processes are divided into this many parts, and exactly one is delivered. */
	uint32_t parts;
	uint32_t part;
};

/* The GT_KIND_BITs of a process's events in this category whose arguments analyses read. Arguments
 * are slow to decode, and most traces have none of these. */
uint32_t gt_category_detail_kinds(const char *category);

/* Adds the kinds that have them throughout the process. */
static inline uint32_t gt_key_detail_kinds(const struct gt_process *process, uint32_t of_category)
{
	return of_category | (process->has_groups ? GT_GPU_WORK_KINDS : 0) |
	       (process->has_stacks ? GT_KIND_BIT(GT_EVENT_CALL) : 0);
}

/* Whether the `index`th of `count` things that are divided belongs to the query. */
static inline bool gt_query_owns(const struct gt_query *query, size_t index, size_t count)
{
	return !query->parts || index * query->parts / count == query->part;
}

/* Returns 0 to go on, or -1 with err filled. The event and its arguments last for the call. */
typedef int gt_event_fn(void *context, const struct gt_event *event, struct gt_error *err);

struct gt_source {
	struct gt_catalog *catalog;
	/* Delivers the events in no promised order. May be called again, one call at a time. */
	int (*read)(struct gt_source *source, const struct gt_query *query, gt_event_fn *deliver,
		    void *context, struct gt_error *err);
	void (*destroy)(struct gt_source *source);
	uint32_t only_process; /* Not 0: of its catalog's it has just this one, counted from 1. */
};

static inline int gt_source_read(struct gt_source *source, const struct gt_query *query,
				 gt_event_fn *deliver, void *context, struct gt_error *err)
{
	if (source->read(source, query, deliver, context, err) < 0)
		return -1;
	return source->catalog->failed || source->catalog->names.failed ? gt_fail_memory(err) : 0;
}

/* Accepts NULL. */
static inline void gt_source_destroy(struct gt_source *source)
{
	if (source)
		source->destroy(source);
}

#endif
