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

/* Lists, in order, the files that may be traces. Of a run that rocprofv3 wrote in several formats
 * it keeps the richest. The paths live in `arena`; free(paths->items). */
int gt_folder_list(const char *folder, struct gt_arena *arena, struct gt_paths *paths,
		   struct gt_error *err);

/* rocprofv3 writes one process as several CSV files. This is what their paths share, such as
 * "out/1234_"; its bytes are NULL for any other path. */
struct gt_text gt_rocprof_csv_run(const char *path);

#endif
