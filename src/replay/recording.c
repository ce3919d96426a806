#include "replay/recording.h"

#include "base/file.h"
#include "base/number.h"
#include "base/text.h"
#include "cli/command.h"
#include "compat/hrr/translation.h"
#include "import/input.h"
#include "import/tape.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

/* "ATTEMPT WARNINGS": which start of the program this is, and how many warnings were printed. */
#define RELAUNCH_VARIABLE "GPUTAPE_RELAUNCHED"
#define ATTEMPT_LIMIT 8
#define REMEDY "record it with 'gputape record'"
#define LISTED_PROCESSES 8

static unsigned long warning_count, warnings_printed_before;

void gt_cli_line(FILE *out, const char *format, ...)
{
	struct gt_buffer line = {0};
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int size = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (size < 0)
		return;
	gt_text_terminal(&line, text, size);
	gt_buffer_byte(&line, '\n');
	fputs(gt_buffer_string(&line), out);
	gt_buffer_finish(&line);
	free(text);
}

/* Returns as gt_hrr_folders_find does. */
static int open_archive(struct gt_recording *recording, struct gt_error *err)
{
	struct gt_hrr_folders folders;
	int status = gt_hrr_folders_find(&folders, recording->path, err);
	char tape[32];

	if (status > 0)
		recording->translation = gt_hrr_translate(&folders, err);
	gt_hrr_folders_finish(&folders);
	if (status <= 0 || recording->translation < 0)
		return status ? -1 : 0;
	snprintf(tape, sizeof(tape), "/proc/self/fd/%d", recording->translation);
	recording->catalog = &recording->own_catalog;
	recording->source = gt_tape_source_open(tape, recording->path, recording->catalog, 0, err);
	if (recording->source)
		recording->tape = gt_tape_of_source(recording->source);
	return recording->source ? 1 : -1;
}

int gt_recording_open_tape(struct gt_recording *recording, const char *path, struct gt_error *err)
{
	*recording = (struct gt_recording){.path = path, .is_complete = true};
	int is_archive = open_archive(recording, err);

	if (is_archive)
		return GT_MIN(is_archive, 0);
	recording->source = gt_input_open((char *const *)&recording->path, 1, err);
	if (!recording->source)
		return -1;
	recording->catalog = recording->source->catalog;
	recording->tape = gt_input_tape(recording->source);
	if (!recording->tape)
		return gt_fail(err,
			       "%s: is not one tape, and only a tape holds code and data; " REMEDY,
			       path);
	return 0;
}

static bool is_wanted(const struct gt_process *process, size_t index, const char *wanted)
{
	uint64_t number;

	if (!wanted)
		return true;
	if (gt_starts_with(wanted, "rank="))
		return gt_parse_uint(wanted + 5, &number) && process->rank >= 0 &&
		       number == (uint64_t)process->rank;
	if (gt_starts_with(wanted, "index="))
		return gt_parse_uint(wanted + 6, &number) && number == index;
	return gt_parse_uint(wanted, &number) && number == (uint64_t)process->pid;
}

static void list_processes(const struct gt_recording *recording, struct gt_buffer *list)
{
	size_t count = 0;

	for (size_t i = 0; i < gt_tape_process_count(recording->tape); i++) {
		const struct gt_process *process = &recording->catalog->processes.items[i];

		if (!gt_tape_has_operations(gt_tape_process(recording->tape, i)) ||
		    count++ >= LISTED_PROCESSES)
			continue;
		gt_buffer_printf(list, "%s%" PRId64 " (%.40s, ", count > 1 ? ", " : "",
				 process->pid,
				 gt_catalog_text(recording->catalog, process->name).bytes);
		if (process->rank >= 0)
			gt_buffer_printf(list, "rank=%d, ", process->rank);
		gt_buffer_printf(list, "index=%zu)", i);
	}
	if (count > LISTED_PROCESSES)
		gt_buffer_printf(list, " and %zu more", count - LISTED_PROCESSES);
}

int gt_recording_choose(struct gt_recording *recording, const char *wanted, struct gt_error *err)
{
	struct gt_buffer list = {0};
	size_t matches = 0;

	for (size_t i = 0; i < gt_tape_process_count(recording->tape); i++) {
		struct gt_tape_process *process = gt_tape_process(recording->tape, i);

		if (gt_tape_has_operations(process) &&
		    is_wanted(&recording->catalog->processes.items[i], i, wanted)) {
			recording->process = process;
			recording->index = i;
			matches++;
		}
	}
	if (matches == 1)
		return 0;
	list_processes(recording, &list);
	if (!list.size) {
		gt_cli_print_warnings(recording->catalog);
		gt_error_set(err,
			     "%s: holds no GPU work with its code and data, so it cannot be "
			     "replayed; " REMEDY,
			     recording->path);
	} else if (matches) {
		gt_error_set(err, "%s: several processes used a GPU; choose one with --process: %s",
			     recording->path, gt_buffer_string(&list));
	} else {
		gt_error_set(err, "%s: no process '%s' used a GPU; --process takes one of: %s",
			     recording->path, wanted, gt_buffer_string(&list));
	}
	gt_buffer_finish(&list);
	return -1;
}

void gt_recording_close(struct gt_recording *recording)
{
	gt_source_destroy(recording->source);
	gt_catalog_finish(&recording->own_catalog);
	if (recording->translation > 0)
		close(recording->translation);
}

static void warn(const char *text)
{
	if (++warning_count > warnings_printed_before)
		gt_cli_warning("%s", text);
}

static void tell_notes(struct gt_recording *recording, const struct gt_tape_process *process,
		       size_t *told)
{
	enum gt_note_kind kind;
	struct gt_error line;

	for (const char *text; (text = gt_tape_note(process, *told, &kind)); ++*told) {
		gt_error_set(&line, "%s: %s%s", recording->path,
			     kind == GT_NOTE_UNREPLAYABLE ? "cannot be replayed: " : "", text);
		warn(strncmp(text, line.message, strlen(recording->path) + 1) ? line.message
									      : text);
		recording->is_complete &= kind == GT_NOTE_WARNING;
	}
}

int gt_cli_own_command(struct gt_buffer *texts, struct gt_words *words, struct gt_error *err)
{
	if (gt_file_read("/proc/self/cmdline", SIZE_MAX, texts, err) < 0)
		return -1;
	for (size_t at = 0; at < texts->size; at += strlen(texts->data + at) + 1) {
		if (!gt_array_push(words))
			return gt_fail_memory(err);
		words->items[words->count - 1] = texts->data + at;
	}
	return gt_array_push(words) ? 0 : gt_fail_memory(err);
}

/* The layout of addresses is drawn anew only by exec. Returns if that fails. */
static void relaunch(unsigned long attempt)
{
	struct gt_buffer command = {0};
	struct gt_words words = {0};
	struct gt_error ignored;
	char state[64];

	snprintf(state, sizeof(state), "%lu %lu", attempt, warning_count);
	fflush(NULL);
	if (gt_cli_own_command(&command, &words, &ignored) == 0 &&
	    setenv(RELAUNCH_VARIABLE, state, 1) == 0)
		execv("/proc/self/exe", words.items);
	free(words.items);
	gt_buffer_finish(&command);
}

void gt_recording_replay(struct gt_recording *recording, struct gt_replay_options *options,
			 struct gt_replay_result *result, void (*abandon)(void))
{
	char *state = getenv(RELAUNCH_VARIABLE);
	unsigned long attempt = state ? strtoul(state, &state, 10) : 0;

	warnings_printed_before = state ? strtoul(state, NULL, 10) : 0;
	tell_notes(recording, gt_tape_run(recording->tape), &(size_t){0});
	tell_notes(recording, recording->process, &recording->notes_told);
	options->listener.warn = warn;
	options->last_try = attempt + 1 >= ATTEMPT_LIMIT;
	gt_replay(recording->process, options, result);
	if (result->outcome == GT_OUTCOME_RELAUNCH) {
		if (abandon && !options->last_try)
			abandon();
		if (!options->last_try)
			relaunch(attempt + 1);
		result->outcome = GT_OUTCOME_ERROR;
		gt_error_set(&result->message, "%s, in each of %lu starts", result->message.message,
			     attempt + 1);
	}
	tell_notes(recording, recording->process, &recording->notes_told);
}
