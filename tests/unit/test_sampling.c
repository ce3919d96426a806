/* The chooser and the estimator, on a simulated stream whose true times are known. */
#include "base/clock.h"
#include "runtime/sampling/estimator.h"
#include "runtime/sampling/portion.h"
#include "stream/error_sum.h"
#include "unit.h"

#include <math.h>
#include <stdlib.h>

#define KERNELS 24
#define STEP_LAUNCHES 120
#define COLLECTION_NS (250 * GT_NS_PER_MS)

struct tally {
	int64_t count, timed, unfinished, ns, error_ns;
};

static struct simulation {
	struct gt_chooser chooser;
	struct gt_chooser_thread thread;
	struct gt_estimator estimator;
	GT_ARRAY(struct gt_sampled_launch) outcomes;
	size_t told;
	uint64_t seed, launches;
	int64_t now, gpu_free, collected_at, written_until;
	struct tally truth[KERNELS], found[KERNELS];
} simulation;

static double uniform(void)
{
	return (double)(next_random(&simulation.seed) >> 11) * 0x1p-53;
}

static void count_estimate(const struct gt_gpu_work *work)
{
	struct tally *tally = &simulation.found[work->name % KERNELS];

	assert_true(work->start >= work->origin.start && work->end >= work->start);
	tally->count++;
	tally->unfinished += (work->flags & GT_EVENT_UNFINISHED) != 0;
	if (work->flags & GT_EVENT_UNFINISHED)
		return;
	assert_true(work->flags & GT_EVENT_ESTIMATED);
	assert_true(work->start >= simulation.written_until);
	simulation.written_until = work->end;
	tally->ns += work->end - work->start;
	tally->error_ns += work->error_ns;
}

static void begin(uint64_t seed)
{
	gt_estimator_finish(&simulation.estimator);
	free(simulation.outcomes.items);
	memset(&simulation, 0, sizeof(simulation));
	simulation.estimator = (struct gt_estimator){&simulation.chooser, .write = count_estimate};
	simulation.seed = seed;
	simulation.thread.random = next_random(&simulation.seed);
	simulation.now = simulation.collected_at = GT_NS_PER_S;
}

static void collect(bool is_end)
{
	const struct gt_sampled_launch *outcomes = simulation.outcomes.items;

	while (simulation.told < simulation.outcomes.count &&
	       outcomes[simulation.told].work.end <= simulation.now)
		assert_true(gt_estimator_add(&simulation.estimator, &outcomes[simulation.told++]));
	gt_estimator_flush(&simulation.estimator, simulation.now, is_end);
	simulation.collected_at = simulation.now;
}

static void launch(uint32_t name, uint64_t size, double length_ns, int64_t host_ns)
{
	struct gt_choice choice = gt_choose(&simulation.chooser, &simulation.thread, name, size);
	struct gt_sampled_launch launch = {{GT_EVENT_KERNEL, .start = simulation.now + 2000,
					    .origin.start = simulation.now, .name = name,
					    .sample = ++simulation.launches},
					   choice.key,
					   choice.interval,
					   choice.timed ? GT_SAMPLE_RUNNING : GT_SAMPLE_UNTIMED};

	assert_true(gt_estimator_add(&simulation.estimator, &launch));
	launch.work.start = GT_MAX(simulation.now + 4000, simulation.gpu_free + 1000);
	launch.work.end = simulation.gpu_free = launch.work.start + (int64_t)length_ns;
	launch.stage = GT_SAMPLE_TIMED;
	simulation.truth[name % KERNELS].count++;
	simulation.truth[name % KERNELS].ns += (int64_t)length_ns;
	if (choice.timed) {
		*gt_array_push(&simulation.outcomes) = launch;
		simulation.found[name % KERNELS].count++;
		simulation.found[name % KERNELS].timed++;
		simulation.found[name % KERNELS].ns += (int64_t)length_ns;
	}
	simulation.now += host_ns;
	if (simulation.now - simulation.collected_at >= COLLECTION_NS)
		collect(false);
}

static void synchronize(void)
{
	simulation.now = GT_MAX(simulation.now, simulation.gpu_free) + 5000;
}

enum habit {
	STEADY,
	NOISY,
	TWO_LENGTHS,
	SLOWS_DOWN,
	VARIED_SIZES,
	HABITS
};

static void launch_with(uint32_t name, enum habit habit, double usual_ns, double progress)
{
	double noise = 1 + (uniform() - 0.5) * (habit == NOISY ? 0.8 : 0.06);
	double size = habit == VARIED_SIZES ? 0.25 + 2 * uniform() : 1;

	if (habit == TWO_LENGTHS && uniform() < 0.3)
		noise *= 2;
	if (habit == SLOWS_DOWN && progress > 0.5)
		noise *= 1.5;
	launch(name, (uint64_t)(size * 1e6), usual_ns * size * noise, 40000);
}

/* Ten seconds of steps that are bound by the host for some seeds, and by the GPU for others. */
static void run_job(uint64_t seed)
{
	double usual_ns[KERNELS];
	enum habit habits[KERNELS];
	uint32_t order[STEP_LAUNCHES];

	begin(seed);
	double range = seed % 2 ? 20 : 500;

	for (size_t i = 0; i < KERNELS; i++) {
		usual_ns[i] = 2000 * pow(range, uniform());
		habits[i] = uniform() < 0.5 ? STEADY : (enum habit)(uniform() * HABITS);
	}
	for (size_t i = 0; i < STEP_LAUNCHES; i++)
		order[i] = i < STEP_LAUNCHES / 4 ? (uint32_t)(uniform() * KERNELS)
						 : order[i - STEP_LAUNCHES / 4];
	for (double progress = 0; progress < 1; progress = (double)simulation.now / 1e10 - 0.1) {
		for (size_t i = 0; i < STEP_LAUNCHES; i++)
			launch_with(order[i], habits[order[i]], usual_ns[order[i]], progress);
		synchronize();
	}
	collect(true);
}

static struct tally sum_of(const struct tally *tallies)
{
	struct tally sum = {0};

	for (size_t i = 0; i < KERNELS; i++)
		sum = (struct tally){sum.count + tallies[i].count, sum.timed + tallies[i].timed,
				     sum.unfinished + tallies[i].unfinished, sum.ns + tallies[i].ns,
				     sum.error_ns + tallies[i].error_ns};
	return sum;
}

/* As a report gives it. */
static double error_of_total(void)
{
	struct gt_error_sum sum = {0};

	for (const struct tally *own = simulation.found; own < simulation.found + KERNELS; own++)
		gt_error_sum_add(&sum, (double)(own->count - own->timed), (double)own->ns,
				 (double)own->error_ns);
	return gt_error_sum_total(&sum);
}

TEST(ten_seconds_give_the_totals_and_an_error_that_covers_them)
{
	size_t judged = 0, covered = 0, close = 0, totals_covered = 0;
	double stated = 0;

	for (uint64_t seed = 1; seed <= 40; seed++) {
		run_job(seed);
		struct tally truth = sum_of(simulation.truth), found = sum_of(simulation.found);

		assert_true(llabs(found.ns - truth.ns) < truth.ns * 3 / 100);
		assert_true(found.timed < 10 * 1000);
		stated += error_of_total() / (double)truth.ns / 40;
		totals_covered += (double)llabs(found.ns - truth.ns) <= error_of_total();
		for (size_t i = 0; i < KERNELS; i++) {
			int64_t miss = llabs(simulation.found[i].ns - simulation.truth[i].ns);

			assert_int_equal(simulation.found[i].count, simulation.truth[i].count);
			if (simulation.truth[i].ns < truth.ns / 50)
				continue;
			judged++;
			covered += miss <= simulation.found[i].error_ns;
			close += miss <= simulation.truth[i].ns / 10;
		}
	}
	print_message("%zu kernels: %zu covered, %zu close; totals: %zu covered, stated %.3f\n",
		      judged, covered, close, totals_covered, stated);
	assert_true(judged > 200 && covered * 10 >= judged * 9);
	assert_true(close * 100 >= judged * 99);
	/* An error that covers everything would say nothing. */
	assert_true(totals_covered >= 36 && stated < 0.04);
}

/* Kernel 1 has a grid that fills the card, whatever its work. Its neighbours may have one too. */
static void run_layers(double scale, bool neighbours_tell, double seconds)
{
	for (int64_t until = simulation.now + (int64_t)(seconds * 1e9); simulation.now < until;) {
		for (int layer = 0; layer < 12; layer++) {
			double work = scale * (layer % 3 ? 1 : 4);

			for (uint32_t i = 0; i < 44; i++)
				launch(2 + i % 11, (uint64_t)(scale * 1e5), 2000 * scale, 40000);
			launch(0, neighbours_tell ? (uint64_t)(work * 1e5) : 1, 1000 * work, 40000);
			launch(1, 1, 1500 * work * (0.97 + 0.06 * uniform()), 40000);
		}
		synchronize();
	}
	collect(true);
}

TEST(a_kernel_whose_grid_hides_its_work_is_followed_when_that_grows)
{
	for (uint64_t seed = 1; seed <= 20; seed++) {
		bool neighbours_tell = seed % 2;

		begin(seed);
		run_layers(1, neighbours_tell, 5);
		simulation.found[1] = simulation.truth[1] = (struct tally){0};
		run_layers(50, neighbours_tell, 10);
		int64_t miss = llabs(simulation.found[1].ns - simulation.truth[1].ns);

		assert_true(miss < simulation.truth[1].ns * (neighbours_tell ? 3 : 25) / 100);
		assert_true(neighbours_tell || miss <= simulation.found[1].error_ns);
		assert_true(sum_of(simulation.found).timed < 15 * 250);
	}
}

/* Short kernels of a launch-bound job, of which a share waits for another process's turn. */
static void run_delayed(double share, double seconds)
{
	for (int64_t until = simulation.now + (int64_t)(seconds * 1e9); simulation.now < until;) {
		for (uint32_t i = 0; i < 480; i++)
			launch(i % KERNELS, 1000 << i / KERNELS % 8,
			       3500 + 1000 * uniform() + (uniform() < share ? 2e6 : 0), 40000);
		synchronize();
	}
	collect(true);
}

TEST(a_start_on_a_shared_card_is_forgotten)
{
	for (uint64_t seed = 1; seed <= 5; seed++) {
		size_t close = 0, covered = 0;

		begin(seed);
		run_delayed(0.02 * (double)seed, 1);
		run_delayed(0, 2);
		memset(simulation.found, 0, sizeof(simulation.found));
		memset(simulation.truth, 0, sizeof(simulation.truth));
		run_delayed(0, 10);
		for (size_t i = 0; i < KERNELS; i++) {
			int64_t miss = llabs(simulation.found[i].ns - simulation.truth[i].ns);

			close += miss <= simulation.truth[i].ns / 10;
			covered += miss <= simulation.found[i].error_ns;
		}
		assert_true(close >= KERNELS - 1 && covered == KERNELS);
	}
}

/* Each of 200 short kernels of a step is a class, and gets a sample or two a second. */
static void run_short_kernels(double length_ns, int steps)
{
	while (steps--) {
		for (uint32_t i = 0; i < 600; i++)
			launch(i % 200, 1, length_ns * (i % 10 ? 1 : 20) * (0.9 + 0.2 * uniform()),
			       30000);
		synchronize();
	}
	collect(true);
}

TEST(the_slow_first_steps_of_a_job_weigh_no_more_than_they_lasted)
{
	for (uint64_t seed = 1; seed <= 5; seed++) {
		begin(seed);
		run_short_kernels(2000, 7);
		run_short_kernels(1500, 12);
		memset(simulation.found, 0, sizeof(simulation.found));
		memset(simulation.truth, 0, sizeof(simulation.truth));
		run_short_kernels(1500, 280);
		int64_t truth = sum_of(simulation.truth).ns;

		assert_true(llabs(sum_of(simulation.found).ns - truth) < truth * 15 / 1000);
	}
}

TEST(the_error_of_the_total_holds_on_a_card_that_stays_shared)
{
	for (uint64_t seed = 1; seed <= 5; seed++) {
		begin(seed);
		run_delayed(0.02, 10);
		struct tally found = sum_of(simulation.found);

		assert_true((double)llabs(found.ns - sum_of(simulation.truth).ns) <=
			    error_of_total());
	}
}

TEST(long_kernels_are_nearly_always_timed_and_short_ones_seldom)
{
	begin(1);
	for (int step = 0; step < 1000; step++) {
		for (int i = 0; i < 200; i++)
			launch(0, 1, 3000, 5000);
		launch(1, 1, 5e6, 5000);
		synchronize();
	}
	collect(true);
	/* Their length is not known before the first collection. */
	assert_in_range(simulation.found[1].timed, 950, 1000);
	assert_in_range(simulation.found[0].timed, 100, 1000);
}

TEST(work_that_the_program_still_waits_for_is_not_said_to_have_ended)
{
	for (int waits = 0; waits < 2; waits++) {
		begin(2);
		for (int i = 0; i < 100000; i++)
			launch(0, 1, 3000, 5000);
		simulation.estimator.awaited_since = waits ? simulation.now : 0;
		simulation.now += GT_NS_PER_S;
		collect(false);
		assert_int_equal(simulation.found[0].count < 100000, waits);
		collect(true);
		assert_int_equal(simulation.found[0].count, 100000);
		assert_int_equal(simulation.found[0].unfinished > 0, waits);
	}
}

TEST(an_order_that_never_repeats_is_still_sampled)
{
	begin(4);
	for (int i = 0; i < 200000; i++)
		launch((uint32_t)(uniform() * 100), 1, 3000, 20000);
	assert_true(sum_of(simulation.found).timed < 12000);
}

TEST(a_delayed_sample_does_not_keep_the_next_away)
{
	const struct tally *found = &simulation.found[0];

	begin(1);
	for (int64_t i = 1, timed = 0, untimed = 0, delayed = 0; i <= 400000; i++) {
		launch(0, 1, 400, 80000);
		untimed = found->timed == timed ? untimed + 1 : 0;
		timed = found->timed;
		assert_in_range(untimed, 0, 10000);
		if (untimed || i / 100000 == delayed)
			continue;
		delayed++;
		simulation.outcomes.items[timed - 1].work.end += 10 * GT_NS_PER_MS;
		simulation.now = simulation.gpu_free += 10 * GT_NS_PER_MS;
	}
}

TEST(endless_new_kernels_take_bounded_memory)
{
	begin(3);
	for (uint32_t name = 0; name < 200000; name++)
		launch(name, 1, 3000, 100000);
	assert_true(simulation.estimator.classes.count < (size_t)2 * GT_CLASS_SETS * GT_CLASS_WAYS);
}

/* The node takes a tenth of a launch, and every so many samples 2 ms more. */
static struct gt_portion sample_node(int samples, int delay_every)
{
	struct gt_portion_sums sums = {0};

	for (int i = 0; i < samples; i++) {
		double time = 1e5 * (0.98 + 0.04 * uniform()) + (i % delay_every ? 0 : 2e6);

		gt_portion_add(&sums, time, time + 9e5 * (0.98 + 0.04 * uniform()));
	}
	return gt_portion_of(&sums);
}

TEST(one_delayed_sample_of_a_graph_widens_the_error_and_leaves_the_portion)
{
	begin(5);
	for (int samples = 3; samples <= 60; samples++) {
		struct gt_portion once = sample_node(samples, samples);

		assert_in_range(once.mean_ns * 1000 / once.launch_ns, 96, 104);
		assert_true(once.spread_ns > 1e5);
	}
	struct gt_portion often = sample_node(60, 5);

	assert_in_range(often.mean_ns, 495000, 505000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ten_seconds_give_the_totals_and_an_error_that_covers_them),
		cmocka_unit_test(a_kernel_whose_grid_hides_its_work_is_followed_when_that_grows),
		cmocka_unit_test(a_start_on_a_shared_card_is_forgotten),
		cmocka_unit_test(the_slow_first_steps_of_a_job_weigh_no_more_than_they_lasted),
		cmocka_unit_test(the_error_of_the_total_holds_on_a_card_that_stays_shared),
		cmocka_unit_test(long_kernels_are_nearly_always_timed_and_short_ones_seldom),
		cmocka_unit_test(work_that_the_program_still_waits_for_is_not_said_to_have_ended),
		cmocka_unit_test(an_order_that_never_repeats_is_still_sampled),
		cmocka_unit_test(a_delayed_sample_does_not_keep_the_next_away),
		cmocka_unit_test(endless_new_kernels_take_bounded_memory),
		cmocka_unit_test(
			one_delayed_sample_of_a_graph_widens_the_error_and_leaves_the_portion),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
