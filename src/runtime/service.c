/* A service's thread ends when the main thread and every traced thread have, and a newly traced
 * thread starts it again. `running` belongs to whichever thread sets it, so at most one runs.
 * Any thread may call these. */
#include "runtime/service.h"

#include "runtime/thread.h"

#include <pthread.h>
#include <unistd.h>

static pthread_key_t first_thread_key;
static atomic_bool first_thread_lives;
static __thread struct gt_service *postponed[4];
static __thread size_t postponed_count;

static void note_first_thread_ended(void *unused)
{
	(void)unused;
	first_thread_lives = false;
}

static void watch_first_thread(void)
{
	postponed_count = 0;
	first_thread_lives =
		gettid() == getpid() && !pthread_setspecific(first_thread_key, &first_thread_key);
}

/* A server's main thread may never use a GPU, while its workers come and go. */
__attribute__((constructor)) static void start_watching(void)
{
	if (pthread_key_create(&first_thread_key, note_first_thread_ended))
		return;
	watch_first_thread();
	pthread_atfork(NULL, NULL, watch_first_thread);
}

static bool is_needed(void)
{
	return first_thread_lives || gt_threads_open;
}

static void start_postponed(void)
{
	GT_DEFER_SIGNALS;

	while (postponed_count)
		gt_service_ensure_running(postponed[--postponed_count]);
}

/* Starting a thread calls malloc, which the handler may have interrupted. */
static void postpone(struct gt_service *service)
{
	for (size_t i = 0; i < postponed_count; i++)
		if (postponed[i] == service)
			return;
	if (postponed_count < GT_COUNT_OF(postponed))
		postponed[postponed_count++] = service;
	gt_signals.after_handler = start_postponed;
}

bool gt_service_ensure_running(struct gt_service *service)
{
	if (gt_in_signal_handler() && !service->running) {
		postpone(service);
		return true;
	}
	if (atomic_exchange(&service->running, true) || gt_thread_spawn(service))
		return true;
	service->running = false;
	return false;
}

void gt_service_repeat(struct gt_service *service, void (*round)(void))
{
	/* A thread may begin just as this one gives up, and find it still running. */
	do {
		while (is_needed())
			round();
		service->running = false;
	} while (is_needed() && !atomic_exchange(&service->running, true));
}
