#include "tape/manifest.h"

#include "base/file.h"
#include "base/text.h"
#include "tape/contents.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* What is known of a process. */
enum {
	FILES, /* Several, after exec. */
	TERMINATED,
	EXITED,
	FILE_NAMED /* This is by a file's name instead. */
};

struct gt_launch_id gt_launch_id_of(const char *key)
{
	struct gt_launch_id launch;

	snprintf(launch.text, sizeof(launch.text), "%016" PRIx64, gt_hash_string(key));
	return launch;
}

void gt_ring_list_path(char path[PATH_MAX], const char *folder, const char *key)
{
	snprintf(path, PATH_MAX, "%s/%s" GT_RING_LIST_SUFFIX, folder, gt_launch_id_of(key).text);
}

const char *gt_manifest_file_name(const char *line, struct gt_launch_id launch)
{
	char start[64];
	int size = snprintf(start, sizeof(start), GT_MANIFEST_FILE "=%s ", launch.text);

	return gt_starts_with(line, start) && !strchr(line, '/') ? line + size : NULL;
}

bool gt_manifest_add(struct gt_tape *tape, struct gt_text key, struct gt_text value)
{
	static const char *const keys[] = {GT_MANIFEST_PROCESS, GT_MANIFEST_TERMINATED,
					   GT_MANIFEST_EXITED, GT_MANIFEST_STARTED,
					   GT_MANIFEST_DROPPED};

	for (size_t i = 0; i < GT_COUNT_OF(keys); i++) {
		if (key.size != strlen(keys[i]) || memcmp(key.bytes, keys[i], key.size) != 0)
			continue;
		const char *copy = gt_arena_copy(&tape->arena, value.bytes, value.size);
		struct gt_manifest_line *line = copy ? gt_array_push(&tape->manifest) : NULL;

		if (line)
			*line = (struct gt_manifest_line){keys[i], copy, NULL};
		tape->failed |= !line;
		return true;
	}
	return false;
}

void gt_manifest_name_file(struct gt_tape *tape, struct gt_text value)
{
	const char *space = memchr(value.bytes, ' ', value.size);
	size_t count = tape->manifest.count;

	if (space && count)
		tape->manifest.items[count - 1].file = gt_arena_copy(
			&tape->arena, space + 1, value.size - (size_t)(space + 1 - value.bytes));
}

/* The hash of its "PID HOST". */
static uint64_t identity_of(const struct gt_tape_process *process)
{
	const char *pid = gt_tape_property(process, "pid"),
		   *host = gt_tape_property(process, "host");
	char text[128];

	snprintf(text, sizeof(text), "%s %s", pid ? pid : "", host ? host : "");
	return gt_hash_string(text);
}

static const struct gt_tape_file *file_named(const struct gt_map *known, const char *name)
{
	return name ? (const void *)gt_map_get(known, gt_hash_string(name), FILE_NAMED) : NULL;
}

static void note_absent(struct gt_tape *tape, const struct gt_manifest_line *line,
			const struct gt_map *known)
{
	int pid_size = (int)strcspn(line->value, " ");
	char usual[NAME_MAX + 1];

	snprintf(usual, sizeof(usual), "%s-%.*s" GT_TAPE_SUFFIX,
		 line->value + pid_size + (line->value[pid_size] == ' '), pid_size, line->value);
	const char *name = line->file ? line->file : usual;
	const struct gt_tape_file *file = file_named(known, name);
	/* One that has lost its start no longer says whose it is. */
	bool is_nameless =
		file && !(file->first_process && gt_tape_property(file->first_process, "pid"));

	gt_tape_add_note(
		&tape->run, GT_NOTE_INCOMPLETE, GT_NOTE_FOUND,
		"the tape is incomplete: the records of process %.*s are missing: %s is %s",
		pid_size, line->value, name,
		!is_nameless	     ? "gone, or could not be made"
		: file->damage_count ? "damaged near its start; copy it again"
				     : "cut off near its start; copy it again");
}

static bool has_own_file(const struct gt_manifest_line *line, const struct gt_map *known)
{
	const struct gt_tape_file *file = file_named(known, line->file);

	return file && file->first_process &&
	       identity_of(file->first_process) == gt_hash_string(line->value);
}

/* Gives each listed process one of the files that say they are its: first those that still have
 * their names, and then any. A note takes the place of the line of one that gets none, so that a
 * copy of the tape says the same. */
static void find_absent(struct gt_tape *tape, struct gt_map *known)
{
	struct gt_manifest_line *lines = tape->manifest.items;

	for (int is_renamed = 0; is_renamed < 2; is_renamed++) {
		size_t kept = 0;

		for (size_t i = 0; i < tape->manifest.count; i++) {
			bool is_due = strcmp(lines[i].key, GT_MANIFEST_PROCESS) == 0 &&
				      has_own_file(&lines[i], known) != is_renamed;
			uint64_t *files = gt_map_find(known, gt_hash_string(lines[i].value), FILES);

			if (is_due && !(files && *files)) {
				note_absent(tape, &lines[i], known);
				continue;
			}
			if (is_due)
				--*files;
			lines[kept++] = lines[i];
		}
		tape->manifest.count = kept;
	}
}

static void note_dropped(struct gt_tape *tape)
{
	uint64_t processes = 0, incomplete = 0, lost = 0;

	for (size_t i = 0; i < tape->manifest.count; i++) {
		char *rest = (char *)tape->manifest.items[i].value;

		if (strcmp(tape->manifest.items[i].key, GT_MANIFEST_DROPPED) != 0)
			continue;
		processes += strtoull(rest, &rest, 10);
		incomplete += strtoull(rest, &rest, 10);
		lost += strtoull(rest, &rest, 10);
	}
	if (processes)
		gt_tape_add_note(&tape->run, GT_NOTE_WARNING, GT_NOTE_DERIVED,
				 "%" PRIu64
				 " ended process%s dropped by request: the tape is a ring, "
				 "which keeps only the latest part",
				 processes, processes == 1 ? " was" : "es were");
	if (incomplete)
		gt_tape_add_note(
			&tape->run, GT_NOTE_INCOMPLETE, GT_NOTE_DERIVED,
			"the tape is incomplete: %" PRIu64
			" of the dropped processes had ended uncleanly or lacked records (%" PRIu64
			" are known to be lost)",
			incomplete, lost);
	tape->run.lost_by_writer = GT_MAX(tape->run.lost_by_writer, lost);
}

void gt_manifest_check(struct gt_tape *tape, bool lacks_run_file)
{
	struct gt_map known = {0};

	for (size_t i = 0; i < tape->files.count; i++)
		tape->failed |= !gt_map_set(
			&known, gt_hash_string(gt_file_name(tape->files.items[i]->path)),
			FILE_NAMED, (uintptr_t)tape->files.items[i]);
	for (size_t i = 0; i < tape->processes.count; i++) {
		const struct gt_tape_process *process = tape->processes.items[i];
		uint64_t *files = gt_map_put(&known, identity_of(process), FILES);

		if (files)
			*files += !gt_tape_property(process, "supplement");
		tape->failed |= !files;
		if (lacks_run_file && gt_tape_property(process, GT_MANIFEST_LISTED))
			gt_tape_add_note(&tape->run, GT_NOTE_INCOMPLETE, GT_NOTE_FOUND,
					 "the tape is incomplete: its file '" GT_TAPE_RUN_FILE
					 "' is missing, which lists the processes and says how the "
					 "program ended");
	}
	find_absent(tape, &known);
	for (size_t i = 0; i < tape->manifest.count; i++) {
		const struct gt_manifest_line *line = &tape->manifest.items[i];

		if (strcmp(line->key, GT_MANIFEST_TERMINATED) == 0)
			tape->failed |=
				!gt_map_set(&known, gt_hash_string(line->value), TERMINATED, true);
		else if (strcmp(line->key, GT_MANIFEST_EXITED) == 0)
			tape->failed |=
				!gt_map_set(&known, gt_hash_string(line->value), EXITED, true);
	}
	for (size_t i = 0; i < tape->processes.count; i++) {
		struct gt_tape_process *process = tape->processes.items[i];
		uint64_t identity = identity_of(process);

		process->terminated = gt_map_get(&known, identity, TERMINATED);
		/* It left by a system call of its own, as Go does. Open functions are lost so. */
		if (process->ending == GT_END_KILLED && gt_map_get(&known, identity, EXITED) &&
		    !gt_tape_property(process, "functions"))
			process->ending = GT_END_ABRUPT;
	}
	gt_map_finish(&known);
	note_dropped(tape);
}

bool gt_manifest_next_rank(const struct gt_tape *tape, size_t *position, uint32_t *rank,
			   uint32_t *size)
{
	while (*position < tape->manifest.count) {
		const struct gt_manifest_line *line = &tape->manifest.items[(*position)++];
		char *end;

		*rank = (uint32_t)strtoul(line->value, &end, 10);
		*size = (uint32_t)strtoul(end, &end, 10);
		if (strcmp(line->key, GT_MANIFEST_STARTED) == 0 && !*end && *rank < *size)
			return true;
	}
	return false;
}
