#include "import/sqlite/descriptor_vfs.h"

#include "base/file.h"
#include "base/progress.h"

#include <stdio.h>

struct open_file {
	sqlite3_file file;
	struct gt_descriptor_vfs *owner;
};

static int read_pages(sqlite3_file *file, void *into, int size, sqlite3_int64 offset)
{
	struct gt_descriptor_vfs *owner = ((struct open_file *)file)->owner;
	ssize_t got = gt_pread_all(owner->file.fd, into, (size_t)size,
				   owner->file.offset + (uint64_t)offset);

	if (got < 0)
		return SQLITE_IOERR_READ;
	owner->bytes_read += (uint64_t)got;
	gt_progress_report("reading", owner->file.label, owner->bytes_read, owner->file.size);
	if (got == size)
		return SQLITE_OK;

	/* Half a page would pass for rows of zeros; a blank one is seen to be damaged. */
	memset(into, 0, (size_t)size);
	return SQLITE_IOERR_SHORT_READ;
}

/* SQLite refuses the whole of a file that is shorter than it claims; we want what is there. */
static int claimed_size(sqlite3_file *file, sqlite3_int64 *size)
{
	*size = (sqlite3_int64)((struct open_file *)file)->owner->claimed_size;
	return SQLITE_OK;
}

static int close_nothing(sqlite3_file *file)
{
	(void)file;
	return SQLITE_OK;
}

static int lock_nothing(sqlite3_file *file, int level)
{
	(void)level;
	return close_nothing(file);
}

static int control_nothing(sqlite3_file *file, int operation, void *argument)
{
	(void)file;
	(void)operation;
	(void)argument;
	return SQLITE_NOTFOUND;
}

/* This is why SQLite looks for no journal, and takes no lock. */
static int is_immutable(sqlite3_file *file)
{
	(void)file;
	return SQLITE_IOCAP_IMMUTABLE;
}

static int open_descriptor(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags,
			   int *granted)
{
	static const sqlite3_io_methods methods = {.iVersion = 1,
						   .xClose = close_nothing,
						   .xRead = read_pages,
						   .xFileSize = claimed_size,
						   .xLock = lock_nothing,
						   .xUnlock = lock_nothing,
						   .xFileControl = control_nothing,
						   .xDeviceCharacteristics = is_immutable};

	(void)path;
	file->pMethods = NULL;
	if (!(flags & SQLITE_OPEN_MAIN_DB))
		return SQLITE_CANTOPEN;
	*(struct open_file *)file = (struct open_file){{&methods}, (struct gt_descriptor_vfs *)vfs};
	if (granted)
		*granted = SQLITE_OPEN_READONLY;
	return SQLITE_OK;
}

static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *full)
{
	(void)vfs;
	snprintf(full, (size_t)size, "%s", path);
	return SQLITE_OK;
}

static uint64_t size_in_header(struct gt_file_part file)
{
	uint8_t header[32];

	if (gt_pread_all(file.fd, header, sizeof(header), file.offset) != sizeof(header))
		return 0;

	uint64_t page_size = (uint64_t)header[16] << 8 | (uint64_t)header[17] << 16;
	uint64_t pages = 0;

	for (int i = 28; i < 32; i++)
		pages = pages << 8 | header[i];
	return pages * page_size;
}

bool gt_descriptor_vfs_register(struct gt_descriptor_vfs *vfs, struct gt_file_part file)
{
	const sqlite3_vfs *usual = sqlite3_vfs_find(NULL);
	uint64_t claimed = size_in_header(file);

	if (!usual)
		return false;
	*vfs = (struct gt_descriptor_vfs){*usual, .file = file,
					  .claimed_size = GT_MAX(claimed, file.size)};
	snprintf(vfs->name, sizeof(vfs->name), "gputape-%p", (void *)vfs);
	vfs->vfs.zName = vfs->name;
	vfs->vfs.szOsFile = sizeof(struct open_file);
	vfs->vfs.xOpen = open_descriptor;
	vfs->vfs.xFullPathname = keep_path;
	return sqlite3_vfs_register(&vfs->vfs, 0) == SQLITE_OK;
}
