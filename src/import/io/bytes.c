#include "import/io/bytes.h"

#include "base/file.h"
#include "base/progress.h"

#include <errno.h>
#include <stdlib.h>

struct file_bytes {
	struct gt_bytes bytes;
	struct gt_file_part extent;
	uint64_t done;
};

struct memory_bytes {
	struct gt_bytes bytes;
	const char *data;
	size_t size;
};

static void destroy_plain(struct gt_bytes *bytes)
{
	free(bytes);
}

static ssize_t read_file(struct gt_bytes *bytes, char *into, size_t size, struct gt_error *err)
{
	struct file_bytes *file = (struct file_bytes *)bytes;
	const struct gt_file_part *extent = &file->extent;
	ssize_t got = gt_pread_all(extent->fd, into, GT_MIN(size, extent->size - file->done),
				   extent->offset + file->done);

	if (got < 0)
		return gt_fail(err, "cannot read: %s", strerror(errno));
	file->done += (uint64_t)got;
	if (extent->label)
		gt_progress_report("reading", extent->label, file->done, extent->size);
	return got;
}

struct gt_bytes *gt_bytes_of_file(struct gt_file_part extent)
{
	struct file_bytes *file = malloc(sizeof(*file));

	if (!file)
		return NULL;
	*file = (struct file_bytes){{read_file, destroy_plain, NULL}, extent, 0};
	return &file->bytes;
}

static ssize_t read_memory(struct gt_bytes *bytes, char *into, size_t size, struct gt_error *err)
{
	struct memory_bytes *memory = (struct memory_bytes *)bytes;

	(void)err;
	size = GT_MIN(size, memory->size);
	memcpy(into, memory->data, size);
	memory->data += size;
	memory->size -= size;
	return (ssize_t)size;
}

struct gt_bytes *gt_bytes_of_memory(const char *data, size_t size)
{
	struct memory_bytes *memory = malloc(sizeof(*memory));

	if (!memory)
		return NULL;
	*memory = (struct memory_bytes){{read_memory, destroy_plain, NULL}, data, size};
	return &memory->bytes;
}
