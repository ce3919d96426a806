/* ROCTx, called directly and through dlsym. Prints the depths that it is given. */
#include "idle_roctx.h"

#include <dlfcn.h>
#include <stdio.h>

int main(void)
{
	void (*mark)(const char *) = dlsym(dlopen("libidle_roctx.so", RTLD_NOW), "roctxMarkA");
	uint64_t range = roctxRangeStartA("crossing");

	printf("%d ", roctxRangePushA("outer"));
	printf("%d ", roctxRangePushA("inner"));
	roctxRangeStop(range);
	roctxMarkA("direct");
	mark("looked up");
	for (int i = 0; i < 3; i++)
		printf("%d ", roctxRangePop());
	return 0;
}
