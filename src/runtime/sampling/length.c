#include "runtime/sampling/length.h"

#include "base/error.h"
#include "base/square_root.h"

/* In samples: how far back the mean looks, and how soon a debt is paid. */
#define MEMORY 16
#define PAYMENT_SAMPLES 4
#define DELAY_NS 500e3
#define LEAST_LOWS 3

static bool is_far_above(double taken, double usual)
{
	return taken > 2 * usual + DELAY_NS;
}

static void add_sample(struct gt_length *length, double taken, double bias, double interval)
{
	double miss = taken - length->mean;

	length->samples += length->samples <= MEMORY;
	/* The second replaces the first, which finds the caches cold. */
	if (length->samples <= 2) {
		length->mean = taken;
		length->bias = bias;
		length->launches = interval;
		length->variance = length->samples == 1 ? taken * taken : miss * miss;
		return;
	}
	/* A class's first samples stand for few launches, and a job's first steps are slow. */
	length->launches -= length->samples > MEMORY ? length->launches / MEMORY : 0;
	length->launches += interval;
	double even = 1.0 / (length->samples - 1);
	bool has_delay = is_far_above(length->longest, GT_MIN(taken, length->mean));
	double share = has_delay ? even : GT_MAX(even, interval / length->launches);

	length->owed += miss * GT_MAX(interval - 1, 0);
	length->mean += miss * share;
	length->bias += (bias - length->bias) * share;
	length->variance += (miss * miss - length->variance) * (length->samples == 3 ? 1 : even);
}

bool gt_length_is_delay(const struct gt_length *length, double taken)
{
	return length->samples && is_far_above(taken, length->mean);
}

static void note_extremes(struct gt_length *length, double taken)
{
	struct gt_low_samples lows = length->lows;

	length->longest = GT_MAX(length->longest, taken);
	length->lows = taken < length->mean / 2
			       ? (struct gt_low_samples){lows.count + 1, lows.sum + taken,
							 lows.squares + taken * taken}
			       : (struct gt_low_samples){0};
}

/* One delay would keep the mean too high for a hundred samples. It has been counted in full as a
 * debt, so that is settled soon, and the mean begins again from the samples since. */
static void forget_delay(struct gt_length *length, double interval)
{
	struct gt_low_samples lows = length->lows;

	if (lows.count < LEAST_LOWS || length->longest < lows.sum / lows.count + DELAY_NS)
		return;
	double mean = lows.sum / lows.count;

	*length = (struct gt_length){.samples = (uint32_t)GT_MIN(lows.count, MEMORY) + 1,
				     .launches = lows.count * interval,
				     .mean = mean,
				     .variance = GT_MAX(lows.squares - lows.sum * mean, 0) /
						 (lows.count - 1),
				     .owed = GT_MAX(length->owed, 0),
				     .due = interval,
				     .bias = length->bias};
}

/* The error rests on no more samples than the mean remembers, so it holds for a part of a run too.
 */
void gt_length_learn(struct gt_length *length, double taken, double bias, double interval,
		     bool is_calm)
{
	note_extremes(length, taken);
	add_sample(length, taken, bias, interval);
	if (is_calm)
		forget_delay(length, interval);
	double used = GT_MAX(length->samples, 2) - 1, freedom = GT_MAX(used - 1, 1);
	double student = 1.65 + 1.5 / freedom + 3 / (freedom * freedom);
	double spread = length->samples > 2 ? (double)gt_square_root(length->variance) : 0;

	length->error = student * (double)gt_square_root(length->variance / used) + length->bias;
	length->weight = GT_MAX(length->mean + 2 * GT_MIN(spread, length->mean), 1);
}

double gt_length_take(struct gt_length *length, double interval)
{
	double launches = length->due >= 1 ? length->due-- : PAYMENT_SAMPLES * GT_MAX(interval, 1);
	/* No launch takes no time, so a negative debt waits. */
	double payment = GT_MAX(length->owed / launches, -length->mean / 2);

	length->owed -= payment;
	return length->mean + payment;
}

/* Bounded, since what never fits may not have happened. */
double gt_length_give_back(struct gt_length *length, double unused, double interval)
{
	double owed = length->owed + unused;

	length->owed = GT_MIN(owed, PAYMENT_SAMPLES * interval * length->mean);
	return owed - length->owed;
}
