/* A test double for a CUDA driver that is newer than gputape. */
#include <string.h>

double cuFutureSum(long a, long b, long c, long d, long e, long f, long g, double h)
{
	return (double)(a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g) + h;
}

int cuGraphGetId(void *graph, unsigned *id)
{
	*id = graph ? 0 : 7;
	return 0;
}

int cuGetProcAddress_v2(const char *name, void **function)
{
	*function = strcmp(name, "cuGraphGetId") ? (void *)cuFutureSum : (void *)cuGraphGetId;
	return 0;
}
