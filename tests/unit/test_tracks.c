/* Lanes: whatever the slices, each is closed with its own length by a viewer's stack. */
#include "export/tracks.h"
#include "unit.h"

#include <stdlib.h>

#define SLICES 3000
#define PERFETTO_DEPTH_LIMIT 255

/* What a viewer does: an end closes the innermost slice of its lane. */
struct viewer {
	struct {
		int64_t ends[PERFETTO_DEPTH_LIMIT];
		size_t depth;
		int64_t now;
	} * lanes;
	size_t ended;
};

static void end_innermost(void *context, const struct gt_lane *lane, int64_t time)
{
	struct viewer *viewer = context;
	__typeof__(viewer->lanes) row = &viewer->lanes[lane->number];

	assert_true(row->depth > 0);
	assert_int_equal(row->ends[--row->depth], time);
	assert_true(time >= row->now);
	row->now = time;
	viewer->ended++;
}

static int by_start_then_length(const void *a, const void *b)
{
	const struct gt_event *first = a, *second = b;

	if (first->start != second->start)
		return first->start < second->start ? -1 : 1;
	return (first->duration < second->duration) - (first->duration > second->duration);
}

/* Returns how many lanes the slices took. */
static size_t lay_out(struct gt_event *slices, enum gt_lane_role role)
{
	struct gt_catalog catalog = {0};
	struct viewer viewer = {.lanes = calloc(SLICES, sizeof(*viewer.lanes))};

	gt_catalog_process(&catalog, 0, 1);
	struct gt_tracks *tracks = gt_tracks_create(
		&catalog, (bool[]){true},
		(struct gt_tracks_listener){.context = &viewer, .slice_ended = end_innermost});

	qsort(slices, SLICES, sizeof(*slices), by_start_then_length);
	for (const struct gt_event *slice = slices; slice < slices + SLICES; slice++) {
		const struct gt_lane *lane = gt_tracks_place(tracks, role, slice);
		__typeof__(viewer.lanes) row = &viewer.lanes[lane->number];

		assert_true(slice->start >= row->now);
		assert_true(row->depth < (role == GT_LANE_STREAM ? 1 : PERFETTO_DEPTH_LIMIT));
		row->now = slice->start;
		row->ends[row->depth++] = gt_event_end(slice);
	}
	size_t lanes = gt_tracks_lane_count(tracks);

	for (size_t i = 0; i < lanes; i++)
		gt_tracks_end_slices(tracks, i);
	assert_int_equal(viewer.ended, SLICES);
	gt_tracks_destroy(tracks);
	gt_catalog_finish(&catalog);
	free(viewer.lanes);
	return lanes;
}

static struct gt_event slices[SLICES];

static size_t most_at_once(void)
{
	size_t most = 0;

	for (size_t i = 0; i < SLICES; i++) {
		size_t running = 1;

		for (size_t earlier = 0; earlier < i; earlier++)
			running += gt_event_end(&slices[earlier]) > slices[i].start;
		most = GT_MAX(most, running);
	}
	return most;
}

TEST(random_slices_keep_their_lengths_on_the_fewest_lanes)
{
	uint64_t seed = 1;

	for (uint64_t longest = 1; longest < 5000; longest *= 4) {
		for (size_t i = 0; i < SLICES; i++)
			slices[i] = (struct gt_event){
				.start = (int64_t)(next_random(&seed) % 4000),
				.duration = (int64_t)(next_random(&seed) % longest)};
		lay_out(slices, GT_LANE_THREAD);
		size_t lanes = lay_out(slices, GT_LANE_STREAM);

		assert_int_equal(lanes, most_at_once());
	}
}

TEST(slices_that_nest_share_a_lane)
{
	for (int64_t i = 0; i < SLICES; i++)
		slices[i] = (struct gt_event){.start = i / 10 * 100 + i % 10,
					      .duration = 100 - 2 * (i % 10)};
	assert_int_equal(lay_out(slices, GT_LANE_THREAD), 1);
}

TEST(nesting_deeper_than_a_viewer_keeps_moves_to_other_lanes)
{
	for (int64_t i = 0; i < SLICES; i++)
		slices[i] = (struct gt_event){.start = i, .duration = 2 * (SLICES - i)};
	assert_true(lay_out(slices, GT_LANE_THREAD) > 1);
}

TEST(ids_never_clash_but_a_system_trace_joins_its_process)
{
	struct gt_catalog catalog = {0};

	for (uint32_t file = 0; file < 4; file++) {
		gt_catalog_process(&catalog, file, 77);
		catalog.processes.items[file].name =
			gt_catalog_name(&catalog, file == 3 ? "kworker" : "python3");
	}
	struct gt_tracks *tracks = gt_tracks_create(&catalog, (bool[]){false, true, true, false},
						    (struct gt_tracks_listener){0});
	int32_t tids[4];

	for (uint32_t process = 0; process < 4; process++)
		tids[process] =
			gt_tracks_first_lane(tracks, GT_LANE_THREAD,
					     &(struct gt_event){.process = process, .thread = 78})
				->tid;
	assert_int_equal(gt_tracks_pid(tracks, 0), 77);
	assert_int_equal(gt_tracks_pid(tracks, 1), 77);
	assert_int_not_equal(gt_tracks_pid(tracks, 2), 77);
	assert_int_not_equal(gt_tracks_pid(tracks, 3), 77);
	assert_int_not_equal(gt_tracks_pid(tracks, 3), gt_tracks_pid(tracks, 2));
	assert_int_equal(tids[0], 78);
	assert_int_equal(tids[1], 78);
	assert_true(tids[2] != 78 && tids[3] != 78 && tids[2] != tids[3]);
	gt_tracks_destroy(tracks);
	gt_catalog_finish(&catalog);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_slices_keep_their_lengths_on_the_fewest_lanes),
		cmocka_unit_test(slices_that_nest_share_a_lane),
		cmocka_unit_test(nesting_deeper_than_a_viewer_keeps_moves_to_other_lanes),
		cmocka_unit_test(ids_never_clash_but_a_system_trace_joins_its_process),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
