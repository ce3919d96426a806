/* A program that uses all of version 1's markers and switches, and links no library. */
#include <gputape/control.h>
#include <gputape/markers.h>
#include <stdio.h>

int main(void)
{
	GPUTAPE_SCOPE("scope");
	uint64_t range = gputape_start("range");

	gputape_name_thread("main of version 1");
	gputape_push("pushed");
	gputape_mark("mark");
	gputape_pop();
	gputape_end(range);
	gputape_stop_tracing();
	gputape_mark("unseen");
	printf("%d", gputape_is_tracing());
	gputape_start_tracing();
	printf("%d\n", gputape_is_tracing());
	return 0;
}
