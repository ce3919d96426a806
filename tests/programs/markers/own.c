/* gputape's own markers. With an argument, it is killed inside two ranges. */
#include <gputape/markers.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

static void *end_elsewhere(void *range)
{
	gputape_name_thread("worker");
	GPUTAPE_SCOPE("on the worker");
	gputape_end(*(uint64_t *)range);
	return NULL;
}

static int leave_early(int round)
{
	GPUTAPE_SCOPE("inner");
	if (round == 1)
		return 1;
	gputape_mark("went on");
	return 0;
}

int main(int argc, char **argv)
{
	uint64_t range = gputape_start("crossing");
	pthread_t thread;
	char name[16];

	gputape_pop();
	for (int round = 0; round < 3; round++) {
		snprintf(name, sizeof(name), "outer");
		gputape_push(name);
		name[0] = '?';
		leave_early(round);
		if (argc > 1 && round == 2) {
			gputape_push(argv[1]);
			raise(SIGKILL);
		}
		gputape_pop();
	}
	gputape_mark("a\\cuda\\__init__.py \"\x01\xff");
	pthread_create(&thread, NULL, end_elsewhere, &range);
	return pthread_join(thread, NULL);
}
