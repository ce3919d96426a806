#include "analysis/cut.h"

#include "analysis/steps.h"
#include "analysis/work.h"

#include <stdlib.h>

#define GPU_WORK_KINDS                                                                             \
	(GT_KIND_BIT(GT_EVENT_KERNEL) | GT_KIND_BIT(GT_EVENT_COPY) | GT_KIND_BIT(GT_EVENT_MEMSET))

struct process_cut {
	uint32_t steps_of; /* A process with no steps of its own follows another's. */
	bool has_launches;
};

struct cut {
	struct gt_source source;
	struct gt_source *whole;
	struct gt_selection selection;
	struct gt_time_range bounds;
	struct gt_steps steps;
	/* For each selected step, the run of consecutive steps that it is in. */
	struct gt_time_range *stretches;
	GT_ARRAY(struct process_cut) processes;
	uint32_t default_process;
	/* The correlations of the selected steps' launches, 64 to an entry. */
	struct gt_map launched;
	bool work_is_linked;

	gt_event_fn *deliver;
	gt_event_fn *left_out;
	void *context;
	uint64_t kept;
};

static bool overlaps(struct gt_time_range window, const struct gt_event *event)
{
	return event->start < window.to &&
	       (event->start >= window.from || gt_event_end(event) > window.from);
}

static const struct gt_step *latest_step(const struct cut *cut, uint32_t process, int64_t time)
{
	return gt_steps_latest(&cut->steps,
			       process < cut->processes.count
				       ? cut->processes.items[process].steps_of
				       : cut->default_process,
			       time);
}

static bool in_a_step(const struct cut *cut, uint32_t process, int64_t time)
{
	const struct gt_step *step = latest_step(cut, process, time);

	return step && time < step->to;
}

static bool launched_by_a_step(const struct cut *cut, const struct gt_event *event)
{
	if (event->flags & GT_EVENT_HAS_LAUNCH)
		return in_a_step(cut, event->process, event->launch_start);
	if (!event->correlation || event->process >= cut->processes.count ||
	    !cut->processes.items[event->process].has_launches)
		return in_a_step(cut, event->process, event->start);
	return gt_map_get(&cut->launched, event->process, event->correlation / 64) >>
		       event->correlation % 64 &
	       1;
}

/* Nothing says when within its batch a counted call was made. */
static bool keeps_within(struct cut *cut, struct gt_time_range window, const struct gt_event *event)
{
	if (!overlaps(window, event))
		return false;
	if (event->kind != GT_EVENT_CALL_COUNT ||
	    (event->start >= window.from && gt_event_end(event) <= window.to))
		return true;
	if (!cut->selection.typed.calls_unseen)
		gt_catalog_warn(
			cut->source.catalog,
			"untimed calls are counted in batches, and those that cross the cut's "
			"edges are left out; 'trace --all-calls' times each");
	return false;
}

static bool keeps(struct cut *cut, const struct gt_event *event)
{
	if (!cut->stretches)
		return keeps_within(cut, cut->bounds, event);
	if (gt_event_is_gpu_work(event))
		return launched_by_a_step(cut, event);
	const struct gt_step *step =
		latest_step(cut, event->process, event->start + GT_MAX(event->duration - 1, 0));

	return step && keeps_within(cut, cut->stretches[step - cut->steps.list.items], event);
}

static int filter(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct cut *cut = context;

	if (!keeps(cut, event))
		return cut->left_out && gt_event_is_gpu_work(event)
			       ? cut->left_out(cut->context, event, err)
			       : 0;
	cut->kept++;
	return cut->deliver(cut->context, event, err);
}

int gt_cut_read(struct gt_source *source, const struct gt_query *query, gt_event_fn *deliver,
		gt_event_fn *left_out, void *context, struct gt_error *err)
{
	struct cut *cut = (struct cut *)source;
	struct gt_query narrowed = *query;

	narrowed.bounded = true;
	narrowed.from = cut->bounds.from;
	/* Where work does not say when it was launched, it may have run at any time after. */
	narrowed.to = !cut->stretches || cut->work_is_linked ? cut->bounds.to : GT_TIME_LIMIT;
	cut->deliver = deliver;
	cut->left_out = left_out;
	cut->context = context;
	cut->kept = 0;
	if (gt_source_read(cut->whole, &narrowed, filter, cut, err) < 0)
		return -1;
	if (!cut->kept && !query->kinds && cut->selection.typed.time)
		return gt_fail(err,
			       "nothing happens within --time %s; times count from the trace's "
			       "first event, and 'gputape report' gives its length",
			       cut->selection.typed.time);
	return 0;
}

static int cut_read(struct gt_source *source, const struct gt_query *query, gt_event_fn *deliver,
		    void *context, struct gt_error *err)
{
	return gt_cut_read(source, query, deliver, NULL, context, err);
}

static void cut_destroy(struct gt_source *source)
{
	struct cut *cut = (struct cut *)source;

	gt_source_destroy(cut->whole);
	gt_steps_finish(&cut->steps);
	gt_selection_finish(&cut->selection);
	gt_map_finish(&cut->launched);
	free(cut->processes.items);
	free(cut->stretches);
	free(cut);
}

static int lower_bound(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct gt_query *query = context;

	(void)err;
	query->to = GT_MIN(query->to, event->start);
	return 0;
}

static int64_t time_after(int64_t origin, int64_t offset)
{
	gt_accumulate(&origin, offset);
	return GT_MIN(origin, GT_TIME_LIMIT);
}

static int locate_time(struct cut *cut, struct gt_error *err)
{
	/* The bound closes in on the first event, so that a tape skips nearly everything. */
	struct gt_query earliest = {.bounded = true, .from = -GT_TIME_LIMIT, .to = GT_TIME_LIMIT};

	if (gt_source_read(cut->whole, &earliest, lower_bound, &earliest, err) < 0)
		return -1;
	cut->bounds = (struct gt_time_range){time_after(earliest.to, cut->selection.from),
					     time_after(earliest.to, cut->selection.to)};
	return 0;
}

static bool join_stretches(struct cut *cut)
{
	const struct gt_step *steps = cut->steps.list.items;
	size_t count = cut->steps.list.count;

	cut->stretches = calloc(count, sizeof(*cut->stretches));
	cut->bounds = (struct gt_time_range){INT64_MAX, INT64_MIN};
	for (size_t first = 0, last = 0; cut->stretches && first < count; first = ++last) {
		while (last + 1 < count && steps[last + 1].process == steps[first].process &&
		       steps[last + 1].index == steps[last].index + 1)
			last++;
		for (size_t i = first; i <= last; i++)
			cut->stretches[i] =
				(struct gt_time_range){steps[first].from, steps[last].to};
		cut->bounds.from = GT_MIN(cut->bounds.from, steps[first].from);
		cut->bounds.to = GT_MAX(cut->bounds.to, steps[last].to);
	}
	return cut->stretches;
}

static bool has_own_steps(const struct cut *cut, uint32_t process)
{
	return process < cut->steps.by_process.count && cut->steps.by_process.items[process].found;
}

/* A data loader or a system trace follows the first process with steps in its file, or in any. */
static bool assign_steps(struct cut *cut)
{
	const struct gt_catalog *catalog = cut->source.catalog;
	struct gt_map leader_by_file = {0};
	const struct process_cut *last =
		gt_array_reach(&cut->processes, catalog->processes.count - 1);
	bool assigned = last;

	cut->default_process = cut->steps.list.items[0].process;
	for (size_t i = catalog->processes.count; assigned && i--;)
		if (has_own_steps(cut, (uint32_t)i))
			assigned =
				gt_map_set(&leader_by_file, catalog->processes.items[i].file, 0, i);
	for (uint32_t i = 0; assigned && i < catalog->processes.count; i++) {
		const uint64_t *leader =
			gt_map_find(&leader_by_file, catalog->processes.items[i].file, 0);

		cut->processes.items[i].steps_of =
			leader ? (uint32_t)*leader : cut->default_process;
		if (has_own_steps(cut, i))
			cut->processes.items[i].steps_of = i;
	}
	gt_map_finish(&leader_by_file);
	return assigned;
}

static int note_launch(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct cut *cut = context;

	cut->work_is_linked |= gt_event_is_gpu_work(event) && event->flags & GT_EVENT_HAS_LAUNCH;
	if (event->kind != GT_EVENT_CALL || !gt_call_may_launch(event) ||
	    event->process >= cut->processes.count)
		return 0;
	cut->processes.items[event->process].has_launches = true;
	if (!in_a_step(cut, event->process, event->start))
		return 0;
	uint64_t *bits = gt_map_put(&cut->launched, event->process, event->correlation / 64);

	if (!bits)
		return gt_fail_memory(err);
	*bits |= UINT64_C(1) << event->correlation % 64;
	return 0;
}

static int locate_steps(struct cut *cut, struct gt_error *err)
{
	if (gt_steps_locate(&cut->steps, cut->whole, &cut->selection, err) < 0 ||
	    gt_steps_require(&cut->steps, cut->source.catalog, err) < 0)
		return -1;
	if (!join_stretches(cut) || !assign_steps(cut))
		return gt_fail_memory(err);
	struct gt_query launches = {.kinds = GT_KIND_BIT(GT_EVENT_CALL) | GPU_WORK_KINDS,
				    .bounded = true,
				    .from = cut->bounds.from,
				    .to = cut->bounds.to};

	return gt_source_read(cut->whole, &launches, note_launch, cut, err);
}

struct gt_source *gt_cut_open(struct gt_source *whole, const struct gt_cut_options *options,
			      struct gt_error *err)
{
	if (!whole || !gt_cut_wanted(options))
		return whole;
	struct cut *cut = calloc(1, sizeof(*cut));

	if (!cut) {
		(void)gt_fail_memory(err);
		gt_source_destroy(whole);
		return NULL;
	}
	cut->source = (struct gt_source){
		.catalog = whole->catalog, .read = cut_read, .destroy = cut_destroy};
	cut->whole = whole;
	if (gt_selection_parse(&cut->selection, options, err) < 0 ||
	    (options->time ? locate_time(cut, err) : locate_steps(cut, err)) < 0) {
		cut_destroy(&cut->source);
		return NULL;
	}
	return &cut->source;
}

bool gt_is_cut(const struct gt_source *source)
{
	return source->read == cut_read;
}

void gt_cut_narrow(const struct gt_source *source, int64_t *from, int64_t *to)
{
	const struct cut *cut = (const struct cut *)source;

	*from = GT_MIN(GT_MAX(*from, cut->bounds.from), *to);
	*to = GT_MAX(GT_MIN(*to, cut->bounds.to), *from);
}

struct gt_time_range gt_cut_stretch(const struct gt_source *source, uint32_t process, int64_t time)
{
	const struct cut *cut = (const struct cut *)source;
	const struct gt_step *step = cut->stretches ? latest_step(cut, process, time) : NULL;

	return step ? cut->stretches[step - cut->steps.list.items] : cut->bounds;
}

bool gt_cut_guessed(const struct gt_source *source)
{
	return gt_is_cut(source) && ((const struct cut *)source)->steps.guessed;
}
