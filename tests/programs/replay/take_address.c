/* A library to preload. It takes the page at $TAKEN_ADDRESS until gputape has started itself again,
 * as the chance layout of a process may. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

__attribute__((constructor)) static void take_address(void)
{
	const char *address = getenv("TAKEN_ADDRESS");

	if (getenv("GPUTAPE_RELAUNCHED"))
		fputs("started again\n", stderr);
	else if (address && mmap((void *)(strtoul(address, NULL, 16) / 4096 * 4096), 4096,
				 PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
		abort();
}
