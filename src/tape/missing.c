#include "tape/missing.h"

#include "base/file.h"
#include "base/number.h"
#include "tape/contents.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Of the name, between commas. */
enum field {
	PID,
	ID,
	ERROR,
	LOST,
	HAS_ENDED,
	HOST,
	PROGRAM,
	FIELDS
};

struct path {
	char text[PATH_MAX + NAME_MAX + 2];
};

static const char *join(struct path *path, const char *folder, const char *name)
{
	snprintf(path->text, sizeof(path->text), "%s/%s", folder, name);
	return path->text;
}

void gt_missing_file_write(struct gt_missing_file *file, const char *folder, int error,
			   uint64_t lost, bool has_ended)
{
	char host[HOST_NAME_MAX + 1] = "", name[sizeof(file->name)];
	struct path old, new;

	gethostname(host, sizeof(host) - 1);
	snprintf(name, sizeof(name), "%d,%" PRIu32 ",%d,%" PRIu64 ",%d,%s,%.64s" GT_MISSING_SUFFIX,
		 getpid(), file->id, error, lost, has_ended, host, program_invocation_short_name);
	join(&new, folder, name);
	if ((*file->name ? rename(join(&old, folder, file->name), new.text)
			 : mknod(new.text, S_IFREG | 0600, 0)) == 0)
		strcpy(file->name, name);
}

void gt_missing_file_remove(struct gt_missing_file *file, const char *folder)
{
	if (*file->name)
		unlink(join(&(struct path){""}, folder, file->name));
	*file->name = '\0';
}

static void set_property(struct gt_tape_process *process, const char *key, const char *value)
{
	gt_tape_set_property(process, (struct gt_text){key, strlen(key)},
			     (struct gt_text){value, strlen(value)});
}

static struct gt_tape_process *add_process(struct gt_tape *tape, const char *path)
{
	struct gt_tape_file *file = gt_arena_alloc(&tape->arena, sizeof(*file));
	char *copy = gt_arena_copy(&tape->arena, path, strlen(path));
	struct gt_tape_file **slot = file && copy ? gt_array_push(&tape->files) : NULL;

	tape->failed |= !slot;
	if (!slot)
		return NULL;
	*file = (struct gt_tape_file){.tape = tape, .path = copy, .fd = -1, .has_footer = true};
	*slot = file;
	return gt_tape_file_process(file, 1);
}

static uint64_t number_in(const char *field)
{
	uint64_t number;

	return gt_parse_uint(field, &number) ? number : 0;
}

void gt_missing_file_read(struct gt_tape *tape, const char *path)
{
	struct gt_tape_process *process = add_process(tape, path);
	char name[NAME_MAX + 1], *rest = name;
	const char *fields[FIELDS];

	if (!process)
		return;
	snprintf(name, sizeof(name), "%.*s",
		 (int)(strlen(gt_file_name(path)) - strlen(GT_MISSING_SUFFIX)), gt_file_name(path));
	for (size_t i = 0; i < FIELDS; i++)
		fields[i] = rest ? strsep(&rest, i == PROGRAM ? "" : ",") : "";
	set_property(process, "pid", fields[PID]);
	set_property(process, "host", fields[HOST]);
	set_property(process, "name", fields[PROGRAM]);
	process->lost_by_writer = number_in(fields[LOST]);
	process->ending = number_in(fields[HAS_ENDED]) ? GT_END_CLEAN : GT_END_MISSING;
	gt_tape_add_note(process, GT_NOTE_INCOMPLETE, GT_NOTE_FOUND,
			 "the tape is incomplete: it has no record of process %s (%s), which could "
			 "not create its file: %s%s",
			 fields[PID], fields[PROGRAM], strerror((int)number_in(fields[ERROR])),
			 process->ending ? ""
					 : "; it was killed or is running, and may have lost more");
}
