#include "host/system/system.h"

#include "base/clock.h"
#include "host/system/schedule.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define FLUSH_INTERVAL_MS 1000

struct gt_system {
	struct gt_rings rings;
	struct gt_schedule schedule;
	struct pollfd *watched; /* The request to stop, and then each ring. */
	int stop;
	pthread_t reader;
};

static void catch_up(struct gt_system *system, int64_t time)
{
	gt_rings_take(&system->rings, time);
	for (size_t i = 0; i < system->rings.taken.count; i++)
		gt_schedule_add(&system->schedule, &system->rings.taken.items[i]);
}

static void *read_rings(void *context)
{
	struct gt_system *system = context;
	int64_t flushed = gt_clock_monotonic();

	while (!system->watched[0].revents) {
		poll(system->watched, 1 + system->rings.rings.count, FLUSH_INTERVAL_MS);
		int64_t now = gt_clock_monotonic();

		catch_up(system, now);
		if (now - flushed >= FLUSH_INTERVAL_MS * GT_NS_PER_MS) {
			gt_schedule_flush(&system->schedule);
			flushed = now;
		}
	}
	return NULL;
}

static int start_reader(struct gt_system *system, struct gt_error *err)
{
	size_t count = system->rings.rings.count;
	sigset_t all, previous;

	system->watched = calloc(1 + count, sizeof(*system->watched));
	system->stop = eventfd(0, EFD_CLOEXEC);
	if (!system->watched || system->stop < 0)
		return gt_fail(err, "there is no memory or no descriptor left for it");
	for (size_t i = 0; i <= count; i++)
		system->watched[i] = (struct pollfd){.fd = i ? system->rings.rings.items[i - 1].fd
							     : system->stop,
						     .events = POLLIN};
	/* The launcher waits for signals, and must be the one to get them. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	int failure = pthread_create(&system->reader, NULL, read_rings, system);

	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	return failure ? gt_fail(err, "cannot start a thread: %s", strerror(failure)) : 0;
}

static void destroy(struct gt_system *system)
{
	if (system->stop >= 0)
		close(system->stop);
	gt_rings_close(&system->rings);
	free(system->watched);
	free(system);
}

struct gt_system *gt_system_start(pid_t pid, const char *folder, struct gt_error *err)
{
	struct gt_system *system = calloc(1, sizeof(*system));

	if (!system) {
		gt_error_set(err, "out of memory");
		return NULL;
	}
	system->schedule.folder = folder;
	system->stop = -1;
	if (gt_rings_open(&system->rings, pid, err) == 0 && start_reader(system, err) == 0)
		return system;
	destroy(system);
	return NULL;
}

int gt_system_stop(struct gt_system *system, struct gt_error *err)
{
	if (!system)
		return 0;
	eventfd_write(system->stop, 1);
	pthread_join(system->reader, NULL);
	int64_t now = gt_clock_monotonic();

	catch_up(system, now);
	int status = gt_schedule_finish(&system->schedule, now, gt_rings_lost(&system->rings), err);

	destroy(system);
	return status;
}
