/* A library to preload. It takes the page at $TAKEN_ADDRESS until gputape has started itself again,
 * as the chance layout of a process may. With $TAKEN_LATE it waits until gputape has found the page
 * free, and with $TAKEN_ABOVE it takes all that is free from there up instead. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE 4096
#define GIB ((size_t)1 << 30)

static uintptr_t page;

static uintptr_t take(uintptr_t address, size_t size)
{
	void *given = mmap((void *)address, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (given == MAP_FAILED)
		abort();
	return (uintptr_t)given;
}

__attribute__((visibility("default"))) int munmap(void *start, size_t size)
{
	int status = (int)syscall(SYS_munmap, start, size);

	if (page && page - (uintptr_t)start < size && getenv("TAKEN_LATE"))
		take(page, PAGE);
	return status;
}

__attribute__((constructor)) static void take_address(void)
{
	const char *address = getenv("TAKEN_ADDRESS");

	if (getenv("GPUTAPE_RELAUNCHED")) {
		fputs("started again\n", stderr);
	} else if (address) {
		page = strtoul(address, NULL, 16) / PAGE * PAGE;
		if (getenv("TAKEN_ABOVE"))
			while (take(0, GIB) > page + GIB)
				continue;
		else if (!getenv("TAKEN_LATE"))
			take(page, PAGE);
	}
}
