#include "import/rank_states.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/order.h"
#include "base/text.h"
#include "tape/folder.h"
#include "tape/format.h"
#include "tape/manifest.h"
#include "tape/requests.h"
#include "tape/supervisor_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>

/* A process on another machine counts as dead after this long, unless its launcher says sooner. */
#define DEAD_AFTER_NS (15 * GT_NS_PER_S)
#define LONGEST_NS (INT64_C(1) << 60)
#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

static int open_state(const char *path)
{
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static int64_t bounded(int64_t length)
{
	return GT_MIN(GT_MAX(length, 0), LONGEST_NS);
}

static bool read_header(int fd, struct gt_rank_header *header)
{
	if (gt_pread_all(fd, header, sizeof(*header), 0) != sizeof(*header) ||
	    memcmp(header->magic, GT_RANK_STATE_MAGIC, sizeof(header->magic)) != 0 ||
	    header->communicators > GT_RANK_COMMUNICATORS ||
	    header->stack_size > GT_RANK_STACK_SIZE)
		return false;
	TERMINATE(header->host);
	TERMINATE(header->host_call);
	TERMINATE(header->error);
	TERMINATE(header->kernel);
	header->seen_at = GT_MIN(GT_MAX(header->seen_at, 0), 4 * LONGEST_NS);
	header->period_ns = bounded(header->period_ns);
	header->inactive_ns = bounded(header->inactive_ns);
	header->quiet_ns = header->serial == header->seen_serial ? bounded(header->quiet_ns) : 0;
	if (header->stack_serial != header->serial)
		header->stack_size = 0;
	return true;
}

static bool read_state(int fd, struct gt_rank_state *state)
{
	struct gt_rank_header *header = &state->header;

	if (!read_header(fd, header))
		return false;
	ssize_t size = (ssize_t)(gt_rank_state_used(header) - sizeof(*header));

	if (gt_pread_all(fd, state->names, (size_t)size, sizeof(*header)) != size)
		return false;
	if (gt_pread_all(fd, state->stack, header->stack_size,
			 offsetof(struct gt_rank_state, stack)) != header->stack_size)
		header->stack_size = 0;
	for (size_t i = 0; i < GT_RANK_CALL_NAMES; i++)
		TERMINATE(state->names[i]);
	for (size_t i = 0; i < header->communicators; i++) {
		TERMINATE(state->communicators[i].name);
		state->communicators[i].last_call %= GT_RANK_CALL_NAMES;
	}
	for (size_t i = 0; i < GT_RANK_OPERATIONS; i++) {
		struct gt_rank_operation *operation = &state->operations[i];

		operation->name %= GT_RANK_CALL_NAMES;
		operation->start = GT_MIN(GT_MAX(operation->start, 0), 4 * LONGEST_NS);
		if (operation->communicator >= header->communicators)
			operation->communicator = 0;
	}
	return true;
}

bool gt_rank_state_read(const char *path, struct gt_rank_state *state)
{
	int fd = open_state(path);
	bool is_read = fd >= 0 && read_state(fd, state);

	if (fd >= 0)
		close(fd);
	return is_read;
}

bool gt_rank_state_is_stale(const struct gt_rank_header *header, int64_t patience)
{
	return gt_clock_read(CLOCK_REALTIME) - header->seen_at - 3 * header->period_ns > patience;
}

void gt_rank_files_add_unreadable(struct gt_rank_files *files, const char *path)
{
	struct gt_rank_header header;

	if (files->unreadable++)
		return;
	int fd = open_state(path);
	ssize_t size = fd < 0 ? -1 : gt_pread_all(fd, &header, sizeof(header), 0);

	files->first_unreadable = path;
	if (size < 0)
		files->cause = errno == ENOENT ? "the file is gone" : strerror(errno);
	else if (size != sizeof(header) || read_header(fd, &header))
		files->cause = "the file is cut off";
	else
		files->cause = "the file is damaged, or from another version of gputape";
	if (fd >= 0)
		close(fd);
}

static int add_file(struct gt_rank_files *files, const char *state, struct gt_error *err)
{
	char *path = gt_arena_copy(&files->arena, state, strlen(state));
	struct gt_rank_header header;

	if (!path)
		return gt_fail_memory(err);
	int fd = open_state(path);

	if (fd < 0 && errno == ENOENT)
		return 0;
	bool is_sound = read_header(fd, &header), is_locked = flock(fd, LOCK_SH | LOCK_NB) < 0;
	struct gt_rank_file *file = is_sound ? gt_array_push(&files->ranks) : NULL;

	if (fd >= 0)
		close(fd);
	if (!is_sound) {
		files->has_nameless = true;
		gt_rank_files_add_unreadable(files, path);
		return 0;
	}
	if (!file)
		return gt_fail_memory(err);
	*file = (struct gt_rank_file){GT_MAX(header.rank, -1), path, header.seen_at,
				      .exit_code = -1};
	file->is_alive = !(header.flags & GT_RANK_HAS_EXITED) &&
			 (header.flags & GT_RANK_IS_LOCKED
				  ? is_locked
				  : !gt_rank_state_is_stale(&header, DEAD_AFTER_NS));
	files->job_size = GT_MAX(files->job_size, header.ranks);
	return 0;
}

static int by_rank_and_age(const void *left, const void *right)
{
	const struct gt_rank_file *a = left, *b = right;

	if (a->rank != b->rank)
		return gt_compare(a->rank, b->rank);
	if (!a->path != !b->path)
		return a->path ? -1 : 1;
	return a->is_alive != b->is_alive ? b->is_alive - a->is_alive
					  : gt_compare(b->seen_at, a->seen_at);
}

static void keep_latest(struct gt_rank_files *files)
{
	struct gt_rank_file *ranks = files->ranks.items;
	size_t kept = 0;

	gt_array_sort(&files->ranks, by_rank_and_age);
	for (size_t i = 0; i < files->ranks.count; i++) {
		/* A lone process that drives several GPUs has no rank of its own. */
		bool is_alone = ranks[i].rank < 0 && ranks[files->ranks.count - 1].rank < 0;

		ranks[i].rank = is_alone && !kept ? 0 : ranks[i].rank;
		if (ranks[i].rank >= 0 && (!kept || ranks[kept - 1].rank != ranks[i].rank))
			ranks[kept++] = ranks[i];
	}
	files->ranks.count = kept;
}

static int by_rank(const void *key, const void *item)
{
	return gt_compare(*(const long *)key, ((const struct gt_rank_file *)item)->rank);
}

/* A launcher writes "ended=" and "left=" together. */
static void read_endings(struct gt_rank_files *files, const char *run)
{
	const char *ending = "";
	uint32_t left = 0;

	for (const char *line = run; files->ranks.count && (line = strchr(line, '\n'));) {
		if (gt_starts_with(++line, "ended="))
			ending = line + strlen("ended=");
		long number = gt_starts_with(line, "left=") ? strtol(line + 5, NULL, 10) : -1;
		struct gt_rank_file *rank = bsearch(&number, files->ranks.items, files->ranks.count,
						    sizeof(*rank), by_rank);

		if (!rank)
			continue;
		rank->left = ++left;
		rank->is_alive = false;
		if (gt_starts_with(ending, "signal "))
			rank->signal = (uint8_t)strtol(ending + strlen("signal "), NULL, 10);
		else if (gt_starts_with(ending, "exit "))
			rank->exit_code = (uint8_t)strtol(ending + strlen("exit "), NULL, 10);
	}
}

static int add_started(struct gt_rank_files *files, const char *run, struct gt_error *err)
{
	for (const char *line = run; (line = strstr(line, "\nstarted="));) {
		char *rest;
		long rank = strtol(line += strlen("\nstarted="), &rest, 10);
		long size = strtol(rest, NULL, 10);

		if (rank < 0 || rank >= size || size > INT32_MAX)
			continue;
		struct gt_rank_file *file = gt_array_push(&files->ranks);

		if (!file)
			return gt_fail_memory(err);
		*file = (struct gt_rank_file){(int32_t)rank, .is_alive = true, .exit_code = -1};
		files->job_size = GT_MAX(files->job_size, (int32_t)size);
	}
	return 0;
}

struct listed_state {
	const char *name; /* Of the rank's latest, up to the end of its line. */
	bool has_earlier;
};

static void read_listed(const struct gt_rank_files *files, const char *run,
			struct listed_state *listed)
{
	static const char key[] = "\n" GT_MANIFEST_STATE "=";

	for (char *rest; (run = strstr(run, key)); run = rest) {
		long number = strtol(run + strlen(key), &rest, 10);
		struct gt_rank_file *rank = bsearch(&number, files->ranks.items, files->ranks.count,
						    sizeof(*rank), by_rank);

		if (!rank || *rest != ' ')
			continue;
		struct listed_state *state = &listed[rank - files->ranks.items];

		*state = (struct listed_state){rest + 1, state->name != NULL};
	}
}

/* Without its state, a rank would seem never to have communicated, or to be an earlier process. */
static int find_lost(struct gt_rank_files *files, const char *folder, const char *run,
		     struct gt_error *err)
{
	struct listed_state *listed = calloc(files->ranks.count + 1, sizeof(*listed));
	char path[PATH_MAX];

	if (!listed)
		return gt_fail_memory(err);
	if (files->ranks.count)
		read_listed(files, run, listed);
	for (size_t i = 0; i < files->ranks.count; i++) {
		struct gt_rank_file *rank = &files->ranks.items[i];

		if (!listed[i].name || (rank->path && (rank->is_alive || !listed[i].has_earlier)))
			continue;
		snprintf(path, sizeof(path), "%s/%.*s" GT_STATE_SUFFIX, folder,
			 (int)strcspn(listed[i].name, "\n"), listed[i].name);
		if (access(path, F_OK) == 0)
			continue;
		const char *kept = gt_arena_copy(&files->arena, path, strlen(path));

		*rank = (struct gt_rank_file){rank->rank, .is_alive = true, .is_lost = true,
					      .exit_code = -1};
		gt_rank_files_add_unreadable(files, kept ? kept : "a file");
	}
	free(listed);
	return 0;
}

static bool lacks_endings(const struct gt_rank_files *files)
{
	for (size_t i = 0; i < files->ranks.count; i++)
		if (!files->ranks.items[i].is_alive && !files->ranks.items[i].left)
			return true;
	return false;
}

static int read_run(const char *folder, struct gt_rank_files *files, struct gt_error *err)
{
	struct gt_buffer run = {0};

	gt_tape_folder_read_run(folder, &run);
	int status = add_started(files, gt_buffer_string(&run), err);

	files->lacks_run = !run.size;
	keep_latest(files);
	if (status == 0)
		status = find_lost(files, folder, gt_buffer_string(&run), err);
	read_endings(files, gt_buffer_string(&run));
	if (lacks_endings(files)) {
		gt_supervisors_await(folder);
		run.size = 0;
		gt_tape_folder_read_run(folder, &run);
		read_endings(files, gt_buffer_string(&run));
	}
	gt_buffer_finish(&run);
	return status;
}

int gt_rank_files_list(const char *folder, struct gt_rank_files *files, struct gt_error *err)
{
	struct gt_tape_folder listing;
	struct stat place;

	*files = (struct gt_rank_files){0};
	if (stat(folder, &place) == 0 && !S_ISDIR(place.st_mode))
		return gt_fail(err, "%s: not a folder; name the one that the job wrote", folder);
	int status = gt_tape_folder_list(folder, &listing, err);

	if (status == 0 && !listing.run_file && !listing.files.count && !listing.states.count)
		status = gt_fail(err, "%s: not the tape of a 'gputape trace' or 'record'", folder);
	for (size_t i = 0; status == 0 && i < listing.states.count; i++)
		status = add_file(files, listing.states.items[i], err);
	gt_tape_folder_finish(&listing);
	return status < 0 ? -1 : read_run(folder, files, err);
}

void gt_rank_files_finish(struct gt_rank_files *files)
{
	free(files->ranks.items);
	gt_arena_finish(&files->arena);
}

int64_t gt_rank_stacks_ask(const char *folder)
{
	int64_t number = gt_clock_read(CLOCK_REALTIME);

	return gt_request_stacks(folder, number) == 0 ? number : 0;
}

void gt_rank_stacks_await(const struct gt_rank_file *rank, int64_t number, int64_t deadline)
{
	const struct timespec pause = gt_timespec(10 * GT_NS_PER_MS);
	struct gt_rank_header header;

	for (; rank->path && rank->is_alive; nanosleep(&pause, NULL)) {
		int fd = open_state(rank->path);
		bool is_due = read_header(fd, &header) && header.answered < number &&
			      header.quiet_ns && gt_clock_monotonic() < deadline;

		close(fd);
		if (!is_due)
			break;
	}
}
