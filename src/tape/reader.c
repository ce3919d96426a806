#include "base/file.h"
#include "base/number.h"
#include "base/order.h"
#include "base/text.h"
#include "tape/contents.h"
#include "tape/folder.h"
#include "tape/manifest.h"
#include "tape/missing.h"
#include "tape/run_folder.h"
#include "tape/segments.h"
#include "tape/supervisor_socket.h"
#include "tape/window_reader.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_text(struct gt_text text, const char *word)
{
	return text.size == strlen(word) && memcmp(text.bytes, word, text.size) == 0;
}

/* Each rank has a line when it joins, and another when it has ended. */
struct line_counts {
	size_t all;
	size_t joined;
	size_t ended;
};

static void read_run_line(struct gt_tape_process *run, const char *line, size_t size,
			  struct line_counts *lines)
{
	const char *equals = memchr(line, '=', size);

	if (!equals)
		return;
	struct gt_text key = {line, (size_t)(equals - line)};
	struct gt_text value = {equals + 1, size - key.size - 1};

	lines->all++;
	lines->joined += is_text(key, "joined");
	lines->ended += is_text(key, "ended");
	if (is_text(key, "warning") || is_text(key, "incomplete")) {
		gt_tape_add_note(run,
				 is_text(key, "warning") ? GT_NOTE_WARNING : GT_NOTE_INCOMPLETE,
				 GT_NOTE_STORED, "%.*s", (int)value.size, value.bytes);
		return;
	}
	if (is_text(key, "ended") && gt_starts_with(value.bytes, "signal"))
		gt_tape_add_note(run, GT_NOTE_INCOMPLETE, GT_NOTE_STORED, GT_NOTE_SIGNAL "%.*s",
				 (int)value.size, value.bytes);
	if (is_text(key, GT_MANIFEST_FILE))
		gt_manifest_name_file(run->tape, value);
	else if (!is_text(key, GT_SUPERVISOR_KEY) && !is_text(key, GT_MANIFEST_STATE))
		gt_tape_set_property(run, key, value);
}

static int read_run_file(struct gt_tape *tape, const char *path, struct line_counts *lines,
			 struct gt_error *err)
{
	struct gt_buffer content = {0};
	struct stat status;

	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return gt_fail(err, "%s: not a regular file, so this folder is not a tape", path);
	int result = gt_file_read(path, GT_RUN_FILE_LIMIT, &content, err);
	const char *line = gt_buffer_string(&content), *end = line + content.size;

	if (strncmp(line, "\xef\xbb\xbf", 3) == 0)
		line += 3;
	for (size_t size; result == 0 && line < end; line += size + 1) {
		size = strcspn(line, "\r\n");
		read_run_line(&tape->run, line, size, lines);
	}
	gt_buffer_finish(&content);
	return result;
}

static uint64_t rank_or_last(const struct gt_tape_process *process)
{
	const char *text = gt_tape_property(process, "rank");
	uint64_t rank;

	return text && gt_parse_uint(text, &rank) ? rank : UINT64_MAX;
}

/* Files are named by pid, which says nothing of a job's order. */
static int by_rank_and_file(const void *left, const void *right)
{
	const struct gt_tape_process *a = *(struct gt_tape_process *const *)left;
	const struct gt_tape_process *b = *(struct gt_tape_process *const *)right;
	uint64_t rank_a = rank_or_last(a), rank_b = rank_or_last(b);

	if (rank_a != rank_b)
		return rank_a < rank_b ? -1 : 1;
	return a->load_order < b->load_order ? -1 : a->load_order > b->load_order;
}

/* A job may be running while none of its traced processes is. */
static void check_running(struct gt_tape *tape, const char *path)
{
	for (size_t i = 0; i < tape->files.count; i++)
		if (tape->files.items[i]->pool == GT_POOL_LIVE)
			return;
	tape->is_running = gt_run_folder_in_use(path);
	if (tape->is_running)
		gt_tape_add_note(
			&tape->run, GT_NOTE_INCOMPLETE, GT_NOTE_FOUND,
			"the tape is incomplete: the program was still running when it was read");
}

static int open_folder(struct gt_tape *tape, const char *path, struct gt_error *err)
{
	struct gt_tape_folder folder;
	struct line_counts lines = {0};

	gt_supervisors_await(path);
	int status = gt_tape_folder_list(path, &folder, err);

	if (status == 0 && !folder.run_file && !folder.files.count && !folder.missing_files.count)
		status = gt_fail(err,
				 "%s: a folder, but not a tape: it has no " GT_TAPE_SUFFIX " files",
				 path);
	if (status == 0 && folder.run_file) {
		if (folder.ring_lists.count)
			tape->reading_lock = gt_run_folder_lock_reading(path);
		status = read_run_file(tape, folder.run_file, &lines, err);
		/* A rank that ends meanwhile moves its list into `run`. */
		for (size_t i = 0; i < folder.ring_lists.count; i++)
			read_run_file(tape, folder.ring_lists.items[i], &lines,
				      &(struct gt_error){""});
		/* A running job may have made and listed more files meanwhile. */
		gt_tape_folder_finish(&folder);
		if (gt_tape_folder_list(path, &folder, err) < 0)
			status = -1;
	}
	for (size_t i = 0; status == 0 && i < folder.files.count; i++)
		status = gt_tape_load_file(tape, folder.files.items[i], err) ? 0 : -1;
	for (size_t i = 0; status == 0 && i < folder.missing_files.count; i++)
		gt_missing_file_read(tape, folder.missing_files.items[i]);
	for (size_t i = 0; i < tape->processes.count; i++)
		tape->processes.items[i]->load_order = i;
	if (status == 0 && tape->processes.count)
		gt_array_sort(&tape->processes, by_rank_and_file);
	if (status == 0)
		gt_manifest_check(tape, !folder.run_file && !tape->manifest.count);
	if (status == 0 && !tape->processes.count && !lines.all)
		gt_tape_add_note(&tape->run, GT_NOTE_INCOMPLETE, GT_NOTE_FOUND,
				 "the tape is incomplete: nothing could be written to it");
	if (status == 0 && lines.ended < GT_MAX(lines.joined, 1))
		check_running(tape, path);
	gt_tape_folder_finish(&folder);
	return status;
}

static int open_file(struct gt_tape *tape, const char *path, struct gt_error *err)
{
	const struct gt_tape_file *file = gt_tape_load_file(tape, path, err);
	char magic[sizeof(GT_TAPE_MAGIC) - 1];

	if (!file)
		return -1;
	gt_manifest_check(tape, false);
	if (file->has_header || file->blocks.count)
		return 0;
	ssize_t got = gt_pread_all(file->fd, magic, sizeof(magic), 0);

	if (got <= 0)
		return gt_fail(err, "%s: the file is empty; copy or record it again", path);
	if (memcmp(magic, GT_TAPE_MAGIC, (size_t)got) == 0)
		return gt_fail(
			err,
			"%s: offset 0: a tape whose header is cut off or damaged, with nothing "
			"intact after it; copy or record it again",
			path);
	return gt_fail(err, "%s: offset 0: not a tape; 'gputape export' converts other formats",
		       path);
}

static int open_damaged(struct gt_tape *tape, const char *path, struct gt_error *err)
{
	return gt_tape_load_file(tape, path, err) ? 0 : -1;
}

typedef int open_fn(struct gt_tape *tape, const char *path, struct gt_error *err);

static struct gt_tape *open_with(open_fn *open_path, const char *path, struct gt_names *strings,
				 struct gt_error *err)
{
	struct gt_tape *tape = calloc(1, sizeof(*tape));

	if (!tape) {
		gt_error_set(err, "%s: out of memory", path);
		return NULL;
	}
	pthread_mutex_init(&tape->lock, NULL);
	tape->run.tape = tape;
	tape->strings = strings ? strings : &tape->texts;
	tape->reading_lock = -1;
	int result = open_path(tape, path, err);

	for (size_t i = 0; result == 0 && i < tape->processes.count; i++)
		gt_tape_note_ending(tape->processes.items[i]);
	if (result == 0 && (tape->failed || tape->texts.failed || tape->strings->failed))
		result = gt_fail(err, "%s: out of memory", path);
	if (result == 0)
		return tape;
	gt_tape_close(tape);
	return NULL;
}

struct gt_tape *gt_tape_open_into(const char *path, struct gt_names *strings, struct gt_error *err)
{
	struct stat status;
	bool is_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);

	return open_with(is_folder ? open_folder : open_file, path, strings, err);
}

struct gt_tape *gt_tape_open(const char *path, struct gt_error *err)
{
	return gt_tape_open_into(path, NULL, err);
}

bool gt_tape_pin_strings(struct gt_tape *tape)
{
	size_t count = tape->strings->texts.count;

	if (!count || tape->strings == &tape->pinned)
		return true;
	struct gt_named_text *copy = reallocarray(NULL, count, sizeof(*copy));

	if (!copy)
		return false;
	tape->pinned.texts.items = memcpy(copy, tape->strings->texts.items, count * sizeof(*copy));
	tape->pinned.texts.count = count;
	tape->strings = &tape->pinned;
	return true;
}

struct gt_tape *gt_tape_open_damaged(const char *path, struct gt_error *err)
{
	return open_with(open_damaged, path, NULL, err);
}

static void finish_process(struct gt_tape_process *process)
{
	free(process->blocks.items);
	gt_map_finish(&process->blobs);
	gt_buffer_finish(&process->string_so_far);
	free(process->strings.items);
	gt_map_finish(&process->other_strings);
	gt_map_finish(&process->layouts);
	gt_map_finish(&process->value_names);
	gt_map_finish(&process->positions);
	free(process->properties.items);
	free(process->notes.items);
	free(process->tracks.items);
	free(process->clocks.items);
	free(process->unfinished.items);
}

static void finish_file(struct gt_tape_file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	gt_segments_close(file);
	gt_window_close(file);
	gt_map_finish(&file->damaged_blocks);
	free(file->blocks.items);
	gt_buffer_finish(&file->salvaged);
	free(file->pool_folder);
	free(file->pool_path);
	gt_map_finish(&file->process_by_key);
}

void gt_tape_close(struct gt_tape *tape)
{
	if (!tape)
		return;
	for (size_t i = 0; i < tape->processes.count; i++)
		finish_process(tape->processes.items[i]);
	for (size_t i = 0; i < tape->files.count; i++)
		finish_file(tape->files.items[i]);
	finish_process(&tape->run);
	if (tape->reading_lock >= 0)
		close(tape->reading_lock);
	free(tape->processes.items);
	free(tape->files.items);
	free(tape->manifest.items);
	gt_names_finish(&tape->texts);
	gt_names_finish(&tape->pinned);
	gt_arena_finish(&tape->arena);
	gt_arena_finish(&tape->note_texts);
	pthread_mutex_destroy(&tape->lock);
	free(tape);
}

size_t gt_tape_process_count(const struct gt_tape *tape)
{
	return tape->processes.count;
}

struct gt_tape_process *gt_tape_process(const struct gt_tape *tape, size_t index)
{
	return tape->processes.items[index];
}

struct gt_tape_process *gt_tape_run(struct gt_tape *tape)
{
	return &tape->run;
}

const char *gt_tape_property(const struct gt_tape_process *process, const char *key)
{
	for (size_t i = 0; i < process->properties.count; i++)
		if (strcmp(process->properties.items[i].key, key) == 0)
			return process->properties.items[i].value;
	return NULL;
}

int64_t gt_tape_number(const struct gt_tape_process *process, const char *key, int64_t absent)
{
	const char *value = gt_tape_property(process, key);
	char *end = NULL;
	int64_t number = value ? strtoll(value, &end, 10) : 0;

	return value && end != value && !*end ? number : absent;
}

bool gt_tape_property_at(const struct gt_tape_process *process, size_t index, const char **key,
			 const char **value)
{
	if (index >= process->properties.count)
		return false;
	*key = process->properties.items[index].key;
	*value = process->properties.items[index].value;
	return true;
}

const char *gt_tape_note(const struct gt_tape_process *process, size_t index,
			 enum gt_note_kind *kind)
{
	const char *text = NULL;

	pthread_mutex_lock(&process->tape->lock);
	if (index < process->notes.count) {
		text = process->notes.items[index].text;
		*kind = process->notes.items[index].kind;
	}
	pthread_mutex_unlock(&process->tape->lock);
	return text;
}

const struct gt_layout *gt_tape_layout(const struct gt_tape_process *process, uint16_t type)
{
	return (const struct gt_layout *)gt_map_get(&process->layouts, type, 0);
}

struct gt_text gt_tape_string(const struct gt_tape_process *process, uint64_t number)
{
	return gt_names_get(process->tape->strings, gt_tape_string_name(process, number));
}

const char *gt_tape_value_name(const struct gt_tape_process *process, const char *enumeration,
			       uint64_t value)
{
	return (const char *)gt_map_get(&process->value_names, (uintptr_t)enumeration, value);
}

uint64_t gt_tape_lost(const struct gt_tape_process *process)
{
	return process->lost_by_writer + process->lost_to_damage;
}

bool gt_tape_has_operations(const struct gt_tape_process *process)
{
	return process->operation_blocks;
}
