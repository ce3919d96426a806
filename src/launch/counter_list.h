/* Turns what users write in --counters and --counter-file into a list of names. */
#ifndef GT_LAUNCH_COUNTER_LIST_H
#define GT_LAUNCH_COUNTER_LIST_H

#include "command/command.h"

/* Names that stand for several counters. */
struct gt_counter_set {
	const char *name;
	const char *members;
	const char *description;
};

/* Ends with a zeroed one. */
extern const struct gt_counter_set gt_counter_sets[];

/* Zeroed is empty. Each name is a portable one, or has the form of a vendor's. */
struct gt_counter_list {
	struct gt_words names;
	struct gt_arena texts;
};

int gt_counter_list_add(struct gt_counter_list *list, const struct gt_words *typed,
			const struct gt_words *files, struct gt_error *err);
/* The same for the text of one file. */
int gt_counter_list_read(struct gt_counter_list *list, const char *path, const char *bytes,
			 size_t size, struct gt_error *err);
/* The same for one typed list. `place` is for messages. */
int gt_counter_list_add_text(struct gt_counter_list *list, const char *place, const char *text,
			     struct gt_error *err);
void gt_counter_list_finish(struct gt_counter_list *list);

#endif
