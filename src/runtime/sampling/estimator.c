/* A stream runs its work in order. So untimed launches wait in their stream's lane until the next
 * timed one has ended, and are then laid out in the room before it. Those that no timed launch
 * follows are written once they should have ended long ago, unless the program is still waiting:
 * then any of them may hang. */
#include "runtime/sampling/estimator.h"

#include "base/clock.h"
#include "runtime/sampling/length.h"

#include <math.h>
#include <stdlib.h>

/* A sample costs the host about 12 microseconds, and the GPU 9. The GPU's part shows only while it
 * is busy, so then there are fewer by this factor. */
#define SAMPLES_PER_SECOND 250
#define BUSY_FACTOR 1.5
/* It bounds the cost of a burst after a pause. */
#define LEAST_SPACING_NS 250e3
#define ALWAYS_TIMED_NS 4e6
/* No launch weighs less than this share of the mean one, unless that times more than one in so
 * many: a flood of short launches may follow long ones. */
#define LEAST_WEIGHT_SHARE 0.25
#define LEAST_WEIGHT_INTERVAL 128
#define CALM_SAMPLES 200
#define WEIGHING_PERIOD_NS (50 * GT_NS_PER_MS)
#define SETTLED_AFTER_NS (200 * GT_NS_PER_MS)
/* A stream that is stuck may be given work for ever. */
#define LANE_LIMIT 65536
#define CLASS_LIMIT ((size_t)GT_CLASS_SETS * GT_CLASS_WAYS)

struct gt_sampled_lane {
	int32_t device;
	int64_t stream;
	int64_t busy_until;
	bool is_stuck; /* A timed launch never ended, so nothing behind it ran. */
	GT_ARRAY(struct gt_sampled_launch) launches;
};

struct gt_sampled_class {
	uint64_t key;
	struct gt_length length;
	bool is_recent;
};

static struct gt_length *length_of(struct gt_estimator *estimator, uint64_t key)
{
	struct gt_sampled_class *class =
		gt_map_row(&estimator->class_by_key, key, 0, &estimator->classes, .key = key);

	if (class)
		class->is_recent = true;
	return class ? &class->length : NULL;
}

static struct gt_sampled_launch *find_running(const struct gt_sampled_lane *lane, uint64_t sample)
{
	size_t low = 0, high = lane->launches.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (lane->launches.items[middle].work.sample < sample)
			low = middle + 1;
		else
			high = middle;
	}
	return low < lane->launches.count && lane->launches.items[low].work.sample == sample
		       ? &lane->launches.items[low]
		       : NULL;
}

static void learn(struct gt_estimator *estimator, struct gt_length *length,
		  const struct gt_sampled_launch *launch)
{
	double taken = (double)(launch->work.end - launch->work.start);

	estimator->calm_samples =
		gt_length_is_delay(length, taken) ? 0 : estimator->calm_samples + 1;
	gt_length_learn(length, taken, (double)launch->work.error_ns, launch->interval,
			estimator->calm_samples >= CALM_SAMPLES);
	gt_chooser_weigh(estimator->chooser, launch->key,
			 length->mean < ALWAYS_TIMED_NS ? (float)length->weight : INFINITY);
}

/* A class's first length is learnt at once, since other lanes may be waiting for it. */
static void take_outcome(struct gt_estimator *estimator, struct gt_sampled_lane *lane,
			 const struct gt_sampled_launch *outcome)
{
	struct gt_sampled_launch *launch = find_running(lane, outcome->work.sample);

	if (!launch)
		return;
	launch->stage = outcome->stage == GT_SAMPLE_FAILED ? GT_SAMPLE_UNTIMED : outcome->stage;
	if (launch->stage != GT_SAMPLE_TIMED)
		return;
	launch->work = outcome->work;
	struct gt_length *length = length_of(estimator, launch->key);

	if (length && !length->samples && !(launch->work.flags & GT_EVENT_UNFINISHED)) {
		learn(estimator, length, launch);
		launch->key = 0;
	}
}

bool gt_estimator_add(struct gt_estimator *estimator, const struct gt_sampled_launch *launch)
{
	const struct gt_gpu_work *work = &launch->work;
	struct gt_sampled_lane *lane = gt_map_row(
		&estimator->lane_by_stream, (uint64_t)work->device, (uint64_t)work->stream,
		&estimator->lanes, work->device, .stream = work->stream);

	if (lane && launch->stage >= GT_SAMPLE_TIMED) {
		take_outcome(estimator, lane, launch);
		return true;
	}
	if (!lane || !gt_array_push(&lane->launches))
		return false;
	lane->launches.items[lane->launches.count - 1] = *launch;
	return true;
}

/* Of untimed work, whose `end` holds its length until it is placed: how much of that is in doubt.
 */
static int64_t doubt_of(const struct gt_gpu_work *work)
{
	return GT_MIN(work->end, work->error_ns);
}

static void add_weight(struct gt_estimator *estimator, const struct gt_length *length)
{
	double weight = GT_MIN(length->weight, ALWAYS_TIMED_NS);

	estimator->weight_seen_ns += GT_MAX(weight, (double)estimator->chooser->least_weight_ns);
	estimator->launches_seen++;
}

static void estimate(struct gt_estimator *estimator, struct gt_sampled_launch *launch)
{
	struct gt_length *length = length_of(estimator, launch->key);
	struct gt_gpu_work *work = &launch->work;

	work->flags |= GT_EVENT_ESTIMATED;
	work->end = 0;
	if (!length || !length->samples) {
		work->flags |= GT_EVENT_INSTANT;
		return;
	}
	work->end = (int64_t)(gt_length_take(length, launch->interval) + 0.5);
	work->error_ns =
		(int64_t)(length->error + GT_MAX((double)work->end - 2 * length->mean, 0)) + 1;
	add_weight(estimator, length);
}

/* What is still to be placed before a timed launch. */
struct unplaced {
	int64_t length, doubt;
};

/* A launch's part of what does not fit. Doubtful time goes first, and then some of all. */
static int64_t cut_of(const struct gt_gpu_work *work, struct unplaced left, int64_t room)
{
	double over = (double)(left.length - room), doubt = (double)doubt_of(work);

	if (over <= 0)
		return 0;
	if (over <= (double)left.doubt)
		return (int64_t)(over * doubt / (double)left.doubt);
	return (int64_t)(doubt + (over - (double)left.doubt) * ((double)work->end - doubt) /
					 (double)(left.length - left.doubt));
}

/* It starts as early as it can, and still leaves room for the rest before `limit`. */
static void place(struct gt_estimator *estimator, struct gt_sampled_lane *lane,
		  struct gt_sampled_launch *launch, struct unplaced *left, int64_t limit)
{
	struct gt_gpu_work *work = &launch->work;
	int64_t earliest = GT_MAX(work->origin.start, lane->busy_until);
	int64_t cut = work->unordered ? 0 : cut_of(work, *left, GT_MAX(limit - earliest, 0));
	double given_up = 0;

	if (cut)
		given_up = gt_length_give_back(length_of(estimator, launch->key), (double)cut,
					       launch->interval);
	if (!work->unordered)
		work->start = GT_MAX(earliest, GT_MIN(work->start, limit - left->length));
	*left = (struct unplaced){left->length - work->end, left->doubt - doubt_of(work)};
	work->error_ns = GT_MAX(work->error_ns, GT_MAX(cut, (int64_t)given_up));
	lane->busy_until = work->end += work->start - cut;
}

static void lay_out(struct gt_estimator *estimator, struct gt_sampled_lane *lane, size_t first,
		    size_t end, int64_t limit)
{
	struct gt_sampled_launch *launches = lane->launches.items;
	struct unplaced left = {0};

	for (size_t i = first; i < end; i++) {
		if (launches[i].stage != GT_SAMPLE_UNTIMED)
			continue;
		estimate(estimator, &launches[i]);
		left.length += launches[i].work.end;
		left.doubt += doubt_of(&launches[i].work);
	}
	for (size_t i = first; i < end; i++) {
		struct gt_gpu_work *work = &launches[i].work;

		if (launches[i].stage != GT_SAMPLE_UNTIMED)
			continue;
		if (lane->is_stuck && !work->unordered) {
			work->flags &= ~(GT_EVENT_ESTIMATED | GT_EVENT_INSTANT);
			work->flags |= GT_EVENT_UNFINISHED;
			work->end = work->start;
		} else {
			place(estimator, lane, &launches[i], &left, limit);
		}
		estimator->write(work);
	}
}

static void pass_timed(struct gt_estimator *estimator, struct gt_sampled_lane *lane,
		       const struct gt_sampled_launch *launch)
{
	lane->is_stuck = launch->work.flags & GT_EVENT_UNFINISHED;
	if (lane->is_stuck)
		return;
	lane->busy_until = GT_MAX(lane->busy_until, launch->work.end);
	struct gt_length *length =
		launch->key && launch->interval ? length_of(estimator, launch->key) : NULL;

	if (length) {
		learn(estimator, length, launch);
		add_weight(estimator, length);
	}
}

static void flush_lane(struct gt_estimator *estimator, struct gt_sampled_lane *lane, int64_t now,
		       bool is_end)
{
	struct gt_sampled_launch *launches = lane->launches.items;
	size_t count = lane->launches.count, first = 0, end = 0;
	bool hurried = is_end || count > LANE_LIMIT;

	for (; end < count && (hurried || launches[end].stage != GT_SAMPLE_RUNNING); end++) {
		const struct gt_gpu_work *timed = &launches[end].work;

		if (launches[end].stage != GT_SAMPLE_TIMED)
			continue;
		lay_out(estimator, lane, first, end,
			timed->flags & GT_EVENT_UNFINISHED ? now : timed->start);
		pass_timed(estimator, lane, &launches[end]);
		first = end + 1;
	}
	int64_t last = first < count ? launches[count - 1].work.start : now;
	bool may_hang = estimator->awaited_since >= last &&
			now - estimator->awaited_since > (is_end ? SETTLED_AFTER_NS : 0);

	if (end == count && (hurried || (now - last > SETTLED_AFTER_NS && !may_hang))) {
		lane->is_stuck |= is_end && may_hang;
		lay_out(estimator, lane, first, count, GT_TIME_LIMIT);
		first = count;
	}
	if (first)
		memmove(launches, launches + first, (count - first) * sizeof(*launches));
	lane->launches.count -= first;
}

static void drop_lane(struct gt_estimator *estimator, size_t index)
{
	struct gt_sampled_lane *lane = &estimator->lanes.items[index];

	free(lane->launches.items);
	gt_map_remove(&estimator->lane_by_stream, (uint64_t)lane->device, (uint64_t)lane->stream);
	*lane = estimator->lanes.items[--estimator->lanes.count];
	if (index < estimator->lanes.count)
		gt_map_set(&estimator->lane_by_stream, (uint64_t)lane->device,
			   (uint64_t)lane->stream, index + 1);
}

/* Those that have not been launched since the last time. */
static void drop_old_classes(struct gt_estimator *estimator)
{
	size_t kept = 0;

	gt_map_finish(&estimator->class_by_key);
	estimator->class_by_key = (struct gt_map){0};
	for (size_t i = 0; i < estimator->classes.count; i++) {
		struct gt_sampled_class class = estimator->classes.items[i];

		if (class.is_recent && gt_map_set(&estimator->class_by_key, class.key, 0, kept + 1))
			estimator->classes.items[kept++] =
				(struct gt_sampled_class){class.key, class.length, false};
		else
			gt_chooser_forget(estimator->chooser, class.key);
	}
	estimator->classes.count = kept;
}

/* It widens at once and narrows slowly, so that work which comes in bursts keeps to the budget. */
static void adjust_spacing(struct gt_estimator *estimator, int64_t now)
{
	double seconds = (double)(now - estimator->weighed_at) / GT_NS_PER_S;
	double rate = estimator->weight_seen_ns / seconds, busy = GT_MIN(rate / GT_NS_PER_S, 1);
	double wanted = rate / SAMPLES_PER_SECOND * (1 + (BUSY_FACTOR - 1) * busy);
	double spacing = GT_MAX(wanted, estimator->chooser->spacing_ns / (1 + seconds / 2));
	double mean = estimator->weight_seen_ns / (double)GT_MAX(estimator->launches_seen, 1);

	estimator->chooser->spacing_ns = (float)GT_MAX(spacing, LEAST_SPACING_NS);
	estimator->chooser->least_weight_ns =
		(float)GT_MIN(LEAST_WEIGHT_SHARE * mean, spacing / LEAST_WEIGHT_INTERVAL);
	estimator->weight_seen_ns = 0;
	estimator->launches_seen = 0;
	estimator->weighed_at = now;
}

void gt_estimator_flush(struct gt_estimator *estimator, int64_t now, bool is_end)
{
	for (size_t i = estimator->lanes.count; i--;) {
		struct gt_sampled_lane *lane = &estimator->lanes.items[i];

		flush_lane(estimator, lane, now, is_end);
		if (!lane->launches.count && now - lane->busy_until > SETTLED_AFTER_NS)
			drop_lane(estimator, i);
	}
	int64_t traced = now - estimator->untraced_ns;

	if (traced - estimator->weighed_at >= WEIGHING_PERIOD_NS)
		adjust_spacing(estimator, traced);
	if (estimator->classes.count > CLASS_LIMIT)
		drop_old_classes(estimator);
}

void gt_estimator_finish(struct gt_estimator *estimator)
{
	while (estimator->lanes.count)
		drop_lane(estimator, 0);
	free(estimator->lanes.items);
	free(estimator->classes.items);
	gt_map_finish(&estimator->lane_by_stream);
	gt_map_finish(&estimator->class_by_key);
}
