/* A thread of the tracer's that repeats a round for as long as the main thread or any traced one
 * lives. It never keeps alive a program whose own threads have all ended. */
#ifndef GT_RUNTIME_SERVICE_H
#define GT_RUNTIME_SERVICE_H

#include <stdatomic.h>
#include <stdbool.h>

struct gt_service {
	const char *name;
	void (*run)(void); /* Calls gt_service_repeat. */
	atomic_bool running;
};

/* Call it whenever a thread begins to be traced. False when no thread could be started. In a
 * signal handler the start is left to the thread's next event outside one. */
bool gt_service_ensure_running(struct gt_service *service);
/* A round waits, for a fraction of a second at most. */
void gt_service_repeat(struct gt_service *service, void (*round)(void));

#endif
