/* Every importer, chosen by content as for a user's file. With FUZZ_FORMAT set, it reads only the
 * formats whose name in formats.def begins so. Besides not crashing, a source must keep its
 * promises, and a whole one must read the same twice.
 */
#include "base/file.h"
#include "import/format.h"
#include "import/input.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct tally {
	const struct gt_catalog *catalog;
	uint64_t events;
	uint64_t sum;
};

static int check(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct tally *tally = context;
	struct gt_buffer copy = {0};

	(void)err;
	if (event->duration < 0 || event->start < -GT_TIME_LIMIT ||
	    gt_event_end(event) > GT_TIME_LIMIT || event->kind >= GT_EVENT_KINDS ||
	    event->direction >= GT_DIRECTIONS || event->process >= tally->catalog->processes.count)
		abort();
	/* Reading each text lets the sanitizer see one that dangles. */
	for (uint32_t i = 0; i < event->arg_count; i++)
		if (event->args[i].type == GT_ARG_TEXT || event->args[i].type == GT_ARG_JSON)
			gt_buffer_append(&copy, event->args[i].text.bytes,
					 event->args[i].text.size);
	gt_buffer_finish(&copy);
	tally->events++;
	tally->sum += (uint64_t)event->start + (uint64_t)event->duration * (event->kind + 1u) +
		      event->name + event->process;
	return 0;
}

static bool is_wanted(const char *format)
{
	const char *only = getenv("FUZZ_FORMAT");

	if (!only)
		return true;
#define GT_FORMAT(id)                                                                              \
	if (!strcmp(format, gt_format_##id.name))                                                  \
		return !strncmp(#id, only, strlen(only));
#include "import/formats.def"
#undef GT_FORMAT
	return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("trace", MFD_CLOEXEC);
	char path[32];
	struct gt_error err;

	if (fd < 0 || gt_write_all(fd, data, size) < 0)
		abort();
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

	struct gt_source *source = gt_input_open((char *[]){path}, 1, &err);

	if (source && is_wanted(gt_input_format(source, 0))) {
		struct tally plain = {.catalog = source->catalog};
		struct tally detailed = plain;

		if (gt_source_read(source, &(struct gt_query){0}, check, &plain, &err) == 0 &&
		    gt_source_read(source, &(struct gt_query){.details = true}, check, &detailed,
				   &err) == 0 &&
		    gt_catalog_complete(source->catalog) &&
		    (plain.events != detailed.events || plain.sum != detailed.sum))
			abort();
	}
	gt_source_destroy(source);
	close(fd);
	return 0;
}
