/* The folder of a run. */
#ifndef GT_TAPE_FOLDER_H
#define GT_TAPE_FOLDER_H

#include "base/arena.h"
#include "base/buffer.h"

struct gt_tape_folder {
	GT_ARRAY(const char *)
	files; /* The paths of the processes' files, in order of their names. */
	GT_ARRAY(const char *) missing_files; /* See missing.h. */
	GT_ARRAY(const char *) ring_lists;    /* See manifest.h. */
	GT_ARRAY(const char *) states;	      /* Of ranks, in no order. */
	const char *run_file;		      /* NULL when there is none. */
	struct gt_arena arena;
};

/* Finish the listing even when this fails. */
int gt_tape_folder_list(const char *path, struct gt_tape_folder *folder, struct gt_error *err);
/* Lists only the files that the processes of one launch have named (manifest.h), without reading
 * the folder. `key` is that of its relay; with NULL this is gt_tape_folder_list. */
int gt_tape_folder_list_own(const char *path, const char *key, struct gt_tape_folder *folder,
			    struct gt_error *err);
/* Appends the text of the folder's `run`. False when there is no such file to read. */
bool gt_tape_folder_read_run(const char *path, struct gt_buffer *text);
void gt_tape_folder_finish(struct gt_tape_folder *folder);

#endif
