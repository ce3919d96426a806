#include "runtime/service.h"

#include "runtime/thread.h"

bool gt_service_keep(struct gt_service *service)
{
	if (atomic_exchange(&service->running, true) ||
	    gt_thread_spawn(service->name, service->run))
		return true;
	service->running = false;
	return false;
}

void gt_service_repeat(struct gt_service *service, void (*round)(void))
{
	/* A thread may begin just as this one gives up, and find it still running. */
	do {
		while (gt_threads_open)
			round();
		service->running = false;
	} while (gt_threads_open && !atomic_exchange(&service->running, true));
}
