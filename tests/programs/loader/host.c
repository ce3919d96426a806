/* loader_host plain|deep|namespace LIBRARY FUNCTION: opens a library and prints what the function
 * returns. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* The plugin has one too. */
int whose(void)
{
	return 1;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	void *library =
		strcmp(argv[1], "namespace") == 0
			? dlmopen(LM_ID_NEWLM, argv[2], RTLD_LAZY)
			: dlopen(argv[2], RTLD_LAZY | (*argv[1] == 'd' ? RTLD_DEEPBIND : 0));
	int (*function)(void) = library ? (int (*)(void))dlsym(library, argv[3]) : NULL;

	if (!function) {
		puts(dlerror());
		return 1;
	}
	printf("%d\n", function());
	return 0;
}
