/* What the programs of this folder share. Each is run as PROGRAM SCENE [ARGUMENT]. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <gputape/markers.h>

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
	((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(99)))
#define SCENE(name)                                                                                \
	if (argc > 1 && strcmp(argv[1], #name) == 0)                                               \
	return argument = argv[2], name(), 0

static const char *argument;

static inline void ranges(long count)
{
	while (count--) {
		gputape_push("range");
		gputape_pop();
	}
}

static inline void in_thread(void *(*run)(void *))
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, run, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

/* Four events. */
static inline void one_of_each(const char *name)
{
	gputape_push(name);
	clFlush(NULL);
	gputape_end(gputape_start(name));
	gputape_mark(name);
	gputape_pop();
}
