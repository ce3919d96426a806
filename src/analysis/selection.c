#include "analysis/selection.h"

#include "base/number.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define LONGEST_NUMBER 64

/* The two sides of "A-B", either of which may be empty. Without a dash, both are the whole. */
struct sides {
	char left[LONGEST_NUMBER];
	char right[LONGEST_NUMBER];
	bool has_dash;
};

const char *gt_step_method_name(enum gt_step_method method)
{
	static const char *const names[GT_STEP_METHODS] = {"", "markers", "graphs", "kernels"};

	return names[method];
}

static bool copy_trimmed(char *out, const char *begin, const char *end)
{
	while (begin < end && *begin == ' ')
		begin++;
	while (begin < end && end[-1] == ' ')
		end--;
	return snprintf(out, LONGEST_NUMBER, "%.*s", (int)(end - begin), begin) < LONGEST_NUMBER;
}

static bool split(const char *text, size_t size, struct sides *sides)
{
	const char *dash = memchr(text, '-', size), *end = text + size;

	sides->has_dash = dash;
	return copy_trimmed(sides->left, text, dash ? dash : end) &&
	       copy_trimmed(sides->right, dash ? dash + 1 : text, end);
}

static int parse_time(struct gt_selection *selection, const char *text, struct gt_error *err)
{
	struct sides sides;
	bool valid = split(text, strlen(text), &sides) && sides.has_dash;

	if (valid && *sides.left) {
		static const char number[] = "0123456789. ";
		bool has_unit = sides.left[strspn(sides.left, number)];
		char from[2 * LONGEST_NUMBER];

		/* "10-20ms" begins at 10 ms. */
		snprintf(from, sizeof(from), "%s%s", sides.left,
			 has_unit ? "" : sides.right + strspn(sides.right, number));
		valid = gt_parse_duration(from, &selection->from);
	}
	if (valid && *sides.right)
		valid = gt_parse_duration(sides.right, &selection->to);
	if (!valid || selection->from >= selection->to)
		return gt_fail(err,
			       "--time takes a rising range of times after the first event, such "
			       "as 1.5-2 (seconds), 10-20ms, 3s- or -500us; not '%s'",
			       text);
	return 0;
}

static int parse_method(struct gt_selection *selection, const char *text, struct gt_error *err)
{
	for (int method = GT_STEPS_BY_MARKERS; method < GT_STEP_METHODS; method++)
		if (strcasecmp(text, gt_step_method_name(method)) == 0)
			selection->method = method;
	if (!selection->method)
		return gt_fail(err, "--by takes markers, graphs or kernels, not '%s'", text);
	return 0;
}

int gt_selection_parse(struct gt_selection *selection, const struct gt_cut_options *options,
		       struct gt_error *err)
{
	*selection = (struct gt_selection){.typed = *options, .to = INT64_MAX};
	if (options->time && options->steps)
		return gt_fail(err, "--steps and --time each select a part; give one of them");
	if ((options->steps &&
	     gt_ranges_parse(&selection->ranges, "--steps", options->steps, err) < 0) ||
	    (options->time && parse_time(selection, options->time, err) < 0) ||
	    (options->by && parse_method(selection, options->by, err) < 0))
		return -1;
	if (!options->marker)
		return 0;
	if (selection->method > GT_STEPS_BY_MARKERS)
		return gt_fail(err, "--marker takes steps from markers; leave out --by %s",
			       options->by);
	selection->method = GT_STEPS_BY_MARKERS;
	return gt_pattern_compile(&selection->pattern, options->marker, GT_EXACT_CASE, "--marker",
				  err);
}

void gt_selection_finish(struct gt_selection *selection)
{
	gt_pattern_finish(&selection->pattern);
	free(selection->ranges.items);
	*selection = (struct gt_selection){0};
}

bool gt_selection_has_step(const struct gt_selection *selection, int64_t index)
{
	return gt_ranges_have(&selection->ranges, index);
}
