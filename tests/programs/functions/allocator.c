/* A program with an allocator of its own, which calls a function while it holds its lock. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(64) char heap[64 << 20];
static size_t used;

__attribute__((noinline, noclone)) static void *carve(size_t size)
{
	size_t *block = (size_t *)(heap + used);

	used += 16 + (size + 15) / 16 * 16;
	*block = size;
	return used <= sizeof(heap) ? block + 2 : NULL;
}

void *malloc(size_t size)
{
	pthread_mutex_lock(&lock);
	void *memory = carve(size);

	pthread_mutex_unlock(&lock);
	return memory;
}

void free(void *memory)
{
	(void)memory;
}

size_t malloc_usable_size(void *memory)
{
	return ((size_t *)memory)[-2];
}

void *calloc(size_t count, size_t size)
{
	return malloc(count * size);
}

void *realloc(void *memory, size_t size)
{
	void *moved = malloc(size);

	if (memory && moved)
		memcpy(moved, memory,
		       malloc_usable_size(memory) < size ? malloc_usable_size(memory) : size);
	return moved;
}

static void *allocate_many(void *count)
{
	for (int i = 0; i < 30000; i++)
		*(long *)count += malloc(8) != NULL;
	return NULL;
}

int main(void)
{
	long counts[2] = {0};
	pthread_t thread;

	pthread_create(&thread, NULL, allocate_many, &counts[0]);
	allocate_many(&counts[1]);
	pthread_join(thread, NULL);
	printf("%ld\ncount allocate_many 2\n", counts[0] + counts[1]);
	return 0;
}
