/* A format that gputape reads. To add one, define gt_format_NAME and list it in formats.def. */
#ifndef GT_IMPORT_FORMAT_H
#define GT_IMPORT_FORMAT_H

#include "import/import.h"

struct gt_format {
	const char *name;
	/* `head` is the first 64 KiB or more, decompressed, with a window's padding after it. */
	bool (*recognise)(struct gt_text head);
	/* A stricter test for a file that nobody named, in a folder or an archive. May be NULL. */
	bool (*confirm)(struct gt_text head);
	/* In place of those, for a SQLite file: a table or view that only this format has. */
	const char *table;
	/* Where that name is too plain: patterns, of which another table must match one. */
	const char *const *other_tables;
	int (*read)(struct gt_import *import);
};

#define GT_FORMAT(name) extern const struct gt_format gt_format_##name;
#include "import/formats.def"
#undef GT_FORMAT

#endif
