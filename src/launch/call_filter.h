/* Turns what users write in --include-calls and --exclude-calls into the names of functions. */
#ifndef GT_LAUNCH_CALL_FILTER_H
#define GT_LAUNCH_CALL_FILTER_H

#include "command/command.h"

struct gt_call_filter {
	const char *option; /* For messages. */
	/* A file may list calls of APIs that this build lacks; leaving those out is no mistake. */
	bool allows_unknown;
	struct gt_words patterns;
	struct gt_words files;
};

/* Adds the chosen names, which are constants, to `names`. Free its items. */
int gt_call_filter_resolve(const struct gt_call_filter *filter, struct gt_words *names,
			   struct gt_error *err);
/* The same for the text of one file. */
int gt_call_filter_read(const struct gt_call_filter *filter, const char *path, const char *bytes,
			size_t size, struct gt_words *names, struct gt_error *err);

#endif
