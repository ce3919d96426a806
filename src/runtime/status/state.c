/* The state is a shared mapping of its file, so it is exact even after SIGKILL. Where the tape's
 * file system is unfit for that, it is plain memory that the watching thread copies out.
 *
 * Entering an operation takes no lock and no atomic instruction. Two threads that enter at the same
 * moment may so share a place in the ring, which loses one's description. The counts stay right,
 * since a communicator's collectives are never concurrent. `lock` guards only the creation of the
 * state, of names, of links and of communicators. */
#include "runtime/status/state.h"

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/file.h"
#include "base/job.h"
#include "runtime/manifest.h"
#include "runtime/process.h"
#include "runtime/settings.h"
#include "tape/output.h"
#include "tape/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>

/* A job's copies to a shared file system are a few thousand a second at most. */
#define COPY_PERIOD_NS(ranks) (GT_NS_PER_S + (ranks) * (GT_NS_PER_MS / 2))

struct gt_rank_state *_Atomic gt_own_state;
struct gt_watched_thread gt_watched_threads[2];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *known_names[GT_RANK_CALL_NAMES]; /* A forked child keeps their numbers. */
static char path[PATH_MAX + sizeof(GT_STATE_SUFFIX)];

static struct gt_watched_thread own_thread(void)
{
	return (struct gt_watched_thread){gettid(), pthread_self(), &gt_this_thread};
}

__attribute__((constructor)) static void note_first_thread(void)
{
	gt_watched_threads[0] = own_thread();
}

static void reset_in_child(void)
{
	pthread_mutex_init(&lock, NULL);
	gt_own_state = NULL;
	gt_watched_threads[1] = (struct gt_watched_thread){0};
}

static void map_file(void *result)
{
	int fd = gt_is_unfit_for_mapping(gt_settings()->output)
			 ? -1
			 : open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd >= 0 && flock(fd, LOCK_EX) < 0)
		close(fd);
	else
		*(void **)result = gt_reserve_and_map(fd, 0, sizeof(struct gt_rank_state));
}

static void copy_to_file(void *with_stack)
{
	const struct gt_rank_state *state = gt_own_state;
	int fd = gt_check_size_limit(sizeof(*state)) < 0
			 ? -1
			 : open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

	if (fd < 0)
		return;
	if (with_stack)
		gt_pwrite_all(fd, state->stack, state->header.stack_size,
			      offsetof(struct gt_rank_state, stack));
	gt_pwrite_all(fd, state, gt_rank_state_used(&state->header), 0);
	close(fd);
}

void gt_state_publish(bool with_stack)
{
	if (!(gt_own_state->header.flags & GT_RANK_IS_LOCKED))
		gt_with_private_descriptors(copy_to_file, with_stack ? path : NULL);
}

static void note_end(enum gt_process_stage stage)
{
	if (stage != GT_STAGE_ENDING || !gt_own_state)
		return;
	int code = gt_process_exit_code();

	gt_own_state->header.flags |= GT_RANK_HAS_EXITED | (uint32_t)(code + 1)
								   << GT_RANK_EXIT_SHIFT;
	gt_own_state->header.seen_at = gt_clock_read(CLOCK_REALTIME);
	gt_state_publish(false);
}

static struct gt_rank_state *create(void)
{
	struct gt_rank_state *state = NULL;

	snprintf(path, sizeof(path), "%s" GT_STATE_SUFFIX, gt_process_tape_path());
	gt_with_private_descriptors(map_file, (void *)&state);
	bool is_mapped = state;

	if (!state && !(state = calloc(1, sizeof(*state))))
		return NULL;
	state->header = (struct gt_rank_header){
		.rank = gt_job_rank(),
		.ranks = gt_job_size(),
		.pid = getpid(),
		.flags = is_mapped ? GT_RANK_IS_LOCKED : 0,
		.seen_at = gt_clock_read(CLOCK_REALTIME),
		.period_ns = is_mapped ? 0 : COPY_PERIOD_NS(gt_job_size()),
		.gpu_busy_ppm = -1,
		.communicators = 1,
	};
	for (size_t i = 1; i < GT_RANK_CALL_NAMES && known_names[i]; i++)
		snprintf(state->names[i], sizeof(*state->names), "%s", known_names[i]);
	gethostname(state->header.host, sizeof(state->header.host) - 1);
	memcpy(state->header.magic, GT_RANK_STATE_MAGIC, sizeof(state->header.magic));
	if (gt_watched_threads[0].id != getpid())
		note_first_thread();
	gt_manifest_list_state();
	gt_process_on_fork(reset_in_child);
	gt_process_on_end(note_end);
	return state;
}

struct gt_rank_state *gt_state_open(void)
{
	if (GT_LIKELY(gt_own_state) || !gt_this_thread.id || !gt_process_tape())
		return gt_own_state;
	int saved_errno = errno;

	gt_unobserved_begin();
	pthread_mutex_lock(&lock);
	if (!gt_own_state)
		gt_own_state = create();
	pthread_mutex_unlock(&lock);
	if (gt_own_state)
		gt_watch_start();
	gt_unobserved_end();
	errno = saved_errno;
	return gt_own_state;
}

/* One that was closed stays for as long as there is room, since its peers may wait on it. */
static size_t place_for_communicator(struct gt_rank_state *state)
{
	if (state->header.communicators < GT_RANK_COMMUNICATORS)
		return state->header.communicators;
	size_t place = GT_RANK_COMMUNICATORS - 1;

	while (place && !state->communicators[place].is_closed)
		place--;
	for (size_t i = 0; place && i < GT_RANK_OPERATIONS; i++)
		if (state->operations[i].communicator == place)
			state->operations[i].communicator = 0;
	for (size_t i = 0; place && i < GT_RANK_LINKS; i++)
		if (state->links[i].communicator == place)
			state->links[i].peer = -1;
	return place;
}

uint8_t gt_state_add_communicator(uint64_t identity, const char *name, int rank, int size,
				  bool is_on_gpu)
{
	struct gt_rank_state *state = identity ? gt_state_open() : NULL;

	if (!state)
		return 0;
	pthread_mutex_lock(&lock);
	size_t place = place_for_communicator(state);
	struct gt_rank_communicator *made = &state->communicators[place];

	if (place) {
		*made = (struct gt_rank_communicator){identity, .rank = rank, .size = size,
						      .is_on_gpu = is_on_gpu};
		snprintf(made->name, sizeof(made->name), "%s", name);
		state->header.communicators = GT_MAX(state->header.communicators, place + 1);
	}
	/* No launcher has said, as under torch.multiprocessing. */
	if (state->header.rank < 0 && rank >= 0 && size > 1) {
		state->header.rank = rank;
		state->header.ranks = size;
	}
	pthread_mutex_unlock(&lock);
	return (uint8_t)place;
}

void gt_state_close_communicator(uint8_t communicator)
{
	if (communicator && gt_own_state)
		gt_own_state->communicators[communicator].is_closed = true;
}

uint8_t gt_state_name(const char *name)
{
	size_t place = 1;

	pthread_mutex_lock(&lock);
	while (place < GT_RANK_CALL_NAMES && known_names[place] && known_names[place] != name)
		place++;
	if (place < GT_RANK_CALL_NAMES && !known_names[place]) {
		snprintf(gt_own_state->names[place], sizeof(*gt_own_state->names), "%s", name);
		known_names[place] = name;
	}
	pthread_mutex_unlock(&lock);
	return place % GT_RANK_CALL_NAMES;
}

uint64_t gt_state_count_message(uint8_t communicator, int32_t peer, bool sends)
{
	struct gt_rank_link *link = gt_own_state->links, *end = link + GT_RANK_LINKS;
	uint64_t number = 0;

	pthread_mutex_lock(&lock);
	while (link < end && link->communicator &&
	       (link->communicator != communicator || link->peer != peer))
		link++;
	if (link < end) {
		link->peer = peer;
		link->communicator = communicator;
		number = ++*(sends ? &link->sent : &link->received);
	}
	pthread_mutex_unlock(&lock);
	return number;
}

void gt_state_watch_this_thread(void)
{
	gt_watched_threads[1] = own_thread();
}

void gt_state_note_failure(const struct gt_call *call, const char *status)
{
	static const char *const lasting[] = {
		"ILLEGAL_ADDRESS", "ILLEGAL_INSTRUCTION", "MISALIGNED_ADDRESS", "INVALID_PC",
		"ERROR_ASSERT",	   "LAUNCH_FAILED",	  "LAUNCH_TIMEOUT",	"UNCORRECTABLE",
		"HARDWARE_STACK",  "ADDRESS_SPACE",	  "IllegalAddress",	"LaunchFailure",
		"ErrorAssert",	   "ECCNotCorrectable"};
	struct gt_rank_header *header = &gt_own_state->header;

	for (size_t i = 0; status && !*header->error && i < GT_COUNT_OF(lasting); i++)
		if (strstr(status, lasting[i]))
			snprintf(header->error, sizeof(header->error), "%s from %s", status,
				 gt_function_label(call->function));
}

void gt_state_note_range(const char *name, int64_t length)
{
	if (strcasestr(name, "step") || strcasestr(name, "iter"))
		gt_own_state->header.step_ns = length;
}
