/* How long the launches of one class take, from those that were timed.
 *
 * An untimed launch gets the recent mean. A timed one that differs from it stands for as many
 * launches as it was chosen from, so the difference times that many is owed, and is paid out over
 * the launches that follow. A plain sum of lengths is then the Horvitz-Thompson estimate of the
 * total, which is unbiased whatever the lengths do, and no reader needs to know of weights. */
#ifndef GT_RUNTIME_SAMPLING_LENGTH_H
#define GT_RUNTIME_SAMPLING_LENGTH_H

#include <stdbool.h>
#include <stdint.h>

/* Zeroed knows nothing. Times are in nanoseconds. */
struct gt_length {
	uint32_t samples;
	double launches; /* That the remembered samples stand for. */
	double mean;
	double variance;
	double owed;
	double due; /* While it is 1 or more: all that is owed is paid within so many launches. */
	double longest;
	/* The latest samples in a row that were far below the mean. */
	struct gt_low_samples {
		double count, sum, squares;
	} lows;
	double bias; /* How far the way of timing may be off. */
	/* Of one launch. Summed over many, it covers that of their total at least 9 times in 10. */
	double error;
	double weight; /* A class that varies needs more samples than its mean alone would get it.
			*/
};

/* Whether a sample looks as if it had waited for another process's turn on the GPU. */
bool gt_length_is_delay(const struct gt_length *length, double taken);
/* `is_calm`: no class has had a delay lately, so earlier ones may be forgotten. */
void gt_length_learn(struct gt_length *length, double taken, double bias, double interval,
		     bool is_calm);
/* The length of an untimed launch, which is then paid. */
double gt_length_take(struct gt_length *length, double interval);
/* So much of what was taken did not fit on the timeline. Returns the debt that is given up. */
double gt_length_give_back(struct gt_length *length, double unused, double interval);

#endif
