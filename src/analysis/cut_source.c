/* A cut as a source of events, for exports. */
#include "analysis/cut.h"

#include "base/progress.h"
#include "stream/graph.h"

#include <stdlib.h>

/* What a process's GPUs did near the edges of a cut. */
struct cut_edges {
	bool known;
	struct gt_time_range selected;
	int64_t first_step_end;
	struct gt_time_range work; /* From the start of what is kept to its end. */
	int64_t earlier_end;	   /* Of the work that is left out. */
	int64_t latest_end;
};

struct cut_source {
	struct gt_source source;
	struct gt_source *whole;
	struct gt_selection selection;
	struct gt_steps steps;
	struct gt_work_queue queue;
	struct gt_cut cut;
	GT_ARRAY(struct cut_edges) edges; /* By process. */
	struct gt_time_range extent;	  /* Of the events that are kept. */
	struct gt_map node_samples;	  /* Plus 1: the most that this read has passed on. */
	gt_event_fn *deliver;
	void *context;
};

static struct cut_edges edges_of(const struct gt_cut *cut, uint32_t process)
{
	struct cut_edges edges = {true,	     cut->bounds, cut->bounds.to, {INT64_MAX, INT64_MIN},
				  INT64_MIN, INT64_MIN};
	const struct gt_step *last =
		cut->stretches ? gt_cut_latest_step(cut, process, INT64_MAX) : NULL;

	if (!last)
		return edges;
	const struct gt_step *first =
		gt_step_at(cut->steps, cut->steps->by_process.items[last->process].first);

	edges.selected = (struct gt_time_range){first->from, last->to};
	edges.first_step_end = first->to;
	return edges;
}

static bool note_work(struct cut_source *self, const struct gt_event *work, bool kept)
{
	struct cut_edges *edges = gt_array_reach(&self->edges, work->process);
	int64_t end = gt_event_end(work);

	if (!edges)
		return false;
	if (!edges->known)
		*edges = edges_of(&self->cut, work->process);
	if (kept) {
		edges->work.from = GT_MIN(edges->work.from, work->start);
		edges->work.to = GT_MAX(edges->work.to, end);
	} else if (work->start < edges->selected.to) {
		edges->latest_end = GT_MAX(edges->latest_end, end);
		if (work->start < edges->first_step_end)
			edges->earlier_end = GT_MAX(edges->earlier_end, end);
	}
	return true;
}

/* An export cannot show that the GPU was idle at its edges, and not busy with what it leaves out.
 */
static void record_idle_edges(struct cut_source *self)
{
	for (size_t i = 0; i < self->edges.count; i++) {
		struct gt_process *process = &self->source.catalog->processes.items[i];
		const struct cut_edges *edges = &self->edges.items[i];
		int64_t from =
			GT_MAX(GT_MAX(edges->selected.from, self->extent.from), edges->earlier_end);
		int64_t to = GT_MIN(edges->selected.to, self->extent.to);

		if (!edges->known || edges->work.from > edges->work.to)
			continue;
		/* Where the host runs ahead, earlier work may go on past the cut, unread. */
		bool may_queue = edges->work.from > edges->first_step_end;

		process->idle_before_ns = may_queue ? 0 : GT_MAX(edges->work.from - from, 0);
		process->idle_after_ns =
			edges->latest_end > edges->work.to ? 0 : GT_MAX(to - edges->work.to, 0);
	}
}

/* A graph's samples are few, and serve every part of the run. They move to the start of the cut. */
static int keep_description(struct cut_source *self, struct gt_event node, struct gt_error *err)
{
	struct gt_catalog *catalog = self->source.catalog;
	int64_t id = gt_event_integer(&node, gt_catalog_name(catalog, GT_NODE_ID), 0);
	int64_t samples = gt_event_integer(&node, gt_catalog_name(catalog, GT_NODE_SAMPLES), 0);
	uint64_t *most = gt_map_put(&self->node_samples, node.process, (uint64_t)id);

	if (!most)
		return gt_fail_memory(err);
	if ((uint64_t)samples < *most)
		return 0;
	*most = (uint64_t)samples + 1;
	node.start = edges_of(&self->cut, node.process).selected.from;
	node.duration = 0;
	return self->deliver(self->context, &node, err);
}

static int filter(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct cut_source *self = context;

	if (gt_describes_node(self->source.catalog, event))
		return keep_description(self, *event, err);
	bool kept = gt_cut_keeps(&self->cut, event);

	if (gt_event_is_gpu_work(event) && !(event->flags & GT_EVENT_UNFINISHED) &&
	    event->direction != GT_DIRECTION_HOST_TO_HOST && !note_work(self, event, kept))
		return gt_fail_memory(err);
	if (!kept)
		return 0;
	self->extent.from = GT_MIN(self->extent.from, event->start);
	self->extent.to = GT_MAX(self->extent.to, gt_event_end(event));
	return self->deliver(self->context, event, err);
}

static int read_part(struct gt_source *source, const struct gt_query *query, gt_event_fn *deliver,
		     void *context, struct gt_error *err)
{
	struct cut_source *self = (struct cut_source *)source;

	self->deliver = deliver;
	self->context = context;
	gt_map_finish(&self->node_samples);
	if (gt_cut_read(&self->cut, self->whole, *query, filter, self, err) < 0)
		return -1;
	record_idle_edges(self);
	return 0;
}

static void destroy_part(struct gt_source *source)
{
	struct cut_source *self = (struct cut_source *)source;

	gt_source_destroy(self->whole);
	gt_cut_finish(&self->cut);
	gt_work_queue_finish(&self->queue);
	gt_steps_finish(&self->steps);
	gt_selection_finish(&self->selection);
	gt_map_finish(&self->node_samples);
	free(self->edges.items);
	free(self);
}

struct gt_source *gt_cut_open(struct gt_source *whole, const struct gt_cut_options *options,
			      struct gt_error *err)
{
	if (!whole || !gt_cut_wanted(options))
		return whole;
	struct cut_source *self = malloc(sizeof(*self));

	if (!self) {
		(void)gt_fail_memory(err);
		gt_source_destroy(whole);
		return NULL;
	}
	*self = (struct cut_source){
		{whole->catalog, read_part, .destroy = destroy_part},
		whole,
		.extent = {INT64_MAX, INT64_MIN},
		.queue = {.catalog = whole->catalog, .only_unlinked = true},
		.cut = {.selection = &self->selection,
			.steps = &self->steps,
			.queue = &self->queue},
	};
	int status = gt_selection_parse(&self->selection, options, err);

	gt_steps_init(&self->steps, whole->catalog, &self->selection);
	if (status < 0 || gt_cut_locate(&self->cut, whole, err) < 0) {
		destroy_part(&self->source);
		return NULL;
	}
	gt_progress_end();
	gt_work_queue_drop_work(&self->queue);
	return &self->source;
}
