/* Finds the traces in a folder that a profiler wrote. */
#ifndef GT_IMPORT_FOLDER_H
#define GT_IMPORT_FOLDER_H

#include "base/arena.h"
#include "base/names.h"

/* Zeroed is empty. */
struct gt_paths {
	const char **items;
	size_t count;
	size_t capacity;
};

/* Lists, in order, the files that may be traces. The paths live in `arena`; free(paths->items). */
int gt_folder_list(const char *folder, struct gt_arena *arena, struct gt_paths *paths,
		   struct gt_error *err);

/* Profilers write one run in several forms, of which only the most detailed may count. Zeroed is
 * empty.
 */
struct gt_runs {
	struct gt_names names;
	struct gt_map least_order;
};

int gt_runs_add(struct gt_runs *runs, const char *path, struct gt_error *err);
/* Whether a path that was added holds the same run, in a more detailed form. */
bool gt_runs_supersede(struct gt_runs *runs, const char *path);
void gt_runs_finish(struct gt_runs *runs);

/* rocprofv3 writes one process as several CSV files. This is what their paths share, such as
 * "out/1234_"; its bytes are NULL for any other path. */
struct gt_text gt_rocprof_csv_run(const char *path);

#endif
