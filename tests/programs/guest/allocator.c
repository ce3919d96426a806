#include "guest.h"

/* The program's allocator raises a signal inside itself, and must not be entered again. */
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void __libc_free(void *);
static __thread volatile int allocating;
static volatile int raises, ticks;

static void enter_allocator(void)
{
	if (allocating++)
		_exit(98);
	if (raises && raises--)
		raise(SIGUSR1);
	allocating--;
}

void *malloc(size_t size)
{
	return enter_allocator(), __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	return enter_allocator(), __libc_calloc(count, size);
}

void *realloc(void *pointer, size_t size)
{
	return enter_allocator(), __libc_realloc(pointer, size);
}

void free(void *pointer)
{
	if (pointer)
		enter_allocator();
	__libc_free(pointer);
}

static void mark_much(int number)
{
	char name[] = "new 0";

	(void)number;
	name[4] += ticks++;
	gputape_name_thread(name);
	for (int i = 0; i < 10000; i++)
		one_of_each(name);
	if (ticks == 2)
		exit(0);
}

static void inside_malloc(void)
{
	signal(SIGUSR1, mark_much);
	for (;;) {
		raises = 1;
		void *volatile block = malloc(1);

		free(block);
		gputape_start("left open");
	}
}

int main(int argc, char **argv)
{
	SCENE(inside_malloc);
	return 2;
}
