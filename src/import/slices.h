/* Pairs begins with ends. They may come in any order, so they wait in the sorter. */
#ifndef GT_IMPORT_SLICES_H
#define GT_IMPORT_SLICES_H

#include "import/import.h"

/* Zeroed, with `import` set, is empty. */
struct gt_slices {
	struct gt_import *import;
	struct gt_sorter *sorter;
	struct gt_buffer record;
};

/* Slices nest within a `track`. Each call takes the arguments that were added to the import. */
int gt_slices_begin(struct gt_slices *slices, uint64_t track, struct gt_event *event);
/* An end closes the innermost slice of its `name`, or failing that the innermost of all. */
int gt_slices_end(struct gt_slices *slices, uint64_t track, int64_t time, gt_name name);

/* Emits the slices, unless `status` is a failure, and releases everything. Returns the status. */
int gt_slices_finish(struct gt_slices *slices, int status);

#endif
