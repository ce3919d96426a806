/* The regular expressions of every option that takes one; docs/patterns.md has the dialect. */
#ifndef GT_BASE_PATTERN_H
#define GT_BASE_PATTERN_H

#include "base/error.h"

#include <regex.h>
#include <stdbool.h>

/* Zeroed matches nothing. */
struct gt_pattern {
	bool is_given;
	regex_t compiled;
};

enum gt_pattern_case {
	GT_EXACT_CASE,
	GT_ANY_CASE
};

/* `place`, such as the option, begins the message. */
int gt_pattern_compile(struct gt_pattern *pattern, const char *text, enum gt_pattern_case letters,
		       const char *place, struct gt_error *err);
/* Whether any part of `name` matches. */
bool gt_pattern_matches(const struct gt_pattern *pattern, const char *name);
void gt_pattern_finish(struct gt_pattern *pattern);

#endif
