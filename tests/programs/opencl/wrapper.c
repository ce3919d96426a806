/* A library that wraps a function of the C library, and would find itself if RTLD_NEXT were taken
 * from the tracer's place in the list instead of its own. */
#include <dlfcn.h>
#include <unistd.h>

pid_t getppid(void)
{
	pid_t (*next)(void) = (pid_t(*)(void))dlsym(RTLD_NEXT, "getppid");

	return next == getppid ? 0 : -next();
}

int wrapper_is_linked(void)
{
	return 1;
}
