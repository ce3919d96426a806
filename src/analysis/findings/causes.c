/* Walks the host's time from call to call, and says which fix would remove each part of it.
 *
 * The threads that launch kernels are taken as one, as a framework's forward and backward threads
 * are. What is in no wait and no known span is a gap. Short gaps are the cost of launching. A long
 * one becomes spans, by the Python samples in it, or else by what ends it. */
#include "analysis/findings/stretch.h"

#define FEWEST_FOR_A_GRAPH 8
/* A driver's queue holds about a thousand launches, and fewer with large arguments. */
#define FULL_QUEUE 256
#define OPEN_RANGES 32
#define TALLIED_LINES 16
/* Work that starts this long after the last has waited for its launch. */
#define WORK_WAITED_NS 2000
/* Time behind which the GPU worked counts this much towards choosing a place. */
#define HIDDEN_WEIGHT 0.01
/* Of Python's samples, with room for a late one. */
#define SAMPLE_PERIOD_NS 2500000

struct host_walk {
	struct gt_stretch *stretch;
	struct gt_process_flaws *flaws;
	int64_t cursor; /* The time before it is accounted for. */
	int64_t gpu_busy_until;
	uint32_t thread;		 /* Of the latest launch. */
	uint32_t open[GT_FINDING_KINDS]; /* The span of each kind that ends last. */
	uint32_t ranges[OPEN_RANGES];
	uint32_t measured_loading; /* The latest span of loading that the trace itself has. */
	size_t run_begins;	   /* In `order`: the launches since the last wait or long gap. */
	size_t run_launches;
	uint32_t queue[FULL_QUEUE];
	size_t launches;
	int64_t last_launch;
	bool launched_since_sync;
	struct gt_flaw_evidence evidence;
};

static struct gt_path_node *node_at(const struct host_walk *walk, uint32_t index)
{
	return &walk->stretch->nodes.items[index];
}

/* How many samples end by `time` on a thread, with all those of the threads before it. */
static size_t find_sample(const struct gt_stretch *stretch, uint32_t thread, int64_t time)
{
	size_t low = 0, high = stretch->samples.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct gt_host_note *sample = &stretch->samples.items[middle];

		if (sample->thread != thread ? sample->thread < thread : sample->end <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* What a sample found the thread doing. */
enum doing {
	LOADING,
	WAITING,
	COMPUTING,
	DOINGS
};

struct sampled_time {
	double all;
	double of[DOINGS];
	/* Of each sort, the lines and the libraries' frames with most time, the longest first. */
	struct line_time {
		gt_name line;
		double time;
	} most[DOINGS][TALLIED_LINES], frames[DOINGS][TALLIED_LINES];
};

/* A new line takes the last place. */
static void tally(struct line_time *lines, gt_name line, double time)
{
	size_t place = 0;

	while (place + 1 < TALLIED_LINES && lines[place].line != line)
		place++;
	time += lines[place].line == line ? lines[place].time : 0;
	for (; place && lines[place - 1].time < time; place--)
		lines[place] = lines[place - 1];
	lines[place] = (struct line_time){line, time};
}

static struct sampled_time sample(const struct gt_stretch *stretch, uint32_t thread, int64_t from,
				  int64_t to)
{
	const struct gt_host_note *samples = stretch->samples.items;
	struct sampled_time found = {0};

	for (size_t i = find_sample(stretch, thread, from);
	     i < stretch->samples.count && samples[i].thread == thread && samples[i].start < to;
	     i++) {
		double time = (double)(GT_MIN(samples[i].end, to) - GT_MAX(samples[i].start, from));
		enum doing doing = samples[i].fixes == GT_FIX(DATA)	 ? LOADING
				   : samples[i].fixes == GT_FIX(WAITING) ? WAITING
									 : COMPUTING;

		found.all += time;
		found.of[doing] += time;
		tally(found.most[doing], samples[i].line, time);
		tally(found.frames[doing], samples[i].name, time);
	}
	return found;
}

static gt_name usual_line(const struct sampled_time *found)
{
	enum doing most = COMPUTING;

	for (enum doing doing = 0; doing < DOINGS; doing++)
		most = found->of[doing] > found->of[most] ? doing : most;
	return found->most[most]->line;
}

static void add_span(struct host_walk *walk, uint32_t index)
{
	struct gt_path_node *span = node_at(walk, index);

	gt_stretch_push(walk->stretch, &walk->stretch->order, index);
	walk->cursor = GT_MAX(walk->cursor, span->end);
	if (!span->fixes)
		return;
	uint32_t *open = &walk->open[__builtin_ctz(span->fixes)];
	int64_t from = *open ? GT_MAX(span->start, node_at(walk, *open)->end) : span->start;
	bool continues = *open && from == node_at(walk, *open)->end &&
			 (span->fixes != GT_FIX(PYTHON) || walk->last_launch < from);

	if (span->end <= from)
		return;
	if (!span->line) {
		struct sampled_time found =
			sample(walk->stretch, span->thread, span->start, span->end);

		span->line = usual_line(&found);
	}
	double time = (double)(span->end - from);
	double exposed =
		(double)(span->end - GT_MIN(GT_MAX(from, walk->gpu_busy_until), span->end));

	*open = index;
	gt_evidence_add(&walk->evidence, span->fixes, index, time, exposed + HIDDEN_WEIGHT * time);
	walk->flaws->of[__builtin_ctz(span->fixes)].count -=
		continues && span->start >= walk->stretch->bounds.from;
}

static void make_span(struct host_walk *walk, int64_t to, struct gt_path_node span)
{
	size_t index = walk->stretch->nodes.count;

	span.at = span.start = walk->cursor;
	span.end = to;
	if (to > walk->cursor)
		gt_stretch_push(walk->stretch, &walk->stretch->nodes, span);
	if (index < walk->stretch->nodes.count)
		add_span(walk, (uint32_t)index);
}

static void open_range(struct host_walk *walk, uint32_t index)
{
	uint32_t *oldest = walk->ranges;

	for (uint32_t *slot = walk->ranges; slot < walk->ranges + OPEN_RANGES && *oldest; slot++)
		if (!*slot || node_at(walk, *slot)->end < node_at(walk, *oldest)->end)
			oldest = slot;
	*oldest = index;
}

/* The shortest range that covers half of the time from the cursor until `to`. */
static struct gt_path_node covering_range(const struct host_walk *walk, int64_t to)
{
	const struct gt_path_node *best = NULL;

	for (size_t i = 0; i < OPEN_RANGES && walk->ranges[i]; i++) {
		const struct gt_path_node *range = node_at(walk, walk->ranges[i]);

		if (GT_MIN(range->end, to) - GT_MAX(range->start, walk->cursor) >=
			    (to - walk->cursor) / 2 &&
		    (!best || gt_node_length(range) < gt_node_length(best)))
			best = range;
	}
	return best ? *best : (struct gt_path_node){0};
}

static void explain_long_gap(struct host_walk *walk, struct gt_path_node next)
{
	struct sampled_time found = sample(walk->stretch, next.thread, walk->cursor, next.at);
	struct gt_path_node range = covering_range(walk, next.at);
	bool is_named = range.name && range.start >= walk->cursor && range.end <= next.at;

	if (found.all > 0 || !walk->thread)
		walk->thread = next.thread;
	else
		found = sample(walk->stretch, walk->thread, walk->cursor, next.at);
	struct gt_path_node span = {
		.origin = next.origin, .thread = walk->thread, .type = GT_NODE_IS_SPAN};
	double left = found.all;
	/* A range that measured the loading leaves only the edges of its samples outside. */
	bool is_measured = (next.type == GT_NODE_IS_SPAN && next.fixes == GT_FIX(DATA)) ||
			   (walk->measured_loading &&
			    node_at(walk, walk->measured_loading)->end == walk->cursor);

	if (is_measured && found.of[LOADING] < SAMPLE_PERIOD_NS && found.of[LOADING] < left) {
		left -= found.of[LOADING];
		found.of[LOADING] = 0;
	}
	/* So little else is the edge of a sample of the launches on either side. */
	if (found.of[COMPUTING] < SAMPLE_PERIOD_NS && left - found.of[COMPUTING] > SAMPLE_PERIOD_NS)
		left -= found.of[COMPUTING];
	for (enum doing doing = 0; doing < COMPUTING; doing++) {
		if (found.of[doing] <= 0)
			continue;
		span.name = is_named ? range.name : found.frames[doing]->line;
		span.line = found.most[doing]->line;
		span.fixes = doing == LOADING ? GT_FIX(DATA) : GT_FIX(WAITING);
		make_span(walk,
			  next.at - (int64_t)((double)(next.at - walk->cursor) *
					      GT_MIN(1 - found.of[doing] / left, 0.999)),
			  span);
		left -= found.of[doing];
	}
	span.name = !is_named && found.frames[COMPUTING]->line ? found.frames[COMPUTING]->line
							       : range.name;
	span.line = found.most[COMPUTING]->line;
	span.fixes = GT_FIX(DATA);
	/* Samples do not see a compiler in a native library, such as cuDNN's for each new shape. */
	if (next.type == GT_NODE_IS_SPAN && next.fixes == GT_FIX(COMPILATION) &&
	    (!found.all || next.is_call)) {
		span.fixes = GT_FIX(COMPILATION);
		span.name = range.name ? range.name : span.name;
	} else if (found.all || is_named || !next.is_upload) {
		span.fixes = GT_FIX(PYTHON);
	} else {
		span.name = gt_catalog_name(
			walk->stretch->report->catalog,
			"host code before a copy to the GPU, which is taken to be loading");
	}
	make_span(walk, next.at, span);
}

/* A graph could replace the launches since the last wait or long gap. */
static void end_run(struct host_walk *walk)
{
	const struct gt_stretch *stretch = walk->stretch;
	int64_t busy_until = INT64_MIN;

	for (size_t i = walk->run_begins;
	     walk->run_launches >= FEWEST_FOR_A_GRAPH && i < stretch->order.count; i++) {
		struct gt_path_node *node = node_at(walk, stretch->order.items[i]);

		if (node->type != GT_NODE_IS_WORK)
			continue;
		if (busy_until != INT64_MIN && node->gap > 0) {
			node->gap_fixes = GT_FIX(LAUNCHES);
			gt_evidence_add(
				&walk->evidence, GT_FIX(LAUNCHES), stretch->order.items[i],
				node->gap,
				(node->start - WORK_WAITED_NS > busy_until ? 1 : HIDDEN_WEIGHT) *
					node->gap);
		}
		busy_until = GT_MAX(busy_until, node->end);
	}
	walk->run_begins = stretch->order.count;
	walk->run_launches = 0;
}

static bool is_in(const struct host_walk *walk, enum gt_finding_kind kind, int64_t time)
{
	return walk->open[kind] && time < node_at(walk, walk->open[kind])->end;
}

/* A range that launches a kernel has its batch by then, whatever it is called. */
static void end_loading(struct host_walk *walk, int64_t time)
{
	struct gt_path_node *span = node_at(walk, walk->open[GT_FINDING_DATA]);
	struct gt_flaw_total *flaw = &walk->flaws->of[GT_FINDING_DATA];

	if (walk->cursor == span->end)
		walk->cursor = time;
	flaw->total_ns = GT_MAX(flaw->total_ns - (double)(span->end - time), 0);
	span->end = time;
}

static void add_work(struct host_walk *walk, uint32_t index)
{
	struct gt_path_node *work = node_at(walk, index);
	double length = gt_node_length(work);
	bool saves = !work->is_kernel && is_in(walk, GT_FINDING_CHECKPOINT, work->at);

	if (work->is_kernel && is_in(walk, GT_FINDING_DATA, work->at))
		end_loading(walk, work->at);
	if (saves)
		work->fixes = work->speeds = 0;
	if (work->has_launch && work->at != walk->last_launch) {
		uint32_t *oldest = &walk->queue[walk->launches++ % FULL_QUEUE];

		work->held_by = *oldest && node_at(walk, *oldest)->end > work->at ? *oldest : 0;
		*oldest = index;
		walk->last_launch = work->at;
		walk->thread = work->thread;
		walk->run_launches++;
	}
	walk->launched_since_sync |= work->is_kernel || work->reads_back;
	walk->gpu_busy_until = GT_MAX(walk->gpu_busy_until, work->end);
	if (work->fixes | work->speeds)
		gt_evidence_add(&walk->evidence, work->fixes | work->speeds, index, length, length);
	if (work->is_kernel && !work->fixes && walk->stretch->clock_lost > 0)
		gt_evidence_add(&walk->evidence, GT_FIX(THROTTLING), index, length, length);
	if (work->at >= walk->stretch->bounds.from && work->fixes != GT_FIX(COMMUNICATION))
		walk->flaws->gpu_ns += length;
	if (is_in(walk, GT_FINDING_COMPILATION, work->at))
		work->fixes |= GT_FIX(COMPILATION);
	if (saves)
		work->fixes = GT_FIX(CHECKPOINT);
	gt_stretch_push(walk->stretch, &walk->stretch->order, index);
}

static void add_wait(struct host_walk *walk, uint32_t index)
{
	struct gt_path_node *wait = node_at(walk, index);

	if (is_in(walk, GT_FINDING_COMPILATION, wait->at)) {
		wait->fixes = GT_FIX(COMPILATION);
	} else if (is_in(walk, GT_FINDING_CHECKPOINT, wait->at)) {
		wait->fixes = GT_FIX(CHECKPOINT);
	} else if (is_in(walk, GT_FINDING_ALLOCATOR, wait->at)) {
		wait->fixes = GT_FIX(ALLOCATOR);
	} else if (wait->fixes == GT_FIX(SYNC) && walk->launched_since_sync) {
		/* Reading one value takes a copy and a sync, which count as one. */
		gt_evidence_add(&walk->evidence, GT_FIX(SYNC), index, gt_node_length(wait),
				GT_MIN(gt_node_length(wait), GT_LONG_GAP_NS));
		walk->launched_since_sync = false;
	}
	end_run(walk);
	walk->cursor = GT_MAX(walk->cursor, wait->end);
	gt_stretch_push(walk->stretch, &walk->stretch->order, index);
}

static void visit(struct host_walk *walk, uint32_t index)
{
	struct gt_path_node *node = node_at(walk, index);

	if (node->type == GT_NODE_IS_RANGE) {
		open_range(walk, index);
		return;
	}
	/* Where launches are not known, neither is what the host did. */
	if ((node->has_launch || node->type != GT_NODE_IS_WORK) && node->at > walk->cursor) {
		if (node->at - walk->cursor < GT_LONG_GAP_NS) {
			node->gap = (float)(node->at - walk->cursor);
		} else if (walk->stretch->knows_launches) {
			end_run(walk);
			explain_long_gap(walk, *node);
			node = node_at(walk, index);
		}
	}
	walk->cursor = GT_MAX(walk->cursor, node->at);
	if (node->type == GT_NODE_IS_SPAN && node->fixes == GT_FIX(DATA))
		walk->measured_loading = index;
	if (node->type == GT_NODE_IS_WORK)
		add_work(walk, index);
	else if (node->type == GT_NODE_IS_WAIT)
		add_wait(walk, index);
	else
		add_span(walk, index);
}

static int by_host_time(const void *left, const void *right, void *context)
{
	uint32_t first = *(const uint32_t *)left, second = *(const uint32_t *)right;
	const struct gt_path_node *a = (struct gt_path_node *)context + first;
	const struct gt_path_node *b = (struct gt_path_node *)context + second;

	if (a->at != b->at)
		return gt_compare(a->at, b->at);
	return a->type != b->type ? gt_compare(a->type, b->type) : gt_compare(first, second);
}

static int by_thread_and_time(const void *left, const void *right)
{
	const struct gt_host_note *a = left, *b = right;

	return a->thread != b->thread ? gt_compare(a->thread, b->thread)
				      : gt_compare(a->start, b->start);
}

/* Another thread's wait holds nothing up, but a collection stops every Python thread. */
static bool matters(const struct gt_stretch *stretch, const struct gt_path_node *node)
{
	return node->at < stretch->bounds.to &&
	       (node->type == GT_NODE_IS_WORK || node->fixes == GT_FIX(GARBAGE) ||
		gt_map_get(&stretch->launchers, node->thread, 0));
}

void gt_causes_find(struct gt_stretch *stretch, struct gt_process_flaws *flaws)
{
	struct host_walk walk = {stretch,
				 flaws,
				 .cursor = stretch->bounds.from,
				 .gpu_busy_until = -GT_TIME_LIMIT,
				 .last_launch = INT64_MIN,
				 .evidence = {stretch, flaws}};
	GT_ARRAY(uint32_t) sorted = {0};

	/* With no launches, only the steps divide the host's time. */
	for (size_t i = 1; stretch->main_thread && i + 1 < stretch->edges.count; i++) {
		struct gt_path_node *edge =
			gt_stretch_add(stretch, GT_NODE_IS_END, stretch->edges.items[i]);

		if (edge)
			edge->thread = stretch->main_thread;
	}
	for (uint32_t i = 1; i < stretch->nodes.count; i++)
		if (matters(stretch, &stretch->nodes.items[i]))
			gt_stretch_push(stretch, &sorted, i);
	gt_array_sort_with(&sorted, by_host_time, stretch->nodes.items);
	gt_array_sort(&stretch->samples, by_thread_and_time);
	gt_stretch_push(stretch, &sorted, (uint32_t)stretch->nodes.count);
	gt_stretch_push(stretch, &stretch->nodes,
			(struct gt_path_node){stretch->bounds.to, stretch->bounds.to,
					      stretch->bounds.to, .thread = stretch->main_thread,
					      .type = GT_NODE_IS_END});
	for (size_t i = 0; i < sorted.count && !stretch->report->catalog->failed; i++)
		visit(&walk, sorted.items[i]);
	end_run(&walk);
	gt_evidence_close(&walk.evidence);
	free(sorted.items);
}
