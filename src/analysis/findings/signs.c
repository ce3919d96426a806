#include "analysis/findings/signs.h"

#include "analysis/findings/findings.h"

#include <fnmatch.h>

/* A kernel's arguments can make its name megabytes long. */
#define TELLING_SIZE 512

struct sign_pattern {
	const char *pattern;
	enum gt_sign_sort sort;
	unsigned sign;
};

static const struct sign_pattern patterns[] = {
#define GT_CALL(pattern, fix) {pattern, GT_SIGN_CALL, fix},
#define GT_RANGE(pattern, fix) {pattern, GT_SIGN_RANGE, fix},
#define GT_FRAME(pattern, fix) {pattern, GT_SIGN_FRAME, fix},
#define GT_WAIT(pattern) {pattern, GT_SIGN_WAIT, GT_FIX(WAITING)},
#define GT_KERNEL(pattern, speedup) {pattern, GT_SIGN_KERNEL, speedup},
#define GT_TRIAL(pattern) {pattern, GT_SIGN_TRIAL, 1},
#include "analysis/findings/signs.def"
};

unsigned gt_sign_of_text(enum gt_sign_sort sort, const char *text)
{
	char line[TELLING_SIZE];

	snprintf(line, sizeof(line), "%.*s", (int)GT_MIN(strcspn(text, "\n"), sizeof(line)), text);
	for (size_t i = 0; i < GT_COUNT_OF(patterns); i++)
		if (patterns[i].sort == sort &&
		    fnmatch(patterns[i].pattern, line, FNM_CASEFOLD) == 0)
			return patterns[i].sign;
	return 0;
}
