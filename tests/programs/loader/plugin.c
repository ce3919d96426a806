/* Reaches OpenCL in every way that a library can. */
#include <dlfcn.h>
#include <stddef.h>

typedef int platforms_fn(unsigned room, void *platforms, unsigned *count);

platforms_fn clGetPlatformIDs;
int helper(void);

platforms_fn *volatile stored = clGetPlatformIDs;

int whose(void)
{
	return 2;
}

int calls(void)
{
	void *loader = dlopen("libOpenCL.so.1", RTLD_LAZY);
	void *found[] = {dlsym(loader, "clGetPlatformIDs"), dlsym(RTLD_NEXT, "clGetPlatformIDs"),
			 dlvsym(loader, "clGetPlatformIDs", "OPENCL_1.0")};
	unsigned count;

	clGetPlatformIDs(0, NULL, &count);
	stored(0, NULL, &count);
	for (size_t i = 0; i < sizeof(found) / sizeof(*found); i++)
		((platforms_fn *)found[i])(0, NULL, &count);
#ifdef WITH_HELPER
	helper();
#endif
	return whose();
}
