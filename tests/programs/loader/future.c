/* loader_future none|linked|dlsym|address: obtains a function of future_driver.c in every way, and
 * calls it in one. */
#include <dlfcn.h>
#include <stdio.h>

typedef double sum_fn(long, long, long, long, long, long, long, double);

sum_fn cuFutureSum;
int cuGetProcAddress_v2(const char *name, void *function, int version, long flags, void *status);

#define ARGUMENTS 1, 2, 3, 4, 5, 6, 7, 0.5

int main(int argc, char **argv)
{
	sum_fn *by_address, *by_dlsym = (sum_fn *)dlsym(RTLD_DEFAULT, "cuFutureSum");
	int (*get_id)(void *graph, unsigned *id);
	char way = *argv[argc - 1];
	unsigned id;

	cuGetProcAddress_v2("cuFutureSum", &by_address, 99000, 0, NULL);
	cuGetProcAddress_v2("cuGraphGetId", &get_id, 13020, 0, NULL);
	get_id(NULL, &id);
	printf("%u %g\n", id,
	       way == 'l'   ? cuFutureSum(ARGUMENTS)
	       : way == 'd' ? by_dlsym(ARGUMENTS)
	       : way == 'a' ? by_address(ARGUMENTS)
			    : 140.5);
	return 0;
}
