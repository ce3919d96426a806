/* The keeper's thread owns everything here, until it is joined. Each round reads the new lines of
 * the list, measures the processes that are running, and drops in order of age.
 *
 * A process leaves the list, which is replaced in one step, before its files go. So a kill at any
 * moment leaves a tape that lacks nothing that it names. */
#include "tape/ring_keeper.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/order.h"
#include "base/text.h"
#include "tape/manifest.h"
#include "tape/repair.h"
#include "tape/requests.h"
#include "tape/ring.h"
#include "tape/run_folder.h"
#include "tape/segments.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

/* Rounds are frequent only while processes come and go, or old events have to go. */
#define SHORTEST_PAUSE_MS 10
#define LONGEST_PAUSE_MS 250
#define LOCK_LIMIT_MS 100
/* A reader that takes longer may find processes gone, and says so. */
#define READER_LIMIT_NS (10 * GT_NS_PER_S)
/* A list is shortened, though no process is dropped, when it has so many more lines than needed. */
#define SPARE_LINES 1024

struct piece {
	uint64_t bytes;
	int64_t age;	  /* When it was last written. */
	uint64_t segment; /* Its number, or 0 for the rest of a process that has ended. */
	size_t member;
};

struct member {
	char identity[HOST_NAME_MAX + 16]; /* "PID HOST" */
	char *path;
	char *pool_path; /* Of a pool that could not be freed. */
	uint64_t newest;
	struct piece file;
	GT_ARRAY(struct piece) segments; /* The newest first. */
	bool has_ended, is_terminated, is_dropped, has_window;
	/* Whether it has ended whole without and with the program's SIGTERM, which is told late. */
	bool is_whole[2];
	uint64_t lost;
};

struct dropped {
	uint64_t processes, incomplete, lost;
};

struct gt_ring_keeper {
	char folder[PATH_MAX], list_path[PATH_MAX];
	uint64_t size;
	pid_t program;
	struct gt_launch_id launch;
	int list, stop;
	uint64_t list_size; /* What has been read of it. */
	size_t list_lines;
	GT_ARRAY(struct member) members;
	struct dropped dropped;
	int64_t deferred_since;
	pthread_t thread;
};

static const char *value_of(const char *line, const char *key)
{
	return gt_starts_with(line, key) && line[strlen(key)] == '=' ? line + strlen(key) + 1
								     : NULL;
}

static void add_member(struct gt_ring_keeper *keeper, const char *identity, const char *name)
{
	struct member *member = NULL;
	char *path;

	if (asprintf(&path, "%s/%s", keeper->folder, name) < 0)
		return;
	if (!(member = gt_array_push(&keeper->members))) {
		free(path);
		return;
	}
	*member = (struct member){.path = path};
	snprintf(member->identity, sizeof(member->identity), "%s", identity);
}

static void mark_terminated(struct gt_ring_keeper *keeper, const char *identity)
{
	for (size_t i = 0; i < keeper->members.count; i++)
		keeper->members.items[i].is_terminated |=
			strcmp(keeper->members.items[i].identity, identity) == 0;
}

/* Returns whether there were new lines. A process's two are taken together or not at all. */
static bool read_list(struct gt_ring_keeper *keeper)
{
	uint64_t start = keeper->list_size;
	off_t end = lseek(keeper->list, 0, SEEK_END);
	char *text = end > (off_t)start ? calloc(1, (size_t)end - start + 1) : NULL;
	const char *identity = NULL, *value;

	if (text)
		gt_pread_all(keeper->list, text, (size_t)end - start, start);
	for (char *rest = text, *line; (line = strsep(&rest, "\n")) && rest;) {
		if (identity && (value = gt_manifest_file_name(line, keeper->launch)))
			add_member(keeper, identity, value);
		if ((value = value_of(line, GT_MANIFEST_TERMINATED)))
			mark_terminated(keeper, value);
		if ((identity = value_of(line, GT_MANIFEST_PROCESS)))
			continue;
		keeper->list_size = start + (uint64_t)(rest - text);
		keeper->list_lines++;
	}
	free(text);
	return keeper->list_size > start;
}

static bool measure_piece(const char *path, struct piece *piece)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return false;
	/* Small files take whole blocks, but space that is reserved ahead is given back. */
	piece->bytes = ((uint64_t)status.st_size + 4095) / 4096 * 4096;
	piece->age = status.st_mtim.tv_sec * GT_NS_PER_S + status.st_mtim.tv_nsec;
	return true;
}

static void measure(struct member *member)
{
	struct gt_segment_path path;
	struct piece piece = {0}, *slot;

	measure_piece(member->path, &member->file);
	member->segments.count = 0;
	for (piece.segment = member->newest;
	     piece.segment &&
	     measure_piece(gt_segment_path(&path, member->path, piece.segment), &piece) &&
	     (slot = gt_array_push(&member->segments));
	     piece.segment--)
		*slot = piece;
}

static void judge_ending(struct member *member, struct gt_tape_process *process)
{
	bool is_intact = !(member->lost = gt_tape_lost(process));

	for (size_t i = 0; i < process->notes.count; i++)
		is_intact &= process->notes.items[i].kind != GT_NOTE_INCOMPLETE ||
			     process->notes.items[i].origin == GT_NOTE_DERIVED;
	for (int terminated = 0; terminated < 2; terminated++) {
		process->terminated = terminated;
		member->is_whole[terminated] = is_intact && gt_tape_ended_whole(process);
	}
}

/* A process that has no file yet may still make it. */
static void examine_ended(struct member *member, enum gt_pool_state pool)
{
	struct gt_error err;

	if (pool == GT_POOL_DEAD)
		gt_tape_flush_pool(member->path, &err);
	struct gt_tape *tape = gt_tape_open(member->path, &err);
	const struct gt_tape_file *file = tape ? tape->files.items[0] : NULL;

	if (file && file->first_process && file->pool != GT_POOL_LIVE) {
		member->has_ended = true;
		member->has_window = file->window.saved_path;
		member->newest = gt_segments_newest(file);
		member->pool_path = file->pool == GT_POOL_DEAD ? strdup(file->pool_path) : NULL;
		judge_ending(member, file->first_process);
	}
	gt_tape_close(tape);
}

/* The program's own last file is never dropped, and its pool is the supervisor's to finish. */
static void visit_members(struct gt_ring_keeper *keeper)
{
	bool has_seen_program = false;

	for (size_t i = keeper->members.count; i-- > 0;) {
		struct member *member = &keeper->members.items[i];
		bool is_program =
			!has_seen_program && strtol(member->identity, NULL, 10) == keeper->program;
		struct gt_pool_header header;

		has_seen_program |= is_program;
		if (member->has_ended)
			continue;
		enum gt_pool_state pool = gt_tape_pool_header(member->path, &header);

		if (pool != GT_POOL_ABSENT)
			member->newest = header.newest_segment;
		if (pool == GT_POOL_ABSENT || (pool == GT_POOL_DEAD && !is_program))
			examine_ended(member, pool);
		member->has_ended &= !is_program;
		measure(member);
	}
}

static int oldest_first(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;

	if (a->age != b->age)
		return a->age < b->age ? -1 : 1;
	return a->member != b->member ? gt_compare_unsigned(a->member, b->member)
				      : gt_compare_unsigned(a->segment - 1, b->segment - 1);
}

struct pieces {
	GT_ARRAY(struct piece) droppable;
	uint64_t droppable_bytes, fixed_bytes;
};

static void add_piece(struct pieces *pieces, struct piece piece, bool is_droppable)
{
	struct piece *slot = is_droppable ? gt_array_push(&pieces->droppable) : NULL;

	if (slot)
		*slot = piece;
	*(slot ? &pieces->droppable_bytes : &pieces->fixed_bytes) += piece.bytes;
}

/* A process's pieces go in their own order, whatever the clock has done. */
static void add_pieces_of(struct pieces *pieces, const struct member *member, size_t index)
{
	struct piece rest = member->file;
	int64_t age = INT64_MIN;

	for (size_t i = member->segments.count; i-- > 0;) {
		struct piece segment = member->segments.items[i];

		segment.member = index;
		segment.age = age = GT_MAX(age, segment.age);
		if (i < GT_SEGMENTS_ALWAYS_KEPT)
			rest.bytes += segment.bytes;
		else
			add_piece(pieces, segment, true);
	}
	rest.member = index;
	rest.age = GT_MAX(age, rest.age);
	add_piece(pieces, rest, member->has_ended && !member->has_window);
}

static struct dropped count_dropped(const struct gt_ring_keeper *keeper)
{
	struct dropped dropped = keeper->dropped;

	for (size_t i = 0; i < keeper->members.count; i++) {
		const struct member *member = &keeper->members.items[i];

		if (member->is_dropped) {
			dropped.processes++;
			dropped.incomplete += !member->is_whole[member->is_terminated];
			dropped.lost += member->lost;
		}
	}
	return dropped;
}

static void describe(const struct gt_ring_keeper *keeper, bool is_final, struct gt_buffer *text)
{
	struct dropped dropped = count_dropped(keeper);

	/* A list is never empty, or it would take no lines. */
	if (dropped.processes || !is_final)
		gt_buffer_printf(text, GT_MANIFEST_DROPPED "=%" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
				 dropped.processes, dropped.incomplete, dropped.lost);
	for (size_t i = 0; i < keeper->members.count; i++) {
		const struct member *member = &keeper->members.items[i];

		if (member->is_dropped)
			continue;
		gt_buffer_printf(text, GT_MANIFEST_PROCESS "=%s\n", member->identity);
		gt_buffer_printf(text, GT_MANIFEST_FILE "=%s %s\n", keeper->launch.text,
				 gt_file_name(member->path));
		if (member->is_terminated)
			gt_buffer_printf(text, GT_MANIFEST_TERMINATED "=%s\n", member->identity);
	}
}

/* Takes the lock that appending takes, and reads what has come. */
static bool lock_list(struct gt_ring_keeper *keeper, short type)
{
	struct flock lock = {.l_type = type, .l_len = 1};
	int waited = 0;

	while (fcntl(keeper->list, F_OFD_SETLK, &lock) < 0 && errno == EAGAIN &&
	       ++waited < LOCK_LIMIT_MS)
		poll(NULL, 0, 1);
	read_list(keeper);
	return waited < LOCK_LIMIT_MS;
}

static bool replace_list(struct gt_ring_keeper *keeper)
{
	struct gt_buffer text = {0};
	char draft[PATH_MAX + 8];

	describe(keeper, false, &text);
	snprintf(draft, sizeof(draft), "%s-new", keeper->list_path);
	int fd = open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	bool replaced = fd >= 0 && !text.failed && gt_write_all(fd, text.data, text.size) == 0 &&
			rename(draft, keeper->list_path) == 0;

	if (replaced) {
		close(keeper->list);
		keeper->list = fd;
		keeper->list_size = text.size;
		keeper->list_lines = 0;
	} else if (fd >= 0) {
		unlink(draft);
		close(fd);
	}
	gt_buffer_finish(&text);
	return replaced;
}

static void finish_member(struct member *member)
{
	free(member->path);
	free(member->pool_path);
	free(member->segments.items);
}

static void remove_member(struct member *member)
{
	char state[PATH_MAX + sizeof(GT_STATE_SUFFIX)];

	snprintf(state, sizeof(state), "%s" GT_STATE_SUFFIX, member->path);
	unlink(state);
	unlink(member->path);
	gt_segments_remove(member->path, member->newest);
	gt_request_forget(member->path);
	if (member->pool_path)
		unlink(member->pool_path);
	finish_member(member);
}

/* Drops the members that are marked, or else leaves them for a later round. */
static void drop_members(struct gt_ring_keeper *keeper)
{
	bool has_readers;
	int lock = gt_run_folder_lock_dropping(keeper->folder, &has_readers);
	int64_t now = gt_clock_monotonic();
	size_t kept = 0;

	if (!keeper->deferred_since)
		keeper->deferred_since = now;
	bool is_unlisted = (!has_readers || now - keeper->deferred_since > READER_LIMIT_NS) &&
			   lock_list(keeper, F_WRLCK) && replace_list(keeper);

	lock_list(keeper, F_UNLCK);
	if (is_unlisted) {
		keeper->dropped = count_dropped(keeper);
		keeper->deferred_since = 0;
	}
	for (size_t i = 0; i < keeper->members.count; i++) {
		struct member *member = &keeper->members.items[i];

		member->is_dropped &= is_unlisted;
		if (member->is_dropped)
			remove_member(member);
		else
			keeper->members.items[kept++] = *member;
	}
	keeper->members.count = kept;
	if (lock >= 0)
		close(lock);
}

/* However many processes run, the rest has half of the ring. Returns whether anything had to go. */
static bool drop_oldest(struct gt_ring_keeper *keeper)
{
	struct pieces pieces = {0};
	struct gt_segment_path path;
	bool drops_members = keeper->list_lines > 2 * keeper->members.count + SPARE_LINES;
	size_t count = 0;

	for (size_t i = 0; i < keeper->members.count; i++)
		add_pieces_of(&pieces, &keeper->members.items[i], i);
	uint64_t room = keeper->size - GT_MIN(pieces.fixed_bytes, keeper->size / 2);

	gt_array_sort(&pieces.droppable, oldest_first);
	for (; count + 1 < pieces.droppable.count && pieces.droppable_bytes > room; count++) {
		const struct piece *piece = &pieces.droppable.items[count];
		struct member *member = &keeper->members.items[piece->member];

		pieces.droppable_bytes -= piece->bytes;
		if (piece->segment) {
			unlink(gt_segment_path(&path, member->path, piece->segment));
			member->segments.count--;
		} else {
			member->is_dropped = drops_members = true;
		}
	}
	free(pieces.droppable.items);
	if (drops_members)
		drop_members(keeper);
	return count;
}

/* Returns whether anything has changed. */
static bool make_round(struct gt_ring_keeper *keeper)
{
	bool has_new_lines = read_list(keeper);

	/* A lone writer keeps to the ring by itself. */
	if (keeper->members.count > 1)
		visit_members(keeper);
	return drop_oldest(keeper) || has_new_lines;
}

static void *keep(void *context)
{
	struct gt_ring_keeper *keeper = context;
	int pause = SHORTEST_PAUSE_MS;

	while (poll(&(struct pollfd){keeper->stop, POLLIN, 0}, 1, pause) <= 0)
		pause = make_round(keeper) ? SHORTEST_PAUSE_MS
					   : GT_MIN(2 * pause, LONGEST_PAUSE_MS);
	return NULL;
}

static void destroy(struct gt_ring_keeper *keeper)
{
	for (size_t i = 0; i < keeper->members.count; i++)
		finish_member(&keeper->members.items[i]);
	free(keeper->members.items);
	close(keeper->list);
	close(keeper->stop);
	free(keeper);
}

struct gt_ring_keeper *gt_ring_keeper_start(const char *folder, const char *key, uint64_t size,
					    pid_t program)
{
	struct gt_ring_keeper *keeper = calloc(1, sizeof(*keeper));

	if (!keeper)
		return NULL;
	*keeper = (struct gt_ring_keeper){
		.size = size, .program = program, .list = -1, .stop = eventfd(0, EFD_CLOEXEC)};
	snprintf(keeper->folder, sizeof(keeper->folder), "%s", folder);
	keeper->launch = gt_launch_id_of(key);
	gt_ring_list_path(keeper->list_path, folder, key);
	if (keeper->stop >= 0 && replace_list(keeper) &&
	    pthread_create(&keeper->thread, NULL, keep, keeper) == 0)
		return keeper;
	unlink(keeper->list_path);
	destroy(keeper);
	return NULL;
}

void gt_ring_keeper_stop(struct gt_ring_keeper *keeper, bool may_change_files)
{
	struct gt_buffer lines = {0};

	if (!keeper)
		return;
	eventfd_write(keeper->stop, 1);
	pthread_join(keeper->thread, NULL);
	if (may_change_files)
		make_round(keeper);
	/* A list that stays is read with `run`. A reader that is between the two would count twice.
	 */
	bool has_readers;
	int lock = gt_run_folder_lock_dropping(keeper->folder, &has_readers);

	if (may_change_files && !has_readers && lock_list(keeper, F_WRLCK)) {
		describe(keeper, true, &lines);
		if (!lines.failed && gt_run_folder_append(keeper->folder, lines.data, lines.size))
			unlink(keeper->list_path);
	}
	if (lock >= 0)
		close(lock);
	gt_buffer_finish(&lines);
	destroy(keeper);
}
