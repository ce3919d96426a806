/* Is not linked with OpenCL, and prints what dlsym finds before and after it opens the loader. */
#include "backends/opencl/headers.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int wrapper_is_linked(void);

static void *look_up(void *handle, const char *name)
{
	void *found = dlsym(handle, name);

	printf("%s: %s, %s\n", name, found ? "found" : "absent",
	       dlerror() ? "an error" : "no error");
	return found;
}

int main(void)
{
	cl_uint count = 0;

	printf("wrapped: %d\n", wrapper_is_linked() && getppid() < 0);
	look_up(RTLD_DEFAULT, "clGetPlatformIDs");
	look_up(RTLD_DEFAULT, "cuInit");
	look_up(RTLD_DEFAULT, "puts");
	void *loader = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);

	if (!loader)
		return 1;
	look_up(loader, "clNoSuchFunction");
	look_up(loader, "cuInit");
	__typeof__(&clGetPlatformIDs) get_platforms = look_up(loader, "clGetPlatformIDs");

	for (int i = 0; i < 3; i++)
		get_platforms(0, NULL, &count);
	printf("%u platforms\n", count);
	return dlclose(loader);
}
