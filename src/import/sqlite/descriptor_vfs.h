/* Lets SQLite read an open descriptor, which may have no name, and nothing else. */
#ifndef GT_IMPORT_SQLITE_DESCRIPTOR_VFS_H
#define GT_IMPORT_SQLITE_DESCRIPTOR_VFS_H

#include "import/io/bytes.h"

#include <sqlite3.h>
#include <stdbool.h>

struct gt_descriptor_vfs {
	sqlite3_vfs vfs;
	char name[40];
	struct gt_file_part file;
	uint64_t claimed_size; /* By its header; more than it has when it is cut off. */
	uint64_t bytes_read;
};

/* Open any path with the VFS `name`. Unregister it once the database is closed. */
bool gt_descriptor_vfs_register(struct gt_descriptor_vfs *vfs, struct gt_file_part file);

#endif
