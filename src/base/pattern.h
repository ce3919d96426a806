/* The regular expressions of every option that takes one: PCRE2's, on bytes. */
#ifndef GT_BASE_PATTERN_H
#define GT_BASE_PATTERN_H

#include "base/buffer.h"

/* Zeroed matches nothing. */
struct gt_pattern {
	bool is_given;
	GT_ARRAY(void *) lines;
};

enum gt_pattern_case {
	GT_EXACT_CASE,
	GT_ANY_CASE
};

/* As for grep, each line of `text` is an expression. `place`, such as the option, begins the
 * message. */
int gt_pattern_compile(struct gt_pattern *pattern, const char *text, enum gt_pattern_case letters,
		       const char *place, struct gt_error *err);
/* Whether any of them matches any part of `name`. Any thread. */
bool gt_pattern_matches(const struct gt_pattern *pattern, const char *name);
void gt_pattern_finish(struct gt_pattern *pattern);

#endif
