/* The live writer as a guest in a process that may end in any way. */
#include "base/clock.h"
#include "tape/repair.h"
#include "tape/writer_state.h"
#include "tape_support.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define TAPE "p.gtape"
#define POOL TAPE ".pool"
#define THREADS 3

/* What the child tells the test, through memory that they share. */
static struct {
	_Atomic uint64_t returned[THREADS];
	_Atomic int failures;
	char message[1024];
} * told;

static struct gt_tape_writer_options options;
static struct gt_tape_writer *writer;
static struct gt_record_head call;
static bool paced;

static void tell_failure(const char *message)
{
	snprintf(told->message, sizeof(told->message), "%s", message);
	told->failures++;
}

static int set_up(void **state)
{
	memset(told, 0, sizeof(*told));
	options = (struct gt_tape_writer_options){.live = true, .on_failure = tell_failure};
	paced = false;
	return enter_scratch(state);
}

static void start_tape(void)
{
	writer = create_tape(TAPE, options);
	call = add_call_layout(writer, "work");
}

static void close_tape(void)
{
	assert_int_equal(gt_tape_writer_close(writer, GT_ENDING_CLEAN, &err), 0);
}

static void write_calls(int64_t thread, uint64_t count)
{
	struct gt_channel channel;

	gt_channel_open(&channel, writer, GT_STREAM_EVENTS, thread);
	for (uint64_t place = 1; place <= count; place++)
		write_call(&channel, call, place);
	gt_channel_close(&channel);
}

/* Every thread's calls, folded so that one missing or repeated shows. */
struct tally {
	struct gt_catalog catalog;
	uint64_t calls;
	struct {
		uint64_t count, lowest, highest, sum, unfinished, unfinished_count;
	} threads[THREADS];
};

static int add_to_tally(void *context, const struct gt_event *event, struct gt_error *error)
{
	struct tally *tally = context;
	__typeof__(&tally->threads[0]) thread = &tally->threads[event->thread % THREADS];
	uint64_t place = event->correlation;

	(void)error;
	assert_string_equal(gt_catalog_text(&tally->catalog, event->name).bytes, "work");
	if (event->flags & GT_EVENT_UNFINISHED) {
		thread->unfinished_count++;
		thread->unfinished = (uint64_t)event->start;
		return 0;
	}
	if (event->start != start_of_call(place) || event->duration != 200)
		fail_msg("call %llu has the wrong times", (unsigned long long)place);
	thread->lowest = thread->count++ ? GT_MIN(thread->lowest, place) : place;
	thread->highest = GT_MAX(thread->highest, place);
	thread->sum += place * place;
	tally->calls++;
	return 0;
}

static struct reading tally_tape(const char *path, struct tally *tally)
{
	*tally = (struct tally){0};
	struct reading result =
		read_events(path, (struct gt_query){0}, add_to_tally, tally, &tally->catalog);

	assert_false(result.failed);
	return result;
}

static void assert_unbroken(const struct tally *tally, size_t index)
{
	uint64_t sum = 0;

	for (uint64_t place = tally->threads[index].lowest; place <= tally->threads[index].highest;
	     place++)
		sum += place * place;
	assert_int_equal(tally->threads[index].sum, sum);
}

static void *call_forever(void *index)
{
	struct gt_record_head head = call;
	struct gt_channel channel;

	gt_channel_open(&channel, writer, GT_STREAM_EVENTS, (intptr_t)index);
	for (uint64_t place = 1;; place++) {
		channel.chunk->calls[0].type = head.type;
		atomic_store_explicit(&channel.chunk->calls[0].start, start_of_call(place),
				      memory_order_release);
		write_call(&channel, head, place);
		atomic_store_explicit(&channel.chunk->calls[0].start, 0, memory_order_release);
		atomic_store_explicit(&told->returned[(intptr_t)index], place,
				      memory_order_release);
		if (paced && place % 1000 == 0)
			usleep(1000);
		/* A new layout must reach the tape before its records. */
		if (place % 1500 == 0)
			head = add_call_layout(writer, "work");
	}
	return NULL;
}

static void start_callers(void)
{
	pthread_t thread;

	start_tape();
	for (intptr_t index = 1; index < THREADS; index++)
		assert_int_equal(pthread_create(&thread, NULL, call_forever, (void *)index), 0);
}

static void call_on_every_thread(void)
{
	start_callers();
	call_forever(NULL);
}

static void wait_for_calls(uint64_t count)
{
	for (int64_t deadline = gt_clock_monotonic() + 30 * GT_NS_PER_S;
	     told->returned[0] + told->returned[1] + told->returned[2] < count; usleep(50))
		assert_true(gt_clock_monotonic() < deadline);
}

static void kill_after(uint64_t calls)
{
	memset(told, 0, sizeof(*told));
	pid_t child = start_child(call_on_every_thread);

	wait_for_calls(calls);
	kill(child, SIGKILL);
	assert_int_equal(wait_for(child), -SIGKILL);
}

static void assert_has_every_returned_call(const char *path)
{
	struct tally tally;
	struct reading result = tally_tape(path, &tally);

	assert_false(result.complete);
	assert_int_equal(result.warning_count, 1);
	assert_contains(result.warnings, "it was killed");
	for (size_t i = 0; i < THREADS; i++) {
		uint64_t count = tally.threads[i].count;

		assert_in_range(count, told->returned[i], told->returned[i] + 1);
		assert_int_equal(tally.threads[i].highest, count);
		assert_true(tally.threads[i].unfinished_count <= 1);
		assert_unbroken(&tally, i);
		if (tally.threads[i].unfinished) {
			assert_int_equal(tally.threads[i].unfinished, start_of_call(count + 1));
			assert_contains(result.warnings, "calls in progress: work");
		}
	}
}

TEST(a_kill_at_any_moment_loses_no_call_that_returned)
{
	struct gt_repair_result repair;
	uint64_t seed = 1;

	for (int round = 0; round < 30; round++) {
		kill_after(1 + next_random(&seed) % 60000);
		assert_has_every_returned_call(TAPE);
		assert_int_equal(round % 2 ? gt_tape_flush_pools(".", false, &err)
					   : gt_tape_repair(".", NULL, &repair, &err),
				 0);
		assert_int_equal(file_size(POOL), -1);
		assert_has_every_returned_call(TAPE);
		unlink(TAPE);
	}
}

TEST(folding_can_be_interrupted_at_any_byte)
{
	struct gt_buffer folded = {0};

	kill_after(1);
	int64_t before = file_size(TAPE);

	assert_int_equal(link(POOL, "kept"), 0);
	assert_int_equal(gt_tape_flush_pools(".", false, &err), 0);
	assert_int_equal(gt_file_read(TAPE, SIZE_MAX, &folded, &err), 0);
	for (size_t step = 0; step <= 20; step++) {
		int fd = open(TAPE, O_WRONLY | O_TRUNC);
		size_t size = folded.size -
			      (size_t)GT_MAX((int64_t)folded.size - before, 0) * step * step / 400;

		assert_int_equal(
			gt_write_all(fd, folded.data, size) | close(fd) | link("kept", POOL), 0);
		assert_has_every_returned_call(TAPE);
		assert_int_equal(gt_tape_flush_pools(".", false, &err), 0);
		assert_int_equal(file_size(POOL), -1);
		assert_has_every_returned_call(TAPE);
	}
	gt_buffer_finish(&folded);
}

TEST(a_running_process_is_read_but_neither_folded_nor_repaired)
{
	struct tally tally;

	paced = true;
	pid_t child = start_child(call_on_every_thread);

	for (uint64_t calls = 1; calls < 60000; calls += 5000) {
		wait_for_calls(calls);
		uint64_t returned = told->returned[0];
		struct reading result = tally_tape(TAPE, &tally);

		assert_int_equal(result.warning_count, 1);
		assert_contains(result.warnings, "still running");
		assert_in_range(tally.threads[0].count, returned, tally.threads[0].highest);
	}
	assert_int_equal(gt_tape_flush_pools(".", false, &err), 1);
	assert_int_equal(gt_tape_repair(".", NULL, &(struct gt_repair_result){0}, &err), -1);
	kill(child, SIGKILL);
	wait_for(child);
	assert_contains(err.message, "still writing");
	assert_has_every_returned_call(TAPE);
}

TEST(a_pool_on_another_disk_is_found_only_by_its_own_file)
{
	struct tally tally;

	assert_int_equal(mkdir("local", 0700), 0);
	options.pool_folder = "local";
	kill_after(5000);
	assert_int_equal(file_size(POOL), -1);
	assert_has_every_returned_call(TAPE);

	assert_int_equal(rename("local", "elsewhere"), 0);
	assert_contains(tally_tape(TAPE, &tally).warnings, "on the machine that wrote it");
	assert_int_equal(gt_tape_repair(TAPE, NULL, &(struct gt_repair_result){0}, &err), -1);
	assert_int_equal(rename("elsewhere", "local"), 0);

	assert_int_equal(gt_tape_flush_pools(".", false, &err), 0);
	assert_int_equal(rmdir("local"), 0);
	assert_has_every_returned_call(TAPE);
}

TEST(the_pool_of_another_file_is_neither_read_nor_removed)
{
	struct tally tally;

	kill_after(100);
	assert_int_equal(rename(POOL, "first") | unlink(TAPE), 0);
	kill_after(100);
	assert_int_equal(rename("first", POOL), 0);
	assert_contains(tally_tape(TAPE, &tally).warnings, "cut off");
	assert_int_equal(gt_tape_flush_pools(".", false, &err), 0);
	assert_int_equal(gt_tape_repair(".", NULL, &(struct gt_repair_result){0}, &err), 0);
	assert_true(file_size(POOL) > 0);
}

static void close_under_running_threads(void)
{
	start_callers();
	wait_for_calls(30000);
	told->returned[0] = told->returned[1] + told->returned[2];
	close_tape();
	wait_for_calls(told->returned[0] * 2 + 50000);
}

TEST(threads_may_go_on_after_the_close)
{
	struct tally tally;

	assert_int_equal(wait_for(start_child(close_under_running_threads)), 0);
	assert_int_equal(tally_tape(TAPE, &tally).warning_count, 0);
	assert_true(tally.calls >= told->returned[0]);
	assert_unbroken(&tally, 1);
	assert_unbroken(&tally, 2);
	assert_int_equal(file_size(POOL), -1);
}

/* As when a signal handler calls exit while its thread is inside the writer. */
static void close_while_holding_a_lock(void)
{
	start_tape();
	write_calls(0, 10);
	pthread_mutex_lock(&writer->names.lock);
	close_tape();
}

TEST(a_close_that_cannot_get_a_lock_leaves_the_pool)
{
	struct tally tally;

	assert_int_equal(wait_for(start_child(close_while_holding_a_lock)), 0);
	assert_true(file_size(POOL) > 0 && tally_tape(TAPE, &tally).complete);
	assert_int_equal(tally.calls, 10);
}

static pthread_barrier_t all_started;

static void *call_once(void *waits)
{
	struct gt_channel channel;

	gt_channel_open(&channel, writer, GT_STREAM_EVENTS, 0);
	write_call(&channel, call, 1);
	if (waits)
		pthread_barrier_wait(&all_started);
	gt_channel_close(&channel);
	return NULL;
}

static void run_many_threads(void)
{
	pthread_t threads[256];

	start_tape();
	for (int i = 0; i < 10000; i++)
		call_once(NULL);
	assert_true(file_size(POOL) <= GT_POOL_HEADER_SIZE + 2 * GT_CHUNK_SIZE);
	pthread_barrier_init(&all_started, NULL, GT_COUNT_OF(threads));
	for (size_t i = 0; i < GT_COUNT_OF(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, call_once, &all_started), 0);
	for (size_t i = 0; i < GT_COUNT_OF(threads); i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(file_size(POOL), GT_POOL_HEADER_SIZE + 257 * GT_CHUNK_SIZE);
	close_tape();
}

TEST(the_pool_grows_with_live_threads_only)
{
	struct tally tally;

	assert_int_equal(wait_for(start_child(run_many_threads)), 0);
	assert_true(tally_tape(TAPE, &tally).complete);
	assert_int_equal(tally.calls, 10256);
}

/* qemu ignores MADV_DONTFORK, and its own heap counts as the process's. */
static void skip_under_qemu(void)
{
	if (getenv("GPUTAPE_EMULATED"))
		skip();
}

static size_t resident_bytes(void)
{
	struct gt_buffer sizes = {0};

	gt_file_read("/proc/self/statm", 256, &sizes, &err);
	size_t pages = strtoul(strchr(gt_buffer_string(&sizes), ' '), NULL, 10);

	gt_buffer_finish(&sizes);
	return pages * (size_t)getpagesize();
}

#define STALLED_CALLS 150000

static void write_during_a_stall(void)
{
	struct gt_channel channel;

	start_tape();
	gt_channel_open(&channel, writer, GT_STREAM_EVENTS, 0);
	size_t before = resident_bytes();

	pthread_mutex_lock(&writer->output_lock);
	for (uint64_t place = 1; place <= STALLED_CALLS; place++)
		write_call(&channel, call, place);
	told->returned[1] = resident_bytes() - before;
	told->returned[2] = (uint64_t)file_size(TAPE ".pool");
	pthread_mutex_unlock(&writer->output_lock);
	gt_channel_close(&channel);
	close_tape();
}

TEST(a_stalled_disk_grows_the_pool_and_not_the_process)
{
	struct tally tally;

	skip_under_qemu();
	assert_int_equal(wait_for(start_child(write_during_a_stall)), 0);
	assert_in_range(told->returned[2], 16 << 20, 32 << 20);
	assert_in_range(told->returned[1], 0, told->returned[2] / 2);
	assert_true(tally_tape(TAPE, &tally).complete);
	assert_int_equal(tally.calls, STALLED_CALLS);
	assert_unbroken(&tally, 0);
}

static void write_past_the_size_limit(void)
{
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}), 0);
	start_tape();
	errno = EDOM;
	write_calls(0, 1500000);
	assert_int_equal(errno, EDOM);
	assert_int_equal(gt_tape_writer_close(writer, GT_ENDING_CLEAN, &err), -1);
}

TEST(what_a_size_limit_costs_is_counted)
{
	struct tally tally;

	assert_int_equal(wait_for(start_child(write_past_the_size_limit)), 0);
	assert_int_equal(told->failures, 1);
	assert_contains(told->message, "p.gtape: cannot write: File too large");
	for (int folded = 0; folded < 2; folded++) {
		struct reading result = tally_tape(TAPE, &tally);

		assert_contains(result.warnings, "the tape could not be written: File too large");
		assert_true(result.lost > 0 && tally.calls > 0);
		assert_int_equal(result.lost + tally.calls, 1500000);
		assert_int_equal(tally.threads[0].highest, 1500000);
		assert_int_equal(gt_tape_flush_pools(".", false, &err), 0);
	}
}

static void write_to_a_replaced_file(void)
{
	start_tape();
	assert_int_equal(rename(TAPE, "moved") | close(creat(TAPE, 0600)), 0);
	write_calls(0, 10000);
	assert_int_equal(gt_tape_writer_close(writer, GT_ENDING_CLEAN, &err), -1);
}

TEST(a_file_that_takes_the_name_is_left_alone)
{
	assert_int_equal(wait_for(start_child(write_to_a_replaced_file)), 0);
	assert_int_equal(told->failures, 1);
	assert_int_equal(file_size(TAPE), 0);
}

TEST(a_tape_that_cannot_start_leaves_nothing_behind)
{
	assert_int_equal(close(creat("taken", 0600)), 0);
	assert_null(gt_tape_writer_create("taken", &options, &err));
	assert_int_equal(errno, EEXIST);
	assert_int_equal(file_size("taken"), 0);

	options.pool_folder = "missing";
	assert_null(gt_tape_writer_create(TAPE, &options, &err));
	assert_contains(err.message, "cannot create its pool in missing");
	assert_int_equal(file_size(TAPE), -1);
}

static int count_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 256; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

static void *write_while_cancelled(void *unused)
{
	pthread_cancel(pthread_self());
	write_calls(0, 10000);
	gt_tape_writer_blob(writer, "data", 4);
	told->returned[0] = 1;
	return unused;
}

static void be_a_guest(void)
{
	int descriptors = count_descriptors(), ends[2];
	pthread_t thread;
	sigset_t wanted;
	char byte;

	assert_int_equal(pipe(ends), 0);
	start_tape();
	assert_int_equal(chdir("/"), 0);
	assert_int_equal(pthread_create(&thread, NULL, write_while_cancelled, NULL), 0);
	pthread_join(thread, NULL);
	assert_int_equal(told->returned[0], 1);

	/* The packing thread, which is running now, neither holds the pipe nor takes a signal. */
	close(ends[1]);
	assert_int_equal(read(ends[0], &byte, 1) | close(ends[0]), 0);
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &wanted, NULL);
	kill(getpid(), SIGTERM);
	assert_int_equal(sigwaitinfo(&wanted, NULL), SIGTERM);
	close_tape();
	assert_int_equal(count_descriptors(), descriptors);
}

TEST(the_program_keeps_its_descriptors_signals_and_folder)
{
	struct stat status;
	struct tally tally;

	assert_int_equal(wait_for(start_child(be_a_guest)), 0);
	assert_true(tally_tape(TAPE, &tally).complete);
	assert_int_equal(tally.calls, 10000);
	assert_int_equal(stat(TAPE, &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
}

static void exit_with_descriptor_state(void)
{
	_exit(fcntl(STDERR_FILENO, F_GETFD) < 0 ? 1 : 7);
}

static void end_the_last_thread(void)
{
	atexit(exit_with_descriptor_state);
	start_tape();
	write_calls(0, 10000);
	pthread_exit(NULL);
}

TEST(a_program_ends_with_its_last_thread)
{
	assert_int_equal(wait_for(start_child(end_the_last_thread)), 7);
}

static void fork_and_die(void)
{
	start_tape();
	write_calls(0, 10);
	pid_t child = fork();

	if (!child) {
		told->returned[2] = 1;
		alarm(60);
		pause();
	}
	told->returned[0] = (uint64_t)child;
	while (!told->returned[2])
		usleep(100);
	gt_tape_writer_close(writer, GT_ENDING_ABRUPT, &err);
}

TEST(a_forked_child_does_not_keep_the_tape_live)
{
	struct tally tally;

	skip_under_qemu();
	assert_int_equal(wait_for(start_child(fork_and_die)), 0);
	struct reading result = tally_tape(TAPE, &tally);

	kill((pid_t)told->returned[0], SIGKILL);
	assert_int_equal(result.warning_count, 0);
	assert_int_equal(tally.calls, 10);
}

#define RING (96 << 10)

static void write_a_ring(void)
{
	struct gt_channel slow;

	start_tape();
	gt_channel_open(&slow, writer, GT_STREAM_EVENTS, 1);
	write_call(&slow, call, 1);
	write_calls(0, 600000);
	write_call(&slow, call, 600000);
	close_tape();
}

static long size_of_ring(void)
{
	glob_t files;
	long size = 0;

	assert_int_equal(glob(TAPE "*", 0, NULL, &files), 0);
	for (size_t i = 0; i < files.gl_pathc; i++)
		size += file_size(files.gl_pathv[i]);
	globfree(&files);
	return size;
}

TEST(a_ring_keeps_the_latest_events_and_every_name)
{
	struct tally tally;

	options.ring_bytes = RING;
	assert_int_equal(wait_for(start_child(write_a_ring)), 0);
	struct reading result = tally_tape(TAPE, &tally);

	assert_true(result.complete);
	assert_contains(result.warnings, "dropped by request");
	assert_in_range(size_of_ring(), RING / 3, RING + RING / 4);
	assert_true(tally.threads[0].lowest > 1);
	assert_int_equal(tally.threads[0].highest, 600000);
	assert_unbroken(&tally, 0);
	assert_int_equal(tally.threads[1].count, 1);
}

static void assert_segments_have_no_gap(void)
{
	uint64_t oldest = UINT64_MAX, newest = 0;
	glob_t files;

	assert_int_equal(glob(TAPE GT_SEGMENT_SUFFIX "*", 0, NULL, &files), 0);
	for (size_t i = 0; i < files.gl_pathc; i++) {
		uint64_t number = strtoull(strrchr(files.gl_pathv[i], '-') + 1, NULL, 10);

		oldest = GT_MIN(oldest, number);
		newest = GT_MAX(newest, number);
	}
	assert_int_equal(files.gl_pathc, newest - oldest + 1);
	globfree(&files);
}

TEST(a_ring_survives_a_kill_at_any_moment)
{
	uint64_t seed = 2;
	struct tally tally;

	options.ring_bytes = 16 << 10;
	for (int round = 0; round < 10; round++) {
		kill_after(100000 + next_random(&seed) % 50000);
		assert_segments_have_no_gap();
		assert_int_equal(gt_tape_flush_pools(".", false, &err), 0);
		assert_int_equal(tally_tape(TAPE, &tally).lost, 0);
		for (size_t i = 0; i < THREADS; i++) {
			assert_unbroken(&tally, i);
			assert_true(!tally.threads[i].count ||
				    tally.threads[i].highest >= told->returned[i]);
		}
		assert_int_equal(leave_scratch(NULL) | enter_scratch(NULL), 0);
	}
}

#define LIVE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, leave_scratch)

int main(void)
{
	const struct CMUnitTest tests[] = {
		LIVE_TEST(a_kill_at_any_moment_loses_no_call_that_returned),
		LIVE_TEST(folding_can_be_interrupted_at_any_byte),
		LIVE_TEST(a_running_process_is_read_but_neither_folded_nor_repaired),
		LIVE_TEST(a_pool_on_another_disk_is_found_only_by_its_own_file),
		LIVE_TEST(the_pool_of_another_file_is_neither_read_nor_removed),
		LIVE_TEST(threads_may_go_on_after_the_close),
		LIVE_TEST(a_close_that_cannot_get_a_lock_leaves_the_pool),
		LIVE_TEST(the_pool_grows_with_live_threads_only),
		LIVE_TEST(a_stalled_disk_grows_the_pool_and_not_the_process),
		LIVE_TEST(what_a_size_limit_costs_is_counted),
		LIVE_TEST(a_file_that_takes_the_name_is_left_alone),
		LIVE_TEST(a_tape_that_cannot_start_leaves_nothing_behind),
		LIVE_TEST(the_program_keeps_its_descriptors_signals_and_folder),
		LIVE_TEST(a_program_ends_with_its_last_thread),
		LIVE_TEST(a_forked_child_does_not_keep_the_tape_live),
		LIVE_TEST(a_ring_keeps_the_latest_events_and_every_name),
		LIVE_TEST(a_ring_survives_a_kill_at_any_moment),
	};

	told = mmap(NULL, sizeof(*told), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	return told == MAP_FAILED ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
